"""Reading labels from mask images."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from PIL import ImageColor
from rasterio.enums import ColorInterp
from scipy.ndimage import maximum_filter, minimum_filter

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.files import missing_file
from egeria_al.core.names import name_key
from egeria_al.core.tiles import NO_DATA, SECOND_CLASS_SHARE, Array, TileWindow, Window
from egeria_al.features.describe import HALF_VALID
from egeria_al.imagery.georeferencing import read_georeference
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import is_lossy, open_raster
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.class_columns import UNLABELLED, parse_values
from egeria_al.store.label_log import Place
from egeria_al.store.labels import resolve_labels
from egeria_al.store.locate import records_named
from egeria_al.store.mask_exports import mask_files
from egeria_al.store.workspace import Workspace

# Compression and soft edges change colours. So a pixel matches a listed colour up to this distance in RGB,
# but never beyond a third of the distance to the nearest other listed colour.
COLOUR_TOLERANCE = 60
# The table of values is incomplete if flat areas of unlisted values cover more than this share of a mask.
MOST_UNLISTED_SHARE = 0.0005
UNMATCHED = 254  # the code of a pixel that matches no listed value
HUGE_VALUE = 2.0**60  # a larger number, such as the lowest float, marks no data and overflows when it is squared
# In a lossless file, a flat area has the value that was intended. A colour may differ from the listed one by this
# much, through rounding. A number must match exactly.
LOSSLESS_TOLERANCE = 8
FLAT_SIDE = 5  # the side of the smallest square that counts as a flat area, in pixels
SHIFT_PIXELS = 4  # how far the corners of a georeferenced mask may lie from those of its image
READ_PIXELS = 2_000_000  # about how many pixels are read at a time

# A tile with a second class counts as mixed only if the two together cover this much of it.
LEAST_MIXED_COVER = 0.8

# A mask holds scribbles if less than the first share of it is labelled. A class is drawn in strokes if it fills less
# than the second share of the tiles that it crosses.
SPARSE, THIN = 0.5, 0.25
PURITY = 0.75  # the share of a tile that its class must cover
TILES_PER_CLASS, MIXED_PER_CLASS = 100, 25  # labels from each mask; the first includes the second
BLOCK_TILES = 512
STRIP_ROWS = 1024
CHECKED_SIDE = 256

# For each way in which a mask may be flipped: whether its rows and its columns are reversed.
FLIPS = {"upside down": (True, False), "mirrored": (False, True), "turned by 180 degrees": (True, True)}
SAMPLE_BLOCK_SIDE = 256  # the side of the blocks that are read to check the orientation, in tiles
SAMPLED_TILES = 20_000  # about how many tiles that check uses
FEWEST_TILES, FEWEST_LABELS = 30, 8
# A mask is suspect if, when flipped, its fit (from 0 to 1) is this many times as high and also higher by this much.
TIMES_BETTER, BETTER_BY = 1.5, 0.1


@dataclass(frozen=True, eq=False)
class Mask:
    """A raster that gives the class of each pixel of an image, by grey value or by colour.

    `codes` gives a class code, or `NO_DATA`, for each listed value. Its keys are texts such as "255" or "#00ff00".
    """

    path: Path
    codes: dict[str, int]

    def check(self, image: Image) -> None:
        """Raise if the mask has another size than the image, or is georeferenced to other ground."""
        with open_raster(self.path) as dataset:
            if (dataset.width, dataset.height) != (image.width, image.height):
                raise InputError(
                    f"{self.path}: is {dataset.width} x {dataset.height} pixels, but {image.path.name} is "
                    f"{image.width} x {image.height}. Export the mask at the image's size."
                )
            georeference = read_georeference(self.path, dataset, None, None)[0]
        if georeference.on_earth and image.georeference.on_earth:
            corners = np.array([[0, image.width, 0], [0, 0, image.height]])
            grids = image.georeference.as_filed, image.georeference.without_drift  # of the file, and of its maps
            if not any(
                np.abs(grid.from_grid(georeference, *corners) - corners).max() <= SHIFT_PIXELS for grid in grids
            ):
                raise InputError(
                    f"{self.path}: covers other ground than {image.path.name}. Check that they belong together, "
                    "and warp the mask onto the image's grid (rio warp MASK OUT --like IMAGE)."
                )

    def read(self, window: Window) -> Array:
        """Read the class code of each pixel in a window. A blank pixel or an unlisted value gives `NO_DATA`."""
        with open_raster(self.path) as dataset:
            codes, _ = self._decode(dataset, window)
        return np.where(codes == UNMATCHED, np.uint8(NO_DATA), codes)

    def tile_classes(
        self, bounds: Window, size: int, purity: float, takes_strokes: bool = False
    ) -> tuple[Array, Array]:
        """Return two grids: the main class and the second class of each tile, with `NO_DATA` for none.

        A tile has a main class if that class covers at least `purity` of it, or if the tile is mixed. Only a mixed tile
        has a second class. With `takes_strokes`, a thin stroke through a tile's middle gives it a class too. Raise if
        too much of the mask has values that `codes` does not list.
        """
        grid, unlisted = bounds.covering(size), Counter[str]()
        classes, seconds, crossed = np.full((3, grid.height, grid.width), NO_DATA, np.uint8)
        count = max(set(self.codes.values()) - {NO_DATA}, default=0) + 2  # at least two, for `mixed_classes`
        labelled = 0
        with open_raster(self.path) as dataset:
            for strip in bounds.split(bounds.width, max(READ_PIXELS // bounds.width // size, 1) * size):
                codes, values = self._decode(dataset, strip)
                unlisted.update(self._count_unlisted(dataset, codes, values))
                pixels, part = _count_per_tile(np.ones(codes.shape, bool), size), strip.covering(size).slices
                shares = np.array([_count_per_tile(codes == code, size) / pixels for code in range(count)])
                main, seconds[part] = mixed_classes(shares)
                classes[part] = np.where((shares.max(axis=0) >= purity) | (seconds[part] != NO_DATA), main, NO_DATA)
                labelled += int(np.count_nonzero(codes < UNMATCHED))
                is_alone = np.count_nonzero(shares, axis=0) == 1
                crossed[part] = np.where(is_alone & _reaches_middle(codes < UNMATCHED, size), main, NO_DATA)
        if takes_strokes and labelled < SPARSE * bounds.width * bounds.height:
            if len(set(self.codes.values()) - {NO_DATA}) > 1:
                del unlisted["0"]  # as napari and ilastik leave what was not painted
            for code in range(count):
                if np.sum(classes == code) < THIN * np.sum(crossed == code):
                    classes[crossed == code] = code
        if unlisted.total() > MOST_UNLISTED_SHARE * bounds.width * bounds.height:
            found = ", ".join(value for value, _ in unlisted.most_common(6))
            hint = "" if self.codes else ", or `values='codes'` if they number the project's classes from 0"
            raise InputError(
                f"{self.path}: say what these values mean: {found}. List every value, as "
                f"`values='{unlisted.most_common(1)[0][0]}=CLASS,...'` ('skip' leaves one unlabelled){hint}."
            )
        return classes, seconds

    def _count_unlisted(self, dataset: Any, codes: Array, values: Array) -> dict[str, int]:
        """Estimate, for each value that `codes` does not list, how many pixels lie in flat areas of that value."""
        is_unlisted = codes == UNMATCHED
        if is_unlisted.any():
            is_unlisted = minimum_filter(is_unlisted, FLAT_SIDE)
        if not is_lossy(dataset):
            is_inexact = (self._match_values(values, LOSSLESS_TOLERANCE if self._has_colours else 0) == UNMATCHED) & (
                codes != NO_DATA
            )
            if is_inexact.any():
                box = (1, FLAT_SIDE, FLAT_SIDE)
                is_unlisted |= is_inexact & (minimum_filter(values, box) == maximum_filter(values, box)).all(axis=0)
        step = 1 + int(is_unlisted.sum()) // 5000
        found, counts = np.unique(values[:, is_unlisted][:, ::step].T, axis=0, return_counts=True)
        return {_format_value(value): int(count) * step for value, count in zip(found, counts, strict=True)}

    @property
    def _has_colours(self) -> bool:
        """Whether any listed value is a colour and not a number."""
        return any(key.startswith("#") for key in self.codes)

    def _decode(self, dataset: Any, window: Window) -> tuple[Array, Array]:
        """Read a window, and return its class codes and its values, which are shaped (1 or 3, rows, columns).

        A blank or transparent pixel gets the code `NO_DATA`, and an unlisted value gets `UNMATCHED`.
        """
        planes = dataset.read(window=rasterio.windows.Window(*window))
        if dataset.colorinterp[0] == ColorInterp.palette and self._has_colours:
            palette = np.zeros((3, 256), np.uint8)
            for index, colour in dataset.colormap(1).items():
                palette[:, index % 256] = colour[:3]
            values = palette[:, planes[0]]
        else:
            values = planes[:3] if len(planes) >= 3 else planes[:1]
        is_blank = self._is_blank(dataset, planes)
        if values.dtype.kind == "f":
            values = np.where(is_blank, 0, values)
        codes = self._match_values(values, COLOUR_TOLERANCE)
        codes[is_blank] = NO_DATA
        if dataset.count in (2, 4):
            codes[planes[-1] == 0] = NO_DATA
        return codes, values

    def _is_blank(self, dataset: Any, planes: Array) -> Array:
        """Find the pixels that hold no usable number, or the file's nodata value unless that is listed as a class."""
        is_blank = ~(abs(planes[0]) < HUGE_VALUE)
        if dataset.nodata is not None:
            listed = {self._parse_value(key) for key, code in self.codes.items() if code != NO_DATA}
            is_index = dataset.colorinterp[0] == ColorInterp.palette and self._has_colours
            colour = dataset.colormap(1).get(int(dataset.nodata), ())[:3] if is_index else (dataset.nodata,) * 3
            if colour not in listed:
                is_blank |= (planes[:3] == dataset.nodata).all(axis=0)
        return np.asarray(is_blank)

    def _match_values(self, values: Array, tolerance: float) -> Array:
        """Return the code of the listed value that each pixel matches within `tolerance`, or else `UNMATCHED`."""
        if len(values) == 1 and values.dtype == np.uint8:
            return np.asarray(self._match_values(np.arange(256).reshape(1, 1, 256), tolerance)[0][values[0]])
        targets = np.reshape([self._parse_value(key) for key in self.codes], (-1, 3))
        targets = targets.clip(-HUGE_VALUE, HUGE_VALUE).astype(np.float32)
        codes = np.full(values.shape[1:], UNMATCHED, np.uint8)
        gaps = np.linalg.norm(targets[:, None] - targets, axis=2)
        for target, code, row in zip(targets, self.codes.values(), gaps, strict=True):
            gap = row[row > 0].min(initial=np.inf)
            # Neighbouring numbers are class codes, not shades, and must match exactly.
            reach = max(min(tolerance, gap / 3), 0.5) if 30 < gap < np.inf or (gap > 30 and self._has_colours) else 0.5
            codes[((values.astype(np.float32) - target[:, None, None]) ** 2).sum(axis=0) <= reach**2] = code
        return codes

    def _parse_value(self, key: str) -> tuple[float, ...]:
        """Parse a listed value into red, green and blue. A number is repeated three times."""
        try:
            return ImageColor.getrgb(key)[:3] if key.startswith("#") else (float(key),) * 3
        except ValueError:
            raise ArgumentError(
                f"{self.path}: {key!r} in `values=` is neither a number nor a colour like #00ff00."
            ) from None


def find_masks(
    workspace: Workspace, path: Path, image: ImageRecord | None
) -> Iterator[tuple[Path, ImageRecord | None]]:
    """Yield each mask file at `path`, with the image that it is named after, or None if there is no such image.

    If `path` is one file and `image` is given, the mask belongs to that image, whatever its name.
    """
    if image and not path.is_dir():
        yield path, image
        return
    for file in mask_files(path) if path.is_dir() else [path]:
        stem = file.stem.removesuffix("_mask").removesuffix("-mask")
        matches = records_named(workspace, file.stem) or records_named(workspace, stem)
        if len(matches) > 1:
            both = " and ".join(str(record.image.path) for record in matches[:2])
            raise InputError(f"{file}: its name fits {both}. Import it by itself, with `image=`.")
        yield file, matches[0] if matches else None


def sample_mask(
    workspace: Workspace, file: Path, record: ImageRecord, values: dict[str, str], is_aligned: bool
) -> Iterator[tuple[str, str, Place]]:
    """Yield a random sample of a mask's surveyed tiles as (class name, second class name, place).

    Each class in `values` gets up to `TILES_PER_CLASS` tiles, some of them mixed. The second name is empty for a tile
    that is not mixed. Unless the user has said that it `is_aligned`, a mask that seems flipped is refused.
    """
    names = [name for name in dict.fromkeys(values.values()) if name_key(name) not in UNLABELLED]
    mask = Mask(file, {value: names.index(name) if name in names else NO_DATA for value, name in values.items()})
    mask.check(record.image)
    cache = workspace.cache(record)
    tiling = cache.tiling
    classes, seconds = mask.tile_classes(record.image.bounds, tiling.size, PURITY, takes_strokes=True)
    if not is_aligned:
        check_orientation(workspace, mask, record, classes, names)
    for block in tiling.grid.split(BLOCK_TILES, BLOCK_TILES):
        classes[block.slices][cache.read(block, with_colours=False).valid_fraction <= HALF_VALID] = NO_DATA
    for code, name in enumerate(names):
        clear, mixed = (np.flatnonzero((classes == code) & kind) for kind in (seconds == NO_DATA, seconds != NO_DATA))
        rng = np.random.default_rng(0)
        mixed = rng.permutation(mixed)[: max(TILES_PER_CLASS - len(clear), MIXED_PER_CLASS)]
        for tile in (*rng.permutation(clear)[: TILES_PER_CLASS - len(mixed)], *mixed):
            row, col = divmod(int(tile), tiling.grid.width)
            also = "" if seconds[row, col] == NO_DATA else names[seconds[row, col]]
            yield name, also, (record.id, tiling.tile_pixels(col, row))


def read_masks(workspace: Workspace, folder: Path, values: str) -> dict[Path, Array]:
    """Read the mask of every image in the project as an array of class codes. See `Project.read_masks`."""
    if not folder.exists():
        raise missing_file(folder, "folder of masks", "Check the name")
    classes = workspace.classes
    codes = {
        value: NO_DATA if name_key(name) in UNLABELLED else classes.code(name)
        for value, name in parse_values(values, list(classes.names)).items()
    }
    masks = {}
    for file, record in find_masks(workspace, folder, None):
        if record:
            mask = Mask(file, codes)
            bounds = record.image.bounds
            mask.check(record.image)
            mask.tile_classes(bounds, CHECKED_SIDE, 1)  # refuses values that the table lacks
            masks[record.image.path] = np.vstack([mask.read(strip) for strip in bounds.split(bounds.width, STRIP_ROWS)])
    for path in (record.image.path for record in workspace.records()):
        if path not in masks:
            raise InputError(f"{path}: has no mask. Put {path.stem}.png in {folder}.")
    return masks


def check_orientation(workspace: Workspace, mask: Mask, record: ImageRecord, classes: Array, names: list[str]) -> None:
    """Raise `InputError` if a mask seems to be flipped or rotated by 180 degrees relative to its image.

    `classes` holds an index into `names` for each tile. The mask is compared with the image's features and then with
    the project's labels, because a mask of even stripes fits the features both ways round.
    """
    flipped = {flip: _flip_classes(workspace, record, classes, *reversals) for flip, reversals in FLIPS.items()}
    rows, cols, features = _sample_tiles(workspace, record)
    fits = {flip: _explained_variance(features, grid[rows, cols]) for flip, grid in flipped.items()}
    _refuse_flipped(mask.path, record.image.path.name, _explained_variance(features, classes[rows, cols]), fits)
    codes = [workspace.classes.find(name) for name in names]
    labels = {
        (row, col): codes.index(answer.code)
        for (image, col, row), answer in resolve_labels(workspace).answers.items()
        if image == record.id and answer.code is not None and answer.code in codes
    }
    fits = {flip: _agreement(labels, grid) for flip, grid in flipped.items()}
    _refuse_flipped(mask.path, "the project's labels", _agreement(labels, classes), fits)


def mixed_classes(shares: Array) -> tuple[Array, Array]:
    """Return the main and the second class of tiles, from each class's share of them along the first axis.

    The second class is `NO_DATA` unless it covers a clear part of the tile and the two classes together cover most of
    it.
    """
    order = np.argsort(-shares, axis=0, kind="stable")[:2]
    most, second = np.take_along_axis(shares, order, axis=0)
    return order[0], np.where((second >= SECOND_CLASS_SHARE) & (most + second >= LEAST_MIXED_COVER), order[1], NO_DATA)


def _format_value(value: Array) -> str:
    """Format a pixel's value as a user would list it: a number for grey, and otherwise a colour such as #00ff00."""
    return f"{value[0]:g}" if len(set(value.tolist())) == 1 else "#" + "".join(f"{int(level):02x}" for level in value)


def _count_per_tile(mask: Array, size: int) -> Array:
    """Count the true pixels in each tile of `size` pixels."""
    rows = np.add.reduceat(mask, np.arange(0, mask.shape[0], size), axis=0, dtype=np.int32)
    return np.asarray(np.add.reduceat(rows, np.arange(0, mask.shape[1], size), axis=1))


def _reaches_middle(is_labelled: Array, size: int) -> Array:
    """Tell for each tile whether the middle half of its width and height has a labelled pixel."""
    rows, cols = (abs(np.arange(side) % size - (size - 1) / 2) < size / 4 for side in is_labelled.shape)
    return _count_per_tile(is_labelled & rows[:, None] & cols, size) > 0


def _refuse_flipped(path: Path, evidence: str, unflipped_fit: float | None, fits: dict[str, float | None]) -> None:
    """Raise `InputError` if a flipped mask fits the `evidence` much better than the mask itself."""
    best = max(fits, key=lambda flip: fits[flip] or 0)
    if unflipped_fit is not None and (fits[best] or 0) >= max(unflipped_fit * TIMES_BETTER, unflipped_fit + BETTER_BY):
        raise InputError(
            f"{path}: seems to be {best}, since it fits {evidence} much better the other way round. Compare the two, "
            "and turn the mask. If it is right as it is, give `aligned=True`."
        )


def _flip_classes(workspace: Workspace, record: ImageRecord, classes: Array, *reversals: bool) -> Array:
    """Flip a grid of tile classes as if the mask's pixels were flipped. `reversals` is for rows, then columns.

    The grid cannot simply be reversed, because its last row and column of tiles may be narrower than the others.
    """
    size = workspace.tiling(record).size
    indexes = []
    for count, pixels, is_reversed in zip(classes.shape, record.image.bounds[:1:-1], reversals, strict=True):
        unflipped = np.arange(count)
        indexes.append(((pixels - (unflipped + 0.5) * size) // size).clip(0).astype(int) if is_reversed else unflipped)
    return np.asarray(classes[np.ix_(*indexes)])


def _sample_tiles(workspace: Workspace, record: ImageRecord) -> tuple[Array, Array, Array]:
    """Return the rows, columns and features of a random sample of an image's surveyed tiles."""
    cache = workspace.cache(record)
    grid = cache.tiling.grid
    share, rng = SAMPLED_TILES / (grid.width * grid.height), np.random.default_rng(0)
    found = []
    for block in grid.split(SAMPLE_BLOCK_SIDE, SAMPLE_BLOCK_SIDE):
        tiles = cache.read(TileWindow(*block), with_colours=False)
        rows, cols = np.nonzero((tiles.valid_fraction > 0) & (rng.random(tiles.valid_fraction.shape) < share))
        found.append((rows + block.row_off, cols + block.col_off, tiles.own[:, rows, cols].T))
    rows, cols, features = map(np.concatenate, zip(*found, strict=True))
    return rows, cols, features


def _explained_variance(features: Array, classes: Array) -> float | None:
    """Return the share of the features' variance that lies between classes. None if too little is labelled."""
    is_labelled = classes != NO_DATA
    features, classes = features[is_labelled].astype(float), classes[is_labelled]
    present = np.unique(classes)
    if len(classes) < FEWEST_TILES or len(present) < 2:
        return None
    features = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1)
    between = sum(np.mean(classes == code) * features[classes == code].mean(axis=0) ** 2 for code in present)
    return float(np.mean(between))


def _agreement(labels: dict[tuple[int, int], int], classes: Array) -> float | None:
    """Return the share of the labels that agree with the mask's classes. None if too few can be compared."""
    agrees = [classes[tile] == code for tile, code in labels.items() if classes[tile] != NO_DATA]
    return float(np.mean(agrees)) if len(agrees) >= FEWEST_LABELS else None
