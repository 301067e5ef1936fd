"""What the screen shows: the picture, the side panel and the message line."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from rich.segment import ControlType, Segment
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.containers import Horizontal, Vertical
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, Static

from egeria_al.core.errors import EgeriaError
from egeria_al.core.tiles import Array
from egeria_al.learning.session import Mode, Session
from egeria_al.learning.session_imagery import Question
from egeria_al.terminal import texts
from egeria_al.terminal.contrast import chosen_contrast
from egeria_al.terminal.detect import cell_size
from egeria_al.terminal.drawing import Look, View
from egeria_al.terminal.frames import Frame, Frames, Setting
from egeria_al.terminal.graphics import Graphics
from egeria_al.terminal.guard import NO_REPLY, KeyGuard
from egeria_al.terminal.map_view import MapView

WHERE_IS_THE_CURSOR = "\x1b[6n"
AHEAD = 2  # pictures drawn in advance; each new batch discards them, and drawing competes with learning
GUIDED_ANSWERS = 20  # after so many, a newcomer is no longer asked to point at examples
FONT_CHECK = 0.5  # seconds between looks at the size of a character
AFTER_PAINT = 0.02  # seconds left to the thread that writes the picture out


class Canvas(Widget):
    """Each line goes out as one piece of ready text; a style for every cell would take longer than a key press may."""

    ALLOW_SELECT = False

    class Resized(Message):
        pass

    class Painted(Message):
        """Heard only after the lines have been handed to the terminal, which Textual does as it renders them."""

        def __init__(self, lines: list[str]) -> None:
            super().__init__()
            self.lines = lines

    lines: list[str] | None = None
    _made_for = (0, 0)

    def show(self, lines: list[str] | None, size: tuple[int, int] = (0, 0)) -> None:
        self.lines, self._made_for = lines, size
        self.refresh()

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def render_lines(self, crop: Region) -> list[Strip]:
        if self.lines is None or self._made_for != self.size or crop.width != self.size.width:
            return [Strip.blank(crop.width, self.rich_style)] * crop.height
        if crop.height == self.size.height:
            self.app.post_message(self.Painted(self.lines))
        invisible = [(ControlType.CURSOR_FORWARD, 0)]
        return [Strip([Segment(line, None, invisible)], crop.width) for line in self.lines[crop.y : crop.bottom]]


class Display(App[None]):
    """The `View` of a session."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    Screen { background: #121212; color: #e4e4e4; overflow: hidden; }
    #picture, #help { width: 1fr; height: 1fr; }
    #help { display: none; padding: 0 1; }
    #side { width: 25%; min-width: 27; max-width: 42; padding: 0 0 0 1; }
    #heading { height: 4; }
    #classes { height: auto; }
    #overview { height: 1fr; max-height: 14; margin-top: 1; }
    #progress { height: 6; dock: bottom; }
    #message, #keys, #name { height: 1; }
    #keys { background: #262626; }
    #name { display: none; }
    """

    def __init__(self, session: Session, graphics: Graphics, greeting: str = "") -> None:
        super().__init__()
        self.greeting = greeting
        self.session = session
        self.graphics = graphics
        self.frames = Frames(session)
        self.guard = KeyGuard(graphics.is_relayed)
        self.map: MapView | None = None
        self.frame: Frame | None = None
        self._framed: Question | None = None
        self._zoom, self._look = 0, Look(chosen_contrast(session.folder, session.labeller))
        # Until then, what looks like a key may be part of a late reply to the questions about graphics.
        self._deaf_until = time.monotonic() + NO_REPLY if graphics.is_reply_due else 0.0
        self._map_codes: tuple[View, object, Array | None] | None = None
        self._picture, self._overview = Canvas(id="picture"), Canvas(id="overview")
        self._texts = {name: Static(id=name) for name in ("help", "heading", "classes", "progress", "message", "keys")}
        self._written: dict[str, Text] = {}

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield self._picture
            yield self._texts["help"]
            yield Vertical(
                self._texts["heading"], self._texts["classes"], self._overview, self._texts["progress"], id="side"
            )
        yield self._texts["message"]
        yield Input(compact=True, disabled=True, id="name")
        yield self._texts["keys"]

    def on_mount(self) -> None:
        for _ in range(1 + self.graphics.is_reply_due):
            self.guard.probed()
        self._send(WHERE_IS_THE_CURSOR)
        if self.graphics.protocol != "blocks":
            self.set_interval(FONT_CHECK, self._follow_font)
        self._write("help", texts.help_text(self.session.mode is Mode.AUDIT))

    def _follow_font(self) -> None:
        if (cell := cell_size()) and cell != self.graphics.cell:
            self.graphics = replace(self.graphics, cell=cell)
            self._show()

    def on_unmount(self) -> None:
        self.frames.close()

    @property
    def subject(self) -> Question | None:
        return self.map.cursor if self.map else self.session.current

    @property
    def setting(self) -> Setting:
        return Setting(self._picture.size, self._overview.size, self._zoom, self._look, self.graphics)

    def say(self, message: str, is_warning: bool = False) -> None:
        self._write("message", Text(message, "#ff8787" if is_warning else "", no_wrap=True, overflow="ellipsis"))

    def ask(self, request: str, on_answer: Callable[[str, float], None]) -> None:
        """For a line of text, which is given to `on_answer` with its time."""
        prompt = self.query_one(Input)
        prompt.placeholder, self._on_answer = request, on_answer
        prompt.display, prompt.disabled, self._texts["message"].display = True, False, False
        self.screen.set_focus(prompt)

    def close_prompt(self) -> None:
        prompt = self.query_one(Input)
        prompt.value, prompt.display, prompt.disabled, self._texts["message"].display = "", False, True, True

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.close_prompt()
        self._on_answer(event.value, event.time)

    def _write(self, name: str, text: Text) -> None:
        old = self._written.get(name)
        if old != text or old.style != text.style:
            self._written[name] = text
            self._texts[name].update(
                text, layout=old is None or (name == "classes" and old.plain.count("\n") != text.plain.count("\n"))
            )

    def _send(self, codes: str) -> None:
        # Textual has no public way to put codes in the queue of its frames, and writing past it would tear them.
        if self._driver:
            self._driver.write(codes)

    def learned(self, has_new_question: bool) -> None:
        if self.map or has_new_question:
            self._show(is_new=self.map is None)
        self._update_side()
        self.call_after_refresh(self._fetch_ahead)

    def _show(self, is_new: bool = True) -> None:
        if is_new:
            self.guard.cover()
        self._update_side()
        subject, setting = self.subject, self.setting
        if not all(setting.size):
            return
        ahead = self.frames.of_question(subject, setting) if subject and not self.map else None
        if subject and ahead and ahead.done() and not ahead.exception():
            self.workers.cancel_group(self, "paint")
            self._put(ahead.result(), subject, setting)
        else:
            self.run_worker(self._paint(), group="paint", exclusive=True)

    async def _paint(self) -> None:
        subject, setting = self.subject, self.setting
        if subject is None:
            self._picture.show(None)
            return
        try:
            if self.map:
                await self._paint_map(self.map, setting)
            else:
                self._put(await asyncio.shield(self.frames.of_question(subject, setting)), subject, setting)
        except (EgeriaError, OSError) as error:
            self._picture.show(None)
            self.say(str(error), is_warning=True)

    async def _paint_map(self, place: MapView, setting: Setting) -> None:
        view, batch, marked = place.view(setting.pixels), self.session.suggestions, place.marked
        known = self._map_codes if self._map_codes and self._map_codes[0] == view else (view, None, None)
        self._put(
            await self.frames.of_map(view, known[2] if place.tinted else None, marked, setting), place.cursor, setting
        )
        if place.tinted and known[1] is not batch:
            await asyncio.sleep(0.1)  # a run of keys asks for one map, not one each
            codes = await self.session.paint(view.image, view.window, view.width, view.height)
            self._map_codes = view, batch, codes
            self._put(await self.frames.of_map(view, codes, marked, setting), place.cursor, setting)

    def _put(self, frame: Frame, subject: Question, setting: Setting) -> None:
        self.frame, self._framed = frame, subject
        self._picture.show(frame.lines, setting.size)
        self._overview.show(frame.overview, setting.overview_size)
        self._update_heading()

    def on_canvas_painted(self, event: Canvas.Painted) -> None:
        if self.frame and event.lines is self.frame.lines and self._framed == self.subject:
            self.guard.sent(event.time)  # keys are stamped by the same clock
            self._send(WHERE_IS_THE_CURSOR)
            self.set_timer(AFTER_PAINT, self._fetch_ahead)

    def _fetch_ahead(self) -> None:
        for question in self.session.worth_drawing()[:AHEAD] if all(self._picture.size) else ():
            self.frames.of_question(question, self.setting)

    def on_cursor_position(self, event: events.CursorPosition) -> None:
        self._deaf_until = min(self._deaf_until, event.time)
        self.guard.replied(event.time)

    def on_canvas_resized(self) -> None:
        if self.graphics.protocol != "blocks":
            self._follow_font()
        self._show(is_new=False)

    def _update_side(self) -> None:
        session = self.session
        counts = session.counts()
        shares = session.suggestions.shares if session.suggestions else {}
        colours = session.colours
        lines = [
            texts.ClassLine(colours[code], name, counts[code], shares.get(code, 0.0 if shares else None))
            for code, name in session.classes.items()
        ]
        self._update_heading()
        self._write("classes", texts.class_list(lines, self._texts["heading"].size.width or texts.SIDE_WIDTH))
        subject, imagery = self.subject, session.imagery
        if subject and subject.dates:
            dates = [imagery.survey_of(image) for image, _ in subject.dates]
            self._write("progress", texts.pair_progress(session.points_left, dates, imagery.survey_of(subject.image)))
        elif session.mode is Mode.AUDIT:
            self._write("progress", texts.audit_progress(session.points_left))
        elif (lacking := session.classes_without_example()) and counts.total() < GUIDED_ANSWERS:
            place = list(session.classes).index(lacking[0])
            self._write("progress", texts.guide(session.classes[lacking[0]], place, is_on_map=self.map is not None))
        else:
            self._write("progress", texts.progress(session.suggestions, session.status))
        self._write("keys", texts.footer(self._mode))

    @property
    def _mode(self) -> str:
        return self.session.mode if self.map is None else "edit" if self.map.makes_edits else "map"

    def _update_heading(self) -> None:
        subject, imagery = self.subject, self.session.imagery
        lines = []
        if subject:
            lines = [imagery.image(subject.image).path.name, "at {}, {}".format(*subject.window.centre)]
        if subject and self.frame and self._framed == subject:
            lines.append(f"{'Bars' if len(self.frame.bars) > 1 else 'Bar'}: {', '.join(self.frame.bars)}")
            if len(self.frame.dates) > 1 and not subject.dates:
                lines[0] = f"Left: {imagery.survey_of(self.frame.dates[0])}"
        survey = imagery.survey_of(subject.image) if subject else self.session.survey
        self._write("heading", texts.heading(self._mode, survey, "\n".join(lines)))
