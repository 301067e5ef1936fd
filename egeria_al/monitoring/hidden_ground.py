"""Measuring the ground that clouds keep out of a survey's map, or out of the change between two surveys."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from egeria_al.core.names import abbreviate_list
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE, Footprints, Georeference
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import MOST_ZONES_NAMED, zone_outlines
from egeria_al.mapping.mosaic import masked
from egeria_al.mapping.resample import resample
from egeria_al.mapping.summary import count_values
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.workspace import Workspace


class _Sky:
    """The clouds of all the images of a survey's map."""

    def __init__(self, survey: SurveyMap) -> None:
        self._mosaic = survey.mosaic
        self._images = [record.image for record in survey.records]
        self._footprints = Footprints((image.georeference, image.bounds) for image in self._images)

    def clouded(self, grid: Georeference, window: Window, first: int | None = None) -> Array:
        """Return a mask of the pixels in a window of any grid that are clouded in any image, or any of the `first`."""
        clouded = np.zeros((window.height, window.width), bool)
        for index in self._footprints.near(grid.enclosing_sphere(window)):
            image = self._images[index]
            if image.clouds and (first is None or index < first):
                own = np.zeros_like(clouded)
                resample(image.clouds.covers, image.georeference, image.bounds, grid, window, own)
                clouded |= own
        return clouded

    def hidden(self, clouded: Array, grid: Georeference, window: Window) -> Array:
        """Return the `clouded` pixels that no other image shows, and that no hand edit marks as not surveyed."""
        if not clouded.any():
            return clouded
        planes = masked(np.zeros((1, *clouded.shape), np.uint8), clouded)
        if self._mosaic.edits:
            self._mosaic.edits.apply(planes, grid, window)
        return np.asarray((planes[0] != NO_DATA) & (self._mosaic.on_grid(grid, window)[0] == NO_DATA))


def hidden_hectares(
    survey: SurveyMap, area: Outlines | None, earlier: SurveyMap | None = None
) -> dict[str | None, float]:
    """Sum the hectares that only clouds keep out of a survey's map, or out of its change since `earlier`.

    There is a sum for each site, and one under the key None for the whole ground. `area` is the area of interest.
    """
    mosaic = survey.mosaic
    totals: dict[str | None, float] = dict.fromkeys((None, *mosaic.zone_names), 0.0)
    if not any(record.image.clouds for each in filter(None, (survey, earlier)) for record in each.records):
        return totals
    sky, earlier_sky = _Sky(survey), earlier and _Sky(earlier)
    limits = [area, zone_outlines(mosaic.bounding_zones) if mosaic.bounding_zones else None]
    for index, window in mosaic.blocks():
        image = survey.records[index].image
        grid = image.georeference
        hidden = image.clouds.covers(window) if image.clouds else np.zeros((window.height, window.width), bool)
        hidden = sky.hidden(hidden & ~sky.clouded(grid, window, first=index), grid, window)
        if earlier and earlier_sky:
            was_hidden = earlier_sky.hidden(earlier_sky.clouded(grid, window), grid, window)
            if hidden.any():
                hidden &= was_hidden | (earlier.mosaic.on_grid(grid, window)[0] != NO_DATA)
            if was_hidden.any():
                hidden |= was_hidden & (mosaic.read(index, window)[0] != NO_DATA)
        if not hidden.any():
            continue
        for limit in filter(None, limits):
            hidden &= limit.inside(grid, window)
        for zone, part, mask in chain([(None, window, np.array(True))], mosaic.zone_masks(index, window)):
            inside = hidden[part.relative_to(window).slices] & mask
            totals[zone] += float(count_values(inside.view(np.uint8), part, grid)[1, 1]) / SQUARE_METRES_A_HECTARE
    return totals


def hidden_notes(workspace: Workspace, survey: SurveyMap) -> Iterator[str]:
    """Yield notes on how much of a survey's ground clouds hide and in which sites, if its area is known."""
    by_zone = hidden_hectares(survey, workspace.area)
    if (hidden := by_zone.pop(None)) > 0:
        unit = workspace.unit
        amount = np.format_float_positional(hidden / unit.hectares, 3, fractional=False, trim="-")
        yield f"Clouds hide about {amount} {unit.symbol} of {survey.records[0].survey}. The areas leave that out."
        if zones := [zone for zone, area in by_zone.items() if area]:
            yield f"Clouds hide some or all of {abbreviate_list(zones, MOST_ZONES_NAMED)}."
