"""A simulated expert, who answers from masks."""

from pathlib import Path

import numpy as np

from egeria_al import Model, Point, Project, Tile, Window
from egeria_al.core.tiles import CLEARLY_SOME, NO_DATA, Array

BATCH = 10
EXAMPLES, GLANCES = 2, 40  # for each class: tiles pointed at, and tiles looked at to find them
CLEAR = 0.6  # the share of one class that makes a tile clear
PATIENCE = 50  # skips for each label wanted, before giving up


class Expert:
    """Gives a wrong class for the share `mistakes` of the tiles. A `mixed` one also names a second class."""

    def __init__(
        self, project: Project, truth: dict[Path, Array], seed: int = 0, mistakes: float = 0.0, mixed: bool = False
    ) -> None:
        self._is_mixed = mixed
        self._project, self._truth, self._mistakes = project, truth, mistakes
        self._rng, self._skips = np.random.default_rng(seed), 0

    def class_of(self, tile: Tile) -> int | None:
        """The class that covers most of a tile; None if half of it has no truth."""
        pixels = self._truth[tile.image][tile.window.slices]
        known = pixels[pixels != NO_DATA]
        return int(np.bincount(known).argmax()) if 2 * known.size >= pixels.size else None

    def _second_class(self, tile: Tile) -> int | None:
        pixels = self._truth[tile.image][tile.window.slices]
        counts = np.bincount(pixels[pixels != NO_DATA], minlength=2)
        second = int(np.argsort(-counts, kind="stable")[1])
        return second if counts[second] >= CLEARLY_SOME * counts.sum() else None

    def point_at_examples(self) -> None:
        """Clear tiles of each class, as a person would begin: the purest of a few that catch the eye."""
        for code, name in enumerate(self._project.classes):
            purity = {tile: self._share(tile, code) for tile in self._tiles_touching(code, GLANCES)}
            for tile in sorted(purity, key=lambda tile: -min(purity[tile], CLEAR))[:EXAMPLES]:
                if self.class_of(tile) == code:
                    self._project.label(tile, name)

    def _share(self, tile: Tile, code: int) -> float:
        return float(np.mean(self._truth[tile.image][tile.window.slices] == code))

    def _tiles_touching(self, code: int, count: int) -> list[Tile]:
        """The tiles at random pixels of a class."""
        images = list(self._truth)
        by_row = [np.count_nonzero(self._truth[image] == code, axis=1) for image in images]
        rows = [(image, y) for image, counts in zip(images, by_row, strict=True) for y in range(len(counts))]
        weights = np.concatenate(by_row)
        if not weights.any():
            return []
        return [
            self._project.tile_at(image, self._rng.choice(np.flatnonzero(self._truth[image][y] == code)), y)
            for image, y in (rows[row] for row in self._rng.choice(len(rows), count, p=weights / weights.sum()))
        ]

    def label_until(self, count: int, strategy: str | None = None) -> None:
        """Stops early if the tiles, or the answerable ones, run out."""
        project, classes = self._project, self._project.classes
        while (missing := count - len(project.labels)) > 0 and self._skips < PATIENCE * count:
            if not (tiles := project.query(min(BATCH, missing), strategy=strategy)):
                return
            for tile in tiles:
                if (code := self.class_of(tile)) is None:
                    project.skip(tile)
                    self._skips += 1
                    continue
                if self._rng.random() < self._mistakes:
                    code = (code + int(self._rng.integers(1, len(classes)))) % len(classes)
                second = self._second_class(tile) if self._is_mixed else None
                project.label(tile, classes[code], also=None if second is None or second == code else classes[second])

    def answer(self, point: Point) -> None:
        code = self.class_of(Tile(point.image, Window(point.x, point.y, 1, 1)))
        self._project.answer(point, None if code is None else self._project.classes[code])

    def f1(self, model: Model) -> dict[str, float]:
        """Pixel F1 of each class that the masks hold. A pixel left unmapped is a miss."""
        count = len(model.classes)
        table = np.zeros((count, count + 1))
        for image, truth in self._truth.items():
            real, mapped = truth[::2, ::2], np.minimum(model.classify(image).to_pixels()[::2, ::2], count)
            pairs = real[real != NO_DATA].astype(np.intp) * (count + 1) + mapped[real != NO_DATA]
            table += np.bincount(pairs, minlength=table.size).reshape(table.shape)
        present, claimed = table.sum(axis=1), table.sum(axis=0)
        return {
            name: float(2 * table[k, k] / (present[k] + claimed[k]))
            for k, name in enumerate(model.classes)
            if present[k]
        }
