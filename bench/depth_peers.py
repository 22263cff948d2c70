"""`approximate` beside tensor-train cross (teneva) and a sparse grid: calls, size and evaluation.

Each peer is refined until it meets the tolerance at 3,000 points. Those calls are not counted, nor
are those of its coarser tries, and it makes no claim. The sparse grid is written here in numpy:
dimension-adaptive interpolation on Leja points (Chkifa, Cohen and Schwab).
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import teneva

from depth import build, weights_of
from hard_targets import GROUPS

CASES = [
    ("options", "call", 4),
    ("options", "exchange", 7),
    ("engineering", "Genz product peak", 10),
    ("engineering", "borehole", 8),
    ("engineering", "rotated Runge", 7),
    ("twenty", "multiquadric", 20),
    ("co2", "CO2 density", 2),
    ("three", "chirp", 3),
]
MOST_CROSS_CALLS, MOST_NODES, MOST_DEGREE = 1_000_000, 15_000, 150
# A sweep adds up to 4 to each rank, and teneva's memory grows as the fourth power of that.
MOST_SWEEPS = 10
Function = Callable[[np.ndarray], np.ndarray]


class Surrogate(NamedTuple):
    """A function on [-1, 1] in each input."""

    at: Function
    calls: int
    size: int


def tensor_train(
    f: Function, d: int, rtol: float, is_good: Callable[[Function], bool]
) -> Surrogate:
    for nodes in 8, 12, 18, 27, 40, 64:
        info: dict[str, Any] = {}
        cores = teneva.cross(
            lambda indices, n=nodes: f(teneva.ind_to_poi(indices, -1.0, 1.0, n, "cheb")),
            teneva.rand([nodes] * d, 2, seed=0),
            m=MOST_CROSS_CALLS, e=rtol / 30, dr_max=2, nswp=MOST_SWEEPS, info=info,
        )  # fmt: skip
        series = teneva.func_int(teneva.truncate(cores, rtol / 30))
        found = Surrogate(
            lambda U, s=series: teneva.func_get(U, s, -1.0, 1.0), info["m"], teneva.size(series)
        )
        if is_good(found.at) or info["stop"] == "m":
            break
    return found


def leja_points() -> np.ndarray:
    grid, points = np.cos(np.linspace(0, np.pi, 20_001)), [0.0]
    while len(points) <= MOST_DEGREE:
        points.append(grid[np.abs(2 * (grid[:, None] - points)).prod(axis=1).argmax()])
    return np.array(points)


def sparse_grid(f: Function, d: int, is_good: Callable[[Function], bool]) -> Surrogate:
    leja = leja_points()
    norms = np.array([np.prod(2 * (point - leja[:k])) for k, point in enumerate(leja)])
    indices, surpluses = np.zeros((1, d), int), f(np.zeros((1, d)))

    def at(U: np.ndarray) -> np.ndarray:
        parts = []
        for some in np.array_split(U, len(U) // 100 + 1):
            steps = 2 * (some.T[:, None] - leja[: indices.max(), None])
            newton = (
                np.insert(steps.cumprod(axis=1), 0, 1, axis=1) / norms[: indices.max() + 1, None]
            )
            terms = newton[0][indices[:, 0]]
            for axis in range(1, d):
                terms *= newton[axis][indices[:, axis]]
            parts.append(surpluses @ terms)
        return np.concatenate(parts)

    known, moves = {(0,) * d}, np.eye(d, dtype=int)
    is_open = np.ones(1, bool)
    while len(indices) < MOST_NODES and not is_good(at):
        # Refine the largest surpluses, and add whatever keeps the set downward closed.
        order = np.flatnonzero(is_open)[np.argsort(-np.abs(surpluses[is_open]))]
        is_open[chosen := order[: max(len(indices) // (3 * d), 5)]] = False
        pending = [tuple(k) for k in (indices[chosen, None] + moves).reshape(-1, d).tolist()]
        new = set()
        while pending:
            if (k := pending.pop()) not in known and 0 <= min(k) <= max(k) <= MOST_DEGREE:
                known.add(k)
                new.add(k)
                pending += map(tuple, (k - moves).tolist())
        for level in sorted({sum(k) for k in new}):
            batch = np.array(sorted(k for k in new if sum(k) == level))
            surpluses = np.append(surpluses, f(leja[batch]) - at(leja[batch]))
            indices = np.vstack([indices, batch])
        is_open = np.append(is_open, np.ones(len(new), bool))
    return Surrogate(at, len(indices), len(indices))


def compare(group: str, name: str, d: int) -> None:
    rtol, _, problems = GROUPS[group]
    problem = next(each for each in problems if (each.name, len(each.domain)) == (name, d))
    low, high = np.array(problem.domain).T

    def scaled(U: np.ndarray) -> np.ndarray:
        return np.clip(low + (U + 1) / 2 * (high - low), low, high)

    def f(U: np.ndarray) -> np.ndarray:
        return problem.f(scaled(U))

    rng = np.random.default_rng(1)
    U = (rng.uniform(-1, 1, (3000, d)) * rng.uniform(0.3, 2, (3000, 1))).clip(-1, 1)
    truth = f(U)

    def error(at: Function) -> float:
        return float(np.abs(at(U) - truth).max() / np.ptp(truth))

    model, *_ = build(problem, rtol)
    X = scaled(U)
    surrogates = {
        "widenet": Surrogate(lambda _: model(X), model.calls, weights_of(model.network)),
        "tensor train": tensor_train(f, d, rtol, lambda at: error(at) <= rtol),
        "sparse grid": sparse_grid(f, d, lambda at: error(at) <= rtol),
    }
    for label, (at, calls, size) in surrogates.items():
        times = []
        for _ in range(3):
            start = time.perf_counter()
            at(U)
            times.append(time.perf_counter() - start)
        print(
            f"d={d:<3}{name:18} {label:13} {calls:9,} calls {size:8,} numbers "
            f"{1e6 * min(times) / len(U):8.2f} us a point, error/tolerance {error(at) / rtol:.2g}",
            flush=True,
        )


if __name__ == "__main__":
    for case in CASES:
        compare(*case)
