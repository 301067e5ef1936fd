"""Small files that would grow without bound are refused by a process that has little memory."""

import gzip
import subprocess
import sys
import zipfile

import pytest

from egeria_al.core import limits
from field_files import workbook, zipped

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps to a cap on memory")

SPARE_BYTES = 400 << 20  # beyond what the imports take
READER = f"""
import resource, sys
from pathlib import Path
import psutil, pyogrio
from egeria_al import EgeriaError
from egeria_al.geo.readers import read_records
cap = psutil.Process().memory_info().vms + {SPARE_BYTES}
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    print(len(read_records(Path(sys.argv[1]), [["class"]], "a class").table.rows), "rows")
except EgeriaError as error:
    print(error)
"""
MEGABYTE = 1 << 20
SHEET = "xl/worksheets/sheet1.xml"
LAUGHS = "<!DOCTYPE a [<!ENTITY a0 'ha'>" + "".join(f"<!ENTITY a{n + 1} '{f'&a{n};' * 10}'>" for n in range(10)) + "]>"


def inflating(path, member, size):
    with (
        zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(member, "w") as file,
    ):
        for _ in range(size // MEGABYTE + 1):
            file.write(b" " * MEGABYTE)


def understating(path):
    """The list of members says that the file is small."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open("doc.kml", "w") as file:
            for _ in range(SPARE_BYTES // MEGABYTE + 100):
                file.write(b" " * MEGABYTE)
        archive.getinfo("doc.kml").file_size = 1000


def with_rows(path, rows, prolog=""):
    """A workbook with a header, and this XML below it."""
    with zipfile.ZipFile(workbook(path, June=[("class", "lon", "lat")])) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    zipped(path, parts | {SHEET: prolog + parts[SHEET].replace("</sheetData>", f"{rows}</sheetData>")})


def repeating(path, rows, columns):
    cell = f'<table-cell office:value="1" table:number-columns-repeated="{columns}"/>'
    row = f'<table-row table:number-rows-repeated="{rows}">{cell}</table-row>'
    zipped(path, {"content.xml": f"<d><body><spreadsheet><table>{row}</table></spreadsheet></body></d>"})


def nested(path):
    zipped(path, {"a.csv": "class,lon,lat\nweed,1,2"})
    for _ in range(limits.ARCHIVE_DEPTH):
        zipped(path, {"inner.zip": path.read_bytes()})


def packed_with_bzip2(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", "class,lon,lat\nweed,1,2")


def sparse(path, size, start=b""):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size + 1)


def kml(path, inside, prolog=""):
    path.write_text(f"{prolog}<kml>{inside}</kml>")


def line_of(corners):
    return f"<Placemark><LineString><coordinates>{'1,2 ' * corners}</coordinates></LineString></Placemark>"


FILES = {
    "unpacked.zip": (lambda p: inflating(p, "a.shp", limits.LABEL_FILE_BYTES), "bytes unpacked is over"),
    "text.zip": (lambda p: inflating(p, "a.csv", limits.TEXT_BYTES), "bytes unpacked is over"),
    "lines.zip": (lambda p: zipped(p, {"a.csv": "class,x\n" + "a,1\n" * 20_000_000}), "lines is over"),
    "wide.zip": (lambda p: zipped(p, {"a.csv": "class,x" + "," * 100_000_000}), "cells is over"),
    "ragged.csv": (lambda p: p.write_text("class,x" + ",a" * 9000 + "\na,1" * 100_000), "cells is over"),
    "members.zip": (lambda p: zipped(p, {f"{n}": "" for n in range(limits.ARCHIVE_MEMBERS + 1)}), "members is over"),
    "nested.zip": (nested, "archives within each other is over"),
    "bzip2.zip": (packed_with_bzip2, "not packed with Deflate"),
    "unpacked.kmz": (lambda p: inflating(p, "doc.kml", limits.TEXT_BYTES), "bytes of XML is over"),
    "understated.kmz": (understating, "damaged"),
    "entities.kmz": (lambda p: zipped(p, {"doc.kml": f"{LAUGHS}<kml>&a10;</kml>"}), "XML entity"),
    "unpacked.kml.gz": (lambda p: p.write_bytes(gzip.compress(b" " * MEGABYTE) * 2000), "bytes unpacked is over"),
    "large.kml": (lambda p: sparse(p, limits.TEXT_BYTES), "bytes is over"),
    "entities.kml": (lambda p: kml(p, "&a10;", LAUGHS), "XML entity"),
    "entities.gpx": (lambda p: p.write_text(f"{LAUGHS}<gpx>&a10;</gpx>", "utf-16"), "XML entity"),
    "elements.kml": (lambda p: kml(p, "<Placemark/>" * limits.XML_ELEMENTS), "XML elements is over"),
    "features.kml": (lambda p: kml(p, "<Placemark/>" * (limits.ROWS + 1)), "features is over"),
    "deep.kml": (lambda p: kml(p, "<Folder>" * 100_000 + "</Folder>" * 100_000), "levels of XML is over"),
    "corners.kml": (lambda p: kml(p, line_of(10 * limits.KML_CORNERS)), "corners is over"),
    "unpacked.xlsx": (lambda p: inflating(workbook(p, June=[]), "xl/a.xml", limits.TEXT_BYTES), "XML is over"),
    "entities.xlsx": (lambda p: with_rows(p, "<row><c><v>&a10;</v></c></row>", LAUGHS), "XML entity"),
    "elements.xlsx": (lambda p: with_rows(p, "<row><c><v>1</v></c></row>" * limits.ROWS), "XML elements is over"),
    "rows.xlsx": (lambda p: with_rows(p, '<row r="2000000000"><c><v>1</v></c></row>'), "rows is over"),
    "cells.xlsx": (
        lambda p: with_rows(p, "".join(f'<row r="{n}"><c r="XFD{n}"><v>1</v></c></row>' for n in range(2, 100_000))),
        "cells is over",
    ),
    "rows.ods": (lambda p: repeating(p, 10**9, 1), "rows is over"),
    "cells.ods": (lambda p: repeating(p, 10**6, 10**4), "cells is over"),
    "large.xls": (lambda p: sparse(p, limits.OLD_WORKBOOK_BYTES, b"\xd0\xcf\x11\xe0"), "bytes is over"),
}


def read_under_a_cap(path):
    done = subprocess.run([sys.executable, "-c", READER, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


@pytest.mark.parametrize("name", FILES)
def test_a_file_past_a_limit_is_refused(tmp_path, name):
    make, words = FILES[name]
    make(tmp_path / name)
    said = read_under_a_cap(tmp_path / name)
    (tmp_path / name).unlink()
    assert name in said and words in said


def test_a_stray_cell_in_the_far_corner_of_a_sheet_does_no_harm(tmp_path):
    rows = '<row r="2"><c r="B2"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    with_rows(tmp_path / "a.xlsx", rows)
    assert read_under_a_cap(tmp_path / "a.xlsx") == "1 rows\n"


def test_a_wide_sheet_beside_a_long_one_is_within_the_limit(tmp_path):
    sheets = {"June": [("class", "lon", "lat"), ("weed", 1, 2)], "Log": [(1,)] * 40_000, "Days": [tuple(range(365))]}
    assert read_under_a_cap(workbook(tmp_path / "a.xlsx", **sheets)) == "1 rows\n"
