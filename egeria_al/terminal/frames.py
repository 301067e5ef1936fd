"""Preparing pictures away from the thread that reads keys, and saving one as a PNG."""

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
from egeria_al.terminal.drawing import Look, Montage, Size, View, question_sheet
from egeria_al.terminal.graphics import Graphics, half_blocks

Result = TypeVar("Result")

KEPT = 24
SMALLEST_OVERVIEW = 3
OPAQUE_COLOURS = 16  # with so few, only a class's own colour is sure to be drawn as its legend is


WIDTH, HEIGHT = 1200, 800


@dataclass(frozen=True)
class Setting:
    """All that shapes a frame besides its subject. Sizes are in characters."""

    size: Size
    overview_size: Size
    zoom: int
    look: Look
    graphics: Graphics

    @property
    def pixels(self) -> Size:
        return self.graphics.pixels(*self.size)


@dataclass(frozen=True, eq=False)
class Frame:
    view: View
    lines: list[str]
    overview: list[str]
    bars: list[str]
    dates: list[int]


class Frames:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._imagery = session.imagery
        self._threads = ThreadPoolExecutor(2)
        self._kept: dict[tuple[Question, Setting], asyncio.Future[Frame]] = {}
        self._backdrop = lru_cache(maxsize=16)(self._read_backdrop)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def aside(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work)

    def of_question(self, question: Question, setting: Setting) -> asyncio.Future[Frame]:
        """Begun at once, and kept, so that asking ahead of time makes it ready."""
        future = self._kept.pop((question, setting), None)
        if future is None or future.cancelled() or (future.done() and future.exception()):
            future = self.aside(lambda: self._question_frame(question, setting))
            future.add_done_callback(lambda done: done.cancelled() or done.exception())  # heard when it is shown
        self._kept[question, setting] = future
        if len(self._kept) > KEPT:
            del self._kept[next(iter(self._kept))]
        return future

    def of_map(
        self, view: View, codes: Array | None, marked: Sequence[Window], setting: Setting
    ) -> asyncio.Future[Frame]:
        def draw() -> Frame:
            session = self._session
            tint = 1 if setting.graphics.colours <= OPAQUE_COLOURS else OVERLAY_TINT
            backdrop = self._backdrop(view, setting.look)
            rgb = drawing.map_picture(
                backdrop, codes, view, session.labels_on(view.image), marked, session.colours, tint
            )
            rgb, bar = drawing.with_scale_bar(rgb, view, self._imagery.pixel_metres(view.image))
            return self._frame(Montage(rgb, view, [bar], [view.image]), view.window, setting)

        return self.aside(draw)

    def _question_frame(self, question: Question, setting: Setting) -> Frame:
        sheet = question_sheet(self._imagery, question, setting.pixels, setting.zoom, setting.look)
        return self._frame(sheet, question.window, setting)

    def _frame(self, sheet: Montage, marked: Window, setting: Setting) -> Frame:
        view, graphics = sheet.view, setting.graphics
        columns, rows = setting.overview_size
        overview = [f"\x1b[48;5;233m{' ' * columns}\x1b[0m"] * rows
        if columns and rows >= SMALLEST_OVERVIEW:
            whole = drawing.whole_image(self._imagery, view.image, (columns, 2 * rows))
            overview = half_blocks(
                drawing.overview_picture(self._backdrop(whole, None), whole, marked), graphics.colours
            )
        return Frame(view, graphics.lines(sheet.rgb, *setting.size), overview, sheet.bars, sheet.dates)

    def _read_backdrop(self, view: View, look: Look | None) -> Array:
        if look is None:
            finer = self._imagery.overview(view.image, view.window, 4 * view.width, 4 * view.height)
            return np.asarray(Picture.fromarray(finer).reduce(4))
        return drawing.backdrop(self._imagery, view, look)


def open_as_png(session: Session, view: View, zoom: int, look: Look, subject: Question, codes: Array | None) -> str:
    """Returns what to tell the user."""
    large = replace(view, width=WIDTH, height=max(WIDTH * view.window.height // view.window.width, 1))
    imagery = session.imagery
    if codes is None:
        rgb = question_sheet(imagery, subject, (WIDTH, HEIGHT), zoom, look).rgb
    else:
        codes = np.asarray(Picture.fromarray(codes).resize((large.width, large.height), Picture.Resampling.NEAREST))
        rgb = drawing.map_picture(
            drawing.backdrop(imagery, large, look), codes, large, [], [subject.window], session.colours
        )
    path = session.folder / "view.png"
    write_png(path, rgb, "")
    return f"{'Opened' if _open(path) else 'No viewer here. Saved as'} {path}"


def _open(path: Path) -> bool:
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
