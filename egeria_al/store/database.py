"""The project's SQLite database: the connection, its transactions and its locks."""

import re
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, TypeVar

import psutil

from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaError, ProjectError, ProjectLockedError, warn
from egeria_al.store.migrations import MIGRATIONS

APPLICATION_ID = 0x45474552  # "EGER"
READ_ONLY = ("SQLITE_READONLY", "SQLITE_CANTOPEN")  # the file, or the folder for its journal


TRY_SECONDS = 0.25  # that SQLite waits by itself, during which Ctrl-C is not heard
QUIET_SECONDS = 4  # ordinary writes end well before
WAIT_SECONDS = 60  # well beyond the longest write of our own, a large import or merge

Result = TypeVar("Result")


WARNED = ".egeria-warned-"
NETWORK = "on a network drive"
NETWORK_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "fuse.sshfs", "fuse.rclone"}
# The names that each service gives its folder on Windows, macOS and Linux, some with an account's name added.
SYNCED_FOLDERS = {
    "Dropbox": r"Dropbox( \(.+\)|-[A-Z].*)?|.+ Dropbox",
    "OneDrive": r"OneDrive( - .+|-.+)?",
    "Google Drive": r"Google ?Drive(-.+)?|My Drive|Shared drives",
    "iCloud": r"iCloud ?Drive|Mobile Documents",
}


class Database:
    """Safe to share between threads. A rollback journal, unlike a write-ahead log, also works on network drives."""

    def __init__(self, path: Path, create: bool = False, read_only: bool = False) -> None:
        self.path, self._lock = path, threading.RLock()
        with self._explained():
            self._connection = sqlite3.connect(path, timeout=TRY_SECONDS, isolation_level=None, check_same_thread=False)
        for pragma in ("foreign_keys = ON", "synchronous = EXTRA", "fullfsync = ON"):
            self.execute(f"PRAGMA {pragma}")
        if not create and self.value("PRAGMA application_id") != APPLICATION_ID:
            raise ProjectError(f"{path}: not an egeria project. Restore it from a backup.")
        if read_only:
            self._use_copy()
        elif self.value("PRAGMA user_version") != len(MIGRATIONS):
            self._upgrade()
        if not (create or read_only):  # a new one is opened again once it is whole
            warn_if_unsafe(path.parent)

    def _upgrade(self) -> None:
        try:
            self._migrate()
        except EgeriaError as error:
            if not getattr(error.__cause__, "sqlite_errorname", "").startswith(READ_ONLY):
                raise
            self._use_copy()  # an archived project still opens

    def _use_copy(self) -> None:
        """A copy in memory is upgraded, and refuses changes as a read-only file would."""
        copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        with closing(self._connection):
            self._back_up(copy)
        self._connection = copy
        self._migrate()
        self.execute("PRAGMA query_only = ON")

    def _migrate(self) -> None:
        with self.transaction(), self._explained():
            version = self.value("PRAGMA user_version")
            if version > len(MIGRATIONS):
                raise ProjectError(f"{self.path}: was written by a newer egeria-al (format {version}). Upgrade.")
            for step in (step for migration in MIGRATIONS[version:] for step in migration):
                if isinstance(step, str):
                    self.execute(step)
                else:
                    step(self._connection, self.path.parent)
            self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def rows(self, sql: str, *values: object) -> list[Any]:
        with self._lock, self._explained():
            return retry_while_locked(self.path, lambda: self._connection.execute(sql, values).fetchall())

    def value(self, sql: str, *values: object) -> Any:
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def execute(self, sql: str, *values: object) -> int:
        """Returns the id of an inserted row."""
        with self._lock, self._explained():
            return retry_while_locked(self.path, lambda: self._connection.execute(sql, values).lastrowid or 0)

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        with self.transaction(), self._explained():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """All or nothing, and on disk when it ends. An inner one is part of the outer.

        One that `writes` takes its lock first, so that only its beginning and its end can have to wait.
        """
        with self._lock:
            with self._explained():
                is_inner = self._connection.in_transaction
            if is_inner:
                yield
                return
            try:
                self.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield
                self.execute("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                raise

    def copy_to(self, path: Path) -> None:
        with self._explained(), closing(sqlite3.connect(path)) as copy:
            self._back_up(copy)

    def _back_up(self, copy: sqlite3.Connection) -> None:
        with self.transaction(writes=False), self._explained():
            self.value("PRAGMA user_version")  # takes the lock, for which `backup` would wait silently for ever
            self._connection.backup(copy)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError as error:
            raise ProjectError(f"{self.path}: {error} Open the project again.") from error
        except sqlite3.OperationalError as error:
            if is_locked(error):
                raise ProjectLockedError(
                    f"{self.path}: is locked by another command, or by a program such as a database viewer, a GIS or "
                    "a backup. Let it finish or close it, then try again. What was stored before is safe."
                ) from error
            fix = "Free some space, check that the folder can be written, and try again."
            raise ProjectError(f"{self.path}: {error}. What was stored before is safe. {fix}") from error
        except sqlite3.DatabaseError as error:
            raise ProjectError(f"{self.path}: damaged ({error}). Restore it from a backup.") from error


def is_locked(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def retry_while_locked(path: Path, attempt: Callable[[], Result]) -> Result:
    """Repeat a statement for as long as it is worth waiting. It must be one that does nothing when it is refused."""
    start = time.monotonic()
    has_told = False
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            waited = time.monotonic() - start
            if not is_locked(error) or waited >= WAIT_SECONDS:
                raise
            if waited >= QUIET_SECONDS and not has_told:
                warn(f"{path}: is locked by another command or program. Waiting for it.")
                has_told = True


def warn_if_unsafe(folder: Path) -> None:
    """Once for each machine and place, which an empty file in the folder remembers."""
    folder = folder.resolve()
    hazard = hazard_of(folder)
    if hazard is None:
        return
    try:
        (folder / f"{WARNED}{digest(socket.gethostname(), str(folder))}").touch(exist_ok=False)
    except OSError:  # said before, or else nothing can be written here and so nothing damaged
        return
    warn(
        f"{folder}: is {hazard}, where labels can be lost or damaged if two machines use the project. "
        "Move it to a local folder, or use it from one machine only. To share work, use copies and `Project.merge`."
    )


def hazard_of(folder: PurePath) -> str | None:
    for service, pattern in SYNCED_FOLDERS.items():
        if any(re.fullmatch(pattern, part) for part in folder.parts):
            return f"in a folder that {service} synchronises"
    return NETWORK if _is_on_network(folder) else None


def _is_on_network(folder: PurePath) -> bool:
    if folder.drive.startswith("\\\\") and not folder.drive.endswith(":"):  # \\server\share, but not \\?\C:
        return True
    with suppress(OSError):
        mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
        # The deepest one holds the folder. Of two at one place, such as autofs and NFS, the later one does.
        for mount in sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1:]:
            return mount.fstype in NETWORK_SYSTEMS or "remote" in mount.opts.split(",")
    return False
