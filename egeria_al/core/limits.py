"""Sizes beyond which input is refused at once. All lie well above real use."""

import unicodedata

from egeria_al.core.errors import InputError

PIXELS = 200_000_000_000
BANDS = 64
CLASSES = 100
NAME_LENGTH = 80
SMALLEST_TILE, LARGEST_TILE = 4, 1024
TREES = range(2, 101)  # from one for each of a model's two scorers to the whole bag
BLOCK_BYTES = 1 << 30
LABEL_FILE_BYTES = 512 << 20  # also of all that an archive holds, unpacked
TEXT_BYTES = 128 << 20  # of places as CSV, GeoJSON, KML or GPX, and of a workbook's sheets
OLD_WORKBOOK_BYTES = 32 << 20  # .xls, which is read whole
ARCHIVE_MEMBERS = 10_000
ARCHIVE_DEPTH = 2  # a KMZ file or a workbook in a zip file
ROWS = 1 << 20  # as in Excel; also features
CELLS = 10_000_000  # with the empty ones to the left of a filled one
XML_ELEMENTS = 2_000_000
XML_DEPTH = 100
KML_CORNERS = 2_000_000
MODEL_BYTES = 256 << 20
AUDIT_POINTS = 100_000

SPLIT = "Split the file."


def check(subject: object, what: str, found: int, limit: int, fix: str) -> None:
    if found > limit:
        raise InputError(f"{subject}: {found:,} {what} is beyond the limit of {limit:,}. {fix}")


def is_name(text: str) -> bool:
    """Whether text can name a class or a survey: short, on one line, and free of control characters."""
    return 0 < len(text) <= NAME_LENGTH and not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)
