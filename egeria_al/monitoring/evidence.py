"""Pooling the answers of all audits into one weighted sample for each date.

An answer is a fact about one place on one date. Audits of one random order each draw the first places of their strata.
So a place is in a date's sample with the highest density that any of them reached around it, and its weight is one
over that. Samples of different orders are independent, and are averaged according to their densities.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from egeria_al.core.groups import groups_of
from egeria_al.core.memo import Memo
from egeria_al.core.tiles import Array
from egeria_al.geo.zones import EARTH
from egeria_al.monitoring.audited_maps import MapInputs, area_scales, still_fits
from egeria_al.monitoring.ground import Ground, Positions, Survey
from egeria_al.monitoring.samples import NOT_STOPPED, Sample, Variable
from egeria_al.store.audit_log import AuditRecord, PlaceRecord, StratumKey
from egeria_al.store.workspace import Workspace

CANNOT_TELL_CODE, BLANK, NOT_DRAWN = -1, -2, -3  # used in place of a class code
NO_POINT, NO_STRATUM = 0, -1
FEWEST_ANSWERS, FEWEST_AT_A_SITE = 20, 5  # what a date, and each site on it, need before they have estimates
MOST_UNCOVERED = 0.1  # ground has no estimates if a larger share of it lies outside every audit


class Site(NamedTuple):
    """Ground to estimate for: a polygon in degrees or None for all, and its area in square metres or in pixels.

    An area of 0 is one that is not known.
    """

    outline: Any
    area: float


class Stratum(NamedTuple):
    """A stratum of an audit, as a group of the places in a date's sample."""

    audit: AuditRecord
    number: int
    is_fixed: bool  # false if other audits added places that this one cannot assign

    @property
    def key(self) -> StratumKey:
        return self.audit.design.strata[self.number]


@dataclass(frozen=True, eq=False)
class _Listed:
    """The places of one audit as arrays. Those that it drew come first, in the order of asking."""

    audit: AuditRecord
    places: Array
    strata: Array
    batches: Array  # of the drawn places only, like `points`
    points: dict[str, Array]  # by survey

    @cached_property
    def areas(self) -> Array:
        return np.array(self.audit.design.areas)

    @cached_property
    def parts(self) -> Array:
        """A number for each stratum that is the same for those in the same sites."""
        numbers: dict[tuple[int, ...], int] = {}
        return np.array([numbers.setdefault(key.zones, len(numbers)) for key in self.audit.design.strata])

    @property
    def drawn(self) -> slice:
        return slice(len(self.batches))


@dataclass(eq=False)
class _Weights:
    """The weight and the stratum of every place in the sample of one or two dates. Other places have `NO_STRATUM`."""

    weights: Array
    strata: Array
    factors: Array
    listed: list[Stratum] = field(default_factory=list)


class SiteSample(NamedTuple):
    """The sample of one site, and its strata."""

    sample: Sample
    strata: list[Stratum]


class Evidence:
    """All the answers that apply to one or two surveys, on the ground that the surveys all cover.

    `inputs` has each survey's images, area and edits. With `only`, just that audit's places count.
    """

    def __init__(self, workspace: Workspace, inputs: dict[str, MapInputs], only: AuditRecord | None = None) -> None:
        self.workspace = workspace
        area = next(iter(inputs.values())).area
        surveys = [Survey(each.images, each.edits) for each in inputs.values()]
        self._ground = Ground(workspace, surveys, [shapely.from_wkt(area)] if area else [])
        self.points = workspace.audits.points_by_id()
        in_use = {survey: [only] if only else workspace.audits.in_use(survey) for survey in inputs}
        audits = {audit.id: audit for own in in_use.values() for audit in own if still_fits(workspace, audit.design)}
        records = {number: workspace.audits.places(number) for number in sorted(audits)}

        self.keys: dict[tuple[str, str], int] = {}  # the number of each place, by its order and its key there
        pixels: dict[int, tuple[int, int, int]] = {}
        for number, places in records.items():
            for place in (place for place in places if place.later):
                index = self.keys.setdefault((audits[number].design.order, place.key), len(self.keys))
                pixels[index] = self.points[place.later or NO_POINT][1:4]
        self.positions = Positions.of(workspace, [pixels[index] for index in range(len(pixels))])
        self._order_of = np.array([order for order, _ in self.keys], str)
        listed = {number: self._list(audits[number], places) for number, places in records.items()}
        self._listed = {survey: [listed[a.id] for a in own if a.id in listed] for survey, own in in_use.items()}

        self.point_ids = {survey: np.full(len(self.keys), NO_POINT) for survey in inputs}
        for survey, own in self._listed.items():
            for each in own:
                self.point_ids[survey][each.places[each.drawn]] = each.points[survey]
        self.codes = {survey: self._codes_of(numbers) for survey, numbers in self.point_ids.items()}
        self._memo = Memo()
        self._weights: dict[tuple[str, ...], _Weights] = {}

    @classmethod
    def present(cls, workspace: Workspace, *surveys: str) -> "Evidence":
        """Gather the evidence on these surveys, with the images, area and edits that they have now."""
        return cls(workspace, {survey: MapInputs.present(workspace, survey) for survey in surveys})

    def audits(self, *surveys: str) -> list[AuditRecord]:
        """Return the audits that are in use for any of these surveys, oldest first."""
        found = {each.audit.id: each.audit for survey in surveys for each in self._listed[survey]}
        return [found[number] for number in sorted(found)]

    def is_inside(self, outline: Any) -> Array:
        """Tell which places lie on the ground, and within a polygon if one is given."""
        if outline is None:
            return self._is_on_ground
        return self._memo.get(outline, lambda: np.asarray(self._is_on_ground & self.positions.are_in(outline)))

    def is_drawn(self, *surveys: str) -> Array:
        """Tell which places have a point in all of these surveys."""
        return np.asarray(np.all([self.codes[survey] != NOT_DRAWN for survey in surveys], axis=0))

    def waiting(self, surveys: list[str], outline: Any = None) -> list[int]:
        """Return the places that have a point in each of these surveys and lack an answer, in the order of asking.

        Those that audits of just these surveys drew come first.
        """
        is_waiting = np.any([self.codes[survey] == BLANK for survey in surveys], axis=0)
        is_waiting &= self.is_drawn(*surveys) & self.is_inside(outline)
        listed = sorted(self._listed[surveys[-1]], key=lambda each: set(each.audit.design.surveys) != set(surveys))
        in_turn = (place for each in listed for place in each.places[each.drawn].tolist())
        return [place for place in dict.fromkeys(in_turn) if is_waiting[place]]

    def is_reached(self, *surveys: str) -> Array:
        """Tell which places are in the sample of all of these surveys: answered, or passed over for later ones."""
        return np.asarray(self._weigh(surveys).strata != NO_STRATUM)

    def sample(self, site: Site, *surveys: str) -> SiteSample | None:
        """Return the sample of a site on one date, or of its places on two. Return None if it is too small."""
        weighed = self._weigh(surveys)
        is_reached = weighed.strata != NO_STRATUM
        is_inside = is_reached & self.is_inside(site.outline)
        has_class = is_reached & np.all([self.codes[survey] >= 0 for survey in surveys], axis=0)
        if has_class.sum() < FEWEST_ANSWERS or np.sum(has_class & is_inside) < FEWEST_AT_A_SITE:
            return None
        usual_factors = {
            order: weighed.factors[is_own].mean()
            for order in self._orders(surveys)
            if (is_own := is_inside & (self._order_of == order)).any()
        }
        # A stratum that has no place at the site may still reach into it, if others of the same sites do.
        parts = [(stratum.audit.id, stratum.key.zones) for stratum in weighed.listed]
        met = {parts[index] for index in np.unique(weighed.strata[is_inside]).tolist()}
        chosen = np.flatnonzero([part in met for part in parts])
        strata = [weighed.listed[index] for index in chosen.tolist()]
        places = np.flatnonzero(np.isin(weighed.strata, chosen))
        numbers = np.searchsorted(chosen, weighed.strata[places])
        factors = weighed.factors[places] * is_inside[places]
        areas = np.array([stratum.audit.design.areas[stratum.number] for stratum in strata])
        is_empty = np.bincount(numbers, minlength=len(strata)) == 0
        sample = Sample(
            places=places,
            weights=weighed.weights[places],
            factors=factors,
            strata=numbers,
            stops=self._stops[places],
            is_fixed=np.array([stratum.is_fixed for stratum in strata]),
            empty_areas=areas * is_empty * [usual_factors[stratum.audit.design.order] for stratum in strata],
        )
        if site.area and sample.is_fixed.all() and np.allclose(factors, factors[0]):  # whole strata make up the ground
            uncovered = max(1 - sample.area / site.area, 0)
        else:
            uncovered = self._uncovered(site.outline, surveys, is_inside)
        if uncovered > MOST_UNCOVERED:
            return None
        return SiteSample(replace(sample, uncovered=uncovered if uncovered > 1e-6 else 0), strata)

    def is_class(self, found: SiteSample, survey: str, code: int) -> Variable:
        """Return whether each place of a sample was answered with a class. A stratum without answers is as mapped."""
        codes = self.codes[survey][found.sample.places]
        assumed = np.array([self.mapped_class(stratum, survey) == code for stratum in found.strata], float)
        return Variable(found.sample, np.where(codes < 0, np.nan, codes == code), assumed)

    def mapped_class(self, stratum: Stratum, survey: str) -> int | None:
        """Return the class that a stratum had on its audit's map. An audit of change knows only the target."""
        design, targets = stratum.audit.design, self.workspace.classes.targets
        if design.earlier is None:
            return targets[design.map.classes[stratum.key.mapped]]
        is_target = dict(zip(design.surveys, divmod(stratum.key.mapped, 3), strict=True)).get(survey)
        return targets[design.target] if is_target and design.target is not None else None

    def count_not_reached(self, stratum: Stratum, survey: str) -> int:
        """Count the points of a survey that an audit has drawn in a stratum, and has not come to yet."""
        each = next(each for each in self._listed[survey] if each.audit.id == stratum.audit.id)
        is_waiting = ~self._reached[each.audit.id, survey] & (self.codes[survey][each.places[each.drawn]] == BLANK)
        return int(np.sum(is_waiting & (each.strata[each.drawn] == stratum.number)))

    def _list(self, audit: AuditRecord, places: list[PlaceRecord]) -> _Listed:
        """Convert an audit's stored places to arrays, without those that no audit in use has drawn."""
        order = audit.design.order
        places = [place for place in places if (order, place.key) in self.keys]
        drawn = [place for place in places if place.later]
        points = np.array([(place.earlier or NO_POINT, place.later) for place in drawn], int).reshape(-1, 2).T
        return _Listed(
            audit,
            np.array([self.keys[order, place.key] for place in places], int),
            np.array([NO_STRATUM if place.stratum is None else place.stratum for place in places], int),
            np.array([place.batch for place in drawn], int),
            dict(zip(audit.design.surveys[::-1], points[::-1], strict=False)),
        )

    def _codes_of(self, numbers: Array) -> Array:
        """Return the present class code of each point's answer, or `CANNOT_TELL_CODE`, `BLANK` or `NOT_DRAWN`."""
        targets = self.workspace.classes.targets

        def code_of(number: int) -> int:
            if (point := self.points.get(number)) is None:
                return NOT_DRAWN
            return BLANK if not point.is_answered else CANNOT_TELL_CODE if point.code is None else targets[point.code]

        return np.array(list(map(code_of, numbers.tolist())), int)

    @cached_property
    def _is_on_ground(self) -> Array:
        return self._ground.contains(self.positions)

    @cached_property
    def _reached(self) -> dict[tuple[int, str], Array]:
        """Which of its drawn places each audit has reached in each survey, by the audit's number and the survey.

        An audit has reached its last answer, and beyond it each stratum's places up to the first without an answer.
        """
        reached = {}
        for survey, own in self._listed.items():
            for each in own:
                points, strata = each.points[survey], each.strata[each.drawn]
                is_done = self._codes_of(points) != BLANK
                # Answers that were given in another audit's order do not show how far this one has come.
                is_own = np.array([self.points[point].audit == each.audit.id for point in points.tolist()], bool)
                for other in (other for other in own if other.audit.design.surveys != each.audit.design.surveys):
                    is_own &= ~np.isin(points, self._answered_since(other.audit, other.points[survey]))
                turns = np.arange(len(points))
                is_gap = ~is_done & (turns > turns[is_done & is_own].max(initial=-1))
                first_gaps = np.full(len(each.areas), len(points))
                np.minimum.at(first_gaps, strata[is_gap], turns[is_gap])
                reached[each.audit.id, survey] = turns < first_gaps[strata]
        return reached

    def _answered_since(self, audit: AuditRecord, points: Array) -> list[int]:
        """Return those of an audit's points that were first answered after it had begun."""
        firsts = self.workspace.audits.first_answers()
        answered = [(point, *firsts[point]) for point in points.tolist() if point in firsts]
        # Times are in whole seconds, so the order of the answers is looked at too.
        begun = min((number for point, number, _ in answered if self.points[point].audit == audit.id), default=np.inf)
        return [point for point, number, time in answered if number > begun or time > audit.time]

    @cached_property
    def _stops(self) -> Array:
        """For each place, a number for its site if an audit of change went on without that site, or `NOT_STOPPED`."""
        stops, first = np.full(len(self.keys), NOT_STOPPED), 0
        for each in (each for own in self._listed.values() for each in own if each.audit.before):
            last_batches = np.full(each.parts.max() + 1, -1)
            np.maximum.at(last_batches, each.parts[each.strata[each.drawn]], each.batches)
            parts = each.parts[each.strata]
            is_stopped = (each.strata != NO_STRATUM) & (last_batches[parts] < last_batches.max())
            stops[each.places[is_stopped]] = first + parts[is_stopped]
            first += len(last_batches)
        return stops

    def _listed_for(self, survey: str, surveys: tuple[str, ...]) -> list[_Listed]:
        """Return a survey's audits that make up the sample of `surveys`.

        For two dates those are the audits of just that change, whose strata suit it, or else all.
        """
        of_change = [each for each in self._listed[survey] if set(each.audit.design.surveys) == set(surveys)]
        return of_change if len(surveys) > 1 and of_change else self._listed[survey]

    def _orders(self, surveys: tuple[str, ...]) -> list[str]:
        """Return the random orders that have audits of all of these surveys."""
        counts = Counter(
            order for s in surveys for order in {each.audit.design.order for each in self._listed_for(s, surveys)}
        )
        return sorted(order for order, count in counts.items() if count == len(surveys))

    def _weigh(self, surveys: tuple[str, ...]) -> _Weights:
        """Return the weights of the places that are reached in all of these surveys."""
        if surveys in self._weights:
            return self._weights[surveys]
        densities = np.zeros((len(surveys), len(self.keys)))
        densest: dict[int, Stratum] = {}
        for own_densities, survey in zip(densities, surveys, strict=True):
            for each in self._listed_for(survey, surveys):
                is_reached = self._reached[each.audit.id, survey]
                places, strata = each.places[each.drawn][is_reached], each.strata[each.drawn][is_reached]
                density = np.bincount(strata)[strata] / each.areas[strata]
                is_denser = density > own_densities[places]
                own_densities[places[is_denser]] = density[is_denser]
                for place, index in zip(places[is_denser].tolist(), strata[is_denser].tolist(), strict=True):
                    densest[place] = Stratum(each.audit, index, False)
        density = densities.min(axis=0)
        weighed = _Weights(1 / np.where(density > 0, density, np.inf), np.full(len(density), NO_STRATUM), 0 * density)
        in_use = self._orders(surveys)
        shares = [self._density(order, surveys, self.positions) for order in in_use] if len(in_use) > 1 else []
        for index, order in enumerate(in_use):
            is_own = (self._order_of == order) & (density > 0)
            self._calibrate(weighed, is_own, order, surveys)
            # A place's own sample covers it, even where the edges of two grids disagree about that.
            own = np.maximum(shares[index], 1e-300) if shares else 1
            weighed.factors[is_own] = (own / np.maximum(sum(shares), own) * np.ones(len(density)))[is_own]
        loose: dict[tuple[int, int], int] = {}
        for place in np.flatnonzero((density > 0) & (weighed.strata == NO_STRATUM)).tolist():
            stratum = densest[place]
            if (stratum.audit.id, stratum.number) not in loose:
                loose[stratum.audit.id, stratum.number] = len(weighed.listed)
                weighed.listed.append(stratum)
            weighed.strata[place] = loose[stratum.audit.id, stratum.number]
        for rows in groups_of(np.array([s.audit.id for s in weighed.listed] + [0])[weighed.strata]):
            if weighed.strata[rows[0]] != NO_STRATUM:
                design = weighed.listed[weighed.strata[rows[0]]].audit.design
                weighed.factors[rows] *= area_scales(self.workspace, design, self.positions.image[rows])
        self._weights[surveys] = weighed
        return weighed

    def _calibrate(self, weighed: _Weights, is_sampled: Array, order: str, surveys: tuple[str, ...]) -> None:
        """Scale the weights of one order's places, so that they add up to the known areas of an audit's strata.

        Only an audit that knows the stratum of every place can do that. Others take the ground that it leaves.
        """
        audits = [
            each
            for each in self._listed[surveys[0]]
            if each.audit.design.order == order and all((each.audit.id, survey) in self._reached for survey in surveys)
        ]
        reached = {each: np.all([self._reached[each.audit.id, s] for s in surveys], axis=0) for each in audits}
        audits.sort(key=lambda each: -reached[each].sum())
        is_left = is_sampled.copy()
        while is_left.any() and (each := next((a for a in audits if is_left[a.places].sum() == is_left.sum()), None)):
            audits.remove(each)
            is_member = is_sampled[each.places] & (each.strata != NO_STRATUM)
            places, strata = each.places[is_member], each.strata[is_member]
            is_taken = np.bincount(strata, ~is_left[places], len(each.areas)) > 0
            is_empty = (np.bincount(strata, minlength=len(each.areas)) == 0) & (each.areas > 0)
            # A site to which this audit added nothing is left to others, if its strata here would have gaps.
            has_own = np.isin(each.parts, each.parts[each.strata[each.drawn][reached[each]]])
            is_usable = (has_own | ~np.isin(each.parts, each.parts[is_empty])) & ~np.isin(
                each.parts, each.parts[is_taken]
            )
            chosen = np.flatnonzero(is_usable & (each.areas > 0))
            places, strata = places[is_usable[strata]], strata[is_usable[strata]]
            weighed.weights[places] *= each.areas[strata] / np.bincount(strata, weighed.weights[places])[strata]
            weighed.strata[places] = len(weighed.listed) + np.searchsorted(chosen, strata)
            weighed.listed += [Stratum(each.audit, index, True) for index in chosen.tolist()]
            is_left[places] = False

    def _uncovered(self, outline: Any, surveys: tuple[str, ...], is_inside: Array) -> float:
        """Return the share of the ground within a polygon for which none of the places `is_inside` stands.

        A place stands only for ground that was sampled as densely as its own. Otherwise a densely sampled half
        of a site would speak for a half that has no place.
        """
        probes = self.probes(outline)
        both = Positions(*map(np.concatenate, zip(probes, self.positions.where(is_inside), strict=True)))
        densities = np.sum([self._density(order, surveys, both) for order in self._orders(surveys)], axis=0)
        at_probes, at_places = np.split(densities, [len(probes.x)])
        return float(np.mean(~np.isin(at_probes, at_places[at_places > 0]))) if len(at_probes) else 0

    def probes(self, outline: Any) -> Positions:
        """Return evenly spaced positions on the ground, or on its part within a polygon."""
        return self._memo.get(("probes", outline), lambda: self._ground.probes(outline))

    def _density(self, order: str, surveys: tuple[str, ...], positions: Positions) -> Array:
        """Return about how densely one order's audits sampled each position on all of these dates; 0 if not at all."""
        densities = np.zeros((len(surveys), len(positions.x)))
        for own, survey in zip(densities, surveys, strict=True):
            for each in (each for each in self._listed_for(survey, surveys) if each.audit.design.order == order):
                design = each.audit.design
                reached = each.strata[each.drawn][self._reached[each.audit.id, survey]]
                by_part = np.bincount(each.parts[reached], minlength=each.parts.max() + 1) / np.maximum(
                    np.bincount(each.parts, each.areas), 1e-300
                )
                density = np.zeros(len(own))
                for part, outline in enumerate(self._outlines_of_parts(each)):
                    density[slice(None) if outline is None else positions.are_in(outline)] = by_part[part]
                density *= Ground.sampled(self.workspace, design).contains(positions)
                np.maximum(own, density / area_scales(self.workspace, design, positions.image), out=own)
        return np.asarray(densities.min(axis=0))

    def _outlines_of_parts(self, listed: _Listed) -> list[Any]:
        """Return the polygon of each of an audit's `parts`, or None for its only one if it did not sample by site."""
        design = listed.audit.design

        def find() -> list[Any]:
            parts = list(dict.fromkeys(key.zones for key in design.strata))
            if parts == [()]:
                return [None]
            zones = shapely.from_wkt(list(design.outlines.values()))
            tree = shapely.STRtree(zones)
            outlines = [shapely.intersection_all(zones[list(part)]) if part else EARTH for part in parts]
            others = [
                np.setdiff1d(tree.query(outline), part).astype(int)
                for outline, part in zip(outlines, parts, strict=True)
            ]
            return [outline - shapely.union_all(zones[near]) for outline, near in zip(outlines, others, strict=True)]

        return self.workspace.memo.get(("parts", listed.audit.id), find, design)

    def notes(self, site: Site, *surveys: str) -> Iterator[str]:
        """Yield notes on the points at a site that have no class, and on its ground that has no answered point."""
        is_inside = self.is_inside(site.outline)
        codes = np.concatenate([self.codes[survey][is_inside] for survey in surveys])
        is_reached = np.concatenate([self.is_reached(survey)[is_inside] for survey in surveys])
        if count := np.sum(codes == CANNOT_TELL_CODE):
            yield (
                f'"Can\'t tell" at {count} of the points: the intervals allow for these being any class. '
                "More points will not help with that. Answer these from a boat or from sharper imagery."
            )
        if count := np.sum(is_reached & (codes == BLANK)):
            yield f"There is no answer at {count} of the points: the intervals allow for these being any class."
        if count := np.sum(~is_reached & (codes == BLANK)):
            points = "1 point is" if count == 1 else f"{count} points are"
            yield f"{points} still to answer. The intervals use only the others."
        samples = [found.sample for survey in surveys if (found := self.sample(site, survey))]
        if (unseen := max((s.uncovered + s.empty_areas.sum() / s.area for s in samples), default=0)) >= 0.0005:
            yield f"{unseen:.1%} of the area has no answered point. The intervals allow for anything there."
