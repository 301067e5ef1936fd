from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

from egeria_al import CompactEnsembleClassifier


def fitted(rows, y, member=None):
    return CompactEnsembleClassifier(member, n_estimators=5, pruner=None, random_state=0).fit(rows, y)


@given(
    st.integers(0, 1000),
    st.sampled_from([DecisionTreeClassifier(), ExtraTreeClassifier()]),
    st.sampled_from([0, 0.2]),
    st.sampled_from([1, 300, 4500]),
)
def test_the_kernel_equals_scikit_learn(seed, member, missing, count):
    rng = np.random.default_rng(seed)
    rows = np.where(rng.random((120, 4)) < missing, np.nan, rng.normal(size=(120, 4))).astype(np.float32)
    ensemble = fitted(rows, rng.integers(3, size=120), member)
    # Values on and beside the thresholds are where float32 and float64 could part ways.
    edges = np.concatenate([tree.tree_.threshold for tree in ensemble.estimators_]).astype(np.float32)
    edges = edges[np.isfinite(edges)]
    values = np.concatenate(
        [edges, np.nextafter(edges, np.float32(9)), np.nextafter(edges, np.float32(-9)), rows.ravel()]
    )
    asked = rng.choice(values, (count, 4))
    expected = np.array([tree.predict(asked) for tree in ensemble.estimators_])
    assert np.array_equal(ensemble.to_forest().votes(asked), expected)
    assert np.array_equal(ensemble.votes(asked), expected)
    assert np.allclose(ensemble.to_forest().predict_proba(asked), ensemble.predict_proba(asked))


@pytest.mark.parametrize(
    ("field", "value"), [("left", 0), ("right", 10**6), ("feature", 2), ("feature", -5), ("vote", 2), ("starts", 1)]
)
def test_arrays_that_would_lead_the_kernel_astray_are_refused(field, value):
    forest = fitted(np.eye(2), [0, 1]).to_forest()
    damaged = getattr(forest, field).copy()
    damaged[0] = value
    with pytest.raises(ValueError, match="tree"):
        replace(forest, **{field: damaged})


def test_rows_of_another_width_are_refused():
    with pytest.raises(ValueError, match="2 features"):
        fitted(np.eye(2), [0, 1]).to_forest().votes(np.zeros((3, 1)))
