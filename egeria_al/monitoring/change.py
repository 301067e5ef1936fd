"""The change between two surveys: its figures, its maps and its beds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from egeria_al.core.errors import ArgumentError
from egeria_al.core.files import PathLike
from egeria_al.core.memo import Memo
from egeria_al.core.names import name_key
from egeria_al.core.parallel import ProgressCallback, no_progress
from egeria_al.mapping.export import patch_formats
from egeria_al.mapping.summary import Standing
from egeria_al.model.batch import output_stems
from egeria_al.monitoring.beds import Bed, find_beds
from egeria_al.monitoring.change_files import USUAL_FORMATS, write_change, write_change_maps
from egeria_al.monitoring.intervals import Interval, difference_of
from egeria_al.monitoring.map_pair import (
    MapPair,
)
from egeria_al.monitoring.verdicts import CANNOT_TELL
from egeria_al.monitoring.written import CHANGE, note_written
from egeria_al.store.workspace import Workspace

CONTROLS = ("control", "controls", "untreated", "reference")  # the names by which a group of controls is known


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
    cannot_tell : int
        How many of the `answers` are "can't tell". They widen the intervals, however many more answers follow.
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
    cannot_tell: int = 0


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
        The same for each site; None for a site that the surveys do not both cover.
    notes : list of str
        Remarks that should be read with the figures.
    standings : dict of str to Standing
        How far each survey's map is based on that survey's own labels.
    warnings : list of str
        Reasons not to trust the target class's figures, and what to do about them.
    offset_metres : float or None
        The offset that remains between the two flights after lining up; None if it cannot be measured in the imagery.
    zone_hectares : dict of str to float
        The area that both surveys cover in each site.
    zones_overlap : bool
        Whether some ground lies in two sites, so that their figures add up to more than the whole.
    hidden_hectares : float
        The area that both surveys cover, but that a cloud mask hides on either date. It is in no other figure.
    zone_hidden_hectares : dict of str to float
        The same for each site.
    places : int
        The number of places that audits have drawn on both dates. A larger `n` for `Project.audit_change` adds more.
    groups : dict
        As `zones`, for each group of sites. Ground that lies in two of its sites counts once.
    group_hectares : dict of str to float
        The area that both surveys cover in each group.
    group_relative : dict
        For each group and class, the audited net change as a share of the earlier area: -1 if all is gone, and 1 if it
        has doubled. It is None if there are too few answers, or the earlier area may be zero.
    dates : (str or None, str or None)
        When each survey was flown, as far as that is known.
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
    groups: dict[str, dict[str, ClassChange] | None] = field(kw_only=True)
    group_hectares: dict[str, float] = field(kw_only=True)
    group_relative: dict[str, dict[str, Interval | None]] = field(kw_only=True)
    dates: tuple[str | None, str | None] = field(kw_only=True)
    _pair: MapPair = field(repr=False, compare=False)
    _workspace: Workspace = field(repr=False, compare=False)
    _inputs: str | None = field(repr=False, compare=False)  # their hash, unless sites or a model were given
    _beds: Memo = field(default_factory=Memo, repr=False, compare=False)

    def contrast(self, first: str, second: str, name: str | None = None) -> Interval | None:
        """Compare the change in two groups of sites. This describes these sites, and does not prove a cause.

        Parameters
        ----------
        first, second : str
            Two of `groups`, such as "treated" and "control".
        name : str, optional
            The class; by default the project's target.

        Returns
        -------
        Interval or None
            The first group's `group_relative` minus the second's, or None if either is not known. If one fell by 60%
            and the other grew by 10%, it is -0.7. The interval holds whenever the audit is stopped.

        Raises
        ------
        ArgumentError
            If there is no such group or class, or both groups are the same.

        Examples
        --------
        >>> project = Project.open("delta")
        >>> added = project.add("sample_images/september", survey="september")
        >>> project.set_zones("sample_images/sites.geojson", group="treatment")
        >>> project.change("june", "september").contrast("treated", "control") is None  # not audited yet
        True
        """
        known = {name_key(group): relative for group, relative in self.group_relative.items()}
        if not known:
            raise ArgumentError("The sites are in no groups. Use `Project.set_zones(FILE, group=FIELD)`.")
        if name_key(first) == name_key(second) or not {name_key(first), name_key(second)} <= set(known):
            raise ArgumentError(f"A contrast takes two different groups. Choose from: {', '.join(self.groups)}.")
        name = self._pair.classes.names[self._code(name)]
        one, other = (known[name_key(group)].get(name) for group in (first, second))
        return difference_of(one, other) if one and other else None

    @property
    def contrasted(self) -> list[tuple[str, str]]:
        """The pairs of groups that reports compare: each with the controls, or all pairs if none is so named."""
        groups = [group for group, classes in self.groups.items() if classes]
        if control := next((group for group in groups if name_key(group) in CONTROLS), None):
            return [(group, control) for group in groups if group != control]
        return list(combinations(groups, 2))

    def beds(
        self, name: str | None = None, *, min_patch: float | None = None, progress: ProgressCallback = no_progress
    ) -> list[Bed]:
        """Find the beds of a class that the maps show as gained or lost.

        Parameters
        ----------
        name : str, optional
            The class; by default the project's target.
        min_patch : float, optional
            The smallest bed, in square metres; by default half a tile.
        progress : callable, optional
            Called as `progress(done, total)`.

        Returns
        -------
        list of Bed
            First the new beds, beginning with the farthest from any known one. Then the spread of known beds, and then
            the lost beds, each beginning with the largest.

        Raises
        ------
        ArgumentError
            If there is no such class.
        """
        code = self._code(name)
        return list(self._beds.get((code, min_patch), lambda: find_beds(self._pair, code, min_patch, progress)))

    def _code(self, name: str | None) -> int:
        """Return the code of a class, by default of the target."""
        return self._pair.target if name is None else self._pair.classes.code(name)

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
            "dates": self.dates,
            "groups": {group: classes and plain(classes) for group, classes in self.groups.items()},
            "group_hectares": self.group_hectares,
            "group_relative": {
                group: {name: interval and asdict(interval) for name, interval in classes.items()}
                for group, classes in self.group_relative.items()
            },
            "contrasts": [
                {"first": first, "second": second, "class": name, "contrast": found and asdict(found)}
                for first, second in self.contrasted
                for name in self.classes
                for found in [self.contrast(first, second, name)]
            ],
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
        paths = self.map_paths(name, folder)
        write_change_maps(self._pair, self._code(name), paths)
        return paths

    def write(
        self,
        folder: PathLike,
        name: str | None = None,
        *,
        patches: str | Sequence[str] = ("gpkg", "gpx"),
        min_patch: float | None = None,
        overwrite: bool = False,
        progress: ProgressCallback = no_progress,
    ) -> list[Path]:
        """Write one class's change maps and its `beds`, as `egeria change` does.

        Parameters
        ----------
        folder : path
            The folder for the files. The beds are in AFTER-beds, where AFTER is the later survey.
        name : str, optional
            The class; by default the project's target.
        patches : str or list of str, default=("gpkg", "gpx")
            The formats of the beds, as for `Project.map`. A GPX file is for the boat, and has only the gained beds.
        min_patch : float, optional
            As for `beds`.
        overwrite : bool, default=False
            Replace any files. Otherwise only those are replaced that this project wrote for the same change, and that
            nobody has changed since.
        progress : callable, optional
            Called as `progress(done, total)`.

        Returns
        -------
        list of Path
            The maps, and then the files of beds.

        Raises
        ------
        ArgumentError
            If the class or a format is unknown.
        OutputError
            If a file is in the way, or cannot be written.
        """
        code, formats = self._code(name), patch_formats(patches)
        maps = self.map_paths(self._pair.classes.names[code], folder)
        find = partial(self.beds, name, min_patch=min_patch, progress=progress)
        written, new_beds = write_change(self._workspace, self._pair, code, maps, formats, find, overwrite)
        if self._inputs and formats and code == self._pair.target:
            arguments = {} if formats == USUAL_FORMATS else {"patches": ",".join(formats)}
            arguments |= {} if min_patch is None else {"min_patch": f"{min_patch:g}"}
            surveys = self._pair.surveys
            note_written(self._workspace, CHANGE, surveys, self._inputs, maps[0], arguments, new_beds=new_beds)
        return written
