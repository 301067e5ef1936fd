"""Hand edits of surveys' maps. A removed one stays in the table, since an audit may be of a map that had it."""

from collections.abc import Sequence
from typing import NamedTuple

from egeria_al.store.database import Database


class EditRecord(NamedTuple):
    id: int
    survey: str
    code: int | None  # None for ground that was not surveyed
    outline: str  # WKT, in longitude and latitude
    source: str
    time: str
    removed: int


class EditLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def present(self, survey: str | None = None) -> list[EditRecord]:
        """Of one survey or of all, oldest first."""
        return [edit for edit in self._all(survey) if not edit.removed]

    def numbered(self, numbers: Sequence[int]) -> list[EditRecord]:
        wanted = set(numbers)
        return [edit for edit in self._all(None) if edit.id in wanted]

    def add(self, survey: str, code: int | None, outline: str, source: str) -> int:
        sql = "INSERT INTO edits (survey, class, outline, source) SELECT id, ?, ?, ? FROM surveys WHERE name = ?"
        return self._database.execute(sql, code, outline, source, survey)

    def remove(self, numbers: Sequence[int]) -> None:
        with self._database.transaction():
            self._database.execute_many("UPDATE edits SET removed = 1 WHERE id = ?", [(number,) for number in numbers])

    def _all(self, survey: str | None) -> list[EditRecord]:
        rows = self._database.rows(
            "SELECT edits.id, name, class, outline, source, time, removed FROM edits"
            " JOIN surveys ON survey = surveys.id WHERE name = coalesce(?, name) ORDER BY edits.id",
            survey,
        )
        return [EditRecord(*row) for row in rows]
