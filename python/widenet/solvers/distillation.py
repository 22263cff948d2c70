"""Copying a cheap function, the teacher, into one hidden layer. Points are in [-1, 1]^d.

The teacher's values are free, so the layer can be wide and need not be trained. Each round draws
neurons that suit the teacher's derivatives, or resemble those already kept, and doubles the width
with the ones that remove most of the residual. While the layer is narrow, its neurons move too.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..core.activations import TRAITS
from ..core.arguments import Array
from ..core.deadline import check_deadline
from ..core.extension import native
from .blas import serial_blas
from .candidates import propose
from .least_squares import LeastSquares
from .neurons import place_neurons
from .ridges import ridge_neurons
from .weights import FitWeights, with_ones


@dataclass(frozen=True)
class DistillationPolicy:
    """Errors are in units of what the teacher allows. Set by `bench/run few_calls`."""

    first_width: int = 4
    # Candidates for each new neuron, their limits, and the fewest for each in any case.
    candidates_each: float = 4
    candidates: tuple[int, int] = 100, 1000
    fewest_each: float = 1.3
    # The share that are mutations of kept neurons, and a further share that aim at the residual.
    mutated: float = 0.4
    local: float = 0.1
    # A mutation multiplies each weight by 1 plus one of these times a normal number, and the
    # sharpness by a log-normal one of this spread.
    mutations: tuple[float, ...] = 0, 0.3, 1.5
    sharpness_spread: float = 0.4
    # A fresh neuron's sharpness, drawn evenly in its logarithm.
    bluntest: float = 0.25
    sharpest: float = 3
    rows_per_neuron: float = 4
    extra_rows: int = 400
    # Each round is tested on new points, of which the worst join the rows.
    tested: int = 600
    promoted: int = 60
    # The largest error may be this many times the root mean square that is allowed.
    peak: float = 8
    # Levenberg-Marquardt steps while there are this few weights, until one gains under a share.
    # A layer that may not widen gets more of both.
    refined_weights: int = 150
    steps: int = 8
    slow_gain: float = 0.02
    when_full: int = 5
    # From this width, growth ends when a doubling leaves this share of the error.
    wide: int = 128
    stalled: float = 0.8
    # Up to this width, neurons are pruned at the end, until the loss is this share of that allowed.
    most_pruned: int = 128
    pruned_loss: float = 0.5
    # The ridge keeps the readout small enough for float32, unless it would cost this share of the
    # error allowed. It is never below a few roundings.
    tame_ridge: float = 5e-7
    ridge_share: float = 0.003
    roundings: float = 4
    # Rows that allow more than this times less than others count no more.
    least_strictness: float = 1e-15


@dataclass(frozen=True)
class DirectionPolicy:
    # Finite differences: the step, the points for gradients, and the values spent on Hessians.
    step: float = 0.05
    gradients: int = 40
    hessian_values: int = 2000
    fewest_hessians: int = 3
    # A neuron's count of axes is geometric with this chance of stopping, up to a limit. Some
    # neurons take every axis, and some follow a gradient.
    stopping: float = 0.35
    most_axes: int = 6
    dense: float = 0.15
    along_gradient: float = 0.1


POLICY, DIRECTIONS = DistillationPolicy(), DirectionPolicy()


class Teacher(NamedTuple):
    """Attributes:
    at: maps (n, d) points to the (n, m) values, and the typical error allowed at each.
    draw: returns so many new points of the domain.
    landmarks: (k, d) points at which the teacher may have narrow features.
    peak: the largest error may be this many times the typical one that is allowed.
    terms: those of a polynomial that the teacher may be, as in `chaos.py`.
    """

    at: Callable[[Array], tuple[Array, Array]]
    draw: Callable[[int], Array]
    landmarks: Array
    peak: float = POLICY.peak
    terms: Array | None = None


class _Directions:
    """Draws neurons' directions from the axes that matter to a function, and that interact."""

    def __init__(self, f: Callable[[Array], Array], points: Array) -> None:
        n, d = points.shape
        points, moves = points * (1 - 2 * DIRECTIONS.step), DIRECTIONS.step * np.eye(d + 1, d, -1)
        first = f((points[:, None] + moves).reshape(-1, d)).reshape(n, d + 1, -1)
        self._gradients = (first[:, 1:] - first[:, :1]).transpose(0, 2, 1).reshape(-1, d)
        i, j = np.triu_indices(d)
        n = min(max(DIRECTIONS.hessian_values // len(i), DIRECTIONS.fewest_hessians), n)
        both = f((points[:n, None] + moves[1 + i] + moves[1 + j]).reshape(-1, d))
        second = both.reshape(n, len(i), -1) - first[:n, 1 + i] - first[:n, 1 + j] + first[:n, :1]
        self._couplings = np.zeros((d, d))
        self._couplings[i, j] = self._couplings[j, i] = _shares(np.square(second).sum(axis=(0, 2)))
        slopes = _shares(np.square(self._gradients).sum(axis=0))
        # Roots flatten the odds, since a weak axis needs only somewhat fewer neurons.
        self._odds = (self._couplings.max(axis=1) * slopes) ** 0.25

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        odds, d = self._odds, len(self._odds)
        chosen = np.eye(d, dtype=bool)[rng.choice(d, count, p=odds / odds.sum())]
        sizes = rng.geometric(DIRECTIONS.stopping, count)
        for size in range(1, min(d, DIRECTIONS.most_axes)):
            pull = np.sqrt(chosen @ self._couplings) * ~chosen
            axes = (pull / rng.exponential(size=pull.shape)).argmax(axis=1)
            chosen[sizes > size, axes[sizes > size]] = True
        chosen[rng.random(count) < DIRECTIONS.dense] = True
        directions = rng.normal(size=(count, d)) * chosen * odds ** rng.uniform(0, 2, (count, 1))
        along = np.flatnonzero(rng.random(count) < DIRECTIONS.along_gradient)
        directions[along] = rng.choice(self._gradients, len(along))
        return np.where(directions.any(axis=1, keepdims=True), directions, chosen)


def _shares(squares: Array) -> Array:
    shares: Array = np.sqrt(squares / (squares.max() + 1e-300)) + 1e-12
    return shares


def _greedy_columns(factor: Array, candidates: int, count: int) -> list[int]:
    """Return columns by orthogonal least squares, as a pivoted Cholesky factor of their products.

    It loses half the digits, which only steers, and is quick enough to choose hundreds.
    """
    gram = factor.T @ factor
    squares, overlaps = gram.diagonal()[:candidates].copy(), gram[:candidates, candidates:].copy()
    least, rows, chosen = 1e-12 * squares + 1e-300, np.zeros((count, len(gram))), []
    for k in range(count):
        gains = np.square(overlaps).sum(axis=1) * (squares > least) / np.maximum(squares, least)
        if not gains[best := int(gains.argmax())] > 0:
            break
        chosen.append(best)
        row = rows[k] = (gram[best] - rows[:k, best] @ rows[:k]) / math.sqrt(squares[best])
        squares -= np.square(row[:candidates])
        overlaps -= row[:candidates, None] * row[candidates:]
        squares[best] = 0
    return chosen


class _Student:
    """The layer, and its rows: points, targets in `unit`, and their strictness."""

    def __init__(
        self, teacher: Teacher, activation: str, rounding: float, rng: np.random.Generator
    ) -> None:
        self._teacher, self._rng = teacher, rng
        points = np.vstack([teacher.landmarks, teacher.draw(POLICY.extra_rows)])
        values, allowed = teacher.at(points)
        self.unit = np.maximum(allowed.min(axis=0), POLICY.least_strictness * allowed.max(axis=0))
        self._rows = self._table(points)
        size = max(float(np.abs(self._rows[1] * self._rows[2]).max()), 1)
        ridge = min(POLICY.tame_ridge, POLICY.ridge_share / size) * np.median(self._rows[2].max(1))
        self._ridge = max(float(ridge), POLICY.roundings * rounding * self._rows[2].max(1).min())
        self._directions = _Directions(
            lambda points: teacher.at(points)[0] / self.unit / size, points[-DIRECTIONS.gradients :]
        )
        self.fit = LeastSquares(FitWeights.empty(activation, points.shape[1], values.shape[1]), rng)

    def _table(self, points: Array) -> list[Array]:
        values, allowed = self._teacher.at(points)
        return [points, values / self.unit, np.minimum(self.unit / allowed, 1)]

    def _add(self, table: list[Array]) -> None:
        self._rows = [np.vstack(pair) for pair in zip(self._rows, table, strict=True)]

    def _make_room(self, width: int) -> None:
        wanted = int(POLICY.rows_per_neuron * width) + POLICY.extra_rows
        if wanted > len(self._rows[0]):
            self._add(self._table(self._teacher.draw(wanted - len(self._rows[0]))))
        points, targets, strictness = self._rows
        self.fit.set_rows(points, targets, np.ones(len(points)), self._ridge, strictness=strictness)

    def adopt(self, hidden: Array) -> None:
        self._make_room(len(hidden))
        self.fit.adopt(hidden, hidden != 0)

    def grow(self, count: int) -> None:
        fit, old = self.fit, self.fit.weights
        self._make_room(old.width + count)
        points, targets, strictness = self._rows
        candidates = self._candidates(count)
        both, start = np.vstack([old.hidden, candidates]), old.width + 1
        scales = strictness.max(axis=1, keepdims=True) / math.sqrt(len(points))
        qr = native.StreamingQR(len(both) + 1, targets.shape[1])
        qr.add_features(with_ones(points), targets, scales, both, old.activation)
        qr.add_diagonal(np.full(len(both) + 1, self._ridge))
        chosen = candidates[_greedy_columns(qr.matrix()[start:, start:], len(candidates), count)]
        fit.adopt(np.vstack([old.hidden, chosen]), np.vstack([old.free, np.abs(chosen) > 1e-100]))

    def _candidates(self, count: int) -> Array:
        fit, rng, weights = self.fit, self._rng, self.fit.weights
        total = int(np.clip(POLICY.candidates_each * count, *POLICY.candidates))
        total = max(total, int(POLICY.fewest_each * count))
        misfit = np.square(fit.residuals).sum(axis=1) + 1e-300
        centres = rng.choice(self._rows[0], total, p=misfit / misfit.sum())
        directions = self._directions.draw(total, rng)
        sharpness = np.exp(rng.uniform(math.log(POLICY.bluntest), math.log(POLICY.sharpest), total))
        if weights.width:
            parents = rng.choice(weights.hidden[:, :-1], some := int(POLICY.mutated * total))
            changes = rng.choice(POLICY.mutations, (some, 1)) * rng.normal(size=parents.shape)
            directions[:some] = parents * (1 + changes)
            sharpness[:some] = np.linalg.norm(parents, axis=1) / TRAITS[weights.activation].bend
            sharpness[:some] *= rng.lognormal(0, POLICY.sharpness_spread, some)
        drawn = place_neurons(weights.activation, directions, sharpness + 1e-9, centres, rng)
        return np.vstack([drawn, propose(fit, int(POLICY.local * total), None, rng)[0]])

    def refine(self, effort: int) -> None:
        if self.fit.weights.free.sum() <= effort * POLICY.refined_weights:
            for _ in range(effort * POLICY.steps):
                if self.fit.refine() < POLICY.slow_gain / effort:
                    break

    def test(self) -> float:
        """Return the error on new points, and keep the worst as rows."""
        table = self._table(self._teacher.draw(POLICY.tested))
        errors = np.abs(self.fit.weights(table[0]) - table[1]) * table[2]
        errors = np.nan_to_num(errors, nan=1e150).clip(0, 1e150)
        worst = np.argsort(-errors.max(axis=1), kind="stable")[: POLICY.promoted]
        self._add([part[worst] for part in table])
        largest = max(errors.max(), np.abs(self.fit.residuals).max())
        return float(
            max(np.sqrt(np.square(errors).mean(axis=0).max()), largest / self._teacher.peak)
        )


@serial_blas()
def distil(
    teacher: Teacher, activation: str, most_width: int, rounding: float, rng: np.random.Generator
) -> tuple[FitWeights, float]:
    """Return a layer, and its error in units of that allowed. `rounding` is the dtype's."""
    student = _Student(teacher, activation, rounding, rng)
    fit, width, best, least = student.fit, 0, student.fit.weights, math.inf
    while least > 1 and width < most_width:
        check_deadline()
        before, width = least, min(max(2 * width, POLICY.first_width), most_width)
        student.grow(width - fit.weights.width)
        student.refine(POLICY.when_full if width == most_width else 1)
        if (error := student.test()) < least:
            best, least = fit.weights, error
        if width > POLICY.wide and error > POLICY.stalled * before:
            break
    if least <= 1 and best.width <= POLICY.most_pruned:
        fit.prune(best.width - 1, POLICY.pruned_loss - fit.loss)
        if (error := student.test()) <= 1:
            best, least = fit.weights, error
    best = replace(best, readout=best.readout * student.unit)
    if least > 1 and teacher.terms is not None:
        hidden = ridge_neurons(teacher.terms, teacher.landmarks.shape[1], activation, most_width)
        if len(hidden):
            (other := _Student(teacher, activation, rounding, rng)).adopt(hidden)
            if (error := other.test()) < least:
                weights = other.fit.weights
                return replace(weights, readout=weights.readout * other.unit), error
    return best, least
