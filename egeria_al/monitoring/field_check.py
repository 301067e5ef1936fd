"""Comparing a map with points from the field. Such points are not a random sample, so they give no interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import InputError
from egeria_al.core.files import PathLike
from egeria_al.core.names import counted
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import NO_DATA, Window
from egeria_al.geo.antimeridian import cut_at_antimeridian
from egeria_al.geo.georeference import LONLAT, reproject
from egeria_al.geo.writers import position_names, write_points
from egeria_al.mapping.mosaic import require_georeference
from egeria_al.monitoring.field_points import Selection
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.workspace import Workspace

OFF_THE_MAP = "off the map"
NOT_RANDOM = "Field points are not a random sample. They show where the map fails, but give no area and no interval."
COLUMNS = ("origin", "lon", "lat", "date", "zone", "found", "mapped", "agrees")


@dataclass(frozen=True)
class FieldPoint:
    """One field point, with the class that was found there and the class that is mapped there.

    Attributes
    ----------
    origin : str
        The line or feature of the file that it came from.
    lon, lat : float
        Its position; in a local coordinate system, its x and y.
    date : str
        Its date as written in the file; empty if it has none.
    zone : str or None
        The first site that contains it.
    found, mapped : str
        Its class in the field, and its class on the map at exactly that position. Where a rating says only that the
        target was not found, `found` is "no" and the target's name, and any other class agrees with that.
    agrees : bool
        Whether the class that was found is mapped anywhere within the tolerance.
    agrees_exactly : bool
        Whether it is mapped at that very position.
    """

    origin: str
    lon: float
    lat: float
    date: str
    zone: str | None
    found: str
    mapped: str
    agrees: bool
    agrees_exactly: bool


@dataclass(frozen=True)
class FieldCheck:
    """How a map agrees with points from the field. Made by `Project.check_field`.

    Attributes
    ----------
    survey, model : str
        The survey, and the id of the model that mapped it.
    tolerance : float
        The distance in metres within which a point's class must be mapped for the point to agree.
    points : list of FieldPoint
        The points that were compared.
    left_out : dict of str to list of str
        For each reason, the lines or features that were not compared.
    notes : list of str
        Remarks that should be read with the figures.
    crs : str
        The system of the points' positions: "EPSG:4326", or the images' local one.
    """

    survey: str
    model: str
    tolerance: float
    points: list[FieldPoint]
    left_out: dict[str, list[str]]
    notes: list[str]
    crs: str = LONLAT

    @property
    def agreeing(self) -> int:
        """The number of points that agree with the map within the tolerance."""
        return sum(point.agrees for point in self.points)

    @property
    def agreeing_exactly(self) -> int:
        """The number of points that agree with the map at their exact positions.

        A tolerance can only make a map look better, so read this together with `agreeing`.
        """
        return sum(point.agrees_exactly for point in self.points)

    @property
    def table(self) -> dict[str, dict[str, int]]:
        """The confusion table: for each class found in the field, the number of points by mapped class.

        A point that agrees within the tolerance counts as mapped correctly.
        """
        table: dict[str, Counter[str]] = defaultdict(Counter)
        for point in self.points:
            is_moved = point.agrees and not point.agrees_exactly and point.found != f"no {point.mapped}"
            table[point.found][point.found if is_moved else point.mapped] += 1
        return {found: dict(counts) for found, counts in table.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values that can be written as JSON.

        Returns
        -------
        dict
            What `egeria field --json` prints.
        """
        counts = {"agreeing": self.agreeing, "agreeing_exactly": self.agreeing_exactly, "table": self.table}
        return asdict(self) | counts

    def write(self, path: PathLike) -> None:
        """Write the compared points, for a GIS or a spreadsheet.

        Parameters
        ----------
        path : path
            The file to write, ending in .csv, .gpkg or .geojson. An existing file is replaced.

        Raises
        ------
        ArgumentError
            If the suffix is unknown.
        OutputError
            If the file cannot be written.
        """
        columns: dict[str, list[object]] = {name: [getattr(point, name) for point in self.points] for name in COLUMNS}
        columns["agrees"] = [int(point.agrees) for point in self.points]
        names = dict(zip(("lon", "lat"), position_names(self.crs), strict=True))
        write_points(Path(path), "field", {names.get(name, name): own for name, own in columns.items()}, self.crs)


def compare_points(
    workspace: Workspace,
    path: Path,
    selection: Selection,
    chosen: SurveyMap,
    tolerance: float,
    progress: ProgressCallback,
) -> FieldCheck:
    """Compare field points with a survey's map.

    Points that lie off the map are left out. Raise `InputError` if no point remains.
    """
    left_out, target = selection.left_out, workspace.target
    crs = chosen.mosaic.image_maps[0].georeference.shown_crs
    for image_map in chosen.mosaic.image_maps:
        require_georeference(image_map.image, image_map.georeference, "field points")
    names = workspace.classes.names
    outlines = chosen.mosaic.zones.outlines if chosen.mosaic.zones else {}
    zones, tree = list(outlines), shapely.STRtree(cut_at_antimeridian(np.array(list(outlines.values()), object)))
    points = []
    for done, (origin, lon, lat, day, code) in enumerate(selection.stations, 1):
        here, around = _mapped_classes_near(chosen, lon, lat, tolerance)
        if here == NO_DATA:
            left_out[OFF_THE_MAP].append(origin)
        else:
            holding = tree.query(shapely.Point(lon, lat), "intersects")
            zone = zones[holding.min()] if len(holding) else None
            found = f"no {names[target]}" if code is None else names[code]
            agrees = bool(around - {target, NO_DATA}) if code is None else code in around
            agrees_exactly = here != target if code is None else here == code
            x, y = map(float, reproject(lon, lat, LONLAT, crs))
            points.append(FieldPoint(origin, x, y, day, zone, found, names[here], agrees, agrees_exactly))
        progress(done, len(selection.stations))
    survey = chosen.records[0].survey
    if not points:
        reasons = "; ".join(f"{len(rows)} {reason}" for reason, rows in left_out.items()) or "it has none"
        raise InputError(
            f"{path}: no point can be compared with the map of {survey} ({reasons}). "
            "Check `survey=`, `crs=`, and that longitude and latitude are not swapped."
        )
    notes = [*_notes(points, names[target]), *selection.notes, NOT_RANDOM]
    return FieldCheck(survey, chosen.model.id, tolerance, points, dict(left_out), notes, crs)


def _mapped_classes_near(chosen: SurveyMap, lon: float, lat: float, tolerance: float) -> tuple[int, set[int]]:
    """Return the mapped class code at a position, and the set of codes within `tolerance` metres of it."""
    image_map = chosen.mosaic.image_map_near(lon, lat)
    if image_map is None:
        return NO_DATA, set()
    grid = image_map.georeference
    x, y = (float(side) for side in grid.to_pixels(lon, lat, LONLAT))
    sides = grid.pixel_sides(x, y)
    across, down = (math.ceil(tolerance / side) for side in sides)
    window = Window(math.floor(x) - across, math.floor(y) - down, 2 * across + 1, 2 * down + 1)
    codes = chosen.recode[chosen.mosaic.on_grid(grid, window)[0]]
    rows, cols = np.ogrid[window.slices]
    is_near = np.hypot((cols + 0.5 - x) * sides[0], (rows + 0.5 - y) * sides[1]) <= tolerance
    here = int(codes[down, across])
    return here, {here, *np.unique(codes[is_near]).tolist()}


def _notes(points: list[FieldPoint], target: str) -> Iterator[str]:
    """Yield a note on the points where the map misses the target, if there are any."""
    found = [point for point in points if point.found == target]
    if missed := sum(not point.agrees for point in found):
        yield (
            f"The map misses {target} at {missed} of the {counted(len(found), 'point')} where it was found. "
            "If it is too deep to see there, an audit on the screen misses it too, and its areas are too small."
        )
