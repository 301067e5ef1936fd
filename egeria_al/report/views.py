"""Drawing a survey's imagery and map on a north-up grid, and encoding such pictures for a web page."""

import base64
import io
import math
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine
from PIL import Image as Picture, ImageDraw

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.mapping import pictures
from egeria_al.mapping.mosaic import ImageMap
from egeria_al.mapping.resample import resample
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.workspace import Workspace

SIDE = 1400  # the longer side of a large picture, in pixels
LARGE_BYTES = 350_000  # the most that its JPEG may take
# Images that fill less than this share of their joint bounding box are not shown together.
SPARSE = 0.1
MARGIN = 0.04  # around sites, as a share of their longer side
NARROWEST = 0.25  # a view of sites is at least this share as high as it is wide, and the other way round
MANY_ZONES = 30  # more sites than this get thin outlines
OPAQUE = 128  # the least alpha of a pixel that is shown
QUALITIES = (85, 70, 55)  # of JPEG; a picture that is still too large is then made smaller


class View(NamedTuple):
    """A north-up grid in true metres."""

    grid: Georeference
    bounds: Window

    @property
    def metres_wide(self) -> float:
        return float(self.bounds.width * self.grid.affine.a)

    @classmethod
    def of_images(cls, image_maps: list[ImageMap]) -> "View":
        """Return the view that holds some images."""
        local = _local_system(*image_maps[0].georeference.to_map(*image_maps[0].bounds.centre, LONLAT))
        corners = _corners(image_maps, local)
        return cls._between(corners.min(axis=(0, 1)), corners.max(axis=(0, 1)), local, SIDE)

    @classmethod
    def of_outlines(cls, outlines: list[Any], image_maps: list[ImageMap], side: int) -> "View":
        """Return the view that holds polygons in degrees, as far as some images reach."""
        points = shapely.get_coordinates(outlines)
        local = _local_system(*image_maps[0].georeference.to_map(*image_maps[0].bounds.centre, LONLAT))
        points = Georeference((1, 0, 0, 0, 1, 0), local).ring_to_pixels(points, LONLAT)
        corners = _corners(image_maps, local)
        points = points.clip(corners.min(axis=(0, 1)), corners.max(axis=(0, 1)))
        middle, size = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0)
        size = np.maximum(size, max(NARROWEST * size.max(), 1)) + 2 * MARGIN * size.max()
        return cls._between(middle - size / 2, middle + size / 2, local, side)

    @classmethod
    def _between(cls, south_west: Array, north_east: Array, crs: str, side: int) -> "View":
        """Return the view between two corners, whose longer side has `side` pixels."""
        size = north_east - south_west
        metres = float(size.max()) / side
        width, height = (min(math.ceil(length / metres), side) for length in size)
        grid = Georeference((metres, 0, float(south_west[0]), 0, -metres, float(north_east[1])), crs)
        return cls(grid, Window(0, 0, width, height))


def _local_system(lon: Array, lat: Array) -> str:
    """Return a coordinate system in true metres around a place."""
    return f"+proj=aeqd +lon_0={lon:.6f} +lat_0={lat:.6f} +datum=WGS84 +units=m"


def _corners(image_maps: list[ImageMap], crs: str) -> Array:
    """Return the corners of some images in a coordinate system, shaped (images, 4, 2)."""
    square = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    return np.array([each.georeference.ring_to_map(square * each.bounds[2:], crs) for each in image_maps])


def are_far_apart(image_maps: list[ImageMap]) -> bool:
    """Tell whether images would fill too little of one picture."""
    view = View.of_images(image_maps)
    filled = np.ptp(_corners(image_maps, str(view.grid.crs)), axis=1).prod(axis=1).sum()
    return bool(filled < SPARSE * view.bounds.width * view.bounds.height * view.grid.affine.a**2)


def with_imagery(survey: SurveyMap) -> list[ImageMap]:
    """Return the image maps of a survey that have any surveyed pixel."""
    pairs = zip(survey.records, survey.mosaic.image_maps, strict=True)
    return [image_map for record, image_map in pairs if record.valid_pixels]


def read_layers(workspace: Workspace, image_map: ImageMap, window: Window, longest: int) -> Array:
    """Return red, green, blue, alpha and map values in a window of one image, shaped (5, height, width).

    `longest` limits the longer side, in pixels.
    """
    record = workspace.record(image_map.number)
    cache = workspace.cache(record)
    if workspace.problem(record):
        rgba = pictures.overview(cache, window, *pictures.fit_size(window, longest))
    else:
        rgba = pictures.image_picture(cache, longest, window)
    values = pictures.map_picture(image_map.classes, rgba.shape[1], rgba.shape[0], window)
    return np.concatenate([rgba.transpose(2, 0, 1), values[None]])


def view_layers(workspace: Workspace, survey: SurveyMap, view: View) -> Array:
    """Reproject the `read_layers` of a survey's images onto a view, and apply the survey's hand edits."""
    grid, bounds = view
    canvas = np.zeros((5, bounds.height, bounds.width), np.uint8)
    for image_map in survey.mosaic.near(grid, bounds):
        own = image_map.georeference
        window = own.around(grid, bounds).grown(1).clipped(image_map.bounds)
        part = grid.around(own, window).grown(1).clipped(bounds)
        if min(*window[2:], *part[2:]) == 0:
            continue
        scale = (own.resolution(*image_map.bounds[2:]) or 1) / grid.affine.a
        layers = read_layers(workspace, image_map, window, min(math.ceil(scale * max(window[2:])), 3 * SIDE))
        size = Window(0, 0, layers.shape[2], layers.shape[1])
        shrink = Affine.translation(*window[:2]) * Affine.scale(window.width / size.width, window.height / size.height)
        target = canvas[:, *part.slices]
        moved = np.zeros(target.shape, np.uint8)
        resample(partial(_cut, layers), own.regridded(shrink), size, grid, part, moved)
        np.copyto(target, moved, where=target[3] < OPAQUE)
    if survey.mosaic.edits:
        survey.mosaic.edits.apply(canvas[4:], grid, bounds)
    return canvas


def _cut(layers: Array, window: Window) -> Array:
    """Return a window of some layers."""
    return layers[:, *window.slices]


def imagery_of(layers: Array) -> Array:
    """Return the imagery in the five layers as RGBA, with each pixel either opaque or transparent."""
    return np.dstack([*layers[:3], np.where(layers[3] >= OPAQUE, 255, 0).astype(np.uint8)])


def classes_of(layers: Array, survey: SurveyMap) -> Array:
    """Return the project's class codes in the five layers, with `NO_DATA` where there is no imagery."""
    return np.where(layers[3] >= OPAQUE, survey.recode[layers[4]], np.uint8(NO_DATA))


def with_outlines(rgba: Array, outlines: Iterable[Any], view: View) -> Array:
    """Return the picture of a view, with the borders of polygons in degrees drawn on it."""
    picture, outlines = Picture.fromarray(rgba), list(outlines)
    pen = ImageDraw.Draw(picture)
    thickness = max(max(picture.size) // (400 if len(outlines) <= MANY_ZONES else 1000), 1)
    for ring in shapely.get_rings(shapely.get_parts(outlines)):
        pixels = view.grid.ring_to_pixels(shapely.get_coordinates(ring), LONLAT).clip(-1e5, 1e5)
        line = shapely.get_coordinates(shapely.simplify(shapely.linestrings(pixels), 0.5)).ravel().tolist()
        pen.line(line, "black", 3 * thickness)
        pen.line(line, "white", thickness)
    return np.asarray(picture)


class Embedded(NamedTuple):
    """A picture as a data URL, with its width over its height."""

    url: str
    aspect: float


def embed(rgba: Array, most_bytes: int = LARGE_BYTES) -> Embedded:
    """Encode an RGBA picture on a white background as a JPEG of at most `most_bytes`, or else as small as can be."""
    background = Picture.new("RGBA", rgba.shape[1::-1], "white")
    picture = Picture.alpha_composite(background, Picture.fromarray(rgba)).convert("RGB")
    qualities = list(QUALITIES)
    while True:
        data = io.BytesIO()
        picture.save(data, "JPEG", quality=qualities.pop(0) if qualities else QUALITIES[-1], subsampling=0)
        if data.tell() <= most_bytes or max(picture.size) <= 16:
            url = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
            return Embedded(url, rgba.shape[1] / rgba.shape[0])
        if not qualities:
            picture.thumbnail((0.8 * max(picture.size),) * 2)
