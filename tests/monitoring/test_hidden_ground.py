"""Ground that clouds hide on either date is out of the change, and the figures say how much."""

import csv

import numpy as np
import pytest
from rasterio.transform import from_origin

from egeria_al import NoGroundError, Report
from scenes import UTM_SCALE, expecting, geojson, ring, scene, taught, write

pytestmark = expecting("Outside the area of interest")

PIXEL = 0.25 * UTM_SCALE / 10_000  # hectares
JUNE, LATER = (108, 60, 132, 84), (120, 48, 144, 72)  # 24 pixels square; they share 12 by 12


def clouded(path, box, seed, left=0, right=144):
    """A scene, or some of its columns, with a bright cloud and its SCL."""
    cloud = np.zeros((96, 144), bool)
    cloud[box[1] : box[3], box[0] : box[2]] = True
    grid = from_origin(500_000 + left / 2, 4_200_000, 0.5, 0.5)
    write(
        path.with_stem(f"{path.stem}_SCL"), np.where(cloud, 9, 6).astype("uint8")[None, :, left:right], transform=grid
    )
    return write(path, np.where(cloud, 230, scene(seed=seed))[:, :, left:right], transform=grid)


def polygons(path, **boxes):
    return geojson(path, *(({"name": name}, "Polygon", [ring(*box)]) for name, box in boxes.items()))


@pytest.fixture
def project(tmp_path):
    project = taught(tmp_path / "p", clouded(tmp_path / "june.tif", JUNE, 0), survey="june")
    project.add(clouded(tmp_path / "later.tif", LATER, 1), "later")
    sites = {"west": (0, 0, 96, 96), "east": (96, 0, 144, 60), "under": (110, 74, 130, 82)}
    project.set_zones(polygons(tmp_path / "sites.geojson", **sites))
    return project


def test_hidden_ground_is_measured_and_is_no_change(project):
    for dates in (("june", "later"), ("later", "june")):
        change = project.change(*dates)
        assert change.hidden_hectares / PIXEL == pytest.approx(2 * 576 - 144, abs=0.1)
        assert (change.hidden_hectares + change.shared_hectares) / PIXEL == pytest.approx(96 * 144, abs=1)
        by_site = {zone: round(area / PIXEL) for zone, area in change.zone_hidden_hectares.items()}
        assert by_site == {"west": 0, "east": 288, "under": 160}
        assert change.zones["under"] is None
        assert change.classes["egeria"].lost / PIXEL < 100


def test_only_ground_that_would_have_counted_is_hidden(project, tmp_path):
    def pixels(**options):
        return round(project.change("june", "later", **options).hidden_hectares / PIXEL)

    assert pixels(zones=polygons(tmp_path / "z.geojson", east=(96, 0, 144, 60))) == 288
    project.add(clouded(tmp_path / "again.tif", LATER, 2, left=100), "later")
    assert pixels() == 1008
    project.add(clouded(tmp_path / "clear.tif", (0, 0, 0, 0), 3, left=132), "later")
    assert pixels() == 1008 - 12 * 24
    project.set_area(polygons(tmp_path / "area.geojson", area=(0, 0, 120, 96)))
    assert pixels() == 12 * 24


def test_ground_that_one_survey_lacks_is_not_hidden(tmp_path):
    project = taught(tmp_path / "p", clouded(tmp_path / "june.tif", JUNE, 0), survey="june")
    project.add(clouded(tmp_path / "later.tif", (0, 0, 0, 0), 1, right=120), "later")
    for dates in (("june", "later"), ("later", "june")):
        assert round(project.change(*dates).hidden_hectares / PIXEL) == 12 * 24


def test_nothing_but_hidden_ground(project, tmp_path):
    with pytest.raises(NoGroundError, match="Clouds hide all the ground"):
        project.change("june", "later", zones=polygons(tmp_path / "z.geojson", under=(110, 74, 130, 82)))


def test_nothing_hidden_is_asked_about_or_audited(project):
    def is_under(box, x, y):
        return box[0] <= x < box[2] and box[1] <= y < box[3]

    points = [pair.after for pair in project.audit_change("june", "later", 300)]
    assert not any(is_under(box, point.x, point.y) for point in points for box in (JUNE, LATER))
    assert (128, 48) not in {tile.window[:2] for tile in project.query(54, survey="later")}


def test_the_report_and_the_command_say_how_much(project, tmp_path, egeria):
    report = Report(project)
    report.write_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    said = egeria("change", "--project", project.folder, "-o", tmp_path / "change").out
    for text in (page, " ".join(said.split())):
        assert "leaves out 0.0252 ha (7.3%) that clouds hide" in text
        assert "0.00721 ha (10.0%)" in text
        assert "0.00400 ha (100.0%)" in text
    assert "Clouds hide about 0.0144 ha of later" in page
    assert "Clouds hide some or all of east." in page
    report.write_sites(tmp_path / "sites.csv")
    with (tmp_path / "sites.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [round(float(row["hidden_ha"]) / PIXEL) for row in rows] == [1008, 0, 288, 160]
    assert rows[-1]["remark"] == "hidden by clouds"
