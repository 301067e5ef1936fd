"""Reading the maps of two surveys together, on the ground that both cover."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from egeria_al.core.errors import ArgumentError, NoGroundError
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.units import AreaUnit
from egeria_al.mapping.mosaic import Mosaic, masked
from egeria_al.mapping.summary import count_values
from egeria_al.monitoring.survey_map import SurveyMap, site_outline
from egeria_al.store.catalog import Classes
from egeria_al.store.workspace import Workspace

NEITHER, UNCHANGED, GAINED, LOST = range(4)
CHANGE_COLOURS = {NEITHER: (222, 222, 222), UNCHANGED: (90, 90, 90), GAINED: (213, 94, 0), LOST: (0, 114, 178)}
UNSURE_CHANGE_BELOW = 65  # A change is unsure where either map's confidence, in percent, is below this.
# The areas that are counted for each class, on the whole ground and in each site. "border" is the area that the
# class would seem to lose if the earlier map were shifted by one pixel across and one down.
LAYERS = ("before", "after", "unchanged", "unsure loss", "unsure gain", "border")
TOTAL, ZONE, GROUP = "total", "zone", "group"


class Part(NamedTuple):
    """Ground that gets figures of its own. Its `kind` is `TOTAL`, `ZONE` or `GROUP`."""

    kind: str
    name: str | None


WHOLE = Part(TOTAL, None)


@dataclass(frozen=True, eq=False)
class MapPair:
    """The maps of an earlier and a later survey, read on the grids of the later survey's images."""

    first: SurveyMap
    second: SurveyMap
    classes: Classes
    target: int
    unit: AreaUnit
    tile_metres: float

    @property
    def surveys(self) -> tuple[str, str]:
        """The names of the earlier and the later survey."""
        return self.first.records[0].survey, self.second.records[0].survey

    @property
    def later(self) -> Mosaic:
        """The mosaic of the later survey."""
        return self.second.mosaic

    def read(self, index: int, window: Window) -> tuple[Array, Array, Array]:
        """Read the class codes before and after, and the lower confidence, in a window of a later image map.

        This is `read_shared_ground`, with the maps' values converted to the project's codes.
        """
        before, after, confidence = read_shared_ground(self.first.mosaic, self.later, index, window)
        return self.first.recode[before], self.second.recode[after], confidence

    def layers(self, index: int, window: Window) -> tuple[Array, ...]:
        """Return a raster of class codes for each of `LAYERS`, with `NO_DATA` where a pixel is not in that layer."""
        before, after, confidence = self.read(index, window)
        is_same = before == after
        is_unsure = ~is_same & (confidence < UNSURE_CHANGE_BELOW)
        is_border = np.zeros_like(is_same)
        is_border[1:, 1:] = (before[1:, 1:] != before[:-1, :-1]) & (before[:-1, :-1] != NO_DATA)
        unsure = masked(before, is_unsure), masked(after, is_unsure)
        return before, after, masked(after, is_same), *unsure, masked(before, is_border)

    def totals(self, progress: ProgressCallback) -> dict[Part, Array]:
        """Sum the hectares of each class in each of `LAYERS`, as arrays shaped (layers, class codes).

        There is an array for the whole ground, for each site and for each group.
        """
        later = self.later
        totals = {part: np.zeros((len(LAYERS), NO_DATA)) for part in self.parts}
        blocks = list(later.blocks())
        for done, (index, window) in enumerate(blocks, 1):
            layers = self.layers(index, window)
            georeference = later.image_maps[index].georeference
            for part, span, mask in self._masks(index, window):
                inside = span.relative_to(window).slices
                counted = [count_values(masked(codes[inside], mask), span, georeference) for codes in layers]
                totals[part] += np.array(counted)[:, 1] / SQUARE_METRES_A_HECTARE
            progress(done, len(blocks))
        return totals

    @cached_property
    def parts(self) -> dict[Part, list[str]]:
        """The whole ground, each site and each group, with the sites that make them up."""
        zones = self.later.zones
        parts = {WHOLE: [], **{Part(ZONE, name): [name] for name in self.later.zone_names}}
        return parts | {Part(GROUP, name): sites for name, sites in (zones.groups if zones else {}).items()}

    def outline(self, part: Part) -> Any:
        """Return the polygon of a part of the ground, or None if it is all that was surveyed."""
        if part.kind == GROUP:
            return shapely.union_all([site_outline(self.later, zone) for zone in self.parts[part]])
        return site_outline(self.later, part.name)

    def _masks(self, index: int, window: Window) -> Iterator[tuple[Part, Window, Array]]:
        """Yield each of `parts` that meets a window of a later image map, with the part that it spans and its mask."""
        yield WHOLE, window, np.array(True)
        groups = {zone: part for part, zones in self.parts.items() if part.kind == GROUP for zone in zones}
        unions: dict[Part, Array] = defaultdict(lambda: np.zeros((window.height, window.width), bool))
        for zone, span, mask in self.later.zone_masks(index, window):
            yield Part(ZONE, zone), span, mask
            if zone in groups:
                unions[groups[zone]][span.relative_to(window).slices] |= mask
        yield from ((group, window, mask) for group, mask in unions.items())


def read_shared_ground(earlier: Mosaic, later: Mosaic, index: int, window: Window) -> tuple[Array, Array, Array]:
    """Read the values of two maps, and the lower of their confidences, in a window of the later image map `index`.

    Return (before, after, confidence). Both values are `NO_DATA` wherever either map has no data.
    """
    after, new_confidence = later.read(index, window, confidence=True)
    before, old_confidence = earlier.on_grid(later.image_maps[index].georeference, window, confidence=True)
    unshared = (before == NO_DATA) | (after == NO_DATA)
    before[unshared] = after[unshared] = NO_DATA
    return before, after, np.minimum(old_confidence, new_confidence)


def kinds_of_change(before: Array, after: Array, code: int) -> Array:
    """Classify each pixel as `NEITHER`, `UNCHANGED`, `GAINED` or `LOST` for one class, or as `NO_DATA`."""
    was, is_now = before == code, after == code
    kinds = np.array([NEITHER, GAINED, LOST, UNCHANGED], np.uint8)[was.view(np.uint8) * 2 + is_now]
    kinds[(before == NO_DATA) | (after == NO_DATA)] = NO_DATA
    return np.asarray(kinds)


def check_comparable(workspace: Workspace, before: str, after: str) -> None:
    """Raise unless the two surveys are different and all their images are georeferenced."""
    if before == after:
        raise ArgumentError(f"{before} is given twice. Name two of: {', '.join(workspace.catalog.now.surveys)}.")
    for record in (*workspace.records(before), *workspace.records(after)):
        if not (record.image.georeference.on_earth or workspace.is_placed(record.survey)):
            raise NoGroundError(
                f"{record.image.path}: is not georeferenced, so it cannot be compared. Georeference it, "
                "or audit each survey and compare the shares in their reports."
            )


def no_shared_ground_error(before: str, after: str, has_zones: bool) -> NoGroundError:
    """Build the error for two surveys that have no surveyed ground in common."""
    where = " inside the sites" if has_zones else ""
    return NoGroundError(f"{before} and {after} share no surveyed ground{where}, so there is no change to give.")
