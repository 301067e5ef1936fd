"""Map many images in one run, and add up their figures."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from egeria_al.core import receipts
from egeria_al.core.cluster import workers_for
from egeria_al.core.errors import ArgumentError, ClusterError, EgeriaError, NoGroundError, OutputExistsError, warn
from egeria_al.core.files import (
    PathLike,
    as_paths,
    atomic_write,
    refuse_existing,
    remove_if_empty,
    require_written_file,
)
from egeria_al.core.parallel import ProgressCallback, ProgressStep, Workers, no_progress
from egeria_al.geo.georeference import Georeference
from egeria_al.geo.tables import read_table, write_table
from egeria_al.imagery.discover import find_images
from egeria_al.imagery.grouping import Files, image_name
from egeria_al.imagery.header import refuse_unused_options
from egeria_al.imagery.identity import find_overwritten_input, source_files
from egeria_al.imagery.image import Image
from egeria_al.mapping.export import PatchOptions, remove_export_drafts
from egeria_al.mapping.job import SUMMARY_TAG
from egeria_al.mapping.legend import Colour, Legend
from egeria_al.mapping.mosaic import EditOverlay, ImageMap, Mosaic, read_tags, require_georeference
from egeria_al.mapping.summary import Cover, Summary, class_covers, parse_summary
from egeria_al.model.artifact import ModelArtifact
from egeria_al.model.request import ImageRequest, Outputs, map_warnings

if TYPE_CHECKING:
    from egeria_al.geo.outlines import Outlines
    from egeria_al.geo.zones import Zones


UNFINISHED = ".egeria-unfinished"  # this file is in the output folder until a run has finished
SUMMARY_FILE = "summary.csv"
PATCH_FORMATS = ("gpkg", "geojson")
DRIFT_REMARK = "its offset varies, and this GeoTIFF is moved by only the mean; `Project.map` corrects all of it"

HEADINGS = ["image", "zone", "class", "pixels", "hectares", "model", "error"]


@dataclass(frozen=True)
class ImageResult:
    """The result for one image of a batch: a summary of its map, or else an error.

    Attributes
    ----------
    image, map : Path
        The image, and its class map.
    summary : Summary or None
        The map's size and class areas; None if the image failed.
    error : str or None
        Why the image failed, and how to fix that.
    remarks : tuple of str
        What was guessed about the image, and how it differs from what the model knows.
    was_kept : bool
        True if an earlier run had finished this map, so that it was not made again.
    """

    image: Path
    map: Path
    summary: Summary | None = None
    error: str | None = None
    remarks: tuple[str, ...] = ()
    was_kept: bool = False


@dataclass(frozen=True)
class BatchResult:
    """The result of `Model.classify_all`. All figures are mapped ones, without an interval.

    Attributes
    ----------
    model : str
        The id of the model.
    images : list of ImageResult
        One result for each image, in the order of the images. Images that failed are included.
    total : dict of str to Cover, or None
        Each class's total over all images. None if images overlap, since some ground would count twice.
    zones : dict
        The same for each site; None for a site that misses the imagery.
    """

    model: str
    images: list[ImageResult]
    total: dict[str, Cover] | None
    zones: dict[str, dict[str, Cover] | None]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values that can be written as JSON.

        Returns
        -------
        dict
            What `egeria classify --json` prints.
        """
        mapped = [{"image": str(r.image), "map": str(r.map), **asdict(r.summary)} for r in self.images if r.summary]
        failed = [{"image": str(r.image), "error": r.error} for r in self.images if r.error]
        figures = {"images": mapped, "failed": failed, "model": self.model}
        return figures | ({"mapped_zones": asdict(self)["zones"]} if self.zones else {})


class ProjectSettings(NamedTuple):
    """The settings of a project that apply when its model maps a batch: area, sites, colours and hand edits."""

    area: "Outlines | None" = None
    zones: "Zones | None" = None
    colours: dict[int, Colour] | None = None
    # For one of the project's images: its hand edits, and its place if it was lined up with another survey.
    corrections_for: Callable[[Path], tuple[EditOverlay | None, Georeference | None]] = lambda image: (None, None)


def classify_all(
    model: ModelArtifact,
    project: ProjectSettings,
    images: PathLike | Iterable[PathLike],
    folder: PathLike,
    *,
    confidence: bool = False,
    overlay: bool = False,
    patches: str | None = None,
    patch_classes: Sequence[str] = (),
    min_patch: float = 0,
    summary: bool = False,
    adapt: bool = True,
    zones: "PathLike | Zones | None" = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback = no_progress,
    on_image: Callable[[ImageResult], None] | None = None,
    **options: Any,
) -> BatchResult:
    """Map images into a folder. See `Model.classify_all`."""
    paths, folder = as_paths(images), Path(folder)
    if scheduler:  # workers have working directories of their own
        paths, folder = [path.absolute() for path in paths], folder.absolute()
    area = project.area
    area_name = "the polygons of the project's area of interest"
    if zones is None:
        zones = project.zones
    else:
        from egeria_al.geo.outlines import intersect_outlines  # shapely is loaded only where it is needed
        from egeria_al.geo.zones import as_zones, zone_outlines

        zones = as_zones(zones)
        area = intersect_outlines(area, zone_outlines(zones) if zones else None)
        area_name = "the zones"

    found = find_images(paths, model.spec.recipe.bands, clouds=options.get("clouds"))

    def request_for(image: Path) -> ImageRequest:
        request = ImageRequest.of(model, image, adapt, options, found[image])
        edits, place = project.corrections_for(image)
        return replace(request, area=area, colours=project.colours, edits=edits, place=place)

    extras = Extras(confidence, overlay, patches, patch_classes, min_patch)
    batch = Batch(model, found, folder, extras, request_for, overwrite)
    refuse_unused_options(list(batch.headers.values()), options)
    if summary and not (receipts.is_unchanged(folder / SUMMARY_FILE) and is_summary_of(folder / SUMMARY_FILE, batch)):
        refuse_existing(folder / SUMMARY_FILE, overwrite)
    if zones is project.zones and not all(header.georeference.crs for header in batch.headers.values()):
        zones = None  # the caller did not ask for the project's sites, so they are no reason to refuse an image
    check_polygons(batch, zones, area, area_name)

    report_image = on_image or (lambda result: None)
    for result in batch.known:
        report_image(result)
    files = [source for header in batch.headers.values() for file in header.files for source in source_files(file)]
    with workers_for(jobs, scheduler, files, folder) as workers:
        for result in batch.run(workers, progress):
            for path in batch.outputs[result.image].paths if scheduler and result.summary else ():
                require_written_file(path)
            report_image(result)
    batch_result = collect_results(batch, zones)
    if summary:
        with receipts.writing_receipts({folder / SUMMARY_FILE: model.id}):
            write_summary(folder / SUMMARY_FILE, batch_result)
    elif _lists_replaced_map(folder / SUMMARY_FILE, batch):
        receipts.retire(folder / SUMMARY_FILE)
    return batch_result


@dataclass(frozen=True, eq=False)
class ImageTask:
    """One image of a batch that still has to be mapped."""

    request: ImageRequest
    outputs: Outputs
    header: Image

    def run(self, workers: Workers, progress: ProgressStep) -> ImageResult:
        """Map the image and write its files. An error is returned in the result, unless it is a `ClusterError`."""
        image, path = self.request.image, self.outputs.classes
        try:
            tiling = self.request.tiling()
            summary = self.request.write(tiling, self.outputs, workers, progress)
        except ClusterError:
            raise  # this image is not the cause, and the next one would fail too
        except EgeriaError as error:
            return ImageResult(image, path, error=str(error))
        except OSError as error:
            return ImageResult(image, path, error=f"{image}: {error}. Check its drive, then run the command again.")
        return ImageResult(image, path, summary, remarks=_remarks(tiling.image, summary))


def _remarks(image: Image, summary: Summary) -> tuple[str, ...]:
    """Return the remarks about how an image was read, followed by the warnings about its map."""
    return (*image.remarks, *([DRIFT_REMARK] if image.georeference.drift else []), *map_warnings(summary))


def output_stems(images: list[Path]) -> list[str]:
    """Return a distinct file name stem for each image's outputs.

    It is the image's own stem if possible. Where two images share one, their suffixes or folder names are added.
    """
    stems = [image.stem for image in images]
    for depth in range(max((len(image.absolute().parts) for image in images), default=0)):
        taken = Counter(stem.casefold() for stem in stems)
        names = Counter(image.name.casefold() for image in images)
        twins = Counter((image.parent, image.stem.casefold()) for image in images)
        for i, image in enumerate(images):
            if taken[stems[i].casefold()] > 1:
                levels = depth + (names[image.name.casefold()] > 1)
                folders = image.absolute().parts[1:-1][-levels:] if levels else ()
                suffix = [image.suffix[1:]] if not folders or twins[image.parent, image.stem.casefold()] > 1 else []
                stems[i] = "-".join([*(re.sub(r"^\.+", "", folder) for folder in folders), image.stem, *suffix])
    return stems


@dataclass(frozen=True)
class Extras:
    """The files to write in addition to each class map."""

    confidence: bool = False
    overlay: bool = False
    patch_format: str | None = None
    patch_classes: Sequence[str] = ()
    smallest_patch: float = 0.0

    def __post_init__(self) -> None:
        if self.patch_format not in (None, *PATCH_FORMATS):
            raise ArgumentError(f"Patches cannot be written as {self.patch_format!r}. Choose gpkg or geojson.")

    def outputs(self, folder: Path, stem: str, legend: Legend) -> Outputs:
        """Return the paths of one image's output files in `folder`, with the options for its patches."""
        outputs = Outputs(
            folder / f"{stem}.tif",
            folder / f"{stem}-confidence.tif" if self.confidence else None,
            folder / f"{stem}-overlay.png" if self.overlay else None,
        )
        if self.patch_format is None:
            return outputs
        options = PatchOptions.of_classes(legend, self.patch_classes, self.smallest_patch)
        return replace(outputs, patches=folder / f"{stem}-patches.{self.patch_format}", patch_options=options)


class Batch:
    """A run that maps many images into one folder.

    The constructor checks all images and outputs. `known` then holds the results that need no work: those of images
    that cannot be mapped, and of maps that an earlier run finished.
    """

    def __init__(
        self,
        model: ModelArtifact,
        images: dict[Path, Files],
        folder: Path,
        extras: Extras,
        request_for: Callable[[Path], ImageRequest],
        overwrite: bool,
    ) -> None:
        self.model, self._marker = model, folder / UNFINISHED
        stems = output_stems([image_name(image, files) for image, files in images.items()])
        self.outputs = {i: extras.outputs(folder, stem, model.legend) for i, stem in zip(images, stems, strict=True)}
        if folder.exists() and not folder.is_dir():
            raise ArgumentError(f"{folder}: is a file. Give `folder=` a folder for the maps.")
        _refuse_clashes(self.outputs, [file for files in images.values() for file in files])
        self.headers: dict[Path, Image] = {}
        self.known: list[ImageResult] = []
        self._done: list[ImageResult] = []
        self._tasks: list[ImageTask] = []
        for image, outputs in self.outputs.items():
            request = request_for(image)
            try:
                header = self.headers[image] = request.check()
            except EgeriaError as error:
                self.known.append(ImageResult(image, outputs.classes, error=str(error)))
                continue
            export = outputs.export(request.map_hash() if any(map(Path.exists, outputs.paths)) else "")
            if not overwrite:
                export.refuse_other_files()
            # `overwrite` makes every map again, except when it resumes a run that was stopped.
            if (not overwrite or self._marker.exists()) and export.is_finished():
                finished = parse_summary(read_tags(outputs.classes)[SUMMARY_TAG])
                self.known.append(
                    ImageResult(image, outputs.classes, finished, None, _remarks(header, finished), was_kept=True)
                )
            else:
                self._tasks.append(ImageTask(request, outputs, header))

    @property
    def results(self) -> list[ImageResult]:
        """The results so far, in the order of the images."""
        by_image = {result.image: result for result in (*self.known, *self._done)}
        return [by_image[image] for image in self.outputs if image in by_image]

    def run(self, workers: Workers, report: ProgressCallback) -> Iterator[ImageResult]:
        """Map the remaining images, and yield each result as it comes. A new folder is removed if left empty."""
        with remove_if_empty(self._marker.parent):
            yield from self._run(workers, report)

    def _run(self, workers: Workers, report: ProgressCallback) -> Iterator[ImageResult]:
        """Do the work of `run`. A marker file stays in the folder until all images are done."""
        folder = self._marker.parent
        if self._tasks:
            remove_export_drafts(folder, (task.outputs.export() for task in self._tasks))
            with atomic_write(self._marker, durable=False) as draft:
                draft.touch()
        if self._tasks and isinstance(workers.executor, ThreadPoolExecutor):
            # Loading the first kernel takes half a second, so start that now, while the first image is being inspected.
            workers.executor.submit(self.model.surveys[0].scorer, np.zeros((len(self.model.spec.recipe.columns), 2)))
        for result in workers.run_per_image(ImageTask.run, [(task, task.header) for task in self._tasks], report):
            self._done.append(result)
            yield result
        self._marker.unlink(missing_ok=True)


def _refuse_clashes(outputs: dict[Path, Outputs], inputs: list[Path]) -> None:
    """Raise `OutputExistsError` if an output would replace an input, or two images would write the same file."""
    if source := find_overwritten_input([path for files in outputs.values() for path in files.paths], inputs):
        raise OutputExistsError(f"{source} is an input and would be replaced. Choose another `folder=`.")
    written: dict[str, Path] = {}
    for image, path in ((image, path) for image, files in outputs.items() for path in files.paths):
        if (other := written.setdefault(str(path).casefold(), image)) != image:
            raise OutputExistsError(f"{other} and {image} would both be written to {path}. Rename one of them.")


def batch_mosaic(batch: Batch, zones: "Zones | None") -> Mosaic:
    """Return the maps of the images that have not failed, as a mosaic. Raise if sites cannot be laid over them."""
    failed = {result.image for result in batch.results if result.error}
    image_maps = [
        ImageMap(image, header.georeference, header.bounds, batch.outputs[image].classes)
        for image, header in batch.headers.items()
        if image not in failed
    ]
    # Zones that limit the maps were already applied when the maps were painted.
    return Mosaic(image_maps, zones, keeps_to_zones=False)


def check_polygons(batch: Batch, zones: "Zones | None", area: "Outlines | None", what: str) -> None:
    """Raise if the sites or the area cannot be laid over the images, or if the area misses them all.

    This is called before any work is done. `what` names the area in the message.
    """
    image_maps = batch_mosaic(batch, zones).image_maps
    for image_map in image_maps if area else ():
        require_georeference(image_map.image, image_map.georeference, what)
    if area and image_maps and not any(area.span(image_map.georeference, image_map.bounds) for image_map in image_maps):
        raise NoGroundError(
            f"Nothing would be mapped: {what} lie outside the imagery. Check their position and coordinate system, "
            "or map the whole images with `model=FILE` and without `zones=`."
        )


def collect_results(batch: Batch, zones: "Zones | None") -> BatchResult:
    """Collect a batch's results, with the totals over all images and in each site. Warn of sites without imagery."""
    maps = batch_mosaic(batch, zones)
    if not maps.image_maps:
        return BatchResult(batch.model.id, batch.results, None, {})
    total = _total(batch, maps)
    by_zone: dict[str, dict[str, Cover] | None] = {}
    for zone, tally in (maps.tally().zones if zones else {}).items():
        by_zone[zone] = class_covers(tally, batch.model.legend.names, has_area=True) if tally[0].any() else None
        if by_zone[zone] is None:
            warn(f"Site {zone} lies outside the surveyed imagery.")
    return BatchResult(batch.model.id, batch.results, total, by_zone)


def _total(batch: Batch, maps: Mosaic) -> dict[str, Cover] | None:
    """Add up each class over all images. If images overlap, warn and return None instead."""
    for index, image_map in enumerate(maps.image_maps):
        if overlapping := maps.earlier_overlapping(index):
            counted = " In sites, the first image counts." if maps.zones else ""
            warn(
                f"{overlapping[0].image.name} and {image_map.image.name} overlap, so the figures are per image: "
                f"do not add them up. `Report` counts shared ground once.{counted}"
            )
            return None
    total = {}
    for name in batch.model.legend.names.values():
        parts = [result.summary.classes[name] for result in batch.results if result.summary]
        hectares = sum(part.hectares or 0 for part in parts) if maps.has_area else None
        total[name] = Cover(sum(part.pixels for part in parts), hectares)
    return total


def write_summary(path: Path, batch: BatchResult) -> None:
    """Write a CSV table with a row for each class in each image and site, and a row for each image that failed."""
    parts = [(str(result.image), "", result.summary.classes) for result in batch.images if result.summary]
    parts += [("", zone, figures) for zone, figures in batch.zones.items() if figures]
    rows: list[tuple[object, ...]] = [
        (image, zone, name, cover.pixels, cover.hectares, batch.model, "")
        for image, zone, figures in parts
        for name, cover in figures.items()
    ]
    rows += [(str(r.image), "", "", None, None, batch.model, r.error) for r in batch.images if r.error]
    write_table(path, HEADINGS, rows)


def is_summary_of(path: Path, batch: Batch) -> bool:
    """Tell whether a file is this batch's own summary from an earlier run, and so may be replaced."""
    try:
        table = read_table(path, lambda cells: cells == HEADINGS, "")
    except EgeriaError:
        return False
    images = {"", *map(str, batch.outputs)}
    return all(row[0] in images and row[HEADINGS.index("model")] == batch.model.id for row in table.rows)


def _lists_replaced_map(path: Path, batch: Batch) -> bool:
    """Tell whether a file is an earlier run's summary with figures that this batch's maps no longer have."""
    if not (path.is_file() and receipts.has_receipt(path)):
        return False
    try:
        table = read_table(path, lambda cells: cells == HEADINGS, "")
    except EgeriaError:
        return False
    covers = {str(result.image): result.summary.classes for result in batch.results if result.summary}
    return any(
        image in covers and (model != batch.model.id or str(covers[image].get(name, Cover(0, None)).pixels) != pixels)
        for image, _, name, pixels, _, model, _ in table.rows
    )
