"""Deciding which of the logged labels count, and which classes may be removed.

An answer is valid until it is undone or its tile is answered again. It counts for the tile that now contains its
centre, under the class that its own class was merged into, as long as its image is in the project. If a change of tile
size puts several labels on one tile, the latest one counts; the others count again at the smaller size. The labels of a
removed class count again if the class is added again.
"""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from egeria_al.core.errors import ArgumentError, ProjectError
from egeria_al.core.names import name_key
from egeria_al.core.tiles import Label, Window
from egeria_al.store.catalog import CatalogState
from egeria_al.store.label_log import Answer, Place
from egeria_al.store.workspace import TileIndex, Workspace, tile_index

KEPT_SETS = 8  # how many recent label sets `LabelResolver` keeps, to make an undo fast


class TileAnswer(NamedTuple):
    """The answer that counts for a tile. `window` is the area that was answered, perhaps at another tile size."""

    image: int
    window: Window
    code: int | None  # the class's present code, or None for a skip
    is_pointed: bool
    is_confirmed: bool
    also: int | None = None
    is_brushed: bool = False
    is_spare: bool = False
    labeller: str | None = None
    opinions: tuple[tuple[str, int], ...] = ()  # as in `Answer`, but with current class codes
    is_settled: bool = False

    @property
    def is_sure(self) -> bool:
        """Whether the user picked this tile or confirmed its label, so that the label always trains."""
        return self.is_pointed or self.is_confirmed

    @property
    def is_disputed(self) -> bool:
        """Whether labellers gave the tile different classes and nobody has settled it yet."""
        return not self.is_settled and len({code for _, code in self.opinions}) > 1

    @property
    def place(self) -> Place:
        return self.image, self.window


@dataclass(frozen=True, eq=False)
class LabelSet:
    """The labels and skips that count in a project, with at most one for each tile."""

    answers: dict[TileIndex, TileAnswer]  # labels and skips, oldest first
    trainable: dict[TileIndex, TileAnswer]  # the answers that are passed to training
    counts: Counter[int | None]  # the number of trainable answers by class code; skips are under None
    superseded: int  # labels that share a tile with a later one
    lost_images: frozenset[int]  # their labels count, but cannot train until the image is found
    set_aside: int  # labels of removed classes

    @cached_property
    def labels(self) -> list[TileAnswer]:
        """The answers that name a class, without the skips."""
        return [answer for answer in self.answers.values() if answer.code is not None]

    @property
    def waiting(self) -> int:
        """The number of labels that cannot train because their image is lost."""
        return sum(label.image in self.lost_images for label in self.labels)

    @property
    def can_train(self) -> bool:
        """Whether at least two classes have labels that can train."""
        return len(self.counts.keys() - {None}) > 1


def resolve_labels(workspace: Workspace, answers: Mapping[Place, Answer] | None = None) -> LabelSet:
    """Work out which answer counts for each tile. `answers` are oldest first, and default to the project's log."""
    if answers is None:
        answers = workspace.log.latest_answers()
    return _add_answers(workspace, LabelSet({}, {}, Counter(), 0, workspace.lost_images, 0), answers.items())


def _add_answers(workspace: Workspace, start: LabelSet, answers: Iterable[tuple[Place, Answer]]) -> LabelSet:
    """Return a new label set that is `start` with later answers applied to it, in order."""
    tile_sizes = workspace.tile_sizes
    merged_into = workspace.classes.targets
    resolved, trainable, counts = start.answers.copy(), start.trainable.copy(), start.counts.copy()
    superseded, set_aside = start.superseded, start.set_aside
    removed, records = workspace.classes.removed, workspace.catalog.now.records
    for (image, window), answer in answers:
        if image not in tile_sizes:
            continue
        code = None if answer.code is None else merged_into[answer.code]
        also = None if answer.also is None else merged_into[answer.also]
        if code in removed:
            set_aside += 1
            continue
        tile = tile_index(image, window, tile_sizes[image])
        if answer.code is None and tile in resolved:
            continue
        earlier = resolved.pop(tile, None)
        if earlier and earlier.code is not None:
            superseded += 1
        if earlier and trainable.pop(tile, None):
            counts[earlier.code] -= 1
        resolved[tile] = TileAnswer(
            image=image,
            window=window,
            code=code,
            is_pointed=answer.is_pointed,
            is_confirmed=answer.is_confirmed,
            also=None if also == code or also in removed else also,
            is_brushed=answer.is_brushed,
            is_spare=answer.is_spare,
            labeller=answer.labeller,
            opinions=answer.opinions
            and tuple((who, merged_into[old]) for who, old in answer.opinions if merged_into[old] not in removed),
            is_settled=answer.is_settled,
        )
        clouds = records[image].image.clouds
        is_hidden = clouds is not None and clouds.covers(window).mean() > 0.5
        if not (answer.is_spare or is_hidden or image in start.lost_images):
            trainable[tile] = resolved[tile]
            counts[code] += 1
    return LabelSet(resolved, trainable, +counts, superseded, start.lost_images, set_aside)


class _ResolvedLog(NamedTuple):
    """A state of the label log, and the label set that was resolved from it."""

    places: list[Place]
    answers: list[Answer]
    labels: LabelSet

    def is_prefix_of(self, places: list[Place], answers: list[Answer]) -> bool:
        """Tell whether the given log begins with this one, so that it has only added answers."""
        # The comparison is fast because most items are identical objects.
        return self.places == places[: len(self.places)] and self.answers == answers[: len(self.answers)]


class LabelResolver:
    """A thread-safe cache of the project's `LabelSet`, updated when any process changes the labels or catalog.

    A new answer extends the previous set, and an undo goes back to one of the last few sets.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._source: tuple[Mapping[Place, Answer], CatalogState] | None = None
        self._history: deque[_ResolvedLog] = deque(maxlen=KEPT_SETS)
        self._lock = threading.Lock()

    @property
    def current(self) -> LabelSet:
        """The label set for the current state of the log and the catalog."""
        latest = self._workspace.log.latest_answers()
        catalog = self._workspace.catalog.now
        with self._lock:
            if self._source is None or self._source[1] is not catalog:
                self._history.clear()
            if not (self._history and self._source and self._source[0] is latest):
                self._resolve(latest)
                self._source = latest, catalog
            return self._history[-1].labels

    def _resolve(self, latest: Mapping[Place, Answer]) -> None:
        """Make the last entry of the history match `latest`, building on an earlier entry if possible."""
        history = self._history
        places, answers = list(latest), list(latest.values())
        while history and not history[-1].is_prefix_of(places, answers):
            history.pop()
        if not history:
            history.append(_ResolvedLog(places, answers, resolve_labels(self._workspace, latest)))
        elif (known := len(history[-1].places)) < len(places):
            new = zip(places[known:], answers[known:], strict=True)
            history.append(_ResolvedLog(places, answers, _add_answers(self._workspace, history[-1].labels, new)))


def as_label(workspace: Workspace, answer: TileAnswer) -> Label:
    """Convert an answer that names a class to a public `Label`."""
    assert answer.code is not None
    names = workspace.classes.names
    return Label(
        tile=workspace.tile(answer.place),
        name=names[answer.code],
        pointed=answer.is_pointed,
        confirmed=answer.is_confirmed,
        also=None if answer.also is None else names[answer.also],
        brushed=answer.is_brushed,
        spare=answer.is_spare,
        labeller=answer.labeller,
        opinions={who: names[code] for who, code in answer.opinions},
    )


def as_answer(workspace: Workspace, label: Label) -> Answer:
    """Convert a public `Label` to an answer for the log. Raise if its second class equals its main class."""
    code = workspace.classes.code(label.name)
    also = None if label.also is None else workspace.classes.code(label.also)
    if also == code:
        raise ArgumentError(f"{label.also!r} is the tile's main class already. Name another as its second, or none.")
    return Answer(code, label.pointed, label.confirmed, also, label.brushed, label.spare, label.labeller)


def remove_class(workspace: Workspace, name: str) -> None:
    """Remove a class. Raise if the target, the inherited model, a hand edit or an audit depends on it."""
    with workspace.catalog.changing():
        code = workspace.classes.code(name)
        if obstacle := _reason_to_keep_class(workspace, code):
            raise ProjectError(
                f"{name!r} cannot be removed, since {obstacle}. "
                "Merge it into another class with `Project.merge_classes`."
            )
        workspace.catalog.remove_class(code)


def _reason_to_keep_class(workspace: Workspace, code: int) -> str | None:
    """Return the reason why a class cannot be removed, or None if it can."""
    merged_codes = {old for old, target in enumerate(workspace.classes.targets) if target == code}
    settings = workspace.catalog.now.settings
    if settings.get("target") in merged_codes:
        return "it is the project's target"
    if merged_codes & set(settings.get("inherited_codes") or ()):
        return "the model that the project started from maps it"
    for edit in workspace.edits.present():
        if edit.code in merged_codes:
            return f"hand edit {edit.id} marks it"
    for audit in workspace.audits.audits():
        if merged_codes & {point.code for point in workspace.audits.points(audit.id)}:
            return f"audit {audit.id} uses it"
    return None


def is_class_name(workspace: Workspace, values: dict[str, str], text: str) -> bool:
    """Tell whether a text is a class of the project, or a key of `values`, which maps a file's words to classes."""
    return name_key(text) in values or workspace.classes.find(text) is not None
