"""Deciding from the interval of a net change whether a class fell, grew or is steady."""

from egeria_al.monitoring.intervals import Figure, Interval
from egeria_al.monitoring.samples import smallest_sufficient

FELL, GREW, STEADY, CANNOT_TELL = "fell", "grew", "steady", "cannot tell yet"
MOST_FURTHER_ANSWERS = 10_000  # more answers than anyone would give for one site


def verdict_of(net: Interval, margin: float) -> str:
    """Return "fell" or "grew" if an interval excludes zero, "steady" if it lies within `margin` of it, or neither."""
    if net.high < 0 or net.low > 0:
        return FELL if net.high < 0 else GREW
    return STEADY if max(-net.low, net.high) <= margin else CANNOT_TELL


def answers_to_settle(net: Figure, margin: float, answers: int) -> int | None:
    """Estimate how many more answers would give a verdict, if they are like the `answers` so far.

    Return None if `MOST_FURTHER_ANSWERS` would not.
    """
    return smallest_sufficient(
        lambda more: verdict_of(net.sequential_interval(1 + more / answers), margin) != CANNOT_TELL,
        MOST_FURTHER_ANSWERS,
    )


def rounded_up(count: int) -> int:
    """Round a count up to two significant digits, and at least to a multiple of ten."""
    step: int = 10 ** max(len(str(count)) - 2, 1)
    return -(-count // step) * step
