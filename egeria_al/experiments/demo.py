"""The demo: a whole season's work on the synthetic sample imagery, done by a simulated expert."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from egeria_al import Change, Project, Report
from egeria_al.core.tiles import NO_DATA
from egeria_al.experiments.expert import Expert

FLIGHTS = {"june": 120, "september": 160}  # the project's total number of labels after each flight
BEDS_REVIEWED = 8


@dataclass(frozen=True)
class Demo:
    """The result of the demo: its project, the change between its surveys, and the truth from the masks."""

    project: Project
    change: Change
    true_shares: dict[str, float]  # egeria's true share of each survey


def sample_folder() -> Path:
    """Find the sample images. They are inside the package if it came from a wheel, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return next(folder for folder in (package / "sample_images", package.parent / "sample_images") if folder.is_dir())


def run_demo(folder: Path, seed: int, tell: Callable[[str], None]) -> Demo:
    """Create a project in `folder`, then label, map, audit, review and report both sample flights.

    `tell` is called with a message at each stage.
    """
    source, imagery = sample_folder(), folder / "sample_images"
    for file in (path for path in source.rglob("*") if path.is_file()):  # copytree would copy a read-only mode too
        (imagery / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, imagery / file.relative_to(source))
    classes = json.loads((source / "classes.json").read_text("utf-8"))
    surveys = {flight: f"synthetic-{flight}" for flight in FLIGHTS}
    project = Project.create(folder, imagery / "june", classes, seed=seed, survey=surveys["june"])
    for flight, labels in FLIGHTS.items():
        if surveys[flight] not in project.surveys:
            project.add(imagery / flight, surveys[flight])
            tell(f"{surveys[flight]}, in different light, is {project.standings[surveys[flight]]}.")
        tell(f"A simulated expert labels the {flight} flight, up to {labels} labels in all ...")
        truth = project.read_masks(imagery / "masks")
        expert = Expert(project, truth, seed)
        expert.label_until(labels)
    project.set_zones(imagery / "sites.geojson", group="treatment")
    tell("The simulated expert audits random places on both dates, until each site has a verdict ...")
    while pairs := project.audit_change(surveys["june"], surveys["september"], "auto", seed):
        for point in (point for pair in pairs for point in pair.unanswered):
            expert.answer(point)
    tell("It looks at the new beds that lie farthest from any known one ...")
    for bed in project.change(*surveys.values()).beds()[:BEDS_REVIEWED]:
        expert.answer_bed(bed)
    for survey in surveys.values():
        project.map(folder / "maps", survey, patches=["gpkg", "kml"], min_patch=4, simplify=0.25)
    report = Report(project)
    change = report.change
    assert change is not None
    change.write(folder / "change")
    report.write_sites(folder / "sites.gpkg")
    report.write_picture(folder / "image-and-map.png")
    preface = "synthetic imagery, labelled and audited by a simulated expert"
    report.write_html(folder / "report.html", preface=preface)
    report.write_evidence(folder / "evidence.zip", preface=preface)
    shares = {}
    for survey, images in project.surveys.items():
        codes = np.concatenate([truth[image].ravel() for image in images])
        shares[survey] = float(np.mean(codes[codes != NO_DATA] == classes.index("egeria")))
    return Demo(project, change, shares)
