"""The public `Project` class. It passes the work on to the packages `store`, `learning` and `monitoring`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from egeria_al.core.dates import checked_date
from egeria_al.core.errors import ArgumentError
from egeria_al.core.files import PathLike, as_paths
from egeria_al.core.names import name_key
from egeria_al.core.parallel import ProgressCallback, no_progress, progress_stage, start_workers
from egeria_al.core.tiles import Array, Label, Point, PointPair, Tile
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.units import area_unit
from egeria_al.geo.zones import Zones, as_zones
from egeria_al.imagery.options import ReadOptions
from egeria_al.learning.dataset import FeatureStore
from egeria_al.learning.fit import Pruning, one_thread
from egeria_al.learning.standing import standings
from egeria_al.learning.status import Status, doubtful_labels, labelling_status
from egeria_al.learning.surveys import Surveys
from egeria_al.mapping.legend import hex_colour, parse_colour
from egeria_al.mapping.summary import Standing
from egeria_al.monitoring import next_step
from egeria_al.monitoring.audited_maps import resolve_survey_and_audit
from egeria_al.store import relink
from egeria_al.store.image_info import ImageInfo, image_info
from egeria_al.store.label_log import SKIPPED
from egeria_al.store.labels import as_answer, as_label, remove_class, resolve_labels
from egeria_al.store.workspace import MODEL, Workspace

if TYPE_CHECKING:
    from egeria_al.learning.queries import QuerySelector
    from egeria_al.learning.session import Session
    from egeria_al.model.batch import BatchResult
    from egeria_al.model.model import Model
    from egeria_al.monitoring.audit_files import ImportedAnswers
    from egeria_al.monitoring.audit_plan import AuditPlan
    from egeria_al.monitoring.audits import Audit, AuditRequest
    from egeria_al.monitoring.beds import Bed
    from egeria_al.monitoring.change import Change
    from egeria_al.monitoring.estimates import Estimates
    from egeria_al.monitoring.field_check import FieldCheck
    from egeria_al.monitoring.report_data import ReportData, SiteArea
    from egeria_al.monitoring.survey_export import MapResult
    from egeria_al.store.edits import Edit
    from egeria_al.store.label_files import Imported
    from egeria_al.store.merge import Merged
    from egeria_al.store.surveys import SurveyInfo


Images = PathLike | Iterable[PathLike]

USUAL_RECIPE = "context"
ONE_AUDIT = "An earlier audit keeps its own sites and model. Give `audit=` without `zones=`, `model=` or `new=`."
SOURCE = "python"  # recorded as the source of the labels and hand edits that are made through this class


class Project:
    """A folder that holds the labels, audits and cache for a set of images. Get one from `create` or `open`.

    Every change is on disk when its call returns, and several processes may use one project at once. A project is a
    context manager, but nothing is lost if it is not closed.

    Examples
    --------
    >>> with Project.open("delta") as project:
    ...     project.classes
    ['water', 'land', 'egeria']
    """

    def __init__(self, workspace: Workspace) -> None:

        self._workspace = workspace
        self._store = FeatureStore(workspace)

    @cached_property
    def _selector(self) -> QuerySelector:
        from egeria_al.learning.queries import QuerySelector

        return QuerySelector(self._store)

    @classmethod
    def create(
        cls,
        folder: PathLike,
        images: Images,
        classes: Sequence[str] = (),
        tile_size: int | str = "auto",
        seed: int = 0,
        *,
        survey: str | None = None,
        date: date | str | None = None,
        pruner: str = "drep",
        trees: int | None = None,
        strategy: str = "disagreement",
        recipe: str = "context",
        from_model: Model | PathLike | None = None,
        jobs: int | None = None,
        progress: ProgressCallback = no_progress,
        **options: Any,
    ) -> Self:
        """Cut images into tiles, compute their features, and start a project.

        Parameters
        ----------
        folder : path
            The folder for the project. The images are not copied into it.
        images : path or list of paths
            Image files, folders of them, or the output folder of a photogrammetry program. Files of one band each are
            combined into one image. A surface model in the list is joined to the mosaic that it covers.
        classes : list of str
            Two or more names. With `from_model`, give only those that the model does not have.
        tile_size : int or str, default="auto"
            A tile's side in pixels, or in metres as "2.5m". "auto" starts at 16 pixels, and `query` halves that when
            mixed answers show that the target's patches are smaller than a tile.
        seed : int, default=0
            The same seed and labels give the same queries and models.
        survey : str, optional
            A name for this flight or season; by default "survey-1".
        date : date or str, optional
            When it was flown, as "2027-06-14", "2027-06" or "2027". By default the date in its name or its files.
        pruner : str, default="drep"
            How the trees are pruned: "drep", "lvfd", another of `egeria_al.ensemble`, or "none".
        trees : int, optional
            The most trees that a class's committee has, from 2 to 100. The committees share their trees, so this also
            limits the whole model. By default 25, or 50 with more than three classes.
        strategy : str, default="disagreement"
            How tiles are chosen: "disagreement", "margin", "random", or the name of one of modAL's.
        recipe : {"context", "tile-only"}, default="context"
            Whether a tile's features include its surroundings.
        from_model : Model or path, optional
            Start from this model. The project takes its classes, tile size and recipe. What the model has learned is
            carried over to the first survey, as it would be from one flight to the next. Leave `tile_size` and `recipe`
            at their defaults; the model's values are then used.
        jobs : int, optional
            The cores to use; by default all.
        progress : callable, optional
            Called as `progress(done, total)`, in pixels.
        **options
            The reading overrides `bands`, `collar`, `nodata`, `scale`, `offset`, `white_level`, `crs` and
            `pixel_size`. They replace what would be guessed, and stay with the project and its models. `clouds`
            is the cloud mask of these images only: a raster or polygons, "none", or by default "auto", their maker's.

        Returns
        -------
        Project
            The new project. It is open, and has no labels.

        Raises
        ------
        InputError
            If an image cannot be used. After this or any other error, nothing is left behind.
        ArgumentError
            If a setting cannot be used.
        OutputExistsError
            If the folder is a project already.

        Examples
        --------
        >>> project = Project.create("lake", "sample_images/june", ["water", "land", "egeria"], survey="june")
        >>> [image.path.name for image in project.images]
        ['june-east.tif', 'june-west.tif']
        """
        from egeria_al.imagery.discover import find_images
        from egeria_al.model.model import Model
        from egeria_al.store.add_images import NewImages

        _check_stored_strategy(strategy)
        if isinstance(classes, str):
            raise ArgumentError("Give the classes as a list of names.")
        settings: dict[str, object] = {
            "seed": _checked_seed(seed),
            "strategy": strategy,
            **_pruning_settings(Pruning(pruner, trees)),
        }
        flown = None if date is None else checked_date(date)
        inherited = from_model if from_model is None or isinstance(from_model, Model) else Model.load(from_model)
        if inherited:
            classes = _inherit_classes(inherited, classes, tile_size, recipe)
        with start_workers(jobs) as workers:
            usual = ReadOptions().overridden(**options)
            found = find_images(images, inherited.spec.recipe.bands if inherited else (), usual.bands, usual.clouds)
            if inherited and found:
                usual = inherited.read_options(usual, *next(iter(found.items())))
                kept = inherited.options
                usual = replace(
                    usual,
                    band_names=usual.band_names or kept.band_names,
                    as_stored=usual.as_stored or kept.as_stored,
                    keep_holes=False,
                    strict=kept.strict,
                )
            new = NewImages(found, usual, survey, workers, progress, given=options, date=flown)
            new.create_project(Path(folder).resolve(), list(classes), tile_size, recipe, settings, inherited)
        return cls.open(folder)

    @classmethod
    def open(cls, folder: PathLike, *, read_only: bool = False) -> Self:
        """Open a project. Upgrade it to the current format if needed, and look for images that have moved.

        Parameters
        ----------
        folder : path
            The project's folder.
        read_only : bool, default=False
            Do not upgrade the project's database, and refuse every change to it.

        Returns
        -------
        Project
            The open project. A warning is issued for each image that cannot be found.

        Raises
        ------
        ProjectError
            If the folder is not a project, is damaged, or was written by a newer release.
        """
        return cls(relink.open_workspace(Path(folder), read_only))

    @staticmethod
    def find(start: PathLike = ".") -> Path | None:
        """Look for a project in a folder and those above it, as the commands do.

        Parameters
        ----------
        start : path, default="."
            The folder in which the search begins.

        Returns
        -------
        Path or None
            The nearest project's folder, or None if there is none.
        """
        return relink.find_project(Path(start).resolve())

    def copy(self, folder: PathLike) -> Self:
        """Make an independent copy of the project, with the same images, labels, model and audits.

        This is safe while the project is in use.

        Parameters
        ----------
        folder : path
            A new or empty folder.

        Returns
        -------
        Project
            The copy, open.

        Raises
        ------
        OutputExistsError
            If the folder is not empty.
        OutputError
            If the folder cannot be written.
        """
        self._workspace.copy_to(Path(folder))
        return self.open(folder)

    def pack(self, path: PathLike, *, progress: ProgressCallback = no_progress) -> None:
        """Write the project and its images as one zip file, for an archive or a colleague.

        The unpacked folder opens on any machine. It has every label, answer, edit and model, and each file that the
        images need. Maps, reports and the cache are left out, since they can be made again.

        Parameters
        ----------
        path : path
            The file to write, ending in .zip. An existing file is replaced.
        progress : callable, optional
            Called as `progress(done, total)`, in bytes.

        Raises
        ------
        InputError
            If an image is missing or has changed, or is a VRT that names its sources by their full paths.
        OutputError
            If the file cannot be written.

        Examples
        --------
        >>> Project.open("delta").pack("delta-2027.zip")
        """
        from egeria_al.store.pack import pack_project

        pack_project(self._workspace, Path(path), progress)

    def close(self) -> None:
        """Close the project's database."""
        self._workspace.database.close()

    def all_or_nothing(self) -> AbstractContextManager[None]:
        """Group several changes of settings in a `with` block, so that either all of them are stored or none.

        Returns
        -------
        context manager
            If its block raises an error, the area, the sites and the settings of `configure` are restored.
        """
        return self._workspace.catalog.changing()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Project {self.folder}>"

    # Settings

    @property
    def folder(self) -> Path:
        """The project's folder, as an absolute path."""
        return self._workspace.folder

    @property
    def settings(self) -> dict[str, Any]:
        """The settings as `create` takes them: tile_size, recipe, seed, pruner, trees, strategy, reading overrides."""
        workspace = self._workspace
        return {
            "tile_size": workspace.spec.recipe.tile_size,
            "recipe": workspace.spec.recipe.name,
            "seed": workspace.seed,
            "pruner": workspace.pruner,
            "trees": workspace.trees,
            "strategy": workspace.strategy,
            **workspace.options.overrides,
        }

    @property
    def has_auto_tile_size(self) -> bool:
        """Whether the tile size is "auto", so that the tiles become smaller if the labels show a need for that."""
        from egeria_al.store.add_images import AUTO_SETTING

        return bool(self._workspace.catalog.now.settings.get(AUTO_SETTING))

    @property
    def tile_metres(self) -> float | None:
        """A tile's side on the ground; None if the first images had no known pixel size."""
        spec = self._workspace.spec
        return spec.resolution and spec.resolution * spec.recipe.tile_size

    def configure(
        self,
        *,
        tile_size: int | str | None = None,
        recipe: str | None = None,
        pruner: str | None = None,
        trees: int | None = None,
        strategy: str | None = None,
        seed: int | None = None,
        target: str | None = None,
        colours: Mapping[str, str] | None = None,
        units: str | None = None,
        order: Sequence[str] | None = None,
        steady: tuple[float, float] | None = None,
        jobs: int | None = None,
    ) -> None:
        """Change the project's settings. Settings that are not given stay as they are, and all labels are kept.

        Parameters
        ----------
        tile_size : int or str, optional
            As for `create`. Each label moves to the new tile that holds its centre. If several labels move to one tile,
            the latest counts. "auto" starts from the present size.
        recipe, pruner, strategy : str, optional
            As for `create`.
        trees, seed : int, optional
            As for `create`.
        target : str, optional
            The class of interest, such as the weed. Patches, cover, reports and change show it first or by default.
        colours : dict of str to str, optional
            For any classes, a colour such as "#d55e00" or "orange".
        units : {"hectares", "acres"}, optional
            The unit of area in everything that a person reads. Python results and JSON always use hectares.
        order : list of str, optional
            All the surveys, oldest first. Use this if their dates do not give the order.
        steady : (float, float), optional
            The margin of the verdict "steady": a share of a site's earlier cover, or a share of its area if that is
            more. At first it is (0.25, 0.03).
        jobs : int, optional
            The cores that compute the features of new tiles; by default all.

        Raises
        ------
        ArgumentError
            If a setting cannot be used. No setting is changed then.
        """
        from egeria_al.store.add_images import AUTO_SETTING, cache_features_for, is_auto, tile_pixels
        from egeria_al.store.survey_order import checked_order

        workspace = self._workspace
        old = workspace.spec
        size = old.recipe.tile_size
        if tile_size is not None and not is_auto(tile_size):
            size = tile_pixels(tile_size, old.resolution)
        spec = replace(old, recipe=replace(old.recipe, name=recipe or old.recipe.name, tile_size=size))
        if strategy is not None:
            _check_stored_strategy(strategy)
        changes: dict[str, object] = {
            "strategy": strategy,
            "seed": None if seed is None else _checked_seed(seed),
            "expected": spec.to_json(),
        }
        changes |= _pruning_settings(Pruning.of(workspace, pruner, trees))
        if tile_size is not None:
            changes[AUTO_SETTING] = is_auto(tile_size)
        if target is not None:
            changes["target"] = workspace.classes.code(target)
        if units is not None:
            changes["units"] = area_unit(units).name
        if order is not None:
            changes["survey_order"] = checked_order(workspace.catalog.now.surveys, order)
        if steady is not None:
            if len(steady) != 2 or not all(0 <= margin <= 1 for margin in steady):
                raise ArgumentError("`steady=` takes two shares from 0 to 1, or on the command line from 0 to 100.")
            changes["steady"] = [float(margin) for margin in steady]
        if colours:
            chosen = {str(workspace.classes.code(name)): hex_colour(parse_colour(c)) for name, c in colours.items()}
            changes["colours"] = workspace.catalog.now.settings.get("colours", {}) | chosen
        if size != old.recipe.tile_size:
            with start_workers(jobs) as workers:
                cache_features_for(workspace, spec, workers)
        workspace.catalog.configure(**{name: value for name, value in changes.items() if value is not None})
        workspace.drop_stale_cache()
        self._store = FeatureStore(workspace)
        vars(self).pop("_selector", None)

    @property
    def units(self) -> str:
        """The unit in which areas are shown to people: "hectares" or "acres"."""
        return self._workspace.unit.name

    @property
    def steady_margins(self) -> tuple[float, float]:
        """The margin of the verdict "steady": a share of a site's earlier cover, or of its area if that is more."""
        return self._workspace.steady_margins

    @property
    def colours(self) -> dict[str, str]:
        """Each class's colour on maps, on the screen and in reports, as "#d55e00"."""
        colours = self._workspace.colours
        return {name: hex_colour(colours[code]) for name, code in self.class_codes.items()}

    # Places

    @property
    def crs(self) -> str | None:
        """The coordinate system of the newest imagery that has one, as WKT. `crs="map"` stands for it."""
        return self._workspace.crs

    def _zones(self, zones: PathLike | Zones | None) -> Zones | None:
        """Read the sites that a caller gave as a path."""
        return as_zones(zones, imagery_crs=self.crs)

    @property
    def area(self) -> Any:
        """The area of interest, as a shapely geometry in longitude and latitude; None for all the imagery."""
        from egeria_al.store.area_and_zones import area_geometry

        return area_geometry(self._workspace)

    @property
    def zones(self) -> Zones | None:
        """The named sites that get figures of their own; None if there are none."""
        return self._workspace.zones

    def set_area(self, path: PathLike | None, *, layer: str | None = None, crs: str | None = None) -> None:
        """Set the area of interest: the polygons that queries, maps, patches, audits and hectares are limited to.

        Labels outside the area are still used for training.

        Parameters
        ----------
        path : path or None
            A vector file or a table, in any format that the manual lists. Its polygons are copied into the project.
            None clears the area.
        layer : str, optional
            The layer, if there are several.
        crs : str, optional
            The coordinate system, in place of the file's own.

        Raises
        ------
        InputError
            If the file holds anything but polygons, the polygons miss all imagery, or an image is not georeferenced.

        Examples
        --------
        >>> project = Project.open("delta").copy("sloughs")
        >>> project.set_area("sample_images/zones.geojson")
        """
        from egeria_al.store.area_and_zones import set_area

        set_area(self._workspace, None if path is None else Path(path), layer, crs)

    def set_zones(self, path: PathLike | Zones | None, group: str | None = None) -> None:
        """Store named sites. Maps, reports and change then give figures for each site, as well as for the whole.

        Parameters
        ----------
        path : path, Zones or None
            The polygons, which are copied into the project with all their fields. None clears them.
        group : str, optional
            The field that puts the sites into groups, such as treated and control. To group the stored sites by
            another field, give `zones` as the `path`.

        Raises
        ------
        InputError
            If the file cannot be read, or the sites miss all imagery.
        ArgumentError
            If `group` cannot group the sites.

        Examples
        --------
        >>> project = Project.open("delta").copy("programme")
        >>> project.set_zones("sample_images/sites.geojson", group="treatment")
        >>> list(project.zones.groups)
        ['treated', 'control']
        """
        from egeria_al.store.area_and_zones import set_zones

        set_zones(self._workspace, as_zones(path, group, self.crs))

    # Images

    @property
    def surveys(self) -> dict[str, list[Path]]:
        """Each survey's images, oldest survey first."""
        workspace = self._workspace
        return {
            name: [record.image.path for record in workspace.records(name)] for name in workspace.catalog.now.surveys
        }

    @property
    def images(self) -> list[ImageInfo]:
        """A description of each image in use and of how it is read, in the order in which the images were added."""
        return [image_info(self._workspace, record) for record in self._workspace.records()]

    @property
    def survey_info(self) -> list[SurveyInfo]:
        """A description of each survey, with its date and its offset, oldest first."""
        from egeria_al.store.surveys import survey_info

        return [survey_info(self._workspace, name) for name in self._workspace.catalog.now.surveys]

    def rename_survey(self, old: str, new: str) -> None:
        """Rename a survey. Its labels, audits and hand edits stay with it.

        A date in the new name counts, unless `date_survey` gave one, and so can change the order of the surveys.

        Parameters
        ----------
        old, new : str
            The present name, and the new one.

        Raises
        ------
        ArgumentError
            If there is no survey `old`, or the name `new` is taken.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> project.rename_survey("june", "2027-june")
        >>> project.survey_info[0].date, project.audits[0].survey
        ('2027-06', '2027-june')
        """
        from egeria_al.store.surveys import rename_survey

        rename_survey(self._workspace, old, new)

    def date_survey(self, survey: str, date: date | str | None) -> None:
        """Say when a survey was flown, and put the surveys in the order of their dates.

        Parameters
        ----------
        survey : str
            The survey.
        date : date, str or None
            As "2027-06-14", "2027-06" or "2027". None goes back to the date in its name or its files.

        Raises
        ------
        ArgumentError
            If there is no such survey, or the date has no year or can be read in two ways.
        """
        from egeria_al.store.surveys import set_survey_date

        set_survey_date(self._workspace, survey, date)

    def align_survey(
        self, survey: str, align: str | Sequence[float] = "auto", *, progress: ProgressCallback = no_progress
    ) -> SurveyInfo:
        """Align a survey with the others. Its labels and hand edits move with it, and its files are not changed.

        Parameters
        ----------
        survey : str
            The survey.
        align : {"auto", "none"} or (float, float), default="auto"
            "auto" measures its offset from the overlapping survey that is nearest in date, and corrects it. "none" puts
            it where its files say. Two numbers are the metres by which to move it east and north from there.
        progress : callable, optional
            Called as `progress(done, total)`.

        Returns
        -------
        SurveyInfo
            The survey as it now lies.

        Raises
        ------
        ArgumentError
            If there is no such survey, or `align` cannot be used.
        ProjectError
            If the survey has audit answers.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> added = project.add("sample_images/september", survey="september")
        >>> project.align_survey("september", (-3, 1.5)).offset_metres
        (-3.0, 1.5)
        """
        from egeria_al.store.line_up import align_survey, checked_align
        from egeria_al.store.surveys import survey_info

        name = self._workspace.survey(survey)
        align_survey(self._workspace, name, checked_align(align), progress)
        return survey_info(self._workspace, name)

    def find_survey(self, name: str | None = None) -> str:
        """Return a survey's name as it is stored. Every `survey` argument is matched in this way.

        Parameters
        ----------
        name : str, optional
            The name, in which case and spacing do not matter; by default the newest survey.

        Returns
        -------
        str
            A key of `surveys`.

        Raises
        ------
        ArgumentError
            If there is no such survey.
        """
        return self._workspace.survey(name)

    def add(
        self,
        images: Images,
        survey: str | None = None,
        *,
        date: date | str | None = None,
        order: Sequence[str] | None = None,
        align: str | Sequence[float] | None = None,
        jobs: int | None = None,
        progress: ProgressCallback = no_progress,
        **options: Any,
    ) -> list[Path]:
        """Add images to the project. If one of them cannot be used, none is added.

        Parameters
        ----------
        images : path or list of paths
            Image files, or folders of them.
        survey : str, optional
            The survey that gets the images; by default the newest. A new name starts a new survey. Give each flight its
            own survey.
        date : date or str, optional
            When the survey was flown, as for `create`. A new survey takes its place among the others by its date.
        order : list of str, optional
            All the surveys with the new one, oldest first. Give this if the dates leave the order in doubt.
        align : {"auto", "none"} or (float, float), optional
            As for `align_survey`. By default "auto", unless you chose otherwise for the survey's other images.
            `survey_info` says what was done.
        jobs : int, optional
            The cores to use; by default all.
        progress : callable, optional
            Called as `progress(done, total)`, in pixels.
        **options
            The reading overrides for these images, as for `create`. They are added to any that the images had.

        Returns
        -------
        list of Path
            The images that are new, or that are now read differently.

        Raises
        ------
        InputError
            If an image cannot be read, or its bands or number type differ from the project's. Also if no `survey` is
            named and an image seems to be of another flight over the newest survey's ground.
        UnclearOrderError
            If the new survey may be earlier than another, and the dates do not settle it.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> added = project.add("sample_images/september", survey="september")
        >>> list(project.surveys)
        ['june', 'september']
        """
        from egeria_al.imagery.discover import find_images
        from egeria_al.learning.train import warn_of_unfamiliar
        from egeria_al.store.add_images import NewImages
        from egeria_al.store.line_up import checked_align

        workspace = self._workspace
        flown = None if date is None else checked_date(date)
        move = None if align is None else checked_align(align)
        paths = find_images(images, workspace.spec.recipe.bands, clouds=options.get("clouds"))
        earlier = {record.image.path.resolve(): record.options for record in workspace.records()}
        revised = {path: earlier[path.resolve()].overridden(**options) for path in paths if path.resolve() in earlier}
        with start_workers(jobs) as workers:
            usual = workspace.options.overridden(**options)
            new = NewImages(paths, usual, survey, workers, progress, revised, options, flown)
            added = new.add_to(workspace, order, move)
        warn_of_unfamiliar(self._store, added)
        return [record.image.path for record in added]

    def reread(
        self, *, jobs: int | None = None, progress: ProgressCallback = no_progress, **options: Any
    ) -> list[Path]:
        """Inspect all the images again, as this release would for a new project. Every label stays where it is.

        This corrects what an earlier release misread, and names bands that were left unnamed. If an image is now read
        differently, an earlier audit of it no longer applies to its map.

        Parameters
        ----------
        jobs : int, optional
            The cores to use; by default all.
        progress : callable, optional
            Called as `progress(done, total)`, in pixels.
        **options
            The reading overrides, as for `create`. They are added to those that the project and each image had.

        Returns
        -------
        list of Path
            The images that are now read differently.

        Raises
        ------
        InputError
            If an image is missing, or the images no longer have the same bands. Nothing is changed then.

        Examples
        --------
        >>> Project.open("delta").reread()
        []
        """
        from egeria_al.store import reread

        with start_workers(jobs) as workers:
            changed = reread.reread_images(self._workspace, options, workers, progress)
        self._store = FeatureStore(self._workspace)
        vars(self).pop("_selector", None)
        return changed

    def remove(self, images: Images) -> None:
        """Stop using images. Their files and labels are kept, and the labels count again if the images are added again.

        Parameters
        ----------
        images : path or list of paths
            The images' paths, the last parts of those paths, or folders that hold the images.

        Raises
        ------
        ArgumentError
            If an image is not in the project. None is removed then.
        """
        from egeria_al.store.locate import find_records

        records = [record for path in as_paths(images) for record in find_records(self._workspace, path)]
        with self._workspace.catalog.changing():
            for record in records:
                self._workspace.catalog.put_image(replace(record, removed=True))

    def relink(self, places: Images) -> list[Path]:
        """Find images that were moved or renamed, by their content.

        Parameters
        ----------
        places : path or list of paths
            Files, or folders to search. Subfolders are searched too.

        Returns
        -------
        list of Path
            The new paths of the images that were found. Images that are still lost have a `problem` in `images`.

        Raises
        ------
        InputError
            If one of the files or folders does not exist.
        """
        return relink.relink(self._workspace, as_paths(places))

    # Classes

    @property
    def classes(self) -> list[str]:
        """The classes in use, in the order of their codes."""
        return list(self._workspace.classes.active.values())

    @property
    def class_codes(self) -> dict[str, int]:
        """The value that each class in use has in maps. A code never changes."""
        return {name: code for code, name in self._workspace.classes.active.items()}

    @property
    def target(self) -> str:
        """The class of interest. If none was set, it is egeria, or else the last class not named "other"."""
        return self._workspace.classes.names[self._workspace.target]

    @property
    def has_target(self) -> bool:
        """Whether the `target` was set, rather than chosen by default."""
        return "target" in self._workspace.catalog.now.settings

    def find_class(self, name: str) -> str:
        """Return a class's name as it is stored. Every class argument is matched in this way.

        Parameters
        ----------
        name : str
            The name, in which case and spacing do not matter. A merged class gives the class that it was merged into.

        Returns
        -------
        str
            One of `classes`.

        Raises
        ------
        ArgumentError
            If there is no such class.
        """
        classes = self._workspace.classes
        return classes.names[classes.code(name)]

    def add_class(self, name: str) -> None:
        """Add a class. If a class of this name was removed earlier, it is restored with its labels.

        Parameters
        ----------
        name : str
            Up to 80 printable characters.

        Raises
        ------
        ArgumentError
            If the name is taken or cannot be used.
        """
        self._workspace.catalog.add_class(name)

    def remove_class(self, name: str) -> None:
        """Stop using a class. Its labels are kept, and count again if it is added again.

        Parameters
        ----------
        name : str
            The class.

        Raises
        ------
        ArgumentError
            If there is no such class.
        ProjectError
            If fewer than two classes would be left, or the class is the target, or an audit or a hand edit uses it.
        """
        remove_class(self._workspace, name)

    def rename_class(self, old: str, new: str) -> None:
        """Rename a class. Its code and its labels do not change.

        Parameters
        ----------
        old, new : str
            The present name, and the new one.

        Raises
        ------
        ArgumentError
            If there is no class `old`, or the name `new` is taken.
        """
        self._workspace.catalog.rename_class(old, new)

    def merge_classes(self, source: str, target: str) -> None:
        """Merge one class into another, so that its labels count as the other's from now on. No class code changes.

        Parameters
        ----------
        source : str
            The class that will no longer be used.
        target : str
            The class that gets its labels.

        Raises
        ------
        ArgumentError
            If a class is unknown, or both names mean the same class.
        ProjectError
            If fewer than two classes would be left.
        """
        self._workspace.catalog.merge_classes(source, target)

    # Labelling

    def tile_at(self, image: PathLike, x: float, y: float) -> Tile:
        """Return the tile that holds a pixel.

        Parameters
        ----------
        image : path
            One of the project's images, given by its path or by the last part of its path.
        x, y : float
            The column and the row, counted from the top left of the image as displayed.

        Returns
        -------
        Tile
            The tile, at the present tile size.

        Raises
        ------
        ArgumentError
            If the image is not in the project, or the pixel lies outside it.
        """
        from egeria_al.store.locate import find_record

        record = find_record(self._workspace, image)
        width, height = record.image.width, record.image.height
        if not (0 <= x < width and 0 <= y < height):
            raise ArgumentError(
                f"{image}: pixel {x:g}, {y:g} lies outside its {width} x {height} pixels. Count from 0 at the top left."
            )
        return Tile(record.image.path, self._workspace.tile_window(record, int(x), int(y)))

    def tile_at_lonlat(self, lon: float, lat: float, survey: str | None = None) -> Tile:
        """Return the tile at a longitude and latitude.

        Parameters
        ----------
        lon, lat : float
            In degrees, on WGS 84.
        survey : str, optional
            By default the newest.

        Returns
        -------
        Tile
            The tile in the first image that has surveyed the place.

        Raises
        ------
        ArgumentError
            If no image of the survey has surveyed the place.
        """
        from egeria_al.store.locate import Locator

        name = self._workspace.survey(survey)
        (place,) = Locator(self._workspace, name).on_map([lon], [lat], LONLAT)
        if isinstance(place, str):
            raise ArgumentError(f"Longitude {lon:g}, latitude {lat:g} is {place} of {name}. Longitude comes first.")
        return self._workspace.tile(place)

    def query(
        self,
        n: int = 10,
        *,
        survey: str | None = None,
        strategy: str | Callable[..., Any] | None = None,
        like: Tile | None = None,
    ) -> list[Tile]:
        """Learn from any new labels, then choose the tiles whose labels would help the model most.

        If the tile size is "auto" and the labels show a need for smaller tiles, the tile size is changed first, with a
        warning.

        Parameters
        ----------
        n : int, default=10
            The number of tiles to choose.
        survey : str, optional
            By default the newest.
        strategy : str or callable, optional
            A built-in strategy by name, or any modAL strategy by name or as a function; by default the project's.
        like : Tile, optional
            Choose the tiles most like this one instead.

        Returns
        -------
        list of Tile
            Tiles that have no answer yet; fewer than `n` if not enough are left.

        Raises
        ------
        ArgumentError
            If the survey or the strategy is unknown.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> first, second = project.query(2)
        >>> project.label(first, "water")
        >>> project.skip(second)
        """
        from egeria_al.learning.queries import resolve_strategy
        from egeria_al.learning.tile_size import refine
        from egeria_al.store.locate import place_of

        workspace = self._workspace
        name = workspace.survey(survey)
        choice = resolve_strategy(strategy or workspace.strategy)
        refine(workspace, self._store.labels)
        with one_thread():
            if like:
                chosen = self._selector.like(place_of(workspace, like), n, name)
            else:
                chosen = self._selector.select(n, name, choice)
        return [workspace.tile(place) for place in chosen]

    def label(self, tile: Tile, name: str, *, pointed: bool = False, also: str | None = None) -> None:
        """Label a tile with a class. This replaces any earlier label of the tile.

        Parameters
        ----------
        tile : Tile
            From `query` or `tile_at`.
        name : str
            The class that covers most of it.
        pointed : bool, default=False
            True if you sought the tile out as a clear example. It is then used for training even if other labels
            contradict it.
        also : str, optional
            For a mixed tile: a second class that covers a fifth of it or more.

        Raises
        ------
        ArgumentError
            If the class or the tile does not belong to the project.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> project.label(project.tile_at("june-west.tif", 100, 300), "land", pointed=True)
        >>> project.labels[-1].name
        'land'
        """
        from egeria_al.store.locate import place_of

        answer = as_answer(self._workspace, Label(tile, name, pointed, also=also))
        self._workspace.log.record([(place_of(self._workspace, tile), answer)], SOURCE)

    def label_stroke(self, tiles: Iterable[Tile], name: str) -> int:
        """Label many tiles with one class, as the screen's brush does. `undo` treats this as one step.

        Only a few of these labels are used for training, so that they do not outweigh the labels that were given one at
        a time. A tile that already has such a single answer keeps it.

        Parameters
        ----------
        tiles : list of Tile
            From `tile_at`.
        name : str
            The class.

        Returns
        -------
        int
            The number of tiles that were labelled.

        Raises
        ------
        ArgumentError
            If the class or a tile does not belong to the project.
        """
        from egeria_al.store.edits import record_stroke
        from egeria_al.store.locate import place_of

        workspace = self._workspace
        places = [place_of(workspace, tile) for tile in tiles]
        return record_stroke(workspace, self._store.labels, places, workspace.classes.code(name), SOURCE).labelled

    @property
    def labeller(self) -> str | None:
        """The name that is stored with new labels and audit answers. By default EGERIA_LABELLER, or the login name."""
        return self._workspace.log.labeller

    @labeller.setter
    def labeller(self, name: str | None) -> None:
        self._workspace.name_labeller(name)

    def merge(self, folder: PathLike) -> Merged:
        """Add the labels, audits and hand edits from a copy of this project.

        Either everything is added or nothing is. What this project already has is not added again.

        Parameters
        ----------
        folder : path
            The other project. It is not changed, and its settings are not copied.

        Returns
        -------
        Merged
            What was new, and where people disagree.

        Raises
        ------
        ProjectError
            If the folder is not a project.
        InputError
            If the other project has work on an image that this one does not have.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> copy = project.copy("on the boat")
        >>> copy.label(copy.query(1)[0], "water")
        >>> project.merge("on the boat").labels, project.merge("on the boat").labels
        (1, 0)
        """
        from egeria_al.store.merge import merge_projects

        return merge_projects(self._workspace, Path(folder))

    def skip(self, tile: Tile) -> None:
        """Answer "can't tell" for a tile. Similar tiles are then asked about less often. Any label of the tile stays.

        Parameters
        ----------
        tile : Tile
            From `query` or `tile_at`.

        Raises
        ------
        ArgumentError
            If the tile does not belong to the project.
        """
        from egeria_al.store.locate import place_of

        self._workspace.log.record([(place_of(self._workspace, tile), SKIPPED)], SOURCE)

    def undo(self) -> list[Tile]:
        """Undo the latest label, skip, stroke or import that has not been undone yet.

        Returns
        -------
        list of Tile
            The tiles of that step. The list is empty if there is nothing to undo.
        """
        return [self._workspace.tile(place) for place in self._workspace.log.undo()]

    @property
    def labels(self) -> list[Label]:
        """The labels that count, oldest first: at most one for each tile of the images in use."""
        return [as_label(self._workspace, answer) for answer in self._store.labels.labels]

    def review(self, n: int = 40) -> list[Label]:
        """Find the labels that are most likely to be wrong. Label such a tile again to confirm or correct its label.

        Parameters
        ----------
        n : int, default=40
            The most labels to return.

        Returns
        -------
        list of Label
            First the labels on which people disagree, then the likeliest mistakes. Confirmed labels are left out.

        Examples
        --------
        >>> len(Project.open("delta").review(5))
        5
        """
        with one_thread():
            return [as_label(self._workspace, answer) for answer in doubtful_labels(self._store, n)]

    def status(self, survey: str | None = None) -> Status:
        """Count the labels, and say whether it is time to stop labelling.

        Parameters
        ----------
        survey : str, optional
            The survey that the advice is about; by default the newest.

        Returns
        -------
        Status
            The counts, each survey's standing, and how much the latest labels changed the map.

        Raises
        ------
        ArgumentError
            If there is no such survey.
        """
        from egeria_al.monitoring.map_status import cached_figures, with_accuracy
        from egeria_al.monitoring.next_hour import next_hour

        status = labelling_status(self._store, survey and self._workspace.survey(survey))
        step = next_step.next_step(self._store, status.survey, status.is_settled)
        status = with_accuracy(self._store, replace(status, next_step=step))
        mapped = cached_figures(self._store, status.survey) if status.survey else None
        return replace(status, mapped=mapped, next_hour=next_hour(self._workspace, status))

    def next_step(self, survey: str | None = None) -> list[str]:
        """Return the command to run next for a survey. The order is: label, map, audit, report, add the next flight.

        Parameters
        ----------
        survey : str, optional
            By default the newest.

        Returns
        -------
        list of str
            The arguments to give `egeria`. Words in capitals are placeholders for you to fill in.

        Raises
        ------
        ArgumentError
            If there is no such survey.
        """
        return next_step.next_step(self._store, survey)

    def import_labels(self, path: PathLike, **options: Any) -> Imported:
        """Add labels from a file. `undo` treats this as one step.

        If an error is raised, no label is added. Labels that the project already has are not added again.

        Parameters
        ----------
        path : path
            A vector file, a table, a mask image or a folder of masks.
        **options
            As for `egeria labels import`: `survey`, `image`, `crs`, `layer`, `field`, `values`, `add_classes`,
            `as_points`, `overwrite`, and `aligned` as for `import_edits`.

        Returns
        -------
        Imported
            What was added, and what was left out and why.

        Raises
        ------
        InputError
            If the file cannot be read, is ambiguous, has unknown classes, or marks no tile.

        Examples
        --------
        >>> imported = Project.open("delta").import_labels("sample_images/masks", values="codes")
        >>> list(imported.left_out)
        ['named after no image of the project']
        """
        from egeria_al.store.label_files import (
            ImportOptions,
            import_labels,  # loads SciPy
        )

        return import_labels(self._workspace, Path(path), ImportOptions(**options))

    def export_labels(self, path: PathLike) -> None:
        """Write `labels` in a form that `import_labels` reads back exactly.

        Parameters
        ----------
        path : path
            Ends in .csv, .gpkg or .geojson. If the file exists, it is replaced.

        Raises
        ------
        ArgumentError
            If the file's suffix is unknown.
        OutputError
            If the file cannot be written.
        """
        from egeria_al.store.label_files import export_labels

        export_labels(self._workspace, Path(path))

    def read_masks(self, folder: PathLike, values: str = "codes") -> dict[Path, Array]:
        """Read a reference mask for every image, to check maps against. No label is added.

        Parameters
        ----------
        folder : path
            A folder that holds a mask for each image, named after the image.
        values : str, default="codes"
            What the masks' values mean, as in "0=water,255=egeria". "codes" means that they are `class_codes`.

        Returns
        -------
        dict of Path to ndarray
            For each image, an array of `class_codes`, as in maps. It has 255 where the mask gives no class.

        Raises
        ------
        InputError
            If a mask is missing, does not fit its image, or has values that are not listed.
        """
        from egeria_al.store.masks import read_masks  # loads SciPy

        return read_masks(self._workspace, Path(folder), values)

    # Learning

    @property
    def can_train(self) -> bool:
        """Whether a model can be trained: two classes have labels, or the project was started from a model."""
        return Surveys.of(self._store).can_train

    @property
    def standings(self) -> dict[str, Standing]:
        """How well each survey's map is supported by its own labels. Empty until `can_train` is true."""
        return standings(Surveys.of(self._store))

    @property
    def model_path(self) -> Path:
        """The file in which `train` stores the model."""
        return self.folder / MODEL

    def training_data(self) -> tuple[Array, list[str]]:
        """Return the features and classes of the labelled tiles, in the form that scikit-learn takes.

        Returns
        -------
        X : ndarray of shape (n_labels, n_features)
            Each tile's features, oldest label first.
        y : list of str
            Each tile's class.
        """
        examples = self._store.training_set().labelled
        return examples.X, [self._workspace.classes.names[code] for code in examples.y]

    def train(
        self,
        *,
        labels: Iterable[Label] | None = None,
        pruner: str | None = None,
        trees: int | None = None,
        jobs: int | None = None,
    ) -> Model:
        """Train a model: grow and prune a bag of trees for each survey.

        The model is stored in the project only if no argument is given. With an argument, it is just returned.

        Parameters
        ----------
        labels : list of Label, optional
            Train on these labels instead of the project's.
        pruner : str, optional
            Use this pruner instead of the project's.
        trees : int, optional
            Use this limit on the number of trees instead of the project's.
        jobs : int, optional
            The cores that compute features again where the cache has lost them; by default all. It does not affect
            the model, or whether it is stored.

        Returns
        -------
        Model
            The same labels and settings always give the same model.

        Raises
        ------
        ProjectError
            If fewer than two classes have labels.

        Examples
        --------
        >>> model = Project.open("delta").train()
        >>> model.save("delta.model")
        """
        from egeria_al.learning import train
        from egeria_al.store.locate import place_of

        workspace = self._workspace
        given = None
        if labels is not None:
            answers = {place_of(workspace, label.tile): as_answer(workspace, label) for label in labels}
            given = resolve_labels(workspace, answers)
        with start_workers(jobs) as workers:
            for record in workspace.records():
                if record.id not in workspace.lost_images:
                    workspace.cache(record, workers=workers)
        model = train.train(self._store, given, Pruning.of(workspace, pruner, trees))
        if labels is None and pruner is None and trees is None:
            model.save(self.model_path)
        return model

    def current_model(self) -> Model:
        """Return the stored model. If labels or settings have changed since it was trained, train it again first.

        Returns
        -------
        Model
            The model that `audit`, `change`, reports and `egeria classify` use.

        Raises
        ------
        ProjectError
            If the model has to be trained, and fewer than two classes have labels.
        """
        from egeria_al.learning import train

        return train.current_model(self._store)

    # Maps

    def map(
        self,
        folder: PathLike,
        survey: str | None = None,
        *,
        patches: str | Sequence[str] = (),
        patch_classes: str | Sequence[str] = (),
        min_patch: float = 0,
        simplify: float = 0,
        buffer: float = 0,
        cover: float | None = None,
        model: Model | None = None,
        overwrite: bool = False,
        jobs: int | None = None,
        scheduler: str | None = None,
        progress: ProgressCallback = no_progress,
    ) -> MapResult:
        """Write one map of a whole survey, within the area of interest and with its hand edits.

        If the call is interrupted, the same call resumes it. Images and parts of images that were finished are not
        mapped again. Patches and cover maps of an earlier map of the survey are taken out of the folder.

        Parameters
        ----------
        folder : path
            The folder for SURVEY.tif, which is a cloud-optimised GeoTIFF, and for the other files named below.
        survey : str, optional
            By default the newest.
        patches : str or list of str, optional
            Also write SURVEY-patches in these formats: "gpkg", "geojson", "shp", "kml" and "gpx".
        patch_classes : str or list of str, optional
            The classes to make patches of; by default the `target`.
        min_patch : float, default=0
            The smallest patch kept, in square metres.
        simplify : float, default=0
            The most metres by which a simplified outline may differ from the pixels' outline.
        buffer : float, default=0
            How many metres each outline is widened by. A patch's hectares stay those of its pixels.
        cover : float, optional
            Also write SURVEY-cover.tif: the target's percent cover in cells that are this many metres wide.
        model : Model, optional
            Map with this model instead of the project's own.
        overwrite : bool, default=False
            Replace files that were not made from the same map with the same options.
        jobs : int, optional
            The cores to use; by default all.
        scheduler : str, optional
            The address of a dask cluster that paints the images. The project must be on shared storage.
        progress : callable, optional
            Called as `progress(done, total)`.

        Returns
        -------
        MapResult
            The files and the figures.

        Raises
        ------
        InputError
            If an image is not georeferenced.
        ProjectError
            If there is no model, and too few labels to train one.
        OutputExistsError
            If a file is in the way of an output.

        Examples
        --------
        >>> result = Project.open("delta").map("june-map", "june", patches=["gpkg", "kml"], min_patch=4, simplify=0.5)
        >>> [path.name for path in (result.map, *result.patches)]
        ['june.tif', 'june-patches.gpkg', 'june-patches.kml']
        """
        from egeria_al.mapping.export import patch_formats
        from egeria_al.monitoring.map_cache import RunOptions
        from egeria_al.monitoring.survey_export import MapRequest, write_map

        workspace = self._workspace
        request = MapRequest(
            survey=workspace.survey(survey),
            folder=Path(folder),
            formats=patch_formats(patches),
            codes=tuple(dict.fromkeys(map(workspace.classes.code, _as_names(patch_classes)))) or (workspace.target,),
            smallest=float(min_patch),
            simplify=float(simplify),
            buffer=float(buffer),
            cover=None if cover is None else float(cover),
        )
        return write_map(self._store, request, model, RunOptions(progress, jobs, scheduler), overwrite)

    def classify_all(self, images: Images, folder: PathLike, **options: Any) -> BatchResult:
        """Write a map of each image, with the project's model, area of interest, sites, colours and hand edits.

        Parameters
        ----------
        images : path or list of paths
            Image files, or folders of them. They need not be in the project.
        folder : path
            The folder for the maps.
        **options
            The keyword arguments of `Model.classify_all`.

        Returns
        -------
        BatchResult
            Each image's figures or error, and the totals. They include the hand edits on the project's own images.

        Raises
        ------
        ProjectError
            If there is no model, and too few labels to train one.
        EgeriaError
            As for `Model.classify_all`.
        """
        from egeria_al.model.batch import ProjectSettings, classify_all
        from egeria_al.store import edits

        workspace = self._workspace
        colours = workspace.colours if "colours" in workspace.catalog.now.settings else None
        settings = ProjectSettings(workspace.area, workspace.zones, colours, edits.corrections_by_image(workspace))
        return classify_all(self.current_model(), settings, images, folder, **options)

    @property
    def edits(self) -> list[Edit]:
        """The hand edits of all surveys, oldest first. Where two overlap, the later counts."""
        from egeria_al.store import edits

        return [edits.as_edit(self._workspace, edit) for edit in self._workspace.edits.present()]

    def import_edits(
        self,
        path: PathLike,
        survey: str | None = None,
        *,
        name: str | None = None,
        field: str | None = None,
        layer: str | None = None,
        crs: str | None = None,
        as_labels: bool = False,
        aligned: bool | None = None,
    ) -> list[Edit]:
        """Add hand edits from a file: polygons whose class is final on a survey's map, whatever the model learns later.

        If an error is raised, no edit is added. A file that is imported again replaces the edits that it gave before.

        Parameters
        ----------
        path : path
            A vector file or a table, in any format that the manual lists. Each polygon has a class, or "not surveyed".
        survey : str, optional
            By default the newest.
        name : str, optional
            One class for all the polygons, instead of a field that holds the class.
        field : str, optional
            The field that holds the class, if that is not clear.
        layer : str, optional
            The layer, if there are several.
        crs : str, optional
            The coordinate system, in place of the file's own.
        as_labels : bool, default=False
            Also make labels from the polygons, as `import_labels` would.
        aligned : bool, optional
            For a survey that was moved to line it up: whether the polygons fit its maps, which is the default. Give
            False if they were drawn on its own image files.

        Returns
        -------
        list of Edit
            One for each polygon.

        Raises
        ------
        InputError
            If the file holds anything but polygons, names an unknown class, or misses the survey.

        Examples
        --------
        >>> project = Project.open("delta").copy("corrected")
        >>> made = project.import_edits("sample_images/zones.geojson", "june", name="not surveyed")
        >>> project.remove_edits([edit.number for edit in made])
        """
        from egeria_al.geo.readers import read_layer
        from egeria_al.store import edits

        workspace = self._workspace
        survey = workspace.survey(survey)
        source = read_layer(Path(path), layer, crs, workspace.crs)
        with workspace.database.transaction():
            numbers = edits.import_edits(workspace, Path(path), layer, survey, source, name, field, aligned)
            if as_labels:
                edits.label_from_edits(workspace, Path(path), survey, numbers)
        return [edits.as_edit(workspace, edit) for edit in workspace.edits.numbered(numbers)]

    def edit_tiles(self, tiles: Iterable[Tile], name: str | None) -> Edit:
        """Make a hand edit that fixes the class of some tiles on one survey's map, as the screen's brush can.

        Parameters
        ----------
        tiles : list of Tile
            From `tile_at`.
        name : str or None
            Their class; None for "not surveyed".

        Returns
        -------
        Edit
            One edit that covers all the tiles.

        Raises
        ------
        ArgumentError
            If the class or a tile does not belong to the project, or the tiles are not all in one survey.
        InputError
            If a tile's image is not georeferenced.
        """
        from egeria_al.store import edits
        from egeria_al.store.edits import edit_places
        from egeria_al.store.locate import place_of

        workspace = self._workspace
        places = [place_of(workspace, tile) for tile in tiles]
        number = edit_places(workspace, places, None if name is None else workspace.classes.code(name), SOURCE)
        return edits.as_edit(workspace, workspace.edits.numbered([number])[0])

    def remove_edits(self, numbers: Iterable[int]) -> None:
        """Remove hand edits from the map. Labels that were made from them are kept.

        Parameters
        ----------
        numbers : list of int
            The numbers of the edits, as in `edits`.

        Raises
        ------
        ArgumentError
            If an edit does not exist. None is removed then.
        """
        from egeria_al.store import edits

        edits.remove_edits(self._workspace, [int(number) for number in numbers])

    # Hectares

    @property
    def audits(self) -> list[Audit]:
        """All audits, oldest first."""
        from egeria_al.monitoring.audits import summarise_audit

        return [summarise_audit(self._workspace, audit) for audit in self._workspace.audits.audits()]

    def find_audit(self, number: int, survey: str | None = None) -> Audit:
        """Return the audit that has this number.

        Parameters
        ----------
        number : int
            As in `audits`.
        survey : str, optional
            If given, the audit must belong to this survey.

        Returns
        -------
        Audit
            The audit, with its present counts.

        Raises
        ------
        ArgumentError
            If there is no such audit, or it belongs to another survey.
        """
        from egeria_al.monitoring.audits import summarise_audit

        _, audit = resolve_survey_and_audit(self._workspace, survey, number)
        assert audit is not None
        return summarise_audit(self._workspace, audit)

    def audit(
        self,
        n: int = 200,
        seed: int = 0,
        *,
        survey: str | None = None,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        new: bool = False,
        audit: int | None = None,
        progress: ProgressCallback = no_progress,
    ) -> list[Point]:
        """Draw a stratified random sample of points from a survey's map. Every site gets points of its own.

        The same call resumes the audit, and a larger `n` extends it. Points that the survey has already count towards
        `n`, whichever audit, map or sites they were drawn for.

        Parameters
        ----------
        n : int, default=200
            The total number of points.
        seed : int, default=0
            The same seed gives the same points. It matters for the first audit, and with `new`.
        survey : str, optional
            By default the newest.
        zones : path or Zones, optional
            Sample only inside these polygons. By default the project's own sites get points, and so does the ground
            outside them.
        model : Model, optional
            Sample this model's map in place of the project's own.
        new : bool, default=False
            Draw an independent sample. The survey's earlier answers are set aside, and kept.
        audit : int, optional
            Go on within the sites of the audit that has this number, and with its model if it was given one.
        progress : callable, optional
            Called as `progress(done, total)` while the survey is mapped.

        Returns
        -------
        list of Point
            The points that still need an `answer`, in random order.

        Raises
        ------
        ProjectError
            If there is no model to map with.
        NoGroundError
            If the sites miss the imagery.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> truth = project.read_masks("sample_images/masks")  # a simulated expert
        >>> for point in project.audit(100, new=True):
        ...     code = truth[point.image][point.y, point.x]
        ...     project.answer(point, None if code == 255 else project.classes[code])
        >>> project.estimate().audit == project.audits[-1].number
        True
        """
        from egeria_al.monitoring.audits import draw_points

        return draw_points(self._store, self._audit_request(survey, None, zones, model, new, audit, progress), n, seed)

    def audit_change(
        self,
        before: str,
        after: str,
        n: int | Literal["auto"] = 100,
        seed: int = 0,
        *,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        new: bool = False,
        audit: int | None = None,
        progress: ProgressCallback = no_progress,
    ) -> list[PointPair]:
        """Draw a stratified random sample of the ground that two surveys share, to be answered on both dates.

        It is resumed and extended as with `audit`. Further places go to the sites that have no verdict yet, and a
        place that has an answer on one date needs only the other. Call `change` for the figures.

        Parameters
        ----------
        before, after : str
            The earlier and the later survey.
        n : int or "auto", default=100
            The total number of places, counting those that the two surveys have. With "auto", each call returns the
            next few places, and none once every site has a verdict or more answers would not pay.
        seed, zones, model, new, audit, progress
            As for `audit`.

        Returns
        -------
        list of PointPair
            The pairs that still need an `answer` on one date or both, in random order.

        Raises
        ------
        NoGroundError
            If an image is not georeferenced, or the surveys share no ground.
        ProjectError
            If there is no model to map with.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> added = project.add("sample_images/september", survey="september")
        >>> truth = project.read_masks("sample_images/masks")  # a simulated expert
        >>> for pair in project.audit_change("june", "september", 300, zones="sample_images/zones.geojson"):
        ...     for point in pair.unanswered:
        ...         code = truth[point.image][point.y, point.x]
        ...         project.answer(point, None if code == 255 else project.classes[code])
        >>> change = project.change("june", "september", zones="sample_images/zones.geojson")
        >>> change.zones["Flooded island"]["egeria"].verdict
        'fell'
        """
        from egeria_al.monitoring.audits import draw_pairs

        return draw_pairs(self._store, self._audit_request(after, before, zones, model, new, audit, progress), n, seed)

    def verdicts(self, before: str, after: str) -> dict[str | None, str]:
        """Return the verdicts on the target at the sites of the latest audit of change, without mapping anything.

        Parameters
        ----------
        before, after : str
            The earlier and the later survey.

        Returns
        -------
        dict
            The verdict by the site's name. None stands for all the ground, if some of it lies in no site. The result is
            empty if the change has not been audited.
        """
        from egeria_al.monitoring.evidence import Evidence
        from egeria_al.monitoring.open_sites import latest_states

        surveys = self._workspace.survey(before), self._workspace.survey(after)
        return {
            state.name: state.verdict for state in latest_states(Evidence.present(self._workspace, *surveys), *surveys)
        }

    def needs_answers(self, before: str, after: str) -> bool:
        """Tell whether an audit of change should go on: a place is unanswered, or more may well give a verdict.

        Parameters
        ----------
        before, after : str
            The earlier and the later survey.

        Returns
        -------
        bool
            False if the change has no audit, or if `audit_change` with "auto" would return nothing.
        """
        from egeria_al.monitoring.open_sites import needs_answers

        return needs_answers(self._workspace, self._workspace.survey(before), self._workspace.survey(after))

    def plan_audit(
        self,
        n: int | None = None,
        *,
        width: float | None = None,
        survey: str | None = None,
        before: str | None = None,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        new: bool = False,
        audit: int | None = None,
        progress: ProgressCallback = no_progress,
    ) -> AuditPlan:
        """Predict the width of the target's intervals for a number of points, or the points needed for a width.

        No points are drawn.

        Parameters
        ----------
        n : int, optional
            The total number of points: by default 200 (100 for an audit of change), or 50 for each site if that is
            more. Once there are points, it is their number, and more if the ground or the sites have changed since.
        width : float, optional
            Instead of `n`: the widest interval wanted in any site, from end to end, as a fraction of the site's area.
        survey : str, optional
            By default the newest.
        before : str, optional
            Plan an audit of the change since this survey.
        zones, model, new, audit, progress
            As for `audit`.

        Returns
        -------
        AuditPlan
            Give its `whole.points` to `audit` or `audit_change`.

        Raises
        ------
        ArgumentError
            If the width would take too many points.
        ProjectError
            As for `audit`.

        Examples
        --------
        >>> plan = Project.open("delta").plan_audit(width=0.1, zones="sample_images/zones.geojson")
        >>> max(site.share for site in plan.zones.values()) <= 0.1
        True
        """
        from egeria_al.monitoring.audits import plan_audit

        return plan_audit(
            self._store, self._audit_request(survey, before, zones, model, new, audit, progress), n, width
        )

    def _audit_request(
        self,
        survey: str | None,
        before: str | None,
        zones: PathLike | Zones | None,
        model: Model | None,
        new: bool,
        audit: int | None,
        progress: ProgressCallback,
    ) -> AuditRequest:
        """Resolve the arguments that the audit calls share. Raise `ArgumentError` if they conflict with `audit`."""
        from egeria_al.monitoring.audits import AuditRequest

        name, earlier = resolve_survey_and_audit(self._workspace, survey, audit)
        before = None if before is None else self._workspace.survey(before)
        if earlier and (new or zones is not None or model is not None):
            raise ArgumentError(ONE_AUDIT)
        if earlier and earlier.before != before:
            raise ArgumentError(f"Audit {audit} is not of the change since {before}. `Project.audits` shows each.")
        if earlier:
            return AuditRequest.like(self._workspace, earlier, progress)
        return AuditRequest([before, name] if before else [name], self._zones(zones), model, new, progress)

    def answer(self, point: Point, name: str | None) -> None:
        """Record the true class at an audit point. Answers are never used to train the model.

        Parameters
        ----------
        point : Point
            From `audit`, or one of a pair from `audit_change`.
        name : str or None
            The class; None for "can't tell".

        Raises
        ------
        ArgumentError
            If the class or the point does not belong to the project.
        """
        self._workspace.audits.image_of(point)
        self._workspace.audits.answer([(point.id, None if name is None else self._workspace.classes.code(name))])

    def audit_points(self, survey: str | None = None) -> list[Point]:
        """Return every point that an audit has sampled, answered or not.

        Parameters
        ----------
        survey : str, optional
            Return only the points on this survey's images; by default those of all surveys.

        Returns
        -------
        list of Point
            The points, for `export_points` or `answer`.

        Raises
        ------
        ArgumentError
            If the survey is unknown.
        """
        workspace = self._workspace
        name = None if survey is None else workspace.survey(survey)
        records = workspace.catalog.now.records
        return [
            Point(records[point.image].image.path, point.x, point.y, point.id, point.audit)
            for point in workspace.audits.points()
            if name in (None, records[point.image].survey)
        ]

    def export_points(self, points: Iterable[Point], path: PathLike) -> None:
        """Write audit points to a file, with the answers that they have, to be checked away from the screen.

        Parameters
        ----------
        points : list of Point
            From `audit`, `audit_change` or `audit_points`.
        path : path
            Ends in .csv, .gpkg or .geojson; or in .gpx or .kml, for waypoints named by number.
            If the file exists, it is replaced.

        Raises
        ------
        ArgumentError
            If a point does not belong to the project, or the file's suffix is unknown.
        OutputError
            If the file cannot be written.
        """
        from egeria_al.monitoring.audit_files import export_points

        export_points(self._workspace, points, Path(path))

    def import_answers(self, path: PathLike, *, layer: str | None = None) -> ImportedAnswers:
        """Store the answers from a file that `export_points` wrote. If an error is raised, none is stored.

        Parameters
        ----------
        path : path
            Its `answer` column holds a class, ? for "can't tell", or nothing. A waypoint's answer follows the
            number in its name, or is its comment or description.
        layer : str, optional
            The layer or the worksheet, if there are several.

        Returns
        -------
        ImportedAnswers
            The counts.

        Raises
        ------
        InputError
            If a point or a class does not belong to the project, or a point has two different answers.
        """
        from egeria_al.monitoring.audit_files import import_answers

        return import_answers(self._workspace, Path(path), layer)

    def estimate(
        self,
        survey: str | None = None,
        *,
        audit: int | None = None,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        zone: str | None = None,
    ) -> Estimates:
        """Estimate each class's area and accuracy, with 95% intervals, from all the audit answers on a survey.

        The areas do not depend on the map, and the accuracies are those of the present one. If audits sampled only some
        sites, the figures are about those.

        Parameters
        ----------
        survey : str, optional
            By default the newest.
        audit : int, optional
            Use only the answers of the audit that has this number, and the map that it sampled.
        zones : path or Zones, optional
            Keep to these polygons.
        model : Model, optional
            Give the accuracy of this model's map.
        zone : str, optional
            Give the figures of this one site.

        Returns
        -------
        Estimates
            Indexed by class name.

        Raises
        ------
        ProjectError
            If the survey has fewer than 20 answers, or the site fewer than 5.

        Examples
        --------
        >>> area = Project.open("delta").estimate("june")["egeria"].hectares
        >>> area.low < area.value < area.high
        True
        """
        from egeria_al.monitoring import estimates

        name, chosen = resolve_survey_and_audit(self._workspace, survey, audit)
        if chosen and (zones is not None or model is not None):
            raise ArgumentError(ONE_AUDIT)
        return estimates.estimate(self._store, name, self._zones(zones), model, chosen, zone)

    def change(
        self,
        before: str,
        after: str,
        *,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        progress: ProgressCallback = no_progress,
    ) -> Change:
        """Measure the hectares gained, lost and unchanged on the ground that two surveys both cover.

        Parameters
        ----------
        before, after : str
            The earlier and the later survey.
        zones : path or Zones, optional
            Compare only the ground inside these polygons, and give figures for each of them.
        model : Model, optional
            Map with this model instead of the project's own.
        progress : callable, optional
            Called as `progress(done, total)` while the surveys are mapped.

        Returns
        -------
        Change
            The mapped figures. Ground that has audit answers on both dates also has audited figures and a verdict.

        Raises
        ------
        NoGroundError
            If an image is not georeferenced, or the surveys share no ground.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> added = project.add("sample_images/september", survey="september")
        >>> change = project.change("june", "september", zones="sample_images/zones.geojson")
        >>> change.classes["egeria"].gained > 0
        True
        """
        from egeria_al.monitoring.compare import compare_surveys

        before, after = self._workspace.survey(before), self._workspace.survey(after)
        return compare_surveys(self._store, before, after, self._zones(zones), model, progress)[0]

    def answer_bed(self, bed: Bed, answer: str = "confirmed") -> list[Edit]:
        """Confirm or reject a gained or lost bed. That sets its class on both dates' maps, as hand edits.

        Audited figures do not change, since a bed is not a random sample.

        Parameters
        ----------
        bed : Bed
            From `Change.beds`.
        answer : {"confirmed", "on neither date", "on both dates"}, default="confirmed"
            Whether the maps are right, or else when the class was really there. Where it was not, the edit has the
            class that the map without the bed shows most there.

        Returns
        -------
        list of Edit
            The edits of the earlier and of the later survey. `remove_edits` takes them back.

        Raises
        ------
        ArgumentError
            If the answer is unknown.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> added = project.add("sample_images/september", survey="september")
        >>> farthest = project.change("june", "september").beds()[0]
        >>> [edit.survey for edit in project.answer_bed(farthest, "on neither date")]
        ['june', 'september']
        """
        from egeria_al.monitoring.beds import answer_bed
        from egeria_al.store import edits

        numbers = answer_bed(self._workspace, bed, answer)
        return [edits.as_edit(self._workspace, edit) for edit in self._workspace.edits.numbered(numbers)]

    def check_field(
        self,
        path: PathLike,
        survey: str | None = None,
        *,
        tolerance: float = 3,
        first_date: date | str | None = None,
        last_date: date | str | None = None,
        values: str | None = None,
        field: str | None = None,
        layer: str | None = None,
        crs: str | None = None,
        model: Model | None = None,
        progress: ProgressCallback = no_progress,
    ) -> FieldCheck:
        """Compare a survey's map with field observations, such as rake or sonar points.

        Nothing is stored, and no interval is computed from these points.

        Parameters
        ----------
        path : path
            A vector file or a table of points, with a class and perhaps a date.
        survey : str, optional
            By default the newest.
        tolerance : float, default=3
            The largest error of a position, in metres. A point agrees if its class is mapped within that distance.
        first_date, last_date : date or str, optional
            Use only the points from the first date to the last, both included. Write a date as "2027-06-30". By
            default, a file of several seasons gives those within 60 days of the flight.
        values : str, optional
            What the file's words mean, as "EGDE=egeria,blank=water,*=water". The star stands for all the others.
        field, layer : str, optional
            The field that holds the class, and the layer, if that is not clear.
        crs : str, optional
            The coordinate system, if the file names none and it is not that of the images.
        model : Model, optional
            Map with this model instead of the project's own.
        progress : callable, optional
            Called as `progress(done, total)`.

        Returns
        -------
        FieldCheck
            The agreement, and each point.

        Raises
        ------
        InputError
            If the file cannot be read, has unknown classes, or has no point on the map.
        """
        from egeria_al.monitoring import field_check
        from egeria_al.monitoring.field_points import FieldOptions, as_date, select_points
        from egeria_al.monitoring.map_cache import RunOptions
        from egeria_al.monitoring.survey_map import survey_map

        workspace, file = self._workspace, Path(path)
        survey = workspace.survey(survey)
        options = FieldOptions(float(tolerance), values, as_date(first_date), as_date(last_date), field, layer, crs)
        selection = select_points(workspace, file, survey, options)
        run_options = RunOptions(progress_stage(progress, 0, 0.5))
        chosen = survey_map(self._store, survey, None, model, run_options)
        return field_check.compare_points(
            workspace, file, selection, chosen, options.tolerance, progress_stage(progress, 0.5, 1)
        )

    def course(
        self,
        name: str | None = None,
        *,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        progress: ProgressCallback = no_progress,
    ) -> list[SiteArea]:
        """Return a class's area in every survey, for the whole ground and for each site, as a time series.

        Parameters
        ----------
        name : str, optional
            The class; by default the `target`.
        zones, model, progress
            As for `change`.

        Returns
        -------
        list of SiteArea
            Oldest survey first. Surveys that are not georeferenced, or miss the ground, are left out.

        Raises
        ------
        ArgumentError
            If there is no such class.
        ProjectError
            If there is no model to map with.
        """
        from egeria_al.monitoring.report_data import course

        code = self._workspace.classes.code(name or self.target)
        return course(self._store, list(self.surveys), code, self._zones(zones), model, progress)

    # For the report and the screen

    def report_data(
        self,
        survey: str | None = None,
        *,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        audit: int | None = None,
        progress: ProgressCallback = no_progress,
    ) -> ReportData:
        """Gather the data that a `Report` shows. Use `Report` itself, unless you are writing another kind of report.

        Parameters
        ----------
        survey, zones, model, audit, progress
            As for `Report`.

        Returns
        -------
        ReportData
            Its members are internal, and may change in any release.
        """
        from egeria_al.monitoring.report_data import gather_report_data

        name, chosen = resolve_survey_and_audit(self._workspace, survey, audit)
        return gather_report_data(self._store, name, self._zones(zones), model, chosen, progress)

    @contextmanager
    def session(
        self,
        *,
        survey: str | None = None,
        strategy: str | None = None,
        first: Sequence[Tile] = (),
        review: int | None = None,
        points: Sequence[Point | PointPair] = (),
        more: Callable[[], tuple[Sequence[PointPair], str]] | None = None,
        beds: Sequence[Bed] = (),
    ) -> Iterator[Session]:
        """Start a labelling or audit session for a user interface to control.

        Use `label_in_terminal`, unless you are writing another interface.

        Parameters
        ----------
        survey, strategy, first, review
            As for `label_in_terminal`.
        points : list of Point or PointPair, optional
            Ask for the class at these audit points, and not for labels.
        more : callable, optional
            As for `audit_in_terminal`.
        beds : list of Bed, optional
            Ask whether these beds are real, and not for labels.

        Yields
        ------
        Session
            Its members are internal, and may change in any release.
        """
        from egeria_al.learning.learner_process import BackgroundLearner
        from egeria_al.learning.queries import resolve_strategy
        from egeria_al.learning.session import REVIEW_SIZE, Mode, Session
        from egeria_al.monitoring.bed_review import BedSession

        workspace = self._workspace
        if beds:
            yield BedSession(workspace, beds)
            return
        if points or more:
            if points:
                point = points[0].after if isinstance(points[0], PointPair) else points[0]
                survey = workspace.record(workspace.audits.image_of(point)).survey
            yield Session(workspace, None, Mode.AUDIT, survey=survey, first=points, more=more)
            return
        resolve_strategy(strategy or "disagreement")
        with closing(BackgroundLearner(self.folder)) as learner:
            mode, size = Mode.REVIEW if review else Mode.LABEL, review or REVIEW_SIZE
            yield Session(workspace, learner, mode, survey=survey, strategy=strategy, first=first, review_size=size)


def _pruning_settings(pruning: Pruning) -> dict[str, object]:
    """Return the choice of pruner and the limit on trees as settings that can be stored."""
    return {"pruner": pruning.pruner, "trees": pruning.trees and int(pruning.trees)}


def _as_names(names: str | Sequence[str]) -> Sequence[str]:
    """Return a sequence of names unchanged, and a single name as a list of one."""
    return [names] if isinstance(names, str) else names


def _inherit_classes(model: Model, classes: Sequence[str], tile_size: int | str, recipe: str) -> list[str]:
    """Return the model's classes, followed by those of `classes` that it does not have.

    Raises `ArgumentError` if `tile_size` or `recipe` conflicts with the model's, since its trees work only with its own
    tiles and features.
    """
    from egeria_al.store.add_images import USUAL_TILE_SIZE, tile_pixels

    own = model.spec.recipe
    is_other_size = tile_pixels(tile_size, model.spec.resolution) not in (USUAL_TILE_SIZE, own.tile_size)
    if is_other_size or recipe not in (USUAL_RECIPE, own.name):
        raise ArgumentError(
            f"The model has tiles of {own.tile_size} pixels and the recipe {own.name}, and a project that starts "
            "from it keeps those. Leave out `tile_size=` and `recipe=`."
        )
    names = list(model.legend.names.values())
    return names + [name for name in classes if name_key(name) not in map(name_key, names)]


def _checked_seed(seed: int) -> int:
    """Return the seed as an int. Raise `ArgumentError` unless it is a whole number of 0 or more."""
    if seed < 0 or seed != int(seed):
        raise ArgumentError(f"`seed=` must be a whole number of 0 or more, not {seed}.")
    return int(seed)


def _check_stored_strategy(name: str) -> None:
    """Raise `ArgumentError` unless this is the name of a known strategy, which is safe to store in a project."""
    from egeria_al.learning.queries import resolve_strategy

    # Opening someone else's project must never import a module of their choosing.
    if not isinstance(name, str) or ":" in name:
        raise ArgumentError(
            "A strategy of your own cannot be stored. Give it to `Project.query` each time, as `strategy=`."
        )
    resolve_strategy(name)
