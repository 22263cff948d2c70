"""`approximate` with 100 to 1,000 inputs: time, memory, and each claim beside the worst error.

Usage: bench/run many_inputs [NAME ...] [--inputs D ...] [--seeds S ...] [--traced] [--no-check]
Each case runs in a process of its own, so that its memory is its own.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

import widenet as wn

sys.path.append(str(Path(__file__).parents[1] / "tests" / "oracles"))
from sums import worst_by_ascent, worst_of_chain, worst_of_sum

RTOL = 1e-3


class Case(NamedTuple):
    f: Callable[[Any], Any]
    box: Any
    worst: Callable[..., Any] = worst_by_ascent


def cases(d: int, seed: int) -> dict[str, Case]:
    rng = np.random.default_rng([d, seed])
    cube, unit = [(-1, 1)] * d, [(0, 1)] * d
    a, b, c = rng.uniform(1, 5, d), rng.uniform(0, 6, d), rng.uniform(-0.8, 0.8, d)
    A = rng.normal(size=(10, d))
    A /= np.abs(A).sum(axis=1, keepdims=True)
    few, sides = rng.choice(d, 6, replace=False), 10 ** rng.uniform(-4, 5, d)
    unscaled = np.column_stack([3 * sides, 5 * sides])

    def ridge(r: int, g: Callable[[Any], Any]) -> Case:
        return Case(lambda X: g((X @ A[:r].T).T), cube, partial(worst_by_ascent, directions=A[:r]))

    def waves(X: Any) -> Any:
        return np.sin(a * X + b).sum(1)

    def kinds(X: Any) -> Any:
        Y = a * (X - c)
        terms = np.abs(Y[:, ::5]), np.exp(Y[:, 1::5] / 4), 1 / (1 + Y[:, 2::5] ** 2)
        return sum(x.sum(1) for x in (*terms, np.sqrt(1 + X[:, 3::5]), np.cos(Y[:, 4::5])))

    def rosenbrock(X: Any) -> Any:
        return (100 * (X[:, 1:] - X[:, :-1] ** 2) ** 2 + (1 - X[:, :-1]) ** 2).sum(1)

    def fours(X: Any) -> Any:
        w, x, y, z = (X[:, i::4] for i in range(4))
        return (np.sin(w + x * y) * (2 + z)).sum(1)

    def active(X: Any) -> Any:
        x = X[:, few].T
        return np.sin(np.pi * x[0] * x[1]) * (1 + x[2]) + x[3] * np.exp(x[4] * x[0]) + x[5] ** 2

    def bumps(X: Any) -> Any:
        return (X**2 + 0.1 * np.exp(-(((X - c) / 0.02) ** 2))).sum(1)

    return {
        "mean": Case(lambda X: np.sin(3 * X.mean(1)), unit),
        "ridge": ridge(1, lambda z: np.abs(z[0] - 0.3) + np.sin(8 * z[0])),
        "2 directions": ridge(2, lambda z: np.sin(4 * z[0]) * np.exp(z[1])),
        "3 directions": ridge(3, lambda z: np.exp(-2 * (z**2).sum(0))),
        "5 directions": ridge(5, lambda z: np.sin(2 * z[0] + z[1] * z[2]) + z[3] * np.exp(z[4])),
        "10 directions": ridge(10, lambda z: np.tanh(2 * z + 0.3).sum(0) + z[0] * z[1]),
        "6 active": Case(active, unit),
        "waves": Case(waves, cube, worst_of_sum),
        "five kinds": Case(kinds, cube, worst_of_sum),
        "narrow bumps": Case(bumps, cube, worst_of_sum),
        "Rastrigin": Case(
            lambda X: (X**2 - 10 * np.cos(2 * np.pi * X)).sum(1), [(-5.12, 5.12)] * d, worst_of_sum
        ),
        "unscaled": Case(lambda X: 1e6 + waves(X / sides - 4), unscaled, worst_of_sum),
        "3 outputs": Case(
            lambda X: np.column_stack([waves(X), 1e4 * X**2 @ a, X @ b]), cube, worst_of_sum
        ),
        "Rosenbrock": Case(rosenbrock, [(-2, 2)] * d, worst_of_chain),
        "chain": Case(
            lambda X: np.sin(a[1:] / 3 * X[:, 1:] * X[:, :-1] + b[1:]).sum(1), cube, worst_of_chain
        ),
        "groups of 4": Case(fours, unit),
        "sum and 1 direction": Case(lambda X: waves(X) / d + np.sin(3 * X.mean(1)), cube),
        "sum and 3 directions": Case(
            lambda X: waves(X) / d + np.cos(2 * X @ A[0]) + (X @ A[1]) * (X @ A[2]),
            cube,
            partial(worst_by_ascent, directions=A[:3]),
        ),
        "wide Gaussian": Case(lambda X: np.exp(-(a * (X - c) ** 2).mean(1)), cube),
        "Gaussian": Case(lambda X: np.exp(-((X - c / 4) ** 2).sum(1)), cube),
        "log-sum-exp": Case(lambda X: logsumexp(a * X, axis=1), cube),
        "product": Case(lambda X: (1 + 2 * np.sin(a * X + b) / d).prod(1), cube),
        "no structure": Case(partial(_dense, rng.normal(size=(d, 60)) / d**0.5), cube),
    }


def _dense(W: Any, X: Any) -> Any:
    return np.sin(X @ W).sum(1)


def run(name: str, d: int, seed: int, options: argparse.Namespace) -> None:
    f, box, worst = cases(d, seed)[name]
    target = f if options.traced else lambda X: f(np.frombuffer(X.tobytes()).reshape(X.shape))
    start, cpu, outcome = time.perf_counter(), time.process_time(), ""
    try:
        model = wn.approximate(target, box, rtol=RTOL, seed=seed)
    except wn.ToleranceError as error:
        assert error.best is not None
        model, outcome = error.best, "REFUSED: " + str(error).rpartition("). ")[2][:60]
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    ratio = np.nan if options.no_check else (worst(model.network, f, box) / model.errors).max()
    print(
        f"{name:21}{d:6}{seconds:7.1f}{cpu:7.1f}{megabytes:6}{model.calls:10,}"
        f"{sum(model.network.widths):8,}{ratio:7.2f}  {outcome or model.guarantee}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--inputs", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--traced", action="store_true")
    parser.add_argument("--no-check", action="store_true")
    options = parser.parse_args()
    print(f"{'':21}inputs      s  CPU s    MB     calls neurons  worst/claim")
    for d in options.inputs:
        for name in options.names or cases(d, 0):
            for seed in options.seeds:
                process = multiprocessing.Process(target=run, args=(name, d, seed, options))
                process.start()
                process.join()


if __name__ == "__main__":
    main()
