import io
import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from egeria_al import EgeriaError, Model, Project
from egeria_al.core import limits
from egeria_al.imagery.identity import header_hash
from egeria_al.model.artifact import VERSION
from scenes import ROOT, expecting, layout, scene, write


def entries(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(path, contents):
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in contents.items():
            archive.writestr(name, data)
    return path


def as_npy(array):
    data = io.BytesIO()
    np.save(data, array)
    return data.getvalue()


def test_a_model_that_is_packed_again_undamaged_maps(tmp_path, model_file, model, image):
    """Without this, the tests of damage would pass if packing alone spoilt a model."""
    packed(tmp_path / "again", entries(model_file))
    assert np.array_equal(Model.load(tmp_path / "again").classify(image).to_pixels(), model.classify(image).to_pixels())


def maps_or_refuses(path, image):
    try:
        model = Model.load(path)
        codes = model.classify(image).to_pixels()
    except EgeriaError:
        return
    assert set(np.unique(codes)) <= {*range(len(model.classes)), 255}


def test_a_saved_model_is_the_same_model(tmp_path, project, image):
    trained = project.train()
    trained.save(tmp_path / "no-suffix")
    loaded = Model.load(tmp_path / "no-suffix")
    assert (loaded.id, loaded.classes, project.train().id) == (trained.id, ["water", "land", "egeria"], trained.id)
    assert np.array_equal(loaded.classify(image).to_pixels(), trained.classify(image).to_pixels())
    recipe = json.loads(entries(tmp_path / "no-suffix")["model.json"])["expected"]["recipe"]
    assert (recipe["name"], recipe["version"]) == ("context", 1)


@pytest.mark.parametrize(("kind", "columns"), [("wide", 92), ("near", 46)])
def test_scores_are_the_vote_blended_with_the_linear_model(model, kind, columns):
    scorer = getattr(model.surveys[0].scorer, kind)
    features = np.random.default_rng(0).normal(0, 0.1, (columns, 2500)).astype(np.float32)
    linear = np.exp(scorer.slopes.astype(float) @ features + scorer.offsets[:, None])
    expected = (0.7 * scorer.forest.predict_proba(features.T).T + 0.3 * linear / linear.sum(axis=0)) * scorer.balance[
        :, None
    ]
    assert scorer(features) == pytest.approx(expected / expected.sum(axis=0), abs=1e-4)


def test_foreign_newer_and_huge_files_are_named(tmp_path, model_file, monkeypatch):
    contents = entries(model_file)
    (tmp_path / "pickle").write_bytes(pickle.dumps({"a": 1}))
    newer = contents | {"model.json": json.dumps(json.loads(contents["model.json"]) | {"version": VERSION + 1})}
    for path, cause in {
        tmp_path / "absent": "no such model",
        tmp_path / "pickle": "not an egeria model",
        packed(tmp_path / "objects", contents | {"0/left.npy": as_npy(np.array([{}]))}): "damaged",
        packed(tmp_path / "newer", newer): "newer egeria-al",
    }.items():
        with pytest.raises(EgeriaError, match=f"{path.name}: .*{cause}"):
            Model.load(path)
    monkeypatch.setattr(limits, "MODEL_BYTES", 1000)
    with pytest.raises(EgeriaError, match="bytes unpacked"):
        Model.load(model_file)


@settings(max_examples=150)
@given(st.data())
def test_damaged_bytes(tmp_path, model_file, image, data):
    damaged = bytearray(model_file.read_bytes())
    for _ in range(data.draw(st.integers(1, 3))):
        damaged[data.draw(st.integers(-1200, 2000))] = data.draw(st.integers(0, 255))
    (tmp_path / "model").write_bytes(damaged[: data.draw(st.sampled_from([None] * 8 + [100, -30]))])
    maps_or_refuses(tmp_path / "model", image)


@settings(max_examples=300)
@given(st.data())
def test_damaged_arrays(tmp_path, model_file, image, data):
    contents = entries(model_file)
    name = data.draw(st.sampled_from(sorted(set(contents) - {"model.json"})))
    array = np.load(io.BytesIO(contents[name]))
    with np.errstate(all="ignore"):
        array.flat[data.draw(st.integers(0, array.size - 1))] = np.array(
            data.draw(st.sampled_from([-2, -1, 0, 3, 255, 2**31 - 1, np.nan]))
        ).astype(array.dtype)
    change = data.draw(
        st.sampled_from(
            [
                np.array,
                np.array,
                np.ravel,
                np.float64,
                lambda a: a[:-1],
                lambda a: a[:0],
                lambda a: a.flat[0],
                lambda a: a[None],
            ]
        )
    )
    maps_or_refuses(packed(tmp_path / "model", contents | {name: as_npy(change(array))}), image)


@settings(max_examples=400)
@given(st.data())
@expecting("holds no surveyed pixel", "is read as white", "it is read at the model")
def test_damaged_document(tmp_path, model_file, image, data):
    contents = entries(model_file)
    holder = document = json.loads(contents["model.json"])
    while True:
        key = data.draw(st.sampled_from(sorted(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and data.draw(st.integers(0, 4))):
            break
        holder = holder[key]
    holder[key] = data.draw(
        st.sampled_from([None, -1, 0, 2.5, 1e300, 10**30, "", "x", [], {}, [[1]], True, float("nan")])
    )
    maps_or_refuses(packed(tmp_path / "model", contents | {"model.json": json.dumps(document)}), image)


@pytest.mark.parametrize(
    ("constant", "value"),
    [
        ("linear_share", 0.9),
        ("near_share", 0.9),
        ("support", [0, 0.01]),
        ("detail", 0.1),
        ("stands_out", 0.0),
        ("emphasis", 30.0),
    ],
)
def test_the_constants_that_shape_a_map_are_in_the_file(tmp_path, constant, value):
    folder = ROOT / "tests" / "fixtures" / "format-1" / "two-surveys"
    Project.open(shutil.copytree(folder, tmp_path / "p")).train().save(tmp_path / "usual")
    contents = entries(tmp_path / "usual")
    document = json.loads(contents["model.json"])
    for part in (document["constants"], *document["surveys"]):
        if constant in part:
            part[constant] = value
    usual = Model.load(tmp_path / "usual")
    other = Model.load(packed(tmp_path / "other", contents | {"model.json": json.dumps(document)}))
    assert other.id != usual.id
    assert not np.array_equal(other.classify(folder / "june-a.tif"), usual.classify(folder / "june-a.tif"))


@expecting("unlike anything labelled")
def test_two_flights_that_begin_alike_keep_their_own_options(tmp_path, project):
    collared = np.full((3, 800, 144), 255, np.uint8)
    collared[:, -96:] = scene(seed=1)
    plain, swapped = write(tmp_path / "plain.tif", collared), write(tmp_path / "swapped.tif", collared[::-1])
    assert header_hash(plain) == header_hash(swapped)
    project.add(swapped, "later", bands="blue,green,red")
    model = project.train()
    for image in (plain, swapped):
        assert np.mean(model.classify(image).to_pixels()[-96:] == layout()) > 0.9
