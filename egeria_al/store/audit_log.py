"""Storing audits, their points and their answers. Audit answers are kept apart from the labels, and never train."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from egeria_al.core.errors import ArgumentError
from egeria_al.core.tiles import Point
from egeria_al.store.database import Database
from egeria_al.store.migrations import NEW_UID

ADD_ANSWER = f"INSERT INTO answers (point, class, withdrawn, labeller, uid) VALUES (?, ?, ?, ?, {NEW_UID})"

# The numbers of an audit's points start at one of these values, chosen by a hash of the points' positions.
# So a table that has only point numbers and answers does not match another project's audit by accident.
FIRST_NUMBERS = range(100_001, 1_000_000, 1000)


class StratumKey(NamedTuple):
    """The zones, mapped value and levels of doubt that define a stratum. It is stored as a list, in this order."""

    zones: tuple[int, ...]  # the indexes of all the zones that contain the stratum
    mapped: int  # the map's value; for two dates, the `pair_index` of the answers that the maps predict
    first: int  # the lowest and the highest level of doubt in the stratum
    last: int


class Reading(NamedTuple):
    """How an image was read when it was sampled. It is stored as a list, in this order."""

    pixels: str  # a digest of all that decides its values
    place: str  # a digest of its grid and coordinate system
    pixel_size: float | None  # in metres, for an image that is not georeferenced


@dataclass(frozen=True)
class SampledMap:
    """The model, images and hand edits that made up one survey's map when an audit sampled it."""

    survey: str
    model: str
    images: list[int]
    classes: list[int]  # the project's code for each value of the map
    readings: list[Reading] | None  # one for each image; the earliest audits have none
    edits: list[int]  # the hand edits that were on the map

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SampledMap":
        readings = stored.get("readings") and [Reading(*values) for values in stored["readings"]]
        return cls(
            stored["survey"], stored["model"], stored["images"], stored["classes"], readings, stored.get("edits", [])
        )


@dataclass(frozen=True)
class SamplingDesign:
    """The maps and ground that an audit sampled, and its strata. A point's stratum is an index into `strata`."""

    map: SampledMap
    earlier: SampledMap | None  # for an audit of change
    area: str | None  # the area of interest, as WKT
    is_foreign: bool  # whether the caller gave a model to use in place of the project's own
    outlines: dict[str, str]  # each zone's outline, as WKT in longitude and latitude
    keeps_to_zones: bool  # whether only the ground inside the zones was sampled
    target: int | None  # the project's code of the class that the strata were formed for; None in format 1
    reach: int  # a pixel within this many pixels of the target's border counts as near it
    cuts: list[int]  # format 1 only: the confidence thresholds that separate its levels
    strata: list[StratumKey]
    areas: list[float]  # each stratum's area in square metres, or in pixels if not `in_metres`
    errors: list[float]  # the expected error rate of the map in each stratum
    in_metres: bool

    @property
    def zones(self) -> dict[str, str] | None:
        """The outlines of the zones that limit this audit, or None if it samples the whole survey."""
        return self.outlines if self.keeps_to_zones else None

    @property
    def maps(self) -> list[SampledMap]:
        """The sampled maps: one for an audit of areas, or the earlier and the later for an audit of change."""
        return [self.earlier, self.map] if self.earlier else [self.map]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "SamplingDesign":
        parsed: dict[str, Any] = {
            "map": SampledMap.from_json(stored["map"]),
            "earlier": stored["earlier"] and SampledMap.from_json(stored["earlier"]),
            "strata": [StratumKey(tuple(zones), *rest) for zones, *rest in stored["strata"]],
        }
        return cls(**stored | parsed)

    @classmethod
    def from_format_1(cls, stored: dict[str, Any], survey: str, model: str) -> "SamplingDesign":
        """Convert a design of format 1, whose strata are the combinations of class and confidence band."""
        bands = range(len(stored["cuts"]) + 1)
        return cls(
            map=SampledMap.from_json(stored | {"survey": survey, "model": model}),
            earlier=None,
            area=None,
            is_foreign=stored["is_foreign"],
            outlines=stored["zones"] or {},
            keeps_to_zones=stored["zones"] is not None,
            target=None,
            reach=0,
            cuts=stored["cuts"],
            strata=[StratumKey((), value, band, band) for value in range(len(stored["classes"])) for band in bands],
            areas=stored["areas"],
            # The map is right more often than its confidence says. This formula roughly corrects for that.
            errors=[min(2 * (1 - confidence) ** 2, 0.5) for confidence in stored["confidence"]],
            in_metres=stored["in_metres"],
        )


@lru_cache(maxsize=256)  # a design never changes, and one with many zones takes long to parse
def _parse_design(text: str, survey: str, model: str) -> SamplingDesign:
    """Parse the stored JSON of a sampling design, in the current format or in format 1."""
    stored = json.loads(text)
    if "strata" in stored:
        return SamplingDesign.from_json(stored)
    return SamplingDesign.from_format_1(stored, survey, model)


class AuditRecord(NamedTuple):
    """A stored audit. For an audit of change, `survey` is the later survey."""

    id: int
    survey: str
    model: str
    design: SamplingDesign
    time: str

    @property
    def before(self) -> str | None:
        """The earlier survey of an audit of change, or None for an audit of areas."""
        return self.design.earlier.survey if self.design.earlier else None

    @property
    def points_per_place(self) -> int:
        """The number of points at each sampled place: 1, or 2 for an audit of change.

        The two points of a place are stored one after the other, the earlier date's first.
        """
        return len(self.design.maps)


class PointRecord(NamedTuple):
    """A stored audit point, with its latest answer."""

    id: int
    image: int
    x: int
    y: int
    stratum: int
    is_answered: bool
    code: int | None  # None also for "can't tell"
    audit: int


class AuditLog:
    """The tables of a project's audits, their points and their answers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.labeller: str | None = None

    def audits(self) -> list[AuditRecord]:
        """Return all audits, oldest first."""
        rows = self._database.rows(
            "SELECT audits.id, name, model, design, time FROM audits JOIN surveys ON survey = surveys.id"
            " ORDER BY audits.id"
        )
        return [
            AuditRecord(number, name, model, _parse_design(text, name, model), time)
            for number, name, model, text, time in rows
        ]

    def of_survey(self, survey: str, before: str | None = None) -> list[AuditRecord]:
        """Return a survey's audits of areas, oldest first. With `before`, return its audits of change since then."""
        return [audit for audit in self.audits() if (audit.survey, audit.before) == (survey, before)]

    def latest(self, survey: str, before: str | None = None) -> AuditRecord | None:
        """Return a survey's latest audit of areas, or with `before` its latest audit of change. None if none."""
        return next(reversed(self.of_survey(survey, before)), None)

    def numbered(self, number: int) -> AuditRecord:
        """Return the audit with this number. Raise `ArgumentError` if there is none."""
        if audit := next((audit for audit in self.audits() if audit.id == number), None):
            return audit
        raise ArgumentError(f"There is no audit {number}. `Project.audits` shows the numbers.")

    def answered(self, audit: int) -> int:
        """Count the points of an audit that were answered with a class. "Can't tell" does not count."""
        return sum(point.code is not None for point in self.points(audit))

    def start(self, design: SamplingDesign) -> int:
        """Store a new audit that has no points yet, and return its number."""
        sql = "INSERT INTO audits (survey, model, design) SELECT id, ?, ? FROM surveys WHERE name = ?"
        return self._database.execute(sql, design.map.model, json.dumps(asdict(design)), design.map.survey)

    def add_points(self, audit: int, points: Sequence[tuple[int, int, int, int]]) -> None:
        """Add points to an audit and give them consecutive numbers. Each point is (image id, x, y, stratum)."""
        database = self._database
        choice = int.from_bytes(hashlib.sha256(json.dumps(points).encode()).digest()) % len(FIRST_NUMBERS)
        first = database.value("SELECT max(id) + 1 FROM points WHERE audit = ?", audit) or FIRST_NUMBERS[choice]
        if database.value("SELECT 1 FROM points WHERE id BETWEEN ? AND ?", first, first + len(points)):
            first = database.value("SELECT max(id) + 1 FROM points")
        sql = "INSERT INTO points (id, audit, image, x, y, stratum) VALUES (?, ?, ?, ?, ?, ?)"
        database.execute_many(sql, [(number, audit, *point) for number, point in enumerate(points, first)])

    def points(self, audit: int | None = None) -> list[PointRecord]:
        """Return the points of one audit or of all audits, in the order of asking, with their latest answers."""
        rows = self._database.rows(
            "SELECT points.id, image, x, y, stratum, withdrawn, class, audit FROM points"
            " LEFT JOIN (SELECT max(id), point, withdrawn, class FROM answers GROUP BY point) ON point = points.id"
            " WHERE audit = coalesce(?, audit) ORDER BY points.id",
            audit,
        )
        return [
            PointRecord(number, image, x, y, stratum, withdrawn == 0, code, audit_id)
            for number, image, x, y, stratum, withdrawn, code, audit_id in rows
        ]

    def labellers(self, audit: int) -> dict[str, int]:
        """Count how many of an audit's current answers each person gave."""
        rows = self._database.rows(
            "SELECT labeller, count(*) FROM (SELECT max(id), point, withdrawn, labeller FROM answers GROUP BY point)"
            " JOIN points ON point = points.id WHERE audit = ? AND NOT withdrawn AND labeller NOT NULL"
            " GROUP BY labeller",
            audit,
        )
        return dict(rows)

    def answered_by(self) -> dict[int, str]:
        """Return who gave each point's current answer, by the point's id. An answer without a name is left out."""
        rows = self._database.rows(
            "SELECT point, labeller FROM (SELECT max(id), point, withdrawn, labeller FROM answers GROUP BY point)"
            " WHERE NOT withdrawn AND labeller NOT NULL"
        )
        return dict(rows)

    def image_of(self, point: Point) -> int:
        """Return the id of a point's image. Raise `ArgumentError` if this project did not draw the point."""
        sql = "SELECT image FROM points WHERE (id, x, y) = (?, ?, ?)"
        if (image := self._database.value(sql, int(point.id), int(point.x), int(point.y))) is None:
            raise ArgumentError(f"Point {point.id} is not from this project. Take points from `audit`.")
        return int(image)

    def answer(self, answers: Sequence[tuple[int, int | None]], withdrawn: bool = False) -> None:
        """Store answers, each a point's id and a class code or None for "can't tell".

        With `withdrawn`, mark the points as unanswered again.
        """
        with self._database.transaction():
            self._database.execute_many(
                ADD_ANSWER, [(point, code, withdrawn, self.labeller) for point, code in answers]
            )
