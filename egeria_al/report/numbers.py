"""Figures as text, with no more digits than they deserve."""

import math

from egeria_al.assessment.intervals import Interval


def hectares(value: float, reference: float | None = None) -> str:
    """Three significant digits of `reference`, by default of the value itself; whole hectares at least."""
    scale = abs(reference or value)
    return f"{value:,.{min(max(2 - math.floor(math.log10(scale)), 0), 6) if scale else 0}f}"


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def hectare_range(interval: Interval) -> str:
    largest = max(abs(interval.low), abs(interval.high))
    return (
        f"{hectares(interval.value, largest)} ({hectares(interval.low, largest)} to {hectares(interval.high, largest)})"
    )


def percent_range(interval: Interval | None) -> str:
    return (
        "not known"
        if interval is None
        else f"{percent(interval.value)} ({percent(interval.low)} to {percent(interval.high)})"
    )
