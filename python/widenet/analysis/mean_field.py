"""Signals through infinitely wide random networks.

Weights have variance `weight_variance / fan-in`, and biases `bias_variance`. A length q is the
variance of a layer's pre-activations.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.activations import check_activation
from ..core.arguments import Array, finite_number, positive_number
from ..core.layers import Dense
from ..core.network import Network

# Panels end at these standard deviations, and wherever the argument passes one of the bends.
_EDGES = np.linspace(-9, 9, 13)
_BENDS = np.array([0, *(sign * 2.0**k for k in range(6) for sign in (1, -1))])
_LONGEST = 1e12


def neuron(activation: str) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
    """Return the activation and its derivative, for arrays of any shape."""
    if check_activation(activation) in ("softmax", "step"):
        raise ValueError(f"{activation!r} has no useful derivative of its own")
    network = Network([Dense([[1]], 0, activation)], scalar=True)
    return lambda z: network(z[..., None]), lambda z: network.jacobian(z[..., None])[..., 0]


def expectation(g: Callable[[Array], Array], variance: float, mean: Any = 0.0) -> Any:
    """Return the mean of g over a normal distribution, for each of an array of means."""
    centre, spread = np.asarray(mean)[..., None], math.sqrt(max(variance, 1e-300))
    bends = np.clip((_BENDS - centre) / spread, _EDGES[0], _EDGES[-1])
    edges = np.sort(
        np.concatenate([bends, np.broadcast_to(_EDGES, (*bends.shape[:-1], len(_EDGES)))], -1)
    )
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = np.diff(edges)[..., None] / 2
    z = edges[..., :-1, None] + half * (nodes + 1)
    values = g(centre[..., None] + spread * z)
    return (values * np.exp(-z * z / 2) * half * weights).sum(axis=(-1, -2)) / math.sqrt(
        2 * math.pi
    )


def _variances(weight_variance: float, bias_variance: float) -> tuple[float, float]:
    return (
        positive_number(weight_variance, "weight_variance"),
        positive_number(bias_variance, "bias_variance", or_zero=True),
    )


def length_map(
    q: float, activation: str, weight_variance: float, bias_variance: float = 0
) -> float:
    """Return the next layer's length."""
    (vw, vb), (f, _) = _variances(weight_variance, bias_variance), neuron(activation)
    return float(vw * expectation(lambda z: f(z) ** 2, positive_number(q, "q", or_zero=True)) + vb)


def _first_root(gap: Callable[[float], float], start: float, factor: float) -> float | None:
    """Return the first length at which `gap` changes sign, going from `start` by `factor`."""
    from scipy.optimize import brentq

    q, sign = start, math.copysign(1, gap(start))
    while 1 / _LONGEST <= q <= _LONGEST:
        with np.errstate(over="ignore", invalid="ignore"):
            value = gap(q * factor)
        if value * sign <= 0:
            return float(brentq(gap, q, q * factor, xtol=1e-300, rtol=1e-14))
        q *= factor
    return None


def fixed_length(activation: str, weight_variance: float, bias_variance: float = 0) -> float:
    """Return the length that a signal of length 1 tends to with depth. It may be 0 or infinite."""

    def gap(q: float) -> float:
        return length_map(q, activation, weight_variance, bias_variance) - q

    # Iterating the map would crawl near a critical point.
    if abs(first := gap(1)) < 1e-12:
        return 1
    return _first_root(gap, 1, 1.5 if first > 0 else 1 / 1.5) or (math.inf if first > 0 else 0)


def settled_length(activation: str, weight_variance: float, bias_variance: float) -> float:
    q = fixed_length(activation, weight_variance, bias_variance)
    return min(max(q, 1e-30), _LONGEST)


def chi(activation: str, weight_variance: float, bias_variance: float = 0) -> float:
    """Return the factor by which a layer stretches small squared distances. Above 1 is chaos."""
    q, (_, slope) = settled_length(activation, weight_variance, bias_variance), neuron(activation)
    return float(weight_variance * expectation(lambda z: slope(z) ** 2, q))


def correlation_map(
    c: float, activation: str, weight_variance: float, bias_variance: float = 0
) -> float:
    """Return the next layer's correlation between two signals of the fixed length."""
    if abs(finite_number(c, "c")) > 1:
        raise ValueError(f"c must be from -1 to 1, not {c!r}")
    q, (f, _) = settled_length(activation, weight_variance, bias_variance), neuron(activation)
    both = expectation(lambda a: f(a) * expectation(f, q * (1 - c * c), c * a), q)
    return float(
        (weight_variance * both + bias_variance)
        / length_map(q, activation, weight_variance, bias_variance)
    )


def critical_weight_variance(activation: str, bias_variance: float = 0) -> float:
    """Return the weight variance at which `chi` is 1: the edge of chaos."""
    (_, vb), (f, slope) = _variances(1, bias_variance), neuron(activation)

    def variance_for(q: float) -> float:
        return float(1 / expectation(lambda z: slope(z) ** 2, q))

    at_zero = vb == 0 and f(np.zeros(1))[0] == 0 and slope(np.full(1, 1e-9))[0] > 1e-6
    if at_zero or activation in ("relu", "leaky_relu", "identity"):
        return variance_for(1e-30)
    q = _first_root(
        lambda q: q - variance_for(q) * expectation(lambda z: f(z) ** 2, q) - vb, max(vb, 1e-9), 1.5
    )
    if q is None or not math.isclose(chi(activation, variance_for(q), vb), 1, rel_tol=1e-6):
        raise ValueError(f"{activation!r} has no stable critical point at bias_variance={vb:g}")
    return variance_for(q)
