import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.ndimage import correlate1d
from skimage.filters import laplace
from skimage.morphology import diamond, erosion

from egeria_al.features.describe import DARK, FLAT, STEP, TileFeatures, compute_features, decode_colours, with_context
from egeria_al.features.recipe import Recipe

BANDS = ("red", "green", "blue", "nir", "swir")


def ratio(a, b):
    return (a - b) / (a + b + 2 * DARK)


def plain_features(pixels, valid):
    """One tile, by name, the slow way."""
    red, green, blue = pixels[:3] if len(pixels) >= 3 else pixels[[0, -1, -1]]
    grey = (red + green + blue) / 3
    r, g, b, y = (plane[valid].mean() for plane in (red, green, blue, grey))
    edges = [slice(i * len(grey) // 4, (i + 1) * len(grey) // 4) for i in range(4)]
    cells = [grey[i, j][valid[i, j]].mean() for i in edges for j in edges if valid[i, j].any()]
    paired = valid[:-1, :-1] & valid[1:, :-1] & valid[:-1, 1:]
    steps = np.stack([np.diff(grey, axis=1)[:-1][paired], np.diff(grey, axis=0)[:, :-1][paired]])
    weak, strong = np.linalg.eigvalsh(steps @ steps.T / max(paired.sum(), 1))
    crossed = erosion(np.pad(valid, 1), diamond(1))[1:-1, 1:-1]
    f = {
        "brightness": np.log1p(y / DARK),
        "darkest_cell": np.log1p(min(cells) / DARK),
        "brightest_cell": np.log1p(max(cells) / DARK),
    }
    f |= {"spread": np.log(grey[valid].std() + FLAT), "gradient": np.log(np.sqrt(weak + strong) + FLAT)}
    f["laplacian"] = np.log(abs(laplace(grey))[crossed].sum() / max(crossed.sum(), 1) + FLAT)
    f["coherence"] = (strong - weak) / (strong + weak + 1e-5)
    f["skew"] = np.tanh(np.mean((grey[valid] - y) ** 3) / (grey[valid].std() + FLAT) ** 3 / 2)
    f |= {
        "red_green": ratio(r, g),
        "red_blue": ratio(r, b),
        "green_blue": ratio(g, b),
        "excess_green": (2 * g - r - b) / (3 * (y + DARK)),
    }
    saturation = np.hypot(f["red_green"], f["green_blue"]) + 0.02
    f |= {"hue_cosine": f["red_green"] / saturation, "hue_sine": f["green_blue"] / saturation}
    f |= {
        "red_green_spread": np.log((red - green)[valid].std() + FLAT),
        "green_blue_spread": np.log((green - blue)[valid].std() + FLAT),
    }
    for name, (first, second) in {
        "dip": ("darkest_cell", "brightness"),
        "peak": ("brightest_cell", "brightness"),
        "relative_spread": ("spread", "brightness"),
        "relative_gradient": ("gradient", "brightness"),
        "fineness": ("gradient", "spread"),
        "red_green_to_grey_spread": ("red_green_spread", "spread"),
        "green_blue_to_grey_spread": ("green_blue_spread", "spread"),
    }.items():
        f[name] = f[first] - f[second]
    for name, plane in zip(BANDS[3:], pixels[3:], strict=False):
        values = plane[valid]
        f |= {
            f"{name}_red": ratio(values.mean(), r),
            f"{name}_green": ratio(values.mean(), g),
            f"{name}_spread": np.log(values.std() + FLAT),
        }
    return f


@given(
    st.integers(0, 999),
    st.sampled_from([4, 5, 16, 22]),
    st.integers(1, 5),
    st.sampled_from(["uint8", "uint16", "float32"]),
    st.sampled_from([0, 0.3]),
)
def test_the_compiled_pass_equals_the_plain_one(seed, size, bands, dtype, holes):
    rng, recipe = np.random.default_rng(seed), Recipe.named("context", size, BANDS[:bands])
    shape = rng.integers(2, 3 * size, 2)
    pixels, valid = rng.integers(0, 256, (bands, *shape)).astype(dtype), rng.random(shape) >= holes
    hidden = np.where(valid, pixels, np.nan if dtype == "float32" else 255).astype(dtype)
    described = compute_features(hidden, valid, recipe, 255, size)
    padding = [(0, size), (0, size)]
    pixels, valid = np.pad(pixels / 255, [(0, 0), *padding]), np.pad(valid, padding)
    for row, col in np.ndindex(described.valid_fraction.shape):
        box = np.s_[row * size : (row + 1) * size, col * size : (col + 1) * size]
        assert described.valid_fraction[row, col] == np.ceil(255 * valid[box].sum() / size**2)
        if valid[box].any():
            expected = plain_features(pixels[:, *box].astype(float), valid[box])
            assert described.own[:, row, col] * STEP == pytest.approx(
                [expected[name] for name in recipe.tile_columns], abs=2 * STEP
            )


def test_cell_colours_are_the_cells_means():
    cells = np.random.default_rng(0).integers(60, 200, (3, 4, 8)).astype(np.uint8)
    valid = np.ones((16, 32), bool)
    valid[:4, :4] = False
    colours = compute_features(
        cells.repeat(4, 1).repeat(4, 2), valid, Recipe.named("context", 16, BANDS[:3]), 255, 16
    ).colours
    assert np.array_equal(colours[0] > 0, valid[::4, ::4])
    assert (decode_colours(colours) * 255)[:, 1:] == pytest.approx(cells[:, 1:], abs=6)


def test_finer_pixels_are_averaged_to_the_recipes():
    pixels, recipe = (
        np.random.default_rng(0).integers(0, 256, (3, 32, 32)).astype(np.uint8),
        Recipe.named("context", 16, BANDS[:3]),
    )
    fine = compute_features(pixels.repeat(3, 1).repeat(3, 2), np.ones((96, 96), bool), recipe, 255, 48)
    assert fine.own == pytest.approx(compute_features(pixels, np.ones((32, 32), bool), recipe, 255, 16).own, abs=1)


def test_context_is_a_weighted_blur_that_leaves_out_unsurveyed_tiles():
    rng, recipe = np.random.default_rng(0), Recipe.named("context", 16, ("grey",))
    own = rng.integers(-3000, 3000, (len(recipe.tile_columns), 70, 66)).astype(np.int16)
    valid_fraction = rng.choice(np.array([0, 90, 255], np.uint8), (70, 66))
    expected, total, weight = [own * STEP], own * STEP * valid_fraction, valid_fraction.astype(float)
    for level in range(1, 6):
        taps = np.zeros(2**level + 1)
        taps[[0, len(taps) // 2, -1]] = 1, 2, 1
        total, weight = (correlate1d(correlate1d(grid, taps, -1), taps, -2) for grid in (total, weight))
        expected += [total / np.maximum(weight, 1e-9)] if level in recipe.levels else []
    trust = np.where(valid_fraction > 0, np.minimum(valid_fraction / 96, 1) ** 2, 1)
    expected[0] = trust * expected[0] + (1 - trust) * expected[1]
    features = with_context(TileFeatures(own, valid_fraction, None), recipe)
    assert len(features) == len(set(recipe.columns))
    assert features == pytest.approx(np.concatenate(expected)[:, 31:-31, 31:-31], abs=1e-5)


def test_indices_and_bands_that_are_not_light():
    bands = ("red", "green", "blue", "nir", "rededge", "depth", "height")
    recipe = Recipe.named("context", 8, bands, ranges=((100, 104),))
    pixels = np.random.default_rng(0).uniform(0, 0.5, (7, 8, 8)).astype(np.float32)
    pixels[5] += 101
    valid = np.add(*np.mgrid[:8, :8]) > 3
    found = dict(
        zip(recipe.tile_columns, compute_features(pixels, valid, recipe, 1, 8).own[:, 0, 0] * STEP, strict=True)
    )
    red, _, _, nir, rededge, depth, height = pixels[:, valid].mean(axis=1)
    expected = {
        "nir_red": ratio(nir, red),
        "ndre": ratio(nir, rededge),
        "depth_level": (depth - 100) / 4,
        "depth_red": ratio(depth, red),
        "depth_spread": np.log(pixels[5, valid].std() / 4 + FLAT),
        "height_level": np.log1p(height / 10 / DARK),
        "height_spread": np.log(pixels[6, valid].std() / 10 + FLAT),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2 * STEP)
