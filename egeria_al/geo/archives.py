"""Reading zip files safely: their sizes are checked before anything in them is unpacked."""

import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.core.names import name_key
from egeria_al.geo.datasets import BINARY, GEODATABASE, GEODATABASE_TABLE, SHAPEFILE
from egeria_al.geo.layers import choose_layer
from egeria_al.geo.workbooks import SUFFIXES as WORKBOOKS

MEMBER_MARK = b"PK\x01\x02"  # begins each entry in the list of members
PIECE_BYTES = 1 << 20
ENCRYPTED = 0x1
SHAPEFILE_PARTS = (SHAPEFILE, ".shx", ".dbf", ".prj", ".cpg")
# The suffixes to look for in an archive, in groups by priority. Vector files come before tables, because a Shapefile
# often comes with a table that describes its fields.
SUFFIX_GROUPS = (
    (*BINARY, ".geojson", ".kml", ".kmz", ".gpx"),
    (".csv", ".tsv", *WORKBOOKS),
    (".json", ".txt", ".zip"),
)
FORMATS = "GeoPackage, GeoJSON, Shapefile, file geodatabase, KML, KMZ, GPX, CSV or Excel"
FEWER = "Zip only the layer that you need."


@contextmanager
def open_archive(path: Path) -> Iterator[ZipFile]:
    """Open a zip file, or raise `InputError` if it is too large, damaged, encrypted or packed by an unsafe method.

    The declared sizes can be trusted, because no member unpacks to more than the size that it declares.
    """
    limits.check(path, "members", _count_members(path), limits.ARCHIVE_MEMBERS, FEWER)
    try:
        with ZipFile(path) as archive:
            entries = archive.infolist()
            limits.check(path, "bytes unpacked", sum(e.file_size for e in entries), limits.LABEL_FILE_BYTES, FEWER)
            if any(entry.flag_bits & ENCRYPTED for entry in entries):
                raise InputError(f"{path}: is locked with a password. Unpack it, and give the file inside.")
            # The other compression methods can use unlimited memory while they unpack.
            if any(entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for entry in entries):
                raise InputError(f"{path}: is not packed with Deflate. Unpack it, and give the file inside.")
            yield archive
    except (BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as error:
        raise InputError(f"{path}: is damaged or cut short ({error}). Copy or export it again.") from error


def _count_members(path: Path) -> int:
    """Count the members of a zip file by searching its bytes for their entries.

    `ZipFile` cannot be used for this, since it builds an object for every member when it opens the file.
    """
    with path.open("rb") as file:
        return sum(piece.count(MEMBER_MARK) for piece in iter(partial(file.read, PIECE_BYTES), b""))


def members(archive: ZipFile) -> dict[PurePosixPath, ZipInfo]:
    """Return an archive's files by name, without empty files and the hidden ones that macOS and Office leave."""
    named = {PurePosixPath(e.filename.replace("\\", "/")): e for e in archive.infolist() if e.file_size}
    return {
        name: entry
        for name, entry in named.items()
        if "__MACOSX" not in name.parts and name.name and not name.name.startswith((".", "~$"))
    }


def contents(archive: ZipFile) -> list[PurePosixPath]:
    """List an archive's files as `members` does, but list a file geodatabase only once, by its folder's name."""
    names = list(members(archive))
    folders = dict.fromkeys(name.parent for name in names if name.suffix.lower() == GEODATABASE_TABLE)
    files = [name for name in names if name.parent not in folders]
    return [*(_as_geodatabase(folder) for folder in folders), *files]


def _as_geodatabase(folder: PurePosixPath) -> PurePosixPath:
    """Return the name of the geodatabase whose files are in `folder`.

    If they were zipped without their .gdb folder, the name is a made-up one.
    """
    return folder if folder.suffix.lower() == GEODATABASE else folder / f"layers{GEODATABASE}"


@contextmanager
def unpack_to_temporary(archive: ZipFile, wanted: PurePosixPath) -> Iterator[Path]:
    """Unpack one item of `contents`, with the files that belong to it, into a temporary folder. Yield its path."""
    suffix = wanted.suffix.lower()
    with TemporaryDirectory() as scratch:
        target = Path(scratch, f"member{suffix}")
        for name, entry in members(archive).items():
            has_same_stem = str(name.with_suffix("")).casefold() == str(wanted.with_suffix("")).casefold()
            if name == wanted or (suffix == SHAPEFILE and has_same_stem and name.suffix.lower() in SHAPEFILE_PARTS):
                unpack_member(archive, entry, target.with_suffix(name.suffix.lower()))
            # on Windows, a name such as C:x would lead out of the folder
            elif _as_geodatabase(name.parent) == wanted and ":" not in name.name:
                unpack_member(archive, entry, target / name.name)
        yield target


def unpack_member(archive: ZipFile, entry: ZipInfo, target: Path) -> None:
    """Unpack one member of an archive to the path `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(entry) as packed, target.open("wb") as file:
        shutil.copyfileobj(packed, file, PIECE_BYTES)


def choose_member(path: Path, contents: list[PurePosixPath], layer: str | None) -> tuple[PurePosixPath, str | None]:
    """Choose the file to read from an archive. Return it and the name of the layer to read in it, or None.

    `layer` may name a file, a layer in the only likely file, or both as "file/layer". Raise `InputError` if the archive
    holds no readable file, or if the choice is not clear.
    """
    groups = [[name for name in contents if name.suffix.lower() in suffixes] for suffixes in SUFFIX_GROUPS]
    readable = [name for group in groups for name in group]
    if not readable:
        raise InputError(f"{path}: holds no {FORMATS} file. Zip one of those.")
    likely = next(filter(None, groups))
    if layer is not None:
        for group in (likely, readable):
            if len(named := [name for name in group if name_key(layer) in _spellings(name)]) == 1:
                # A GeoPackage is often named after one of its layers.
                is_layer = len(likely) == 1 and named == likely and name_key(layer) == name_key(named[0].stem)
                return named[0], layer if is_layer and named[0].suffix.lower() in BINARY else None
        file, _, inner = layer.rpartition("/")
        if len(named := [name for name in readable if name_key(file) in _spellings(name)]) == 1:
            return named[0], inner
    if len(likely) == 1 and (layer is None or likely[0].suffix.lower() != SHAPEFILE):
        return likely[0], layer
    stems = [name.stem for name in likely]
    names = stems if len(set(map(name_key, stems))) == len(stems) else list(map(str, likely))
    return likely[names.index(choose_layer(path, names, layer))], None


def _spellings(name: PurePosixPath) -> set[str]:
    """Return the keys of the names by which a user may mean a member: with or without its folder and its suffix."""
    return {name_key(str(spelling)) for spelling in (name, name.with_suffix(""), name.name, name.stem)}
