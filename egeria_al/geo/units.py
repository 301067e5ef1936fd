"""The units in which people read areas. Programs always get hectares."""

import math
from dataclasses import dataclass

from egeria_al.core.errors import ArgumentError


@dataclass(frozen=True)
class AreaUnit:
    name: str
    symbol: str
    hectares: float  # in one of it


HECTARES = AreaUnit("hectares", "ha", 1.0)
ACRES = AreaUnit("acres", "ac", 0.40468564224)  # the international acre


def area_unit(name: str) -> AreaUnit:
    for unit in (HECTARES, ACRES):
        if str(name).casefold() in (unit.name, unit.name[:-1], unit.symbol):
            return unit
    raise ArgumentError(f"Areas cannot be shown in {name!r}. Choose hectares or acres.")


def round_length(most: float) -> float:
    """The longest of 1, 2 or 5 times a power of ten, for a scale bar."""
    power = 10.0 ** math.floor(math.log10(most))
    return max(step * power for step in (1, 2, 5) if step * power <= most * 1.000001)


def length_text(metres: float) -> str:
    return f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
