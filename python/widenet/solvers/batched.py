"""Many small hidden layers fitted at once, each to rows of its own.

The method is that of `least_squares`: variable projection, with Kaufman's Jacobian and
Levenberg-Marquardt steps. Fitting a thousand layers of ten neurons one by one would spend its time
in the interpreter, so here every array has a leading axis of P layers that share one shape.
"""

import functools
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.layers import Dense
from ..core.network import Network
from .neurons import balanced, place_neurons


@dataclass(frozen=True)
class BatchPolicy:
    """Lengths are in coordinates that span [-1, 1]."""

    # Candidates for each new neuron, for each input. Half lie along an axis.
    candidates: int = 10
    # Their sharpness is drawn evenly in its logarithm, from nearly straight up to a multiple of
    # what the nearest row with another residual suggests.
    bluntest: float = 0.3
    sharper: float = 2
    # The damping's first value, and its factors after a step that is taken and one that is not.
    damping: float = 0.1
    eased: float = 0.25
    tightened: float = 6
    # The step of the difference that gives an activation's slope.
    slope_step: float = 2.0**-22
    # The work of an activation and the passes of numpy over it, in multiply-adds.
    entry_cost: float = 150


POLICY = BatchPolicy()
# The core's vectors run across neurons, so an activation is applied as a layer of this many.
_LANES = 16


@functools.cache
def _elementwise(activation: str) -> Network:
    return Network([Dense(np.eye(_LANES), 0.0, activation)])


def _activate(activation: str, z: Array) -> Array:
    padded = np.zeros((-(-z.size // _LANES), _LANES))
    padded.reshape(-1)[: z.size] = z.reshape(-1)
    return _elementwise(activation)(padded).reshape(-1)[: z.size].reshape(z.shape)


def _arguments(hidden: Array, points: Array) -> Array:
    z: Array = points @ hidden[..., :-1].swapaxes(1, 2) + hidden[:, None, :, -1]
    return z


def predictions(activation: str, hidden: Array, readout: Array, points: Array) -> Array:
    """Return (P, n, m) values, for (P, H, k + 1) neurons, (P, 1 + H, m) readouts and (P, n, k)."""
    values: Array = _activate(activation, _arguments(hidden, points)) @ readout[:, 1:]
    values += readout[:, :1]
    return values


class BatchedLeastSquares:
    """Minimises each layer's weighted squared residuals, plus ridge^2 |readout|^2.

    Args:
        hidden: (P, H, k + 1), with the biases last.
        points, targets, importance: (P, n, k), (P, n, m) and (P, n).
        ridge: (P,).

    Attributes:
        readout: (P, 1 + H, m), with the constants first.
        work: the multiply-adds spent.
    """

    def __init__(
        self,
        activation: str,
        hidden: Array,
        points: Array,
        targets: Array,
        importance: Array,
        ridge: Array,
    ) -> None:
        self._activation, self._points, self._ridge = activation, points, ridge
        self._shares = np.sqrt(importance / importance.sum(axis=1, keepdims=True))[..., None]
        self._targets = targets * self._shares
        self._damping = np.full(len(hidden), POLICY.damping)
        self.work = 0.0
        self._adopt(hidden)

    def _adopt(self, hidden: Array) -> None:
        self.hidden = hidden
        self.readout, self._basis, self._residuals, self._loss = self._solve(hidden)

    def _features(self, hidden: Array) -> Array:
        features = _activate(self._activation, _arguments(hidden, self._points)) * self._shares
        self.work += POLICY.entry_cost * features.size
        # Only exp can overflow, and such a neuron then counts for nothing.
        return np.where(np.abs(features) < 1e100, features, 0)

    def _solve(self, hidden: Array) -> tuple[Array, Array, Array, Array]:
        """Return the readouts, an orthonormal basis of the features, the residuals and losses."""
        n, columns = self._points.shape[1], hidden.shape[1] + 1
        table = np.zeros((len(hidden), n + columns, columns))
        table[:, :n, :1], table[:, :n, 1:] = self._shares, self._features(hidden)
        table[:, n:, 1:] = self._ridge[:, None, None] * np.eye(columns)[:, 1:]
        basis, triangle = np.linalg.qr(table)
        self.work += 10 * table.size * columns
        projected = basis[:, :n].swapaxes(1, 2) @ self._targets
        residuals = -(basis @ projected)
        residuals[:, :n] += self._targets
        loss = np.einsum("pnm,pnm->p", residuals, residuals)
        return np.linalg.solve(triangle, projected), basis[:, :n], residuals[:, :n], loss

    def refine(self) -> None:
        """Try one step for each layer, and take those that lower the loss."""
        hidden, (count, _, k) = self.hidden, self._points.shape
        z, step = _arguments(hidden, self._points), POLICY.slope_step
        slopes = _activate(self._activation, z + step) - _activate(self._activation, z)
        slopes = np.nan_to_num(slopes, copy=False) * (self._shares / step)
        # Columns are ordered by input and then by neuron.
        columns = np.concatenate([slopes * self._points[..., [i]] for i in range(k)] + [slopes], 2)
        readout = np.tile(self.readout[:, 1:], (1, k + 1, 1))
        descent = np.einsum("pcm,pcm->pc", columns.swapaxes(1, 2) @ self._residuals, readout)
        columns -= self._basis @ (self._basis.swapaxes(1, 2) @ columns)
        matrix = (columns.swapaxes(1, 2) @ columns) * (readout @ readout.swapaxes(1, 2))
        self.work += columns.size * (2 * columns.shape[2] + POLICY.entry_cost)
        # Steps are measured against each neuron's own steepness, so that sharp ones can move.
        give = np.tile(1 / (1 + np.square(hidden[..., :-1]).sum(axis=2)), k + 1)
        diagonal = np.einsum("pcc->pc", matrix)
        diagonal += (self._damping * self._loss)[:, None] * give + 1e-14 * diagonal + 1e-200
        moves = np.nan_to_num(np.linalg.solve(matrix, descent[..., None]), posinf=0, neginf=0)
        trial = hidden + moves.reshape(count, k + 1, -1).swapaxes(1, 2)
        trial = balanced(self._activation, trial.reshape(-1, k + 1)).reshape(hidden.shape)
        found = self._solve(trial)
        is_better = found[-1] < self._loss
        state = self.hidden, self.readout, self._basis, self._residuals, self._loss
        for old, new in zip(state, (trial, *found), strict=True):
            old[is_better] = new[is_better]
        self._damping *= np.where(is_better, POLICY.eased, POLICY.tightened)

    def grow(self, rng: np.random.Generator) -> None:
        """Add to each layer the one of some new neurons that lowers its loss most."""
        candidates = self._candidates(rng)
        features = self._features(candidates)
        features -= self._basis @ (self._basis.swapaxes(1, 2) @ features)
        gains = np.square(features.swapaxes(1, 2) @ self._residuals).sum(axis=2)
        gains /= np.einsum("pnc,pnc->pc", features, features) + self._ridge[:, None] ** 2
        chosen = candidates[np.arange(len(gains)), gains.argmax(axis=1)]
        self._adopt(np.concatenate([self.hidden, chosen[:, None]], axis=1))

    def _candidates(self, rng: np.random.Generator) -> Array:
        """Return (P, C, k + 1) neurons that bend where the residuals are large."""
        (count, _, k), each = self._points.shape, np.arange(len(self._points))[:, None]
        shape = count, POLICY.candidates * k
        odds = np.square(self._residuals).sum(axis=2).cumsum(axis=1)
        rows = (odds[:, None] < (rng.random(shape) * odds[:, -1:])[..., None]).sum(axis=2)
        centres, here = self._points[each, rows], self._residuals[each, rows]
        # The nearest row whose residual is under half of the centre's gives a feature's size.
        differs = here @ self._residuals.swapaxes(1, 2) < np.square(here).sum(2)[..., None] / 2
        squares = sum(np.square(centres[..., [i]] - self._points[:, None, :, i]) for i in range(k))
        nearest = np.where(differs & (np.asarray(squares) > 0), squares, 1).min(axis=2)
        sharpest = POLICY.sharper / np.sqrt(np.minimum(nearest, 1))
        sharpness = POLICY.bluntest * (sharpest / POLICY.bluntest) ** rng.random(shape)
        directions = rng.normal(size=(sharpness.size, k))
        directions[::2] = np.eye(k)[rng.integers(k, size=len(directions[::2]))]
        placed = directions, sharpness.ravel(), centres.reshape(-1, k)
        return place_neurons(self._activation, *placed, rng).reshape(*shape, k + 1)
