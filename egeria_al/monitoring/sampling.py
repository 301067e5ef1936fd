"""The sampling frame of an audit: dividing the maps into strata, and finding the first random places in each."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from egeria_al.core import limits
from egeria_al.core.parallel import ProgressCallback, progress_stage
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.zones import Zones, zones_from_wkt, zones_to_wkt
from egeria_al.mapping.mosaic import Mosaic
from egeria_al.mapping.summary import equal_area_squares
from egeria_al.model.model import Model
from egeria_al.monitoring.audited_maps import MapInputs, current_readings
from egeria_al.monitoring.evidence import NO_STRATUM
from egeria_al.monitoring.ground import Positions
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.map_pair import no_shared_ground_error, read_shared_ground
from egeria_al.monitoring.random_order import Places, places_in_image, places_on_earth
from egeria_al.monitoring.strata import ERROR_RATES, LEVELS, Strata, doubt_levels, near_border
from egeria_al.monitoring.survey_map import edited_mosaic, project_codes
from egeria_al.store.audit_log import SampledMap, SamplingDesign, StratumKey
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import Workspace

# The usual sizes: points in an audit of areas, places in an audit of change, and either of them for each site.
USUAL_POINTS, USUAL_PLACES, USUAL_PER_ZONE = 200, 100, 50
FEWEST_POINTS_PER_ZONE = 10  # With fewer points per site than this, the sites are sampled together.
# The lowest error rates that the allocation assumes. That for change is higher, because ground that is mapped as
# unchanged can hide both a gain and a loss, and either map may be poor.
LEAST_ERROR_RATE, LEAST_ERROR_RATE_OF_CHANGE = 0.04, 0.08
# The most places that are looked at to find those of a site's rarest stratum: this many, or this many for each wanted.
MOST_CANDIDATES, CANDIDATES_A_PLACE = 200_000, 100
PLACES_A_PIXEL = 3  # by this time almost every pixel has had a place
FINGERPRINT_DIGITS = 16
MAPPING_PROGRESS = 0.8  # the share of the progress bar that making the maps takes


class Cell(NamedTuple):
    """The pixels that share their sites, mapped value and level of doubt. A stratum is one or more such cells."""

    zones: tuple[int, ...]
    mapped: int
    level: int


class Candidate(NamedTuple):
    """A place of the random order, with the pixel of the mosaic that it lies in."""

    time: float
    key: str
    image_map: int  # its index in the mosaic
    x: float
    y: float


@dataclass(frozen=True, eq=False)
class PixelStratifier:
    """Gives each pixel of a map, or of the ground that two maps share, a mapped value and a level of doubt.

    `is_target` holds, for each map, whether each of its values is the target.
    """

    maps: list[Mosaic]
    is_target: list[Array]
    reach: int

    def read(self, index: int, window: Window) -> tuple[Array, Array]:
        """Read the mapped value and the level of doubt of each pixel in a window of an image map.

        The value is `NO_DATA` where nothing is sampled. For two maps, it is 3 if the pixel was the target, plus 1 if
        it is now.
        """
        if len(self.maps) == 1:
            values, confidence = self.maps[0].read(index, window, confidence=True)
            return values, doubt_levels(near_border(self.is_target[0][values], self.reach), confidence)
        before, after, confidence = read_shared_ground(self.maps[0], self.maps[1], index, window)
        was, is_now = self.is_target[0][before], self.is_target[1][after]
        values = 3 * was.view(np.uint8) + is_now.view(np.uint8)
        values[after == NO_DATA] = NO_DATA
        return values, doubt_levels(near_border(was, self.reach) | near_border(is_now, self.reach), confidence)


class SamplingFrame:
    """The area of each cell in each block of a mosaic, from which random places are drawn.

    Areas are in square metres if the pixel size is known, and otherwise in pixels.
    """

    def __init__(self, stratifier: PixelStratifier) -> None:
        self._stratifier = stratifier
        self._maps = stratifier.maps[-1]
        self._has_area = self._maps.has_area
        self._blocks = list(self._maps.blocks())
        self.block_areas: dict[Cell, dict[int, float]] = {}

    def measure(self, progress: ProgressCallback) -> dict[Cell, dict[int, float]]:
        """Read the whole map and return the area of each cell in each block. The caller sets `block_areas` to this."""
        found: dict[Cell, dict[int, float]] = defaultdict(dict)
        for block in range(len(self._blocks)):
            numbers, cell_of, count = self._number_cells(block)
            areas = np.zeros(count)
            for square, area in self._squares(block):
                areas += area * np.bincount(numbers[square.slices].ravel(), minlength=count)
            for number in np.flatnonzero(areas).tolist():
                if cell := cell_of(number):
                    found[cell][block] = float(areas[number])
            progress(block + 1, len(self._blocks))
        return dict(found)

    @property
    def areas(self) -> dict[Cell, float]:
        """The total area of each cell."""
        return {cell: sum(self.block_areas[cell].values()) for cell in sorted(self.block_areas)}

    def first_places(self, design: SamplingDesign, counts: Array, fingerprints: list[str]) -> list[list[Candidate]]:
        """Find the first places of the design's random order in each stratum, earliest first, with one to a pixel.

        A stratum gets at least its number in `counts`, unless it is tiny. `fingerprints` identify the images.
        """
        areas, stratum_of = np.array(design.areas), self._strata_of_cells(design.strata)
        part_areas: dict[tuple[int, ...], float] = defaultdict(float)
        for key, area in zip(design.strata, design.areas, strict=True):
            part_areas[key.zones] += area
        # A sliver would need a very late time, at which all the ground around it has millions of places.
        limit = max(MOST_CANDIDATES / math.sqrt(len(part_areas)), CANDIDATES_A_PLACE * counts.sum() / len(part_areas))
        wanted = (counts + 4 * np.sqrt(counts) + 4) * (counts > 0)
        until = np.minimum(wanted / areas, [limit / part_areas[key.zones] for key in design.strata])
        blocks = {block for cell, own in self.block_areas.items() if until[stratum_of[cell]] for block in own}
        found: list[list[Candidate]] = [[] for _ in design.strata]
        for block in sorted(blocks):
            index, window = self._blocks[block]
            strata = self._strata_in_block(block, stratum_of)
            for stratum, box in enumerate(_boxes_of(strata, len(areas))):
                if box and until[stratum]:
                    span = Window(
                        window.col_off + box[1].start, window.row_off + box[0].start, *strata[box].shape[::-1]
                    )
                    prefix, places = self._places(design.order, index, span, until[stratum], fingerprints[index])
                    own = (
                        strata[places.y.astype(int) - window.row_off, places.x.astype(int) - window.col_off] == stratum
                    )
                    found[stratum] += [
                        Candidate(time, prefix + " ".join(map(str, cell)), index, x, y)
                        for x, y, time, cell in zip(*(values[own].tolist() for values in places), strict=True)
                    ]
        by_pixel = ({(c.image_map, int(c.x), int(c.y)): c for c in sorted(own, reverse=True)} for own in found)
        return [sorted(own.values()) for own in by_pixel]

    def strata_at(self, design: SamplingDesign, positions: Positions, records: list[ImageRecord]) -> Array:
        """Return the stratum that each position lies in, or `NO_STRATUM`. `records` are the image maps' images."""
        found, stratum_of = np.full(len(positions.x), NO_STRATUM), self._strata_of_cells(design.strata)
        pixels = [positions.in_pixels_of(record) for record in records]
        for block, (index, window) in enumerate(self._blocks):
            rows, x, y = pixels[index]
            x, y = x - window.col_off, y - window.row_off
            own = (x >= 0) & (x < window.width) & (y >= 0) & (y < window.height) & (found[rows] == NO_STRATUM)
            if own.any():
                found[rows[own]] = self._strata_in_block(block, stratum_of)[y[own], x[own]]
        return found

    def _places(self, order: str, index: int, window: Window, until: float, fingerprint: str) -> tuple[str, Places]:
        """Return the places in a window of an image map up to a time, and the text that their keys begin with."""
        grid = self._maps.image_maps[index].georeference
        area = float(grid.pixel_areas(*window.centre)) if self._has_area else 1.0
        until = min(until, PLACES_A_PIXEL / area)
        if self.is_on_earth:
            return "", places_on_earth(order, grid, window, until)
        prefix = f"{fingerprint[:FINGERPRINT_DIGITS]} "
        return prefix, places_in_image(prefix + order, math.sqrt(area), window, until)

    @cached_property
    def is_on_earth(self) -> bool:
        """Whether every image is georeferenced."""
        return self._maps.is_placed

    def _strata_in_block(self, block: int, stratum_of: dict[Cell, int]) -> Array:
        """Read the stratum of each pixel of a block."""
        numbers, cell_of, count = self._number_cells(block)
        strata = np.full(count, NO_STRATUM, np.int32)
        for number in np.flatnonzero(np.bincount(numbers.ravel())).tolist():
            if cell := cell_of(number):
                strata[number] = stratum_of[cell]
        return np.asarray(strata[numbers])

    def _strata_of_cells(self, keys: list[StratumKey]) -> dict[Cell, int]:
        """Return the index of the stratum that each cell belongs to."""
        by_zone = any(key.zones for key in keys)
        strata = {
            Cell(key.zones, key.mapped, level): number
            for number, key in enumerate(keys)
            for level in range(key.first, key.last + 1)
        }
        return {cell: strata[cell if by_zone else cell._replace(zones=())] for cell in self.block_areas}

    def _number_cells(self, block: int) -> tuple[Array, Callable[[int], Cell | None], int]:
        """Read a block and number its pixels by cell.

        Return the number of each pixel, a function that gives the cell for a number (None if it is not sampled), and
        how many numbers there are.
        """
        index, window = self._blocks[block]
        values, levels = self._stratifier.read(index, window)
        parts, memberships = self._number_zone_sets(index, window)
        is_sampled = values != NO_DATA
        unsampled = int(values.max(initial=0, where=is_sampled)) + 1
        numbers = (parts * (unsampled + 1) + np.minimum(values, unsampled)) * LEVELS + levels

        def cell_of(number: int) -> Cell | None:
            rest, level = divmod(number, LEVELS)
            part, value = divmod(rest, unsampled + 1)
            return None if value == unsampled else Cell(memberships[part], value, level)

        return numbers, cell_of, len(memberships) * (unsampled + 1) * LEVELS

    def _number_zone_sets(self, index: int, window: Window) -> tuple[Array, list[tuple[int, ...]]]:
        """Number each pixel of a window by the set of sites that contain it, since sites may overlap.

        Return the numbers, and the site indexes that each number stands for.
        """
        parts = np.zeros((window.height, window.width), np.int32)
        memberships: list[tuple[int, ...]] = [()]
        for zone, span, mask in self._maps.numbered_zone_masks(index, window):
            region = parts[span.relative_to(window).slices]
            overlapped = np.flatnonzero(np.bincount(region[mask]))
            renumbered = np.zeros(len(memberships), np.int32)
            renumbered[overlapped] = len(memberships) + np.arange(len(overlapped))
            memberships += [(*memberships[part], zone) for part in overlapped]
            region[mask] = renumbered[region[mask]]
        return parts, memberships

    def _squares(self, block: int) -> list[tuple[Window, float]]:
        """Split a block into squares of equally large pixels. Return each square with the area of one pixel."""
        index, window = self._blocks[block]
        squares = equal_area_squares(window, self._maps.image_maps[index].georeference)
        return [(square, area if self._has_area else 1.0) for square, area in squares]


def _boxes_of(strata: Array, count: int) -> list[tuple[slice, slice] | None]:
    """Return the rows and columns that each of `count` strata spans in a raster, or None for one that is absent."""
    from scipy.ndimage import find_objects

    return list(find_objects(strata + 1, count))


@dataclass(frozen=True, eq=False)
class FramedDesign:
    """A sampling design, with the maps and the sampling frame from which its points are drawn."""

    design: SamplingDesign
    maps: list[Mosaic]
    frame: SamplingFrame


def frame_present_maps(
    workspace: Workspace,
    surveys: list[str],
    model: Model,
    is_foreign: bool,
    zones: Zones | None,
    progress: ProgressCallback,
) -> FramedDesign:
    """Map one survey, or two for an audit of change, and build the design and frame for a new audit.

    Each cell is a stratum of its own, until `design_for_points` merges the strata to suit a sample size. The design
    has no random order yet.
    """
    sampled, maps = [], []
    for index, survey in enumerate(surveys):
        inputs = MapInputs.present(workspace, survey)
        run_options = RunOptions(_mapping_stage(progress, index, len(surveys)))
        mosaic, codes = edited_mosaic(workspace, model, project_codes(workspace, model), inputs, run_options)
        images = inputs.images
        sampled.append(SampledMap(survey, model.id, images, codes, current_readings(workspace, images), inputs.edits))
        maps.append(mosaic)
    outlines = zones or usable_project_zones(workspace, surveys[-1])
    design = SamplingDesign(
        map=sampled[-1],
        earlier=sampled[0] if len(sampled) > 1 else None,
        area=workspace.area_wkt,
        is_foreign=is_foreign,
        outlines=zones_to_wkt(outlines) if outlines else {},
        keeps_to_zones=zones is not None,
        target=workspace.target,
        reach=max(workspace.tiling(workspace.record(maps[-1].image_maps[0].number)).size // 2, 1),
        cuts=[],
        strata=[],
        areas=[],
        errors=[],
        in_metres=maps[-1].has_area,
        order="",
        sets_aside=[],
    )
    framed = _build_frame(workspace, design, maps, progress)
    cells = framed.frame.areas
    if not cells and design.earlier:
        raise no_shared_ground_error(surveys[0], surveys[1], zones is not None)
    if not cells:
        raise framed.maps[0].no_ground_error()
    finest = replace(
        design,
        strata=[StratumKey(*cell, cell.level) for cell in cells],
        areas=list(cells.values()),
        errors=[float(ERROR_RATES[cell.level]) for cell in cells],
    )
    return replace(framed, design=finest)


def usable_project_zones(workspace: Workspace, survey: str) -> Zones | None:
    """Return the project's sites, or None if it has none or an image of the survey is not georeferenced."""
    return workspace.zones if workspace.is_placed(survey) else None


def design_for_points(finest: SamplingDesign, points: int) -> SamplingDesign:
    """Merge the strata of the finest design so that they suit this many points, or the usual number if more."""
    strata = strata_of(finest, finest.target)
    if points < points_for_zones(finest):
        strata = strata.without_zones()
    strata = strata.coarsened(max(points, usual_points(finest)))
    return replace(finest, strata=strata.keys, areas=strata.areas.tolist(), errors=strata.errors.tolist())


def usual_points(design: SamplingDesign) -> int:
    """Return the usual size of an audit, which grows with the number of sites."""
    zones = len({zone for key in design.strata for zone in key.zones})
    return min(max(USUAL_PLACES if design.earlier else USUAL_POINTS, USUAL_PER_ZONE * zones), limits.AUDIT_POINTS)


def points_for_zones(finest: SamplingDesign) -> int:
    """Return the smallest sample size at which each site gets points of its own."""
    return FEWEST_POINTS_PER_ZONE * len({zone for key in finest.strata for zone in key.zones})


def strata_of(design: SamplingDesign, target: int | None) -> Strata:
    """Return a design's strata in the form that is used to allocate points."""
    mapped = np.array([key.mapped for key in design.strata])
    is_change = design.earlier is not None
    sides = mapped // 3 != mapped % 3 if is_change else _is_target(design.map, target)[mapped]
    least_error_rate = LEAST_ERROR_RATE_OF_CHANGE if is_change else LEAST_ERROR_RATE
    return Strata(
        design.strata, np.array(design.areas), np.array(design.errors), sides, least_error_rate, not is_change
    )


def _build_frame(
    workspace: Workspace, design: SamplingDesign, maps: list[Mosaic], progress: ProgressCallback
) -> FramedDesign:
    """Lay a design's sites over its maps, measure the sampling frame, and return all three together."""
    zones = zones_from_wkt(design.outlines or None)
    maps = [*maps[:-1], replace(maps[-1], zones=zones, keeps_to_zones=design.keeps_to_zones)]
    is_target = [_is_target(sampled, design.target) for sampled in design.maps]
    stratifier = PixelStratifier(maps, is_target, design.reach)
    frame = SamplingFrame(stratifier)
    # Keep the result, because a plan and the audit that follows it have the same frame.
    basis = design, [image_map.classes for mosaic in maps for image_map in mosaic.image_maps]
    frame.block_areas = workspace.memo.get(
        "frame", lambda: frame.measure(progress_stage(progress, MAPPING_PROGRESS, 1)), basis
    )
    return FramedDesign(design, maps, frame)


def _is_target(sampled: SampledMap, target: int | None) -> Array:
    """Return a lookup table that tells, for each of the 256 map values, whether it is the target class."""
    table = np.zeros(256, bool)
    table[: len(sampled.classes)] = [code == target for code in sampled.classes]
    return table


def _mapping_stage(progress: ProgressCallback, index: int, count: int) -> ProgressCallback:
    """Return the progress callback for making map number `index` out of `count` maps."""
    return progress_stage(progress, MAPPING_PROGRESS * index / count, MAPPING_PROGRESS * (index + 1) / count)
