"""Asking the terminal what it can draw."""

import os
import re
import sys
import time
from contextlib import suppress
from dataclasses import replace

from egeria_al.terminal.graphics import TRUE_COLOUR, Graphics

# These codes ask whether the terminal takes a kitty picture, and for its character size, its attributes and the
# cursor's position. Terminals reply in order and all reply to the last question, so no other reply follows that one.
QUESTIONS = b"\x1b_Gi=31,s=1,v=1,a=q,t=d,f=24;AAAA\x1b\\\x1b[16t\x1b[c\x1b[6n"
KITTY_REPLY = re.compile(rb"\x1b_G[^\x1b]*;OK")
CELL_REPLY = re.compile(rb"\x1b\[6;([1-9]\d*);([1-9]\d*)t")
ATTRIBUTES_REPLY = re.compile(rb"\x1b\[\?([\d;]*)c")
CURSOR_REPLY = re.compile(rb"\x1b\[\d+;\d+R")
SIXEL_ATTRIBUTE = b"4"
# These ask for 256 colour registers, and then how many there are. Other terminals than those with sixels may scroll.
REGISTER_QUESTIONS = b"\x1b[?1;3;256S\x1b[?1;1;0S\x1b[6n"
REGISTERS_REPLY = re.compile(rb"\x1b\[\?1;0;([1-9]\d*)S")
VT340_LEVEL, VT340_REGISTERS = b"63", 16  # for a terminal that does not say
REPLY_TIMEOUT = 1.5  # how many seconds to wait for the replies
USUAL_CELL = (10, 20)
TRUE_COLOUR_TERMS = ("direct", "kitty", "ghostty", "alacritty", "foot", "wezterm")
INSTEAD = "so these are half blocks. Press o for a PNG."


def detect(choice: str) -> Graphics:
    """Choose how to draw pictures, from the user's `choice` and what the terminal supports.

    A protocol that is known to draw nothing here is replaced by half blocks. Call this before the screen starts reading
    keys, since the terminal's replies arrive on stdin.
    """
    blocks = _half_block_graphics()
    if choice == "blocks":
        return blocks
    if blocks.is_relayed:
        return blocks if choice == "auto" else replace(blocks, warning=f"tmux and screen may drop {choice}, {INSTEAD}")
    replies = _query_terminal(QUESTIONS)
    blocks = replace(blocks, is_reply_due=replies is not None and not CURSOR_REPLY.search(replies))
    attributes = ATTRIBUTES_REPLY.search(replies or b"")
    offered = ["kitty"] if KITTY_REPLY.search(replies or b"") else []
    offered += ["sixel"] if attributes and SIXEL_ATTRIBUTE in attributes[1].split(b";")[1:] else []
    if choice != "auto" and attributes and choice not in offered:
        return replace(blocks, warning=f"This terminal says that it draws no {choice}, {INSTEAD}")
    if choice == "auto" and not offered:
        return blocks
    reported = CELL_REPLY.search(replies or b"")
    cell = cell_size() or ((int(reported[2]), int(reported[1])) if reported else USUAL_CELL)
    # A terminal that draws pixels also takes 24-bit text colours, which the legend needs to match the picture.
    graphics = Graphics(offered[0] if choice == "auto" else choice, cell, is_reply_due=blocks.is_reply_due)
    if graphics.protocol != "sixel" or attributes is None or blocks.is_reply_due:
        return graphics
    replies = _query_terminal(REGISTER_QUESTIONS) or b""
    usual = VT340_REGISTERS if attributes[1].startswith(VT340_LEVEL) else graphics.registers
    registers = int([usual, *REGISTERS_REPLY.findall(replies)][-1])
    return replace(graphics, registers=registers, is_reply_due=not CURSOR_REPLY.search(replies))


def cell_size() -> tuple[int, int] | None:
    """Return a character's current width and height in pixels, or None if the operating system does not know them."""
    if sys.platform == "win32":
        return None
    import fcntl
    import struct
    import termios

    with suppress(OSError, ValueError):
        rows, columns, width, height = struct.unpack("4H", fcntl.ioctl(1, termios.TIOCGWINSZ, bytes(8)))
        if 0 < columns <= width and 0 < rows <= height:
            return width // columns, height // rows
    return None


def _half_block_graphics() -> Graphics:
    """Return the settings for half blocks, with the number of colours that the environment variables imply."""
    term = os.environ.get("TERM", "")
    is_relayed = "TMUX" in os.environ or "STY" in os.environ or term.startswith(("screen", "tmux"))
    is_true = os.environ.get("COLORTERM", "").lower() in ("truecolor", "24bit") or "WT_SESSION" in os.environ
    # Every console of Windows 10 and later has 24-bit colour, and none says so.
    if is_true or sys.platform == "win32" or any(name in term for name in TRUE_COLOUR_TERMS):
        return Graphics(colours=TRUE_COLOUR, is_relayed=is_relayed)
    colours = 256 if "256" in term else 16
    is_apple = os.environ.get("TERM_PROGRAM") == "Apple_Terminal"  # it has no true colour, whatever COLORTERM says
    advice = "use another terminal" if is_apple else "set COLORTERM=truecolor"
    warning = f"Only {colours} colours here. Press o for a PNG, or {advice}."
    return Graphics(colours=colours, warning=warning, is_relayed=is_relayed)


def _query_terminal(questions: bytes) -> bytes | None:
    """Send questions to the terminal, and return all its replies. Return None on Windows."""
    if sys.platform == "win32":
        return None
    import select
    import termios
    import tty

    stdin, replies = sys.stdin.fileno(), b""
    before = termios.tcgetattr(stdin)
    try:
        tty.setcbreak(stdin, termios.TCSANOW)
        sys.stdout.flush()
        # Some terminals show the first question as text, so the line is erased.
        os.write(sys.stdout.fileno(), questions + b"\r\x1b[K")
        end = time.monotonic() + REPLY_TIMEOUT
        while not CURSOR_REPLY.search(replies) and select.select([stdin], [], [], max(end - time.monotonic(), 0))[0]:
            if not (more := os.read(stdin, 1024)):
                break
            replies += more
    finally:
        termios.tcsetattr(stdin, termios.TCSANOW, before)
    return replies
