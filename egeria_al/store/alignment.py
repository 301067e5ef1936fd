"""The stored result of lining images up with another survey."""

import json
from dataclasses import dataclass, fields
from functools import cached_property

from egeria_al.core.digest import digest
from egeria_al.geo.drift import Drift

MEASURED, IN_LINE, NOT_MEASURED, GIVEN, OFF = "measured", "in line", "not measured", "given", "off"


@dataclass(frozen=True)
class Alignment:
    """How some images are moved, and why. The images of one mosaic share one, so that they still meet exactly."""

    kind: str
    shift: tuple[float, float] = (0, 0)  # in the units of the images' coordinate system
    drift: Drift | None = None  # what is left of the move after the shift
    metres: tuple[float, float] = (0, 0)  # the shift, east and north
    drift_metres: float = 0  # the greatest drift at a match
    reference: int | None = None  # the id of an image of the survey that they were compared with
    matched: int = 0  # the number of squares that matched
    tried: int = 0
    error_metres: float | None = None  # nine in ten matches lie this close after the move
    worst_metres: float = 0  # and all of them this close

    @cached_property
    def text(self) -> str:
        """The stored form."""
        stored = {field.name: getattr(self, field.name) for field in fields(self)}
        return json.dumps(stored | {"drift": self.drift and self.drift.to_json()})

    @cached_property
    def digest(self) -> str:
        """A hash of the stored form, by which the images that share it find one row."""
        return digest(self.text)

    @classmethod
    def from_text(cls, text: str) -> "Alignment":
        stored = json.loads(text)
        stored |= {name: tuple(stored[name]) for name in ("shift", "metres")}
        return cls(**stored | {"drift": stored["drift"] and Drift.from_json(stored["drift"])})
