"""Detecting black or white fill that a file does not declare as no data.

Fill that joins the image's edge is a collar, and fill inside the image is a hole. Both must be told from dark water,
shadow and snow. The search counts pixels in the cells of a coarse grid. These counts, shaped (4, rows, cols), are: the
valid pixels (`seen`), those near the fill colour (`near`), those of them that have no hue (`neutral`), and those that
have the fill colour itself (`exact`).
"""

import base64
import math
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array, Window

# In levels out of 255: how far the fill itself may be from pure black or white, how far compression can move it, and
# how much its bands may differ from each other.
EXACT, NEAR, NEUTRAL = 1, 10, 3
# How far, in pixels, the fringe that compression smears can reach from pure fill.
FRINGE = 16
RINGING = 40  # levels
MOST_CELLS = 4_000_000
SMALLEST_PIXELS = 100
SMALLEST_HOLE = {"black": SMALLEST_PIXELS, "white": 400}  # pixels; glint is smaller
SMALLEST_ALONE = 200  # pixels, for a smeared hole in an image without a smeared collar


@dataclass(frozen=True)
class Collar:
    """A mask of black or white fill, for a collar or for holes.

    A pixel is fill if it is within `tolerance` levels (out of 255) of the colour, and lies in a marked cell of a coarse
    grid. `cell` is a cell's side in pixels, and `packed` holds the grid, compressed.
    """

    colour: str
    white: float
    tolerance: float
    cell: int
    columns: int
    packed: str
    band: str | None = None  # for a gap in this band alone

    def to_json(self) -> dict[str, object]:
        return ({"band": self.band} if self.band else {}) | {
            "colour": self.colour,
            "white": self.white,
            "tolerance": self.tolerance,
            "cell": self.cell,
            "columns": self.columns,
            "packed": self.packed,
        }

    @classmethod
    def of(
        cls, marked: Array, colour: str, white: float, tolerance: float, cell: int, band: str | None = None
    ) -> "Collar":
        """Build a `Collar` from a boolean grid of marked cells."""
        packed = base64.b64encode(zlib.compress(marked.tobytes())).decode()
        return cls(colour, white, tolerance, cell, marked.shape[1], packed, band)

    @cached_property
    def marked(self) -> Array:
        """The boolean grid of cells in which fill can lie."""
        return np.frombuffer(zlib.decompress(base64.b64decode(self.packed)), bool).reshape(-1, self.columns)

    def covers(self, pixels: Array, window: Window) -> Array | None:
        """Return a mask of the fill among a window's pixels, or None if the window touches no marked cell."""
        cells = window.covering(self.cell)
        marked = self.marked[cells.slices]
        if not marked.any():
            return None
        inside = marked.repeat(self.cell, 0).repeat(self.cell, 1)[window.relative_to(cells.scaled(self.cell)).slices]
        return np.asarray(inside & is_near(pixels, self.colour, self.white, self.tolerance))


class Fill(NamedTuple):
    """The fill of one colour that was found in an image: its collar and its holes."""

    collar: Collar | None  # joined to the edge
    holes: Collar | None
    fringe: list[Collar]  # what compression has smeared around the fill that the file declares


def is_near(pixels: Array, colour: str, white: float, levels: float) -> Array:
    """Return a mask of the pixels whose bands are all within `levels` (out of 255) of black or white.

    `pixels` is shaped (bands, height, width), and `white` is the value of full brightness.
    """
    step = (levels + 0.5) * white / 255
    if pixels.dtype.kind == "u":  # whole numbers compare several times faster
        step = math.floor(step)
        white = min(math.floor(white), np.iinfo(pixels.dtype).max)
    if colour == "white":
        return np.asarray(pixels.min(axis=0) >= white - step)
    return np.asarray((pixels if pixels.dtype.kind == "u" else abs(pixels)).max(axis=0) <= step)


def cell_size(bounds: Window) -> int:
    """Return the side in pixels of the search grid's cells: a power of two, at least 4, that keeps to `MOST_CELLS`."""
    return 1 << max(math.ceil(math.log2(bounds.width * bounds.height / MOST_CELLS) / 2), 2)


def could_be_fill(pixels: Array, valid: Array, colour: str, white: float) -> bool:
    """Tell whether a sample holds a patch of pure black or white, so that the whole image is worth searching."""
    exact = is_near(pixels, colour, white, EXACT) & valid
    return bool(np.count_nonzero(exact) >= 32 and (count_per_cell(exact, 4) >= 12).any())


def find_fill(
    blocks: Iterable[tuple[Window, Array, Array]],
    bounds: Window,
    colour: str,
    white: float,
    insist: bool,
    is_lossy: bool,
    is_declared: bool,
) -> Fill:
    """Search a whole image for a collar and holes of one colour.

    Each of `blocks` is a window that is aligned with the cell grid, with its pixels and its mask of valid pixels. With
    `insist`, everything near the colour that joins the edge is fill, whatever it looks like. `is_declared` says that
    the colour is the file's no-data value.
    """
    cell = cell_size(bounds)
    counts, declared = _count_cells(blocks, bounds, colour, white, is_declared)
    collar = _find_collar(counts, colour, white, cell, insist)
    holes = _find_holes(counts, colour, white, cell, collar, is_lossy)
    return Fill(collar, holes, _find_fringe(counts, declared, colour, white, cell))


def find_holes(
    blocks: Iterable[tuple[Window, Array, Array]], bounds: Window, colour: str, white: float, is_lossy: bool
) -> Collar | None:
    """Search some blocks of an image that has no collar for holes of one colour. See `find_fill`."""
    counts, _ = _count_cells(blocks, bounds, colour, white, False)
    return _find_holes(counts, colour, white, cell_size(bounds), None, is_lossy)


def _count_cells(
    blocks: Iterable[tuple[Window, Array, Array]], bounds: Window, colour: str, white: float, is_declared: bool
) -> tuple[Array, Array]:
    """Return the four counts of each cell, and its count of pixels with the declared no-data value."""
    cell = cell_size(bounds)
    grid = bounds.covering(cell)
    counts = np.zeros((4, grid.height, grid.width), np.int32)
    declared = np.zeros(counts.shape[1:], np.int32)
    for window, pixels, valid in blocks:
        if is_declared:
            is_fill = is_near(pixels, colour, white, 0)
            declared[window.covering(cell).slices] = count_per_cell(is_fill & ~valid, cell)
        near = is_near(pixels, colour, white, NEAR) & valid
        target = counts[:, *window.covering(cell).slices]
        target[0] = count_per_cell(valid, cell)
        if near.any():
            with np.errstate(invalid="ignore", over="ignore"):
                neutral = near & (np.ptp(pixels, axis=0) <= NEUTRAL * white / 255)
            target[1:] = [
                count_per_cell(mask, cell) for mask in (near, neutral, near & is_near(pixels, colour, white, EXACT))
            ]
    return counts, declared


def _find_fringe(counts: Array, nodata: Array, colour: str, white: float, cell: int) -> list[Collar]:
    """Find the fringe around cells of declared fill, whose pixels compression has moved off the no-data value."""
    from scipy import ndimage

    if not (declared := nodata >= 0.75 * cell**2).any():
        return []
    seen, near, _, _ = counts
    # Dark water can lie beside the fill too. But only compression puts such pixels between the fill and bright land.
    beside_land = ndimage.maximum_filter(declared, 2 * math.ceil(FRINGE / 2 / cell) + 1) & (near < seen)
    if (near > 0)[beside_land].sum() <= 0.1 * beside_land.sum():
        return []
    # A wedge of fill goes on along the edge after it has become thinner than a cell.
    thin = near > 0
    thin[2:-2, 2:-2] = False
    marked = ndimage.binary_propagation(declared, np.ones((3, 3)), ndimage.maximum_filter(declared | thin, 3))
    marked = ndimage.maximum_filter(marked, 2 * math.ceil(FRINGE / cell) + 1)
    # Beside bright ground the fill rings more strongly, so cells that hold some of it get more tolerance.
    ringing = marked & (nodata + near >= cell**2 / 8)
    return [Collar.of(cells, colour, white, levels, cell) for cells, levels in ((marked, NEAR), (ringing, RINGING))]


def _find_collar(counts: Array, colour: str, white: float, cell: int, insist: bool) -> Collar | None:
    """Find the fill that joins the image's edge, from the cell counts. Return None if there is none."""
    from scipy import ndimage

    seen, near, neutral, exact = counts
    fill = (seen > 0) & ((near == seen) if insist else (neutral == seen) & (exact > 0))
    # Fill may join the edge through ground that alpha or nodata already hides.
    regions, _ = ndimage.label(np.pad((near == seen) | (2 * exact > seen), 1, constant_values=True), np.ones((3, 3)))
    fill &= regions[1:-1, 1:-1] == regions[0, 0]
    if not insist:
        fill = _keep_collar_regions(fill, seen, near, exact, colour, math.ceil(FRINGE / cell))
    if not fill.any():
        return None
    rim = ndimage.maximum_filter(fill, 3) & ~fill & (seen > 0)
    # Lossless fill has no fringe, so it gets the small tolerance, which keeps the dark water beside it.
    beside_land = rim & (near < seen)
    is_smeared = (near > exact)[beside_land].sum() > 0.2 * beside_land.sum()
    core = ndimage.minimum_filter(fill, 3, mode="nearest")
    is_noisy = exact[core].sum() < 0.98 * seen[core].sum()
    # A wedge of fill continues along the edge after it has become thinner than a cell.
    thin = exact > 0
    thin[2:-2, 2:-2] = False
    fill = ndimage.binary_propagation(fill, np.ones((3, 3)), fill | ndimage.maximum_filter(thin, 3) & (near > 0))
    marked = ndimage.maximum_filter(fill, 2 * math.ceil(FRINGE / cell) + 1)
    return Collar.of(marked, colour, white, NEAR if insist or is_smeared or is_noisy else EXACT, cell)


def _find_holes(
    counts: Array, colour: str, white: float, cell: int, collar: Collar | None, is_lossy: bool
) -> Collar | None:
    """Find the fill inside the image, from the cell counts. Return None if there is none.

    A hole is a region of one value with a sharp border. Water and shadow fade gradually and are noisy, and glint and
    roofs have a halo.
    """
    from scipy import ndimage

    seen, _, neutral, exact = counts
    pure = (seen > 0) & (neutral == seen) & (exact > 0)
    regions, _ = ndimage.label(pure)
    taken = (
        set() if collar is None else set(np.unique(regions[collar.marked])) - set(np.unique(regions[~collar.marked]))
    )
    # Compression smears a hole as it does a collar. Unless a smeared collar shows that the mosaic has such fill, a
    # smeared hole must be large. It must also be black, because roofs and sand are overexposed to white.
    smallest_smeared = SMALLEST_ALONE if colour == "black" and is_lossy else math.inf
    if collar and collar.tolerance == NEAR:
        smallest_smeared = 0
    clean, smeared = np.zeros_like(pure), np.zeros_like(pure)
    sizes = np.bincount(regions.ravel(), seen.ravel())
    for number, (rows, cols) in enumerate(ndimage.find_objects(regions), 1):
        if sizes[number] < SMALLEST_HOLE[colour] or number in taken:
            continue
        box = tuple(slice(max(side.start - 3, 0), side.stop + 3) for side in (rows, cols))
        region = regions[box] == number
        if _is_clean_hole(counts[:, *box], region, colour):
            clean[box] |= region
        elif sizes[number] >= smallest_smeared and _is_smeared_hole(counts[:, *box], region):
            smeared[box] |= region
    if not (clean.any() or smeared.any()):
        return None
    marked = ndimage.maximum_filter(clean | smeared, 2 * math.ceil(FRINGE / 2 / cell) + 1)
    return Collar.of(marked, colour, white, NEAR if smeared.any() else EXACT, cell)


def _rings(region: Array) -> tuple[Array, Array]:
    """Return two rings of cells around a region: those that touch it, and those three cells away."""
    from scipy import ndimage

    first, second, third = (ndimage.maximum_filter(region, side) for side in (3, 5, 7))
    return first & ~region, third & ~second


def _is_clean_hole(counts: Array, region: Array, colour: str) -> bool:
    """Tell whether a region is fill that compression has not smeared: it has almost no halo, and little fill nearby."""
    seen, near, neutral, exact = counts
    rim, beyond = _rings(region)
    # Dark water beside a hole is near black too, but has a hue.
    halo = ((neutral if colour == "black" else near) - exact)[rim | region].sum()
    beside = (seen - exact)[rim].sum()
    return bool(beside and halo <= 0.01 * beside and exact[beyond].sum() <= 0.1 * seen[beyond].sum())


def _is_smeared_hole(counts: Array, region: Array) -> bool:
    """Tell whether a region is fill smeared by compression: nearly pure inside, with few similar pixels nearby."""
    from scipy import ndimage

    seen, near, _, exact = counts
    inner, core = (ndimage.minimum_filter(region, side, mode="nearest") for side in (3, 7))
    # Compression artefacts reach one block into the region, so its outer cells may be less pure than its core.
    shares = ((region, 0.7), (inner, 0.85), (core, 0.97))
    is_pure = all(exact[cells].sum() >= least * seen[cells].sum() for cells, least in shares)
    beyond = _rings(region)[1]
    return bool(is_pure and near[beyond].sum() <= 0.3 * seen[beyond].sum())


def count_per_cell(mask: Array, cell: int) -> Array:
    """Count the true pixels of a mask in each square of `cell` x `cell` pixels."""
    padded = np.pad(mask, [(0, -side % cell) for side in mask.shape]).view(np.uint8)
    rows = padded.reshape(-1, cell, padded.shape[1]).sum(axis=1, dtype=np.int32)
    return np.asarray(sum(rows[:, i::cell] for i in range(cell)))


def _keep_collar_regions(fill: Array, seen: Array, near: Array, exact: Array, colour: str, fringe: int) -> Array:
    """Return the regions of `fill` that look like a collar: they have one value, a sharp border and a collar's shape.

    `fringe` is the distance in cells at which the sharpness of a border is tested.
    """
    from scipy import ndimage

    regions, _ = ndimage.label(fill)
    surveyed = seen.sum()
    shaped, plain = np.zeros_like(fill), np.zeros_like(fill)
    for number, (rows, cols) in enumerate(ndimage.find_objects(regions), 1):
        box = tuple(slice(max(side.start - fringe - 1, 0), side.stop + fringe + 1) for side in (rows, cols))
        region = regions[box] == number
        pixels = seen[box][region].sum()
        core = ndimage.minimum_filter(region, 3, mode="nearest")
        is_large = pixels > 0.01 * surveyed
        core = core if is_large and core.any() else region  # a small one must be pure right up to its border
        purity = exact[box][core].sum() / seen[box][core].sum()
        if pixels < SMALLEST_PIXELS or purity < (0.4 if is_large else 0.85):
            continue
        inner, outer = (ndimage.maximum_filter(region, 2 * reach + 1) for reach in (fringe - 1, fringe))
        ring = outer & ~inner & ~fill[box] & (seen[box] > 0)
        is_sharp = near[box][ring].sum() <= 0.3 * seen[box][ring].sum()
        straightness = _straightness(region | (seen[box] == 0))
        if is_sharp and purity >= 0.85:
            plain[box] |= region
        if (is_sharp and straightness >= 0.25) or (purity >= 0.97 and straightness >= 0.8):
            shaped[box] |= region
    # Regions with ragged borders count too if one of them covers a corner, or if some other region is surely fill.
    if shaped.any() or _count_corners(plain):
        shaped |= plain
    # Roofs, sand and glint are overexposed to pure white far more often than water is pure black. So a white collar
    # must also be large enough, and reach a corner.
    corners = _count_corners(shaped | (seen == 0))
    if colour == "white" and not (corners >= 1 and shaped.mean() >= (0.005 if corners >= 2 else 0.05)):
        shaped[:] = False
    return shaped


def _count_corners(region: Array) -> int:
    """Count how many of the grid's four corners a region covers."""
    return int(region[[0, 0, -1, -1], [0, -1, 0, -1]].sum())


def _straightness(region: Array) -> float:
    """Return the fraction of a region's longest border, away from the image's edge, that is long straight lines."""
    import shapely
    from skimage.measure import find_contours

    borders = find_contours(region, 0.5) if min(region.shape) > 1 else []
    if not borders:
        return 1.0
    border = max(borders, key=len)
    simple = shapely.simplify(shapely.LineString(border), max(1.5, 0.004 * len(border)), preserve_topology=False)
    lines = np.hypot(*np.diff(shapely.get_coordinates(simple), axis=0).T)
    return float(lines[lines >= min(max(16, 0.05 * lines.sum()), 0.45 * lines.sum())].sum() / max(lines.sum(), 1))
