"""The public description of a project's images."""

from dataclasses import dataclass
from pathlib import Path

from egeria_al.imagery.bands import role_of
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.workspace import Workspace


@dataclass(frozen=True)
class ImageInfo:
    """A description of one image in a project, and of how it is read.

    Attributes
    ----------
    path : Path
        Where its file was last seen.
    survey : str
        The survey that it belongs to.
    width, height : int
        Its size in pixels, as displayed.
    bands : tuple of str
        The bands in use, without alpha.
    dtype : str
        The type of its values.
    white_level : float
        The value of full brightness, after any scale and offset.
    pixel_size : float or None
        The size of a pixel in metres, if it is known.
    valid_pixels : int
        The number of pixels that were surveyed.
    remarks : tuple of str
        The guesses that were made about it, each with the option that overrides the guess.
    problem : str or None
        Why its file cannot be used now, and how to fix that. None if the file can be used.
    is_georeferenced : bool
        Whether its position on Earth is known.
    roles : tuple of str
        What each band measures: colour, red edge, near infrared, shortwave infrared, thermal, height or other.
    files : tuple of Path
        All its files, in the order in which `bands=` names them. `path` is the one with the finest pixels.
    """

    path: Path
    survey: str
    width: int
    height: int
    bands: tuple[str, ...]
    dtype: str
    white_level: float
    pixel_size: float | None
    valid_pixels: int
    remarks: tuple[str, ...]
    problem: str | None
    is_georeferenced: bool
    roles: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()


def image_info(workspace: Workspace, record: ImageRecord) -> ImageInfo:
    """Convert an image's record to a public `ImageInfo`."""
    image = record.image
    return ImageInfo(
        path=image.path,
        survey=record.survey,
        width=image.width,
        height=image.height,
        bands=image.bands,
        dtype=image.dtype,
        white_level=image.white,
        pixel_size=image.resolution,
        valid_pixels=record.valid_pixels,
        remarks=image.remarks,
        problem=workspace.problem(record) or workspace.alteration(record),
        is_georeferenced=image.georeference.on_earth,
        roles=tuple(role_of(band).value for band in image.bands),
        files=image.files,
    )
