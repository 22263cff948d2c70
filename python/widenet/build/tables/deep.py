"""Several hidden layers for a table.

A few starts race in stages of doubling work, and the winner grows. Only the tuning rows judge them,
so the test rows are left for the claim.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array
from ...solvers.least_squares import LeastSquares
from ...solvers.reshaping import widen
from ...solvers.starts import plain_start, sum_start
from ...solvers.weights import FitWeights, HiddenLayer
from ..growth.entrants import ENTRANTS, first_widths
from .cliffs import CliffWatch, copula_draws
from .features import load_rows
from .misfits import misfit, rms
from .policy import DEPTH, NEURONS
from .sample import ScaledRows


class TrainingRows(NamedTuple):
    """Rows to train on, which are worth `independent` independent ones, and rows to judge by."""

    train: ScaledRows
    tune: ScaledRows
    independent: float


class DeepTraining:
    """One network as it is refined and widened, up to `most` neurons.

    Attributes:
        best: the weights with the `lowest` misfit on the tuning rows so far.
        gains: the share of that misfit which each stage left.
    """

    def __init__(
        self,
        start: FitWeights,
        rows: TrainingRows,
        probes: Array,
        most: int,
        rng: np.random.Generator,
    ) -> None:
        self.best, self.lowest = start, math.inf
        self.gains: list[float] = []
        self.fit = LeastSquares(start, rng, DEPTH.corrections)
        self._rows, self._most, self._rng = rows, most, rng
        self._used, self._mark = DEPTH.fewest_rows, (0.0, math.inf)
        self._watch, self._accepted = CliffWatch(probes), start
        self._error, self._is_dense = math.inf, bool(start.inner[0].free.all())

    def advance(self, work: float) -> None:
        """Train until this many multiply-adds have been spent in all, or nothing helps."""
        fit, before, idle = self.fit, self.lowest, 0
        while fit.work < work and idle < DEPTH.patience and self.lowest > DEPTH.exact:
            lowest, rows = self.lowest, self._load_rows()
            weights, error, has_settled = self._take_steps(work)
            price = (weights.count / self.best.count) ** DEPTH.size_power
            if not self._watch.accepts(weights, max(error, self._error)):
                fit.weights = self._accepted
                continue
            self._accepted, self._error = weights, error
            if error * price < self.lowest:
                self.best, self.lowest = weights, error
            idle = 0 if self.lowest < NEURONS.stalled * lowest else idle + 1
            if rms(fit.weights, self._rows.tune) > DEPTH.overfitted * rms(fit.weights, rows):
                self._used = min(int(DEPTH.more_rows * self._used), len(self._rows.train.points))
            self._widen_if_slow(has_settled)
        self.gains.append(self.lowest / before if before < math.inf else 0)

    def outlook(self, stages: int) -> float:
        """Return the misfit after some more stages, if each gains as the better of the last two."""
        return float(self.lowest * min(self.gains[-2:]) ** stages)

    def go_on_with(self, rows: TrainingRows) -> None:
        """Double the work with more rows, and prefer weights that have seen them."""
        best, lowest, train = self.best, self.lowest, rows.train
        self._rows, self.fit.weights, self.lowest = rows, best, math.inf
        # The new rows may rightly move the network by as much as it misses them.
        self._error = float(np.abs(best(train.points) - train.targets).max())
        self.advance(2 * self.fit.work)
        if self.lowest + rms(self.best, train) > DEPTH.alike * (lowest + rms(best, train)):
            self.best, self.lowest = best, lowest

    def _take_steps(self, work: float) -> tuple[FitWeights, float, bool]:
        """Return a round's best weights, their misfit, and whether steps have ceased to help."""
        fit, seen = self.fit, []
        for _ in range(DEPTH.steps):
            has_settled = fit.refine() < NEURONS.least_step_gain
            seen.append((fit.weights, misfit(fit.weights, self._rows.tune) + 1e-300))
            if has_settled or fit.work > work:
                break
        return *min(seen, key=lambda pair: pair[1]), has_settled

    def _load_rows(self) -> ScaledRows:
        """Take an importance sample, so that the few rows that hold most of the error are in it."""
        fit, (train, tune, independent) = self.fit, self._rows
        count, n = fit.weights.count, len(train.points)
        squares = np.square((fit.weights(train.points) - train.targets).clip(-1e100, 1e100))
        losses = np.nan_to_num(squares.mean(axis=1)) * train.weights + 1e-300
        self._used = max(self._used, DEPTH.rows_per_weight * count)
        chances = np.minimum(self._used / n * np.maximum(losses / losses.mean(), 1), 1)
        chosen = self._rng.random(n) < chances
        rows = train._replace(weights=train.weights / chances).take(chosen)
        # With few rows for each weight, the penalties are those of one layer.
        share = float(np.clip(DEPTH.penalty_per_share * count / independent, DEPTH.penalties, 1))
        load_rows(fit, self.best, rows, tune, self._used, independent, share)
        return rows

    def _widen_if_slow(self, has_settled: bool) -> None:
        fit, (work_then, loss_then) = self.fit, self._mark
        if fit.loss < DEPTH.fast_gain * loss_then:
            self._mark = fit.work, fit.loss
        elif has_settled or fit.work > DEPTH.slow_work * work_then:
            self._mark = fit.work, fit.loss
            count, neurons = fit.weights.count, self._most - fit.weights.neurons
            equations = self._rows.independent * (1 + self._rows.train.slopes.shape[2])
            room = min(equations / DEPTH.fewest_rows_per_weight, DEPTH.most_weights) - count
            if room > 0 and neurons > 0:
                more = max(DEPTH.growth * count, DEPTH.least_growth)
                widen(fit, min(more, room), neurons, self._is_dense and not has_settled, self._rng)


def _starts(
    rows: ScaledRows, activation: str, depth: int | None, most: int, rng: np.random.Generator
) -> Iterator[tuple[HiddenLayer, ...]]:
    points, targets = rows.points[: DEPTH.start_rows], rows.targets[: DEPTH.start_rows]
    d, m = points.shape[1], targets.shape[1]
    if d <= ENTRANTS.most_summed_inputs and m <= ENTRANTS.most_sums and depth in (None, 2, 3):
        layers = sum_start((activation,) * (depth or 3), False, points, targets)
        if sum(len(layer.weights) for layer in layers) <= most:
            yield layers
    widths = first_widths(activation, d, depth or DEPTH.layers, most)
    yield plain_start(activation, widths, rng, points, targets)


def race(
    rows: TrainingRows,
    activation: str,
    depth: int | None,
    most: int,
    work: float,
    bar: float,
    rng: np.random.Generator,
) -> DeepTraining | None:
    """Return the best of some starts after `work`, or None once none is on course to beat `bar`."""
    field, m = [], rows.train.targets.shape[1]
    probes = copula_draws(rows.train.points, rng)
    for layers in _starts(rows.train, activation, depth, most, rng):
        start = FitWeights.of(layers, np.zeros((len(layers[-1].weights) + 1, m)))
        field.append(DeepTraining(start, rows, probes, most, rng))
    for left in reversed(range(DEPTH.stages)):
        for each in field:
            each.advance(work / 2**left)
        leader = min(field, key=lambda each: each.lowest)
        # Two kinds of network that stall at one misfit have both reached the noise.
        if leader.gains[-1] > DEPTH.stalled and DEPTH.gain < leader.lowest / bar < DEPTH.alike:
            return None
        needed = min(DEPTH.gain * bar, leader.lowest)
        field = [each for each in field if each.outlook(left + 1) <= needed]
        if not field or all(min(each.gains[-2:]) > DEPTH.stalled for each in field):
            break
    return leader if leader.outlook(1) <= DEPTH.gain * bar else None
