"""Many small hidden layers fitted at once, each to rows of its own.

The method is variable projection, with Levenberg-Marquardt steps and geodesic acceleration. Fitting
a thousand layers of ten neurons one by one would spend its time in the interpreter, so here every
array has a leading axis of P layers that share one shape.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.activations import TRAITS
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
    sharper: float = 0.75
    # The damping's factors after a step that is taken and one that is not.
    eased: float = 0.25
    tightened: float = 6
    # An acceleration above this share of the step is not to be trusted.
    most_turn: float = 0.75
    # The step of the differences that give an activation's slope and curvature.
    slope_step: float = 2.0**-13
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


def _steepness(hidden: Array) -> Array:
    squares: Array = 1 + np.square(hidden[..., :-1]).sum(axis=2)
    return squares


class _Solution(NamedTuple):
    """Hidden layers, their best readouts, and the QR factors of their features and ridge."""

    hidden: Array
    readout: Array
    basis: Array
    triangle: Array
    residuals: Array
    loss: Array


class BatchedLeastSquares:
    """Minimises each layer's weighted squared residuals, plus the penalties of `LeastSquares`.

    Args:
        hidden: (P, H, k + 1), with the biases last.
        points, targets, importance: (P, n, k), (P, n, m) and (P, n).
        penalties: the (P,) ridge and decay.
        damping: (P,), as a share of the loss. It changes with each step.

    Attributes:
        work: the multiply-adds spent.
    """

    def __init__(
        self,
        activation: str,
        hidden: Array,
        points: Array,
        targets: Array,
        importance: Array,
        penalties: tuple[Array, Array],
        damping: Array,
    ) -> None:
        self._activation, self._points = activation, points
        (self._ridge, self._decay), self.damping = penalties, damping
        self._shares = np.sqrt(importance / importance.sum(axis=1, keepdims=True))[..., None]
        self._targets = targets * self._shares
        self.work = 0.0
        self._now = self._solve(hidden)

    @property
    def hidden(self) -> Array:
        return self._now.hidden

    @property
    def readout(self) -> Array:
        """(P, 1 + H, m), with the constants first."""
        return self._now.readout

    def _features(self, hidden: Array) -> Array:
        features = _activate(self._activation, _arguments(hidden, self._points)) * self._shares
        self.work += POLICY.entry_cost * features.size
        # Only exp can overflow, and such a neuron then counts for nothing.
        return np.where(np.abs(features) < 1e100, features, 0)

    def _solve(self, hidden: Array) -> _Solution:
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
        loss += self._decay**2 * np.log(_steepness(hidden)).sum(axis=1)
        readout = np.linalg.solve(triangle, projected)
        return _Solution(hidden, readout, basis, triangle, residuals[:, :n], loss)

    def _unspanned(self, columns: Array) -> Array:
        """Return what the features leave of (P, n, c) columns, negated, with the ridge's rows."""
        basis, n = self._now.basis, columns.shape[1]
        rest: Array = basis @ (basis[:, :n].swapaxes(1, 2) @ columns)
        rest[:, :n] -= columns
        return rest

    def refine(self) -> None:
        """Try one step for each layer, and take those that lower the loss."""
        now = self._now
        trial = now.hidden + np.nan_to_num(self._step(), posinf=0, neginf=0)
        trial = balanced(self._activation, trial.reshape(-1, trial.shape[2])).reshape(trial.shape)
        found = self._solve(trial)
        is_better = found.loss < now.loss
        for old, new in zip(now, found, strict=True):
            old[is_better] = new[is_better]
        self.damping *= np.where(is_better, POLICY.eased, POLICY.tightened)

    def _step(self) -> Array:
        """Return the (P, H, k + 1) damped Gauss-Newton step, with its geodesic acceleration."""
        now, (count, n, k) = self._now, self._points.shape
        z, h = _arguments(now.hidden, self._points), POLICY.slope_step
        below, middle, above = (_activate(self._activation, z + move) for move in (-h, 0, h))
        slopes = np.nan_to_num(above - below, copy=False) * (self._shares / (2 * h))
        # Columns are ordered by input and then by neuron.
        columns = np.concatenate([slopes * self._points[..., [i]] for i in range(k)] + [slopes], 2)
        rest, readout = self._unspanned(columns), np.tile(now.readout[:, 1:], (1, k + 1, 1))
        matrix = (rest.swapaxes(1, 2) @ rest) * (readout @ readout.swapaxes(1, 2))
        self.work += columns.size * (2 * columns.shape[2] + POLICY.entry_cost)
        # Steps are measured against each neuron's own steepness, so that sharp ones can move.
        give = np.tile(1 / _steepness(now.hidden), k + 1)
        decay = self._decay[:, None] ** 2 * give * (np.arange(k + 1) < k).repeat(z.shape[2])
        diagonal = np.einsum("pcc->pc", matrix)
        diagonal += (self.damping * now.loss)[:, None] * give + decay + 1e-14 * diagonal + 1e-200

        def toward(residuals: Array, pull: Array | float = 0) -> Array:
            descent = np.einsum("pcm,pcm->pc", columns.swapaxes(1, 2) @ residuals, readout) - pull
            moves = np.linalg.solve(matrix, descent[..., None]).reshape(count, k + 1, -1)
            return moves.swapaxes(1, 2)

        velocity = toward(now.residuals, decay * now.hidden.swapaxes(1, 2).reshape(count, -1))
        if TRAITS[self._activation].piecewise_linear:
            return velocity
        dz = _arguments(velocity, self._points)
        change = slopes * dz
        following = now.basis[:, :n].swapaxes(1, 2) @ (change @ now.readout[:, 1:])
        bends = (above + below - 2 * middle) * np.square(dz) * (self._shares / h**2)
        second = bends @ now.readout[:, 1:]
        second -= 2 * change @ np.linalg.solve(now.triangle, following)[:, 1:]
        turn = toward(self._unspanned(second)[:, :n]) / 2
        sizes = [np.einsum("phk,phk,ph->p", x, x, give[:, : z.shape[2]]) for x in (turn, velocity)]
        step: Array = velocity + turn * (sizes[0] < POLICY.most_turn**2 * sizes[1])[:, None, None]
        return step

    def grow(self, rng: np.random.Generator) -> None:
        """Add to each layer the one of some new neurons that lowers its loss most."""
        candidates = self._candidates(rng)
        features = self._features(candidates)
        gains = np.square(features.swapaxes(1, 2) @ self._now.residuals).sum(axis=2)
        features = self._unspanned(features)
        gains /= np.einsum("pnc,pnc->pc", features, features) + self._ridge[:, None] ** 2
        chosen = candidates[np.arange(len(gains)), gains.argmax(axis=1)]
        self._now = self._solve(np.concatenate([self.hidden, chosen[:, None]], axis=1))

    def prune(self) -> None:
        """Drop from each layer the neuron whose loss the others' readouts make up for best."""
        now = self._now
        variances = np.square(np.linalg.inv(now.triangle)).sum(axis=2)
        costs = (np.square(now.readout).sum(axis=2) / variances)[:, 1:]
        kept = np.sort(np.argsort(costs, axis=1)[:, 1:], axis=1)
        self._now = self._solve(np.take_along_axis(now.hidden, kept[..., None], axis=1))

    def _candidates(self, rng: np.random.Generator) -> Array:
        """Return (P, C, k + 1) neurons that bend where the residuals are large."""
        (count, _, k), each = self._points.shape, np.arange(len(self._points))[:, None]
        shape = count, POLICY.candidates * k
        odds = np.square(self._now.residuals).sum(axis=2).cumsum(axis=1)
        rows = (odds[:, None] < (rng.random(shape) * odds[:, -1:])[..., None]).sum(axis=2)
        centres, here = self._points[each, rows], self._now.residuals[each, rows]
        # The nearest row whose residual is under half of the centre's gives a feature's size.
        differs = here @ self._now.residuals.swapaxes(1, 2) < np.square(here).sum(2)[..., None] / 2
        squares = sum(np.square(centres[..., [i]] - self._points[:, None, :, i]) for i in range(k))
        nearest = np.where(differs & (np.asarray(squares) > 0), squares, 1).min(axis=2)
        sharpest = POLICY.sharper / np.sqrt(np.minimum(nearest, 1))
        sharpness = POLICY.bluntest * (sharpest / POLICY.bluntest) ** rng.random(shape)
        directions = rng.normal(size=(sharpness.size, k))
        directions[::2] = np.eye(k)[rng.integers(k, size=len(directions[::2]))]
        placed = directions, sharpness.ravel(), centres.reshape(-1, k)
        return place_neurons(self._activation, *placed, rng).reshape(*shape, k + 1)
