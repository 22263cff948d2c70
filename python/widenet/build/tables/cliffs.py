"""Noticing when training has put a cliff where there are no rows.

Several layers can make a neuron that is saturated on all the rows but one, and that swings the
output far beyond it. No held-out row may lie there. It shows without any targets, as a sudden
change in the network at many points like the rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from ...core.arguments import Array
from ...solvers.blas import serial_blas
from ...solvers.weights import FitWeights
from .structures import root_mean_square


@dataclass(frozen=True)
class CliffPolicy:
    """Set by `bench/run fit_depth`."""

    # Several times the rows of most tables, within a limit on their values.
    probes: int = 30_000
    most_values: int = 2**20
    # A change is sudden at this many times the error, or the change before it.
    sudden: float = 3
    # Each refusal allows this many times more, since a change that keeps coming back is needed.
    relent: float = 1.3


POLICY = CliffPolicy()


@serial_blas()
def copula_draws(points: Array, rng: np.random.Generator) -> Array:
    """Return points with the laws and rank correlations of some: a Gaussian copula's."""
    from scipy.special import ndtr, ndtri
    from scipy.stats import rankdata

    n, d = points.shape
    scores = ndtri((rankdata(points, axis=0) - 0.5) / n)
    root = np.linalg.qr(scores / np.maximum(np.linalg.norm(scores, axis=0), 1e-9), "r")
    count = min(POLICY.probes, POLICY.most_values // d + 1)
    ranks = (n * ndtr(rng.normal(size=(count, len(root))) @ root)).astype(int).clip(max=n - 1)
    return np.take_along_axis(np.sort(points, axis=0), ranks, axis=0)


class CliffWatch:
    """The last network that was accepted, and its values at (k, d) probes."""

    def __init__(self, probes: Array) -> None:
        self._probes, self._change = probes, math.inf
        self._values: Array | float = 0.0

    def accepts(self, weights: FitWeights, error: float) -> bool:
        """Return whether a network may follow the last, which had this error."""
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.nan_to_num(weights(self._probes))
            change = float(root_mean_square((values - self._values).ravel()))
        if change > POLICY.sudden * max(error, self._change):
            self._change = POLICY.relent * max(error, self._change)
            return False
        self._values, self._change = values, change
        return True
