"""What makes thousands of small frames quick equals its plain form, or what GDAL gives."""

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from hypothesis import given, strategies as st
from pyproj import CRS
from rasterio.features import geometry_mask
from scipy.ndimage import map_coordinates

from egeria_al.core.tiles import NO_DATA, Window
from egeria_al.features.joins import _copy_from_piece
from egeria_al.geo.georeference import Georeference
from egeria_al.geo.outlines import polygon_mask
from egeria_al.mapping import geotiff
from egeria_al.mapping.geotiff_reader import read_window
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.painter import _interpolate

NAME = "<a> & \"b\" &amp; 'é' 河"
seeds = st.integers(0, 1000)


@given(seeds)
def test_copying_from_a_piece(seed):
    rng = np.random.default_rng(seed)
    piece, out, expected = rng.integers(1, 99, (3, 8, 8), np.int16), *np.zeros((2, 3, 5, 6), np.int16)
    rows, cols = np.nonzero(rng.random((5, 6)) < 0.7)
    x, y = rng.integers(-12, 12, (2, len(rows)))
    _copy_from_piece(piece, -8, 0, x, y, out, cols, rows)
    inside = (x // 8 == -1) & (y // 8 == 0)
    expected[:, rows[inside], cols[inside]] = piece[:, y[inside] % 8, x[inside] % 8]
    np.testing.assert_array_equal(out, expected)


@given(seeds)
def test_interpolating(seed):
    rng = np.random.default_rng(seed)
    planes, x, y = rng.random((2, 6, 7), np.float32), rng.uniform(-2.5, 3.4, 20), rng.uniform(10.5, 15.4, 20)
    expected = [map_coordinates(plane, [y - 10.5, x + 2.5], order=1) for plane in planes]
    np.testing.assert_allclose(_interpolate(planes, -3, 10, x, y), expected, atol=1e-6)


@pytest.mark.parametrize("is_big", [False, True])
@pytest.mark.parametrize("size", [(40, 30), (256, 500), (700, 600)])
@pytest.mark.parametrize(
    "transform", [(0.5, 0, 6e5, 0, -0.5, 4e6), (0.4, 0.1, 0, 0.1, -0.4, 7.25), (2, 0, -3, 0, 2, 9)]
)
def test_a_map_reads_as_in_gdal(tmp_path, monkeypatch, is_big, size, transform):
    monkeypatch.setattr(geotiff, "LARGEST_CLASSIC", 0 if is_big else geotiff.LARGEST_CLASSIC)
    rng, bounds = np.random.default_rng(0), Window(0, 0, *size)
    values = rng.integers(0, 3, size[::-1], np.uint8)
    blocks = [geotiff.compress_block(values[w.slices], w, 512, bounds) for w in list(bounds.split(512, 512))[:3]]
    grid = Georeference(transform, CRS.from_epsg(32610).to_wkt())
    geotiff.Raster(bounds, grid, Legend({0: NAME}, "model"), NAME, {"NOTE": NAME}).write(tmp_path / "a.tif", blocks)
    with rasterio.open(tmp_path / "a.tif") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (Affine(*transform), 32610)
        assert (dataset.tags()["NOTE"], dataset.tags()["CLASS_0"], dataset.descriptions) == (NAME, NAME, (NAME,))
        expected = np.pad(dataset.read(1), 300, constant_values=NO_DATA)
    for window in (
        bounds,
        *(Window(*rng.integers(-50, size).tolist(), *rng.integers(0, 300, 2).tolist()) for _ in range(9)),
    ):
        out = np.full((window.height, window.width), NO_DATA, np.uint8)
        read_window(tmp_path / "a.tif", window, out)
        np.testing.assert_array_equal(out, expected[window.relative_to(bounds.grown(300)).slices])


@given(seeds)
def test_a_polygons_mask_is_gdals(seed):
    rng, window = np.random.default_rng(seed), Window(-5, 7, 40, 30)
    tangled = shapely.Polygon(rng.uniform(-20, 60, (12, 2)))
    outline = shapely.make_valid(tangled, method="structure") - shapely.Point(rng.uniform(5, 30, 2)).buffer(4)
    expected = geometry_mask([outline], (30, 40), Affine.translation(-5, 7), invert=True)
    np.testing.assert_array_equal(polygon_mask(outline, window), expected)


def test_neighbours_whose_border_runs_through_centres_share_no_pixel_and_leave_none():
    quarters = [shapely.box(x, y, x + 9, y + 9) for x in (-4.5, 4.5) for y in (-4.5, 4.5)]
    assert (sum(polygon_mask(quarter, Window(0, 0, 8, 8)) for quarter in quarters) == 1).all()
