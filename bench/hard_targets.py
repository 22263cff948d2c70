"""Targets on which one hidden layer does badly. Each takes points of shape (n, d).

The option formulas are Black and Scholes's, Bachelier's, Margrabe's, Kemna and Vorst's for a
geometric average, and Merton's for a barrier.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from functions import NAMED, Problem, genz
from simulators import dette_pepelyshev, hartmann6


class Group(NamedTuple):
    rtol: float
    seconds: float
    problems: list[Problem]


def call(spot: Any, years: Any, rate: Any, vol: Any, strike: Any = 100, dividend: Any = 0) -> Any:
    spread = vol * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate - dividend) * years) / spread + spread / 2
    asset, cash = spot * np.exp(-dividend * years), strike * np.exp(-rate * years)
    return asset * ndtr(d1) - cash * ndtr(d1 - spread)


def put(X: Any) -> Any:
    spot, years, rate, _, strike = X.T
    return call(*X.T) - spot + strike * np.exp(-rate * years)


def bachelier(X: Any) -> Any:
    spot, years, rate, vol = X.T
    spread = 100 * vol * np.sqrt(years)
    d = (spot - 100) / spread
    return np.exp(-rate * years) * spread * (d * ndtr(d) + np.exp(-d * d / 2) / np.sqrt(2 * np.pi))


def asian(X: Any) -> Any:
    spot, years, rate, vol, strike, dividend = X.T
    return call(spot, years, rate, vol / np.sqrt(3), strike, (rate + dividend + vol**2 / 6) / 2)


def barrier(X: Any) -> Any:
    spot, years, rate, vol, strike, level = X.T
    image = call(level**2 / spot, years, rate, vol, strike)
    return call(spot, years, rate, vol, strike) - (spot / level) ** (1 - 2 * rate / vol**2) * image


def exchange(X: Any) -> Any:
    first, second, a, b, correlation, years, dividend = X.T
    return call(first, years, 0, np.sqrt(a * a + b * b - 2 * correlation * a * b), second, dividend)


def carbon_dioxide(X: Any) -> Any:
    from CoolProp.CoolProp import PropsSI

    return PropsSI("D", "P", X[:, 0], "T", X[:, 1], "CO2")


def _radial(name: str, outer: Any, d: int, is_rotated: bool = False) -> Problem:
    rng = np.random.default_rng(d)
    centre = rng.uniform(-0.3, 0.3, d)
    shape = rng.normal(size=(d, d)) / np.sqrt(d) if is_rotated else np.eye(d)
    return Problem(name, lambda X: outer(np.square((X - centre) @ shape).sum(1)), [(-1, 1)] * d)


def _named(*names: str) -> list[Problem]:
    return [problem for problem in NAMED if problem.name in names]


def _peaks(*dimensions: int) -> list[Problem]:
    return [problem for d in dimensions for problem in genz(d)[1::2]]


def _on(d: int, **functions: Any) -> list[Problem]:
    return [Problem(name, lambda X, f=f: f(*X.T), [(-1, 1)] * d) for name, f in functions.items()]


_MARKET = [(60, 140), (0.1, 2), (0, 0.08), (0.1, 0.6)]
_PAIR = [(70, 130), (70, 130), (0.1, 0.5), (0.1, 0.5), (-0.5, 0.7), (0.25, 2), (0, 0.05)]

GROUPS = {
    "options": Group(1e-4, 20, [
        Problem("call", lambda X: call(*X.T), _MARKET),
        Problem("Bachelier", bachelier, _MARKET),
        Problem("put", put, [*_MARKET, (80, 120)]),
        Problem("call", lambda X: call(*X.T), [*_MARKET, (80, 120), (0, 0.05)]),
        Problem("Asian", asian, [*_MARKET, (80, 120), (0, 0.05)]),
        Problem("barrier", barrier, [(80, 140), *_MARKET[1:], (80, 120), (50, 78)]),
        Problem("exchange", exchange, _PAIR),
    ]),
    "engineering": Group(3e-5, 20, [
        *_peaks(6, 10),
        *_named("OTL circuit", "piston", "borehole", "wing weight"),
        Problem("Hartmann", hartmann6, [(0, 1)] * 6),
        Problem("Dette-Pepelyshev", dette_pepelyshev, [(0, 1)] * 8),
        _radial("Runge", lambda square: 1 / (1 + 2 * square), 8),
        _radial("rotated Runge", lambda square: 1 / (1 + square), 7, is_rotated=True),
    ]),
    "twenty": Group(1e-3, 30, [
        *_peaks(20),
        _radial("Gaussian", lambda square: np.exp(-square / 2), 20),
        _radial("multiquadric", lambda square: 1 / np.sqrt(1 + square), 20),
        _radial("wave", lambda square: np.cos(2 * np.sqrt(square)), 20),
        _radial("rotated Runge", lambda square: 1 / (1 + square / 2), 20, is_rotated=True),
    ]),
    "co2": Group(1e-3, 30, [Problem("CO2 density", carbon_dioxide, [(7.6e6, 30e6), (305, 500)])]),
    "two": Group(1e-11, 10, [
        *_peaks(2),
        *_named("Franke", "Branin"),
        *_on(
            2,
            nested=lambda x, y: np.exp(np.sin(3 * x) * y) + x * y**2,
            ratio=lambda x, y: np.sin(2 * x * y) / (3 + x + y**2),
        ),
    ]),
    "three": Group(1e-8, 30, [
        *_peaks(3),
        *_named("Ishigami", "Hartmann"),
        *_on(
            3,
            chirp=lambda x, y, z: np.exp(x * y) * np.cos(2 * z + x**2) / (2 + y),
            nested=lambda x, y, z: np.log(3 + x * y + np.sin(2 * z * x)),
        ),
    ]),
}  # fmt: skip
