"""Writing GPX files that an ordinary GPS unit can hold."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import shapely

from egeria_al.core import receipts
from egeria_al.core.files import atomic_write
from egeria_al.core.tiles import Array
from egeria_al.geo.outlines import METRES_A_DEGREE
from egeria_al.geo.writers import DECIMALS, XML, Placemark

# GPX has no limits, but units drop what passes theirs without a word. Garmin's handhelds keep 200 tracks, and their
# older models 500 points of each.
MOST_TRACKS, MOST_POINTS = 200, 500
# An outline is simplified in steps from the first tolerance, in metres. The last is about a unit's own error, and an
# outline that is still too long then is split into several tracks.
FIRST_TOLERANCE, LAST_TOLERANCE = 0.25, 4
LAST_LONGITUDE = 180 - 10.0**-DECIMALS  # GPX does not allow 180 itself
FURTHER_FILE = "further GPX file"  # the source in the receipt of every file after the first

Track = list[Array]  # segments, each of rows of longitude and latitude


def write_gpx(path: Path, waypoints: Iterable[Placemark], tracks: Iterable[tuple[Placemark, Track]] = ()) -> None:
    """Write one GPX file. Each track takes its name, description and number from its placemark."""
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f'{XML}<gpx version="1.1" creator="egeria-al" xmlns="http://www.topografix.com/GPX/1/1">\n')
        file.writelines(f"<wpt {_position(mark.lon, mark.lat)}>{_words(mark)}</wpt>\n" for mark in waypoints)
        for mark, track in tracks:
            file.write(f"<trk>{_words(mark)}<number>{mark.number}</number>{''.join(map(_segment, track))}</trk>\n")
        file.write("</gpx>\n")


@contextmanager
def gps_writer(path: Path) -> Iterator[Callable[[Placemark], None]]:
    """Yield a function that adds a placemark as a waypoint, and its outline as a track.

    When `path` is full, the next go into NAME-2.gpx and so on. Successive placemarks with one name are parts
    of one thing, and get one waypoint.
    """
    for old in further_files(path):
        receipts.retire(old)
    files: dict[int, tuple[list[Placemark], list[tuple[Placemark, Track]]]] = {1: ([], [])}
    name, parts = "", 0

    def finish(number: int) -> None:
        if number > 1:
            receipts.retire(further := _further_file(path, number))
            with receipts.writing_receipts({further: FURTHER_FILE}):
                write_gpx(further, *files.pop(number))

    def add(mark: Placemark) -> None:
        nonlocal name, parts
        for track in tracks_of(mark.outline):
            name, parts = mark.name, parts + 1 if mark.name == name else 1
            if len(files[number := max(files)][1]) == MOST_TRACKS:
                files[number + 1] = [], []
                finish(number)
            waypoints, tracks = files[max(files)]
            waypoints += [mark] if parts == 1 else []
            tracks.append((mark._replace(name=name if parts == 1 else f"{name}-{parts}"), track))

    yield add
    finish(max(files))
    write_gpx(path, *files[1])  # last, so that it appears only when the others exist


def further_files(path: Path) -> list[Path]:
    """Return the files that continue a GPX file from `gps_writer`."""
    return list(takewhile(receipts.has_receipt, (_further_file(path, number) for number in count(2))))


def _further_file(path: Path, number: int) -> Path:
    """Return the path of the second or a later file."""
    return path.with_stem(f"{path.stem}-{number}")


def tracks_of(outline: object) -> list[Track]:
    """Convert polygons in degrees to tracks of at most `MOST_POINTS` points, with a segment for each ring."""
    rings = shapely.get_rings(shapely.get_parts(outline))
    segments, tolerance = [shapely.get_coordinates(ring) for ring in rings], FIRST_TOLERANCE
    while sum(map(len, segments)) > MOST_POINTS and tolerance <= LAST_TOLERANCE:
        segments, tolerance = _simplified(segments, tolerance / 2), 2 * tolerance  # the errors of all steps add up
    tracks: list[Track] = [[]]
    for segment in segments:
        for start in range(0, len(segment) - 1, MOST_POINTS - 1):
            piece = segment[start : start + MOST_POINTS]
            if sum(map(len, tracks[-1])) + len(piece) > MOST_POINTS:
                tracks.append([])
            tracks[-1].append(piece)
    return tracks


def _simplified(rings: list[Array], metres: float) -> list[Array]:
    """Simplify rings in degrees by a tolerance in metres. Leave out those that shrink to nothing, but the first."""
    scale = METRES_A_DEGREE * np.array([math.cos(math.radians(rings[0][0, 1])), 1])
    lines = (shapely.simplify(shapely.linestrings(ring * scale), metres, preserve_topology=False) for ring in rings)
    first, *others = (shapely.get_coordinates(line) / scale for line in lines)
    return [first, *(ring for ring in others if len(ring) > 3)]


def _words(mark: Placemark) -> str:
    """Return a placemark's name and description as GPX elements."""
    description = f"<desc>{escape(mark.description)}</desc>" if mark.description else ""
    return f"<name>{escape(mark.name)}</name>{description}"


def _segment(points: Array) -> str:
    """Return rows of longitude and latitude as a GPX track segment."""
    return f"<trkseg>{''.join(f'<trkpt {_position(lon, lat)}/>' for lon, lat in points.tolist())}</trkseg>"


def _position(lon: float, lat: float) -> str:
    """Return the `lat` and `lon` attributes of a GPX point."""
    return f'lat="{lat:.{DECIMALS}f}" lon="{min(lon, LAST_LONGITUDE):.{DECIMALS}f}"'
