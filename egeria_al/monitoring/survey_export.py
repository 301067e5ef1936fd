"""Writing a survey's map as one GeoTIFF, with its patches and its cover map."""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from egeria_al.core import receipts
from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError, InputError, OutputExistsError
from egeria_al.core.files import exclusive_use, file_stem, remove_drafts
from egeria_al.core.parallel import Workers, progress_stage, start_workers
from egeria_al.geo.gps_files import further_files
from egeria_al.imagery.identity import find_overwritten_input
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.train import current_model
from egeria_al.mapping.canvas import Canvas, CoverGrid
from egeria_al.mapping.export import MapExport, PatchFormat, PatchOptions, refuse_degrees, remove_export_drafts
from egeria_al.mapping.geotiff import Raster, compress_blocks, sidecar_of
from egeria_al.mapping.job import ADAPTATION_TAG, STANDING_TAG
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.mosaic import BLOCK
from egeria_al.mapping.styles import style_of, write_cover_style
from egeria_al.mapping.summary import Cover, Standing
from egeria_al.model.adapt import NO_ADAPTATION
from egeria_al.model.model import Model
from egeria_al.monitoring.audited_maps import MapInputs
from egeria_al.monitoring.map_cache import CHECKSUM_SUFFIX, RunOptions, maps_folder
from egeria_al.monitoring.survey_map import SurveyMap, mapped_figures, survey_map
from egeria_al.monitoring.written import MAP, inputs_hash, note_written
from egeria_al.store.workspace import Workspace

SURVEY_TAG, EDITS_TAG = "EGERIA_SURVEY", "EGERIA_EDITS"
MAPPING_PROGRESS = 0.6  # the share of the progress bar that making the image maps takes


@dataclass(frozen=True)
class MapResult:
    """The files and figures that `Project.map` made. All figures are counted on the map, and have no interval.

    Attributes
    ----------
    survey : str
        The survey.
    model : str
        The id of the model.
    standing : Standing
        How far the map is based on labels of this survey.
    map : Path
        The class map.
    cover : Path or None
        The cover map, if one was asked for.
    patches : list of Path
        A file for each format that was asked for. If a GPS unit cannot hold all the patches, further GPX files follow.
    patch_count : int or None
        The number of patches in each format; None if no patches were asked for.
    classes : dict of str to Cover
        Each class's pixels and hectares, with ground that several images cover counted once.
    zones : dict
        The same for each of the project's sites; None for one that misses the imagery.
    edited : dict of str to float
        The hectares that hand edits set to each class.
    not_surveyed_hectares : float
        The area that hand edits mark as not surveyed.
    notes : list of str
        Remarks that should be read with the figures.
    """

    survey: str
    model: str
    standing: Standing
    map: Path
    cover: Path | None
    patches: list[Path]
    patch_count: int | None
    classes: dict[str, Cover]
    zones: dict[str, dict[str, Cover] | None]
    edited: dict[str, float]
    not_surveyed_hectares: float
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values that can be written as JSON.

        Returns
        -------
        dict
            What `egeria map --json` prints.
        """
        paths = {"map": str(self.map), "cover": self.cover and str(self.cover), "patches": list(map(str, self.patches))}
        return asdict(self) | paths


@dataclass(frozen=True)
class MapRequest:
    """The arguments of `Project.map`, which are checked when the request is created."""

    survey: str
    folder: Path
    formats: tuple[str, ...]
    codes: tuple[int, ...]  # the codes of the classes whose patches are written
    smallest: float
    simplify: float
    buffer: float
    cover: float | None

    def __post_init__(self) -> None:
        sizes = {"min_patch": self.smallest, "simplify": self.simplify, "buffer": self.buffer}
        for name, size in (sizes | {"cover": self.cover or 0}).items():
            if not 0 <= size < math.inf:
                raise ArgumentError(f"`{name}=` cannot be {size:g}. Give 0 or more.")
        if self.folder.exists() and not self.folder.is_dir():
            raise ArgumentError(f"{self.folder}: is a file. Give `folder=` a folder for the map.")

    def path(self, ending: str) -> Path:
        """Return the path of an output: the survey's name, made safe for a file name, followed by `ending`."""
        return self.folder / f"{file_stem(self.survey)}{ending}"

    @property
    def patch_paths(self) -> list[Path]:
        """The path of the patch file in each requested format."""
        return [self.path(f"-patches.{name}") for name in self.formats]

    @property
    def cover_path(self) -> Path | None:
        """The path of the cover map, or None if none was requested."""
        return None if self.cover is None else self.path("-cover.tif")

    def arguments(self, workspace: Workspace) -> dict[str, str]:
        """Return the arguments that ask for the same files, without the folder, the survey and any defaults."""
        arguments = {"patches": ",".join(self.formats)} if self.formats else {}
        sizes = {"min_patch": self.smallest, "simplify": self.simplify, "buffer": self.buffer, "cover": self.cover}
        arguments |= {name: f"{size:g}" for name, size in sizes.items() if size}
        if self.codes != (workspace.target,):
            arguments["patch_classes"] = ",".join(workspace.classes.names[code] for code in self.codes)
        return arguments


def write_map(
    store: FeatureStore, request: MapRequest, model: Model | None, run_options: RunOptions, overwrite: bool
) -> MapResult:
    """Map a survey and write its class map, with the requested patches and cover map. See `Project.map`."""
    workspace = store.workspace
    progress = run_options.progress
    _check_images(workspace, request)
    inputs = None if model else inputs_hash(store, MAP, [request.survey], has_sites=bool(request.formats))
    model = model or current_model(store)
    export = _plan_export(workspace, request, model)
    if not overwrite:
        export.refuse_other_files()

    painting = RunOptions(
        progress_stage(progress, 0, MAPPING_PROGRESS),
        run_options.jobs,
        run_options.scheduler,
        with_confidence=bool(request.formats),
    )
    chosen = survey_map(store, request.survey, None, model, painting)
    figures = mapped_figures(workspace, chosen)
    canvas = Canvas.of(chosen.mosaic, chosen.recode)
    legend = Legend(workspace.classes.active, model.id, workspace.colours)
    cover = None if request.cover is None else CoverGrid.of(canvas, workspace.target, request.cover)
    remove_export_drafts(request.folder, [export])
    _remove_cached_drafts(maps_folder(workspace, model), chosen)
    tags = _tags(workspace, request.survey, chosen)
    patch_format = _patch_format(workspace, request, canvas, legend) if request.formats else None
    with exclusive_use(receipts.receipt_of(export.class_map)), start_workers(run_options.jobs) as workers:
        write_cover = partial(_write_cover, request.cover_path, cover, legend, tags, workers)
        count = export.write(
            canvas, legend, tags, patch_format, write_cover, workers, progress_stage(progress, MAPPING_PROGRESS, 1)
        )
    if inputs:
        note_written(workspace, MAP, [request.survey], inputs, export.class_map, request.arguments(workspace))
    return MapResult(
        survey=request.survey,
        model=model.id,
        standing=chosen.standing,
        map=export.class_map,
        cover=request.cover_path,
        patches=[file for path in request.patch_paths for file in (path, *further_files(path))],
        patch_count=count if request.formats else None,
        classes=figures.classes,
        zones=figures.zones,
        edited=figures.edited,
        not_surveyed_hectares=figures.not_surveyed_hectares,
        notes=figures.notes() + _notes(canvas, model),
    )


def _check_images(workspace: Workspace, request: MapRequest) -> None:
    """Raise if an image of the survey is not georeferenced, or an output would overwrite an image of the project."""
    for record in workspace.records(request.survey):
        if record.image.georeference.is_local:
            refuse_degrees(record.image.path, request.formats)
        if not (record.image.georeference.on_earth or workspace.is_placed(request.survey)):
            raise InputError(
                f"{record.image.path}: is not georeferenced, and has no coordinate system that it shares with the "
                f"others, so it cannot be part of one map of {request.survey}. "
                "Georeference it, or make a map of each image with `Project.classify_all`."
            )
    written = [path for path in (request.path(".tif"), request.cover_path) if path]
    if source := find_overwritten_input(written, [record.image.path for record in workspace.records()]):
        raise OutputExistsError(f"{source} is an image of the project and would be replaced. Choose another `folder=`.")


def _plan_export(workspace: Workspace, request: MapRequest, model: Model) -> MapExport:
    """Describe the files to write, with the hash and the settings that show whether existing files are current."""
    identity = MapInputs.present(workspace, request.survey).identity(workspace)
    cover_files = [request.cover_path] if request.cover_path else []
    return MapExport(
        request.path(".tif"),
        map_hash=digest(model.id, identity, workspace.classes.identity, workspace.colours),
        patches=tuple(request.patch_paths),
        patch_options=PatchOptions(request.codes, request.smallest),
        patch_settings=(request.simplify, request.buffer, workspace.unit.name),
        sites=workspace.catalog.now.settings.get("zones"),
        extras=dict.fromkeys(cover_files, (workspace.target, request.cover)),
    )


def _patch_format(workspace: Workspace, request: MapRequest, canvas: Canvas, legend: Legend) -> PatchFormat:
    """Set up the layers and attributes with which a survey's patches are written."""
    from egeria_al.mapping.patch_files import SHAPE, PatchLayers  # loads SciPy

    unit = workspace.unit
    layers = PatchLayers(
        canvas.georeference, legend, request.survey, canvas.mosaic.zone_names, unit, request.simplify, request.buffer
    )
    return PatchFormat(layers, SHAPE, unit)


def _write_cover(
    path: Path | None, cover: CoverGrid | None, legend: Legend, tags: dict[str, str], workers: Workers
) -> None:
    """Write the raster of a class's percent cover and its style file, if a cover map was requested."""
    if path and cover:
        name = legend.names[cover.code]
        raster = Raster(cover.bounds, cover.georeference, Legend({}, legend.model), f"{name}, percent", tags)
        raster.write(path, compress_blocks(cover.read, cover.windows, BLOCK, cover.bounds, workers))
        write_cover_style(style_of(path), name, legend.colour(cover.code))


def _remove_cached_drafts(folder: Path, chosen: SurveyMap) -> None:
    """Delete the temporary files that interrupted runs left in the cache for this map."""
    image_maps = [
        path for image_map in chosen.mosaic.image_maps for path in (image_map.classes, image_map.confidence) if path
    ]
    seals = [path.with_suffix(CHECKSUM_SUFFIX) for path in image_maps]
    with suppress(OSError):  # a read-only project is still mapped
        remove_drafts(folder, [*image_maps, *seals, *map(sidecar_of, image_maps)])


def _tags(workspace: Workspace, survey: str, chosen: SurveyMap) -> dict[str, str]:
    """Return the GeoTIFF tags that record a map's survey, standing, light adaptation and hand edits."""
    return {
        SURVEY_TAG: survey,
        STANDING_TAG: chosen.standing.text,
        ADAPTATION_TAG: chosen.mosaic.image_maps[0].tags().get(ADAPTATION_TAG, NO_ADAPTATION),
        EDITS_TAG: " ".join(str(edit.id) for edit in workspace.edits.present(survey)) or "none",
    }


def _notes(canvas: Canvas, model: Model) -> list[str]:
    """Return notes on images that were resampled, and on seams that a model of format 1 may leave."""
    notes = []
    if canvas.resampled:
        notes.append(
            f"The map's grid differs from that of {canvas.resampled} of the {len(canvas.covered)} images. "
            "Their classes were moved to its nearest pixels, and their areas are counted on their own."
        )
    if model.version == 1 and len(canvas.covered) > 1:
        notes.append("A model of format 1 maps each file by itself, so joins may show. Train again for a new one.")
    return notes
