"""Receipts, by which a run recognises the files that it wrote earlier.

A receipt is a small file in a hidden folder beside an output. Each line holds a hash of all that the output was made
from, then the output's size and time. So an interrupted run can go on, and never replaces anything else unasked.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from egeria_al.core.files import atomic_write, watch_drafts

FOLDER = ".egeria-sources"


def receipt_of(path: Path) -> Path:
    """Return the path of a file's receipt."""
    return path.with_name(FOLDER) / path.name


def is_current(path: Path, source_hash: str) -> bool:
    """Tell whether a file was made from exactly this source, and has not been written to since."""
    return path.exists() and _line(path, source_hash) in _lines(path)


def is_made_from(path: Path, hash_start: str) -> bool:
    """Tell whether the hash of a file's source begins with this text."""
    return any(line.startswith(hash_start) for line in _lines(path))


@contextmanager
def writing_receipts(source_hashes: dict[Path, str]) -> Iterator[None]:
    """Write the receipt of each of these files just before the file appears."""

    def on_draft(draft: Path, path: Path) -> None:
        if path in source_hashes:
            # The file that is there stays if the run is stopped now, so its line stays too.
            present = [line for line in _lines(path) if path.exists() and line.endswith(_line(path, ""))]
            _write(path, [*present, _line(draft, source_hashes[path])])

    with watch_drafts(on_draft):
        yield
    # A network drive may give a file another time when it is renamed.
    for path, source_hash in source_hashes.items():
        if _lines(path) != [_line(path, source_hash)]:
            _write(path, [_line(path, source_hash)])


def _line(file: Path, source_hash: str) -> str:
    status = file.stat()
    return f"{source_hash} {status.st_size}:{status.st_mtime_ns}"


def _lines(path: Path) -> list[str]:
    return receipt_of(path).read_text(errors="replace").splitlines() if receipt_of(path).is_file() else []


def _write(path: Path, lines: list[str]) -> None:
    with atomic_write(receipt_of(path), durable=False) as draft:
        draft.write_text("\n".join(lines))
