"""Compute one image's map in parts that are saved, so that an interrupted run can be resumed."""

import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from filelock import FileLock, Timeout

from egeria_al.core.digest import digest
from egeria_al.core.errors import OutputError
from egeria_al.core.files import atomic_write, cannot_write, require_written_file
from egeria_al.core.parallel import ProgressCallback, ProgressStep, Workers, no_progress
from egeria_al.core.tiles import NO_DATA, Array, TileWindow, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.holes import with_missed_holes
from egeria_al.features.tiling import Tiling
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.identity import size_and_mtime
from egeria_al.mapping import borders
from egeria_al.mapping.geotiff import Raster, Tiles, compress_block
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.mosaic import EditOverlay
from egeria_al.mapping.painter import Painted, Painter
from egeria_al.mapping.runs import Runs, runs_of
from egeria_al.mapping.summary import Summary, class_covers, count_values

if TYPE_CHECKING:
    from egeria_al.geo.outlines import Outlines

SUMMARY_TAG = "EGERIA_SUMMARY"

ADAPTATION_TAG, STANDING_TAG = "EGERIA_ADAPTATION", "EGERIA_STANDING"
FEATURES_SHARE = 0.7  # the share of the time that computing the features takes
RUN_BLOCK = 2048  # the most pixels across a block of runs, which limits the memory needed to trace it


@dataclass(frozen=True, eq=False)
class MapJob:
    """The painting of one image's map from its cached features, one block at a time.

    Each finished block, called a part, is kept in `folder`. Without a folder, the parts are kept in memory.
    """

    cache: FeatureCache
    painter: Painter
    legend: Legend
    with_confidence: bool
    folder: Path | None = None
    area: "Outlines | None" = None  # nothing outside it is painted
    with_runs: bool = False  # also keep runs for tracing patches, so that the map need not be read back
    edits: EditOverlay | None = None
    _memory: dict[Window, dict[str, Array]] = field(default_factory=dict)

    @property
    def georeference(self) -> Georeference:
        return self.cache.tiling.image.georeference

    @property
    def bounds(self) -> Window:
        return self.cache.tiling.image.bounds

    @property
    def _layers(self) -> tuple[str, ...]:
        """The names of the rasters that each part holds."""
        return ("classes", "confidence") if self.with_confidence else ("classes",)

    @property
    def _windows(self) -> list[Window]:
        """The windows of the parts, in reading order."""
        tiling = self.cache.tiling
        return list(tiling.image.bounds.split(tiling.block, tiling.block))

    @property
    def run_windows(self) -> list[Window]:
        """The blocks that `runs` can be asked for, in reading order."""
        tiling = self.cache.tiling
        side = min(tiling.block, RUN_BLOCK)
        return list(tiling.image.bounds.split(side, side))

    def runs(self, window: Window) -> Runs:
        """Return the runs of one of `run_windows`. Rows and columns count from that window's top left corner."""
        tiling = self.cache.tiling
        part = window.covering(tiling.block).scaled(tiling.block).clipped(tiling.image.bounds)
        return Runs(*self._read_part(part, _runs_prefix(window), *Runs._fields))

    def paint(self, workers: Workers, progress: ProgressStep) -> Summary:
        """Paint the parts that are still missing, and return the summary of the whole map.

        The amounts given to `progress` add up to the image's pixel count.
        """
        missing = [window for window in self._windows if not self._is_done(window)]
        progress(sum(window.width * window.height for window in set(self._windows) - set(missing)))
        for pixels in (workers if self.folder else Workers()).run(self._paint_part, missing):
            progress(pixels)
        image = self.cache.tiling.image
        totals, (tested, unfamiliar) = self.sum_over_parts("totals"), self.sum_over_parts("novelty").tolist()
        return Summary(
            width=image.width,
            height=image.height,
            bands=len(image.bands),
            valid_pixels=int(totals[0].sum()),
            classes=class_covers(totals, self.legend.names, image.georeference.has_area),
            unfamiliar_share=unfamiliar / max(tested, 1),
            standing=self.painter.standing,
            adaptation=self.painter.adaptation,
        )

    def sum_over_parts(self, name: str) -> Array:
        """Add up one array over all parts: "totals" from `count_values`, or "novelty" (tiles tested, unfamiliar)."""
        return np.asarray(np.sum([self._read_part(window, "", name)[0] for window in self._windows], axis=0))

    def class_tiles(self, workers: Workers, progress: ProgressCallback) -> Iterator[Tiles]:
        """Yield the compressed blocks of the class map. They were compressed as they were painted."""
        return self._tiles("classes")

    def write_confidence(self, path: Path, durable: bool = True) -> None:
        """Write the winning class's score, in percent, as a GeoTIFF."""
        raster = Raster(self.bounds, self.georeference, Legend({}, self.legend.model), "confidence, percent", {})
        raster.write(path, self._tiles("confidence"), durable)

    def _tiles(self, layer: str) -> Iterator[Tiles]:
        """Yield each part's compressed TIFF tiles of one layer, "classes" or "confidence"."""
        for window in self._windows:
            places, ends, data = self._read_part(window, f"{layer}.", "places", "ends", "data")
            pieces = zip(places.tolist(), np.split(data, ends[:-1]), strict=True)
            yield {tuple(place): piece.tobytes() for place, piece in pieces}

    def _read_part(self, window: Window, prefix: str, *names: str) -> list[Array]:
        """Read the arrays called `prefix + name` from the part at this window."""
        if self.folder is None:
            return [self._memory[window][prefix + name] for name in names]
        with np.load(require_written_file(self._path(window))) as part:
            return [part[prefix + name] for name in names]

    def _paint_part(self, window: Window) -> int:
        """Paint one block, apply the hand edits, and store its counts, TIFF tiles and runs. Return its pixel count."""
        tiling = self.cache.tiling
        planes, tested, unfamiliar = self._paint_within_area(window)
        if self.edits:
            self.edits.apply(planes, tiling.image.georeference, window)
        part = {
            "totals": count_values(planes[0], window, tiling.image.georeference),
            "novelty": np.array([tested, unfamiliar]),
        }
        for layer, plane in zip(self._layers, planes, strict=False):
            tiles = compress_block(plane, window, tiling.block, tiling.image.bounds)
            part[f"{layer}.places"] = np.array(list(tiles))
            part[f"{layer}.ends"] = np.cumsum([len(data) for data in tiles.values()])
            part[f"{layer}.data"] = np.frombuffer(b"".join(tiles.values()), np.uint8)
        for block in window.split(RUN_BLOCK, RUN_BLOCK) if self.with_runs else ():
            runs = runs_of(planes[:, *block.relative_to(window).slices])
            part |= {_runs_prefix(block) + name: array for name, array in runs._asdict().items()}
        if self.folder is None:
            self._memory[window] = part
        else:
            with atomic_write(self._path(window), durable=False) as draft:
                np.savez(draft, allow_pickle=False, **part)
        return window.width * window.height

    def _paint_within_area(self, window: Window) -> Painted:
        """Paint a window, leaving `NO_DATA` outside `area`."""
        confidence = self.with_confidence or self.with_runs
        if self.area is None:
            return self.painter.paint(self.cache, window, confidence)
        georeference = self.cache.tiling.image.georeference
        planes = np.full((2 if confidence else 1, window.height, window.width), NO_DATA, np.uint8)
        span = self.area.span(georeference, window)
        if span is None:
            return Painted(planes, 0, 0)
        painted = self.painter.paint(self.cache, span, confidence)
        target = planes[:, *span.relative_to(window).slices]
        np.copyto(target, painted.planes, where=self.area.inside(georeference, span))
        return painted._replace(planes=planes)

    def _is_done(self, window: Window) -> bool:
        """Tell whether a part is stored already, undamaged and with all the layers that this job needs."""
        if self.folder is None:
            return window in self._memory
        needed = [f"{layer}.data.npy" for layer in self._layers]
        needed += [f"{_runs_prefix(window)}spans.npy"] if self.with_runs else []
        try:
            with zipfile.ZipFile(self._path(window)) as part:
                return part.testzip() is None and set(needed) <= set(part.namelist())
        except (OSError, zipfile.BadZipFile):
            return False

    def _path(self, window: Window) -> Path:
        """Return the file in which the part at this window is stored."""
        assert self.folder is not None
        return self.folder / f"{window.row_off}-{window.col_off}.npz"


def summary_tags(summary: Summary) -> dict[str, str]:
    """Return the GeoTIFF tags that describe one image's map."""
    tags = {SUMMARY_TAG: json.dumps(asdict(summary)), ADAPTATION_TAG: summary.adaptation}
    return tags | ({STANDING_TAG: summary.standing.text} if summary.standing else {})


def _runs_prefix(window: Window) -> str:
    """Return the prefix under which a part stores the arrays of this window's runs."""
    return f"runs.{window.row_off}-{window.col_off}."


@contextmanager
def paint_image(
    tiling: Tiling,
    painter_for: Callable[[FeatureCache], Painter],
    legend: Legend,
    path: Path,
    confidence: bool,
    runs: bool,
    area: "Outlines | None",
    edits: EditOverlay | None,
    workers: Workers,
    progress: ProgressStep,
) -> Iterator[tuple[MapJob, Summary]]:
    """Compute an image's features and paint its map. Yield the finished job and the map's summary.

    For a large image, the work is saved in a hidden folder beside `path`, so that a stopped run can be resumed. That
    folder is deleted when the `with` block ends without an error.
    """
    image = tiling.image
    with _work_folder(path, not image.is_small) as folder:
        state, needed = size_and_mtime(image.path), _tiles_needed(tiling, area)
        first_folder = features_folder = folder and folder / digest(state, tiling.key)
        cache = FeatureCache(tiling, features_folder)
        if folder and features_folder and not features_folder.exists():
            _remove_stale_folders(folder, keep=[])
        cache.complete(workers, lambda pixels: progress(pixels * FEATURES_SHARE), needed)
        if revised := with_missed_holes(cache, needed):
            features_folder = folder and folder / digest(state, revised.key)
            cache = FeatureCache(revised, features_folder)
            cache.complete(workers, no_progress, needed)
        painter = painter_for(cache)
        parts_folder = None
        if folder and first_folder and features_folder:
            settings = [painter.adaptation, painter.standing.text] if painter.standing else []
            settings += [polygons.identity for polygons in (area, edits) if polygons]
            parts_folder = folder / digest(
                features_folder.name, legend.identity, image.georeference.identity, *settings
            )
            _remove_stale_folders(folder, keep=[first_folder, features_folder, parts_folder])
        job = MapJob(cache, painter, legend, confidence, parts_folder, area, runs, edits)
        yield job, job.paint(workers, lambda pixels: progress(pixels * (1 - FEATURES_SHARE)))


def _tiles_needed(tiling: Tiling, area: "Outlines | None") -> list[TileWindow] | None:
    """Return the tiles whose features are needed to paint `area`, margins included. None means all tiles."""
    if area is None:
        return None
    blocks = tiling.image.bounds.split(tiling.block, tiling.block)
    spans = filter(None, (area.span(tiling.image.georeference, block) for block in blocks))
    return [tiling.tiles_of(span).grown(borders.MARGIN + tiling.recipe.reach) for span in spans]


def _remove_stale_folders(folder: Path, keep: list[Path]) -> None:
    """Delete the subfolders not in `keep`. An earlier run left them, for another image, model or reading options."""
    for entry in folder.iterdir():
        if entry.is_dir() and entry not in keep:
            shutil.rmtree(entry)


@contextmanager
def _work_folder(path: Path, needed: bool) -> Iterator[Path | None]:
    """Create and lock a hidden folder beside `path` for unfinished work, or yield None if none is `needed`.

    The folder is deleted only if the `with` block ends without an error. Raises `OutputError` if another run has locked
    it.
    """
    if not needed:
        yield None
        return
    folder = path.absolute().with_name(f".{path.name}.unfinished")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / "lock", timeout=0)
        lock.acquire()
    except Timeout:
        raise OutputError(f"{path} is being written by another run. Wait for it, or choose another place.") from None
    except OSError as error:
        raise cannot_write(path, error) from error
    try:
        yield folder
    finally:
        lock.release()
    with suppress(OSError):
        shutil.rmtree(folder)
