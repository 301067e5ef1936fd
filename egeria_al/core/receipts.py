"""Receipts, by which a run recognises the files that it wrote earlier.

A receipt is a small file in a hidden folder beside an output. Each line holds a hash of everything that the output was
made from, then the output's size and modification time. With them, an interrupted run can continue, and never replaces
another file without being asked to.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from egeria_al.core.errors import warn
from egeria_al.core.files import atomic_write, watch_drafts

FOLDER = ".egeria-sources"
OUTDATED = "outdated"  # the folder for outdated files that hold somebody's own work


def receipt_of(path: Path) -> Path:
    """Return the path of a file's receipt."""
    return path.with_name(FOLDER) / path.name


def is_current(path: Path, source_hash: str) -> bool:
    """Tell whether a file was made from exactly this source, and has not been written to since."""
    return path.exists() and _receipt_line(path, source_hash) in _read_receipt(path)


def is_unchanged(path: Path) -> bool:
    """Tell whether a file is as some run of ours left it, whatever it was made from."""
    return path.exists() and any(line.endswith(_receipt_line(path, "")) for line in _read_receipt(path))


def sources_of(path: Path) -> list[str]:
    """Return the source hashes that a file's receipt lists."""
    return [line.partition(" ")[0] for line in _read_receipt(path)]


def has_receipt(path: Path) -> bool:
    """Tell whether some run of ours wrote a file of this name, whatever has become of it."""
    return receipt_of(path).is_file()


def retire(path: Path, companions: Sequence[Path] = ()) -> None:
    """Take an outdated file away, together with the `companions` that only serve it.

    It is deleted if it is as we wrote it. Otherwise it may hold somebody's work, and is moved to the folder `OUTDATED`.
    """
    files = [file for file in (path, *companions) if file.exists()]
    if path.exists() and not is_unchanged(path):
        names = (OUTDATED if number == 1 else f"{OUTDATED}-{number}" for number in count(1))
        folder = next(path.with_name(name) for name in names if not (path.with_name(name) / path.name).exists())
        folder.mkdir(exist_ok=True)
        for file in files:
            file.replace(folder / file.name)
        warn(f"{path}: is out of date, but may hold somebody's work, so it was moved to {folder}.")
    for file in (*files, receipt_of(path)):
        file.unlink(missing_ok=True)


@contextmanager
def writing_receipts(source_hashes: dict[Path, str]) -> Iterator[None]:
    """Write the receipt of each of these files just before the file appears."""

    def on_draft(draft: Path, path: Path) -> None:
        if path in source_hashes:
            # If the run is stopped now, the existing file stays, so its line must stay too.
            present = [line for line in _read_receipt(path) if path.exists() and line.endswith(_receipt_line(path, ""))]
            _write(path, [*present, _receipt_line(draft, source_hashes[path])])

    with watch_drafts(on_draft):
        yield
    # A network drive may give a file another time when it is renamed.
    for path, source_hash in source_hashes.items():
        if _read_receipt(path) != [_receipt_line(path, source_hash)]:
            _write(path, [_receipt_line(path, source_hash)])


def _receipt_line(file: Path, source_hash: str) -> str:
    """Return the receipt line for a file as it is now: the source hash, its size and its modification time."""
    status = file.stat()
    return f"{source_hash} {status.st_size}:{status.st_mtime_ns}"


def _read_receipt(path: Path) -> list[str]:
    """Read the lines of a file's receipt. There are none if it has no receipt."""
    return receipt_of(path).read_text(errors="replace").splitlines() if receipt_of(path).is_file() else []


def _write(path: Path, lines: list[str]) -> None:
    """Replace a file's receipt with these lines."""
    with atomic_write(receipt_of(path), durable=False) as draft:
        draft.write_text("\n".join(lines))
