"""Audits, their points and their answers. These never meet the labels."""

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

# An audit's points are numbered from one of these thousands, chosen by where they lie. So a sheet that has only
# numbers and answers does not fit another project's audit.
FIRST_NUMBERS = range(100_001, 1_000_000, 1000)


class StratumKey(NamedTuple):
    """It is stored as a list, in this order."""

    zones: tuple[int, ...]  # the places of all the zones that hold it
    mapped: int  # the map's value; or for two dates, the pair of answers that the maps expect
    first: int  # the levels of doubt that it spans
    last: int


class Reading(NamedTuple):
    """How an image was read when it was sampled. It is stored as a list, in this order."""

    pixels: str  # a digest of all that decides its values
    place: str  # a digest of its grid and coordinate system
    pixel_size: float | None  # metres, for an image without a place


@dataclass(frozen=True)
class SampledMap:
    """One survey's map, as it was sampled."""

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
    """What was sampled, and how. A point's stratum is a place in `strata`."""

    map: SampledMap
    earlier: SampledMap | None  # for an audit of change
    area: str | None  # the area of interest, as WKT
    is_foreign: bool  # whether the model was given, not the project's own
    outlines: dict[str, str]  # each zone's, as WKT in longitude and latitude
    keeps_to_zones: bool
    target: int | None  # the project's code of the class that the strata serve; None in format 1
    reach: int  # in pixels: what counts as near the target's border
    cuts: list[int]  # format 1 has bands of confidence, between these, for its levels
    strata: list[StratumKey]
    areas: list[float]  # of each stratum: square metres, or pixels if not `in_metres`
    errors: list[float]  # of each stratum: how often the map was expected to be wrong
    in_metres: bool

    @property
    def zones(self) -> dict[str, str] | None:
        """Those that bound it."""
        return self.outlines if self.keeps_to_zones else None

    @property
    def maps(self) -> list[SampledMap]:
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
            # Scores are less sure than the map is right, by about this power.
            errors=[min(2 * (1 - confidence) ** 2, 0.5) for confidence in stored["confidence"]],
            in_metres=stored["in_metres"],
        )


@lru_cache(maxsize=256)  # a design never changes, and one with many zones takes long to parse
def _design(text: str, survey: str, model: str) -> SamplingDesign:
    stored = json.loads(text)
    if "strata" in stored:
        return SamplingDesign.from_json(stored)
    return SamplingDesign.from_format_1(stored, survey, model)


class AuditRecord(NamedTuple):
    id: int
    survey: str
    model: str
    design: SamplingDesign
    time: str

    @property
    def before(self) -> str | None:
        """The earlier survey, for an audit of change."""
        return self.design.earlier.survey if self.design.earlier else None

    @property
    def answers_a_place(self) -> int:
        """An audit of change has two points in a row for each place, the earlier date's first."""
        return len(self.design.maps)


class PointRecord(NamedTuple):
    id: int
    image: int
    x: int
    y: int
    stratum: int
    is_answered: bool
    code: int | None  # None also for "can't tell"
    audit: int


class AuditLog:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.labeller: str | None = None

    def audits(self) -> list[AuditRecord]:
        """Oldest first."""
        rows = self._database.rows(
            "SELECT audits.id, name, model, design, time FROM audits JOIN surveys ON survey = surveys.id"
            " ORDER BY audits.id"
        )
        return [
            AuditRecord(number, name, model, _design(text, name, model), time)
            for number, name, model, text, time in rows
        ]

    def of_survey(self, survey: str, before: str | None = None) -> list[AuditRecord]:
        """Those of its areas; or with `before`, those of its change since that survey."""
        return [audit for audit in self.audits() if (audit.survey, audit.before) == (survey, before)]

    def latest(self, survey: str, before: str | None = None) -> AuditRecord | None:
        return next(reversed(self.of_survey(survey, before)), None)

    def numbered(self, number: int) -> AuditRecord:
        if audit := next((audit for audit in self.audits() if audit.id == number), None):
            return audit
        raise ArgumentError(f"There is no audit {number}. `Project.audits` shows the numbers.")

    def answered(self, audit: int) -> int:
        """How many points have a class for an answer."""
        return sum(point.code is not None for point in self.points(audit))

    def start(self, design: SamplingDesign) -> int:
        sql = "INSERT INTO audits (survey, model, design) SELECT id, ?, ? FROM surveys WHERE name = ?"
        return self._database.execute(sql, design.map.model, json.dumps(asdict(design)), design.map.survey)

    def add_points(self, audit: int, points: Sequence[tuple[int, int, int, int]]) -> None:
        """Each is an image's id, x, y and a stratum."""
        database = self._database
        place = int.from_bytes(hashlib.sha256(json.dumps(points).encode()).digest()) % len(FIRST_NUMBERS)
        first = database.value("SELECT max(id) + 1 FROM points WHERE audit = ?", audit) or FIRST_NUMBERS[place]
        if database.value("SELECT 1 FROM points WHERE id BETWEEN ? AND ?", first, first + len(points)):
            first = database.value("SELECT max(id) + 1 FROM points")
        sql = "INSERT INTO points (id, audit, image, x, y, stratum) VALUES (?, ?, ?, ?, ?, ?)"
        database.execute_many(sql, [(number, audit, *point) for number, point in enumerate(points, first)])

    def points(self, audit: int | None = None) -> list[PointRecord]:
        """In the order of asking, with their latest answers."""
        rows = self._database.rows(
            "SELECT points.id, image, x, y, stratum, withdrawn, class, audit FROM points"
            " LEFT JOIN (SELECT max(id), point, withdrawn, class FROM answers GROUP BY point) ON point = points.id"
            " WHERE audit = coalesce(?, audit) ORDER BY points.id",
            audit,
        )
        return [
            PointRecord(number, image, x, y, stratum, gone == 0, code, own)
            for number, image, x, y, stratum, gone, code, own in rows
        ]

    def labellers(self, audit: int) -> dict[str, int]:
        """How many of its standing answers each person gave."""
        rows = self._database.rows(
            "SELECT labeller, count(*) FROM (SELECT max(id), point, withdrawn, labeller FROM answers GROUP BY point)"
            " JOIN points ON point = points.id WHERE audit = ? AND NOT withdrawn AND labeller NOT NULL"
            " GROUP BY labeller",
            audit,
        )
        return dict(rows)

    def image_of(self, point: Point) -> int:
        """Refuses a point that this project did not draw."""
        sql = "SELECT image FROM points WHERE (id, x, y) = (?, ?, ?)"
        if (image := self._database.value(sql, int(point.id), int(point.x), int(point.y))) is None:
            raise ArgumentError(f"Point {point.id} is not from this project. Take points from `audit`.")
        return int(image)

    def answer(self, answers: Sequence[tuple[int, int | None]], withdrawn: bool = False) -> None:
        with self._database.transaction():
            self._database.execute_many(
                ADD_ANSWER, [(point, code, withdrawn, self.labeller) for point, code in answers]
            )
