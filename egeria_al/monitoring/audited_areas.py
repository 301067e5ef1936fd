"""Estimating a site's area on one date, and its change between two, from all the answers that apply."""

from dataclasses import dataclass

import numpy as np

from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.monitoring.evidence import BLANK, CANNOT_TELL_CODE, Evidence, Site, SiteSample
from egeria_al.monitoring.intervals import Interval, part_of_sum
from egeria_al.monitoring.samples import Variable, difference, ratio, share
from egeria_al.monitoring.verdicts import CANNOT_TELL, answers_to_settle, verdict_of


@dataclass(frozen=True)
class AuditedChange:
    """The audited change of one class at a site. The fields are those of `ClassChange`."""

    audited_net: Interval
    audited_before: Interval
    audited_after: Interval
    verdict: str
    steady_margin: float
    answers: int
    more_answers: int | None
    cannot_tell: int
    audited_gain: Interval | None = None
    audited_loss: Interval | None = None
    audited_gone: Interval | None = None


def audited_area(evidence: Evidence, survey: str, site: Site, code: int) -> Interval | None:
    """Estimate a class's hectares at a site on one date. Return None if too few answers apply."""
    if (found := evidence.sample(site, survey)) is None:
        return None
    return share(evidence.is_class(found, survey, code)).interval().scaled(site.area / SQUARE_METRES_A_HECTARE)


def audited_changes(
    evidence: Evidence, before: str, after: str, site: Site, codes: list[int]
) -> dict[int, AuditedChange]:
    """Estimate the change of some classes at a site, by class code. The result is empty if too few answers apply.

    The net change is the difference of the two dates' areas, each from all of its answers. Gain and loss take places
    that were answered on both dates.
    """
    old, new = evidence.sample(site, before), evidence.sample(site, after)
    if old is None or new is None:
        return {}
    paired = evidence.sample(site, before, after)
    hectares = site.area / SQUARE_METRES_A_HECTARE
    of_cover, of_site = evidence.workspace.steady_margins
    is_inside = evidence.is_inside(site.outline)
    given = np.concatenate([evidence.codes[survey][is_inside] for survey in (before, after)])
    answers, cannot_tell = int(np.sum(given > BLANK)), int(np.sum(given == CANNOT_TELL_CODE))
    changes = {}
    for code in codes:
        was, now = evidence.is_class(old, before, code), evidence.is_class(new, after, code)
        net, margin = difference(now, was), max(of_cover * was.mean(), of_site)
        interval = net.sequential_interval()
        verdict = verdict_of(interval, margin)
        changes[code] = AuditedChange(
            interval.scaled(hectares),
            share(was).interval().scaled(hectares),
            share(now).interval().scaled(hectares),
            verdict,
            margin * hectares,
            answers,
            answers_to_settle(net, margin, answers) if verdict == CANNOT_TELL else None,
            cannot_tell,
            *(_gain_loss_and_gone(evidence, paired, before, after, code, hectares) if paired else ()),
        )
    return changes


def relative_change(evidence: Evidence, before: str, after: str, site: Site, code: int) -> Interval | None:
    """Estimate a class's net change at a site as a share of its earlier area: -1 if all is gone, 1 if it has doubled.

    Return None if too few answers apply, or the earlier area may be zero.
    """
    old, new = evidence.sample(site, before), evidence.sample(site, after)
    found = old and new and ratio(evidence.is_class(new, after, code), evidence.is_class(old, before, code))
    return Interval(found.value - 1, found.low - 1, found.high - 1) if found else None


def _gain_loss_and_gone(
    evidence: Evidence, paired: SiteSample, before: str, after: str, code: int, hectares: float
) -> tuple[Interval, Interval, Interval | None]:
    """Estimate the hectares gained and lost, and the share of the earlier cover that is gone, if any was met."""
    was, now = evidence.is_class(paired, before, code), evidence.is_class(paired, after, code)
    gain, loss, kept = _both(was.opposite(), now), _both(was, now.opposite()), _both(was, now)
    gone = None
    if np.any(paired.sample.is_inside & (was.values == 1)):
        # The old beds are those that the map or an answer shows. Any others could only matter to the net change.
        has_beds = (paired.sample.sums(was.values != 0) + was.assumed > 0)[paired.sample.strata]
        parts = [share(part._replace(ceiling=1.0 * has_beds)).sequential_interval() for part in (loss, kept)]
        gone = part_of_sum(*parts) if sum(part.value for part in parts) else None
    return share(gain).sequential_interval().scaled(hectares), share(loss).sequential_interval().scaled(hectares), gone


def _both(one: Variable, other: Variable) -> Variable:
    """Return the variable that is 1 where two others of the same sample are. It is known wherever either is 0."""
    values = np.where((one.values == 0) | (other.values == 0), 0, one.values * other.values)
    return Variable(one.sample, values, one.assumed * other.assumed)
