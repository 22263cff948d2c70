"""How well claims hold that cost no calls: `.best` of a stopped build, and all-stored budgets."""

import itertools
import sys

import numpy as np

import widenet as wn
from approximate import worst_error
from functions import Problem, problems


def stopped(problem: Problem, calls: int, **options: object) -> wn.Approximation | None:
    count = itertools.count()

    def f(x: np.ndarray) -> np.ndarray:
        if next(count) == calls:
            raise KeyboardInterrupt
        return problem.f(np.asarray(x, float)[None])[0]

    try:
        wn.approximate(f, problem.domain, rtol=1e-4, prove=False, vectorized=False, **options)
    except (KeyboardInterrupt, wn.ToleranceError) as error:
        return error.best
    return None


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


def main() -> None:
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
