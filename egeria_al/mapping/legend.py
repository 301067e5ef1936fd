"""The names and colours of a map's classes."""

import colorsys
from contextlib import suppress
from dataclasses import dataclass

from egeria_al.core.digest import NamedValues
from egeria_al.core.errors import ArgumentError

Colour = tuple[int, int, int]

# The first seven stay apart under the common kinds of colour blindness.
COLOURS: tuple[Colour, ...] = (
    (0, 114, 178),
    (196, 178, 140),
    (213, 94, 0),
    (0, 158, 115),
    (240, 228, 66),
    (204, 121, 167),
    (86, 180, 233),
    (120, 94, 240),
    (153, 153, 51),
    (136, 34, 85),
    (140, 140, 140),
)


def class_colour(code: int) -> Colour:
    if code < len(COLOURS):
        return COLOURS[code]
    red, green, blue = colorsys.hsv_to_rgb(code * 0.618 % 1, 0.45 + code % 3 * 0.2, 0.95 - code % 2 * 0.25)
    return round(255 * red), round(255 * green), round(255 * blue)


def hex_colour(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def parse_colour(text: str) -> Colour:
    from PIL import ImageColor

    with suppress(ValueError):
        red, green, blue = ImageColor.getrgb(str(text).strip())[:3]
        if max(red, green, blue) < 256:
            return red, green, blue
    raise ArgumentError(f"{text!r} is not a colour. Give one as #d55e00, or by a name such as orange.")


@dataclass(frozen=True)
class Legend:
    """Class names by code, and the identifier of the model that made the map."""

    names: dict[int, str]
    model: str
    colours: dict[int, Colour] | None = None  # by default, those of the classes

    @property
    def identity(self) -> NamedValues:
        return NamedValues("Legend", names=self.names, model=self.model, colours=self.colours)

    def colour(self, code: int) -> Colour:
        return self.colours[code] if self.colours else class_colour(code)
