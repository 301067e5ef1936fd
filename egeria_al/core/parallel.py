"""Who does the blocks: the calling thread, a pool of threads, or any other executor."""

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
ProgressStep = Callable[[float], None]  # told of each piece of work as it ends
ProgressCallback = Callable[[float, float], None]  # told of the work done so far, and the work in all


class Workload(Protocol):
    """How much work an image is."""

    @property
    def pixels(self) -> int: ...

    @property
    def is_small(self) -> bool: ...


def no_progress(*amounts: float) -> None:
    """For callers who show none."""


def progress_counter(report: ProgressCallback, total: float) -> ProgressStep:
    """Adds up the pieces of work for `report`."""
    done = 0.0

    def advance(amount: float) -> None:
        nonlocal done
        done += amount
        report(done, total)

    return advance


def progress_stage(report: ProgressCallback, start: float, end: float) -> ProgressCallback:
    """For a step that takes the work from one share of the whole to another."""
    return lambda done, total: report(start + (end - start) * done / total, 1)


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None
    count: Callable[[], int] = lambda: 1

    def run(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
        """Results as they finish. Few items are handed out at a time, so that stopping is quick."""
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
            # What has begun is waited for, so that nothing writes behind the caller's back.
            wait([future for future in running if not future.cancel()])

    def run_per_image(
        self,
        job: Callable[[Item, "Workers", ProgressStep], Result],
        items: Sequence[tuple[Item, Workload]],
        report: ProgressCallback,
    ) -> Iterator[Result]:
        """Do a job for each image, counting pixels. Small images go to a worker each; a large one gets them all."""
        advance = progress_counter(report, sum(image.pixels for _, image in items))
        small = [(item, image.pixels) for item, image in items if image.is_small]
        for result, pixels in self.run(partial(_alone, job), small):
            advance(pixels)
            yield result
        yield from (job(item, self, advance) for item, image in items if not image.is_small)


def _alone(job: Callable[[Item, Workers, ProgressStep], Result], item: tuple[Item, int]) -> tuple[Result, int]:
    return job(item[0], Workers(), no_progress), item[1]


@contextmanager
def start_workers(jobs: int | None = None) -> Iterator[Workers]:
    """Threads suffice on one machine: decoding, the kernels and compression all release the GIL."""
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
