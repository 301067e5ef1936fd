"""Where a raster file says that it lies."""

from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from egeria_al.core.errors import EgeriaError, InputError
from egeria_al.geo.georeference import LONLAT, Georeference, parse_crs, reproject
from egeria_al.geo.tables import read_text

# How far from the origin of its system a mosaic made without GPS can lie, and how large it can be, in metres.
PLACEHOLDER_REACH = 20_000
DEGREE = 111_000  # metres
SAME_SIZE = 0.02
NOT_USED = "is not used, since"


def read_georeference(
    path: Path, dataset: Any, crs: str | None, pixel_size: float | None
) -> tuple[Georeference, list[str]]:
    """The file's own georeferencing, completed by its .prj file or the user's options; and remarks on it.

    An option that is neither used nor borne out gets a remark with `NOT_USED`.
    """
    georeference, remarks = _placed(path, dataset, crs, pixel_size)
    own = georeference.crs and parse_crs(georeference.crs)
    if crs and not (own and own.equals(parse_crs(crs), ignore_axis_order=True)):
        cause = f"it has a system of its own, {own.name}" if own else "it has no real coordinates"
        remarks.append(f"`crs=` {NOT_USED} {cause}")
    size = georeference.resolution(dataset.width, dataset.height) if pixel_size else None
    if pixel_size and size and abs(size / pixel_size - 1) > SAME_SIZE:
        remarks.append(f"`pixel_size=` {NOT_USED} its georeferencing gives {size:.3g} m")
    return georeference, remarks


def _placed(path: Path, dataset: Any, crs: str | None, pixel_size: float | None) -> tuple[Georeference, list[str]]:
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
            said = assumed or "no hectares: give `pixel_size=`, measured on something of known length"
            return Georeference(grid, None, pixel_size), [f"has a placeholder georeference, as without GPS; {said}"]
        if not (own.on_earth or crs or pixel_size):
            return own, [
                "is in a local system: hectares hold only if that was scaled (`crs=` or `pixel_size=` overrides)"
            ]
        text = text if own.on_earth else None
    if text is None and crs is None:
        said = assumed or "no hectares: give `crs=`, as EPSG:32610"
        return Georeference(grid, None, pixel_size), [f"has a grid but no coordinate system, so {said}"]
    georeference = Georeference(grid, text or parse_crs(crs).to_wkt())
    if georeference.resolution(dataset.width, dataset.height) is None:
        fix = "Correct the one in the file (rio edit-info --crs)" if text else "Give the right one with `crs=`"
        raise InputError(
            f"{path}: its coordinates lie off the Earth in the system {parse_crs(georeference.crs).name}. {fix}."
        )
    return georeference, [] if text else [f"has no coordinate system of its own; taken as {crs}"]


def _is_placeholder(georeference: Georeference, width: int, height: int) -> bool:
    """Without GPS, programs start at 0, 0. In UTM that is outside the zone, and in degrees it is open sea."""
    crs = parse_crs(georeference.crs)
    if not georeference.on_earth:
        return False
    corners = georeference.to_map([0, width], [0, height])
    if crs.is_geographic:  # the pixel's "metres" then stand for degrees, so the size says nothing
        return bool((corners[0][0] == 0 and 0 in corners[1]) or np.abs(corners).max() < PLACEHOLDER_REACH / DEGREE)
    if np.abs(corners).max() > PLACEHOLDER_REACH:
        return False
    return crs.utm_zone is not None or bool(np.allclose(reproject(0, 0, georeference.crs, LONLAT), 0, atol=1e-3))


def _sidecar_crs(path: Path) -> str | None:
    for sidecar in (path.with_suffix(".prj"), path.with_suffix(".PRJ"), Path(f"{path}.prj")):
        if sidecar.is_file():
            try:
                return parse_crs(read_text(sidecar).strip()).to_wkt()
            except EgeriaError:
                raise InputError(f"{sidecar}: holds no coordinate system. Remove it and give `crs=`.") from None
    return None
