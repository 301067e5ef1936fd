"""Run-length encoding of a block of a map.

The runs hold all that is needed to trace patches, and are much smaller than the pixels.
"""

from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array

ROW, START, STOP = range(3)  # the columns of `Runs.spans`
SITE_STEP = 256  # the code of a run is its class, plus this many times the number of its site
ROWS_AT_ONCE = 256  # limits memory: summing the confidence makes a copy that is four times as large


class Runs(NamedTuple):
    """The runs of a block, in reading order. A run is a stretch of pixels in one row that have the same value."""

    spans: Array  # int32 (runs, 3): the row, the first column, and the column after the last
    codes: Array
    confidence: Array  # summed over the run's pixels

    def where(self, chosen: Array) -> "Runs":
        """Return the runs that a boolean mask or an index array selects."""
        return Runs(*(column[chosen] for column in self))


def runs_of(planes: Array, sites: Array | None = None) -> Runs:
    """Encode a block as runs. `planes` is shaped (2, height, width): the class codes, then the confidence.

    `sites` has the number of each pixel's site, or 0. Runs end at the sites' borders.
    """
    strips = [_encode_strip(planes, sites, top) for top in range(0, planes.shape[1], ROWS_AT_ONCE)]
    return Runs(*map(np.concatenate, zip(*strips, strict=True)))


def _encode_strip(planes: Array, sites: Array | None, top: int) -> Runs:
    """Return the runs of the `ROWS_AT_ONCE` rows that begin at row `top`."""
    values, confidence = planes[:, top : top + ROWS_AT_ONCE]
    if sites is not None:
        values = values + SITE_STEP * sites[top : top + ROWS_AT_ONCE]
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
