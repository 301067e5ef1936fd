"""The fixed random order of the places on the ground."""

import numpy as np
import pytest
from pyproj import Transformer

from egeria_al import Window
from egeria_al.geo.georeference import LONLAT, Georeference
from egeria_al.monitoring.random_order import places_in_image, places_on_earth

WINDOW = Window(0, 0, 400, 300)


def grid_at(lon, lat, crs, pixel=1.0):
    east, north = Transformer.from_crs(LONLAT, crs, always_xy=True).transform(lon, lat)
    return Georeference((pixel, 0, east - 200, 0, -pixel, north + 150), crs)


def named(places):
    return set(map(tuple, places.cells.tolist()))


@pytest.mark.parametrize(
    ("lon", "lat", "crs"), [(-121, 38, "EPSG:32610"), (180, -17, "EPSG:32760"), (15, 78, "EPSG:32633")]
)
def test_places_are_spread_evenly_at_the_density_that_the_time_says(lon, lat, crs):
    places = places_on_earth("a", grid_at(lon, lat, crs), WINDOW, 0.05)
    counts = np.histogram2d(places.x, places.y, 4, [(0, 400), (0, 300)])[0]
    assert counts.ravel() == pytest.approx(0.05 * 100 * 75, rel=0.15)
    assert np.mean(places.times < 0.01) == pytest.approx(0.2, abs=0.02)


def test_every_grid_and_every_later_time_meets_the_same_places():
    first = places_on_earth("a", grid_at(-121, 38, "EPSG:32610"), WINDOW, 0.002)
    other_grid, larger = grid_at(-121, 38, "EPSG:3857", 0.3), Window(-1000, -1000, 4000, 4000)
    assert len(first.x) > 200
    assert named(first) < named(places_on_earth("a", other_grid, larger, 0.004))
    assert not set(first.x) & set(places_on_earth("b", grid_at(-121, 38, "EPSG:32610"), WINDOW, 0.002).x)


def test_the_order_never_changes_since_stored_audits_rest_on_it():
    places = places_in_image("a", 1, WINDOW, 1e-4)
    first = places.times.argmin()
    assert (places.x[first], places.y[first]) == pytest.approx((259.22648, 173.81913))
