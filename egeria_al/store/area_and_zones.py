"""The area of interest and the zones: checked against the imagery, and stored in the project."""

from pathlib import Path
from typing import Any

import shapely

from egeria_al.core.errors import InputError, warn
from egeria_al.core.names import abbreviate_list
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, read_area, to_wkt, zone_outlines, zones_to_wkt
from egeria_al.mapping.mosaic import require_georeference
from egeria_al.store.workspace import Workspace

NOTABLE_SHARE = 0.01


def area_of(workspace: Workspace) -> Any:
    return None if workspace.area_wkt is None else shapely.from_wkt(workspace.area_wkt)


def set_area(workspace: Workspace, path: Path | None, layer: str | None, crs: str | None) -> None:
    if path is None:
        workspace.catalog.configure(area=None)
        return
    outline = read_area(path, layer, crs)
    for record in workspace.records():
        require_georeference(record.image.path, record.image.georeference, "an area of interest")
    met = _surveys_met(workspace, Outlines([outline]))
    if not met:
        raise InputError(f"{path}: its polygons miss all the imagery. Check their place and coordinate system.")
    if missed := [survey for survey in workspace.catalog.now.surveys if survey not in met]:
        warn(f"{path}: misses the imagery of {', '.join(missed)}, which cannot be mapped while this is the area.")
    workspace.catalog.configure(area=to_wkt(outline))
    _warn_of_cut_zones(workspace)


def set_zones(workspace: Workspace, zones: Zones | None) -> None:
    if zones is not None and not _surveys_met(workspace, zone_outlines(zones)):
        raise InputError("The zones miss all the imagery. Check their place and CRS, and that the images have one.")
    workspace.catalog.configure(zones=zones and zones_to_wkt(zones))
    _warn_of_cut_zones(workspace)


def _warn_of_cut_zones(workspace: Workspace) -> None:
    area, zones = area_of(workspace), workspace.zones
    if area is None or zones is None:
        return
    outside = {name: outline.difference(area).area / outline.area for name, outline in zones.outlines.items()}
    if cut := [f"{share:.0%} of {name}" for name, share in outside.items() if share >= NOTABLE_SHARE]:
        warn(f"Outside the area of interest, and so in no figure: {abbreviate_list(cut, MOST_ZONES_NAMED)}.")


def _surveys_met(workspace: Workspace, outlines: Outlines) -> set[str]:
    met = set()
    for record in workspace.records():
        if record.survey not in met and outlines.meeting(record.image.georeference, record.image.bounds):
            met.add(record.survey)
    return met
