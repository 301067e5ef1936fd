"""A project's tiles as rows of features: the answered ones, and a pool of each survey's others."""

import ctypes
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from egeria_al.core.errors import ProjectError
from egeria_al.core.memo import Memo
from egeria_al.core.tiles import CELLS, Array, TileWindow
from egeria_al.features.cache import FeatureCache
from egeria_al.features.describe import cell_colours, compute_features, with_context
from egeria_al.features.joins import join_neighbours
from egeria_al.imagery.reader import open_image
from egeria_al.learning.pool import Pool, tile_key
from egeria_al.store.labels import LabelResolver, LabelSet, TileAnswer
from egeria_al.store.workspace import TileIndex, Workspace

Kept = TypeVar("Kept")

SKIP = -1
NEARBY_TILES = 48  # tiles within a square of this side are described in one go


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """One row for each answered tile, oldest first."""

    answers: list[TileAnswer]
    keys: Array  # each tile's `tile_key`
    X: Array
    colours: Array  # (planes, tiles, cells)
    y: Array  # class codes, or SKIP
    is_sure: Array  # pointed at, or confirmed

    def __len__(self) -> int:
        return len(self.y)

    @property
    def images(self) -> Array:
        return np.array([answer.image for answer in self.answers], np.int64)

    @property
    def also(self) -> Array:
        """Each tile's second class, or `SKIP`."""
        return np.array([SKIP if answer.also is None else answer.also for answer in self.answers], np.int64)

    @property
    def labelled(self) -> "TrainingSet":
        return self.subset(self.y != SKIP)

    def subset(self, rows: Array) -> "TrainingSet":
        answers = [self.answers[row] for row in np.arange(len(self))[rows]]
        return TrainingSet(
            answers, self.keys[rows], self.X[rows], self.colours[:, rows], self.y[rows], self.is_sure[rows]
        )

    @property
    def listed(self) -> Array:
        """A row for each answer, with all that training depends on."""
        return np.column_stack([self.keys, self.y, self.also, self.is_sure])


class FeatureStore:
    """Keeps tiles' features between calls, until the images or the recipe change. Safe between threads."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._resolver = LabelResolver(workspace)
        self._lock = threading.RLock()
        self._revision = -1
        self._sources: object = None
        self._caches: dict[int, FeatureCache] = {}
        self._pools: dict[str, Pool] = {}
        self._memo = Memo()
        self._rows: dict[TileIndex, tuple[Array, Array]] = {}

    @property
    def labels(self) -> LabelSet:
        return self._resolver.current

    def pool(self, survey: str) -> Pool:
        """It depends on no other survey's images."""
        with self._lock:
            self._refresh()
            pool = self._pools.pop(survey, None)
            if pool is None:
                self._pools = {}  # one at a time, since a large survey's takes 100 MB
                records = [record for record in self.workspace.records(survey) if record.id in self._caches]
                images = [(record, self._caches[record.id]) for record in records]
                pool = Pool.draw(images, self.workspace.spec.recipe, self.workspace.seed, self.workspace.area)
                for surroundings in filter(None, (cache.surroundings for _, cache in images)):
                    surroundings.forget()
                return_freed_memory()
            if len(pool) == 0:
                raise ProjectError(f"{survey} has no imagery to work on. Use `Project.add` or `Project.relink`.")
            self._pools = {survey: pool}
            return pool

    def cache(self, image: int) -> FeatureCache:
        """An image's tiles, with those of the rest of its survey around them."""
        with self._lock:
            self._refresh()
            return self._caches[image]

    def release(self) -> None:
        """Free the pools and all that was learned from them, before work that needs the memory."""
        with self._lock:
            self._pools = {}
            self._memo.clear()
            self._sources = None
            self._revision = -1
            self._caches = {}
        return_freed_memory()

    def kept(self, slot: Hashable, basis: object, make: Callable[[], Kept]) -> Kept:
        """What `make` gave for this slot, for as long as its basis stays the same."""
        with self._lock:
            self._refresh()
        return self._memo.get(slot, make, basis)

    def training_set(self, trainable: dict[TileIndex, TileAnswer] | None = None) -> TrainingSet:
        """Of all the project's labels and skips, or of the given ones."""
        trainable = self.labels.trainable if trainable is None else trainable
        answers = list(trainable.values())
        X, colours = self.features(trainable.keys())
        return TrainingSet(
            answers=answers,
            keys=tile_keys(trainable),
            X=X,
            colours=colours,
            y=np.array([SKIP if answer.code is None else answer.code for answer in answers], np.int64),
            is_sure=np.array([answer.is_sure for answer in answers], bool),
        )

    def features(self, tiles: Collection[TileIndex]) -> tuple[Array, Array]:
        """Features shaped (tiles, columns), and the cells' colours shaped (planes, tiles, cells)."""
        with self._lock:
            self._refresh()
            self._describe([tile for tile in tiles if tile not in self._rows])
            rows = [self._rows[tile] for tile in tiles]
        recipe = self.workspace.spec.recipe
        X = np.array([features for features, _ in rows], np.float32).reshape(len(rows), len(recipe.columns))
        colours = np.array([cells for _, cells in rows], np.uint8).reshape(-1, recipe.colour_planes, CELLS**2)
        return X, colours.swapaxes(0, 1)

    def _refresh(self) -> None:
        workspace = self.workspace
        revision = workspace.catalog.now.revision
        if revision == self._revision:
            return
        by_survey: dict[str, dict[int, FeatureCache]] = defaultdict(dict)
        for record in workspace.records():
            if record.id in workspace.lost_images:
                workspace.warn_once(f"{workspace.problem(record)} Until then its labels are kept but do not train.")
            else:
                by_survey[record.survey][record.id] = workspace.cache(record)
        self._revision = revision
        self._caches = {
            image: cache
            for caches in by_survey.values()
            for image, cache in zip(caches, join_neighbours(list(caches.values())), strict=True)
        }
        sources = [workspace.seed, workspace.spec, workspace.area and workspace.area.identity]
        sources += [
            (image, survey, cache.folder, cache.tiling.image.georeference)
            for survey, caches in by_survey.items()
            for image, cache in caches.items()
        ]
        if sources != self._sources:
            self._sources = sources
            self._pools = {}
            self._memo.clear()
            self._rows = {}

    def _describe(self, tiles: list[TileIndex]) -> None:
        groups = defaultdict(list)
        for image, col, row in tiles:
            groups[image, col // NEARBY_TILES, row // NEARBY_TILES].append((col, row))
        for (image, _, _), members in groups.items():
            cache = self._caches[image]
            cols, rows = np.array(members).T
            box = TileWindow(int(cols.min()), int(rows.min()), int(np.ptp(cols)) + 1, int(np.ptp(rows)) + 1)
            across, down = cols - box.col_off, rows - box.row_off
            features = cache.features(box)[:, down, across]
            description = cache.read(box, with_features=False)
            colours = cell_colours(description.colours, across, down)
            is_unsurveyed = description.valid_fraction[down, across] == 0
            for i, (col, row) in enumerate(members):
                if is_unsurveyed[i] and self.workspace.problem(self.workspace.record(image)) is None:
                    self._rows[image, col, row] = _despite_collar(cache, TileWindow(col, row, 1, 1))
                else:
                    self._rows[image, col, row] = features[:, i], colours[:, i]


def tile_keys(tiles: Collection[TileIndex]) -> Array:
    return np.array([tile_key(*tile) for tile in tiles], np.int64)


def _despite_collar(cache: FeatureCache, tile: TileWindow) -> tuple[Array, Array]:
    """Someone who labels a tile knows better than the rule that left it out."""
    tiling = cache.tiling
    reach = tiling.recipe.reach
    with open_image(replace(tiling.image, collars=())) as reader:
        own = compute_features(*reader.read(tiling.pixels_of(tile)), tiling.recipe, tiling.image.white, tiling.size)
    around = cache.read_across_joins(tile.grown(reach), with_colours=False)
    around.own[:, reach, reach] = own.own[:, 0, 0]
    around.valid_fraction[reach, reach] = own.valid_fraction[0, 0]
    return with_context(around, tiling.recipe)[:, 0, 0], own.colours.reshape(-1, CELLS**2)


def return_freed_memory() -> None:
    """Ask glibc to give freed memory back to the system. With another C library this does nothing.

    A pool's many arrays leave holes that the arrays of mapping do not fit into. On 600 frames, this call lowers the
    peak memory of `map` and `report` by 25 to 40 MB.
    """
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
