import math

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from egeria_al import ensemble
from egeria_al.ensemble.pruners import PRUNERS


def ballots(seed=0, members=40, rows=200):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.4
    return y ^ (rng.random((members, rows)) < rng.uniform(0.15, 0.4, (members, 1))), y


def error(votes, y):
    margin = np.where(votes == y, 1, -1).sum(axis=0)
    return np.mean((margin < 0) + (margin == 0) / 2)


@pytest.mark.parametrize("pruner", PRUNERS.values(), ids=PRUNERS)
@pytest.mark.parametrize("shape", [(40, 200), (2, 5), (1, 1)])
@pytest.mark.parametrize("unanimous", [False, True])
def test_contract(pruner, shape, unanimous):
    votes, y = ballots(0, *shape)
    votes = np.ones_like(votes) if unanimous else votes
    before = votes.copy()
    chosen = pruner(votes, y, max_size=9, seed=1)
    assert chosen.dtype.kind == "i"
    assert 1 <= len(set(chosen)) == len(chosen) <= 9
    assert set(chosen) <= set(range(len(votes)))
    assert np.array_equal(votes, before)
    assert np.array_equal(
        chosen, pruner(votes * 2 - 1, y.astype(int), sample_weight=np.full(len(y), 3), max_size=9, seed=1)
    )


@pytest.mark.parametrize("rho", [0.2, 0.35, 1.0])
def test_drep_equals_the_algorithm_written_out(rho):
    votes, y = ballots()
    chosen, left = [], list(range(len(votes)))
    while len(chosen) < 11:
        front = left
        if chosen:
            front = sorted(left, key=lambda h: round(ensemble.difference(votes[h], votes[chosen]), 9))[
                : math.ceil(rho * len(left))
            ]
        chosen.append(min(front, key=lambda h: error(votes[[*chosen, h]], y)))
        left.remove(chosen[-1])
    assert ensemble.drep(votes, y, rho=rho, max_size=11, stop="never").tolist() == chosen


def test_drep_takes_the_best_rho_and_an_odd_size():
    votes, y = ballots(rows=2000, members=60)
    chosen = ensemble.drep(votes, y)
    assert len(chosen) in range(15, 26, 2)
    assert error(votes[chosen], y) == min(
        error(votes[ensemble.drep(votes, y, rho=r / 100)], y) for r in range(20, 51, 5)
    )


def test_the_printed_rule_stops_at_the_best_individual():
    votes, y = ballots()
    best = [(votes == y).sum(axis=1).argmax()]
    assert ensemble.drep(votes, y, stop="printed").tolist() == ensemble.best_individual(votes, y).tolist() == best


def test_each_comparison_adds_what_its_rule_says():
    votes, y = ballots()
    right = np.where(votes == y, 1, -1)
    costs = {
        ensemble.reduce_error: lambda old, h: error(votes[[*old, h]], y),
        ensemble.complementarity: lambda old, h: -np.sum((right[old].sum(axis=0) <= 0) & (right[h] > 0)),
        ensemble.margin_distance: lambda old, h: np.linalg.norm(0.075 - right[[*old, h]].sum(axis=0) / len(votes)),
        ensemble.kappa: lambda old, h: cohen_kappa_score(votes[old].mean(axis=0) > 0.5, votes[h]),
    }
    for pruner, cost in costs.items():
        *old, last = pruner(votes, y, max_size=6, stop="never")
        assert cost(old, last) == pytest.approx(min(cost(old, h) for h in range(len(votes)) if h not in old))


def test_lvfd_keeps_the_diversity_of_the_class_with_fewer_members():
    votes, y = ballots(members=100)
    chosen = ensemble.lvfd(votes, y, seed=0)
    assert len(chosen) < 50
    assert ensemble.vote_diversity(votes[chosen][:, y]) == pytest.approx(ensemble.vote_diversity(votes[:, y]), abs=0.01)
