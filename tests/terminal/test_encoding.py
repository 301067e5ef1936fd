"""Our encoders, read back by Pillow and by a plain reading of DEC's rules for sixels."""

import io
import re

import numpy as np
from hypothesis import given, strategies as st
from PIL import Image

from egeria_al.terminal.graphics import png, sixels

pictures = given(st.integers(0, 1000), st.integers(1, 20), st.integers(1, 130), st.sampled_from([1, 2, 256]))


def drawn(text):
    """In percent, with -1 where nothing was drawn."""
    width, height, body = re.fullmatch(r'\x1bP0;0;0q"1;1;(\d+);(\d+)(.*)\x1b\\', text).groups()
    canvas, palette = np.full((int(height), int(width), 3), -1), {}
    x = top = 0
    for command in re.findall(r"#[\d;]+|!\d+.|.", body):
        if command[0] == "#":
            colour, *definition = map(int, command[1:].split(";"))
            palette.setdefault(colour, definition[1:])
        elif command in "$-":
            x, top = 0, top + 6 * (command == "-")
        else:
            count = int(command[1:-1] or 1)
            for row in (row for row in range(6) if ord(command[-1]) - 63 >> row & 1):
                canvas[top + row, np.arange(x, x + count)] = palette[colour]
            x += count
    assert top < int(height)
    return canvas


@pictures
def test_sixels_draw_every_pixel_in_its_colour(seed, height, width, colours):
    rng = np.random.default_rng(seed)
    indices = np.repeat(rng.integers(colours, size=height * width), rng.integers(1, 7))[: height * width]
    picture = Image.frombytes("P", (width, height), indices.astype(np.uint8).tobytes())
    picture.putpalette(rng.bytes(3 * colours))
    assert np.array_equal(drawn(sixels(picture)), np.rint(np.array(picture.convert("RGB"), int) * 100 / 255))


@pictures
def test_a_png_holds_the_picture(seed, height, width, colours):
    rgb = np.random.default_rng(seed).integers(colours, size=(height, width, 3), dtype=np.uint8)
    Image.open(io.BytesIO(png(rgb))).verify()
    assert np.array_equal(Image.open(io.BytesIO(png(rgb))), rgb)
