"""`fit` with the depth that it chooses, against one layer: error, size, time and claim."""

import argparse
import time
from statistics import geometric_mean

import numpy as np

import widenet as wn
from composed import engineering
from functions import NAMED, Problem, genz
from harness import verdict

FRESH = 40_000


def hard() -> list[Problem]:
    peaks = [genz(6)[1], genz(10)[3], genz(8)[2], genz(20)[1]]
    return [*peaks, *engineering(), *(each for each in NAMED if each.name == "OTL circuit")]


def compare(problem: Problem, rows: int, noise: float, seed: int) -> np.ndarray:
    """Return the error, weights, seconds and error over claim: for one layer, and by default."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(*np.array(problem.domain).T, (rows + FRESH, len(problem.domain)))
    y = problem.f(X)
    y = y + noise * y.std() * rng.normal(size=len(y))
    results, cells = [], []
    for depth in 1, None:
        start = time.process_time()
        model = wn.fit(X[:rows], y[:rows], depth=depth, seed=seed)
        seconds = time.process_time() - start
        error = np.sqrt(np.mean(np.square(model(X[rows:]) - y[rows:])))
        weights = sum(layer.weight.size + layer.bias.size for layer in model.network.layers)
        results.append([error / y.std(), weights, seconds, error / model.error])
        cells.append("{:.1e} {:6} weights {:4.1f} s, {:.2f} of the claim".format(*results[-1]))
    label = f"{problem.name}, d={len(problem.domain)}, noise {noise:g}"
    print(f"{label:38}", " | ".join(cells), model.network.widths, flush=True)
    return np.array(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    clean = np.array([compare(each, options.rows, 0, options.seed) for each in hard()])
    noisy = np.array([compare(each, options.rows, 0.1, options.seed) for each in engineering()])
    gains, slower = clean[:, 0] / clean[:, 1], noisy[:, 1] / noisy[:, 0]
    verdict("error below one layer's, geometric mean", geometric_mean(gains[:, 0]), 5)
    verdict("weights below one layer's, geometric mean", geometric_mean(gains[:, 1]), 2)
    verdict("worst error over its claim", clean[:, 1, 3].max(), 3, at_most=True)
    verdict("time with noise, over one layer's", geometric_mean(slower[:, 2]), 1.3, at_most=True)


if __name__ == "__main__":
    main()
