"""Intervals from stratified samples at one look. `test_sequential` has those of any number of looks."""

import numpy as np
import pytest
from scipy.stats import beta, binom

from egeria_al.monitoring.estimates import producers_accuracy, users_accuracy
from egeria_al.monitoring.samples import Variable, difference, share, standard_error
from egeria_al.monitoring.verdicts import answers_to_settle, verdict_of
from seasons import stratified


def answered(weights, counts, code=1, unknown=0):
    """Whether each place has a class. `counts` has each stratum's answers by class, and `unknown` more have none."""
    counts = np.column_stack([counts, np.zeros(len(weights), int) + unknown])
    answers = np.tile([*(np.arange(counts.shape[1] - 1) == code), np.nan], len(counts)).repeat(counts.ravel())
    return Variable(stratified(weights, counts.sum(axis=1)), answers)


def interval(*arguments, **options):
    return share(answered(*arguments, **options)).interval()


def test_the_worked_example_of_olofsson_and_others_2014():
    weights, counts = [0.02, 0.015, 0.32, 0.645], [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    worked = [answered(weights, counts, code) for code in range(4)]
    mapped, hectares = worked[0].sample.strata, 900_000
    assert [round(each.mean() * hectares) for each in worked] == [21_158, 11_686, 285_770, 581_386]
    assert 1.96 * standard_error(worked[0]) * hectares == pytest.approx(6158, abs=1)
    assert [round(users_accuracy(worked[k], mapped == k).value, 2) for k in range(4)] == [0.88, 0.73, 0.93, 0.96]
    assert [round(producers_accuracy(worked[k], mapped == k).value, 2) for k in range(4)] == [0.75, 0.85, 0.93, 0.96]
    common = share(worked[2]).interval()
    assert (common.high - common.low) / 2 == pytest.approx(1.96 * standard_error(worked[2]), rel=0.08)


@pytest.mark.parametrize("hits", [1, 3, 50])
def test_one_stratum_gives_the_beta_distributions_bounds(hits):
    found = interval([1.0], [[100 - hits, hits]])
    low, high = beta.ppf([0.025, 0.975], [hits, hits + 0.5], [100.5 - hits, 100 - hits])
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.002)


@pytest.mark.parametrize("rates", [(0.003, 0.8), (0.02, 0.9), (0, 0.98), (0.3, 0.6)])
def test_intervals_hold_for_a_rare_class_that_the_map_partly_misses(rates):
    rng, weights = np.random.default_rng(0), np.array([0.99, 0.01])
    found = [interval(weights, np.column_stack([100 - row, row])) for row in rng.binomial(100, rates, (300, 2))]
    assert np.mean([f.low <= weights @ rates <= f.high for f in found]) >= 0.92


def test_points_without_an_answer_widen_the_interval_both_ways():
    known, unsure = (interval([0.5, 0.5], [[40, 10], [10, 40]], unknown=unknown) for unknown in (0, 10))
    assert known.value == pytest.approx(unsure.value)
    assert unsure.low < known.low - 0.05
    assert unsure.high > known.high + 0.05


def test_the_interval_of_a_larger_sample_is_foreseen():
    counts = np.array([[90, 10], [20, 80]])
    foreseen, real = share(answered([0.8, 0.2], counts)).interval(growth=4), interval([0.8, 0.2], 4 * counts)
    assert (foreseen.low, foreseen.high) == pytest.approx((real.low, real.high), abs=0.001)


@pytest.mark.parametrize("points", [10, 59, 200, 5000])
def test_at_most_is_the_exact_binomial_bound(points):
    assert interval([1.0], [[points, 0]]).high == pytest.approx(1 - 0.05 ** (1 / points))


def test_at_most_allows_for_the_worst_hiding_place():
    weights, points = np.array([0.7, 0.25, 0.05]), np.array([40, 30, 30])
    high = interval(weights, np.column_stack([points, 0 * points])).high
    rates = np.stack(np.meshgrid(*[np.linspace(0, 0.1, 101)] * 3), axis=-1).reshape(-1, 3)
    could_be_missed = np.log1p(-rates) @ points >= np.log(0.05)
    assert high == pytest.approx((rates[could_be_missed] @ weights).max(), rel=0.02)


@pytest.mark.parametrize("points", [100, 120, 130, 140, 150, 175])
def test_a_little_that_the_map_misses_everywhere_is_covered(points):
    weights, rates = np.array([0.995, 0.005]), np.array([0.02, 0.9])
    found = [interval(weights, [[points - hits, hits], [2, 18]]) for hits in range(20)]
    holds = [f.low <= weights @ rates <= f.high for f in found]
    assert binom.pmf(range(20), points, rates[0]) @ holds >= 0.925


def test_many_small_strata_add_up_to_a_true_interval():
    rng, weights = np.random.default_rng(0), np.full(300, 1 / 300)
    found = [interval(weights, np.column_stack([2 - h, h])) for h in rng.binomial(2, 0.3, (2000, 300))]
    assert 0.93 <= np.mean([f.low <= 0.3 <= f.high for f in found]) <= 0.98


def test_producers_accuracy_holds():
    rng, weights, rates = np.random.default_rng(0), np.array([0.8, 0.2]), np.array([0.05, 0.8])
    variables = [answered(weights, np.column_stack([80 - row, row])) for row in rng.binomial(80, rates, (400, 2))]
    found = [producers_accuracy(variable, variable.sample.strata == 1) for variable in variables]
    assert 0.93 <= np.mean([f.low <= 0.8 <= f.high for f in found]) <= 0.99


def test_a_site_that_cuts_across_the_strata_gets_a_true_interval():
    rng, sample = np.random.default_rng(0), stratified([0.8, 0.2], [100, 60])
    truth = (0.8 * 0.3 * 0.05 + 0.2 * 0.6 * 0.9) / (0.8 * 0.3 + 0.2 * 0.6)
    found = []
    for _ in range(400):
        is_inside, values = (rng.random(160) < np.array(rates)[sample.strata] for rates in ([0.3, 0.6], [0.05, 0.9]))
        found.append(share(Variable(sample.within(is_inside), 1.0 * values)).interval())
    assert 0.93 <= np.mean([f.low <= truth <= f.high for f in found]) <= 0.995


def net(pairs):
    """The net change in one stratum, from a count for each (before, after)."""
    before, after = np.repeat(list(pairs), list(pairs.values()), axis=0).T.astype(float)
    sample = stratified([1.0], [len(before)])
    return difference(Variable(sample, after), Variable(sample, before))


def test_places_that_did_not_change_add_no_error_to_a_change():
    half_weed, no_weed = (net(pairs).sequential_interval() for pairs in ({(0, 0): 50, (1, 1): 50}, {(0, 0): 100}))
    assert half_weed.high == pytest.approx(no_weed.high, rel=0.25)
    assert half_weed.low == -half_weed.high


def test_a_date_without_an_answer_may_have_been_anything():
    sure = net({(1, 0): 14, (0, 0): 26}).sequential_interval()
    unsure = net({(1, 0): 14, (0, 0): 26, (0, np.nan): 12}).sequential_interval()
    assert (verdict_of(sure, 0), verdict_of(unsure, 0)) == ("fell", "cannot tell yet")


def test_the_answers_that_would_settle_a_site():
    found = net({(0, 1): 4, (1, 0): 1, (0, 0): 45})
    more = answers_to_settle(found, 0, 100)
    verdicts = [verdict_of(found.sequential_interval(1 + n / 100), 0) for n in (0.9 * more, more)]
    assert verdicts == ["cannot tell yet", "grew"]
    still = net({(0, 0): 50})
    assert answers_to_settle(still, 0, 100) is None
    assert verdict_of(still.sequential_interval(1 + answers_to_settle(still, 0.03, 100) / 100), 0.03) == "steady"
