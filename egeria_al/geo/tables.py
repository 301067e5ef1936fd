"""Reading CSV files in the many forms that people and spreadsheets save, and writing CSV that is safe to open."""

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

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.core.files import atomic_write, missing_file
from egeria_al.geo.headings import normalise_headings

# The encodings that spreadsheets and editors save. With more candidates, the encoding of a short file with one accented
# letter is too often guessed wrongly.
ENCODINGS = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
PADDING = b"\0\x1a"  # GPS units and DOS programs end a file with these
GZIP = b"\x1f\x8b"
OLD_EXCEL = b"\xd0\xcf\x11\xe0"
WORKBOOKS = (b"PK\x03\x04", OLD_EXCEL)
SEPARATORS = ";\t,|"
TITLE_ROWS = 50  # the header must be among this many first rows
MISSING = {"", "?", "na", "n/a", "nan", "null", "#n/a", "-"}
FORMULA = re.compile(r"'*[=+\-@\t\r]")
# For each decimal mark, the pattern of a number with or without thousands separators.
NUMBER = {
    mark: re.compile(rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?")
    for mark, group in (".,", ",.")
}

Line = tuple[int, list[str]]  # its number in the file, and its cells

csv.field_size_limit(limits.TEXT_BYTES)  # a cell can be very long, since it may hold a whole outline in WKT


def check_readable(path: Path, most_bytes: int = limits.LABEL_FILE_BYTES) -> None:
    """Raise `InputError` if a file is missing, empty, or larger than `most_bytes`."""
    if not path.is_file():
        raise missing_file(path, fix="Check the name")
    limits.check(path, "bytes", path.stat().st_size, most_bytes, limits.SPLIT)
    if path.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty. Export it again.")


def read_text(path: Path, most_bytes: int = limits.LABEL_FILE_BYTES) -> str:
    """Read a user's text file, which may be gzipped, and detect its encoding. Raise `InputError` if that fails."""
    import chardet

    data = read_bytes(path, most_bytes)
    if data.startswith(WORKBOOKS):
        raise InputError(f"{path}: is a workbook or an archive, not text. Save the sheet as CSV.")
    data = data.removeprefix(codecs.BOM_UTF8)  # Excel can put this mark before text of another encoding
    found = chardet.detect(data.rstrip(PADDING), include_encodings=ENCODINGS, max_bytes=len(data))
    if found["encoding"] is None:
        raise InputError(f"{path}: is not text. Export it again, as CSV or GeoJSON.")
    try:
        return data.decode(found["encoding"])
    except UnicodeError as error:
        raise InputError(f"{path}: cannot be read as text ({error}). Save it again as UTF-8.") from error


def read_bytes(path: Path, most_bytes: int) -> bytes:
    """Read a user's file, and unpack it if it is gzipped. Raise `InputError` if it is unreadable or too large."""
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
    """A table of text. Its cells are stripped, and each row is as long as `headings`.

    `lines` holds each row's number in the file, and `unit` is the word for such a row in messages.
    """

    path: Path
    headings: list[str]
    rows: list[list[str]]
    lines: list[int]
    separator: str
    unit: str = "line"

    @cached_property
    def normalised_headings(self) -> list[str]:
        """The headings as `normalise_headings` returns them."""
        return normalise_headings(self.headings)

    def find(self, names: Sequence[str]) -> int | None:
        """Return the index of the column with the first of these headings that the table has, or None.

        `names` must be normalised headings. Raise `InputError` if two columns have the heading.
        """
        tidy = self.normalised_headings
        for name in names:
            if tidy.count(name) > 1:
                raise InputError(f"{self.path}: two columns are called {name!r}. Rename one.")
            if name in tidy:
                return tidy.index(name)
        return None

    def number(self, row: int, column: int) -> float | None:
        """Parse a cell as a number. Return NaN for a missing value, and None for text that is not a number.

        A point or a comma may be the decimal mark. Raise `InputError` if it could also be a thousands separator, and
        the rest of the table does not settle which.
        """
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
        """Return an `InputError` that names a cell, quotes its text, and ends with `complaint`."""
        place = f"{self.path}, {self.unit} {self.lines[row]}, column {self.headings[column]!r}"
        return InputError(f"{place}: {self.rows[row][column][:40]!r} {complaint}.")

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The table's decimal mark, judged from the numbers that can be read in only one way; None if unclear.

        It decides how to read a number such as 1,234.
        """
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
    """Read a CSV file as the table below the first row for which `is_header` is true.

    `wanted` describes that row in the error that is raised if there is none.
    """
    return parse_table(path, read_text(path), is_header, wanted, limits.LABEL_FILE_BYTES)  # a cell takes a byte


def parse_table(path: Path, text: str, is_header: Callable[[list[str]], bool], wanted: str, most_cells: int) -> Table:
    """Parse CSV text as the table below its header, and detect the separator. `path` names the file in messages."""
    text = text.replace("\0", "").removesuffix("\x1a")
    try:
        separator = max(
            SEPARATORS, key=lambda mark: _count_regular_rows(list(islice(_records(text, mark, False), 200)))
        )
        records = list(_records(text, separator, True))
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}). Look for a stray quote, or save it again as CSV.") from None
    return table_below_header(path, records, is_header, wanted, separator, most_cells)


def find_header(records: list[Line], is_header: Callable[[list[str]], bool]) -> int | None:
    """Return the index of the first record that is a header, or None if the first `TITLE_ROWS` hold none."""
    return next((i for i, (_, cells) in enumerate(records[:TITLE_ROWS]) if is_header(cells)), None)


def table_below_header(
    path: Path,
    records: list[Line],
    is_header: Callable[[list[str]], bool],
    wanted: str,
    separator: str,
    most_cells: int,
) -> Table:
    """Build a table from the records below the header. Skip repeats of the header, and pad short rows.

    Raise `InputError` if there is no header or no row, if a row is longer than the header, or if there are more than
    `most_cells` cells.
    """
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
    """Yield the line number and the stripped cells of each CSV row. Skip blank rows and Markdown code fences.

    Without `strict`, only the start of the text is read and errors are ignored, which is enough to test a separator.
    """
    # A strict reader refuses an unclosed quote, which would swallow the rows after it. But it also refuses spaces after
    # a closing quote, so remove those.
    text = re.sub(rf'" +(?=[{re.escape(separator)}\r\n]|$)', '"', text if strict else text[:500_000])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for raw in reader:
            cells = [_unescape_formula(cell.strip()) for cell in raw]
            if any(cells) and not cells[0].startswith("```"):
                yield reader.line_num, cells
    except csv.Error:
        if strict:
            raise


def _count_regular_rows(records: list[Line]) -> int:
    """Count the rows that have the most common number of cells. Rows with only one cell are ignored."""
    return max(Counter(len(cells) for _, cells in records if len(cells) > 1).values(), default=0)


def _unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `write_table` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_table(path: Path, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file that is safe to open in a spreadsheet.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` removes.
    """
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file)
        for row in (headings, *rows):
            writer.writerow(f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell for cell in row)
