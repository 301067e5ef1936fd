"""A programme that was stored in format 3 opens whole, and gives what it gave then."""

import json
import shutil
from dataclasses import asdict

import numpy as np
import pytest

from egeria_al import Project
from scenes import ROOT, read

STORED = ROOT / "tests" / "fixtures" / "format-3" / "programme"
EXPECTED = json.loads((STORED / "expected.json").read_text())
SAME_MAP = 0.9995  # processors with other vector units round a rare pixel the other way


@pytest.fixture
def project(tmp_path):
    with Project.open(shutil.copytree(STORED, tmp_path / "old")) as opened:
        yield opened


def fields(record, like):
    """Only those that were stored, since a later release may add more."""
    return {name: value for name, value in asdict(record).items() if name in like}


def test_labels_audits_and_edits_are_as_they_were_given(project):
    for label, row in zip(project.labels, EXPECTED["labels"], strict=True):
        assert {"image": label.tile.image.name, "window": list(label.tile.window)} | fields(label, row) == row
    for audit, row in zip(project.audits, EXPECTED["audits"], strict=True):
        assert fields(audit, row) == row
    for edit, row in zip(project.edits, EXPECTED["edits"], strict=True):
        assert fields(edit, row) == pytest.approx(row)


def test_the_surveys_keep_their_dates_their_alignment_and_their_maps(project, tmp_path):
    found = [[info.name, info.date, info.offset_metres and list(info.offset_metres)] for info in project.survey_info]
    assert found == EXPECTED["surveys"]
    assert found[1][2] == pytest.approx([-1.5, -1], abs=0.1)
    for survey in project.surveys:
        made = project.map(tmp_path / "new", survey)
        assert made.model == EXPECTED["model"]
        assert np.mean(read(made.map) == read(STORED / "maps" / made.map.name)) >= SAME_MAP


def test_sites_and_groups_keep_their_figures_and_verdicts(project):
    assert (project.zones.groups, project.steady_margins) == ({"treated": ["West"], "control": ["East"]}, (0.2, 0.02))
    change = project.change("june", "september")
    for name, classes in ({"whole": change.classes} | change.zones | change.groups).items():
        now, then = classes["egeria"], EXPECTED["change"][name]
        assert (now.answers, now.verdict) == (then["answers"], then["verdict"])
        assert asdict(now.audited_net) == pytest.approx(then["audited_net"], rel=1e-3)
    assert asdict(change.contrast("treated", "control")) == pytest.approx(EXPECTED["contrast"], rel=1e-3)
    assert sum(bed.is_confirmed for bed in change.beds()) == 1


def test_its_audit_goes_on_without_asking_anything_again(project):
    assert project.audit_change("june", "september", 100) == []
    assert len(project.audit_change("june", "september", 110)) == 10
