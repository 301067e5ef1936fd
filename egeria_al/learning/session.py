"""A labelling session: its mode, its answers and their undoing, and what it asks next. It knows no screen."""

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

SOURCE = "screen"  # in the log of labels
NEW_CLASS = "new class"
REVIEW_SIZE = 40
# Regrowing waits for a pause this long, in seconds, so that it does not slow the update after a key.
PAUSE = 0.35
# The search for a random unanswered tile gives up after this many chunks, and tiles in each.
TRIED_CHUNKS, TRIED_TILES = 20, 200


class Mode(StrEnum):
    LABEL = "label"
    REVIEW = "review"
    AUDIT = "audit"


class View(Protocol):
    """What a session needs of whatever shows it."""

    def say(self, message: str, is_warning: bool = False) -> None: ...

    def learned(self, has_new_question: bool) -> None:
        """The learner has news: suggestions, a status, or a question where there was none."""


class _Given(NamedTuple):
    question: Question | None  # None for a stroke or a new class, which no question led to
    code: int | None
    answers: int
    take_back: Callable[[], object]
    what: str = "answer"


class Session:
    """An audit has its questions given as `first`, and no learner."""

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
        self._own_part = workspace.log.labeller if workspace.is_labeller_named else None
        self._labels = LabelResolver(workspace)
        self._given: list[_Given] = []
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
        """A review has no question until `review` has found some."""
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
        return sum(given.answers for given in self._given)

    @property
    def steps(self) -> int:
        """That `undo` can take back."""
        return len(self._given)

    @property
    def points_left(self) -> int:
        return len(self.queue.fixed) + (0 if self.current is None else 1)

    def worth_drawing(self) -> list[Question]:
        """The next questions. While the learner is at work, its old suggestions are about to be replaced."""
        return list(self.queue.fixed) if self._is_learning else self.queue.upcoming()

    def counts(self) -> Counter[int | None]:
        """By class code: the project's labels, or in an audit this session's answers."""
        if self.mode is Mode.AUDIT:
            return Counter(given.code for given in self._given if given.question)
        return self._labels.current.counts

    @property
    def labeller(self) -> str:
        return self._workspace.log.labeller or ""

    def classes_without_example(self) -> list[int]:
        """Those that a newcomer should point at. A project that starts from a model needs none."""
        if self.mode is not Mode.LABEL or self._workspace.inherited:
            return []
        counts = self._labels.current.counts
        return [code for code in self.classes if not counts[code]]

    def labels_on(self, image: int) -> list[tuple[Window, int]]:
        labels = self._labels.current.labels
        return [(label.window, label.code) for label in labels if label.image == image and label.code is not None]

    def guess(self, question: Question) -> Guess | None:
        guess = self._guesses.get(question)
        return guess if guess and guess.code in self.classes else None

    def question_of(self, subject: Tile | Point) -> Question:
        if isinstance(subject, Tile):
            return Question(*place_of(self._workspace, subject))
        return Question(self._workspace.audits.image_of(subject), Window(subject.x, subject.y, 1, 1), subject.id)

    def _questions_of(self, subjects: Sequence[Tile | Point | PointPair]) -> Iterator[Question]:
        """Of a pair, only the dates that lack an answer are asked about."""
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
        """Store an answer, None being "can't tell", and only then go on. False if it could not be stored."""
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
        self._given.append(_Given(question, code, 1, take_back))
        second = "" if also is None else f", some {self.classes.get(also)}"
        self._view.say("Stored: can't tell" if code is None else f"Stored: {self.classes.get(code)}{second}")
        if question == self.current:
            self._go_on()
        self._has_new_labels.set()
        return True

    def stroke(self, places: list[Place], code: int | None, as_edit: bool) -> bool:
        """Label many tiles, or make a hand edit of them, where None is "not surveyed". False if nothing was stored."""
        workspace = self._workspace
        try:
            if as_edit:
                take_back = partial(workspace.edits.remove, [edit_places(workspace, places, code, SOURCE)])
                self._given.append(_Given(None, code, 0, take_back, "hand edit"))
                name = NOT_SURVEYED if code is None else self.classes[code]
                self._view.say(f"Stored: a hand edit of {len(places)} tiles as {name}")
            elif code is None:
                self._view.say("A stroke takes a class. Esc puts the brush away.")
                return False
            else:
                action, count, kept = record_stroke(workspace, self._labels.current, places, code, SOURCE)
                if action:
                    self._given.append(_Given(None, code, count, partial(workspace.log.undo, action), "stroke"))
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
        """Take back this session's latest step, if there is one. Those of other processes are not touched."""
        if not self._given:
            self._view.say("Nothing to undo in this session.")
            return False
        given = self._given[-1]
        try:
            given.take_back()
        except EgeriaError as error:
            self._view.say(f"NOT undone: {error}", is_warning=True)
            if given.what == NEW_CLASS:  # it is in use now, and must not bar the steps before it
                self._given.pop()
            return False
        self._given.pop()
        self._view.say(f"Your last {given.what} is undone.")
        self._has_new_labels.set()
        if asks_again and given.question:
            self.queue.return_to(given.question)
        return True

    def class_named(self, name: str) -> int:
        """Its code; a new name adds a class, which `undo` takes back."""
        workspace = self._workspace
        if workspace.classes.find(name) is None:
            workspace.catalog.add_class(name)
            self._given.append(_Given(None, None, 0, partial(remove_class, workspace, name), NEW_CLASS))
        return workspace.classes.code(name)

    # The learner

    async def review(self) -> bool:
        """Turn to the doubtful labels. Returns whether the question has changed."""
        assert self._learner is not None
        self._view.say("Looking for doubtful labels ...")
        found = await self._put_first(self._learner.doubtful(self.survey, self._review_size))
        self.mode = Mode.REVIEW if found else Mode.LABEL
        if found == 0:
            self._view.say("There is no label to review yet.")
        if not found and self.current is not None:
            return False
        self._advance()
        self._introduce()
        return True

    async def ask_for_more(self, example: Question, at_once: bool) -> bool:
        """Put the tiles most like one next, or `at_once` in place of the present one. False if that failed."""
        assert self._learner is not None
        self._view.say("Looking for tiles like this one ...")
        found = await self._put_first(self._learner.like(self.survey, example.place))
        if found is None:
            return False
        self.mode = Mode.LABEL  # they take the place of what was left of a review
        self._view.say(f"The next {found} tiles are the most like that one.")
        if at_once:
            self._advance()
        return True

    async def paint(self, image: int, window: Window, width: int, height: int) -> Array | None:
        assert self._learner is not None
        return await self._result(self._learner.paint(image, window, width, height))

    async def keep_learning(self) -> None:
        """Runs for as long as the session does, asking for new suggestions whenever the labels change."""
        assert self._learner is not None
        while True:
            self._has_new_labels.clear()
            self._is_learning = True
            shown = [self.current.place] if self.current else []
            suggestions = await self._result(self._learner.suggest(self.survey, self._strategy, shown, self._own_part))
            self._is_learning = False
            if suggestions:
                self.queue.suggested = deque(self.queue.still_open(self._adopt(suggestions)))
                self._has_learned.set()
                self._view.learned(self._fill_gap())
            await self._has_new_labels.wait()

    async def keep_tending(self) -> None:
        """Runs for as long as the session does, refining the tiles and regrowing and judging the model in pauses."""
        assert self._learner is not None
        while await self._has_learned.wait():
            await asyncio.sleep(PAUSE)
            self._has_learned.clear()
            if news := await self._result(self._learner.refine()):
                self._view.say(news, is_warning=True)
                self._has_new_labels.set()
            self.status = await self._result(self._learner.retrain_if_due(self.survey)) or self.status
            self._view.learned(self._fill_gap())

    async def _result(self, future: Future[Result]) -> Result | None:
        try:
            return await asyncio.wrap_future(future)
        except Exception as error:  # whatever went wrong there, labelling goes on
            self._view.say(f"Learning failed: {error} Your labels are safe; go on.", is_warning=True)
            return None

    async def _put_first(self, future: Future[Suggestions]) -> int | None:
        if (suggestions := await self._result(future)) is None:
            return None
        self.queue.fixed = deque(self._adopt(suggestions))
        return len(self.queue.fixed)

    def _adopt(self, suggestions: Suggestions) -> list[Question]:
        self.suggestions = suggestions
        self._guesses |= {Question(*place): guess for place, guess in suggestions.guesses.items()}
        return [Question(*place) for place in suggestions.places]

    # What comes next

    def _go_on(self) -> None:
        if self.mode is Mode.AUDIT and not self.queue.fixed:
            self._view.say("That was the last point. Press q to see the figures, or u to go back.")
        elif self.mode is Mode.REVIEW and not self.queue.fixed:
            self.mode = Mode.LABEL
            self._view.say("That was the last doubtful label. New tiles follow; q quits.")
        self._advance()
        self._introduce()

    def _advance(self) -> None:
        self.queue.advance()
        if self.current is None and self.mode is not Mode.AUDIT:
            self.queue.current = self._any_question()

    def _fill_gap(self) -> bool:
        """Whether a session that had run out of questions has one now."""
        if self.current is not None or self.mode is not Mode.LABEL:
            return False
        self._advance()
        return self.queue.current is not None

    def _introduce(self) -> None:
        if self.current is None and self.mode is Mode.LABEL:
            self._view.say("Every tile has an answer. Press q to quit.")
        elif self.current and self.mode is Mode.REVIEW:
            answer = self._labels.current.answers.get(self._workspace.tile_index(self.current.place))
            if answer and answer.code is not None:
                self._view.say(self._review_prompt(answer.code, answer))

    def _review_prompt(self, code: int, answer: TileAnswer) -> str:
        if answer.is_disputed:
            said = ", ".join(f"{who} {self.classes[own]}" for who, own in answer.opinions)
            return f"People disagree: {said}. Your key settles it."
        also = "" if answer.also is None else f" with some {self.classes[answer.also]}"
        return f"Labelled {self.classes[code]}{also}. Press its key to confirm, or another to correct."

    def _is_answered(self, question: Question) -> bool:
        return self._workspace.tile_index(question.place) in self._labels.current.answers

    def _any_question(self) -> Question | None:
        """A random unanswered tile, for when the learner has none ready."""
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
