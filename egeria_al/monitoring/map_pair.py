"""Two surveys' maps, read together on the ground that both cover."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from egeria_al.core.errors import ArgumentError, NoGroundError
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.mapping.mosaic import Mosaic, masked
from egeria_al.mapping.summary import count_values
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.catalog import Classes
from egeria_al.store.workspace import Workspace

NEITHER, UNCHANGED, GAINED, LOST = range(4)
CHANGE_COLOURS = {NEITHER: (222, 222, 222), UNCHANGED: (90, 90, 90), GAINED: (213, 94, 0), LOST: (0, 114, 178)}
UNSURE = 65  # percent of confidence
# What is counted for each class, on the whole ground and in each zone. A border is what the earlier map would
# lose if it were moved by one pixel across and one down.
LAYERS = ("before", "after", "unchanged", "unsure loss", "unsure gain", "border")


@dataclass(frozen=True, eq=False)
class MapPair:
    first: SurveyMap
    second: SurveyMap
    classes: Classes

    @property
    def later(self) -> Mosaic:
        return self.second.mosaic

    def read(self, index: int, window: Window) -> tuple[Array, Array, Array]:
        """As `on_shared_ground`, in the project's codes."""
        before, after, confidence = on_shared_ground(self.first.mosaic, self.later, index, window)
        return self.first.recode[before], self.second.recode[after], confidence

    def layers(self, index: int, window: Window) -> tuple[Array, ...]:
        """Codes for each of `LAYERS`."""
        before, after, confidence = self.read(index, window)
        is_same = before == after
        is_unsure = ~is_same & (confidence < UNSURE)
        is_border = np.zeros_like(is_same)
        is_border[1:, 1:] = (before[1:, 1:] != before[:-1, :-1]) & (before[:-1, :-1] != NO_DATA)
        unsure = masked(before, is_unsure), masked(after, is_unsure)
        return before, after, masked(after, is_same), *unsure, masked(before, is_border)

    def totals(self, progress: ProgressCallback) -> dict[str | None, Array]:
        """Hectares of each class in each of `LAYERS`: on the whole ground, under None, and in each zone."""
        later = self.later
        totals = {name: np.zeros((len(LAYERS), NO_DATA)) for name in (None, *later.zone_names)}
        blocks = list(later.blocks())
        for done, (index, window) in enumerate(blocks, 1):
            layers = self.layers(index, window)
            georeference = later.image_maps[index].georeference
            for zone, part, mask in chain([(None, window, np.array(True))], later.zone_masks(index, window)):
                inside = part.relative_to(window).slices
                counted = [count_values(masked(codes[inside], mask), part, georeference) for codes in layers]
                totals[zone] += np.array(counted)[:, 1] / SQUARE_METRES_A_HECTARE
            progress(done, len(blocks))
        return totals


def on_shared_ground(earlier: Mosaic, later: Mosaic, index: int, window: Window) -> tuple[Array, Array, Array]:
    """On a later sheet's grid: the maps' values before and after, and the lesser of the two confidences.

    Both values are `NO_DATA` where either map lacks one.
    """
    after, new_confidence = later.read(index, window, confidence=True)
    before, old_confidence = earlier.on_grid(later.image_maps[index].georeference, window, confidence=True)
    unshared = (before == NO_DATA) | (after == NO_DATA)
    before[unshared] = after[unshared] = NO_DATA
    return before, after, np.minimum(old_confidence, new_confidence)


def kinds_of_change(before: Array, after: Array, code: int) -> Array:
    was, is_now = before == code, after == code
    kinds = np.array([NEITHER, GAINED, LOST, UNCHANGED], np.uint8)[was.view(np.uint8) * 2 + is_now]
    kinds[(before == NO_DATA) | (after == NO_DATA)] = NO_DATA
    return np.asarray(kinds)


def check_comparable(workspace: Workspace, before: str, after: str) -> None:
    if before == after:
        raise ArgumentError(f"{before} is given twice. Name two of: {', '.join(workspace.catalog.now.surveys)}.")
    for record in (*workspace.records(before), *workspace.records(after)):
        if not record.image.georeference.on_earth:
            raise NoGroundError(
                f"{record.image.path}: has no place on Earth, so it cannot be compared. Georeference it, "
                "or audit each survey and compare the shares in their reports."
            )


def no_shared_ground(before: str, after: str, has_zones: bool) -> NoGroundError:
    where = " inside the zones" if has_zones else ""
    return NoGroundError(f"{before} and {after} share no surveyed ground{where}, so there is no change to give.")
