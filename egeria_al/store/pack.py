"""Packing a project and all the files of its images into one zip file."""

import os
from collections import defaultdict
from contextlib import closing
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from xml.etree import ElementTree
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.files import atomic_write, file_stem
from egeria_al.core.parallel import ProgressCallback, ProgressStep, progress_counter
from egeria_al.imagery.band_values import product_metadata
from egeria_al.imagery.identity import sidecars
from egeria_al.imagery.image import paths_from_names
from egeria_al.imagery.reader import open_raster
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.database import Database
from egeria_al.store.workspace import AUDITED_MODELS, DATABASE, INHERITED_MODEL, MODEL, Workspace

IMAGES = "images"
PIECE_BYTES = 4 << 20


def pack_project(workspace: Workspace, path: Path, progress: ProgressCallback) -> None:
    """Write the zip file. See `Project.pack`."""
    if path.suffix.lower() != ".zip":
        raise ArgumentError(f"{path}: a project is packed as a zip file. End the name in .zip.")
    records = workspace.records()
    for record in records:
        workspace.require_file(record)
        workspace.refuse_altered(record)
    places = _places(records)
    top = PurePosixPath(file_stem(path.stem))
    advance = progress_counter(progress, max(sum(file.stat().st_size for file in places), 1))
    with atomic_write(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        with TemporaryDirectory() as scratch:
            _copy_database(workspace, Path(scratch, DATABASE), places)
            archive.write(Path(scratch, DATABASE), top / DATABASE)
        audited = sorted((workspace.folder / AUDITED_MODELS).glob("*.model"))
        for model in filter(Path.is_file, (workspace.folder / MODEL, workspace.folder / INHERITED_MODEL, *audited)):
            archive.write(model, top / model.relative_to(workspace.folder).as_posix())
        for file, place in places.items():
            _store(archive, file, top / place, advance)
        for record in records:  # in case one was written to meanwhile
            workspace.require_file(record)


def _places(records: list[ImageRecord]) -> dict[Path, PurePosixPath]:
    """Choose each file's place in the project. The files of a survey keep their names and lie as they did."""
    groups: dict[tuple[str, str], list[Path]] = defaultdict(list)
    for record in records:
        for file in _files_of(record):
            groups[record.survey, file.anchor].append(file)
    places: dict[Path, PurePosixPath] = {}
    for number, ((survey, _), files) in enumerate(groups.items(), 1):
        # The shared folder keeps its name, since that can say which satellite took the images.
        above = Path(os.path.commonpath([file.parent for file in files])).parent
        folder = PurePosixPath(IMAGES, f"{number}-{file_stem(survey).rstrip('. ')}")
        places = {file: folder / file.relative_to(above).as_posix() for file in files} | places
    return places


def _files_of(record: ImageRecord) -> list[Path]:
    """List all the files that reading an image needs: its own, their sidecars and sources, and its cloud masks."""
    image = record.image
    masks = paths_from_names(image.path, [name for name, _ in record.options.cloud_files or ()])
    waiting = [*image.files, *filter(Path.is_file, masks)]
    found: dict[Path, None] = {}
    while waiting:
        file = Path(os.path.normpath(waiting.pop(0)))
        if file not in found:
            found[file] = None
            found |= dict.fromkeys([*sidecars(file), *product_metadata(file), *_gdal_files(file)])
            waiting += _vrt_sources(file) if file.suffix.lower() == ".vrt" else []
    return list(found)


def _gdal_files(path: Path) -> list[Path]:
    """List the files beside a file that begin with its name and belong to it: masks, overviews, a Shapefile's parts."""
    names = [f"{path.name}{ending}" for ending in (".msk", ".ovr")]
    names += [path.stem + ending for ending in (".shx", ".dbf", ".cpg") if path.suffix.lower() == ".shp"]
    return list(filter(Path.is_file, map(path.with_name, names)))


def _vrt_sources(path: Path) -> list[Path]:
    """List the sources of a VRT. Raise `InputError` if it names one by a path that another machine would not have."""
    with open_raster(path) as dataset:
        root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
    sources = [*root.iter("SourceFilename"), *root.iter("SourceDataset")]
    if any(source.get("relativeToVRT") != "1" for source in sources):
        raise InputError(
            f"{path}: names a source by its full path, which another machine would not have. Build the VRT again in "
            "the folder of its sources, and add it with `Project.add`."
        )
    return [path.parent / (source.text or "") for source in sources]


def _copy_database(workspace: Workspace, path: Path, places: dict[Path, PurePosixPath]) -> None:
    """Copy the database, with the images' places in the pack instead of their paths on this machine."""
    workspace.database.copy_to(path)
    with closing(Database(path)) as copy:
        moves = []
        for record in workspace.catalog.now.records.values():
            unpacked = PurePosixPath(IMAGES, record.image.path.name)  # a removed image
            moves.append((str(places.get(record.image.path, unpacked)), record.id))
        copy.execute_many("UPDATE images SET path = ?1, relative_path = ?1 WHERE id = ?2", moves)


def _store(archive: ZipFile, file: Path, name: PurePosixPath, advance: ProgressStep) -> None:
    """Add a file without compressing it, since imagery is nearly always compressed already."""
    entry = ZipInfo.from_file(file, name, strict_timestamps=False)
    entry.compress_type = ZIP_STORED
    with file.open("rb") as source, archive.open(entry, "w") as target:
        while piece := source.read(PIECE_BYTES):
            advance(target.write(piece))
