"""A scarce class is mapped down to the score that its labels support."""

import numpy as np
import pytest
from scipy.special import expit, logit

from egeria_al import Model, Project
from egeria_al.experiments.expert import Expert
from egeria_al.learning.calibration import cautious_probabilities, threshold_for_area, threshold_for_best_f1
from scenes import SHARED, needs_shared, read

SHARES = np.random.default_rng(0).uniform(0.02, 0.98, 4000)
RIVERSIDE = SHARED / "dates" / "riverside"


def test_many_labels_give_the_true_probabilities_and_few_give_lower_ones():
    true = expit(0.7 * logit(SHARES) - 0.4)
    cover = np.random.default_rng(1).random(len(true)) < true
    assert cautious_probabilities(SHARES, cover, SHARES) == pytest.approx(true, abs=0.04)
    assert cautious_probabilities(SHARES[:8], true[:8], np.array([0.35])) < expit(0.7 * logit(0.35) - 0.4) - 0.08


def test_a_class_that_is_easy_to_recognise_keeps_a_threshold_near_one_half():
    shares = np.concatenate([np.full(900, 0.97), np.linspace(0, 1, 100), np.full(9000, 0.02)])
    assert threshold_for_best_f1(shares, shares, np.ones(len(shares))) == pytest.approx(0.48, abs=0.02)


def test_a_class_that_is_hard_to_recognise_gets_a_lower_threshold():
    shares = np.random.default_rng(0).beta(1.2, 6, 20_000)
    assert threshold_for_best_f1(shares, shares, np.ones(len(shares))) == pytest.approx(0.3, abs=0.01)


def test_the_threshold_for_area_maps_as_many_tiles_as_the_covers_add_up_to():
    shares = SHARES[SHARES > 0.2]
    weight = np.where(shares > 0.5, 1.0, 3.0)
    threshold = threshold_for_area(shares, shares, weight)
    assert weight[shares >= threshold].sum() == pytest.approx(weight @ shares, abs=3)


@needs_shared
def test_single_trees_are_mapped_at_their_true_size_also_by_the_stored_model(tmp_path):
    image, mask = RIVERSIDE / "first" / "first.tif", read(RIVERSIDE / "masks" / "first.png")
    project = Project.create(tmp_path / "project", image, ["other", "tree"], 16, jobs=1)
    expert = Expert(project, {image: mask})
    expert.point_at_examples()
    expert.label_until(150)
    project.train().save(tmp_path / "trees.model")
    mapped = Model.load(tmp_path / "trees.model").classify(image).to_pixels()[mask != 255]
    assert 0.75 < np.sum(mapped == 1) / np.sum(mask == 1) < 1.3
