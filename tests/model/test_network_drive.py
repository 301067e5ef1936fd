"""A drive that remembers "not found", as NFS does, while another machine writes to it."""

import os
from pathlib import Path

import numpy as np
import pytest

from egeria_al import EgeriaError
from egeria_al.core import files as network_drive
from egeria_al.core.parallel import Workers, no_progress
from egeria_al.features.cache import FeatureCache
from egeria_al.imagery.options import ReadOptions
from egeria_al.model.request import ImageRequest, Outputs
from scenes import read, scene, write


class Drive:
    """What is written elsewhere stays out of sight until its folder has been opened so many times."""

    def __init__(self, root, monkeypatch, looks):
        self.root, self.looks, self.hidden, self.is_elsewhere = root, looks, {}, False
        scandir = os.scandir

        def look(folder):
            if isinstance(folder, Path) and not self.is_elsewhere:
                self._reveal(folder)
            return scandir(folder)

        monkeypatch.setattr(os, "scandir", look)
        monkeypatch.setattr(network_drive, "LOOK_PAUSE", 0)

    def _reveal(self, folder):
        for path in [path for path in self.hidden if path.parent == folder]:
            self.hidden[path] -= 1
            if self.hidden[path] == 0:
                del self.hidden[path]
                path.with_name(f"{path.name}.unseen").rename(path)

    def run(self, function, items):
        """As `Workers.run`."""
        self.is_elsewhere = True
        before = set(self.root.rglob("*"))
        results = list(map(function, items))
        for path in sorted(set(self.root.rglob("*")) - before, reverse=True):
            path.rename(path.with_name(f"{path.name}.unseen"))
            self.hidden[path] = self.looks
        self.is_elsewhere = False
        return results


@pytest.fixture
def large(tmp_path, model, monkeypatch):
    monkeypatch.setattr("egeria_al.imagery.image.SMALL_PIXELS", 0)
    return ImageRequest(model, write(tmp_path / "a.tif", scene(300, 400), tiled=True), ReadOptions(), block=256)


def test_tiles_that_workers_described_are_not_described_again(tmp_path, large, monkeypatch):
    tiling = large.tiling()
    alone, shared = FeatureCache(tiling), FeatureCache(tiling, tmp_path / "tiles")
    alone.complete(Workers(), no_progress)
    drive = Drive(tmp_path, monkeypatch, looks=1)
    shared.complete(drive, no_progress)
    assert not shared.folder.exists()
    large.image.unlink()
    assert shared.checksums() == alone.checksums()


@pytest.mark.parametrize("looks", [1, 3])
def test_parts_that_workers_painted_are_found(tmp_path, large, model, monkeypatch, looks):
    drive = Drive(tmp_path, monkeypatch, looks)
    monkeypatch.setattr(FeatureCache, "describe", lambda *arguments: None)  # they are described as they are read
    large.write(large.tiling(), Outputs(tmp_path / "map.tif"), drive, no_progress)
    assert np.array_equal(read(tmp_path / "map.tif"), model.classify(large.image).to_pixels())


def test_a_part_that_never_shows_is_named(tmp_path, large, monkeypatch):
    monkeypatch.setattr(network_drive, "ARRIVAL_SECONDS", 0)
    monkeypatch.setattr(FeatureCache, "describe", lambda *arguments: None)
    drive = Drive(tmp_path, monkeypatch, looks=np.inf)
    with pytest.raises(EgeriaError, match=r"0-0\.npz: was written, but cannot be found"):
        large.write(large.tiling(), Outputs(tmp_path / "map.tif"), drive, no_progress)
