"""Encoding pictures for a terminal: as kitty graphics, sixels or half blocks.

The encoders are our own, because those of the libraries are too slow to keep up with the keys.
"""

import base64
import struct
from dataclasses import dataclass

import numpy as np
from PIL import Image as Picture
from rich.color import Color, ColorSystem
from zlib_ng import zlib_ng as zlib

from egeria_al.core.compiled import kernel
from egeria_al.core.tiles import Array
from egeria_al.terminal.drawing import HALO, MARK, OTHER_MARK

TRUE_COLOUR = 1 << 24
LONGEST_SIDE = 900  # pixels, for a kitty picture
LONGEST_SIXEL = 1000  # xterm's maxGraphicSize is 1000 x 1000 unless it is set, and it draws nothing larger
SIXEL_COLOURS = 128
DITHERED_COLOURS = 32  # with no more than these, steps of colour would pass for the borders of beds
KITTY_IMAGE = 4769  # the id under which the terminal holds the picture
FORGET_KITTY_IMAGE = f"\x1b_Ga=d,d=I,i={KITTY_IMAGE},q=2\x1b\\"
NUMBERS = np.array([str(level) for level in range(256)], object)
CUBE = np.array([0, 95, 135, 175, 215, 255])  # the levels of the colour cube in the 256-colour palette

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
PNG_RGB, PNG_UP_FILTER = 2, 2
BAND = 6  # rows of pixels in a row of sixels
EMPTY, REPEAT, COLOUR, SAME_BAND, NEXT_BAND, ZERO = b"?!#$-0"
SHORTEST_REPEAT = 4


@dataclass(frozen=True)
class Graphics:
    """How pictures are drawn on this terminal. `protocol` is "kitty", "sixel" or "blocks"."""

    protocol: str = "blocks"
    cell: tuple[int, int] = (1, 2)  # a character's width and height in pixels of the picture
    colours: int = TRUE_COLOUR
    warning: str | None = None
    is_relayed: bool = False  # true under tmux or screen, which confirm a picture before the terminal has it
    is_reply_due: bool = False  # true if the terminal has not yet replied to the questions at the start
    registers: int = 256  # how many colours a sixel picture may have

    def pixels(self, columns: int, rows: int) -> tuple[int, int]:
        """Return the width and height in pixels of the picture for an area of characters.

        For sixels the height is a multiple of six, since they come in rows of six pixels.
        """
        width, height = columns * self.cell[0], rows * self.cell[1]
        if self.protocol == "kitty":  # kitty scales the picture to the area itself
            shrink = min(LONGEST_SIDE / max(width, height), 1)
            return max(round(width * shrink), 1), max(round(height * shrink), 1)
        if self.protocol == "sixel":
            height = min(height, LONGEST_SIXEL)
            return min(width, LONGEST_SIXEL), max(height - height % 6, 6)
        return width, height

    def drawn_cells(self, columns: int, rows: int) -> tuple[float, float]:
        """Return how many characters across and down the picture for this area really covers."""
        width, height = self.pixels(columns, rows)
        return (width / self.cell[0], height / self.cell[1]) if self.protocol == "sixel" else (columns, rows)

    def lines(self, rgb: Array, columns: int, rows: int) -> list[str]:
        """Encode an RGB picture as one line of text and escape codes for each row of the area."""
        if self.protocol == "blocks":
            return half_blocks(rgb, self.colours)
        picture = _kitty(rgb, columns, rows) if self.protocol == "kitty" else sixels(with_palette(rgb, self.registers))
        # The picture goes with the last row, because text drawn after it would wipe it out.
        to_corner = f"\x1b[{columns}D" + (f"\x1b[{rows - 1}A" if rows > 1 else "")
        blank = "\x1b[0m" + " " * columns
        return [*[blank] * (rows - 1), f"{blank}\x1b7{to_corner}{picture}\x1b8"]


def half_blocks(rgb: Array, colours: int) -> list[str]:
    """Encode an RGB picture as lines of half-block characters, for a terminal with this many colours.

    Each character shows two pixels: the upper in its foreground colour, and the lower in its background colour.
    """
    if colours > 256:
        codes = "8;2;" + NUMBERS[rgb[..., 0]] + ";" + NUMBERS[rgb[..., 1]] + ";" + NUMBERS[rgb[..., 2]]
    elif colours == 256:
        steps = abs(rgb[..., None] - CUBE).argmin(axis=-1)
        grey = np.clip(np.rint((rgb.mean(axis=-1) - 8) / 10), 0, 23).astype(int)
        is_grey = ((rgb - (8 + 10 * grey)[..., None]) ** 2).sum(axis=-1) < ((rgb - CUBE[steps]) ** 2).sum(axis=-1)
        codes = "8;5;" + NUMBERS[np.where(is_grey, 232 + grey, 16 + steps @ [36, 6, 1])]
    else:
        return _sixteen_colours(rgb)
    return _half_block_lines("3" + codes[::2], "4" + codes[1::2])


def _sixteen_colours(rgb: Array) -> list[str]:
    """Encode half blocks in the 16 standard colours. They are chosen as Rich does, so that they match the legend."""
    distinct, places = np.unique(rgb.reshape(-1, 3), axis=0, return_inverse=True)
    nearest = np.array([Color.from_rgb(*colour).downgrade(ColorSystem.STANDARD).number for colour in distinct.tolist()])
    inks = np.where(nearest < 8, 30 + nearest, 82 + nearest)[places].reshape(rgb.shape[:2])
    return _half_block_lines(NUMBERS[inks[::2]], NUMBERS[inks[1::2] + 10])


def _half_block_lines(inks: Array, backgrounds: Array) -> list[str]:
    """Build lines of half blocks from each character's foreground and background colour codes."""
    cells = "\x1b[" + inks + ";" + backgrounds + "m\N{UPPER HALF BLOCK}"
    return ["".join(row) + "\x1b[0m" for row in cells]


def _kitty(rgb: Array, columns: int, rows: int) -> str:
    """Encode an RGB picture as kitty graphics commands that scale it to an area of characters."""
    text = base64.b64encode(png(rgb)).decode()
    chunks = [text[start : start + 4096] for start in range(0, len(text), 4096)]
    first = f"a=T,f=100,i={KITTY_IMAGE},p=1,c={columns},r={rows},C=1,q=2,"
    return "".join(
        f"\x1b_G{'' if i else first}m={int(i < len(chunks) - 1)};{chunk}\x1b\\" for i, chunk in enumerate(chunks)
    )


def with_palette(rgb: Array, registers: int = 256) -> Picture.Image:
    """Reduce an RGB picture to a palette. The marks' colours get their own entries, so they do not merge with glint."""
    picture, marks = Picture.fromarray(rgb), [MARK, OTHER_MARK, HALO]
    count = max(min(SIXEL_COLOURS, registers - len(marks)), 1)
    # This uses median cut. The default, an octree, merges the dark greens that have to be told apart.
    levels = picture.resize((96, 96), Picture.Resampling.NEAREST).quantize(count).getpalette() or []
    palette = Picture.new("P", (1, 1))
    if count > DITHERED_COLOURS:
        palette.putpalette([*MARK, *OTHER_MARK, *HALO, *levels])
        return picture.quantize(palette=palette, dither=Picture.Dither.NONE)
    # The marks are put back afterwards, so that dithering does not scatter their colours over the ground.
    palette.putpalette(levels)
    indices = np.array(picture.quantize(palette=palette, dither=Picture.Dither.FLOYDSTEINBERG)) + np.uint8(len(marks))
    for index, colour in enumerate(marks):
        indices[(rgb[..., 0] == colour[0]) & (rgb[..., 1] == colour[1]) & (rgb[..., 2] == colour[2])] = index
    dithered = Picture.fromarray(indices)
    dithered.putpalette([*MARK, *OTHER_MARK, *HALO, *levels])
    return dithered


def png(rgb: Array) -> bytes:
    """Encode an RGB picture as PNG, quickly.

    Each row is stored as its difference from the row above, which suits pictures that were enlarged.
    """
    height, width, _ = rgb.shape
    rows = np.empty((height, 1 + 3 * width), np.uint8)
    rows[:, 0] = PNG_UP_FILTER
    rows[:, 1:] = rgb.reshape(height, -1)
    rows[1:, 1:] -= rgb[:-1].reshape(height - 1, 3 * width)
    # Of zlib's quick strategies, this leaves the fewest bytes for the terminal to read.
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
    header = struct.pack(">2I5B", width, height, 8, PNG_RGB, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + packer.compress(rows.data) + packer.flush(), b"IEND")
    return PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )


def sixels(picture: Picture.Image) -> str:
    """Encode a picture that has a palette as one sixel control string."""
    indices = np.array(picture)
    percents = np.rint(np.reshape(picture.getpalette() or [], (-1, 3)) * 100 / 255).astype(int)
    palette = "".join(f"#{index};2;{r};{g};{b}" for index, (r, g, b) in enumerate(percents.tolist()))
    return f'\x1bP0;0;0q"1;1;{picture.width};{picture.height}{palette}{_bands(indices).tobytes().decode()}\x1b\\'


@kernel
def _bands(indices: Array) -> Array:
    """Encode palette indices as the bytes of sixel data.

    Each band of six rows is drawn once for each colour that it has, with run-length encoding.
    """
    height, width = indices.shape
    # At worst every pixel takes a sixel, a skip before it, and a change of colour.
    text, end = np.empty(16 * indices.size + height, np.uint8), 0
    bits = np.zeros((256, width + 1), np.uint8)
    for top in range(0, height, BAND):
        stops = np.zeros(256, np.int64)
        for row in range(min(BAND, height - top)):
            for x in range(width):
                colour = indices[top + row, x]
                bits[colour, x] |= 1 << row
                stops[colour] = max(stops[colour], x + 1)
        for colour in np.flatnonzero(stops):
            end = _put_number(text, end, COLOUR, int(colour))
            line, start = bits[colour], 0
            while start < stops[colour]:
                sixel, stop = line[start], start + 1
                while line[np.uint64(stop)] == sixel:  # a line's last sixel is not empty, and the one after it is
                    stop += 1
                count = stop - start
                if count >= SHORTEST_REPEAT:
                    end, count = _put_number(text, end, REPEAT, count), 1
                for _ in range(count):
                    text[end] = EMPTY + sixel
                    end += 1
                start = stop
            line[:] = 0
            text[end] = SAME_BAND
            end += 1
        text[end - 1] = NEXT_BAND
    return text[: end - 1]  # a last step down could scroll the screen


@kernel
def _put_number(text: Array, end: int, mark: int, number: int) -> int:
    """Write the byte `mark` and then a decimal number into `text` at `end`, and return the new end."""
    text[end] = mark
    unit = 1
    while unit * 10 <= number:
        unit *= 10
    while unit:
        end += 1
        text[end] = ZERO + number // unit % 10
        unit //= 10
    return end + 1
