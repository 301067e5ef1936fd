import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
import shapely
from scipy import ndimage

from egeria_al import EgeriaError
from egeria_al.core.parallel import Workers, no_progress, start_workers
from egeria_al.features import cache
from egeria_al.imagery.options import ReadOptions
from egeria_al.mapping import patches
from egeria_al.model.request import ImageRequest, Outputs
from egeria_al.model.scorer import GatedScorer
from scenes import CLASSES, UTM, UTM_SCALE, expecting, lonlat, paint, read, write


@pytest.fixture(scope="module")
def pixels():
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(3, 700, 1100)), (0, 12, 12)).argmax(axis=0)
    return paint(blobs) * (np.add.outer(np.arange(700), np.arange(1100)) > 400)


@pytest.fixture
def large(tmp_path, pixels, model, monkeypatch):
    """A request that goes the way of a huge mosaic."""
    monkeypatch.setattr("egeria_al.imagery.image.SMALL_PIXELS", 0)
    return ImageRequest(model, write(tmp_path / "a.tif", pixels, tiled=True), ReadOptions(), block=256)


def run(request, path, workers=None, progress=no_progress):
    return request.write(request.tiling(), Outputs(path, path.with_suffix(".sure.tif")), workers or Workers(), progress)


@pytest.mark.parametrize("metres", [0.5, 0.37])
@expecting("it is read at the model")
def test_the_map_is_the_same_for_any_block_job_count_and_layout(tmp_path, large, pixels, model, metres):
    grid = UTM["transform"] * rasterio.Affine.scale(metres / 0.5)
    tiled, striped = (write(tmp_path / f"{tiled}.tif", pixels, tiled=tiled, transform=grid) for tiled in (True, False))
    expected, summaries, confidences = model.classify(tiled).to_pixels(), [], []
    assert set(np.unique(expected)) == {0, 1, 2, 255}
    for image, block, jobs in ((tiled, 256, 2), (tiled, 4096, 1), (striped, 256, 1), (striped, 512, 3)):
        with start_workers(jobs) as workers:
            summaries.append(run(replace(large, image=image, block=block), tmp_path / "map.tif", workers))
        assert np.array_equal(read(tmp_path / "map.tif"), expected)
        confidences.append(read(tmp_path / "map.sure.tif").tobytes())
    assert len(set(confidences)) == 1
    assert all(summary == summaries[0] for summary in summaries)
    assert np.array_equal(model.classify(tiled).to_pixels((301, 203, 50, 9)), expected[203:212, 301:351])


@pytest.mark.parametrize("block", [256, 4096])
def test_the_geotiff_is_what_a_gis_expects(tmp_path, large, model, block):
    run(replace(large, block=block), tmp_path / "map.tif")
    with rasterio.open(tmp_path / "map.tif") as out:
        assert (out.crs, out.transform, out.nodata, out.overviews(1)) == (UTM["crs"], UTM["transform"], 255, [2, 4, 8])
        assert (out.profile["tiled"], out.profile["compress"], out.colormap(1)[2][:3]) == (
            True,
            "deflate",
            (213, 94, 0),
        )
        assert (out.tags()["CLASS_2"], out.tags()["EGERIA_MODEL"]) == ("egeria", model.id)
    for level in range(3):
        with rasterio.open(tmp_path / "map.tif", overview_level=level) as overview:
            assert np.array_equal(overview.read(1), read(tmp_path / "map.tif")[:: 2 << level, :: 2 << level])
    assert [name.text for name in ElementTree.parse(tmp_path / "map.tif.aux.xml").iter("Category")] == CLASSES


def stop_after(calls):
    seen = []

    def progress(amount):
        seen.append(amount)
        if len(seen) > calls:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize(("calls", "left"), [(6, 9 + 15), (22, 9)])
def test_a_stopped_run_keeps_its_parts_and_ends_with_the_same_map(tmp_path, large, model, calls, left):
    with pytest.raises(KeyboardInterrupt):
        run(large, tmp_path / "out" / "map.tif", progress=stop_after(calls))
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".map.tif.unfinished"]
    damaged = next(tmp_path.glob("out/.map*/*/*.tiles"))
    damaged.write_bytes(damaged.read_bytes()[:-9] + bytes(9))
    steps = []
    run(large, tmp_path / "out" / "map.tif", progress=steps.append)
    assert (len(steps) - 2, sum(steps)) == (left + 1, pytest.approx(700 * 1100))
    assert np.array_equal(read(tmp_path / "out" / "map.tif"), model.classify(large.image).to_pixels())
    assert not (tmp_path / "out" / ".map.tif.unfinished").exists()


def test_a_run_that_was_stopped_without_patches_can_go_on_with_them(tmp_path, large):
    with pytest.raises(KeyboardInterrupt):
        run(large, tmp_path / "map.tif", progress=stop_after(22))
    outputs = Outputs(tmp_path / "map.tif", patches=tmp_path / "beds.gpkg", patch_options=patches.PatchOptions((2,)))
    large.write(large.tiling(), outputs, Workers(), no_progress)
    (pixels,) = pyogrio.raw.read(outputs.patches, columns=["pixels"])[3]
    assert pixels.sum() == (read(outputs.classes) == 2).sum() > 0


def test_a_changed_image_or_model_is_noticed_on_resuming(tmp_path, large, pixels, model):
    (survey,) = model.surveys
    reversed_classes = GatedScorer(replace(survey.scorer.wide, codes=survey.scorer.codes[::-1].copy()))
    other = replace(large, model=replace(model, surveys=(replace(survey, scorer=reversed_classes),)))
    for stopped, changed in ((other, pixels), (large, pixels[:, ::-1])):
        with pytest.raises(KeyboardInterrupt):
            run(stopped, tmp_path / "map.tif", progress=stop_after(22))
        if changed is not pixels:
            write(large.image, changed, tiled=True)
        run(large, tmp_path / "map.tif")
        assert np.array_equal(read(tmp_path / "map.tif"), model.classify(large.image).to_pixels())


def test_a_full_disk_leaves_no_map(tmp_path, large, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("egeria_al.mapping.geotiff._write", full)
    with pytest.raises(EgeriaError, match="No space left"):
        run(large, tmp_path / "out" / "map.tif")
    assert [path.name for path in tmp_path.glob("out/*.tif")] == []
    monkeypatch.undo()
    monkeypatch.setattr("egeria_al.imagery.image.SMALL_PIXELS", 0)
    monkeypatch.setattr(cache, "compute_features", None)
    assert run(large, tmp_path / "out" / "map.tif").valid_pixels > 0


@pytest.mark.parametrize("most_corners", [10**9, 50])
def test_patches_are_joined_across_blocks(tmp_path, large, egeria, model_file, monkeypatch, most_corners):
    monkeypatch.setattr("egeria_al.mapping.job.RUN_BLOCK", 256)
    monkeypatch.setattr(patches, "BATCH_CORNERS", 2000)
    monkeypatch.setattr(patches, "MOST_CORNERS", most_corners)
    egeria(
        "classify",
        large.image,
        "--model",
        model_file,
        "-o",
        "out",
        "--patches",
        "gpkg",
        "--min-patch",
        30,
        "--confidence",
    )
    meta, _, outlines, columns = pyogrio.raw.read(tmp_path / "out" / "a-patches.gpkg")
    fields, outlines = dict(zip(meta["fields"], columns, strict=True)), shapely.from_wkb(outlines)
    codes, confidence, expected = read(tmp_path / "out" / "a.tif"), read(tmp_path / "out" / "a-confidence.tif"), []
    for code, name in enumerate(CLASSES):
        numbers, count = ndimage.label(codes == code)
        sizes, sure = np.bincount(numbers.ravel())[1:], ndimage.mean(confidence, numbers, range(1, count + 1))
        expected += [
            (name, size, round(float(mean) / 100, 3)) for size, mean in zip(sizes, sure, strict=True) if size >= 120
        ]
    _, first = np.unique(fields["patch"], return_index=True)
    found = zip(
        fields["class"][first],
        np.bincount(fields["patch"], fields["pixels"])[1:],
        fields["confidence"][first],
        strict=True,
    )
    assert sorted(found) == sorted(expected)
    assert (len(outlines) == len(expected)) == (most_corners > 50)
    assert shapely.is_valid(outlines).all()
    assert shapely.area(outlines) * UTM_SCALE / 10_000 == pytest.approx(fields["hectares"])


def test_geojson_patches_are_in_degrees(tmp_path, image, egeria, model_file, model):
    egeria("classify", image, "--model", model_file, "-o", "out", "--patches", "geojson", "--patch-classes", "Egeria")
    (feature,) = json.loads((tmp_path / "out" / "a-patches.geojson").read_text())["features"]
    assert (feature["properties"]["class"], feature["properties"]["model"]) == ("egeria", model.id)
    assert shapely.geometry.shape(feature["geometry"]).contains(shapely.Point(lonlat(120, 40)))


def test_a_map_never_replaces_the_source_of_a_vrt(tmp_path, egeria, image, model, model_file):
    rasterio.shutil.copy(image, image.with_suffix(".vrt"), driver="VRT")
    before, command = image.read_bytes(), ("classify", image.with_suffix(".vrt"), "--model", model_file, "--overwrite")
    assert "is an input" in egeria(*command, "-o", image.parent, status=1).err
    with pytest.raises(EgeriaError, match="its own image"):
        model.classify(image.with_suffix(".vrt")).write(image)
    assert image.read_bytes() == before


def test_a_map_that_is_held_open_keeps_its_class_names(tmp_path, monkeypatch, image, model, project):
    model.classify(image).write(tmp_path / "map.tif")
    before, move = (tmp_path / "map.tif.aux.xml").read_bytes(), Path.replace

    def as_on_windows(source, target):
        if target.name == "map.tif":
            raise PermissionError(13, "Access is denied")
        return move(source, target)

    project.rename_class("egeria", "weed")
    renamed = project.train()
    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(EgeriaError, match="Close it in other programs"):
        renamed.classify(image).write(tmp_path / "map.tif")
    assert (tmp_path / "map.tif.aux.xml").read_bytes() == before
    assert not list(tmp_path.glob(".*partial*"))
