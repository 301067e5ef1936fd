"""A simulated expert, who answers from masks."""

from pathlib import Path

import numpy as np

from egeria_al import Bed, Model, Point, Project, Tile, Window
from egeria_al.core.tiles import NO_DATA, SECOND_CLASS_SHARE, Array

BATCH = 10
EXAMPLES, TILES_SEEN = 2, 40  # for each class: how many tiles are pointed at, and how many are looked at to find them
CLEAR = 0.6  # the share of one class that makes a tile clear
SKIPS_PER_LABEL = 50  # the expert gives up after this many skips for each label wanted


class Expert:
    """A simulated person who answers from `truth`, a mask of class codes for each image.

    It gives a wrong class for the share `mistakes` of the queried tiles. With `mixed`, it also names a second class.
    """

    def __init__(
        self, project: Project, truth: dict[Path, Array], seed: int = 0, mistakes: float = 0.0, mixed: bool = False
    ) -> None:
        self._is_mixed = mixed
        self._project, self._truth, self._mistakes = project, truth, mistakes
        self._rng, self._skips = np.random.default_rng(seed), 0

    def class_of(self, tile: Tile) -> int | None:
        """Return the code of the class that covers most of a tile, or None if over half of the tile has no truth."""
        pixels = self._truth[tile.image][tile.window.slices]
        known = pixels[pixels != NO_DATA]
        return int(np.bincount(known).argmax()) if 2 * known.size >= pixels.size else None

    def _second_class(self, tile: Tile) -> int | None:
        """Return the code of a tile's second largest class, or None if it covers under `SECOND_CLASS_SHARE`."""
        pixels = self._truth[tile.image][tile.window.slices]
        counts = np.bincount(pixels[pixels != NO_DATA], minlength=2)
        second = int(np.argsort(-counts, kind="stable")[1])
        return second if counts[second] >= SECOND_CLASS_SHARE * counts.sum() else None

    def point_at_examples(self) -> None:
        """Label a few clear tiles of each class, as a person would at the start.

        They are the purest of some random tiles that contain the class.
        """
        for code, name in enumerate(self._project.classes):
            purity = {tile: self._share(tile, code) for tile in self._tiles_touching(code, TILES_SEEN)}
            for tile in sorted(purity, key=lambda tile: -min(purity[tile], CLEAR))[:EXAMPLES]:
                if self.class_of(tile) == code:
                    self._project.label(tile, name)

    def _share(self, tile: Tile, code: int) -> float:
        """Return the share of a tile's pixels that truly are of this class."""
        return float(np.mean(self._truth[tile.image][tile.window.slices] == code))

    def _tiles_touching(self, code: int, count: int) -> list[Tile]:
        """Return the tiles at `count` random pixels of a class, or none if the masks lack that class."""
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
        """Answer queries until the project has `count` labels.

        Stop early if the tiles run out, or too many have to be skipped.
        """
        project, classes = self._project, self._project.classes
        while (missing := count - len(project.labels)) > 0 and self._skips < SKIPS_PER_LABEL * count:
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
        """Answer an audit point with its true class, or with "can't tell" if the mask has none there."""
        code = self.class_of(Tile(point.image, Window(point.x, point.y, 1, 1)))
        self._project.answer(point, None if code is None else self._project.classes[code])

    def answer_bed(self, bed: Bed) -> None:
        """Confirm or reject a bed by the masks. Leave it alone if the maps have it backwards."""
        was, is_now = (self._has_class(bed, survey) for survey in (bed.before, bed.after))
        if was == is_now:
            self._project.answer_bed(bed, "on both dates" if was else "on neither date")
        elif was == (bed.kind == "lost"):
            self._project.answer_bed(bed, "confirmed")

    def _has_class(self, bed: Bed, survey: str) -> bool:
        """Tell whether a bed's class covers `SECOND_CLASS_SHARE` of the tile at its middle, in a survey."""
        tile = self._project.tile_at_lonlat(bed.lon, bed.lat, survey)
        return self._share(tile, self._project.classes.index(bed.class_name)) >= SECOND_CLASS_SHARE

    def f1(self, model: Model) -> dict[str, float]:
        """Return the model's pixel F1 for each class in the masks, measured on every second row and column.

        A pixel that is left unmapped counts as a miss.
        """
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
