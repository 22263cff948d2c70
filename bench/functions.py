"""Standard test functions, written from their formulas. Each takes points of shape (n, d).

The Genz families are from Genz (1984). The engineering models, with their ranges, are as listed in
Surjanovic and Bingham's Virtual Library of Simulation Experiments.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Problem(NamedTuple):
    name: str
    f: Callable[[Any], Any]
    domain: list[tuple[float, float]]


def genz(d: int, seed: int = 0) -> list[Problem]:
    """Return the four smooth families, with random coefficients of a fixed sum."""
    rng = np.random.default_rng(seed + d)
    shape, w = rng.uniform(0.3, 1, d), rng.uniform(0.2, 0.8, d)
    a = shape / shape.sum()
    families = {
        "oscillatory": lambda x: np.cos(2 * np.pi * w[0] + 9 * (x * a).sum(1)),
        "product peak": lambda x: np.prod(1 / (1 + (7.25 * a * (x - w)) ** 2), axis=1),
        "corner peak": lambda x: (1 + 1.85 * (x * a).sum(1)) ** -(d + 1.0),
        "gaussian": lambda x: np.exp(-((7.03 * a * (x - w)) ** 2).sum(1)),
    }
    return [
        Problem(f"Genz {name}", lambda x, f=f: f(x.reshape(len(x), d)), [(0, 1)] * d)
        for name, f in families.items()
    ]


def franke(X: Any) -> Any:
    x, y = 9 * X.T
    return (
        0.75 * np.exp(-((x - 2) ** 2 + (y - 2) ** 2) / 4)
        + 0.75 * np.exp(-((x + 1) ** 2) / 49 - (y + 1) / 10)
        + 0.5 * np.exp(-((x - 7) ** 2 + (y - 3) ** 2) / 4)
        - 0.2 * np.exp(-((x - 4) ** 2) - (y - 7) ** 2)
    )


def branin(X: Any) -> Any:
    x, y = X.T
    valley = y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def ishigami(X: Any) -> Any:
    x, y, z = X.T
    return np.sin(x) * (1 + 0.1 * z**4) + 7 * np.sin(y) ** 2


def hartmann3(X: Any) -> Any:
    A = np.array([[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]])
    P = np.array([[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]])
    return -(np.exp(-(A * (X[:, None] - 1e-4 * P) ** 2).sum(2)) * [1, 1.2, 3, 3.2]).sum(1)


def otl_circuit(X: Any) -> Any:
    b1, b2, f, c1, c2, beta = X.T
    gain = beta * (c2 + 9)
    base = 12 * b2 / (b1 + b2)
    return ((base + 0.74) * gain + 11.35 * f + 0.74 * f * gain / c1) / (gain + f)


def piston(X: Any) -> Any:
    mass, area, v0, k, p0, ambient, gas = X.T
    force = p0 * area + 19.62 * mass - k * v0 / area
    energy = p0 * v0 * ambient / gas
    volume = area / (2 * k) * (np.sqrt(force**2 + 4 * k * energy) - force)
    return 2 * np.pi * np.sqrt(mass / (k + area**2 * energy / volume**2))


def borehole(X: Any) -> Any:
    rw, r, tu, hu, tl, hl, length, kw = X.T
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def wing_weight(X: Any) -> Any:
    sw, fuel, aspect, sweep, q, taper, tc, nz, gross, paint = X.T
    cos = np.cos(np.radians(sweep))
    shape = (aspect / cos**2) ** 0.6 * taper**0.04 * (100 * tc / cos) ** -0.3
    return 0.036 * sw**0.758 * fuel**0.0035 * shape * q**0.006 * (nz * gross) ** 0.49 + sw * paint


def friedman(X: Any) -> Any:
    a, b, c, d, e = X.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def rosenbrock(X: Any) -> Any:
    return (100 * (X[:, 1:] - X[:, :-1] ** 2) ** 2 + (1 - X[:, :-1]) ** 2).sum(1)


NAMED = [
    Problem("Runge", lambda x: 1 / (1 + 25 * x * x), [(-1, 1)]),
    Problem("Forrester", lambda x: (6 * x - 2) ** 2 * np.sin(12 * x - 4), [(0, 1)]),
    Problem("Gramacy-Lee", lambda x: np.sin(10 * np.pi * x) / (2 * x) + (x - 1) ** 4, [(0.5, 2.5)]),
    Problem("Franke", franke, [(0, 1)] * 2),
    Problem("Branin", branin, [(-5, 10), (0, 15)]),
    Problem("Ishigami", ishigami, [(-np.pi, np.pi)] * 3),
    Problem("Hartmann", hartmann3, [(0, 1)] * 3),
    Problem(
        "OTL circuit",
        otl_circuit,
        [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)],
    ),
    Problem("Rosenbrock", rosenbrock, [(-2, 2)] * 6),
    Problem(
        "piston",
        piston,
        [(30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)],
    ),
    Problem(
        "borehole",
        borehole,
        [(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110), (63.1, 116), (700, 820),
         (1120, 1680), (9855, 12_045)],
    ),
    Problem(
        "wing weight",
        wing_weight,
        [(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45), (0.5, 1), (0.08, 0.18), (2.5, 6),
         (1700, 2500), (0.025, 0.08)],
    ),
    Problem("Friedman", friedman, [(0, 1)] * 10),
]  # fmt: skip


def problems(dimensions: list[int]) -> list[Problem]:
    """Return the Genz families and the named functions that have these numbers of inputs."""
    return [
        problem
        for d in dimensions
        for problem in [*genz(d), *(named for named in NAMED if len(named.domain) == d)]
    ]
