"""Bands are what their files say, and what lies beside a scene is no band."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from scipy import ndimage

from egeria_al import InputError, Project
from egeria_al.cli import projects
from egeria_al.imagery.discover import find_images
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from egeria_al.imagery.reader import open_image
from scenes import CLASSES, UTM, expecting, write
from spectra import band_files, counts, reflectance, stack

pytestmark = expecting("left out", "is output of")
BLUE, GREEN, RED, REDEDGE, NIR = reflectance()
FOUR = {"red": RED, "green": GREEN, "blue": BLUE, "nir": NIR}


def values(places, **options):
    ((path, files),) = find_images(places).items()
    image = inspect_image(path, ReadOptions(**options), files)
    with open_image(image) as reader:
        return dict(zip(image.bands, reader.read(image.bounds)[0], strict=True))


def assert_read_as(found, expected):
    assert list(found) == list(expected)
    for band, plane in expected.items():
        np.testing.assert_allclose(found[band], plane, atol=1e-4)


@pytest.mark.parametrize("by_folder", [True, False])
def test_angles_quality_and_previews_beside_a_scene_are_left_out(tmp_path, by_folder):
    stem = "HLS.S30.T10SFH.2027162T184921.v2.0"
    band_files(tmp_path, [f"{stem}.{band}.tif" for band in ("B04", "B03", "B02", "B08")], map(counts, FOUR.values()))
    others = ["SZA", "VAA", "solar-azimuth", "l2_flags", *["unheard_of"] * by_folder]
    band_files(tmp_path, [f"{stem}.{name}.tif" for name in others], [counts(NIR)] * len(others))
    write(tmp_path / f"{stem}.quicklook.png", np.zeros((3, 20, 30), np.uint8))
    assert_read_as(values(tmp_path if by_folder else sorted(tmp_path.iterdir())), FOUR)


def test_layers_that_describe_a_scene_are_no_bands_of_a_stack(tmp_path):
    names = [*FOUR, "sun_zenith", "view azimuth", "l2_flags", "lat"]
    assert_read_as(values(stack(tmp_path / "a.tif", np.stack([*FOUR.values(), *[NIR] * 4]), names)), FOUR)


@pytest.mark.parametrize("form", ["files", "descriptions"])
def test_a_wavelength_alone_names_a_band_and_surface_reflectance_is_preferred(tmp_path, form):
    planes = {665: RED, 560: GREEN, 492: BLUE, 833: NIR, 1614: NIR / 2}
    names = [f"{kind}_{nanometres}" for kind in ("rhot", "rhos") for nanometres in planes]
    pixels = np.stack([plane + haze for haze in (0.1, 0) for plane in planes.values()])
    if form == "files":
        band_files(tmp_path, [f"S2A_2027_06_10_L2R_{name}.tif" for name in names], pixels)
    else:
        stack(tmp_path / "a.tif", pixels, names)
    assert_read_as(values(tmp_path), FOUR | {"swir": NIR / 2})


def test_numbered_plots_are_no_wavelengths(tmp_path):
    band_files(tmp_path, ["plot_401.tif", "plot_402.tif", "plot_403.tif"], [RED, GREEN, BLUE])
    assert list(values(tmp_path)) == ["band1", "band2", "band3"]


@pytest.mark.parametrize(
    ("letters", "planes", "more"),
    [("NED", [NIR, REDEDGE, BLUE], {"rededge": REDEDGE, "coastal": BLUE}), ("cir", [NIR, RED, GREEN], {})],
)
def test_a_false_colour_file_gives_its_scene_further_bands(tmp_path, letters, planes, more):
    write(tmp_path / "IMG_1_RGB_R1C1.tif", np.stack([RED, GREEN, BLUE]), photometric="rgb")
    other = write(tmp_path / f"IMG_1_{letters}_R1C1.tif", np.stack(planes), photometric="rgb")
    assert_read_as(values(tmp_path), FOUR | more)
    np.testing.assert_array_equal(values(other)["nir"], NIR)


def test_an_order_that_cannot_be_known_is_asked_for_once(tmp_path, egeria, monkeypatch):
    first = stack(tmp_path / "a.tif", counts(np.stack([GREEN, RED, REDEDGE, NIR])), None)
    assert list(values(first)) == ["band1", "band2", "band3", "band4"]
    assert list(values(first, strict=False)) == list(FOUR)  # as stored projects and models read it
    answers = ["green,red", "green,red,rededge,nir"]
    monkeypatch.setattr(projects, "can_ask", lambda: True)
    monkeypatch.setattr("typer.prompt", lambda *arguments, **options: answers.pop(0))
    assert "names 2" in egeria("init", "p", first, "--classes", ",".join(CLASSES)).err
    project = Project.open("p")
    project.add(stack(tmp_path / "b.tif", counts(reflectance(seed=1)[1:]), None), "later")
    assert [image.bands for image in project.images] == [("red", "green", "nir", "rededge")] * 2


@pytest.mark.parametrize("added", [0, 1000])
def test_sentinel_bands_without_their_metadata_give_the_same_reflectance_in_any_year(tmp_path, added):
    names = [f"T10SFH_20230615T184921_{band}_10m.tif" for band in ("B04", "B03", "B02", "B08")]
    band_files(tmp_path, names, [counts(plane) + added for plane in FOUR.values()], nodata=0)
    assert_read_as(values(tmp_path), FOUR)
    assert values(tmp_path, offset="0")["red"].mean() == pytest.approx(RED.mean() + added / 1e4, abs=1e-3)


def test_a_cameras_bands_are_read_only_if_they_line_up(tmp_path):
    ground = ndimage.gaussian_filter(np.random.default_rng(0).random((260, 260)), 1.5)
    names = [f"IMG_0001_{number}.tif" for number in range(1, 5)]
    for folder, shift in (("lined up", 0), ("raw", 6)):
        planes = [ground[:240, :240]] * 3 + [1 - ground[shift:, shift:][:240, :240]]
        band_files(tmp_path / folder, names, map(counts, planes), crs=None, transform=None)
    assert list(values(tmp_path / "lined up")) == list(FOUR)
    with pytest.raises(InputError, match="lie up to 8 pixels apart"):
        values(tmp_path / "raw")


def test_a_netcdf_scene_reads_like_its_geotiff(tmp_path):
    tiff = stack(tmp_path / "tiff" / "a.tif", counts(np.stack(list(FOUR.values()))), None, scale=1e-4, nodata=0)
    with rasterio.open(tiff, "r+") as dataset:
        for number, nanometres in enumerate((665, 560, 492, 833), 1):
            dataset.update_tags(number, wavelength=nanometres)
    rasterio.shutil.copy(tiff, tmp_path / "a scene.nc", driver="netCDF")
    assert_read_as(values(tmp_path), FOUR)
    with rasterio.open(Project.create(tmp_path / "p", tmp_path / "a scene.nc", CLASSES).images[0].path) as container:
        assert container.count == 0
    header = inspect_image(tmp_path / "a scene.nc", ReadOptions())
    assert header.georeference.transform == tuple(UTM["transform"])[:6]


def test_a_netcdf_file_of_several_dates_is_refused(tmp_path):
    tiff = stack(tmp_path / "a.tif", np.stack([RED, RED, RED]), None)
    with rasterio.open(tiff, "r+") as dataset:
        dataset.update_tags(NETCDF_DIM_EXTRA="{time}", NETCDF_DIM_time_DEF="{3,6}", NETCDF_DIM_time_VALUES="{1,2,3}")
    rasterio.shutil.copy(tiff, tmp_path / "a.nc", driver="netCDF")
    with pytest.raises(InputError, match="holds 3 dates"):
        values(tmp_path / "a.nc")


@pytest.mark.parametrize("address", ["https://example.org/a.tif", "s3://bucket/a.tif"])
def test_an_address_is_to_be_downloaded(tmp_path, project, address):
    for call in (project.add, project.import_labels, project.set_area):
        with pytest.raises(InputError, match=f"{address}: is an address.*Download"):
            call(address)
