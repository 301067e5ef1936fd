"""Reading and changing a project's settings, classes, surveys and images in its database."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from egeria_al.core import limits
from egeria_al.core.dates import Date, Dating, find_date
from egeria_al.core.digest import NamedValues
from egeria_al.core.errors import ArgumentError, ProjectError
from egeria_al.core.names import name_key, normalise_name
from egeria_al.imagery.identity import FileVersion
from egeria_al.imagery.image import Image
from egeria_al.imagery.options import ReadOptions
from egeria_al.store.alignment import Alignment
from egeria_al.store.database import Database

IMAGE_COLUMNS = (
    *("id", "fingerprint", "survey", "path", "relative_path", "stamp"),
    *("reading", "options", "glance", "valid_pixels", "added_after", "removed", "dating", "alignment"),
)


@dataclass(frozen=True)
class Classes:
    """A project's class names, indexed by code. A merged or removed class keeps its code, so no code changes."""

    names: tuple[str, ...]
    targets: tuple[int, ...]  # for each code, the code of the class it was merged into, or else its own
    removed: frozenset[int] = frozenset()  # their labels are kept, and count again if the class is added again

    @property
    def active(self) -> dict[int, str]:
        """The names of the classes that are neither merged into another nor removed, by code."""
        unmerged = (code for code, target in enumerate(self.targets) if target == code)
        return {code: self.names[code] for code in unmerged if code not in self.removed}

    @property
    def identity(self) -> NamedValues:
        """The values that represent the classes in a hash."""
        removed = (
            {"removed": tuple(sorted(self.removed))} if self.removed else {}
        )  # so that hashes of format 1 still match
        return NamedValues("Classes", names=self.names, targets=self.targets, **removed)

    def find(self, name: str) -> int | None:
        """Return the current code of the class with this name, or None if it is unknown or removed.

        Case and extra spaces are ignored. The name of a merged class gives the code of the class that it was merged
        into.
        """
        code = self.find_even_if_removed(name)
        return None if code in self.removed else code

    def find_even_if_removed(self, name: str) -> int | None:
        """Return the current code of the class with this name, even if it is removed. None if it is unknown."""
        keys = [name_key(known) for known in self.names]
        return self.targets[keys.index(name_key(name))] if name_key(name) in keys else None

    def code(self, name: str) -> int:
        """Return the current code of the class with this name. Raise `ArgumentError` if it is unknown or removed."""
        if (code := self.find(str(name))) is None:
            known = ", ".join(self.active.values())
            raise ArgumentError(f"There is no class {name!r}. Choose from {known}, or add it with `Project.add_class`.")
        return code


def checked_name(text: str, what: str) -> str:
    """Return a name in normalised form, or raise if it is not valid. `what` is the kind of name, for the message."""
    if not limits.is_name(name := normalise_name(str(text))):
        raise ArgumentError(f"{text!r} cannot name a {what}. Use 1 to {limits.NAME_LENGTH} printable characters.")
    return name


@dataclass(frozen=True)
class ImageRecord:
    """What a project stores about one image. `image.path` is where the file was last seen."""

    fingerprint: str
    survey: str
    image: Image
    options: ReadOptions
    size_and_mtime: str
    header_hash: str
    added_after: int  # the id of the last action in the label log when the image was added
    id: int = 0
    relative_path: str = ""
    valid_pixels: int = 0
    removed: bool = False
    dating: Dating | None = None  # from its file's tags or name
    alignment: Alignment | None = None  # `image` has this applied; None if there was nothing to line it up with

    def aligned(self, alignment: Alignment | None) -> "ImageRecord":
        """Return the record with its image moved from where the file puts it, as `alignment` says."""
        filed = self.image.georeference.as_filed
        grid = filed.moved(alignment.shift, alignment.drift) if alignment else filed
        return replace(self, image=replace(self.image, georeference=grid), alignment=alignment)

    def aligned_like(self, old: "ImageRecord") -> "ImageRecord":
        """Return the record with the alignment of the image's earlier record, unless its file now lies elsewhere."""
        return self.aligned(old.alignment if self.is_filed_like(old) else None)

    def is_filed_like(self, other: "ImageRecord") -> bool:
        """Tell whether the files of two records have the same georeferencing."""
        return self.image.georeference.as_filed == other.image.georeference.as_filed

    @property
    def file(self) -> FileVersion:
        """The state of the image's files when they were recorded, which shows whether they have changed since."""
        return FileVersion.of(self.image, self.size_and_mtime, self.fingerprint)


@dataclass(frozen=True, eq=False)
class CatalogState:
    """A snapshot of a project's settings, classes, images and surveys at one revision."""

    revision: int
    settings: dict[str, Any]
    classes: Classes
    records: dict[int, ImageRecord]
    surveys: tuple[str, ...]  # the names of the surveys that have images, oldest first
    order: tuple[str, ...]  # the same, with the surveys whose images were all removed
    given_dates: dict[str, Date]  # the dates that the user gave, by survey


class Catalog:
    """The tables of a project's settings, classes, surveys and images."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._snapshot: CatalogState | None = None

    @property
    def now(self) -> CatalogState:
        """The current snapshot of the catalog. It is read again whenever any process has changed the catalog."""
        if self._snapshot is None or self._snapshot.revision != self._database.value("SELECT revision FROM settings"):
            with self._database.transaction(writes=False):
                self._snapshot = self._read()
        return self._snapshot

    def _read(self) -> CatalogState:
        """Read a snapshot of the catalog from the database."""
        rows = self._database.rows
        ((revision, settings),) = rows("SELECT revision, json FROM settings")
        classes = rows("SELECT name, coalesce(merged_into, code), removed FROM classes ORDER BY code")
        surveys = dict(rows("SELECT id, name FROM surveys ORDER BY id"))
        in_use = rows("SELECT id, json FROM alignments WHERE id IN (SELECT alignment FROM images)")
        alignments = {number: Alignment.from_text(text) for number, text in in_use}
        records = {}
        for row in rows(f"SELECT {', '.join(IMAGE_COLUMNS)} FROM images ORDER BY id"):
            fields = dict(zip(IMAGE_COLUMNS, row, strict=True))
            fields["size_and_mtime"], fields["header_hash"] = fields.pop("stamp"), fields.pop("glance")
            fields["image"] = Image.from_json(Path(fields.pop("path")), json.loads(fields.pop("reading")))
            fields["options"] = ReadOptions.from_json(json.loads(fields["options"]))
            fields["survey"], fields["removed"] = surveys[fields["survey"]], bool(fields["removed"])
            if fields["dating"]:
                dates, source = json.loads(fields["dating"])
                fields["dating"] = Dating(tuple(Date(*parts) for parts in dates), source)
            alignment, record = alignments.get(fields.pop("alignment")), ImageRecord(**fields)
            records[record.id] = record.aligned(alignment) if alignment else record
        used = {record.survey for record in records.values() if not record.removed}
        stored = json.loads(settings)
        # The stored order comes first. Other surveys follow in the order in which they were added.
        order = dict.fromkeys([*stored.get("survey_order", ()), *surveys.values()])
        return CatalogState(
            revision,
            stored,
            Classes(
                names=tuple(name for name, _, _ in classes),
                targets=tuple(target for _, target, _ in classes),
                removed=frozenset(code for code, (_, _, removed) in enumerate(classes) if removed),
            ),
            records,
            tuple(name for name in order if name in used),
            tuple(order),
            {name: find_date(text)[0] for name, text in rows("SELECT name, date FROM surveys WHERE date NOT NULL")},
        )

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Run a block in one transaction and increase the revision, so that all processes see the change."""
        try:
            with self._database.transaction():
                yield
                self._database.execute("UPDATE settings SET revision = revision + 1")
        finally:
            self._snapshot = None

    def start(self, settings: dict[str, Any]) -> None:
        """Store the first settings of a new project."""
        self._database.execute("INSERT INTO settings VALUES (0, ?)", json.dumps(settings))

    def configure(self, **changes: Any) -> None:
        """Change the given settings and keep the others."""
        with self.changing():
            self._database.execute("UPDATE settings SET json = ?", json.dumps(self.now.settings | changes))

    def add_class(self, name: str) -> None:
        """Add a class. If a removed class has this name, restore that class with its labels."""
        with self.changing():
            if (code := self.now.classes.find_even_if_removed(str(name))) in self.now.classes.removed:
                self._database.execute("UPDATE classes SET removed = 0 WHERE code = ?", code)
                return
            code = len(self.now.classes.names)
            limits.check("The project", "classes", code + 1, limits.CLASSES, "Group some of them.")
            self._database.execute(
                "INSERT INTO classes (code, name) VALUES (?, ?)", code, self._check_new_class_name(name, code)
            )

    def remove_class(self, code: int) -> None:
        """Mark a class as removed, and keep its labels. Raise if only one class would remain."""
        with self.changing():
            if len(self.now.classes.active) == 2:
                raise ProjectError("A project needs two classes. Add another before removing this one.")
            self._database.execute("UPDATE classes SET removed = 1 WHERE code = ?", code)

    def rename_class(self, old: str, new: str) -> None:
        with self.changing():
            code = self.now.classes.code(old)
            self._database.execute(
                "UPDATE classes SET name = ? WHERE code = ?", self._check_new_class_name(new, code), code
            )

    def merge_classes(self, source: str, target: str) -> None:
        """Merge the class `source` into the class `target`. Raise if only one class would remain."""
        with self.changing():
            classes = self.now.classes
            gone, kept = classes.code(source), classes.code(target)
            if gone == kept:
                raise ArgumentError(f"{source!r} and {target!r} are the same class. Name two different ones.")
            if len(classes.active) == 2:
                raise ProjectError("A project needs two classes. Add another before merging these.")
            self._database.execute("UPDATE classes SET merged_into = ? WHERE ? IN (code, merged_into)", kept, gone)

    def _check_new_class_name(self, text: str, code: int) -> str:
        """Return a normalised name for the class `code`. Raise if it is not valid or another class has it."""
        name = checked_name(text, "class")
        for other, known in enumerate(self.now.classes.names):
            if other != code and name_key(known) == name_key(name):
                raise ArgumentError(f"The name {name!r} is taken by class {other}, {known!r}. Choose another.")
        return name

    def set_order(self, surveys: Sequence[str]) -> None:
        """Store the order of the surveys. One whose images were removed stays behind the survey that it followed."""
        order = list(surveys)
        for before, name in pairwise((None, *self.now.order)):
            if name is not None and name not in order:
                order.insert(0 if before is None else order.index(before) + 1, name)
        self.configure(survey_order=order)

    def set_date(self, survey: str, date: Date | None) -> None:
        """Store the date that the user gave for a survey, or forget it."""
        with self.changing():
            self._database.execute("UPDATE surveys SET date = ? WHERE name = ?", date and str(date), survey)

    def rename_survey(self, old: str, new: str) -> None:
        """Move a survey's images, audits and hand edits to the name `new`, which may be that of another survey.

        Unless that other survey has images in use, it also takes the old survey's date and place in the order.
        """
        if old == new:
            return
        execute = self._database.execute
        with self.changing():
            now = self.now
            execute("INSERT OR IGNORE INTO surveys (name) VALUES (?)", new)
            source, target = (self._database.value("SELECT id FROM surveys WHERE name = ?", n) for n in (old, new))
            for table in ("images", "audits", "edits"):
                execute(f"UPDATE {table} SET survey = ? WHERE survey = ?", target, source)
            for number, text in self._database.rows("SELECT id, design FROM audits"):
                design = json.loads(text)
                if renamed := [key for key in ("map", "earlier") if (design.get(key) or {}).get("survey") == old]:
                    design |= {key: design[key] | {"survey": new} for key in renamed}
                    execute("UPDATE audits SET design = ? WHERE id = ?", json.dumps(design), number)
            execute("DELETE FROM surveys WHERE id = ?", source)
            if new not in now.surveys:
                self.set_date(new, now.given_dates.get(old))
            dropped = old if new in now.surveys else new
            self.configure(survey_order=[new if name == old else name for name in now.order if name != dropped])

    def put_image(self, record: ImageRecord) -> None:
        """Add an image, or update the record of the image that has the same fingerprint."""
        with self.changing():
            self._database.execute("INSERT OR IGNORE INTO surveys (name) VALUES (?)", record.survey)
            values = {
                "fingerprint": record.fingerprint,
                "survey": self._database.value("SELECT id FROM surveys WHERE name = ?", record.survey),
                "path": str(record.image.path),
                "relative_path": self.relative_path(record.image.path),
                "stamp": record.size_and_mtime,
                "reading": json.dumps(record.image.to_json()),
                "options": json.dumps(record.options.to_json()),
                "glance": record.header_hash,
                "valid_pixels": record.valid_pixels,
                "added_after": record.added_after,
                "removed": record.removed,
                "dating": record.dating and json.dumps(record.dating),
                "alignment": record.alignment and self._alignment_id(record.alignment),
            }
            updates = ", ".join(f"{name} = excluded.{name}" for name in values)
            self._database.execute(
                f"INSERT INTO images ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})"
                f" ON CONFLICT (fingerprint) DO UPDATE SET {updates}",
                *values.values(),
            )

    def _alignment_id(self, alignment: Alignment) -> int:
        """Return the id of an alignment's row, which is added if there is none."""
        number = self._database.value("SELECT id FROM alignments WHERE digest = ?", alignment.digest)
        sql = "INSERT INTO alignments (digest, json) VALUES (?, ?)"
        return int(number or self._database.execute(sql, alignment.digest, alignment.text))

    def set_fingerprint(self, image: int, fingerprint: str) -> None:
        """Replace an image's fingerprint. The image keeps its id, and so its labels."""
        with self.changing():
            self._database.execute("UPDATE images SET fingerprint = ? WHERE id = ?", fingerprint, image)

    def renew_relative_paths(self) -> None:
        """Recompute the images' relative paths, after the project was moved or copied without its images."""
        with self.changing():
            for record in self.now.records.values():
                if record.image.path.exists():
                    relative = self.relative_path(record.image.path)
                    self._database.execute("UPDATE images SET relative_path = ? WHERE id = ?", relative, record.id)

    def relative_path(self, path: Path) -> str:
        """Return a path relative to the project's folder, so that project and images can move together."""
        try:
            return Path(os.path.relpath(path, self._database.path.parent)).as_posix()
        except ValueError:  # another Windows drive
            return str(path)
