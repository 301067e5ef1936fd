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

from egeria_al.core.errors import ArgumentError, InputError, warn
from egeria_al.core.names import name_key
from egeria_al.core.tiles import CLEARLY_SOME, NO_DATA, Array, TileWindow, Window
from egeria_al.features.describe import HALF_VALID
from egeria_al.imagery.discover import image_files
from egeria_al.imagery.georeferencing import read_georeference
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import is_lossy, open_raster
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.class_columns import UNLABELLED, parse_values
from egeria_al.store.label_log import Place
from egeria_al.store.labels import resolve_labels
from egeria_al.store.locate import records_named
from egeria_al.store.workspace import Workspace

# Compression and soft edges move a colour by up to this much, or a third of the way to the next.
SNAP = 60
# Flat areas of a colour that the table lacks, beyond this share, mean that the table is incomplete.
STRAY_SHARE = 0.0005
DOUBTFUL = 254
FAR = 2.0**60  # a larger number, such as the lowest float, marks no data and overflows when it is squared
# In a lossless file a flat area is meant as it is: a colour may be off by rounding, a number not at all.
ROUNDING = 8
FLAT_SIDE = 5
SHIFT_PIXELS = 4
READ_PIXELS = 2_000_000


# A tile with a second class counts as mixed only if the two together cover this much of it.
TWO_TOGETHER = 0.8


PURITY = 0.75  # the share of a tile that its class must cover
TILES_A_CLASS, MIXED_A_CLASS = 100, 25  # for each mask; the mixed are among them
BLOCK_TILES = 512
STRIP_ROWS = 1024
CHECKED_SIDE = 256


# For each way of turning a mask, whether its rows and its columns are reversed.
TURNS = {"upside down": (True, False), "mirrored": (False, True), "turned by 180 degrees": (True, True)}
COMPARED_TILES = 256
TILES_COMPARED = 20_000
FEWEST_TILES, FEWEST_LABELS = 30, 8
# A turn is suspected if it fits so many times as well as the mask does, and better by this much of a perfect fit.
TIMES_BETTER, BETTER_BY = 1.5, 0.1


@dataclass(frozen=True, eq=False)
class Mask:
    """`codes` gives a class code, or `NO_DATA`, for each grey value or colour that is written as text."""

    path: Path
    codes: dict[str, int]

    def check(self, image: Image) -> None:
        with open_raster(self.path) as dataset:
            if (dataset.width, dataset.height) != (image.width, image.height):
                raise InputError(
                    f"{self.path}: is {dataset.width} x {dataset.height} pixels, but {image.path.name} is "
                    f"{image.width} x {image.height}. Export the mask at the image's size."
                )
            georeference = read_georeference(self.path, dataset, None, None)[0]
        if georeference.on_earth and image.georeference.on_earth:
            corners = np.array([[0, image.width, 0], [0, 0, image.height]])
            on_image = image.georeference.to_pixels(*georeference.to_map(*corners), georeference.crs)
            if not np.abs(on_image - corners).max() <= SHIFT_PIXELS:
                raise InputError(
                    f"{self.path}: covers other ground than {image.path.name}. Check that they belong together, "
                    "and warp the mask onto the image's grid (rio warp MASK OUT --like IMAGE)."
                )

    def read(self, window: Window) -> Array:
        """A class code for each pixel; `NO_DATA` where there is none or it is doubtful."""
        with open_raster(self.path) as dataset:
            codes, _ = self._decode(dataset, window)
        return np.where(codes == DOUBTFUL, np.uint8(NO_DATA), codes)

    def tile_classes(self, bounds: Window, size: int, purity: float) -> tuple[Array, Array]:
        """For each tile, the class that covers at least `purity` of it, or the two of a mixed one; else `NO_DATA`."""
        grid, strays = bounds.covering(size), Counter[str]()
        classes, seconds = np.full((2, grid.height, grid.width), NO_DATA, np.uint8)
        count = max(set(self.codes.values()) - {NO_DATA}, default=0) + 2  # so that there is a second
        with open_raster(self.path) as dataset:
            for strip in bounds.split(bounds.width, max(READ_PIXELS // bounds.width // size, 1) * size):
                codes, values = self._decode(dataset, strip)
                strays.update(self._strays(dataset, codes, values))
                pixels, part = _per_tile(np.ones(codes.shape, bool), size), strip.covering(size).slices
                shares = np.array([_per_tile(codes == code, size) / pixels for code in range(count)])
                main, seconds[part] = mixed_classes(shares)
                classes[part] = np.where((shares.max(axis=0) >= purity) | (seconds[part] != NO_DATA), main, NO_DATA)
        if strays.total() > STRAY_SHARE * bounds.width * bounds.height:
            found = ", ".join(value for value, _ in strays.most_common(6))
            hint = "" if self.codes else ", or `values='codes'` if they number the project's classes from 0"
            raise InputError(
                f"{self.path}: say what these values mean: {found}. List every value, as "
                f"`values='{strays.most_common(1)[0][0]}=CLASS,...'` ('skip' leaves one unlabelled){hint}."
            )
        return classes, seconds

    def _strays(self, dataset: Any, codes: Array, values: Array) -> dict[str, int]:
        """About how many pixels lie in flat areas of each value that the table lacks."""
        is_stray = codes == DOUBTFUL
        if is_stray.any():
            is_stray = minimum_filter(is_stray, FLAT_SIDE)
        if not is_lossy(dataset):
            is_inexact = (self._snap(values, ROUNDING if self._has_colours else 0) == DOUBTFUL) & (codes != NO_DATA)
            if is_inexact.any():
                box = (1, FLAT_SIDE, FLAT_SIDE)
                is_stray |= is_inexact & (minimum_filter(values, box) == maximum_filter(values, box)).all(axis=0)
        step = 1 + int(is_stray.sum()) // 5000
        found, counts = np.unique(values[:, is_stray][:, ::step].T, axis=0, return_counts=True)
        return {_written(value): int(count) * step for value, count in zip(found, counts, strict=True)}

    @property
    def _has_colours(self) -> bool:
        return any(key.startswith("#") for key in self.codes)

    def _decode(self, dataset: Any, window: Window) -> tuple[Array, Array]:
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
        codes = self._snap(values, SNAP)
        codes[is_blank] = NO_DATA
        if dataset.count in (2, 4):
            codes[planes[-1] == 0] = NO_DATA
        return codes, values

    def _is_blank(self, dataset: Any, planes: Array) -> Array:
        """Where there is no number, or the file's nodata value, unless the table makes that a class."""
        is_blank = ~(abs(planes[0]) < FAR)
        if dataset.nodata is not None:
            listed = {self._target(key) for key, code in self.codes.items() if code != NO_DATA}
            is_index = dataset.colorinterp[0] == ColorInterp.palette and self._has_colours
            colour = dataset.colormap(1).get(int(dataset.nodata), ())[:3] if is_index else (dataset.nodata,) * 3
            if colour not in listed:
                is_blank |= (planes[:3] == dataset.nodata).all(axis=0)
        return np.asarray(is_blank)

    def _snap(self, values: Array, furthest: float) -> Array:
        if len(values) == 1 and values.dtype == np.uint8:
            return np.asarray(self._snap(np.arange(256).reshape(1, 1, 256), furthest)[0][values[0]])
        targets = np.reshape([self._target(key) for key in self.codes], (-1, 3))
        targets = targets.clip(-FAR, FAR).astype(np.float32)
        codes = np.full(values.shape[1:], DOUBTFUL, np.uint8)
        gaps = np.linalg.norm(targets[:, None] - targets, axis=2)
        for target, code, row in zip(targets, self.codes.values(), gaps, strict=True):
            gap = row[row > 0].min(initial=np.inf)
            # Neighbouring numbers are class codes, not shades, and must match exactly.
            reach = max(min(furthest, gap / 3), 0.5) if 30 < gap < np.inf or (gap > 30 and self._has_colours) else 0.5
            codes[((values.astype(np.float32) - target[:, None, None]) ** 2).sum(axis=0) <= reach**2] = code
        return codes

    def _target(self, key: str) -> tuple[float, ...]:
        try:
            return ImageColor.getrgb(key)[:3] if key.startswith("#") else (float(key),) * 3
        except ValueError:
            raise ArgumentError(
                f"{self.path}: {key!r} in `values=` is neither a number nor a colour like #00ff00."
            ) from None


def mixed_classes(shares: Array) -> tuple[Array, Array]:
    """From each class's share of tiles, along the first axis: their main classes, and their second or `NO_DATA`."""
    order = np.argsort(-shares, axis=0, kind="stable")[:2]
    most, second = np.take_along_axis(shares, order, axis=0)
    return order[0], np.where((second >= CLEARLY_SOME) & (most + second >= TWO_TOGETHER), order[1], NO_DATA)


def _written(value: Array) -> str:
    return f"{value[0]:g}" if len(set(value.tolist())) == 1 else "#" + "".join(f"{int(level):02x}" for level in value)


def _per_tile(mask: Array, size: int) -> Array:
    rows = np.add.reduceat(mask, np.arange(0, mask.shape[0], size), axis=0, dtype=np.int32)
    return np.asarray(np.add.reduceat(rows, np.arange(0, mask.shape[1], size), axis=1))


def find_masks(
    workspace: Workspace, path: Path, image: ImageRecord | None
) -> Iterator[tuple[Path, ImageRecord | None]]:
    """Each mask, with the image that it is named after."""
    if image and not path.is_dir():
        yield path, image
        return
    for file in image_files(path) if path.is_dir() else [path]:
        stem = file.stem.removesuffix("_mask").removesuffix("-mask")
        matches = records_named(workspace, file.stem) or records_named(workspace, stem)
        if len(matches) > 1:
            both = " and ".join(str(record.image.path) for record in matches[:2])
            raise InputError(f"{file}: its name fits {both}. Import it by itself, with `image=`.")
        yield file, matches[0] if matches else None


def sample_mask(
    workspace: Workspace, file: Path, record: ImageRecord, values: dict[str, str]
) -> Iterator[tuple[str, str, Place]]:
    """Some clear, surveyed tiles of each class that `values` names, and some mixed ones with their second class."""
    names = [name for name in dict.fromkeys(values.values()) if name_key(name) not in UNLABELLED]
    mask = Mask(file, {value: names.index(name) if name in names else NO_DATA for value, name in values.items()})
    mask.check(record.image)
    cache = workspace.cache(record)
    tiling = cache.tiling
    classes, seconds = mask.tile_classes(record.image.bounds, tiling.size, PURITY)
    check_orientation(workspace, mask, record, classes, names)
    for block in tiling.grid.split(BLOCK_TILES, BLOCK_TILES):
        classes[block.slices][cache.read(block, with_colours=False).valid_fraction <= HALF_VALID] = NO_DATA
    for code, name in enumerate(names):
        clear, mixed = (np.flatnonzero((classes == code) & kind) for kind in (seconds == NO_DATA, seconds != NO_DATA))
        rng = np.random.default_rng(0)
        mixed = rng.permutation(mixed)[: max(TILES_A_CLASS - len(clear), MIXED_A_CLASS)]
        for tile in (*rng.permutation(clear)[: TILES_A_CLASS - len(mixed)], *mixed):
            row, col = divmod(int(tile), tiling.grid.width)
            also = "" if seconds[row, col] == NO_DATA else names[seconds[row, col]]
            yield name, also, (record.id, tiling.tile_pixels(col, row))


def read_masks(workspace: Workspace, folder: Path, values: str) -> dict[Path, Array]:
    """See `Project.read_masks`."""
    if not folder.exists():
        raise InputError(f"{folder}: no such folder of masks. Check the name.")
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
    """`classes` has a place in `names` for each tile. A mask of even stripes fits the image both ways, not labels."""
    turned = {turn: _turned(workspace, record, classes, *reversals) for turn, reversals in TURNS.items()}
    rows, cols, looks = _some_tiles(workspace, record)
    fits = {turn: _explained(looks, own[rows, cols]) for turn, own in turned.items()}
    if _warn(mask.path, record.image.path.name, _explained(looks, classes[rows, cols]), fits):
        return
    codes = [workspace.classes.find(name) for name in names]
    labels = {
        (row, col): codes.index(answer.code)
        for (image, col, row), answer in resolve_labels(workspace).answers.items()
        if image == record.id and answer.code is not None and answer.code in codes
    }
    fits = {turn: _agreement(labels, own) for turn, own in turned.items()}
    _warn(mask.path, "the project's labels", _agreement(labels, classes), fits)


def _warn(path: Path, evidence: str, as_it_is: float | None, fits: dict[str, float | None]) -> bool:
    best = max(fits, key=lambda turn: fits[turn] or 0)
    if as_it_is is None or (fits[best] or 0) < max(as_it_is * TIMES_BETTER, as_it_is + BETTER_BY):
        return False
    warn(
        f"{path}: seems to be {best}, since it fits {evidence} much better the other way round. Compare the two. "
        "If it is, take this import back with `Project.undo`, turn the mask, and import it again."
    )
    return True


def _turned(workspace: Workspace, record: ImageRecord, classes: Array, *reversals: bool) -> Array:
    """The last row and column of tiles may be narrower, so the tiles are not simply reversed."""
    size = workspace.tiling(record).size
    places = []
    for count, pixels, is_reversed in zip(classes.shape, record.image.bounds[:1:-1], reversals, strict=True):
        own = np.arange(count)
        places.append(((pixels - (own + 0.5) * size) // size).clip(0).astype(int) if is_reversed else own)
    return np.asarray(classes[np.ix_(*places)])


def _some_tiles(workspace: Workspace, record: ImageRecord) -> tuple[Array, Array, Array]:
    """The rows, columns and features of surveyed tiles from all over the image."""
    cache = workspace.cache(record)
    grid = cache.tiling.grid
    share, rng = TILES_COMPARED / (grid.width * grid.height), np.random.default_rng(0)
    found = []
    for block in grid.split(COMPARED_TILES, COMPARED_TILES):
        tiles = cache.read(TileWindow(*block), with_colours=False)
        rows, cols = np.nonzero((tiles.valid_fraction > 0) & (rng.random(tiles.valid_fraction.shape) < share))
        found.append((rows + block.row_off, cols + block.col_off, tiles.own[:, rows, cols].T))
    rows, cols, looks = map(np.concatenate, zip(*found, strict=True))
    return rows, cols, looks


def _explained(looks: Array, classes: Array) -> float | None:
    """The share of the features' variance that lies between classes; None if too little is labelled to tell."""
    is_labelled = classes != NO_DATA
    looks, classes = looks[is_labelled].astype(float), classes[is_labelled]
    present = np.unique(classes)
    if len(classes) < FEWEST_TILES or len(present) < 2:
        return None
    looks = (looks - looks.mean(axis=0)) / np.maximum(looks.std(axis=0), 1)
    between = sum(np.mean(classes == code) * looks[classes == code].mean(axis=0) ** 2 for code in present)
    return float(np.mean(between))


def _agreement(labels: dict[tuple[int, int], int], classes: Array) -> float | None:
    agrees = [classes[tile] == code for tile, code in labels.items() if classes[tile] != NO_DATA]
    return float(np.mean(agrees)) if len(agrees) >= FEWEST_LABELS else None
