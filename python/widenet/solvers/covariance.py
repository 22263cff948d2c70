"""The covariance of a Gaussian process on the cube [-1, 1]^d, and its gradient.

    k(x, y) = offset + radial(|E(x) - E(y)|^2) + F(x) . F(y)

E and F are explicit features, so every cost that grows with the inputs is a matrix product, and the
gradient for all hyperparameters is one backward pass. Each block of hyperparameters adds one kind
of structure, and a kernel has only those that it is given:

    offset     the variance of a constant
    scales     E holds each axis times its own scale: automatic relevance determination
    rough      radial is a Gaussian plus this much of a Matern 3/2, at this relative scale
    warps      each axis is first replaced by a shifted logarithm of itself
    bends      E also holds Chebyshev polynomials of each axis, which decay at this rate, so an
               axis can vary quickly and yet interact weakly
    ridges     E also holds these linear combinations of the axes
    effects    F holds Chebyshev polynomials of each axis, of this size: an additive model
    decays     and they decay at this rate
    trend      F also holds the terms of a sparse polynomial, of this size
    noise      the variance added to each observation
    slope_noise  likewise for derivatives, in `slopes.py`

Sizes and rates are logarithms.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.polynomial import chebyshev

from ..core.arguments import Array
from .chaos import evaluate_terms

Hyperparameters: TypeAlias = dict[str, Array]

# The polynomials of each axis in E.
_BEND_DEGREE = 5
# A weaker warp is computed as this one, since the formula is 0 / 0 without any.
_LEAST_WARP = 1e-5
# exp is slow where it underflows, and so are products of what it returns.
_LEAST_EXPONENT = -80.0


@dataclass(frozen=True)
class Features:
    """(n, .) arrays: E, F, and what their gradients need."""

    radial: Array
    additive: Array
    polynomials: Array


@dataclass(frozen=True)
class Kernel:
    """A covariance function.

    Attributes:
        degree: of the additive model's polynomials.
        terms: of the trend, as in `chaos.py`.
    """

    blocks: Hyperparameters
    degree: int
    terms: Array | None = None

    @property
    def noise(self) -> float:
        return float(np.exp(self.blocks["noise"][0]))

    @property
    def offset(self) -> float:
        return float(np.exp(self.blocks["offset"][0]))

    def warped(self, points: Array) -> Array:
        """Return the axes after their warps, which map [-1, 1] onto itself."""
        if "warps" not in self.blocks:
            return points
        warps = self._warps()
        warped: Array = np.log1p(2 * np.sinh(warps / 2) ** 2 + points * np.sinh(warps)) / warps
        return warped

    def _warps(self) -> Array:
        warps = self.blocks["warps"]
        return np.where(np.abs(warps) < _LEAST_WARP, _LEAST_WARP, warps)

    def radial_sizes(self) -> Array:
        """Return the (d, q) factors of each axis's polynomials in E."""
        return _geometric(self.blocks["scales"], self.blocks.get("bends"), _BEND_DEGREE)

    def additive_sizes(self) -> Array:
        """Return the (d, p) factors of each axis's polynomials in F."""
        if "effects" not in self.blocks:
            return np.zeros((len(self.blocks["scales"]), 0))
        return _geometric(self.blocks["effects"], self.blocks["decays"], self.degree)

    def features(self, points: Array) -> Features:
        sizes = self.radial_sizes(), self.additive_sizes()
        polynomials = chebyshev.chebvander(self.warped(points), max(s.shape[1] for s in sizes))
        radial, additive = (
            (polynomials[:, :, 1 : size.shape[1] + 1] * size).reshape(len(points), size.size)
            for size in sizes
        )
        if "ridges" in self.blocks:
            radial = np.hstack([radial, points @ self.blocks["ridges"].T])
        if self.terms is not None:
            trend = np.exp(self.blocks["trend"]) * evaluate_terms(self.terms, points)
            additive = np.hstack([additive, trend])
        return Features(radial, additive, polynomials)

    def between(self, a: Features, b: Features) -> Array:
        """Return the covariances, without noise."""
        gaussian, *rough = self.radial(half_squares(a.radial, b.radial))
        return self._total(gaussian, rough, a, b)

    def variances(self, a: Features) -> Array:
        rough = np.exp(self.blocks["rough"][0]) if "rough" in self.blocks else 0
        variances: Array = 1 + self.offset + rough + np.square(a.additive).sum(axis=1)
        return variances

    def _total(self, gaussian: Array, rough: list[Array], a: Features, b: Features) -> Array:
        total: Array = gaussian + self.offset
        if rough:
            total += (1 + rough[0]) * rough[1]
        if a.additive.size:
            total += a.additive @ b.additive.T
        return total

    def radial(self, half_squares: Array) -> list[Array]:
        """Return the Gaussian, and for a rough kernel s and w exp(-s), of w (1 + s) exp(-s)."""
        gaussian = np.exp(np.maximum(-half_squares, _LEAST_EXPONENT))
        if "rough" not in self.blocks:
            return [gaussian]
        weight, scale = self.blocks["rough"]
        distances = np.sqrt(half_squares * np.exp(2 * scale))
        return [gaussian, distances, np.exp(np.maximum(weight - distances, _LEAST_EXPONENT))]

    def with_gradient(self, points: Array) -> tuple[Array, Callable[[Array], Hyperparameters]]:
        """Return the (n, n) covariance K with noise, and a map from dL/dK to dL/d(each block).

        The noise is a share of each point's variance, so it bounds K's condition number.
        """
        blocks, features = self.blocks, self.features(points)
        gaussian, *rough = self.radial(half_squares(features.radial, features.radial))
        matrix = self._total(gaussian, rough, features, features)
        variances = matrix.diagonal().copy()
        np.fill_diagonal(matrix, variances * (1 + self.noise))

        def backward(outer: Array) -> Hyperparameters:
            found = {"noise": np.array([self.noise * (outer.diagonal() @ variances)])}
            np.fill_diagonal(outer, outer.diagonal() * (1 + self.noise))
            found["offset"] = np.array([self.offset * outer.sum()])
            slopes = outer * gaussian
            if rough:
                distances, weighted = rough[0], rough[1] * outer
                far = weighted * distances
                found["rough"] = np.array([weighted.sum() + far.sum(), -np.vdot(far, distances)])
                slopes += np.exp(2 * blocks["rough"][1]) / 2 * weighted
            radial = 2 * (slopes @ features.radial - slopes.sum(axis=1)[:, None] * features.radial)
            return found | self.backward(points, features, radial, 2 * outer @ features.additive)

        return matrix, backward

    def backward(
        self, points: Array, features: Features, radial: Array, additive: Array
    ) -> Hyperparameters:
        """Carry the gradients for E and F back to the blocks that made them."""
        found, polynomials = {}, features.polynomials
        n, d, terms = polynomials.shape
        if "ridges" in self.blocks:
            count = len(self.blocks["ridges"])
            found["ridges"], radial = radial[:, -count:].T @ points, radial[:, :-count]
        if self.terms is not None:
            count = len(self.terms)
            found["trend"] = (additive[:, -count:] * features.additive[:, -count:]).sum()[None]
            additive = additive[:, :-count]
        inner = np.zeros((n, d, terms))
        for outer, sizes, size, rate in (
            (radial, self.radial_sizes(), "scales", "bends"),
            (additive, self.additive_sizes(), "effects", "decays"),
        ):
            degree = sizes.shape[1]
            scaled = outer.reshape(n, d, degree) * sizes
            each = np.einsum("ndk,ndk->dk", scaled, polynomials[:, :, 1 : degree + 1])
            found[size], found[rate] = each.sum(axis=1), each @ np.arange(degree)
            inner[:, :, 1 : degree + 1] += scaled
        if "warps" in self.blocks:
            derivatives = inner.reshape(n * d, terms) @ _differentiation(terms)
            slopes = np.einsum("ndk,ndk->nd", derivatives.reshape(n, d, terms), polynomials)
            warps = self._warps()
            ratio = (np.tanh(warps) + points) / (1 + points * np.tanh(warps))
            found["warps"] = (slopes * (ratio - polynomials[:, :, 1])).sum(axis=0) / warps
        return found


def _geometric(sizes: Array, rates: Array | None, degree: int) -> Array:
    exponents = sizes[:, None] + (0 if rates is None else rates[:, None] * np.arange(degree))
    factors: Array = np.exp(np.maximum(exponents, _LEAST_EXPONENT))
    return factors


def _differentiation(terms: int) -> Array:
    """Return the matrix whose row k has the Chebyshev coefficients of the derivative of T_k."""
    k, j = np.arange(terms)[:, None], np.arange(terms)
    matrix: Array = np.where((k > j) & ((k - j) % 2 == 1), k * np.where(j, 2.0, 1.0), 0)
    return matrix


def half_squares(a: Array, b: Array) -> Array:
    squares: Array = a @ -b.T
    squares += np.square(a).sum(axis=1)[:, None] / 2
    squares += np.square(b).sum(axis=1) / 2
    return np.maximum(squares, 0, out=squares)
