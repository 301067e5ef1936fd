"""The options with which a user overrides what would otherwise be guessed about an image."""

import math
import os
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from egeria_al.core.errors import ArgumentError

COLLARS = ("auto", "none", "black", "white")
AUTO, NONE = "auto", "none"
OVERRIDES = ("bands", "collar", "nodata", "white_level", "crs", "pixel_size", "scale", "offset")
UPGRADE = ("band_names", "as_stored", "keep_holes")
STORED = (*OVERRIDES, "bands_for", "units_for", *UPGRADE, "clouds", "cloud_files", "strict")
UNITS = ("scale", "offset", "white_level")


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading an image. An option that is None is taken from the file or guessed."""

    bands: str | None = None
    collar: str | None = None
    nodata: str | None = None
    white_level: float | None = None
    crs: str | None = None
    pixel_size: float | None = None
    scale: str | None = None
    offset: str | None = None
    # A project's default options were given for one kind of file, and would misread a file of another kind. These two
    # record what the project's first file said about itself: its band names, and its data type, scale and offset.
    bands_for: str | None = None
    units_for: str | None = None
    # These make an image read as it did when it was labelled. Only the upgrade of a project or a model sets them.
    band_names: tuple[str, ...] | None = None  # for each band of the file, used exactly as written
    as_stored: bool = False  # all bands are unscaled light; a pixel is missing only if all have no data
    keep_holes: bool = False  # black or white holes count as ground
    # Without this, bands are named and scaled as they were up to format 2, when less was read from the files and more
    # was guessed. Stored options that lack it keep that way, since their models learned from those values.
    strict: bool = True
    # A cloud mask belongs to one scene, so these two are never defaults. `with_masks_found` turns the first into the
    # second. With neither, no mask is applied, which is how an image that was stored without one stays as it is.
    clouds: str | None = None  # "auto", "none" or an absolute path
    # Each mask's path from the image's folder, and its fingerprint. The image's own files need none.
    cloud_files: tuple[tuple[str, str], ...] | None = None

    def __post_init__(self) -> None:
        if not all(isinstance(text, str | None) for text in (self.bands, self.collar, self.nodata, self.crs)):
            raise ArgumentError("The options bands, collar, nodata and crs must be given as text.")
        if self.collar not in (None, *COLLARS):
            raise ArgumentError(f"`collar={self.collar!r}` is unknown. Choose from: {', '.join(COLLARS)}.")
        for name, value in (("white_level", self.white_level), ("pixel_size", self.pixel_size)):
            if value is not None and not (isinstance(value, int | float) and 1e-12 < value < math.inf):
                raise ArgumentError(f"`{name}=` must be a number above 0, not {value!r}.")
        if self.nodata != "none":
            parse_numbers("nodata", self.nodata, "a number, one for each band, 'none' or 'auto'")
        for name, text in (("scale", self.scale), ("offset", self.offset)):
            if not all(math.isfinite(number) and (number or name == "offset") for number in parse_numbers(name, text)):
                raise ArgumentError(f"`{name}={text!r}` would erase the values. Give a number such as 0.0001.")

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ReadOptions":
        names, masks = stored.get("band_names"), stored.get("cloud_files")
        masks = masks and tuple((str(name), str(content)) for name, content in masks)
        options = replace(cls(**stored), strict=bool(stored.get("strict")))
        return replace(options, band_names=names and tuple(map(str, names)), cloud_files=masks)

    def to_json(self) -> dict[str, Any]:
        """Return only the options that are set, so that adding a new option later changes no stored hash."""
        return {name: getattr(self, name) for name in STORED if getattr(self, name) not in (None, False)}

    @property
    def overrides(self) -> dict[str, Any]:
        """The options that can be a project's defaults, as the keyword arguments of the public calls."""
        return {name: getattr(self, name) for name in OVERRIDES}

    def without_upgrade(self) -> "ReadOptions":
        """Return the options without those that an upgrade set, so that the image is read as a new one would be."""
        return replace(self, band_names=None, as_stored=False, keep_holes=False)

    def seeking_clouds(self) -> "ReadOptions":
        """Return the options with a search for the maker's cloud mask, unless a mask is chosen or turned off."""
        return self if self.clouds or self.cloud_files else replace(self, clouds=AUTO)

    def overridden(self, **given: Any) -> "ReadOptions":
        """Return a copy with the given options replaced. An option that is given as None keeps its value.

        Numbers, lists and CRS objects are converted to the text that is stored.
        """
        if unknown := given.keys() - {*OVERRIDES, "clouds"}:
            raise TypeError(f"Unknown options: {', '.join(sorted(unknown))}")
        given = {name: value for name, value in given.items() if value is not None}
        for name in given.keys() & {"bands", "nodata", "scale", "offset"}:
            if isinstance(given[name], list | tuple | Real):
                given[name] = ",".join(map(str, [given[name]] if isinstance(given[name], Real) else given[name]))
        if hasattr(given.get("crs"), "to_wkt"):  # a CRS object of rasterio or pyproj
            given["crs"] = given["crs"].to_wkt()
        if "clouds" in given:
            if not (isinstance(given["clouds"], str | os.PathLike) and given["clouds"]):
                raise ArgumentError(f"`clouds=` must be a file's path, 'auto' or 'none', not {given['clouds']!r}.")
            given["cloud_files"] = None
            if given["clouds"] not in (AUTO, NONE):
                given["clouds"] = os.path.abspath(given["clouds"])  # noqa: PTH100 - a link keeps its own name
        if "bands" in given:
            given["bands_for"] = None
            if self.band_names and given["bands"] != AUTO:
                given["band_names"] = tuple(name.strip().lower() for name in given["bands"].split(","))
        if given.keys() & set(UNITS):
            given["units_for"] = None
        return replace(self, **given)


def parse_numbers(name: str, text: str | None, wanted: str = "a number, or one for each band") -> list[float]:
    """Parse an option's comma-separated numbers: one for all bands, or one for each. None and "auto" give none.

    Raise `ArgumentError` for other text, saying that the option `name` must be `wanted`.
    """
    try:
        return [] if text in (None, AUTO) else [float(part) for part in str(text).split(",")]
    except ValueError:
        raise ArgumentError(f"`{name}=` must be {wanted}, not {text!r}.") from None
