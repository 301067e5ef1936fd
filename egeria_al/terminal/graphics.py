"""Turning pictures into what a terminal can draw: kitty graphics, sixels or half blocks."""

import base64
import io
import logging
import os
from dataclasses import dataclass

import numpy as np
from PIL import Image as Picture

from egeria_al.tiles import Array

LONGEST_SIDE = 900
KITTY_IMAGE = 4769
FORGET_KITTY_IMAGE = f"\x1b_Ga=d,d=I,i={KITTY_IMAGE},q=2\x1b\\"
NUMBERS = np.array([str(level) for level in range(256)], object)
CUBE = np.array([0, 95, 135, 175, 215, 255])


@dataclass(frozen=True)
class Graphics:
    protocol: str = "blocks"
    cell: tuple[int, int] = (1, 2)  # a character's width and height in pixels of the picture
    colours: int = 1 << 24

    @property
    def warning(self) -> str | None:
        if self.protocol != "blocks" or self.colours > 256:
            return None
        return f"Only {self.colours} colours: too few to judge by. Press o for a PNG, or set COLORTERM=truecolor."

    def pixels(self, columns: int, rows: int) -> tuple[int, int]:
        """The size of the picture that fills an area of characters. Sixels come in rows of six."""
        width, height = columns * self.cell[0], rows * self.cell[1]
        if self.protocol == "kitty":  # which scales the picture itself
            shrink = min(LONGEST_SIDE / max(width, height), 1)
            return max(round(width * shrink), 1), max(round(height * shrink), 1)
        return width, max(height - height % 6, 6) if self.protocol == "sixel" else height

    def lines(self, rgb: Array, columns: int, rows: int) -> list[str]:
        """Text for each row of the area, escape codes included."""
        if self.protocol == "blocks":
            return half_blocks(rgb, self.colours)
        picture = _kitty(rgb, columns, rows) if self.protocol == "kitty" else _sixel(rgb)
        # The picture goes with the last row, because text drawn after it would wipe it out.
        to_corner = f"\x1b[{columns}D" + (f"\x1b[{rows - 1}A" if rows > 1 else "")
        blank = "\x1b[0m" + " " * columns
        return [*[blank] * (rows - 1), f"{blank}\x1b7{to_corner}{picture}\x1b8"]


def detect(choice: str) -> Graphics:
    """Ask the terminal what it can do. This must happen before the screen starts reading keys."""
    term, is_relayed = os.environ.get("TERM", ""), "TMUX" in os.environ or "STY" in os.environ
    is_true = os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit") or "WT_SESSION" in os.environ
    is_true |= any(name in term for name in ("direct", "kitty", "ghostty", "alacritty", "foot", "wezterm"))
    blocks = Graphics(colours=1 << 24 if is_true else 256 if "256" in term else 16)
    if choice == "blocks" or (choice == "auto" and (is_relayed or term.startswith(("screen", "tmux")))):
        return blocks
    logging.getLogger("textual_image").setLevel(logging.CRITICAL)
    try:
        from textual_image import renderable  # asks as it is imported
        from textual_image._terminal import get_cell_size

        offered = {renderable.SixelImage: "sixel", renderable.TGPImage: "kitty"}.get(renderable.Image, "blocks")
        protocol = offered if choice == "auto" else choice
        return blocks if protocol == "blocks" else Graphics(protocol, get_cell_size(), blocks.colours)
    except Exception:  # a terminal's odd reply must not keep anyone from labelling
        return blocks if choice == "auto" else Graphics(choice, (10, 20), blocks.colours)


def half_blocks(rgb: Array, colours: int) -> list[str]:
    """Two pixels to a character: the upper in its ink, the lower in its background."""
    if colours > 256:
        codes = "8;2;" + NUMBERS[rgb[..., 0]] + ";" + NUMBERS[rgb[..., 1]] + ";" + NUMBERS[rgb[..., 2]]
    elif colours == 256:
        steps = abs(rgb[..., None] - CUBE).argmin(axis=-1)
        grey = np.clip(np.rint((rgb.mean(axis=-1) - 8) / 10), 0, 23).astype(int)
        is_grey = ((rgb - (8 + 10 * grey)[..., None]) ** 2).sum(axis=-1) < ((rgb - CUBE[steps]) ** 2).sum(axis=-1)
        codes = "8;5;" + NUMBERS[np.where(is_grey, 232 + grey, 16 + steps @ [36, 6, 1])]
    else:
        codes = NUMBERS[(rgb > 90) @ np.array([1, 2, 4])]
    cells = "\x1b[3" + codes[::2] + ";4" + codes[1::2] + "m\N{UPPER HALF BLOCK}"
    return ["".join(row) + "\x1b[0m" for row in cells]


def _kitty(rgb: Array, columns: int, rows: int) -> str:
    png = io.BytesIO()
    Picture.fromarray(rgb).save(png, "PNG", compress_level=1)
    text = base64.b64encode(png.getvalue()).decode()
    chunks = [text[start : start + 4096] for start in range(0, len(text), 4096)]
    first = f"a=T,f=100,i={KITTY_IMAGE},p=1,c={columns},r={rows},C=1,q=2,"
    return "".join(
        f"\x1b_G{'' if i else first}m={int(i < len(chunks) - 1)};{chunk}\x1b\\" for i, chunk in enumerate(chunks)
    )


def _sixel(rgb: Array) -> str:
    from textual_image._sixel import SixelOptions, image_to_sixels

    # The default, an octree, merges the dark greens that have to be told apart.
    picture = Picture.fromarray(rgb)
    palette = picture.resize((96, 96), Picture.Resampling.NEAREST)
    palette.paste((255, 255, 0), (0, 0, 4, 4))
    indexed = picture.quantize(palette=palette.quantize(128), dither=Picture.Dither.NONE)
    return image_to_sixels(indexed, SixelOptions(colors=256))
