"""Writing the change between two surveys: a map for each later image, and the gained and lost beds."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from affine import Affine

from egeria_al.core import receipts
from egeria_al.core.digest import digest
from egeria_al.core.files import exclusive_use, file_stem, refuse_existing
from egeria_al.core.parallel import Workers
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.antimeridian import cut_at_antimeridian
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.geo.gps_files import further_files
from egeria_al.geo.layers import Layer
from egeria_al.geo.units import HECTARES
from egeria_al.geo.writers import DECIMALS, position_names
from egeria_al.geo.zones import zones_to_wkt
from egeria_al.mapping.export import IN_DEGREES, PATCH_FORMATS, SHAPEFILE_PARTS, refuse_degrees, retire_output
from egeria_al.mapping.geotiff import Raster, compress_blocks, sidecar_of
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.mosaic import BLOCK
from egeria_al.mapping.resample import resample
from egeria_al.monitoring.beds import GONE, NEW, Bed
from egeria_al.monitoring.map_pair import CHANGE_COLOURS, GAINED, LOST, NEITHER, UNCHANGED, MapPair, kinds_of_change
from egeria_al.store.workspace import Workspace

USUAL_FORMATS = ("gpkg", "gpx")


def write_change(
    workspace: Workspace,
    pair: MapPair,
    code: int,
    maps: list[Path],
    formats: tuple[str, ...],
    find_beds: Callable[[], list[Bed]],
    overwrite: bool,
) -> tuple[list[Path], int]:
    """Write a class's change maps and beds. Return the files, and the number of unconfirmed new beds."""
    if (first := pair.later.image_maps[0]).georeference.is_local:
        formats = formats[:1] if formats == USUAL_FORMATS else formats
        refuse_degrees(first.image, formats)
    bed_files = {name: maps[0].with_name(f"{file_stem(pair.surveys[1])}-beds.{name}") for name in PATCH_FORMATS}
    wanted = [bed_files.pop(name) for name in formats]
    # The maps and edits are not part of the source, so the files of one change are brought up to date without asking.
    limits = pair.later.bounding_zones
    source = digest(str(workspace.folder), pair.surveys, code, limits and zones_to_wkt(limits))
    for path in (*maps, *wanted):
        is_own = receipts.is_unchanged(path) and any(own.startswith(source) for own in receipts.sources_of(path))
        refuse_existing(path, overwrite or is_own)
    beds = find_beds() if wanted else []
    of_maps = [(survey.model.id, survey.identity) for survey in (pair.first, pair.second)], pair.classes.identity
    of_beds = [bed.to_dict() for bed in beds], pair.later.zones and pair.later.zones.identity, pair.unit.name
    sources = dict.fromkeys(maps, source + digest(of_maps)) | dict.fromkeys(wanted, source + digest(of_maps, of_beds))
    outdated = {path: own for path, own in sources.items() if not (receipts.is_current(path, own) and _is_whole(path))}
    for path in filter(receipts.has_receipt, bed_files.values()):
        retire_output(path)
    outdated |= {path: sources[path] for path in maps if outdated.keys() & maps}
    with exclusive_use(receipts.receipt_of(maps[0])), receipts.writing_receipts(outdated):
        if maps[0] in outdated:
            write_change_maps(pair, code, maps)
        for path in filter(outdated.__contains__, wanted):
            _write_beds(pair, [bed for bed in beds if path.suffix != ".gpx" or bed.kind != GONE], path)
    written = [*maps, *(file for path in wanted for file in (path, *further_files(path)))]
    return written, sum(bed.kind == NEW and not bed.is_confirmed for bed in beds)


def _is_whole(path: Path) -> bool:
    """Tell whether the further files that belong to a map or a file of beds are all there."""
    parts = [path.with_suffix(part) for part in SHAPEFILE_PARTS] if path.suffix == ".shp" else further_files(path)
    return all(map(Path.exists, [sidecar_of(path)] if path.suffix == ".tif" else parts))


def write_change_maps(pair: MapPair, code: int, paths: list[Path]) -> None:
    """Write a class's kinds of change as a GeoTIFF for each later image."""
    name = pair.classes.names[code]
    names = {NEITHER: f"no {name}", UNCHANGED: f"{name} unchanged", GAINED: f"{name} gained", LOST: f"{name} lost"}
    legend = Legend(names, f"{pair.first.model.id} {pair.second.model.id}", CHANGE_COLOURS)
    for index, (image_map, path) in enumerate(zip(pair.later.image_maps, paths, strict=True)):
        grid = image_map.georeference.without_drift
        extent = grid.around(image_map.georeference, image_map.bounds)
        grid = grid.regridded(Affine.translation(*extent[:2])) if image_map.georeference.drift else grid
        bounds = extent.relative_to(extent)
        read = partial(_read_kinds, pair, index, code, grid)
        blocks = compress_blocks(read, list(bounds.split(BLOCK, BLOCK)), BLOCK, bounds, Workers())
        Raster(bounds, grid, legend, " to ".join(pair.surveys), {}).write(path, blocks)


def _read_kinds(pair: MapPair, index: int, code: int, grid: Georeference, window: Window) -> Array:
    """Read the kind of change of one class in a later image map, onto a window of the grid that is written."""
    image_map = pair.later.image_maps[index]

    def read(part: Window) -> Array:
        return kinds_of_change(*pair.read(index, part)[:2], code)

    if image_map.georeference.drift is None:
        return read(window)
    kinds = np.full((window.height, window.width), NO_DATA, np.uint8)
    resample(read, image_map.georeference, image_map.bounds, grid, window, kinds)
    return kinds


def _write_beds(pair: MapPair, beds: list[Bed], path: Path) -> None:
    """Write beds as a file of patches. No field's name is longer than a Shapefile allows."""
    from egeria_al.mapping.patch_files import SHAPE, patch_writer  # loads SciPy

    def column(name: str, kind: type) -> Array:
        return np.array([getattr(bed, name) for bed in beds], kind)

    grid = pair.later.image_maps[0].georeference
    fields = {
        "patch": np.arange(1, len(beds) + 1, dtype=np.int32),
        "name": column("name", object),
        "kind": column("kind", object),
        "class": column("class_name", object),
        "zone": np.array([bed.zone or "" for bed in beds], object),
        **{unit.name: column("hectares", float) / unit.hectares for unit in (HECTARES, pair.unit)},
        "distance_m": column("distance_metres", float).round(1),
        "confirmed": column("is_confirmed", np.int32),
        "confidence": column("confidence", float),
        **{
            name: column(own, float).round(DECIMALS)
            for name, own in zip(position_names(grid.shown_crs), ("lon", "lat"), strict=True)
        },
        **{name: column(name, object) for name in ("before", "after")},
    }
    outlines = column("outline", object)
    if path.suffix in IN_DEGREES and not grid.is_local:
        layer = Layer(shapely.set_precision(cut_at_antimeridian(outlines), 10.0**-DECIMALS), fields, LONLAT)
    else:
        layer = Layer(outlines, fields, LONLAT).in_crs(grid.crs)
    legend = Legend(
        pair.classes.active, pair.second.model.id, dict.fromkeys(pair.classes.active, CHANGE_COLOURS[GAINED])
    )
    with patch_writer(path, layer.crs, SHAPE, legend, pair.unit) as write:
        write(layer)
