"""Images of several files, and the folders that makers write."""

import shutil

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

from egeria_al import EgeriaError, EgeriaWarning, Model, Project
from egeria_al.core.tiles import Window
from egeria_al.imagery.discover import find_images
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import open_image
from scenes import CLASSES, UTM, expecting, layout, paint, read, scene, taught, write
from spectra import BANDS, agreement, band_files, counts, reflectance

PIXELS = reflectance()
BY_NAME = dict(zip(BANDS, PIXELS, strict=True))
COARSE = {"transform": UTM["transform"] * rasterio.Affine.scale(2)}
DELIVERED = expecting("is output of", "looks like an elevation model", "left out as")


def only_image(places, **options):
    ((path, files),) = find_images(places, given=options.get("bands")).items()
    return inspect_image(path, ReadOptions(**options), files)


def bands_of(image):
    with open_image(image) as reader:
        return dict(zip(image.bands, reader.read(image.bounds)[0], strict=True))


def halved(plane):
    return plane.reshape(48, 2, 72, 2).mean(axis=(1, 3)).astype(plane.dtype)


@pytest.mark.parametrize(
    "names",
    [
        [f"Green Lake_noalpha_reflectance_{band}.tif" for band in ("blue", "green", "red", "red edge", "nir")],
        [f"result_{band}.tif" for band in ("Blue", "Green", "Red", "RedEdge", "NIR")],
        [f"IMG_0007_{number}.tif" for number in (1, 2, 3, 5, 4)],
        [f"DJI_20270601_0001_MS_{band}.TIF" for band in ("B", "G", "R", "RE", "NIR")],
        [f"T10SFH_20270601T184919_{band}.tif" for band in ("B02", "B03", "B04", "B05", "B08")],
        [f"{band}.tif" for band in BANDS],
        [f"ortho_{nanometres}nm.tif" for nanometres in (475, 560, 668, 717, 842)],
        [f"Ortho{band}.tif" for band in ("Blue", "Green", "Red", "RedEdge", "NIR")],
        [f"flight_{band}.tif" for band in ("Blue", "GRE", "RED", "REG", "NIR")],
    ],
    ids=lambda names: names[3],
)
def test_a_file_for_each_band(tmp_path, names):
    band_files(tmp_path, names, PIXELS)
    found = bands_of(only_image(tmp_path))
    assert found.keys() == BY_NAME.keys()
    assert all(np.array_equal(found[band], BY_NAME[band]) for band in BANDS)
    assert np.array_equal(bands_of(only_image(tmp_path, bands=",".join(BANDS)))["nir"], BY_NAME["nir"])


def test_numbered_files_are_stacked_in_order_and_dated_ones_are_not(tmp_path):
    paths = band_files(tmp_path / "a", [f"lake_2024_{number}.tif" for number in (8, 9, 10, 20, 100)], PIXELS)
    assert any("`bands=`" in remark for remark in only_image(tmp_path / "a").remarks)
    assert np.array_equal(bands_of(only_image(tmp_path / "a", bands=",".join(BANDS)))["nir"], PIXELS[4])
    assert np.array_equal(bands_of(only_image(paths[::-1], bands=",".join(BANDS)))["nir"], PIXELS[0])
    dated = band_files(tmp_path / "b", ["lake_2023.tif", "lake_2024.tif"], scene()[:2])
    assert list(find_images(tmp_path / "b")) == list(find_images(dated)) == dated


def test_several_images_of_several_files_are_mapped_under_their_own_names(tmp_path, egeria):
    for name, west in (("east", 500_072), ("west", 500_000)):
        place = from_origin(west, 4_200_000, 0.5, 0.5)
        paths = band_files(tmp_path / "in", [f"{name}_{band}.tif" for band in BANDS], PIXELS, transform=place)
    Project.create(tmp_path / "p", paths, CLASSES).close()
    for x, name in ((8, "water"), (56, "land"), (120, "egeria")):
        for y in (8, 40, 88):
            egeria("labels", "add", name, "--pixel", f"{x},{y}", "--project", "p")
    egeria("classify", "in", "--project", "p", "-o", "out")
    assert sorted(path.name for path in tmp_path.glob("out/*.tif")) == ["east.tif", "west.tif"]
    assert np.mean(read(tmp_path / "out" / "east.tif") == layout()) > 0.95


def test_a_coarser_band_is_read_onto_the_finest_grid_without_seams(tmp_path):
    ramp = np.add(*np.mgrid[:96, :144]).astype(np.float32) / 1000
    band_files(tmp_path, ["s_red.tif", "s_green.tif"], PIXELS[:2])
    write(tmp_path / "s_blue.tif", halved(ramp)[None], **COARSE)
    image = only_image(tmp_path)
    whole = bands_of(image)["blue"]
    assert np.allclose(whole[1:-1, 1:-1], ramp[1:-1, 1:-1], atol=1e-5)
    with open_image(image) as reader:
        assert np.allclose(reader.read(Window(33, 17, 20, 9))[0][2], whole[17:26, 33:53], atol=1e-6)


def test_ground_that_one_file_lacks_is_not_surveyed(tmp_path):
    band_files(tmp_path, ["s_blue.tif", "s_green.tif"], PIXELS[:2])
    alpha = (np.arange(96) < 80)[:, None] * np.ones((96, 124), np.float32)
    red = np.stack([PIXELS[2, :, 20:], alpha * 255])
    write(tmp_path / "s_red.tif", red, transform=from_origin(500_010, 4_200_000, 0.5, 0.5))
    image = only_image(tmp_path)
    with open_image(image) as reader:
        assert reader.read(image.bounds)[1].sum() == 80 * 124
    write(tmp_path / "s_red.tif", red, transform=from_origin(600_000, 4_200_000, 0.5, 0.5))
    with pytest.raises(EgeriaError, match=r"s_red\.tif: does not lie on s_blue\.tif"):
        only_image(tmp_path)


def test_each_file_of_an_image_is_looked_after(tmp_path):
    paths = band_files(tmp_path / "in", [f"s_{band}.tif" for band in BANDS], PIXELS)
    Project.create(tmp_path / "p", tmp_path / "in", CLASSES).close()
    shutil.move(tmp_path / "in", tmp_path / "archive")
    (tmp_path / "archive" / "s_nir.tif").rename(tmp_path / "archive" / "renamed.tif")
    with pytest.warns(EgeriaWarning, match="is missing"):
        project = Project.open(tmp_path / "p")
    assert project.relink(tmp_path / "archive") == [tmp_path / "archive" / paths[0].name]
    assert tmp_path / "archive" / "renamed.tif" in project.images[0].files
    write(tmp_path / "archive" / "s_red.tif", PIXELS[:1])
    assert "s_red.tif: was replaced or edited" in project.images[0].problem


MATS = (np.hypot(np.arange(144) % 48 - 24, np.arange(96)[:, None] % 48 - 24) < 17).astype(np.uint8)


def flight(folder, water_level, unit=1):
    """Mats that only their height shows, beside a bank that does not move with the tide."""
    mosaic = write(folder / "ortho.tif", paint(np.zeros_like(MATS)))
    heights = water_level + 0.4 * MATS + np.random.default_rng(0).normal(0, 0.03, MATS.shape)
    heights[:, 140:] = water_level // 100 * 100 + 5
    heights[:4, :6] = -9999
    return mosaic, write(folder / "dem" / "dsm.tif", halved((heights / unit).astype(np.float32))[None], **COARSE)


def test_height_counts_above_the_water_whatever_the_tide_and_datum(tmp_path):
    project = Project.create(tmp_path / "p", flight(tmp_path / "june", 0.2), ["water", "mat"], tile_size=8)
    assert (project.images[0].roles[-1], project.images[0].valid_pixels) == ("height", MATS.size)
    for x, y in ((24, 24), (72, 72), (120, 28), (16, 76), (2, 44), (50, 50), (98, 2), (46, 92), (142, 50)):
        project.label(project.tile_at("ortho.tif", x, y), project.classes[MATS[y, x]])
    project.train().save(tmp_path / "model")
    model = Model.load(tmp_path / "model")
    own = model.classify(tmp_path / "june" / "ortho.tif").to_pixels()  # the model knows where its heights are
    assert np.mean(own == MATS) > 0.9
    assert min(agreement(model, flight(tmp_path / str(level), level), own) for level in (1.7, 301.1)) > 0.99
    feet = flight(tmp_path / "feet", 0.2, unit=0.3048)
    with rasterio.open(feet[1], "r+") as dataset:
        dataset.units = ["ft"]
    assert agreement(model, feet, own) > 0.99
    write(feet[0], paint(np.zeros_like(MATS)), compress="lzw")  # no longer a file that the model knows
    with pytest.raises(EgeriaError, match="Name its surface model as well"):
        model.classify(feet[0])
    shutil.move(feet[1], feet[0].with_name("lake_DSM.tif"))
    assert agreement(model, feet[0].parent, own) == agreement(model, feet[0], own) > 0.99


RGB, HEIGHTS = scene(), PIXELS[:1]
FOLDERS = {
    "OpenDroneMap": (
        ["odm_orthophoto/odm_orthophoto.tif"],
        "odm_dem/dsm.tif",
        "odm_orthophoto/odm_orthophoto.original.tif odm_orthophoto/odm_orthophoto_render.tif odm_dem/dtm.tif "
        "odm_orthophoto/odm_orthophoto.png images/DJI_0001.JPG submodels/s/odm_orthophoto/odm_orthophoto.tif",
    ),
    "Pix4Dmapper": (
        ["3_dsm_ortho/2_mosaic/p_transparent_mosaic_group1.tif"],
        "3_dsm_ortho/1_dsm/p_dsm.tif",
        "3_dsm_ortho/2_mosaic/p_mosaic_group1.tif 3_dsm_ortho/2_mosaic/tiles/p_transparent_mosaic_group1_1_1.tif "
        "1_initial/project_data/p_orthomosaic_preview.tif",
    ),
    "Pix4Dmapper, multispectral": (
        [f"4_index/reflectance/p_transparent_reflectance_{band}.tif" for band in ("green", "nir", "red edge", "red")],
        "3_dsm_ortho/1_dsm/p_dsm.tif",
        "4_index/indices/red/p_index_red.tif 4_index/reflectance/tiles/p_noalpha_reflectance_red_1_1.tif "
        "3_dsm_ortho/2_mosaic/p_transparent_mosaic_green.tif",
    ),
    "PIX4Dfields": (["Orthomosaic.data.tif"], "Surface model.data.tif", "Orthomosaic.rgb.tif NDVI.data.tif"),
    "DJI Terra": (["map/result.tif"], "map/dsm.tif", "map/gsddsm.tif map/18/1/2.png map/report/thumb.png"),
    "DJI Terra, multispectral": (
        [f"map/result_{band}.tif" for band in ("Green", "NIR", "Red", "RedEdge")],
        "map/dsm.tif",
        "map/result.tif map/index_map/NDVI.tif",
    ),
    "Planet": (
        ["PSScene/20270601_1_24a1_3B_AnalyticMS_SR_clip.tif"],
        None,
        "PSScene/20270601_1_24a1_3B_udm2_clip.tif PSScene/20270601_1_24a1_3B_AnalyticMS_DN_udm_clip.tif",
    ),
}


@DELIVERED
@pytest.mark.parametrize("maker", FOLDERS)
def test_a_makers_folder(tmp_path, maker):
    taken, surface, litter = FOLDERS[maker]
    for name in taken:
        write(tmp_path / name, RGB if len(taken) == 1 else HEIGHTS)
    for name in litter.split():
        write(tmp_path / name, RGB)
    if surface:
        write(tmp_path / surface, HEIGHTS)
    with pytest.warns(EgeriaWarning, match=f"is output of {maker.partition(',')[0]}. Took .*{taken[0][-12:]}"):
        (files,) = find_images(tmp_path).values()
    assert sorted(files) == sorted(tmp_path / name for name in taken)
    if surface:
        (with_heights,) = find_images([tmp_path, tmp_path / surface]).values()
        (as_needed,) = find_images(tmp_path, ("red", "green", "nir", "height")).values()
        assert with_heights == as_needed == (*files, tmp_path / surface)


@expecting("looks like an elevation model")
@pytest.mark.parametrize(
    "names",
    [
        "odm_orthophoto.tif odm_orthophoto.original.tif odm_orthophoto_cut.tif odm_orthophoto.png",
        "composite.tif composite_mask.tif",
        "lake.tif lake_preview.jpg lake.files/0/0/orthomosaic/tile-0-0.tif",
    ],
)
def test_by_products_beside_a_mosaic(tmp_path, names):
    first, *_ = [write(tmp_path / name, RGB) for name in names.split()]
    with pytest.warns(EgeriaWarning, match="left out as"):
        assert list(find_images(tmp_path)) == [first]


@DELIVERED
@pytest.mark.parametrize(("satellite", "numbers"), [("LC09", "2345"), ("LE07", "1234")])
def test_landsat(tmp_path, satellite, numbers):
    product = f"{satellite}_L2SP_044034_20270601_20270603_02_T1"
    stored = counts(PIXELS[[0, 1, 2, 4]], 2.75e-5, -0.2)
    stored[3, :6] = 0
    band_files(tmp_path, [f"{product}_SR_B{number}.TIF" for number in numbers], stored)
    band_files(tmp_path, [f"{product}_{name}.TIF" for name in ("ST_B10", "SR_QA_AEROSOL")], stored[:2])
    write(tmp_path / f"{product}_QA_PIXEL.TIF", np.full_like(stored[:1], 21824))  # clear land
    write(tmp_path / f"{product}_thumb_large.jpg", RGB)
    project = Project.create(tmp_path / "p", tmp_path, CLASSES)
    assert project.images[0].valid_pixels == 90 * 144
    found = bands_of(only_image(tmp_path))
    assert all(np.allclose(found[band][6:], BY_NAME[band][6:], atol=1e-4) for band in ("blue", "green", "red", "nir"))


@DELIVERED
@pytest.mark.parametrize("added", [0, -1000])
def test_sentinel_2(tmp_path, added):
    safe = tmp_path / "S2B_MSIL2A_20270601T184919_N0511_R113_T10SFH.SAFE"
    stored = counts(PIXELS, offset=added / 10_000)
    lossless = {"reversible": "yes", "quality": 100}

    def put(band, size, plane):
        name = f"GRANULE/L2A_T10SFH/IMG_DATA/R{size}m/T10SFH_20270601T184919_{band}_{size}m.jp2"
        write(safe / name, (plane if size == 10 else halved(plane))[None], **lossless | ({} if size == 10 else COARSE))

    for band, plane in zip(("B02", "B03", "B04", "B05", "B08"), stored, strict=True):
        for size in {"B05": [20], "B08": [10]}.get(band, [10, 20]):
            put(band, size, plane)
    for band in ("TCI", "AOT", "B01"):
        put(band, 20, stored[0])
    put("SCL", 20, np.full_like(stored[0], 6))  # water
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{band}">{added}</BOA_ADD_OFFSET>' for band in range(13 * bool(added)))
    scale = '<BOA_QUANTIFICATION_VALUE unit="none">10000</BOA_QUANTIFICATION_VALUE>'
    (safe / "MTD_MSIL2A.xml").write_text(f'<n1:Product xmlns:n1="urn:x"><Info>{scale}{offsets}</Info></n1:Product>')
    found = bands_of(only_image(safe))
    assert found.keys() == BY_NAME.keys()
    assert np.allclose(found["nir"], BY_NAME["nir"], atol=1e-4)
    assert found["rededge"][:, 50:90].mean() == pytest.approx(0.25, abs=0.002)
    model = taught(tmp_path / "p", write(tmp_path / "a.tif", reflectance(seed=1), names=" ".join(BANDS))).train()
    one_file = next(safe.glob("**/*B04_10m.jp2"))
    assert agreement(model, safe, layout()) == agreement(model, one_file, layout()) > 0.9


@pytest.mark.parametrize(
    "names",
    ["pan_2023-06-01 pan_2023-09-15", "a_2023-06-01_nir a_2023-09-15_nir", "june october", "north_red south_red"],
)
def test_grey_flights_of_one_place_stay_apart(tmp_path, names):
    paths = band_files(tmp_path, [f"{name}.tif" for name in names.split()], RGB[:2])
    assert list(find_images(tmp_path)) == list(find_images(paths)) == paths


def test_numbered_grey_flights_can_be_told_to_stay_apart(tmp_path):
    band_files(tmp_path, ["flight1.tif", "flight2.tif"], RGB[:2])
    assert "`bands='grey'`" in only_image(tmp_path).remarks[0]
    assert len(Project.create(tmp_path / "p", tmp_path, CLASSES, bands="grey").images) == 2


@pytest.mark.parametrize("name", ["green_lake_dsm", "field_B_DEM", "SiteDSM"])
def test_a_surface_model_under_a_name_that_holds_a_colour(tmp_path, name):
    files = [write(tmp_path / "ortho.tif", RGB), write(tmp_path / f"{name}.tif", HEIGHTS)]
    assert only_image(files).bands == ("red", "green", "blue", "height")


def test_each_flight_gets_the_surface_model_of_its_date(tmp_path):
    mosaics = [write(tmp_path / f"ortho_{year}.tif", RGB) for year in (2023, 2024, 2025)]
    surfaces = [write(tmp_path / f"dsm_{year}.tif", HEIGHTS) for year in (2023, 2024)]
    write(tmp_path / "dtm.tif", HEIGHTS)
    pairs = list(zip(mosaics, surfaces, strict=False))
    assert list(find_images([*mosaics[:2], *surfaces]).values()) == pairs
    assert list(find_images(mosaics, ("red", "green", "blue", "height")).values()) == [*pairs, (mosaics[2],)]


def test_tiles_of_a_surface_model_are_not_dropped_in_silence(tmp_path):
    mosaic = write(tmp_path / "ortho.tif", RGB)
    left = write(tmp_path / "dem-0.tif", HEIGHTS[..., :72])
    right = write(tmp_path / "dem-1.tif", HEIGHTS[..., 72:], transform=from_origin(500_036, 4_200_000, 0.5, 0.5))
    with pytest.raises(EgeriaError, match="merge them first"):
        find_images([mosaic, left, right])
    assert "height is missing on 50%" in only_image([mosaic, left]).remarks[-1]


def test_a_coarser_surface_model_under_the_same_placeholder(tmp_path):
    place = {"crs": "EPSG:32630", "transform": rasterio.Affine.scale(0.1, -0.1)}
    files = [write(tmp_path / "o.tif", RGB, **place), write(tmp_path / "dsm.tif", halved(HEIGHTS[0])[None], **place)]
    assert not any("missing" in remark for remark in only_image(files).remarks)


@DELIVERED
def test_a_plain_folder_loses_nothing_to_makers_names(tmp_path):
    paths = [write(tmp_path / f"{name}.tif", RGB) for name in ("delta_QA_flight", "north", "result")]
    write(tmp_path / "dsm.tif", HEIGHTS)
    assert list(find_images(tmp_path)) == paths


@DELIVERED
def test_of_a_mosaic_beside_its_bands_the_needed_one_is_taken(tmp_path):
    bands = band_files(tmp_path, [f"o_{band}.tif" for band in BANDS], PIXELS)
    mosaic = write(tmp_path / "true colour.tif", RGB)
    assert [sorted(files) for files in find_images(tmp_path).values()] == [sorted(bands)]
    assert list(find_images(tmp_path, ("red", "green", "blue"))) == [mosaic]


def test_planets_order_and_a_white_level_in_its_counts(tmp_path):
    path = write(tmp_path / "x_3B_AnalyticMS_SR.tif", counts(PIXELS[[0, 1, 2, 4]]))
    image = only_image(path, white_level=10_000)
    assert image.white == 1
    assert np.allclose(bands_of(image)["blue"], BY_NAME["blue"], atol=1e-4)


def test_a_mask_is_named_after_the_image_and_not_one_of_its_files(tmp_path):
    band_files(tmp_path / "in", [f"site_{band}.tif" for band in BANDS], PIXELS)
    project = Project.create(tmp_path / "p", tmp_path / "in", CLASSES)
    assert len(project.import_labels(write(tmp_path / "site.png", layout()[None]), values="codes").added) == 3


def test_plots_that_are_called_b1_and_b2_stay_apart(tmp_path):
    first = write(tmp_path / "plot_B1.tif", RGB[:1])
    second = write(tmp_path / "plot_B2.tif", RGB[:1], transform=from_origin(501_000, 4_200_000, 0.5, 0.5))
    assert list(find_images(tmp_path)) == [first, second]


def test_bands_without_colour_join_the_mosaic_beside_them(tmp_path):
    write(tmp_path / "ortho.tif", RGB)
    band_files(tmp_path, ["ortho_nir.tif", "ortho_thermal.tif"], RGB[:2])
    assert only_image(tmp_path).bands == ("red", "green", "blue", "nir", "thermal")
