"""Matching light, on tiles of made-up features whose true moves are known."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from egeria_al.features.describe import STEP
from egeria_al.mapping.light import (
    LARGEST_STEPS,
    POWER,
    Mixture,
    Shift,
    responsibilities,
    shift_from_image,
    shift_from_pairs,
)

WATER, LAND, WEED = range(3)
COLUMNS = 12
LOOKS = np.random.default_rng(1).normal(0, 0.3, (3, COLUMNS))
# Land changes unlike the water, and weed as the water over it does.
HAZE = np.random.default_rng(2).normal(0, 0.12, (2, COLUMNS))[[0, 1, 0]] + 0.15
CLASSES = np.repeat([WATER, LAND, WEED], [1000, 700, 300])


def tiles(classes, seed, moves=0):
    return (LOOKS + moves)[classes] + np.random.default_rng(seed).normal(0, 0.04, (len(classes), COLUMNS))


def nearest_look(rows):
    return np.linalg.norm(rows[:, None] - LOOKS, axis=2).argmin(axis=1)


@pytest.fixture(scope="module")
def mixture():
    return Mixture.of(tiles(CLASSES, 0), np.eye(3)[CLASSES])


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(1, 140))
def test_the_kernel_equals_the_plain_formula(mixture, seed, height, width):
    rng = np.random.default_rng(seed)
    shift = Shift(mixture, rng.normal(0, 0.5, mixture.centres.shape), rng.dirichlet(np.ones(len(mixture.weights))))
    steps = np.rint(tiles(rng.integers(3, size=height * width), seed, HAZE) / STEP).astype(np.int16)
    moved = shift(steps.T.reshape(COLUMNS, height, width))
    assert moved.dtype == np.int16
    assert pytest.approx(shift.to_labelled_light(steps * STEP) / STEP, abs=0.6) == moved.reshape(COLUMNS, -1).T


def test_a_tile_is_moved_alike_in_any_block(mixture):
    shift = shift_from_image(mixture, tiles(CLASSES, 1, HAZE))
    grid = np.rint(tiles(CLASSES, 2, HAZE) / STEP).astype(np.int16).T.reshape(COLUMNS, 40, 50)
    assert np.array_equal(shift(grid)[:, 7:20, 3:8], shift(grid[:, 7:20, 3:8]))


def test_the_largest_values_do_not_wrap_around(mixture):
    shift = Shift(mixture, -np.ones_like(mixture.centres), mixture.weights)
    assert (shift(np.full((COLUMNS, 1, 3), LARGEST_STEPS, np.int16)) == LARGEST_STEPS).all()


def test_each_cover_is_moved_back_by_its_own_amount(mixture):
    later = tiles(CLASSES, 1, HAZE)
    moved = shift_from_image(mixture, later).to_labelled_light(later)
    for code in (WATER, LAND, WEED):
        assert moved[code == CLASSES].mean(axis=0) == pytest.approx(LOOKS[code], abs=0.02)


@pytest.mark.parametrize("counts", [(1000, 700, 300), (2000, 0, 0), (100, 1900, 0), (300, 0, 1700)])
def test_the_labelled_light_is_left_alone_whatever_the_image_holds(mixture, counts):
    assert shift_from_image(mixture, tiles(np.repeat([WATER, LAND, WEED], counts), 1)) is None


def test_a_few_tiles_say_nothing_about_the_light(mixture):
    assert shift_from_image(mixture, tiles(CLASSES[::40], 1, HAZE)) is None
    assert Mixture.of(tiles(CLASSES[::40], 0), np.eye(3)[CLASSES[::40]]) is None


@pytest.mark.parametrize("cleared", [0, 150, 300])
def test_a_cleared_bed_does_not_teach_that_weed_looks_like_water(mixture, cleared):
    now = CLASSES.copy()
    now[np.flatnonzero(now == WEED)[:cleared]] = WATER
    later = tiles(now, 1, HAZE)
    for shift in (shift_from_pairs(mixture, tiles(CLASSES, 0), later, CLASSES), shift_from_image(mixture, later)):
        assert np.mean(nearest_look(shift.to_labelled_light(later)) == now) > 0.99


@pytest.mark.parametrize("blur", [0.02, 3])
def test_the_quick_expectation_equals_the_one_from_likelihoods(mixture, blur):
    points = mixture.standardised(tiles(CLASSES, 1, HAZE))
    shares, nearness = mixture.expectation(points, mixture.centres, mixture.weights, blur)
    logs = mixture.log_likelihoods(points, mixture.centres, blur)
    assert np.allclose(shares.T, responsibilities(logs + np.log(mixture.weights)), atol=1e-3)
    assert np.allclose(nearness.T, np.exp((logs - logs.max()) / POWER), atol=1e-4)
