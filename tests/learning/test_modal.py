import numpy as np
import pytest
from modAL.disagreement import vote_entropy_sampling
from modAL.models import Committee
from modAL.uncertainty import margin_sampling
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from egeria_al import ActiveLearner, CompactEnsembleClassifier, EgeriaError, committee_disagreement_sampling

X, CODES = load_iris(return_X_y=True)
Y = np.array(["setosa", "versicolor", "virginica"])[CODES]


@pytest.mark.parametrize("strategy", [committee_disagreement_sampling, margin_sampling, vote_entropy_sampling])
@pytest.mark.parametrize("quick", [False, True])
def test_teaching_a_modal_learner(strategy, quick):
    learner = ActiveLearner(CompactEnsembleClassifier(n_estimators=40, random_state=0), strategy, X[::50], Y[::50])
    for _ in range(5):
        rows, instances = learner.query(X, n_instances=5)
        learner.teach(instances, Y[rows], quick=quick)
    assert len(learner.y_training) == 28
    assert learner.score(X, Y) > 0.88


def test_our_strategy_before_any_label_and_in_a_pipeline():
    learner = ActiveLearner(
        make_pipeline(StandardScaler(), CompactEnsembleClassifier(n_estimators=20)), committee_disagreement_sampling
    )
    assert len(set(learner.query(X, n_instances=4)[0])) == 4
    assert len(set(learner.fit(X[::5], Y[::5]).query(X, n_instances=4)[0])) == 4


@pytest.mark.parametrize(
    "strategy",
    [
        "entropy_sampling",
        "vote_entropy_sampling",
        "max_disagreement_sampling",
        "consensus_entropy_sampling",
        "uncertainty_batch_sampling",
        "expected_error_reduction",
        "modAL.uncertainty:uncertainty_sampling",
        margin_sampling,
    ],
)
def test_any_modal_strategy_drives_a_project(project, strategy):
    tiles = project.query(4, strategy=strategy)
    assert len(set(tiles) - {label.tile for label in project.labels}) == 4


def test_a_callable_decides(project):
    bluest = project.train().feature_names.index("red_blue")
    tiles = project.query(5, strategy=lambda learner, rows, n_instances: np.argsort(rows[:, bluest])[:n_instances])
    assert max(tile.window.col_off for tile in tiles) < 48


def test_unknown_strategies(project):
    with pytest.raises(EgeriaError, match="no strategy 'best'"):
        project.query(strategy="best")
    with pytest.raises(EgeriaError, match="cannot be stored"):
        project.configure(strategy="os:getcwd")


def scaled_ensemble():
    """On rows far from zero, so that skipping the scaler cannot go unnoticed."""
    ensemble = CompactEnsembleClassifier(n_estimators=20, random_state=0)
    return make_pipeline(StandardScaler(), ensemble).fit(X[::5] + 100, Y[::5])


def test_a_pipeline_that_was_fitted_elsewhere_keeps_its_transformers():
    pipeline = scaled_ensemble()
    learner = ActiveLearner(pipeline, committee_disagreement_sampling)
    rows, doubt = committee_disagreement_sampling(learner, X + 100, 4, random_state=0)
    second, best = np.sort(pipeline.predict_proba(X[rows] + 100))[:, -2:].T
    assert doubt == pytest.approx(1 - best + second)
    assert doubt.min() > 0


def test_a_pipeline_serves_as_a_committee_and_refits_quickly():
    learner = ActiveLearner(scaled_ensemble(), vote_entropy_sampling)
    assert np.mean(learner.vote(X + 100) == Y[:, None]) > 0.85
    learner.teach(X[::3] + 100, Y[::3], quick=True)
    assert learner.score(X + 100, Y) > 0.9
    assert len(learner.query(X + 100, n_instances=3)[0]) == 3


def test_quick_teaching_is_partial_fit():
    learner = ActiveLearner(CompactEnsembleClassifier(random_state=0), margin_sampling, X[::10], Y[::10])
    learner.teach(X[1::10], Y[1::10], quick=True)
    direct = CompactEnsembleClassifier(random_state=0).fit(X[::10], Y[::10]).partial_fit(X[1::10], Y[1::10])
    assert np.array_equal(learner.predict_proba(X), direct.predict_proba(X))
    assert learner.vote(X).shape == (len(X), len(learner))


def test_modal_still_has_the_private_methods_that_are_called_or_mended():
    members = [ActiveLearner(CompactEnsembleClassifier(n_estimators=5), X_training=X[::50], y_training=Y[::50])]
    assert members[0]._is_up_to_date  # the constructor went through _fit_to_known
    Committee(members).teach(X[1::50], Y[1::50])  # _add_training_data
    assert len(members[0].y_training) == 6
    members[0].teach(X[:100], Y[:100], only_new=True)  # _fit_on_new
    assert members[0].classes_.tolist() == ["setosa", "versicolor"]
