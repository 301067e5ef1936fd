"""Exporting audit points to a file, and importing their answers."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from egeria_al.core.errors import InputError, warn
from egeria_al.core.names import name_key
from egeria_al.core.tiles import Point
from egeria_al.geo.georeference import LONLAT, WGS84
from egeria_al.geo.kml_gpx import strip_html
from egeria_al.geo.readers import GPX, KML, Records, read_records
from egeria_al.geo.writers import Placemark, check_format, gpx_writer, kml_writer
from egeria_al.mapping.mosaic import require_georeference
from egeria_al.store.audit_log import PointRecord
from egeria_al.store.label_files import POSITION, position_columns, write_rows
from egeria_al.store.workspace import Workspace

CANNOT_TELL_WORDS = (
    "?",
    "can't tell",
    "can\N{RIGHT SINGLE QUOTATION MARK}t tell",
    "cant tell",
    "cannot tell",
    "unknown",
)
ANSWER = ("answer", "class", "label")
# A row may lie this many metres from its point, because a spreadsheet rounds degrees and a boat does not stop exactly.
MOST_METRES_OFF = 25

WAYPOINT_FORMATS = (GPX, KML)  # the formats in which points are written as waypoints, not as a table
REMARKS = ("answer", "cmt", "desc", "description")
NUMBERED_NAME = re.compile(r"(\d{1,15})(?:[\s:,;=_-]+(.*))?", re.DOTALL)


class _Row(NamedTuple):
    """A point's number and its answer, as read from a file. The text is empty if there is no answer."""

    row_index: int  # the row's index in the file's table
    number: float
    text: str


@dataclass(frozen=True)
class ImportedAnswers:
    """The result of `Project.import_answers`.

    Attributes
    ----------
    new : int
        The number of answers that were stored.
    corrected : int
        How many of those replaced an earlier answer.
    blank : int
        The number of rows without an answer.
    audit : int or None
        The number of the audit that the file's first answer belongs to.
    """

    new: int
    corrected: int
    blank: int
    audit: int | None


def export_points(workspace: Workspace, points: Iterable[Point], path: Path) -> None:
    """Write audit points to a table with an empty answer column, or to GPX or KML waypoints.

    The mapped class is left out, so that it cannot influence the answers.
    """
    check_format(path, WAYPOINT_FORMATS)
    with_records = [(point, workspace.record(workspace.audits.image_of(point))) for point in points]
    if path.suffix.lower() not in WAYPOINT_FORMATS:
        rows = [
            {"point": p.id, **position_columns(r, p.x, p.y), "answer": "", "survey": r.survey} for p, r in with_records
        ]
        write_rows(path, "audit", ["point", *POSITION, "answer", "survey"], rows)
        return
    marks = []
    for point, record in with_records:
        require_georeference(record.image.path, record.image.georeference, "waypoints")
        lon, lat = record.image.georeference.to_map(point.x + 0.5, point.y + 0.5, LONLAT)
        marks.append(Placemark(str(point.id), float(lon), float(lat)))
    with gpx_writer(path) if path.suffix.lower() == GPX else kml_writer(path) as add:
        for mark in marks:
            add(mark)


def import_answers(workspace: Workspace, path: Path, layer: str | None) -> ImportedAnswers:
    """Store the answers in a filled-in file of audit points, all or none.

    Raise `InputError` if a row is not a point of this project, lies elsewhere, names an unknown class, or contradicts
    another row.
    """
    source = read_records(path, [["point"], ANSWER], "the columns point and answer", layer)
    drawn = {point.id: point for point in workspace.audits.points()}
    are_waypoints = source.table.find(["point"]) is None and source.table.find(["name"]) is not None
    rows = list(_waypoint_rows(workspace, source, drawn) if are_waypoints else _table_rows(source))
    pixels, degrees = source.pair(["x"], ["y"]), source.positions()
    answers: dict[int, int | None] = {}
    for index, number, text in (row for row in rows if row.text):
        where = f"{path}, {source.table.unit} {source.table.lines[index]}"
        point = drawn.get(number)  # type: ignore[call-overload]
        # A blank coordinate is NaN. Every comparison with NaN is false, so such a row passes these checks.
        if point is None or (pixels and (abs(pixels[0][index] - point.x) > 0 or abs(pixels[1][index] - point.y) > 0)):
            raise InputError(
                f"{where}: point {number:.15g} is not from this project's audits. Export the points again."
            )
        if (
            degrees
            and not pixels
            and (metres := _metres_off(workspace, point, *(d[index] for d in degrees))) > MOST_METRES_OFF
        ):
            raise InputError(
                f"{where}: lies {metres:,.0f} m from this project's point {point.id}. Answer there, or remove it."
            )
        if not _is_answer(workspace, text):
            known = ", ".join(workspace.classes.active.values())
            raise InputError(f"{where}: there is no class {text!r}. Use {known} or ?.")
        code = workspace.classes.find(text)
        if answers.setdefault(point.id, code) != code:
            raise InputError(f"{where}: point {point.id} has two different answers. Keep one.")
    new = [
        (point, code) for point, code in answers.items() if not drawn[point].is_answered or drawn[point].code != code
    ]
    workspace.audits.answer(new)
    return ImportedAnswers(
        new=len(new),
        corrected=sum(drawn[point].is_answered for point, _ in new),
        blank=sum(not row.text for row in rows),
        audit=next((drawn[point].audit for point in answers), None),
    )


def _table_rows(source: Records) -> Iterator[_Row]:
    """Read the point number and the answer from each row of a table."""
    numbers, texts = source.numbers(["point"]), source.texts(ANSWER)
    if numbers is None or texts is None:
        raise InputError(
            f"{source.table.path}: needs the fields point and answer, as `Project.export_points` writes them."
        )
    return map(_Row, range(len(texts)), numbers.tolist(), texts)


def _waypoint_rows(workspace: Workspace, source: Records, drawn: dict[int, PointRecord]) -> Iterator[_Row]:
    """Yield the point number and the answer of each waypoint that is named after an audit point.

    A GPS unit's file also holds other waypoints, which are left out with a warning. It also holds remarks that the unit
    wrote itself, so a remark that is a valid answer is preferred.
    """
    others = 0
    for index, (number, remarks) in enumerate(numbers_and_remarks(source)):
        answers = [remark for remark in remarks if _is_answer(workspace, remark)]
        if number is None or not (number in drawn or answers):
            others += 1
        else:
            yield from (_Row(index, number, text) for text in answers or remarks[:1] or [""])
    if others == len(source.table.rows):
        raise InputError(f"{source.table.path}: no name begins with a point's number. Export the points again.")
    if others:
        warn(f"{source.table.path}: {others} waypoints are not named after audit points, and are left out.")


def _is_answer(workspace: Workspace, text: str) -> bool:
    """Tell whether a text is the name of a class or a way to write "can't tell"."""
    return workspace.classes.find(text) is not None or name_key(text) in CANNOT_TELL_WORDS


def _metres_off(workspace: Workspace, point: PointRecord, lon: float, lat: float) -> float:
    """Return the distance in metres from an audit point to a position, or 0 if its image is not georeferenced."""
    georeference = workspace.record(point.image).image.georeference
    if not georeference.on_earth:
        return 0
    own = georeference.to_map(point.x + 0.5, point.y + 0.5, LONLAT)
    return float(WGS84.inv(float(own[0]), float(own[1]), float(lon), float(lat))[2])


def numbers_and_remarks(rows: Records) -> list[tuple[int | None, list[str]]]:
    """Return, for each waypoint, the number that its name begins with (or None) and all its other texts."""
    columns = [texts for heading in REMARKS if (texts := rows.texts([heading]))]
    found = []
    for row, name in enumerate(rows.texts(["name"]) or [""] * len(rows.table.rows)):
        match = NUMBERED_NAME.fullmatch(name)
        remarks = [match[2] or "" if match else "", *(column[row] for column in columns)]
        plain = (strip_html(remark) for remark in remarks)
        found.append((int(match[1]) if match else None, list(filter(None, plain))))
    return found
