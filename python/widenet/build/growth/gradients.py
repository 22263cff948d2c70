"""The derivative rows of a growing fit: which there are, and how much each counts."""

from typing import NamedTuple

import numpy as np

from ...core.arguments import Array
from ...core.network import Network
from ...problem.chart import Chart
from ...problem.sampler import Sampler
from ...solvers.frames import Frame
from ...solvers.rows import DerivativeRows, some_axes
from ...solvers.transforms import Links
from ..derivatives import Derivatives
from .policy import GRADIENTS


class ValueRows(NamedTuple):
    """The samples that are fitted, with their (n,) importance and (n, m) strictness.

    Attributes:
        unit: (m,), in which the readouts are fitted.
    """

    rows: Array
    importance: Array
    strictness: Array
    unit: Array
    chart: Chart
    frame: Frame
    links: Links


class GradientRows:
    """Derivatives beside the value rows, along the axes of the chart.

    Attributes:
        known: the share of the rows' derivatives that could be used.
    """

    def __init__(self, samples: Sampler, derivatives: Derivatives) -> None:
        self._samples, self._derivatives = samples, derivatives
        self._is_hard = np.zeros((0, samples.target.dimension), bool)
        self.known = self._trust = 1.0

    def distrust(self) -> bool:
        """Let derivatives that are only aids count for less, and return whether there are any.

        Inexact or singular ones would otherwise keep the values from their tolerance.
        """
        if self._derivatives.tolerance or not self._trust:
            return False
        self._trust *= GRADIENTS.fading * (self._trust > GRADIENTS.least_trust)
        return True

    def keep(self, kept: Array) -> None:
        """Follow the value rows, of which only these ascending ones remain."""
        self._is_hard = self._is_hard[kept[kept < len(self._is_hard)]]

    def worth(self) -> tuple[float, float]:
        """Return the equations that a row counts for: usually, and when calls are scarce."""
        axes = self._samples.target.dimension
        usual = GRADIENTS.worth * min(axes, GRADIENTS.fewest_axes)
        return 1 + self.known * usual, 1 + self.known * axes

    def beside(
        self, fitted: ValueRows, network: Network | None, weights: int
    ) -> DerivativeRows | None:
        """Return the derivative rows, given any fit so far, which has this many `weights`."""
        rows, importance, strictness, unit, chart, frame, links = fitted
        if not self._trust:
            self.known = 0
            return None
        samples, derivatives = self._samples, self._derivatives
        points, values = samples.points[rows], samples.values[rows]
        jacobians = derivatives.at(rows)[..., chart.axes]
        with np.errstate(all="ignore"):
            # The chain rule, from raw derivatives to those of the readouts in the frame.
            factors = (chart.rates(points) * frame.scale)[:, None] / (links.slopes(values) * unit)[
                ..., None
            ]
            targets = jacobians * factors
            misses = np.nan_to_num(np.abs(targets))
            if network is not None:
                ours = network.jacobian(points).reshape(*values.shape, -1)[..., chart.axes]
                misses = np.nan_to_num(np.abs((ours - jacobians) * factors))
            if derivatives.tolerance:
                counts = 1 / np.abs(derivatives.allowed(rows)[..., chart.axes] * factors)
            else:
                counts = self._trust * _as_aids(strictness, misses)
            usable = np.isfinite(targets * counts).all(axis=1) & (counts > 0).any(axis=1)
            errors = np.where(usable, (misses * counts).max(axis=1), 0)
        self.known = float(usable.mean())
        chosen = usable & self._chosen(errors, weights)
        along = DerivativeRows.along_axes(targets, importance[:, None], counts, chosen)
        return along if frame.basis is None else along.within(frame.basis)

    def _chosen(self, errors: Array, weights: int) -> Array:
        """Return which of the (n, k) derivatives to fit: some by turns, and each row's worst."""
        n, k = errors.shape
        wanted = max(GRADIENTS.per_weight * weights, GRADIENTS.cheap_rows)
        self._is_hard = np.vstack([self._is_hard, np.zeros((n - len(self._is_hard), k), bool)])
        typical = np.sqrt(np.mean(np.square(errors)))
        is_worst = errors >= GRADIENTS.near_worst * errors.max(axis=1, keepdims=True)
        self._is_hard |= is_worst & (errors > GRADIENTS.hard * typical)
        return self._is_hard | some_axes(n, k, max(wanted / n - 1, GRADIENTS.fewest_axes))


def _as_aids(strictness: Array, misses: Array) -> Array:
    """Return the (n, m, k) strictness of derivatives that only serve the values."""
    counts = GRADIENTS.length * strictness[..., None]
    misses = misses * counts
    usual = GRADIENTS.outlier * np.median(misses, axis=0).max(axis=1, keepdims=True) + 1e-300
    held_back: Array = counts / np.maximum(misses / usual, 1)
    return held_back
