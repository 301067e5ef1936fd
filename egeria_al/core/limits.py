"""Size limits above which input is refused at once. All are well above what real data needs."""

import unicodedata

from egeria_al.core.errors import InputError

PIXELS = 200_000_000_000
BANDS = 64
CLASSES = 100
NAME_LENGTH = 80
SMALLEST_TILE, LARGEST_TILE = 4, 1024
TREES = range(2, 101)  # at least one for each of a model's two scorers, and at most the whole bag
BLOCK_BYTES = 1 << 30
LABEL_FILE_BYTES = 512 << 20  # also the limit for all of an archive's files together, unpacked
TEXT_BYTES = 128 << 20  # for a CSV, GeoJSON, KML or GPX file, and for a workbook's sheets
OLD_WORKBOOK_BYTES = 32 << 20  # for .xls files, which are read whole
ARCHIVE_MEMBERS = 10_000
ARCHIVE_DEPTH = 2  # allows a KMZ file or a workbook inside a zip file
ROWS = 1 << 20  # as in Excel; also the limit for a layer's features
CELLS = 10_000_000  # empty cells count if they are to the left of a filled one
XML_ELEMENTS = 2_000_000
XML_DEPTH = 100
KML_CORNERS = 2_000_000
MODEL_BYTES = 256 << 20
AUDIT_POINTS = 100_000

SPLIT = "Split the file."


def check(subject: object, what: str, found: int, limit: int, fix: str) -> None:
    """Raise `InputError` if `found` is above `limit`.

    The message names `subject`, such as a file, says `what` was counted, and ends with the advice in `fix`.
    """
    if found > limit:
        raise InputError(f"{subject}: {found:,} {what} is over the limit of {limit:,}. {fix}")


def is_name(text: str) -> bool:
    """Tell whether text can name a class or a survey: it must be short, on one line, and free of control characters."""
    return 0 < len(text) <= NAME_LENGTH and not any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text)
