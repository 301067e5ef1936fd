"""Finding the masks and their table of colours in the folder or the zip file that an annotation tool exports."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import is_zipfile

from egeria_al.core.errors import EgeriaError, InputError
from egeria_al.core.names import name_key
from egeria_al.geo import archives
from egeria_al.geo.tables import read_text
from egeria_al.imagery.discover import SUFFIXES, image_files

# The tables that CVAT and Datumaro write for the formats of Pascal VOC and of CamVid.
TABLES = {
    "labelmap.txt": re.compile(r"(?P<name>[^#:][^:]*):\s*(?P<r>\d+),\s*(?P<g>\d+),\s*(?P<b>\d+)\s*(:.*)?"),
    "label_colors.txt": re.compile(r"(?P<r>\d+)\s+(?P<g>\d+)\s+(?P<b>\d+)\s+(?P<name>.+)"),
}
UNANNOTATED = ("background", "void", "unlabeled", "unlabelled", "ignored")
MASK_FOLDER = re.compile(r"segmentationclass|.*annot(ations?)?|masks?|labels?", re.IGNORECASE)
DEEPEST = 3  # folders between an export's top and its masks


def is_zip_of_masks(path: Path) -> bool:
    """Tell whether a file is a zip of images, without a vector file or a table."""
    if path.suffix.lower() != ".zip" or not (path.is_file() and is_zipfile(path)):
        return False
    with archives.open_archive(path) as archive:
        suffixes = {name.suffix.lower() for name in archives.contents(archive)}
    return bool(suffixes & SUFFIXES) and not any(suffixes.intersection(group) for group in archives.SUFFIX_GROUPS[:2])


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield a temporary folder with the masks and the tables of a zip file, or any other path as it is."""
    if not is_zip_of_masks(path):
        yield path
        return
    with TemporaryDirectory() as scratch, archives.open_archive(path) as archive:
        for name, entry in archives.members(archive).items():
            # A VRT could read any file of this machine.
            if name.name.lower() in TABLES or name.suffix.lower() in SUFFIXES - {".vrt"}:
                archives.unpack_member(archive, entry, Path(scratch, *_safe_parts(name)))
        try:
            yield Path(scratch)
        except EgeriaError as error:
            raise type(error)(str(error).replace(scratch, str(path))) from error


def mask_files(folder: Path) -> list[Path]:
    """List the masks of a folder: its own images, or else those in the subfolders that are named as masks' folders."""
    if own := image_files(folder):
        return own
    inner = [path for depth in range(1, DEEPEST + 1) for path in sorted(folder.glob("*/" * depth)) if path.is_dir()]
    named = [path for path in inner if any(map(MASK_FOLDER.fullmatch, path.relative_to(folder).parts))]
    files = [file for path in named for file in image_files(path)]
    holding = [path for path in inner if image_files(path)] if not files else []
    return image_files(holding[0]) if len(holding) == 1 else files


def with_colour_table(mask: Path, values: dict[str, str], classes: list[str]) -> dict[str, str]:
    """Complete `values` from the table of colours that an export has beside or above a mask.

    `values` may name the table's colours or its labels. What the tool calls background is unlabelled, unless the
    project has such a class.
    """
    folders = mask.absolute().parents[:DEEPEST]
    table = next((file for folder in folders for name in TABLES if (file := folder / name).is_file()), None)
    if table is None or any(key.isdecimal() for key in values):
        return values
    found = {}
    for number, line in enumerate(map(str.strip, read_text(table).splitlines()), 1):
        if match := TABLES[table.name].fullmatch(line):
            label, colour = match["name"].strip(), "#" + "".join(f"{min(int(match[band]), 255):02x}" for band in "rgb")
            is_blank = name_key(label) in UNANNOTATED and name_key(label) not in map(name_key, classes)
            found[colour] = values.get(name_key(label), "skip" if is_blank else label)
        elif line and not line.startswith("#"):
            raise InputError(f"{table}, line {number}: is not a label with its colour. Export the masks again.")
    return found | {key: name for key, name in values.items() if key.startswith("#")}


def _safe_parts(name: PurePosixPath) -> list[str]:
    """Return the parts of a member's name without any that could lead out of a folder."""
    return [part.replace(":", "_") for part in name.parts if part.strip("./")]
