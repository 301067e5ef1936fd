"""Running work on a dask cluster, on workers that would make the same map as this machine.

Each worker is checked before it gets work: its versions by dask's `get_versions`, then its copy of this package
and its view of the files by a call of our own. A worker plugin cannot do this, because a worker that lacks the
package would stop while loading the plugin, and nobody would be told why.
"""

import asyncio
import hashlib
import pickle
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from egeria_al.core.errors import ClusterError, warn
from egeria_al.core.files import cannot_write, exists_on_any_drive, remove_if_empty, wait_for_file
from egeria_al.core.names import abbreviate_list
from egeria_al.core.parallel import Item, Result, Workers, start_workers

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 10
PACKAGE = Path(__file__).parents[1]
# The libraries that shape a map, or whose objects are sent to workers.
LIBRARIES = ["numba", "numpy", "pillow", "pyproj", "rasterio", "scikit-image", "scikit-learn", "scipy", "shapely"]
START_SLACK = 2  # seconds; the system knows only roughly when a process began
TOKEN_SECONDS = 6  # Windows remembers for five seconds that a file on a share was not found
SAMPLED_PIECES, PIECE_BYTES = 4, 16 << 10
MOST_NAMED = 3
INSTALL = "Install this machine's egeria-al there, and start the worker again."
SHARE = "Mount the shared storage at the same path there, or stop that worker."

_admitted_runs: set[str] = set()  # in a worker's process: the runs whose checks it has passed


class _FileState(NamedTuple):
    """A file's size and modification time, and a hash of a few pieces of its content."""

    size_and_mtime: tuple[int, int]
    sample_hash: str


def workers_for(
    jobs: int | None, scheduler: str | None, files: list[Path], folder: Path
) -> AbstractContextManager[Workers]:
    """Start this machine's workers, or connect to a cluster whose workers share `files` and `folder` with it."""
    return _connect(scheduler, files, folder) if scheduler else start_workers(jobs)


@contextmanager
def _connect(address: str, files: list[Path], folder: Path) -> Iterator[Workers]:
    """Connect to a dask scheduler, check its workers, and yield them. Raise `ClusterError` if that fails."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ClusterError("`scheduler=` needs dask. In egeria-al's folder, run: pip install '.[cluster]'") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(f"No dask scheduler answers at {address}. Start one with `dask scheduler`.") from error

    with client, remove_if_empty(folder):
        checker = _WorkerChecker(client, address, files, folder)
        if not checker.threads():
            warn(f"The scheduler at {address} has no workers yet. Start some with `dask worker {address}`.")
        checker.check_new_workers()
        try:
            yield _ClusterWorkers(
                client.get_executor(pure=False), lambda: max(sum(checker.threads().values()), 1), checker=checker
            )
        except (CancelledError, KilledWorker) as error:
            raise ClusterError("The cluster dropped the work. Run it again; what is finished is kept.") from error


class _WorkerChecker:
    """The checks that a cluster's workers must pass before they are admitted to one run."""

    def __init__(self, client: "Client", address: str, files: list[Path], folder: Path) -> None:
        self.run_id = secrets.token_hex(8)
        self._client = client
        self._address = address
        self._files = [str(file.absolute()) for file in files]  # as text, which a worker on any system can read
        self._folder = folder.absolute()
        self._content_hash = cache(_content_hash)

    def threads(self) -> dict[str, int]:
        """Return the number of threads of each worker, admitted or not, by its address."""
        with self._scheduler_errors():
            return dict(self._client.nthreads())

    def check_new_workers(self) -> None:
        """Admit the workers that are not admitted yet, or raise for the first check that any of them fails."""
        if _is_outdated():
            raise ClusterError(
                "egeria-al was updated since this program started, so no worker can match it. Start it again."
            )
        with self._scheduler_errors():
            versions: Any = self._client.get_versions(packages=LIBRARIES)
        workers = versions["workers"]
        _raise_for_faults({address: _version_fault(versions["client"], own) for address, own in workers.items()})
        new = [address for address, known in self._run_on(workers, _is_admitted, self.run_id).items() if not known]
        _raise_for_faults(self._run_on(new, _source_fault, _source_hash()))
        self._check_files(new)
        with _token_file(self._folder) as token:
            _raise_for_faults(self._run_on(new, _folder_fault, str(token)))
        self._run_on(new, _admit, self.run_id)

    @cached_property
    def _states(self) -> dict[str, _FileState]:
        """The state of each input file as this machine sees it."""
        return _file_states(self._files)  # a file that this machine cannot read is reported by the work itself

    def _check_files(self, addresses: list[str]) -> None:
        """Raise unless these workers see the same input files as this machine.

        Files are compared by a sample of their bytes. They are compared in full only if their modification times
        differ, as the times of copies do.
        """
        found = self._run_on(addresses, _file_states, list(self._states))
        _raise_for_faults({address: _sample_fault(self._states, states) for address, states in found.items()})
        copies = {file for states in found.values() for file, state in states.items() if state != self._states[file]}
        if copies:
            _raise_for_faults(
                self._run_on(found, _content_fault, {file: self._content_hash(file) for file in sorted(copies)})
            )

    def _run_on(self, addresses: Iterable[str], function: Callable[[Any], object], argument: object) -> dict[str, Any]:
        """Call a function on these workers, and return the results by address. Skip workers that have left."""
        if not (present := sorted(self.threads().keys() & addresses)):
            return {}
        # Run it in a thread, so that a worker that reads a large image still answers its scheduler.
        with self._scheduler_errors():
            answers = self._client.run(asyncio.to_thread, function, argument, workers=present, on_error="return")
        if failed := {address: answer for address, answer in answers.items() if isinstance(answer, Exception)}:
            _raise_for_faults(
                {address: _error_fault(failed[address]) for address in failed.keys() & self.threads().keys()}
            )
        return {address: answer for address, answer in answers.items() if address not in failed}

    @contextmanager
    def _scheduler_errors(self) -> Iterator[None]:
        """Turn a lost connection to the scheduler into a `ClusterError`."""
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise ClusterError(f"The scheduler at {self._address} is gone. Start it, and try again.") from error


@dataclass(frozen=True)
class _ClusterWorkers(Workers):
    """The workers of a dask cluster, of which only the admitted ones run tasks.

    A worker that joined late returns its task without running it, and is then checked.
    """

    checker: _WorkerChecker = field(kw_only=True)

    def run(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Yield `function(item)` for each item as it finishes. Send a task again if a worker refused it."""
        numbers = count()
        unfinished: dict[int, Item] = {}

        def packed(item: Item) -> bytes:
            unfinished[number := next(numbers)] = item
            task = pickle.dumps(partial(function, item), pickle.HIGHEST_PROTOCOL)
            return pickle.dumps(_Task(self.checker.run_id, number, task), pickle.HIGHEST_PROTOCOL)

        try:
            with closing(super().run(pickle.loads, map(packed, items))) as outcomes:
                for outcome in outcomes:
                    if outcome is None:
                        self.checker.check_new_workers()
                        continue
                    number, result = outcome
                    del unfinished[number]
                    yield result
        except (ImportError, AttributeError):
            self.checker.check_new_workers()  # a late worker without this release cannot even return its task
            raise
        if unfinished:
            yield from self.run(function, unfinished.values())


@dataclass(frozen=True)
class _Task:
    """A task that runs when it is unpickled. It is sent as plain bytes, so the scheduler needs no egeria-al."""

    run_id: str
    number: int
    call: bytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _run_if_admitted, (self.run_id, self.number, self.call)


def _raise_for_faults(faults: dict[str, str | None]) -> None:
    """Raise `ClusterError` if any worker has a fault.

    `faults` maps each address to None, or to text that completes "The worker ...". Workers with the same fault share
    one line of the message.
    """
    sharing = defaultdict(list)
    for address, fault in sorted(faults.items()):
        if fault:
            sharing[fault].append(address)
    lines = [
        f"{'The worker' if len(addresses) == 1 else 'Each of the workers'} "
        f"{abbreviate_list(addresses, MOST_NAMED)} {fault}"
        for fault, addresses in sharing.items()
    ]
    if lines:
        raise ClusterError("\n".join(lines))


def _error_fault(error: Exception) -> str:
    """Return the fault to report for a worker on which a check raised this error."""
    if isinstance(error, OSError):
        return f"could not be checked ({error}). Check its network and its drives, or stop that worker."
    return f"has no egeria-al, or another release ({error}). {INSTALL}"


def _version_fault(here: dict[str, Any], there: dict[str, Any]) -> str | None:
    """Return a fault if a worker's Python or libraries differ from this machine's, and otherwise None.

    `here` and `there` are two entries of dask's `get_versions`.
    """
    ours, theirs = here["packages"], there["packages"]
    our_python, their_python = (".".join(side["host"]["python"].split(".")[:2]) for side in (here, there))
    if our_python != their_python:
        return f"runs Python {their_python} (here {our_python}). Start it with Python {our_python}."
    differing = [name for name in LIBRARIES if ours[name] and theirs[name] != ours[name]]
    if not differing:
        return None
    found = [f"{name} {theirs[name]}" if theirs[name] else f"no {name}" for name in differing]
    wanted = [f"{name}=={ours[name]}" for name in differing]
    return f"has {', '.join(found)}. Run `pip install {' '.join(wanted)}` there, and start the worker again."


def _sample_fault(here: dict[str, _FileState], there: dict[str, _FileState]) -> str | None:
    """Return a fault if a worker cannot read a file or finds other sampled bytes in it, and otherwise None."""
    if absent := [file for file in here if file not in there]:
        return f"cannot read {abbreviate_list(absent, 1)}. {SHARE}"
    return _differing_files_fault([file for file in here if here[file].sample_hash != there[file].sample_hash])


def _differing_files_fault(files: list[str]) -> str | None:
    """Return the fault that says that these files differ on a worker, or None if the list is empty."""
    return f"has other content than this machine in {abbreviate_list(files, 1)}. {SHARE}" if files else None


@contextmanager
def _token_file(folder: Path) -> Iterator[Path]:
    """Create a temporary file with a name never used before, which only workers that share the folder can find."""
    token = folder / f".egeria-token-{secrets.token_hex(8)}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        token.touch()
    except OSError as error:
        raise cannot_write(folder, error) from error
    try:
        yield token
    finally:
        token.unlink(missing_ok=True)


# The functions below run on workers, and some of them on this machine too.


def _is_admitted(run_id: str) -> bool:
    """Tell whether this worker has passed the checks of a run."""
    return run_id in _admitted_runs


def _admit(run_id: str) -> None:
    """Record that this worker has passed the checks of a run."""
    _admitted_runs.add(run_id)


def _run_if_admitted(run_id: str, number: int, call: bytes) -> tuple[int, Any] | None:
    """Run a pickled call and return its number and result. Return None if this worker is not admitted yet."""
    from distributed import get_worker

    if not _is_admitted(run_id):
        return None
    try:
        return number, pickle.loads(call)()
    except ImportError as error:
        raise ClusterError(f"The worker {get_worker().address} cannot run egeria-al ({error}). {INSTALL}") from None


def _source_fault(expected: str) -> str | None:
    """Return a fault if this worker's egeria-al has another source hash or was updated while it ran, else None."""
    is_outdated = _is_outdated()
    if (found := _source_hash()) != expected:
        return f"has another release of egeria-al (source {found} in {PACKAGE}, here {expected}). {INSTALL}"
    return "still runs the egeria-al that it had before an update. Start the worker again." if is_outdated else None


def _source_hash() -> str:
    """Hash the package's source files. The version number alone does not tell two checkouts apart."""
    whole = hashlib.sha256()
    for name in sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("[!.]*.py")):
        text = (PACKAGE / name).read_bytes().replace(b"\r\n", b"\n")  # git on Windows changes the ends of lines
        whole.update(name.encode() + hashlib.sha256(text).digest())
    return whole.hexdigest()[:8]


_first_source_hash = cache(_source_hash)


def _is_outdated() -> bool:
    """Tell whether the package's files changed after this process began, so that it may still run the old code."""
    import psutil

    started = psutil.Process().create_time() + START_SLACK
    is_newer = any(started < path.stat().st_mtime <= time.time() for path in PACKAGE.rglob("[!.]*.py"))
    return _first_source_hash() != _source_hash() or is_newer


def _file_states(files: list[str]) -> dict[str, _FileState]:
    """Return the state of each file that can be read.

    Only pieces of a file are hashed, because reading a whole survey would take longer than mapping it.
    """
    states = {}
    for name in filter(lambda name: exists_on_any_drive(Path(name)), files):
        with suppress(OSError), Path(name).open("rb") as file:
            status = Path(name).stat()
            sample = hashlib.sha256(f"{status.st_size}:".encode())
            for piece in range(SAMPLED_PIECES):
                file.seek(max(status.st_size - PIECE_BYTES, 0) * piece // (SAMPLED_PIECES - 1))
                sample.update(file.read(PIECE_BYTES))
            states[name] = _FileState((status.st_size, status.st_mtime_ns), sample.hexdigest())
    return states


def _content_hash(name: str) -> str:
    """Return the SHA-256 hash of a whole file."""
    with Path(name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _content_fault(expected: dict[str, str]) -> str | None:
    """Return a fault if the hash of any file is not the expected one, and otherwise None."""
    return _differing_files_fault([file for file, content in expected.items() if _content_hash(file) != content])


def _folder_fault(token_name: str) -> str | None:
    """Return a fault if this worker cannot find the token file or cannot write beside it, and otherwise None."""
    token = Path(token_name)
    reply = token.with_name(f"{token.name}-{secrets.token_hex(4)}")
    try:
        if not wait_for_file(token, TOKEN_SECONDS):
            return f"does not share the folder {token.parent} with this machine. {SHARE}"
        reply.touch()
        reply.unlink()
    except OSError as error:
        return f"cannot write in {token.parent} ({error.strerror}). Let its user write there, or stop that worker."
    return None
