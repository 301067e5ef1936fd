import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy.ndimage import convolve, gaussian_filter, map_coordinates

from egeria_al import Project
from egeria_al.core.tiles import Window
from egeria_al.geo.georeference import Georeference
from egeria_al.mapping import borders
from egeria_al.mapping.colours import BINS, BLUR, ColourTable, _smoothed
from egeria_al.mapping.summary import count_values
from scenes import CLASSES, expecting, paint, write

TENT = np.outer([1, 2, 1], [1, 2, 1]) / 16
WEIGHTS = borders.BorderWeights(detail=0.8, stands_out=0.2, emphasis=2.5)


def plain_cell_scores(score, colours, bins, shares):
    seen = colours[0] > 0
    cells = shares.reshape(BINS, BINS, BINS)[tuple(bins[i][colours[i]] for i in range(3))]
    count, total = (grid.reshape(len(score), 4, -1, 4).sum(axis=(1, 3)) for grid in (seen, cells * seen))
    has_cells = 1.0 * (count > 0)

    def around(grid):
        total, weight = (convolve(plane, TENT, mode="constant") for plane in (grid * has_cells, has_cells))
        return total / np.maximum(weight, 1e-6)

    def filled(grid):
        return np.where(count > 0, grid, around(grid))

    def spread(grid):
        position = (np.indices(seen.shape) + 0.5) / 4 - 0.5
        part = position % 1
        return map_coordinates(grid, np.floor(position) + part**2 * (3 - 2 * part), order=1, mode="nearest")

    tiles = filled(total / np.maximum(count, 1))
    own = convolve(np.where(seen, cells, np.kron(tiles, np.ones((4, 4)))), TENT)
    excess = np.maximum(own - spread(around(tiles)) - WEIGHTS.stands_out, 0)
    return (spread(filled(score)) + WEIGHTS.detail * (own - spread(tiles)) + WEIGHTS.emphasis * excess)[1:-1, 1:-1]


@given(st.integers(0, 999))
def test_cell_scores_equal_the_plain_ones(seed):
    rng = np.random.default_rng(seed)
    scores, colours = rng.random((2, 5, 6), np.float32), rng.integers(0, 6, (3, 20, 24), np.uint8)
    colours[0, :8, :4] = 0
    table = ColourTable(rng.integers(0, BINS, (3, 256), np.uint8), rng.random((2, BINS**3), np.float32))
    expected = [
        plain_cell_scores(score, colours, table.bins, shares)
        for score, shares in zip(scores, table.shares, strict=True)
    ]
    assert borders.cell_scores(scores, colours, table, WEIGHTS) == pytest.approx(np.array(expected), abs=1e-4)


@given(
    st.integers(0, 999),
    st.sampled_from([2, 4, 7, 16]),
    st.builds(Window, *[st.integers(1, 40)] * 4),
    st.sampled_from([0, 0.9]),
)
def test_painting_equals_bilinear_interpolation(seed, size, window, lead):
    tiles, codes = window.covering(size).grown(borders.MARGIN), np.array([4, 0, 2], np.uint8)
    cells = np.random.default_rng(seed).random((3, tiles.height * 4 - 2, tiles.width * 4 - 2), np.float32)
    cells[1] += lead
    planes = np.empty((2, window.height, window.width), np.uint8)
    borders.paint(cells, tiles, size, window, codes, planes)
    position = (
        (np.mgrid[window.slices] + 0.5) * 4 / size - 1.5 - 4 * np.array([tiles.row_off, tiles.col_off])[:, None, None]
    )
    winners = np.argmax([map_coordinates(plane, position, order=1) for plane in cells], axis=0)
    assert np.array_equal(planes[0], codes[winners])
    assert planes[1] == pytest.approx(100 * cells[winners, *np.floor(position + 0.5).astype(int)].clip(0, 1), abs=0.51)


@given(st.integers(0, 999), st.integers(1, 600), st.sampled_from([0, 0.001, 0.5]))
def test_counting_equals_a_histogram(seed, width, noise):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((270, width)) < noise, rng.choice([0, 7, 255], (270, width)), 3).astype(np.uint8)
    expected = np.bincount(values.ravel(), minlength=256)[:255]
    assert np.array_equal(
        count_values(values, Window(0, 0, width, 270), Georeference(pixel_size=2)), [expected, 4 * expected]
    )


def test_a_lone_tile_survives_without_help_from_colour():
    scores = np.zeros((2, 5, 5), np.float32)
    scores[1, 2, 2] = 0.65
    scores[0] = 1 - scores[1]
    blind = ColourTable(np.zeros((3, 256), np.uint8), np.full((2, BINS**3), 0.5, np.float32))
    assert (
        borders.cell_scores(scores, np.ones((3, 20, 20), np.uint8), blind, borders.USUAL_BORDERS).argmax(axis=0) == 1
    ).sum() >= 4


@expecting("No label yet for")
def test_borders_follow_the_pixels_and_small_patches_are_found(tmp_path):
    rows, cols = np.mgrid[:256, :256]
    truth = np.where(np.hypot(rows - 70, cols - 75) < 53, 2, 0)
    truth[192:208, 48:64] = truth[196:204, 180:188] = 2
    image = write(tmp_path / "a.tif", paint(truth))
    project = Project.create(tmp_path / "p", [image], CLASSES)
    for name, places in {
        "egeria": [(70, 70), (40, 70), (100, 90)],
        "water": [(200, 30), (150, 70), (120, 240)],
    }.items():
        for x, y in places:
            project.label(project.tile_at(image, x, y), name)
    codes = project.train().classify(image).to_pixels()
    blocky = np.kron(truth.reshape(16, 16, 16, 16).mean(axis=(1, 3)) > 1, np.full((16, 16), 2))
    assert (codes != truth).sum() < 0.75 * (blocky != truth).sum()
    assert np.mean(codes[192:208, 48:64] == 2) > 0.7
    assert np.mean(codes[196:204, 180:188] == 2) > 0.5


def test_the_blur_of_histograms_equals_scipys():
    counts = np.random.default_rng(0).random((2, BINS, BINS, BINS)) ** 9
    expected = gaussian_filter(counts, (0, *[BLUR] * 3))
    assert np.allclose(_smoothed(counts.reshape(2, -1)), expected.reshape(2, -1))
