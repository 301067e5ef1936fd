"""Writing the report as one self-contained HTML file, and the picture of an image beside its map."""

import base64
import hashlib
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from datetime import date
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from PIL import Image as Picture, ImageDraw, ImageFont

from egeria_al import __version__
from egeria_al.core.files import atomic_write
from egeria_al.core.parallel import ProgressCallback, progress_stage
from egeria_al.geo.units import length_text, round_length
from egeria_al.geo.writers import position_text
from egeria_al.mapping.legend import hex_colour
from egeria_al.mapping.pictures import write_png
from egeria_al.monitoring.beds import NEW
from egeria_al.monitoring.change import Change
from egeria_al.monitoring.compare import edit_notes, flight_date
from egeria_al.monitoring.field_check import FieldCheck
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_pair import CHANGE_COLOURS, GAINED, LOST, UNCHANGED, MapPair
from egeria_al.monitoring.report_data import ReportData, SiteArea
from egeria_al.report import summary, wording
from egeria_al.report.panels import Panel, change_map, panels, site_pictures
from egeria_al.report.summary import course_table
from egeria_al.report.views import embed
from egeria_al.report.wording import AreaText, percent, percent_range
from egeria_al.store.workspace import Workspace

BEDS_ON_THE_PAGE, MOST_BEDS = 3, 30  # new beds on the first page, and in their table


@dataclass(frozen=True, eq=False)
class Contents:
    """Everything that a report shows. `headline` is the name of the class that it is about."""

    figures: ReportData
    headline: str
    sites: list[SiteArea]
    change: Change | None
    compared_maps: MapPair | None
    course: list[SiteArea]
    field: FieldCheck | None
    notes: list[str]


def write_html(
    workspace: Workspace, contents: Contents, margin: float, path: Path, preface: str, progress: ProgressCallback
) -> None:
    """Fill in the report's templates, and write the page to `path`.

    `margin` is the relative precision for which the page says how many more audit points are needed. `preface` is a few
    words under the title.
    """
    figures, headline, change = contents.figures, contents.headline, contents.change
    environment = Environment(loader=PackageLoader("egeria_al.report"), autoescape=True, undefined=StrictUndefined)
    area = AreaText(figures.unit)
    environment.filters |= {
        "position": position_text,
        "area": area,
        "area_range": area.range,
        "area_ends": area.ends,
        "signed": area.signed,
        "stacked": partial(_stacked_interval, area),
        "what_it_takes": partial(wording.what_it_takes, text=area),
        "whole_percent_range": wording.whole_percent_range,
        "percent": percent,
        "percent_range": percent_range,
        "embedded": embed,
        "percent_change": wording.percent_change,
        "signed_percent": wording.signed_percent,
        "signed_percent_range": wording.signed_percent_range,
        "distance": lambda metres: length_text(float(f"{metres:.2g}")),
        "axis": axis,
        "scale_bar": scale_bar,
        "colour": lambda code: hex_colour(figures.colours[code]),
    }
    script = files("egeria_al.report").joinpath("templates", "swipe.js").read_text("utf-8")
    page = environment.get_template("report.html").render(
        figures=figures,
        unit=figures.unit,
        edits=area.of_edits(figures.edited, figures.not_surveyed_hectares),
        panels=panels(workspace, figures.map),
        notes=[note for note in contents.notes if not (change and note in change.warnings)],
        sites=contents.sites,
        site_areas={site.zone: site for site in contents.sites},
        leading_areas=summary.leading_areas(contents.sites),
        why_areas_differ=summary.why_areas_differ(contents.sites, figures.map.mosaic.zones, area),
        has_new_site_figures=_has_new_site_figures(contents),
        change=change,
        about_change=change and _change_context(workspace, change, contents, area, progress),
        date=flight_date(workspace, figures.survey),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        field=contents.field,
        field_statement=summary.field_statement(headline, contents.field),
        audit=figures.estimates,
        model=figures.map.model,
        headline=headline,
        margin=margin,
        margins=workspace.steady_margins,
        preface=preface,
        today=date.today().isoformat(),
        version=__version__,
    )
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _has_new_site_figures(contents: Contents) -> bool:
    """Tell whether any site has an audited area that the tables at the top of the report do not give."""
    audited = [site for site in contents.sites if site.zone is not None and site.audited]
    if contents.change is None:
        return any(site not in summary.leading_areas(contents.sites) for site in audited)
    given = {zone: own[contents.headline].audited_after for zone, own in contents.change.zones.items() if own}
    return any(not _is_alike(site.audited, given.get(site.zone or "")) for site in audited)


def _is_alike(one: Interval | None, other: Interval | None) -> bool:
    """Tell whether two figures are the same but for rounding."""
    return bool(one and other and np.allclose(astuple(one), astuple(other)))


def _change_context(
    workspace: Workspace, change: Change, contents: Contents, area: AreaText, progress: ProgressCallback
) -> dict[str, object]:
    """Return the values that the templates of a change need: sentences, sites, beds, pictures and notes."""
    name, maps = contents.headline, contents.compared_maps
    assert maps is not None
    sites, code = summary.changed_sites(change, name, maps.later.zones), maps.classes.code(name)
    numbers = {site.name: site.number for site in sites}
    new_beds = [bed for bed in change.beds(name, progress=progress_stage(progress, 0, 0.4)) if bed.kind == NEW]
    # A bed that somebody has confirmed is a surer place for the boat than any that is only mapped.
    first_beds = sorted(new_beds, key=lambda bed: not bed.is_confirmed)[:BEDS_ON_THE_PAGE]
    whole = "All sites" if maps.later.bounding_zones else "All the ground"
    edits = list(edit_notes(workspace, change.before, change.after))
    course = course_table(contents.course or summary.course_of_change(change, name))
    return {
        "sentence": wording.answer_sentence(change, name, area),
        "contrasts": wording.contrast_sentences(change, name),
        "groups": {group: classes[name] for group, classes in change.groups.items() if classes},
        "sites": sites,
        "numbers": numbers,
        "hidden": wording.hidden_by_site(change, area),
        "whole": whole,
        "why_sites_differ": summary.why_sites_differ(change, area, f"“{whole}”"),
        "edits": edits,
        "notes": [note for note in change.notes if note not in edits],
        "map": change_map(workspace, maps, code, numbers, first_beds),
        "colours": [hex_colour(CHANGE_COLOURS[kind]) for kind in (LOST, GAINED, UNCHANGED)],
        "first_beds": first_beds,
        "new_beds": new_beds[:MOST_BEDS],
        "new_bed_count": len(new_beds),
        "boat": list(summary.boat_advice(sites, name, area)),
        "unknown": list(summary.not_yet_known(change, name, sites, new_beds, contents.field)),
        "pictures": site_pictures(workspace, maps, code, list(numbers), progress_stage(progress, 0.4, 1)),
        "course": course,
        "dates": {survey: flight_date(workspace, survey) for survey in course.surveys},
    }


class Axis(NamedTuple):
    """The range of a plot of intervals."""

    low: float
    high: float

    def at(self, value: float) -> str:
        """Return where a value lies on the plot, as a percentage of its width."""
        return f"{3 + 94 * (value - self.low) / (self.high - self.low or 1):.1f}%"


def axis(figures: Iterable[Interval | float | None]) -> Axis:
    """Return the axis that holds zero and some intervals or single values."""
    ends = [end for each in figures if each for end in (astuple(each) if isinstance(each, Interval) else [each])]
    return Axis(min([0, *ends]), max([0, *ends]))


def write_side_by_side(figures: ReportData, panel: Panel, path: Path) -> None:
    """Write a PNG of a panel's image beside its map, with a legend below them."""
    gap = 16
    font = ImageFont.load_default(30)
    height, width = panel.image.shape[:2]
    canvas = Picture.new("RGBA", (2 * width + gap, height + 64), "white")
    for left, picture in ((0, panel.image), (width + gap, panel.map)):
        canvas.alpha_composite(Picture.fromarray(picture), (left, 0))
    pen, left = ImageDraw.Draw(canvas), width + gap
    pen.text((gap, height + 14), figures.survey, "black", font)
    for code, name in figures.classes.items():
        pen.rectangle((left, height + 18, left + 28, height + 46), figures.colours[code])
        pen.text((left + 40, height + 14), name, "black", font)
        left += 80 + int(pen.textlength(name, font))
    write_png(path, np.asarray(canvas.convert("RGB")), figures.map.model.id)


def scale_bar(metres_wide: float) -> tuple[str, float]:
    """Choose a scale bar of a round length, at most a third of a picture's width.

    Return the length as text, and as a percentage of that width.
    """
    length = round_length(metres_wide / 3)
    return length_text(length), 100 * length / metres_wide


def _stacked_interval(area: AreaText, interval: Interval, is_signed: bool = False) -> Markup:
    """Format an area as HTML with its interval under the estimate, which keeps a table narrow enough to print."""
    return Markup("{} <small>{} to {}</small>").format(*area.ends(interval, is_signed))
