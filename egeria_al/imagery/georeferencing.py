"""Reading the georeferencing of a raster file, and completing it from the user's options."""

from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from egeria_al.core.errors import EgeriaError, InputError
from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import LONLAT, Georeference, parse_crs, reproject
from egeria_al.geo.tables import read_text

# A mosaic that was made without GPS lies wholly within this many metres of its coordinate system's origin.
PLACEHOLDER_REACH = 20_000
DEGREE = 111_000  # metres
SAME_SIZE = 0.02  # pixel sizes that differ by less than this fraction count as equal
LEAST_COVERED = 0.5  # the fraction of an image that a further file must cover to belong to it
SAME_SHAPE = 0.01  # how far two files without georeferencing may differ in their ratio of width to height
NOT_USED = "is not used, since"


def read_georeference(
    path: Path, dataset: Any, crs: str | None, pixel_size: float | None
) -> tuple[Georeference, list[str]]:
    """Read a file's georeferencing, completed by its .prj file or the user's options. Return it with remarks.

    An option that is not used, and does not agree with the file, gets a remark that contains `NOT_USED`.
    """
    georeference, remarks = _build_georeference(path, dataset, crs, pixel_size)
    own = georeference.crs and parse_crs(georeference.crs)
    if crs and not (own and own.equals(parse_crs(crs), ignore_axis_order=True)):
        cause = f"it has a system of its own, {own.name}" if own else "it has no real coordinates"
        remarks.append(f"`crs=` {NOT_USED} {cause}")
    size = georeference.resolution(dataset.width, dataset.height) if pixel_size else None
    if pixel_size and size and abs(size / pixel_size - 1) > SAME_SIZE:
        remarks.append(f"`pixel_size=` {NOT_USED} its georeferencing gives {size:.3g} m")
    return georeference, remarks


def covered_share(grid: Georeference, bounds: Window, other: Georeference, other_bounds: Window) -> float:
    """Return the fraction of the window `bounds` of one grid that the bounding box of another grid's window covers."""
    if grid.on_earth != other.on_earth:
        return 0
    shared = grid.around(other, other_bounds).clipped(bounds)
    return shared.width * shared.height / (bounds.width * bounds.height)


def _build_georeference(
    path: Path, dataset: Any, crs: str | None, pixel_size: float | None
) -> tuple[Georeference, list[str]]:
    """Build a file's `Georeference`, with remarks on what is missing or assumed.

    `crs` and `pixel_size` are used only where the file has no real coordinate system. Raise `InputError` if the
    coordinates lie off the Earth.
    """
    transform = dataset.transform
    assumed = f"hectares assume {pixel_size:g} m pixels" if pixel_size else None
    if transform.is_identity or transform.is_degenerate or transform == Affine(1, 0, 0, 0, -1, 0):
        if assumed:
            return Georeference(pixel_size=pixel_size), [f"not georeferenced; {assumed}"]
        if dataset.gcps[0] or dataset.rpcs:
            return Georeference(), ["placed by control points only, so no hectares: warp it first (gdalwarp)"]
        return Georeference(), ["not georeferenced, so no hectares: give `pixel_size=`"]
    grid = tuple(float(value) for value in transform[:6])
    text = dataset.crs.to_wkt() if dataset.crs else _sidecar_crs(path)
    if text:
        own = Georeference(grid, text)
        if _is_placeholder(own, dataset.width, dataset.height):
            advice = assumed or "no hectares: give `pixel_size=`, measured on something of known length"
            return Georeference(grid, None, pixel_size), [f"has a placeholder georeference, as without GPS; {advice}"]
        if not (own.on_earth or crs or pixel_size):
            return own, [
                "is in a local system: hectares hold only if that was scaled (`crs=` or `pixel_size=` overrides)"
            ]
        text = text if own.on_earth else None
    if text is None and crs is None:
        advice = assumed or "no hectares: give `crs=`, as EPSG:32610"
        return Georeference(grid, None, pixel_size), [f"has a grid but no coordinate system, so {advice}"]
    georeference = Georeference(grid, text or parse_crs(crs).to_wkt())
    if georeference.resolution(dataset.width, dataset.height) is None:
        fix = "Correct the one in the file (rio edit-info --crs)" if text else "Give the right one with `crs=`"
        raise InputError(
            f"{path}: its coordinates lie off the Earth in the system {parse_crs(georeference.crs).name}. {fix}."
        )
    return georeference, [] if text else [f"has no coordinate system of its own; taken as {crs}"]


def _is_placeholder(georeference: Georeference, width: int, height: int) -> bool:
    """Tell whether a georeference is the placeholder that programs write for a mosaic made without GPS.

    Such a mosaic lies near 0, 0. In UTM that is outside the zone, and in degrees it is open sea.
    """
    crs = parse_crs(georeference.crs)
    if not georeference.on_earth:
        return False
    corners = georeference.to_map([0, width], [0, height])
    if crs.is_geographic:  # the file's metres are then read as degrees, so the mosaic can have any size
        return bool((corners[0][0] == 0 and 0 in corners[1]) or np.abs(corners).max() < PLACEHOLDER_REACH / DEGREE)
    if np.abs(corners).max() > PLACEHOLDER_REACH:
        return False
    return crs.utm_zone is not None or bool(np.allclose(reproject(0, 0, georeference.crs, LONLAT), 0, atol=1e-3))


def _sidecar_crs(path: Path) -> str | None:
    """Read the coordinate system from the .prj file beside an image, as WKT. Return None if there is no such file."""
    for sidecar in (path.with_suffix(".prj"), path.with_suffix(".PRJ"), Path(f"{path}.prj")):
        if sidecar.is_file():
            try:
                return parse_crs(read_text(sidecar).strip()).to_wkt()
            except EgeriaError:
                raise InputError(f"{sidecar}: holds no coordinate system. Remove it and give `crs=`.") from None
    return None
