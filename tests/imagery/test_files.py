"""Files and folders."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.transform import from_origin

from egeria_al import EgeriaError, EgeriaWarning, Project
from egeria_al.core import limits
from egeria_al.imagery.discover import find_images
from scenes import CLASSES, UTM, expecting, layout, paint, read, scene, taught, write


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("b.tif", {"tiled": True, "blockxsize": 32, "blockysize": 32}),
        ("b.tif", {"bigtiff": "yes", "interleave": "band", "compress": "lzw"}),
        ("b.jp2", {"reversible": "yes", "quality": 100}),
        ("b.tif", {"blockysize": 96, "compress": "deflate"}),
    ],
)
def test_layouts(tmp_path, image, model, name, profile):
    assert np.array_equal(
        model.classify(write(tmp_path / name, scene(), **profile)).to_pixels(), model.classify(image).to_pixels()
    )


def test_a_strip_too_large_for_memory(tmp_path, model, monkeypatch):
    monkeypatch.setattr(limits, "BLOCK_BYTES", 50_000)
    with pytest.raises(EgeriaError, match="Retile"):
        model.classify(write(tmp_path / "a.tif", scene().astype(np.uint16), blockysize=96, compress="deflate"))


def test_stale_overviews(tmp_path, image, model):
    with rasterio.open(write(tmp_path / "b.tif", scene() * 0), "r+") as out:
        out.build_overviews([2, 4])
    with rasterio.open(tmp_path / "b.tif", "r+") as out:
        out.write(scene())
    assert np.array_equal(model.classify(tmp_path / "b.tif").to_pixels(), model.classify(image).to_pixels())


def test_vrt(tmp_path, image, model):
    vrt = image.with_name("all.vrt")
    rasterio.shutil.copy(image, vrt, driver="VRT")
    assert list(find_images(image.parent)) == [vrt]
    assert np.array_equal(model.classify(vrt).to_pixels(), model.classify(image).to_pixels())
    image.unlink()
    with pytest.raises(EgeriaError, match=r"source .*a\.tif is missing"):
        Project.create(tmp_path / "p", [vrt], CLASSES)


@pytest.mark.parametrize("name", ["cut.tif", "cut.jpg", "cut.png"])
def test_truncated(tmp_path, egeria, model_file, name):
    path = write(tmp_path / name, scene(300, 300))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert name in egeria("classify", path, "--model", model_file, "-o", "out", status=1).err
    assert name in egeria("init", "p", path, "--classes", "a,b", status=1).err
    assert [entry.name for entry in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", ["a.ecw", "a.sid", "a.HEIC"])
def test_formats_without_a_driver(tmp_path, name):
    (tmp_path / name).write_bytes(bytes(range(200)))
    with pytest.raises(EgeriaError, match="Convert it to GeoTIFF"):
        Project.create(tmp_path / "p", tmp_path, CLASSES)


@pytest.mark.parametrize("shape", [(3, 3), (5, 7), (17, 33), (300, 257)])
@expecting("unlike anything labelled")
def test_any_size(tmp_path, model, shape):
    summary = model.classify(write(tmp_path / "a.tif", paint(np.full(shape, 2)))).write(tmp_path / "map.tif")
    assert summary.valid_pixels == summary.classes["egeria"].pixels == np.prod(shape)
    assert read(tmp_path / "map.tif").shape == shape


@expecting("overlap, so the figures")
def test_names(tmp_path, egeria, model_file):
    folder, names = (
        tmp_path / "flight [1] #é",
        ["A.TIF", "b c.tiff", f"d#{'' if os.name == 'nt' else '?'}!%20.JPG", "[red]河.png"],
    )
    for name in names:
        shutil.move(write(tmp_path / f"x.{name.rpartition('.')[2]}", scene()), tmp_path / "moving")
        folder.mkdir(exist_ok=True)
        (tmp_path / "moving").rename(folder / name)
    assert "[red]河" in egeria("classify", folder, "--model", model_file, "-o", "o #[é]", "--patches", "gpkg").out
    assert {path.stem for path in (tmp_path / "o #[é]").glob("*.tif")} == {name.rpartition(".")[0] for name in names}


def test_sidecars_and_elevation_models(image, model):
    for name in ("a.tif.ovr", "a.tif.msk", "._a.jpg", "Thumbs.db", "a.tif.aux.xml"):
        image.with_name(name).write_bytes(b"")
    write(image.with_name("surface.tif"), scene()[:1].astype(np.float32))
    model.classify(image).write(image.with_name("map.tif"))
    with pytest.warns(EgeriaWarning, match=r"surface\.tif: looks like an elevation model"):
        assert list(find_images(image.parent)) == [image]


@expecting("overlap, so the figures")
def test_same_names_are_kept_apart(tmp_path, egeria, model_file):
    paths = [
        write(tmp_path / name, paint(np.full((40, 40), code)))
        for code, name in enumerate(["x/a.tif", "y/a.tif", "y/a.png"])
    ]
    maps = egeria("classify", "x", "y", "--model", model_file, "-o", "out", "--json").json["images"]
    assert {Path(entry["image"]).as_posix(): read(entry["map"]).max() for entry in maps} == {
        "x/a.tif": 0,
        "y/a.tif": 1,
        "y/a.png": 2,
    }
    project = Project.create(tmp_path / "p", paths, CLASSES)
    (tmp_path / "l.csv").write_text("image,col,row,class\na.tif,1,1,land\n")
    with pytest.raises(EgeriaError, match=r"fits .*x.a\.tif and .*y.a\.tif"):
        project.import_labels(tmp_path / "l.csv")
    (tmp_path / "l.csv").write_text("image,col,row,class\nC:\\card\\y\\a.tif,1,1,land\n")
    project.import_labels(tmp_path / "l.csv")
    assert [label.tile.image for label in project.labels] == [paths[1]]


@expecting("overlap, so the figures")
def test_duplicates_and_overlap(tmp_path, image, project, egeria, model_file):
    with pytest.warns(EgeriaWarning, match="counts once"):
        assert project.add([shutil.copy(image, tmp_path / "Copy of a.tif")]) == []
    shifted = write(tmp_path / "b.tif", scene(seed=1), transform=from_origin(500_024, 4_200_000, 0.5, 0.5))
    result = egeria("classify", image, shifted, "--model", model_file, "-o", "out")
    assert "overlap" in result.err
    assert "all images" not in result.out
    project.add([shifted])
    mapped = egeria("report", "--project", project.folder, "--json").json["mapped"]
    assert sum(cover["pixels"] for cover in mapped.values()) == 96 * (144 + 48)


def test_mixtures(tmp_path, project):
    fine = write(
        tmp_path / "fine.tif",
        scene().repeat(2, 1).repeat(2, 2),
        transform=UTM["transform"] * rasterio.Affine.scale(0.5),
    )
    rgba = write(
        tmp_path / "rgba.tif", np.vstack([scene(seed=2), np.full((1, 96, 144), 255, np.uint8)]), crs="EPSG:32611"
    )
    project.add([fine, rgba], "survey-1")
    assert project.tile_at(fine, 0, 0).window.width == 32
    with pytest.warns(EgeriaWarning, match=r"0\.25 m; it is read at the model's 0\.5 m"):
        assert np.mean(project.train().classify(fine).to_pixels() == layout(192, 288)) > 0.98
    with pytest.raises(EgeriaError, match=r"has 1 band .* expects 3 bands"):
        project.add([write(tmp_path / "grey.tif", scene()[:1])])
    deep = write(tmp_path / "deep.tif", scene() * np.uint16(16))
    with pytest.raises(EgeriaError, match=r"uint16.*uint8.*`white_level=`"):
        project.add([deep], "survey-1")
    with pytest.warns(EgeriaWarning, match="expects uint8 values up to 255, but found uint16 up to 4080"):
        project.train().classify(deep)
    assert project.add([deep], "survey-1", white_level=4080) == [deep]


def test_a_stored_white_level_is_not_forced_on_other_depths(tmp_path, image):
    project = taught(tmp_path / "p", write(tmp_path / "deep.tif", scene() * np.uint16(16)), white_level=4080)
    with pytest.warns(EgeriaWarning, match="found uint8 up to 255"):
        assert np.mean(project.train().classify(image).to_pixels() == layout()) > 0.97
    with pytest.raises(EgeriaError, match="`white_level=`"):
        project.add([image], "survey-1")


@expecting("is in the project already")
def test_adding_an_image_again_keeps_its_overrides(tmp_path, project):
    plain = write(tmp_path / "b.png", scene(seed=1))
    project.add([plain], pixel_size=0.5)
    assert project.add([plain]) == []


@pytest.mark.parametrize(("size", "bands", "cause"), [(500_000, 1, "pixels is over"), (8, 65, "bands is over")])
def test_limits(tmp_path, size, bands, cause):
    listed = "".join(f'<VRTRasterBand dataType="Byte" band="{band + 1}"/>' for band in range(bands))
    (tmp_path / "a.vrt").write_text(f'<VRTDataset rasterXSize="{size}" rasterYSize="{size}">{listed}</VRTDataset>')
    with pytest.raises(EgeriaError, match=cause):
        Project.create(tmp_path / "p", [tmp_path / "a.vrt"], CLASSES)


@pytest.mark.skipif(os.name == "nt", reason="file names are always Unicode on Windows")
def test_a_name_that_is_not_unicode_is_blamed_and_not_the_image(tmp_path, image):
    path = image.rename(image.with_name(os.fsdecode(b"ba\xf1o.tif")))
    with pytest.raises(EgeriaError, match="Rename it"):
        Project.create(tmp_path / "p", path, CLASSES)


@pytest.mark.skipif(os.name == "nt", reason="file names do not depend on the locale on Windows")
def test_a_locale_that_cannot_write_an_images_name(tmp_path):
    Project.create(tmp_path / "p", write(tmp_path / "baño.tif", scene()), CLASSES).close()
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "egeria_al", "status"]
    said = subprocess.run(command, cwd=tmp_path / "p", env=plain, capture_output=True, text=True).stderr
    assert said.startswith("Error:")
    assert "PYTHONUTF8=1" in said
