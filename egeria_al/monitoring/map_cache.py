"""Making each model's maps of a project's images, and caching them so that processes can share them safely."""

import json
import secrets
import shutil
import warnings
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from egeria_al.core.cluster import workers_for
from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaWarning, NoGroundError
from egeria_al.core.files import atomic_write, exclusive_use, require_written_file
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

LEASE_PREFIX = ".in-use-"  # the prefix of the lock files that mark a model's maps as in use
LAYOUT_VERSION = 2  # in the name of each cached map, so that a file in an earlier layout is never read
CHECKSUM_SUFFIX = ".checksum"
# An image with fewer pixels spends most of its time in Python code, so threads would only wait for each other.
TINY_IMAGE_PIXELS = 200_000


@dataclass(frozen=True, eq=False)
class _ImageMapJob:
    """Everything that is needed to map one image, so that the job can be sent to a cluster."""

    image_map: ImageMap
    cache: FeatureCache
    painter: Painter
    legend: Legend
    area: Outlines | None

    def run(self, workers: Workers, advance: ProgressStep) -> None:
        """Map the image and write its files with their checksums, unless another process has already done so."""
        image_map, image = self.image_map, self.cache.tiling.image
        parts = image_map.classes.with_suffix("")
        with exclusive_use(parts):  # a second process waits for the first one's map
            if _is_complete(image_map):
                advance(image.pixels)
                return
            folder = None if image.is_small else parts
            job = MapJob(self.cache, self.painter, self.legend, image_map.confidence is not None, folder, self.area)
            summary = job.paint(workers, advance)
            if image_map.confidence:
                job.write_confidence(image_map.confidence, durable=False)
                _write_checksum(image_map.confidence)
            if not _has_valid_checksum(image_map.classes):  # never rewrite an intact map: others may be reading it
                tags = summary_tags(summary) | {TOTALS_TAG: json.dumps(job.sum_over_parts("totals").tolist())}
                raster = Raster(job.bounds, job.georeference, self.legend, "class", tags)
                raster.write(image_map.classes, job.class_tiles(workers, no_progress), durable=False)
                _write_checksum(image_map.classes)
            shutil.rmtree(parts, ignore_errors=True)


@dataclass(frozen=True)
class RunOptions:
    """The progress callback and the workers with which maps are made.

    `with_confidence` also makes the confidence rasters. Without them, mapping takes half as long.
    """

    progress: ProgressCallback = no_progress
    jobs: int | None = None
    scheduler: str | None = None
    with_confidence: bool = True


def maps_folder(workspace: Workspace, model: Model) -> Path:
    """Return the cache folder for a model's image maps."""
    return workspace.folder.absolute() / CACHE / "maps" / model.id


def cached_mosaic(
    workspace: Workspace, model: Model, records: list[ImageRecord], area: Outlines | None, run_options: RunOptions
) -> Mosaic:
    """Return a model's mosaic of the images that intersect `area`, first making any image maps not in the cache.

    No process deletes the cached maps while the mosaic object exists. Raise `NoGroundError` if no image intersects the
    area.
    """
    folder = maps_folder(workspace, model)
    lease = _acquire_lease(workspace, folder)
    tilings = [_tiling_for_model(workspace, model, record) for record in records]
    identities = [(r.fingerprint, t.key, t.image.georeference.identity) for r, t in zip(records, tilings, strict=True)]
    # An image map depends on the neighbouring images, except with a model of format 1, which maps each by itself.
    context = [digest(identities)] if model.version > 1 else []
    context += [area.identity] if area else []
    image_maps = {}
    for index, (record, tiling, identity) in enumerate(zip(records, tilings, identities, strict=True)):
        image = tiling.image
        if area:
            require_georeference(image.path, image.georeference, "the area of interest")
        if area is None or area.span(image.georeference, image.bounds):
            name = digest(LAYOUT_VERSION, *identity, *context)
            paths = folder / f"{name}.tif", folder / f"{name}-confidence.tif" if run_options.with_confidence else None
            image_maps[index] = ImageMap(image.path, image.georeference, image.bounds, *paths, number=record.id)
    if not image_maps:
        raise NoGroundError(
            f"{records[0].survey} has no imagery in the area of interest. Choose another with `Project.set_area`."
        )
    if missing := {index for index, image_map in image_maps.items() if not _is_complete(image_map)}:
        with start_workers(run_options.jobs) as workers:
            caches = [workspace.cache(r, tiling, workers) for r, tiling in zip(records, tilings, strict=True)]
        painters = _make_painters(model, records, caches)
        caches = join_neighbours(caches) if model.version > 1 else caches
        jobs = [
            (_ImageMapJob(image_maps[index], caches[index], painters[index], model.legend, area), tilings[index].image)
            for index in spatial_order(caches)
            if index in missing
        ]
        are_tiny = all(image.pixels < TINY_IMAGE_PIXELS for _, image in jobs)
        # Mapping reads only the cached tiles, so a cluster needs access to the project but not to the images.
        with workers_for(1 if are_tiny else run_options.jobs, run_options.scheduler, [], folder) as workers:
            deque(workers.run_per_image(_ImageMapJob.run, jobs, run_options.progress), maxlen=0)
        for job, _ in jobs:
            for path in filter(None, (job.image_map.classes, job.image_map.confidence)):
                require_written_file(path)
    return Mosaic(list(image_maps.values()), lease=lease)


def _make_painters(model: Model, records: list[ImageRecord], caches: list[FeatureCache]) -> list[Painter]:
    """Return the painter for each image.

    All images that the model does not know are adapted to its light together, so that their maps meet without a seam.
    """
    known = [model.find_known_image(record.header_hash, record.fingerprint) for record in records]
    unknown_caches = [cache for cache, image in zip(caches, known, strict=True) if image is None]
    by_survey = {image and image.survey: image for image in known}
    painters = {survey: painter_for(model, image, unknown_caches) for survey, image in by_survey.items()}
    return [painters[image and image.survey] for image in known]


def _write_checksum(path: Path) -> None:
    """Write a file's checksum beside it, which marks the file as complete."""
    with atomic_write(path.with_suffix(CHECKSUM_SUFFIX), durable=False) as draft:
        draft.write_bytes(fingerprint(path).encode())


def _has_valid_checksum(path: Path) -> bool:
    """Tell whether a file exists and matches the checksum beside it."""
    checksum = path.with_suffix(CHECKSUM_SUFFIX)
    return path.exists() and checksum.exists() and checksum.read_bytes() == fingerprint(path).encode()


def _is_complete(image_map: ImageMap) -> bool:
    """Tell whether an image map's class raster, and its confidence raster if one is wanted, are intact."""
    return all(map(_has_valid_checksum, filter(None, (image_map.classes, image_map.confidence))))


def _acquire_lease(workspace: Workspace, folder: Path) -> BaseFileLock | None:
    """Create a model's folder of maps if needed, and return a lock that marks the maps as in use.

    The lock ends when the object is dropped or its process ends, even by a crash. Creating a new folder first deletes
    outdated ones. Return None if no lock can be made.
    """
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.parent / ".lock"):
            if not folder.exists():
                _delete_outdated_maps(workspace, folder.parent)
                folder.mkdir()
            _is_in_use(folder)  # called only to delete the leases that nobody holds any more
            lease = FileLock(folder / f"{LEASE_PREFIX}{secrets.token_hex(4)}", thread_local=False)
            lease.acquire()
    except (OSError, NotImplementedError):
        return None  # maps in a read-only project can be read, and nobody can delete them
    return lease


def _delete_outdated_maps(workspace: Workspace, maps: Path) -> None:
    """Delete the cached maps of old models. Keep the newest folder, those of audits, and those in use."""
    audited = {path.stem for path in (workspace.folder / AUDITED_MODELS).glob("*.model")}
    folders = sorted(filter(Path.is_dir, maps.iterdir()), key=lambda path: path.stat().st_mtime)
    for folder in folders[:-1]:
        if folder.name not in audited and not _is_in_use(folder):
            shutil.rmtree(folder, ignore_errors=True)


def _is_in_use(folder: Path) -> bool:
    """Tell whether any process holds a lease on a folder of maps. Delete the leases that nobody holds."""
    for path in folder.glob(f"{LEASE_PREFIX}*"):
        with suppress(Timeout):
            FileLock(path, timeout=0).acquire().lock.release()
            path.unlink(missing_ok=True)
    return any(folder.glob(f"{LEASE_PREFIX}*"))


def _tiling_for_model(workspace: Workspace, model: Model, record: ImageRecord) -> Tiling:
    """Return an image's tiling as this model reads it, and warn of a mismatch. Raise if its files were altered."""
    workspace.refuse_altered(record)
    image, options = _image_for_model(workspace, model, record)
    if model.spec != workspace.spec or image is not record.image:
        image = model.spec.conform(image, options, "model")
        for remark in set(image.remarks) - set(record.image.remarks):
            workspace.warn_once(f"{image.path}: {remark}.")
    return model.spec.tiling(image)


def _image_for_model(workspace: Workspace, model: Model, record: ImageRecord) -> tuple[Image, ReadOptions]:
    """Return the image, and its read options, with the values that the model learned from.

    A later `reread` may have changed how the project reads those values. The place and the clouds stay its own.
    """
    image = record.image
    known = model.find_known_image(record.header_hash, record.fingerprint)
    options = known.options if known else model.options if model.version == 1 else record.options.without_upgrade()
    options = options if known else replace(options, strict=model.options.strict)
    is_upgrade_alike = not model.needs_explicit_options and options.as_stored == record.options.as_stored
    is_upgrade_alike &= options.strict == record.options.strict
    has_bands = set(model.spec.recipe.bands) <= set(image.bands)
    if (is_upgrade_alike and has_bands) or workspace.problem(record):
        return image, record.options
    with warnings.catch_warnings(action="ignore", category=EgeriaWarning):  # the project has already warned
        options = model.read_options(options, image.path, image.files)
    header = read_header(image.path, options, image.files)
    if (header.bands, header.indexes, header.encodings) == (image.bands, image.indexes, image.encodings):
        return image, options
    inspected = inspect_image(image.path, options.overridden(clouds="none"), image.files, model.spec.recipe.bands)
    return replace(inspected, georeference=image.georeference, clouds=image.clouds), options
