"""The public `Report` class."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from egeria_al.core.errors import ArgumentError, EgeriaError, ProjectError
from egeria_al.core.files import PathLike
from egeria_al.core.parallel import ProgressCallback, no_progress
from egeria_al.geo.zones import Zones
from egeria_al.mapping.summary import Cover, Standing
from egeria_al.model.model import Model
from egeria_al.monitoring.change import Change
from egeria_al.monitoring.estimates import Estimates
from egeria_al.monitoring.field_check import FieldCheck
from egeria_al.monitoring.map_pair import MapPair
from egeria_al.monitoring.report_data import SiteArea, site_areas
from egeria_al.monitoring.written import MAIN
from egeria_al.project import Project
from egeria_al.report import page
from egeria_al.report.evidence_zip import Subject, write_tables, write_zip
from egeria_al.report.panels import panels
from egeria_al.report.summary import FEWEST_SURVEYS
from egeria_al.report.tables import area_rows, change_rows, report_json, write_csv, write_sites

USUAL_MARGIN = 0.1


class Report:
    """A survey's figures and its change since the one before, as `egeria report` gives them.

    Creating a report maps the survey if necessary. Earlier surveys are mapped when their figures are first needed.

    Parameters
    ----------
    project : Project
        The project.
    survey : str, optional
        The survey to report on; by default the newest.
    zones : path or Zones, optional
        Limit the report to these polygons, and give mapped hectares for each. Without them, the project's own sites
        get figures, but do not limit the report.
    model : Model, optional
        Report on this model's map in place of the project's own.
    audit : int, optional
        Show the map exactly as the audit of this number sampled it, with areas from that audit alone. By default every
        answer is used, and the map has the current images, area and hand edits.
    since : str, optional
        Give the change since this survey. By default it is the latest earlier survey that overlaps this one.
    alone : bool, default=False
        Leave out the change, and the table of areas over time.
    field : FieldCheck, optional
        Include this check of the survey, from `Project.check_field`.
    progress : callable, optional
        Called as `progress(done, total)` while a survey is mapped.

    Raises
    ------
    ArgumentError
        If a survey or the audit is unknown, that audit is of another map than `model`'s, `since` is given
        with `alone`, or `field` is a check of another survey.
    ProjectError
        If there is no model to map with.
    NoGroundError
        If the sites miss the imagery.

    Examples
    --------
    >>> report = Report(Project.open("delta"), "june", zones="sample_images/zones.geojson")
    >>> report.write_html("june.html")
    >>> report.write_csv("june.csv")
    >>> len(report.zones)
    2
    """

    def __init__(
        self,
        project: Project,
        survey: str | None = None,
        *,
        zones: PathLike | Zones | None = None,
        model: Model | None = None,
        audit: int | None = None,
        since: str | None = None,
        alone: bool = False,
        field: FieldCheck | None = None,
        progress: ProgressCallback = no_progress,
    ) -> None:
        name = project.find_survey(survey) if audit is None else project.find_audit(audit, survey).survey
        if since is not None and alone:
            raise ArgumentError(
                "A report of one survey alone has no change since another. Give `since=` or `alone=True`."
            )
        if field and field.survey != name:
            raise ArgumentError(f"The field check is of {field.survey}, and the report of {name}. Check that survey.")
        surveys = list(project.surveys)
        self._project = project
        self._since = None if since is None else project.find_survey(since)
        self._earlier = [] if alone or name not in surveys else surveys[: surveys.index(name)]
        self._field, self._progress = field, progress
        self._is_usual = not (zones or model or audit or since or alone or field)
        self._data = project.report_data(survey, zones=zones, model=model, audit=audit, progress=progress)

    @property
    def survey(self) -> str:
        """The survey's name."""
        return self._data.survey

    @property
    def standing(self) -> Standing:
        """How far the map rests on labels of this survey."""
        return self._data.map.standing

    @property
    def mapped(self) -> dict[str, Cover]:
        """Each class's pixels and hectares on the map, with ground that several images cover counted once."""
        return self._data.mapped

    @property
    def mapped_shares(self) -> dict[str, float]:
        """Each class's share of the map, from 0 to 1."""
        return self._data.mapped_shares

    @property
    def zones(self) -> dict[str, dict[str, Cover] | None]:
        """Each class's pixels and hectares in each site, as in `mapped`; None for a site that misses the imagery."""
        return self._data.zones

    @property
    def edited(self) -> dict[str, float]:
        """The hectares that hand edits assign to each class."""
        return self._data.edited

    @property
    def not_surveyed_hectares(self) -> float:
        """The hectares that hand edits mark as not surveyed."""
        return self._data.not_surveyed_hectares

    @property
    def estimates(self) -> Estimates | None:
        """The audited figures; None without an answered audit."""
        return self._data.estimates

    @property
    def notes(self) -> list[str]:
        """Remarks that should be read with the figures."""
        return self._data.notes

    @property
    def change(self) -> Change | None:
        """The change since the survey before, with each site's verdict; None if there is none to compare with."""
        return self._compared[0]

    @cached_property
    def _compared(self) -> tuple[Change | None, MapPair | None, list[str]]:
        """The change, its pair of maps and no notes; or None, None and at most one note on why there is no change."""
        if self._since:
            return *self._data.change_since(self._since, self._progress), []
        obstacles = []
        for before in reversed(self._earlier):
            try:
                return *self._data.change_since(before, self._progress), []
            except EgeriaError as error:
                obstacles.append(f"No change since {before} is given. {error}")
        return None, None, obstacles[:1]

    def _course(self, name: str) -> list[SiteArea]:
        """Return a class's area at each site in each survey up to this one.

        The list is empty if there are fewer than `FEWEST_SURVEYS` surveys, or the report has no change.
        """
        surveys = [*self._earlier, self.survey]
        if len(surveys) < FEWEST_SURVEYS or self.change is None:
            return []
        return self._data.course(surveys, self._data.workspace.classes.code(name), self._progress)

    def _headline(self, name: str | None) -> tuple[int, str]:
        """Return the code and name of the class that the report leads with, by default the project's target."""
        code = self._data.workspace.classes.code(name or self._project.target)
        if code not in self._data.classes or (self.change and self._data.classes[code] not in self.change.classes):
            raise ProjectError("That class is newer than this report, or was renamed since. Make the report again.")
        return code, self._data.classes[code]

    def _site_areas(self, code: int, name: str) -> list[SiteArea]:
        """Return a class's area on the whole ground and at each site, or an empty list if the map has no hectares."""
        figures = self._data
        if not figures.map.mosaic.has_area:
            return []
        return site_areas(
            self._data.workspace, figures.map, figures.mapped, figures.zones, name, code, figures.only_audit
        )

    def to_dict(self, margin: float = 0.1) -> dict[str, Any]:
        """Return the figures as plain values that can be written as JSON.

        Parameters
        ----------
        margin : float, default=0.1
            The relative precision for which to give the number of further audit points; see `Estimates.more_points`.

        Returns
        -------
        dict
            What `egeria report --json` prints.
        """
        return report_json(self._data, margin) | {
            "change": self.change and self.change.to_dict(),
            "course": [asdict(area) for area in self._course(self._project.target)],
            "field": self._field and self._field.to_dict(),
            "notes": [*self.notes, *self._compared[2]],
        }

    def write_html(
        self, path: PathLike, headline: str | None = None, *, margin: float = 0.1, preface: str = ""
    ) -> None:
        """Write the report as one self-contained HTML file.

        Parameters
        ----------
        path : path
            The file to write. An existing file is replaced.
        headline : str, optional
            The class that the report leads with; by default the project's `target`.
        margin : float, default=0.1
            The relative precision for which to give the number of further audit points; see `Estimates.more_points`.
        preface : str, optional
            A few words under the title.

        Raises
        ------
        ArgumentError
            If there is no such class.
        ProjectError
            If the class was added or renamed after this report was created.
        OutputError
            If the file cannot be written.
        """
        self._write_html(Path(path), headline, margin, preface)
        self._note_written(path, MAIN, headline)

    def _note_written(self, path: PathLike, option: str, headline: str | None = None) -> None:
        """Record a file, so that `Project.next_step` can tell when it is out of date."""
        is_usual = self._is_usual and self._headline(headline)[1] == self._project.target
        if is_usual or option == MAIN:
            self._data.note_written(Path(path) if is_usual else None, option)

    def _write_html(self, path: Path, headline: str | None, margin: float, preface: str) -> None:
        """Write the HTML file, without recording that the project's report is done."""
        code, name = self._headline(headline)
        notes = [*self.notes, *self._compared[2]]
        areas = self._site_areas(code, name)
        contents = page.Contents(self._data, name, areas, *self._compared[:2], self._course(name), self._field, notes)
        page.write_html(self._data.workspace, contents, margin, path, preface, self._progress)

    def write_sites(self, path: PathLike, headline: str | None = None) -> None:
        """Write the table of sites: each one's verdict and change, or its area if there is no `change`.

        Parameters
        ----------
        path : path
            A .csv file, or a .gpkg or .geojson file to include the sites' outlines. An existing file is replaced.
        headline : str, optional
            The class; by default the project's `target`.

        Raises
        ------
        ArgumentError
            If the suffix or the class is unknown.
        ProjectError
            If the survey is not georeferenced, or the format needs outlines and there are no sites.
        OutputError
            If the file cannot be written.
        """
        self._write_sites(Path(path), headline)
        self._note_written(path, "sites", headline)

    def _write_sites(self, path: Path, headline: str | None) -> None:
        """Write the table of sites, without recording that."""
        code, name = self._headline(headline)
        change, maps, _ = self._compared
        if change and maps:
            zones = maps.later.zones
            rows = change_rows(change, name)
        elif areas := self._site_areas(code, name):
            zones = self._data.map.mosaic.zones
            rows = area_rows(areas, zones, name)
        else:
            raise ProjectError(
                f"{path}: {self.survey} is not georeferenced, so it has no sites. Use `Report.write_csv`."
            )
        write_sites(
            path, list(rows), zones, self._data.unit, self._data.map.mosaic.image_maps[0].georeference.shown_crs
        )

    def write_evidence(self, path: PathLike, headline: str | None = None, *, preface: str = "") -> None:
        """Write a zip file from which somebody else can check the audited figures, as `egeria evidence` does.

        It holds every sampled place with its weight and answer, the sites, the figures, the method, this report, and a
        script that computes the figures again without this package.

        Parameters
        ----------
        path : path
            The file to write. An existing file is replaced.
        headline : str, optional
            The class; by default the project's `target`.
        preface : str, optional
            As for `write_html`.

        Raises
        ------
        ArgumentError
            If there is no such class.
        ProjectError
            If no figure is audited, or the survey has no hectares.
        OutputError
            If the file cannot be written.
        """
        code, name = self._headline(headline)
        change, maps, _ = self._compared
        if change and maps:
            subject, zones = Subject.of_change(self._data, change, maps, name), maps.later.zones
        elif areas := self._site_areas(code, name):
            subject, zones = Subject.of_survey(self._data, areas), self._data.map.mosaic.zones
        else:
            raise ProjectError(f"{path}: {self.survey} has no hectares. Add its images again with `pixel_size=`.")
        with TemporaryDirectory() as scratch:
            write_tables(subject, name, Path(scratch))
            for table in ("sites.csv", "sites.geojson") if zones else ():
                self._write_sites(Path(scratch, table), name)
            self._write_html(Path(scratch, "report.html"), name, USUAL_MARGIN, preface)
            write_zip(Path(scratch), Path(path))

    def write_csv(self, path: PathLike) -> None:
        """Write the figures as CSV, with one figure in each row.

        Parameters
        ----------
        path : path
            The file to write. An existing file is replaced.

        Raises
        ------
        OutputError
            If the file cannot be written.
        """
        write_csv(self._data, Path(path))
        self._note_written(path, "csv")

    def write_picture(self, path: PathLike) -> None:
        """Write the imagery beside its map as a PNG, with a legend.

        If the images lie far apart or are not georeferenced, only the first is shown.

        Parameters
        ----------
        path : path
            The file to write. An existing file is replaced.

        Raises
        ------
        OutputError
            If the file cannot be written.
        """
        drawn = panels(self._data.workspace, self._data.map)
        page.write_side_by_side(self._data, drawn[0], Path(path))
