"""Each band's role and true units: one scene gives one map, however it is stored."""

import numpy as np
import pytest
import rasterio

from egeria_al import EgeriaError, Model, Project
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import open_image
from egeria_al.learning.session_imagery import SurveyImagery
from scenes import CLASSES, expecting, layout, taught
from spectra import BANDS, agreement, band_files, counts, reflectance, stack

PIXELS = np.rint(reflectance() * 255) / 255  # which eight bits can hold
OTHER_RANGE = expecting("is read as white")


def true_values(path, **options):
    image = inspect_image(path, ReadOptions().overridden(**options))
    with open_image(image) as reader:
        pixels, valid = reader.read(image.bounds)
    return dict(zip(image.bands, pixels, strict=True)), valid, image


FORMS = {
    "8 bits": lambda folder: stack(folder / "a.tif", counts(PIXELS, 1 / 255, dtype="uint8")),
    "8 bits with a scale": lambda folder: stack(folder / "a.tif", counts(PIXELS, 0.002, dtype="uint8"), scale=0.002),
    "scale and offset": lambda folder: stack(folder / "a.tif", counts(PIXELS, offset=-0.1), scale=1e-4, offset=-0.1),
    "signed": lambda folder: stack(folder / "a.tif", counts(PIXELS, 2e-5, 0.3, "int16"), scale=2e-5, offset=0.3),
    "floats": lambda folder: stack(folder / "a.tif", PIXELS),
    "another order": lambda folder: stack(folder / "a.tif", PIXELS[::-1], BANDS[::-1]),
    "a file a band": lambda folder: band_files(folder, [f"lake_{band}.tif" for band in BANDS], PIXELS)[2],
}


@OTHER_RANGE
@pytest.mark.parametrize("labelled", ["8 bits", "scale and offset", "floats"])
def test_one_scene_in_every_form_gives_one_map(tmp_path, labelled):
    paths = {form: store(tmp_path / form) for form, store in FORMS.items()}
    model = taught(tmp_path / "p", paths[labelled]).train()
    expected = model.classify(paths[labelled]).to_pixels()
    assert np.mean(expected == layout()) > 0.97
    assert min(agreement(model, path, expected) for path in paths.values()) >= 0.99


def test_every_form_joins_one_project(tmp_path):
    project = taught(tmp_path / "p", stack(tmp_path / "first.tif", reflectance(seed=1)))
    for form, store in FORMS.items():
        assert len(project.add(store(tmp_path / form), survey=form)) == 1
    assert {image.bands for image in project.images} == {("red", "green", "blue", "nir", "rededge")}


@pytest.mark.parametrize(
    ("described", "expected"),
    [
        ("Blue 475|Green 560|Red 668|Red edge 717|NIR 842", "blue green red rededge nir"),
        ("Blue-475|Green-560|Red-668|NIR-842|RedEdge-717|LWIR", "blue green red nir rededge thermal"),
        ("475 nm|560nm|668 nm|0.717 um|Band 5 (842.0 Nanometers)", "blue green red rededge nir"),
        ("B2|B3|B4|B8", "blue green red nir"),
        ("B04|B03|B02|B8A|B05|B11", "red green blue nir2 rededge swir"),
        ("SR_B2|SR_B3|SR_B4|SR_B5", "blue green red nir"),
        ("Blue-444|Blue-475|Green-531|Green-560|Red-668", "blue444 blue green531 green red"),
        ("coastal_blue|blue|green_i|green|yellow|red|rededge|nir", "coastal blue green2 green yellow red rededge nir"),
        ("Green|Red|Red Edge|Near-Infrared|Thermal IR|DSM", "green red rededge nir thermal height"),
        ("red|green|blue|Green NDVI|turbidity", "red green blue greenndvi turbidity"),
        ("B1|B2|B3|B4|B5", "band1 band2 band3 band4 band5"),
        ("Band 1|Band 2|Band 3|Band 4", "band1 band2 band3 band4"),
    ],
)
def test_band_names(tmp_path, described, expected):
    names = described.split("|")
    pixels = np.resize(PIXELS, (len(names), *PIXELS.shape[1:]))
    image = true_values(stack(tmp_path / "a.tif", pixels, names))[2]
    assert [band for _, band in sorted(zip(image.indexes, image.bands, strict=True))] == expected.split()


def test_an_envi_folder_with_wavelengths_and_a_scale(tmp_path):
    with rasterio.open(tmp_path / "cube.dat", "w", "ENVI", 144, 96, 5, dtype="uint16") as dataset:
        dataset.write(counts(PIXELS))
    header = (tmp_path / "cube.hdr").read_text().partition("band names")[0]
    wavelengths = "wavelength units = Nanometers\nwavelength = {475, 560, 668, 717, 842}\n"
    (tmp_path / "cube.hdr").write_text(f"{header}{wavelengths}reflectance scale factor = 10000\n")
    (image,) = Project.create(tmp_path / "p", tmp_path, CLASSES).images
    assert np.allclose(true_values(image.path)[0]["rededge"], PIXELS[3], atol=1e-4)


def test_unnamed_bands_are_asked_for_and_can_be_named_later(tmp_path, egeria):
    path = stack(tmp_path / "a.tif", counts(PIXELS, 1 / 32768), names=None)
    said = egeria("init", "p", path, "--classes", ",".join(CLASSES))
    assert "Name them in order with --bands, as blue,green,red,rededge,nir" in said.out
    assert "Next: egeria images reread --bands" in said.err
    egeria("labels", "add", "water", "--pixel", "8,8", "--project", "p")
    said = egeria("images", "reread", "--bands", ",".join(BANDS), "--scale", 1 / 32768, "--project", "p")
    assert "colour (red, green, blue); near infrared (nir); red edge (rededge)" in said.out
    project = Project.open("p")
    assert (len(project.labels), project.images[0].white_level) == (1, 1)


def test_a_model_takes_the_bands_that_it_needs(tmp_path):
    model = taught(tmp_path / "p", stack(tmp_path / "a.tif", PIXELS[[2, 1, 4]], ["red", "green", "nir"])).train()
    more = stack(tmp_path / "more.tif", np.vstack([PIXELS, PIXELS[:1] * 300]), [*BANDS, "LWIR"])
    assert agreement(model, more, model.classify(tmp_path / "a.tif").to_pixels()) == 1
    for names in (None, BANDS[:3]):
        with pytest.raises(EgeriaError, match=r"expects 3 bands \(red, green, nir\). Name its bands with `bands=`"):
            model.classify(stack(tmp_path / "other.tif", PIXELS[: len(names or BANDS)], names))


def test_stored_overrides_are_not_forced_on_a_file_that_speaks_for_itself(tmp_path):
    first = stack(tmp_path / "a.tif", counts(PIXELS), names=None)
    model = taught(tmp_path / "p", first, bands=BANDS, scale=1e-4).train()
    expected = model.classify(first).to_pixels()
    alike = stack(tmp_path / "b.tif", counts(PIXELS) + 1, names=None)
    unlike = stack(tmp_path / "c.tif", PIXELS[::-1], BANDS[::-1])
    assert min(agreement(model, path, expected) for path in (alike, unlike)) > 0.99
    assert agreement(model, counts(PIXELS), expected) == 1
    partly_named = stack(tmp_path / "d.tif", PIXELS[[2, 1, 0, 4, 3]], ["red", "green", "blue", "nir", ""])
    with pytest.raises(EgeriaError, match="Name its bands with `bands=`"):
        model.classify(partly_named)


def test_a_scale_offset_and_nodata_for_each_band(tmp_path):
    stored = counts(PIXELS[:3], np.array([1e-4, 2e-4, 4e-4])[:, None, None], -0.1)
    stored[1, :10] = 7
    path = stack(tmp_path / "a.tif", stored, BANDS[:3])
    bands, valid, _ = true_values(path, scale=[1e-4, 2e-4, 4e-4], offset=-0.1, nodata="1,7,1")
    assert np.allclose([bands[name][10:] for name in BANDS[:3]], PIXELS[:3, 10:], atol=3e-4)
    assert valid.sum() == valid[10:].size
    with pytest.raises(EgeriaError, match="gives 2 numbers"):
        true_values(path, scale="1,5")


@pytest.mark.parametrize(("nodata", "offset"), [(65535, 0), (0, -0.1), (0, 0)])
def test_nodata_in_one_band(tmp_path, nodata, offset):
    stored = counts(PIXELS, offset=offset)
    stored[4, :, 108:] = nodata
    _, valid, _ = true_values(stack(tmp_path / "a.tif", stored, scale=1e-4, offset=offset, nodata=nodata))
    assert valid[:, :108].all()
    assert not valid[:, 108:].any()


def test_a_collar_is_found_in_the_stored_light_alone(tmp_path):
    is_inside = np.add(*np.mgrid[:96, :144]) > 50
    stored = np.vstack([counts(PIXELS, offset=-0.1) * is_inside, np.full((1, 96, 144), 29_000, np.uint16)])
    path = stack(tmp_path / "a.tif", stored, [*BANDS, "thermal"])
    assert np.array_equal(true_values(path, scale=1e-4, offset=-0.1)[1], is_inside)


def with_glint():
    pixels = PIXELS.copy()
    pixels[:, ::10, ::10] = 3
    return pixels, BANDS


@pytest.mark.parametrize(
    ("pixels", "names"),
    [
        with_glint(),
        (PIXELS / 1000, BANDS),
        *((np.vstack([PIXELS, PIXELS[:1] + 290]), [*BANDS, name]) for name in ("LWIR", "dsm", "turbidity")),
        (np.vstack([PIXELS, PIXELS[:1] + 290]), None),
    ],
    ids=["glint", "faint", "thermal", "height", "other", "unnamed"],
)
def test_the_screen_is_not_black(tmp_path, pixels, names):
    project = Project.create(tmp_path / "p", stack(tmp_path / "a.tif", pixels, names), CLASSES)
    imagery = SurveyImagery(project._workspace, "survey-1")
    land = imagery.image(1).bounds._replace(col_off=50, width=40)
    for picture in (imagery.pixels(1, land, False), imagery.overview(1, land, 10, 10)):
        assert 80 < np.median(picture[..., :3]) < 200


def test_without_blue_plants_are_shown_red(tmp_path):
    project = Project.create(tmp_path / "p", stack(tmp_path / "a.tif", PIXELS[1:], BANDS[1:]), CLASSES)
    imagery = SurveyImagery(project._workspace, "survey-1")
    weed = imagery.image(1).bounds._replace(col_off=100, width=40)
    for picture in (imagery.pixels(1, weed, False), imagery.overview(1, weed, 10, 10)):
        assert picture[..., :3].mean(axis=(0, 1)).argmax() == 0


def with_band(path, name, values):
    """The weed shows in this band alone."""
    return stack(path, np.vstack([PIXELS[:3], values[None].astype(np.float32)]), [*BANDS[:3], name])


def test_temperature_counts_in_any_unit_and_weather(tmp_path):
    celsius = 18 + 3 * (layout() == 2) + np.random.default_rng(0).normal(0, 0.2, (96, 144))
    model = taught(tmp_path / "p", with_band(tmp_path / "a.tif", "LWIR", celsius)).train()
    for values in (celsius, celsius - 9, celsius + 273.15, (celsius + 280) * 100):
        assert agreement(model, with_band(tmp_path / "b.tif", "Thermal", values), layout()) > 0.97


@pytest.mark.parametrize(("level", "step"), [(5000, 2), (0, 1e-5), (-0.3, 0.2)])
def test_another_band_counts_whatever_its_range(tmp_path, level, step):
    values = level + step * ((layout() == 2) + np.random.default_rng(0).normal(0, 0.1, (96, 144)))
    path = with_band(tmp_path / "a.tif", "turbidity", values)
    taught(tmp_path / "p", path).train().save(tmp_path / "model")
    assert agreement(Model.load(tmp_path / "model"), path, layout()) > 0.97


def test_rereading_what_was_right_changes_no_map_and_no_audit(tmp_path, image):
    project = taught(tmp_path / "p", image)
    for point in project.audit(30):
        project.answer(point, CLASSES[layout()[point.y, point.x]])
    before = project.estimate()["egeria"]
    assert project.reread() == []
    assert project.estimate()["egeria"] == before
    assert project.audit(30) == []
