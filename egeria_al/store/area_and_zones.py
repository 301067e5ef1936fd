"""Checking the area of interest and the sites against the imagery, and storing them in the project."""

from pathlib import Path
from typing import Any

import shapely

from egeria_al.core.errors import InputError, warn
from egeria_al.core.names import abbreviate_list
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, read_area, to_wkt, zone_outlines, zones_to_wkt
from egeria_al.mapping.mosaic import require_georeference
from egeria_al.store.workspace import Workspace

NOTABLE_SHARE = 0.01  # Warn if at least this share of a site lies outside the area of interest.


def area_geometry(workspace: Workspace) -> Any:
    """Return the area of interest as a shapely geometry in longitude and latitude, or None if there is none."""
    return None if workspace.area_wkt is None else shapely.from_wkt(workspace.area_wkt)


def set_area(workspace: Workspace, path: Path | None, layer: str | None, crs: str | None) -> None:
    """Read the area of interest from a file and store it. A `path` of None removes the area.

    Raise if the area misses all the imagery, and warn if it misses some surveys.
    """
    if path is None:
        workspace.catalog.configure(area=None)
        return
    outline = read_area(path, layer, crs, workspace.crs)
    for record in workspace.records():
        require_georeference(record.image.path, record.image.georeference, "an area of interest")
    intersecting = _intersecting_surveys(workspace, Outlines([outline]))
    if not intersecting:
        raise InputError(
            f"{path}: its polygons lie outside all the imagery. Check their position and coordinate system."
        )
    if missed := [survey for survey in workspace.catalog.now.surveys if survey not in intersecting]:
        warn(f"{path}: lies outside the imagery of {', '.join(missed)}, which cannot be mapped while this is the area.")
    workspace.catalog.configure(area=to_wkt(outline))
    _warn_of_zones_outside_area(workspace)


def set_zones(workspace: Workspace, zones: Zones | None) -> None:
    """Store the project's sites, or remove them if `zones` is None. Raise if they miss all the imagery."""
    if zones is not None and not _intersecting_surveys(workspace, zone_outlines(zones)):
        raise InputError(
            "The sites lie outside all the imagery. "
            "Check their position and coordinate system, and that the images have one."
        )
    workspace.catalog.configure(
        zones=zones and zones_to_wkt(zones), zone_fields=zones and zones.fields, zone_group=zones and zones.group
    )
    _warn_of_zones_outside_area(workspace)


def _warn_of_zones_outside_area(workspace: Workspace) -> None:
    """Warn about the sites that lie partly or wholly outside the area of interest."""
    area, zones = area_geometry(workspace), workspace.zones
    if area is None or zones is None:
        return
    outside = {name: outline.difference(area).area / outline.area for name, outline in zones.outlines.items()}
    if cut := [f"{share:.0%} of {name}" for name, share in outside.items() if share >= NOTABLE_SHARE]:
        warn(f"Outside the area of interest, and so in no figure: {abbreviate_list(cut, MOST_ZONES_NAMED)}.")


def _intersecting_surveys(workspace: Workspace, outlines: Outlines) -> set[str]:
    """Return the names of the surveys that have an image which intersects the outlines."""
    surveys = set()
    for record in workspace.records():
        if record.survey not in surveys and outlines.find_intersecting(record.image.georeference, record.image.bounds):
            surveys.add(record.survey)
    return surveys
