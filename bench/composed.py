"""The time and size of networks that are built and proved by pieces, and their sampled errors."""

import argparse
import time

import numpy as np
from scipy.special import ndtr

import widenet as wn
from functions import NAMED, Problem, genz, rosenbrock


def black_scholes(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * ndtr(d1) - strike * np.exp(-rate * years) * ndtr(d1 - spread)


def engineering() -> list[Problem]:
    box = [(50, 150), (80, 120), (0.1, 2), (0, 0.1), (0.1, 0.6)]
    call = Problem("Black-Scholes", lambda X: black_scholes(*X.T), box)
    return [*(x for x in NAMED if x.name in ("borehole", "piston", "wing weight")), call]


def many_inputs(d: int) -> list[Problem]:
    rng, cube = np.random.default_rng(0), [(0, 1)] * d
    a, w, roots = rng.uniform(1, 3, d), rng.uniform(0.2, 0.8, d), np.sqrt(np.arange(1, d + 1))

    def griewank(X):
        return 1 + (X**2).sum(1) / 4000 - np.cos(X / roots).prod(1)

    return [
        *genz(d),
        Problem("sharp product peak", lambda X: (1 / (1 + (a * (X - w)) ** 2)).prod(1), cube),
        Problem("sharp Gaussian", lambda X: np.exp(-((a * (X - w)) ** 2).sum(1)), cube),
        Problem("sum of sines", lambda X: np.sin(3 * a * X + w).sum(1), cube),
        Problem("Rosenbrock", rosenbrock, [(-2, 2)] * d),
        Problem("Griewank", griewank, [(-20, 20)] * d),
    ]


def report(problem: Problem, rtol: float, allowed: float, activation: str | None) -> None:
    start = time.perf_counter()
    try:
        model = wn.approximate(
            problem.f, problem.domain, rtol=rtol, activation=activation, prove=True
        )
    except wn.ToleranceError as error:
        print(f"{problem.name:20} {activation} MISSED {error}", flush=True)
        return
    seconds, (low, high) = time.perf_counter() - start, np.array(problem.domain).T
    unit = np.random.default_rng(1).uniform(-0.1, 1.1, (20_000, len(low))).clip(0, 1)
    X = np.vstack([low + (high - low) * unit, model.samples.X])
    found, widths = np.abs(model(X) - problem.f(X)).max(), model.network.widths
    print(
        f"d={len(low):<4}{problem.name:20}{activation or 'default':9}rtol={rtol:.0e} "
        f"{seconds:5.1f} s {sum(widths):6,} neurons {len(widths):3} layers, proved "
        f"{model.error / model.claim.tolerances[0]:8.2g} of the tolerance, found "
        f"{found / model.error:5.2g} of that: {'met' if seconds <= allowed else 'MISSED'}",
        flush=True,
    )
    assert found <= model.error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["engineering", "many", "scaling"])
    parser.add_argument("activations", nargs="*", default=["default", "tanh", "relu"])
    arguments = parser.parse_args()
    for name in arguments.activations:
        activation, is_kinked = None if name == "default" else name, name.endswith("relu")
        if arguments.what == "engineering":
            for problem in engineering():
                report(problem, *((1e-3, 30) if is_kinked else (1e-6, 15)), activation)
            continue
        for d in [100] if arguments.what == "many" else [25, 100, 400]:
            for problem in many_inputs(d):
                report(problem, 1e-3 if is_kinked else 1e-5, 0.3 * max(d, 100), activation)


if __name__ == "__main__":
    main()
