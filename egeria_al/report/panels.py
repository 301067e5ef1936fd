"""Drawing the report's pictures: a survey beside its map, the map of change, and each site on two dates."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.georeference import LONLAT, reproject
from egeria_al.geo.outlines import Outlines
from egeria_al.mapping import pictures
from egeria_al.mapping.mosaic import ImageMap
from egeria_al.monitoring.beds import Bed
from egeria_al.monitoring.map_pair import CHANGE_COLOURS, NEITHER, ZONE, MapPair, Part, kinds_of_change
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.report import views
from egeria_al.report.views import (
    OPAQUE,
    SIDE,
    Embedded,
    View,
    classes_of,
    embed,
    imagery_of,
    view_layers,
    with_outlines,
)
from egeria_al.store.workspace import Workspace

MOST_SEPARATE = 6  # the most images that get a panel each
PALE = 150  # black imagery is lightened to this level behind a map of change
FADED = 70  # the alpha of imagery that is not mapped
BED_EDGE = (255, 225, 0, 255)
# The pictures of all sites together have at most this many pixels and bytes, so that the report can be sent by mail.
ALL_SITES_PIXELS, ALL_SITES_BYTES = 50_000_000, 9_000_000
SITE_SIDE = 800  # the most pixels on the longer side of one of them


@dataclass(frozen=True, eq=False)
class Panel:
    """A picture of some imagery, and the map of the same ground. `metres_wide` is None if the scale is unknown."""

    title: str
    image: Array  # RGBA
    map: Array  # RGBA
    metres_wide: float | None
    is_north_up: bool = False


class Mark(NamedTuple):
    """A text on a picture. Its place is in percent of the picture's width and height."""

    text: str
    x: float
    y: float


class ChangeMap(NamedTuple):
    """The map of gain and loss. `is_partial` is true if only some of the images are shown."""

    picture: Embedded
    metres_wide: float
    sites: list[Mark]
    beds: list[Mark]
    is_partial: bool


class SitePictures(NamedTuple):
    """The imagery of one site on two dates, each with the outlines of its beds."""

    before: Embedded
    after: Embedded
    metres_wide: float


def panels(workspace: Workspace, survey: SurveyMap) -> list[Panel]:
    """Draw a survey's imagery and map.

    Georeferenced images that lie close together give one panel, north up. Otherwise each of the first `MOST_SEPARATE`
    images gets its own.
    """
    image_maps = views.with_imagery(survey)
    if survey.mosaic.is_placed:
        if not views.are_far_apart(image_maps):
            return [_mosaic_panel(workspace, survey, image_maps)]
        return [_mosaic_panel(workspace, survey, [image_map]) for image_map in image_maps[:MOST_SEPARATE]]
    drawn = []
    for image_map in image_maps[:MOST_SEPARATE]:
        layers = views.read_layers(workspace, image_map, image_map.bounds, SIDE if len(image_maps) == 1 else SIDE // 2)
        resolution = image_map.georeference.resolution(image_map.bounds.width, image_map.bounds.height)
        metres_wide = resolution and resolution * image_map.bounds.width
        drawn.append(_make_panel(workspace, survey, image_map.image.name, layers, metres_wide))
    return drawn


def _make_panel(workspace: Workspace, survey: SurveyMap, title: str, layers: Array, metres_wide: float | None) -> Panel:
    """Make a panel from the five layers of `read_layers`.

    Ground that is not mapped keeps its imagery, faded, so that a reader can see what was left out.
    """
    image, codes = imagery_of(layers), classes_of(layers, survey)
    tinted = pictures.tint(image, codes, 0.75, workspace.colours)
    tinted[(layers[3] >= OPAQUE) & (codes == NO_DATA), 3] = FADED
    return Panel(title, image, tinted, metres_wide)


def _mosaic_panel(workspace: Workspace, survey: SurveyMap, image_maps: list[ImageMap]) -> Panel:
    """Draw georeferenced images as one north-up panel, with the sites outlined."""
    view = View.of_images(image_maps)
    title = image_maps[0].image.name if len(image_maps) == 1 else f"{len(image_maps)} images joined"
    panel = _make_panel(workspace, survey, title, view_layers(workspace, survey, view), view.metres_wide)
    outlines = list(survey.mosaic.zones.outlines.values()) if survey.mosaic.zones else []
    image, tinted = (with_outlines(rgba, outlines, view) for rgba in (panel.image, panel.map))
    return replace(panel, image=image, map=tinted, is_north_up=True)


def change_map(workspace: Workspace, pair: MapPair, code: int, numbers: dict[str, int], beds: list[Bed]) -> ChangeMap:
    """Draw a class's gain and loss, cropped to the sites that have `numbers`, and mark those and some beds."""
    outlines = [pair.outline(Part(ZONE, zone)) for zone in numbers]
    image_maps, is_partial = _images_to_show(pair)
    view = View.of_outlines(outlines, views.with_imagery(pair.second), SIDE) if outlines else View.of_images(image_maps)
    before, after = (view_layers(workspace, survey, view) for survey in (pair.first, pair.second))
    kinds = kinds_of_change(classes_of(before, pair.first), classes_of(after, pair.second), code)
    # Pale grey imagery shows where things are, and leaves all colour to the change.
    backdrop = imagery_of(after)
    backdrop[..., :3] = PALE + backdrop[..., :3].mean(axis=2, keepdims=True) * (255 - PALE) / 255
    backdrop[kinds == NO_DATA, 3] //= 3
    tinted = pictures.tint(backdrop, np.where(kinds == NEITHER, NO_DATA, kinds), 1, CHANGE_COLOURS)
    inside = [outline.representative_point() for outline in outlines]
    return ChangeMap(
        embed(with_outlines(tinted, outlines, view)),
        view.metres_wide,
        list(_marks(view, {str(n): (point.x, point.y) for n, point in zip(numbers.values(), inside, strict=True)})),
        list(_marks(view, {bed.name: reproject(bed.lon, bed.lat, bed.crs, LONLAT) for bed in beds})),
        is_partial and not outlines,
    )


def _images_to_show(pair: MapPair) -> tuple[list[ImageMap], bool]:
    """Return all the later images, or only the first if they lie far apart; and whether any are left out."""
    image_maps = views.with_imagery(pair.second)
    return (image_maps[:1], True) if views.are_far_apart(image_maps) else (image_maps, False)


def _marks(view: View, places: dict[str, tuple[Any, Any]]) -> Iterator[Mark]:
    """Yield a mark for each text whose longitude and latitude are in the view."""
    for text, (lon, lat) in places.items():
        x, y = 100 * np.divide(view.grid.to_pixels(lon, lat, LONLAT), view.bounds[2:])
        if 0 <= x <= 100 and 0 <= y <= 100:
            yield Mark(text, float(x), float(y))


def site_pictures(
    workspace: Workspace, pair: MapPair, code: int, zones: list[str], progress: ProgressCallback
) -> dict[str | None, SitePictures]:
    """Draw each of these sites on both dates. Without sites, draw all the ground, under the key None."""
    if not zones:
        return {
            None: _two_dates(workspace, pair, code, View.of_images(_images_to_show(pair)[0]), [], views.LARGE_BYTES)
        }
    count, outlines = 2 * len(zones), [pair.outline(Part(ZONE, zone)) for zone in zones]
    side, most_bytes = min(SITE_SIDE, math.isqrt(ALL_SITES_PIXELS // count)), ALL_SITES_BYTES // count
    met: list[list[ImageMap]] = [[] for _ in zones]
    finder = Outlines(outlines)
    for image_map in pair.later.image_maps:
        for index in finder.find_intersecting(image_map.georeference, image_map.bounds):
            met[index].append(image_map)
    drawn: dict[str | None, SitePictures] = {}
    for zone, outline, image_maps in zip(zones, outlines, met, strict=True):
        view = View.of_outlines([outline], image_maps, side)
        drawn[zone] = _two_dates(workspace, pair, code, view, [outline], min(most_bytes, views.LARGE_BYTES))
        progress(len(drawn), len(zones))
    return drawn


def _two_dates(
    workspace: Workspace, pair: MapPair, code: int, view: View, borders: list[object], most_bytes: int
) -> SitePictures:
    """Draw a view on both dates, each with the outlines of that date's beds and with some borders."""
    drawn = []
    for survey in (pair.first, pair.second):
        layers = view_layers(workspace, survey, view)
        rgba, is_bed = imagery_of(layers), np.pad(classes_of(layers, survey) == code, 1, "edge")
        is_inner = is_bed[:-2, 1:-1] & is_bed[2:, 1:-1] & is_bed[1:-1, :-2] & is_bed[1:-1, 2:]
        is_edge = is_bed[1:-1, 1:-1] & ~is_inner
        is_edge[1:] |= is_edge[:-1].copy()  # JPEG would wash out a line of one pixel
        is_edge[:, 1:] |= is_edge[:, :-1].copy()
        rgba[is_edge] = BED_EDGE
        drawn.append(embed(with_outlines(rgba, borders, view), most_bytes))
    return SitePictures(drawn[0], drawn[1], view.metres_wide)
