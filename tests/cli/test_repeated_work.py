"""On an unchanged project, the everyday commands train, compile and paint nothing."""

import subprocess
import sys

import numpy as np
from hypothesis import given, strategies as st

from egeria_al.mapping.geotiff import halved
from egeria_al.mapping.summary import _count_in_squares
from egeria_al.store.results import Results
from scenes import expecting
from seasons import programme

PROBE = """
import sys
from egeria_al.cli import app

def run(*words):
    app([*words, "--project", "p"], standalone_mode=False)

run("status")
run("images", "list")
assert not (loaded := {"scipy", "egeria_al.model.artifact"} & set(sys.modules)), loaded
run("change", "--overwrite")
run("report", "--overwrite")
assert not (loaded := {"sklearn", "numba", "pandas"} & set(sys.modules)), loaded
"""


@expecting("unlike anything labelled")
def test_the_second_time_loads_no_learner_and_no_compiler(tmp_path, egeria):
    programme(tmp_path, places=80).close()
    for words in (["change"], ["report"], ["status"]):
        egeria(*words, "--project", "p")
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_stored_result_is_computed_again_for_other_inputs_or_after_damage(tmp_path):
    results = Results(tmp_path, is_read_only=False)
    assert [
        results.get("area", inputs, lambda value=value: value) for inputs, value in ((1, 10), (1, 11), (2, 12))
    ] == [
        10,
        10,
        12,
    ]
    (file,) = tmp_path.iterdir()
    file.write_text(file.read_text().replace(": 10", ": 19"))
    assert Results(tmp_path, is_read_only=True).get("area", 1, lambda: 13) == 13
    assert ": 19" in file.read_text()


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([4, 16]))
def test_counting_and_halving_equal_their_plain_forms(height, width, side):
    values = np.random.default_rng(height).choice(np.array([0, 0, 0, 3, 255], np.uint8), (height, width))
    squares = [values[y : y + side, x : x + side] for y in range(0, height, side) for x in range(0, width, side)]
    np.testing.assert_array_equal(
        _count_in_squares(values, side), [np.bincount(square.ravel(), minlength=256) for square in squares]
    )
    np.testing.assert_array_equal(halved(values), values[::2, ::2])
