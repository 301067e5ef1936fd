"""A grid with a drift, and resampling across it."""

import numpy as np
import pytest
from affine import Affine

from egeria_al.core.tiles import Window
from egeria_al.geo.drift import Drift
from egeria_al.geo.georeference import Georeference
from egeria_al.mapping import resample as module

PLAIN = Georeference((0.5, 0, 500_000, 0, -0.5, 4_200_000), "EPSG:32610")
DRIFT = Drift(PLAIN.affine * Affine.scale(64), np.random.default_rng(0).uniform(-1, 1, (2, 5, 5)))
MOVED = PLAIN.moved((3, -2), DRIFT)
ROWS, COLS = np.mgrid[:256, :256] + 0.5


def test_conversions_undo_each_other_and_areas_ignore_the_drift():
    back = MOVED.to_pixels(*MOVED.to_map(COLS, ROWS, "EPSG:4326"), "EPSG:4326")
    assert np.abs(np.subtract(back, (COLS, ROWS))).max() < 1e-3
    assert MOVED.pixel_areas(100, 100) == pytest.approx(PLAIN.pixel_areas(100, 100))
    assert np.isnan(MOVED.to_pixels(np.nan, np.inf)).all()


def test_only_a_moved_grid_has_other_hashes():
    assert (PLAIN.position, MOVED.as_filed, MOVED.to_json()) == ((PLAIN.transform, PLAIN.crs), PLAIN, PLAIN.to_json())
    assert PLAIN.moved((0, 0), DRIFT).position != PLAIN.position == PLAIN.moved((0, 0), None).position


@pytest.mark.parametrize("most", [1 << 20, 999])
def test_resampling_is_that_of_converting_every_pixel(monkeypatch, most):
    monkeypatch.setattr(module, "MOST_PIXELS", most)
    values, bounds = np.arange(256 * 256).reshape(256, 256), Window(0, 0, 256, 256)
    found = np.full((256, 256), -1)
    module.resample(lambda window: values[window.slices], MOVED, bounds, PLAIN, bounds, found)
    x, y = np.floor(MOVED.from_grid(PLAIN, COLS, ROWS)).astype(int)
    expected = np.where((x >= 0) & (x < 256) & (y >= 0) & (y < 256), y * 256 + x, -1)
    assert np.mean(found == expected) > 0.9  # the drift's corners between the nodes are rounded off
    assert np.abs(np.subtract(*(np.divmod(side[8:-16, 16:-16], 256) for side in (found, expected)))).max() <= 1
