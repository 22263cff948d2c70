"""Fewer smooth neurons for a curve, by moving them: variable projection with Kaufman's Jacobian.

The readout is always the ridge solution, and Levenberg-Marquardt steps act on each neuron's
steepness and offset.
"""

import contextlib
import math

import numpy as np

from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...core.layers import Dense
from ...core.network import Network, shallow
from .curves import Curve
from .policy import SHRINKING, Style
from .smooth import ridge_for, rounding_of


def shrunk(network: Network, curve: Curve, style: Style) -> Network:
    """Return a smaller layer that meets the tolerance, from this one's first neurons, or this."""
    hidden = network.layers[0]
    if not SHRINKING.neurons[0] <= hidden.shape[0] <= SHRINKING.neurons[1]:
        return network
    for share in SHRINKING.shares:
        check_deadline()
        count = math.ceil(share * hidden.shape[0])
        neurons = np.array([hidden.weight[:count, 0], hidden.bias[:count]])
        stride = max(len(curve.points) // (SHRINKING.points_per_neuron * count), 1)
        rows = np.append(np.arange(0, len(curve.points) - 1, stride), -1)
        with contextlib.suppress(np.linalg.LinAlgError):  # A step may overflow.
            neurons = _Projection(curve, style, rows).descend(neurons)
            neurons = neurons.astype(style.dtype).astype(float)
            if (found := _Projection(curve, style, slice(None)).network(neurons)) is not None:
                return found
    return network


class _Projection:
    """The fit at some of a curve's points, as a function of (2, n) weights and biases."""

    def __init__(self, curve: Curve, style: Style, rows: Array | slice) -> None:
        self._curve, self._style = curve, style
        self._t, self._y = curve.points[rows], curve.values[rows]
        self._neuron = Network([Dense([[1.0]], 0, style.activation)])
        self._ridge = ridge_for(curve, style) * len(self._t) ** 0.5

    def _solve(self, neurons: Array) -> tuple[Array, Array, Array, Array]:
        """Return the arguments, an orthonormal basis, the readout and constant, and residuals."""
        z, n = np.outer(self._t, neurons[0]) + neurons[1], neurons.shape[1]
        features = self._neuron(z.reshape(-1, 1)).reshape(z.shape)
        table = np.zeros((len(z) + n, n + 1))
        table[: len(z), :n], table[: len(z), n] = features, 1
        np.fill_diagonal(table[len(z) :], self._ridge * np.abs(features).max(axis=0).clip(1))
        basis, triangle = np.linalg.qr(np.nan_to_num(table))
        residuals = np.append(self._y - self._y.mean(), np.zeros(n))
        readout = np.linalg.solve(triangle, parts := residuals @ basis)
        readout[-1] += self._y.mean()
        return z, basis, readout, residuals - basis @ parts

    def descend(self, neurons: Array) -> Array:
        z, basis, readout, residuals = self._solve(neurons)
        damping, goal = SHRINKING.damping, SHRINKING.goal * self._curve.tolerance
        for left in range(SHRINKING.steps, 0, -1):
            if not 1 < np.abs(residuals[: len(z)]).max() / goal < SHRINKING.best_gain**left:
                break
            slopes = self._neuron.jacobian(z.reshape(-1, 1)).reshape(z.shape) * readout[:-1]
            jacobian = np.zeros((len(basis), 2 * z.shape[1]))
            jacobian[: len(z)] = np.hstack([slopes * z, slopes])
            jacobian -= basis @ (basis.T @ jacobian)
            # In units of the residual, so that the damping keeps its meaning as that falls.
            size = np.linalg.norm(residuals)
            gram, gradient = jacobian.T @ jacobian / size**2, residuals @ jacobian / size**2
            for _ in range(SHRINKING.retries):
                step = np.linalg.solve(gram + damping * np.eye(len(gram)), gradient).reshape(2, -1)
                trial = neurons * np.exp(step[0])
                trial[1] += step[1]
                if np.linalg.norm((found := self._solve(trial))[3]) < size:
                    neurons, (z, basis, readout, residuals) = trial, found
                    damping /= SHRINKING.factor
                    break
                damping *= SHRINKING.factor
            else:
                break
        return neurons

    def network(self, neurons: Array) -> Network | None:
        """Return the layer, if it meets the tolerance with its rounding."""
        z, _, readout, residuals = self._solve(neurons)
        sizes = np.abs(self._neuron(z.reshape(-1, 1)).reshape(z.shape)).max(axis=0).clip(1)
        error = np.abs(residuals[: len(z)]).max() + rounding_of(readout[:-1] * sizes, self._style)
        if not error <= self._curve.tolerance:
            return None
        weights, biases = neurons
        return shallow(
            weights[:, None], biases, [readout[:-1]], readout[-1], self._style.activation
        )
