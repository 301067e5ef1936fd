"""Opening a project, and finding its images again by their content after they or the project have moved."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from egeria_al.core.errors import EgeriaError, InputError, ProjectError
from egeria_al.core.files import missing_file
from egeria_al.imagery.identity import has_content, header_hash, size_and_mtime
from egeria_al.imagery.image import ExtraFile, Image, relative_name
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import DATABASE, Workspace


def open_workspace(folder: Path, read_only: bool) -> Workspace:
    """Open the project in a folder, and relink the images that were renamed or that moved with it."""
    if not (folder / DATABASE).is_file():
        raise ProjectError(f"{folder}: is not a project. Start one with `Project.create`.")
    workspace = Workspace(folder.resolve(), read_only)
    for record in workspace.records():
        _check_path_encoding(record.image.path)
    _follow_moved_images(workspace)
    return workspace


def find_project(start: Path) -> Path | None:
    """Return the nearest project folder at or above `start`, or None if there is none."""
    return next((place for place in (start, *start.parents) if (place / DATABASE).is_file()), None)


def relink(workspace: Workspace, places: Iterable[Path]) -> list[Path]:
    """Search files and whole folder trees for the lost images. Return the new paths of those that were found."""
    lost = [record for record in workspace.records() if workspace.problem(record)]
    return _relink_by_content(workspace, lost, [path for place in places for path in _files_below(place)])


def _check_path_encoding(path: Path) -> None:
    """Raise if the file system encoding of this locale cannot represent a path."""
    try:
        os.fsencode(path)
    except UnicodeError:
        raise InputError(
            f"{path}: this locale has no way to write the letters of that name. Set PYTHONUTF8=1, and try again."
        ) from None


def _follow_moved_images(workspace: Workspace) -> None:
    """Relink the images that moved with the project or were renamed in their folder. Warn about those still lost."""
    from egeria_al.imagery.discover import image_files

    displaced = [record for record in workspace.records() if not _is_in_place(workspace, record)]
    expected = [path for record in displaced for path in (_path_from_project(workspace, record), record.image.path)]
    folders = dict.fromkeys(path.parent for path in expected if path.parent.is_dir())
    with suppress(EgeriaError, OSError):  # a read-only project still opens
        neighbours = [path for folder in folders for path in image_files(folder)]
        _relink_by_content(workspace, displaced, [*filter(Path.is_file, expected), *neighbours])
        if any(_has_outdated_relative_path(workspace, record) for record in workspace.records()):
            workspace.catalog.renew_relative_paths()
    for record in displaced:
        if problem := workspace.problem(workspace.record(record.id)):
            workspace.warn_once(problem)


def _path_from_project(workspace: Workspace, record: ImageRecord) -> Path:
    """Return the path that an image would have if it had moved along with the project."""
    return Path(os.path.normpath(workspace.folder / record.relative_path))


def _is_in_place(workspace: Workspace, record: ImageRecord) -> bool:
    """Tell whether an image's files are at their recorded paths, with the same size and modification time.

    The answer is False if the project has moved and a file exists at the image's relative path, because that file is
    preferred.
    """
    from_project = _path_from_project(workspace, record)
    if from_project != record.image.path and from_project.exists():
        return False
    try:
        return all(size_and_mtime(file.path) == file.size_and_mtime for file in (record.file, *record.file.parts))
    except OSError:
        return False


def _has_outdated_relative_path(workspace: Workspace, record: ImageRecord) -> bool:
    """Tell whether the project has moved while the image stayed, so that the stored relative path is wrong."""
    return record.relative_path != workspace.catalog.relative_path(record.image.path) and record.image.path.exists()


def _files_below(place: Path) -> Iterator[Path]:
    """Yield `place` itself if it is a file, or else every image file in the folder tree below it."""
    from egeria_al.imagery.discover import is_image_name

    if not place.exists():
        raise missing_file(place, "file or folder")
    if place.is_file():
        yield place.absolute()
    for folder, _, names in os.walk(place.absolute()):
        yield from (Path(folder, name) for name in sorted(names) if is_image_name(Path(folder, name)))


def _relink_by_content(workspace: Workspace, records: list[ImageRecord], candidates: list[Path]) -> list[Path]:
    """Relink each image to the first candidate file that has its content.

    Return the new paths of the images that can now be used.
    """
    cached_header_hash = cache(header_hash)
    moves = []
    for record in records:
        for path in [*candidates, *([record.image.path] if record.image.parts else [])]:
            with suppress(OSError):
                if cached_header_hash(path) == record.header_hash and has_content(path, record.fingerprint):
                    found = replace(record.image, path=Path(os.path.normpath(path)))
                    moves.append(
                        (record, found.path, tuple(_find_extra_file(found, part, candidates) for part in found.parts))
                    )
                    break
    if moves:
        with workspace.catalog.changing():
            for move in moves:
                workspace.move(*move)
    return [path for record, path, _ in moves if workspace.problem(workspace.record(record.id)) is None]


def _find_extra_file(image: Image, part: ExtraFile, candidates: list[Path]) -> ExtraFile:
    """Find one of an image's extra files by its content, and return its updated record, or the old one if not found."""
    size = part.size_and_mtime.partition(":")[0]
    for path in (image.path_of(part), *candidates):
        with suppress(OSError):
            if size_and_mtime(path).partition(":")[0] == size and has_content(path, part.fingerprint or ""):
                return replace(part, name=relative_name(path, image.path), size_and_mtime=size_and_mtime(path))
    return part
