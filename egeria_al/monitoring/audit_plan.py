"""Predicting how wide an audit's intervals will be, before any point is drawn."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from egeria_al.core import limits
from egeria_al.core.errors import ArgumentError
from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.monitoring.evidence import FEWEST_ANSWERS
from egeria_al.monitoring.intervals import Figure, UpperBound
from egeria_al.monitoring.samples import smallest_sufficient
from egeria_al.monitoring.sampling import design_for_points, strata_of
from egeria_al.store.audit_log import SamplingDesign


@dataclass(frozen=True)
class ExpectedWidth:
    """The expected width of the target's 95% interval on some ground, if the map has typical error rates.

    Attributes
    ----------
    points : int
        The number of points on that ground. In an audit of change, each is a place on two dates.
    share : float
        The distance from the interval's low end to its high end, as a fraction of that ground's area.
    hectares : float or None
        The same width in hectares; None without georeferencing or a pixel size.
    """

    points: int
    share: float
    hectares: float | None


@dataclass(frozen=True)
class AuditPlan:
    """The interval widths to expect from an audit of a given size. Made by `Project.plan_audit`.

    Attributes
    ----------
    target : str
        The class whose area, or net change, the intervals are for.
    whole : ExpectedWidth
        The width for all the sampled ground. Its `points` is the size of the audit.
    zones : dict of str to ExpectedWidth
        The width for each site that gets points of its own.
    """

    target: str
    whole: ExpectedWidth
    zones: dict[str, ExpectedWidth]


def plan_design(finest: SamplingDesign, points: int, name: str) -> AuditPlan:
    """Predict the interval widths with `points` places, from the map's usual error rates. `name` is the target's."""
    design = design_for_points(finest, points)
    strata = strata_of(design, design.target)
    counts, errors = strata.allocate(np.zeros(len(strata.keys), int), points), strata.errors
    if design.earlier:  # an error is on one of the two dates, each with equal probability
        was, now = np.divmod([key.mapped for key in design.strata], 3)
        means = (now - was) * (1 - errors)
        variances = np.where(strata.sides, errors * (1 - errors), errors)
    else:
        means, variances = np.where(strata.sides, 1 - errors, errors), errors * (1 - errors)
    least = -1 if design.earlier else 0

    def expected(chosen: Array) -> ExpectedWidth:
        area = float(strata.areas[chosen].sum())
        sampled = chosen[counts[chosen] > 0]
        weights, sizes = strata.areas[sampled] / area, counts[sampled]
        mean, unsampled = float(weights @ means[sampled]), 1 - float(weights.sum())
        variance, squares = float(weights**2 @ (variances[sampled] / sizes)), variances[sampled] * sizes
        above, below = (
            UpperBound(centre, variance, 0, 0, weights, sizes, np.minimum(steps, 1), squares)
            for centre, steps in (
                (mean + unsampled, 1 - means[sampled]),
                (-mean - least * unsampled, means[sampled] - least),
            )
        )
        figure = Figure(mean, above, below, int(sizes.sum()), least)
        interval = figure.sequential_interval() if design.earlier else figure.interval()
        width = interval.high - interval.low
        return ExpectedWidth(figure.places, width, width * area / SQUARE_METRES_A_HECTARE if design.in_metres else None)

    names = list(design.outlines)
    return AuditPlan(
        name, expected(np.arange(len(counts))), {names[zone]: expected(own) for zone, own in strata.zones.items()}
    )


def points_for_width(plan_for: Callable[[int], AuditPlan], width: float, least: int) -> int:
    """Find the fewest points, from `least` up, with which no expected interval is wider than `width`.

    That covers the interval of the whole ground and that of every site. Raise if it takes more points than an audit may
    have.
    """
    least = max(least, FEWEST_ANSWERS)

    def suffices(more: int) -> bool:
        planned = plan_for(least + more)
        return all(place.share <= width for place in (planned.whole, *planned.zones.values()))

    if (more := smallest_sufficient(suffices, max(limits.AUDIT_POINTS - least, 0))) is None:
        raise ArgumentError(
            f"A width of {100 * width:g}% takes over {limits.AUDIT_POINTS:,} points. Ask for a wider one."
        )
    return least + more
