"""A network on a Dask array that is larger than the workers' memory, against the direct call."""

import tempfile
import timeit
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import widenet as wn
from harness import THREADS, verdict

D, WIDTH, CHUNK_ROWS, CHUNKS, LIMIT = 16, 2048, 250_000, 64, 500e6


def main() -> None:
    rng = np.random.default_rng(0)
    network = wn.shallow(rng.normal(size=(WIDTH, D)) / 4, 0, rng.normal(size=WIDTH))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.npy") for index in range(CHUNKS)]
        for path in paths:
            np.save(path, rng.random((CHUNK_ROWS, D)))
        totals = []

        def direct() -> None:
            totals.append(sum(network(np.load(path, mmap_mode="r")).sum() for path in paths))

        def load(block_id: tuple[int, ...]) -> np.ndarray:
            return np.load(paths[block_id[0]], mmap_mode="r")

        X = da.map_blocks(load, chunks=((CHUNK_ROWS,) * CHUNKS, (D,)), meta=np.empty((0, 0)))
        alone = min(timeit.repeat(direct, number=1, repeat=2))
        options = {"n_workers": THREADS, "threads_per_worker": 1, "memory_limit": LIMIT}
        with (
            LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options) as cluster,
            Client(cluster),
        ):
            shared = min(
                timeit.repeat(lambda: totals.append(network(X).sum().compute()), number=1, repeat=2)
            )
    assert np.allclose(totals, totals[0])
    what = f"{X.nbytes / 1e9:.1f} GB on {THREADS} workers of {LIMIT / 1e9} GB"
    verdict(f"{what}, {alone:.1f} s alone: overhead", shared / alone - 1, 0.2, at_most=True)


if __name__ == "__main__":
    main()
