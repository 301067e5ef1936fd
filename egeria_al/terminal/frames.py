"""Drawing frames in background threads, so that keys are not delayed, and saving a view as a PNG."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image as Picture

from egeria_al.core.tiles import Array, Window
from egeria_al.learning.session import Session
from egeria_al.learning.session_imagery import Question
from egeria_al.mapping.pictures import OVERLAY_TINT, write_png
from egeria_al.terminal import drawing
from egeria_al.terminal.drawing import DisplayOptions, Montage, Size, View, question_montage
from egeria_al.terminal.graphics import Graphics, half_blocks

Result = TypeVar("Result")

KEPT = 24  # how many frames of questions are cached
SMALLEST_OVERVIEW = 3  # rows of characters; with fewer, the overview is left blank
# With this few colours the map is drawn opaque, since a tinted colour might not match the legend.
OPAQUE_COLOURS = 16

WIDTH, HEIGHT = 1200, 800  # the size of a saved PNG


@dataclass(frozen=True)
class FrameSettings:
    """Everything that affects a frame besides its subject. Sizes are in characters."""

    size: Size
    overview_size: Size
    zoom: int
    look: DisplayOptions
    graphics: Graphics

    @property
    def pixels(self) -> Size:
        """The picture's width and height in pixels."""
        return self.graphics.pixels(*self.size)


@dataclass(frozen=True, eq=False)
class Frame:
    """A picture and its overview, encoded as lines for the terminal. The other fields are those of `Montage`."""

    view: View
    lines: list[str]
    overview: list[str]
    bars: list[str]
    dates: list[int]


class Frames:
    """An object that draws frames in background threads, and caches those of the latest questions."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._imagery = session.imagery
        self._threads = ThreadPoolExecutor(2)
        self._kept: dict[tuple[Question, FrameSettings], asyncio.Future[Frame]] = {}
        self._backdrop = lru_cache(maxsize=16)(self._read_backdrop)

    def close(self) -> None:
        """Cancel the drawing that has not begun, without waiting for the rest."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def run_in_thread(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """Run `work` in a drawing thread, and return a future for its result."""
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def question_frame(self, question: Question, setting: FrameSettings) -> asyncio.Future[Frame]:
        """Return a future for a question's frame.

        Drawing starts at once and the future is cached, so an early call makes the frame ready for a later one.
        """
        future = self._kept.pop((question, setting), None)
        if future is None or future.cancelled() or (future.done() and future.exception()):
            future = self.run_in_thread(lambda: self._question_frame(question, setting))
            # Reading the error keeps asyncio from logging it. It is reported when the frame is shown.
            future.add_done_callback(lambda done: done.cancelled() or done.exception())
        self._kept[question, setting] = future
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return future

    def map_frame(
        self, view: View, codes: Array | None, marked: Sequence[Window], setting: FrameSettings
    ) -> asyncio.Future[Frame]:
        """Return a future for a frame of the map view, tinted by `codes` if they are given."""

        def draw() -> Frame:
            session = self._session
            tint = 1 if setting.graphics.colours <= OPAQUE_COLOURS else OVERLAY_TINT
            backdrop = self._backdrop(view, setting.look)
            rgb = drawing.map_picture(
                backdrop, codes, view, session.labels_on(view.image), marked, session.colours, tint
            )
            rgb, bar = drawing.with_scale_bar(rgb, view, self._imagery.pixel_metres(view.image))
            return self._encode_frame(Montage(rgb, view, [bar], [view.image]), view.window, setting)

        return self.run_in_thread(draw)

    def _question_frame(self, question: Question, setting: FrameSettings) -> Frame:
        """Draw and encode a question's frame."""
        montage = question_montage(self._imagery, question, setting.pixels, setting.zoom, setting.look)
        return self._encode_frame(montage, question.window, setting)

    def _encode_frame(self, montage: Montage, marked: Window, setting: FrameSettings) -> Frame:
        """Encode a picture for the terminal, and add an overview of its image with `marked` outlined."""
        view, graphics = montage.view, setting.graphics
        columns, rows = setting.overview_size
        overview = [f"\x1b[48;5;233m{' ' * columns}\x1b[0m"] * rows
        if columns and rows >= SMALLEST_OVERVIEW:
            whole = drawing.whole_image(self._imagery, view.image, (columns, 2 * rows))
            overview = half_blocks(
                drawing.overview_picture(self._backdrop(whole, None), whole, marked), graphics.colours
            )
        return Frame(view, graphics.lines(montage.rgb, *setting.size), overview, montage.bars, montage.dates)

    def _read_backdrop(self, view: View, look: DisplayOptions | None) -> Array:
        """Draw the imagery of a view as RGBA. If `look` is None, draw a smoothed overview at the original contrast."""
        if look is None:
            finer = self._imagery.overview(view.image, view.window, 4 * view.width, 4 * view.height)
            return np.asarray(Picture.fromarray(finer).reduce(4))
        return drawing.with_site_borders(self._imagery, view, drawing.backdrop(self._imagery, view, look))


def open_as_png(
    session: Session, view: View, zoom: int, look: DisplayOptions, subject: Question, codes: Array | None
) -> str:
    """Save the view as view.png in the project's folder, try to open it, and return a message for the user.

    With `codes` it shows the map, and otherwise the question's panels.
    """
    large = replace(view, width=WIDTH, height=max(WIDTH * view.window.height // view.window.width, 1))
    imagery = session.imagery
    if codes is None:
        rgb = question_montage(imagery, subject, (WIDTH, HEIGHT), zoom, look).rgb
    else:
        codes = np.asarray(Picture.fromarray(codes).resize((large.width, large.height), Picture.Resampling.NEAREST))
        rgb = drawing.map_picture(
            drawing.backdrop(imagery, large, look), codes, large, [], [subject.window], session.colours
        )
    path = session.folder / "view.png"
    write_png(path, rgb, "")
    return f"{'Opened' if _open(path) else 'No viewer here. Saved as'} {path}"


def _open(path: Path) -> bool:
    """Open a file in the system's viewer, and tell whether one could be started."""
    try:
        if sys.platform == "win32":
            os.startfile(path)
        elif sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            command, nowhere = "open" if sys.platform == "darwin" else "xdg-open", subprocess.DEVNULL
            subprocess.Popen([command, path], stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)
        else:
            return False
    except OSError:
        return False
    return True
