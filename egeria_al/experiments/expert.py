"""A simulated expert, who answers from masks."""

from pathlib import Path

import numpy as np

from egeria_al.errors import EgeriaError
from egeria_al.exchange.masks import UNLABELLED, Mask, parse_values
from egeria_al.model.model import Model
from egeria_al.project.imports import find_masks
from egeria_al.project.project import Project
from egeria_al.tables import name_key
from egeria_al.tiles import NO_DATA, Array, Point, Tile, Window

BATCH = 10
PATIENCE = 50  # skips for each label wanted, before giving up


def read_truth(project: Project, masks: Path, values: str) -> dict[Path, Array]:
    """For each of the project's images, class codes from the mask that is named after it."""
    work, truth = project._work, {}
    if not masks.exists():
        raise EgeriaError(f"{masks}: no such folder of masks. Check the name.")
    names = parse_values(values, project.classes)
    codes = {
        value: NO_DATA if name_key(name) in UNLABELLED else work.classes.code(name) for value, name in names.items()
    }
    for file, entry in find_masks(work, masks, None):
        if entry:
            mask, bounds = Mask(file, codes), entry.image.bounds
            mask.check(bounds, entry.image.path)
            mask.tile_classes(bounds, 256, 1)  # refuses values that the table lacks
            truth[entry.image.path] = np.vstack([mask.read(strip) for strip in bounds.split(bounds.width, 1024)])
    for entry in work.entries():
        if entry.image.path not in truth:
            raise EgeriaError(f"{entry.image.path}: has no mask. Put {entry.image.path.stem}.png in {masks}.")
    return truth


class Expert:
    """Gives a wrong class for the share `mistakes` of the tiles."""

    def __init__(self, project: Project, truth: dict[Path, Array], seed: int = 0, mistakes: float = 0.0) -> None:
        self._project, self._truth, self._mistakes = project, truth, mistakes
        self._rng, self._skips = np.random.default_rng(seed), 0

    def class_of(self, tile: Tile) -> int | None:
        """The class that covers most of a tile; None if half of it has no truth."""
        pixels = self._truth[tile.image][tile.window.slices]
        known = pixels[pixels != NO_DATA]
        return int(np.bincount(known).argmax()) if 2 * known.size >= pixels.size else None

    def point_at_examples(self) -> None:
        """One tile of each class, as a person would begin."""
        for code, name in enumerate(self._project.classes):
            images = [image for image, mask in self._truth.items() if (mask == code).any()]
            for turn in range(200 if images else 0):
                image = images[self._rng.integers(len(images))]
                step = 1 if turn % 10 == 9 else 5
                pixels = np.argwhere(self._truth[image][::step, ::step] == code) * step
                if len(pixels):
                    y, x = pixels[self._rng.integers(len(pixels))]
                    if self.class_of(tile := self._project.tile_at(image, x, y)) == code:
                        self._project.label(tile, name)
                        break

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
                project.label(tile, classes[code])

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
