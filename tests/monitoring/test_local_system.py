"""A local coordinate system works wherever all the files share it."""

import json
import zipfile

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import from_origin

from egeria_al import ArgumentError, InputError, Report
from egeria_al.geo.layers import Layer
from egeria_al.geo.readers import read_layer
from egeria_al.geo.writers import layer_writer
from scenes import expecting, paint, scene, taught, write
from seasons import LATER, answer_pairs

pytestmark = expecting("unlike anything labelled")
SITE_GRID, NAMELESS = (f'LOCAL_CS["{name}",UNIT["metre",1]]' for name in ("Pond grid", "Local Coordinates (m)"))


def flight(path, pixels, crs=SITE_GRID, left=1000):
    return write(path, pixels, crs=crs, transform=from_origin(left, 2000, 0.5, 0.5))


def boxes(path, crs, field, **sides):
    with layer_writer(path, "boxes", "Polygon", crs) as add:
        add(Layer(np.array([shapely.box(*box) for box in sides.values()]), {field: np.array(list(sides), object)}, crs))
    return path


@pytest.mark.parametrize("crs", [SITE_GRID, NAMELESS])
def test_a_season_in_a_local_system(tmp_path, crs):
    project = taught(tmp_path / "p", flight(tmp_path / "june.tif", scene(), crs), survey="june")
    project.add(flight(tmp_path / "september.tif", paint(LATER, 1), crs), "september")
    project.set_area(boxes(tmp_path / "area.geojson", crs, "name", all=(1000, 1956, 1072, 2000)))
    project.set_zones(boxes(tmp_path / "sites.gpkg", crs, "name", treated=(1048, 1976, 1072, 2000)))
    edit = boxes(tmp_path / "e.gpkg", crs, "class", land=(1000, 1960, 1008, 1968))
    assert project.import_edits(edit, as_labels=True)[0].hectares == pytest.approx(64e-4)

    result = project.map(tmp_path / "maps", "june", patches=["gpkg", "geojson"])
    assert result.zones["treated"]["egeria"].hectares == pytest.approx(24 * 24e-4, rel=0.02)
    assert sum(cover.hectares for cover in result.classes.values()) == pytest.approx(72 * 44e-4)
    with rasterio.open(result.map) as mapped:
        assert (mapped.bounds.left, mapped.bounds.top) == (1000, 2000)
    for path in result.patches:
        patches = read_layer(path, imagery_crs=project.crs)
        assert shapely.contains_xy(patches.shapes, patches.fields["x"], patches.fields["y"]).all()
        assert shapely.total_bounds(patches.shapes)[2:].tolist() == [1072, 2000]

    (tmp_path / "rakes.csv").write_text("x,y,class\n1060,1990,egeria\n1010,1990,water\n")
    check = project.check_field(tmp_path / "rakes.csv", "june")
    assert (check.agreeing, round(check.points[0].lon), round(check.points[0].lat)) == (2, 1060, 1990)

    with project.all_or_nothing():
        answer_pairs(project, project.audit_change("june", "september", 60))
    change = project.change("june", "september")
    assert change.zones["treated"]["egeria"].verdict == "fell"
    assert [path.suffix for path in change.write(tmp_path / "change")] == [".tif", ".gpkg"]
    bed = change.beds()[0]
    assert (bed.kind, 1000 < bed.lon < 1016, 1984 < bed.lat < 2000) == ("new", True, True)
    Report(project).write_evidence(tmp_path / "e.zip")
    with zipfile.ZipFile(tmp_path / "e.zip") as evidence:
        site = shapely.from_geojson(json.dumps(json.loads(evidence.read("sites.geojson"))["features"][0]))
        assert site.bounds == pytest.approx((1048, 1976, 1072, 2000))
        assert not any(b"-124.9" in evidence.read(name) for name in evidence.namelist())


def test_what_does_not_share_the_system_is_refused(tmp_path):
    project = taught(tmp_path / "p", flight(tmp_path / "a.tif", scene()))
    with pytest.raises(ArgumentError, match="GPX needs longitude and latitude"):
        project.map(tmp_path / "maps", patches="gpx")
    other = boxes(tmp_path / "b.gpkg", SITE_GRID.replace("Pond", "Mine"), "name", a=(1000, 1956, 1072, 2000))
    with pytest.raises(InputError, match="'Mine grid'"):
        project.set_area(other)
    project.set_area(other, crs="map")


def test_mosaics_that_each_have_their_own_origin_are_separate_ground(tmp_path):
    project = taught(tmp_path / "p", flight(tmp_path / "a.tif", scene(), NAMELESS))
    project.add(flight(tmp_path / "b.tif", scene(seed=1), NAMELESS, left=1003.2))
    assert sum(cover.pixels for cover in Report(project).mapped.values()) == 2 * 96 * 144
    with pytest.raises(InputError, match="no coordinate system that it shares"):
        project.map(tmp_path / "maps")
