import numpy as np
import pytest
from scipy.stats import beta

from egeria_al.assessment.intervals import Sample
from egeria_al.assessment.strata import allocate


def sample(weights, counts, unknown=0):
    counts = np.array(counts, float)
    return Sample(np.array(weights), np.arange(len(weights)), counts, np.zeros(len(weights)) + unknown)


def test_the_worked_example_of_olofsson_and_others_2014():
    worked = sample([0.02, 0.015, 0.32, 0.645], [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])
    hectares = 900_000
    assert [round(worked.share(k).value * hectares) for k in range(4)] == [21_158, 11_686, 285_770, 581_386]
    assert 1.96 * worked.standard_error(0) * hectares == pytest.approx(6158, abs=1)
    assert [round(worked.users_accuracy(k).value, 2) for k in range(4)] == [0.88, 0.73, 0.93, 0.96]
    assert [round(worked.producers_accuracy(k).value, 2) for k in range(4)] == [0.75, 0.85, 0.93, 0.96]
    assert round(worked.overall_accuracy().value, 3) == 0.947
    common = worked.share(2)
    assert (common.high - common.low) / 2 == pytest.approx(1.96 * worked.standard_error(2), rel=0.08)


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_one_stratum_gives_jeffreys_interval(hits):
    found = sample([1.0], [[hits, 100 - hits]]).share(0)
    low, high = beta.ppf([0.025, 0.975], hits + 0.5, 100.5 - hits)
    assert (found.low, found.high) == pytest.approx((low * (hits > 0), high), abs=0.004)


@pytest.mark.parametrize("rates", [(0.003, 0.8), (0.02, 0.9), (0, 0.98), (0.3, 0.6)])
def test_intervals_hold_for_a_rare_class_that_the_map_partly_misses(rates):
    rng, weights = np.random.default_rng(0), np.array([0.99, 0.01])
    hits = rng.binomial(100, rates, (300, 2))
    found = [sample(weights, np.column_stack([100 - row, row])).share(1) for row in hits]
    assert np.mean([f.low <= weights @ rates <= f.high for f in found]) >= 0.92


def test_points_without_an_answer_widen_the_interval_both_ways():
    known, unsure = (sample([0.5, 0.5], [[40, 10], [10, 40]], unknown).share(1) for unknown in (0, 10))
    assert known.value == unsure.value
    assert unsure.low < known.low - 0.05
    assert unsure.high > known.high + 0.05


def test_more_points_reach_the_wanted_precision():
    counts = np.array([[90, 10], [20, 80]])
    more = sample([0.8, 0.2], counts).more_points(1, 0.1)
    grown = sample([0.8, 0.2], counts * (1 + more / 200)).share(1)
    assert (grown.high - grown.low) / 2 / grown.value == pytest.approx(0.1, rel=0.03)
    assert sample([0.8, 0.2], counts).more_points(1, 0.9) == 0
    assert sample([0.8, 0.2], counts, unknown=30).more_points(1, 0.1) is None


def test_allocation_fills_every_stratum_and_extends():
    weights, confidence = np.array([0.05, 0.94, 0, 0.01]), np.array([0.6, 0.95, 0, 0.9])
    first = allocate(weights, confidence, 2, np.zeros(4, int), 100)
    assert (first.sum(), first[2], first[[0, 1, 3]].min() >= 2) == (100, 0, True)
    assert np.array_equal(
        allocate(weights, confidence, 2, first, 250), allocate(weights, confidence, 2, first * 0, 250)
    )
