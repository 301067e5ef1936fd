"""Our tracing beside GDAL's."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import shapely
from hypothesis import given, strategies as st
from rasterio.features import geometry_mask, shapes

from egeria_al import Window
from egeria_al.core.parallel import Workers
from egeria_al.geo.georeference import Georeference
from egeria_al.mapping.export import PatchOptions
from egeria_al.mapping.patches import trace_patches
from egeria_al.mapping.runs import runs_of

sides = st.integers(1, 24)


@mock.patch("egeria_al.mapping.runs.ROWS_AT_ONCE", 7)
def traced(planes, block, workers):
    windows = list(Window(0, 0, *planes.shape[:0:-1]).split(block, block))
    grid = Georeference((1, 0, 0, 0, 1, 0))
    batches = trace_patches(lambda w: runs_of(planes[:, *w.slices]), windows, grid, PatchOptions((0, 2)), workers)
    return [patch for batch in batches for patch in batch]


@given(st.integers(0, 10_000), sides, sides, sides, st.sampled_from([0.3, 0.6, 0.85]))
def test_patches_equal_gdals_whatever_the_blocks(seed, height, width, block, commonest):
    rng = np.random.default_rng(seed)
    values = rng.choice(np.uint8([0, 1, 2, 255]), (height, width), p=[commonest, *[(1 - commonest) / 3] * 3])
    planes = np.stack([values, rng.integers(101, size=values.shape, dtype=np.uint8)])
    patches = traced(planes, block, Workers())
    expected = [(int(code), shapely.geometry.shape(shape)) for shape, code in shapes(values, np.isin(values, (0, 2)))]
    assert sorted((patch.code, patch.outline.normalize().wkt) for patch in patches) == sorted(
        (code, outline.normalize().wkt) for code, outline in expected
    )
    for patch in patches:
        inside = geometry_mask([patch.outline], values.shape, (1, 0, 0, 0, 1, 0), invert=True)
        assert patch.outline.is_valid
        assert (patch.pixels, patch.confidence) == (
            inside.sum(),
            pytest.approx(planes[1, inside].mean() / 100, abs=6e-4),
        )


def test_threads_give_the_same_patches_in_the_same_order():
    planes = np.random.default_rng(0).choice(np.uint8([0, 0, 1, 2]), (2, 90, 90))
    with ThreadPoolExecutor(3) as threads:
        together = traced(planes, 16, Workers(threads, lambda: 3))
    assert [patch[:4] for patch in together] == [patch[:4] for patch in traced(planes, 16, Workers())]
