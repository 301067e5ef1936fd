"""Reading a sheet of an Excel or LibreOffice workbook as the same table that its CSV export would give."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.geo.kml_gpx import check_members, parse_markup
from egeria_al.geo.layers import choose_layer
from egeria_al.geo.tables import Line, Table, find_header, table_below_header

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
EXCEL_PART, ODS_PART = "[Content_Types].xml", "content.xml"
MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".emf", ".wmf", ".tif", ".tiff", ".bin")
SMALLER = "Copy the table into a new workbook, or save it as CSV."
# Matches the reference of a row or a cell in Excel's XML. The groups are: all the text before the row number, the
# column's letters, the row number, and "/" if the element is empty.
REFERENCE = re.compile(rb"""(<(?:\w+:)?(?:c|row)\s(?:[^<>]*?\s)?r=["']([A-Z]*))(\d+)(?=["'][^<>]*?(/?)>)""")
UNNUMBERED_ROW = re.compile(rb"<(?:\w+:)?row(?![^<>]*\sr=)[\s>]")


def is_workbook(archive: ZipFile) -> bool:
    """Tell whether a zip file is an Excel or LibreOffice workbook."""
    return bool({EXCEL_PART, ODS_PART} & set(archive.namelist()))


def read_workbook(
    path: Path, archive: ZipFile | None, layer: str | None, is_header: Callable[[list[str]], bool], wanted: str
) -> Table:
    """Read the table on the sheet that `layer` names, or else on the only sheet with a header and rows below it.

    `archive` is the opened file, or None for Excel's old .xls format. `is_header` recognises the header, and `wanted`
    describes it in messages.
    """
    try:
        lines = _read_sheets(path, archive, layer)
    except BaseException as error:
        # A panic in calamine's Rust code arrives as an exception whose class cannot be imported.
        if (
            not isinstance(error, CalamineError | ValueError | OverflowError)
            and type(error).__name__ != "PanicException"
        ):
            raise
        raise InputError(
            f"{path}: not a readable workbook; it may be damaged or locked with a password. "
            "Save it again as .xlsx or CSV."
        ) from error
    # A sheet with an empty form may have the header too, so require rows below it.
    tables = [name for name, own in lines.items() if find_header(own, is_header) not in (None, len(own) - 1)]
    chosen = lines[choose_layer(path, tables, None)] if tables else max(lines.values(), key=len, default=[])
    if (start := find_header(chosen, is_header)) is not None:
        width = len(chosen[start][1])  # cells to the right of the header are only remarks
        chosen = [(number, cells[:width]) for number, cells in chosen if any(cells[:width])]
    table = table_below_header(path, chosen, is_header, wanted, "", limits.CELLS)
    return replace(table, unit="row")


def _read_sheets(path: Path, archive: ZipFile | None, layer: str | None) -> dict[str, list[Line]]:
    """Read the named sheet, or else all that are not hidden, as lines of text.

    calamine holds every cell between a sheet's corners in memory, so the size is checked before it sees the file.
    """
    row_numbers: list[int] = []
    if archive is None:
        limits.check(path, "bytes", path.stat().st_size, limits.OLD_WORKBOOK_BYTES, SMALLER)
    elif ODS_PART in archive.namelist():
        _check_ods(path, archive)
    with TemporaryFile() if archive and ODS_PART not in archive.namelist() else path.open("rb") as file:
        if archive and ODS_PART not in archive.namelist():
            row_numbers = _copy_without_gaps(path, archive, file)
        book = CalamineWorkbook.from_filelike(file)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = [sheet.name for sheet in sheets]
        shown = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        wanted = shown or names if layer is None else [choose_layer(path, names, layer)]
        return _as_text(path, (book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted), row_numbers)


def _as_text(path: Path, sheets: Iterable[CalamineSheet], row_numbers: list[int]) -> dict[str, list[Line]]:
    """Convert the non-empty rows of each sheet to text, and return them by the sheet's name.

    `row_numbers` holds the original numbers of the rows, if they were renumbered.
    """
    lines: dict[str, list[Line]] = {}
    cells = letters = 0
    for sheet in sheets:
        lines[sheet.name] = []
        cells += sheet.height * sheet.width
        limits.check(path, "or more cells", cells, limits.CELLS, SMALLER)
        rows: Iterable[Any] = sheet.iter_rows(preserve_errors=True) if sheet.height else ()
        for place, values in enumerate(rows):
            texts = [cell_text(value) if value != "" else "" for value in values]
            letters += sum(map(len, texts))  # many cells can share one long text
            limits.check(path, "or more letters", letters, limits.TEXT_BYTES, SMALLER)
            while texts and not texts[-1]:
                texts.pop()
            if texts:
                lines[sheet.name].append((row_numbers[place] if place < len(row_numbers) else place + 1, texts))
    return lines


def _copy_without_gaps(path: Path, archive: ZipFile, target: IO[bytes]) -> list[int]:
    """Copy an Excel workbook to `target` with its rows renumbered without gaps. Return their original numbers.

    A stray value far below the table then costs one row of memory, and not a million.
    """
    entries = [entry for entry in archive.infolist() if not entry.filename.lower().endswith(MEDIA)]
    check_members(path, archive, entries)
    used: set[int] = set()
    extents = []  # for each sheet: its last filled column and row
    for entry in entries:
        xml = archive.read(entry)
        references = [match.groups()[1:] for match in REFERENCE.finditer(xml)]
        used |= {int(number) for _, number, _ in references}
        limits.check(path, "or more rows", max(used, default=0), limits.ROWS, SMALLER)
        if unnumbered := len(UNNUMBERED_ROW.findall(xml)):  # such a row follows the one before it, so keep the gaps
            used |= set(range(1, max(used, default=0) + unnumbered + 1))
        filled = [(column, number) for column, number, is_empty in references if column and not is_empty]
        width = max(map(_column_number, {column for column, _ in filled}), default=0)
        extents += [(width, max(int(number) for _, number in filled))] if filled else []
    places = {number: place for place, number in enumerate(sorted(used), 1)}
    for width, last_row in extents:
        limits.check(path, "cells", width * places[last_row], limits.CELLS, SMALLER)
    with ZipFile(target, "w") as copy:
        for entry in entries:
            copy.writestr(
                entry.filename,
                REFERENCE.sub(lambda match: b"%s%d" % (match[1], places[int(match[3])]), archive.read(entry)),
            )
    target.seek(0)
    return sorted(used)


def _column_number(letters: bytes) -> int:
    """Convert a column's letters to its number, so that A is 1 and AA is 27."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _check_ods(path: Path, archive: ZipFile) -> None:
    """Raise `InputError` if the sheets of a LibreOffice workbook span too many rows or cells.

    The file's size does not show this, because repeated cells and rows are stored once, with a count.
    """
    (opener,) = check_members(path, archive, [archive.getinfo(ODS_PART)])
    spanned = 0
    for table in parse_markup(path, opener).iter("table"):
        rows = height = width = 0
        for row in table.iter("table-row"):
            rows += int(row.get("table:number-rows-repeated", "1"))
            ends = accumulate(int(cell.get("table:number-columns-repeated", "1")) for cell in row)
            if filled := [end for end, cell in zip(ends, row, strict=True) if len(cell) or cell.get("office:value")]:
                height, width = rows, max(width, filled[-1])
        spanned += height * width
        limits.check(path, "rows", height, limits.ROWS, SMALLER)
        limits.check(path, "cells", spanned, limits.CELLS, SMALLER)


def cell_text(value: object) -> str:
    """Convert a cell's value to text that the table's parsers of numbers and angles read correctly."""
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, float):
        text = repr(value).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text  # 1.125 could be read as 1125, but 1.1250 cannot
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    if isinstance(value, timedelta):  # a spreadsheet takes an angle such as 38:02:13.5 for a duration
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        return f"{'-' * (value < timedelta())}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(value).strip()
