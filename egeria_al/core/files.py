"""Writing files so that each is either complete or absent, and finding files that another machine wrote.

A file is first written under a hidden name, as a draft, and is renamed when it is complete.
"""

import errno
import os
import re
import secrets
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain, count
from pathlib import Path

from egeria_al.core.digest import digest
from egeria_al.core.errors import InputError, OutputError, OutputExistsError

PathLike = str | os.PathLike[str]
RENAME_PAUSES = (0.02, 0.1, 0.5)  # seconds between attempts to rename a draft
ARRIVAL_SECONDS = 65  # by default, NFS caches a folder's listing for up to 60 seconds
NOT_IN_FILE_NAMES = r'[<>:"/\\|?*]|^\.'
LONGEST_STEM = 150  # bytes; file systems allow 255, and endings and drafts need the rest
MACHINE = digest(socket.gethostname())[:6]
DRAFT_OWNER = re.compile(r"\.partial-([0-9a-f]{6})-(\d+)-")  # the machine and the process
ABANDONED_SECONDS = 3600  # for a draft of another machine, whose process cannot be looked up
ADDRESS = re.compile(r"(/vsi(curl|s3|gs|az)|\b(https?|ftps?|s3|gs|az):/).*", re.IGNORECASE)
LOOK_PAUSE = 0.2  # seconds between two checks for a file

DraftListener = Callable[[Path, Path], None]  # called with a finished draft and the path that it is about to get
_listener: ContextVar[DraftListener | None] = ContextVar("listener", default=None)


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return one path, or several, as a list of `Path` objects."""
    return [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


@contextmanager
def atomic_write(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden draft path beside `path`, and rename the draft to `path` if the block succeeds.

    With `durable`, the draft is flushed to disk first. A file that holds its own checksum does not need that, which
    saves waiting for the disk.
    """
    # Keep the suffix, since some writers choose the format by it. But an unfinished file must not look like a map.
    suffix = "" if path.suffix.lower() in (".tif", ".tiff") else path.suffix
    draft = path.with_name(f"{_draft_prefix(path)}{MACHINE}-{os.getpid()}-{secrets.token_hex(4)}{suffix}")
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
    """Call `listener` for each draft that `atomic_write` finishes in this block and thread, before it is renamed.

    Use it to write a record that must be on disk before the file appears.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def _move(draft: Path, path: Path) -> None:
    """Rename a draft to `path`, trying again a few times if permission is denied."""
    # On Windows, a virus scanner or another reader can lock a new file for a moment.
    for pause in RENAME_PAUSES:
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(pause)
    draft.replace(path)


def _draft_prefix(path: Path) -> str:
    """Return the text with which the names of a file's drafts begin."""
    return f".{_first_bytes(path.name, LONGEST_STEM)}.partial-"


def _first_bytes(text: str, count: int) -> str:
    """Return as much of a text's beginning as fits into `count` bytes of UTF-8."""
    return text.encode(errors="replace")[:count].decode(errors="ignore")


def file_stem(name: str) -> str:
    """Turn a user's name for something into the first part of a file name. A long one is cut, and ends in a hash."""
    stem = re.sub(NOT_IN_FILE_NAMES, "_", name)
    return stem if len(stem.encode()) <= LONGEST_STEM else f"{_first_bytes(stem, LONGEST_STEM - 7)}-{digest(name)[:6]}"


def remove_drafts(folder: Path, paths: Iterable[Path]) -> None:
    """Delete the drafts of these files that a killed run left in `folder`. Those of a running process stay."""
    prefixes = tuple(map(_draft_prefix, paths))
    for draft in folder.glob(".*.partial-*"):
        with suppress(FileNotFoundError):
            if draft.name.startswith(prefixes) and _is_abandoned(draft):
                draft.unlink()


def _is_abandoned(draft: Path) -> bool:
    """Tell whether the process that began a draft has ended."""
    import psutil  # most runs find no draft

    if (owner := DRAFT_OWNER.search(draft.name)) is None:
        return True
    if owner[1] == MACHINE:
        return not psutil.pid_exists(int(owner[2]))
    return time.time() - draft.stat().st_mtime > ABANDONED_SECONDS


@contextmanager
def exclusive_use(path: Path) -> Iterator[None]:
    """Wait until no other process is in such a block for `path`. Go ahead at once on a drive that has no locks."""
    from filelock import FileLock  # slow to import

    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            held.enter_context(FileLock(path.with_name(f".{path.name}.lock")))
        yield


def flush(path: Path) -> None:
    """Wait until a file's content has been written to the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def cannot_write(path: Path, error: BaseException) -> OutputError:
    """Return an `OutputError` that says why a file cannot be written, and what to do."""
    cause = getattr(error, "strerror", None) or error
    fix = "Choose"
    if isinstance(error, PermissionError):
        fix = "Close it in other programs, check its permissions or choose"
    elif getattr(error, "errno", None) in (None, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):  # GDAL gives no number
        fix = "Free some space or choose"
    return OutputError(f"{path}: cannot be written ({cause}). {fix} another place, then try again.")


def missing_file(
    path: Path, what: str = "file", fix: str = "Check the name and that its drive is connected"
) -> InputError:
    """Return an `InputError` for an input that is not there, with other advice if its name is a web address."""
    if address := ADDRESS.search(path.as_posix()):
        # `Path` has dropped one of the two slashes.
        name = re.sub(r":/(?!/)", "://", address[0], count=1)
        return InputError(f"{name}: is an address, and only files on this machine are read. Download it first.")
    return InputError(f"{path}: no such {what}. {fix}.")


def first_free_name(path: Path) -> Path:
    """Return `path` if it does not exist, and otherwise the first of NAME-2, NAME-3 and so on that does not."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
    return next(name for name in chain([path], numbered) if not name.exists())


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise `OutputExistsError` if `path` exists and `overwrite` is false."""
    if path.exists() and not overwrite:
        raise OutputExistsError(f"{path} exists. Pass `overwrite=True` to replace it, or choose another name.")


@contextmanager
def remove_if_empty(folder: Path) -> Iterator[None]:
    """Remove `folder` and its parents after the block, if they were created during it and are still empty."""
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        yield
    finally:
        with suppress(OSError):
            for path in filter(Path.exists, new_folders):
                path.rmdir()


def exists_on_any_drive(path: Path) -> bool:
    """Tell whether a path exists, even if another machine has only just written it on a network drive.

    NFS caches "not found" until it sees that the folder has changed. Listing the folder makes it check again.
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
    """Wait up to `seconds` for a file to appear, and tell whether it did.

    Some network drives cannot be made to refresh their cache, so waiting is the only way.
    """
    deadline = time.monotonic() + seconds
    while not exists_on_any_drive(path):
        if time.monotonic() >= deadline:
            return False
        time.sleep(LOOK_PAUSE)
    return True


def require_written_file(path: Path) -> Path:
    """Wait until this machine sees a file that a worker wrote, and return its path.

    Raise `OutputError` if it does not appear within `ARRIVAL_SECONDS`.
    """
    if not wait_for_file(path, ARRIVAL_SECONDS):
        raise OutputError(
            f"{path}: was written, but cannot be found. "
            "Check that its drive is connected and that nothing clears the folder, then run the command again."
        )
    return path
