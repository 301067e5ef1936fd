"""Georeferencing that is no such thing, and overrides that are used or refused."""

import pytest
from affine import Affine

from egeria_al import EgeriaError, Project
from scenes import CLASSES, UTM, UTM_SCALE, scene, write

LOCAL = 'LOCAL_CS["Local Coordinates (m)",LOCAL_DATUM["Local Datum",0],UNIT["metre",1]]'
AT_ZERO = Affine.scale(0.1, -0.1)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32630", AT_ZERO),
        ("EPSG:32610", Affine.translation(-7.2, 4.8) * AT_ZERO),
        ("EPSG:4326", AT_ZERO),
        ("EPSG:3857", AT_ZERO),
    ],
)
def test_a_placeholder_gives_no_hectares_but_the_users(tmp_path, model, crs, transform):
    path = write(tmp_path / "a.tif", scene(), crs=crs, transform=transform)
    (image,) = Project.create(tmp_path / "p", path, CLASSES).images
    assert (image.pixel_size, image.is_georeferenced) == (None, False)
    assert "placeholder" in image.remarks[0]
    summary = model.classify(path, pixel_size=0.5).write(tmp_path / "map.tif")
    assert sum(cover.hectares for cover in summary.classes.values()) == pytest.approx(96 * 144 * 0.25 / 10_000)
    with pytest.raises(EgeriaError, match=r"a\.tif: `crs=` cannot be used.*no real coordinates. Give `pixel_size=`"):
        model.classify(path, crs="EPSG:32610")


def test_a_real_origin_is_believed(tmp_path):
    path = write(tmp_path / "a.tif", scene(), crs="EPSG:6677", transform=AT_ZERO)  # near Tokyo
    assert Project.create(tmp_path / "p", path, CLASSES).images[0].is_georeferenced


@pytest.mark.parametrize(
    ("given", "size"), [({}, 0.5), ({"pixel_size": 2}, 2), ({"crs": UTM["crs"]}, 0.5 * UTM_SCALE**0.5)]
)
def test_a_local_system_gives_way(tmp_path, given, size):
    (image,) = Project.create(tmp_path / "p", write(tmp_path / "a.tif", scene(), crs=LOCAL), CLASSES, **given).images
    assert (image.pixel_size, image.is_georeferenced) == (pytest.approx(size), "crs" in given)


@pytest.mark.parametrize("option", [("--crs", "EPSG:32611"), ("--pixel-size", 0.3)])
def test_an_override_that_no_image_can_take_is_refused(tmp_path, egeria, image, project, model_file, option):
    other = write(tmp_path / "b.tif", scene(seed=1))
    for command in (
        ("init", "p", image, "--classes", "a,b"),
        ("add", other, "--project", project.folder),
        ("classify", image, "--model", model_file, "-o", "out"),
    ):
        assert f"{option[0]} cannot be used" in egeria(*command, *option, status=1).err


def test_an_override_that_some_image_takes_or_that_agrees(tmp_path, egeria, image):
    said = egeria("init", "p", image, write(tmp_path / "b.png", scene()), "--classes", "a,b", "--pixel-size", 0.3).out
    assert "a.tif: --pixel-size is not used, since its georeferencing gives 0.5 m" in said
    said = egeria("init", "q", image, "--classes", "a,b", "--pixel-size", 0.5, "--crs", "EPSG:32610").out
    assert "not used" not in said
