"""Finding images again, by their content, after they or the project have moved."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from egeria_al.core.errors import EgeriaError, InputError, ProjectError
from egeria_al.imagery.discover import image_files, is_image_name
from egeria_al.imagery.identity import has_content, header_hash, size_and_mtime
from egeria_al.imagery.image import ExtraFile, Image, relative_name
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import DATABASE, Workspace


def open_workspace(folder: Path, read_only: bool) -> Workspace:
    if not (folder / DATABASE).is_file():
        raise ProjectError(f"{folder}: is not a project. Start one with `Project.create`.")
    workspace = Workspace(folder.resolve(), read_only)
    for record in workspace.records():
        _check_spelling(record.image.path)
    _settle(workspace)
    return workspace


def _check_spelling(path: Path) -> None:
    try:
        os.fsencode(path)
    except UnicodeError:
        raise InputError(
            f"{path}: this locale has no way to write the letters of that name. Set PYTHONUTF8=1, and try again."
        ) from None


def find_project(start: Path) -> Path | None:
    """The project's folder at or above a place."""
    return next((place for place in (start, *start.parents) if (place / DATABASE).is_file()), None)


def _settle(workspace: Workspace) -> None:
    """Follow a moved project and renamed files, and warn of what stays lost."""
    astray = [record for record in workspace.records() if not _is_in_place(workspace, record)]
    expected = [path for record in astray for path in (_beside(workspace, record), record.image.path)]
    folders = dict.fromkeys(path.parent for path in expected if path.parent.is_dir())
    with suppress(EgeriaError, OSError):  # a read-only project still opens
        neighbours = [path for folder in folders for path in image_files(folder)]
        _adopt(workspace, astray, [*filter(Path.is_file, expected), *neighbours])
        if any(_is_left_behind(workspace, record) for record in workspace.records()):
            workspace.catalog.renew_relative_paths()
    for record in astray:
        if problem := workspace.problem(workspace.record(record.id)):
            workspace.warn_once(problem)


def _beside(workspace: Workspace, record: ImageRecord) -> Path:
    """Where the image would be if it had moved along with the project."""
    return Path(os.path.normpath(workspace.folder / record.relative_path))


def _is_in_place(workspace: Workspace, record: ImageRecord) -> bool:
    beside = _beside(workspace, record)
    if beside != record.image.path and beside.exists():
        return False
    try:
        return all(size_and_mtime(file.path) == file.size_and_mtime for file in (record.file, *record.file.parts))
    except OSError:
        return False


def _is_left_behind(workspace: Workspace, record: ImageRecord) -> bool:
    return record.relative_path != workspace.catalog.relative_path(record.image.path) and record.image.path.exists()


def relink(workspace: Workspace, places: Iterable[Path]) -> list[Path]:
    """Search files and whole folder trees for the images that are lost. Returns where some were found."""
    lost = [record for record in workspace.records() if workspace.problem(record)]
    return _adopt(workspace, lost, [path for place in places for path in _files_below(place)])


def _files_below(place: Path) -> Iterator[Path]:
    if not place.exists():
        raise InputError(f"{place}: no such file or folder. Check the name and that its drive is connected.")
    if place.is_file():
        yield place.absolute()
    for folder, _, names in os.walk(place.absolute()):
        yield from (Path(folder, name) for name in sorted(names) if is_image_name(Path(folder, name)))


def _adopt(workspace: Workspace, records: list[ImageRecord], candidates: list[Path]) -> list[Path]:
    look_at = cache(header_hash)
    moves = []
    for record in records:
        for path in [*candidates, *([record.image.path] if record.image.parts else [])]:
            with suppress(OSError):
                if look_at(path) == record.header_hash and has_content(path, record.fingerprint):
                    found = replace(record.image, path=Path(os.path.normpath(path)))
                    moves.append((record, found.path, tuple(_part(found, part, candidates) for part in found.parts)))
                    break
    if moves:
        with workspace.catalog.changing():
            for move in moves:
                workspace.move(*move)
    return [path for record, path, _ in moves if workspace.problem(workspace.record(record.id)) is None]


def _part(image: Image, part: ExtraFile, candidates: list[Path]) -> ExtraFile:
    """Where one of an image's further files is now. As it was, if it is not found."""
    size = part.size_and_mtime.partition(":")[0]
    for path in (image.path_of(part), *candidates):
        with suppress(OSError):
            if size_and_mtime(path).partition(":")[0] == size and has_content(path, part.fingerprint or ""):
                return replace(part, name=relative_name(path, image.path), size_and_mtime=size_and_mtime(path))
    return part
