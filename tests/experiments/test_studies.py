import numpy as np
import pytest
from sklearn.datasets import make_classification

from egeria_al import EgeriaError
from egeria_al.experiments import datasets, simulate, studies
from egeria_al.experiments.demo import sample_folder
from egeria_al.experiments.protocols import error_curve
from scenes import SHARED, expecting, needs_shared


def csv_file(path, seed=0):
    rows, y = make_classification(90, 4, random_state=seed)
    path.write_text(
        "\n".join(["a,b,c,d,class", *(",".join([*map(str, row), "ny"[k]]) for row, k in zip(rows, y, strict=True))])
    )
    return path


def test_ties_are_half_an_error():
    assert error_curve(np.array([[0, 0], [1, 0], [1, 0]]), np.array([1, 0])).tolist() == [0.5, 0.25, 0]


def test_the_critical_difference_is_the_papers():
    errors = {name: list(np.arange(20) + rank) for rank, name in enumerate("abcde")}
    result = studies.friedman(errors)
    assert (round(result["critical_difference"], 3), list(result["mean_ranks"].values())) == (1.121, [1, 2, 3, 4, 5])
    assert result["p_value"] < 1e-9


def test_outcomes():
    baseline = [0.2, 0.3, 0.25, 0.22]
    assert [
        studies.outcome(e, baseline)
        for e in ([0.1, 0.21, 0.14, 0.12], [0.3, 0.2, 0.25, 0.23], baseline, [0.3, 0.4, 0.35, 0.32])
    ] == ["win", "tie", "tie", "loss"]


@expecting("like names or notes", "1 row without a class")
def test_text_columns_and_empty_cells(tmp_path):
    (tmp_path / "d.csv").write_text(
        "Sites\n\nid,size,hue,Class\n"
        + "".join(f"p{i},{i if i else ''},{'RrGB'[i % 4]},{'aA'[i % 2]}{i % 3 // 2}\n" for i in range(12))
        + "x,1,r,\n"
    )
    data = datasets.load(tmp_path / "d.csv")
    assert (data.X.shape, data.classes, np.isnan(data.X).sum()) == ((12, 4), ["a0", "a1"], 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,class\n1,x\n2,x\n3,x\n", "only one class"),
        ("a,b\n1,x\n2,y\n", "class column"),
        ("a,class\n1,x\n2,y\n#DIV/0!,y\n", "line 4, column 'a'"),
        ("a,class\n1,x\n2,x\n3,x\n9,Total\n", "'Total' has only 1"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(EgeriaError, match=cause):
        datasets.load(tmp_path / "d.csv")


def test_compare_on_files_and_a_project(tmp_path, egeria, project):
    arguments = ("compare", csv_file(tmp_path / "$one$.csv"), project.folder, "--runs", 2)
    result = egeria(*arguments, "--json", "--jobs", 1).json
    assert result == egeria(*arguments, "--json", "--jobs", 2).json
    assert len(result["drep"]["methods"]) == 7
    assert result["drep"]["sets"][0]["methods"]["drep"]["error"]["mean"] < 0.25
    assert list(result["lvfd"]["sets"][1]["committees"]) == ["egeria", "land", "water"]
    assert "critical difference" in egeria(*arguments, "--jobs", 1).out
    assert (tmp_path / "compare.png").read_bytes().startswith(b"\x89PNG")


def test_sizes(tmp_path, egeria):
    study = egeria("sizes", csv_file(tmp_path / "d.csv"), "--json", "-o", "s.svg", "--jobs", 1).json
    assert (study["folds"], len(study["sizes"]), study["sizes"][-1]["size"]) == (10, 18, 151)
    assert 0 < study["sizes"][-1]["diversity"]["mean"] < 0.5
    assert (tmp_path / "s.svg").exists()


def test_simulate_and_the_sample_is_not_solved_by_20_labels(tmp_path, egeria):
    sample = sample_folder()
    result = egeria(
        "simulate",
        sample / "june",
        "--masks",
        sample / "masks",
        "--classes",
        "water,land,egeria",
        "--labels",
        "20,120",
        "--trees",
        "25,2",
        "--runs",
        2,
        "--jobs",
        1,
        "--json",
        "-o",
        "f.png",
    ).json
    ours, random = (curve["class_f1"]["egeria"] for curve in result["curves"])
    assert ours[0] < 0.83 < ours[1]
    assert ours[1] > random[1]
    chosen, drawn = result["tree_curves"]
    assert (result["trees"], chosen["pruner"], drawn["pruner"], drawn["kept"]) == ([2, 25], "drep", "random", [2, 25])
    assert chosen["f1"][0]["mean"] < chosen["f1"][1]["mean"] == pytest.approx(result["curves"][0]["f1"][1]["mean"])
    assert (tmp_path / "f.png").exists()


@needs_shared
def test_drep_beats_the_best_individual_on_real_data():
    data = datasets.load(SHARED / "uci" / "ionosphere.csv.gz")
    methods = studies.compare([data], "drep", 5, 0, 1, lambda *_: None)["methods"]
    assert methods["drep"]["error"] < methods["best-individual"]["error"] - 0.02


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"strategies": "margin"}, "lists of names"), ({"mistakes": 10}, "from 0 to 1"), ({"plot": "f.foo"}, "unknown")],
)
def test_a_simulation_checks_its_arguments_first(options, cause):
    with pytest.raises(EgeriaError, match=cause):
        simulate("absent.tif", "masks", ["a", "b"], **options)
