"""Which audits speak for a piece of ground today, and what they say of it."""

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

# An audit speaks for ground that is within this part of what it sampled. The rest may hold anything.
OTHER_GROUND = 0.01


class Site(NamedTuple):
    """Some zones together, or with None all of a survey; and how much of that is mapped."""

    outlines: list[str] | None  # as WKT
    hectares: float


class Evidence(NamedTuple):
    results: AuditResults
    strata: Array
    hectares: float  # that were sampled
    site: Site

    def in_hectares(self, share: Interval, least: float = 0) -> Interval:
        """`least` is what a hectare that was not sampled may be worth."""
        area = share.scaled(self.hectares)
        other = abs(self.site.hectares - self.hectares)
        other = other if other > 1e-6 * self.hectares else 0
        if self.site.hectares > self.hectares:
            return Interval(area.value, area.low + least * other, area.high + other)
        return Interval(area.value, max(area.low - other, least * self.hectares), area.high - least * other)

    def area(self, code: int, factor: float = 1) -> Interval:
        """From an audit of areas, with so many times its answers."""
        place = list(self.results.workspace.classes.active).index(code)
        return self.in_hectares(self.results.sample(self.strata).grown(factor).share(place))


@dataclass(frozen=True)
class AuditedChange:
    """In hectares. Gain and loss take the same points on both dates."""

    net: Interval
    before: Interval
    after: Interval
    gain: Interval | None
    loss: Interval | None
    answers: int
    more_answers: int | None = None

    def backwards(self) -> "AuditedChange":
        """The same change from its second date to its first."""
        net = Interval(0 - self.net.value, 0 - self.net.high, 0 - self.net.low)  # a plain minus would give -0.0
        return replace(self, net=net, before=self.after, after=self.before, gain=self.loss, loss=self.gain)


def audits_between(workspace: Workspace, one: str, other: str) -> list[AuditRecord]:
    """The audits of change of two surveys, whichever each took for the earlier. The latest comes first."""
    audits = [*workspace.audits.of_survey(one, other), *workspace.audits.of_survey(other, one)]
    return sorted(audits, key=lambda audit: -audit.id)


class AuditedAreas:
    """The latest audit that fits is used for each site, so a later one of a few zones hides no other."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._audits: dict[tuple[str, str | None], list[AuditRecord]] = {}
        self._counted: dict[int, AuditResults] = {}
        self._used: dict[int, AuditResults] = {}

    def area(self, survey: str, site: Site, code: int) -> Interval | None:
        """By an audit of the survey, or else by one of its change."""
        if evidence := self._evidence(survey, None, site):
            return evidence.area(code)
        for other in self._workspace.catalog.now.surveys:
            if evidence := self._evidence(survey, other, site):
                date = samples.AFTER if evidence.results.audit.survey == survey else samples.BEFORE
                return evidence.in_hectares(evidence.results.paired_sample(code, evidence.strata).mean(date))
        return None

    def has_change_of(self, survey: str) -> bool:
        """Whether an audit of change with enough answers has this survey for one of its dates."""
        return any(any(self._results(survey, other)) for other in self._workspace.catalog.now.surveys)

    def change(self, before: str, after: str, site: Site) -> dict[int, AuditedChange]:
        """For each class: by an audit of these two dates in either order, or else by one of each survey."""
        codes = self._workspace.classes.active
        if paired := self._evidence(after, before, site):
            self._used[paired.results.audit.id] = paired.results
            found = {code: _from_pairs(paired, code) for code in codes}
            is_backwards = paired.results.audit.survey == before
            return {code: change.backwards() if is_backwards else change for code, change in found.items()}
        old, new = self._evidence(before, None, site), self._evidence(after, None, site)
        if old is None or new is None:
            return {}
        self._used |= {evidence.results.audit.id: evidence.results for evidence in (old, new)}
        return {code: _from_two_audits(old, new, code) for code in codes}

    def notes(self, before: str, after: str) -> Iterator[str]:
        """On the audits behind the changes that were asked for."""
        used = list(self._used.values())
        if used:
            names = (f"audit {r.audit.id} ({r.answered.sum() * r.audit.answers_a_place} answers)" for r in used)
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

    def _evidence(self, survey: str, other: str | None, site: Site) -> Evidence | None:
        for results in self._results(survey, other):
            strata = results.strata_for(site.outlines)
            hectares = None if strata is None else results.hectares(strata)
            if strata is not None and hectares and abs(site.hectares - hectares) <= OTHER_GROUND * hectares:
                return Evidence(results, strata, hectares, site)
        return None

    def _results(self, survey: str, other: str | None) -> Iterator[AuditResults]:
        """Of the audits that have enough answers, the latest first: of the survey alone, or of it and `other`."""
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


def _from_pairs(evidence: Evidence, code: int) -> AuditedChange:
    sample = evidence.results.paired_sample(code, evidence.strata)

    def net_with(factor: float) -> Interval:
        return evidence.in_hectares(sample.grown(factor).mean(samples.NET), least=-1)

    outcomes = samples.BEFORE, samples.AFTER, samples.GAIN, samples.LOSS
    before, after, gain, loss = (evidence.in_hectares(sample.mean(each)) for each in outcomes)
    return _settled(AuditedChange(net_with(1), before, after, gain, loss, 2 * sample.size), net_with)


def _from_two_audits(old: Evidence, new: Evidence, code: int) -> AuditedChange:
    def net_with(factor: float) -> Interval:
        return difference(new.area(code, factor), old.area(code, factor))

    answers = sum(evidence.results.sample(evidence.strata).size for evidence in (old, new))
    return _settled(AuditedChange(net_with(1), old.area(code), new.area(code), None, None, answers), net_with)


def _settled(change: AuditedChange, net_with: Callable[[float], Interval]) -> AuditedChange:
    if verdict_of(change.net) != CANNOT_TELL:
        return change
    return replace(change, more_answers=answers_to_settle(net_with, change.answers))
