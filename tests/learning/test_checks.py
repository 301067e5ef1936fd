"""What makes a later flight checked, site by site, and where its first labels go. The scenes are synthetic."""

import numpy as np
import pytest
import shapely
from rasterio.warp import transform_geom

from egeria_al import Project, Zones
from egeria_al.experiments.expert import Expert
from egeria_al.learning.carry_over import near_border
from scenes import expecting, write

pytestmark = expecting("unlike anything labelled", "and unchecked", "No label yet for")
SIDE, PIXEL, WEST, NORTH, CRS = 640, 0.5, 620_000, 4_210_000, "EPSG:32610"
CLASSES = ["water", "weed"]
WATER, WEED, STAIN, PALE_WEED = (40, 70, 95), (45, 105, 50), (48, 92, 62), (75, 95, 85)
# Each site's left, top, right and bottom in pixels.
SITES = {
    "old": (0, 0, 320, 320),
    "treated": (320, 0, 640, 320),
    "new": (0, 320, 320, 640),
    "open": (320, 320, 640, 640),
}
OLD, TREATED, NEW, OPEN = (
    np.s_[top + 64 : low - 96, left + 64 : right - 96] for left, top, right, low in SITES.values()
)


def scene(path, seed, *patches):
    """Write water with these patches, and return the path and the mask of the weed."""
    pixels, mask = np.full((SIDE, SIDE, 3), WATER, float), np.zeros((SIDE, SIDE), np.uint8)
    for where, colour in patches:
        pixels[where], mask[where] = colour, colour != STAIN
    noisy = pixels + np.random.default_rng(seed).normal(0, 5, pixels.shape)
    transform = (PIXEL, 0, WEST, 0, -PIXEL, NORTH)
    return write(path, noisy.astype(np.uint8).transpose(2, 0, 1), crs=CRS, transform=transform), mask


def outline(left, top, right, low):
    box = shapely.box(WEST + left * PIXEL, NORTH - low * PIXEL, WEST + right * PIXEL, NORTH - top * PIXEL)
    return shapely.geometry.shape(transform_geom(CRS, "EPSG:4326", box))


@pytest.fixture(scope="module")
def june(tmp_path_factory):
    folder = tmp_path_factory.mktemp("june")
    image, mask = scene(folder / "june.tif", 0, (OLD, WEED), (TREATED, WEED))
    project = Project.create(folder / "project", image, CLASSES, 16, survey="june", jobs=1)
    project.set_zones(Zones({name: outline(*box) for name, box in SITES.items()}))
    expert = Expert(project, {image: mask})
    expert.point_at_examples()
    expert.label_until(60)
    return project


def september(june, folder, *patches):
    image, mask = scene(folder / "september.tif", 1, *patches)
    project = june.copy(folder / "project")
    project.add(image, survey="september", jobs=1)
    return project, image, Expert(project, {image: mask})


def label_along(project, image, where, name, count):
    for i in range(count):
        project.label(
            project.tile_at(image, where[1].start + 8 + 16 * (i % 8), where[0].start + 8 + 16 * (i // 8)), name
        )


def weed_share(project, image, where):
    return np.mean(project.train().classify(image).to_pixels()[where] == 1)


def test_a_large_change_is_unchecked_everywhere_until_labels_at_its_site_bear_it_out(tmp_path, june):
    project, image, _ = september(june, tmp_path, (OLD, WEED), (NEW, WEED))
    label_along(project, image, OLD, "weed", 10)
    label_along(project, image, TREATED, "water", 10)
    label_along(project, image, OPEN, "water", 10)
    standing = project.standings["september"]
    assert (standing.kind, standing.unchecked_sites) == ("checked", ["new"])
    assert project.status().verdict == "Keep going: unchecked at new."
    assert project.map(tmp_path / "maps").standing == standing
    change = project.change("june", "september")
    assert {site for site, classes in change.zones.items() if classes["weed"].warning} == {"new"}
    assert [(area.zone, area.survey) for area in project.course() if not area.is_checked] == [("new", "september")]
    assert project.train().standings["september"].unchecked_sites == []  # a model file names no site

    asked = project.query(10)
    assert sum(tile.window.row_off >= 384 and 64 <= tile.window.col_off < 224 for tile in asked) >= 2
    label_along(project, image, NEW, "weed", 2)
    assert project.standings["september"].is_checked("new")
    assert project.status().verdict == "You can stop: the map is checked."


def test_a_new_bed_in_a_new_look_is_found_within_thirty_labels(tmp_path, june):
    project, image, expert = september(june, tmp_path, (OLD, WEED), (TREATED, WEED), (NEW, PALE_WEED))
    assert weed_share(project, image, NEW) < 0.5
    expert.label_until(len(project.labels) + 30)
    assert weed_share(project, image, NEW) > 0.9


def test_labels_that_refute_a_false_gain_leave_the_old_beds_on_the_map(tmp_path, june):
    project, image, _ = september(june, tmp_path, (OLD, WEED), (TREATED, WEED), (OPEN, STAIN))
    assert weed_share(project, image, OPEN) > 0.5
    label_along(project, image, OPEN, "water", 30)
    assert weed_share(project, image, OPEN) < 0.1
    assert min(weed_share(project, image, OLD), weed_share(project, image, TREATED)) > 0.9
    assert project.standings["september"].kind == "checked"


def test_a_class_that_is_not_in_the_area_does_not_keep_labelling_going(tmp_path, june):
    project = june.copy(tmp_path / "project")
    project.configure(target="weed")
    project.add_class("deep")
    status = project.status()
    assert status.is_settled
    assert status.verdict.endswith("No example of deep turned up, so the map shows none.")


def test_only_the_borders_of_the_target_are_left_out_and_a_scarce_class_gets_a_narrow_one():
    weed = np.concatenate([np.linspace(0, 0.45, 900), np.linspace(0.75, 1, 20)])
    scores = np.stack([1 - weed, np.zeros(920), weed])
    is_near = near_border(scores, np.array([False, False, True]), 1)
    assert np.flatnonzero(is_near).tolist() == list(range(880, 910))
    assert not near_border(scores, np.array([False, True, False]), 1).any()
