import numpy as np
import pytest
from hypothesis import given, strategies as st

from egeria_al.monitoring.strata import ERROR_RATES, Strata, near_border
from egeria_al.store.audit_log import StratumKey

WEED = 2


def strata(areas):
    """From an area for each (zones, class, level of doubt)."""
    keys = [StratumKey(*cell, cell[2]) for cell in areas]
    errors, sides = ERROR_RATES[[key.first for key in keys]], np.array([key.mapped == WEED for key in keys])
    return Strata(keys, np.array(list(areas.values()), float), errors, sides, 0.05, True)


def allocated(design, total):
    return design.allocate(np.zeros(len(design.keys), int), total)


CELLS = st.tuples(st.sampled_from([(), (0,), (1,), (0, 1)]), st.integers(0, 2), st.integers(0, 2))


@given(st.dictionaries(CELLS, st.floats(1, 1e6), min_size=1), st.integers(40, 400))
def test_every_cell_is_in_one_stratum_and_every_stratum_gets_points(areas, total):
    design = strata(areas).coarsened(total)
    held = np.zeros(len(design.keys))
    for (zones, mapped, level), area in areas.items():
        (own,) = [i for i, k in enumerate(design.keys) if k[:2] == (zones, mapped) and k.first <= level <= k.last]
        held[own] += area
    assert held == pytest.approx(design.areas)
    first = allocated(design, total)
    more = design.allocate(first, total + 50)
    assert (first.sum(), first.min() >= 1, more.sum(), (more >= first).all()) == (total, True, total + 50, True)


def test_a_small_zone_gets_as_many_points_as_a_large_one():
    design = strata({((z,), c, 0): size * share for z, size in enumerate([1, 100]) for c, share in ((0, 4), (WEED, 1))})
    assert allocated(design, 200).reshape(2, 2).sum(axis=1).tolist() == [100, 100]


def test_a_small_class_gets_enough_points_for_its_users_accuracy():
    assert allocated(strata({((), 0, 0): 60, ((), 1, 0): 3, ((), WEED, 0): 37}), 200)[1] == 25


def test_doubtful_ground_gets_more_points_than_its_area():
    sure, doubtful, _ = allocated(strata({((), 0, 0): 40, ((), 0, 2): 40, ((), WEED, 0): 20}), 200)
    assert doubtful > 2 * sure


def test_what_is_near_a_border():
    is_class = np.arange(101)[None].repeat(30, axis=0) >= 48
    assert np.flatnonzero(near_border(is_class, 8).any(axis=0)).tolist() == list(range(40, 56))
