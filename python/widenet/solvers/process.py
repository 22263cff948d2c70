"""One Gaussian process, conditioned on rows. Points here are in the cube [-1, 1]^d."""

from dataclasses import dataclass, replace

import numpy as np

from ..core.arguments import Array
from .covariance import Features, Kernel
from .likelihood import inverse_factor
from .slopes import Observed, Slopes, with_gradient, without_own_slopes

# Covariances are made for this many pairs of points at a time, which then stay in the cache.
_PAIRS = 1 << 16
# The logarithm of a share of the largest value is predicted within these, so that exp is finite.
_LOG_LIMITS = -500.0, 5.0
NOISES = "noise", "slope_noise"


@dataclass(frozen=True)
class Link:
    """Maps some of the outputs to values of mean 0 and variance 1, by way of logarithms or not.

    Attributes:
        columns: (k,), which outputs.
        sizes: (k,), each one's value that is furthest from zero.
    """

    columns: Array
    is_log: bool
    sizes: Array
    centres: Array
    spreads: Array

    @classmethod
    def fitted(cls, values: Array, columns: Array, *, is_log: bool) -> "Link":
        sizes = values[np.abs(values[:, columns]).argmax(axis=0), columns]
        plain = cls(columns, is_log, sizes, np.zeros(len(columns)), np.ones(len(columns)))
        latent = plain.forward(values)
        return replace(plain, centres=latent.mean(axis=0), spreads=latent.std(axis=0))

    def forward(self, values: Array) -> Array:
        """Map (n, m) values of all the outputs to (n, k)."""
        shares = values[:, self.columns] / self.sizes
        latent: Array = ((np.log(shares) if self.is_log else shares) - self.centres) / self.spreads
        return latent

    def observations(self, values: Array, slopes: Slopes | None) -> Array:
        """Return `forward`, and then the rates at which it changes along any slopes."""
        latent = self.forward(values)
        if slopes is None:
            return latent
        sizes = values[slopes.at][:, self.columns] if self.is_log else self.sizes
        return np.vstack([latent, slopes.rates[:, self.columns] / sizes / self.spreads])

    def inverse(self, latent: Array) -> tuple[Array, Array]:
        """Return the (n, k) values, and the sizes of their slopes."""
        shares = latent * self.spreads + self.centres
        if not self.is_log:
            slopes = np.broadcast_to(np.abs(self.sizes) * self.spreads, latent.shape)
            return shares * self.sizes, slopes
        values = np.exp(shares.clip(*_LOG_LIMITS)) * self.sizes
        return values, np.abs(values) * self.spreads


class Process:
    """The posterior of the outputs in `link.columns`, which share a kernel.

    Attributes:
        misfits: (k,), the negative log marginal likelihood, up to a constant for each output.
            Any slopes that are `given` count in it, and it is then scaled to n observations.
        residuals: (n, k), each value less its prediction from the other rows (Dubrule's formula).
        deviations: (n, k), the standard deviation of that prediction, noise included.
        noise: (k,), the standard deviation of the noise, as a root mean square over the rows.
        amplitudes: (k,), the square root of the kernel's factor for each latent output.
    """

    def __init__(
        self, kernel: Kernel, link: Link, points: Array, values: Array, given: Slopes | None = None
    ) -> None:
        while (root := inverse_factor(with_gradient(kernel, points, given)[0])) is None:
            noises = {name: x + 1 for name, x in kernel.blocks.items() if name in NOISES}
            kernel = replace(kernel, blocks=kernel.blocks | noises)
        self.kernel, self.link = kernel, link
        self._features, self._root = kernel.features(points), root
        latent = link.forward(values)
        white = root @ link.observations(values, given)
        self._weights = root.T @ white
        self.amplitudes = np.sqrt(np.square(white).mean(axis=0)) + 1e-150
        slopes = link.inverse(latent)[1]
        shares = slopes / np.abs(link.sizes)
        each, own, pulls, self._observed = shares, root, self._weights, None
        if given is not None:
            self._observed = Observed.of(kernel.features(given.stencil(points)), given.at)
            each, own = (
                np.vstack([shares, shares[given.at]]),
                without_own_slopes(root, len(points), given),
            )
            pulls = own.T @ white
        self.misfits = np.log(each * self.amplitudes / root.diagonal()[:, None]).sum(axis=0)
        self.misfits *= len(points) / len(root)

        precisions = np.einsum("kn,kn->n", own, own)[:, None]
        predicted, predicted_slopes = link.inverse(latent - pulls / precisions)
        self.residuals = values[:, link.columns] - predicted
        self.deviations = predicted_slopes * self.amplitudes / np.sqrt(precisions)
        variances = kernel.noise * kernel.variances(self._features)[:, None] * np.square(shares)
        self.noise = np.abs(link.sizes) * self.amplitudes * np.sqrt(variances.mean(axis=0))

    def _cross(self, features: Features) -> Array:
        if self._observed is None:
            return self.kernel.between(features, self._features)
        return self._observed.between(self.kernel, features)

    def _chunks(self, points: Array) -> list[Array]:
        step = max(_PAIRS // len(self._root), 128)
        return np.split(points, range(step, len(points), step))

    def mean(self, points: Array) -> Array:
        """Return the (n, k) predictions. With logarithms they are medians."""
        kernel = self.kernel
        latent = [
            self._cross(kernel.features(chunk)) @ self._weights for chunk in self._chunks(points)
        ]
        return self.link.inverse(np.vstack(latent))[0]

    def predict(self, points: Array, *, with_noise: bool = False) -> tuple[Array, Array]:
        """Return the (n, k) predictions, and their standard deviations."""
        latent, variances = [], []
        for chunk in self._chunks(points):
            features = self.kernel.features(chunk)
            cross = self._cross(features)
            latent.append(cross @ self._weights)
            prior = self.kernel.variances(features)
            left = prior - np.square(self._whitened(cross)).sum(axis=0)
            variances.append(np.maximum(left, np.finfo(float).eps * prior))
            variances[-1] += with_noise * self.kernel.noise * prior
        values, slopes = self.link.inverse(np.vstack(latent))
        return values, slopes * self.amplitudes * np.sqrt(np.concatenate(variances))[:, None]

    def covariance(self, points: Array) -> Array:
        """Return the (n, n) posterior covariance of a latent output of amplitude 1."""
        features = self.kernel.features(points)
        white = self._whitened(self._cross(features))
        covariance: Array = self.kernel.between(features, features) - white.T @ white
        return covariance

    def _whitened(self, cross: Array) -> Array:
        from scipy.linalg import blas

        white: Array = blas.dtrmm(1.0, self._root, cross.T, lower=True, overwrite_b=True)
        return white
