"""Running a `Learner` in its own process, so that learning never holds the screen's interpreter lock."""

import faulthandler
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import IO, Any, TypeVar

from egeria_al.core.errors import EgeriaError, ProjectError
from egeria_al.core.tiles import Array, Window
from egeria_al.learning.learner import Suggestions, ThreadedLearner
from egeria_al.learning.status import Status
from egeria_al.store.label_log import Place

Result = TypeVar("Result")

LOG = "learner.log"
STOPPED = f"it stopped (see {LOG})."
NICENESS = 5  # the screen's process has priority
SWITCH_SECONDS = 0.0005  # a quick update must not wait long for the interpreter lock while a new bag grows


class BackgroundLearner:
    """A `Learner` that passes each request to a child process.

    The child ends when its input closes, so it never outlives this process. If it dies, the next call starts another.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = count()
        self._lock = threading.Lock()
        self._start()

    def suggest(
        self, survey: str, strategy: str, shown: list[Place], labeller: str | None = None
    ) -> Future[Suggestions]:
        """Ask the child process to learn from new labels and choose the next tiles."""
        return self._send(
            partial(ThreadedLearner.suggest, survey=survey, strategy=strategy, shown=shown, labeller=labeller)
        )

    def like(self, survey: str, place: Place) -> Future[Suggestions]:
        """Ask the child process to find the tiles most similar to the one at `place`."""
        return self._send(partial(ThreadedLearner.like, survey=survey, place=place))

    def doubtful(self, survey: str, count: int) -> Future[Suggestions]:
        """Ask the child process to find the labels most likely to be wrong."""
        return self._send(partial(ThreadedLearner.doubtful, survey=survey, count=count))

    def retrain_if_due(self, survey: str) -> Future[Status]:
        """Ask the child process to grow a new bag of trees if one is due, and to return the status."""
        return self._send(partial(ThreadedLearner.retrain_if_due, survey=survey))

    def refine(self) -> Future[str | None]:
        """Ask the child process to switch to smaller tiles if the answers call for it."""
        return self._send(ThreadedLearner.refine)

    def paint(self, image: int, window: Window, width: int, height: int) -> Future[Array | None]:
        """Ask the child process to draw the current map of a window as class codes."""
        return self._send(partial(ThreadedLearner.paint, image=image, window=window, width=width, height=height))

    def close(self) -> None:
        """Kill the child process, and wait for it to end."""
        self._process.kill()
        self._process.wait()
        with suppress(OSError):
            assert self._process.stdin is not None
            self._process.stdin.close()

    def _start(self) -> None:
        """Start the child process, and a thread that reads its replies."""
        self._waiting: dict[int, Future[Any]] = {}
        with ExitStack() as opened:
            log: IO[bytes] | int = subprocess.DEVNULL
            with suppress(OSError):  # a full disk is reported when an answer is stored
                log = opened.enter_context((self._folder / LOG).open("ab"))
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(self._folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            )
        self._listener = threading.Thread(target=_listen, args=(self._process.stdout, self._waiting), daemon=True)
        self._listener.start()

    def _send(self, call: Callable[[ThreadedLearner], Future[Result]]) -> Future[Result]:
        """Send a call to the child process, restarting it if it has died, and return a future for the result."""
        future = Future[Result]()
        future.set_running_or_notify_cancel()
        number = next(self._numbers)
        with self._lock:
            if not self._listener.is_alive():
                self.close()
                self._start()
            self._waiting[number] = future
            assert self._process.stdin is not None
            try:
                self._process.stdin.write(pickle.dumps((number, call)))
                self._process.stdin.flush()
            except OSError:
                if self._waiting.pop(number, None):
                    future.set_exception(ProjectError(STOPPED))
        return future


def _listen(replies: IO[bytes], waiting: dict[int, Future[Any]]) -> None:
    """Complete the waiting futures from the child's replies. When the replies end, fail those that are left."""
    with replies, suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            number, result, failure = pickle.load(replies)
            if failure:
                waiting.pop(number).set_exception(ProjectError(failure))
            else:
                waiting.pop(number).set_result(result)
    while waiting:
        waiting.popitem()[1].set_exception(ProjectError(STOPPED))


def _serve(folder: Path) -> None:
    """Answer the requests on stdin until it closes. This is the child process's main function.

    Everything written to stderr, from a traceback to a crash in compiled code, goes to the log file.
    """
    faulthandler.enable()
    logging.basicConfig(format="%(asctime)s %(message)s")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    warnings.simplefilter("ignore")
    sys.setswitchinterval(SWITCH_SECONDS)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not reach the replies
    # On Windows, a library that is being loaded inspects stdin, and waits for ever if another thread is reading that.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    lock = threading.Lock()

    def reply(number: int, future: Future[Any]) -> None:
        error = future.exception()
        if error:
            logging.error("Learning failed.", exc_info=error)
        message = (number, None, _error_message(error)) if error else (number, future.result(), None)
        with lock:
            pickle.dump(message, replies)
            replies.flush()

    learner = ThreadedLearner(folder)
    with suppress(EOFError):
        while True:
            number, call = pickle.load(requests)
            call(learner).add_done_callback(partial(reply, number))
    os._exit(0)


def _error_message(error: BaseException) -> str:
    """Return the message of an `EgeriaError`. For any other error, name its type and the log file."""
    return str(error) if isinstance(error, EgeriaError) else f"{type(error).__name__} (see {LOG})."


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
