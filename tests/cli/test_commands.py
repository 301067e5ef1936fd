import csv
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import typer
from PIL import Image

from egeria_al.cli import app
from scenes import UTM_SCALE, read, scene, write


def commands(group=None, path=()):
    group = group or typer.main.get_command(app)
    yield path
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_help_has_an_example(egeria, path):
    assert f"  egeria {' '.join(path)}".rstrip() in egeria(*path, "--help").out.partition("Example:")[2]


def test_help_loads_nothing_heavy():
    code = "import sys, egeria_al.cli; sys.exit(bool({'sklearn', 'numba', 'rasterio', 'textual'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_survey_from_start_to_finish(tmp_path, image, egeria, monkeypatch):
    started = egeria(
        "init", "delta", image.parent, "--classes", "water, land,egeria", "--survey", "june", "--tile-size", "8m"
    )
    assert all(fact in started.out for fact in ("red,green,blue", "0.5 m", "100.0%", "16 pixels"))
    assert started.err.endswith("Next: egeria label --project delta\n")
    monkeypatch.chdir(tmp_path / "delta" / "cache")
    for x, name in ((20, "water"), (70, "land"), (120, "egeria")):
        egeria("labels", "add", name, "--pixel", f"{x},40")
    assert egeria("status", "--json").json["labels"] == {"water": 1, "land": 1, "egeria": 1}
    assert "Next: egeria map" in egeria("train", "--pruner", "lvfd").err
    result = egeria("classify", image, "-o", tmp_path / "maps", "--json", "--summary", "--overlay").json
    (mapped,) = result["images"]
    assert {key: mapped[key] for key in ("map", "width", "height", "bands", "valid_pixels")} == {
        "map": str(tmp_path / "maps" / "a.tif"),
        "width": 144,
        "height": 96,
        "bands": 3,
        "valid_pixels": 13824,
    }
    pixels = int((read(mapped["map"]) == 2).sum())
    assert mapped["classes"]["egeria"] == {"pixels": pixels, "hectares": pytest.approx(pixels * 0.25e-4 * UTM_SCALE)}
    rows = list(csv.DictReader((tmp_path / "maps" / "summary.csv").read_text("utf-8-sig").splitlines()))
    assert (rows[2]["pixels"], rows[2]["model"]) == (str(pixels), result["model"])
    assert Image.open(tmp_path / "maps" / "a-overlay.png").info["EGERIA_MODEL"] == result["model"]


def test_refusals_leave_the_project_unchanged(tmp_path, image, egeria, model_file):
    egeria("init", "p", image, "--classes", "a,b")
    egeria("labels", "add", "a", "--pixel", "1,1", "--project", "p")
    (tmp_path / "bad.tif").write_text("no image")
    good, grey = write(tmp_path / "good.tif", scene(seed=1)), write(tmp_path / "grey.tif", scene()[:1])
    before = {path: path.read_bytes() for path in (tmp_path / "p").rglob("*") if path.is_file()}
    for arguments, words in [
        (("add", good, "absent.tif"), "absent.tif: no such file"),
        (("add", good, "bad.tif"), "bad.tif: not a readable image"),
        (("labels", "add", "c", "--pixel", "1,1"), "no class 'c'"),
        (("train", "--trees", 8), "two classes, and only a has any"),
        (("classify", grey, "--model", model_file, "-o", "out"), "has 1 band (grey), but the model expects 3 bands"),
        (("label",), "needs a terminal"),
        (("audit",), "--export"),
        (("change",), "two surveys"),
        (("report", "--survey", "x"), "no survey 'x'"),
    ]:
        said = egeria(*arguments, "--project", "p", status=1).err
        assert (words in said, said.count("\n")) == (True, 1), said
    assert "is a project already" in egeria("init", "p", good, "--classes", "a,b", status=1).err
    assert before == {path: path.read_bytes() for path in (tmp_path / "p").rglob("*") if path.is_file()}
    egeria("classify", good, "--jobs", 0, status=2)


def test_finished_maps_are_kept_and_nothing_else_is_overwritten(tmp_path, image, egeria, model_file):
    arguments = (
        "classify",
        image,
        "absent.tif",
        "--model",
        model_file,
        "-o",
        "out",
        "--confidence",
        "--summary",
        "--json",
    )
    first, written = egeria(*arguments, status=1).json, (tmp_path / "out" / "a.tif").stat().st_mtime_ns
    assert ([entry["image"] for entry in first["failed"]], len(first["images"])) == (["absent.tif"], 1)
    assert egeria(*arguments, status=1).json == first
    write(image, scene()[:, :, ::-1])
    assert "--overwrite" in egeria(*arguments, status=1).err
    assert (tmp_path / "out" / "a.tif").stat().st_mtime_ns == written
    egeria(*arguments, "--overwrite", status=1)
    assert read(tmp_path / "out" / "a.tif")[0, 0] == 2
    (tmp_path / "out" / "a-overlay.png").write_text("mine")
    assert "--overwrite" in egeria(*arguments, "--overlay", status=1).err
    assert (
        "is an input"
        in egeria("classify", image, "--model", model_file, "-o", image.parent, "--overwrite", status=1).err
    )


def heed_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # background jobs are born ignoring it


@pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")
def test_ctrl_c_and_kill_9_then_the_same_command(tmp_path, image, model, model_file):
    large = write(tmp_path / "large.tif", np.tile(scene(), (1, 45, 85)), tiled=True)
    command, out = (
        [
            sys.executable,
            "-m",
            "egeria_al",
            "classify",
            image,
            large,
            "--model",
            model_file,
            "-o",
            tmp_path / "out",
            "--jobs",
            "1",
        ],
        tmp_path / "out",
    )
    for number, pattern, status in ((signal.SIGINT, ".*/*/*.tiles", 130), (signal.SIGKILL, ".*/*/[0-9]*.npz", -9)):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c)
        while process.poll() is None and not list(out.glob(pattern)):
            time.sleep(0.005)
        process.send_signal(number)
        assert (b"Traceback" in process.communicate()[1], process.returncode) == (False, status)
        assert [path.name for path in out.glob("[!.]*.tif")] == ["a.tif"]
    subprocess.run(command, check=True)
    assert np.array_equal(read(out / "large.tif"), model.classify(large).to_pixels())
    assert [path.name for path in out.glob(".*")] == [".egeria-sources"]


def test_the_demo(tmp_path, egeria):
    result = egeria("demo")
    assert "egeria label --project egeria-demo" in result.err
    assert "simulated expert" in (tmp_path / "egeria-demo" / "report.html").read_text("utf-8")
    assert Image.open(tmp_path / "egeria-demo" / "image-and-map.png").width > 2000
    assert "not the map's accuracy" in egeria("status", "--project", "egeria-demo").out
    assert "not empty" in egeria("demo", "egeria-demo", status=1).err


def test_a_tile_size_that_hides_a_class_can_be_taken_back(image, egeria):
    egeria("init", ".", image, "--classes", "a,b")
    for name, pixel in (("b", "40,8"), ("a", "8,8")):
        egeria("labels", "add", name, "--pixel", pixel)
    egeria("set", "--tile-size", 48)
    assert "smaller size with `egeria set --tile-size`" in egeria("train", status=1).err
    egeria("set", "--tile-size", 16)
    assert egeria("train", "--json").json["labels"] == {"a": 1, "b": 1}
