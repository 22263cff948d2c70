"""Choosing a kernel's hyperparameters: the mode of the marginal likelihood times their priors.

Each output's variance is profiled out. The gradient is tr((K^-1 - a a^T) dK) / 2, with a = K^-1 y.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import Array
from .covariance import Hyperparameters, Kernel
from .slopes import Slopes, with_gradient


class Prior(NamedTuple):
    """A block's entries are normal about a common level, which is normal about `mean`.

    They stay between `low` and `high`, and the optimiser measures its steps in `unit`.
    """

    mean: float
    level_spread: float
    spread: float
    low: float
    high: float
    unit: float


# Set by `bench/run few_calls`. They matter below about ten rows for each input.
PRIORS = {
    "offset": Prior(0, 0.01, 5, -5, 25, 2),
    "scales": Prior(-1, 2, 1.5, -12, 4, 1),
    "rough": Prior(-1, 0.01, 5, -30, 6, 3),
    "warps": Prior(0, 0.3, 0.4, -3.5, 3.5, 0.4),
    "bends": Prior(-2, 1.5, 1, -8, 0, 0.7),
    "ridges": Prior(0, 1, 1, -20, 20, 0.1),
    "effects": Prior(-1, 3, 1.5, -14, 10, 1),
    "decays": Prior(-1.5, 1, 1, -8, -0.05, 0.5),
    "trend": Prior(2, 0.01, 5, -10, 14, 1),
    # Cholesky's factorisation fails a little below the lower end.
    "noise": Prior(-20, 0.01, 10, math.log(2e-14), 1, 4),
    "slope_noise": Prior(-20, 0.01, 10, math.log(2e-13), 6, 4),
}
# L-BFGS-B stops at this relative gain. Near a singular matrix the gradient is mostly rounding, so a
# long line search finds nothing.
_OPTIONS = {"ftol": 3e-5, "maxls": 6, "maxcor": 30}


def inverse_factor(matrix: Array) -> Array | None:
    """Return the inverse of the lower Cholesky factor, or None if there is none."""
    from scipy.linalg import lapack

    factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    return None if failed else lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def negative_log_likelihood(
    kernel: Kernel, points: Array, values: Array, slopes: Slopes | None = None
) -> tuple[Array, Hyperparameters] | None:
    """Return it for each of the (n, m) values' columns, and the gradient of their mean."""
    from scipy.linalg import lapack

    n, m = values.shape
    matrix, backward = with_gradient(kernel, points, slopes)
    if (root := inverse_factor(matrix)) is None:
        return None
    white = root @ values
    variances = np.square(white).mean(axis=0) + 1e-300
    misfits = n / 2 * np.log(variances) - np.log(root.diagonal()).sum()
    weights = root.T @ (white / np.sqrt(m * variances))
    lower = lapack.dlauum(root, lower=True, overwrite_c=True)[0]
    outer = lower + lower.T
    np.fill_diagonal(outer, lower.diagonal())
    outer -= np.dot(weights, weights.T.copy())
    return misfits, {name: part / 2 for name, part in backward(outer).items()}


def _negative_log_prior(name: str, block: Array) -> tuple[float, Array]:
    prior = PRIORS[name]
    offsets = block - prior.mean
    level = offsets.sum() / (block.size + (prior.spread / prior.level_spread) ** 2)
    slopes = (offsets - level) / prior.spread**2
    return float(np.vdot(slopes, offsets)) / 2, slopes


def negative_log_prior(kernel: Kernel) -> float:
    return sum(_negative_log_prior(name, block)[0] for name, block in kernel.blocks.items())


def maximise(
    start: Kernel, points: Array, values: Array, steps: int, slopes: Slopes | None = None
) -> Kernel:
    """Return the best of about `steps` evaluations, by L-BFGS-B. `values` ends with any slopes."""
    from scipy import optimize

    names = list(start.blocks)
    sizes = [start.blocks[name].size for name in names]
    ends = np.cumsum(sizes)
    units = np.repeat([PRIORS[name].unit for name in names], sizes)
    limits = np.repeat([(PRIORS[name].low, PRIORS[name].high) for name in names], sizes, axis=0)
    limits = limits / units[:, None]
    best, least = start, math.inf

    def objective(vector: Array) -> tuple[float, Array]:
        nonlocal best, least
        vector = vector * units
        blocks = {
            name: vector[end - size : end].reshape(start.blocks[name].shape)
            for name, size, end in zip(names, sizes, ends, strict=True)
        }
        kernel = replace(start, blocks=blocks)
        if (found := negative_log_likelihood(kernel, points, values, slopes)) is None:
            return min(least / len(values), 1e10) + 1, np.zeros(len(vector))
        priors = {name: _negative_log_prior(name, block) for name, block in blocks.items()}
        penalty = sum(value for value, _ in priors.values())
        if (total := found[0].mean() + penalty) < least:
            best, least = kernel, total
        gradient = np.concatenate([(found[1][name] + priors[name][1]).ravel() for name in names])
        return total / len(values), gradient * units / len(values)

    vector = np.concatenate([start.blocks[name].ravel() for name in names]) / units
    options: Any = {"maxfun": steps, "maxiter": steps, **_OPTIONS}
    optimize.minimize(
        objective,
        vector.clip(*limits.T),
        jac=True,
        method="L-BFGS-B",
        bounds=limits,
        options=options,
    )
    return best
