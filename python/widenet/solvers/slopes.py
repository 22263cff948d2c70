"""Derivatives as further observations of a Gaussian process: gradient-enhanced kriging.

In the terms of `covariance.py`, the radial part of a kernel is a function r of h = |E - E'|^2 / 2.
An observation is a value (v = 1, D = 0), or a derivative (v = 0) along which E changes at the rate
D. With a = (E - E') . D and b = (E - E') . D', the covariance of two observations is

    v v' r(h) + (v' a - v b - D . D') r'(h) - a b r''(h),

plus the offset between values, plus the product of their F or of its rate. The rates are central
differences of the features, which unlike differences of covariances keep nearly all their digits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..core.arguments import Array
from .covariance import Features, Hyperparameters, Kernel, half_squares
from .rows import some_axes

# Near the cube root of epsilon, and short, since the features have high degrees.
_STEP = 1e-6
# The Matern's higher derivatives are singular at no distance, where they are multiplied by zero.
_LEAST_DISTANCE = 1e-5


@dataclass(frozen=True)
class Slopes:
    """The (k, m) `rates` at which the outputs change, each `at` a row and along an `axis`."""

    at: Array
    axis: Array
    rates: Array

    @classmethod
    def chosen(cls, jacobians: Array, most: int) -> Self:
        """Return up to about `most`, evenly from the finite ones of (n, m, d) Jacobians."""
        is_known = np.isfinite(jacobians).all(axis=1)
        n, d = is_known.shape
        at, axis = np.nonzero(is_known & some_axes(n, d, d * most / max(is_known.sum(), 1)))
        return cls(at, axis, jacobians[at, :, axis])

    def stencil(self, points: Array) -> Array:
        """Return the points, and then those after and before each slope's."""
        moves = _STEP * np.eye(points.shape[1])[self.axis]
        return np.vstack([points, points[self.at] + moves, points[self.at] - moves])


class Observed(NamedTuple):
    """The features of n values and then k slopes.

    Attributes:
        radial, rates: (n + k, .), E and D.
        additive: (n + k, .), F or its rate.
    """

    n: int
    radial: Array
    rates: Array
    additive: Array

    @classmethod
    def of(cls, stencil: Features, at: Array) -> Self:
        n = len(stencil.radial) - 2 * len(at)
        (E, *around), (F, *beside) = (
            np.split(x, [n, n + len(at)]) for x in (stencil.radial, stencil.additive)
        )
        rates = np.vstack([0 * E, (around[0] - around[1]) / (2 * _STEP)])
        additive = np.vstack([F, (beside[0] - beside[1]) / (2 * _STEP)])
        return cls(n, np.vstack([E, E[at]]), rates, additive)

    def leads(self, radial: Array) -> Array:
        """Return (E - E') . D' for each row E of `radial`, and each observation."""
        leads: Array = radial @ self.rates.T - np.einsum("ne,ne->n", self.radial, self.rates)
        return leads

    def between(self, kernel: Kernel, a: Features) -> Array:
        """Return the covariances of some values with the observations."""
        n, parts = self.n, _profiles(kernel, half_squares(a.radial, self.radial), 2)
        total = -self.leads(a.radial) * sum(part[1] for part in parts)
        total[:, :n] = kernel.offset + sum(part[0][:, :n] for part in parts)
        covariances: Array = total + a.additive @ self.additive.T
        return covariances


def _profiles(kernel: Kernel, h: Array, orders: int) -> list[list[Array]]:
    """Return r and its first derivatives, `orders` in all, for the Gaussian and for any Matern."""
    gaussian, *rough = kernel.radial(h)
    parts = [[gaussian, -gaussian] * (orders // 2)]
    if rough:
        (s, decayed), q = rough, np.exp(2 * kernel.blocks["rough"][1])
        parts.append([(1 + s) * decayed, -q / 2 * decayed])
        if orders > 2:
            inverse = (s > _LEAST_DISTANCE) / np.maximum(s, _LEAST_DISTANCE)
            second = q * q / 4 * decayed * inverse
            parts[1] += [second, -q / 2 * second * inverse * (1 + inverse)]
    return parts


def with_gradient(
    kernel: Kernel, points: Array, slopes: Slopes | None
) -> tuple[Array, Callable[[Array], Hyperparameters]]:
    """Return what `Kernel.with_gradient` does, for the values and then any slopes."""
    if slopes is None:
        return kernel.with_gradient(points)
    features = kernel.features(stencil := slopes.stencil(points))
    n, E, D, F = observed = Observed.of(features, slopes.at)
    h, b = half_squares(E, E), observed.leads(E)
    a, parts = -b.T, _profiles(kernel, h, 4)
    first, second = -(D @ D.T), -a * b
    first[:, :n] += a[:, :n]
    first[:n] -= b[:n]

    def combined(r: list[Array]) -> Array:
        total: Array = first * r[1] + second * r[2]
        total[:n, :n] = r[0][:n, :n]
        return total

    r = parts[0] if len(parts) == 1 else [x + y for x, y in zip(*parts, strict=True)]
    matrix = combined(r) + F @ F.T
    matrix[:n, :n] += kernel.offset
    variances = matrix.diagonal().copy()
    noises = np.repeat([kernel.noise, np.exp(kernel.blocks["slope_noise"][0])], [n, len(E) - n])
    np.fill_diagonal(matrix, variances * (1 + noises))

    def backward(outer: Array) -> Hyperparameters:
        noisy = noises * outer.diagonal() * variances
        found = {"noise": noisy[:n].sum()[None], "slope_noise": noisy[n:].sum()[None]}
        np.fill_diagonal(outer, outer.diagonal() * (1 + noises))
        found["offset"] = kernel.offset * outer[:n, :n].sum()[None]
        for matern in parts[1:]:
            # Its scale multiplies h, and so its j-th derivative by that factor to the power j.
            stretch = first * matern[1] + 2 * second * matern[2] + h * combined(matern[1:])
            found["rough"] = np.array(
                [np.vdot(outer, combined(matern)), 2 * np.vdot(outer, stretch)]
            )
        by_h, by_products, by_a = outer * combined(r[1:]), outer * r[1], outer * r[2] * -b
        by_a[:, :n] = by_products[:, :n]
        totals = by_a.sum(axis=1)[:, None]
        by_E = 2 * (by_h.sum(axis=1)[:, None] * E - by_h @ E + totals * D - by_a.T @ D)
        by_D = (totals * E - by_a @ E - by_products @ D)[n:] / _STEP
        by_F = 2 * outer @ F
        np.add.at(by_E, slopes.at, by_E[n:].copy())
        radial = np.vstack([by_E[:n], by_D, -by_D])
        additive = np.vstack([by_F[:n], by_F[n:] / (2 * _STEP), by_F[n:] / (-2 * _STEP)])
        return found | kernel.backward(stencil, features, radial, additive)

    return matrix, backward


def without_own_slopes(root: Array, n: int, slopes: Slopes) -> Array:
    """Return the values' columns of an inverse Cholesky factor, as if each had no slopes beside it.

    Leaving a value out means leaving out the slopes at its point too.
    """
    columns = root[:, :n].copy()
    for row in np.unique(slopes.at):
        own = np.linalg.qr(root[:, n + np.flatnonzero(slopes.at == row)])[0]
        columns[:, row] -= own @ (own.T @ columns[:, row])
    return columns
