"""Stretching the contrast of the screen's pictures, and remembering the level that each person chose."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from egeria_al.core.errors import EgeriaError
from egeria_al.core.files import atomic_write
from egeria_al.core.tiles import Array
from egeria_al.learning.session_imagery import SurveyImagery

NONE: str = "off"
USUAL, STRONG = "usual", "strong"
LEVELS = NONE, USUAL, STRONG
# The darker half of a survey is assumed to be water. The brightness between these percentiles is stretched over the
# range in `RANGES`.
WATER = (1, 50)
RANGES = {USUAL: (22, 110), STRONG: (20, 180)}
MOST_SLOPE = {USUAL: 3.0, STRONG: 8.0}  # a steeper curve would show little but noise
# The differences between the bands are multiplied only by the gain to this power. The full gain would make even water
# look garish.
COLOUR_POWER = 0.6

FILE = "screen.json"


@dataclass(frozen=True)
class Contrast:
    """A tone curve: the displayed brightness for each of the 256 input levels."""

    curve: tuple[float, ...]

    @classmethod
    def of(cls, colours: Array, level: str) -> "Contrast | None":
        """Fit the curve for a level to a sample of a survey's colours. Return None if no stretch is needed."""
        if len(colours) == 0:
            return None
        dark, light = np.percentile(colours.mean(axis=1), WATER)
        low, high = RANGES[level]
        if light >= high:
            return None
        slope = min((high - low) / max(light - dark, 1), MOST_SLOPE[level])
        middle = max((low + high) / 2, (dark + light) / 2)
        reach = (high - low) / 2
        ends = (dark + light) / 2 + np.array([-reach, reach]) / slope
        shown = middle + np.array([-reach, reach])
        first = max(ends[0], 1)
        knots, levels = [0, first, ends[1], 255], [0, np.interp(first, ends, shown), shown[1], 255]
        return cls(tuple(np.interp(np.arange(256), knots, np.minimum(levels, 255)).tolist()))

    def apply(self, rgba: Array) -> Array:
        """Return a copy of an RGBA picture with the curve applied to its brightness.

        A pixel's bands keep their order and the ratio of their differences, so it keeps its hue.
        """
        # Band by band, since NumPy is slow along an axis of three.
        red, green, blue = bands = [rgba[..., band].astype(np.float32) for band in range(3)]
        old = (red + green + blue) / 3
        curve = np.array(self.curve, np.float32)
        gains = (curve / np.maximum(np.arange(256, dtype=np.float32), 1)) ** COLOUR_POWER
        index = (old + 0.5).astype(np.uint8)
        new = curve[index]
        brightest = np.maximum(np.maximum(red, green), blue)
        darkest = np.minimum(np.minimum(red, green), blue)
        room = np.minimum((255 - new) / np.maximum(brightest - old, 1e-3), new / np.maximum(old - darkest, 1e-3))
        gain, rounded = np.minimum(gains[index], room), new + 0.49
        out = rgba.copy()
        for band, values in enumerate(bands):
            out[..., band] = (values - old) * gain + rounded
        return out


@lru_cache(maxsize=16)
def survey_contrast(imagery: SurveyImagery, survey: str, level: str) -> Contrast | None:
    """Return a survey's tone curve at a contrast level, or None if its pictures stay as they are."""
    return None if level == NONE else Contrast.of(imagery.sample_colours(survey), level)


def chosen_contrast(folder: Path, labeller: str) -> str:
    """Return the contrast level that a labeller last chose in this project, or else the usual one."""
    level = _read_levels(folder).get(labeller)
    return level if level in LEVELS else USUAL


def remember_contrast(folder: Path, labeller: str, level: str) -> None:
    """Save a labeller's contrast level in the project's folder. Errors are ignored, since it is only a convenience."""
    with suppress(EgeriaError, OSError), atomic_write(folder / FILE, durable=False) as draft:
        draft.write_text(json.dumps({"contrast": _read_levels(folder) | {labeller: level}}), "utf-8")


def _read_levels(folder: Path) -> dict[str, str]:
    """Read the saved contrast level of each labeller. A missing or damaged file gives an empty dict."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        return dict(json.loads((folder / FILE).read_text("utf-8"))["contrast"])
    return {}
