"""Which columns describe a tile."""

from dataclasses import dataclass
from typing import Any

from egeria_al.core.digest import NamedValues
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.imagery.bands import RELATIVE, Range, count_light, role_of

BRIGHTNESS = ("brightness", "darkest_cell", "brightest_cell", "dip", "peak")
TEXTURE = (
    "spread",
    "gradient",
    "laplacian",
    "relative_spread",
    "relative_gradient",
    "fineness",
    "coherence",
    "skew",
)
COLOUR = (
    "red_green",
    "red_blue",
    "green_blue",
    "excess_green",
    "hue_cosine",
    "hue_sine",
    "red_green_spread",
    "green_blue_spread",
    "red_green_to_grey_spread",
    "green_blue_to_grey_spread",
)
# The normalised differences from the first two bands. For near infrared, those are NDVI and, negated, NDWI.
EXTRA_BAND = ("red", "green", "spread")
RELATIVE_BAND = ("level", "peak", "spread")
# Normalised differences beyond those, each with its two bands. NDAVI and NDMI were measured, and left out.
INDICES = {"ndre": ("nir", "rededge")}
OTHER_BAND = ("level", "red", "green", "spread")

# For each recipe, after how many blurs the tile grid is read again as context.
RECIPES: dict[str, tuple[int, ...]] = {"context": (1, 3, 5), "tile-only": ()}
# In version 1, only the first three bands colour a cell. For imagery with no more, the two are the same.
# In version 3, bands that are not light have features of their own kind, and there are `INDICES`.
THREE_BAND_CELLS, ALL_BAND_CELLS, BY_ROLE = 1, 2, 3


@dataclass(frozen=True)
class Recipe:
    """A named, versioned way to turn square tiles of these bands into rows of features."""

    name: str
    version: int
    tile_size: int
    bands: tuple[str, ...]
    ranges: tuple[Range, ...] = ()  # the usual values of each of `other_bands`, as shares of white

    def __post_init__(self) -> None:
        if self.name not in RECIPES:
            raise ArgumentError(f"There is no feature recipe {self.name!r}. Choose from: {', '.join(RECIPES)}.")
        if self.version not in (THREE_BAND_CELLS, ALL_BAND_CELLS, BY_ROLE):
            raise InputError(f"Version {self.version} of the recipe {self.name!r} is unknown. Upgrade egeria-al.")
        if len(self.ranges) != len(self.other_bands) or not all(low < high for low, high in self.ranges):
            raise ValueError("the ranges do not fit the bands")

    @classmethod
    def named(cls, name: str, tile_size: int, bands: tuple[str, ...], ranges: tuple[Range, ...] = ()) -> "Recipe":
        has_index = any({*pair} <= {*bands} for pair in INDICES.values())
        if count_light(bands) < len(bands) or has_index:
            return cls(name, BY_ROLE, tile_size, bands, ranges)
        return cls(name, ALL_BAND_CELLS if len(bands) > 3 else THREE_BAND_CELLS, tile_size, bands)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Recipe":
        ranges = tuple((float(low), float(high)) for low, high in stored.get("ranges", ()))
        return cls(stored["name"], stored["version"], stored["tile_size"], tuple(stored["bands"]), ranges)

    def to_json(self) -> dict[str, Any]:
        listed = {"name": self.name, "version": self.version, "tile_size": self.tile_size, "bands": self.bands}
        return listed | ({"ranges": self.ranges} if self.ranges else {})

    @property
    def identity(self) -> NamedValues:
        return NamedValues("Recipe", **self.to_json())

    @property
    def levels(self) -> tuple[int, ...]:
        return RECIPES[self.name]

    @property
    def reach(self) -> int:
        """How many tiles away a pixel can lie and still shape a tile's features."""
        return (1 << max(self.levels, default=0)) - 1

    @property
    def light(self) -> int:
        """How many of the first bands are reflected light."""
        return count_light(self.bands) if self.version == BY_ROLE else len(self.bands)

    @property
    def other_bands(self) -> tuple[str, ...]:
        """Those of which nothing is known but their range."""
        return tuple(band for band in self.bands[self.light :] if role_of(band) not in RELATIVE)

    @property
    def indices(self) -> tuple[str, ...]:
        return tuple(name for name, bands in INDICES.items() if self.version == BY_ROLE and {*bands} <= {*self.bands})

    @property
    def tile_columns(self) -> tuple[str, ...]:
        columns = [*BRIGHTNESS, *TEXTURE, *(COLOUR if self.light > 1 else ())]
        columns += [f"{band}_{what}" for band in self.bands[3 : self.light] for what in EXTRA_BAND]
        columns += self.indices
        for band in self.bands[self.light :]:
            columns += [f"{band}_{what}" for what in (OTHER_BAND if band in self.other_bands else RELATIVE_BAND)]
        return tuple(columns)

    @property
    def colour_planes(self) -> int:
        """How many values make up a cell's colour."""
        if self.version == THREE_BAND_CELLS:
            return 3
        return max(self.light, 3) + len(self.bands) - self.light

    @property
    def near_columns(self) -> int:
        """How many of the first columns describe only the tile and those that touch it."""
        return len(self.tile_columns) * (2 if self.levels else 1)

    @property
    def columns(self) -> tuple[str, ...]:
        around = (f"{name}_within_{2**level - 1}" for level in self.levels for name in self.tile_columns)
        return (*self.tile_columns, *around)
