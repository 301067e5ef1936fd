"""The sampling frame of an audit: dividing the maps into strata, and drawing random pixels from them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from egeria_al.core.errors import ProjectError
from egeria_al.core.parallel import ProgressCallback, progress_stage
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.zones import Zones, zones_from_wkt, zones_to_wkt
from egeria_al.mapping.mosaic import Mosaic
from egeria_al.mapping.summary import equal_area_squares
from egeria_al.model.model import Model
from egeria_al.monitoring.audit_results import audited_model, current_readings
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.map_pair import no_shared_ground_error, read_shared_ground
from egeria_al.monitoring.samples import NET, pair_index
from egeria_al.monitoring.strata import ERROR_RATES, LEVELS, Strata, doubt_levels, near_border
from egeria_al.monitoring.survey_map import MapInputs, edited_mosaic, project_codes
from egeria_al.store.audit_log import AuditRecord, SampledMap, SamplingDesign, StratumKey
from egeria_al.store.workspace import Workspace

NOT_SAMPLED = -1

FEWEST_POINTS_PER_ZONE = 10  # With fewer points per zone than this, the zones are sampled together.
# The lowest error rates that the allocation assumes. That for change is higher, because ground that is mapped as
# unchanged can hide both a gain and a loss, and either map may be poor.
LEAST_ERROR_RATE, LEAST_ERROR_RATE_OF_CHANGE = 0.04, 0.15
MAPPING_PROGRESS = 0.8  # the share of the progress bar that making the maps takes


class Cell(NamedTuple):
    """The pixels that share their zones, mapped value and level of doubt. A stratum is one or more such cells."""

    zones: tuple[int, ...]
    mapped: int
    level: int


class Pixel(NamedTuple):
    """A sampled pixel of a mosaic."""

    image_map: int  # its index in the mosaic
    x: int
    y: int


@dataclass(frozen=True, eq=False)
class PixelStratifier:
    """Gives each pixel of a map, or of the ground that two maps share, a mapped value and a level of doubt.

    `is_target` holds, for each map, whether each of its values is the target.
    """

    maps: list[Mosaic]
    is_target: list[Array]
    reach: int
    cuts: list[int] | None = None  # format 1 only: the levels depend on these confidence thresholds alone

    def read(self, index: int, window: Window) -> tuple[Array, Array]:
        """Read the mapped value and the level of doubt of each pixel in a window of an image map.

        The value is `NO_DATA` where nothing is sampled. For two maps, it is the `pair_index` of whether the pixel is
        the target on each date.
        """
        if len(self.maps) == 1:
            values, confidence = self.maps[0].read(index, window, confidence=True)
            if self.cuts is not None:
                return values, np.searchsorted(self.cuts, np.arange(256), side="right").astype(np.uint8)[confidence]
            return values, doubt_levels(near_border(self.is_target[0][values], self.reach), confidence)
        before, after, confidence = read_shared_ground(self.maps[0], self.maps[1], index, window)
        was, is_now = self.is_target[0][before], self.is_target[1][after]
        values = pair_index(was.view(np.uint8), is_now.view(np.uint8))
        values[after == NO_DATA] = NO_DATA
        return values, doubt_levels(near_border(was, self.reach) | near_border(is_now, self.reach), confidence)


class SamplingFrame:
    """The area of each cell in each block of a mosaic, from which random pixels are drawn.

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

    def pick(self, keys: list[StratumKey], strata: list[int], rng: np.random.Generator) -> list[Pixel]:
        """Draw one random pixel for each entry of `strata`, which are indexes into `keys`.

        Within a stratum, every square metre is equally likely to be drawn.
        """
        stratum_of = self._strata_of_cells(keys)
        by_block: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        for cell, areas in self.block_areas.items():
            for block, area in areas.items():
                by_block[stratum_of[cell]][block] += area
        draws_by_block: dict[int, list[int]] = defaultdict(list)
        for draw, stratum in enumerate(strata):
            if not (blocks := by_block[stratum]):
                raise ProjectError(
                    "The audited map no longer comes out as it did, so it cannot be extended. Use `new=True`."
                )
            draws_by_block[list(blocks)[_choose(np.array(list(blocks.values())), rng)]].append(draw)
        picks: dict[int, Pixel] = {}
        for block, draws in draws_by_block.items():
            pixels = self._pick_in_block(block, stratum_of, [strata[draw] for draw in draws], rng)
            picks |= dict(zip(draws, pixels, strict=True))
        return [picks[draw] for draw in range(len(strata))]

    def _strata_of_cells(self, keys: list[StratumKey]) -> dict[Cell, int]:
        """Return the index of the stratum that each cell belongs to, or `NOT_SAMPLED`."""
        by_zone = any(key.zones for key in keys)
        strata = {
            Cell(key.zones, key.mapped, level): number
            for number, key in enumerate(keys)
            for level in range(key.first, key.last + 1)
        }
        return {
            cell: strata.get(cell if by_zone else cell._replace(zones=()), NOT_SAMPLED) for cell in self.block_areas
        }

    def _pick_in_block(
        self, block: int, stratum_of: dict[Cell, int], wanted: list[int], rng: np.random.Generator
    ) -> list[Pixel]:
        """Draw one random pixel of a block for each stratum in `wanted`."""
        index, window = self._blocks[block]
        numbers, cell_of, count = self._number_cells(block)
        squares = self._squares(block)
        areas = np.array([area * np.bincount(numbers[s.slices].ravel(), minlength=count) for s, area in squares])
        strata = np.full(count, NOT_SAMPLED)
        for number in np.flatnonzero(areas.any(axis=0)).tolist():
            if cell := cell_of(number):
                strata[number] = stratum_of[cell]
        pixels = []
        for stratum in wanted:
            is_own = strata == stratum
            square = squares[_choose(areas[:, is_own].sum(axis=1), rng)][0]
            row, col = divmod(int(rng.choice(np.flatnonzero(is_own[numbers[square.slices]]))), square.width)
            pixels.append(Pixel(index, window.col_off + square.col_off + col, window.row_off + square.row_off + row))
        return pixels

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
        """Number each pixel of a window by the set of zones that contain it, since zones may overlap.

        Return the numbers, and the zone indexes that each number stands for.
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


def _choose(areas: Array, rng: np.random.Generator) -> int:
    """Draw a random index, with probability proportional to its area."""
    return int(rng.choice(len(areas), p=areas / areas.sum()))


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

    Each cell is a stratum of its own, until `design_for_points` merges the strata to suit a sample size.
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


def frame_stored_audit(workspace: Workspace, audit: AuditRecord, progress: ProgressCallback) -> FramedDesign:
    """Rebuild the maps and the sampling frame of a stored audit, so that more points can be drawn."""
    design, model = audit.design, audited_model(workspace, audit)
    maps = []
    for index, sampled in enumerate(design.maps):
        run_options = RunOptions(_mapping_stage(progress, index, len(design.maps)))
        maps.append(
            edited_mosaic(workspace, model, sampled.classes, MapInputs.sampled(design, sampled), run_options)[0]
        )
    return _build_frame(workspace, design, maps, progress)


def usable_project_zones(workspace: Workspace, survey: str) -> Zones | None:
    """Return the project's zones, or None if it has none or an image of the survey is not georeferenced."""
    is_georeferenced = all(record.image.georeference.on_earth for record in workspace.records(survey))
    return workspace.zones if is_georeferenced else None


def design_for_points(finest: SamplingDesign, points: int) -> SamplingDesign:
    """Merge the strata of the finest design so that they suit a sample of this many points."""
    strata = strata_of(finest, finest.target)
    if points < points_for_zones(finest):
        strata = strata.without_zones()
    strata = strata.coarsened(points)
    return replace(finest, strata=strata.keys, areas=strata.areas.tolist(), errors=strata.errors.tolist())


def points_for_zones(finest: SamplingDesign) -> int:
    """Return the smallest sample size at which each zone gets points of its own."""
    return FEWEST_POINTS_PER_ZONE * len({zone for key in finest.strata for zone in key.zones})


def strata_of(design: SamplingDesign, target: int | None) -> Strata:
    """Return a design's strata in the form that is used to allocate points."""
    mapped = np.array([key.mapped for key in design.strata])
    is_change = design.earlier is not None
    sides = NET.most[mapped] != 0 if is_change else _is_target(design.map, target)[mapped]
    least_error_rate = LEAST_ERROR_RATE_OF_CHANGE if is_change else LEAST_ERROR_RATE
    return Strata(
        design.strata, np.array(design.areas), np.array(design.errors), sides, least_error_rate, not is_change
    )


def _build_frame(
    workspace: Workspace, design: SamplingDesign, maps: list[Mosaic], progress: ProgressCallback
) -> FramedDesign:
    """Lay a design's zones over its maps, measure the sampling frame, and return all three together."""
    zones = zones_from_wkt(design.outlines or None)
    maps = [*maps[:-1], replace(maps[-1], zones=zones, keeps_to_zones=design.keeps_to_zones)]
    is_target = [_is_target(sampled, design.target) for sampled in design.maps]
    stratifier = PixelStratifier(maps, is_target, design.reach, design.cuts if design.target is None else None)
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
