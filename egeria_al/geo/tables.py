"""CSV as people and spreadsheets really save it, and as they can safely open it."""

import codecs
import csv
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import chardet

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.core.files import atomic_write
from egeria_al.core.names import normalise_heading

# What spreadsheets and editors save. Among more, a short file with one accent is too often guessed wrongly.
ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
PADDING = b"\0\x1a"  # GPS units and DOS programs end a file with these
GZIP = b"\x1f\x8b"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
WORKBOOKS = (b"PK\x03\x04", OLD_EXCEL)
SEPARATORS = ";\t,|"
TITLE_ROWS = 50  # the most that may stand above a header
MISSING = {"", "?", "na", "n/a", "nan", "null", "#n/a", "-"}
FORMULA = re.compile(r"'*[=+\-@\t\r]")
# For each decimal mark, a number with or without marks between its thousands.
NUMBER = {
    mark: re.compile(rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}


Line = tuple[int, list[str]]  # its number in the file, and its cells

csv.field_size_limit(limits.TEXT_BYTES)  # an outline in WKT is one cell


def check_readable(path: Path, most_bytes: int = limits.LABEL_FILE_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file. Check the name.")
    limits.check(path, "bytes", path.stat().st_size, most_bytes, limits.SPLIT)
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty. Export it again.")


def read_text(path: Path, most_bytes: int = limits.LABEL_FILE_BYTES) -> str:
    """A user's text file, gzipped or not."""
    data = read_bytes(path, most_bytes)
    if data.startswith(WORKBOOKS):
        raise InputError(f"{path}: is a workbook or an archive, not text. Save the sheet as CSV.")
    data = data.removeprefix(codecs.BOM_UTF8)  # Excel can leave one before text of another encoding
    found = chardet.detect(data.rstrip(PADDING), include_encodings=ENCODINGS, max_bytes=len(data))
    if found["encoding"] is None:
        raise InputError(f"{path}: is not text. Export it again, as CSV or GeoJSON.")
    try:
        return data.decode(found["encoding"])
    except UnicodeError as error:
        raise InputError(f"{path}: cannot be read as text ({error}). Save it again as UTF-8.") from error


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """A user's file, gzipped or not."""
    check_readable(path, most_bytes)
    try:
        data = path.read_bytes()
        if data.startswith(GZIP):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(most_bytes + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read ({error}). Check its permissions, or copy it again.") from error
    limits.check(path, "or more bytes unpacked", len(data), most_bytes, limits.SPLIT)
    return data


@dataclass(frozen=True)
class Table:
    """Rows of trimmed text, all as long as `headings`. `lines` are their line numbers in the file."""

    path: Path
    headings: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str
    unit: str = "line"

    @cached_property
    def tidy_headings(self) -> list[str]:
        return [normalise_heading(heading) for heading in self.headings]

    def find(self, names: Sequence[str]) -> int | None:
        """The column with the first of these tidy headings that the table has."""
        tidy = self.tidy_headings
        for name in names:
            if tidy.count(name) > 1:
                raise InputError(f"{self.path}: two columns are called {name!r}. Rename one.")
            if name in tidy:
                return tidy.index(name)
        return None

    def number(self, row: int, column: int) -> float | None:
        """NaN for a missing value, None for other text."""
        text = unicodedata.normalize("NFKC", self.rows[row][column]).replace("\N{MINUS SIGN}", "-")
        if text.casefold() in MISSING:
            return math.nan
        marks = [mark for mark, pattern in NUMBER.items() if pattern.fullmatch(text)]
        if not marks:
            return None
        mark = marks[0] if len(marks) == 1 or not set(text) & set(NUMBER) else self._decimal_mark
        if mark is None and "," in text:
            raise self.fault(row, column, "could mean thousands or decimals. Write it without the comma")
        if mark is None and "." in text and self.separator == ";":  # where semicolons are usual, so is 1.500 for 1500
            raise self.fault(
                row, column, "could mean thousands or decimals. Leave out the point, or end it in one more 0"
            )
        mark = mark or "."
        value = float(re.sub(rf"[^\d+\-eE{mark}]", "", text).replace(mark, "."))
        return value if math.isfinite(value) else None

    def fault(self, row: int, column: int, complaint: str) -> InputError:
        place = f"{self.path}, {self.unit} {self.lines[row]}, column {self.headings[column]!r}"
        return InputError(f"{place}: {self.rows[row][column][:40]!r} {complaint}.")

    @cached_property
    def _decimal_mark(self) -> str | None:
        """What the numbers that can be read only one way say of those like 1,234."""
        cells = (unicodedata.normalize("NFKC", cell) for row in self.rows[:2000] for cell in row)
        fits = ([mark for mark, pattern in NUMBER.items() if pattern.fullmatch(cell)] for cell in cells)
        certain = {marks[0] for marks in fits if len(marks) == 1}
        if (
            not certain
            and self.separator == ";"
            and not any("." in cell for row in self.rows for cell in row if NUMBER["."].fullmatch(cell))
        ):
            return ","
        return certain.pop() if len(certain) == 1 else None


def read_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> Table:
    """The table below the first row for which `is_header` holds. `wanted` describes that row."""
    return parse_table(path, read_text(path), is_header, wanted, limits.LABEL_FILE_BYTES)  # a cell takes a byte


def parse_table(path: Path, text: str, is_header: Callable[[list[str]], bool], wanted: str, most_cells: int) -> Table:
    text = text.replace("\0", "").removesuffix("\x1a")
    try:
        separator = max(SEPARATORS, key=lambda mark: _regularity(list(islice(_records(text, mark, False), 200))))
        records = list(_records(text, separator, True))
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Look for a stray quote, or save it again as CSV.") from None
    return table_below_header(path, records, is_header, wanted, separator, most_cells)


def find_header(records: list[Line], is_header: Callable[[list[str]], bool]) -> int | None:
    return next((i for i, (_, cells) in enumerate(records[:TITLE_ROWS]) if is_header(cells)), None)


def table_below_header(
    path: Path,
    records: list[Line],
    is_header: Callable[[list[str]], bool],
    wanted: str,
    separator: str,
    most_cells: int,
) -> Table:
    if (start := find_header(records, is_header)) is None:
        first = ", ".join(records[0][1])[:100] if records else ""
        raise InputError(f"{path}: found no header row with {wanted}. The first row is: {first!r}.")
    headings = records[start][1]
    body = [(line, cells) for line, cells in records[start + 1 :] if cells != headings]
    for line, cells in body:
        if any(cells[len(headings) :]):
            raise InputError(
                f"{path}, line {line}: has more cells than the header. Quote text that holds {separator!r}."
            )
    if not body:
        raise InputError(f"{path}: has a header but no rows. Export it again.")
    limits.check(path, "cells", len(body) * len(headings), most_cells, limits.SPLIT)
    rows = [(cells + [""] * len(headings))[: len(headings)] for _, cells in body]
    return Table(path, headings, rows, [line for line, _ in body], separator)


def _records(text: str, separator: str, strict: bool) -> Iterable[Line]:
    # A strict reader refuses an unclosed quote, which would swallow the rows after it, but also a space after one.
    text = re.sub(rf'" +(?=[{re.escape(separator)}\r\n]|$)', '"', text if strict else text[:500_000])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for raw in reader:
            cells = [_unguarded(cell.strip()) for cell in raw]
            if any(cells) and not cells[0].startswith("```"):
                yield reader.line_num, cells
    except csv.Error:
        if strict:
            raise


def _regularity(records: list[Line]) -> int:
    """How many rows have the commonest number of cells, if that is more than one."""
    return max(Counter(len(cells) for _, cells in records if len(cells) > 1).values(), default=0)


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off."""
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        for row in (headings, *rows):
            writer.writerow(f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row)
