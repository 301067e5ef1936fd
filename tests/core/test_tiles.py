import numpy as np
from hypothesis import given, strategies as st

from egeria_al.core.tiles import Window

windows = st.builds(Window, st.integers(0, 30), st.integers(0, 30), st.integers(1, 30), st.integers(1, 30))


def marked(window):
    grid = np.zeros((100, 100), int)
    grid[window.slices] = 1
    return grid


@given(windows, st.integers(1, 12), st.integers(1, 12))
def test_split_covers_each_pixel_once(window, width, height):
    assert np.array_equal(sum(map(marked, window.split(width, height))), marked(window))


@given(windows, windows)
def test_clipped_is_the_intersection(a, b):
    assert np.array_equal(marked(a.clipped(b)), marked(a) & marked(b))


@given(windows, st.integers(1, 9))
def test_covering_is_the_fewest_squares(window, size):
    rows, cols = np.nonzero(marked(window))
    squares = window.covering(size)
    assert squares.width * squares.height == len(set(zip(rows // size, cols // size, strict=True)))
    assert window.clipped(squares.scaled(size)) == window
