"""A survey's imagery and its map as pictures of the same ground."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine
from PIL import Image as Picture
from PIL import ImageDraw
from rasterio.warp import reproject

from egeria_al.imagery.ground import LONLAT, Ground
from egeria_al.imagery.zones import Zones
from egeria_al.mapping import pictures
from egeria_al.mapping.mosaic import Mosaic, Sheet
from egeria_al.project.workspace import Workspace
from egeria_al.store.catalog import Entry
from egeria_al.tiles import NO_DATA, Array

SIDE = 1400
MOST_SEPARATE = 6
# Images that fill less of their joint bounding box than this are shown apart.
SPARSE = 0.1


@dataclass(frozen=True, eq=False)
class Plate:
    title: str
    image: Array  # RGBA
    map: Array  # RGBA
    metres_wide: float | None


def plates(work: Workspace, entries: list[Entry], maps: Mosaic, recode: Array) -> list[Plate]:
    """One plate of all the images, north up, if they lie together; else one for each of the first few."""
    pairs = [(entry, sheet) for entry, sheet in zip(entries, maps.sheets, strict=True) if entry.valid_pixels]
    if all(sheet.ground.on_earth for _, sheet in pairs):
        if _canvas([sheet for _, sheet in pairs])[3] >= SPARSE:
            return [_joined(work, pairs, recode, maps.zones)]
        return [_joined(work, [pair], recode, maps.zones) for pair in pairs[:MOST_SEPARATE]]
    drawn = []
    for entry, sheet in pairs[:MOST_SEPARATE]:
        layers = _layers(work, entry, sheet, recode, SIDE if len(pairs) == 1 else SIDE // 2)
        resolution = sheet.ground.resolution(sheet.bounds.width, sheet.bounds.height)
        drawn.append(_plate(sheet.image.name, layers, resolution and resolution * sheet.bounds.width))
    return drawn


def _layers(work: Workspace, entry: Entry, sheet: Sheet, recode: Array, longest: int) -> Array:
    """Red, green, blue, alpha and the class code, shaped (5, height, width)."""
    described = work.described(entry)
    if work.problem(entry):
        rgba = pictures.overview(described, sheet.bounds, *pictures.fitted(sheet.bounds, longest))
    else:
        rgba = pictures.image_picture(described, longest)
    codes = recode[pictures.map_picture(sheet.classes, rgba.shape[1], rgba.shape[0])]
    return np.concatenate([rgba.transpose(2, 0, 1), codes[None]])


def _plate(title: str, layers: Array, metres_wide: float | None) -> Plate:
    seen = (layers[3] > 127) & (layers[4] != NO_DATA)
    image = np.dstack([*layers[:3], seen * np.uint8(255)])
    return Plate(title, image, pictures.tinted(image, layers[4], 0.75), metres_wide)


def _canvas(sheets: list[Sheet]) -> tuple[Ground, int, int, float]:
    """A north-up grid in true metres around the sheets, its size, and how much of it they fill."""
    lon, lat = sheets[0].ground.to_map(*sheets[0].bounds.centre, LONLAT)
    local = f"+proj=aeqd +lon_0={lon:.6f} +lat_0={lat:.6f} +datum=WGS84 +units=m"
    corners = np.array(
        [s.ground.to_map([0, s.bounds.width] * 2, np.repeat([0, s.bounds.height], 2), local) for s in sheets]
    )
    (west, south), (east, north) = corners.min(axis=(0, 2)), corners.max(axis=(0, 2))
    metres = max(east - west, north - south) / SIDE
    filled = np.ptp(corners, axis=2).prod(axis=1).sum() / ((east - west) * (north - south))
    return (
        Ground((metres, 0, west, 0, -metres, north), local),
        math.ceil((east - west) / metres),
        math.ceil((north - south) / metres),
        filled,
    )


def _joined(work: Workspace, pairs: list[tuple[Entry, Sheet]], recode: Array, zones: Zones | None) -> Plate:
    ground, width, height, _ = _canvas([sheet for _, sheet in pairs])
    canvas = np.zeros((5, height, width), np.uint8)
    for entry, sheet in pairs:
        scale = (sheet.ground.resolution(sheet.bounds.width, sheet.bounds.height) or 1) / ground.affine.a
        layers = _layers(work, entry, sheet, recode, math.ceil(scale * max(sheet.bounds[2:])))
        shrunk = sheet.ground.affine * Affine.scale(
            sheet.bounds.width / layers.shape[2], sheet.bounds.height / layers.shape[1]
        )
        moved = np.zeros_like(canvas)
        reproject(
            layers,
            moved,
            src_transform=shrunk,
            src_crs=sheet.ground.crs,
            dst_transform=ground.affine,
            dst_crs=ground.crs,
        )
        np.copyto(canvas, moved, where=canvas[3] < 128)
    plate = _plate(
        pairs[0][1].image.name if len(pairs) == 1 else f"{len(pairs)} images", canvas, width * ground.affine.a
    )
    if zones is None:
        return plate
    return Plate(
        plate.title, _outlined(plate.image, zones, ground), _outlined(plate.map, zones, ground), plate.metres_wide
    )


def _outlined(rgba: Array, zones: Zones, ground: Ground) -> Array:
    picture = Picture.fromarray(rgba)
    pen = ImageDraw.Draw(picture)
    for ring in shapely.get_rings(shapely.get_parts(list(zones.outlines.values()))):
        line = ground.ring_to_pixels(shapely.get_coordinates(ring), LONLAT).clip(-1e5, 1e5).ravel().tolist()
        pen.line(line, "black", 6)
        pen.line(line, "white", 3)
    return np.asarray(picture)
