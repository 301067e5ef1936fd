"""Where the map is looked at: a cursor on a tile, and the view that follows it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.learning.session_imagery import Question, SurveyImagery
from egeria_al.terminal.drawing import ZOOM_STEP, Size, View, whole_image

STEPS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
BRUSHES = (1, 3, 6, 10, 16)  # tiles along a side
JUMP_TILES = 40  # across the view, at a place that was named
MOST_TILES = 10_000  # in one stroke


@dataclass(frozen=True)
class MapView:
    imagery: SurveyImagery
    cursor: Question
    centre: tuple[int, int]
    scale: float  # image pixels to a drawn one
    tinted: bool = True
    brush: int = 1
    selection: frozenset[tuple[int, int]] = frozenset()  # columns and rows of tiles, in place of the brush
    makes_edits: bool = False

    @classmethod
    def of_whole_image(cls, imagery: SurveyImagery, cursor: Question, size: Size) -> "MapView":
        whole = whole_image(imagery, cursor.image, size).window
        return cls(imagery, cursor, whole.centre, whole.width / size[0])

    def view(self, size: Size) -> View:
        return View.around(self.cursor.image, self.centre, self.scale, size)

    @property
    def is_stroke(self) -> bool:
        return self.makes_edits or self.brush > 1 or bool(self.selection)

    @property
    def marked(self) -> list[Window]:
        """The tiles that the next key is about, as far as they are on the image."""
        size = self.imagery.tile_size(self.cursor.image)
        bounds = self.imagery.image(self.cursor.image).bounds
        col, row = (side // size - (self.brush - 1) // 2 for side in self.cursor.window.centre)
        tiles = sorted(self.selection) or [(col + x, row + y) for y in range(self.brush) for x in range(self.brush)]
        windows = (Window(x * size, y * size, size, size).clipped(bounds) for x, y in tiles)
        return [window for window in windows if window.width and window.height]

    def with_next_brush(self) -> "MapView":
        return replace(self, brush=BRUSHES[(BRUSHES.index(self.brush) + 1) % len(BRUSHES)], selection=frozenset())

    def dragged(self, start: tuple[int, int], end: tuple[int, int]) -> "MapView":
        """With the tiles between two pixels selected, unless they are too many."""
        (left, top), (right, bottom) = np.sort([start, end], axis=0) // self.imagery.tile_size(self.cursor.image)
        if (right - left + 1) * (bottom - top + 1) > MOST_TILES:
            return self
        return replace(self, selection=frozenset(product(range(left, right + 1), range(top, bottom + 1))))

    def with_patch(self, view: View, codes: Array) -> "MapView | None":
        """With the tiles in view that join the cursor's and are mapped as it is; None if that is none, or too many."""
        from scipy.ndimage import label

        size = self.imagery.tile_size(self.cursor.image)
        tiles = view.window.clipped(self.imagery.image(view.image).bounds).covering(size)
        cols, rows = np.arange(tiles.width) + tiles.col_off, np.arange(tiles.height) + tiles.row_off
        across = ((cols + 0.5) * size - view.window.col_off) * view.width // view.window.width
        down = ((rows + 0.5) * size - view.window.row_off) * view.height // view.window.height
        mapped = codes[np.ix_(down.clip(0, view.height - 1).astype(int), across.clip(0, view.width - 1).astype(int))]
        x, y = self.cursor.window.centre
        here = y // size - tiles.row_off, x // size - tiles.col_off
        if not (0 <= here[0] < tiles.height and 0 <= here[1] < tiles.width) or mapped[here] == NO_DATA:
            return None
        patches, _ = label(mapped == mapped[here])
        down, across = np.nonzero(patches == patches[here])
        selection = frozenset(zip(cols[across].tolist(), rows[down].tolist(), strict=True))
        return replace(self, selection=selection) if len(selection) <= MOST_TILES else None

    def at(self, cursor: Question, size: Size) -> "MapView":
        """Near enough to tell tiles apart."""
        scale = min(self.scale, JUMP_TILES * self.imagery.tile_size(cursor.image) / min(size))
        return replace(self, cursor=cursor, centre=cursor.window.centre, scale=scale, selection=frozenset())

    def zoomed(self, steps: int, size: Size) -> "MapView":
        """Out for positive steps, as far as the whole image; in as far as a few tiles."""
        whole = self.of_whole_image(self.imagery, self.cursor, size)
        scale = max(self.scale * ZOOM_STEP**steps, 2 * self.imagery.tile_size(self.cursor.image) / min(size))
        if scale >= whole.scale:
            return replace(self, centre=whole.centre, scale=whole.scale)
        return replace(self, centre=self.cursor.window.centre, scale=scale)

    def moved(self, direction: str, fast: bool, size: Size) -> "MapView":
        tile, window = self.imagery.tile_size(self.cursor.image), self.view(size).window
        step = tile * max(round(min(window[2:]) / (4 if fast else 40) / tile), self.brush // 3, 1)
        x, y = (here + step * sign for here, sign in zip(self.cursor.window.centre, STEPS[direction], strict=True))
        return self.pointed(x, y, size)

    def pointed(self, x: int, y: int, size: Size) -> "MapView":
        """The view pans when the cursor would leave it."""
        cursor = self.imagery.question_at(self.cursor.image, x, y)
        is_in_view = cursor.window.clipped(self.view(size).window) == cursor.window
        centre = self.centre if is_in_view else cursor.window.centre
        return replace(self, cursor=cursor, centre=centre, selection=frozenset())

    def on_other_image(self, step: int, size: Size) -> "MapView":
        images = self.imagery.images() or [self.cursor.image]
        here = images.index(self.cursor.image) if self.cursor.image in images else 0
        image = images[(here + step) % len(images)]
        cursor = self.imagery.question_at(image, *self.imagery.image(image).bounds.centre)
        return replace(
            self.of_whole_image(self.imagery, cursor, size), tinted=self.tinted, makes_edits=self.makes_edits
        )
