from pathlib import PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import pytest

from egeria_al import EgeriaWarning, Project
from egeria_al.store.database import storage_hazard
from scenes import CLASSES

MOUNTS = [
    ("/", "ext4", "rw"),
    ("/data", "autofs", "rw"),
    ("/data", "nfs4", "rw"),
    ("/data/scratch", "xfs", "rw,errors=remount-ro"),
    ("/Volumes/lab", "smbfs", "rw"),
    ("C:\\", "NTFS", "rw,fixed"),
    ("Z:\\", "NTFS", "rw,remote"),
]


@pytest.mark.parametrize(
    ("folder", "hazard"),
    [
        ("/data/delta", "network"),
        ("/Volumes/lab/delta", "network"),
        ("Z:\\delta", "network"),
        ("\\\\server\\share\\delta", "network"),
        ("/home/ana/Dropbox/delta", "Dropbox"),
        ("C:\\Users\\ana\\Dropbox (Lab)\\delta", "Dropbox"),
        ("C:\\Users\\ana\\OneDrive - State Parks\\delta", "OneDrive"),
        ("/Users/ana/Library/CloudStorage/OneDrive-Personal/delta", "OneDrive"),
        ("G:\\My Drive\\delta", "Google Drive"),
        ("/Users/ana/Library/Mobile Documents/com~apple~CloudDocs/delta", "iCloud"),
        ("/data/scratch/delta", None),
        ("/database/delta", None),
        ("/home/ana/not-in-Dropbox/delta", None),
        ("C:\\delta", None),
        ("\\\\?\\C:\\delta", None),
    ],
)
def test_unsafe_places_are_known(monkeypatch, folder, hazard):
    mounts = [SimpleNamespace(mountpoint=place, fstype=kind, opts=options) for place, kind, options in MOUNTS]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    found = storage_hazard(PureWindowsPath(folder) if "\\" in folder else PurePosixPath(folder))
    assert hazard in found if hazard else found is None


def test_the_warning_comes_once_for_each_place(tmp_path, image):
    with pytest.warns(EgeriaWarning, match="delta: is in a folder that Dropbox synchronises.*Project.merge") as told:
        Project.create(tmp_path / "Dropbox" / "delta", image, CLASSES).close()
    assert len(told) == 1
    Project.open(tmp_path / "Dropbox" / "delta").close()
    moved = (tmp_path / "Dropbox").rename(tmp_path / "OneDrive") / "delta"
    Project.open(moved, read_only=True).close()
    with pytest.warns(EgeriaWarning, match="OneDrive synchronises"):
        Project.open(moved).close()
