"""Laying out and updating the screen: the picture, the side panel and the message line."""

import asyncio
import sys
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
from egeria_al.terminal.drawing import DisplayOptions, View
from egeria_al.terminal.frames import Frame, Frames, FrameSettings
from egeria_al.terminal.graphics import FORGET_KITTY_IMAGE, Graphics
from egeria_al.terminal.guard import NO_REPLY, KeyGuard
from egeria_al.terminal.map_view import MapView

WAITING = "Waiting for the project's database, which another program has locked."
WHERE_IS_THE_CURSOR = "\x1b[6n"
# Only this many pictures are drawn in advance, since each new batch discards them and drawing slows learning.
AHEAD = 2
GUIDED_ANSWERS = 20  # after this many answers, the user is no longer asked to point at examples
FONT_CHECK = 0.5  # seconds between checks of the character size
HEADING_ROWS, PROGRESS_ROWS, FOOT_ROWS = 4, 6, 2  # the side panel's top and bottom, and the two lines under it
FEWEST_VERDICT_ROWS = 4  # these are kept even if the list of classes then does not fit
AFTER_PAINT = 0.02  # seconds to wait before drawing ahead, while another thread writes the picture out


class Canvas(Widget):
    """A widget that shows a picture made of ready lines of text and escape codes.

    Each line is sent whole, since giving every cell a style would make a key press too slow.
    """

    ALLOW_SELECT = False

    class Resized(Message):
        pass

    class Painted(Message):
        """The message that these lines were sent to the terminal.

        Textual sends lines as it renders them, so this message is always handled afterwards.
        """

        def __init__(self, lines: list[str]) -> None:
            super().__init__()
            self.lines = lines

    lines: list[str] | None = None
    _made_for = (0, 0)

    def show(self, lines: list[str] | None, size: tuple[int, int] = (0, 0)) -> None:
        """Show lines that were drawn for this size in characters. None clears the canvas."""
        self.lines, self._made_for = lines, size
        self.refresh()

    def on_resize(self) -> None:
        self.post_message(self.Resized())

    def render_lines(self, crop: Region) -> list[Strip]:
        """Return the picture's lines for Textual, or blank lines if there is no picture of the current size."""
        if self.lines is None or self._made_for != self.size or crop.width != self.size.width:
            return [Strip.blank(crop.width, self.rich_style)] * crop.height
        if crop.height == self.size.height:
            self.app.post_message(self.Painted(self.lines))
        invisible = [(ControlType.CURSOR_FORWARD, 0)]
        return [Strip([Segment(line, None, invisible)], crop.width) for line in self.lines[crop.y : crop.bottom]]


class Display(App[None]):
    """The screen's layout and drawing, without its keys. It implements the `View` protocol of a session."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    Screen { background: #121212; color: #e4e4e4; overflow: hidden; }
    #picture, #help, #outcome { width: 1fr; height: 1fr; }
    #help, #outcome { display: none; padding: 0 1; }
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
        self._frame_subject: Question | None = None  # the question that `frame` shows
        self._zoom, self._look = 0, DisplayOptions(chosen_contrast(session.folder, session.labeller))
        # Until this time, what looks like a key may be part of a late reply to the questions about graphics.
        self._ignore_keys_until = time.monotonic() + NO_REPLY if graphics.is_reply_due else 0.0
        # The latest live map: its view, the suggestions at the time it was made, and its class codes.
        self._map_codes: tuple[View, object, Array | None] | None = None
        self._picture, self._overview = Canvas(id="picture"), Canvas(id="overview")
        names = ("help", "outcome", "heading", "classes", "progress", "message", "keys")
        self._texts = {name: Static(id=name) for name in names}
        self._help_pages: list[Text] = []  # the one that shows, and those that follow it
        self._date_codes: list[int | None] | None = None  # the classes given so far, while a place is answered by date
        self._written: dict[str, Text] = {}

    def compose(self) -> ComposeResult:
        """Yield the screen's widgets."""
        with Horizontal():
            yield self._picture
            yield self._texts["help"]
            yield self._texts["outcome"]
            yield Vertical(
                self._texts["heading"], self._texts["classes"], self._overview, self._texts["progress"], id="side"
            )
        yield self._texts["message"]
        yield Input(compact=True, disabled=True, id="name")
        yield self._texts["keys"]

    def on_mount(self) -> None:
        """Test whether the terminal reports its cursor position, and start watching the font size."""
        for _ in range(1 + self.graphics.is_reply_due):
            self.guard.probed()
        self._send(WHERE_IS_THE_CURSOR)
        if self.graphics.protocol != "blocks":
            self.set_interval(FONT_CHECK, self._redraw_if_font_changed)

    def _redraw_if_font_changed(self) -> None:
        """Draw the picture again if the size of a character has changed."""
        if (cell := cell_size()) and cell != self.graphics.cell:
            self.graphics = replace(self.graphics, cell=cell)
            self._show()

    def on_unmount(self) -> None:
        self.frames.close()

    @property
    def subject(self) -> Question | None:
        """The tile or point that a key would answer for: the map's cursor, or else the current question."""
        current = self.session.current
        if current and self._date_codes is not None:
            return current.on_date(len(self._date_codes))
        return self.map.cursor if self.map else current

    @property
    def setting(self) -> FrameSettings:
        """The current sizes and options with which a frame is drawn."""
        return FrameSettings(self._picture.size, self._overview.size, self._zoom, self._look, self.graphics)

    def say(self, message: str, is_warning: bool = False) -> None:
        """Show a message on the message line, in red if it is a warning. A closed screen prints only warnings."""
        if self.is_running:
            self._write("message", Text(message, "#ff8787" if is_warning else "", no_wrap=True, overflow="ellipsis"))
        elif is_warning:
            sys.stderr.write(f"{message}\n")

    def say_waiting(self) -> None:
        """Say that the database is locked. The wait holds up all drawing, so this goes straight to the terminal."""
        if self.is_running:
            text = WAITING[: self.size.width - 1]
            self._send(f"\x1b7\x1b[{self.size.height - 1};1H\x1b[0;91m{text}\x1b[K\x1b[0m\x1b8")
            self.call_later(self._texts["message"].refresh)

    def ask(self, request: str, on_answer: Callable[[str, float], None]) -> None:
        """Prompt for a line of text. `on_answer` is called with the text and the time at which it was entered."""
        prompt = self.query_one(Input)
        prompt.placeholder, self._on_answer = request, on_answer
        prompt.display, prompt.disabled, self._texts["message"].display = True, False, False
        self.screen.set_focus(prompt)

    def close_prompt(self) -> None:
        """Clear and hide the prompt, and show the message line again."""
        prompt = self.query_one(Input)
        prompt.value, prompt.display, prompt.disabled, self._texts["message"].display = "", False, True, True

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.close_prompt()
        self._on_answer(event.value, event.time)

    def _write(self, name: str, text: Text) -> None:
        """Update the text widget of this name, if its text has changed."""
        old = self._written.get(name)
        if old != text or old.style != text.style:
            self._written[name] = text
            self._texts[name].update(
                text, layout=old is None or (name == "classes" and old.plain.count("\n") != text.plain.count("\n"))
            )

    def _send(self, codes: str) -> None:
        """Send escape codes to the terminal, in order with Textual's own output."""
        # Textual has no public way to queue codes among its frames, and writing directly could split a frame.
        if self._driver:
            self._driver.write(codes)

    def learned(self, has_new_question: bool) -> None:
        """Update the screen after news from the learner, or when the search for more places begins or ends."""
        if self.map or has_new_question:
            self._show(is_new=self.map is None)
        self._update_side()
        self.call_after_refresh(self._draw_ahead)

    def _show(self, is_new: bool = True) -> None:
        """Show the current question or map, at once if its frame is ready and otherwise when it is drawn.

        With `is_new`, no answer is accepted until the picture has reached the terminal.
        """
        if is_new:
            self.guard.picture_pending()
        self._update_side()
        if self._choose_page():
            self.call_after_refresh(self._show, is_new)  # the picture has no size until then
            return
        subject, setting = self.subject, self.setting
        if not (all(setting.size) and self._picture.display):
            return
        ahead = self.frames.question_frame(subject, setting) if subject and not self.map else None
        if subject and ahead and ahead.done() and not ahead.exception():
            self.workers.cancel_group(self, "paint")
            self._show_frame(ahead.result(), subject, setting)
        else:
            self.run_worker(self._paint, group="paint", exclusive=True)  # type: ignore[arg-type]

    def _choose_page(self) -> bool:
        """Show the help, an audit's outcome or else the picture, and tell whether that is a change."""
        is_over = self.session.mode is Mode.AUDIT and self.subject is None
        pages: list[Widget] = [self._texts["help"], self._texts["outcome"], self._picture]
        chosen = pages[0 if self._help_pages else 1 if is_over else 2]
        if chosen.display:
            return False
        for page in pages:
            page.display = page is chosen
        self._picture.show(None)
        if is_over:
            self._overview.show(None)
        if self.graphics.protocol == "kitty":
            self._send(FORGET_KITTY_IMAGE)
        self.guard.picture_pending()
        return True

    async def _paint(self) -> None:
        """Wait for the frame of the current question or map and show it, or show the error if drawing fails."""
        subject, setting = self.subject, self.setting
        if subject is None:
            self._picture.show(None)
            return
        try:
            if self.map:
                await self._paint_map(self.map, setting)
            else:
                self._show_frame(await asyncio.shield(self.frames.question_frame(subject, setting)), subject, setting)
        except (EgeriaError, OSError) as error:
            self._picture.show(None)
            self.say(str(error), is_warning=True)

    async def _paint_map(self, map_view: MapView, setting: FrameSettings) -> None:
        """Show the map view with the class colours at hand, and then with new ones if those are out of date."""
        view, batch, marked = map_view.view(setting.pixels), self.session.suggestions, map_view.marked
        cached = self._map_codes if self._map_codes and self._map_codes[0] == view else (view, None, None)
        self._show_frame(
            await self.frames.map_frame(view, cached[2] if map_view.tinted else None, marked, setting),
            map_view.cursor,
            setting,
        )
        if map_view.tinted and cached[1] is not batch:
            await asyncio.sleep(0.1)  # wait, so that a quick series of keys asks for only one map
            codes = await self.session.paint(view.image, view.window, view.width, view.height)
            self._map_codes = view, batch, codes
            self._show_frame(await self.frames.map_frame(view, codes, marked, setting), map_view.cursor, setting)

    def _show_frame(self, frame: Frame, subject: Question, setting: FrameSettings) -> None:
        """Put a finished frame on the screen."""
        self.frame, self._frame_subject = frame, subject
        self._picture.show(frame.lines, setting.size)
        self._overview.show(frame.overview, setting.overview_size)
        self._update_heading()

    def on_canvas_painted(self, event: Canvas.Painted) -> None:
        """Note that the current picture was sent, and ask for the cursor position to learn when it has arrived."""
        if self.frame and event.lines is self.frame.lines and self._frame_subject == self.subject:
            self.guard.sent(event.time)  # key events are timed by the same clock
            self._send(WHERE_IS_THE_CURSOR)
            self.set_timer(AFTER_PAINT, self._draw_ahead)

    def _draw_ahead(self) -> None:
        """Start drawing the pictures of the next questions."""
        for question in self.session.questions_to_draw_ahead()[:AHEAD] if all(self._picture.size) else ():
            self.frames.question_frame(question, self.setting)

    def on_cursor_position(self, event: events.CursorPosition) -> None:
        """Note the terminal's reply, which shows that it has received everything sent before the question."""
        self._ignore_keys_until = min(self._ignore_keys_until, event.time)
        self.guard.replied(event.time)

    def on_canvas_resized(self) -> None:
        if self.graphics.protocol != "blocks":
            self._redraw_if_font_changed()
        self._show(is_new=False)

    def on_resize(self) -> None:
        if self._written.get("outcome") and self.subject is None:  # a hidden picture reports no new size
            self.call_after_refresh(self._update_side)

    def _update_side(self) -> None:
        """Update the side panel, the line that lists the keys, and the outcome of an audit that has no question."""
        session = self.session
        if session.mode is Mode.AUDIT and self.subject is None:
            title, body = texts.outcome(session.refill_thread is not None, session.refill_error, session.verdicts)
            width = self.size.width - self.query_one("#side").outer_size.width - 2
            top = texts.wrapped(title, width)
            rows = self.size.height - FOOT_ROWS - len(top)
            self._write("outcome", Text("\n").join(top + texts.fitted(body, width, rows)))
        if session.refill_thread:  # it may hold the database, and waiting for that would freeze the keys
            return
        counts = session.counts()
        shares = session.suggestions.shares if session.suggestions else {}
        colours = session.colours
        lines = [
            texts.ClassLine(colours[code], name, counts[code], shares.get(code, 0.0 if shares else None))
            for code, name in session.classes.items()
        ]
        self._update_heading()
        self._write("classes", texts.class_list(lines, self._texts["heading"].size.width or texts.SIDE_WIDTH))
        if session.mode is Mode.AUDIT:
            self._update_audit_progress()
        elif (lacking := session.classes_without_example()) and counts.total() < GUIDED_ANSWERS:
            key_index = list(session.classes).index(lacking[0])
            self._write("progress", texts.guide(session.classes[lacking[0]], key_index, is_on_map=self.map is not None))
        else:
            self._write("progress", texts.progress(session.suggestions, session.status))
        self._write("keys", texts.footer(self._footer))

    def _update_audit_progress(self) -> None:
        """Write what is asked at the bottom of the side panel, under as much of the latest verdicts as fits."""
        session, subject, widget = self.session, self.subject, self._texts["progress"]
        if subject and subject.dates:
            surveys = [session.imagery.survey_of(image) for image, _ in subject.dates]
            is_asked = [point is not None for point in subject.date_points]
            loss = [session.name_of(code) for code in session.usual_loss]
            text = texts.pair_progress(session.points_left, surveys, is_asked, loss)
        else:
            text = texts.audit_progress(session.points_left) if subject else Text()
        width = widget.size.width or texts.SIDE_WIDTH
        lines = texts.wrapped(text, width)
        if session.verdicts:
            free = self.size.height - FOOT_ROWS - HEADING_ROWS - len(session.classes) - len(lines) - 2
            verdicts = texts.fitted(session.verdicts, width, max(free, FEWEST_VERDICT_ROWS))
            lines = [Text("At the last check:", "dim"), *verdicts, Text(), *lines]
        widget.styles.height = max(len(lines), PROGRESS_ROWS)
        self._write("progress", Text("\n").join(lines))

    @property
    def _footer(self) -> str:
        """The name of the footer that lists the keys which apply now."""
        if self.session.mode is not Mode.AUDIT:
            return self._mode
        if self.subject is None:
            return "no question"
        if self._date_codes is not None:
            return "date by date"
        return "both dates" if len(self.subject.asked) > 1 else self._mode

    @property
    def _mode(self) -> str:
        """The name of the mode for the heading and footer: the session's mode, "map" or "edit"."""
        return self.session.mode if self.map is None else "edit" if self.map.makes_edits else "map"

    def _update_heading(self) -> None:
        """Update the heading with the mode, survey, site or else image, position and scale bars."""
        subject, imagery = self.subject, self.session.imagery
        lines = []
        if subject:
            site = imagery.site_at(subject.place)
            lines = [
                f"Site: {site}" if site else imagery.image(subject.image).path.name,
                "at {}, {}".format(*subject.window.centre),
            ]
        if subject and self.frame and self._frame_subject == subject:
            lines.append(f"{'Bars' if len(self.frame.bars) > 1 else 'Bar'}: {', '.join(self.frame.bars)}")
            if len(self.frame.dates) > 1 and not subject.dates:
                lines[0] = f"Left: {imagery.survey_of(self.frame.dates[0])}"
        surveys = [imagery.survey_of(image) for image, _ in subject.asked] if subject else [self.session.survey]
        self._write("heading", texts.heading(self._mode, ", ".join(surveys), "\n".join(lines)))
