"""Running work in the calling thread, in a pool of threads or in any other executor, and reporting its progress."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Protocol, TypeVar

from egeria_al.core.errors import ArgumentError

Item = TypeVar("Item")
Result = TypeVar("Result")
ProgressStep = Callable[[float], None]  # called with the amount of each piece of work when it ends
ProgressCallback = Callable[[float, float], None]  # called with the work done so far and the total work


class Workload(Protocol):
    """The size of an image, as far as it matters for sharing out the work."""

    @property
    def pixels(self) -> int: ...

    @property
    def is_small(self) -> bool: ...


def no_progress(*amounts: float) -> None:
    """Do nothing. This is the progress callback for callers that show no progress."""


def progress_counter(report: ProgressCallback, total: float) -> ProgressStep:
    """Return a function that adds up the finished pieces of work, and passes the sum and `total` to `report`."""
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        report(done, total)

    return advance


def progress_stage(report: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """Return a progress callback for one stage, which runs from the fraction `start` of all the work to `end`."""
    return lambda done, total: report(start + (end - start) * done / total, 1)


@dataclass(frozen=True)
class Workers:
    """An executor, with a function that counts its threads. Without an executor, work runs in the calling thread."""

    executor: Executor | None = None
    count: Callable[[], int] = lambda: 1

    def run(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Yield `function(item)` for each item, in the order in which they finish.

        Only a few items are submitted at a time, so that the work can be stopped quickly.
        """
        if self.executor is None:
            yield from map(function, items)
            return
        waiting, running = iter(items), set[Future[Result]]()
        try:
            while True:
                room = max(2 * self.count() - len(running), 0)
                running |= {self.executor.submit(function, item) for item in islice(waiting, room)}
                if not running:
                    return
                done, running = wait(running, timeout=1, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        finally:
            # Wait for the tasks that have started, so that none of them writes after this call has ended.
            wait([future for future in running if not future.cancel()])

    def run_per_image(
        self,
        job: Callable[[Item, "Workers", ProgressStep], Result],
        items: Sequence[tuple[Item, Workload]],
        report: ProgressCallback,
    ) -> Iterator[Result]:
        """Run `job` for each image, yield the results, and report progress in pixels.

        Small images run in parallel, on one worker each. Large ones then run one after another, each on all workers.
        """
        advance = progress_counter(report, sum(image.pixels for _, image in items))
        small = [(item, image.pixels) for item, image in items if image.is_small]
        for result, pixels in self.run(partial(_run_in_one_thread, job), small):
            advance(pixels)
            yield result
        yield from (job(item, self, advance) for item, image in items if not image.is_small)


def _run_in_one_thread(
    job: Callable[[Item, Workers, ProgressStep], Result], item: tuple[Item, int]
) -> tuple[Result, int]:
    """Run a job on one small image in the current thread. Return its result and the image's number of pixels."""
    return job(item[0], Workers(), no_progress), item[1]


@contextmanager
def start_workers(jobs: int | None = None) -> Iterator[Workers]:
    """Start `jobs` threads on this machine, by default one for each core, and yield them as `Workers`.

    Threads are enough, because decoding, the kernels and compression all release the GIL.
    """
    if jobs is None:
        from joblib import cpu_count

        jobs = int(cpu_count())
    if jobs < 1:
        raise ArgumentError(f"`jobs=` must be at least 1, not {jobs}.")
    if jobs == 1:
        yield Workers()
        return
    with ThreadPoolExecutor(jobs) as executor:
        yield Workers(executor, lambda: jobs)
