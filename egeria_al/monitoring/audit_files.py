"""Exporting audit points to a file, and importing their answers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from egeria_al.core.errors import InputError, warn
from egeria_al.core.names import abbreviate_list, counted, name_key
from egeria_al.core.tiles import Point
from egeria_al.geo import headings
from egeria_al.geo.georeference import LONLAT, WGS84
from egeria_al.geo.gps_files import write_gpx
from egeria_al.geo.readers import GPX, KML, Records, read_records
from egeria_al.geo.writers import Placemark, check_format, kml_writer
from egeria_al.mapping.mosaic import require_georeference
from egeria_al.monitoring.waypoint_answers import ANSWER, REMARKS, Meanings, read_answer, read_waypoints
from egeria_al.store.audit_log import PointRecord
from egeria_al.store.catalog import Classes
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
# A row may lie this many metres from its point, because a spreadsheet rounds degrees and a boat does not stop exactly.
MOST_METRES_OFF = 25

WAYPOINT_FORMATS = (GPX, KML)  # the formats in which points are written as waypoints, not as a table
# A table is as `export_points` writes it, or is a list of waypoints from GPS software.
HEADER = (("point", "name"), (*ANSWER, *REMARKS, *headings.LATITUDE))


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
    """Write audit points and their answers to a table, which also says who gave them, or to GPX or KML waypoints.

    The mapped class is left out, so that it cannot influence the answers.
    """
    check_format(path, WAYPOINT_FORMATS)
    with_records = [(point, workspace.record(workspace.audits.image_of(point))) for point in dict.fromkeys(points)]
    classes = workspace.classes
    answers = {p.id: _answer_text(classes, p.code) for p in workspace.audits.points() if p.is_answered}
    if path.suffix.lower() not in WAYPOINT_FORMATS:
        labellers = {point: who for point, (who, _) in workspace.audits.latest_answers().items() if who}
        rows = [
            {
                "point": point.id,
                **position_columns(record, point.x, point.y),
                "answer": answers.get(point.id, ""),
                "survey": record.survey,
                "labeller": labellers.get(point.id, ""),
            }
            for point, record in with_records
        ]
        # An empty column of labellers would ask to be filled in, and the import does not read it.
        who = ["labeller"] if any(row["answer"] for row in rows) else []
        write_rows(path, "audit", ["point", *POSITION, "answer", "survey", *who], rows)
        return
    marks = []
    for point, record in with_records:
        require_georeference(record.image.path, record.image.georeference, "waypoints")
        if record.image.georeference.is_local:
            raise InputError(f"{record.image.path}: is in a local coordinate system, which GPS units lack. Use .csv.")
        lon, lat = record.image.georeference.to_map(point.x + 0.5, point.y + 0.5, LONLAT)
        # The name is the number alone, so that no unit cuts it.
        marks.append(Placemark(str(point.id), float(lon), float(lat), description=answers.get(point.id, "")))
    if path.suffix.lower() == GPX:
        write_gpx(path, marks)
        return
    with kml_writer(path) as add:
        for mark in marks:
            add(mark)


def _answer_text(classes: Classes, code: int | None) -> str:
    """Return the text for a stored answer: its class's present name, or a word for "can't tell" that names no class."""
    if code is None:
        return next(word for word in CANNOT_TELL_WORDS if classes.find(word) is None)
    return classes.names[classes.targets[code]]


def _meanings(classes: Classes) -> Meanings:
    """Return the code for each text that is an answer. A merged class's name stands for the class that it joined."""
    names = {name_key(name): code for name in classes.names if (code := classes.find(name)) is not None}
    return dict.fromkeys(CANNOT_TELL_WORDS) | names


def import_answers(workspace: Workspace, path: Path, layer: str | None) -> ImportedAnswers:
    """Store the answers in a filled-in file of audit points, all or none.

    Raise `InputError` if a row is not a point of this project, lies elsewhere, names an unknown class, or contradicts
    another row.
    """
    source = read_records(path, HEADER, "the columns point and answer", layer)
    drawn = {point.id: point for point in workspace.audits.points()}
    are_waypoints = source.table.find(["point"]) is None and source.table.find(["name"]) is not None
    classes = workspace.classes
    meanings = _meanings(classes)
    stored = {p.id: None if p.code is None else classes.targets[p.code] for p in drawn.values() if p.is_answered}
    rows = list(_waypoint_rows(source, drawn, meanings) if are_waypoints else _table_rows(source))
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
        if name_key(text) not in meanings:
            known = ", ".join(classes.active.values())
            raise InputError(f"{where}: there is no class {text!r}. Use {known} or ?.")
        code = meanings[name_key(text)]
        if answers.setdefault(point.id, code) != code:
            raise InputError(f"{where}: point {point.id} has two different answers. Keep one.")
    new = [(point, code) for point, code in answers.items() if point not in stored or stored[point] != code]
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


def _waypoint_rows(source: Records, drawn: dict[int, PointRecord], meanings: Meanings) -> Iterator[_Row]:
    """Yield the point number and the answer of each waypoint that is named after an audit point.

    A GPS unit's file also holds other waypoints, which are left out with a warning. So that a wrong guess can be seen,
    a warning also says how answers that were cut short are read.
    """
    path, names, origins = source.table.path, source.texts(["name"]) or [], source.origins
    others, completed = [], {}
    for index, waypoint in enumerate(read_waypoints(source)):
        # A number that is not this project's is passed on, to be refused, only if it comes with an answer.
        has_answer = any(name_key(remark.text) in meanings for remark in waypoint.remarks)
        if waypoint.number is None or not (waypoint.number in drawn or has_answer):
            others.append(repr(names[index][:40]))
            continue
        try:
            answer, cut = read_answer(waypoint, meanings)
        except ValueError as error:
            raise InputError(f"{path}, {origins[index]}: point {waypoint.number} {error}") from None
        if cut:
            completed[name_key(cut)] = f"{cut} as {answer}"
        yield _Row(index, waypoint.number, answer)
    if len(others) == len(names):
        raise InputError(f"{path}: no name begins with a point's number. Export the points again.")
    if others:
        listed = abbreviate_list(others, 3)
        warn(f"{path}: left out {counted(len(others), 'waypoint')} without the number of an audit point: {listed}.")
    if completed:
        warn(f"{path}: answers in names that were cut short are read so: {', '.join(completed.values())}.")


def _metres_off(workspace: Workspace, point: PointRecord, lon: float, lat: float) -> float:
    """Return the distance in metres from an audit point to a position, or 0 if its image is not georeferenced."""
    georeference = workspace.record(point.image).image.georeference
    if not georeference.on_earth:
        return 0
    own = georeference.to_map(point.x + 0.5, point.y + 0.5, LONLAT)
    return float(WGS84.inv(float(own[0]), float(own[1]), float(lon), float(lat))[2])
