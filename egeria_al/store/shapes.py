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
# However large a polygon or long a line, it gives no more labels than this, or it would drown out all others.
TILES_A_SHAPE = 30
TILES_TRIED = 4000
# The share of a tile that a polygon covers.
WELL_INSIDE, HALF_INSIDE = 0.9, 0.5
STEPS_A_TILE = 4  # along a line; a tile of which it cuts off a mere corner may be passed over
PIECES = 64  # a straight side bends in another coordinate system, so it is carried over in pieces

Placed = list[Place | str]


TILES_A_BORDER, BORDER_TILES_TRIED = 10, 40  # between two polygons


@dataclass(frozen=True, eq=False)
class LabelShapes:
    """`system` is a coordinate system, `MAP` or `PIXEL`. With `as_points`, a small polygon counts as its middle."""

    locator: Locator
    shapes: Array
    system: str | None
    images: list[ImageRecord | str | None]  # for each shape: the only one that it may lie on, or why it has none
    as_points: bool

    @classmethod
    def of(
        cls, locator: Locator, shapes: Array, system: str | None, images: list[Any], as_points: bool
    ) -> "LabelShapes":
        """A line that goes round some ground stands for that ground."""
        shapes = shapes.copy()
        for row in np.flatnonzero(shapely.get_dimensions(shapes) == LINES):
            shapes[row] = enclosed_polygon(shapes[row]) or shapes[row]
        return cls(locator, shapes, system, images, as_points)

    @property
    def crs(self) -> str | None:
        return None if self.system in (PIXEL, MAP) else self.system

    def places(self, row: int) -> Placed:
        """A shape's tiles, or the reason why there are none."""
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
        label = self._within if dimension == POLYGONS else self._along
        found = [place for record in self._records(image) for place in label(record, self.in_pixels(record, shape))]
        places = list(dict.fromkeys(place for place in found if not isinstance(place, str)))
        chosen = np.linspace(0, len(places) - 1, min(len(places), TILES_A_SHAPE)).astype(int)
        return [places[i] for i in chosen] or found[-1:] or [OUTSIDE]

    def polygons_by_image(self) -> Iterator[tuple[ImageRecord, list[int]]]:
        """The rows of the polygons that may lie on each."""
        rows: dict[int | None, list[int]] = {}
        for row in np.flatnonzero(shapely.get_dimensions(self.shapes) == POLYGONS).tolist():
            if not isinstance(image := self.images[row], str):
                rows.setdefault(image.id if image else None, []).append(row)
        for number, own in rows.items():
            only = None if number is None else self.locator.workspace.record(number)
            yield from ((record, own) for record in self._records(only))

    def in_pixels(self, record: ImageRecord, shapes: Any) -> Any:
        if self.system == PIXEL:
            return shapes
        return shapely.transform(shapes, partial(record.image.georeference.ring_to_pixels, crs=self.crs))

    def _records(self, only: ImageRecord | None) -> list[ImageRecord]:
        return [only] if only and self.system == PIXEL else self.locator.placed(self.crs, only)

    def _along(self, record: ImageRecord, line: Any) -> Placed:
        if not np.isfinite(line.bounds).all():
            return []
        step = self.locator.workspace.tiling(record).size / STEPS_A_TILE
        line = shapely.MultiLineString(parts_of(shapely.clip_by_rect(line, *_frame(record).bounds), LINES))
        count = min(math.ceil(line.length / step), TILES_TRIED)
        points = shapely.line_interpolate_point(line, (np.arange(count) + 0.5) / max(count, 1) * line.length)
        return self.locator.in_pixels(record, *shapely.get_coordinates(points).T)

    def _within(self, record: ImageRecord, outline: Any) -> Placed:
        inside = valid_polygon(outline)
        if inside is None or (inside := inside & _frame(record)).area == 0:
            return []
        centres = [window.centre for window in self._covered_tiles(record, inside)]
        if not centres and not self.as_points:
            return [TOO_THIN]
        middles = shapely.get_coordinates(shapely.point_on_surface(parts_of(inside, POLYGONS)))
        return self.locator.in_pixels(record, *np.array(centres or middles).T)

    def _covered_tiles(self, record: ImageRecord, outline: Any) -> list[Window]:
        """A spread of the tiles that lie well inside each part of a polygon; failing that, of those half inside."""
        tiling, found = self.locator.workspace.tiling(record), list[Window]()
        parts = [part for part in shapely.get_parts(outline) if part.area > 0]
        for part in parts:
            left, top, right, bottom = (math.floor(side / tiling.size) for side in part.bounds)
            step = max(math.isqrt(int(part.area / tiling.size**2 / TILES_TRIED)), 1)
            cols, rows = (
                grid.ravel() for grid in np.meshgrid(np.arange(left, right + 1, step), np.arange(top, bottom + 1, step))
            )
            held = np.flatnonzero(shapely.contains_xy(part, (cols + 0.5) * tiling.size, (rows + 0.5) * tiling.size))
            tried = np.sort(np.random.default_rng(0).permutation(held)[: 4 * TILES_A_SHAPE])
            windows = [tiling.tile_pixels(int(cols[i]), int(rows[i])) for i in tried]
            boxes = [shapely.box(col, row, col + width, row + height) for col, row, width, height in windows]
            cover = np.array([(box & part).area / max(box.area, 1) for box in boxes])
            enough = WELL_INSIDE if (cover >= WELL_INSIDE).any() else HALF_INSIDE
            found += [window for window, share in zip(windows, cover, strict=True) if share >= enough]
        return found


def _frame(record: ImageRecord) -> Any:
    return shapely.box(0, 0, record.image.width, record.image.height)


def mixed_tiles(drawing: LabelShapes, names: list[str]) -> dict[Place, tuple[int, int]]:
    """For some tiles along each border, the rows of the polygon that covers most of it and of the second."""
    found: dict[Place, tuple[int, int]] = {}
    for record, rows in drawing.polygons_by_image():
        rows = [row for row in rows if names[row]]
        frame = shapely.box(0, 0, record.image.width, record.image.height)
        moved = drawing.in_pixels(record, drawing.shapes[rows])
        near = np.flatnonzero(shapely.intersects(shapely.envelope(moved), frame)).tolist()
        outlines = {rows[i]: outline for i in near if (outline := valid_polygon(moved[i])) is not None}
        within = np.array(list(outlines.values()), object) & frame
        found |= _on_image(drawing.locator, record, list(outlines), within, names)
    return found


def _on_image(
    locator: Locator, record: ImageRecord, rows: list[int], outlines: Array, names: list[str]
) -> dict[Place, tuple[int, int]]:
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
        found |= dict(mixed[i] for i in subsample(np.arange(len(mixed)), TILES_A_BORDER))
    return found
