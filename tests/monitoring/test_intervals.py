import numpy as np
import pytest
from scipy.stats import beta, binom

from egeria_al.monitoring.samples import (
    AFTER,
    BEFORE,
    GAIN,
    LOSS,
    NET,
    PairedSample,
    Sample,
    answers_to_settle,
    pair_index,
    verdict_of,
)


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


@pytest.mark.parametrize("hits", [1, 3, 50])
def test_one_stratum_gives_the_beta_distributions_bounds(hits):
    found = sample([1.0], [[hits, 100 - hits]]).share(0)
    low, high = beta.ppf([0.025, 0.975], [hits, hits + 0.5], [100.5 - hits, 100 - hits])
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.002)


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
    extrapolated = sample([0.8, 0.2], counts * (1 + more / 200)).share(1)
    assert (extrapolated.high - extrapolated.low) / 2 / extrapolated.value == pytest.approx(0.1, rel=0.03)
    assert sample([0.8, 0.2], counts).more_points(1, 0.9) == 0
    assert sample([0.8, 0.2], counts, unknown=30).more_points(1, 0.1) is None


@pytest.mark.parametrize("points", [10, 59, 200, 5000])
def test_at_most_is_the_exact_binomial_bound(points):
    assert sample([1.0], [[points, 0]]).share(1).high == pytest.approx(1 - 0.05 ** (1 / points))


def test_at_most_allows_for_the_worst_hiding_place():
    weights, points = np.array([0.7, 0.25, 0.05]), np.array([40, 30, 30])
    high = sample(weights, np.column_stack([points, 0 * points, 0 * points])).share(1).high
    rates = np.stack(np.meshgrid(*[np.linspace(0, 0.1, 101)] * 3), axis=-1).reshape(-1, 3)
    could_be_missed = np.log1p(-rates) @ points >= np.log(0.05)
    assert high == pytest.approx((rates[could_be_missed] @ weights).max(), rel=0.02)


@pytest.mark.parametrize("points", [100, 120, 130, 140, 150, 175])
def test_a_little_that_the_map_misses_everywhere_is_covered(points):
    weights, rates = np.array([0.995, 0.005]), np.array([0.02, 0.9])
    found = [sample(weights, [[points - hits, hits], [2, 18]]).share(1) for hits in range(20)]
    holds = [f.low <= weights @ rates <= f.high for f in found]
    assert binom.pmf(range(20), points, rates[0]) @ holds >= 0.925


def test_many_small_strata_add_up_to_a_true_interval():
    rng, weights = np.random.default_rng(0), np.full(300, 1 / 300)
    hits = rng.binomial(2, 0.3, (2000, 300))
    found = [Sample(weights, np.zeros(300, int), np.column_stack([2 - h, h]), np.zeros(300)).share(1) for h in hits]
    assert 0.93 <= np.mean([f.low <= 0.3 <= f.high for f in found]) <= 0.98


def test_producers_accuracy_holds():
    rng, weights, rates = np.random.default_rng(0), np.array([0.8, 0.2]), np.array([0.05, 0.8])
    hits = rng.binomial(80, rates, (400, 2))
    found = [sample(weights, np.column_stack([80 - row, row])).producers_accuracy(1) for row in hits]
    assert 0.93 <= np.mean([f.low <= 0.8 <= f.high for f in found]) <= 0.99


def paired(weights, pairs):
    """For each stratum, a count for each (before, after): 0 is no, 1 is yes, and 2 is lacking."""
    counts = np.zeros((len(pairs), 9))
    for row, own in zip(counts, pairs, strict=True):
        for answers, count in own.items():
            row[pair_index(*answers)] = count
    return PairedSample(np.array(weights), counts, np.zeros(len(pairs), int))


def test_the_five_figures_of_a_change_add_up():
    found = paired([0.25, 0.75], [{(1, 0): 12, (1, 1): 6, (0, 0): 2, (1, 2): 3}, {(0, 0): 27, (0, 1): 3}])
    values = [found.mean(figure).value for figure in (BEFORE, AFTER, GAIN, LOSS, NET)]
    assert values == pytest.approx([0.225, 0.15, 0.075, 0.15, -0.075])


@pytest.mark.parametrize(
    "chances", [(0.6, 0.1, 0.1, 0.2), (0.95, 0.03, 0, 0.02), (0.2, 0, 0.7, 0.1), (0.9, 0.05, 0.05, 0)]
)
def test_the_net_change_holds_when_the_strata_say_nothing(chances):
    rng, kinds = np.random.default_rng(0), [(0, 0), (0, 1), (1, 0), (1, 1)]
    audits = [[dict(zip(kinds, rng.multinomial(n, chances), strict=True)) for n in (30, 15, 5)] for _ in range(400)]
    found = [paired([0.7, 0.2, 0.1], strata).mean(NET) for strata in audits]
    assert np.mean([f.low <= chances[1] - chances[2] <= f.high for f in found]) >= 0.93


def test_a_date_without_an_answer_may_have_been_anything():
    sure = paired([1.0], [{(1, 0): 8, (0, 0): 32}]).mean(NET)
    unsure = paired([1.0], [{(1, 0): 8, (0, 0): 32, (0, 2): 8}]).mean(NET)
    assert (verdict_of(sure), verdict_of(unsure), unsure.value) == ("fell", "cannot tell yet", sure.value)


def test_the_answers_that_would_settle_a_site():
    found = paired([1.0], [{(0, 1): 4, (1, 0): 1, (0, 0): 45}])
    more = answers_to_settle(lambda factor: found.extrapolated(factor).mean(NET), 100)
    assert [verdict_of(found.extrapolated(1 + n / 100).mean(NET)) for n in (0.9 * more, more)] == [
        "cannot tell yet",
        "grew",
    ]
    still = paired([1.0], [{(0, 0): 50}])
    assert answers_to_settle(lambda factor: still.extrapolated(factor).mean(NET), 100) is None
