from contextlib import closing

import numpy as np
import pytest

from egeria_al import EgeriaError, Window
from egeria_al.learning import learner as live_map
from egeria_al.learning.learner import ThreadedLearner
from egeria_al.learning.learner_process import BackgroundLearner
from egeria_al.learning.pool import Pool
from scenes import layout, read

WHOLE = Window(0, 0, 144, 96)


@pytest.mark.parametrize("kind", [ThreadedLearner, BackgroundLearner])
def test_the_screen_shows_the_map_that_classify_and_an_audit_get(project, image, kind):
    with closing(kind(project.folder)) as learner:
        assert learner.paint(1, WHOLE, 144, 96).result() is None
        first = learner.suggest("survey-1", "disagreement", []).result().places[0]
        assert len(learner.like("survey-1", first).result().places) == 10
        assert len(learner.doubtful("survey-1", 3).result().places) == 3
        assert learner.retrain_if_due(project.find_survey()).result().labels == project.status().labels
        shown = learner.paint(1, WHOLE, 144, 96).result()
    assert np.array_equal(shown, project.train().classify(image))
    project.audit(20)
    (audited,) = (path for path in project.folder.glob("cache/maps/*/*.tif") if "confidence" not in path.name)
    assert np.array_equal(shown, read(audited))


def test_from_afar_each_tile_has_its_class(project, monkeypatch):
    monkeypatch.setattr(live_map, "MOST_TILES", 60)
    with closing(ThreadedLearner(project.folder)) as learner:
        learner.suggest("survey-1", "disagreement", []).result()
        assert np.array_equal(learner.paint(1, WHOLE, 36, 24).result(), layout(24, 36))


def test_a_guess_is_the_same_from_the_pool_as_from_the_image(project, monkeypatch):
    with closing(ThreadedLearner(project.folder)) as learner:
        place = learner.suggest("survey-1", "disagreement", []).result().places[0]
        pooled = learner.doubtful("survey-1", 12).result().guesses
        monkeypatch.setattr(Pool, "rows_of", lambda pool, keys: np.full(len(keys), -1))
        assert learner.doubtful("survey-1", 12).result().guesses == pooled
    assert (len(pooled), place in pooled) == (12, False)


def test_a_traceback_reaches_the_projects_log(project):
    with closing(BackgroundLearner(project.folder)) as learner:
        with pytest.raises(EgeriaError, match=r"KeyError \(see learner.log\)"):
            learner.like("survey-1", (99, WHOLE)).result()
        assert learner.suggest("survey-1", "disagreement", []).result().places
    log = (project.folder / "learner.log").read_text()
    assert ("Traceback" in log, "KeyError: 99" in log) == (True, True)
