"""The questions that a session asks, and the pixels that it shows for them."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import ArgumentError
from egeria_al.core.names import name_key
from egeria_al.core.tiles import Array, TileWindow, Window
from egeria_al.features.embedding import subsample
from egeria_al.geo.georeference import LONLAT, Footprints, Georeference, reproject
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.zones import Zones, zone_outlines
from egeria_al.imagery.bands import FALSE_COLOUR
from egeria_al.imagery.image import Image
from egeria_al.imagery.reader import open_image
from egeria_al.learning.learner import drawn_grid
from egeria_al.mapping import pictures
from egeria_al.store.catalog import ImageRecord
from egeria_al.store.label_log import Place
from egeria_al.store.locate import Locator
from egeria_al.store.workspace import Workspace

GAMMA = 2.2
SAMPLED_IMAGES, SAMPLED_SIDE = 12, 48  # a survey's colours are sampled from this many images, drawn at this side


@dataclass(frozen=True)
class Question:
    """A tile to label, or a pixel of an audit if `point` holds that point's id.

    In an audit of change, `dates` holds the place on the earlier and the later date, and `date_points` the point to
    answer on each, or None where that date has its answer. The other fields are those of the last date that is asked.

    In a review of beds, `outline` is the bed in longitude and latitude, and both dates are asked about.
    """

    image: int
    window: Window
    point: int | None = None
    dates: tuple[Place, Place] | None = None
    date_points: tuple[int | None, ...] = ()
    outline: Any = None

    @property
    def place(self) -> Place:
        return self.image, self.window

    @property
    def asked(self) -> list[Place]:
        """The places that need an answer: one, or the same ground on two dates."""
        if self.dates is None:
            return [self.place]
        if self.outline is not None:
            return list(self.dates)
        return [place for place, point in zip(self.dates, self.date_points, strict=True) if point is not None]

    def on_date(self, date: int) -> "Question":
        """Narrow a question about both dates to the earlier (0) or the later (1). Return any other unchanged."""
        if self.dates is None or None in self.date_points:
            return self
        point = self.date_points[date]
        return Question(*self.dates[date], point, self.dates, (None, point) if date else (point, None))


class QuestionQueue:
    """The current question, and those that follow it.

    The `fixed` questions come before the learner's `suggested` ones. They come from an audit, a review or a search for
    similar tiles, or were interrupted by an undo.
    """

    def __init__(self, first: Iterable[Question], is_answered: Callable[[Question], bool]) -> None:
        self.current: Question | None = None
        self.fixed = deque(first)
        self.suggested: deque[Question] = deque()
        self._is_answered = is_answered

    def advance(self) -> None:
        """Make the next question the current one. If there is none, `current` becomes None."""
        self.suggested = deque(self.still_open(self.suggested))
        source = self.fixed or self.suggested
        self.current = source.popleft() if source else None

    def return_to(self, question: Question) -> None:
        """Make an earlier question current again, and put the current one at the front of the queue."""
        if self.current and self.current != question:
            self.fixed.appendleft(self.current)
        self.current = question

    def still_open(self, questions: Iterable[Question]) -> list[Question]:
        """Return those questions that are neither answered nor current."""
        return [question for question in questions if question != self.current and not self._is_answered(question)]

    def upcoming(self) -> list[Question]:
        """Return the questions after the current one, in order."""
        return [*self.fixed, *self.suggested]


class SurveyImagery:
    """The screen's access to a survey's images, and to the same ground in other surveys. Images are given by id."""

    def __init__(self, workspace: Workspace, survey: str) -> None:
        self._workspace = workspace
        self._survey = survey
        self._footprints: dict[str, tuple[list[ImageRecord], Footprints]] = {}

    @property
    def has_infrared(self) -> bool:
        """Whether the imagery has all the bands of a false-colour picture."""
        return set(FALSE_COLOUR) <= set(self._workspace.spec.recipe.bands)

    def images(self) -> list[int]:
        """Return the ids of the survey's images that can be shown."""
        records = self._workspace.records(self._survey)
        return [record.id for record in records if record.valid_pixels and self._workspace.problem(record) is None]

    def image(self, number: int) -> Image:
        """Return the image that has this id."""
        return self._workspace.record(number).image

    def survey_of(self, image: int) -> str:
        """Return the name of the survey that an image belongs to."""
        return self._workspace.record(image).survey

    def pixel_metres(self, image: int) -> float | None:
        """Return an image's pixel size in metres, or None if it is unknown."""
        own = self.image(image)
        return own.georeference.resolution(own.width, own.height)

    def site_at(self, place: Place) -> str | None:
        """Return the name of the site that holds a place's centre, or None. Of several, return the smallest."""
        zones, (image, window) = self._workspace.zones, place
        if zones is None:
            return None
        names = list(zones.outlines)
        found = self._site_outlines(zones).masks(self.image(image).georeference, Window(*window.centre, 1, 1))
        inside = [names[index] for index, _, mask in found if mask.any()]
        return min(inside, key=lambda name: zones.outlines[name].area, default=None)

    def site_borders(self, image: int, window: Window) -> list[Array]:
        """Return the borders of the sites that meet a window, each as rows of x and y in the image's pixels."""
        if (zones := self._workspace.zones) is None:
            return []
        found = self._site_outlines(zones).in_pixels(self.image(image).georeference, window)
        rings = shapely.get_rings(shapely.get_parts([outline for _, outline, _ in found]))
        return [shapely.get_coordinates(ring) for ring in rings]

    def _site_outlines(self, zones: Zones) -> Outlines:
        """Return the sites with their spatial index, which is built once."""
        return self._workspace.memo.get("site outlines", lambda: zone_outlines(zones), zones)

    def other_dates(self, place: Place) -> list[Place]:
        """Find the same ground in each other survey that covers it, latest survey first."""
        image, window = place
        grid = self.image(image).georeference
        surveys = [name for name in self._workspace.catalog.now.surveys if name != self.survey_of(image)]
        matches = (self._same_ground(survey, grid, window) for survey in (reversed(surveys) if grid.crs else ()))
        return [match for match in matches if match]

    def _same_ground(self, survey: str, grid: Georeference, window: Window) -> Place | None:
        """Find the place in `survey` that shows the same ground as a window on `grid`, or return None."""
        if survey not in self._footprints:
            records = self._workspace.records(survey)
            self._footprints[survey] = records, Footprints((r.image.georeference, r.image.bounds) for r in records)
        records, footprints = self._footprints[survey]
        for record in (records[i] for i in footprints.near(grid.enclosing_sphere(window))):
            match = record.image.georeference.around(grid, window)
            if self._workspace.problem(record) is None and self.surveyed([(record.id, match)]):
                return record.id, match
        return None

    def surveyed(self, places: list[Place]) -> list[Place]:
        """Return the places whose centres lie in a tile with surveyed pixels. All must be on one image."""
        if not places:
            return []
        record = self._workspace.record(places[0][0])
        x, y = np.array([window.centre for _, window in places]).T
        is_inside = (x >= 0) & (y >= 0) & (x < record.image.width) & (y < record.image.height)
        if not is_inside.any():
            return []
        cache = self._workspace.cache(record)
        cols, rows = (side[is_inside] // cache.tiling.size for side in (x, y))
        box = TileWindow(int(cols.min()), int(rows.min()), int(np.ptp(cols)) + 1, int(np.ptp(rows)) + 1)
        valid = cache.read(box, with_colours=False).valid_fraction[rows - box.row_off, cols - box.col_off]
        return [places[i] for i in np.flatnonzero(is_inside)[valid > 0]]

    def find(self, text: str, image: int) -> Question:
        """Find the tile that `text` names: a site, a longitude and latitude, or a pixel of this image."""
        zones = self._workspace.zones.outlines if self._workspace.zones else {}
        inside = [own.representative_point() for name, own in zones.items() if name_key(name) == name_key(text)]
        try:
            x, y = (inside[0].x, inside[0].y) if inside else map(float, text.replace(",", " ").split())
        except ValueError:
            raise ArgumentError(f"{text!r} is neither a site nor two numbers.") from None
        locator = Locator(self._workspace, self._survey)
        grid = self._workspace.record(image).image.georeference
        if grid.is_local:
            found = locator.on_map(*reproject([x], [y], LONLAT if inside else grid.crs, grid.crs), grid.crs)
        else:
            found = locator.on_map([x], [y], LONLAT) if abs(x) <= 360 and abs(y) <= 90 else []
        if not inside and x.is_integer() and y.is_integer():
            found += locator.in_pixels(self._workspace.record(image), [x], [y])
        for place in found:
            if not isinstance(place, str):
                return Question(*place)
        raise ArgumentError(f"{text} is not on the imagery of {self._survey}. Longitude comes first.")

    def sample_colours(self, survey: str) -> Array:
        """Sample displayed colours from all over a survey's area of interest, as rows of red, green and blue."""
        area = self._workspace.area
        lost = self._workspace.lost_images
        records = [
            record for record in self._workspace.records(survey) if record.valid_pixels and record.id not in lost
        ]
        records = [
            r for r in records if area and area.find_intersecting(r.image.georeference, r.image.bounds)
        ] or records
        colours, size = [np.zeros((0, 3), np.uint8)], (SAMPLED_SIDE, SAMPLED_SIDE)
        for record in (records[i] for i in subsample(np.arange(len(records)), SAMPLED_IMAGES)):
            grid = record.image.georeference
            span = area and area.span(grid, record.image.bounds)
            window = span or record.image.bounds
            rgba = self.overview(record.id, window, *size)
            is_counted = rgba[..., 3] > 0
            if area and span:
                is_counted &= area.inside(drawn_grid(grid, window, size), Window(0, 0, *size))
            colours.append(rgba[is_counted, :3])
        return np.vstack(colours)

    def tile_size(self, image: int) -> int:
        """Return the side of an image's tiles, in pixels."""
        return self._workspace.tiling(self._workspace.record(image)).size

    def question_at(self, image: int, x: int, y: int) -> Question:
        """Return the question about the tile at a pixel. A pixel outside the image is moved to the nearest edge."""
        record = self._workspace.record(image)
        x = min(max(x, 0), record.image.width - 1)
        y = min(max(y, 0), record.image.height - 1)
        return Question(image, self._workspace.tile_window(record, x, y))

    def pixels(self, image: int, window: Window, false_colour: bool) -> Array:
        """Read a window at full resolution as RGBA. It is transparent beyond the image's edge."""
        record = self._workspace.record(image)
        self._workspace.require_file(record)
        rgba = np.zeros((window.height, window.width, 4), np.uint8)
        inside = window.clipped(record.image.bounds)
        if inside.width and inside.height:
            own = record.image
            shown = [own.bands.index(name) for name in FALSE_COLOUR] if false_colour else own.shown
            # The collar is shown unmasked, in case it is real imagery. Bands that do not measure light are not read.
            with open_image(replace(own.with_bands(own.bands[: own.light]), collars=())) as reader:
                bands, valid = reader.read(inside)
            levels = bands[shown] / np.float32(own.white)
            rgba[inside.relative_to(window).slices] = _to_rgba(record.image, levels, valid)
        return rgba

    def overview(self, image: int, window: Window, width: int, height: int) -> Array:
        """Draw a window as RGBA, `width` by `height` pixels, from the cached cell colours. This is quick but coarse."""
        record = self._workspace.record(image)
        return _to_rgba(record.image, *pictures.cell_levels(self._workspace.cache(record), window, width, height))


def _to_rgba(image: Image, levels: Array, valid: Array) -> Array:
    """Convert levels from 0 to 1 to RGBA, with gamma correction if the image's values are linear."""
    if image.is_linear:
        levels = np.where(valid, levels, 0).clip(0, 1) ** (1 / GAMMA)
    return pictures.to_rgba(levels, valid)
