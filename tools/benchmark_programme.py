"""What the everyday commands cost after a decade of synthetic flights, beside a programme of a tenth of the size."""

import argparse
import json
import math
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pyproj import Transformer

from benchmark_classify import command
from benchmark_survey import CLASSES, CRS, METRES, NORTH, WEST, draw_frames, draw_zones
from egeria_al import Project

SIDE, TILE = 1024, 16
LABELS, PLACES, EDITS = 2500, 1250, 250  # for each survey; a place takes an answer on two dates


def draw_edits(path, rng):
    to_degrees = Transformer.from_crs(CRS, 4326, always_xy=True).transform
    square = np.array([(0, 0), (0, 2), (2, 2), (2, 0), (0, 0)])
    rings = (
        [to_degrees(WEST + x, NORTH - y) for x, y in square + corner]
        for corner in rng.random((EDITS, 2)) * SIDE * METRES
    )
    features = [
        {"type": "Feature", "properties": {"class": "water"}, "geometry": {"type": "Polygon", "coordinates": [ring]}}
        for ring in rings
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def build(folder, surveys, sites):
    """Each survey gets random labels, hand edits and an audit of its change, all from a simulated expert."""
    folder.mkdir(parents=True)
    rng, project, masks = np.random.default_rng(0), None, {}
    for number in range(surveys):
        name = f"{2027 + number // 2}-{6 + number % 2 * 3:02}"
        masks |= draw_frames(folder / name, 1, SIDE, 0.98 - 0.005 * number)
        if project is None:
            project = Project.create(folder / "project", folder / name, CLASSES, TILE, survey=name)
            project.set_zones(draw_zones(folder / "zones.geojson", sites, SIDE * METRES))
        else:
            project.add(folder / name, name)
        truth = masks[folder / name / "0.tif"]
        rows, cols = np.array(divmod(rng.permutation((SIDE // TILE) ** 2)[:LABELS], SIDE // TILE)) * TILE + TILE // 2
        lines = (f"{col},{row},{CLASSES[truth[row, col]]}" for row, col in zip(rows, cols, strict=True))
        (folder / "labels.csv").write_text("\n".join(["col,row,class", *lines]))
        project.import_labels(folder / "labels.csv")
        project.import_edits(draw_edits(folder / f"edits-{name}.geojson", rng))
        if number:
            places = math.ceil(PLACES * surveys / (surveys - 1))
            with project.all_or_nothing():
                for pair in project.audit_change(*list(project.surveys)[-2:], places):
                    for point in pair.unanswered:
                        project.answer(point, CLASSES[masks[point.image][point.y, point.x]])
    return project


def measure(folder, surveys, sites):
    """Seconds and peak megabytes of each command, the second time that it is given."""
    if not folder.exists():
        build(folder, surveys, sites).close()
    verbs = {
        "map": ("map", "-o", folder / "maps", "--patches", "gpkg", "--overwrite"),
        "change": ("change", "-o", folder / "change", "--overwrite"),
        "report": ("report", "-o", folder / "report.html", "--overwrite"),
        "status": ("status",),
        "images": ("images", "list"),
    }
    return {
        name: [command(*words, "--project", folder / "project") for _ in range(2)][1] for name, words in verbs.items()
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=20)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder in which the projects are kept between runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as scratch:
        sizes = (max(args.surveys // 10, 2), args.sites // 10), (args.surveys, args.sites)
        tenth, whole = (measure(Path(args.keep or scratch, str(size[0])), *size) for size in sizes)
    for verb, (seconds, megabytes) in whole.items():
        print(
            f"{verb:7} {seconds:6.1f} s, {megabytes:4.0f} MB; "
            f"a tenth {tenth[verb][0]:5.1f} s, {tenth[verb][1]:4.0f} MB; "
            f"{seconds / tenth[verb][0]:.1f} times as long"
        )
