"""Finding the tiles that a point, a line or a polygon labels."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shapely

from egeria_al.core.names import name_key
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.features.embedding import subsample
from egeria_al.geo.layers import LINES, POINTS, POLYGONS, enclosed_polygon, parts_of, valid_polygon
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.label_log import Place
from egeria_al.store.locate import OUTSIDE, Locator
from egeria_al.store.masks import mixed_classes

PIXEL, MAP = "pixel", "map"
NO_SHAPE = "with an empty or unreadable shape"
TOO_THIN = "with a polygon too small or thin to cover half a tile"
# A polygon or a line gives at most this many labels, so that a large one does not outweigh all other labels.
TILES_PER_SHAPE = 30
TILES_TRIED = 4000  # about how many positions are tested in a polygon, or at most along a line
# The share of a tile that a polygon covers.
WELL_INSIDE, HALF_INSIDE = 0.9, 0.5
STEPS_PER_TILE = 4  # points per tile along a line; a tile may be missed if the line only cuts its corner
PIECES = 64  # a straight side bends in another coordinate system, so it is transformed in short pieces
# The most mixed tiles that are labelled, and the most that are tested, along the border between two polygons.
TILES_PER_BORDER, BORDER_TILES_TRIED = 10, 40

Placed = list[Place | str]  # each item is a tile, or the reason why there is none


@dataclass(frozen=True, eq=False)
class LabelShapes:
    """The points, lines and polygons of a label file, and the means to find the tiles that they label.

    `system` is a coordinate system, `MAP` or `PIXEL`. With `as_points`, a polygon that is too small to cover half a
    tile labels the tile under its middle.
    """

    locator: Locator
    shapes: Array
    system: str | None
    images: list[ImageRecord | str | None]  # each shape's image, or why it has none; None allows any image
    as_points: bool

    @classmethod
    def of(
        cls, locator: Locator, shapes: Array, system: str | None, images: list[Any], as_points: bool
    ) -> "LabelShapes":
        """Create the shapes of a file, turning each line that encloses some ground into a polygon."""
        shapes = shapes.copy()
        for row in np.flatnonzero(shapely.get_dimensions(shapes) == LINES):
            shapes[row] = enclosed_polygon(shapes[row]) or shapes[row]
        return cls(locator, shapes, system, images, as_points)

    @property
    def crs(self) -> str | None:
        """The shapes' coordinate system, or None if they are in pixels or in each image's own system."""
        return None if self.system in (PIXEL, MAP) else self.system

    def places(self, row: int) -> Placed:
        """Return the tiles that one shape labels, or the reason why there are none.

        A line or a polygon gives at most `TILES_PER_SHAPE` tiles.
        """
        shape, image = self.shapes[row], self.images[row]
        if isinstance(image, str):
            return [image]
        if shape is None or shape.is_empty or not np.isfinite(shapely.get_coordinates(shape)).all():
            return [NO_SHAPE]
        dimension = shapely.get_dimensions(shape)
        if dimension == POINTS or (dimension == LINES and shape.length == 0):
            x, y = shapely.get_coordinates(shape).T
            if self.system == PIXEL and image:
                return self.locator.in_pixels(image, x, y)
            return self.locator.on_map(x, y, self.crs, image)
        shape = valid_polygon(shape) if dimension == POLYGONS else shapely.MultiLineString(parts_of(shape, LINES))
        if shape is None:
            return [NO_SHAPE]
        shape = shapely.segmentize(shape, shape.envelope.length / PIECES)
        find_tiles = self._tiles_in_polygon if dimension == POLYGONS else self._tiles_along_line
        found = [
            place
            for record in self._candidate_images(image)
            for place in find_tiles(record, self.in_pixels(record, shape))
        ]
        places = list(dict.fromkeys(place for place in found if not isinstance(place, str)))
        chosen = np.linspace(0, len(places) - 1, min(len(places), TILES_PER_SHAPE)).astype(int)
        return [places[i] for i in chosen] or found[-1:] or [OUTSIDE]

    def polygons_by_image(self) -> Iterator[tuple[ImageRecord, list[int]]]:
        """Yield each image with the rows of the polygons that may lie on it."""
        rows: dict[int | None, list[int]] = {}
        for row in np.flatnonzero(shapely.get_dimensions(self.shapes) == POLYGONS).tolist():
            if not isinstance(image := self.images[row], str):
                rows.setdefault(image.id if image else None, []).append(row)
        for number, image_rows in rows.items():
            only = None if number is None else self.locator.workspace.record(number)
            yield from ((record, image_rows) for record in self._candidate_images(only))

    def in_pixels(self, record: ImageRecord, shapes: Any) -> Any:
        """Transform shapes from the file's system to an image's pixels."""
        if self.system == PIXEL:
            return shapes
        return shapely.transform(shapes, partial(self.locator.grid(record).ring_to_pixels, crs=self.crs))

    def _candidate_images(self, only: ImageRecord | None) -> list[ImageRecord]:
        """Return the images on which the shapes' coordinates can be located. With `only`, consider just that one."""
        return [only] if only and self.system == PIXEL else self.locator.images_for_crs(self.crs, only)

    def _tiles_along_line(self, record: ImageRecord, line: Any) -> Placed:
        """Return the tiles at regular steps along a line that is given in an image's pixels."""
        if not np.isfinite(line.bounds).all():
            return []
        step = self.locator.workspace.tiling(record).size / STEPS_PER_TILE
        line = shapely.MultiLineString(parts_of(shapely.clip_by_rect(line, *_image_box(record).bounds), LINES))
        count = min(math.ceil(line.length / step), TILES_TRIED)
        points = shapely.line_interpolate_point(line, (np.arange(count) + 0.5) / max(count, 1) * line.length)
        return self.locator.in_pixels(record, *shapely.get_coordinates(points).T)

    def _tiles_in_polygon(self, record: ImageRecord, outline: Any) -> Placed:
        """Return a sample of the tiles that a polygon covers, or `TOO_THIN`. The polygon is in the image's pixels."""
        inside = valid_polygon(outline)
        if inside is None or (inside := inside & _image_box(record)).area == 0:
            return []
        centres = [window.centre for window in self._covered_tiles(record, inside)]
        if not centres and not self.as_points:
            return [TOO_THIN]
        middles = shapely.get_coordinates(shapely.point_on_surface(parts_of(inside, POLYGONS)))
        return self.locator.in_pixels(record, *np.array(centres or middles).T)

    def _covered_tiles(self, record: ImageRecord, outline: Any) -> list[Window]:
        """Return a random sample of the tiles that lie well inside each part of a polygon.

        For a part that has no such tile, return the tiles that lie at least half inside.
        """
        tiling, found = self.locator.workspace.tiling(record), list[Window]()
        parts = [part for part in shapely.get_parts(outline) if part.area > 0]
        for part in parts:
            left, top, right, bottom = (math.floor(side / tiling.size) for side in part.bounds)
            step = max(math.isqrt(int(part.area / tiling.size**2 / TILES_TRIED)), 1)
            cols, rows = (
                grid.ravel() for grid in np.meshgrid(np.arange(left, right + 1, step), np.arange(top, bottom + 1, step))
            )
            centred_inside = np.flatnonzero(
                shapely.contains_xy(part, (cols + 0.5) * tiling.size, (rows + 0.5) * tiling.size)
            )
            tried = np.sort(np.random.default_rng(0).permutation(centred_inside)[: 4 * TILES_PER_SHAPE])
            windows = [tiling.tile_pixels(int(cols[i]), int(rows[i])) for i in tried]
            boxes = [shapely.box(col, row, col + width, row + height) for col, row, width, height in windows]
            cover = np.array([(box & part).area / max(box.area, 1) for box in boxes])
            enough = WELL_INSIDE if (cover >= WELL_INSIDE).any() else HALF_INSIDE
            found += [window for window, share in zip(windows, cover, strict=True) if share >= enough]
        return found


def _image_box(record: ImageRecord) -> Any:
    """Return an image's bounds as a polygon in pixels."""
    return shapely.box(0, 0, record.image.width, record.image.height)


def mixed_tiles(label_shapes: LabelShapes, names: list[str]) -> dict[Place, tuple[int, int]]:
    """Find some mixed tiles along each border between polygons of different classes.

    `names` holds the class of each row. Return, for each tile, the row of a polygon of its main class and the row of a
    polygon of its second class.
    """
    found: dict[Place, tuple[int, int]] = {}
    for record, rows in label_shapes.polygons_by_image():
        rows = [row for row in rows if names[row]]
        frame = shapely.box(0, 0, record.image.width, record.image.height)
        moved = label_shapes.in_pixels(record, label_shapes.shapes[rows])
        near = np.flatnonzero(shapely.intersects(shapely.envelope(moved), frame)).tolist()
        outlines = {rows[i]: outline for i in near if (outline := valid_polygon(moved[i])) is not None}
        within = np.array(list(outlines.values()), object) & frame
        found |= _mixed_tiles_on_image(label_shapes.locator, record, list(outlines), within, names)
    return found


def _mixed_tiles_on_image(
    locator: Locator, record: ImageRecord, rows: list[int], outlines: Array, names: list[str]
) -> dict[Place, tuple[int, int]]:
    """Find the `mixed_tiles` of one image. `outlines` are the polygons of `rows`, in that image's pixels."""
    size = locator.workspace.tiling(record).size
    tree = shapely.STRtree(outlines)
    found: dict[Place, tuple[int, int]] = {}
    for first, second in tree.query(outlines, "dwithin", size / 4).T.tolist():
        if first >= second or name_key(names[rows[first]]) == name_key(names[rows[second]]):
            continue
        border = outlines[first].boundary & outlines[second].buffer(size / 4)
        corners = shapely.get_coordinates(shapely.segmentize(border, size))
        along = locator.in_pixels(record, *corners[subsample(np.arange(len(corners)), BORDER_TILES_TRIED)].T)
        mixed = []
        for place in dict.fromkeys(place for place in along if not isinstance(place, str)):
            x, y, width, height = place[1]
            tile = shapely.box(x, y, x + width, y + height)
            pieces = defaultdict(list)
            for index in tree.query(tile, "intersects").tolist():
                pieces[name_key(names[rows[index]])].append(index)
            shares = np.array([(shapely.union_all(outlines[own]) & tile).area / tile.area for own in pieces.values()])
            if len(shares) > 1 and shares.sum() < 1.05:  # polygons that overlap contradict each other
                main, also = (int(order[0]) for order in mixed_classes(shares[:, None]))
                origins = [rows[own[0]] for own in pieces.values()]
                mixed += [] if also == NO_DATA else [(place, (origins[main], origins[also]))]
        found |= dict(mixed[i] for i in subsample(np.arange(len(mixed)), TILES_PER_BORDER))
    return found
