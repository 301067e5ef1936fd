"""Measuring the change between two surveys, on the ground that both cover."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine

from egeria_al.core.errors import NoGroundError
from egeria_al.core.files import PathLike
from egeria_al.core.names import abbreviate_list
from egeria_al.core.parallel import ProgressCallback, Workers, progress_stage
from egeria_al.core.tiles import NO_DATA, Array, Window
from egeria_al.geo.georeference import SQUARE_METRES_A_HECTARE, Georeference
from egeria_al.geo.zones import MOST_ZONES_NAMED, Zones, zones_from_wkt
from egeria_al.learning.dataset import FeatureStore
from egeria_al.mapping.geotiff import Raster, compress_blocks
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.mosaic import BLOCK
from egeria_al.mapping.resample import resample
from egeria_al.mapping.summary import Standing
from egeria_al.model.batch import output_stems
from egeria_al.model.model import Model
from egeria_al.monitoring.audited_areas import AuditedChange, audited_changes
from egeria_al.monitoring.evidence import Evidence, Site
from egeria_al.monitoring.hidden_ground import hidden_hectares
from egeria_al.monitoring.intervals import Interval
from egeria_al.monitoring.map_cache import RunOptions
from egeria_al.monitoring.map_pair import (
    CHANGE_COLOURS,
    GAINED,
    LAYERS,
    LOST,
    NEITHER,
    UNCHANGED,
    MapPair,
    check_comparable,
    kinds_of_change,
    no_shared_ground_error,
)
from egeria_al.monitoring.survey_map import site_outline, survey_map
from egeria_al.monitoring.verdicts import CANNOT_TELL
from egeria_al.store.alignment import GIVEN, MEASURED
from egeria_al.store.line_up import Offset, remaining_offset
from egeria_al.store.surveys import survey_info
from egeria_al.store.workspace import Workspace

UNFAMILIAR = "unfamiliar imagery"
AUDITED_NOTE = "Audited changes have 95% intervals that hold however often you look, and use every answer that applies."
MAPPED_NOTE = "Mapped figures count the maps' pixels: an error in either map, or a shift between them, shows as change."

# A mapped change gets a note if its unsure part is over this share of the class's earlier area. An error of a fifth
# must give one, and the limit is lower than that because confident pixels add some errors too.
UNSURE_SHARE = 1 / 6
# An offset gets a warning if it alone makes this share of the target's earlier area seem lost, and as much gained.
OFFSET_SHARE = 0.1


@dataclass(frozen=True)
class ClassChange:
    """The change in one class, in hectares.

    Attributes
    ----------
    gained, lost, unchanged : float
        The areas counted on the maps. An error in either map shows as change.
    audited_net : Interval or None
        The net change: `audited_after` minus `audited_before`. Its interval holds whenever the audit is stopped.
    unsure : float
        The area gained or the area lost where either map's confidence is under 65%, whichever is larger.
    warning : str or None
        The reason not to trust the mapped figures, if there is one: a survey is unchecked on this ground, or a tenth
        of a survey is unlike anything labelled.
    audited_gain, audited_loss : Interval or None
        The area gained and the area lost. They take places that were answered on both dates.
    audited_before, audited_after : Interval or None
        The class's area on each date, from all the answers on that date.
    verdict : {"fell", "grew", "steady", "cannot tell yet"}
        Whether `audited_net` lies wholly below or above zero, or else within `steady_margin` of it. Mapped figures
        never decide it.
    answers : int
        The number of audit answers on this ground.
    more_answers : int or None
        About how many more answers on this ground would give a verdict. None if there is a verdict or no audit, or
        if 10,000 more answers would not settle it.
    audited_gone : Interval or None
        The share of the class's earlier area that is gone, from 0 to 1, whatever has grown elsewhere.
    steady_margin : float or None
        How near to zero the whole of `audited_net` must lie for the verdict "steady".
    """

    gained: float
    lost: float
    unchanged: float
    audited_net: Interval | None = None
    unsure: float = 0.0
    warning: str | None = None
    audited_gain: Interval | None = None
    audited_loss: Interval | None = None
    audited_before: Interval | None = None
    audited_after: Interval | None = None
    verdict: str = CANNOT_TELL
    answers: int = 0
    more_answers: int | None = None
    audited_gone: Interval | None = None
    steady_margin: float | None = None


@dataclass(frozen=True)
class Change:
    """What changed between two surveys, on the ground that both cover. Made by `Project.change`.

    Attributes
    ----------
    before, after : str
        The names of the earlier and the later survey.
    models : (str, str)
        The id of the model that mapped each survey.
    shared_hectares : float
        The area that both surveys cover.
    classes : dict of str to ClassChange
        Each class's change on all that ground.
    zones : dict
        The same for each zone; None for a zone that the surveys do not both cover.
    notes : list of str
        Remarks that should be read with the figures.
    standings : dict of str to Standing
        How far each survey's map is based on that survey's own labels.
    warnings : list of str
        Reasons not to trust the target class's figures, and what to do about them.
    offset_metres : float or None
        The offset that remains between the two flights after lining up; None if it cannot be measured in the imagery.
    zone_hectares : dict of str to float
        The area that both surveys cover in each zone.
    zones_overlap : bool
        Whether some ground lies in two zones, so that their figures add up to more than the whole.
    hidden_hectares : float
        The area that both surveys cover, but that a cloud mask hides on either date. It is in no other figure.
    zone_hidden_hectares : dict of str to float
        The same for each zone.
    places : int
        The number of places that audits have drawn on both dates. A larger `n` for `Project.audit_change` adds more.
    """

    before: str
    after: str
    models: tuple[str, str]
    shared_hectares: float
    classes: dict[str, ClassChange]
    zones: dict[str, dict[str, ClassChange] | None]
    notes: list[str]
    standings: dict[str, Standing]
    warnings: list[str]
    offset_metres: float | None
    zone_hectares: dict[str, float]
    zones_overlap: bool = field(kw_only=True)
    hidden_hectares: float = field(default=0.0, kw_only=True)
    zone_hidden_hectares: dict[str, float] = field(default_factory=dict, kw_only=True)
    places: int = field(kw_only=True)
    _pair: MapPair = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the figures as plain values that can be written as JSON.

        Returns
        -------
        dict
            What `egeria change --json` prints, without the paths of the maps.
        """

        def plain(classes: dict[str, ClassChange]) -> dict[str, Any]:
            return {name: asdict(change) for name, change in classes.items()}

        return {
            "before": self.before,
            "after": self.after,
            "models": self.models,
            "shared_hectares": self.shared_hectares,
            "classes": plain(self.classes),
            "zones": {zone: classes and plain(classes) for zone, classes in self.zones.items()},
            "notes": self.notes,
            "standings": {survey: asdict(standing) for survey, standing in self.standings.items()},
            "warnings": self.warnings,
            "offset_metres": self.offset_metres,
            "places": self.places,
            "zone_hectares": self.zone_hectares,
            "hidden_hectares": self.hidden_hectares,
            "zone_hidden_hectares": self.zone_hidden_hectares,
        }

    def map_paths(self, name: str, folder: PathLike) -> list[Path]:
        """Return the paths that `write_maps` would write, without writing anything.

        Parameters
        ----------
        name : str
            The class.
        folder : path
            The folder for the maps.

        Returns
        -------
        list of Path
            One path for each image of the later survey that is in the area of interest.

        Raises
        ------
        ArgumentError
            If there is no such class.
        """
        self._pair.classes.code(name)
        return [
            Path(folder) / f"{stem}-change.tif" for stem in output_stems([s.image for s in self._pair.later.image_maps])
        ]

    def write_maps(self, name: str, folder: PathLike) -> list[Path]:
        """Write one class's change as GeoTIFFs: 0 neither, 1 unchanged, 2 gained, 3 lost.

        Parameters
        ----------
        name : str
            The class.
        folder : path
            The folder for the maps. Files of the same names are replaced.

        Returns
        -------
        list of Path
            One map for each image of the later survey, on its grid.

        Raises
        ------
        ArgumentError
            If there is no such class.
        OutputError
            If a file cannot be written.
        """
        code = self._pair.classes.code(name)
        paths = self.map_paths(name, folder)
        names = {NEITHER: f"no {name}", UNCHANGED: f"{name} unchanged", GAINED: f"{name} gained", LOST: f"{name} lost"}
        legend = Legend(names, " ".join(self.models), CHANGE_COLOURS)
        for index, (image_map, path) in enumerate(zip(self._pair.later.image_maps, paths, strict=True)):
            grid = image_map.georeference.without_drift
            extent = grid.around(image_map.georeference, image_map.bounds)
            grid = grid.regridded(Affine.translation(*extent[:2])) if image_map.georeference.drift else grid
            bounds = extent.relative_to(extent)
            read = partial(self._read_kinds, index, code, grid)
            blocks = compress_blocks(read, list(bounds.split(BLOCK, BLOCK)), BLOCK, bounds, Workers())
            Raster(bounds, grid, legend, f"{self.before} to {self.after}", {}).write(path, blocks)
        return paths

    def _read_kinds(self, index: int, code: int, grid: Georeference, window: Window) -> Array:
        """Read the kind of change of one class in a later image map, onto a window of the grid that is written."""
        image_map = self._pair.later.image_maps[index]

        def read(part: Window) -> Array:
            return kinds_of_change(*self._pair.read(index, part)[:2], code)

        if image_map.georeference.drift is None:
            return read(window)
        kinds = np.full((window.height, window.width), NO_DATA, np.uint8)
        resample(read, image_map.georeference, image_map.bounds, grid, window, kinds)
        return kinds


def compare_surveys(
    store: FeatureStore,
    before: str,
    after: str,
    zones: Zones | None,
    model: Model | None,
    progress: ProgressCallback,
) -> tuple[Change, MapPair]:
    """Measure the change between two surveys, and return it with the two maps that it was measured on."""
    workspace = store.workspace
    check_comparable(workspace, before, after)
    first = survey_map(store, before, zones, model, RunOptions(progress_stage(progress, 0, 0.4)))
    second = survey_map(store, after, zones, model, RunOptions(progress_stage(progress, 0.4, 0.8)))
    evidence = Evidence(workspace, {before: first.inputs, after: second.inputs})
    if second.mosaic.zones is None and (audits := evidence.audits(before, after)):
        sites = zones_from_wkt(audits[-1].design.outlines or None)
        second = replace(second, mosaic=replace(second.mosaic, zones=sites, keeps_to_zones=False))
    pair = MapPair(first, second, workspace.classes)
    totals = pair.totals(progress_stage(progress, 0.8, 1))
    hidden = hidden_hectares(second, workspace.area, first)
    if (shared := float(totals[None][0].sum())) == 0:
        if hidden[None]:
            raise NoGroundError(
                f"Clouds hide all the ground that {before} and {after} share, on one date or the other, so there is "
                "no change to give. Use a scene of another day."
            )
        raise no_shared_ground_error(before, after, zones is not None)
    standings = {before: first.standing, after: second.standing}
    unchecked = [survey for survey, standing in standings.items() if standing.kind == "unchecked"]
    doubts = [] if unchecked else [doubt for doubt in (first.doubt, second.doubt) if doubt]
    outlines = pair.later.zone_names
    ground = Site(site_outline(pair.later, None), shared * SQUARE_METRES_A_HECTARE)

    def figures(zone: str | None) -> dict[str, ClassChange]:
        sums = totals[zone]
        surveys = " and ".join(survey for survey, standing in standings.items() if not standing.is_checked(zone))
        warning = f"{surveys} unchecked" if surveys else UNFAMILIAR if doubts else None
        site = Site(site_outline(pair.later, zone), float(sums[0].sum()) * SQUARE_METRES_A_HECTARE)
        found = audited_changes(evidence, before, after, site, list(workspace.classes.active))
        classes = workspace.classes.active.items()
        return {name: _class_change(sums[:, code], found.get(code), warning) for code, name in classes}

    whole = figures(None)
    by_zone = {zone: figures(zone) if totals[zone].any() else None for zone in outlines}
    target = workspace.classes.names[workspace.target]
    offset = remaining_offset(workspace, before, after)
    offset_message = offset_warning(offset, target, totals[None][:, workspace.target])
    change = Change(
        before=before,
        after=after,
        models=(first.model.id, second.model.id),
        shared_hectares=shared,
        classes=whole,
        zones=by_zone,
        notes=[
            MAPPED_NOTE,
            *([AUDITED_NOTE] if any(c and c[target].audited_net for c in (whole, *by_zone.values())) else []),
            *evidence.notes(ground, before, after),
            *unsure_notes(target, whole[target]),
            *missing_figure_notes(target, whole, by_zone, hidden),
            *([] if offset_message else [offset_note(offset)]),
            *alignment_notes(workspace, before, after, is_measured=offset is not None),
            *edit_notes(workspace, before, after),
        ],
        standings=standings,
        warnings=[*(doubts or map_warnings(standings, target, whole, by_zone)), *filter(None, [offset_message])],
        offset_metres=offset.metres if offset else None,
        zone_hectares={zone: float(totals[zone][0].sum()) for zone in outlines},
        zones_overlap=bool(pair.later.zones and pair.later.zones.overlap),
        hidden_hectares=hidden[None],
        zone_hidden_hectares={zone: hidden[zone] for zone in outlines},
        places=int(np.sum(evidence.is_drawn(before, after) & evidence.is_inside(ground.outline))),
        _pair=pair,
    )
    return change, pair


def _class_change(sums: Array, audited: AuditedChange | None, warning: str | None) -> ClassChange:
    """Combine one class's mapped hectares in each of `LAYERS` with its audited change, if there is one."""
    before, after, same, unsure_loss, unsure_gain, _ = sums.tolist()
    unsure = max(unsure_loss, unsure_gain)
    mapped = ClassChange(max(after - same, 0), max(before - same, 0), same, unsure=unsure, warning=warning)
    return replace(mapped, **vars(audited)) if audited else mapped


def offset_warning(offset: Offset | None, target: str, sums: Array) -> str | None:
    """Return a warning if the offset between the flights is large enough to distort gain and loss, or else None.

    `sums` holds the target's hectares in each of `LAYERS`.
    """
    earlier, border = sums[LAYERS.index("before")], sums[LAYERS.index("border")]
    if offset is None or earlier == 0:
        return None
    share = min(offset.pixels / math.sqrt(2) * border / earlier, 1)
    if share < OFFSET_SHARE and not offset.is_large:
        return None
    return (
        f"The flights lie about {offset.metres:.1f} m apart. That alone shows up to {share:.0%} of the {target} as "
        "lost and as much as gained, on the map and in an audit. The net change suffers only where a bed crosses a "
        "site's border. `Project.align_survey` lines up a survey that has no audit answers yet."
    )


def offset_note(offset: Offset | None) -> str:
    """Return the note for an offset that is small or could not be measured."""
    if offset is None:
        return "The offset between the flights could not be measured: too little detail is the same on both dates."
    return f"The flights line up to within about {math.ceil(10 * offset.metres + 0.1) / 10:g} m, which is close enough."


def alignment_notes(workspace: Workspace, *surveys: str, is_measured: bool) -> Iterator[str]:
    """Yield a note for each survey that was moved, or that has images for which the measured offset does not hold."""
    for info in (survey_info(workspace, survey) for survey in surveys):
        if info.remark and (info.alignment in (MEASURED, GIVEN) or (info.unmeasured and is_measured)):
            yield info.remark


def map_warnings(
    standings: dict[str, Standing],
    target: str,
    whole: dict[str, "ClassChange"],
    zones: dict[str, dict[str, "ClassChange"] | None],
) -> Iterator[str]:
    """Yield a warning for each survey that is unchecked, as a whole or at sites that have no audited figures."""
    is_audited = any(classes[target].audited_net for classes in (whole, *zones.values()) if classes)
    unaudited = {zone for zone, classes in zones.items() if classes and not classes[target].audited_net}
    for survey, standing in standings.items():
        if not standing.is_checked():
            what = "the mapped figures, only the audited ones" if is_audited else "this change yet"
            yield f"Do not report {what}: other light can pass for a loss or a gain. {survey} is {standing}."
        elif sites := [site for site in standing.unchecked_sites if site in unaudited]:
            yield (
                f"Do not report the mapped change at {abbreviate_list(sites, MOST_ZONES_NAMED)} yet: {survey} is "
                "unchecked there. Label more of its tiles, or audit the change."
            )


def unsure_notes(target: str, change: "ClassChange") -> Iterator[str]:
    """Yield a note if much of the target's mapped gain or loss lies where a map is unsure."""
    if change.unsure > UNSURE_SHARE * (change.lost + change.unchanged):
        advice = "Use the audited figures." if change.audited_net else "Audit it before you report it."
        yield f"The maps are unsure about much of the change in {target}. {advice}"


def edit_notes(workspace: Workspace, *surveys: str) -> Iterator[str]:
    """Yield a note for each survey that has hand edits, because they can show as change."""
    for survey in surveys:
        if count := len(workspace.edits.present(survey)):
            yield (
                f"The map of {survey} has hand edits ({count}). A correction to just one date's map can show as a "
                "patch gained or lost, even if nothing changed there."
            )


def missing_figure_notes(
    target: str,
    whole: dict[str, "ClassChange"],
    zones: dict[str, dict[str, "ClassChange"] | None],
    hidden: dict[str | None, float],
) -> Iterator[str]:
    """Yield notes on ground that has no audited figures, and on zones that the surveys do not both cover."""
    lacking = sum(classes[target].audited_net is None for classes in (whole, *zones.values()) if classes)
    if lacking == 1 + sum(map(bool, zones.values())):
        yield "No interval backs them, so there is no verdict. Audit the change to get one."
    elif lacking:
        yield "Ground that has too few answers has no verdict. Audit the change to get more."
    missed = [name for name, figures in zones.items() if figures is None and not hidden[name]]
    yield from (f"Site {name} has no ground that both surveys cover." for name in missed[:MOST_ZONES_NAMED])
    if len(missed) > MOST_ZONES_NAMED:
        yield f"Nor have {len(missed) - MOST_ZONES_NAMED} more sites."
