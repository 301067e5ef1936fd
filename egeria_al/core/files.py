"""Writing files so that each is either whole or absent, and finding those that another machine wrote."""

import errno
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import chain, count
from pathlib import Path

from egeria_al.core.errors import OutputError, OutputExistsError

PathLike = str | os.PathLike[str]
PAUSES = (0.02, 0.1, 0.5)  # seconds

DraftListener = Callable[[Path, Path], None]  # told of a finished draft, and of the path that it is about to take
_listener: ContextVar[DraftListener | None] = ContextVar("listener", default=None)


ARRIVAL_SECONDS = 65  # by default, NFS trusts what it knows of a folder for up to 60
LOOK_PAUSE = 0.2  # seconds


def as_paths(places: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(place) for place in ([places] if isinstance(places, str | os.PathLike) else places)]


@contextmanager
def atomic_write(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden name beside `path`; what was written there becomes `path` if the block succeeds.

    A file that carries its own checksum need not be `durable`, which spares waiting for the disk.
    """
    # Some writers go by the suffix, but nothing unfinished may pass for a map.
    suffix = "" if path.suffix.lower() in (".tif", ".tiff") else path.suffix
    draft = path.with_name(f"{_draft_prefix(path)}{secrets.token_hex(4)}{suffix}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        if durable:
            flush(draft)
        if listener := _listener.get():
            listener(draft, path)
        _move(draft, path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def watch_drafts(listener: DraftListener) -> Iterator[None]:
    """For a note that must be on disk before a file is seen, whichever writer of this thread makes the file."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _move(draft: Path, path: Path) -> None:
    # On Windows, a virus scanner or another reader holds a new file for a moment.
    for pause in PAUSES:
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    draft.replace(path)


def _draft_prefix(path: Path) -> str:
    return f".{path.name[:60]}.partial-"


def remove_drafts(folder: Path, paths: Iterable[Path]) -> None:
    """Clear away what a killed run left of these files."""
    prefixes = tuple(map(_draft_prefix, paths))
    for draft in folder.glob(".*.partial-*"):
        if draft.name.startswith(prefixes):
            draft.unlink(missing_ok=True)


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def cannot_write(path: Path, error: BaseException) -> OutputError:
    cause = getattr(error, "strerror", None) or error
    fix = "Choose"
    if isinstance(error, PermissionError):
        fix = "Close it in other programs, check its permissions or choose"
    elif getattr(error, "errno", None) in (None, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # GDAL gives no number
        fix = "Free some space or choose"
    return OutputError(f"{path}: cannot be written ({cause}). {fix} another place, then try again.")


def first_free_name(path: Path) -> Path:
    """This path, or else the first of NAME-2, NAME-3 and so on that does not exist."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in chain([path], numbered) if not name.exists())


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists. Pass `overwrite=True` to replace it, or choose another name.")


@contextmanager
def remove_if_empty(folder: Path) -> Iterator[None]:
    """The folder stays only if something is put in it."""
    new_folders = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        yield
    finally:
        with suppress(OSError):
            for place in filter(Path.exists, new_folders):
                place.rmdir()


def exists_on_any_drive(path: Path) -> bool:
    """Like `exists`, for a file that another machine may have written since this one last looked.

    NFS remembers "not found" until it sees that the folder has changed, and opening the folder makes it look.
    """
    if path.exists():
        return True
    # The folder may be new as well.
    if path.parent == path or not exists_on_any_drive(path.parent):
        return False
    with suppress(OSError), os.scandir(path.parent) as entries:
        next(entries, None)
    return path.exists()


def wait_for_file(path: Path, seconds: float) -> bool:
    """Whether a file is there within so long. Some network drives cannot be made to look again."""
    deadline = time.monotonic() + seconds
    while not exists_on_any_drive(path):
        if time.monotonic() >= deadline:
            return False
        time.sleep(LOOK_PAUSE)
    return True


def require_written_file(path: Path) -> Path:
    """A file that a worker has written, once this machine sees it."""
    if not wait_for_file(path, ARRIVAL_SECONDS):
        raise OutputError(
            f"{path}: was written, but cannot be found. "
            "Check that its drive is connected and that nothing clears the folder, then run the command again."
        )
    return path
