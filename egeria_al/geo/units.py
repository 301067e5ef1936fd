"""Units of area and length for display. Output that is meant for programs is always in hectares."""

import math
from dataclasses import dataclass

from egeria_al.core.errors import ArgumentError


@dataclass(frozen=True)
class AreaUnit:
    """A unit in which areas can be shown."""

    name: str
    symbol: str
    hectares: float  # the size of the unit, in hectares


HECTARES = AreaUnit("hectares", "ha", 1.0)
ACRES = AreaUnit("acres", "ac", 0.40468564224)  # the international acre


def area_unit(name: str) -> AreaUnit:
    """Return the unit with this name or symbol, such as "acres", "acre" or "ac". Raise `ArgumentError` for others."""
    for unit in (HECTARES, ACRES):
        if str(name).casefold() in (unit.name, unit.name[:-1], unit.symbol):
            return unit
    raise ArgumentError(f"Areas cannot be shown in {name!r}. Choose hectares or acres.")


def round_length(most: float) -> float:
    """Return a length for a scale bar: the largest that is 1, 2 or 5 times a power of ten and at most `most`."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most * 1.000001)


def length_text(metres: float) -> str:
    """Format a length in metres, or in kilometres from 1000 m on."""
    return f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
