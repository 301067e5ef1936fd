"""Telling one image file from another."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from egeria_al.core.errors import EgeriaError
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_raster

GLANCE_BYTES = 256 << 10


def source_files(path: Path) -> list[Path]:
    """The files that hold an image's pixels: itself, and for a VRT those that it stands for."""
    if path.suffix.lower() != ".vrt":
        return [path]
    try:
        with open_raster(path) as dataset:
            return [path, *(Path(name).resolve() for name in dataset.files[1:] if dataset.driver == "VRT")]
    except EgeriaError:
        return [path]


def fingerprint(path: Path) -> str:
    """Identifies an image by its content, wherever it lies and whatever it is called."""
    whole = hashlib.sha256()
    for source in source_files(path):
        with source.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:32]


def header_hash(path: Path) -> str:
    """Of a file's size and first bytes. It rules most files out quickly, but only a fingerprint rules one in."""
    with path.open("rb") as file:
        return f"{path.stat().st_size}:{hashlib.sha256(file.read(GLANCE_BYTES)).hexdigest()[:16]}"


def size_and_mtime(path: Path) -> str:
    """Changes when an image is written to, and costs nothing to take."""
    return " ".join(f"{status.st_size}:{status.st_mtime_ns}" for status in map(Path.stat, source_files(path)))


def has_content(path: Path, wanted: str) -> bool:
    """Whether a file has this fingerprint. It is read only once for as long as it is not written to."""
    return _remembered_fingerprint(path.absolute(), size_and_mtime(path)) == wanted


@lru_cache(maxsize=4096)
def _remembered_fingerprint(path: Path, state: str) -> str:
    return fingerprint(path)


@dataclass(frozen=True)
class FileVersion:
    """An image file as it was at one time. With a fingerprint, a file that was only touched still matches."""

    path: Path
    size_and_mtime: str
    fingerprint: str | None = None
    parts: tuple["FileVersion", ...] = ()  # the image's further files

    @classmethod
    def of(cls, image: Image, state: str, content: str | None = None) -> "FileVersion":
        parts = tuple(cls(image.path_of(part), part.size_and_mtime, part.fingerprint) for part in image.parts)
        return cls(image.path, state, content, parts)

    def matches(self) -> bool:
        """Raises `OSError` if a file is gone."""
        return self.changed() is None

    def changed(self) -> Path | None:
        """The first of the files that is no longer as it was."""
        return next((file.path for file in (self, *self.parts) if not file.is_same()), None)

    def is_same(self) -> bool:
        """Of this one file."""
        if size_and_mtime(self.path) == self.size_and_mtime:
            return True
        return self.fingerprint is not None and has_content(self.path, self.fingerprint)


def find_overwritten_input(outputs: list[Path], images: list[Path]) -> Path | None:
    """The first output that is one of the images, under any spelling of its name, or a source of one."""
    if not (present := [path for path in outputs if path.exists()]):
        return None
    inputs = {_file_id(source) for image in images for source in source_files(image) if source.exists()}
    return next((path for path in present if _file_id(path) in inputs), None)


def _file_id(path: Path) -> object:
    status = path.stat()
    # Some network drives number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else str(path.resolve()).casefold()
