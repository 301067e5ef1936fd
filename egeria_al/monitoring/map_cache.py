"""Each model's maps of a project's images, kept in the cache and shared safely between processes."""

import json
import secrets
import shutil
import warnings
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from egeria_al.core.cluster import workers_for
from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaWarning, NoGroundError
from egeria_al.core.files import atomic_write, require_written_file
from egeria_al.core.parallel import ProgressCallback, ProgressStep, Workers, no_progress, start_workers
from egeria_al.features.cache import FeatureCache
from egeria_al.features.joins import join_neighbours, spatial_order
from egeria_al.features.tiling import Tiling
from egeria_al.geo.outlines import Outlines
from egeria_al.imagery.header import read_header
from egeria_al.imagery.identity import fingerprint
from egeria_al.imagery.image import Image
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from egeria_al.mapping.geotiff import Raster
from egeria_al.mapping.job import MapJob, summary_tags
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.mosaic import TOTALS_TAG, ImageMap, Mosaic, require_georeference
from egeria_al.mapping.painter import Painter
from egeria_al.model.adapt import painter_for
from egeria_al.model.model import Model
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import AUDITED_MODELS, CACHE, Workspace

IN_USE = ".in-use-"
SEAL = ".checksum"
TINY = 200_000  # pixels. Such a frame's time goes to Python itself, so threads would only wait for each other.


@dataclass(frozen=True, eq=False)
class _ImageMapJob:
    """All that painting one image takes, so that it can be sent to a cluster."""

    image_map: ImageMap
    cache: FeatureCache
    painter: Painter
    legend: Legend
    area: Outlines | None

    def run(self, workers: Workers, advance: ProgressStep) -> None:
        image_map, image = self.image_map, self.cache.tiling.image
        parts = image_map.classes.with_suffix("")
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):  # a second process waits for the first one's map
                held.enter_context(FileLock(parts.with_name(f".{parts.name}.lock")))
            if _is_whole(image_map):
                advance(image.pixels)
                return
            folder = None if image.is_small else parts
            job = MapJob(self.cache, self.painter, self.legend, image_map.confidence is not None, folder, self.area)
            summary = job.paint(workers, advance)
            if image_map.confidence:
                job.write_confidence(image_map.confidence)
                _seal(image_map.confidence)
            if not _is_sealed(image_map.classes):  # else others may be reading it
                tags = summary_tags(summary) | {TOTALS_TAG: json.dumps(job.summed("totals").tolist())}
                raster = Raster(job.bounds, job.georeference, self.legend, "class", tags)
                raster.write(image_map.classes, job.class_tiles(workers, no_progress))
                _seal(image_map.classes)
            shutil.rmtree(parts, ignore_errors=True)


@dataclass(frozen=True)
class RunOptions:
    """Who paints the maps, and who hears of it. Without their confidence, they take half as long."""

    progress: ProgressCallback = no_progress
    jobs: int | None = None
    scheduler: str | None = None
    with_confidence: bool = True


def maps_folder(workspace: Workspace, model: Model) -> Path:
    return workspace.folder.absolute() / CACHE / "maps" / model.id


def cached_mosaic(
    workspace: Workspace, model: Model, records: list[ImageRecord], area: Outlines | None, run_options: RunOptions
) -> Mosaic:
    """Map what the model has not mapped yet of an area. No process deletes the maps while the mosaic lives."""
    folder = maps_folder(workspace, model)
    lease = _lease(workspace, folder)
    tilings = [_tiling(workspace, model, record) for record in records]
    identities = [(r.fingerprint, t.key, t.image.georeference.identity) for r, t in zip(records, tilings, strict=True)]
    # A model of format 1 maps each image by itself, as it always has.
    context = [digest(identities)] if model.version > 1 else []
    context += [area.identity] if area else []
    image_maps = {}
    for place, (record, tiling, identity) in enumerate(zip(records, tilings, identities, strict=True)):
        image = tiling.image
        if area:
            require_georeference(image.path, image.georeference, "the area of interest")
        if area is None or area.span(image.georeference, image.bounds):
            name = digest(*identity, *context)
            paths = folder / f"{name}.tif", folder / f"{name}-confidence.tif" if run_options.with_confidence else None
            image_maps[place] = ImageMap(image.path, image.georeference, image.bounds, *paths, number=record.id)
    if not image_maps:
        raise NoGroundError(
            f"{records[0].survey} has no imagery in the area of interest. Choose another with `Project.set_area`."
        )
    if missing := {place for place, image_map in image_maps.items() if not _is_whole(image_map)}:
        with start_workers(run_options.jobs) as workers:
            caches = [workspace.cache(r, tiling, workers) for r, tiling in zip(records, tilings, strict=True)]
        painters = _painters(model, records, caches)
        caches = join_neighbours(caches) if model.version > 1 else caches
        jobs = [
            (_ImageMapJob(image_maps[place], caches[place], painters[place], model.legend, area), tilings[place].image)
            for place in spatial_order(caches)
            if place in missing
        ]
        are_tiny = all(image.pixels < TINY for _, image in jobs)
        # Painting reads the cached tiles and no image, so only the project need be shared.
        with workers_for(1 if are_tiny else run_options.jobs, run_options.scheduler, [], folder) as workers:
            deque(workers.run_per_image(_ImageMapJob.run, jobs, run_options.progress), maxlen=0)
        for job, _ in jobs:
            for path in filter(None, (job.image_map.classes, job.image_map.confidence)):
                require_written_file(path)
    return Mosaic(list(image_maps.values()), lease=lease)


def _painters(model: Model, records: list[ImageRecord], caches: list[FeatureCache]) -> list[Painter]:
    """Images that the model does not know are matched to its light together, so that they meet without a seam."""
    known = [model.known(record.header_hash, record.fingerprint) for record in records]
    strangers = [cache for cache, image in zip(caches, known, strict=True) if image is None]
    kinds = {image and image.survey: image for image in known}
    painters = {survey: painter_for(model, image, strangers) for survey, image in kinds.items()}
    return [painters[image and image.survey] for image in known]


def _seal(path: Path) -> None:
    with atomic_write(path.with_suffix(SEAL), durable=False) as draft:
        draft.write_bytes(fingerprint(path).encode())


def _is_sealed(path: Path) -> bool:
    seal = path.with_suffix(SEAL)
    return path.exists() and seal.exists() and seal.read_bytes() == fingerprint(path).encode()


def _is_whole(image_map: ImageMap) -> bool:
    return all(map(_is_sealed, filter(None, (image_map.classes, image_map.confidence))))


def _lease(workspace: Workspace, folder: Path) -> BaseFileLock | None:
    """A lock that marks a model's maps as in use until it is dropped, or its process ends however it may."""
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / ".lock"):
            if not folder.exists():
                _clear_outdated(workspace, folder.parent)
                folder.mkdir()
            _is_in_use(folder)  # clears away earlier leases
            lease = FileLock(folder / f"{IN_USE}{secrets.token_hex(4)}", thread_local=False)
            lease.acquire()
    except (OSError, NotImplementedError):
        return None  # maps in a read-only project can be read, and nobody can delete them
    return lease


def _clear_outdated(workspace: Workspace, maps: Path) -> None:
    """The latest model's maps stay, and those of audits."""
    audited = {path.stem for path in (workspace.folder / AUDITED_MODELS).glob("*.model")}
    folders = sorted(filter(Path.is_dir, maps.iterdir()), key=lambda path: path.stat().st_mtime)
    for folder in folders[:-1]:
        if folder.name not in audited and not _is_in_use(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _is_in_use(folder: Path) -> bool:
    """Removes the leases that nobody holds."""
    for path in folder.glob(f"{IN_USE}*"):
        with suppress(Timeout):
            FileLock(path, timeout=0).acquire().lock.release()
            path.unlink(missing_ok=True)
    return any(folder.glob(f"{IN_USE}*"))


def _tiling(workspace: Workspace, model: Model, record: ImageRecord) -> Tiling:
    """The image as this model reads it, with a warning for each way in which that may mislead."""
    image = record.image
    if (
        workspace.problem(record) is None
        and read_header(image.path, record.options, image.files).georeference != image.georeference
    ):
        workspace.warn_once(
            f"{image.path}: its georeferencing has changed. "
            "The old one counts until you add it again with `Project.add`."
        )
    image, options = _as_the_model_read_it(workspace, model, record)
    if model.spec != workspace.spec or image is not record.image:
        image = model.spec.conform(image, options, "model")
        for remark in set(image.remarks) - set(record.image.remarks):
            workspace.warn_once(f"{image.path}: {remark}.")
    return model.spec.tiling(image)


def _as_the_model_read_it(workspace: Workspace, model: Model, record: ImageRecord) -> tuple[Image, ReadOptions]:
    """Return the image with the values that the model learned from, which a later `reread` may have changed.

    The georeference stays the project's.
    """
    image = record.image
    known = model.known(record.header_hash, record.fingerprint)
    options = known.options if known else model.options if model.version == 1 else record.options.without_upgrade()
    is_upgrade_alike = not model.needs_explicit_options and options.as_stored == record.options.as_stored
    has_bands = set(model.spec.recipe.bands) <= set(image.bands)
    if (is_upgrade_alike and has_bands) or workspace.problem(record):
        return image, record.options
    with warnings.catch_warnings(action="ignore", category=EgeriaWarning):  # the project has said so already
        options = model.read_options(options, image.path, image.files)
    header = read_header(image.path, options, image.files)
    if (header.bands, header.indexes, header.encodings) == (image.bands, image.indexes, image.encodings):
        return image, options
    inspected = inspect_image(image.path, options, image.files, model.spec.recipe.bands)
    return replace(inspected, georeference=image.georeference), options
