"""Cloud masks: which one belongs to a scene, what it hides, and that hidden ground stays hidden."""

import shutil

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin
from rasterio.vrt import WarpedVRT

from egeria_al import ArgumentError, InputError, Model, Project
from egeria_al.core.tiles import Window
from egeria_al.imagery.clouds import Clouds, pack_blocks
from egeria_al.imagery.discover import find_images
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import open_image
from scenes import CLASSES, UTM, expecting, geojson, read, ring, scene, taught, write
from spectra import BANDS, band_files, counts, reflectance, stack

pytestmark = expecting("is output of")

STORED = counts(reflectance())
CLOUD = np.zeros((96, 144), bool)
CLOUD[60:84, 108:132] = True  # over the weed, and clear of the labels of `taught`
OTHER = CLOUD[::-1, ::-1]
UDM2_BANDS = "clear snow shadow haze_light haze_heavy cloud confidence udm1"


def mask(path, where=CLOUD, hidden=1, clear=0, step=1, dtype="uint8", **profile):
    values = np.where(where, np.reshape(hidden, (-1, 1, 1)), np.reshape(clear, (-1, 1, 1)))[:, ::step, ::step]
    lossless = {"reversible": "yes", "quality": 100} if path.suffix == ".jp2" else {}
    grid = {"transform": UTM["transform"] * rasterio.Affine.scale(step)} if step > 1 else {}
    return write(path, values.astype(dtype), **lossless | grid | profile)


def inspected(places, clouds="auto"):
    options = ReadOptions().overridden(clouds=clouds)
    return [inspect_image(path, options, files) for path, files in find_images(places, clouds=clouds).items()]


def unseen(image):
    with open_image(image) as reader:
        return ~reader.read(image.bounds)[1]


def hides(places, where=CLOUD, clouds="auto"):
    (image,) = inspected(places, clouds)
    return np.array_equal(unseen(image), np.broadcast_to(where, CLOUD.shape))


def test_packed_pixels_come_back_in_any_window():
    hidden = np.random.default_rng(0).random((600, 700)) < 0.3
    hidden[:256, 256:512] = False
    clouds = Clouds(tuple(pack_blocks(hidden, Window(0, 0, 700, 600))))
    for window in (Window(0, 0, 700, 600), Window(250, 255, 300, 2), Window(699, 599, 1, 1), Window(300, 9, 5, 5)):
        assert np.array_equal(clouds.covers(window), hidden[window.slices])


@pytest.mark.parametrize(
    ("word", "hidden", "clear"),
    [
        ("SCL", [0, 1, 3, 8, 9, 10, 11], [2, 4, 5, 6, 7]),
        ("QA60", [1024, 2048, 3072], [0]),
        ("QA_PIXEL", [1, 21762, 22280, 23888, 24088, 30048, 54596, 55052], [21824, 21952, 5440, 5504]),
        ("Fmask", [66, 68, 72, 80, 100, 255], [0, 64, 96, 160, 224]),
        ("udm", [1, 2], [0, 4]),
    ],
)
@pytest.mark.parametrize("place", ["beside", "inside", "inside as floats"])
def test_what_each_code_hides(tmp_path, word, hidden, clear, place):
    codes = np.resize(np.array(hidden + clear, "uint16"), CLOUD.shape)
    if place == "beside":
        stack(tmp_path / "lake.tif", STORED)
        write(tmp_path / f"lake_{word}.tif", codes[None])
    else:
        pixels = np.vstack([STORED, codes[None]]).astype("uint16" if place == "inside" else "float32")
        stack(tmp_path / "lake.tif", pixels, (*BANDS, word))
    assert hides(tmp_path, np.isin(codes, hidden))
    assert set(inspected(tmp_path)[0].bands) == set(BANDS)


@pytest.mark.parametrize("band", range(1, 6))
def test_planet(tmp_path, band):
    name = "PSScene/20270601_181512_24a1_3B"
    stack(tmp_path / f"{name}_AnalyticMS_SR_8b_harmonized_clip.tif", STORED)
    mask(tmp_path / f"{name}_AnalyticMS_DN_udm_clip.tif", OTHER, 2)
    assert hides(tmp_path, OTHER)
    classes = {"hidden": np.eye(8)[band], "clear": [1, 0, 0, 0, 0, 0, 90, 0]}
    mask(tmp_path / f"{name}_udm2_clip.tif", **classes)
    assert hides(tmp_path)
    assert hides(tmp_path, OTHER, mask(tmp_path / "renamed.tif", OTHER, **classes, names=UDM2_BANDS))


@pytest.mark.parametrize("level", ["L1C", "L2A"])
def test_a_safe_folder(tmp_path, level):
    granule = tmp_path / "S2B.SAFE/GRANULE/T10SFH"
    name = "R10m/T10SFH_20270601T184919_{}_10m.tif" if level == "L2A" else "T10SFH_20270601T184919_{}.tif"
    first, *_ = band_files(granule / "IMG_DATA", [name.format(band) for band in ("B02", "B03", "B04")], STORED[:3])
    mask(granule / "QI_DATA/MSK_CLASSI_B00.jp2", OTHER, [0, 1, 0], step=6)
    if level == "L2A":
        mask(granule / "IMG_DATA/R20m/T10SFH_20270601T184919_SCL_20m.jp2", CLOUD, 9, 6, step=2)
        mask(granule / "IMG_DATA/R60m/T10SFH_20270601T184919_SCL_60m.jp2", OTHER, 9, 6, step=6)
    assert hides(tmp_path / "S2B.SAFE", CLOUD if level == "L2A" else OTHER)
    assert hides(first, CLOUD if level == "L2A" else OTHER)


@pytest.mark.parametrize(
    ("name", "word", "codes"),
    [
        ("T10SFH_2027060{}T184921_{}_10m.tif", "SCL", (9, 6)),
        ("HLS.S30.T10SFH.202716{}T184921.v2.0.{}.tif", "Fmask", (66, 96)),
        ("LC09_L2SP_044034_2027060{}_20270613_02_T1_{}.TIF", "QA_PIXEL", (22280, 21952)),
    ],
)
@pytest.mark.parametrize("is_named", [False, True])
def test_each_scene_in_a_folder_gets_only_its_own_mask(tmp_path, name, word, codes, is_named):
    bands = ("SR_B2", "SR_B3", "SR_B4") if word == "QA_PIXEL" else ("B02", "B03", "B04")
    for day in (1, 2, 3):
        band_files(tmp_path, [name.format(day, band) for band in bands], STORED[:3] + 7300 + day)
    for day, where in ((1, CLOUD), (3, OTHER)):
        mask(tmp_path / name.format(day, word), where, *codes, dtype="uint16")
    images = inspected(sorted(tmp_path.iterdir()) if is_named else tmp_path)
    assert [len(image.bands) for image in images] == [3, 3, 3]
    assert np.array_equal([unseen(image) for image in images], [CLOUD, CLOUD & False, OTHER])


def test_a_mask_among_the_bands_is_no_feature_unless_the_image_was_stored_so(tmp_path):
    pixels = np.vstack([STORED, np.where(CLOUD, 66, 96)[None], CLOUD[None] * 90]).astype("uint16")
    image = stack(tmp_path / "lake.tif", pixels, (*BANDS, "Fmask", "MSK_CLDPRB"))
    project = taught(tmp_path / "p", image)
    assert set(project.images[0].bands) == set(BANDS)
    assert np.array_equal(project.train().classify(image).to_pixels() == 255, CLOUD)
    stored = inspect_image(image, ReadOptions(strict=False))
    assert "fmask" in stored.bands
    # Otherwise a project's `bands=` would not reach later scenes.
    assert stored.own_bands == inspect_image(image, ReadOptions(strict=False).seeking_clouds()).own_bands


def test_a_mask_of_another_name_must_be_given_or_declined(tmp_path):
    write(tmp_path / "lake_september.tif", scene())
    mask(tmp_path / "lake_SCL.tif", CLOUD, 9, 6)
    with pytest.raises(InputError, match=r"lake_SCL\.tif: may be the cloud mask of lake_september"):
        hides(tmp_path, False)
    assert hides(tmp_path, False, clouds="none")


def test_imagery_of_a_place_called_scl_is_no_mask(tmp_path):
    band_files(tmp_path, [f"SCL_{band}.tif" for band in BANDS], STORED)
    assert hides(tmp_path, False)


def test_a_named_raster_replaces_the_makers_mask_and_polygons_add_to_it(tmp_path):
    write(tmp_path / "lake.tif", scene())
    mask(tmp_path / "lake_SCL.tif", OTHER, 9, 6)
    drawn = geojson(tmp_path / "drawn.geojson", ({}, "Polygon", [ring(108, 60, 132, 84)]))
    assert hides(tmp_path, CLOUD | OTHER, drawn)
    assert hides(tmp_path, False, "none")
    assert hides(tmp_path, CLOUD, mask(tmp_path / "mine.png", hidden=255))


def test_masks_on_other_grids(tmp_path):
    image = write(tmp_path / "lake.tif", scene())
    speck = np.zeros((96 * 4, 144 * 4), bool)
    speck[240:336:4, 432:528:4] = True
    assert hides(image, CLOUD, mask(tmp_path / "fine.tif", speck, transform=from_origin(5e5, 42e5, 0.125, 0.125)))
    assert hides(image, CLOUD | (np.arange(144) >= 140), mask(tmp_path / "short.tif", CLOUD[:, :140]))
    with (
        rasterio.open(
            mask(tmp_path / "wide.tif", np.pad(CLOUD, 9), transform=from_origin(499995.5, 4200004.5, 0.5, 0.5))
        ) as wide,
        WarpedVRT(wide, crs="EPSG:4326") as warped,
    ):
        degrees = write(tmp_path / "degrees.tif", warped.read(), crs=warped.crs, transform=warped.transform)
    assert (unseen(inspected(image, degrees)[0]) != CLOUD).sum() < 60


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: folder / "absent.tif", "absent.tif: no such file"),
        (lambda folder: mask(folder / "m.tif", CLOUD | True), "wholly hidden by the cloud mask m.tif"),
        (lambda folder: mask(folder / "m.tif", CLOUD, 9, 6), "m.tif: holds the value 6, so it is not a plain mask"),
        (lambda folder: mask(folder / "m_SCL.tif", CLOUD, 8.5, 6, dtype="float32"), "8.5, so it is not Sentinel"),
        (lambda folder: mask(folder / "m_fmask.tif", CLOUD, 2, 5), "5, so it is not HLS"),
        (lambda folder: mask(folder / "m_udm2.tif"), "has 1 band, so it is not Planet"),
        (lambda folder: write(folder / "m.tif", scene()), "has 3 bands"),
        (lambda folder: mask(folder / "m.tif", transform=from_origin(6e5, 42e5, 1, 1)), "does not lie on"),
        (lambda folder: mask(folder / "m.png", CLOUD.T), "does not lie on"),
        (lambda folder: mask(folder / "m_2027-06-02.tif"), "has another date"),
        (lambda folder: geojson(folder / "m.geojson", ({}, "Polygon", [ring(900, 0, 990, 90)])), "do not lie on"),
    ],
)
def test_a_wrong_mask_is_refused(tmp_path, make, message):
    image = write(tmp_path / "lake_20270601.tif", scene())
    with pytest.raises(InputError, match=message):
        Project.create(tmp_path / "p", image, CLASSES, clouds=make(tmp_path))
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize("choice", ["named", "none"])
def test_the_choice_of_mask_is_no_default(tmp_path, choice):
    june, later = write(tmp_path / "june.tif", scene()), write(tmp_path / "later.tif", scene(seed=1))
    mask(tmp_path / "later_SCL.tif", OTHER, 9, 6)
    project = taught(tmp_path / "p", june, clouds=mask(tmp_path / "m.tif") if choice == "named" else "none")
    project.train().save(tmp_path / "a.model")
    model = Model.load(tmp_path / "a.model")
    assert np.array_equal(model.classify(june).to_pixels() == 255, CLOUD & (choice == "named"))
    assert np.array_equal(model.classify(later).to_pixels() == 255, OTHER)
    project.add(later, "later")
    assert project.images[1].valid_pixels == np.sum(~OTHER)
    assert "the cloud mask later_SCL.tif hides 4.2% of it (`clouds=` overrides)" in project.images[1].remarks


def test_classify_follows_the_mask(tmp_path):
    model = taught(tmp_path / "p", write(tmp_path / "june.tif", scene())).train()
    later = write(tmp_path / "in/later.tif", scene(seed=1))
    for where in (CLOUD, OTHER):
        named = mask(tmp_path / "in/m.tif", where)
        (result,) = model.classify_all(later.parent, tmp_path / "out", clouds=named, overwrite=True).images
        assert np.array_equal(read(result.map) == 255, where)
    assert np.array_equal(model.classify(scene(), clouds=named).to_pixels() == 255, OTHER)
    mask(tmp_path / "in/later_SCL.tif", CLOUD, 9, 6)
    with rasterio.open(later) as dataset, WarpedVRT(dataset) as view:
        assert np.array_equal(model.classify(view).to_pixels() == 255, CLOUD)


@pytest.mark.parametrize("event", ["is gone", "has changed"])
def test_hidden_ground_stays_hidden_whatever_becomes_of_the_mask(tmp_path, event):
    image, own = write(tmp_path / "a/lake.tif", scene()), mask(tmp_path / "a/lake_SCL.tif", CLOUD, 9, 6)
    taught(tmp_path / "a/p", image).close()
    own.unlink() if event == "is gone" else mask(own, CLOUD, 6, 6)
    shutil.rmtree(tmp_path / "a/p/cache")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    project, image = Project.open(moved / "p"), moved / "lake.tif"
    assert sum(cover.pixels for cover in project.report_data().mapped.values()) == np.sum(~CLOUD)
    for attempt in (project.reread, lambda: project.add(image), lambda: project.train().classify(image)):
        with pytest.raises(InputError, match=f"lake_SCL.tif {event}"):
            attempt()
    assert project.add(image, clouds="auto") == [image]
    assert project.images[0].valid_pixels == CLOUD.size


@expecting("is in the project already")
def test_an_image_stored_without_its_mask_gets_it_only_when_asked(tmp_path):
    image = write(tmp_path / "lake.tif", scene())
    project = taught(tmp_path / "p", image)
    project.label(project.tile_at(image, 120, 72), "land")
    mask(tmp_path / "lake_SCL.tif", CLOUD, 9, 6)
    assert project.add(image) == []
    before = project.train()
    assert 255 not in before.classify(image).to_pixels()
    assert project.reread() == [image]
    assert project.reread() == []
    after = project.train()
    assert np.array_equal(after.classify(image).to_pixels() == 255, CLOUD)
    assert len(project.labels) == 13
    assert (before.training.labels["land"], after.training.labels["land"]) == (5, 4)


@expecting("was edited", "replaces another image")
@pytest.mark.parametrize("first", ["named", "auto"])
def test_an_edited_file_keeps_its_mask_but_another_scene_of_that_name_does_not(tmp_path, first):
    image = write(tmp_path / "lake.tif", scene())
    project = taught(tmp_path / "p", image, clouds=mask(tmp_path / "m.tif") if first == "named" else first)
    mask(tmp_path / "lake_SCL.tif", OTHER, 9, 6)
    with rasterio.open(image, "r+") as dataset:
        dataset.update_tags(remark="edited")
    project.add(image)
    assert np.array_equal(project.train().classify(image).to_pixels() == 255, CLOUD & (first == "named"))
    project.add(write(image, scene(seed=1)))
    assert "lake_SCL.tif hides 4.2%" in project.images[0].remarks[-1]


@pytest.mark.parametrize("tiled", [False, True])
def test_a_scene_of_several_blocks_with_a_collar(tmp_path, tiled):
    coarse = np.random.default_rng(0).random((180, 200)) < 0.2
    pixels = scene(1080, 1200)
    pixels[:, :, :100] = 0
    image = write(tmp_path / "lake.tif", pixels, tiled=tiled)
    cloud = coarse.repeat(6, 0).repeat(6, 1)
    (found,) = inspected(image, mask(tmp_path / "m.tif", cloud, step=6))
    assert np.array_equal(found.clouds.covers(found.bounds), cloud & (np.arange(1200) >= 100))


def test_one_mask_is_not_given_to_several_surveys(tmp_path):
    project = Project.create(tmp_path / "p", write(tmp_path / "june.tif", scene()), CLASSES)
    project.add(write(tmp_path / "later.tif", scene(seed=1)), "later")
    with pytest.raises(ArgumentError, match="several surveys"):
        project.reread(clouds=mask(tmp_path / "m.tif"))


def test_clouds_do_not_set_the_white_level(tmp_path):
    clear = stack(tmp_path / "clear.tif", STORED // 2)
    clouded = stack(tmp_path / "clouded.tif", np.where(CLOUD, STORED + 12_000, STORED // 2))
    white = inspected(clear)[0].white
    assert inspected(clouded, mask(tmp_path / "m.tif"))[0].white == white < inspected(clouded)[0].white
