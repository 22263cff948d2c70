"""Derivatives in `approximate`.

greeks   delta and vega of a Black-Scholes call, without and with `jacobian_tol`
calls    the error in values for the same calls, without and with `jacobian`
claims   how often an independent search beats a claim on derivatives
"""

import argparse
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtr

import widenet as wn
from functions import NAMED, Problem, genz
from harness import verdict

Function = Callable[[np.ndarray], np.ndarray]

MARKET = {"S": (60, 140), "T": (0.1, 2), "r": (0, 0.08), "v": (0.1, 0.6)}
# The part of it for each number of inputs. The whole takes minutes, even for the price alone.
PARTS = {
    2: {"T": (1, 1), "r": (0.03, 0.03)},
    3: {"r": (0.03, 0.03)},
    4: {"T": (0.5, 2), "v": (0.2, 0.6)},
}
GREEK_TOL = {"S": 2e-3, "v": 0.2}


def build(*arguments: Any, **options: Any) -> tuple[wn.Approximation, bool]:
    """Return the model or the best attempt, and whether the tolerance was met."""
    try:
        return wn.approximate(*arguments, prove=False, **options), True
    except wn.ToleranceError as error:
        return error.best, False


def complex_step(f: Function) -> Function:
    return lambda X: np.stack([f(X + 1e-30j * e).imag * 1e30 for e in np.eye(X.shape[1])], axis=-1)


def d1(S: Any, T: Any, r: Any, v: Any) -> Any:
    return (np.log(S / 100) + (r + v**2 / 2) * T) / (v * np.sqrt(T))


def call(S: Any, T: Any, r: Any, v: Any) -> Any:
    up = d1(S, T, r, v)
    return S * ndtr(up) - 100 * np.exp(-r * T) * ndtr(up - v * np.sqrt(T))


def greeks(options: argparse.Namespace) -> None:
    """Both Greeks are positive. Where one is below its tolerance, no claim can fix its sign."""
    for d in options.inputs or PARTS:
        domain = MARKET | PARTS[d]
        low, high = np.array(list(domain.values())).T
        rng = np.random.default_rng(0)
        inside, faces = rng.random((200_000, 4)), rng.uniform(-0.3, 1.3, (200_000, 4)).clip(0, 1)
        X = np.minimum(low + np.vstack([inside, faces]) * (high - low), high)
        up = d1(*X.T)
        vega = X[:, 0] * np.sqrt(X[:, 1]) * np.exp(-(up**2) / 2) / np.sqrt(2 * np.pi)
        for asked in None, GREEK_TOL:
            start = time.process_time()
            model, met = build(call, domain, 0.01, jacobian_tol=asked)
            seconds, found = time.process_time() - start, model.jacobian(X)
            print(
                f"{d} inputs, {'with' if asked else 'without'} jacobian_tol: "
                f"{'met' if met else 'NOT MET'}, {max(model.network.widths)} neurons, "
                f"{seconds:.1f} CPU s"
            )
            for name, axis, truth, tol in ("delta", 0, ndtr(up), "S"), ("vega", 3, vega, "v"):
                is_wrong = found[: len(inside), axis] < 0
                is_clear = truth[: len(inside)] > GREEK_TOL[tol]
                claim = f" (claimed {model.jacobian_errors[axis]:.2g})" if asked else ""
                print(
                    f"  {name:6}largest error {np.abs(found[:, axis] - truth).max():.2g}{claim}, "
                    f"wrong sign at {is_wrong.mean():.2%} of points and at "
                    f"{is_wrong[is_clear].mean():.3%} of those above {GREEK_TOL[tol]}, "
                    f"lowest {found[:, axis].min():.2g}",
                    flush=True,
                )


def calls(options: argparse.Namespace) -> None:
    named = {problem.name: problem for problem in NAMED}
    cone = Problem("cone", lambda X: ((X - [0.3, 0.5, 0.7]) ** 2).sum(1) ** 0.5, [(0, 1)] * 3)
    cases = [(named["Franke"], 80), (named["Hartmann"], 100), (cone, 100), (named["piston"], 50)]
    cases += [(named["OTL circuit"], 40), (named["borehole"], 60), (named["Friedman"], 40)]
    cases += [(genz(6)[0], 60), (genz(8)[2], 100), (genz(15)[1], 60), (named["Franke"], 1100)]
    gains = []
    for (name, f, domain), budget in cases:
        low, high = np.array(domain).T
        X = low + (high - low) * np.random.default_rng(1).random((10_000, len(low)))
        errors, seconds = [], []
        for jacobian in None, complex_step(f):
            start = time.process_time()
            model, _ = build(
                f, domain, rtol=1e-6, jacobian=jacobian, max_calls=budget, max_width=options.width
            )
            errors.append(np.sqrt(np.mean(np.square(model(X) - f(X)))) / f(X).std())
            seconds.append(time.process_time() - start)
        gains.append(errors[0] / errors[1])
        print(
            f"{name:18} d={len(low):<3}{budget:5} calls: RMS error {errors[0]:.1e} without, "
            f"{errors[1]:.1e} with, in {seconds[0]:.1f} and {seconds[1]:.1f} CPU s",
            flush=True,
        )
    verdict("geometric mean of the gains", np.exp(np.log(gains).mean()), 5)


def draw(family: str, d: int, rng: np.random.Generator) -> Function:
    """Return a function on the unit cube that takes complex steps."""
    centre, sizes = rng.uniform(0.2, 0.8, d), rng.uniform(0.5, 1.5, d) / np.sqrt(d)
    u, w = rng.normal(size=(2, d)) / np.sqrt(d)

    def f(X: np.ndarray) -> np.ndarray:
        z = np.require(X).reshape(len(X), d) - centre
        squares, t, s = ((z * sizes) ** 2).sum(axis=1), z @ u, z @ w
        match family:
            case "waves":
                return np.sin(4 * t) * np.exp(s) + squares
            case "peak":
                return 1 / (1 + 12 * squares) + s
            case "layer":
                return np.exp(-25 * (z[:, 0] + centre[0])) * (1 + s / 2) / 10 + np.cos(3 * t)
            case "crease":
                return np.where(t.real > 0, t * t, 0) * (2 + s) + squares
            case _:
                return np.stack([np.sin(3 * t + s * s), np.log(1 + squares), t * s], axis=-1)

    return f


def largest_errors(model: wn.Approximation, f: Function, g: Function, d: int) -> np.ndarray:
    """Run (1+1) evolution strategies for each value and derivative, from bad points."""
    rng = np.random.default_rng(1)

    def errors(X: np.ndarray) -> np.ndarray:
        gaps = model(X) - f(X), model.jacobian(X) - g(X)
        return np.abs(np.hstack([gap.reshape(len(X), -1) for gap in gaps]))

    ends = [(0, 1), (-0.2, 1.2), (-2, 3), (0.2, 0.8)]
    pools = [rng.uniform(*pair, (5000, d)).clip(0, 1) for pair in ends]
    best = np.vstack([pool[np.argsort(errors(pool), axis=0)[-8:].ravel()] for pool in pools])
    count = errors(best[:1]).size
    own = np.arange(len(best)), np.arange(len(best)) % count
    heights, steps = errors(best)[own], np.full((len(best), 1), 0.1)
    for _ in range(100 + 20 * d):
        moving = rng.random(best.shape) < rng.choice([1, 0.5, 2 / d], (len(best), 1))
        trial = (best + steps * moving * rng.normal(size=best.shape)).clip(0, 1)
        better = (found := errors(trial)[own]) > heights
        best[better], heights[better] = trial[better], found[better]
        steps = np.where(better[:, None], 1.5, 0.92) * steps
        steps = np.where(steps < 1e-4, 0.2, np.minimum(steps, 0.5))
    return heights.reshape(-1, count).max(axis=0)


def claims(options: argparse.Namespace) -> None:
    families, ratios = ["waves", "peak", "layer", "crease", "outputs"], []
    for d, family, seed in itertools.product(
        options.inputs or [1, 2, 3, 5, 8], families, options.seeds
    ):
        rng = np.random.default_rng([families.index(family), d, seed])
        g = complex_step(f := draw(family, d, rng))
        tol = np.abs(g(rng.random((1000, d)))).max() * rng.choice(
            [0.003, 0.02] if d < 3 else [0.03, 0.1]
        )
        budgets = {"max_calls": options.max_calls, "max_width": options.width or 60, "seed": seed}
        start = time.process_time()
        model, met = build(
            f,
            [(0, 1)] * d,
            jacobian=lambda X, g=g, d=d: g(X.reshape(-1, d)),
            jacobian_tol=tol,
            **budgets,
        )
        seconds = time.process_time() - start
        ratios.append(
            largest_errors(model, f, g, d) / np.append(model.errors, model.jacobian_errors)
        )
        print(
            f"{family:8} d={d:<3}seed {seed:<3}{'met' if met else 'best':5}{seconds:5.1f} s "
            f"{model.calls:9,} calls  found/claimed {ratios[-1].min():.2f} to "
            f"{ratios[-1].max():.2f}"
            f"{' BEATEN' * bool(ratios[-1].max() > 1)}",
            flush=True,
        )
    worst = np.array([each.max() for each in ratios])
    print(f"{len(worst)} runs, median found/claimed {np.median(np.concatenate(ratios)):.2f}")
    verdict("share of runs with any claim beaten", (worst > 1).mean(), 0.02, at_most=True)
    verdict("largest error over its claim", worst.max(), 1.25, at_most=True)


def main() -> None:
    parts = {part.__name__: part for part in (greeks, calls, claims)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts, nargs="?", default="greeks")
    parser.add_argument("--inputs", type=int, nargs="+")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--max-calls", type=int)
    parser.add_argument("--width", type=int)
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
