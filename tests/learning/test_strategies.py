import numpy as np
import pytest

from egeria_al.learning.fit import NOISE, is_credible, left_out_shares, one_hot
from egeria_al.learning.skips import REACH, SkipPriority
from egeria_al.learning.strategies import (
    STRATEGIES,
    Candidates,
    committees_conflict,
    disagreement,
    farthest_first,
    typical_rows,
)

RNG = np.random.default_rng(0)


def candidates(points, leaning, priority=None):
    scores = np.column_stack([leaning, 1 - leaning])
    return Candidates(
        points,
        scores,
        lambda rows: np.zeros(len(rows)),
        points[:0],
        np.ones(len(points)) if priority is None else priority,
    )


@pytest.mark.parametrize("strategy", STRATEGIES.values(), ids=STRATEGIES)
@pytest.mark.parametrize(("rows", "count"), [(2000, 10), (3, 10), (1, 1), (900, 700)])
@pytest.mark.parametrize("spread", [1, 0])
def test_contract(strategy, rows, count, spread):
    given = candidates(RNG.normal(size=(rows, 4)) * spread, RNG.random(rows) * spread)
    chosen = strategy(given, count, np.random.default_rng(1))
    assert len(set(chosen)) == len(chosen) == min(count, rows)
    assert set(chosen) <= set(range(rows))
    assert np.array_equal(chosen, strategy(given, count, np.random.default_rng(1)))


def test_a_batch_is_doubtful_and_varied():
    kind = np.arange(3000) % 6
    points = np.eye(6)[kind] + RNG.normal(0, 0.02, (3000, 6))
    leaning = np.array([0.5, 0.55, 0.6, 0.98, 0.98, 0.02])[kind]
    assert sorted(kind[disagreement(candidates(points, leaning), 3, RNG)]) == [0, 1, 2]


def test_look_alikes_of_a_skip_give_way():
    is_glint = np.arange(3000) < 2500
    points = np.where(is_glint[:, None], 2 + RNG.normal(0, 0.1, (3000, 3)), RNG.normal(0, 0.4, (3000, 3)))
    leaning = np.where(is_glint, 0.5, 0.7)
    assert is_glint[disagreement(candidates(points, leaning), 10, RNG)].mean() > 0.5
    priority = SkipPriority(points)(np.arange(3000), points[:2], points[-5:])
    assert not is_glint[disagreement(candidates(points, leaning, priority), 10, RNG)].any()


def test_kept_distances_give_the_plain_priority_as_answers_come_and_go():
    points = RNG.normal(0, 0.5, (400, 3)).astype(np.float32)
    answers = RNG.normal(0, 0.5, (2, 30, 3)).astype(np.float32)
    priority = SkipPriority(points)
    for skips, labels in RNG.integers(1, 30, (25, 2)):
        rows = np.flatnonzero(RNG.random(400) < 0.5)
        skipped, labelled = answers[0, :skips], answers[1, :labels]
        to_skip, to_label = (((points[rows, None] - some) ** 2).sum(axis=2).min(axis=1) for some in (skipped, labelled))
        plain = np.where(to_skip < REACH, np.clip(to_skip / np.minimum(to_label, REACH), 0.1, 1) ** 3, 1)
        assert np.allclose(priority(rows, skipped, labelled), plain, atol=1e-5)
        answers[:, RNG.integers(30)] += 0.1


def test_committees_conflict_when_both_or_neither_claim_a_row():
    votes = np.array([[0, 1, 0, 1], [0, 1, 1, 0]])
    assert committees_conflict(votes, [np.array([0]), np.array([1])]).tolist() == [False, False, True, True]


def test_exploring_meets_a_rare_kind_soon():
    points = RNG.normal(0, 0.3, (5000, 4)).astype(np.float32)
    points[:15] += 2
    typical = typical_rows(points, 0)
    assert (typical[farthest_first(points[typical], points[:0], np.ones(len(typical)), 3)] < 15).any()


def test_slips_are_not_credible_but_a_rare_class_is():
    y = np.arange(200) % 2
    points = y[:, None] * 3 + RNG.normal(0, 0.3, (200, 5))
    y[:4], y[4] = 1 - y[:4], 2
    assert np.flatnonzero(~is_credible(points, y)).tolist() == [0, 1, 2, 3]


def test_one_inverse_equals_leaving_each_row_out():
    points, own = RNG.normal(size=(12, 4)), one_hot(np.arange(12) % 3)
    alike = np.exp(-0.5 * np.linalg.norm(points[:, None] - points, axis=2) / 2)
    for row, shares in enumerate(left_out_shares(points, own)):
        rest = np.arange(12) != row
        weights = np.linalg.solve(alike[rest][:, rest] + NOISE * np.eye(11), alike[row, rest])
        assert shares == pytest.approx(1 / 3 + weights @ (own[rest] - 1 / 3), abs=1e-6)
