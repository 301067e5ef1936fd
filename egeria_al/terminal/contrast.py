"""The tone curve of the screen's pictures, and each person's choice of it."""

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

NONE, USUAL, STRONG = LEVELS = ("off", "usual", "strong")
# The survey's darker half is taken for its water. Between these percentiles, it is spread over the range below.
WATER = (1, 50)
RANGES = {USUAL: (22, 110), STRONG: (20, 180)}
MOST_SLOPE = {USUAL: 3.0, STRONG: 8.0}  # more would show little but noise
# A gain multiplies the differences between the bands too, and in full that turns even water neon.
COLOUR_POWER = 0.6


FILE = "screen.json"


@dataclass(frozen=True)
class Contrast:
    """The brightness that each of 256 is drawn with."""

    curve: tuple[float, ...]

    @classmethod
    def of(cls, colours: Array, level: str) -> "Contrast | None":
        """From a sample of a survey's colours. None where it would change nothing."""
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
        """A pixel's bands keep their order and the ratio of their differences, and so it keeps its hue."""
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
    return None if level == NONE else Contrast.of(imagery.sample_colours(survey), level)


def chosen_contrast(folder: Path, labeller: str) -> str:
    level = _read(folder).get(labeller)
    return level if level in LEVELS else USUAL


def remember_contrast(folder: Path, labeller: str, level: str) -> None:
    with (
        suppress(EgeriaError, OSError),
        atomic_write(folder / FILE, durable=False) as draft,
    ):  # it is only a convenience
        draft.write_text(json.dumps({"contrast": _read(folder) | {labeller: level}}), "utf-8")


def _read(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError, KeyError):
        return dict(json.loads((folder / FILE).read_text("utf-8"))["contrast"])
    return {}
