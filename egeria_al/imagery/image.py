"""The description of an image that says how to read it: its files, bands, values, fill and georeferencing."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.band_values import Encoding
from egeria_al.imagery.bands import FALSE_COLOUR, PICTURE_BANDS, TRUE_COLOUR, Range, count_light
from egeria_al.imagery.clouds import Clouds
from egeria_al.imagery.collar import Collar

# An image this small is mapped in memory, in under a second.
SMALL_PIXELS = 32_000_000


@dataclass(frozen=True)
class ExtraFile:
    """A further file of an image, which holds bands or its surface model. It is resampled to the image's grid."""

    name: str  # relative to the folder of the image's main file, so that the two can be moved together
    place: int  # its index among all the image's files, in the order in which `bands=` names them
    georeference: Georeference
    alpha: int | None
    has_mask: bool
    size_and_mtime: str
    fingerprint: str | None = None  # computed only for the images of a project

    @property
    def reading(self) -> list[Any]:
        """The values that decide what is read from this file, for use in stored hashes."""
        return [self.fingerprint or self.size_and_mtime, self.georeference.to_json(), self.alpha, self.has_mask]

    def to_json(self) -> dict[str, Any]:
        stored = vars(self) | {"georeference": self.georeference.to_json()}
        return {"stamp" if name == "size_and_mtime" else name: value for name, value in stored.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ExtraFile":
        fields: dict[str, Any] = stored | {"georeference": Georeference.from_json(stored["georeference"])}
        return cls(size_and_mtime=fields.pop("stamp"), **fields)


@dataclass(frozen=True)
class Image:
    """Everything that is needed to read an image in the same way each time.

    The width and height are those after any EXIF rotation. An image with several files takes its path and its grid from
    its main file, the one with the finest pixels.
    """

    path: Path
    width: int
    height: int
    dtype: str
    bands: tuple[str, ...]
    indexes: tuple[int, ...]  # each band's number in its file
    alpha: int | None
    has_mask: bool
    has_palette: bool
    nodata: float | None  # a pixel is missing if all bands of light have this value
    drops_fill: bool  # whether values such as -9999 mean "no data" though the file does not say so
    white: float  # the true value of full brightness
    orientation: int  # as in EXIF
    striped: bool
    sequential: bool  # whether reaching a row means decoding all rows above it
    georeference: Georeference
    collars: tuple[Collar, ...] = ()
    remarks: tuple[str, ...] = ()
    # one for each band; empty if all bands are light and are read as they are stored
    encodings: tuple[Encoding, ...] = ()
    parts: tuple[ExtraFile, ...] = ()
    by_role: bool = False  # whether the bands that are not light are treated differently from those that are
    clouds: Clouds | None = None
    # These are found during inspection, for use with a project's first images. They are not stored.
    # The usual range of each band of unknown meaning, in true values.
    ranges: tuple[Range, ...] = field(default=(), compare=False)
    own_bands: str = field(default="", compare=False)  # see `ReadOptions.bands_for`
    own_units: str = field(default="", compare=False)
    # The colours of fill, each with its white level, of which only a sample was searched for holes.
    unsearched: tuple[tuple[str, float], ...] = field(default=(), compare=False)

    @property
    def bounds(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def is_small(self) -> bool:
        """Whether the image is small enough to be mapped in memory."""
        return self.pixels <= SMALL_PIXELS

    @property
    def resolution(self) -> float | None:
        """The pixel size in metres, or None if it is unknown."""
        return self.georeference.resolution(self.width, self.height)

    @property
    def light(self) -> int:
        """The number of bands that are treated as reflected light. They come first, and share the white level."""
        return count_light(self.bands) if self.by_role else len(self.bands)

    @property
    def value_type(self) -> str:
        """The data type of the bands of light, after any scale and offset."""
        return "float32" if any(encoding.is_scaled for encoding in self.encodings[: self.light]) else self.dtype

    @property
    def is_linear(self) -> bool:
        """Whether the values are taken to be linear in light, which is so unless they are 8-bit.

        Linear values look too dark if they are displayed as they are.
        """
        return self.value_type != "uint8"

    @property
    def shown(self) -> list[int]:
        """The indices of the bands to display as red, green and blue.

        Without a blue band, near infrared is shown as red, in the usual false colour.
        """
        for wanted in (TRUE_COLOUR, FALSE_COLOUR):
            if set(wanted) <= set(self.bands[:PICTURE_BANDS]):
                return [self.bands.index(band) for band in wanted]
        return list(range(min(self.light, PICTURE_BANDS)))

    def path_of(self, part: ExtraFile) -> Path:
        """Return the path of one of the image's further files."""
        return paths_from_names(self.path, [part.name])[0]

    @property
    def files(self) -> tuple[Path, ...]:
        """The paths of all the image's files, in the order in which `bands=` names them."""
        return paths_from_names(self.path, self.file_names)

    @property
    def file_names(self) -> tuple[str, ...]:
        """The paths of `files` relative to the main file's folder, with an empty string for the main file.

        The tuple is empty for an image that has only one file.
        """
        names = {part.place: part.name for part in self.parts}
        return tuple(names.get(place, "") for place in range(len(names) + 1)) if names else ()

    def with_bands(self, bands: Sequence[str]) -> "Image":
        """Return the image with only these bands, in this order. An image with a palette is returned unchanged."""
        if self.has_palette:
            return self
        places = [self.bands.index(band) for band in bands]
        encodings = tuple(self.encodings[place] for place in places) if self.encodings else ()
        by_role = self.by_role and count_light(bands) < len(bands)
        return replace(
            self,
            bands=tuple(bands),
            indexes=tuple(self.indexes[place] for place in places),
            encodings=encodings if by_role or self.parts or set(encodings) != {Encoding()} else (),
            by_role=by_role,
        )

    @property
    def reading(self) -> dict[str, Any]:
        """Everything that decides which values are read and which pixels are valid. Stored hashes depend on it."""
        reading = self._common_fields() | {"collars": tuple(collar.to_json() for collar in self.collars)}
        reading |= {"clouds": self.clouds.identity} if self.clouds else {}
        return reading | ({"parts": [part.reading for part in self.parts]} if self.parts else {})

    def to_json(self) -> dict[str, Any]:
        """Return the image's stored form. It leaves out the path, which may change."""
        stored = self._common_fields() | {
            "ground": self.georeference.to_json(),
            "collars": self.reading["collars"],
            "remarks": self.remarks,
        }
        stored |= {"clouds": self.clouds.blocks} if self.clouds else {}
        return stored | ({"parts": [part.to_json() for part in self.parts]} if self.parts else {})

    def _common_fields(self) -> dict[str, Any]:
        """Return the fields that `reading` and `to_json` share.

        For an image without encodings, these are exactly the fields of format 1.
        """
        layout: dict[str, Any] = {
            "width": self.width,
            "height": self.height,
            "dtype": self.dtype,
            "bands": self.bands,
            "indexes": self.indexes,
            "alpha": self.alpha,
            "has_mask": self.has_mask,
            "has_palette": self.has_palette,
            "nodata": self.nodata,
            "drops_fill": self.drops_fill,
            "white": self.white,
            "orientation": self.orientation,
            "striped": self.striped,
            "sequential": self.sequential,
        }
        if self.encodings:
            layout |= {"encodings": [encoding.to_json() for encoding in self.encodings], "by_role": self.by_role}
        return layout

    @classmethod
    def from_json(cls, path: Path, stored: dict[str, Any]) -> "Image":
        fields: dict[str, Any] = stored | {name: tuple(stored[name]) for name in ("bands", "indexes", "remarks")}
        fields["collars"] = tuple(Collar(**collar) for collar in stored["collars"])
        fields["georeference"] = Georeference.from_json(fields.pop("ground"))
        fields["encodings"] = tuple(map(Encoding.from_json, stored.get("encodings", ())))
        fields["parts"] = tuple(map(ExtraFile.from_json, stored.get("parts", ())))
        fields["clouds"] = Clouds.from_json(stored["clouds"]) if "clouds" in stored else None
        return cls(path, **fields)


def paths_from_names(path: Path, names: Sequence[str]) -> tuple[Path, ...]:
    """Convert `Image.file_names` back to paths, given the path of the image's main file."""
    return tuple(Path(os.path.normpath(path.parent / name)) if name else path for name in names or [""])


def relative_name(file: Path, own: Path) -> str:
    """Return a file's path relative to the folder of the main file `own`, or its absolute path if there is none."""
    try:
        return Path(os.path.relpath(file, own.parent)).as_posix()
    except ValueError:  # the two are on different Windows drives
        return str(file.absolute())
