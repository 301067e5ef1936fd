"""The screen's application class, which handles the keys. Keys that work only on the map are in `map_keys`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import Input

from egeria_al.core.errors import EgeriaError
from egeria_al.learning.session import Mode
from egeria_al.learning.session_imagery import Question
from egeria_al.terminal import texts
from egeria_al.terminal.contrast import LEVELS, remember_contrast
from egeria_al.terminal.frames import open_as_png
from egeria_al.terminal.guard import Verdict
from egeria_al.terminal.map_keys import MAP_COMMANDS, MapKeys

INTERRUPTED = 130  # the exit status after Ctrl+C
ZOOMS = range(-2, 6)
COMMANDS = {"u": "undo", "+": "zoom(-1)", "=": "zoom(-1)", "-": "zoom(1)", "c": "contrast", "f": "false_colour"}
COMMANDS |= {"d": "other_date", "o": "png", "n": "name_class", "?": "help", "h": "help", "q": "quit"}
COMMANDS |= {"backspace": "undo"}
LABELLING_COMMANDS = {"g": "guess", "l": "like", "r": "review", "m": "map", ",": "mixed"}
CHANGE_COMMANDS = {",": "by_date", "escape": "both_dates"}
CANNOT_TELL_KEYS = (" ", "s")
CHANGE_KEYS = (texts.GONE_KEY, texts.APPEARED_KEY)
SECOND_CLASS_KEYS = {
    key: place
    for place, shifted in enumerate(texts.SHIFTED_DIGITS)
    for key in (shifted, f"f{place + 1}", f"shift+{(place + 1) % 10}")
}


class LabelApp(MapKeys):
    """The Textual application for labelling, reviewing and auditing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+c", "interrupt", priority=True)]

    _second_class: int | None = None  # the second class of a mixed tile, until its main class is given
    _awaits_second_class = False

    def on_ready(self) -> None:
        """Start the session and its background tasks, and show the first question."""
        self.session.start(self)
        if self.session.mode is Mode.REVIEW:
            self.action_review()
        if self.session.mode is not Mode.AUDIT:
            self.run_worker(self.session.keep_learning())
            self.run_worker(self.session.keep_retraining())
        self.say(self.graphics.warning or self.greeting, is_warning=bool(self.graphics.warning))
        self._show()
        self.action_refill()

    # Keys and mouse

    async def on_key(self, event: events.Key) -> None:
        """Pass a key press to the open prompt or the help page, or treat it as a class, a skip or a command."""
        if event.time < self._ignore_keys_until:
            return
        key = event.character if event.is_printable and event.character else event.key
        if self.session.refill_thread:
            await self._key_during_refill(key, event.time)
            return
        codes = list(self.session.classes)
        keys = dict(zip(texts.CLASS_KEYS, codes, strict=False))
        is_labelling = self.session.mode is not Mode.AUDIT
        commands = COMMANDS | (MAP_COMMANDS if self.map else {}) | (LABELLING_COMMANDS if is_labelling else {})
        has_dates = bool(self.subject and self.subject.dates)
        commands |= (CHANGE_COMMANDS if has_dates else {}) | ({"enter": "refill"} if self.session.refill_error else {})
        if self.query_one(Input).display:
            if key == "escape":
                self.close_prompt()
        elif self._help_pages and key != "q":
            self.action_help()
        elif self._awaits_second_class and key in keys:
            self._set_second_class(keys[key])
        elif is_labelling and SECOND_CLASS_KEYS.get(key, len(codes)) < len(codes):
            self._set_second_class(codes[SECOND_CLASS_KEYS[key]])
        elif key in keys or key in CANNOT_TELL_KEYS:
            self._answer_by_key(key, event.time, partial(self._answer, keys.get(key)))
        elif has_dates and key.lower() in CHANGE_KEYS:
            self._answer_by_key(key, event.time, partial(self._answer_change, is_gone=key.lower() == texts.GONE_KEY))
        elif command := commands.get(key) or commands.get(key.lower()):
            self.guard.other_key()
            self._clear_second_class()
            await self.run_action(command)
        else:
            self._clear_second_class()

    async def _key_during_refill(self, key: str, time: float) -> None:
        """Handle a key while more places are sought. It must not use the database, which may be busy."""
        if (command := COMMANDS.get(key.lower())) in ("quit", "undo"):
            self.guard.other_key()
            await self.run_action(command)
        else:  # the guard must still hear of it, to take back what a held key has stored
            self._answer_by_key(key, time, self.guard.stored_nothing)

    def action_mixed(self) -> None:
        """Take the next class key as the second class of a mixed tile."""
        self._awaits_second_class = True
        self.say("A mixed tile. Press the key of the class that it has only some of.")

    def _set_second_class(self, code: int) -> None:
        """Remember the second class of a mixed tile, and ask for its main class."""
        self._second_class, self._awaits_second_class = code, False
        self.guard.other_key()
        self.say(f"Some {self.session.classes[code]}. Now press the class that covers most; Esc cancels.")

    def _clear_second_class(self) -> None:
        """Cancel a mixed answer that was begun."""
        if self._second_class is not None or self._awaits_second_class:
            self._second_class, self._awaits_second_class = None, False
            self.say("")

    def _answer_by_key(self, key: str, time: float, answer: Callable[[], None]) -> None:
        """Call `answer` for a key, unless it is held down or was pressed before the tile was on the screen.

        Earlier answers that turn out to have come from the held key are undone.
        """
        verdict, take_back = self.guard.judge(key, time)
        if verdict is Verdict.TAKE:
            answer()
        elif verdict is Verdict.UNSEEN:
            if self.subject or self.session.mode is not Mode.AUDIT:
                self.say("That key came before the tile was on the screen. Press it again.", is_warning=True)
        else:
            for _ in range(take_back):
                self._undo_step()
            self.say("A held key answers once. Let go, and press again for this tile.", is_warning=True)

    def _answer(self, code: int | None) -> None:
        """Store a class for the current tile, point or stroke, and update the screen. None is the space key."""
        if self._date_codes is not None:
            self._answer_date([*self._date_codes, code])
            return
        session, subject, second = self.session, self.subject, self._second_class
        self._clear_second_class()
        steps = session.steps
        lacked_examples = session.classes_without_example()
        if self.map and self.map.is_stroke:
            self.make_stroke(self.map, code)
        elif subject and session.answer(subject, code, is_pointed=self.map is not None, also=second):
            self._show(is_new=self.map is None)
            self.action_refill()
        if session.steps == steps:
            self.guard.stored_nothing()
        elif self.map and lacked_examples and not session.classes_without_example():
            self.say("Every class has an example. Press m, and answer the tiles that teach most.")

    def _answer_change(self, is_gone: bool) -> None:
        """Store the usual change that the side panel states: the target is gone, or else it has appeared."""
        target, other = self.session.usual_loss
        self._answer_date([target, other] if is_gone else [other, target])

    def action_by_date(self) -> None:
        """Take the next two answers as the place's earlier and later class."""
        self._answer_date([])

    def action_both_dates(self) -> None:
        """Cancel an answer by date that was begun."""
        if self._date_codes is not None:
            self._date_codes = None
            self.say("Cancelled. Nothing was stored for this place.")
            self._show(is_new=False)

    def _answer_date(self, codes: list[int | None]) -> None:
        """Store a place's classes if both are given, and otherwise ask for the next one.

        This takes two keys even where one date has its answer. Otherwise, keys typed from habit would give the left
        class to the right date, and the right class to the next place.
        """
        session, question = self.session, self.session.current
        assert question is not None
        self._date_codes = codes if len(codes) < 2 else None
        if self._date_codes is None and session.answer_dates(question, codes):
            self._show()
            self.action_refill()
            return
        self.guard.stored_nothing()
        if self._date_codes is not None:
            side = "right" if codes else "left"
            given = f"Left: {session.name_of(codes[0])}. " if codes and question.date_points[0] is not None else ""
            if question.date_points[len(codes)] is None:
                self.say(f"{given}The {side} keeps its earlier answer. Space passes it; Esc cancels.")
            else:
                self.say(f"{given}Now press the class on the {side}; Esc cancels.")
        self._show(is_new=False)

    def action_refill(self) -> None:
        """Start the search for more places, if the audit has run out of them."""
        if self.session.needs_refill:
            self.run_worker(self.session.refill())

    def on_mouse_scroll_up(self) -> None:
        self.action_zoom(-1)

    def on_mouse_scroll_down(self) -> None:
        self.action_zoom(1)

    def _name_class(self, name: str, time: float) -> None:
        """Handle a class name typed at the prompt: add the class, or answer with it.

        A new class is only added, unless there is no key left for it. Then it is also given as the answer.
        """
        try:
            count_before = len(self.session.classes)
            code = self.session.class_named(name)
        except EgeriaError as error:
            self.say(str(error), is_warning=True)
            return
        key_index = list(self.session.classes).index(code)
        if count_before < len(self.session.classes) and key_index < len(texts.CLASS_KEYS):
            self.say(f"Added {self.session.classes[code]}. Its key is {texts.CLASS_KEYS[key_index]}; u takes it back.")
            self._update_side()
        elif self.guard.shows(time):
            self._answer(code)

    # Commands

    def action_undo(self) -> None:
        """Cancel an answer by date that was begun, or else undo the session's latest step."""
        if self._date_codes is None:
            self._undo_step()
        else:
            self.action_both_dates()

    def _undo_step(self) -> None:
        """Undo the session's latest step, and show its question again."""
        self._date_codes = None
        if self.session.undo(asks_again=self.map is None):
            self._show(is_new=self.map is None)
            self._update_side()

    def action_zoom(self, steps: int) -> None:
        """Zoom out by this many steps, or in if the number is negative."""
        if self.map:
            self.map = self.map.zoomed(steps, self.setting.pixels)
        elif self._zoom + steps in ZOOMS:
            self._zoom += steps
        self._show(is_new=False)

    def action_contrast(self) -> None:
        """Switch to the next contrast level, and remember it for this labeller."""
        level = LEVELS[(LEVELS.index(self._look.contrast) + 1) % len(LEVELS)]
        self._look = replace(self._look, contrast=level)
        remember_contrast(self.session.folder, self.session.labeller, level)
        self.say(f"Contrast: {level}.")
        self._show(is_new=False)

    def action_other_date(self) -> None:
        """Show the same ground from the next other survey beside the question. After the last one, show none."""
        subject, shown = self.subject, self._look.other_date
        if self.map or subject is None or subject.dates:
            self.say("Another date is shown beside a single tile or point only.")
            return
        others = self.session.imagery.other_dates(subject.place)
        following = 0 if shown is None else shown + 1
        self._look = replace(self._look, other_date=following if following < len(others) else None)
        if following < len(others):
            self.say(f"Left: {self.session.imagery.survey_of(others[following][0])}. Answer for the right.")
        else:
            self.say("" if shown is not None else "No other survey has this ground, or it is not georeferenced.")
        self._show()

    def action_false_colour(self) -> None:
        """Switch between true colour and near-infrared false colour."""
        if not self.session.imagery.has_infrared:
            self.say("This imagery has no near-infrared band.")
            return
        self._look = replace(self._look, false_colour=not self._look.false_colour)
        self.say("False colour: plants show red." if self._look.false_colour else "True colour.")
        self._show(is_new=False)

    async def action_png(self) -> None:
        """Save the current view as a PNG, and open it in the system's viewer."""
        if self.frame and (subject := self.subject):
            view = self.frame.view
            codes = self._map_codes[2] if self.map and self.map.tinted and self._map_codes else None
            try:
                save = partial(open_as_png, self.session, view, self._zoom, self._look, subject, codes)
                self.say(await self.frames.run_in_thread(save))
            except EgeriaError as error:
                self.say(str(error), is_warning=True)

    def action_name_class(self) -> None:
        """Prompt for the name of a class."""
        self.ask("Name a class, then Enter. Esc cancels.", self._name_class)

    def action_help(self) -> None:
        """Show the help's next page in place of the picture. After the last one, show the picture again."""
        if self._help_pages:
            del self._help_pages[0]
        else:
            is_audit, has_dates = self.session.mode is Mode.AUDIT, bool(self.subject and self.subject.dates)
            self._help_pages = texts.help_pages(is_audit, has_dates, list(self.session.classes.values()))
        if self._help_pages:
            self._write("help", self._help_pages[0])
        self._show()

    def action_guess(self) -> None:
        """Show the model's prediction for the current tile."""
        if guess := self.subject and self.session.guess(self.subject):
            self.say(f"The model's guess: {self.session.classes[guess.code]}, with {guess.score:.0%} of the score.")
        elif self.map:
            self.say("The map's colours are the guess here.")
        else:
            self.say("The model has no guess for this tile yet.")

    def action_like(self) -> None:
        """Start a search for tiles that are similar to the current one."""
        if self.subject:
            self.run_worker(self._ask_for_more(self.subject))

    async def _ask_for_more(self, example: Question) -> None:
        """Queue the tiles that are most similar to `example`. If the map is open, leave it to show the first one."""
        is_from_map = self.map is not None
        if await self.session.ask_for_more(example, at_once=is_from_map):
            if is_from_map:
                self._set_map_view(None)
            self._draw_ahead()
            self._update_side()

    def action_review(self) -> None:
        """Start a review of the doubtful labels."""
        self.run_worker(self._review())

    async def _review(self) -> None:
        """Wait for the doubtful labels, and show the first one."""
        if await self.session.review():
            self._set_map_view(None)

    def action_interrupt(self) -> None:
        """Quit with the exit status of Ctrl+C."""
        self.exit(return_code=INTERRUPTED)
