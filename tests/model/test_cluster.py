import subprocess
import sys
import time

import numpy as np
import pytest
from affine import Affine

from scenes import UTM, expecting, read, scene, write

distributed = pytest.importorskip("distributed", reason="the cluster extra is not installed")


def wait_until(condition):
    end = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def test_a_cluster_that_loses_a_worker_makes_the_same_map(tmp_path, image, model, model_file):
    large = write(tmp_path / "large.tif", np.tile(scene(), (1, 45, 85)), tiled=True)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", processes=True, dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        start = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--host", "127.0.0.1", "--nthreads", "1"]
        workers = [subprocess.Popen([*start, "--no-nanny", "--no-dashboard"], cwd=image.parent) for _ in range(2)]
        try:
            wait_until(lambda: len(cluster.scheduler.workers) == 2)
            arguments = ["classify", "large.tif", image, "--model", model_file, "-o", "out", "--scheduler", address]
            command = subprocess.Popen([sys.executable, "-m", "egeria_al", *arguments], cwd=tmp_path)
            workers.append(command)
            wait_until(lambda: all(worker.processing for worker in list(cluster.scheduler.workers.values())))
            workers[0].kill()
            assert not (tmp_path / "out" / "large.tif").exists()
            assert command.wait(300) == 0
            assert len(cluster.scheduler.workers) == 1
        finally:
            for process in workers:
                process.kill()
                process.wait()
    for source in (large, image):
        assert np.array_equal(read(tmp_path / "out" / source.name), model.classify(source).to_pixels())


@expecting("unlike anything labelled")
def test_a_cluster_paints_a_surveys_map_across_its_joins(tmp_path, project):
    beside = UTM["transform"] * Affine.translation(144, 5)
    project.add(write(tmp_path / "b.tif", scene(seed=1), transform=beside))
    expected = read(project.copy(tmp_path / "copy").map(tmp_path / "alone", jobs=1).map)
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        result = project.map(tmp_path / "map", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks == 2
    assert np.array_equal(read(result.map), expected)
