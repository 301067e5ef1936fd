"""Figures and verdicts as text, for the report and the command line."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

from egeria_al.geo.units import AreaUnit, area_unit
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.samples import CANNOT_TELL, FELL, GREW

if TYPE_CHECKING:
    from egeria_al import Change, ClassChange


NOT_AUDITED = "not audited"
SLIGHT = 0.1  # of the interval's width
# The notes that other commands share. Only their fixed openings match, so that a name or an option stays as it is.
ZONE_IN_A_NOTE = re.compile(
    r"^Zone(?= .* misses the \w+ imagery\.$)"
    r"|^(So do \d+ more |\d+ of the |The newer audit \d+ keeps to some )zone(?=s)"
)


@dataclass(frozen=True)
class AreaText:
    """Hectares as text in the units that a person reads."""

    unit: AreaUnit

    @classmethod
    def in_units(cls, name: str) -> "AreaText":
        return cls(area_unit(name))

    def __call__(self, hectares: float, reference: float | None = None) -> str:
        """Three significant digits of `reference`, by default of the value itself; whole units at least."""
        scale = abs(reference or hectares) / self.unit.hectares
        decimals = min(max(2 - math.floor(math.log10(scale)), 0), 6) if scale else 0
        return f"{hectares / self.unit.hectares:,.{decimals}f}"

    def with_symbol(self, hectares: float) -> str:
        return f"{self(hectares)} {self.unit.symbol}"

    def ends(self, interval: Interval, is_signed: bool = False) -> list[str]:
        """The estimate, the low end and the high end, all with the same decimals."""
        largest = max(abs(interval.low), abs(interval.high))
        return [(self.signed if is_signed else self)(end, largest) for end in astuple(interval)]

    def range(self, interval: Interval, is_signed: bool = False) -> str:
        return "{} ({} to {})".format(*self.ends(interval, is_signed))

    def signed(self, hectares: float, reference: float | None = None) -> str:
        digits = self(abs(hectares), reference)
        return digits if not digits.strip("0.") else f"{'-' if hectares < 0 else '+'}{digits}"

    def of_edits(self, edited: dict[str, float], not_surveyed: float) -> str | None:
        """What hand edits do to a map, if anything."""
        parts = [f"{self.with_symbol(hectares)} as {name}" for name, hectares in edited.items()]
        parts += [f"{self.with_symbol(not_surveyed)} as not surveyed"] if not_surveyed else []
        return f"Hand edits mark {', '.join(parts)}." if parts else None


def percent(share: float) -> str:
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def percent_range(interval: Interval | None) -> str:
    return (
        "not known"
        if interval is None
        else f"{percent(interval.value)} ({percent(interval.low)} to {percent(interval.high)})"
    )


def with_sites(note: str) -> str:
    """The note in the words of the HTML report, where a zone is a site."""
    return ZONE_IN_A_NOTE.sub(lambda found: f"{found[1]}site" if found[1] else "Site", note)


def what_it_takes(change: "ClassChange") -> str:
    """For a site without a verdict."""
    if change.verdict != CANNOT_TELL:
        return ""
    if change.audited_net is None:
        return NOT_AUDITED
    if change.more_answers is None:
        net = change.audited_net
        is_slight = abs(net.value) < SLIGHT * (net.high - net.low)
        return "no sign of change so far" if is_slight else "more answers alone will not settle it"
    return f"about {rounded_up(change.more_answers):,} more answers"


def rounded_up(count: int) -> int:
    """To two digits, or to ten."""
    step: int = 10 ** max(len(str(count)) - 2, 1)
    return -(-count // step) * step


def answer_sentence(change: "Change", name: str, text: AreaText) -> str:
    whole = change.classes[name]
    sites = [classes[name] for classes in change.zones.values() if classes]
    period = f"From {change.before} to {change.after}"
    by_site = _site_counts(sites)
    overall = whole.audited_net and _overall(whole.verdict, whole.audited_net, "it" if by_site else name, text)
    if by_site:
        return f"{period}, {name} {by_site}{f'; over all the ground, {overall}' if overall else ''}."
    return f"{period}, {overall or f'we cannot tell yet whether {name} fell or grew: the change has not been audited'}."


def _overall(verdict: str, net: Interval, subject: str, text: AreaText) -> str:
    largest = max(abs(net.low), abs(net.high))
    if verdict == CANNOT_TELL:
        ends = f"{text.signed(net.low, largest)} to {text.signed(net.high, largest)} {text.unit.symbol}"
        return f"we cannot tell yet whether {subject} fell or grew (95% interval {ends})"
    least, most = (text(end, largest) for end in sorted((abs(net.low), abs(net.high))))
    return f"{subject} {verdict} by {text(abs(net.value), largest)} {text.unit.symbol} (95% interval {least} to {most})"


def _site_counts(sites: list["ClassChange"]) -> str:
    """Empty unless a site was audited."""
    if not any(site.audited_net for site in sites):
        return ""
    counts = Counter(site.verdict for site in sites)
    words = {FELL: "fell", GREW: "grew", CANNOT_TELL: "has no verdict yet"}
    parts = [f"{words[verdict]} at {counts[verdict]}" for verdict in words if counts[verdict]]
    parts[0] += f" of {len(sites)} site{'s' * (len(sites) > 1)}"
    return _listed(parts)


def _listed(parts: Iterable[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last
