"""Storing hand edits of maps. A removed edit stays in the table, because an audited map may have included it."""

from collections.abc import Sequence
from typing import NamedTuple

from egeria_al.store.database import Database

REVIEW = "review of beds"  # the source of the edits that confirm or reject a bed


class EditRecord(NamedTuple):
    """A stored hand edit: a polygon and the class that it sets on one survey's map."""

    id: int
    survey: str
    code: int | None  # None for ground that was not surveyed
    outline: str  # WKT, in longitude and latitude
    source: str
    time: str
    removed: int
    origin: str | None  # the path of the file that it came from, with the layer if one was named


class EditLog:
    """The table of a project's hand edits."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def present(self, survey: str | None = None) -> list[EditRecord]:
        """Return the edits of one survey or of all surveys, oldest first, without the removed edits."""
        return [edit for edit in self._all(survey) if not edit.removed]

    def numbered(self, numbers: Sequence[int]) -> list[EditRecord]:
        """Return the edits with these numbers, oldest first, even if they were removed."""
        wanted = set(numbers)
        return [edit for edit in self._all(None) if edit.id in wanted] if wanted else []

    def add(self, survey: str, code: int | None, outline: str, source: str, origin: str | None = None) -> int:
        """Store an edit and return its number."""
        sql = "INSERT INTO edits (survey, class, outline, source, origin) SELECT id, ?, ?, ?, ? FROM surveys"
        return self._database.execute(f"{sql} WHERE name = ?", code, outline, source, origin, survey)

    def remove(self, numbers: Sequence[int]) -> None:
        """Mark the edits with these numbers as removed."""
        with self._database.transaction():
            self._database.execute_many("UPDATE edits SET removed = 1 WHERE id = ?", [(number,) for number in numbers])

    def _all(self, survey: str | None) -> list[EditRecord]:
        """Read the edits of one survey or of all surveys, oldest first, including the removed edits."""
        sql = (
            "SELECT edits.id, name, class, outline, source, time, removed, origin FROM edits"
            " JOIN surveys ON survey = surveys.id ORDER BY edits.id"
        )
        edits = self._database.remembered("edits", lambda: [EditRecord(*row) for row in self._database.rows(sql)])
        return [edit for edit in edits if survey in (None, edit.survey)]
