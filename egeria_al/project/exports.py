"""Labels and audit points out to files, and audit answers back in."""

from pathlib import Path

import numpy as np

from egeria_al.errors import EgeriaError
from egeria_al.exchange.records import read_records, write_points
from egeria_al.imagery.ground import LONLAT
from egeria_al.project.workspace import Workspace
from egeria_al.store.catalog import Entry
from egeria_al.tables import name_key
from egeria_al.tiles import Point, Window

CANNOT_TELL = ("?", "can't tell", "can\N{RIGHT SINGLE QUOTATION MARK}t tell", "cant tell", "cannot tell", "unknown")
ANSWER = ("answer", "class", "label")


def _position(entry: Entry, x: int, y: int) -> dict[str, object]:
    ground, place = entry.image.ground, dict[str, object](image=entry.image.path.name, x=x, y=y, lon=None, lat=None)
    if ground.on_earth:
        place["lon"], place["lat"] = (round(float(angle), 9) for angle in ground.to_map(x + 0.5, y + 0.5, LONLAT))
    return place


def _write(path: Path, layer: str, headings: list[str], rows: list[dict[str, object]]) -> None:
    write_points(path, layer, {heading: [row[heading] for row in rows] for heading in headings})


def export_labels(work: Workspace, path: Path) -> None:
    entries, classes, rows = {entry.id: entry for entry in work.entries()}, work.classes, []
    for (image, window), answer in work.log.in_force().items():
        if answer.code is not None and (entry := entries.get(image)):
            facts = {"class": classes.names[classes.targets[answer.code]], "survey": entry.survey}
            rows.append(
                facts | _position(entry, *window.centre) | window._asdict() | {"fingerprint": entry.fingerprint}
            )
    _write(path, "labels", ["class", "survey", "image", "x", "y", "lon", "lat", *Window._fields, "fingerprint"], rows)


def export_points(work: Workspace, points: list[Point], path: Path) -> None:
    """What the map says is left out, so that it cannot lead the check."""
    entries, drawn = work.catalog.now.entries, {point.id: point for point in work.audits.points()}
    rows = [{"point": p.id, **_position(entries[drawn[p.id].image], p.x, p.y), "answer": ""} for p in points]
    _write(path, "audit", ["point", "image", "x", "y", "lon", "lat", "answer"], rows)


def import_answers(work: Workspace, path: Path) -> tuple[int, int]:
    """Store a filled-in file of points, all or nothing. Returns how many answers were new, and how many blank."""
    records = read_records(path, [["point"], ANSWER], "the columns point and answer")
    table, numbers, texts, pixels = (
        records.table,
        records.numbers(["point"]),
        records.texts(ANSWER),
        records.pair(["x"], ["y"]),
    )
    if numbers is None or texts is None:
        raise EgeriaError(f"{path}: needs the fields point and answer, as `egeria audit --export` writes them.")
    drawn, answers = {point.id: point for point in work.audits.points()}, dict[int, int | None]()
    for row, (number, text) in enumerate(zip(numbers.tolist(), texts, strict=True)):
        if not text:
            continue
        point, where = drawn.get(number), f"{path}, {table.unit} {table.lines[row]}"
        if point is None or (
            pixels and np.any(abs(np.array([pixels[0][row], pixels[1][row]]) - [point.x, point.y]) > 0)
        ):
            raise EgeriaError(f"{where}: point {number:g} is not from this project's audits. Export the points again.")
        code = work.classes.find(text)
        if code is None and name_key(text) not in CANNOT_TELL:
            raise EgeriaError(
                f"{where}: there is no class {text!r}. Use {', '.join(work.classes.active.values())} or ?."
            )
        if answers.setdefault(point.id, code) != code:
            raise EgeriaError(f"{where}: point {point.id} has two different answers. Keep one.")
    new = [
        (number, code)
        for number, code in answers.items()
        if (drawn[number].is_answered, drawn[number].code) != (True, code)
    ]
    work.audits.answer(new)
    return len(new), texts.count("")
