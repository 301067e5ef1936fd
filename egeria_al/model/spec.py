"""Describe the imagery that a model or a project expects, and adapt the reading of an image that differs."""

import math
from dataclasses import dataclass, replace
from typing import Any

from egeria_al.core import limits
from egeria_al.core.digest import NamedValues
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.features.recipe import Recipe
from egeria_al.features.tiling import BLOCK, Tiling
from egeria_al.imagery.band_order import GUESSED_ORDER, USUAL_ORDER, is_unnamed
from egeria_al.imagery.band_values import BYTE, REFLECTANCE
from egeria_al.imagery.image import Image
from egeria_al.imagery.options import ReadOptions

# Ground resolutions within this factor of each other count as the same.
SAME_SCALE = 1.15
# Float images whose white levels differ by this factor or more are taken to be in different units.
OTHER_UNIT = 64
# An image gets a remark if its own white level lies outside these multiples of the expected one.
USUAL_RANGE = (1 / 8, 4)
SMALLEST_NUMBER = 1e-12


@dataclass(frozen=True)
class InputSpec:
    """The imagery that a model or a project expects: its feature recipe, number type, white level and resolution."""

    recipe: Recipe
    dtype: str
    white: float
    resolution: float | None  # in metres per pixel
    same_scale: float = SAME_SCALE

    def __post_init__(self) -> None:
        size = self.recipe.tile_size
        if not (isinstance(size, int) and limits.SMALLEST_TILE <= size <= limits.LARGEST_TILE):
            sizes = f"from {limits.SMALLEST_TILE} to {limits.LARGEST_TILE}"
            raise ArgumentError(f"A tile size of {size} pixels cannot be used. Give a `tile_size=` {sizes} pixels.")
        bands = self.recipe.bands
        numbers = (self.white, self.same_scale, 1 if self.resolution is None else self.resolution)
        if not (
            all(isinstance(text, str) for text in (self.dtype, *bands))
            and 0 < len(bands) <= limits.BANDS
            and all(SMALLEST_NUMBER < number < math.inf for number in numbers)
        ):
            raise ValueError("the expected bands, range or resolution are impossible")

    @classmethod
    def from_json(cls, stored: dict[str, Any], same_scale: float = SAME_SCALE) -> "InputSpec":
        """Rebuild a specification from the values of `to_json`. `same_scale` is stored separately."""
        recipe = Recipe.from_json(stored["recipe"])
        return cls(recipe, stored["dtype"], stored["white"], stored["resolution"], same_scale)

    def to_json(self) -> dict[str, Any]:
        """Return the values that format 1 stored. Stored hashes are computed from these, so they must not change."""
        return {
            "recipe": self.recipe.to_json(),
            "dtype": self.dtype,
            "white": self.white,
            "resolution": self.resolution,
        }

    @property
    def identity(self) -> NamedValues:
        """The values that represent this specification in a hash."""
        return NamedValues("Expected", **self.to_json() | {"recipe": self.recipe.identity})

    def check_bands(self, image: Image, owner: str) -> None:
        """Raise `InputError` if an image does not have the expected bands.

        Extra bands are allowed, unless it is only a guess which band is which. `owner` is "model" or "project", for the
        message.
        """
        wanted = self.recipe.bands
        is_guess = is_unnamed(wanted) or any(remark.startswith(GUESSED_ORDER) for remark in image.remarks)
        is_usual = image.bands == USUAL_ORDER and image.dtype == "uint8"
        if set(wanted) == set(image.bands) or (set(wanted) < set(image.bands) and (is_usual or not is_guess)):
            return
        fix = "Name its bands with `bands=` ('skip' leaves one out), or train a new model on this imagery"
        if set(wanted) - set(image.bands) == {"height"}:
            fix = "Name its surface model as well, or put that beside it with dsm in its name"
        elif is_unnamed(wanted) and not is_unnamed(image.bands):
            fix = "Name the bands of the project's own images first, with `Project.reread(bands=NAMES)`"
        raise InputError(
            f"{image.path}: has {_list_bands(image.bands)}, but the {owner} expects {_list_bands(wanted)}. {fix}."
        )

    def has_same_unit(self, image: Image, options: ReadOptions) -> bool:
        """Tell whether an image's values are in the expected unit, so that the expected white level applies to it."""
        if image.value_type.startswith("float") and self.dtype.startswith("float") and not options.as_stored:
            return 1 / OTHER_UNIT < image.white / self.white < OTHER_UNIT
        return image.value_type == self.dtype

    def has_certain_white(self, image: Image) -> bool:
        """Tell whether the white level is certain, both for an image and for the expected imagery.

        That is so for 8-bit or float values whose white level is that of bytes or of reflectance.
        """
        ranges = [(image.value_type, image.white), (self.dtype, self.white)]
        return all(white in (REFLECTANCE, BYTE) and (kind == "uint8" or "float" in kind) for kind, white in ranges)

    def conform(self, image: Image, options: ReadOptions, owner: str) -> Image:
        """Return the image with the expected band order and white level, and a remark for each difference."""
        self.check_bands(image, owner)
        is_given = options.white_level == image.white
        is_same_unit = self.has_same_unit(image, options)
        # All images share one white level. Otherwise a dark frame would be stretched until its water looked like land.
        white = self.white if is_same_unit and not is_given else image.white
        if options.white_level == self.white > BYTE and image.dtype == "uint8":
            white = BYTE  # the stored level was meant for images of more than 8 bits
        remarks = list(image.remarks)
        is_usual_range = is_given or white == REFLECTANCE or USUAL_RANGE[0] < image.white / self.white < USUAL_RANGE[1]
        if not (is_same_unit and is_usual_range):
            remarks.append(
                f"the {owner} expects {self.dtype} values up to {self.white:g}, but found {image.value_type} up to "
                f"{image.white if is_same_unit else white:g}; {white:g} is read as white (`white_level=` overrides)"
            )
        if (size := self.tiling(image).size) != self.recipe.tile_size:
            remarks.append(
                f"its pixels are {image.resolution:.3g} m; it is read at the "
                f"{owner}'s {self.resolution:.3g} m, in tiles of {size} of its own pixels"
            )
        return replace(image.with_bands(self.recipe.bands), white=white, remarks=tuple(remarks))

    def tiling(self, image: Image, block: int = BLOCK) -> Tiling:
        """Cut an image into tiles that cover as much ground as the recipe's tiles do at the expected resolution.

        Raises `InputError` if the image's resolution is too different for that.
        """
        size = self.recipe.tile_size
        own = image.resolution
        if own and self.resolution and not 1 / self.same_scale < self.resolution / own < self.same_scale:
            size = round(size * self.resolution / own)
            if not limits.SMALLEST_TILE // 2 <= size <= limits.LARGEST_TILE:
                raise InputError(
                    f"{image.path}: its pixels are {own:.3g} m, too far from the {self.resolution:.3g} m expected. "
                    "Check its georeferencing, or start a project for this imagery."
                )
        return Tiling.of(image, self.recipe, size, block)


def _list_bands(bands: tuple[str, ...]) -> str:
    """Describe bands for a message, as in "3 bands (red, green, blue)"."""
    return f"{len(bands)} {'bands' if len(bands) > 1 else 'band'} ({', '.join(bands)})"
