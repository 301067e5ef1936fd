"""The state of a labelling session: its mode, its answers, undo and the next question. It has no screen code."""

import asyncio
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from enum import StrEnum
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from egeria_al.core.errors import EgeriaError
from egeria_al.core.names import counted, name_key
from egeria_al.core.tiles import Array, Point, PointPair, Tile, Window
from egeria_al.features.joins import tile_grid
from egeria_al.learning.learner import Guess, Learner, Suggestions
from egeria_al.learning.session_imagery import Question, QuestionQueue, SurveyImagery
from egeria_al.learning.status import Status
from egeria_al.mapping.legend import Colour
from egeria_al.store.edits import NOT_SURVEYED, edit_places, record_stroke
from egeria_al.store.label_log import Answer, Place
from egeria_al.store.labels import LabelResolver, TileAnswer, remove_class
from egeria_al.store.locate import place_of
from egeria_al.store.workspace import Workspace

Result = TypeVar("Result")
MorePlaces = Callable[[], tuple[Sequence[PointPair], str]]

SOURCE = "screen"  # the source that the label log records for these answers
NEW_CLASS = "new class"
REVIEW_SIZE = 40
# Retraining waits this many seconds after an update, so that it does not slow the update after a key press.
PAUSE = 0.35
# The search for a random unanswered tile tries at most this many chunks, and this many tiles in each.
TRIED_CHUNKS, TRIED_TILES = 20, 200
OPEN_WATER = ("water", "open water")  # what a water weed usually gives way to, and comes up in


class Mode(StrEnum):
    """What a session asks about: new tiles, doubtful labels or audit points."""

    LABEL = "label"
    REVIEW = "review"
    AUDIT = "audit"


class View(Protocol):
    """The methods that a session needs from the screen that shows it."""

    def say(self, message: str, is_warning: bool = False) -> None:
        """Show a message to the user."""

    def learned(self, has_new_question: bool) -> None:
        """Update the screen after news from the learner, or when a `refill` begins or ends.

        `has_new_question` is true if the session had run out of questions, and the search for more has ended.
        """


class Step(NamedTuple):
    """One step that can be undone: an answer, a stroke, a hand edit or a new class."""

    question: Question | None  # None for a stroke or a new class, which no question led to
    codes: Sequence[int | None]  # what a question was answered with: one class, or one for each date
    answers: int
    take_back: Callable[[], object]
    what: str = "answer"


class Session:
    """One person's run of questions and answers.

    An audit has no learner. It gets its questions as `first`, and from `more` when those run out.
    """

    def __init__(
        self,
        workspace: Workspace,
        learner: Learner | None,
        mode: Mode = Mode.LABEL,
        *,
        survey: str | None = None,
        strategy: str | None = None,
        first: Sequence[Tile | Point | PointPair] = (),
        review_size: int = REVIEW_SIZE,
        more: MorePlaces | None = None,
    ) -> None:
        self._workspace = workspace
        self._learner = learner
        self._strategy = strategy or workspace.strategy
        self._review_size = review_size
        self._named_labeller = workspace.log.labeller if workspace.is_labeller_named else None
        self._labels = LabelResolver(workspace)
        self._steps: list[Step] = []
        self._guesses: dict[Question, Guess] = {}
        self._rng = np.random.default_rng([workspace.seed, workspace.log.last_action])
        self._has_new_labels = asyncio.Event()
        self._has_learned = asyncio.Event()
        self._is_learning = False
        self._more = more
        self._undos_due = 0  # asked for while `more` was running
        self.refill_thread: threading.Thread | None = None  # runs `more`, and is None once its result is taken
        self.verdicts = ""  # the latest text from `more`
        self.refill_error = ""
        self.mode = mode
        self.survey = workspace.survey(survey)
        self.imagery = SurveyImagery(workspace, self.survey)
        self.queue = QuestionQueue(self._questions_of(first), self._is_answered)
        self.suggestions: Suggestions | None = None
        self.status: Status | None = None

    def start(self, view: View) -> None:
        """Attach the screen, and move to the first question. A review has no question until `review` finds some."""
        self._view = view
        if self.mode is not Mode.REVIEW:
            self._advance()

    # State

    @property
    def folder(self) -> Path:
        return self._workspace.folder

    @property
    def colours(self) -> dict[int, Colour]:
        return self._workspace.colours

    @property
    def classes(self) -> dict[int, str]:
        return self._workspace.classes.active

    @property
    def current(self) -> Question | None:
        return self.queue.current

    @property
    def answers_given(self) -> int:
        """The number of answers that this session has stored and not undone."""
        return sum(step.answers for step in self._steps)

    @property
    def steps(self) -> int:
        """The number of steps that `undo` can take back."""
        return len(self._steps)

    @property
    def points_left(self) -> int:
        """The number of audit questions still to answer, including the current one."""
        return len(self.queue.fixed) + (0 if self.current is None else 1)

    @property
    def needs_refill(self) -> bool:
        """Whether the audit has run out of places, and `refill` may find more."""
        return self._more is not None and self.current is None and self.refill_thread is None

    @cached_property
    def usual_loss(self) -> tuple[int, int]:
        """The classes before and after where the target is gone: the target, then water or else the first other class.

        They are fixed for the session, so that a key never changes its meaning.
        """
        target = self._workspace.target
        others = [code for code in self.classes if code != target] or [target]
        return target, next((code for code in others if name_key(self.classes[code]) in OPEN_WATER), others[0])

    def name_of(self, code: int | None) -> str:
        """Return the words for an answer: the name of its class, or "can't tell" for None."""
        return "can't tell" if code is None else self._workspace.classes.names[code]

    def questions_to_draw_ahead(self) -> list[Question]:
        """Return the next questions whose pictures can be drawn in advance.

        While the learner is working, its old suggestions are left out, since they are about to be replaced.
        """
        return list(self.queue.fixed) if self._is_learning else self.queue.upcoming()

    def counts(self) -> Counter[int | None]:
        """Count the project's labels by class code. In an audit, count this session's answers instead."""
        if self.mode is Mode.AUDIT:
            return Counter(code for step in self._steps for code in step.codes)
        return self._labels.current.counts

    @property
    def labeller(self) -> str:
        return self._workspace.log.labeller or ""

    def classes_without_example(self) -> list[int]:
        """Return the codes of the classes that have no label yet, which a new user should point at.

        The list is empty in a review or an audit, and in a project that started from a model.
        """
        if self.mode is not Mode.LABEL or self._workspace.inherited:
            return []
        counts = self._labels.current.counts
        return [code for code in self.classes if not counts[code]]

    def labels_on(self, image: int) -> list[tuple[Window, int]]:
        """Return the window and class code of each label on an image."""
        labels = self._labels.current.labels
        return [(label.window, label.code) for label in labels if label.image == image and label.code is not None]

    def guess(self, question: Question) -> Guess | None:
        """Return the model's prediction for a question, or None if it has none among the current classes."""
        guess = self._guesses.get(question)
        return guess if guess and guess.code in self.classes else None

    def question_of(self, subject: Tile | Point) -> Question:
        """Convert a tile or an audit point to a question."""
        if isinstance(subject, Tile):
            return Question(*place_of(self._workspace, subject))
        return Question(self._workspace.audits.image_of(subject), Window(subject.x, subject.y, 1, 1), subject.id)

    def _questions_of(self, subjects: Sequence[Tile | Point | PointPair]) -> Iterator[Question]:
        """Yield a question for each tile, point and pair of points. A pair's is about its unanswered dates only."""
        has_pairs = any(isinstance(subject, PointPair) for subject in subjects)
        # No point is asked twice, since undoing the second answer would withdraw the first too.
        taken = {point.id for point in self._workspace.audits.points() if point.is_answered} if has_pairs else set()
        for subject in subjects:
            if not isinstance(subject, PointPair):
                yield self.question_of(subject)
            elif asked := [point for point in subject.unanswered if point.id not in taken]:
                taken.update(point.id for point in asked)
                before, after = self.question_of(subject.before), self.question_of(subject.after)
                last = after if subject.after in asked else before
                points = tuple(point.id if point in asked else None for point in (subject.before, subject.after))
                yield Question(*last.place, last.point, (before.place, after.place), points)

    # Answers

    def answer(self, question: Question, code: int | None, is_pointed: bool = False, also: int | None = None) -> bool:
        """Store an answer, and only then move to the next question. Return False if it could not be stored.

        A `code` of None means "can't tell". `also` is the second class of a mixed tile. In an audit of change, the
        answer is for each date that is asked.
        """
        if question.dates:
            return self.answer_dates(question, (code, code))
        if question.point is not None:
            return self._answer_points(question, [(question.point, code)], self.name_of(code))
        log = self._workspace.log
        also = None if code is None or also == code else also
        try:
            action = log.record([(question.place, Answer(code, is_pointed, also=also))], SOURCE)
        except EgeriaError as error:
            self._view.say(f"NOT stored: {error}", is_warning=True)
            return False
        second = "" if also is None else f", some {self.name_of(also)}"
        self._note_answer(Step(question, [code], 1, partial(log.undo, action)), self.name_of(code) + second)
        return True

    def answer_dates(self, question: Question, codes: Sequence[int | None]) -> bool:
        """Store a place's earlier and later class together, as one step. Return False if they could not be stored.

        A date that had its answer already keeps it.
        """
        answers = [(point, code) for point, code in zip(question.date_points, codes, strict=True) if point is not None]
        names = [self.name_of(code) for _, code in answers]
        if len(answers) == 1:
            words = f"{names[0]} for {self.imagery.survey_of(question.image)} only"
        else:
            words = f"{names[0]} on both dates" if codes[0] == codes[1] else ", then ".join(names)
        return self._answer_points(question, answers, words)

    def _answer_points(self, question: Question, answers: list[tuple[int, int | None]], words: str) -> bool:
        """Store the class of each audit point in one transaction, and tell whether that succeeded."""
        audits = self._workspace.audits
        try:
            audits.answer(answers)
        except EgeriaError as error:
            self._view.say(f"NOT stored: {error}", is_warning=True)
            return False
        take_back = partial(audits.answer, [(point, None) for point, _ in answers], withdrawn=True)
        self._note_answer(Step(question, [code for _, code in answers], len(answers), take_back), words)
        return True

    def _note_answer(self, step: Step, words: str) -> None:
        """Remember a stored answer for `undo`, say what it was, and move on if it answered the current question."""
        self._steps.append(step)
        self._view.say(f"Stored: {words}")
        if step.question == self.current:
            self._move_on_after_answer()
        self._has_new_labels.set()

    def stroke(self, places: list[Place], code: int | None, as_edit: bool) -> bool:
        """Label many tiles at once, or with `as_edit` make a hand edit of them.

        In a hand edit, a `code` of None means "not surveyed". Return False if the stroke was refused or could not be
        stored.
        """
        workspace = self._workspace
        try:
            if as_edit:
                take_back = partial(workspace.edits.remove, [edit_places(workspace, places, code, SOURCE)])
                self._steps.append(Step(None, (), 0, take_back, "hand edit"))
                name = NOT_SURVEYED if code is None else self.classes[code]
                self._view.say(f"Stored: a hand edit of {counted(len(places), 'tile')} as {name}")
            elif code is None:
                self._view.say("Press a class's key to label these tiles, or Esc to cancel.")
                return False
            else:
                action, count, kept = record_stroke(workspace, self._labels.current, places, code, SOURCE)
                if action:
                    self._steps.append(Step(None, (), count, partial(workspace.log.undo, action), "stroke"))
                others = f"; kept {counted(kept, 'earlier label')}" if kept else ""
                self._view.say(f"Stored: {counted(count, 'tile')} as {self.classes[code]}{others}")
        except EgeriaError as error:
            self._view.say(f"NOT stored: {error}", is_warning=True)
            return False
        if self.current and self._is_answered(self.current) and self.mode is Mode.LABEL:
            self._advance()
        self._has_new_labels.set()
        return True

    def undo(self, asks_again: bool = True) -> bool:
        """Undo this session's latest step, and tell whether that succeeded. Other processes' steps are not touched.

        With `asks_again`, the question of that step becomes the current one again. During a `refill`, the step is
        undone when that ends, because the database may be busy until then.
        """
        if self.refill_thread:
            self._undos_due += 1
            self._view.say("Your last answer will be undone in a moment.")
            return False
        if not self._steps:
            self._view.say("Nothing to undo in this session.")
            return False
        step = self._steps[-1]
        try:
            step.take_back()
        except EgeriaError as error:
            self._view.say(f"NOT undone: {error}", is_warning=True)
            if step.what == NEW_CLASS:  # the class is in use now; drop the step, so that earlier ones can be undone
                self._steps.pop()
            return False
        self._steps.pop()
        self._view.say(f"Your last {step.what} is undone.")
        self._has_new_labels.set()
        if asks_again and step.question:
            self.queue.return_to(step.question)
        return True

    def class_named(self, name: str) -> int:
        """Return the code of a class. An unknown name adds a class, which `undo` can take back."""
        workspace = self._workspace
        if workspace.classes.find(name) is None:
            workspace.catalog.add_class(name)
            self._steps.append(Step(None, (), 0, partial(remove_class, workspace, name), NEW_CLASS))
        return workspace.classes.code(name)

    # More places for an audit

    async def refill(self) -> None:
        """Call `more` in another thread if the audit has run out of places, and go on with those that it returns."""
        if not (self._more and self.needs_refill):
            return
        more, result = self._more, Future[tuple[list[Question], str]]()

        def call() -> None:
            try:
                pairs, text = more()
                result.set_result((list(self._questions_of(pairs)), text))
            except BaseException as error:  # whatever it is, the screen must not wait for ever
                result.set_exception(RuntimeError(str(error) or type(error).__name__))

        result.set_running_or_notify_cancel()  # so that it still takes its result after the screen has closed
        self.refill_thread, self.refill_error = threading.Thread(target=call, daemon=True), ""
        self.refill_thread.start()
        self._view.learned(has_new_question=False)
        try:
            questions, self.verdicts = await asyncio.wrap_future(result)
        except RuntimeError as error:
            questions, self.refill_error = [], str(error)
        self.queue.fixed.extend(questions)
        self._advance()
        if self.refill_error:
            self._view.say("The check failed. Every answer is stored. Enter tries again, and q quits.", is_warning=True)
        elif questions:
            self._view.say(f"More places to answer: {len(questions)}.")
        else:
            self._view.say("The audit is finished. Press q to see the figures, or u to go back.")
        self.end_refill()
        self._view.learned(has_new_question=True)

    def end_refill(self) -> None:
        """Wait until `more` has returned, if it is running, and then undo the steps that were put off meanwhile."""
        if self.refill_thread:
            self.refill_thread.join()
        due, self._undos_due, self.refill_thread = self._undos_due, 0, None
        for _ in range(due):
            self.undo()

    # The learner

    async def review(self) -> bool:
        """Switch to reviewing the doubtful labels, and tell whether the current question has changed."""
        assert self._learner is not None
        self._view.say("Looking for doubtful labels ...")
        found = await self._put_first(self._learner.doubtful(self.survey, self._review_size))
        self.mode = Mode.REVIEW if found else Mode.LABEL
        if found == 0:
            self._view.say("There is no label to review yet.")
        if not found and self.current is not None:
            return False
        self._advance()
        self._show_prompt()
        return True

    async def ask_for_more(self, example: Question, at_once: bool) -> bool:
        """Queue the tiles that are most similar to `example`, and return False if that failed.

        They come after the current question, or with `at_once` they replace it.
        """
        assert self._learner is not None
        self._view.say("Looking for tiles like this one ...")
        found = await self._put_first(self._learner.like(self.survey, example.place))
        if found is None:
            return False
        self.mode = Mode.LABEL  # the similar tiles replace what was left of a review
        self._view.say(f"Found {counted(found, 'similar tile')} to ask about next.")
        if at_once:
            self._advance()
        return True

    async def paint(self, image: int, window: Window, width: int, height: int) -> Array | None:
        """Ask the learner for the map of a window as class codes. Return None if there is no map, or on failure."""
        assert self._learner is not None
        return await self._result(self._learner.paint(image, window, width, height))

    async def keep_learning(self) -> None:
        """Ask the learner for new suggestions whenever the labels change, for as long as the session runs."""
        assert self._learner is not None
        while True:
            self._has_new_labels.clear()
            self._is_learning = True
            shown = [self.current.place] if self.current else []
            suggestions = await self._result(
                self._learner.suggest(self.survey, self._strategy, shown, self._named_labeller)
            )
            self._is_learning = False
            if suggestions:
                self.queue.suggested = deque(self.queue.still_open(self._accept_suggestions(suggestions)))
                self._has_learned.set()
                self._view.learned(self._resume_if_idle())
            await self._has_new_labels.wait()

    async def keep_retraining(self) -> None:
        """Refine the tile size, retrain and update the status when due, for as long as the session runs.

        This happens a short pause after each batch of suggestions.
        """
        assert self._learner is not None
        while await self._has_learned.wait():
            await asyncio.sleep(PAUSE)
            self._has_learned.clear()
            if news := await self._result(self._learner.refine()):
                self._view.say(news, is_warning=True)
                self._has_new_labels.set()
            self.status = await self._result(self._learner.retrain_if_due(self.survey)) or self.status
            self._view.learned(self._resume_if_idle())

    async def _result(self, future: Future[Result]) -> Result | None:
        """Wait for a result from the learner. If it failed, warn the user and return None."""
        try:
            return await asyncio.wrap_future(future)
        except Exception as error:  # whatever went wrong there, labelling goes on
            self._view.say(f"Learning failed: {error} Your labels are safe; go on.", is_warning=True)
            return None

    async def _put_first(self, future: Future[Suggestions]) -> int | None:
        """Replace the fixed questions with the suggested tiles. Return their number, or None if the learner failed."""
        if (suggestions := await self._result(future)) is None:
            return None
        self.queue.fixed = deque(self._accept_suggestions(suggestions))
        return len(self.queue.fixed)

    def _accept_suggestions(self, suggestions: Suggestions) -> list[Question]:
        """Keep the suggestions and their predictions, and return their tiles as questions."""
        self.suggestions = suggestions
        self._guesses |= {Question(*place): guess for place, guess in suggestions.guesses.items()}
        return [Question(*place) for place in suggestions.places]

    # What comes next

    def _move_on_after_answer(self) -> None:
        """Move to the next question after an answer, and say so if that ends an audit or a review."""
        if self.mode is Mode.AUDIT and not self.queue.fixed and self._more is None:
            self._view.say("That was the last point. Press q to see the figures, or u to go back.")
        elif self.mode is Mode.REVIEW and not self.queue.fixed:
            self.mode = Mode.LABEL
            self._view.say("That was the last doubtful label. New tiles follow; q quits.")
        self._advance()
        self._show_prompt()

    def _advance(self) -> None:
        """Take the next question from the queue. If it is empty, take a random tile, except in an audit."""
        self.queue.advance()
        if self.current is None and self.mode is not Mode.AUDIT:
            self.queue.current = self._random_question()

    def _resume_if_idle(self) -> bool:
        """Look for a question if labelling had run out of them, and tell whether one was found."""
        if self.current is not None or self.mode is not Mode.LABEL:
            return False
        self._advance()
        return self.queue.current is not None

    def _show_prompt(self) -> None:
        """Show the prompt for a label under review, or say that every tile has an answer."""
        if self.current is None and self.mode is Mode.LABEL:
            self._view.say("Every tile has an answer. Press q to quit.")
        elif self.current and self.mode is Mode.REVIEW:
            answer = self._labels.current.answers.get(self._workspace.tile_index(self.current.place))
            if answer and answer.code is not None:
                self._view.say(self._review_prompt(answer.code, answer))

    def _review_prompt(self, code: int, answer: TileAnswer) -> str:
        """Return the message that says how a tile under review was labelled, and what to press."""
        if answer.is_disputed:
            said = ", ".join(f"{who} {self.classes[own]}" for who, own in answer.opinions)
            return f"People disagree: {said}. Your answer decides."
        also = "" if answer.also is None else f" with some {self.classes[answer.also]}"
        return f"Labelled {self.classes[code]}{also}. Press its key to confirm, or another to correct."

    def _is_answered(self, question: Question) -> bool:
        return self._workspace.tile_index(question.place) in self._labels.current.answers

    def _random_question(self) -> Question | None:
        """Find a random unanswered tile, for when the learner has none ready. Return None if the search fails."""
        images = self.imagery.images()
        answered = self._labels.current.answers
        area = self._workspace.area
        for image in self._rng.choice(images, TRIED_CHUNKS).tolist() if images else ():
            cache = self._workspace.cache(self._workspace.record(image))
            chunks = cache.tiling.chunks()
            chunk = chunks[self._rng.integers(len(chunks))]
            valid = cache.read(chunk, with_colours=False).valid_fraction
            if area:
                valid[~area.inside(tile_grid(cache), chunk)] = 0
            surveyed = np.argwhere(valid >= max(valid.max() // 2, 1)) + np.array([chunk.row_off, chunk.col_off])
            for row, col in self._rng.permutation(surveyed)[:TRIED_TILES].tolist():
                if (image, col, row) not in answered:
                    return Question(image, cache.tiling.tile_pixels(col, row))
        return None
