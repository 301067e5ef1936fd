"""The state of a labelling session: its mode, its answers, undo and the next question. It has no screen code."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from egeria_al.core.errors import EgeriaError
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

SOURCE = "screen"  # the source that the label log records for these answers
NEW_CLASS = "new class"
REVIEW_SIZE = 40
# Retraining waits this many seconds after an update, so that it does not slow the update after a key press.
PAUSE = 0.35
# The search for a random unanswered tile tries at most this many chunks, and this many tiles in each.
TRIED_CHUNKS, TRIED_TILES = 20, 200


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
        """Update the screen after new suggestions or a new status came from the learner.

        `has_new_question` is true if the session had run out of questions and now has one.
        """


class _Step(NamedTuple):
    """One step that can be undone: an answer, a stroke, a hand edit or a new class."""

    question: Question | None  # None for a stroke or a new class, which no question led to
    code: int | None
    answers: int
    take_back: Callable[[], object]
    what: str = "answer"


class Session:
    """One person's run of questions and answers. An audit gets its questions as `first`, and has no learner."""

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
    ) -> None:
        self._workspace = workspace
        self._learner = learner
        self._strategy = strategy or workspace.strategy
        self._review_size = review_size
        self._named_labeller = workspace.log.labeller if workspace.is_labeller_named else None
        self._labels = LabelResolver(workspace)
        self._steps: list[_Step] = []
        self._guesses: dict[Question, Guess] = {}
        self._rng = np.random.default_rng([workspace.seed, workspace.log.last_action])
        self._has_new_labels = asyncio.Event()
        self._has_learned = asyncio.Event()
        self._is_learning = False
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

    def questions_to_draw_ahead(self) -> list[Question]:
        """Return the next questions whose pictures can be drawn in advance.

        While the learner is working, its old suggestions are left out, since they are about to be replaced.
        """
        return list(self.queue.fixed) if self._is_learning else self.queue.upcoming()

    def counts(self) -> Counter[int | None]:
        """Count the project's labels by class code. In an audit, count this session's answers instead."""
        if self.mode is Mode.AUDIT:
            return Counter(step.code for step in self._steps if step.question)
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
        """Yield the questions for tiles, points and pairs of points. A pair yields only its unanswered dates."""
        audits = {subject.after.audit for subject in subjects if isinstance(subject, PointPair)}
        answered = {point.id for audit in audits for point in self._workspace.audits.points(audit) if point.is_answered}
        for subject in subjects:
            if isinstance(subject, PointPair):
                before, after = self.question_of(subject.before), self.question_of(subject.after)
                dates = before.place, after.place
                yield from (replace(one, dates=dates) for one in (before, after) if one.point not in answered)
            else:
                yield self.question_of(subject)

    # Answers

    def answer(self, question: Question, code: int | None, is_pointed: bool = False, also: int | None = None) -> bool:
        """Store an answer, and only then move to the next question. Return False if it could not be stored.

        A `code` of None means "can't tell". `also` is the second class of a mixed tile.
        """
        workspace = self._workspace
        also = None if code is None or also == code else also
        take_back: Callable[[], object]
        try:
            if question.point is None:
                action = workspace.log.record([(question.place, Answer(code, is_pointed, also=also))], SOURCE)
                take_back = partial(workspace.log.undo, action)
            else:
                workspace.audits.answer([(question.point, code)])
                take_back = partial(workspace.audits.answer, [(question.point, None)], withdrawn=True)
        except EgeriaError as error:
            self._view.say(f"NOT stored: {error}", is_warning=True)
            return False
        self._steps.append(_Step(question, code, 1, take_back))
        second = "" if also is None else f", some {self.classes.get(also)}"
        self._view.say("Stored: can't tell" if code is None else f"Stored: {self.classes.get(code)}{second}")
        if question == self.current:
            self._move_on_after_answer()
        self._has_new_labels.set()
        return True

    def stroke(self, places: list[Place], code: int | None, as_edit: bool) -> bool:
        """Label many tiles at once, or with `as_edit` make a hand edit of them.

        In a hand edit, a `code` of None means "not surveyed". Return False if the stroke was refused or could not be
        stored.
        """
        workspace = self._workspace
        try:
            if as_edit:
                take_back = partial(workspace.edits.remove, [edit_places(workspace, places, code, SOURCE)])
                self._steps.append(_Step(None, code, 0, take_back, "hand edit"))
                name = NOT_SURVEYED if code is None else self.classes[code]
                self._view.say(f"Stored: a hand edit of {len(places)} tiles as {name}")
            elif code is None:
                self._view.say("A stroke takes a class. Esc puts the brush away.")
                return False
            else:
                action, count, kept = record_stroke(workspace, self._labels.current, places, code, SOURCE)
                if action:
                    self._steps.append(_Step(None, code, count, partial(workspace.log.undo, action), "stroke"))
                others = f"; {kept} keep their own labels" if kept else ""
                self._view.say(f"Stored: {count} tiles as {self.classes[code]}{others}")
        except EgeriaError as error:
            self._view.say(f"NOT stored: {error}", is_warning=True)
            return False
        if self.current and self._is_answered(self.current) and self.mode is Mode.LABEL:
            self._advance()
        self._has_new_labels.set()
        return True

    def undo(self, asks_again: bool = True) -> bool:
        """Undo this session's latest step, and tell whether that succeeded. Other processes' steps are not touched.

        With `asks_again`, the question of that step becomes the current one again.
        """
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
            self._steps.append(_Step(None, None, 0, partial(remove_class, workspace, name), NEW_CLASS))
        return workspace.classes.code(name)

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
        self._view.say(f"The next {found} tiles are the most like that one.")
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
        if self.mode is Mode.AUDIT and not self.queue.fixed:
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
            return f"People disagree: {said}. Your key settles it."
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
