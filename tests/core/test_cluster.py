"""Against real workers, and a scheduler that cannot import the package."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from egeria_al import ClusterError, EgeriaWarning
from egeria_al.core.cluster import INSTALL, LIBRARIES, _version_fault, workers_for
from scenes import ROOT, expecting

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")

NO_PACKAGE = "sys.modules['egeria_al'] = None"
OWN = Path("/proc/self/cwd")  # one path, which leads each process to a folder of its own
needs_own_folders = pytest.mark.skipif(not OWN.exists(), reason="needs Linux's /proc")


def wait_until(condition):
    end = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


@contextmanager
def dask(program, arguments, folder, prelude):
    script = f"import sys; {prelude}; from distributed.cli.dask_{program} import main; main()"
    command = [sys.executable, "-c", script, *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0"], cwd=folder) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    file = tmp_path_factory.mktemp("scheduler") / "address.json"
    with (
        dask("scheduler", ["--port", "0", "--scheduler-file", file], file.parent, NO_PACKAGE),
        distributed.Client(scheduler_file=file, set_as_default=False, timeout=120) as connected,
    ):
        yield connected


@contextmanager
def worker(client, folder, prelude=f"sys.path.insert(0, {str(ROOT)!r})"):
    """Yields its address."""
    before = set(client.nthreads())
    with dask("worker", [client.scheduler.address, "--nthreads", "1", "--no-nanny"], folder, prelude):
        wait_until(lambda: set(client.nthreads()) - before)
        (address,) = set(client.nthreads()) - before
        yield address
    wait_until(lambda: address not in client.nthreads())


def cluster(client, folder, *images):
    return workers_for(None, client.scheduler.address, list(images), folder)


def refusal(client, folder, *images):
    with pytest.raises(ClusterError) as raised, cluster(client, folder, *images):
        pass
    return str(raised.value)


def test_a_worker_without_the_package_is_refused_whenever_it_joins(client, tmp_path, image, model):
    with ExitStack() as started:
        with (
            pytest.warns(EgeriaWarning, match="no workers yet"),
            pytest.raises(ClusterError, match="has no egeria-al") as late,
            cluster(client, tmp_path / "out") as workers,
        ):
            address = started.enter_context(worker(client, tmp_path, NO_PACKAGE))
            list(workers.run(os.mkdir, [tmp_path / "done"]))
        with pytest.raises(ClusterError) as early:
            model.classify_all(image, tmp_path / "out", scheduler=client.scheduler.address)
    assert str(early.value) == str(late.value)
    assert str(early.value).startswith(f"The worker {address} has no egeria-al") and str(early.value).endswith(INSTALL)
    assert not (tmp_path / "done").exists()
    assert not (tmp_path / "out").exists()


def test_other_source_under_the_same_version_is_refused(client, tmp_path):
    copy = shutil.copytree(ROOT / "egeria_al", tmp_path / "egeria_al", ignore=shutil.ignore_patterns("__pycache__"))
    module = copy / "core" / "tiles.py"
    source = module.read_text()
    module.write_text(source + "OTHER = 1\n")
    with worker(client, tmp_path, f"sys.path.insert(0, {str(tmp_path)!r})") as address:
        assert refusal(client, tmp_path).startswith(f"The worker {address} has another release of egeria-al")
        client.run(exec, "import egeria_al.core.tiles", {})
        module.write_text(source)
        assert refusal(client, tmp_path).startswith(f"The worker {address} still runs the egeria-al that it had")


@expecting("no workers yet")
def test_a_program_that_began_before_an_update_is_refused_too(client, tmp_path, monkeypatch):
    monkeypatch.setattr("psutil.Process.create_time", lambda process: 0)
    assert "updated since this program started" in refusal(client, tmp_path)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, None),
        ({"host": {"python": "3.9.1.final.0"}}, "runs Python 3.9"),
        ({"packages": {"numpy": "1.0"}}, "has numpy 1.0. Run `pip install numpy=="),
        ({"packages": {"scikit-learn": None}}, "has no scikit-learn. Run `pip install scikit-learn=="),
    ],
)
def test_python_and_the_libraries_count(change, said):
    here = distributed.versions.get_versions(LIBRARIES)
    found = _version_fault(here, {part: here[part] | change.get(part, {}) for part in here})
    assert found.startswith(said) if said else found is None


@pytest.fixture(scope="class")
def late(client, tmp_path_factory):
    """Its folder and address, and what it made of work that was waiting for it."""
    folder = tmp_path_factory.mktemp("worker")
    with ExitStack() as started:
        with pytest.warns(EgeriaWarning, match="no workers yet"), cluster(client, folder) as workers:
            address = started.enter_context(worker(client, folder))
            results = sorted(workers.run(abs, range(-5, 0)))
        yield folder, address, results


class TestWithASoundWorker:
    def test_one_that_joins_late_does_each_task_once(self, late):
        assert late[2] == [1, 2, 3, 4, 5]

    def test_a_missing_module_is_named(self, client, late, tmp_path):
        with pytest.raises(ClusterError, match=f"{late[1]} cannot run.*absent"), cluster(client, tmp_path) as workers:
            list(workers.run(__import__, ["absent"]))

    @needs_own_folders
    def test_it_must_see_the_same_images(self, client, late, tmp_path, monkeypatch):
        folder, address, _ = late
        monkeypatch.chdir(tmp_path)
        ours, theirs, shared = tmp_path / "a.tif", folder / "a.tif", OWN / "a.tif"
        content = bytes(1_000_000)
        ours.write_bytes(content)
        assert refusal(client, tmp_path, shared).startswith(f"The worker {address} cannot read {shared}. Mount")
        other = f"The worker {address} has other content than this machine in {shared}."

        theirs.write_bytes(content[:-1] + b"x")
        shutil.copystat(ours, theirs)
        assert refusal(client, tmp_path, shared).startswith(other)

        theirs.write_bytes(content[:100_000] + b"x" + content[100_001:])  # between two samples
        os.utime(theirs, (1, 1))
        assert refusal(client, tmp_path, shared).startswith(other)

        theirs.write_bytes(content)
        os.utime(theirs, (2, 2))
        with cluster(client, tmp_path, shared) as workers:
            assert list(workers.run(abs, [-1])) == [1]
        assert list(tmp_path.iterdir()) == [ours]

    @needs_own_folders
    def test_it_must_share_the_folder(self, client, late, tmp_path, monkeypatch):
        folder, address, _ = late
        monkeypatch.chdir(tmp_path)
        (folder / "out").mkdir()
        client.run(exec, "from egeria_al.core import cluster; cluster.TOKEN_SECONDS = 0", {})
        assert refusal(client, OWN / "out").startswith(f"The worker {address} does not share the folder {OWN / 'out'}")
        assert list(tmp_path.iterdir()) == []
