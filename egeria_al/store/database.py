"""The project's SQLite database: the connection, its transactions and its locks."""

import re
import socket
import sqlite3
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any, TypeVar

import psutil

from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaError, ProjectError, ProjectLockedError, WaitingWarning, warn
from egeria_al.core.memo import Memo
from egeria_al.store.migrations import MIGRATIONS

APPLICATION_ID = 0x45474552  # "EGER"
# SQLite's errors for a read-only file, and for a folder in which it cannot create its journal.
READ_ONLY = ("SQLITE_READONLY", "SQLITE_CANTOPEN")

TRY_SECONDS = 0.25  # SQLite's own wait for a lock. It is short because Ctrl-C has no effect during it.
QUIET_SECONDS = 1.5  # Warn after waiting this long. An ordinary write ends much sooner.
WAIT_SECONDS = 60  # Give up after this long. Our longest write, a large import or merge, ends much sooner.

WARNED_FILE_PREFIX = ".egeria-warned-"
NETWORK = "on a network drive"
NETWORK_SYSTEMS = {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "fuse.sshfs", "fuse.rclone"}
# The names that each service gives its folder on Windows, macOS and Linux, some with an account's name added.
SYNCED_FOLDERS = {
    "Dropbox": r"Dropbox( \(.+\)|-[A-Z].*)?|.+ Dropbox",
    "OneDrive": r"OneDrive( - .+|-.+)?",
    "Google Drive": r"Google ?Drive(-.+)?|My Drive|Shared drives",
    "iCloud": r"iCloud ?Drive|Mobile Documents",
}

Result = TypeVar("Result")


class Database:
    """A connection to a project's SQLite database, which threads can share safely.

    It uses a rollback journal because a write-ahead log does not work on network drives.
    """

    def __init__(self, path: Path, create: bool = False, read_only: bool = False) -> None:
        self.path, self._lock = path, threading.RLock()
        self._memo, self._rollbacks = Memo(), 0
        with self._translate_errors():
            self._connection = sqlite3.connect(path, timeout=TRY_SECONDS, isolation_level=None, check_same_thread=False)
        for pragma in ("foreign_keys = ON", "synchronous = EXTRA", "fullfsync = ON"):
            self.execute(f"PRAGMA {pragma}")
        if not create and self.value("PRAGMA application_id") != APPLICATION_ID:
            raise ProjectError(f"{path}: not an egeria project. Restore it from a backup.")
        if read_only:
            self._switch_to_memory_copy()
        elif self.value("PRAGMA user_version") != len(MIGRATIONS):
            self._upgrade()
        if not (create or read_only):  # a new database gets this check when it is complete and opened again
            warn_if_unsafe(path.parent)

    def _upgrade(self) -> None:
        """Migrate the database to the current format. If the file is read-only, migrate a copy in memory."""
        try:
            self._migrate()
        except EgeriaError as error:
            if not getattr(error.__cause__, "sqlite_errorname", "").startswith(READ_ONLY):
                raise
            self._switch_to_memory_copy()  # so that a project on read-only storage still opens

    def _switch_to_memory_copy(self) -> None:
        """Replace the connection with a migrated copy in memory, which refuses changes like a read-only file."""
        copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        with closing(self._connection):
            self._back_up(copy)
        self._connection = copy
        self._migrate()
        self.execute("PRAGMA query_only = ON")

    def _migrate(self) -> None:
        """Run the migrations that the database still needs, in one transaction. Raise if its format is newer."""
        with self.transaction(), self._translate_errors():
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
        """Run a query and return all its rows."""
        with self._lock, self._translate_errors():
            return retry_while_locked(self.path, lambda: self._connection.execute(sql, values).fetchall())

    def value(self, sql: str, *values: object) -> Any:
        """Run a query and return the first value of its first row, or None if there are no rows."""
        rows = self.rows(sql, *values)
        return rows[0][0] if rows else None

    def remembered(self, name: Hashable, read: Callable[[], Result]) -> Result:
        """Return what `read` gives, and call it again only after some process has changed the database.

        The result is shared, so callers must not change it.
        """
        with self._lock:
            state = self.value("PRAGMA data_version"), self._connection.total_changes, self._rollbacks
            return self._memo.get(name, read, state)

    def execute(self, sql: str, *values: object) -> int:
        """Run one statement. If it inserts a row, return the id of that row."""
        with self._lock, self._translate_errors():
            return retry_while_locked(self.path, lambda: self._connection.execute(sql, values).lastrowid or 0)

    def execute_many(self, sql: str, rows: Sequence[Sequence[object]]) -> None:
        """Run a statement once for each of `rows`, in one transaction."""
        with self.transaction(), self._translate_errors():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """Run a block as one transaction: at its end, either all its changes are on disk or none are.

        A nested transaction is part of the outer one. With `writes`, the write lock is taken at the start, so only the
        start and the commit may have to wait for another process.
        """
        with self._lock:
            with self._translate_errors():
                is_inner = self._connection.in_transaction
            if is_inner:
                yield
                return
            try:
                self.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield
                self.execute("COMMIT")
            except BaseException:
                self._rollbacks += 1
                with suppress(sqlite3.Error):
                    self._connection.rollback()
                raise

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy of the database to a file."""
        with self._translate_errors(), closing(sqlite3.connect(path)) as copy:
            self._back_up(copy)

    def _back_up(self, copy: sqlite3.Connection) -> None:
        """Copy the whole database into another connection."""
        with self.transaction(writes=False), self._translate_errors():
            # Take the read lock here. `backup` would wait for it for ever, without a message.
            self.value("PRAGMA user_version")
            self._connection.backup(copy)

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Turn the SQLite errors of a block into a `ProjectError` or `ProjectLockedError` that says what to do."""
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
    """Tell whether an error means that another connection holds a lock on the database."""
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def retry_while_locked(path: Path, attempt: Callable[[], Result]) -> Result:
    """Call `attempt` again and again while the database is locked, for up to `WAIT_SECONDS`.

    It warns once after `QUIET_SECONDS`. `attempt` must change nothing when it fails because of the lock.
    """
    start = time.monotonic()
    has_warned = False
    while True:
        try:
            return attempt()
        except sqlite3.OperationalError as error:
            waited = time.monotonic() - start
            if not is_locked(error) or waited >= WAIT_SECONDS:
                raise
            if waited >= QUIET_SECONDS and not has_warned:
                warn(f"{path}: is locked by another command or program. Waiting for it.", WaitingWarning)
                has_warned = True


def warn_if_unsafe(folder: Path) -> None:
    """Warn if a project's folder is on a network drive or is synchronised by a cloud service.

    The warning is given once for each machine and path. An empty file in the folder records that it was given.
    """
    folder = folder.resolve()
    hazard = storage_hazard(folder)
    if hazard is None:
        return
    try:
        (folder / f"{WARNED_FILE_PREFIX}{digest(socket.gethostname(), str(folder))}").touch(exist_ok=False)
    except OSError:  # the warning was given before, or the folder is read-only and so cannot be damaged
        return
    warn(
        f"{folder}: is {hazard}, where labels can be lost or damaged if two machines use the project. "
        "Move it to a local folder, or use it from one machine only. To share work, use copies and `Project.merge`."
    )


def storage_hazard(folder: PurePath) -> str | None:
    """Return a phrase that says why a folder is unsafe for a database, or None if it is safe."""
    for service, pattern in SYNCED_FOLDERS.items():
        if any(re.fullmatch(pattern, part) for part in folder.parts):
            return f"in a folder that {service} synchronises"
    return NETWORK if _is_on_network(folder) else None


def _is_on_network(folder: PurePath) -> bool:
    """Tell whether a folder is on a network drive."""
    if folder.drive.startswith("\\\\") and not folder.drive.endswith(":"):  # \\server\share, but not \\?\C:
        return True
    with suppress(OSError):
        mounts = [mount for mount in psutil.disk_partitions(all=True) if folder.is_relative_to(mount.mountpoint)]
        # The folder is on the deepest mount. If two share a mount point, as autofs and NFS do, it is on the later.
        for mount in sorted(mounts, key=lambda mount: len(mount.mountpoint))[-1:]:
            return mount.fstype in NETWORK_SYSTEMS or "remote" in mount.opts.split(",")
    return False
