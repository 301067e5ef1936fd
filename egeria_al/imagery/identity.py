"""Identifying image files by their content, and detecting when they have changed."""

import hashlib
import os
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from egeria_al.core.errors import EgeriaError
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_raster

HEADER_BYTES = 256 << 10
SIDECAR_SUFFIXES = (".wld", ".prj", ".tab", ".hdr", ".aux")


def source_files(path: Path) -> list[Path]:
    """List the files that hold an image's pixels: the file itself and, for a VRT, its sources."""
    if path.suffix.lower() != ".vrt":
        return [path]
    try:
        with open_raster(path) as dataset:
            return [path, *(Path(name).resolve() for name in dataset.files[1:] if dataset.driver == "VRT")]
    except EgeriaError:
        return [path]


def fingerprint(path: Path) -> str:
    """Return a hash of an image's whole content, which identifies it whatever its name and folder are."""
    whole = hashlib.sha256()
    for source in source_files(path):
        with source.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


def header_hash(path: Path) -> str:
    """Return a file's size with a hash of its first bytes.

    This quickly shows that most files differ, but only `fingerprint` shows that two are the same.
    """
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.sha256(file.read(HEADER_BYTES)).hexdigest()[:16]}"


def size_and_mtime(path: Path) -> str:
    """Return the size and modification time of an image's source files, as text.

    It changes when the image is written to, and is very quick to get.
    """
    return " ".join(f"{status.st_size}:{status.st_mtime_ns}" for status in map(Path.stat, source_files(path)))


def sidecars(path: Path) -> list[Path]:
    """List the files beside an image from which its georeferencing can come."""
    base, suffix = os.path.splitext(path)  # noqa: PTH122 - plain text is several times as fast, for many frames
    endings = [suffix + "w", suffix[:2] + suffix[-1:] + "w", *SIDECAR_SUFFIXES]
    names = [f"{path}{ending}" for ending in (".aux.xml", ".prj", ".hdr")]
    for ending in endings:  # where case does not matter, both spellings are one file
        names += [base + ending.lower() if os.access(base + ending.lower(), os.F_OK) else base + ending.upper()]
    return [Path(name) for name in dict.fromkeys(names) if os.access(name, os.F_OK)]


def has_content(path: Path, wanted: str) -> bool:
    """Tell whether a file has the fingerprint `wanted`. The file is hashed again only if it has been written to."""
    return _cached_fingerprint(path.absolute(), size_and_mtime(path)) == wanted


@lru_cache(maxsize=4096)
def _cached_fingerprint(path: Path, state: str) -> str:
    """Return a file's fingerprint, cached by its path and by `state`, its size and modification time."""
    return fingerprint(path)


@dataclass(frozen=True)
class FileVersion:
    """The state of an image's files at one time, for detecting later changes.

    With a fingerprint, a file still matches if only its modification time has changed.
    """

    path: Path
    size_and_mtime: str
    fingerprint: str | None = None
    parts: tuple["FileVersion", ...] = ()  # the image's further files

    @classmethod
    def of(cls, image: Image, state: str, content: str | None = None) -> "FileVersion":
        """Build the version of an image. `state` is its main file's `size_and_mtime`, and `content` its fingerprint."""
        parts = tuple(cls(image.path_of(part), part.size_and_mtime, part.fingerprint) for part in image.parts)
        return cls(image.path, state, content, parts)

    def matches(self) -> bool:
        """Tell whether all the image's files are unchanged. Raise `OSError` if one is gone."""
        return self.changed() is None

    def changed(self) -> Path | None:
        """Return the path of the first of the image's files that has changed, or None if none has."""
        return next((file.path for file in (self, *self.parts) if not file.is_same()), None)

    def is_same(self) -> bool:
        """Tell whether this one file is unchanged. The image's further files are not checked."""
        if size_and_mtime(self.path) == self.size_and_mtime:
            return True
        return self.fingerprint is not None and has_content(self.path, self.fingerprint)


def find_overwritten_input(outputs: list[Path], images: list[Path]) -> Path | None:
    """Return the first output path that is one of the images or a source of one, or None.

    A file is recognised under any spelling of its path.
    """
    if not (present := [path for path in outputs if path.exists()]):
        return None
    inputs = {_file_id(source) for image in images for source in source_files(image) if source.exists()}
    return next((path for path in present if _file_id(path) in inputs), None)


def _file_id(path: Path) -> object:
    """Return a value that is equal for all paths that lead to the same file."""
    status = path.stat()
    # Some network drives have no inode numbers.
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.resolve()).casefold()
