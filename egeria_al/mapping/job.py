"""Mapping one image into files, in steps that can be stopped and taken up again."""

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
from egeria_al.core.parallel import ProgressCallback, ProgressStep, Workers
from egeria_al.core.tiles import NO_DATA, Array, TileWindow, Window
from egeria_al.features.cache import FeatureCache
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
DESCRIBING = 0.7  # its share of the time
RUN_BLOCK = 2048  # the most pixels across a block of runs, which bounds the memory of tracing it


@dataclass(frozen=True, eq=False)
class MapJob:
    """Paints a described image part by part. Parts wait in `folder`, or in memory, until all are done."""

    cache: FeatureCache
    painter: Painter
    legend: Legend
    with_confidence: bool
    folder: Path | None = None
    area: "Outlines | None" = None  # nothing outside it is painted
    with_runs: bool = False  # kept for patches, so that the map need not be read back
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
        return ("classes", "confidence") if self.with_confidence else ("classes",)

    @property
    def _windows(self) -> list[Window]:
        tiling = self.cache.tiling
        return list(tiling.image.bounds.split(tiling.block, tiling.block))

    @property
    def run_windows(self) -> list[Window]:
        tiling = self.cache.tiling
        side = min(tiling.block, RUN_BLOCK)
        return list(tiling.image.bounds.split(side, side))

    def runs(self, window: Window) -> Runs:
        """Of one of `run_windows`, counted from its corner."""
        tiling = self.cache.tiling
        part = window.covering(tiling.block).scaled(tiling.block).clipped(tiling.image.bounds)
        return Runs(*self._read_part(part, _runs_layer(window), *Runs._fields))

    def paint(self, workers: Workers, progress: ProgressStep) -> Summary:
        """Progress adds up to the image's pixels."""
        missing = [window for window in self._windows if not self._is_done(window)]
        progress(sum(window.width * window.height for window in set(self._windows) - set(missing)))
        for pixels in (workers if self.folder else Workers()).run(self._paint_part, missing):
            progress(pixels)
        image = self.cache.tiling.image
        totals, (tested, unfamiliar) = self.summed("totals"), self.summed("novelty").tolist()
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

    def summed(self, name: str) -> Array:
        """Over all painted parts: their `count_values` as "totals", or their tested and unfamiliar tiles."""
        return np.asarray(np.sum([self._read_part(window, "", name)[0] for window in self._windows], axis=0))

    def class_tiles(self, workers: Workers, progress: ProgressCallback) -> Iterator[Tiles]:
        """Yield the compressed blocks of the class map. They were compressed as they were painted."""
        return self._tiles("classes")

    def write_confidence(self, path: Path) -> None:
        """Write the winning class's score, in percent, as a GeoTIFF."""
        raster = Raster(self.bounds, self.georeference, Legend({}, self.legend.model), "confidence, percent", {})
        raster.write(path, self._tiles("confidence"))

    def _tiles(self, layer: str) -> Iterator[Tiles]:
        for window in self._windows:
            places, ends, data = self._read_part(window, f"{layer}.", "places", "ends", "data")
            pieces = zip(places.tolist(), np.split(data, ends[:-1]), strict=True)
            yield {tuple(place): piece.tobytes() for place, piece in pieces}

    def _read_part(self, window: Window, prefix: str, *names: str) -> list[Array]:
        if self.folder is None:
            return [self._memory[window][prefix + name] for name in names]
        with np.load(require_written_file(self._path(window))) as part:
            return [part[prefix + name] for name in names]

    def _paint_part(self, window: Window) -> int:
        tiling = self.cache.tiling
        planes, tested, unfamiliar = self._painted(window)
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
            part |= {_runs_layer(block) + name: array for name, array in runs._asdict().items()}
        if self.folder is None:
            self._memory[window] = part
        else:
            with atomic_write(self._path(window), durable=False) as draft:
                np.savez(draft, allow_pickle=False, **part)
        return window.width * window.height

    def _painted(self, window: Window) -> Painted:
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
        if self.folder is None:
            return window in self._memory
        needed = [f"{layer}.data.npy" for layer in self._layers]
        needed += [f"{_runs_layer(window)}spans.npy"] if self.with_runs else []
        try:
            with zipfile.ZipFile(self._path(window)) as part:
                return part.testzip() is None and set(needed) <= set(part.namelist())
        except (OSError, zipfile.BadZipFile):
            return False

    def _path(self, window: Window) -> Path:
        assert self.folder is not None
        return self.folder / f"{window.row_off}-{window.col_off}.npz"


def summary_tags(summary: Summary) -> dict[str, str]:
    """Return the GeoTIFF tags that describe one image's map."""
    tags = {SUMMARY_TAG: json.dumps(asdict(summary)), ADAPTATION_TAG: summary.adaptation}
    return tags | ({STANDING_TAG: summary.standing.text} if summary.standing else {})


def _runs_layer(window: Window) -> str:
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
    """Describe and paint an image. The work is kept beside `path` until the block has ended well."""
    image = tiling.image
    with _workspace(path, not image.is_small) as folder:
        tiles = folder and folder / digest(size_and_mtime(image.path), tiling.key)
        cache = FeatureCache(tiling, tiles)
        if folder and tiles and not tiles.exists():
            _clear(folder, keep=[])
        cache.complete(workers, lambda pixels: progress(pixels * DESCRIBING), _tiles_needed(tiling, area))
        painter = painter_for(cache)
        parts = None
        if folder and tiles:
            way = [painter.adaptation, painter.standing.text] if painter.standing else []
            way += [polygons.identity for polygons in (area, edits) if polygons]
            parts = folder / digest(tiles.name, legend.identity, image.georeference.identity, *way)
            _clear(folder, keep=[tiles, parts])
        job = MapJob(cache, painter, legend, confidence, parts, area, runs, edits)
        yield job, job.paint(workers, lambda pixels: progress(pixels * (1 - DESCRIBING)))


def _tiles_needed(tiling: Tiling, area: "Outlines | None") -> list[TileWindow] | None:
    if area is None:
        return None
    blocks = tiling.image.bounds.split(tiling.block, tiling.block)
    spans = filter(None, (area.span(tiling.image.georeference, block) for block in blocks))
    return [tiling.tiles_of(span).grown(borders.MARGIN + tiling.recipe.reach) for span in spans]


def _clear(folder: Path, keep: list[Path]) -> None:
    """Of what an earlier run left for another image, model or way of reading."""
    for entry in folder.iterdir():
        if entry.is_dir() and entry not in keep:
            shutil.rmtree(entry)


@contextmanager
def _workspace(path: Path, needed: bool) -> Iterator[Path | None]:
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
