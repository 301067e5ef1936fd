"""An open project folder, which gives access to the database, the settings and each image's cached tiles."""

from __future__ import annotations

import getpass
import os
import shutil
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from egeria_al.core.errors import ArgumentError, EgeriaError, InputError, OutputExistsError, ProjectError, warn
from egeria_al.core.files import atomic_write
from egeria_al.core.memo import Memo
from egeria_al.core.names import name_key
from egeria_al.core.parallel import Workers, no_progress
from egeria_al.core.tiles import Tile, Window
from egeria_al.features.cache import FeatureCache
from egeria_al.features.tiling import Tiling
from egeria_al.geo.georeference import are_placed
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.units import HECTARES, AreaUnit, area_unit
from egeria_al.geo.zones import Zones, area_from_wkt, zones_from_wkt
from egeria_al.imagery.identity import sidecars, size_and_mtime
from egeria_al.imagery.image import ExtraFile
from egeria_al.imagery.options import ReadOptions
from egeria_al.mapping.legend import Colour, class_colour, parse_colour
from egeria_al.model.spec import InputSpec
from egeria_al.store.audit_log import AuditLog
from egeria_al.store.catalog import Catalog, Classes, ImageRecord, checked_name
from egeria_al.store.database import Database
from egeria_al.store.edit_log import EditLog
from egeria_al.store.label_log import LabelLog, Place
from egeria_al.store.results import Results

if TYPE_CHECKING:
    from egeria_al.model.model import Model

DATABASE = "egeria.sqlite"
MODEL = "egeria.model"
INHERITED_MODEL = "inherited.model"
USUAL_STEADY_MARGINS = 0.25, 0.03
AUDITED_MODELS = "audited-models"
CACHE = "cache"
CACHED_TILES = f"{CACHE}/tiles"
NAME_DIGITS = 16  # how many digits of an image's fingerprint go into the name of its cache folder
LABELLER_VARIABLE = "EGERIA_LABELLER"
USUAL_TARGET = "egeria"
CATCH_ALL_CLASSES = ("other", "background", "rest")

TileIndex = tuple[int, int, int]  # an image's id, and a column and a row of its tiles

_cached_tiling = lru_cache(maxsize=16_384)(InputSpec.tiling)
_cached_area = lru_cache(maxsize=2)(area_from_wkt)


class Inherited(NamedTuple):
    """The model that a project was started from, and how its classes match the project's."""

    model: Model
    codes: list[int]  # the project's code for each of its classes


def feature_cache(project: Path, record: ImageRecord, tiling: Tiling) -> FeatureCache:
    """Return the cache of an image's tile features in a project folder. Its files may not exist yet."""
    folder = project / CACHED_TILES / f"{record.fingerprint[:NAME_DIGITS]}-{tiling.key}"
    return FeatureCache(tiling, folder, record.file)


class Workspace:
    """An open project: its database, its logs of labels, audits and edits, its settings and its feature caches."""

    def __init__(self, folder: Path, read_only: bool = False) -> None:
        self.folder = folder
        self.is_read_only = read_only
        self.database = Database(folder / DATABASE, read_only=read_only)
        self.catalog = Catalog(self.database)
        self.log = LabelLog(self.database)
        self.audits = AuditLog(self.database)
        self.edits = EditLog(self.database)
        self._caches: dict[tuple[object, ...], FeatureCache] = {}
        self.results = Results(folder / CACHE / "results", read_only)
        self.memo = Memo()  # for small results only
        self._warned: set[str] = set()
        self._inherited: Inherited | None = None
        self.is_labeller_named = False
        if not read_only:
            self.name_labeller(os.environ.get(LABELLER_VARIABLE) or None)

    def name_labeller(self, name: str | None) -> None:
        """Set the name that is stored with later labels and audit answers. None means the user's login name."""
        self.is_labeller_named = name is not None
        self.log.labeller = self.audits.labeller = _login_name() if name is None else checked_name(name, "labeller")

    # Settings

    @property
    def classes(self) -> Classes:
        return self.catalog.now.classes

    @property
    def seed(self) -> int:
        return int(self.catalog.now.settings["seed"])

    @property
    def pruner(self) -> str:
        return str(self.catalog.now.settings["pruner"])

    @property
    def trees(self) -> int | None:
        """The number of trees that pruning may keep, or None if no limit was set."""
        return self.catalog.now.settings.get("trees")

    @property
    def strategy(self) -> str:
        """The name of the query strategy."""
        # Drop any "module:" prefix, because opening someone else's project must never import a module.
        return str(self.catalog.now.settings["strategy"]).rpartition(":")[2]

    @property
    def options(self) -> ReadOptions:
        """The project's default options for reading images."""
        return self.memo.get("options", self._default_options, self.catalog.now)

    def _default_options(self) -> ReadOptions:
        """Return the stored defaults, with any old way of reading that the upgrade kept for the project's images."""
        from egeria_al.imagery.header import read_header
        from egeria_al.model.upgrade import explicit_options

        usual = ReadOptions.from_json(self.catalog.now.settings["options"])
        for record in self.records():
            image, own = record.image, record.options
            if own.as_stored and own.overrides == usual.overrides and not usual.as_stored and not self.problem(record):
                # The upgrade could not check an image that was missing at the time, so its file is asked here.
                needed, _ = explicit_options(own.without_upgrade(), image.path, image.files, own.band_names)
                if not needed.as_stored:
                    return usual
                own_bands = read_header(image.path, own, image.files).own_bands
                return replace(usual, band_names=own.band_names, as_stored=True, bands_for=own_bands)
        return usual

    @property
    def spec(self) -> InputSpec:
        """The bands, value range, resolution and features that the project expects of its images."""
        now = self.catalog.now
        return self.memo.get("spec", lambda: InputSpec.from_json(now.settings["expected"]), now)

    @property
    def target(self) -> int:
        """The code of the target class, which is the class that the work is about.

        If no target was set, it is "egeria", or else the last class that is not a catch-all such as "other".
        """
        classes = self.classes
        if (code := self.catalog.now.settings.get("target")) is not None:
            return int(classes.targets[code])
        if (code := classes.find(USUAL_TARGET)) is not None:
            return code
        specific = [code for code, name in classes.active.items() if name.casefold() not in CATCH_ALL_CLASSES]
        return max(specific or classes.active)

    @property
    def colours(self) -> dict[int, Colour]:
        """The map colour of every class code: the user's choice, or else the default."""
        chosen = self.catalog.now.settings.get("colours", {})
        codes = range(len(self.classes.names))
        return {code: parse_colour(chosen[str(code)]) if str(code) in chosen else class_colour(code) for code in codes}

    @property
    def unit(self) -> AreaUnit:
        """The unit in which areas are shown."""
        return area_unit(self.catalog.now.settings.get("units", HECTARES.name))

    @property
    def area_wkt(self) -> str | None:
        """The area of interest as WKT in longitude and latitude, or None if there is none."""
        return self.catalog.now.settings.get("area")

    @property
    def area(self) -> Outlines | None:
        """The outline of the area of interest, or None if there is none."""
        return _cached_area(self.area_wkt)

    @property
    def zones(self) -> Zones | None:
        """The project's sites, with their fields and groups, or None if there are none."""
        settings = self.catalog.now.settings

        def read() -> Zones | None:
            zones = zones_from_wkt(settings.get("zones"))
            return zones and Zones(zones.outlines, settings.get("zone_fields") or {}, settings.get("zone_group"))

        return self.memo.get("zones", read, self.catalog.now)

    @property
    def steady_margins(self) -> tuple[float, float]:
        """How far from no change a steady site may be: a share of its earlier cover, or of its area if that is more."""
        of_cover, of_site = self.catalog.now.settings.get("steady", USUAL_STEADY_MARGINS)
        return of_cover, of_site

    @property
    def least_model_format(self) -> int:
        """The oldest model format that may still be used. A model of format 1 cannot adapt to images added later."""
        return int(self.catalog.now.settings.get("least_model_format", 1))

    @property
    def inherited(self) -> Inherited | None:
        """The model that the project was started from, or None if there is none.

        It is also None, with a warning, while the project's tile size or features differ from that model's.
        """
        codes = self.catalog.now.settings.get("inherited_codes")
        if codes is None:
            return None
        if self._inherited is None:
            from egeria_al.model.model import Model

            path = self.folder / INHERITED_MODEL
            if not path.is_file():
                raise ProjectError(
                    f"{path}: is missing. Copy the model that the project was started from to that name."
                )
            self._inherited = Inherited(Model.load(path), codes)
        if self._inherited.model.spec.recipe != self.spec.recipe:
            recipe = self._inherited.model.spec.recipe
            self.warn_once(
                "The model that the project was started from has other tiles or features, and is not used. "
                f"To use it, go back to `tile_size={recipe.tile_size}` and `recipe={recipe.name!r}`."
            )
            return None
        return self._inherited

    # Images

    def survey(self, name: str | None) -> str:
        """Return the stored spelling of a survey's name, or raise if there is none. None means the newest survey."""
        surveys = self.catalog.now.surveys
        if not surveys:
            raise ProjectError(f"{self.folder}: the project has no images. Add some with `Project.add`.")
        matches = [survey for survey in surveys if name is None or name_key(survey) == name_key(name)]
        if not matches:
            raise ArgumentError(f"There is no survey {name!r}. Choose from: {', '.join(surveys)}.")
        return matches[-1]

    def records(self, survey: str | None = None) -> list[ImageRecord]:
        """Return the records of the images in one survey or in all surveys, without the removed images."""
        stored = self.catalog.now.records.values()
        return [record for record in stored if not record.removed and survey in (None, record.survey)]

    def record(self, image: int) -> ImageRecord:
        """Return the record of the image with this id, even if the image was removed."""
        return self.catalog.now.records[image]

    def is_placed(self, survey: str) -> bool:
        """Tell whether a survey's images all lie on the Earth, or all in one local coordinate system."""

        def check() -> bool:
            return are_placed([(record.image.georeference, record.image.bounds) for record in self.records(survey)])

        return self.memo.get(("is placed", survey), check, self.catalog.now)

    @property
    def crs(self) -> str | None:
        """The coordinate system of the newest survey's first image that has one."""
        surveys = reversed(self.catalog.now.surveys)
        return next((crs for name in surveys for r in self.records(name) if (crs := r.image.georeference.crs)), None)

    def move(self, record: ImageRecord, path: Path, parts: tuple[ExtraFile, ...]) -> None:
        """Record a new path for an image and its extra files. No file is moved."""
        self.catalog.put_image(
            replace(record, image=replace(record.image, path=path, parts=parts), size_and_mtime=size_and_mtime(path))
        )

    def problem(self, record: ImageRecord) -> str | None:
        """Return a message if one of an image's files is missing or has changed, or None if they can be used."""
        try:
            if (path := record.file.changed()) is None:
                return None
        except OSError as error:
            missing = error.filename if error.filename in map(str, record.image.files) else record.image.path
            return f"{missing}: is missing. Say where it is now with `Project.relink(FOLDER)`."
        return (
            f"{path}: was replaced or edited. Point at the old one with `Project.relink(FOLDER)`, or add this one "
            "with `Project.add`, which carries the labels over if the pixels are the same."
        )

    def require_file(self, record: ImageRecord) -> None:
        """Raise `InputError` if one of an image's files is missing or has changed."""
        if problem := self.problem(record):
            raise InputError(problem)

    def alteration(self, record: ImageRecord) -> str | None:
        """Return a message if an image's files now show other pixels or another place than is stored, or else None.

        A missing file is no alteration, since what is stored about it still holds.
        """
        from egeria_al.imagery.header import read_header

        image = record.image
        with suppress(OSError):
            if record.file.changed():
                return self.problem(record)
            if state := list(map(size_and_mtime, sidecars(image.path))):
                filed = self.memo.get(
                    ("georeference", record.id),
                    lambda: read_header(image.path, record.options, image.files).georeference,
                    (record.options, state),
                )
                if filed != image.georeference.as_filed:
                    return (
                        f"{image.path}: its georeferencing has changed. "
                        "Add the image again with `Project.add`, which keeps the image's labels."
                    )
        return None

    def refuse_altered(self, record: ImageRecord) -> None:
        """Raise `InputError` if an image has an `alteration`."""
        if message := self.alteration(record):
            raise InputError(message)

    @property
    def lost_images(self) -> frozenset[int]:
        """The ids of the images that cannot be used for training: their file and some cached tiles are gone."""

        def find() -> frozenset[int]:
            without_file = [record for record in self.records() if self.problem(record)]
            return frozenset(r.id for r in without_file if feature_cache(self.folder, r, self.tiling(r)).missing())

        return self.memo.get("lost images", find, self.catalog.now)

    def warn_once(self, message: str) -> None:
        """Give a warning, unless this workspace has given the same one before."""
        if message not in self._warned:
            self._warned.add(message)
            warn(message)

    # Tiles

    def tiling(self, record: ImageRecord) -> Tiling:
        """Return an image's grid of tiles under the project's current settings."""
        return _cached_tiling(self.spec, record.image)

    @property
    def tile_sizes(self) -> dict[int, int]:
        """The side of a tile in each image's own pixels, by image id. Removed images are left out."""
        return self.memo.get(
            "tile sizes", lambda: {record.id: self.tiling(record).size for record in self.records()}, self.catalog.now
        )

    def tile(self, place: Place) -> Tile:
        """Convert a place (an image's id and a window) to a public `Tile`."""
        image, window = place
        return Tile(self.record(image).image.path, window)

    def tile_window(self, record: ImageRecord, x: int, y: int) -> Window:
        """Return the pixel window of the tile that contains the pixel at `x`, `y`."""
        tiling = self.tiling(record)
        return tiling.tile_pixels(x // tiling.size, y // tiling.size)

    def tile_index(self, place: Place) -> TileIndex:
        """Return the index of the tile that contains the centre of a place, at the current tile size."""
        image, window = place
        return tile_index(image, window, self.tiling(self.record(image)).size)

    def cache(self, record: ImageRecord, tiling: Tiling | None = None, workers: Workers | None = None) -> FeatureCache:
        """Return an image's feature cache. On first use, check it and rebuild any lost or damaged parts."""
        tiling = tiling or self.tiling(record)
        key = (record.file, tiling)
        if key not in self._caches:
            cache = feature_cache(self.folder, record, tiling)
            if missing := cache.missing():
                self.require_file(record)
                cache.describe(missing, workers or Workers(), no_progress)
            self._caches[key] = cache
        return self._caches[key]

    def drop_stale_cache(self) -> None:
        """Delete the cached tiles that were made with other settings than the current ones."""
        records = self.catalog.now.records.values()
        current = {feature_cache(self.folder, record, self.tiling(record)).folder for record in records}
        known = {record.fingerprint[:NAME_DIGITS] for record in records}
        for folder in (self.folder / CACHED_TILES).glob("*"):
            if folder not in current and folder.name[:NAME_DIGITS] in known:
                shutil.rmtree(folder, ignore_errors=True)
        self._caches.clear()

    def copy_to(self, folder: Path) -> None:
        """Copy the database, the models and the cached tiles to a new or empty folder.

        The database gets its final name last, so an unfinished copy cannot be opened as a project.
        """
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise OutputExistsError(f"{folder}: is not empty. Name a new folder for the copy.")
        with atomic_write(folder.resolve() / DATABASE) as draft:
            self.database.copy_to(draft)
            with closing(Database(draft)) as copy:
                Catalog(copy).renew_relative_paths()
            for part in (CACHED_TILES, AUDITED_MODELS):
                if (self.folder / part).is_dir():
                    shutil.copytree(self.folder / part, folder / part, ignore=shutil.ignore_patterns(".*"))
            for name in (MODEL, INHERITED_MODEL):
                if (self.folder / name).is_file():
                    shutil.copyfile(self.folder / name, folder / name)


def _login_name() -> str | None:
    """Return the user's login name, or None if there is none that can name a labeller."""
    try:
        return checked_name(getpass.getuser(), "labeller")
    except (KeyError, OSError, EgeriaError):  # a container's user may have no name
        return None


def tile_index(image: int, window: Window, tile_size: int) -> TileIndex:
    """Return the image id, column and row of the tile that contains the centre of a window."""
    x, y = window.centre
    return image, x // tile_size, y // tile_size
