"""Worker processes: their cache, their deaths, and a volume that outgrows them."""

import os
import runpy
import signal
from pathlib import Path

import dask.array as da
import gridfuse
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, wait

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def plate():
    return np.random.default_rng(0).random((200, 150), "f4")


def compiles(client):
    return sum(client.run(lambda: gridfuse.stats()["compiles"]).values())


def test_workers_share_the_kernel_cache(client, plate):
    @gridfuse.jit
    def centred(x):
        return np.roll(x, 1, 0) - x.max()

    result = centred(da.from_array(plate, 64))
    counts = [compiles(client)]
    for worker in client.nthreads():
        got = client.compute(result, workers=[worker], allow_other_workers=False).result()
        np.testing.assert_array_equal(got, centred(plate))
        counts.append(compiles(client))
        result = centred(da.from_array(plate, 50))
    assert counts[0] < counts[1] == counts[2]


def test_the_result_survives_a_killed_worker(client, plate):
    heat2d = gridfuse.load(EXAMPLES / "heat.expr").heat2d
    half_way = heat2d(da.from_array(plate, 64), 20).persist()
    wait(half_way)
    holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
    process = client.run(os.getpid, workers=[holder])[holder]
    result = client.compute(heat2d(half_way, 40))
    os.kill(process, signal.SIGKILL)
    np.testing.assert_array_equal(result.result(timeout=300), heat2d(plate, 60))
    assert process not in client.run(os.getpid, on_error="ignore").values()


def test_the_zarr_example(client, tmp_path):
    example = runpy.run_path(str(EXAMPLES / "large_volume.py"))
    source, target = str(tmp_path / "noisy.zarr"), str(tmp_path / "smooth.zarr")
    example["write_noisy_volume"](source, size=40, chunk=24)
    example["filter_volume"](source, target)
    whole = example["diffuse"](zarr.open_array(source)[...], example["STEPS"])
    np.testing.assert_array_equal(zarr.open_array(target)[...], whole)
