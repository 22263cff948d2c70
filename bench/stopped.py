"""How well claims hold that cost no calls: `.best` of a stopped build, and all-stored budgets.

Also those of builds that skip failures.
"""

import itertools
import sys
from functools import partial
from typing import Any

import numpy as np

import widenet as wn
from approximate import worst_error
from functions import Problem, problems


def stopped(problem: Problem, calls: int, **options: object) -> wn.Approximation | None:
    """Return `.best`, or the model if the build ends before that call."""
    count = itertools.count()

    def f(x: np.ndarray) -> np.ndarray:
        if next(count) == calls:
            raise KeyboardInterrupt
        return problem.f(np.asarray(x, float)[None])[0]

    try:
        return wn.approximate(
            f, problem.domain, rtol=1e-4, prove=False, vectorized=False, **options
        )
    except (KeyboardInterrupt, wn.ToleranceError) as error:
        return error.best


def stored(problem: Problem, calls: int, share: float = 1) -> wn.Approximation:
    """Build from random rows alone, which fill this share of the first axis."""
    low, high = np.array(problem.domain, float).T
    unit = np.random.default_rng(calls).random((calls, len(low)))
    unit[:, 0] *= share
    samples, X = wn.Samples(), low + unit * (high - low)
    samples.add(X, problem.f(X))
    try:
        return wn.approximate(
            problem.f, problem.domain, rtol=2e-2, prove=False, max_calls=calls, samples=samples
        )
    except wn.ToleranceError as error:
        return error.best


CASES = {
    "stopped at 150 of 300": lambda problem: stopped(problem, 150, max_calls=300),
    "stopped at 280 of 300": lambda problem: stopped(problem, 280, max_calls=300),
    "stopped at 300": lambda problem: stopped(problem, 300),
    "stopped at 2,500": lambda problem: stopped(problem, 2500),
    "stopped at 5,000": lambda problem: stopped(problem, 5000),
    "100 stored": lambda problem: stored(problem, 100),
    "3,000 stored": lambda problem: stored(problem, 3000),
    "500 stored in half": lambda problem: stored(problem, 500, 0.5),
}


FAILING = {
    "a corner": lambda X: X.mean(axis=1) > 0.75,
    "a ball": lambda X: np.square(X - 0.5).sum(axis=1) < 0.06,
    "most": lambda X: X[:, 0] < 0.6,
    "1% at random": lambda X: np.sin(1e6 * (1 + X).prod(axis=1)) > 0.9995,
}
ROUTES = {
    "hats": partial(wn.towers, tol=1e-2, activation="relu"),
    "towers": partial(wn.towers, tol=0.2),
    "approximate": partial(wn.approximate, tol=3e-3),
    "200 calls": partial(wn.approximate, tol=3e-2, max_calls=200),
}


def skipped() -> None:
    def truth(X: np.ndarray) -> np.ndarray:
        return np.sin(3 * X[:, 0]) * np.exp(X[:, 1:].mean(axis=1))

    for name, route in ROUTES.items():
        ratios = []
        for fails, d, seed in itertools.product(FAILING.values(), (2, 3), range(2)):
            X = np.random.default_rng(9).uniform(-0.1, 1.1, (300_000, d)).clip(0, 1)
            X = X[~fails(X)]

            def f(X: np.ndarray, fails: Any = fails) -> np.ndarray:
                return np.where(fails(X), np.nan, truth(X))

            try:
                model = route(f, [(0, 1)] * d, failures="skip", seed=seed)
            except wn.ToleranceError as error:
                model = error.best
            ratios.append(np.abs(model(X) - truth(X)).max() / model.error)
        print(
            f"skipped, {name}: found/claimed in {len(ratios)} cases: median "
            f"{np.median(ratios):.2f}, largest {max(ratios):.2f}",
            flush=True,
        )


def main() -> None:
    if "skipped" in (sys.argv[1:] or ["skipped"]):
        skipped()
    for name, build in CASES.items():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        models = [(problem, build(problem)) for problem in problems([1, 2, 3, 6, 8, 10])]
        found = [(worst_error(x, p) / x.error, p.name, len(p.domain)) for p, x in models if x]
        ratios = [ratio for ratio, *_ in found]
        print(
            f"{name}: {len(ratios)} of {len(models)} have a model; found/claimed: median "
            f"{np.median(ratios):.2f}, largest {max(ratios):.2f}, above 1 in",
            [f"{what} {d}: {ratio:.1f}" for ratio, what, d in found if ratio > 1],
            flush=True,
        )


if __name__ == "__main__":
    main()
