"""Write a map and its patches to files. `classify` and `map` both do this with `MapExport`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from egeria_al.core import receipts
from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError, OutputExistsError, warn
from egeria_al.core.files import remove_drafts
from egeria_al.core.names import abbreviate_list, name_key
from egeria_al.core.parallel import ProgressCallback, Workers, no_progress, progress_stage
from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import Georeference
from egeria_al.geo.units import HECTARES, AreaUnit
from egeria_al.mapping.geotiff import Raster, Tiles, sidecar_of
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.runs import Runs
from egeria_al.mapping.styles import style_of, write_map_style, write_patch_style

if TYPE_CHECKING:
    from egeria_al.geo.layers import Layer
    from egeria_al.mapping.patches import Patch

PATCH_FORMATS = ("gpkg", "geojson", "shp", "kml", "gpx")
SHAPEFILE_PARTS = (".shx", ".dbf", ".prj", ".cpg", ".shp")  # .shp is last, so that it appears only when the rest exist
IN_DEGREES = (".geojson", ".kml", ".gpx")  # formats that are written in longitude and latitude
EXTRA_ENDINGS = ("-cover.tif", "-confidence.tif", "-overlay.png")
CLASS_MAP_SHARE = 0.3  # of the progress; patches take the rest


def patch_formats(names: str | Sequence[str]) -> tuple[str, ...]:
    """Return the distinct formats of patch files that some names stand for. Raise `ArgumentError` if one is unknown."""
    formats = tuple(dict.fromkeys(name.lower().lstrip(".") for name in ([names] if isinstance(names, str) else names)))
    if unknown := [name for name in formats if name not in PATCH_FORMATS]:
        raise ArgumentError(f"Patches cannot be written as {unknown[0]!r}. Choose from {', '.join(PATCH_FORMATS)}.")
    return formats


def refuse_degrees(image: Path, formats: Sequence[str]) -> None:
    """Raise `ArgumentError` if a format holds only longitudes and latitudes, which this image does not have."""
    if wanted := [name for name in formats if name in ("kml", "gpx")]:
        raise ArgumentError(
            f"{image}: is in a local coordinate system, and {wanted[0].upper()} needs longitude and latitude. "
            "Choose gpkg, shp or geojson, or georeference the images."
        )


class MapSource(Protocol):
    """A map that can be exported: one image's `MapJob`, or a survey's `Canvas`."""

    @property
    def georeference(self) -> Georeference: ...

    @property
    def bounds(self) -> Window: ...

    @property
    def run_windows(self) -> list[Window]:
        """The blocks that `runs` can be asked for, in reading order."""

    def runs(self, window: Window) -> Runs:
        """Return one of `run_windows` as runs of pixels, for tracing patches."""

    def class_tiles(self, workers: Workers, progress: ProgressCallback) -> Iterator[Tiles]:
        """Yield the compressed blocks of the class map."""


@dataclass(frozen=True)
class PatchOptions:
    """The classes to make patches of, and the smallest patch to keep.

    `smallest` is in square metres, or in pixels where the ground area is unknown.
    """

    codes: tuple[int, ...]
    smallest: float = 0.0

    @classmethod
    def of_classes(cls, legend: Legend, names: Sequence[str], smallest: float) -> "PatchOptions":
        """Create options from class names, or for all classes if `names` is empty. Raise if a name is unknown."""
        names = [names] if isinstance(names, str) else names
        codes = {name_key(name): code for code, name in legend.names.items()}
        for name in names:
            if name_key(name) not in codes:
                raise ArgumentError(
                    f"The model has no class {name!r}. Choose from: {', '.join(legend.names.values())}."
                )
        return cls(tuple(codes[name_key(name)] for name in names or codes), smallest)


@dataclass(frozen=True)
class PatchFormat:
    """The way in which traced patches are converted to vector features: their fields, geometry type and area unit."""

    layers: Callable[[list["Patch"]], tuple["Layer", "Layer"]]  # in the map's coordinate system, and in degrees
    geometry_type: str
    unit: AreaUnit = HECTARES


@dataclass(frozen=True)
class MapExport:
    """The files to write from one map."""

    class_map: Path
    map_hash: str  # a hash of everything that the map is made from
    patches: tuple[Path, ...] = ()  # one for each format
    patch_options: PatchOptions = field(default=PatchOptions(()))
    patch_settings: object = None  # any other settings that affect the patches, as plain values
    sites: object = None  # the sites at whose borders the patches are cut, as plain values
    extras: Mapping[Path, object] = field(default_factory=dict)  # other files, each with the settings that affect it
    is_standalone: bool = False  # the caller named the files, so no style or receipt is put beside them

    @property
    def source_hashes(self) -> dict[Path, str]:
        """Each file but the styles, with a hash of what it is made from. Every hash begins with the map's."""
        options = self.patch_options
        of_patches = self.map_hash + digest(self.sites) + digest(options.codes, options.smallest, self.patch_settings)
        hashes = {self.class_map: self.map_hash} | dict.fromkeys(self.patches, of_patches)
        return hashes | {path: self.map_hash + digest(values) for path, values in self.extras.items()}

    @property
    def paths(self) -> list[Path]:
        """All the files to write, with the class map's sidecar and the styles."""
        styles = [] if self.is_standalone else map(style_of, [self.class_map, *self.patches[:1]])
        return [*self.source_hashes, sidecar_of(self.class_map), *styles]

    def is_finished(self) -> bool:
        """Tell whether an earlier run has written all these files from the same source."""
        is_current = all(receipts.is_current(path, source_hash) for path, source_hash in self.source_hashes.items())
        return is_current and all(map(Path.exists, self.paths))

    def refuse_other_files(self) -> None:
        """Raise if a file is in the way that was not made from the same source, or was changed since."""
        for path, source_hash in self.source_hashes.items():
            if path.exists() and not receipts.is_current(path, source_hash):
                raise OutputExistsError(
                    f"{path} exists, and was made from another map or with other options. "
                    "Pass `overwrite=True` to replace it, or choose another `folder=`."
                )

    def write(
        self,
        source: MapSource,
        legend: Legend,
        tags: Mapping[str, str],
        patch_format: PatchFormat | None,
        write_extras: Callable[[], None],
        workers: Workers,
        progress: ProgressCallback = no_progress,
    ) -> int:
        """Write the class map, then the extras, then the patches. Return the number of patches."""
        if not self.is_standalone:
            self._retire_outdated()
        with nullcontext() if self.is_standalone else receipts.writing_receipts(self.source_hashes):
            tiles = source.class_tiles(workers, progress_stage(progress, 0, CLASS_MAP_SHARE))
            Raster(source.bounds, source.georeference, legend, "class", tags).write(self.class_map, tiles)
            if not self.is_standalone:
                write_map_style(style_of(self.class_map), legend)
            write_extras()
            tracing = progress_stage(progress, CLASS_MAP_SHARE, 1)
            count = self._write_patches(source, legend, patch_format, workers, tracing) if patch_format else 0
        progress(1, 1)
        return count

    def _retire_outdated(self) -> None:
        """Take away the files beside the class map that an earlier map gave, and that are not written again.

        Otherwise a boat might be sent to beds that are no longer on the map.
        """
        stem, was_mapped = self.class_map.stem, self.class_map.exists()
        patches = [self.class_map.with_name(f"{stem}-patches.{name}") for name in PATCH_FORMATS]
        starts = dict.fromkeys(patches, self.map_hash + digest(self.sites))
        starts |= {self.class_map.with_name(stem + ending): self.map_hash for ending in EXTRA_ENDINGS}
        outdated = []
        for path in (path for path in starts if path.exists() and path not in self.source_hashes):
            if sources := receipts.sources_of(path):
                # A hash that is no longer than the map's is that of another image's class map.
                if not any(source.startswith(starts[path]) or len(source) == len(self.map_hash) for source in sources):
                    outdated.append(path)
            elif path in patches and was_mapped and not receipts.is_current(self.class_map, self.map_hash):
                outdated.append(path)
        deleted = [path.name for path in outdated if receipts.is_unchanged(path)]
        for path in outdated:
            retire_output(path)
        if deleted:
            warn(f"{self.class_map.parent}: removed these files of an earlier map: {abbreviate_list(deleted, 8)}.")

    def _write_patches(
        self, source: MapSource, legend: Legend, form: PatchFormat, workers: Workers, progress: ProgressCallback
    ) -> int:
        """Trace the patches once, and write them to every patch file. Return the number of patches."""
        # Shapely and SciPy are loaded only when patches are wanted.
        from egeria_al.mapping.patch_files import patch_writer
        from egeria_al.mapping.patches import trace_patches

        grid, count = source.georeference, 0
        with ExitStack() as files:
            writers = {
                path: files.enter_context(patch_writer(path, grid.crs, form.geometry_type, legend, form.unit))
                for path in self.patches
            }
            for patches in trace_patches(source.runs, source.run_windows, grid, self.patch_options, workers, progress):
                on_map, in_degrees = form.layers(patches)
                for path, write in writers.items():
                    write(in_degrees if path.suffix in IN_DEGREES else on_map)
                count = patches[-1].number if patches else count
        if not self.is_standalone:
            write_patch_style(style_of(self.patches[0]), legend, self.patch_options.codes)
        return count


def remove_export_drafts(folder: Path, exports: Iterable[MapExport]) -> None:
    """Delete the temporary files that a killed run left for these exports, their sidecar files and their receipts."""
    paths = [path for export in exports for path in export.paths]
    companions = [name(path) for path in paths if path.suffix == ".tif" for name in (sidecar_of, style_of)]
    companions += [path.with_suffix(part) for path in paths if path.suffix == ".shp" for part in SHAPEFILE_PARTS]
    remove_drafts(folder, paths + companions)
    remove_drafts(folder / receipts.FOLDER, paths + companions)


def retire_output(path: Path) -> None:
    """Take an outdated map or file of patches away, with the files that belong to it."""
    from egeria_al.geo.gps_files import further_files  # loads shapely

    parts = [path.with_suffix(part) for part in SHAPEFILE_PARTS[:-1]] if path.suffix == ".shp" else []
    for further in further_files(path):
        receipts.retire(further)
    receipts.retire(path, [*parts, sidecar_of(path)])
