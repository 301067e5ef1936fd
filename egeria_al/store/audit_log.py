"""Storing audits, their points and their answers. Audit answers are kept apart from the labels, and never train."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError
from egeria_al.core.tiles import Point
from egeria_al.store.database import Database
from egeria_al.store.migrations import CLOCK, NEW_UID

ADD_ANSWER = f"INSERT INTO answers (point, class, withdrawn, labeller, uid) VALUES (?, ?, ?, ?, {NEW_UID})"

# The numbers of an audit's points start at one of these values, chosen by a hash of the points' positions.
# So a table that has only point numbers and answers does not match another project's audit by accident.
FIRST_NUMBERS = range(100_001, 1_000_000, 1000)


class StratumKey(NamedTuple):
    """The sites, mapped value and levels of doubt that define a stratum. It is stored as a list, in this order."""

    zones: tuple[int, ...]  # the indexes of all the sites that contain the stratum
    mapped: int  # the map's value; for two dates, 3 if it was the target, plus 1 if it is now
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
    outlines: dict[str, str]  # each site's outline, as WKT in longitude and latitude
    keeps_to_zones: bool  # whether only the ground inside the sites was sampled
    target: int | None  # the project's code of the class that the strata were formed for; None in format 1
    reach: int  # a pixel within this many pixels of the target's border counts as near it
    cuts: list[int]  # format 1 only: the confidence thresholds that separate its levels
    strata: list[StratumKey]
    areas: list[float]  # each stratum's area in square metres, or in pixels if not `in_metres`
    errors: list[float]  # the expected error rate of the map in each stratum
    in_metres: bool
    order: str  # names the random order whose first places were drawn; samples of different orders are independent
    sets_aside: list[str]  # the orders whose answers on these surveys no longer count

    @property
    def zones(self) -> dict[str, str] | None:
        """The outlines of the sites that limit this audit, or None if it samples the whole survey."""
        return self.outlines if self.keeps_to_zones else None

    @property
    def surveys(self) -> list[str]:
        """The names of the sampled surveys, in the order of `maps`."""
        return [sampled.survey for sampled in self.maps]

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
            order=stored["order"],
            sets_aside=[],
        )


@lru_cache(maxsize=256)  # a design never changes, and one with many sites takes long to parse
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


class PointRecord(NamedTuple):
    """A stored audit point, with its latest answer."""

    id: int
    image: int
    x: int
    y: int
    is_answered: bool
    code: int | None  # None also for "can't tell"
    audit: int  # the audit that first drew it


class PlaceRecord(NamedTuple):
    """A place as one audit sees it. An audit also notes the strata of places that only other audits drew."""

    key: str  # identifies the place within its random order
    stratum: int | None  # None if it lies outside the audit's ground
    turn: int | None = None  # its position in the order of asking; None if this audit did not draw it
    batch: int | None = None  # how many times the audit had been extended when it was drawn
    earlier: int | None = None  # the id of its point in the earlier survey of an audit of change
    later: int | None = None  # the id of its point in the audit's survey


def _as_record(number: int, survey: str, model: str, design: str, time: str) -> AuditRecord:
    """Parse a row of the table of audits."""
    return AuditRecord(number, survey, model, _parse_design(design, survey, model), time)


class AuditLog:
    """The tables of a project's audits, their points and their answers."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._records: dict[tuple[object, ...], AuditRecord] = {}  # by their rows
        self.labeller: str | None = None

    def audits(self) -> list[AuditRecord]:
        """Return all audits, oldest first."""

        def read() -> list[AuditRecord]:
            sql = "SELECT audits.id, name, model, design, time FROM audits JOIN surveys ON survey = surveys.id"
            rows = self._database.rows(f"{sql} ORDER BY audits.id")
            # A design with many sites is slow to parse, and every answer would otherwise have all parsed again.
            self._records = {row: self._records.get(row) or _as_record(*row) for row in rows}
            return list(self._records.values())

        return list(self._database.remembered("audits", read))

    def state(self, surveys: Sequence[str]) -> list[object]:
        """Return plain values that change whenever these surveys' audits, points or answers do.

        Counts would not do, since a restored backup can reach the same counts with other answers.
        """
        sql = (
            "SELECT name, group_concat(json_array(points.id, x, y, withdrawn, class, labeller)) FROM points"
            " JOIN images ON image = images.id JOIN surveys ON survey = surveys.id"
            " LEFT JOIN answers ON point = points.id GROUP BY name"
        )
        answers = self._database.remembered(
            "state", lambda: {name: digest(rows) for name, rows in self._database.rows(sql)}
        )
        places = self._database.remembered(
            "places",
            lambda: dict(self._database.rows("SELECT audit, count(*) + count(turn) FROM places GROUP BY audit")),
        )
        return [
            (answers.get(name), [(a.id, a.time, a.design.order, places.get(a.id)) for a in self.in_use(name)])
            for name in surveys
        ]

    def in_use(self, survey: str) -> list[AuditRecord]:
        """Return the audits that sampled a survey and whose answers on it were not set aside, oldest first."""
        audits = [audit for audit in self.audits() if survey in audit.design.surveys]
        aside = {order for audit in audits for order in audit.design.sets_aside}
        return [audit for audit in audits if audit.design.order not in aside]

    def numbered(self, number: int) -> AuditRecord:
        """Return the audit with this number. Raise `ArgumentError` if there is none."""
        if audit := next((audit for audit in self.audits() if audit.id == number), None):
            return audit
        raise ArgumentError(f"There is no audit {number}. `Project.audits` shows the numbers.")

    def start(self, design: SamplingDesign, time: str | None = None) -> int:
        """Store a new audit that has no places yet, and return its number. By default it begins now."""
        sql = f"INSERT INTO audits (survey, model, design, time) SELECT id, ?, ?, coalesce(?, {CLOCK})"
        sql += " FROM surveys WHERE name = ?"
        return self._database.execute(sql, design.map.model, json.dumps(asdict(design)), time, design.map.survey)

    def places(self, audit: int) -> list[PlaceRecord]:
        """Return an audit's places: first those that it drew, in the order of asking, and then the others."""
        sql = f"SELECT {', '.join(PlaceRecord._fields)} FROM places WHERE audit = ? ORDER BY turn IS NULL, turn, key"
        return [PlaceRecord(*row) for row in self._database.rows(sql, audit)]

    def add_places(self, audit: int, places: Sequence[PlaceRecord]) -> None:
        """Store places of an audit. One that the audit has drawn already stays as it is."""
        self._database.execute_many(
            f"INSERT INTO places (audit, {', '.join(PlaceRecord._fields)}) VALUES (?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET (stratum, turn, batch, earlier, later) ="
            " (excluded.stratum, excluded.turn, excluded.batch, excluded.earlier, excluded.later) WHERE turn IS NULL",
            [(audit, *place) for place in places],
        )

    def points_at(self, audit: AuditRecord, pixels: Sequence[tuple[int, int, int]]) -> list[int]:
        """Return the id of the point at each pixel, given as (image id, x, y). Add the points that are lacking.

        Audits of one random order share their points, so no pixel is asked about twice.
        """
        same_order = {each.id for each in self.audits() if each.design.order == audit.design.order}
        known = {point[1:4]: point.id for point in self.points() if point.audit in same_order}
        lacking = [pixel for pixel in dict.fromkeys(pixels) if pixel not in known]
        known |= dict(zip(lacking, self.add_points(audit.id, lacking), strict=True))
        return [known[pixel] for pixel in pixels]

    def add_points(self, audit: int, points: Sequence[tuple[int, int, int]]) -> range:
        """Add points to an audit, each as (image id, x, y), and return the consecutive numbers that they get."""
        database = self._database
        choice = int.from_bytes(hashlib.sha256(json.dumps(points).encode()).digest()) % len(FIRST_NUMBERS)
        first = database.value("SELECT max(id) + 1 FROM points WHERE audit = ?", audit) or FIRST_NUMBERS[choice]
        if database.value("SELECT 1 FROM points WHERE id BETWEEN ? AND ?", first, first + len(points)):
            first = database.value("SELECT max(id) + 1 FROM points")
        sql = "INSERT INTO points (id, audit, image, x, y) VALUES (?, ?, ?, ?, ?)"
        database.execute_many(sql, [(number, audit, *point) for number, point in enumerate(points, first)])
        return range(first, first + len(points))

    def points(self, audit: int | None = None) -> list[PointRecord]:
        """Return the points that one audit drew first, or all points, with their latest answers."""
        return [point for point in self.points_by_id().values() if audit in (None, point.audit)]

    def points_by_id(self) -> Mapping[int, PointRecord]:
        """Return all points with their latest answers, by their numbers."""
        sql = (
            "SELECT points.id, image, x, y, withdrawn, class, audit FROM points"
            " LEFT JOIN (SELECT max(id), point, withdrawn, class FROM answers GROUP BY point) ON point = points.id"
            " ORDER BY points.id"
        )

        def read() -> dict[int, PointRecord]:
            return {
                number: PointRecord(number, image, x, y, withdrawn == 0, code, audit)
                for number, image, x, y, withdrawn, code, audit in self._database.rows(sql)
            }

        return self._database.remembered("points", read)

    def labellers(self, audit: int) -> dict[str, int]:
        """Count how many of an audit's current answers each person gave."""
        rows = self._database.rows(
            "SELECT labeller, count(*) FROM (SELECT max(id), point, withdrawn, labeller FROM answers GROUP BY point)"
            " WHERE point IN (SELECT earlier FROM places WHERE audit = ?1"
            " UNION SELECT later FROM places WHERE audit = ?1)"
            " AND NOT withdrawn AND labeller NOT NULL GROUP BY labeller",
            audit,
        )
        return dict(rows)

    def latest_answers(self) -> dict[int, tuple[str | None, str]]:
        """Return who gave each point's current answer, if that is known, and when, by the point's id."""
        rows = self._database.rows(
            "SELECT point, labeller, time FROM (SELECT max(id), point, withdrawn, labeller, time FROM answers"
            " GROUP BY point) WHERE NOT withdrawn"
        )
        return {point: (labeller, time) for point, labeller, time in rows}

    def first_answers(self) -> dict[int, tuple[int, str]]:
        """Return the row number and the time of each point's first answer, by the point's id."""
        sql = "SELECT point, min(id), time FROM answers GROUP BY point"
        return self._database.remembered(sql, lambda: {point: (n, time) for point, n, time in self._database.rows(sql)})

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
