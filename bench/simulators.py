"""The cases on which surrogates from few calls are compared, with their designs and test points.

The functions are from `functions.py`, Surjanovic and Bingham's library and SMT's problems. No
policy or margin is tuned on those in `HELD_OUT`.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import qmc

from functions import NAMED, Problem, genz, rosenbrock

FRESH_POINTS = 10_000


class Case(NamedTuple):
    problem: Problem
    calls: int
    is_held_out: bool

    def __str__(self) -> str:
        return f"{self.problem.name}, d={len(self.problem.domain)}, n={self.calls}"

    def scaled(self, unit: np.ndarray) -> np.ndarray:
        low, high = np.array(self.problem.domain).T
        return np.clip(low + unit * (high - low), low, high)

    def design(self) -> np.ndarray:
        """Return the peers' design in the unit cube: a Latin hypercube of low discrepancy."""
        rng = np.random.default_rng(zlib.crc32(str(self).encode()))
        sampler = qmc.LatinHypercube(len(self.problem.domain), optimization="random-cd", seed=rng)
        return sampler.random(self.calls)

    def fresh(self) -> np.ndarray:
        """Return uniform points of the unit cube."""
        return np.random.default_rng(1).random((FRESH_POINTS, len(self.problem.domain)))

    def errors(self, predictions: np.ndarray) -> tuple[float, float]:
        """Return the RMS and largest error at the fresh points, in standard deviations of f."""
        truth = self.problem.f(self.scaled(self.fresh()))
        errors = np.abs(predictions.ravel() - truth) / truth.std()
        return float(np.sqrt(np.mean(errors**2))), float(errors.max())


def hartmann6(X: Any) -> Any:
    A = [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8],
         [17, 8, 0.05, 10, 0.1, 14]]  # fmt: skip
    P = [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991],
         [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]]  # fmt: skip
    return -np.exp(-(A * (X[:, None] - 1e-4 * np.array(P)) ** 2).sum(2)) @ [1, 1.2, 3, 3.2]


def robot_arm(X: Any) -> Any:
    return np.abs((X[:, ::2] * np.exp(1j * X[:, 1::2].cumsum(1))).sum(1))


def dette_pepelyshev(X: Any) -> Any:
    a, b, c = X.T[:3]
    curved = 4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2
    tail = np.log(1 + X[:, 2:].cumsum(1))[:, 1:] @ np.arange(4, 9)
    return curved + 16 * np.sqrt(c + 1) * (2 * c - 1) ** 2 + tail


def welch(X: Any) -> Any:
    linear = [0, 0.05, 0.08, 0, 1, -0.03, 0.03, 0, -0.09, -0.01, -0.07, 0, 0, -0.04, 0.06, 0,
              -0.01, -0.03, -5, 0]  # fmt: skip
    x = X.T
    bent = 5 * x[11] / (1 + x[0]) + 5 * (x[3] - x[19]) ** 2 + 40 * x[18] ** 3 + 0.25 * x[12] ** 2
    return bent + X @ linear


def currin(X: Any) -> Any:
    x, y = X.T
    ratio = np.polyval([2300, 1900, 2092, 60], x) / np.polyval([100, 500, 4, 20], x)
    return (1 - np.exp(-0.5 / np.maximum(y, 1e-300))) * ratio


def park(X: Any) -> Any:
    a, b, c, d = X.T
    return (np.sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))


def camel(X: Any) -> Any:
    x, y = X.T
    return (4 - 2.1 * x**2 + x**4 / 3) * x**2 + x * y + (4 * y**2 - 4) * y**2


def ackley(X: Any) -> Any:
    cone = -20 * np.exp(-0.2 * np.sqrt((X**2).mean(1)))
    return cone - np.exp(np.cos(2 * np.pi * X).mean(1)) + 20 + np.e


def sobol_g(X: Any) -> Any:
    a = np.array([0, 1, 4.5, 9, 99, 99])
    return ((np.abs(4 * X - 2) + a) / (1 + a)).prod(1)


def dixon_price(X: Any) -> Any:
    return (X[:, 0] - 1) ** 2 + (2 * X[:, 1:] ** 2 - X[:, :-1]) ** 2 @ np.arange(2, X.shape[1] + 1)


def _named(name: str) -> Problem:
    return next(problem for problem in NAMED if problem.name == name)


def _genz(family: str, d: int) -> Problem:
    if family != "continuous":
        return next(problem for problem in genz(d) if problem.name == f"Genz {family}")
    rng = np.random.default_rng(d)
    a, w = rng.uniform(0.5, 1.5, d) * 6 / d, rng.uniform(0.2, 0.8, d)
    return Problem("Genz continuous", lambda X: np.exp(-np.abs(X - w) @ a), [(0, 1)] * d)


def _smt(name: str, **options: Any) -> Problem:
    from smt import problems

    f = getattr(problems, name)(**options)
    label = " ".join(["SMT", name, *(value for value in options.values() if type(value) is str)])
    return Problem(label, lambda X: f(X).ravel(), [tuple(pair) for pair in f.xlimits.tolist()])


def _cone(X: Any) -> Any:
    return np.linalg.norm(X - [0.3, 0.5, 0.7], axis=1)


# Each function, and its budgets.
TUNING = [
    (_named("Branin"), 30, 80),
    (_named("Franke"), 40, 150),
    (Problem("Currin", currin, [(0, 1)] * 2), 50),
    (_genz("continuous", 2), 100),
    (_named("Ishigami"), 60, 200),
    (_named("Hartmann"), 100),
    (Problem("cone", _cone, [(0, 1)] * 3), 50, 200),
    (_smt("WeldedBeam"), 60),
    (_genz("product peak", 4), 100, 300),
    (_genz("oscillatory", 6), 60, 150),
    (_named("OTL circuit"), 30, 150),
    (Problem("Sobol g", sobol_g, [(0, 1)] * 6), 150),
    (_named("Rosenbrock"), 150),
    (_named("borehole"), 40, 120, 1000),
    (Problem("robot arm", robot_arm, [(0, 1), (0, 2 * np.pi)] * 2), 200),
    (_genz("corner peak", 8), 100),
    (_named("Friedman"), 50, 100),
    (_genz("gaussian", 10), 200),
    (_smt("TorsionVibration"), 60, 150),
    (Problem("Welch", welch, [(-0.5, 0.5)] * 20), 100),
    (Problem("Rosenbrock", rosenbrock, [(-2, 2)] * 20), 500),
    (_smt("Sphere", ndim=30), 200),
    (_genz("oscillatory", 50), 1000),
]
HELD_OUT = [
    (Problem("six-hump camel", camel, [(-2, 2), (-1, 1)]), 30, 100),
    (Problem("Ackley", ackley, [(-2, 2)] * 2), 200),
    (_smt("TensorProduct", ndim=3, func="tanh"), 100),
    (Problem("Park", park, [(0, 1)] * 4), 30, 120),
    (_genz("continuous", 5), 150),
    (Problem("Hartmann", hartmann6, [(0, 1)] * 6), 150, 1000),
    (_named("piston"), 50, 140),
    (Problem("Dette-Pepelyshev", dette_pepelyshev, [(0, 1)] * 8), 80, 250),
    (_named("wing weight"), 40, 100),
    (Problem("Dixon-Price", dixon_price, [(-10, 10)] * 12), 200),
    (_genz("product peak", 15), 150),
    (_smt("CantileverBeam", ndim=30), 300),
]


def cases() -> list[Case]:
    return [
        Case(problem, calls, group is HELD_OUT)
        for group in (TUNING, HELD_OUT)
        for problem, *budgets in group
        for calls in budgets
    ]


def rough(seed: int) -> list[Problem]:
    """Return peaks, kinks and singular edges at random places, which are hardest to claim for."""
    rng, found = np.random.default_rng(seed), []
    for d in 1, 2, 3, 5:
        c, a = rng.uniform(0.15, 0.85, d), rng.uniform(0.5, 1.5, d) / d
        families = {
            "cone": lambda X, c=c: np.linalg.norm(X - c, axis=1),
            "root": lambda X, a=a: np.sqrt(X @ a),
            "crease": lambda X, c=c, a=a: np.abs((X - c) @ a) + np.sin(2 * X[:, 0]) / 4,
            "peak": lambda X, c=c, a=a: 1 / (1 + 40 * (X - c) ** 2 @ a),
            "front": lambda X, c=c, a=a: np.tanh(12 * (X**2 - c**2) @ a),
        }
        found += [
            Problem(name, lambda X, f=f, d=d: f(X.reshape(len(X), d)), [(0, 1)] * d)
            for name, f in families.items()
        ]
    return found
