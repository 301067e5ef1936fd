import shutil
import zipfile

import numpy as np
import pytest
import rasterio.shutil

from egeria_al import InputError, Project
from scenes import CLASSES, expecting, read, scene, taught, write
from spectra import band_files, counts, reflectance

METADATA = "<a><BOA_QUANTIFICATION_VALUE>5000</BOA_QUANTIFICATION_VALUE></a>"


def elsewhere(tmp_path, archive):
    """The unpacked project, once nothing of the original is left."""
    shutil.unpack_archive(archive, tmp_path / "colleague")
    shutil.rmtree(tmp_path / "mine")
    return Project.open(tmp_path / "colleague" / archive.stem)


@expecting("unlike anything labelled")
def test_a_packed_project_gives_the_same_map_and_figures_elsewhere(tmp_path, egeria):
    mine = tmp_path / "mine"
    image = write(mine / "june" / "a.png", scene())
    image.with_suffix(".pgw").write_text("0.5\n0\n0\n-0.5\n500000.25\n4199999.75\n")
    with taught(mine / "p", image, crs="EPSG:32610") as project:
        write(mine / "drive" / "a.tif", scene(seed=1))
        rasterio.shutil.copy(mine / "drive" / "a.tif", mine / "drive" / "all.vrt", driver="VRT")
        project.add(mine / "drive" / "all.vrt", "later: 2")
        for point in project.audit(30):
            project.answer(point, CLASSES[point.x // 48])
        before = project.map(tmp_path / "before"), project.estimate().to_dict()
    assert "with 2 images" in egeria("pack", "-o", "lake.zip", "--project", "mine/p").out
    assert "--overwrite" in egeria("pack", "-o", "lake.zip", "--project", "mine/p", status=1).err
    with zipfile.ZipFile("lake.zip") as archive:
        assert not any(":" in name for name in archive.namelist())
    copy = elsewhere(tmp_path, tmp_path / "lake.zip")
    after = copy.map(tmp_path / "after")
    assert (after.model, copy.estimate().to_dict(), len(copy.labels)) == (before[0].model, before[1], 12)
    np.testing.assert_array_equal(read(after.map), read(before[0].map))
    assert copy.reread() == []


def test_a_scene_is_packed_with_its_metadata_and_its_cloud_mask(tmp_path):
    product = tmp_path / "mine" / "S2A.SAFE"
    names = [f"T10SFH_20230615T184921_{band}_10m.tif" for band in ("B02", "B03", "B04", "SCL")]
    clouds = np.where(np.arange(144) < 20, 9, 4).astype(np.uint8) * np.ones((96, 1), np.uint8)
    band_files(product / "bands", names, [*counts(reflectance()[:3]), clouds])
    (product / "MTD_MSIL2A.xml").write_text(METADATA)
    with Project.create(tmp_path / "mine" / "p", product / "bands", CLASSES) as project:
        project.pack(tmp_path / "scene.zip")
    copy = elsewhere(tmp_path, tmp_path / "scene.zip")
    assert (copy.reread(), copy.images[0].valid_pixels) == ([], 96 * 124)


def test_a_project_that_lacks_an_image_is_not_packed(tmp_path, project, image):
    image.unlink()
    with pytest.raises(InputError, match="is missing"):
        project.pack(tmp_path / "p.zip")
    assert not list(tmp_path.glob("*p.zip*"))
