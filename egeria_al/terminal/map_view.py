"""The state of the map screen: a cursor on a tile, the selected tiles, and the view that follows the cursor."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.learning.session_imagery import Question, SurveyImagery
from egeria_al.terminal.drawing import ZOOM_STEP, Size, View, whole_image

STEPS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
BRUSHES = (1, 3, 6, 10, 16)  # tiles along a side
JUMP_TILES = 40  # after a jump to a named place, at most this many tiles span the view's shorter side
MOST_TILES = 10_000  # the most tiles in one stroke


@dataclass(frozen=True)
class MapView:
    """The position, zoom, cursor and selection of the map. Every `size` is the picture's, in drawn pixels."""

    imagery: SurveyImagery
    cursor: Question
    centre: tuple[int, int]
    scale: float  # image pixels per drawn pixel
    tinted: bool = True
    brush: int = 1
    selection: frozenset[tuple[int, int]] = frozenset()  # columns and rows of tiles, in place of the brush
    makes_edits: bool = False

    @classmethod
    def of_whole_image(cls, imagery: SurveyImagery, cursor: Question, size: Size) -> "MapView":
        """Return a map view that shows the whole of the cursor's image."""
        whole = whole_image(imagery, cursor.image, size).window
        return cls(imagery, cursor, whole.centre, whole.width / size[0])

    def view(self, size: Size) -> View:
        """Return the part of the image that is visible in a picture of this size."""
        return View.around(self.cursor.image, self.centre, self.scale, size)

    @property
    def is_stroke(self) -> bool:
        """Whether a class key makes a stroke or a hand edit, rather than a single label."""
        return self.makes_edits or self.brush > 1 or bool(self.selection)

    @property
    def marked(self) -> list[Window]:
        """The windows of the tiles that the next class key applies to, clipped to the image."""
        size = self.imagery.tile_size(self.cursor.image)
        bounds = self.imagery.image(self.cursor.image).bounds
        col, row = (side // size - (self.brush - 1) // 2 for side in self.cursor.window.centre)
        tiles = sorted(self.selection) or [(col + x, row + y) for y in range(self.brush) for x in range(self.brush)]
        windows = (Window(x * size, y * size, size, size).clipped(bounds) for x, y in tiles)
        return [window for window in windows if window.width and window.height]

    def with_next_brush(self) -> "MapView":
        """Return a copy with the next brush size and no selection."""
        return replace(self, brush=BRUSHES[(BRUSHES.index(self.brush) + 1) % len(BRUSHES)], selection=frozenset())

    def dragged(self, start: tuple[int, int], end: tuple[int, int]) -> "MapView":
        """Return a copy with the box of tiles between two pixels selected. If they are too many, change nothing."""
        (left, top), (right, bottom) = np.sort([start, end], axis=0) // self.imagery.tile_size(self.cursor.image)
        if (right - left + 1) * (bottom - top + 1) > MOST_TILES:
            return self
        return replace(self, selection=frozenset(product(range(left, right + 1), range(top, bottom + 1))))

    def with_patch(self, view: View, codes: Array) -> "MapView | None":
        """Return a copy with the patch under the cursor selected, or None if there is none or it is too large.

        The patch is the tiles in view that are connected to the cursor's tile and have its class in `codes`.
        """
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
        """Return a copy centred on a new cursor, and zoomed in enough to tell tiles apart."""
        scale = min(self.scale, JUMP_TILES * self.imagery.tile_size(cursor.image) / min(size))
        return replace(self, cursor=cursor, centre=cursor.window.centre, scale=scale, selection=frozenset())

    def zoomed(self, steps: int, size: Size) -> "MapView":
        """Return a copy zoomed out by `steps`, or in if negative. The limits are the whole image and a few tiles."""
        whole = self.of_whole_image(self.imagery, self.cursor, size)
        scale = max(self.scale * ZOOM_STEP**steps, 2 * self.imagery.tile_size(self.cursor.image) / min(size))
        if scale >= whole.scale:
            return replace(self, centre=whole.centre, scale=whole.scale)
        return replace(self, centre=self.cursor.window.centre, scale=scale)

    def moved(self, direction: str, fast: bool, size: Size) -> "MapView":
        """Return a copy with the cursor moved by whole tiles: about 1/40 of the view, or 1/4 if `fast`."""
        tile, window = self.imagery.tile_size(self.cursor.image), self.view(size).window
        step = tile * max(round(min(window[2:]) / (4 if fast else 40) / tile), self.brush // 3, 1)
        x, y = (here + step * sign for here, sign in zip(self.cursor.window.centre, STEPS[direction], strict=True))
        return self.pointed(x, y, size)

    def pointed(self, x: int, y: int, size: Size) -> "MapView":
        """Return a copy with the cursor on the tile at a pixel. The view pans if the cursor would leave it."""
        cursor = self.imagery.question_at(self.cursor.image, x, y)
        is_in_view = cursor.window.clipped(self.view(size).window) == cursor.window
        centre = self.centre if is_in_view else cursor.window.centre
        return replace(self, cursor=cursor, centre=centre, selection=frozenset())

    def on_other_image(self, step: int, size: Size) -> "MapView":
        """Return a view of the whole image that is `step` places further on in the survey, wrapping around."""
        images = self.imagery.images() or [self.cursor.image]
        here = images.index(self.cursor.image) if self.cursor.image in images else 0
        image = images[(here + step) % len(images)]
        cursor = self.imagery.question_at(image, *self.imagery.image(image).bounds.centre)
        return replace(
            self.of_whole_image(self.imagery, cursor, size), tinted=self.tinted, makes_edits=self.makes_edits
        )
