"""Formatting figures and verdicts as text, for the report and the command line."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING

from egeria_al.core.names import counted
from egeria_al.geo.units import AreaUnit, area_unit
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.verdicts import CANNOT_TELL, FELL, GREW, STEADY, rounded_up

if TYPE_CHECKING:
    from egeria_al import Change, ClassChange


NOT_AUDITED = "not audited"
NO_CAUSE = "This describes these sites. It does not prove that a treatment was the cause."
MOST_CONTRASTS = 6


@dataclass(frozen=True)
class AreaText:
    """A formatter that takes areas in hectares, and writes them as text in the user's unit."""

    unit: AreaUnit

    @classmethod
    def in_units(cls, name: str) -> "AreaText":
        """Return a formatter for the unit of this name, such as "acres"."""
        return cls(area_unit(name))

    def __call__(self, hectares: float, reference: float | None = None) -> str:
        """Format an area without its unit.

        The decimals are those that give three significant digits of `reference`, by default of the area itself. Whole
        units are never rounded away.
        """
        scale = abs(reference or hectares) / self.unit.hectares
        decimals = min(max(2 - math.floor(math.log10(scale)), 0), 6) if scale else 0
        return f"{hectares / self.unit.hectares:,.{decimals}f}"

    def with_symbol(self, hectares: float) -> str:
        """Format an area with its unit's symbol, such as "1.25 ha"."""
        return f"{self(hectares)} {self.unit.symbol}"

    def ends(self, interval: Interval, is_signed: bool = False) -> list[str]:
        """Format the estimate, the low end and the high end of an interval, all with the same decimals."""
        largest = max(abs(interval.low), abs(interval.high))
        return [(self.signed if is_signed else self)(end, largest) for end in astuple(interval)]

    def range(self, interval: Interval, is_signed: bool = False) -> str:
        """Format an interval as "estimate (low to high)"."""
        return "{} ({} to {})".format(*self.ends(interval, is_signed))

    def signed(self, hectares: float, reference: float | None = None) -> str:
        """Format an area with a plus or minus sign, unless it rounds to zero."""
        digits = self(abs(hectares), reference)
        return digits if not digits.strip("0.") else f"{'-' if hectares < 0 else '+'}{digits}"

    def of_edits(self, edited: dict[str, float], not_surveyed: float) -> str | None:
        """Return a sentence on the areas that hand edits mark, or None if they mark nothing."""
        parts = [f"{self.with_symbol(hectares)} as {name}" for name, hectares in edited.items()]
        parts += [f"{self.with_symbol(not_surveyed)} as not surveyed"] if not_surveyed else []
        return f"Hand edits mark {', '.join(parts)}." if parts else None


def percent(share: float) -> str:
    """Format a share as a percentage with one decimal, or with two if it is between 0 and 1%."""
    return f"{share:.2%}" if 0 < share < 0.01 else f"{share:.1%}"


def percent_range(interval: Interval | None) -> str:
    """Format an interval of shares as "estimate (low to high)" in percent, or None as "not known"."""
    return (
        "not known"
        if interval is None
        else f"{percent(interval.value)} ({percent(interval.low)} to {percent(interval.high)})"
    )


def whole_percent_range(interval: Interval) -> str:
    """Format an interval of shares as "estimate (low to high)", in whole percent."""
    return f"{interval.value:.0%} ({interval.low:.0%} to {interval.high:.0%})"


def what_it_takes(change: "ClassChange", text: AreaText) -> str:
    """Return the remark that goes with a site's verdict: the margin of "steady", or what a verdict would take."""
    if change.verdict == STEADY:
        return f"within {text.with_symbol(change.steady_margin or 0)} of no change"
    if change.verdict != CANNOT_TELL:
        return ""
    if change.audited_net is None:
        return NOT_AUDITED
    if change.more_answers is not None:
        return f"about {rounded_up(change.more_answers):,} more answers"
    if change.cannot_tell:
        return f'no verdict in sight, with {counted(change.cannot_tell, "answer")} of "can\'t tell"'
    return "no verdict in sight"


def answer_sentence(change: "Change", name: str, text: AreaText) -> str:
    """Return the sentence that says whether the class `name` fell or grew, at the sites and over all the ground."""
    whole = change.classes[name]
    sites = [classes[name] for classes in change.zones.values() if classes]
    period = f"From {change.before} to {change.after}"
    by_site = _site_counts_clause(sites)
    overall = whole.audited_net and _overall_clause(whole, whole.audited_net, "it" if by_site else name, text)
    if by_site:
        answer = f"{name} {by_site}{f'; over all the ground, {overall}' if overall else ''}"
    else:
        answer = overall or f"we cannot tell yet whether {name} fell or grew: the change has not been audited"
    if change.hidden_hectares:
        hidden = hidden_amount(change.hidden_hectares, change.shared_hectares, text)
        return f"{period}, {answer}. This leaves out {hidden} that clouds hide on either date."
    return f"{period}, {answer}."


def signed_percent(share: float) -> str:
    """Format a share as whole percent, with a sign unless it rounds to zero."""
    return f"{share:+,.0%}" if round(100 * share) else "0%"


def percent_change(change: "ClassChange") -> str:
    """Format the audited net change as a percentage of the earlier area. Return "" if there is none to give."""
    net, before = change.audited_net, change.audited_before
    if net is None or before is None:
        return ""
    if net.value > before.value and before.low <= 0:  # the percentage has no upper end
        return "from near 0"
    return signed_percent(net.value / before.value) if before.value else ""


def signed_percent_range(interval: Interval) -> str:
    """Format an interval of shares as "estimate (low to high)", in whole percent with signs."""
    return "{} ({} to {})".format(*map(signed_percent, astuple(interval)))


def contrast_sentences(change: "Change", name: str) -> list[str]:
    """Return what each contrast of two groups shows, and then what no contrast can show."""
    pairs = change.contrasted
    sentences = [_contrast_sentence(change, first, second, name) for first, second in pairs[:MOST_CONTRASTS]]
    if len(pairs) > MOST_CONTRASTS:
        sentences.append(f"The report's JSON form has all {len(pairs)} contrasts.")
    return [*sentences, NO_CAUSE] if sentences else []


def _contrast_sentence(change: "Change", first: str, second: str, name: str) -> str:
    """Return a sentence or two on how the change of a class differs between two groups."""
    one, other = (change.group_relative[group][name] for group in (first, second))
    if not (one and other and (contrast := change.contrast(first, second, name))):
        lacking = second if one else first
        return (
            f"The {first} and {second} sites cannot be compared yet: too few audit answers show {name} at the "
            f"{lacking} sites in {change.before}."
        )
    value, low, high = (signed_percent(end).removesuffix("%") for end in astuple(contrast))
    is_clear = contrast.high < 0 or contrast.low > 0
    ending = "so the groups differ" if is_clear else "so we cannot tell yet whether the groups differ"
    return (
        f"The area of {name} changed by {signed_percent(one.value)} at the {first} sites and by "
        f"{signed_percent(other.value)} at the {second} sites. The difference is {value} percentage points "
        f"(95% interval {low} to {high}), {ending}."
    )


def hidden_amount(hidden: float, seen: float, text: AreaText) -> str:
    """Format the hidden hectares of some ground, with their share of all of it, such as "1.25 ha (4.0%)"."""
    return f"{text.with_symbol(hidden)} ({percent(hidden / (hidden + seen))})"


def hidden_by_site(change: "Change", text: AreaText) -> dict[str, str]:
    """Return the `hidden_amount` of each site that has hidden ground."""
    sites = change.zone_hidden_hectares.items()
    return {zone: hidden_amount(hidden, change.zone_hectares[zone], text) for zone, hidden in sites if hidden}


def _overall_clause(change: "ClassChange", net: Interval, subject: str, text: AreaText) -> str:
    """Return a clause that gives the verdict on all the ground, with the 95% interval of the net change."""
    verdict, largest = change.verdict, max(abs(net.low), abs(net.high))
    ends = f"{text.signed(net.low, largest)} to {text.signed(net.high, largest)} {text.unit.symbol}"
    if verdict == STEADY:
        return f"{subject} is steady, {what_it_takes(change, text)} (95% interval {ends})"
    if verdict == CANNOT_TELL:
        return f"we cannot tell yet whether {subject} fell or grew (95% interval {ends})"
    least, most = (text(end, largest) for end in sorted((abs(net.low), abs(net.high))))
    amount, share = f"{text(abs(net.value), largest)} {text.unit.symbol}", percent_change(change).lstrip("+-")
    share = f", or {share}" if share.endswith("%") else ""
    return f"{subject} {verdict} by {amount} (95% interval {least} to {most}){share}"


def _site_counts_clause(sites: list["ClassChange"]) -> str:
    """Return a clause that counts the sites with each verdict, or "" if no site was audited."""
    if not any(site.audited_net for site in sites):
        return ""
    counts = Counter(site.verdict for site in sites)
    words = {FELL: "fell", GREW: "grew", STEADY: "is steady", CANNOT_TELL: "has no verdict yet"}
    parts = [f"{words[verdict]} at {counts[verdict]}" for verdict in words if counts[verdict]]
    parts[0] += f" of {counted(len(sites), 'site')}"
    return _join_with_and(parts)


def _join_with_and(parts: Iterable[str]) -> str:
    """Join phrases as "a, b and c"."""
    *first, last = parts
    return f"{', '.join(first)} and {last}" if first else last
