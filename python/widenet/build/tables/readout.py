"""The readout of a fixed hidden layer: ridge regression by a streaming Householder QR.

A penalty is only more rows, and a narrower layer is a corner of the same triangle, so one factor
serves every ridge and width. Factors of separate rows merge, as in tall-skinny QR.
"""

import copyreg
import math
from typing import NamedTuple

import numpy as np

from ...assess.gaps import gap_points
from ...core.arguments import Array
from ...core.extension import native
from ...solvers.weights import FitWeights, as_stack, with_ones
from ...solvers.weights import HiddenLayer as InnerLayer
from .misfits import SlopeUse, misfit, rms
from .neighbours import centres
from .policy import NEURONS, READOUT
from .sample import ScaledRows


def _qr_from(matrix: Array, outputs: int) -> native.StreamingQR:
    return native.StreamingQR.from_matrix(np.require(matrix, requirements="A"), outputs)


# A worker may use another instruction set, and so another class.
copyreg.pickle(native.StreamingQR, lambda qr: (_qr_from, (qr.matrix(), qr.outputs)))


class HiddenLayer(NamedTuple):
    """(H, r + 1) neurons, of which the first `trained` were trained, and left this `noise`.

    `repeats` rows are worth one independent row, so penalties weigh that many times less.
    Rows that have slopes are fitted as `slopes` says. The neurons read the `inner` layers, if any.
    `tuned` is their best misfit on the tuning rows, if that has been found.
    """

    activation: str
    neurons: Array
    trained: int
    noise: float
    repeats: float
    slopes: SlopeUse
    inner: tuple[InnerLayer, ...] = ()
    tuned: float = math.inf

    def first(self, width: int) -> "HiddenLayer":
        return self._replace(neurons=self.neurons[:width])

    def factor(
        self, rows: ScaledRows, onto: native.StreamingQR | None = None
    ) -> native.StreamingQR:
        """Add rows to a factor, in place, or start one."""
        qr = onto or native.StreamingQR(len(self.neurons) + 1, rows.targets.shape[1])
        if len(rows.points):
            # An array that Dask has sent may be unaligned.
            neurons, extra = np.require(self.neurons, requirements="A"), self.slopes.rows(rows)
            points = with_ones(np.vstack([rows.points, rows.points[extra.at]]))
            tangents = np.column_stack([extra.tangents, np.zeros(len(extra.at))])
            if self.inner:
                stack = [(np.require(w, requirements="A"), f) for w, f in as_stack(self.inner)]
                points, tangents = native.forward(points, stack, tangents)
            qr.add_features(
                points,
                np.vstack([rows.targets, extra.targets]),
                np.sqrt(np.append(rows.weights, extra.importance))[:, None],
                neurons,
                self.activation,
                tangents,
            )
        return qr

    def with_readout(self, readout: Array) -> FitWeights:
        neurons = self.neurons[: len(readout) - 1]
        return FitWeights(self.activation, neurons, neurons != 0, readout, self.inner)

    def solve(self, qr: native.StreamingQR, width: int) -> FitWeights:
        return self.with_readout(qr.solve(width + 1))


class Regularization(NamedTuple):
    """The neurons used, the (1 + H,) penalties on the constant and each, and the tuning misfit."""

    width: int
    ridges: Array
    tuned: float


def choose_regularization(
    layer: HiddenLayer, qr: native.StreamingQR, tune: ScaledRows, rounding: float, any_width: bool
) -> Regularization:
    """Return the ridge, and perhaps the width, that is best on the tuning rows. It spoils `qr`.

    No penalty is below `rounding`, the noise in a column of the factor.
    """
    size, noise = len(layer.neurons), layer.noise
    widths = {size}
    if any_width:
        widths |= {layer.trained} | {w for w in READOUT.widths if layer.trained < w < size}
    tie = 1 + READOUT.tie / (len(tune.weights) + READOUT.tie_rows)
    ridge, applied = max(rounding, READOUT.ridges[0] * noise), np.zeros(size + 1)
    trained_ridge = NEURONS.ridge * noise * math.sqrt(layer.repeats)
    best, lowest = Regularization(size, np.full(size + 1, rounding), math.inf), math.inf
    while ridge < READOUT.ridges[1] * noise + 2 * rounding:
        # Trained neurons keep the ridge that they were trained with, and the constant has none.
        wanted = np.full(size + 1, ridge)
        wanted[1 : 1 + layer.trained] = min(ridge, max(trained_ridge, rounding))
        wanted[0] = rounding
        qr.add_diagonal(np.sqrt(wanted**2 - applied**2))
        applied, ridge = wanted, ridge * READOUT.ridge_step
        errors = {w: misfit(layer.solve(qr, w), tune) for w in sorted(widths)}
        error = min(errors.values())
        if error <= tie * lowest:
            width = next(w for w in errors if errors[w] <= tie * error)
            best, lowest = Regularization(int(width), wanted, errors[width]), min(error, lowest)
        elif error > READOUT.past_minimum * lowest:
            break
    return best


def tame_readout(
    layer: HiddenLayer, qr: native.StreamingQR, width: int, ridge: float, rows: ScaledRows
) -> FitWeights:
    """Solve a factor of all the rows, with more ridge if a curve would swing between them.

    With one input, the tuning rows can all miss a step or kink, and so choose a ridge with which a
    later row beside it is fitted at any cost. It spoils `qr`.
    """
    best = layer.solve(qr, width)
    if rows.points.shape[1] > 1:
        return best
    x, of = np.unique(rows.points[:, 0], return_inverse=True)
    if len(x) < 2:
        return best
    at, y = gap_points(x), centres(rows.targets, of)
    straight = np.column_stack([np.interp(at, x, column) for column in y.T])
    between = ScaledRows(at[:, None], straight, np.ones(len(at)), straight[..., None][..., :0])
    lowest, ridges = rms(best, between), np.ones(len(layer.neurons) + 1)
    ridges[0] = 0
    while (ridge := ridge * READOUT.ridge_step) < 1:
        qr.add_diagonal(ridge * ridges)
        weights = layer.solve(qr, width)
        error = rms(weights, between)
        if READOUT.tamer * error < lowest:
            best, lowest = weights, error
        elif error > READOUT.tamer * lowest:
            break
    return best


def merged(a: native.StreamingQR | None, b: native.StreamingQR | None) -> native.StreamingQR | None:
    """Return the factor of the rows of both, and change neither."""
    if a is None or b is None:
        return a or b
    both = a.copy()
    both.merge(b)
    return both


def residual_squares(qr: native.StreamingQR, readout: Array) -> Array:
    """Return each output's weighted sum of squared residuals on the rows of a factor."""
    R, outputs = qr.matrix(), readout.shape[1]
    residuals = np.einsum("ih,ho->io", R[:, : len(readout)], readout) - R[:, -outputs:]
    squares: Array = np.square(residuals).sum(axis=0)
    return squares
