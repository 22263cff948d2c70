"""How far a network is from some rows' values and slopes, and how much the slopes count."""

import math
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array
from ...solvers.rows import DerivativeRows, some_axes
from ...solvers.weights import FitWeights
from .policy import SLOPES
from .sample import ScaledRows


def rms(weights: FitWeights, rows: ScaledRows) -> float:
    """Return the root mean square error on some rows, or infinity if it overflows."""
    if not np.isfinite(weights.readout).all():
        return math.inf
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.square(weights(rows.points) - rows.targets).mean(axis=1)
        error = math.sqrt(np.average(squares, weights=rows.weights))
    return error if error < math.inf else math.inf


def slope_errors(weights: FitWeights, rows: ScaledRows) -> Array:
    """Return the (r,) root mean square errors of the slopes, or NaN where none is known."""
    rows = rows.take(slice(SLOPES.judged_rows))
    with np.errstate(all="ignore"):
        squares = np.square(weights.gradients(rows.points) - rows.slopes).mean(axis=1)
        counts = np.isfinite(rows.slopes).all(axis=1) * rows.weights[:, None]
        errors: Array = np.sqrt(np.nansum(squares * counts, axis=0) / counts.sum(axis=0))
    return errors


def misfit(weights: FitWeights, rows: ScaledRows) -> float:
    """Return `rms`, or with slopes the geometric mean of that and of their errors.

    It is the likelihood when each has noise of its own unknown size.
    """
    error = rms(weights, rows)
    if not rows.slopes.size or error == math.inf:
        return error
    errors = slope_errors(weights, rows)
    logs = np.log(errors[~np.isnan(errors)] + SLOPES.least_ratio * error + 1e-300)
    return math.sqrt(error * np.exp(logs.mean())) if len(logs) else error


class SlopeUse(NamedTuple):
    """Each row gives about `each` of its slopes, with these (r,) weights relative to its value."""

    importance: Array
    each: float

    @classmethod
    def balanced(cls, weights: FitWeights, tune: ScaledRows) -> "SlopeUse":
        """Weigh each axis by the inverse of its variance about a network, so noisy ones fade."""
        if not tune.slopes.size:
            return cls(np.zeros(0), 0)
        errors = slope_errors(weights, tune)
        typical = np.median(known) if len(known := errors[~np.isnan(errors)]) else math.inf
        ratios = rms(weights, tune) / (np.fmax(errors, typical) + 1e-300)
        return cls(np.square(np.clip(ratios, *SLOPES.weights)), len(errors))

    def within(self, equations: float, rows: int) -> "SlopeUse":
        """Return this with about so many slopes from so many rows, or at least one from each."""
        return self._replace(each=max(equations / rows, 1))

    def rows(self, rows: ScaledRows) -> DerivativeRows:
        n, _, r = rows.slopes.shape
        if not r:
            return DerivativeRows.none(rows.points, rows.targets)
        chosen = some_axes(n, r, self.each) & np.isfinite(rows.slopes).all(axis=1)
        importance = rows.weights[:, None] * self.importance
        return DerivativeRows.along_axes(rows.slopes, importance, 1.0, chosen)
