"""Writing the report's figures as tables: CSV, JSON, and sites for a GIS."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import ProjectError
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.layers import Layer
from egeria_al.geo.tables import write_table
from egeria_al.geo.units import HECTARES, AreaUnit
from egeria_al.geo.writers import check_format, layer_writer
from egeria_al.geo.zones import JOINED, Zones
from egeria_al.mapping.summary import Cover
from egeria_al.monitoring.change import Change, ClassChange
from egeria_al.monitoring.estimates import Estimates
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_pair import GROUP, TOTAL, ZONE
from egeria_al.monitoring.report_data import ReportData, SiteArea
from egeria_al.report.wording import AreaText, what_it_takes

GONE = ("audited_gone", "audited_gone_low", "audited_gone_high")  # shares, from 0 to 1
AUDITED = ("net", "gain", "loss", "before", "after")
RESERVED = ("fid", "geom")  # a GeoPackage has columns of these names
NO_GROUND = "no surveyed ground"
HIDDEN = "hidden by clouds"

Row = dict[str, Any]

HEADINGS = ("survey", "model", "zone", "class", "figure", "basis", "value", "low", "high", "scope")
AUDITED_FIGURES = ("hectares", "share", "users_accuracy", "producers_accuracy")


def change_rows(change: Change, name: str) -> Iterator[Row]:
    """Yield the table of sites for the change in the class `name`: the total, each site, and then each group."""

    def row(zone: str | None, figures: ClassChange, hectares: float) -> Row:
        net, before = figures.audited_net, figures.audited_before
        return {
            **_site_columns(zone, name),
            "before": change.before,
            "after": change.after,
            "verdict": figures.verdict,
            "remark": what_it_takes(figures, AreaText(HECTARES)),
            "answers": figures.answers,
            "more_answers": figures.more_answers,
            "ground_ha": hectares,
            **{
                k: v
                for figure in AUDITED
                for k, v in _interval_columns(figure, getattr(figures, f"audited_{figure}")).items()
            },
            **dict(zip(GONE, astuple(figures.audited_gone) if figures.audited_gone else [None] * 3, strict=True)),
            "audited_net_percent": 100 * net.value / before.value if net and before and before.value else None,
            "steady_margin_ha": figures.steady_margin,
            "mapped_before_ha": figures.unchanged + figures.lost,
            "mapped_after_ha": figures.unchanged + figures.gained,
            "mapped_gain_ha": figures.gained,
            "mapped_loss_ha": figures.lost,
            "mapped_warning": figures.warning or "",
        }

    yield row(None, change.classes[name], change.shared_hectares) | {"hidden_ha": change.hidden_hectares}
    for zone, classes in change.zones.items():
        hidden = change.zone_hidden_hectares.get(zone, 0.0)
        if classes:
            yield row(zone, classes[name], change.zone_hectares[zone]) | {"hidden_ha": hidden}
        else:
            yield _unsurveyed_row(zone, name) | ({"remark": HIDDEN, "hidden_ha": hidden} if hidden else {})
    for group, classes in change.groups.items():
        if classes:
            yield row(None, classes[name], change.group_hectares[group]) | {"scope": GROUP, "group": group}


def area_rows(areas: list[SiteArea], zones: Zones | None, name: str) -> Iterator[Row]:
    """Yield the table of sites for the area of the class `name`: first the total, then a row for each site."""
    by_zone = {area.zone: area for area in areas}
    for zone in (None, *(zones.outlines if zones else ())):
        if (area := by_zone.get(zone)) is None:
            yield _unsurveyed_row(zone, name)
            continue
        yield {
            **_site_columns(zone, name),
            "survey": area.survey,
            "remark": "" if area.audited else "not audited",
            "ground_ha": area.surveyed,
            **_interval_columns("area", area.audited),
            "mapped_area_ha": area.mapped,
            "mapped_warning": "" if area.is_checked else f"{area.survey} unchecked",
        }


def write_sites(path: Path, rows: list[Row], zones: Zones | None, unit: AreaUnit, crs: str) -> None:
    """Write the table of sites as CSV, or with the sites' outlines as a GIS layer.

    The first row must be the total. It defines the columns. A GIS layer has only the rows of sites. If `unit` is not
    hectares, each column of hectares is repeated in that unit. The sites' own fields come last.
    """
    check_format(path)
    columns = {heading: [row.get(heading) for row in rows] for heading in rows[0]}
    for heading in [heading for heading in columns if heading.endswith("_ha") and unit != HECTARES]:
        columns[heading.removesuffix("ha") + unit.symbol] = [v and v / unit.hectares for v in columns[heading]]
    if zones:
        groups = {zone: group for group, members in zones.groups.items() for zone in members}
        if groups:
            columns["group"] = [row.get("group") or groups.get(row["zone"], "") for row in rows]
        columns |= own_fields(zones, [row["zone"] for row in rows], columns)
    if path.suffix.lower() == ".csv":
        write_table(path, list(columns), zip(*columns.values(), strict=True))
        return
    if zones is None:
        raise ProjectError(
            f"{path}: there are no sites to join the figures to. Use `Project.set_zones(FILE)`, or a .csv."
        )
    is_zone = [row["scope"] == ZONE for row in rows]
    fields = {
        heading: np.array(values, object if any(isinstance(value, str) for value in values) else float)[is_zone]
        for heading, values in columns.items()
        if heading != "scope"
    }
    shapes = [shapely.multipolygons(shapely.get_parts(zones.outlines[zone])) for zone in fields["zone"]]
    with layer_writer(path, "sites", "MultiPolygon", crs) as write:
        write(Layer(np.array(shapes, object), fields, LONLAT).in_crs(crs))


def own_fields(zones: Zones, names: list[str], taken: Iterable[str]) -> dict[str, list[Any]]:
    """Return a column for each field of the sites' file. A heading that is `taken` gets `site_` in front."""
    columns, used = {}, {heading.casefold() for heading in (*taken, *RESERVED)}
    for heading, values in zones.fields.items():
        while heading.casefold() in used:
            heading = f"site_{heading}"
        used.add(heading.casefold())
        column = [
            JOINED.join(map(str, value)) if isinstance(value := values.get(name), list) else value for name in names
        ]
        is_text = any(isinstance(value, str) for value in column)
        columns[heading] = [str(value) if is_text and value is not None else value for value in column]
    return columns


def _site_columns(zone: str | None, name: str) -> Row:
    """Return the first columns of a row: its scope, site and class. A `zone` of None means the total."""
    return {"scope": TOTAL if zone is None else ZONE, "zone": zone or "", "class": name}


def _unsurveyed_row(zone: str | None, name: str) -> Row:
    """Return the row for a site that has no surveyed ground."""
    return _site_columns(zone, name) | {"remark": NO_GROUND}


def _interval_columns(figure: str, interval: Interval | None) -> Row:
    """Return the columns for an audited figure's value, low end and high end. All are None without an interval."""
    headings = (f"audited_{figure}{end}_ha" for end in ("", "_low", "_high"))
    return dict(zip(headings, astuple(interval) if interval else [None] * 3, strict=True))


def report_json(figures: ReportData, margin: float) -> dict[str, Any]:
    """Return one survey's figures as plain values for JSON. `margin` is for `Estimates.more_points`."""
    zones = figures.zones.items()
    return {
        "survey": figures.survey,
        "model": figures.map.model.id,
        "standing": asdict(figures.map.standing),
        "images": [str(record.image.path) for record in figures.map.records],
        "mapped": {
            name: asdict(cover) | {"share": figures.mapped_shares[name]} for name, cover in figures.mapped.items()
        },
        "mapped_zones": {zone: covers and {name: asdict(c) for name, c in covers.items()} for zone, covers in zones},
        "edited": figures.edited,
        "not_surveyed_hectares": figures.not_surveyed_hectares,
        "audit": figures.estimates.to_dict(margin) if figures.estimates else None,
        "labelling": asdict(figures.status),
        "notes": figures.notes,
    }


def write_csv(figures: ReportData, path: Path) -> None:
    """Write one survey's figures as CSV, one figure in each row: the totals, then the sites, then the remarks."""
    rows = (
        (figures.survey, figures.map.model.id, *converted, scope)
        for scope, own in ((TOTAL, _total_rows(figures)), (ZONE, _zone_rows(figures)), (TOTAL, _remark_rows(figures)))
        for row in own
        for converted in _with_other_unit(row, figures.unit)
    )
    write_table(path, HEADINGS, rows)


def _with_other_unit(row: tuple[Any, ...], unit: AreaUnit) -> Iterator[tuple[object, ...]]:
    """Yield a row, and then a copy in `unit` if the row is in hectares and the unit is another.

    The row in hectares always stays, because programs read the file too.
    """
    yield row
    zone, name, figure, basis, *values = row
    if figure.endswith(HECTARES.name) and unit != HECTARES:
        converted = (value and value / unit.hectares for value in values)
        yield zone, name, figure.replace(HECTARES.name, unit.name), basis, *converted


def _total_rows(figures: ReportData) -> Iterator[tuple[object, ...]]:
    """Yield the CSV rows for the whole ground: audited figures, mapped figures and hand edits."""
    if estimates := figures.estimates:
        yield from _audited_rows("all zones" if estimates.zones else "", estimates)
    whole = "all zones" if figures.map.mosaic.bounding_zones else ""
    yield from ((whole, name, "share", "mapped", share, None, None) for name, share in figures.mapped_shares.items())
    yield from _mapped_rows(whole, figures.mapped)
    yield from ((whole, name, "edited_hectares", "mapped", area, None, None) for name, area in figures.edited.items())
    if figures.not_surveyed_hectares:
        yield whole, "", "not_surveyed_hectares", "mapped", figures.not_surveyed_hectares, None, None


def _zone_rows(figures: ReportData) -> Iterator[tuple[object, ...]]:
    """Yield the CSV rows for the sites: all the audited figures, then the mapped ones."""
    for zone, estimates in figures.zone_estimates.items():
        yield from _audited_rows(zone, estimates)
    for zone, covers in figures.zones.items():
        yield from _mapped_rows(zone, covers or {})


def _remark_rows(figures: ReportData) -> Iterator[tuple[object, ...]]:
    """Yield the CSV rows for the survey's standing and the notes."""
    yield "", "", "standing", "", str(figures.map.standing), None, None
    yield from (("", "", "note", "", note, None, None) for note in figures.notes)


def _audited_rows(zone: str, estimates: Estimates) -> Iterator[tuple[object, ...]]:
    """Yield a CSV row for each audited figure of each class, and one for the overall accuracy."""
    for name, estimate in estimates.items():
        for figure in AUDITED_FIGURES:
            if interval := getattr(estimate, figure):
                yield zone, name, figure, "audited", interval.value, interval.low, interval.high
    yield zone, "", "overall_accuracy", "audited", *asdict(estimates.overall_accuracy).values()


def _mapped_rows(zone: str, covers: dict[str, Cover]) -> Iterator[tuple[object, ...]]:
    """Yield CSV rows for each class's mapped pixels, and for its hectares if they are known."""
    for name, cover in covers.items():
        figures = asdict(cover).items()
        yield from ((zone, name, figure, "mapped", value, None, None) for figure, value in figures if value is not None)
