"""The names and colours of a map's classes."""

import colorsys
from contextlib import suppress
from dataclasses import dataclass

from egeria_al.core.digest import NamedValues
from egeria_al.core.errors import ArgumentError

Colour = tuple[int, int, int]

# People with the common kinds of colour blindness can tell the first seven apart.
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
    """Return the default colour of a class code. Codes beyond `COLOURS` get a generated colour."""
    if code < len(COLOURS):
        return COLOURS[code]
    red, green, blue = colorsys.hsv_to_rgb(code * 0.618 % 1, 0.45 + code % 3 * 0.2, 0.95 - code % 2 * 0.25)
    return round(255 * red), round(255 * green), round(255 * blue)


def hex_colour(colour: Colour) -> str:
    """Format a colour as "#rrggbb"."""
    return "#{:02x}{:02x}{:02x}".format(*colour)


def parse_colour(text: str) -> Colour:
    """Parse a colour such as "#d55e00" or "orange". Raise `ArgumentError` if the text is not a colour."""
    from PIL import ImageColor

    with suppress(ValueError):
        red, green, blue = ImageColor.getrgb(str(text).strip())[:3]
        if max(red, green, blue) < 256:
            return red, green, blue
    raise ArgumentError(f"{text!r} is not a colour. Give one as #d55e00, or by a name such as orange.")


@dataclass(frozen=True)
class Legend:
    """A map's class names and colours by class code, and the id of the model that made the map."""

    names: dict[int, str]
    model: str
    colours: dict[int, Colour] | None = None  # None means the default colours of `class_colour`

    @property
    def identity(self) -> NamedValues:
        """The values that represent this legend in a hash."""
        return NamedValues("Legend", names=self.names, model=self.model, colours=self.colours)

    def colour(self, code: int) -> Colour:
        """Return a class's colour: the legend's own if it has colours, and otherwise the default."""
        return self.colours[code] if self.colours else class_colour(code)
