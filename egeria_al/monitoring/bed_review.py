"""A session in which a person confirms or rejects gained and lost beds. It has no screen code."""

from collections.abc import Sequence
from functools import partial

import shapely

from egeria_al.core.errors import EgeriaError, InputError
from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import LONLAT
from egeria_al.learning.session import Mode, Session, Step
from egeria_al.learning.session_imagery import Question
from egeria_al.monitoring.beds import Bed, answer_bed
from egeria_al.store.label_log import Place
from egeria_al.store.locate import Locator
from egeria_al.store.workspace import Workspace


class BedSession(Session):
    """A session that shows each bed on both dates. Like an audit, it has fixed questions and no learner."""

    def __init__(self, workspace: Workspace, beds: Sequence[Bed]) -> None:
        super().__init__(workspace, None, Mode.AUDIT, survey=beds[0].after)
        self.unit = workspace.unit
        self.beds: dict[Question, Bed] = {}
        earlier, later = (self._places(survey, beds) for survey in (beds[0].before, beds[0].after))
        for bed, before, after in zip(beds, earlier, later, strict=True):
            self.beds[Question(*after, dates=(before, after), outline=bed.outline)] = bed
        self.queue.fixed.extend(self.beds)

    def _places(self, survey: str, beds: Sequence[Bed]) -> list[Place]:
        """Return the image that shows each bed in a survey, and the window around the bed there."""
        tiles = Locator(self._workspace, survey).on_map([b.lon for b in beds], [b.lat for b in beds], beds[0].crs)
        places = []
        for bed, tile in zip(beds, tiles, strict=True):
            if isinstance(tile, str):
                raise InputError(f"Bed {bed.name} is {tile} of {survey}. Take the beds from `Project.change` again.")
            corners = self.imagery.image(tile[0]).georeference.ring_to_pixels(
                shapely.get_coordinates(bed.outline), LONLAT
            )
            (left, top), (right, bottom) = (
                side.round().astype(int).tolist() for side in (corners.min(0), corners.max(0))
            )
            places.append((tile[0], Window(left, top, max(right - left, 1), max(bottom - top, 1))))
        return places

    def answer_bed(self, question: Question, answer: str | None) -> bool:
        """Store an answer on a bed, or pass it over for None, and move on. Return False if it could not be stored."""
        bed = self.beds[question]
        try:
            numbers = [] if answer is None else answer_bed(self._workspace, bed, answer)
        except EgeriaError as error:
            self._view.say(f"NOT stored: {error}", is_warning=True)
            return False
        self._steps.append(Step(question, (), answer is not None, partial(self._workspace.edits.remove, numbers)))
        self._view.say(f"Stored: {bed.name} {answer}" if answer else f"{bed.name} stays unconfirmed.")
        self._advance()
        return True
