"""Finding the tiles of a project that the rows of a label file refer to."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import shapely

from egeria_al.core.errors import InputError
from egeria_al.core.names import counted
from egeria_al.core.tiles import Array, Window
from egeria_al.geo import headings
from egeria_al.geo.antimeridian import ANTIMERIDIAN_JUMP, FULL_CIRCLE, join_across_antimeridian
from egeria_al.geo.georeference import LONLAT, parse_crs
from egeria_al.geo.layers import require_crs
from egeria_al.geo.readers import Records
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.class_columns import IMAGE, NO_POSITION, WINDOW
from egeria_al.store.label_log import Place
from egeria_al.store.locate import OUTSIDE, UNSURVEYED, Locator, records_named, records_of_file, window_is_inside
from egeria_al.store.shapes import MAP, NO_SHAPE, PIXEL, LabelShapes, Placed

NO_IMAGE, OTHER_IMAGE = "on an image that is not in the project", "made on another image (its fingerprint differs)"
WHICH_IMAGE = "in pixels but without an image: add an image column or give `image=`"
SWAPS_TRIED = 50  # how many shapes are tested with x and y swapped, if none lies on the imagery
# If all boxes end before this pixel, they are fractions of the image's width and height, as YOLO writes them.
FRACTION_LIMIT = 2


@dataclass(frozen=True, eq=False)
class Placement:
    """Finds the tiles that each row of a label file labels.

    `crs` is a coordinate system, or "pixel" or "map" to say what the columns x and y hold. `image` is the image for the
    rows that name none.
    """

    locator: Locator
    source: Records
    image: ImageRecord | None
    crs: str | None
    as_points: bool = False

    def places(self) -> list[Placed]:
        """Return, for each row, a list of its tiles or of the reason why it has none."""
        exact = self._exported_windows()
        if self.label_shapes is not None:
            return self._place_shapes(self.label_shapes, exact)
        if None not in exact:
            return [[place] for place in exact if place]
        return [[known or place] for known, place in zip(exact, self._place_points(), strict=True)]

    def _exported_windows(self) -> list[Place | str | None]:
        """Return the exact place of each row that has an image and a window, as `export_labels` writes them.

        The image is found by its fingerprint if the row has one. A row gives None if it has no such place, and a reason
        if its image is another one or its window lies outside the image.
        """
        fingerprints, count = self.source.texts(["fingerprint"]), len(self.source.table.rows)
        if any(self.source.table.find([name]) is None for name in WINDOW):
            return [None] * count
        windows = np.column_stack([self.source.numbers([name]) for name in WINDOW])  # type: ignore[misc]
        by_content = {record.fingerprint: record for record in self.locator.workspace.records()}
        found: list[Place | str | None] = []
        for row, (named, sides) in enumerate(zip(self._image_finders(), windows, strict=True)):
            record = by_content.get(fingerprints[row], OTHER_IMAGE) if fingerprints and fingerprints[row] else named()
            if isinstance(record, str) or record is None or not np.isfinite(sides).all():
                found.append(record if record == OTHER_IMAGE else None)
                continue
            window = Window(*map(int, sides))
            found.append((record.id, window) if window_is_inside(window, record) else OUTSIDE)
        return found

    def _image_finders(self) -> list[Callable[[], ImageRecord | str | None]]:
        """Return, for each row, a function that finds the image which the row names.

        The function returns `NO_IMAGE` if the project lacks that image. If the row names no image, it returns
        `self.image`, which may be None.
        """

        @cache
        def find(name: str) -> ImageRecord | str | None:
            if not name:
                return self.image
            matches = records_named(self.locator.workspace, name)
            with suppress(OSError, ValueError):  # the path of an existing file means only that file
                if file := next(filter(Path.is_file, (self.source.table.path.parent / name, Path(name))), None):
                    matches = records_of_file(self.locator.workspace, file)
            if len(matches) > 1:
                both = " and ".join(str(record.image.path) for record in matches[:2])
                raise InputError(f"{self.source.table.path}: the image {name!r} fits {both}. Give more of its path.")
            return matches[0] if matches else NO_IMAGE

        return [partial(find, name) for name in self.source.texts(IMAGE) or [""] * len(self.source.table.rows)]

    def _place_points(self) -> Placed:
        """Find the coordinate columns of a table, and return the tile of each row or the reason why it has none."""
        source = self.source
        crs = self.crs
        path = source.table.path
        given_crs = None if crs in (None, PIXEL, MAP) else crs
        in_heading = None if crs else source.crs_in_heading
        if pair := source.degrees():
            return self._place_unless_swapped(*pair, given_crs or LONLAT)
        if pair := source.pair(headings.EASTING, headings.NORTHING):
            return self._place_unless_swapped(*pair, given_crs or in_heading or MAP)
        if pair := source.pair(headings.COLUMN, headings.ROW):
            return self._place_unless_swapped(*pair, PIXEL)
        if not (pair := source.pair(headings.X, headings.Y)):
            raise InputError(f"{path}: has no pair of coordinate columns. Use lon,lat or easting,northing or x,y.")
        return self._place_unless_swapped(*pair, crs or in_heading or self._detect_system(*pair))

    def _detect_system(self, x: Array, y: Array, otherwise: str = PIXEL) -> str:
        """Return the system (pixel, map or degrees) in which the most coordinates fall on the imagery.

        A tie goes to `otherwise`. Raise if the coordinates fit in several systems and give different tiles.
        """
        path = self.source.table.path
        by_system = {
            system: self._place_in_system(x, y, system) for system in dict.fromkeys((otherwise, PIXEL, MAP, LONLAT))
        }
        fitting = {system: places for system, places in by_system.items() if 2 * _count_hits(places) >= len(places)}
        if len({tuple(places) for places in fitting.values()}) > 1:
            raise InputError(
                f"{path}: x and y fit the imagery in several ways. Choose with `crs=`: {', '.join(fitting)}."
            )
        return max(
            by_system,
            key=lambda system: _count_hits(by_system[system]) + _count_hits(self._place_in_system(y, x, system)) / 2,
        )

    def _place_unless_swapped(self, x: Array, y: Array, system: str) -> Placed:
        """Return the tile of each position. Raise if they fit the imagery clearly better with x and y swapped."""
        places = self._place_in_system(x, y, system)
        if (hits := _count_hits(places)) < len(places):
            swapped = _count_hits(self._place_in_system(y, x, system))
            if swapped > hits and (2 * hits < swapped or swapped == np.isfinite(x + y).sum()):
                raise InputError(
                    f"{self.source.table.path}: the imagery holds {counted(swapped, 'point')} if the two "
                    f"coordinates are swapped, but only {hits} as they are written. "
                    "Swap the columns' names: x and longitude run across."
                )
        return places

    def _place_in_system(self, x: Array, y: Array, system: str) -> Placed:
        """Return the tile of each position in the given system, or the reason why it has none."""
        places: Placed = [NO_POSITION] * len(x)
        images, rows_of = self._image_finders(), dict[int | None, list[int]]()
        records = {record.id: record for record in self.locator.workspace.records()}
        for row in np.flatnonzero(np.isfinite(x + y)).tolist():
            # With map coordinates an unknown image name is ignored: it may be a photo taken from the boat.
            if not isinstance(record := images[row](), str) or system != PIXEL:
                rows_of.setdefault(record.id if isinstance(record, ImageRecord) else None, []).append(row)
            else:
                places[row] = record
        for number, rows in rows_of.items():
            only = None if number is None else records[number]
            if system != PIXEL:
                found = self.locator.on_map(x[rows], y[rows], None if system == MAP else system, only)
            elif only or len(self.locator.records) == 1:
                found = self.locator.in_pixels(only or self.locator.records[0], x[rows], y[rows])
            else:
                found = [WHICH_IMAGE] * len(rows)
            for row, place in zip(rows, found, strict=True):
                places[row] = place
        return places

    @cached_property
    def label_shapes(self) -> LabelShapes | None:
        """The file's shapes with their coordinate system, or None for a table that has only coordinate columns."""
        layer, path = self.source.layer, self.source.table.path
        if layer is None:
            return None
        system = self.crs or layer.crs
        if system is None and self.source.is_table:
            system = self._detect_system(*self._anchor_points(layer.shapes), self._guess_system_from_size(layer.shapes))
        if system == PIXEL:
            if self.source.is_sized and np.nanmax(shapely.bounds(layer.shapes), initial=0) < FRACTION_LIMIT:
                raise InputError(f"{path}: its boxes are in shares of the image. Give them in pixels.")
            images = [self._image_for_pixels(image()) for image in self._image_finders()]
            return LabelShapes.of(self.locator, layer.shapes, PIXEL, images, self.as_points)
        shapes = join_across_antimeridian(self.source.layer_in(None if system == MAP else system).shapes)
        return LabelShapes.of(self.locator, shapes, system, [self.image] * len(shapes), self.as_points)

    def _anchor_points(self, shapes: Array) -> tuple[Array, Array]:
        """Return the x and y of one point for each shape, which should lie on the imagery."""
        west, south, east, north = shapely.bounds(shapes).T
        if self.source.is_sized:  # the sizes may be in other units
            return west, south
        crosses = (west < 0) & (east > west + ANTIMERIDIAN_JUMP) & (east <= 180)
        return np.where(crosses, east, west / 2 + east / 2), south / 2 + north / 2

    def _guess_system_from_size(self, shapes: Array) -> str:
        """Guess the system of shapes (pixel, map or degrees) from the size of their coordinates alone.

        This decides for shapes that reach onto the imagery but have their anchor points outside it.
        """
        bounds = np.nan_to_num(shapely.bounds(shapes))
        if (
            not self.source.is_sized
            and (bounds[:, 2:] - bounds[:, :2] < 1).all()
            and (abs(bounds) <= FULL_CIRCLE).all()
        ):
            return LONLAT
        longest = max((max(record.image.bounds) for record in self.locator.records), default=0)
        return MAP if abs(bounds).max() > 2 * longest else PIXEL

    def _image_for_pixels(self, named: ImageRecord | str | None) -> ImageRecord | str:
        """Return the image that pixel coordinates refer to: the named one, the survey's only one, or a reason."""
        return named or (self.locator.records[0] if len(self.locator.records) == 1 else WHICH_IMAGE)

    def _place_shapes(self, label_shapes: LabelShapes, exact: list[Place | str | None]) -> list[Placed]:
        """Return the tiles of each shape, using the `exact` place where a row has one.

        Raise if the shapes fit the imagery only with x and y swapped.
        """
        path = self.source.table.path
        if None in exact:
            require_crs(path, label_shapes.system)
            self._require_images(label_shapes)
        tiles_by_row = [
            [self._follow_moved_point(label_shapes, known, row)] if known else label_shapes.places(row)
            for row, known in enumerate(exact)
        ]
        if None in exact and all(OUTSIDE in places or NO_SHAPE in places for places in tiles_by_row):
            shapes = shapely.transform(label_shapes.shapes[:SWAPS_TRIED], lambda xy: xy[:, ::-1])
            swapped = replace(label_shapes, shapes=shapes)
            if any(_count_hits(swapped.places(row)) for row in range(len(shapes))):
                raise InputError(
                    f"{path}: fits the imagery only with its coordinates swapped. Longitude must come first."
                )
        return tiles_by_row

    def _require_images(self, label_shapes: LabelShapes) -> None:
        """Raise if the shapes' coordinate system cannot be transformed to that of any image in the survey."""
        if label_shapes.system == PIXEL or self.locator.images_for_crs(label_shapes.crs, self.image):
            return
        path, gridded = self.source.table.path, self.locator.images_for_crs(None, self.image)
        if not gridded:
            raise InputError(f"{path}: no image of the survey is georeferenced. Use a CSV of pixels, or a mask.")
        systems = (label_shapes.crs, gridded[0].image.georeference.crs)
        theirs, own = (repr(parse_crs(crs).name) if crs else "none" for crs in systems)
        raise InputError(
            f"{path}: no transformation is known from its coordinate system ({theirs}) to the imagery's ({own}). "
            "If its numbers are the imagery's own, give `crs='map'`."
        )

    def _follow_moved_point(self, label_shapes: LabelShapes, known: Place | str, row: int) -> Place | str:
        """Return the exported place of a row, or its new tile if the point was moved off that place in a GIS."""
        shape = label_shapes.shapes[row]
        if isinstance(known, str) or shape is None or shape.geom_type != "Point" or shape.is_empty:
            return known
        record, window = self.locator.workspace.record(known[0]), known[1]
        if not (label_shapes.crs and record.image.georeference.on_earth):
            return known
        x, y = record.image.georeference.to_pixels(shape.x, shape.y, label_shapes.crs)
        is_inside = 0 <= x - window.col_off <= window.width and 0 <= y - window.row_off <= window.height
        return known if is_inside else label_shapes.places(row)[0]


def _count_hits(places: Placed) -> int:
    """Count the positions that lie within the bounds of an image, including those on unsurveyed pixels."""
    return sum(not isinstance(place, str) or place == UNSURVEYED for place in places)
