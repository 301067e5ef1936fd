"""What an image was taken to be."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import Georeference
from egeria_al.imagery.band_values import Encoding
from egeria_al.imagery.bands import FALSE_COLOUR, PICTURE_BANDS, TRUE_COLOUR, Range, count_light
from egeria_al.imagery.collar import Collar

# An image this small is mapped in memory, in under a second.
SMALL_PIXELS = 32_000_000


@dataclass(frozen=True)
class ExtraFile:
    """A further file of an image: a band, or its surface model. It is read onto the image's grid."""

    name: str  # from the folder of the image's own file, so that the two can move together
    place: int  # among all the image's files, in the order that `bands=` names them
    georeference: Georeference
    alpha: int | None
    has_mask: bool
    size_and_mtime: str
    fingerprint: str | None = None  # taken only for a project

    @property
    def reading(self) -> list[Any]:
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
    """Everything needed to read an image the same way each time. Sizes are as displayed.

    An image of several files goes by the one with the finest pixels, which gives it its path and its grid.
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
    nodata: float | None  # which marks a pixel as missing where all bands of light have it
    drops_fill: bool  # whether values such as -9999 mean "no data" though the file does not say so
    white: float  # the true value of full brightness
    orientation: int  # as in EXIF
    striped: bool
    sequential: bool  # whether reaching a row means decoding all rows above it
    georeference: Georeference
    collars: tuple[Collar, ...] = ()
    remarks: tuple[str, ...] = ()
    encodings: tuple[Encoding, ...] = ()  # for each band; none if all are read as they are stored, and as light
    parts: tuple[ExtraFile, ...] = ()
    by_role: bool = False  # whether the bands that are not light are told from those that are
    # Found on the way for a project's first images, and not stored.
    ranges: tuple[Range, ...] = field(default=(), compare=False)  # of the bands of unknown meaning, in true values
    own_bands: str = field(default="", compare=False)  # see `ReadOptions.bands_for`
    own_units: str = field(default="", compare=False)

    @property
    def bounds(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def is_small(self) -> bool:
        return self.pixels <= SMALL_PIXELS

    @property
    def resolution(self) -> float | None:
        """Metres a pixel, if that is known."""
        return self.georeference.resolution(self.width, self.height)

    @property
    def light(self) -> int:
        """How many of the first bands share the white level."""
        return count_light(self.bands) if self.by_role else len(self.bands)

    @property
    def value_type(self) -> str:
        """The number type of the true values of light."""
        return "float32" if any(encoding.is_scaled for encoding in self.encodings[: self.light]) else self.dtype

    @property
    def is_linear(self) -> bool:
        """Deeper values are linear in light, and look too dark as they are."""
        return self.value_type != "uint8"

    @property
    def shown(self) -> list[int]:
        """The places of the bands that make its picture. Without blue, near infrared is drawn red, as is usual."""
        for wanted in (TRUE_COLOUR, FALSE_COLOUR):
            if set(wanted) <= set(self.bands[:PICTURE_BANDS]):
                return [self.bands.index(band) for band in wanted]
        return list(range(min(self.light, PICTURE_BANDS)))

    def path_of(self, part: ExtraFile) -> Path:
        return files_named(self.path, [part.name])[0]

    @property
    def files(self) -> tuple[Path, ...]:
        """All of them, in their order."""
        return files_named(self.path, self.file_names)

    @property
    def file_names(self) -> tuple[str, ...]:
        """`files` from the folder of its own, whose name is left empty. None for an image of one file."""
        names = {part.place: part.name for part in self.parts}
        return tuple(names.get(place, "") for place in range(len(names) + 1)) if names else ()

    def with_bands(self, bands: Sequence[str]) -> "Image":
        """Some of its bands, in another order."""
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
        """All that decides which values are read, and which are valid. Digests rest on this."""
        reading = self._layout() | {"collars": tuple(collar.to_json() for collar in self.collars)}
        return reading | ({"parts": [part.reading for part in self.parts]} if self.parts else {})

    def to_json(self) -> dict[str, Any]:
        """All but the path, which may change."""
        stored = self._layout() | {
            "ground": self.georeference.to_json(),
            "collars": self.reading["collars"],
            "remarks": self.remarks,
        }
        return stored | ({"parts": [part.to_json() for part in self.parts]} if self.parts else {})

    def _layout(self) -> dict[str, Any]:
        """For an image that is read as it is stored, this is the list of format 1."""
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
        return cls(path, **fields)


def files_named(path: Path, names: Sequence[str]) -> tuple[Path, ...]:
    """From `Image.file_names` back to paths."""
    return tuple(Path(os.path.normpath(path.parent / name)) if name else path for name in names or [""])


def relative_name(file: Path, own: Path) -> str:
    """For `ExtraFile.name`."""
    try:
        return Path(os.path.relpath(file, own.parent)).as_posix()
    except ValueError:  # another Windows drive
        return str(file.absolute())
