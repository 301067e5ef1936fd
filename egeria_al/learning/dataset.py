"""Providing a project's tiles as rows of features: the answered tiles, and a pool of tiles for each survey."""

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

SKIP = -1  # the class code of a tile that was answered with "can't tell"
NEARBY_TILES = 48  # the features of tiles within a square of this side are read together


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The features and classes of answered tiles: one row for each tile, oldest answer first."""

    answers: list[TileAnswer]
    keys: Array  # each tile's `tile_key`
    X: Array
    colours: Array  # (planes, tiles, cells)
    y: Array  # class codes, or SKIP
    is_sure: Array  # true for labels that the user pointed at or confirmed

    def __len__(self) -> int:
        return len(self.y)

    @property
    def images(self) -> Array:
        """The id of each tile's image."""
        return np.array([answer.image for answer in self.answers], np.int64)

    @property
    def also(self) -> Array:
        """The code of each tile's second class, or `SKIP` if it has none."""
        return np.array([SKIP if answer.also is None else answer.also for answer in self.answers], np.int64)

    @property
    def labelled(self) -> "TrainingSet":
        """The same set without the skipped tiles."""
        return self.subset(self.y != SKIP)

    def subset(self, rows: Array) -> "TrainingSet":
        """Return the rows that a boolean mask or an array of indices selects."""
        answers = [self.answers[row] for row in np.arange(len(self))[rows]]
        return TrainingSet(
            answers, self.keys[rows], self.X[rows], self.colours[:, rows], self.y[rows], self.is_sure[rows]
        )

    @property
    def listed(self) -> Array:
        """A table of all that training depends on.

        Each answer has a row: tile key, class, second class and `is_sure`.
        """
        return np.column_stack([self.keys, self.y, self.also, self.is_sure])


class FeatureStore:
    """A thread-safe cache of tiles' features, which lasts until the images or the recipe change."""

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
        """The project's current labels."""
        return self._resolver.current

    def pool(self, survey: str) -> Pool:
        """Return a survey's pool, and draw it if it is not in memory. It does not depend on other surveys' images."""
        with self._lock:
            self._refresh()
            pool = self._pools.pop(survey, None)
            if pool is None:
                self._pools = {}  # only one pool is kept, since that of a large survey takes 100 MB
                records = [record for record in self.workspace.records(survey) if record.id in self._caches]
                images = [(record, self._caches[record.id]) for record in records]
                pool = Pool.draw(images, self.workspace.spec.recipe, self.workspace.seed, self.workspace.area)
                for neighbours in filter(None, (cache.neighbours for _, cache in images)):
                    neighbours.forget()
                return_freed_memory()
            if len(pool) == 0:
                raise ProjectError(f"{survey} has no imagery to work on. Use `Project.add` or `Project.relink`.")
            self._pools = {survey: pool}
            return pool

    def cache(self, image: int) -> FeatureCache:
        """Return an image's feature cache, joined to the neighbouring images of its survey."""
        with self._lock:
            self._refresh()
            return self._caches[image]

    def release(self) -> None:
        """Free the pools and everything learned from them, before work that needs the memory."""
        with self._lock:
            self._pools = {}
            self._memo.clear()
            self._sources = None
            self._revision = -1
            self._caches = {}
        return_freed_memory()

    def cached(self, slot: Hashable, basis: object, make: Callable[[], Kept]) -> Kept:
        """Return the result cached under the key `slot`. Call `make` if there is none, or if `basis` has changed."""
        with self._lock:
            self._refresh()
        return self._memo.get(slot, make, basis)

    def training_set(self, trainable: dict[TileIndex, TileAnswer] | None = None) -> TrainingSet:
        """Build a training set from the given answers, by default all the labels and skips that can train."""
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
        """Return the tiles' features, shaped (tiles, columns), and cell colours, shaped (planes, tiles, cells)."""
        with self._lock:
            self._refresh()
            self._load_features([tile for tile in tiles if tile not in self._rows])
            rows = [self._rows[tile] for tile in tiles]
        recipe = self.workspace.spec.recipe
        X = np.array([features for features, _ in rows], np.float32).reshape(len(rows), len(recipe.columns))
        colours = np.array([cells for _, cells in rows], np.uint8).reshape(-1, recipe.colour_planes, CELLS**2)
        return X, colours.swapaxes(0, 1)

    def _refresh(self) -> None:
        """Reopen the feature caches if the catalog has changed, and drop the cached data that is out of date."""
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

    def _load_features(self, tiles: list[TileIndex]) -> None:
        """Read the features and cell colours of these tiles into memory, nearby tiles together."""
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
                    self._rows[image, col, row] = _features_ignoring_collar(cache, TileWindow(col, row, 1, 1))
                else:
                    self._rows[image, col, row] = features[:, i], colours[:, i]


def tile_keys(tiles: Collection[TileIndex]) -> Array:
    """Return the `tile_key` of each tile."""
    return np.array([tile_key(*tile) for tile in tiles], np.int64)


def _features_ignoring_collar(cache: FeatureCache, tile: TileWindow) -> tuple[Array, Array]:
    """Compute a tile's features and cell colours as if its image had no collar.

    A person who labels a tile knows better than the rule that took it for collar.
    """
    tiling = cache.tiling
    reach = tiling.recipe.reach
    with open_image(replace(tiling.image, collars=())) as reader:
        own = compute_features(*reader.read(tiling.pixels_of(tile)), tiling.recipe, tiling.image.white, tiling.size)
    around = cache.read_with_neighbours(tile.grown(reach), with_colours=False)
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
