"""Towers, hats and interpolants against interpn, scipy and numpy; building time; memory."""

import multiprocessing
import resource
import time
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import widenet as wn
from harness import THREADS, Job, fastest_peer, race, verdict

POINTS = 1_000_000


class Grid(NamedTuple):
    d: int
    activation: str

    @property
    def samples(self) -> int:
        return round(1e6 ** (1 / self.d))

    def points(self) -> Any:
        return np.random.default_rng(0).random((POINTS, self.d))

    def table(self) -> tuple[list[Any], Any]:
        axes = [np.linspace(0, 1, self.samples)] * self.d
        return axes, wave(np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1))


def wave(X: Any) -> Any:
    return np.sin(X.sum(axis=-1) / X.shape[-1])


def grid_widenet(case: Grid) -> list[Job]:
    cells = case.samples - (case.activation == "relu")
    model = wn.towers(wave, [(0, 1)] * case.d, cells=cells, activation=case.activation)
    return [partial(model, case.points())]


def grid_interpn(case: Grid) -> list[Job]:
    from interpn import interpn

    job = partial(interpn, list(case.points().T.copy()), *case.table(), grid_kind="regular")
    return [partial(job, max_threads=threads) for threads in {1, THREADS}]


def grid_scipy(case: Grid) -> list[Job]:
    from scipy.interpolate import RegularGridInterpolator

    return [partial(RegularGridInterpolator(*case.table()), case.points())]


def grids_agree(case: Grid, answer: Any, first: Any) -> bool:
    # They are different approximations of one function, each within its own error of it.
    order = 2 if case.activation == "relu" else 1
    return bool(np.abs(answer - first).max() < case.samples**-order)


def knots(spacing: str) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    power = {"random": 1, "clustered": 8}[spacing]
    x = np.sort(rng.random(100_000)) ** power
    return rng.uniform(0.001, 0.999, POINTS) ** power, x, np.sin(9 * x)


def line_widenet(spacing: str) -> list[Job]:
    queries, x, y = knots(spacing)
    return [partial(wn.interpolate(x, y), queries)]


def line_numpy(spacing: str) -> list[Job]:
    return [partial(np.interp, *knots(spacing))]


def building_overhead(d: int, activation: str) -> float:
    """Return the seconds, outside f, that ten million towers or hats take to build."""
    in_f = 0.0

    def timed(X: Any) -> Any:
        nonlocal in_f
        start = time.perf_counter()
        values = wave(X.reshape(len(X), -1))
        in_f += time.perf_counter() - start
        return values

    cells = round(1e7 ** (1 / d)) - (activation == "relu")
    start = time.perf_counter()
    wn.towers(timed, [(0, 1)] * d, cells=cells, activation=activation)
    return time.perf_counter() - start - in_f


def extra_megabytes(d: int) -> float:
    """Return the peak memory of building and calling a million neurons, beyond the arrays."""
    rng = np.random.default_rng(0)
    W, b, v, X = (rng.random(shape) for shape in [(10**6, d), 10**6, 10**6, (20_000, d)])
    before = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    result = wn.shallow(W, b, v)(X)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return (peak - before - sum(array.nbytes for array in (W, b, v, result))) / 1e6


def main() -> None:
    contenders = {"widenet": grid_widenet, "interpn": grid_interpn, "scipy": grid_scipy}
    grids = [Grid(d, activation) for d in range(2, 7) for activation in ("sigmoid", "relu")]
    for case, times in race(contenders, grids, grids_agree):
        peer, ratio = fastest_peer(times)
        verdict(f"{case}, {times['widenet'] * 1e3:.2f} ms, against {peer}", ratio, 2)
    lines = {"widenet": line_widenet, "numpy": line_numpy}
    for case, times in race(lines, ["random", "clustered"], lambda _, a, b: np.allclose(a, b)):
        what = f"interpolate, {case} knots, {times['widenet'] * 1e3:.2f} ms, against np.interp"
        verdict(what, fastest_peer(times)[1], 3)
    for d in 1, 2, 3, 7:
        seconds = max(building_overhead(d, activation) for activation in ("sigmoid", "relu"))
        verdict(f"seconds to build ten million, d={d}", seconds, 1, at_most=True)
    for d in 2, 32:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            extra = pool.apply(extra_megabytes, [d])
        verdict(f"extra MB for a million neurons, d={d}", extra, 64, at_most=True)


if __name__ == "__main__":
    main()
