"""What keeping calls costs, how busy workers are, and how soon `max_seconds` is obeyed."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

import widenet as wn
from harness import verdict

BOX = [(0, 1)] * 2


def cheap(X: np.ndarray) -> np.ndarray:
    return np.sin(3 * X[..., 0]) * np.exp(X[..., 1])


def time_store(folder: Path) -> None:
    for vectorized, cells in (True, 700), (False, 10):
        for run in "first run", "rerun":
            began, samples = time.perf_counter(), wn.Samples(folder / f"{cells}.db")
            wn.towers(cheap, BOX, cells=cells, vectorized=vectorized, samples=samples)
            seconds = time.perf_counter() - began
            print(f"vectorized={vectorized}, {run}: {len(samples):,} points in {seconds:.1f} s")


def time_workers(workers: int, seconds: float, max_calls: int) -> None:
    def slow(x: np.ndarray) -> np.ndarray:
        value = cheap(np.require(x))
        time.sleep(seconds)
        return value

    began = time.perf_counter()
    try:
        calls = wn.approximate(
            slow, BOX, 1e-9, max_calls=max_calls, vectorized=False, workers=workers
        ).calls
    except wn.ToleranceError as error:
        calls = len(error.samples)
    busy = calls * seconds / workers / (time.perf_counter() - began)
    verdict(f"share of the time that {workers} workers are busy, in {calls} calls", busy, 0.7)


def time_deadline() -> None:
    def hard(X: np.ndarray) -> np.ndarray:
        return np.cos(9 * X).prod(axis=1)

    builds = {
        "fitting": lambda: wn.approximate(hard, [(0, 1)] * 6, 1e-4, max_seconds=1),
        "a proof": lambda: wn.towers(hard, [(0, 1)] * 3, cells=30, prove=True, max_seconds=1),
        "a grid": lambda: wn.towers(hard, [(0, 1)] * 3, cells=450, max_seconds=1),
    }
    for name, build in builds.items():
        began = time.perf_counter()
        with suppress(wn.ToleranceError):
            build()
        late = time.perf_counter() - began - 1
        verdict(f"seconds past max_seconds in {name}", late, 1, at_most=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        time_store(Path(folder))
    time_deadline()
    time_workers(8, 0.2, 200)


if __name__ == "__main__":
    main()
