"""The cloud masks that makers deliver: what each is called, and which of its values hide the ground.

Cloud, thin cloud, haze, cloud shadow, snow and ice all hide a weed, so each would show as a loss. So does a pixel of
which the mask knows nothing.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from egeria_al.core.tiles import Array
from egeria_al.imagery.bands import normalise_words


class MaskKind(NamedTuple):
    """One kind of cloud mask. Both functions take whole numbers of any shape, and answer for each of them."""

    title: str
    word: str  # a pattern for its name in a file's name or a band's description, after `normalise_words`
    allows: Callable[[Array], Array]
    hides: Callable[[Array], Array]
    bands: tuple[int, ...] = (1,)  # those that are read from a file of its own


def _among(*codes: int) -> Callable[[Array], Array]:
    """Return a test for values that are one of these codes."""
    return lambda values: np.isin(values, codes)


def _any_bit(*bits: int) -> Callable[[Array], Array]:
    """Return a test for values that have any of these bits set. Bit 0 is the lowest."""
    return lambda values: values & sum(1 << bit for bit in bits) != 0


def _is_byte(values: Array) -> Array:
    return (values >= 0) & (values <= 255)


# A band each for snow, shadow, light haze, heavy haze and cloud. Since UDM 2.1 all haze is in the band for light.
UDM2 = MaskKind("Planet's UDM2", "udm2", _among(0, 1), _among(1), (2, 3, 4, 5, 6))
# Where a scene has several masks in files of their own, the first in this table is used.
MAKERS = (
    # No data, defective, cloud shadow, cloud of medium and of high probability, cirrus, snow or ice. The classes 2
    # (dark area) and 7 (unclassified) stay, since dark water and submerged weed often fall into them.
    MaskKind("Sentinel-2's SCL", "scl", _among(*range(12)), _among(0, 1, 3, 8, 9, 10, 11)),
    # A band each for opaque cloud, cirrus, and snow or ice.
    MaskKind(
        "Sentinel-2's MSK_CLASSI", "msk classi( b00| opaque| cirrus| snow ice)?", _among(0, 1), _among(1), (1, 2, 3)
    ),
    # Opaque cloud, cirrus.
    MaskKind("Sentinel-2's QA60", "qa60", _among(0, 1024, 2048, 3072), _any_bit(10, 11)),
    # Fill, dilated cloud, cirrus, cloud, cloud shadow, snow. Bit 7 is water. A signed file wraps the highest bit.
    MaskKind("Landsat's QA_PIXEL", "qa pixel", lambda values: abs(values) < 1 << 16, _any_bit(0, 1, 2, 3, 4, 5)),
    # Cloud, beside cloud or shadow, cloud shadow, snow or ice. Bit 5 is water, and bits 6 and 7 are aerosol. HLS never
    # has the value 5, which other products of this name give to water.
    MaskKind("HLS's Fmask", "fmask", lambda values: _is_byte(values) & (values != 5), _any_bit(1, 2, 3, 4)),
    UDM2,
    # Fill, cloud.
    MaskKind("Planet's UDM", "udm1?", _is_byte, _any_bit(0, 1)),
)
PLAIN = MaskKind("a plain mask, which has 0 for clear and 1 or 255 for hidden", "", _among(0, 1, 255), _among(1, 255))
# The bands of a UDM2 file, which may be stacked with a scene. Only together do these common words mean that.
UDM2_BANDS = ("clear", "snow", "shadow", "haze light", "haze heavy", "cloud", "confidence")
PROBABILITIES = ("msk cldprb", "msk snwprb")  # these are no imagery, but hide nothing by themselves


def mask_bands(descriptions: Sequence[str | None]) -> dict[int, MaskKind | None]:
    """Find the bands that are about clouds and not imagery, by their descriptions.

    Return each one's kind of mask by its number, which counts from 1. The kind is None for a band that hides nothing.
    """
    texts = [normalise_words(text or "") for text in descriptions]
    found: dict[int, MaskKind | None] = {}
    for number, text in enumerate(texts, 1):
        if text in UDM2_BANDS and "haze light" in texts:
            found[number] = UDM2 if UDM2_BANDS.index(text) + 1 in UDM2.bands else None
        elif (kind := next((kind for kind in MAKERS if re.fullmatch(kind.word, text)), None)) or text in PROBABILITIES:
            found[number] = kind
    return found
