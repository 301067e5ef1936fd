"""Checking that band files without georeferencing line up. A multispectral camera's raw files do not."""

from itertools import pairwise

import numpy as np

from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Window
from egeria_al.imagery.band_order import camera_band
from egeria_al.imagery.reader import Reader, open_raster

LARGEST_SQUARE = 192  # pixels
MOST_SHIFT = 1.5  # pixels
PLACES = (0.5, 0.15, 0.85)  # along the diagonal; away from the middle, a turn or another scale shows too


def refuse_shifted_bands(reader: Reader) -> None:
    """Raise `InputError` if an image's band files do not line up, or are a camera's and are not seen to."""
    from egeria_al.imagery.correlation import find_square  # loads SciPy

    image = reader.image
    side = min(LARGEST_SQUARE, image.width // 3, image.height // 3)
    shifts, matched = [0.0], set()
    for place in PLACES if side > 8 else ():
        col, row = (round(place * (length - 2 * side)) for length in (image.width, image.height))
        pixels, valid = reader.read_stored(Window(col, row, 2 * side, 2 * side))
        planes = np.where(valid, pixels[: image.light], np.nan)
        middle = slice(side // 2, 2 * side - side // 2)
        for pair, (first, second) in enumerate(pairwise(planes)):
            # Plants are dark in red and bright in near infrared, so the match may be with the negative.
            found = (find_square(sign * first[middle, middle], second) for sign in (1, -1))
            if (shift := next((shift for shift in found if shift is not None), None)) is not None:
                shifts.append(float(np.hypot(*shift)))
                matched.add(pair)
    if max(shifts) > MOST_SHIFT:
        cause = f"lie up to {max(shifts):.0f} pixels apart"
    else:
        with open_raster(image.path) as dataset:
            if len(matched) == image.light - 1 or not camera_band(dataset):
                return
        cause = "come straight from a camera, and their alignment cannot be measured"
    raise InputError(
        f"{image.path}: its band files {cause}. Each lens of a multispectral camera sees other ground. "
        "Make a mosaic of the flight in a photogrammetry program, and add that."
    )
