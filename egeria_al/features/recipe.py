"""Feature recipes, which list the features (columns) that are computed for each tile."""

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
# The features of a further band of light: its normalised differences from the first two bands, and its spread. For near
# infrared, the differences are NDVI and, negated, NDWI.
EXTRA_BAND = ("red", "green", "spread")
RELATIVE_BAND = ("level", "peak", "spread")
# Further normalised differences, each with its two bands. NDAVI and NDMI were measured, and left out.
INDICES = {"ndre": ("nir", "rededge")}
OTHER_BAND = ("level", "red", "green", "spread")

# For each recipe, the numbers of blurs after which the tiles' features are taken again as context.
RECIPES: dict[str, tuple[int, ...]] = {"context": (1, 3, 5), "tile-only": ()}
# The recipe versions. In version 1, a cell's colour has only the first three bands. In version 2 it has all bands,
# which is the same for imagery with no more than three. In version 3, bands that are not light have features of their
# own kind, and `INDICES` are added.
THREE_BAND_CELLS, ALL_BAND_CELLS, BY_ROLE = 1, 2, 3


@dataclass(frozen=True)
class Recipe:
    """A named and versioned set of features for square tiles of these bands."""

    name: str
    version: int
    tile_size: int
    bands: tuple[str, ...]
    ranges: tuple[Range, ...] = ()  # the usual range of each of `other_bands`, as fractions of white

    def __post_init__(self) -> None:
        if self.name not in RECIPES:
            raise ArgumentError(f"There is no feature recipe {self.name!r}. Choose from: {', '.join(RECIPES)}.")
        if self.version not in (THREE_BAND_CELLS, ALL_BAND_CELLS, BY_ROLE):
            raise InputError(f"Version {self.version} of the recipe {self.name!r} is unknown. Upgrade egeria-al.")
        if len(self.ranges) != len(self.other_bands) or not all(low < high for low, high in self.ranges):
            raise ValueError("the ranges do not fit the bands")

    @classmethod
    def named(cls, name: str, tile_size: int, bands: tuple[str, ...], ranges: tuple[Range, ...] = ()) -> "Recipe":
        """Build the recipe with this name, in the lowest version that makes full use of these bands."""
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
        """The values that stand for this recipe in stored hashes."""
        return NamedValues("Recipe", **self.to_json())

    @property
    def levels(self) -> tuple[int, ...]:
        """The numbers of blurs at which context is taken. A recipe without context has none."""
        return RECIPES[self.name]

    @property
    def reach(self) -> int:
        """The greatest distance, in tiles, at which a pixel can affect a tile's features."""
        return (1 << max(self.levels, default=0)) - 1

    @property
    def light(self) -> int:
        """The number of bands that are treated as reflected light. They come first."""
        return count_light(self.bands) if self.version == BY_ROLE else len(self.bands)

    @property
    def other_bands(self) -> tuple[str, ...]:
        """The bands of unknown meaning, which are not light, height or thermal. Only their usual range is known."""
        return tuple(band for band in self.bands[self.light :] if role_of(band) not in RELATIVE)

    @property
    def indices(self) -> tuple[str, ...]:
        """The names of the `INDICES` that the recipe computes from its bands."""
        return tuple(name for name, bands in INDICES.items() if self.version == BY_ROLE and {*bands} <= {*self.bands})

    @property
    def tile_columns(self) -> tuple[str, ...]:
        """The names of the features that come from a tile's own pixels, without context."""
        columns = [*BRIGHTNESS, *TEXTURE, *(COLOUR if self.light > 1 else ())]
        columns += [f"{band}_{what}" for band in self.bands[3 : self.light] for what in EXTRA_BAND]
        columns += self.indices
        for band in self.bands[self.light :]:
            columns += [f"{band}_{what}" for what in (OTHER_BAND if band in self.other_bands else RELATIVE_BAND)]
        return tuple(columns)

    @property
    def colour_planes(self) -> int:
        """The number of values that make up a cell's colour."""
        if self.version == THREE_BAND_CELLS:
            return 3
        return max(self.light, 3) + len(self.bands) - self.light

    @property
    def near_columns(self) -> int:
        """The number of features, at the start of `columns`, that depend only on a tile and the tiles that touch it."""
        return len(self.tile_columns) * (2 if self.levels else 1)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the features: the tile's own, and then those of each level of context."""
        around = (f"{name}_within_{2**level - 1}" for level in self.levels for name in self.tile_columns)
        return (*self.tile_columns, *around)
