"""Finding the audits that currently apply to a site, and estimating its areas and change from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from egeria_al.core.tiles import Array
from egeria_al.monitoring import samples
from egeria_al.monitoring.audit_results import AuditResults
from egeria_al.monitoring.intervals import Interval, difference
from egeria_al.monitoring.samples import CANNOT_TELL, answers_to_settle, verdict_of
from egeria_al.store.audit_log import AuditRecord
from egeria_al.store.workspace import Workspace

# An audit applies to a site whose area differs from the sampled area by at most this share.
# The intervals are widened, because the ground that differs may be of any class.
AREA_TOLERANCE = 0.01


class Site(NamedTuple):
    """Ground to estimate for: some zones together, or a whole survey if `outlines` is None, and its mapped area."""

    outlines: list[str] | None  # as WKT
    hectares: float


class Evidence(NamedTuple):
    """The strata of one audit that apply to a site."""

    results: AuditResults
    strata: Array
    hectares: float  # the area that these strata sampled
    site: Site

    def in_hectares(self, share: Interval, least: float = 0) -> Interval:
        """Convert a share of the sampled area to hectares of the site, widening the interval if the areas differ.

        `least` is the lowest value that the share can have: 0 for an area, and -1 for a net change.
        """
        area = share.scaled(self.hectares)
        mismatch = abs(self.site.hectares - self.hectares)
        mismatch = mismatch if mismatch > 1e-6 * self.hectares else 0
        if self.site.hectares > self.hectares:
            return Interval(area.value, area.low + least * mismatch, area.high + mismatch)
        return Interval(area.value, max(area.low - mismatch, least * self.hectares), area.high - least * mismatch)

    def area(self, code: int, factor: float = 1) -> Interval:
        """Estimate a class's hectares from an audit of areas, as if it had `factor` times as many answers."""
        index = list(self.results.workspace.classes.active).index(code)
        return self.in_hectares(self.results.sample(self.strata).extrapolated(factor).share(index))


@dataclass(frozen=True)
class AuditedChange:
    """The audited change of one class, in hectares.

    `gain` and `loss` are None unless the same places were answered on both dates.
    """

    net: Interval
    before: Interval
    after: Interval
    gain: Interval | None
    loss: Interval | None
    answers: int
    more_answers: int | None = None

    def backwards(self) -> "AuditedChange":
        """Return the same change with its two dates swapped."""
        net = Interval(0 - self.net.value, 0 - self.net.high, 0 - self.net.low)  # a plain minus would give -0.0
        return replace(self, net=net, before=self.after, after=self.before, gain=self.loss, loss=self.gain)


def audits_between(workspace: Workspace, one: str, other: str) -> list[AuditRecord]:
    """Return the audits of change between two surveys, in either direction, with the latest first."""
    audits = [*workspace.audits.of_survey(one, other), *workspace.audits.of_survey(other, one)]
    return sorted(audits, key=lambda audit: -audit.id)


class AuditedAreas:
    """Estimates the areas and the change of sites from a project's audits.

    Each site uses the latest audit that applies to it. So a later audit of a few zones does not hide an earlier audit
    of the other zones.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._audits: dict[tuple[str, str | None], list[AuditRecord]] = {}
        self._counted: dict[int, AuditResults] = {}
        self._used: dict[int, AuditResults] = {}

    def area(self, survey: str, site: Site, code: int) -> Interval | None:
        """Estimate a class's hectares at a site from an audit of the survey, or else from an audit of change.

        Return None if no audit applies.
        """
        if evidence := self._find_evidence(survey, None, site):
            return evidence.area(code)
        for other in self._workspace.catalog.now.surveys:
            if evidence := self._find_evidence(survey, other, site):
                date = samples.AFTER if evidence.results.audit.survey == survey else samples.BEFORE
                return evidence.in_hectares(evidence.results.paired_sample(code, evidence.strata).mean(date))
        return None

    def has_change_of(self, survey: str) -> bool:
        """Tell whether this survey is one of the two dates of an audit of change that has enough answers."""
        return any(any(self._usable_results(survey, other)) for other in self._workspace.catalog.now.surveys)

    def change(self, before: str, after: str, site: Site) -> dict[int, AuditedChange]:
        """Estimate the change of each class at a site, by class code. The result is empty if no audit applies.

        It uses an audit of change between the two surveys, in either direction, or else one audit of each survey.
        """
        codes = self._workspace.classes.active
        if paired := self._find_evidence(after, before, site):
            self._used[paired.results.audit.id] = paired.results
            found = {code: _change_from_pairs(paired, code) for code in codes}
            is_backwards = paired.results.audit.survey == before
            return {code: change.backwards() if is_backwards else change for code, change in found.items()}
        old, new = self._find_evidence(before, None, site), self._find_evidence(after, None, site)
        if old is None or new is None:
            return {}
        self._used |= {evidence.results.audit.id: evidence.results for evidence in (old, new)}
        return {code: _change_from_two_audits(old, new, code) for code in codes}

    def notes(self, before: str, after: str) -> Iterator[str]:
        """Yield notes on the audits that `change` has used so far, and on the latest audit of change if unused."""
        used = list(self._used.values())
        if used:
            names = (f"audit {r.audit.id} ({r.answered.sum() * r.audit.points_per_place} answers)" for r in used)
            yield f"Audited figures have 95% intervals, and come from {' and '.join(names)}."
        for results in used:
            yield from (f"Audit {results.audit.id}: {note}" for note in results.notes(results.whole))
            if results.audit.before == after:
                yield f"Audit {results.audit.id} was made from {after} to {before}. Its figures are turned round here."
        latest = next(iter(audits_between(self._workspace, before, after)), None)
        if latest and latest.id not in self._used:
            has_answers = AuditResults(self._workspace, latest).is_usable
            reason = (
                "its images, sites or area are not the present ones" if has_answers else "it has too few answers yet"
            )
            yield f"Audit {latest.id} of this change is not used: {reason}."

    def _find_evidence(self, survey: str, other: str | None, site: Site) -> Evidence | None:
        """Find the latest usable audit that sampled this site: of `survey` alone, or of its change with `other`."""
        for results in self._usable_results(survey, other):
            strata = results.strata_for(site.outlines)
            hectares = None if strata is None else results.hectares(strata)
            if strata is not None and hectares and abs(site.hectares - hectares) <= AREA_TOLERANCE * hectares:
                return Evidence(results, strata, hectares, site)
        return None

    def _usable_results(self, survey: str, other: str | None) -> Iterator[AuditResults]:
        """Yield the results of the audits that have enough answers, with the latest first.

        These are the survey's audits of areas, or with `other` the audits of change between the two surveys.
        """
        if (survey, other) not in self._audits:
            self._audits[survey, other] = (
                self._workspace.audits.of_survey(survey)[::-1]
                if other is None
                else audits_between(self._workspace, survey, other)
            )
        for audit in self._audits[survey, other]:
            if audit.id not in self._counted:
                self._counted[audit.id] = AuditResults(self._workspace, audit)
            if self._counted[audit.id].is_usable:
                yield self._counted[audit.id]


def _change_from_pairs(evidence: Evidence, code: int) -> AuditedChange:
    """Estimate a class's change, gain and loss from an audit of change."""
    sample = evidence.results.paired_sample(code, evidence.strata)

    def net_with(factor: float) -> Interval:
        return evidence.in_hectares(sample.extrapolated(factor).mean(samples.NET), least=-1)

    outcomes = samples.BEFORE, samples.AFTER, samples.GAIN, samples.LOSS
    before, after, gain, loss = (evidence.in_hectares(sample.mean(each)) for each in outcomes)
    return _with_answers_needed(AuditedChange(net_with(1), before, after, gain, loss, 2 * sample.size), net_with)


def _change_from_two_audits(old: Evidence, new: Evidence, code: int) -> AuditedChange:
    """Estimate a class's net change as the difference between two independent audits of areas."""

    def net_with(factor: float) -> Interval:
        return difference(new.area(code, factor), old.area(code, factor))

    answers = sum(evidence.results.sample(evidence.strata).size for evidence in (old, new))
    return _with_answers_needed(
        AuditedChange(net_with(1), old.area(code), new.area(code), None, None, answers), net_with
    )


def _with_answers_needed(change: AuditedChange, net_with: Callable[[float], Interval]) -> AuditedChange:
    """Return the change with `more_answers` filled in, if it has no verdict yet."""
    if verdict_of(change.net) != CANNOT_TELL:
        return change
    return replace(change, more_answers=answers_to_settle(net_with, change.answers))
