"""Drawing the screen's pictures: a question, the map and the overview."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import shapely
from PIL import Image as Picture, ImageDraw, ImageFont

from egeria_al.core.tiles import CELLS, NO_DATA, Array, Window
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.geo.units import length_text, round_length
from egeria_al.learning.session_imagery import Question, SurveyImagery
from egeria_al.mapping import pictures
from egeria_al.mapping.legend import Colour
from egeria_al.store.label_log import Place
from egeria_al.terminal.contrast import NONE, survey_contrast

BACKGROUND, MARK, OTHER_MARK = (18, 18, 18), (255, 255, 0), (255, 255, 255)
SITE_BORDER = (0, 255, 255)
HALO = (0, 0, 0)  # the outline around a mark, so that it also shows on sun glint
# Yellow hardly shows where red and green exceed `BRIGHT`. This is checked within `NEAR` pixels of a mark.
BRIGHT, NEAR = 185, 4
BAR_PART = 0.45  # the longest scale bar, as a share of the picture's width
LETTERED_HEIGHT = 150  # pixels; in a smaller picture, text cannot be read
MOST_PIXELS_READ = 6_000_000  # a larger view is drawn from the cached cell colours

Size = tuple[int, int]

ZOOM_STEP = 2.0
SURROUNDINGS = 1  # the index of the panel after the detail
# How many tiles span a panel's shorter side before zooming: in the detail panel, and in the surroundings panel. The
# coarse values are for half blocks, which have few pixels.
COARSE_TILES, FINE_TILES = (1.75, 8.0), (3.0, 14.0)
COARSE_SIDE = 150  # pixels; a picture with a shorter side than this uses `COARSE_TILES`
BED_MARGINS = (1.4, 3.0)  # the two panels show at least this many times the width and height of a bed
DETAIL_PART = 0.55  # the detail panel's share of the width, or of the height when the panels are stacked


@dataclass(frozen=True)
class DisplayOptions:
    """The user's display options."""

    contrast: str = NONE
    false_colour: bool = False
    other_date: int | None = None  # which other survey to show beside the question; 0 is the latest


@dataclass(frozen=True)
class View:
    """A window of an image, drawn at `width` by `height` pixels."""

    image: int
    window: Window
    width: int
    height: int

    @classmethod
    def around(cls, image: int, centre: tuple[int, int], scale: float, size: tuple[int, int]) -> "View":
        """Return the view of this size that is centred on a pixel. `scale` is in image pixels per drawn pixel."""
        across, down = (max(round(side * scale), 1) for side in size)
        return cls(image, Window(centre[0] - across // 2, centre[1] - down // 2, across, down), *size)

    def box(self, window: Window) -> tuple[int, int, int, int]:
        """Return the left, top, right and bottom drawn pixels of a window of the image, all inclusive."""
        col, row, width, height = window.relative_to(self.window)
        across, down = self.width / self.window.width, self.height / self.window.height
        left, top = round(col * across), round(row * down)
        return left, top, max(round((col + width) * across) - 1, left), max(round((row + height) * down) - 1, top)

    def line(self, points: Array) -> list[float]:
        """Convert rows of x and y in the image's pixels to drawn pixels, as the flat list that Pillow takes."""
        scale = np.divide((self.width, self.height), self.window[2:])
        return list(((points - self.window[:2]) * scale).ravel())

    def pixel(self, across: float, down: float) -> tuple[int, int]:
        """Return the image's pixel at these fractions of the view's width and height."""
        window = self.window
        return math.floor(window.col_off + across * window.width), math.floor(window.row_off + down * window.height)


def backdrop(imagery: SurveyImagery, view: View, look: DisplayOptions) -> Array:
    """Draw the imagery of a view as RGBA. A view from far away is drawn from the cached cell colours."""
    window = view.window
    inside = window.clipped(imagery.image(view.image).bounds)
    is_far = window.width / view.width >= 2 * imagery.tile_size(view.image) / CELLS and not look.false_colour
    contrast = survey_contrast(imagery, imagery.survey_of(view.image), look.contrast)
    adjusted = contrast.apply if contrast else np.asarray
    if is_far or max(inside.width * inside.height, window.width * window.height / 4) > MOST_PIXELS_READ:
        return adjusted(imagery.overview(view.image, window, view.width, view.height))
    rgba, size = imagery.pixels(view.image, window, look.false_colour), (view.width, view.height)
    # The contrast is applied before or after resizing, whichever has fewer pixels.
    if window.width >= view.width:
        return adjusted(np.asarray(Picture.fromarray(rgba).resize(size, Picture.Resampling.BOX)))
    return np.asarray(Picture.fromarray(adjusted(rgba)).resize(size, Picture.Resampling.BICUBIC))


def question_picture(rgba: Array, view: View, window: Window, is_point: bool, colour: Colour = MARK) -> Array:
    """Draw a view as RGB, with an outline around the tile at `window`, or a crosshair if it is a point."""
    picture, pen = _picture_and_pen(rgba)
    left, top, right, bottom = view.box(window)
    near = np.asarray(picture)[max(top - NEAR, 0) : max(bottom + NEAR, 1), max(left - NEAR, 0) : max(right + NEAR, 1)]
    # Half blocks have few pixels, so there a mark gets a halo only if the background is too bright to see it.
    has_halo = view.height >= LETTERED_HEIGHT or near.size == 0 or np.mean(near[..., :2].min(axis=2) > BRIGHT) > 0.3
    (_draw_crosshair if is_point else _draw_outline)(pen, view, window, colour, bool(has_halo))
    return np.asarray(picture)


def bed_picture(rgba: Array, view: View, grid: Georeference, outline: Any) -> Array:
    """Draw a view as RGB, with the outline of polygons in longitude and latitude."""
    picture, pen = _picture_and_pen(rgba)
    for ring in shapely.get_rings(shapely.get_parts(outline)):
        pen.line(view.line(grid.ring_to_pixels(shapely.get_coordinates(ring), LONLAT)), MARK, _line_width(view))
    return np.asarray(picture)


def with_site_borders(imagery: SurveyImagery, view: View, rgba: Array) -> Array:
    """Return the RGBA picture of a view with a thin line along the border of each site."""
    if not (borders := imagery.site_borders(view.image, view.window)):
        return rgba
    picture = Picture.fromarray(rgba)
    pen = ImageDraw.Draw(picture)
    for border in borders:
        pen.line(view.line(border), SITE_BORDER)
    return np.asarray(picture)


def with_scale_bar(rgb: Array, view: View, metres: float | None) -> tuple[Array, str]:
    """Return the picture with a scale bar, and the bar's length as text.

    `metres` is the size of the image's pixels. If it is None, the length is given in pixels.
    """
    across = view.window.width * (metres or 1)
    length = round_length(across * BAR_PART)
    picture = Picture.fromarray(rgb)
    line = 1 + 2 * (view.height >= LETTERED_HEIGHT)
    left, top = 2 * line - 1, view.height - 2 * line + 1 - (line > 1)
    right = left + max(round(view.width * length / across), 1) - 1
    pen = ImageDraw.Draw(picture)
    pen.rectangle((left - 1, top - 1, right + 1, top + line), HALO)
    pen.rectangle((left, top, right, top + line - 1), OTHER_MARK)
    words = length_text(length) if metres else f"{length:g} px"
    if view.height >= LETTERED_HEIGHT:
        pen.text((left, top - 3), words, OTHER_MARK, _font(), "lb", stroke_width=2, stroke_fill=HALO)
    return np.asarray(picture), words


@cache
def _font() -> Any:
    return ImageFont.load_default(15)


def map_picture(
    rgba: Array,
    codes: Array | None,
    view: View,
    labels: list[tuple[Window, int]],
    marked: Sequence[Window],
    colours: dict[int, Colour],
    tint: float = pictures.OVERLAY_TINT,
) -> Array:
    """Draw the map view as RGB: imagery tinted by the class `codes`, the labels, and an outline of `marked`."""
    if codes is not None:
        rgba = pictures.tint(rgba, np.where(rgba[..., 3] > 0, codes, NO_DATA), tint, colours)
    picture, pen = _picture_and_pen(rgba)
    for window, code in labels:
        left, top, right, bottom = view.box(window)
        if right >= 0 and bottom >= 0 and left < view.width and top < view.height:
            is_large = right - left > 5
            pen.rectangle(
                (left, top, right, bottom),
                None if is_large else colours[code],
                colours[code],
                1 + (right - left) // 20,
            )
    return _outline_union(np.array(picture), view, marked)


def _outline_union(rgb: Array, view: View, windows: Sequence[Window]) -> Array:
    """Draw a line just outside the union of the windows, in place, and return the picture."""
    cover = Picture.new("L", (view.width, view.height))
    pen = ImageDraw.Draw(cover)
    for window in windows:
        pen.rectangle(view.box(window), 1)
    inside = np.asarray(cover) > 0
    for colour in [MARK] * _line_width(view) + [HALO]:
        grown = inside.copy()
        grown[1:] |= inside[:-1]
        grown[:-1] |= inside[1:]
        grown[:, 1:] |= grown[:, :-1].copy()
        grown[:, :-1] |= grown[:, 1:].copy()
        rgb[grown & ~inside], inside = colour, grown
    return rgb


def whole_image(imagery: SurveyImagery, image: int, size: tuple[int, int]) -> View:
    """Return the view that fits a whole image into this size."""
    bounds = imagery.image(image).bounds
    return View.around(image, bounds.centre, max(bounds.width / size[0], bounds.height / size[1]), size)


def overview_picture(rgba: Array, view: View, window: Window) -> Array:
    """Draw the small overview of an image as RGB, with an outline around `window`."""
    picture, pen = _picture_and_pen(rgba)
    _draw_outline(pen, view, window)
    return np.asarray(picture)


def _picture_and_pen(rgba: Array) -> tuple[Picture.Image, ImageDraw.ImageDraw]:
    """Convert RGBA to an RGB picture on the screen's background, and return it with a pen to draw on it."""
    picture = Picture.fromarray(rgba).convert("RGB")
    picture.paste(BACKGROUND, mask=Picture.fromarray(rgba[..., 3] <= 127))
    return picture, ImageDraw.Draw(picture)


def _line_width(view: View) -> int:
    """Return the width of marks in this view, in drawn pixels."""
    return 1 + view.height // 250


def _draw_outline(
    pen: ImageDraw.ImageDraw, view: View, window: Window, colour: Colour = MARK, has_halo: bool = False
) -> None:
    """Draw a rectangle just outside the window, so that none of the window is covered."""
    left, top, right, bottom = view.box(window)
    line = _line_width(view)
    for width, ink in [(line + 1, HALO)] * has_halo + [(line, colour)]:
        pen.rectangle((left - width, top - width, right + width, bottom + width), outline=ink, width=width)


def _draw_crosshair(pen: ImageDraw.ImageDraw, view: View, window: Window, colour: Colour, has_halo: bool) -> None:
    """Draw a crosshair on the window, with a gap in the middle so that the point stays visible."""
    left, top, right, bottom = view.box(window)
    x, y, line = (left + right) // 2, (top + bottom) // 2, _line_width(view)
    gap = (right - left) // 2 + max(3, view.height // 50)
    end = gap + max(4, view.height // 12)
    for shift, ink in [(1, HALO)] * has_halo + [(0, colour)]:
        for across, down in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            start = x + shift * abs(down), y + shift * abs(across)
            ends = [(start[0] + across * reach, start[1] + down * reach) for reach in (gap, end)]
            pen.line(ends, ink, line)


class Montage(NamedTuple):
    """A finished picture of one or more panels, with the facts that the side panel gives about it."""

    rgb: Array
    view: View  # the surroundings, on the date that is asked about
    bars: list[str]  # the lengths of the scale bars: of the detail, then of the surroundings
    dates: list[int]  # the images, from left to right


def question_montage(
    imagery: SurveyImagery, question: Question, size: Size, zoom: int, look: DisplayOptions
) -> Montage:
    """Draw a question as two panels: the detail and its surroundings.

    With one date, the panels are side by side, unless the picture is taller than it is wide. With two dates, each gets
    a column, and those that are asked about are marked in yellow.
    """
    places = _places_to_show(imagery, question, look)
    gap = 1 + size[1] // 200
    rgb = np.array(Picture.new("RGB", size, BACKGROUND))
    view, bars = None, []
    for column, (image, window) in enumerate(places):
        for panel, (left, top, width, height) in enumerate(_panel_boxes(size, gap, column, len(places))):
            # The last date sets the scale, so that a pair looks the same whichever date is asked about.
            last_image = places[-1][0]
            tiles = (COARSE_TILES if min(size) < COARSE_SIDE else FINE_TILES)[panel]
            scale = imagery.tile_size(last_image) * tiles / min(width, height)
            scale = (1 if 0.75 < scale < 1.3 else scale) * ZOOM_STEP**zoom  # a scale of 1:1 is sharpest
            if question.outline is not None:
                bed = places[-1][1]
                fitted = BED_MARGINS[panel] * max(bed.width / width, bed.height / height)
                scale = max(scale, fitted * ZOOM_STEP**zoom)
            metres = imagery.pixel_metres(image)
            panel_view = View.around(
                image, window.centre, scale * (imagery.pixel_metres(last_image) or 1) / (metres or 1), (width, height)
            )
            colour = MARK if (image, window) in question.asked else OTHER_MARK
            rgba = backdrop(imagery, panel_view, look)
            if panel == SURROUNDINGS:  # in the detail, a border would hide what is asked about
                rgba = with_site_borders(imagery, panel_view, rgba)
            if question.outline is None:
                picture = question_picture(rgba, panel_view, window, question.point is not None, colour)
            else:
                picture = bed_picture(rgba, panel_view, imagery.image(image).georeference, question.outline)
            if image == question.image:
                picture, bar = with_scale_bar(picture, panel_view, metres)
                view = panel_view
                bars.append(bar)
            rgb[top : top + height, left : left + width] = picture[: size[1] - top, : size[0] - left]
    assert view is not None
    return Montage(rgb, view, bars, [image for image, _ in places])


def _places_to_show(imagery: SurveyImagery, question: Question, look: DisplayOptions) -> list[Place]:
    """Return the places to show for a question, from left to right: one, or the same ground on two dates."""
    if question.dates:
        return list(question.dates)
    if look.other_date is None or not (others := imagery.other_dates(question.place)):
        return [question.place]
    return [others[look.other_date % len(others)], question.place]


def _panel_boxes(size: Size, gap: int, column: int, columns: int) -> list[tuple[int, int, int, int]]:
    """Return the left, top, width and height of the detail panel and of the surroundings panel, in one column."""
    width, height = size
    if columns == 1 and width >= height:
        split = max(round(width * DETAIL_PART), 1)
        return [(0, 0, split, height), (min(split + gap, width - 1), 0, max(width - split - gap, 1), height)]
    across = max((width - gap * (columns - 1)) // columns, 1)
    left, split = column * (width - across), max(round(height * DETAIL_PART), 1)
    return [(left, 0, across, split), (left, min(split + gap, height - 1), across, max(height - split - gap, 1))]
