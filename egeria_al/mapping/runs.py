"""A block of a map as runs of pixels, which is all that tracing needs and a small part of its size."""

from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array

ROW, START, STOP = range(3)  # the columns of `Runs.spans`
ROWS_AT_ONCE = 256  # summing takes a copy of the confidence that is four times its size


class Runs(NamedTuple):
    """Stretches of a row that hold one value, in reading order."""

    spans: Array  # int32 (runs, 3)
    codes: Array
    confidence: Array  # summed over the run's pixels

    def where(self, chosen: Array) -> "Runs":
        return Runs(*(column[chosen] for column in self))


def runs_of(planes: Array) -> Runs:
    """`planes` are the codes and the confidence."""
    strips = [_strip_runs(planes, top) for top in range(0, planes.shape[1], ROWS_AT_ONCE)]
    return Runs(*map(np.concatenate, zip(*strips, strict=True)))


def _strip_runs(planes: Array, top: int) -> Runs:
    values, confidence = planes[:, top : top + ROWS_AT_ONCE]
    width = values.shape[1]
    begins = np.ones(values.shape, bool)
    np.not_equal(values[:, 1:], values[:, :-1], out=begins[:, 1:])
    firsts = np.flatnonzero(begins)
    rows, starts = np.divmod(firsts, width)
    stops = starts + np.diff(firsts, append=values.size)
    return Runs(
        np.column_stack([top + rows, starts, stops]).astype(np.int32),
        values[rows, starts],
        np.add.reduceat(confidence.ravel(), firsts, dtype=np.uint32),
    )
