"""Writing the evidence for a regulator: the sample and its figures as tables, with a script that checks them."""

from collections.abc import Iterator
from dataclasses import astuple
from datetime import date
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from jinja2 import StrictUndefined, Template

from egeria_al import __version__
from egeria_al.core.errors import ProjectError
from egeria_al.core.files import atomic_write
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE
from egeria_al.geo.tables import write_table
from egeria_al.geo.writers import DECIMALS
from egeria_al.monitoring.change import Change
from egeria_al.monitoring.compare import flight_date
from egeria_al.monitoring.evidence import NO_POINT, Evidence, Site, SiteSample, Stratum
from egeria_al.monitoring.ground import Positions
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_pair import GROUP, TOTAL, WHOLE, ZONE, MapPair, Part
from egeria_al.monitoring.report_data import ReportData, SiteArea
from egeria_al.monitoring.samples import NOT_STOPPED
from egeria_al.monitoring.survey_map import site_outline
from egeria_al.report.tables import Row

IN_HECTARES = ("before", "after", "net", "gain", "loss")
PAIRED = "paired_"
WEIGHTS = ("weight_ha", "share", "stratum")


class Subject(NamedTuple):
    """What the evidence is about: its answers, surveys and grounds, and the figures that are stated for each ground."""

    evidence: Evidence
    surveys: dict[str, str]  # by "before" and "after"
    grounds: dict[Part, Site]
    figures: dict[Part, dict[str, Interval | str | None]]
    contrasts: dict[tuple[Part, Part], Interval | None]

    @classmethod
    def of_change(cls, data: ReportData, change: Change, pair: MapPair, name: str) -> "Subject":
        """Gather the evidence on the change in a class."""
        stated = {WHOLE: (change.classes, change.shared_hectares)}
        stated |= {Part(ZONE, zone): (own, change.zone_hectares[zone]) for zone, own in change.zones.items() if own}
        stated |= {Part(GROUP, g): (own, change.group_hectares[g]) for g, own in change.groups.items() if own}
        figures: dict[Part, dict[str, Interval | str | None]] = {}
        for part, (classes, _) in stated.items():
            own = classes[name]
            figures[part] = {f"{figure}_ha": getattr(own, f"audited_{figure}") for figure in IN_HECTARES}
            figures[part] |= {"gone": own.audited_gone, "verdict": own.audited_net and own.verdict}
            if part.kind == GROUP and part.name:
                figures[part]["relative"] = change.group_relative[part.name][name]
        return cls(
            Evidence(data.workspace, {change.before: pair.first.inputs, change.after: pair.second.inputs}),
            {"before": change.before, "after": change.after},
            {part: Site(pair.outline(part), area * SQUARE_METRES_A_HECTARE) for part, (_, area) in stated.items()},
            figures,
            {(Part(GROUP, a), Part(GROUP, b)): change.contrast(a, b, name) for a, b in change.contrasted},
        )

    @classmethod
    def of_survey(cls, data: ReportData, areas: list[SiteArea]) -> "Subject":
        """Gather the evidence on a class's areas in one survey."""
        parts = {Part(TOTAL if area.zone is None else ZONE, area.zone): area for area in areas}
        return cls(
            Evidence(data.workspace, {data.survey: data.map.inputs}, data.only_audit),
            {"after": data.survey},
            {
                part: Site(site_outline(data.map.mosaic, area.zone), area.surveyed * SQUARE_METRES_A_HECTARE)
                for part, area in parts.items()
            },
            {part: {"after_ha": area.audited} for part, area in parts.items()},
            {},
        )

    @property
    def numbers(self) -> dict[Part, int]:
        """The number by which the tables refer to each ground."""
        return {part: number for number, part in enumerate(self.grounds)}

    def samples(self) -> Iterator[tuple[Part, str, str, SiteSample]]:
        """Yield each sample of each ground, with the prefix of its columns and its date."""
        for part, site in self.grounds.items():
            for role, survey in self.surveys.items():
                if found := self.evidence.sample(site, survey):
                    yield part, "", role, found
            if len(self.surveys) > 1 and (found := self.evidence.sample(site, *self.surveys.values())):
                yield from ((part, PAIRED, role, found) for role in self.surveys)


def write_tables(subject: Subject, name: str, folder: Path) -> None:
    """Write the tables, the method and the script for the class `name`. Raise if no figure is audited."""
    workspace = subject.evidence.workspace
    if not any(figure for figures in subject.figures.values() for figure in figures.values()):
        call = "Project.audit_change" if len(subject.surveys) > 1 else "Project.audit"
        raise ProjectError(
            f"There is no evidence on {' and '.join(subject.surveys.values())} yet: too few audit points are answered. "
            f"Use `{call}` first."
        )
    samples = list(subject.samples())
    tables = {
        "grounds": _ground_rows(subject, name),
        "places": _place_rows(subject, samples),
        "strata": _stratum_rows(subject, samples, workspace.classes.code(name)),
        "figures": _figure_rows(subject),
    }
    for title, table in tables.items():
        rows = list(table)
        write_table(folder / f"{title}.csv", list(rows[0]), ([row.get(key) for key in rows[0]] for row in rows))
    own = files("egeria_al.report")
    (folder / "recompute.py").write_bytes(own.joinpath("recompute.py").read_bytes())
    method = Template(own.joinpath("templates", "method.txt").read_text("utf-8"), undefined=StrictUndefined).render(
        name=name,
        surveys={role: (survey, flight_date(workspace, survey)) for role, survey in subject.surveys.items()},
        version=__version__,
        today=date.today().isoformat(),
    )
    (folder / "METHOD.txt").write_text(method, "utf-8", "replace")


def write_zip(folder: Path, path: Path) -> None:
    """Pack the files of a folder into a zip file."""
    with atomic_write(path) as draft, ZipFile(draft, "w", ZIP_DEFLATED) as archive:
        for file in sorted(folder.iterdir()):
            archive.write(file, file.name)


def _ground_rows(subject: Subject, name: str) -> Iterator[Row]:
    """Yield a row for all the ground, each site and each group."""
    of_cover, of_site = subject.evidence.workspace.steady_margins
    for part, number in subject.numbers.items():
        yield {
            "ground": number,
            "scope": part.kind,
            "name": part.name,
            "hectares": subject.grounds[part].area / SQUARE_METRES_A_HECTARE,
            "class": name,
            "steady_of_cover": of_cover,
            "steady_of_site": of_site,
        }


def _stratum_name(stratum: Stratum) -> str:
    """Name a stratum by its audit and its number there, in a form that no spreadsheet takes for a number."""
    return f"a{stratum.audit.id}s{stratum.number}{'' if stratum.is_fixed else 'x'}"


def _stratum_rows(subject: Subject, samples: list[tuple[Part, str, str, SiteSample]], code: int) -> Iterator[Row]:
    """Yield a row for each stratum of each sample."""
    numbers = subject.numbers
    for part, prefix, role, (sample, strata) in samples:
        for stratum, empty in zip(strata, sample.empty_areas.tolist(), strict=True):
            yield {
                "ground": numbers[part],
                "sample": prefix + role,
                "stratum": _stratum_name(stratum),
                "area_is_known": int(stratum.is_fixed),
                "empty_ha": empty / SQUARE_METRES_A_HECTARE,
                "mapped_as_class": int(subject.evidence.mapped_class(stratum, subject.surveys[role]) == code),
                "uncovered": sample.uncovered,
            }


def _place_rows(subject: Subject, samples: list[tuple[Part, str, str, SiteSample]]) -> Iterator[Row]:
    """Yield a row for each place on each date. Points that no figure uses follow, so that none is hidden."""
    evidence = subject.evidence
    weighted: dict[tuple[str, int], Row] = {}
    for _, prefix, role, (sample, strata) in samples:
        columns = (
            column.tolist() for column in (sample.places, sample.weights, sample.factors, sample.strata, sample.stops)
        )
        for place, weight, factor, stratum, stop in zip(*columns, strict=True):
            row = weighted.setdefault((role, place), {"stopped_site": stop - NOT_STOPPED})
            row[f"{prefix}weight_ha"] = weight / SQUARE_METRES_A_HECTARE
            row[f"{prefix}share"] = max(factor, row.get(f"{prefix}share", 0))  # it is 0 in other grounds' samples
            row[f"{prefix}stratum"] = _stratum_name(strata[stratum])
    is_inside = np.array([evidence.is_inside(site.outline) for site in subject.grounds.values()])
    blank = dict.fromkeys(["grounds", *WEIGHTS, *(PAIRED + name for name in WEIGHTS), "stopped_site"])
    for role, survey in subject.surveys.items():
        points = _point_rows(evidence, survey)
        for place, point in enumerate(evidence.point_ids[survey].tolist()):
            if point != NO_POINT:
                grounds = " ".join(map(str, np.flatnonzero(is_inside[:, place])))
                yield (
                    {"place": place, "date": role}
                    | points[point]
                    | blank
                    | {"grounds": grounds}
                    | weighted.get((role, place), {})
                )
        in_use = set(evidence.point_ids[survey].tolist())
        yield from (
            {"date": role, **row, "status": "set aside"} for point, row in points.items() if point not in in_use
        )


def _point_rows(evidence: Evidence, survey: str) -> dict[int, Row]:
    """Return the position and the answer of every audit point in a survey, by the point's number."""
    workspace = evidence.workspace
    points = [point for point in evidence.points.values() if workspace.record(point.image).survey == survey]
    positions = Positions.of(workspace, [point[1:4] for point in points])
    given, classes, flown = workspace.audits.latest_answers(), workspace.classes, flight_date(workspace, survey)
    rows = {}
    for point, lon, lat in zip(points, positions.lon.tolist(), positions.lat.tolist(), strict=True):
        who, when = given.get(point.id, (None, None))
        on_earth = workspace.record(point.image).image.georeference.on_earth
        rows[point.id] = {
            "point": point.id,
            "survey": survey,
            "flown": flown,
            "lon": round(lon, DECIMALS) if on_earth else None,
            "lat": round(lat, DECIMALS) if on_earth else None,
            "image": workspace.record(point.image).image.path.name,
            "x": point.x,
            "y": point.y,
            "status": "unanswered" if not point.is_answered else "can't tell" if point.code is None else "answered",
            "answer": classes.names[classes.targets[point.code]]
            if point.is_answered and point.code is not None
            else None,
            "answered_by": who,
            "answered_at": when,
        }
    return rows


def _figure_rows(subject: Subject) -> Iterator[Row]:
    """Yield a row for each audited figure."""
    numbers = subject.numbers

    def row(part: Part, figure: str, found: Interval | str) -> Row:
        value, low, high = (found, None, None) if isinstance(found, str) else astuple(found)
        name = part.name or "all the ground"
        return {
            "ground": numbers[part],
            "name": name,
            "figure": figure,
            "value": value,
            "low": low,
            "high": high,
            "minus_ground": None,
        }

    for part, figures in subject.figures.items():
        yield from (row(part, figure, found) for figure, found in figures.items() if found)
    for (first, second), contrast in subject.contrasts.items():
        if contrast:
            yield row(first, "contrast", contrast) | {
                "name": f"{first.name} minus {second.name}",
                "minus_ground": numbers[second],
            }
