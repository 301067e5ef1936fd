"""Comparing a map with points from the field. Such points are not a random sample, so they give no interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.dates import find_day
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.files import PathLike
from egeria_al.core.names import normalise_heading
from egeria_al.core.parallel import ProgressCallback
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.antimeridian import cut_at_antimeridian
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.headings import PLACES
from egeria_al.geo.layers import require_earth
from egeria_al.geo.readers import Records, read_records
from egeria_al.geo.writers import write_points
from egeria_al.mapping.mosaic import require_georeference
from egeria_al.monitoring.survey_map import SurveyMap
from egeria_al.store.class_columns import CLASS, NO_CLASS, NO_POSITION, class_column, parse_values, translate_class_name
from egeria_al.store.labels import is_class_name
from egeria_al.store.workspace import Workspace

DATE = ("date", "sampledate", "surveydate", "datetime", "time", "timestamp", "when")


MOST_TOLERANCE = 50  # metres
ONE_SEASON = 60  # days
OFF_THE_MAP = "off the map"
OTHER_DATE, NO_DATE = "of another date", "without a date"
NOT_RANDOM = "Field points are not a random sample. They show where the map fails, but give no area and no interval."
COLUMNS = ("origin", "lon", "lat", "date", "zone", "found", "mapped", "agrees")


@dataclass(frozen=True, eq=False)
class FieldRecords:
    """The rows of a file of field points, with the position and the date of each."""

    rows: Records
    field: str | None
    origins: list[str]  # the line or feature of the file that each point came from
    lon: Array
    lat: Array
    dates: list[str]  # as written; empty for none

    def classes(self, is_class: Callable[[str], bool]) -> list[str]:
        """Return the class of each point, as written in the file. `is_class` helps to find the class column."""
        return class_column(self.rows, self.field, is_class)


def read_field_records(path: Path, field: str | None, layer: str | None, crs: str | None) -> FieldRecords:
    """Read a table or vector file of field points, with their positions in longitude and latitude."""
    names = [normalise_heading(field)] if field else CLASS
    wanted = f"a class column ({field or 'class or species; else give `field=`'}) and coordinates (lon,lat)"
    rows = read_records(path, [names, PLACES], wanted, layer, crs)
    if rows.layer is not None and (rows.layer.crs or not rows.is_table):
        require_earth(path, rows.layer.crs)
    if (positions := rows.positions(crs)) is None:
        raise InputError(
            f"{path}: has no columns lon and lat. For easting,northing or x,y, give `crs=`, as EPSG:32610."
        )
    return FieldRecords(rows, field, rows.origins, *positions, rows.texts(DATE) or [""] * len(positions[0]))


@dataclass(frozen=True)
class FieldPoint:
    """One field point, with the class that was found there and the class that is mapped there.

    Attributes
    ----------
    origin : str
        The line or feature of the file that it came from.
    lon, lat : float
        Its position.
    date : str
        Its date as written in the file; empty if it has none.
    zone : str or None
        The first zone that contains it.
    found, mapped : str
        Its class in the field, and its class on the map at exactly that position.
    agrees : bool
        Whether the class that was found is mapped anywhere within the tolerance.
    """

    origin: str
    lon: float
    lat: float
    date: str
    zone: str | None
    found: str
    mapped: str
    agrees: bool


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
    """

    survey: str
    model: str
    tolerance: float
    points: list[FieldPoint]
    left_out: dict[str, list[str]]
    notes: list[str]

    @property
    def agreeing(self) -> int:
        """The number of points that agree with the map within the tolerance."""
        return sum(point.agrees for point in self.points)

    @property
    def agreeing_exactly(self) -> int:
        """The number of points that agree with the map at their exact positions.

        A tolerance can only make a map look better, so read this together with `agreeing`.
        """
        return sum(point.found == point.mapped for point in self.points)

    @property
    def table(self) -> dict[str, dict[str, int]]:
        """The confusion table: for each class found in the field, the number of points by mapped class.

        A point that agrees within the tolerance counts as mapped correctly.
        """
        table: dict[str, Counter[str]] = defaultdict(Counter)
        for point in self.points:
            table[point.found][point.found if point.agrees else point.mapped] += 1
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
        write_points(Path(path), "field", columns)


@dataclass(frozen=True)
class FieldOptions:
    """The options of a field check: the tolerance in metres, the translation of class names, and the dates."""

    tolerance: float
    values: str | None
    first_date: date | None
    last_date: date | None

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance <= MOST_TOLERANCE:
            raise ArgumentError(f"A tolerance of {self.tolerance:g} m cannot be used. Give 0 to {MOST_TOLERANCE}.")


def as_date(given: date | str | None) -> date | None:
    """Convert a date argument to a `date`, or keep None. Raise `ArgumentError` if it cannot be parsed."""
    if given is None:
        return None
    if parsed := find_day(str(given)):
        return parsed
    raise ArgumentError(f"{given!r} is not a date. Write it as 2027-06-30.")


def select_points(
    workspace: Workspace, path: Path, source: FieldRecords, options: FieldOptions
) -> tuple[dict[int, int], dict[str, list[str]]]:
    """Select the field points that have a class and a position, and lie within the requested dates.

    Return the class code of each selected row, and the other rows by the reason why they are left out. Raise if a point
    has a class that the project lacks.
    """
    values = parse_values(options.values, list(workspace.classes.names)) if options.values else {}
    codes, left_out, unknown = {}, defaultdict(list), []
    texts = source.classes(partial(is_class_name, workspace, values))
    for row, (origin, text) in enumerate(zip(source.origins, texts, strict=True)):
        name = translate_class_name(values, text)
        if not name:
            left_out[NO_CLASS].append(origin)
        elif not np.isfinite(source.lon[row] + source.lat[row]):
            left_out[NO_POSITION].append(origin)
        elif reason := _reason_to_skip_date(f"{path}, {origin}", source.dates[row], options):
            left_out[reason].append(origin)
        elif (code := workspace.classes.find(name)) is None:
            unknown.append(name)
        else:
            codes[row] = code
    if unknown:
        raise InputError(
            f"{path}: has classes that the project lacks: {', '.join(map(repr, list(dict.fromkeys(unknown))[:10]))}. "
            f"It has {', '.join(workspace.classes.active.values())}. Map them with `values='OLD=NEW,OTHER=skip'`."
        )
    return codes, left_out


def _reason_to_skip_date(where: str, text: str, options: FieldOptions) -> str | None:
    """Return the reason why a point's date excludes it, or None if it does not.

    Raise if a range of dates was requested and the point's date cannot be parsed.
    """
    if not (options.first_date or options.last_date):
        return None
    if not text:
        return NO_DATE
    if (day := find_day(text)) is None:
        raise InputError(f"{where}: {text[:40]!r} is not a date that can be read in one way. Write it as 2027-06-30.")
    return None if (options.first_date or day) <= day <= (options.last_date or day) else OTHER_DATE


def compare_points(
    workspace: Workspace,
    path: Path,
    source: FieldRecords,
    selected: tuple[dict[int, int], dict[str, list[str]]],
    chosen: SurveyMap,
    tolerance: float,
    progress: ProgressCallback,
) -> FieldCheck:
    """Compare field points with a survey's map. `selected` is the result of `select_points`.

    Points that lie off the map are left out. Raise `InputError` if no point remains.
    """
    codes, left_out = selected
    for image_map in chosen.mosaic.image_maps:
        require_georeference(image_map.image, image_map.georeference, "field points")
    names = workspace.classes.names
    outlines = chosen.mosaic.zones.outlines if chosen.mosaic.zones else {}
    zones, tree = list(outlines), shapely.STRtree(cut_at_antimeridian(np.array(list(outlines.values()), object)))
    points = []
    for done, (row, code) in enumerate(codes.items(), 1):
        lon, lat = float(source.lon[row]), float(source.lat[row])
        here, around = _mapped_classes_near(chosen, lon, lat, tolerance)
        if here == NO_DATA:
            left_out[OFF_THE_MAP].append(source.origins[row])
        else:
            holding = tree.query(shapely.Point(lon, lat), "intersects")
            zone = zones[holding.min()] if len(holding) else None
            origin, day = source.origins[row], source.dates[row]
            points.append(FieldPoint(origin, lon, lat, day, zone, names[code], names[here], code in around))
        progress(done, len(codes))
    survey = chosen.records[0].survey
    if not points:
        reasons = "; ".join(f"{len(rows)} {reason}" for reason, rows in left_out.items()) or "it has none"
        raise InputError(
            f"{path}: no point can be compared with the map of {survey} ({reasons}). "
            "Check `survey=`, `crs=`, and that longitude and latitude are not swapped."
        )
    notes = [*_notes(points, names[workspace.target]), NOT_RANDOM]
    return FieldCheck(survey, chosen.model.id, tolerance, points, dict(left_out), notes)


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
    """Yield notes on the points where the map misses the target, and on the points' dates."""
    found = [point for point in points if point.found == target]
    if missed := sum(not point.agrees for point in found):
        yield (
            f"The map misses {target} at {missed} of the {len(found)} points where it was found. If it is too deep to "
            "see there, an audit on the screen misses it too, and its areas are too small."
        )
    days = [day for point in points if (day := find_day(point.date))]
    if days:
        advice = " Cover changes in that time: choose with `first_date=` and `last_date=`." * (
            (max(days) - min(days)).days > ONE_SEASON
        )
        yield f"The points are dated {min(days)} to {max(days)}.{advice}"
    if unread := sum(bool(point.date) for point in points) - len(days):
        yield f"The dates of {unread} points are not written as 2027-06-30, so it is not known if they fit the flight."
