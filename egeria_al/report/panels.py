"""A survey's imagery and its map as pictures of the same ground."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from affine import Affine
from PIL import Image as Picture, ImageDraw, ImageFont
from rasterio.warp import reproject

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import Zones
from egeria_al.mapping import pictures
from egeria_al.mapping.mosaic import ImageMap
from egeria_al.monitoring.map_pair import CHANGE_COLOURS, NEITHER, MapPair, kinds_of_change
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.workspace import Workspace

SIDE = 1400
MOST_SEPARATE = 6
# Images that fill less of their joint bounding box than this are shown apart.
SPARSE = 0.1
PALE = 150  # the level of black, behind a map of change
NUMBER_SIZE = 36  # pixels
MANY_ZONES = 30  # more are outlined thinly
FADED = 70  # the alpha of imagery that is not mapped
OPAQUE = 128  # the least alpha of a pixel that is shown


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    image: Array  # RGBA
    map: Array  # RGBA
    metres_wide: float | None
    is_north_up: bool = False


@dataclass(frozen=True, eq=False)
class ChangePanel:
    before: Array  # all RGBA, of the same ground
    after: Array
    change: Array
    metres_wide: float
    is_partial: bool


def panels(workspace: Workspace, survey: SurveyMap) -> list[Panel]:
    """One panel of all the images, north up, if they lie together; else one for each of the first few."""
    image_maps = [
        image_map
        for record, image_map in zip(survey.records, survey.mosaic.image_maps, strict=True)
        if record.valid_pixels
    ]
    if all(image_map.georeference.on_earth for image_map in image_maps):
        if _canvas(image_maps)[3] >= SPARSE:
            return [_joined(workspace, survey, image_maps)]
        return [_joined(workspace, survey, [image_map]) for image_map in image_maps[:MOST_SEPARATE]]
    drawn = []
    for image_map in image_maps[:MOST_SEPARATE]:
        layers = _layers(workspace, image_map, SIDE if len(image_maps) == 1 else SIDE // 2)
        resolution = image_map.georeference.resolution(image_map.bounds.width, image_map.bounds.height)
        drawn.append(
            _panel(workspace, survey, image_map.image.name, layers, resolution and resolution * image_map.bounds.width)
        )
    return drawn


def _layers(workspace: Workspace, image_map: ImageMap, longest: int) -> Array:
    """Red, green, blue, alpha and the map's value, shaped (5, height, width)."""
    record = workspace.record(image_map.number)
    cache = workspace.cache(record)
    if workspace.problem(record):
        rgba = pictures.overview(cache, image_map.bounds, *pictures.fit_size(image_map.bounds, longest))
    else:
        rgba = pictures.image_picture(cache, longest)
    values = pictures.map_picture(image_map.classes, rgba.shape[1], rgba.shape[0])
    return np.concatenate([rgba.transpose(2, 0, 1), values[None]])


def _panel(workspace: Workspace, survey: SurveyMap, title: str, layers: Array, metres_wide: float | None) -> Panel:
    """Ground that is not mapped keeps its imagery, so that a reader can see what was left out."""
    is_seen = layers[3] >= OPAQUE
    image = _imagery(layers)
    codes = survey.recode[layers[4]]
    tinted = pictures.tint(image, codes, 0.75, workspace.colours)
    tinted[is_seen & (codes == NO_DATA), 3] = FADED
    return Panel(title, image, tinted, metres_wide)


def _imagery(layers: Array) -> Array:
    return np.dstack([*layers[:3], np.where(layers[3] >= OPAQUE, 255, 0).astype(np.uint8)])


def _canvas(image_maps: list[ImageMap]) -> tuple[Georeference, int, int, float]:
    """A north-up grid in true metres around the sheets, its size, and how much of it they fill."""
    lon, lat = image_maps[0].georeference.to_map(*image_maps[0].bounds.centre, LONLAT)
    local = f"+proj=aeqd +lon_0={lon:.6f} +lat_0={lat:.6f} +datum=WGS84 +units=m"
    corners = np.array(
        [s.georeference.to_map([0, s.bounds.width] * 2, np.repeat([0, s.bounds.height], 2), local) for s in image_maps]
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


def change_panels(workspace: Workspace, pair: MapPair, code: int, numbered: dict[str, int]) -> ChangePanel:
    """Of the later survey's ground, north up; if its images lie far apart, of those at the first `numbered` zone."""
    image_maps = every = [
        image_map for image_map in pair.later.image_maps if workspace.record(image_map.number).valid_pixels
    ]
    zones = pair.later.zones
    if _canvas(every)[3] < SPARSE:
        first = Outlines([zones.outlines[next(iter(numbered))]] if zones and numbered else [])
        image_maps = [
            image_map for image_map in every if first.meeting(image_map.georeference, image_map.bounds)
        ] or every[:1]
    georeference, width, height, _ = _canvas(image_maps)
    whole = Window(0, 0, width, height)
    earlier = [
        s for s in pair.first.mosaic.image_maps if min(georeference.around(s.georeference, s.bounds).clipped(whole)[2:])
    ]
    before = _laid_out(workspace, pair.first, earlier, georeference, whole)
    after = _laid_out(workspace, pair.second, image_maps, georeference, whole)
    old, new = (
        np.where(c[3] >= OPAQUE, m.recode[c[4]], NO_DATA) for c, m in ((before, pair.first), (after, pair.second))
    )
    kinds = kinds_of_change(old, new, code)
    images = [_imagery(canvas) for canvas in (before, after)]
    # Pale grey imagery shows where things are, and leaves all colour to the change.
    backdrop = images[1].copy()
    backdrop[..., :3] = PALE + images[1][..., :3].mean(axis=2, keepdims=True) * (255 - PALE) / 255
    backdrop[kinds == NO_DATA, 3] //= 3
    images.append(pictures.tint(backdrop, np.where(kinds == NEITHER, NO_DATA, kinds), 1, CHANGE_COLOURS))
    if zones:
        images = [_outlined(image, zones, georeference) for image in images]
        images[2] = _numbered(images[2], {n: zones.outlines[zone] for zone, n in numbered.items()}, georeference)
    return ChangePanel(images[0], images[1], images[2], width * georeference.affine.a, len(image_maps) < len(every))


def _laid_out(
    workspace: Workspace, survey: SurveyMap, image_maps: list[ImageMap], georeference: Georeference, whole: Window
) -> Array:
    """The `_layers` of some sheets on one grid."""
    canvas = np.zeros((5, whole.height, whole.width), np.uint8)
    for image_map in image_maps:
        scale = (
            image_map.georeference.resolution(image_map.bounds.width, image_map.bounds.height) or 1
        ) / georeference.affine.a
        layers = _layers(workspace, image_map, min(math.ceil(scale * max(image_map.bounds[2:])), 3 * SIDE))
        shrunk = image_map.georeference.affine * Affine.scale(
            image_map.bounds.width / layers.shape[2], image_map.bounds.height / layers.shape[1]
        )
        part = georeference.around(image_map.georeference, image_map.bounds).grown(1).clipped(whole)
        target = canvas[:, *part.slices]
        moved = np.zeros(target.shape, np.uint8)
        reproject(
            layers,
            moved,
            src_transform=shrunk,
            src_crs=image_map.georeference.crs,
            dst_transform=georeference.affine * Affine.translation(part.col_off, part.row_off),
            dst_crs=georeference.crs,
        )
        np.copyto(target, moved, where=target[3] < OPAQUE)
    if survey.mosaic.edits:
        survey.mosaic.edits.apply(canvas[4:], georeference, whole)
    return canvas


def _joined(workspace: Workspace, survey: SurveyMap, image_maps: list[ImageMap]) -> Panel:
    georeference, width, height, _ = _canvas(image_maps)
    canvas = _laid_out(workspace, survey, image_maps, georeference, Window(0, 0, width, height))
    title = image_maps[0].image.name if len(image_maps) == 1 else f"{len(image_maps)} images joined"
    panel = replace(_panel(workspace, survey, title, canvas, width * georeference.affine.a), is_north_up=True)
    if (zones := survey.mosaic.zones) is None:
        return panel
    return replace(
        panel, image=_outlined(panel.image, zones, georeference), map=_outlined(panel.map, zones, georeference)
    )


def _outlined(rgba: Array, zones: Zones, georeference: Georeference) -> Array:
    picture = Picture.fromarray(rgba)
    pen = ImageDraw.Draw(picture)
    thickness = 3 if len(zones.outlines) <= MANY_ZONES else 1
    for ring in shapely.get_rings(shapely.get_parts(list(zones.outlines.values()))):
        line = georeference.ring_to_pixels(shapely.get_coordinates(ring), LONLAT).clip(-1e5, 1e5).ravel().tolist()
        pen.line(line, "black", 2 * thickness)
        pen.line(line, "white", thickness)
    return np.asarray(picture)


def _numbered(rgba: Array, outlines: dict[int, Any], georeference: Georeference) -> Array:
    picture = Picture.fromarray(rgba)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(NUMBER_SIZE)
    for number, outline in outlines.items():
        inside = outline.representative_point()
        x, y = (float(side) for side in georeference.to_pixels(inside.x, inside.y, LONLAT))
        if 0 <= x < picture.width and 0 <= y < picture.height:
            pen.text((x, y), str(number), "black", font, "mm", stroke_width=NUMBER_SIZE // 7, stroke_fill="white")
    return np.asarray(picture)
