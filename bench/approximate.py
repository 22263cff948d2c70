"""Time, width and calls of `approximate` on standard functions, with an independent check."""

import argparse
import time

import numpy as np

import widenet as wn
from functions import Problem, problems

# Inputs: rtol, and the seconds allowed.
TARGETS = {1: (1e-8, 1), 2: (1e-5, 5), 3: (1e-4, 10), 6: (1e-3, 15), 7: (1e-2, 15), 8: (1e-2, 15)}
TARGETS[10] = 1e-2, 15


def worst_error(model: wn.Approximation, problem: Problem) -> float:
    """Return the worst error that many random points find, refined by random local moves."""
    rng = np.random.default_rng(1)
    low, high = np.array(problem.domain).T

    def errors(unit: np.ndarray) -> np.ndarray:
        X = np.clip(low + unit * (high - low), low, high)
        return np.abs(model(X) - problem.f(X).ravel())

    unit = rng.uniform(-0.15, 1.15, (400_000, len(low))).clip(0, 1)
    unit[:200_000] = rng.random((200_000, len(low)))
    # Errors also peak in thin layers on the faces.
    gaps = rng.choice([-1, 1], 100_000) * 10 ** -rng.uniform(1, 5, 100_000) % 1
    unit[np.arange(300_000, 400_000), rng.integers(len(low), size=100_000)] = gaps
    best = unit[np.argsort(errors(unit))[-1000:]]
    for step in np.geomspace(0.3, 1e-3, 150):
        moves = step * rng.normal(size=best.shape) * (rng.random(best.shape) < 0.5)
        trial = (best + moves).clip(0, 1)
        best = np.where((errors(trial) > errors(best))[:, None], trial, best)
    return float(errors(best).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", type=int, nargs="*", default=list(TARGETS))
    wn.approximate(np.sin, (0, 1), 0.1)  # Imports scipy, which is not what is timed.
    for problem in problems(parser.parse_args().inputs):
        rtol, allowed = TARGETS[len(problem.domain)]
        start, met = time.perf_counter(), True
        try:
            model = wn.approximate(problem.f, problem.domain, rtol=rtol)
        except wn.ToleranceError as error:
            model, met = error.best, False
        seconds = time.perf_counter() - start
        print(
            f"d={len(problem.domain):<3}{problem.name:18} rtol={rtol:.0e} {seconds:6.2f} s "
            f"width {model.network.widths[0]:4} calls {model.calls:7} {model.guarantee:9}"
            f"found/claimed {worst_error(model, problem) / model.error:.2f} "
            f"{'met' if met and seconds <= allowed else 'MISSED'}{'' if met else ' (tolerance)'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
