"""The same picture, stored another way, gives the same map."""

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps

from scenes import expecting, layout, read, scene, taught, write

PIXELS = scene()
PICTURE = Image.fromarray(PIXELS.transpose(1, 2, 0))


def own_map(tmp_path, path, **options):
    return taught(tmp_path / f"project-{path.name}", path, **options).train().classify(path).to_pixels()


def is_right(codes):
    return np.mean(codes == layout()) > 0.97


@pytest.mark.parametrize(
    "pixels",
    [PIXELS * np.uint16(16), PIXELS * np.uint16(257), PIXELS / np.float32(255)],
    ids=["12-bit", "16-bit", "float"],
)
def test_deeper_values(tmp_path, image, pixels):
    assert np.array_equal(own_map(tmp_path, write(tmp_path / "deep.tif", pixels)), own_map(tmp_path, image))


def test_a_dark_frame_is_read_in_the_range_of_the_others(tmp_path):
    model = taught(tmp_path / "p", write(tmp_path / "a.tif", PIXELS * np.uint16(16))).train()
    assert (model.classify(write(tmp_path / "water.tif", PIXELS[:, :, :48] * np.uint16(16))).to_pixels() == 0).all()


def test_values_outside_the_range(tmp_path):
    pixels = PIXELS / np.float32(255)
    pixels[:, 20, 20], pixels[:, 70, 70] = -0.05, 3
    assert is_right(own_map(tmp_path, write(tmp_path / "a.tif", pixels)))


def test_band_order(tmp_path, image, model):
    expected = model.classify(image).to_pixels()
    tagged = write(tmp_path / "tagged.tif", PIXELS[::-1], "blue green red")
    named = write(tmp_path / "named.tif", PIXELS[::-1], names="Blue Green Red")
    plain = write(tmp_path / "plain.tif", PIXELS[::-1], photometric="minisblack")
    for found in (model.classify(tagged), model.classify(named), model.classify(plain, bands="b,g,r")):
        assert np.array_equal(found.to_pixels(), expected)


@expecting("unlike anything labelled")
def test_the_order_assumed_is_stated_and_an_override_is_stored(tmp_path, egeria, project):
    plain = write(tmp_path / "plain.tif", scene(seed=1)[::-1], photometric="minisblack")
    assert (
        "band order taken as red,green,blue"
        in egeria("add", plain, "--project", project.folder, "--survey", "survey-1").out
    )
    egeria("add", plain, "--project", project.folder, "--bands", "blue,green,red")
    project.train().save(tmp_path / "model")
    egeria("classify", plain, "--model", "model", "-o", "out")
    assert is_right(read(tmp_path / "out" / "plain.tif"))


@pytest.mark.parametrize("name", ["p.png", "p.tif"])
def test_palette(tmp_path, model, name):
    indexed = PICTURE.quantize(200)
    indexed.save(tmp_path / name)
    indexed.convert("RGB").save(tmp_path / "rgb.png")
    assert np.array_equal(model.classify(tmp_path / name).to_pixels(), model.classify(tmp_path / "rgb.png").to_pixels())
    indexed.save(tmp_path / "clear.png", transparency=3)
    assert np.array_equal(model.classify(tmp_path / "clear.png").to_pixels() == 255, np.array(indexed) == 3)


@pytest.mark.parametrize("mode", ["L", "LA"])
def test_grey(tmp_path, mode):
    PICTURE.convert(mode).save(tmp_path / "grey.png")
    assert is_right(own_map(tmp_path, tmp_path / "grey.png"))


@pytest.mark.parametrize("name", ["c.jpg", "c.tif"])
def test_cmyk(tmp_path, model, name):
    PICTURE.convert("CMYK").save(tmp_path / name)
    Image.open(tmp_path / name).convert("RGB").save(tmp_path / "rgb.png")
    assert (
        np.mean(model.classify(tmp_path / name).to_pixels() == model.classify(tmp_path / "rgb.png").to_pixels()) > 0.99
    )


@expecting("unlike anything labelled")
def test_jpeg_in_tiff_gives_a_lossless_map(tmp_path, model):
    found = model.classify(write(tmp_path / "a.tif", PIXELS, compress="jpeg", photometric="ycbcr", tiled=True))
    found.write(tmp_path / "map.tif")
    assert np.array_equal(read(tmp_path / "map.tif"), found.to_pixels())
    with rasterio.open(tmp_path / "a.tif") as lossy:
        assert np.array_equal(found.to_pixels(), model.classify(write(tmp_path / "b.tif", lossy.read())).to_pixels())


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation(tmp_path, model, orientation, suffix):
    exif, lopsided = Image.Exif(), PICTURE.copy()
    exif[274] = orientation
    lopsided.paste(PICTURE.crop((100, 0, 140, 30)), (0, 0))
    lopsided.save(tmp_path / f"turned.{suffix}", exif=exif)
    with (tmp_path / f"turned.{suffix}").open("rb") as file:
        ImageOps.exif_transpose(Image.open(file)).save(tmp_path / "shown.png")
    turned, shown = (model.classify(tmp_path / name).to_pixels() for name in (f"turned.{suffix}", "shown.png"))
    assert np.mean(turned == shown) > 0.995


def test_a_georeferenced_file_keeps_its_grid(tmp_path, model):
    exif = Image.Exif()
    exif[274] = 6
    PICTURE.save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.jgw").write_text("0.5\n0\n0\n-0.5\n500000\n4200000\n")
    assert is_right(own_map(tmp_path, tmp_path / "a.jpg"))
