"""Drawing a survey's imagery, its map and its change as pictures of the same ground."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import shapely
from affine import Affine
from PIL import Image as Picture, ImageDraw, ImageFont

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import Zones
from egeria_al.mapping import pictures
from egeria_al.mapping.mosaic import ImageMap
from egeria_al.mapping.resample import resample
from egeria_al.monitoring.map_pair import CHANGE_COLOURS, NEITHER, MapPair, kinds_of_change
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.workspace import Workspace

SIDE = 1400  # the longer side of a picture, in pixels
MOST_SEPARATE = 6  # the most images that get a panel each
# Images that fill less than this share of their joint bounding box are shown separately.
SPARSE = 0.1
PALE = 150  # black imagery is lightened to this level behind a map of change
NUMBER_SIZE = 36  # pixels
MANY_ZONES = 30  # more zones than this get thin outlines
FADED = 70  # the alpha of imagery that is not mapped
OPAQUE = 128  # the least alpha of a pixel that is shown


@dataclass(frozen=True, eq=False)
class Panel:
    """A picture of some imagery, and the map of the same ground. `metres_wide` is None if the scale is unknown."""

    title: str
    image: Array  # RGBA
    map: Array  # RGBA
    metres_wide: float | None
    is_north_up: bool = False


@dataclass(frozen=True, eq=False)
class ChangePanel:
    """Pictures of two surveys and their change. `is_partial` is true if only some of the images are shown."""

    before: Array  # all RGBA, of the same ground
    after: Array
    change: Array
    metres_wide: float
    is_partial: bool


def panels(workspace: Workspace, survey: SurveyMap) -> list[Panel]:
    """Draw a survey's imagery and map.

    Georeferenced images that lie close together give one panel, north up. Otherwise each of the first `MOST_SEPARATE`
    images gets its own.
    """
    image_maps = [
        image_map
        for record, image_map in zip(survey.records, survey.mosaic.image_maps, strict=True)
        if record.valid_pixels
    ]
    if all(image_map.georeference.on_earth for image_map in image_maps):
        if _north_up_grid(image_maps)[3] >= SPARSE:
            return [_mosaic_panel(workspace, survey, image_maps)]
        return [_mosaic_panel(workspace, survey, [image_map]) for image_map in image_maps[:MOST_SEPARATE]]
    drawn = []
    for image_map in image_maps[:MOST_SEPARATE]:
        layers = _read_layers(workspace, image_map, SIDE if len(image_maps) == 1 else SIDE // 2)
        resolution = image_map.georeference.resolution(image_map.bounds.width, image_map.bounds.height)
        drawn.append(
            _make_panel(
                workspace, survey, image_map.image.name, layers, resolution and resolution * image_map.bounds.width
            )
        )
    return drawn


def change_panels(workspace: Workspace, pair: MapPair, code: int, numbered: dict[str, int]) -> ChangePanel:
    """Draw the later survey's ground, north up: the imagery of both dates, and the change in the class `code`.

    `numbered` gives the number to print on each of some zones. If the images lie far apart, only those that meet the
    first of these zones are shown, or else the first image.
    """
    image_maps = all_maps = [
        image_map for image_map in pair.later.image_maps if workspace.record(image_map.number).valid_pixels
    ]
    zones = pair.later.zones
    if _north_up_grid(all_maps)[3] < SPARSE:
        first = Outlines([zones.outlines[next(iter(numbered))]] if zones and numbered else [])
        image_maps = [
            image_map for image_map in all_maps if first.find_intersecting(image_map.georeference, image_map.bounds)
        ] or all_maps[:1]
    georeference, width, height, _ = _north_up_grid(image_maps)
    whole = Window(0, 0, width, height)
    earlier = [
        image_map
        for image_map in pair.first.mosaic.image_maps
        if min(georeference.around(image_map.georeference, image_map.bounds).clipped(whole)[2:])
    ]
    before = _mosaic_layers(workspace, pair.first, earlier, georeference, whole)
    after = _mosaic_layers(workspace, pair.second, image_maps, georeference, whole)
    old, new = (
        np.where(layers[3] >= OPAQUE, survey.recode[layers[4]], NO_DATA)
        for layers, survey in ((before, pair.first), (after, pair.second))
    )
    kinds = kinds_of_change(old, new, code)
    images = [_imagery(canvas) for canvas in (before, after)]
    # Pale grey imagery shows where things are, and leaves all colour to the change.
    backdrop = images[1].copy()
    backdrop[..., :3] = PALE + images[1][..., :3].mean(axis=2, keepdims=True) * (255 - PALE) / 255
    backdrop[kinds == NO_DATA, 3] //= 3
    images.append(pictures.tint(backdrop, np.where(kinds == NEITHER, NO_DATA, kinds), 1, CHANGE_COLOURS))
    if zones:
        images = [_draw_zones(image, zones, georeference) for image in images]
        images[2] = _draw_numbers(images[2], {n: zones.outlines[zone] for zone, n in numbered.items()}, georeference)
    return ChangePanel(images[0], images[1], images[2], width * georeference.affine.a, len(image_maps) < len(all_maps))


def _read_layers(workspace: Workspace, image_map: ImageMap, longest: int) -> Array:
    """Return one image's red, green, blue, alpha and map values, shaped (5, height, width).

    `longest` limits the longer side, in pixels.
    """
    record = workspace.record(image_map.number)
    cache = workspace.cache(record)
    if workspace.problem(record):
        rgba = pictures.overview(cache, image_map.bounds, *pictures.fit_size(image_map.bounds, longest))
    else:
        rgba = pictures.image_picture(cache, longest)
    values = pictures.map_picture(image_map.classes, rgba.shape[1], rgba.shape[0])
    return np.concatenate([rgba.transpose(2, 0, 1), values[None]])


def _make_panel(workspace: Workspace, survey: SurveyMap, title: str, layers: Array, metres_wide: float | None) -> Panel:
    """Make a panel from the five layers of `_read_layers`.

    Ground that is not mapped keeps its imagery, faded, so that a reader can see what was left out.
    """
    is_seen = layers[3] >= OPAQUE
    image = _imagery(layers)
    codes = survey.recode[layers[4]]
    tinted = pictures.tint(image, codes, 0.75, workspace.colours)
    tinted[is_seen & (codes == NO_DATA), 3] = FADED
    return Panel(title, image, tinted, metres_wide)


def _imagery(layers: Array) -> Array:
    """Return the imagery in the five layers as RGBA, with each pixel either opaque or transparent."""
    return np.dstack([*layers[:3], np.where(layers[3] >= OPAQUE, 255, 0).astype(np.uint8)])


def _north_up_grid(image_maps: list[ImageMap]) -> tuple[Georeference, int, int, float]:
    """Lay a north-up grid in true metres around the images.

    Return its georeference, its width and height, and the share of it that the images fill.
    """
    lon, lat = image_maps[0].georeference.to_map(*image_maps[0].bounds.centre, LONLAT)
    local = f"+proj=aeqd +lon_0={lon:.6f} +lat_0={lat:.6f} +datum=WGS84 +units=m"
    corners = np.array(
        [
            image_map.georeference.to_map(
                [0, image_map.bounds.width] * 2, np.repeat([0, image_map.bounds.height], 2), local
            )
            for image_map in image_maps
        ]
    )
    (west, south), (east, north) = corners.min(axis=(0, 2)), corners.max(axis=(0, 2))
    metres = max(east - west, north - south) / SIDE
    filled = np.ptp(corners, axis=2).prod(axis=1).sum() / ((east - west) * (north - south))
    return (
        Georeference((metres, 0, west, 0, -metres, north), local),
        math.ceil((east - west) / metres),
        math.ceil((north - south) / metres),
        filled,
    )


def _cut(layers: Array, window: Window) -> Array:
    """Return a window of some layers."""
    return layers[:, *window.slices]


def _mosaic_layers(
    workspace: Workspace, survey: SurveyMap, image_maps: list[ImageMap], georeference: Georeference, whole: Window
) -> Array:
    """Reproject the `_read_layers` of several images onto one grid, and apply the survey's hand edits."""
    canvas = np.zeros((5, whole.height, whole.width), np.uint8)
    for image_map in image_maps:
        scale = (
            image_map.georeference.resolution(image_map.bounds.width, image_map.bounds.height) or 1
        ) / georeference.affine.a
        layers = _read_layers(workspace, image_map, min(math.ceil(scale * max(image_map.bounds[2:])), 3 * SIDE))
        shrunk = image_map.georeference.regridded(
            Affine.scale(image_map.bounds.width / layers.shape[2], image_map.bounds.height / layers.shape[1])
        )
        part = georeference.around(image_map.georeference, image_map.bounds).grown(1).clipped(whole)
        target = canvas[:, *part.slices]
        moved = np.zeros(target.shape, np.uint8)
        bounds = Window(0, 0, layers.shape[2], layers.shape[1])
        resample(partial(_cut, layers), shrunk, bounds, georeference, part, moved)
        np.copyto(target, moved, where=target[3] < OPAQUE)
    if survey.mosaic.edits:
        survey.mosaic.edits.apply(canvas[4:], georeference, whole)
    return canvas


def _mosaic_panel(workspace: Workspace, survey: SurveyMap, image_maps: list[ImageMap]) -> Panel:
    """Draw georeferenced images as one north-up panel, with the zones outlined."""
    georeference, width, height, _ = _north_up_grid(image_maps)
    canvas = _mosaic_layers(workspace, survey, image_maps, georeference, Window(0, 0, width, height))
    title = image_maps[0].image.name if len(image_maps) == 1 else f"{len(image_maps)} images joined"
    panel = replace(_make_panel(workspace, survey, title, canvas, width * georeference.affine.a), is_north_up=True)
    if (zones := survey.mosaic.zones) is None:
        return panel
    return replace(
        panel, image=_draw_zones(panel.image, zones, georeference), map=_draw_zones(panel.map, zones, georeference)
    )


def _draw_zones(rgba: Array, zones: Zones, georeference: Georeference) -> Array:
    """Return the picture with the zones' outlines drawn on it."""
    picture = Picture.fromarray(rgba)
    pen = ImageDraw.Draw(picture)
    thickness = 3 if len(zones.outlines) <= MANY_ZONES else 1
    for ring in shapely.get_rings(shapely.get_parts(list(zones.outlines.values()))):
        line = georeference.ring_to_pixels(shapely.get_coordinates(ring), LONLAT).clip(-1e5, 1e5).ravel().tolist()
        pen.line(line, "black", 2 * thickness)
        pen.line(line, "white", thickness)
    return np.asarray(picture)


def _draw_numbers(rgba: Array, outlines: dict[int, Any], georeference: Georeference) -> Array:
    """Return the picture with each outline's number printed inside that outline."""
    picture = Picture.fromarray(rgba)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(NUMBER_SIZE)
    for number, outline in outlines.items():
        inside = outline.representative_point()
        x, y = (float(side) for side in georeference.to_pixels(inside.x, inside.y, LONLAT))
        if 0 <= x < picture.width and 0 <= y < picture.height:
            pen.text((x, y), str(number), "black", font, "mm", stroke_width=NUMBER_SIZE // 7, stroke_fill="white")
    return np.asarray(picture)
