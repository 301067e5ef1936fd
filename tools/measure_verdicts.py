"""How often a site is said to have changed when only the light did, and nothing is adapted to it.

Each folder given is laid out as `draw_seasons.py` draws it, with the weed as its last class. Its first flight is
flown again in haze, two pixels off. A simulated expert gives 200 labels of the first, and then audits twelve sites.
"""

import argparse
import json
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import shapely
from affine import Affine
from rasterio.warp import transform_bounds

from egeria_al import EgeriaWarning, Project, Zones
from egeria_al.experiments.expert import Expert
from measure_next_flight import FAR_OFF, FIRST_LABELS, NO_TRUTH, masks_of

COLUMNS, ROWS, PLACES_A_SITE, PIXELS_OFF = 4, 3, 50, 2
HAZE_GAIN, HAZE = 0.8, (30, 18, 10, 10)  # Added to each band, for scenes of up to four.


def flown_again(image, folder):
    with rasterio.open(image) as source:
        pixels, profile = source.read(), source.profile
    profile["transform"] *= Affine.translation(PIXELS_OFF, 0)
    with rasterio.open(folder / image.name, "w", **profile) as out:
        haze = np.reshape(HAZE[: len(pixels)], (-1, 1, 1))
        out.write((HAZE_GAIN * pixels + haze).astype(np.uint8))
    return folder / image.name


def grid_of_sites(images):
    boxes = []
    for image in images:
        with rasterio.open(image) as source:
            boxes.append(shapely.box(*transform_bounds(source.crs, "EPSG:4326", *source.bounds)))
    west, south, east, north = shapely.total_bounds(boxes)
    x, y = np.linspace(west, east, COLUMNS + 1), np.linspace(south, north, ROWS + 1)
    return Zones({f"{i} {j}": shapely.box(x[i], y[j], x[i + 1], y[j + 1]) for i, j in np.ndindex(COLUMNS, ROWS)})


def unadapted_model(folder, classes, masks, later):
    """Both flights are one survey to it, so it maps the later as if the light were the same."""
    project = Project.create(folder, list(masks), classes)
    expert = Expert(project, masks, 0)
    expert.point_at_examples()
    expert.label_until(FIRST_LABELS)
    project.add(later, project.find_survey())
    return project.train()


def measure(scene, scratch, audits, mistakes):
    classes = json.loads((scene / "classes.json").read_text("utf-8"))
    masks = masks_of(scene, "first")
    later = {flown_again(image, scratch): mask for image, mask in masks.items()}
    model = unadapted_model(scratch / "one survey", classes, masks, list(later))
    project = Project.create(scratch / "project", list(masks), classes, survey="first")
    project.add(list(later), "later")
    project.configure(target=classes[-1])
    project.set_zones(grid_of_sites(masks))
    truth, rng = masks | later, np.random.default_rng(0)
    for share in mistakes:
        sites = []
        for seed in range(audits):
            pairs = project.audit_change("first", "later", COLUMNS * ROWS * PLACES_A_SITE, seed, model=model, new=True)
            with project.all_or_nothing():
                for point in (point for pair in pairs for point in (pair.before, pair.after)):
                    code = truth[point.image][point.y, point.x]
                    if code != NO_TRUTH and rng.random() < share:
                        code = (code + rng.integers(1, len(classes))) % len(classes)
                    project.answer(point, None if code == NO_TRUTH else classes[code])
            sites += [site[classes[-1]] for site in project.change("first", "later", model=model).zones.values()]
        far_off = np.mean([abs(s.gained - s.lost) > FAR_OFF * (s.lost + s.unchanged) for s in sites])
        wrong = np.mean([site.verdict in ("fell", "grew") for site in sites])
        print(
            f"{scene.name}, {share:.0%} of answers wrong: {wrong:.1%} of {len(sites)} verdicts are fell or grew; "
            f"the maps show a change of over {FAR_OFF:.0%} at {far_off:.0%} of the sites",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--audits", type=int, default=25)
    parser.add_argument("--mistakes", type=float, nargs="+", default=[0, 0.05, 0.2], help="shares of wrong answers")
    args = parser.parse_args()
    warnings.simplefilter("ignore", EgeriaWarning)
    for scene in args.scenes:
        with TemporaryDirectory() as scratch:
            measure(scene.resolve(), Path(scratch).resolve(), args.audits, args.mistakes)
