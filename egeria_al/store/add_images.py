"""Adding images to a new or an existing project. If one image fails, none is added."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from statistics import median_low
from typing import Any

import numpy as np

from egeria_al.core.dates import Date
from egeria_al.core.errors import ArgumentError, EgeriaError, InputError, OutputExistsError, warn
from egeria_al.core.files import atomic_write, cannot_write
from egeria_al.core.names import name_key
from egeria_al.core.parallel import ProgressCallback, Workers, no_progress, progress_stage
from egeria_al.features.cache import FeatureCache
from egeria_al.features.holes import with_missed_holes
from egeria_al.features.recipe import Recipe
from egeria_al.imagery.band_order import is_unnamed
from egeria_al.imagery.cloud_files import own_mask, with_masks_found
from egeria_al.imagery.file_dates import read_date
from egeria_al.imagery.grouping import Files
from egeria_al.imagery.header import read_header, refuse_unused_options
from egeria_al.imagery.identity import fingerprint, header_hash, size_and_mtime
from egeria_al.imagery.image import Image
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import UNITS, ReadOptions
from egeria_al.model.model import Model
from egeria_al.model.spec import InputSpec
from egeria_al.store.catalog import Catalog, ImageRecord, checked_name
from egeria_al.store.database import Database
from egeria_al.store.line_up import Align, answered_images, lined_up, usual_align
from egeria_al.store.repeated_ground import may_join
from egeria_al.store.survey_order import checked_order, date_of, nearest_surveys, order_with, reorder, survey_date
from egeria_al.store.surveys import emptied_surveys
from egeria_al.store.workspace import CACHE, CACHED_TILES, DATABASE, INHERITED_MODEL, Workspace, feature_cache

FIRST_SURVEY = "survey-1"
USUAL_TILE_SIZE = 16
AUTO, AUTO_SETTING = "auto", "auto_tile_size"
UNITS_PER_METRE = {"m": 1, "cm": 100}  # how many of each unit make one metre
DESCRIBING_SHARE = 0.8  # of the progress; lining up takes the rest
NOTHING_SURVEYED = (
    "holds no surveyed pixel, only collar or no data. If it is imagery, give `collar='none'` or `nodata='none'`."
)


@dataclass(frozen=True)
class NewImages:
    """Images that are about to be added to a project, with the options for reading them."""

    images: Mapping[Path, Files]
    options: ReadOptions
    survey: str | None
    workers: Workers
    progress: ProgressCallback = no_progress
    # For images that are already in the project: their stored options, overridden by the options given now.
    revised: Mapping[Path, ReadOptions] = field(default_factory=dict)
    given: Mapping[str, Any] = field(default_factory=dict)  # only the options that the caller gave this time
    date: Date | None = None  # the survey's, if the caller gave one

    def create_project(
        self,
        folder: Path,
        classes: list[str],
        tile_size: int | str,
        recipe: str,
        settings: dict[str, object],
        inherited: Model | None,
    ) -> None:
        """Create a project in `folder` with these images as its first survey.

        With an `inherited` model, the project takes that model's bands, tile size and features. If creating the project
        fails, the folder is deleted again, unless it existed before.
        """
        if (folder / DATABASE).exists():
            raise OutputExistsError(f"{folder}: is a project already. Use `Project.add`, or choose another folder.")
        names = [checked_name(name, "class") for name in classes]
        if len(set(map(name_key, names))) < max(len(names), 2):
            raise ArgumentError(
                "A project needs two or more different classes, as in `classes=['water', 'land', 'egeria']`."
            )
        bands = inherited.spec.recipe.bands if inherited else self.common_bands()
        records = self.inspect(checked_name(self.survey or FIRST_SURVEY, "survey"), 0, bands)
        if self.survey is None and self.date is None:
            may_join(records, [], FIRST_SURVEY, None)
        spec = inherited.spec if inherited else common_spec(records, tile_size, recipe)
        usual = project_default_options(self.options, records[0].image)
        for header in self._headers:
            spec.check_bands(header, "model" if inherited else "project")
        settings = settings | {AUTO_SETTING: is_auto(tile_size) and not inherited}
        if inherited:
            keys = [name_key(name) for name in names]
            # A merged class never appears in the model's maps, so any code will do for it.
            codes = [keys.index(name_key(name)) if name_key(name) in keys else 0 for name in inherited.classes]
            settings = settings | {"inherited_codes": codes}
        was_there = folder.exists()
        try:
            with atomic_write(folder / DATABASE) as draft, closing(Database(draft, create=True)) as database:
                catalog = Catalog(database)
                with database.transaction():
                    catalog.start(settings | {"expected": spec.to_json(), "options": usual.to_json()})
                    for name in names:
                        catalog.add_class(name)
                    for record in self.describe(folder, records, spec, self.options):
                        catalog.put_image(record)
                    catalog.set_date(records[0].survey, self.date)
                if inherited:
                    inherited.save(folder / INHERITED_MODEL)
        except EgeriaError:
            if not was_there:
                shutil.rmtree(folder, ignore_errors=True)
            raise

    def add_to(self, workspace: Workspace, order: Sequence[str] | None, align: Align | None) -> list[ImageRecord]:
        """Add the images to a project. Return the records of those that are new or are now read differently.

        `order` is the order of all the surveys, and `align` the way to line them up, if the caller gave those.
        """
        if self.date and self.survey is None:
            raise ArgumentError("`date=` is the date of a survey. Name that survey with `survey=NAME`.")
        surveys = workspace.catalog.now.surveys
        same = [name for name in surveys if self.survey is None or name_key(name) == name_key(self.survey)]
        survey = same[-1] if same else checked_name(self.survey or FIRST_SURVEY, "survey")
        for header in self._headers:
            workspace.spec.check_bands(header, "project")
        inspected = self.inspect(survey, workspace.log.last_action, workspace.spec.recipe.bands)
        wanted = select_new_or_changed(workspace, inspected, is_survey_named=self.survey is not None)
        renamed = emptied_surveys(workspace, wanted, survey)
        strangers = _strangers(workspace, wanted, survey)
        dating = survey_date(workspace, survey)
        if self.survey is None and not may_join(strangers, workspace.records(survey), survey, dating):
            own = next(name for number in count(2) if (name := f"survey-{number}") not in workspace.catalog.now.order)
            added = replace(self, survey=own).add_to(workspace, order, align)
            warn(
                f"The images show some of the ground of {survey} again, and have no date. They are now the survey "
                f"{own}, which `Project.rename_survey` can rename."
            )
            return added
        if order is not None:
            order = checked_order(list(dict.fromkeys([*surveys, survey])), order)
        elif survey not in surveys and strangers and not renamed:
            order = order_with(workspace, survey, date_of(survey, self.date, wanted))

        share = DESCRIBING_SHARE if set(surveys) - {survey} else 1
        describing = replace(self, progress=progress_stage(self.progress, 0, share))
        records = describing.describe(workspace.folder, wanted, workspace.spec, workspace.options)
        if self.given.get("clouds") is None and (renewed := self._with_own_clouds(workspace, records)):
            return replace(self, revised={**self.revised, **renewed}).add_to(workspace, order, align)
        edited = find_edited(workspace, records, self.workers)
        placed, loose = _keep_alignments(workspace, records, edited, renamed, align is not None)
        placed |= {
            r.fingerprint: r for r in self._line_up(workspace, loose, survey, order or [*surveys, survey], align)
        }

        with workspace.catalog.changing():
            for name in renamed:
                workspace.catalog.rename_survey(name, survey)
            added = record_images(workspace, list(placed.values()), edited)
            if self.date:
                workspace.catalog.set_date(survey, self.date)
            if order is not None:
                workspace.catalog.set_order([name for name in order if name in workspace.catalog.now.surveys])
            elif self.date or renamed:
                reorder(workspace)
        if align is not None and len(loose) < len(inspected):
            warn(
                "`align=` does not move images that are in the project already, or that have audit answers. "
                "`Project.align_survey` moves a stored survey."
            )
        if added and workspace.least_model_format < 2:
            workspace.catalog.configure(least_model_format=2)
        return added

    def _line_up(
        self, workspace: Workspace, records: list[ImageRecord], survey: str, order: Sequence[str], align: Align | None
    ) -> Iterator[ImageRecord]:
        """Yield the records, lined up with the other surveys. One that is read again may not be of `survey`."""
        for name in dict.fromkeys(record.survey for record in records):
            own = [record for record in records if record.survey == name]
            given = (self.date if name == survey else None) or workspace.catalog.now.given_dates.get(name)
            others = nearest_surveys(workspace, name, order, date_of(name, given, [*own, *workspace.records(name)]))
            progress = progress_stage(self.progress, DESCRIBING_SHARE, 1)
            yield from lined_up(workspace, own, others, align or usual_align(workspace, name), progress)

    def _with_own_clouds(self, workspace: Workspace, records: list[ImageRecord]) -> dict[Path, ReadOptions]:
        """Return new options for each scene that replaces another at its path, and took over that one's cloud mask."""
        at_path = {old.image.path: old for old in workspace.records()}
        inspected = {record.image.path.resolve(): record for record in records}
        return {
            path: options.overridden(clouds=AUTO)
            for path, options in self.revised.items()
            if options.clouds != AUTO
            and (new := inspected.get(path.resolve()))
            and (old := at_path.get(new.image.path))
            and new.fingerprint != old.fingerprint
            and (options.cloud_files or own_mask(path, self.images[path]))
            and not _has_same_pixels(workspace, new, old, self.workers)
        }

    def _options(self, path: Path) -> ReadOptions:
        """Return the read options for one image."""
        return self.revised.get(path, self.options.seeking_clouds())

    @cached_property
    def _headers(self) -> list[Image]:
        """The headers of all the images. They are read first, so that a bad file is reported before any slow work."""
        if not self.images:
            raise ArgumentError("No image was given. Name files or folders of imagery.")
        headers = [read_header(path, self._options(path), files) for path, files in self.images.items()]
        refuse_unused_options(headers, self.given)
        return headers

    def common_bands(self) -> tuple[str, ...]:
        """Return the bands of the first image. The other images must have these, and may have more."""
        return self._headers[0].bands

    def inspect(self, survey: str, last_action: int, bands: tuple[str, ...]) -> list[ImageRecord]:
        """Inspect the images in parallel and return a record for each. Identical files give one record."""
        paths_and_bands = [(header.path, () if is_unnamed(bands) else bands) for header in self._headers]
        found = dict(self.workers.run(partial(self._inspect_one, survey, last_action), paths_and_bands))
        records: dict[str, ImageRecord] = {}
        for path in self.images:
            first = records.setdefault(found[path].fingerprint, found[path])
            if first is not found[path]:
                warn(f"{path}: is a copy of {first.image.path.name}; it counts once.")
        return list(records.values())

    def _inspect_one(
        self, survey: str, last_action: int, wanted: tuple[Path, tuple[str, ...]]
    ) -> tuple[Path, ImageRecord]:
        """Hash and inspect one image, and return its path and record. `wanted` is the path and the bands."""
        path, bands = wanted
        options = with_masks_found(self._options(path), path, self.images[path])
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would replace a link by its target
        try:
            str(absolute).encode()
            state = size_and_mtime(absolute)  # taken first, so that a write during the next steps is noticed later
            content = fingerprint(absolute)
            header_digest = header_hash(absolute)
            image = inspect_image(path, options, self.images[path], bands)
            parts = tuple(replace(part, fingerprint=fingerprint(image.path_of(part))) for part in image.parts)
        except (OSError, UnicodeError) as error:
            raise InputError(f"{path}: cannot be read ({error}). Rename it, or copy it again.") from error
        record = ImageRecord(
            fingerprint=content,
            survey=survey,
            image=replace(image, path=absolute, parts=parts),
            options=options,
            size_and_mtime=state,
            header_hash=header_digest,
            added_after=last_action,
            dating=read_date(path),
        )
        return path, record

    def describe(
        self, folder: Path, records: list[ImageRecord], spec: InputSpec, usual: ReadOptions
    ) -> list[ImageRecord]:
        """Compute and cache the images' tile features. Return their records with `valid_pixels` filled in.

        Each image is first fitted to `spec`. Raise if no image has a surveyed pixel. After an error, the new cache
        folders are deleted.
        """
        records = [_conform_to_spec(record, spec, usual) for record in records]
        caches = [feature_cache(folder, record, spec.tiling(record.image)) for record in records]
        new_folders = [cache.folder for cache in caches if cache.folder and not cache.folder.exists()]
        try:
            cache_features(caches, self.workers, self.progress)
            for index, tiling in enumerate(map(with_missed_holes, caches)):
                if tiling:
                    superseded = caches[index].folder
                    records[index] = replace(records[index], image=tiling.image)
                    caches[index] = feature_cache(folder, records[index], tiling)
                    cache_features([caches[index]], self.workers, no_progress)
                    if superseded in new_folders:
                        shutil.rmtree(superseded, ignore_errors=True)
            records = [replace(r, valid_pixels=c.valid_pixels()) for r, c in zip(records, caches, strict=True)]
            empty = [record.image.path for record in records if record.valid_pixels == 0]
            if empty and len(empty) == len(records):
                raise InputError(f"{empty[0]}: {NOTHING_SURVEYED}")
        except (EgeriaError, OSError) as error:
            for made in new_folders:
                shutil.rmtree(made, ignore_errors=True)
            with suppress(OSError):
                (folder / CACHED_TILES).rmdir()
                (folder / CACHE).rmdir()
            if isinstance(error, OSError):
                raise cannot_write(folder, error) from error
            raise
        for path in empty:
            warn(f"{path}: {NOTHING_SURVEYED}")
        return records


def cache_features(caches: list[FeatureCache], workers: Workers, progress: ProgressCallback) -> None:
    """Compute the missing parts of these feature caches."""
    list(workers.run_per_image(FeatureCache.complete, [(cache, cache.tiling.image) for cache in caches], progress))


def cache_features_for(workspace: Workspace, spec: InputSpec, workers: Workers) -> None:
    """Cache the tile features of all readable images for a `spec` that the project is about to change to."""
    present = [record for record in workspace.records() if workspace.problem(record) is None]
    caches = [feature_cache(workspace.folder, record, spec.tiling(record.image)) for record in present]
    cache_features(caches, workers, no_progress)


def is_auto(size: int | str) -> bool:
    """Tell whether a tile size is the word "auto"."""
    return str(size).strip().lower() == AUTO


def tile_pixels(size: int | str, resolution: float | None) -> int:
    """Convert a tile size in pixels (16) or in metres ("2.5m") to pixels. "auto" gives the usual starting size."""
    if is_auto(size):
        return USUAL_TILE_SIZE
    text = str(size).strip().lower()
    match = re.fullmatch(r"(?P<pixels>\d{1,9})(?:px)?|(?P<length>\d*[.,]?\d+) ?(?P<unit>m|cm)", text)
    if match is None:
        raise ArgumentError(f"`tile_size={size!r}` is not a size. Give pixels, as 16, or metres, as 2.5m, or auto.")
    if match["pixels"]:
        return int(match["pixels"])
    if resolution is None:
        raise ArgumentError(f"`tile_size={size!r}` needs georeferenced images or `pixel_size=`. Or give it in pixels.")
    metres = float(match["length"].replace(",", ".")) / UNITS_PER_METRE[match["unit"]]
    return round(metres / resolution)


def common_spec(records: list[ImageRecord], tile_size: int | str, recipe: str) -> InputSpec:
    """Derive the input spec of a project from its images.

    It has the first image's bands and number type, the widest value range among the images with those bands and that
    type, and the median resolution.
    """
    images = [record.image for record in records]
    first = images[0]
    resolutions = [image.resolution for image in images if image.resolution]
    resolution = median_low(resolutions) if resolutions else None
    size = tile_pixels(tile_size, resolution)
    alike = [image for image in images if image.value_type == first.value_type and image.bands == first.bands]
    white = max(image.white for image in alike)
    ends = np.array([image.ranges for image in alike]).reshape(len(alike), -1, 2) / white
    ranges = tuple(zip(ends[..., 0].min(axis=0).tolist(), ends[..., 1].max(axis=0).tolist(), strict=True))
    return InputSpec(
        Recipe.named(recipe, size, first.bands, ranges),
        first.value_type,
        white,
        resolution,
    )


def project_default_options(options: ReadOptions, first: Image) -> ReadOptions:
    """Return `options` as a project's defaults, noting the kind of file that band and unit options were given for."""
    has_units = any(getattr(options, name) is not None for name in UNITS)
    bands_for = first.own_bands if options.bands or options.band_names else None
    return replace(options, bands_for=bands_for, units_for=first.own_units if has_units else None, clouds=None)


def _conform_to_spec(record: ImageRecord, spec: InputSpec, usual: ReadOptions) -> ImageRecord:
    """Return a record whose image has the project's band order and value range.

    Raise if the image's values are on an unknown scale and no white level of its own was given.
    """
    image = record.image
    spec.check_bands(image, "project")
    is_range_known = spec.has_same_unit(image, record.options) or spec.has_certain_white(image)
    if not is_range_known and record.options.white_level == usual.white_level:
        raise InputError(
            f"{image.path}: holds {image.value_type} values up to {image.white:g}, but the project holds {spec.dtype} "
            f"up to {spec.white:g}. Add it by itself with `white_level=`, the value that stands for white, such as "
            "255, 4095 or 1."
        )
    return replace(record, image=spec.conform(image, record.options, "project"))


def select_new_or_changed(workspace: Workspace, records: list[ImageRecord], is_survey_named: bool) -> list[ImageRecord]:
    """Return the records of the images that are new to the project or are now read differently.

    A file that matches a lost image is relinked. A copy of an image that the project has only gives a warning.
    """
    known = {record.fingerprint: record for record in workspace.records()}
    wanted = []
    for record in records:
        path = record.image.path
        old = known.get(record.fingerprint)
        if old is None:
            wanted.append(record)
        elif _is_reread(record, old, workspace.options):
            wanted.append(_as_replacement(record, old))
        elif workspace.problem(old):
            workspace.move(old, path, record.image.parts)
            warn(f"{path}: is the lost {old.image.path.name}, found again.")
        else:
            remark = f"{path}: is in the project already, as {old.image.path.name} in {old.survey}; it counts once."
            if is_survey_named and record.survey != old.survey:
                remark += (
                    f" To move it to {record.survey}, use `Project.remove` and add it again; its labels follow. "
                    "`Project.rename_survey` renames a whole survey."
                )
            warn(remark)
    return wanted


def _strangers(workspace: Workspace, records: list[ImageRecord], survey: str) -> list[ImageRecord]:
    """Return the records that bring a survey an image which it never had, and which replaces no other."""
    paths = {old.image.path for old in workspace.records()}
    known = {old.fingerprint for old in workspace.catalog.now.records.values() if old.survey == survey}
    return [r for r in records if r.survey == survey and r.image.path not in paths and r.fingerprint not in known]


def find_edited(workspace: Workspace, records: list[ImageRecord], workers: Workers) -> list[Path]:
    """Return the paths at which a new file has the same pixels as the project's image of that path."""
    at_path = {old.image.path: old for old in workspace.records()}
    known = {old.fingerprint for old in workspace.catalog.now.records.values()}
    return [
        record.image.path
        for record in records
        if record.fingerprint not in known
        and _has_same_pixels(workspace, record, at_path.get(record.image.path), workers)
    ]


def _keep_alignments(
    workspace: Workspace, records: list[ImageRecord], edited: list[Path], renamed: list[str], is_align_given: bool
) -> tuple[dict[str, ImageRecord], list[ImageRecord]]:
    """Put images that the project knew back where they lay, so that their audits and hand edits still fit.

    Return all the records by their fingerprints, and a list of those that are still to be lined up.
    """
    known = {old.fingerprint: old for old in workspace.catalog.now.records.values()}
    at_path = {old.image.path: old for old in workspace.records()}
    answered = answered_images(workspace)
    placed, loose = {}, []
    for record in records:
        old = known.get(record.fingerprint)
        if record.image.path in edited:
            old = at_path[record.image.path]
            record = _as_replacement(record, old)
        is_settled = old and old.survey in (record.survey, *renamed) and not (is_align_given and old.removed)
        if old and record.is_filed_like(old) and (is_settled or old.id in answered):
            record = record.aligned_like(old)
        else:
            loose.append(record)
        placed[record.fingerprint] = record
    return placed, loose


def record_images(workspace: Workspace, records: list[ImageRecord], edited: list[Path]) -> list[ImageRecord]:
    """Store images whose features are cached, in one transaction, and return their stored records.

    A new file at the path of a known image replaces that image. It takes over the labels if it is one of `edited`.
    """
    at_path = {old.image.path: old for old in workspace.records()}
    with workspace.catalog.changing():
        for record in records:
            path = record.image.path
            old = at_path.get(path)
            if old and path in edited:
                workspace.catalog.set_fingerprint(old.id, record.fingerprint)
                warn(f"{path}: was edited, but its pixels are the same, so its labels stay with it.")
            elif old and old.fingerprint != record.fingerprint:
                workspace.catalog.put_image(replace(old, removed=True))
                warn(f"{path}: replaces another image. That one's labels are kept, and return if it is added again.")
            workspace.catalog.put_image(record)
    added = {record.fingerprint for record in records}
    return [record for record in workspace.records() if record.fingerprint in added]


def _as_replacement(new: ImageRecord, old: ImageRecord) -> ImageRecord:
    """Return the new record with the survey and the time of adding of the record that it replaces."""
    return replace(new, survey=old.survey, added_after=old.added_after)


def _is_reread(new: ImageRecord, old: ImageRecord, usual: ReadOptions) -> bool:
    """Tell whether an image that the project already has is now to be read differently."""
    if new.image.path == old.image.path:
        now, then = ((r.options, r.image.georeference.as_filed, r.image.reading.get("parts")) for r in (new, old))
        return now != then
    return new.options not in (old.options, usual) or new.image.reading.get("parts") != old.image.reading.get("parts")


def _has_same_pixels(workspace: Workspace, new: ImageRecord, old: ImageRecord | None, workers: Workers) -> bool:
    """Tell whether an edited file has the same pixels as the image that it replaced.

    The old file is gone, so the cached features are compared. New overviews or tags do not change them.
    """
    if old is None:
        return False
    tiling = workspace.tiling(old)
    before = feature_cache(workspace.folder, old, tiling)
    after = feature_cache(workspace.folder, new, tiling)
    forms = [(image.bounds, image.dtype, image.indexes, image.alpha) for image in (old.image, new.image)]
    if forms[0] != forms[1] or (old.image.has_mask and not new.image.has_mask) or before.missing():
        return False
    after.complete(workers, no_progress)
    return before.checksums() == after.checksums()
