"""Compute the audited figures again from the tables beside this file, and compare them with figures.csv.

Run it as `python recompute.py`. It needs only NumPy and SciPy. METHOD.txt explains the tables and the formulas.
"""

import csv
import math
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

Row = dict[str, str]
Interval = tuple[float, float, float]  # the estimate, the low end and the high end
ALPHA, TINY = 0.05, 1e-12


class Sample(NamedTuple):
    """The places that stand for some ground, and a value of 1, 0 or NaN (not known) at each."""

    place: Any
    weight: Any
    share: Any  # 0 at places that lie elsewhere
    stratum: Any
    stopped: Any
    is_fixed: Any  # this and the next two have a value for each stratum
    empty: Any
    assumed: Any
    uncovered: float
    y: Any
    ceiling: Any = 1.0

    def sums(self, values: Any) -> Any:
        return np.bincount(self.stratum, values, len(self.is_fixed))

    def means(self, values: Any, weights: Any, otherwise: Any = 0) -> Any:
        return np.where(self.sums(weights) > 0, self.sums(weights * values) / (self.sums(weights) + 1e-300), otherwise)

    def area(self) -> float:
        return float(self.weight @ self.share + self.empty.sum())

    def opposite(self) -> "Sample":
        return self._replace(y=1 - self.y, assumed=1 - self.assumed)

    def estimate(self) -> float:
        """Return the weighted mean of `y`. A place without an answer counts as the mean of its stratum."""
        means = self.means(np.nan_to_num(self.y), self.weight * ~np.isnan(self.y), self.assumed)
        filled = np.where(np.isnan(self.y), means[self.stratum], self.y)
        return float((self.weight * self.share) @ filled + self.empty @ means) / self.area()


def upper_bound(terms: list[tuple[float, Sample]], at_every_look: bool) -> float:
    """Return the upper bound of the sum of each sample's mean times its coefficient. See METHOD.txt, steps 2 to 5."""
    centre = sum(min(c, 0) for c, _ in terms)
    terms = [(abs(c), s.opposite() if c < 0 else s) for c, s in terms]
    terms = [(c, s._replace(y=np.where(np.isnan(s.y), s.ceiling, s.y))) for c, s in terms]
    size = 1 + max(s.place.max() for _, s in terms)
    error, room, heaviest, lone, skewing, stopped = np.zeros((6, size))
    for c, s in terms:
        weight, n = s.weight * s.share / s.area(), s.sums(s.weight > 0)
        centre += c * (s.uncovered + (1 - s.uncovered) * (weight @ s.y + s.empty.sum() / s.area()))
        deviation = s.share * (s.y - weight @ s.y / weight.sum())
        deviation -= (s.means(deviation, s.weight) * s.is_fixed)[s.stratum]
        unbiasing = np.where(s.is_fixed, np.sqrt(n / np.maximum(n - 1, 1)), 1)[s.stratum]
        error[s.place] += c * s.weight * deviation * unbiasing / s.area()
        room[s.place] += s.ceiling - s.y
        m = np.where(s.is_fixed, n, len(s.place))[s.stratum]
        heaviest[s.place] = np.maximum(heaviest[s.place], c * weight)
        lone[s.place] = np.maximum(lone[s.place], c * weight * (m == 1))
        skewing[s.place] = 2 * np.sqrt((m - 1) ** 3 * m) / ((m + 1) * (m + 2))
        stopped[s.place[s.share > 0]] = 1 + s.stopped[s.share > 0]
    reach, n, squares = np.hstack([hidden_room(c, s, room[s.place]) for c, s in terms])

    looks = 1 + min(np.sum(s.share > 0) for _, s in terms) / 7
    tail = stats.norm.sf(math.sqrt(looks / (looks - 1) * math.log(looks / ALPHA**2))) if at_every_look else ALPHA / 2
    extra = (reach / n) ** 2 / (1 + squares)
    extra = 0.5 * extra / (extra.sum() + 1e-300) + 1e-30
    mean, variance, skew = stats.beta.stats(extra, n, moments="mvs")
    third = skewing @ error**3 + reach**3 @ (skew * variance**1.5)
    variance = error @ error + 0.25 * lone @ lone + reach**2 @ variance
    skew = math.copysign(max(abs(third) / (variance**1.5 + 1e-300), 1e-3), third)
    quantile = centre + reach @ mean + math.sqrt(variance) * stats.pearson3.isf(tail, skew)

    agree = (squares < TINY) & (reach > TINY)
    missed = centre + most_missed(reach[agree], n[agree], ALPHA / 2 if at_every_look else ALPHA)
    sites = np.unique(stopped[stopped > 0])
    errors = [
        math.sqrt(np.sum(error[stopped == k] ** 2) + heaviest[stopped == k].max() ** 2 / 2) for k in sites if k > 1
    ]
    return float(max(quantile, missed) + (2 / 3 * sum(errors) if len(sites) > 1 else 0))


def hidden_room(c: float, s: Sample, room: Any) -> Any:
    """Return for each stratum how much a wholly different answer would add, its places, and how far they disagree."""
    weight, own = s.weight * s.share, s.ceiling - s.y
    usual = weight @ own / weight.sum()
    mean = s.means(room, weight, usual)
    step = np.minimum(mean, 1) * (s.means(own, weight, usual) > TINY)
    part = s.sums(s.weight) * s.means(s.share, weight, s.share[s.share > 0].mean()) / s.area()
    squares = s.sums((s.share > 0) * (room - mean[s.stratum]) ** 2)
    return np.array([c * part * step, s.sums(s.weight > 0), squares])[:, s.sums(s.weight) > 0]


def most_missed(reach: Any, n: Any, chance: float) -> float:
    """Return the most that could lie in these strata, and yet be missed by all their places with this chance."""
    if len(n) == 0:
        return 0
    level = optimize.brentq(lambda x: n @ np.minimum(x + np.log(n / reach), 0) - math.log(chance), -200, 10)
    return float(reach @ np.maximum(1 - math.exp(level) * n / reach, 0))


def interval(terms: list[tuple[float, Sample]], at_every_look: bool) -> Interval:
    """Return the estimate and the interval of a share, or of a difference of two."""
    value = sum(c * s.estimate() for c, s in terms)
    low = -upper_bound([(-c, s) for c, s in terms], at_every_look)
    return value, min(max(low, 1 - len(terms)), value), max(min(upper_bound(terms, at_every_look), 1), value)


def relative_change(before: Sample, after: Sample) -> Interval | None:
    """Return the change as a share of the earlier area, with Fieller's interval, or None if that has no upper end."""

    def bound(ratio: float, side: int) -> float:
        return upper_bound([(side, after), (-side * ratio, before)], True)

    if before.estimate() == 0 or bound(1000, 1) > 0:
        return None
    value = after.estimate() / before.estimate()
    low = optimize.brentq(bound, 0, value, (-1,)) if bound(0, -1) < 0 < bound(value, -1) else 0
    return value - 1, low - 1, (optimize.brentq(bound, value, 1000, (1,)) if bound(value, 1) > 0 else value) - 1


def least_part(part: Interval, rest: Interval) -> float:
    """Return the lower bound of part / (part + rest)."""

    def lower(x: float) -> float:
        return (1 - x) * part[0] - x * rest[0] - math.hypot((1 - x) * (part[0] - part[1]), x * (rest[2] - rest[0]))

    return float(optimize.brentq(lower, 0, 1)) if part[1] > 0 else 0


def both(one: Sample, other: Sample) -> Sample:
    """Return the sample that is 1 where two others are."""
    y = np.where((one.y == 0) | (other.y == 0), 0, one.y * other.y)
    return one._replace(y=y, assumed=one.assumed * other.assumed)


def read_sample(ground: Row, date: str, prefix: str, places: list[Row], strata: list[Row]) -> Sample | None:
    """Gather a ground's sample of one date. The prefix "paired_" chooses the places that both dates have."""
    strata = [row for row in strata if (row["ground"], row["sample"]) == (ground["ground"], prefix + date)]
    numbers = {row["stratum"]: number for number, row in enumerate(strata)}
    rows = [row for row in places if row["date"] == date and row[f"{prefix}stratum"] in numbers]
    if not strata:
        return None

    def column(table: list[Row], name: str) -> Any:
        return np.array([float(row[name]) for row in table])

    return Sample(
        column(rows, "place").astype(int),
        column(rows, f"{prefix}weight_ha"),
        column(rows, f"{prefix}share") * [ground["ground"] in row["grounds"].split() for row in rows],
        np.array([numbers[row[f"{prefix}stratum"]] for row in rows]),
        column(rows, "stopped_site"),
        column(strata, "area_is_known") > 0,
        column(strata, "empty_ha"),
        column(strata, "mapped_as_class"),
        float(strata[0]["uncovered"]),
        np.array([row["answer"] == ground["class"] if row["status"] == "answered" else np.nan for row in rows], float),
    )


def figures_of(ground: Row, places: list[Row], strata: list[Row]) -> dict[str, Any]:
    """Compute all the figures of one ground."""
    before, after = (read_sample(ground, date, "", places, strata) for date in ("before", "after"))
    was, now = (read_sample(ground, date, "paired_", places, strata) for date in ("before", "after"))
    shares = {f"{date}_ha": interval([(1, s)], False) for date, s in (("before", before), ("after", after)) if s}
    found: dict[str, Any] = {}
    if before and after:
        _, low, high = shares["net_ha"] = interval([(1, after), (-1, before)], True)
        margin = max(float(ground["steady_of_cover"]) * before.estimate(), float(ground["steady_of_site"]))
        is_steady = max(-low, high) <= margin
        found["verdict"] = "fell" if high < 0 else "grew" if low > 0 else "steady" if is_steady else "cannot tell yet"
        if ground["scope"] == "group":
            found["relative"] = relative_change(before, after)
    if was and now:
        shares["gain_ha"] = interval([(1, both(was.opposite(), now))], True)
        shares["loss_ha"] = interval([(1, both(was, now.opposite()))], True)
        had_beds = 1.0 * (was.sums(was.y != 0) + was.assumed > 0)[was.stratum]
        lost, kept = (interval([(1, both(was, s)._replace(ceiling=had_beds))], True) for s in (now.opposite(), now))
        if np.any((was.share > 0) & (was.y == 1)) and lost[0] + kept[0]:
            found["gone"] = lost[0] / (lost[0] + kept[0]), least_part(lost, kept), 1 - least_part(kept, lost)
    return found | {name: np.multiply(share, float(ground["hectares"])) for name, share in shares.items()}


def contrast(one: Interval, other: Interval) -> Interval:
    """Return the difference of two groups' relative changes."""
    value = one[0] - other[0]
    below, above = math.hypot(one[0] - one[1], other[2] - other[0]), math.hypot(one[2] - one[0], other[0] - other[1])
    return value, value - below, value + above


def main(folder: Path) -> int:
    """Print each stated figure as it is computed here. Return 1 if any differs, and otherwise 0."""
    grounds, places, strata, stated = (
        list(csv.DictReader((folder / f"{name}.csv").read_text("utf-8-sig").splitlines(keepends=True)))
        for name in ("grounds", "places", "strata", "figures")
    )
    found = {ground["ground"]: figures_of(ground, places, strata) for ground in grounds}
    differing = 0
    for row in stated:
        own = found[row["ground"]].get(row["figure"])
        if row["figure"] == "contrast":
            one, other = (found[row[column]].get("relative") for column in ("ground", "minus_ground"))
            own = one and other and contrast(one, other)
        if own is None or isinstance(own, str):
            agrees, text = own == row["value"], str(own)
        else:
            agrees = np.allclose(own, [float(row[end]) for end in ("value", "low", "high")], rtol=1e-5, atol=1e-7)
            text = "{:.4f} ({:.4f} to {:.4f})".format(*own)
        differing += not agrees
        print(f"{'agrees ' if agrees else 'DIFFERS'}  {row['name']!a}  {row['figure']}  {text}")
    print(f"{len(stated) - differing} of {len(stated)} figures agree.")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main(Path(__file__).parent))
