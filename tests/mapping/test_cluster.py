import subprocess
import sys
import time

import numpy as np
import pytest

from pseudo_terminal import EGERIA
from scenes import read, scene, write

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
            command = subprocess.Popen([EGERIA, *arguments], cwd=tmp_path)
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
