"""How often an independent search beats a measured claim, on functions that cannot be traced.

The search knows where each function's feature is, which the constructors do not. The claim on the
`.best` of a `ToleranceError` counts like any other.
"""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import widenet as wn
from harness import verdict

FAMILIES = ["peak", "peak on a slope", "cone", "ridge", "kink", "plateau"]
INPUTS = [1, 2, 3, 5, 8, 12, 20, 30]
# These keep a run to a few seconds. Many runs end at them, with a claim on their best network.
MAX_WIDTH, MAX_WEIGHTS, GRID_VALUES = 60, 400, 200_000


class Case(NamedTuple):
    """A function on the unit cube, its feature's centre, and the normal of any crease there."""

    f: Callable[[np.ndarray], np.ndarray]
    centre: np.ndarray
    normal: np.ndarray


def draw(family: str, d: int, rng: np.random.Generator) -> Case:
    centre = 0.5 + rng.choice([0.05, 0.2, 0.35]) * rng.uniform(-1, 1, d)
    normal, tilt = (v / np.linalg.norm(v) for v in rng.normal(size=(2, d)))
    stretch, sign = rng.uniform(0.7, 1.3, d), rng.choice([-1, 1])
    # A distance of 1 is about that of a random point, with any number of inputs.
    stretch *= np.sqrt(10 / d)
    steep, order, bend = rng.uniform(2, 6), rng.choice([1, 2, 2, np.inf]), rng.choice([0.01, 2])

    def f(X: np.ndarray) -> np.ndarray:
        offset = np.require(X).reshape(len(X), d) - centre  # np.require blocks tracing.
        r, t = np.linalg.norm(offset * stretch, axis=1), offset @ normal
        slope = np.sin(bend * (offset @ tilt)) / bend
        match family:
            case "peak":
                return sign * np.exp(-((steep * r) ** 2))
            case "peak on a slope":
                return sign * np.exp(-((steep * r) ** 2)) + 2 * slope
            case "cone":
                return sign * np.linalg.norm(offset * stretch, order, axis=1)
            case "ridge":
                return sign * np.exp(-((3 * steep * t) ** 2)) * (1 + slope / 2)
            case "kink":
                return sign * np.abs(t) * (1 + slope / 2) + 0.2 * r * r
            case _:
                return sign * np.clip(steep * (0.6 - r), 0, 1) + 0.2 * slope

    return Case(f, centre, normal)


def largest_error(model: wn.Approximation, case: Case) -> float:
    """Run (1+1) evolution strategies from the worst of many points, some held on the crease."""
    rng, d, count = np.random.default_rng(1), len(case.centre), 12_000

    def error(X: np.ndarray) -> np.ndarray:
        return np.abs(model(X) - case.f(X))

    def onto_crease(X: np.ndarray) -> np.ndarray:
        for _ in range(3):
            free = case.normal * ((X > 0) & (X < 1))
            shift = (X - case.centre) @ case.normal / (np.square(free).sum(axis=1) + 1e-9)
            X = (X - shift[:, None] * free).clip(0, 1)
        return X

    anywhere = rng.uniform(-0.2, 1.2, (count, d)).clip(0, 1)
    near = case.centre + (anywhere - case.centre) * np.linspace(0, 1, count)[:, None] ** 2
    pools = [anywhere, near, rng.uniform(-2, 3, (count, d)).clip(0, 1), onto_crease(anywhere)]
    best = np.vstack([pool[np.argsort(error(pool))[-40:]] for pool in pools])
    heights, steps = error(best), np.full((len(best), 1), 0.2)
    for _ in range(200 + 20 * d):
        moving = rng.random(best.shape) < rng.choice([1, 0.5, 2 / d], (len(best), 1))
        trial = (best + steps * moving * rng.normal(size=best.shape)).clip(0, 1)
        trial[-40:] = onto_crease(trial[-40:])
        better = (found := error(trial)) > heights
        best[better], heights[better] = trial[better], found[better]
        steps = np.where(better[:, None], 1.5, 0.94) * steps
        steps = np.where(steps < 1e-5, 0.2, np.minimum(steps, 0.5))
    return float(heights.max())


def run(route: str, family: str, d: int, seed: int, max_calls: int | None) -> tuple[float, bool]:
    """Return the error found as a share of the claim, and whether the tolerance was met."""
    rng = np.random.default_rng([FAMILIES.index(family), d, seed])
    case, domain = draw(family, d, rng), [(0, 1)] * d
    size = np.ptp(case.f(np.vstack([rng.random((2000, d)), case.centre])))
    tol = size * rng.choice([0.01, 0.03, 0.1] if d <= 3 else [0.1, 0.25, 0.6])
    start, met, is_relu = time.perf_counter(), True, rng.random() < 0.3
    try:
        if route == "towers":
            kind = "relu" if is_relu and d <= 12 else "sigmoid"
            model = wn.towers(case.f, domain, tol=2 * tol, activation=kind, seed=seed)
        else:
            kind = "relu" if is_relu else "tanh"
            budgets = {"max_width": min(MAX_WIDTH, MAX_WEIGHTS // d), "max_calls": max_calls}
            model = wn.approximate(case.f, domain, tol, activation=kind, seed=seed, **budgets)
    except wn.ToleranceError as error:
        model, met = error.best, False
    seconds, ratio = time.perf_counter() - start, largest_error(model, case) / model.error
    print(
        f"{route:12}{family:16} d={d:<3}seed {seed:<4}{kind:8}{'met' if met else 'best':5}"
        f"{seconds:5.1f} s {model.calls:9,} calls  found/claimed {ratio:.2f}"
        f"{' BEATEN' * (ratio > 1)}",
        flush=True,
    )
    return ratio, met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", nargs="+", default=["approximate", "towers"])
    parser.add_argument("--families", nargs="+", default=FAMILIES)
    parser.add_argument("--inputs", type=int, nargs="+", default=INPUTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(300, 305))
    parser.add_argument("--max-calls", type=int)
    options = parser.parse_args()
    wn.limits.grid_values = GRID_VALUES
    for route in options.routes:
        cases = itertools.product(options.families, options.inputs, options.seeds)
        ratios, met = np.array([run(route, *case, options.max_calls) for case in cases]).T
        print(f"{route}: {len(ratios)} runs, {met.sum():.0f} met, median {np.median(ratios):.2f}")
        verdict("share of claims beaten", (ratios > 1).mean(), 0.01, at_most=True)
        verdict("largest error over its claim", ratios.max(), 1.25, at_most=True)


if __name__ == "__main__":
    main()
