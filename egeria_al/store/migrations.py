"""The database's schema, as the steps that lead from each format version to the next."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaError, warn
from egeria_al.core.names import abbreviate_list
from egeria_al.imagery.bands import ALPHA, IGNORED
from egeria_al.imagery.image import Image
from egeria_al.imagery.options import ReadOptions

NEW_UID = "lower(hex(randomblob(12)))"
CLOCK = "strftime('%Y-%m-%dT%H:%M:%SZ', 'now')"
NOW = f"TEXT NOT NULL DEFAULT ({CLOCK})"


def _append_only_triggers(table: str) -> list[str]:
    """Return the SQL for triggers that refuse to update or delete the rows of a table."""
    refusal = f"BEGIN SELECT RAISE(ABORT, '{table} are only ever added'); END"
    return [f"CREATE TRIGGER keep_{table}_{verb} BEFORE {verb} ON {table} {refusal}" for verb in ("update", "delete")]


def _make_options_explicit(connection: sqlite3.Connection, folder: Path) -> None:
    """Replace the version number of each image's reading rules with options that read it in the same way."""
    from egeria_al.model.upgrade import explicit_options, parse_old_options

    rows = connection.execute("SELECT id, path, relative_path, reading, options FROM images ORDER BY removed, id")
    misread = []
    for number, path, relative_path, reading, text in rows.fetchall():
        options, is_format_1 = parse_old_options(json.loads(text))
        if is_format_1:
            moved = folder / relative_path
            image = Image.from_json(moved if moved.is_file() else Path(path), json.loads(reading))
            options, differs = explicit_options(options, image.path, image.files, _band_names(image, options))
            misread += [image.path.name] if differs else []
        connection.execute("UPDATE images SET options = ? WHERE id = ?", (json.dumps(options.to_json()), number))

    for (text,) in connection.execute("SELECT json FROM settings").fetchall():  # a new database has none yet
        settings = json.loads(text)
        usual, _ = parse_old_options(settings["options"])
        connection.execute("UPDATE settings SET json = ?", (json.dumps(settings | {"options": usual.to_json()}),))
    if misread:
        warn(
            f"{abbreviate_list(misread, 3)}: an earlier release misread the bands, scale or no-data value, "
            "and they are still read that way. `Project.reread` corrects that and keeps the labels."
        )


def _date_images(connection: sqlite3.Connection, folder: Path) -> None:
    """Store the date of each image whose file can be read. The order of the surveys stays as it is."""
    from egeria_al.imagery.file_dates import read_date

    for number, path, relative_path in connection.execute("SELECT id, path, relative_path FROM images").fetchall():
        moved = folder / relative_path
        with suppress(EgeriaError, OSError):
            dating = read_date(moved if moved.is_file() else Path(path))
            connection.execute("UPDATE images SET dating = ? WHERE id = ?", (dating and json.dumps(dating), number))


def _list_places(connection: sqlite3.Connection, folder: Path) -> None:
    """Make each audit an independent sample with a list of places, named alike in every copy of the project."""
    for number, model, time, text in connection.execute("SELECT id, model, time, design FROM audits").fetchall():
        design = json.loads(text)
        sql = "SELECT id, x, y, stratum FROM points WHERE audit = ? ORDER BY id"
        points = connection.execute(sql, (number,)).fetchall()
        design |= {"order": digest(time, model, [point[1:] for point in points[:1]]), "sets_aside": []}
        connection.execute("UPDATE audits SET design = ? WHERE id = ?", (json.dumps(design), number))
        # An audit of change stored the two points of a place one after the other.
        earlier = [point[0] for point in points[::2]] if design.get("earlier") else [None] * len(points)
        later = points[1::2] if design.get("earlier") else points
        seen: Counter[object] = Counter()
        for turn, (first, (second, x, y, stratum)) in enumerate(zip(earlier, later, strict=True)):
            seen[x, y, stratum] += 1
            place = number, f"{x} {y} {stratum} {seen[x, y, stratum]}", stratum, turn, 0, first, second
            connection.execute("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?)", place)


def _band_names(image: Image, options: ReadOptions) -> tuple[str, ...] | None:
    """Return the name that format 1 gave to each band of an image's file.

    Return None for an image with a palette or with several files, which needs no names.
    """
    from egeria_al.model.upgrade import format_1_band_names

    if image.parts or image.has_palette:
        return None
    with suppress(EgeriaError):
        return format_1_band_names(image.path, options.bands)
    names = dict(zip(image.indexes, image.bands, strict=True)) | ({image.alpha: ALPHA} if image.alpha else {})
    return tuple(names.get(number, IGNORED) for number in range(1, max(names) + 1))


# Entry n takes a database from format version n to n + 1. A released entry is never changed.
MIGRATIONS: list[list[str | Callable[[sqlite3.Connection, Path], None]]] = [
    [
        "CREATE TABLE settings (revision INTEGER NOT NULL, json TEXT NOT NULL)",
        "CREATE TABLE classes (code INTEGER PRIMARY KEY, name TEXT NOT NULL, merged_into INTEGER REFERENCES classes)",
        "CREATE TABLE surveys (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
        """CREATE TABLE images (
            id INTEGER PRIMARY KEY, fingerprint TEXT NOT NULL UNIQUE, survey INTEGER NOT NULL REFERENCES surveys,
            path TEXT NOT NULL, relative_path TEXT NOT NULL, stamp TEXT NOT NULL,
            reading TEXT NOT NULL, options TEXT NOT NULL, glance TEXT NOT NULL, valid_pixels INTEGER NOT NULL,
            added_after INTEGER NOT NULL, removed INTEGER NOT NULL DEFAULT 0)""",
        f"""CREATE TABLE actions (
            id INTEGER PRIMARY KEY, source TEXT NOT NULL, undoes INTEGER REFERENCES actions, time {NOW})""",
        """CREATE TABLE labels (
            id INTEGER PRIMARY KEY, action INTEGER NOT NULL REFERENCES actions,
            image INTEGER NOT NULL REFERENCES images,
            col_off INTEGER NOT NULL, row_off INTEGER NOT NULL, width INTEGER NOT NULL, height INTEGER NOT NULL,
            class INTEGER REFERENCES classes)""",
        "CREATE INDEX labels_by_action ON labels (action)",
        f"""CREATE TABLE audits (
            id INTEGER PRIMARY KEY, survey INTEGER NOT NULL REFERENCES surveys, model TEXT NOT NULL,
            design TEXT NOT NULL, time {NOW})""",
        """CREATE TABLE points (
            id INTEGER PRIMARY KEY, audit INTEGER NOT NULL REFERENCES audits, image INTEGER NOT NULL REFERENCES images,
            x INTEGER NOT NULL, y INTEGER NOT NULL, stratum INTEGER NOT NULL)""",
        f"""CREATE TABLE answers (
            id INTEGER PRIMARY KEY, point INTEGER NOT NULL REFERENCES points,
            class INTEGER REFERENCES classes, withdrawn INTEGER NOT NULL, time {NOW})""",
        *(
            statement
            for table in ("actions", "labels", "points", "answers")
            for statement in _append_only_triggers(table)
        ),
    ],
    [
        # These flags belong to the label and not the action, because one import can hold labels of every kind.
        "ALTER TABLE labels ADD COLUMN pointed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE labels ADD COLUMN confirmed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE labels ADD COLUMN also INTEGER REFERENCES classes",
        "ALTER TABLE labels ADD COLUMN brushed INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE labels ADD COLUMN spare INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE labels ADD COLUMN labeller TEXT",
        "ALTER TABLE answers ADD COLUMN labeller TEXT",
        # A random id that identifies a row in every copy of the project.
        "ALTER TABLE actions ADD COLUMN uid TEXT",
        "ALTER TABLE answers ADD COLUMN uid TEXT",
        "ALTER TABLE classes ADD COLUMN removed INTEGER NOT NULL DEFAULT 0",
        f"""CREATE TABLE edits (
            id INTEGER PRIMARY KEY, survey INTEGER NOT NULL REFERENCES surveys, class INTEGER REFERENCES classes,
            outline TEXT NOT NULL, source TEXT NOT NULL, removed INTEGER NOT NULL DEFAULT 0, time {NOW})""",
    ],
    [
        _make_options_explicit,
        "ALTER TABLE surveys ADD COLUMN date TEXT",  # only one that the user gave
        "ALTER TABLE images ADD COLUMN dating TEXT",
        _date_images,
        "CREATE TABLE alignments (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, json TEXT NOT NULL)",
        "ALTER TABLE images ADD COLUMN alignment INTEGER REFERENCES alignments",
        """CREATE TABLE places (
            audit INTEGER NOT NULL REFERENCES audits, key TEXT NOT NULL, stratum INTEGER, turn INTEGER, batch INTEGER,
            earlier INTEGER REFERENCES points, later INTEGER REFERENCES points, PRIMARY KEY (audit, key))""",
        _list_places,
        "ALTER TABLE points DROP COLUMN stratum",
        "ALTER TABLE edits ADD COLUMN origin TEXT",
    ],
]
