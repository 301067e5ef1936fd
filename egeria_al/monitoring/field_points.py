"""Reading a file of field points, and selecting those to compare with a survey's map."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from egeria_al.core.dates import find_day
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.names import counted, heading_words, normalise_heading
from egeria_al.core.tiles import Array
from egeria_al.geo.headings import PLACES
from egeria_al.geo.layers import require_crs
from egeria_al.geo.readers import Records, read_records, resolve_crs
from egeria_al.monitoring.field_dates import IN_UTC, ONE_SEASON, Span, date_texts, flight_season, read_days
from egeria_al.store.class_columns import CLASS, NO_CLASS, NO_POSITION, parse_values
from egeria_al.store.stations import ABSENT, STATION, found_classes, rows_that_count, species_texts, target_headings
from egeria_al.store.survey_order import survey_date
from egeria_al.store.workspace import Workspace

MOST_TOLERANCE = 50  # metres
ANOTHER_YEAR = timedelta(days=300)
OTHER_DATE, NO_DATE = "of another date", "without a date"


@dataclass(frozen=True)
class FieldOptions:
    """The options of a field check: see `Project.check_field`."""

    tolerance: float
    values: str | None
    first_date: date | None
    last_date: date | None
    field: str | None
    layer: str | None
    crs: str | None

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance <= MOST_TOLERANCE:
            raise ArgumentError(f"A tolerance of {self.tolerance:g} m cannot be used. Give 0 to {MOST_TOLERANCE}.")


class Station(NamedTuple):
    """One visit to a place, with what was found there."""

    origin: str  # the line or feature of the file
    lon: float
    lat: float
    date: str  # as written
    code: int | None  # None if the file says only that the target was not found


class Selection(NamedTuple):
    """The stations to compare, the other rows by the reason why they are left out, and notes on the reading."""

    stations: list[Station]
    left_out: dict[str, list[str]]
    notes: list[str]


def as_date(given: date | str | None) -> date | None:
    """Convert a date argument to a `date`, or keep None. Raise `ArgumentError` if it cannot be parsed."""
    if given is None:
        return None
    if parsed := find_day(str(given)):
        return parsed
    raise ArgumentError(f"{given!r} is not a date. Write it as 2027-06-30.")


def select_points(workspace: Workspace, path: Path, survey: str, options: FieldOptions) -> Selection:
    """Read the stations of a file that have a class and a position, and a date that fits.

    Raise `InputError` if one has a class that the project lacks.
    """
    values = parse_values(options.values, list(workspace.classes.names)) if options.values else {}
    grid = workspace.records(survey)[0].image.georeference
    rows, lon, lat = _read_positions(workspace, path, grid.crs, values, options)
    names, texts, origins = found_classes(workspace, rows, options.field, values), date_texts(rows), rows.origins
    season = flight_season(survey_date(workspace, survey))
    days = read_days(texts, np.nan_to_num(lon * grid.on_earth).tolist(), season)
    first, last = _wanted_days(path, survey, [day for day in days if day], season, options)
    places = [
        (x, y, day) if np.isfinite(x + y) else row for row, (x, y, day) in enumerate(zip(lon, lat, days, strict=True))
    ]
    counting = set(rows_that_count(workspace, names, species_texts(rows, names), places))

    stations, left_out, unknown, used = [], defaultdict(list), [], []
    for row, (origin, name, day) in enumerate(zip(origins, names, days, strict=True)):
        code, reason = workspace.classes.find(name), None
        if not name:
            reason = NO_CLASS
        elif not np.isfinite(lon[row] + lat[row]):
            reason = NO_POSITION
        elif day is None and (options.first_date or options.last_date):
            if texts[row]:
                raise InputError(f"{path}, {origin}: {texts[row][:40]!r} is not a clear date. Write it as 2027-06-30.")
            reason = NO_DATE
        elif day and not first <= day <= last:
            reason = OTHER_DATE
        elif code is None and name != ABSENT:
            unknown.append(name)
        if row in counting and reason:
            left_out[reason].append(origin)
        elif row in counting:
            stations.append(Station(origin, float(lon[row]), float(lat[row]), texts[row], code))
            used.append(day)
    if unknown:
        raise InputError(
            f"{path}: has classes that the project lacks: {', '.join(map(repr, list(dict.fromkeys(unknown))[:10]))}. "
            f"It has {', '.join(workspace.classes.active.values())}. Map them with `values='OLD=NEW,OTHER=skip'`, "
            "where * stands for all the others."
        )
    return Selection(
        stations,
        left_out,
        _notes(workspace, stations, used, len(names) - len(counting), (first, last) != (date.min, date.max)),
    )


def _read_positions(
    workspace: Workspace, path: Path, imagery_crs: str | None, values: dict[str, str], options: FieldOptions
) -> tuple[Records, Array, Array]:
    """Read a table or vector file, with each row's longitude and latitude."""
    target = f"*{heading_words(workspace.classes.names[workspace.target] + ' target')[0]}"
    rated = [target, *map(normalise_heading, target_headings(workspace, values, list(values)))]
    names = [normalise_heading(options.field)] if options.field else [*CLASS, *rated]
    wanted = f"a class column ({options.field or 'class or species; else give `field=`'}) and coordinates (lon,lat)"
    crs = resolve_crs(options.crs, imagery_crs)
    rows = read_records(path, [names, PLACES], wanted, options.layer, crs)
    if (positions := rows.positions(crs, imagery_crs)) is None:
        if rows.layer is not None and not rows.is_table:
            require_crs(path, None)
        raise InputError(
            f"{path}: has no columns lon and lat. For easting,northing or x,y, give `crs=`, as EPSG:32610."
        )
    lon, lat = (np.array(side) for side in positions)
    # A crew may write a station's position only in its first row.
    stations = rows.texts(STATION) or []
    for row in range(1, len(stations)):
        if np.isnan(lon[row]) and stations[row] and stations[row] == stations[row - 1]:
            lon[row], lat[row] = lon[row - 1], lat[row - 1]
    return rows, lon, lat


def _wanted_days(path: Path, survey: str, days: list[date], season: Span | None, options: FieldOptions) -> Span:
    """Return the first and the last day to use. Raise if the points are of several years and nothing says which."""
    if options.first_date or options.last_date or not days or max(days) - min(days) <= ONE_SEASON:
        return options.first_date or date.min, options.last_date or date.max
    if season is None and max(days) - min(days) > ANOTHER_YEAR:
        raise InputError(
            f"{path}: its points are of {min(days)} to {max(days)}, and {survey} has no date. "
            "Choose those near the flight with `first_date=` and `last_date=`."
        )
    return season or (date.min, date.max)


def _notes(
    workspace: Workspace, stations: list[Station], days: list[date | None], merged: int, is_chosen: bool
) -> list[str]:
    """Return notes on how the rows and the dates were read. `merged` rows were further species at a station.

    `is_chosen` says that the stations were chosen by their dates.
    """
    target, notes = workspace.classes.names[workspace.target], []
    if merged:
        notes.append(f"A station with several rows is one point, of {target} if any of its rows has that.")
    if absent := sum(station.code is None for station in stations):
        notes.append(f"A rating that is blank or 0 means no {target}, at {counted(absent, 'point')}.")
    if known := [day for day in days if day]:
        in_utc = " Times in UTC count by the local day." * any(IN_UTC.search(station.date) for station in stations)
        advice = " Cover changes in that time: choose with `first_date=` and `last_date=`."
        advice *= not is_chosen and max(known) - min(known) > ONE_SEASON
        notes.append(f"The points are dated {min(known)} to {max(known)}.{in_utc}{advice}")
    if unread := sum(bool(station.date) for station in stations) - len(known):
        notes.append(f"The dates of {counted(unread, 'point')} could not be read. Write them as 2027-06-30.")
    return notes
