"""Fill is never ground: the fringe of a declared collar, holes in large images, and gaps in one band."""

import numpy as np
import pytest

from egeria_al import Project
from egeria_al.imagery import inspect
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import open_image
from scenes import CLASSES, expecting, layout, read, scene, write
from spectra import counts, reflectance, stack


def surveyed(path, **options):
    image = inspect.inspect_image(path, ReadOptions(**options))
    with open_image(image) as reader:
        return reader.read(image.bounds)[1]


@pytest.mark.parametrize("fill", [0, 255])
def test_the_fringe_of_a_compressed_collar_or_hole_with_a_nodata_value_is_left_out(tmp_path, fill):
    rows, cols = np.mgrid[:256, :256]
    inside = (abs(rows - 128) + abs(cols - 128) < 150) & (np.hypot(rows - 120, cols - 130) > 21)
    pixels = np.where(inside, scene(256, 256), fill).astype(np.uint8)
    jpeg = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True, "jpeg_quality": 75}
    found = surveyed(write(tmp_path / "a.tif", pixels, nodata=fill, **jpeg))
    assert (found & ~inside).sum() < 0.015 * inside.sum()
    assert (inside & ~found).sum() < 0.001 * inside.sum()


@pytest.mark.parametrize("layout_of_file", [{"tiled": True}, {}])
@expecting("unlike anything labelled")
def test_holes_that_a_sample_misses_are_found(tmp_path, monkeypatch, model, layout_of_file):
    pixels = scene(1500, 1500)
    pixels[:, 700:712, 900:912], pixels[:, 250:275, 500:525] = 0, 255
    is_hole = (pixels == 0).all(axis=0) | (pixels == 255).all(axis=0)
    image = write(tmp_path / "a.tif", pixels, **layout_of_file)
    monkeypatch.setattr(inspect, "SEARCHED_PIXELS", 1_000_000)
    monkeypatch.setattr(inspect, "_searched_windows", lambda reader: [])
    assert surveyed(image).all()
    assert Project.create(tmp_path / "p", image, CLASSES).images[0].valid_pixels == (~is_hole).sum()
    model.classify(image).write(tmp_path / "map.tif")
    np.testing.assert_array_equal(read(tmp_path / "map.tif") == 255, is_hole)
    assert (model.classify(image).to_pixels((890, 690, 40, 40)) == 255).sum() == 144


@pytest.mark.parametrize("nodata", [0, None])
def test_a_gap_in_one_band_is_not_ground(tmp_path, nodata):
    pixels = counts(reflectance())
    pixels[4, 61:, 10:130] = pixels[0, :19] = 0
    image = stack(tmp_path / "a.tif", pixels, nodata=nodata)
    np.testing.assert_array_equal(surveyed(image), pixels.all(axis=0))
    assert surveyed(image, collar="none").all()


@pytest.mark.parametrize("water", ["all of it", "where it fades"])
def test_water_that_is_black_in_one_band_is_ground(tmp_path, water):
    values = reflectance(np.where(layout() == 2, 0, layout()) if water == "all of it" else 0 * layout())
    noise = np.random.default_rng(0).normal(0, 0.004, values.shape[1:])
    values[4] = values[4] * (layout() == 1) if water == "all of it" else (np.linspace(-0.05, 0.05, 144) + noise).clip(0)
    assert surveyed(stack(tmp_path / "a.tif", counts(values), nodata=0)).all()
