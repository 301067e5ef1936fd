from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

from egeria_al.ensemble import difference, pairwise_diversity, vote_diversity

ballots = arrays(
    int, st.tuples(st.integers(2, 9), st.integers(1, 20)), elements=st.sampled_from([-1, 1]), fill=st.nothing()
)


@given(ballots)
def test_pairwise_diversity_is_its_definition(votes):
    assert pairwise_diversity(votes) == pytest.approx(1 - np.mean([np.mean(a * b) for a, b in permutations(votes, 2)]))


@given(ballots)
def test_proposition_1(votes):
    n, old, new = len(votes) - 1, votes[:-1], votes[-1]
    expected = 2 / (n + 1) + (n - 1) / (n + 1) * pairwise_diversity(old) - 2 / (n + 1) * difference(new, old)
    assert pairwise_diversity(votes) == pytest.approx(expected)


@given(ballots)
def test_lemma_1(votes):
    n, m = votes.shape
    bound = m * np.sqrt(max(1 / n + (1 - 1 / n) * (1 - pairwise_diversity(votes)), 0))
    assert abs(votes.mean(axis=0)).sum() <= bound + 1e-6


def test_vote_diversity_counts_dissent():
    assert vote_diversity([["a", "a"], ["a", "b"], ["a", "b"], ["a", "c"]]) == 0.25


def test_more_than_two_kinds_of_vote_are_refused():
    with pytest.raises(ValueError, match="one class"):
        pairwise_diversity([[0, 1], [2, 1]])
