"""Wide context counts only where a label supports it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from egeria_al import Project
from egeria_al.experiments.expert import Expert
from egeria_al.model.scorer import Examples, GatedScorer
from scenes import CLASSES, paint, write

WATER, LAND, WEED = range(3)


@given(st.integers(0, 1000), st.integers(1, 100), st.integers(0, 50))
def test_the_kernel_equals_the_plain_formula(seed, columns, count):
    rng = np.random.default_rng(seed)
    classes = np.sort(np.append([0, 1, 2], rng.integers(3, size=20))).astype(np.uint8)
    rows, scale = rng.normal(size=(23, columns)).astype(np.float32), rng.uniform(1, 5, columns).astype(np.float32)
    tiles, asked = rng.normal(size=(count, columns)).astype(np.float32), rng.integers(3, size=count)
    plain = [
        (((rows[classes == code] - tile) * scale) ** 2).mean(axis=1).min()
        for tile, code in zip(tiles, asked, strict=True)
    ]
    assert Examples(rows, classes, scale).distances(tiles.T, asked) == pytest.approx(plain, rel=1e-4, abs=1e-6)


def test_a_bed_is_found_far_from_any_labelled_weed(tmp_path):
    def photograph(classes, seed):
        """The weed is faint, so that its place along the shore says as much as its colour."""
        water = paint(np.where(classes == WEED, WATER, classes), seed)
        return (0.96 * water + 0.04 * paint(classes, seed)).astype(np.uint8)

    before = np.tile(np.repeat([LAND, WEED, WATER], [192, 256, 832]).astype(np.uint8), (512, 1))
    after = before.copy()
    bed = np.s_[208:272, 1008:1072]
    after[bed] = WEED
    june = write(tmp_path / "june.tif", photograph(before, 0))
    project = Project.create(tmp_path / "project", june, CLASSES, jobs=1)
    expert = Expert(project, {june: before})
    expert.point_at_examples()
    expert.label_until(60)
    model = project.train()
    (survey,) = model.surveys
    ungated = replace(model, surveys=(replace(survey, scorer=GatedScorer(survey.scorer.wide)),))
    later = write(tmp_path / "later.tif", photograph(after, 1))
    found, found_ungated = (np.mean(each.classify(later).to_pixels()[bed] == WEED) for each in (model, ungated))
    assert found > 0.55
    assert found_ungated < found - 0.1
    assert np.mean(model.classify(later).to_pixels()[after == WATER] == WEED) < 0.005
