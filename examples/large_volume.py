"""Denoises a Zarr volume that is four times as large as its two workers' memory.

    python examples/large_volume.py FOLDER

It writes FOLDER/noisy.zarr and FOLDER/smooth.zarr, of 4 GiB each.
"""

import argparse
import time
from pathlib import Path

import dask.array as da
import gridfuse
import numpy as np
import zarr
from distributed import Client, LocalCluster

STEPS = 4
WORKERS = 2


@gridfuse.jit
def diffuse(volume: np.ndarray, steps: int) -> np.ndarray:
    """Perona and Malik's diffusion, which smooths noise and stops at edges."""
    for _ in range(steps):
        p = np.pad(volume, 1, mode="edge")
        flow = 0.0
        for beside in (
            (p[:-2, 1:-1, 1:-1], p[2:, 1:-1, 1:-1]),
            (p[1:-1, :-2, 1:-1], p[1:-1, 2:, 1:-1]),
            (p[1:-1, 1:-1, :-2], p[1:-1, 1:-1, 2:]),
        ):
            for neighbour in beside:
                step = neighbour - volume
                flow = flow + step / (1 + (step / 0.3) ** 2)
        volume = volume + flow / 7
    return volume


@gridfuse.jit
def add_ball(noise: np.ndarray) -> np.ndarray:
    """Each chunk knows its place in the whole volume."""
    n = len(noise)
    r = (np.arange(n).astype(np.float32) / n - 0.5) ** 2
    return 0.4 * (noise - 0.5) + (r[:, None, None] + r[:, None] + r < 0.16)


def write_noisy_volume(path: str, size: int, chunk: int) -> None:
    noise = da.random.default_rng(0).random((size,) * 3, np.float32, chunks=chunk)
    store(add_ball(noise), path)


def filter_volume(source: str, target: str) -> None:
    store(diffuse(da.from_zarr(source), STEPS), target)


def store(volume: da.Array, path: str) -> None:
    """Uncompressed, since noise does not shrink."""
    array = zarr.create_array(
        path, shape=volume.shape, chunks=volume.chunksize, dtype=volume.dtype, compressors=None
    )
    da.store(volume, array, lock=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--size", type=int, default=1024, help="of each side")
    parser.add_argument("--chunk", type=int, default=128, help="of each side")
    options = parser.parse_args()
    source, target = str(options.folder / "noisy.zarr"), str(options.folder / "smooth.zarr")
    volume_bytes = 4 * options.size**3
    limit = max(volume_bytes // (4 * WORKERS), 512 << 20)
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=limit,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster):
        write_noisy_volume(source, options.size, options.chunk)
        start = time.perf_counter()
        filter_volume(source, target)
        seconds = time.perf_counter() - start
    print(f"{volume_bytes >> 20} MiB in {seconds:.0f} s, on {WORKERS} workers of {limit >> 20} MiB")
    for path in source, target:
        print(f"{path}: noise of {zarr.open_array(path)[:16, :16, :16].std():.3f} in a corner")


if __name__ == "__main__":
    main()
