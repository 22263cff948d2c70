"""A small table by way of a Gaussian process, which one hidden layer then copies.

With few rows for each weight, trained neurons overfit where kriging does not. The process is
measured on held-out rows as the neurons were, and replaces them only where it is better.
"""

import math
from dataclasses import replace

import numpy as np

from ...assess.generalization import FitEvidence, Predictor, Refit, held_out_error, optimism
from ...assess.levels import Levels
from ...assess.tails import tail_probes
from ...core.arguments import Array
from ...solvers.blas import serial_blas
from ...solvers.distillation import Teacher, distil
from ...solvers.frames import Frame
from ...solvers.kriging import Kriging, krige
from ...solvers.process import Process
from ...solvers.race import POLICY as RACE
from ...solvers.slopes import Slopes
from .grouping import Grouping, Kind
from .policy import KRIGED, SAMPLE
from .readings import Fit
from .sample import RowSample, ScaledRows


def suits_kriging(
    sample: RowSample, grouping: Grouping, levels: Levels, evidence: FitEvidence
) -> bool:
    """Whether the rows are few, independent and scattered, and trained neurons left some error."""
    rows = sample.rows
    is_labelled_singly = grouping.kind is Kind.LABELS and grouping.count == len(rows)
    return bool(
        KRIGED.rows[0] <= grouping.count
        and len(rows) <= KRIGED.rows[1]
        and not sample.is_partial
        and len(sample.scaling.axes) <= KRIGED.most_inputs
        and rows.targets.shape[1] <= KRIGED.most_outputs
        and (grouping.kind is Kind.SETTINGS or is_labelled_singly)
        and evidence.memory is None
        # Held-out rows cannot show what a kernel does between the levels of a grid.
        and not (len(levels.gapped) or len(levels.paired) or levels.cannot_tell)
        and not np.isin(rows.targets, (0, 1)).all()
        and held_out_error(evidence).max() > KRIGED.exact
    )


class _Cube:
    """The box that new rows fall in, which the kernels and the copy take for [-1, 1]^r."""

    def __init__(self, sample: RowSample, evidence: FitEvidence, rng: np.random.Generator) -> None:
        self._rng, inputs = rng, sample.rows.inputs
        tails = tail_probes(evidence.draws, evidence.total_draws, rng).points
        # The gap beyond an input's last value is like those between its values, unless it has ties.
        ordered = np.sort(evidence.draws, axis=0)
        gaps = np.diff(ordered, axis=0)
        reach = np.minimum(gaps.max(axis=0), KRIGED.most_gaps * gaps.mean(axis=0))
        ends = ordered[0] - reach * (gaps[0] > 0), ordered[-1] + reach * (gaps[-1] > 0)
        everywhere = np.vstack([inputs, tails, *ends])
        low, high = self._low, self._high = everywhere.min(axis=0), everywhere.max(axis=0)
        sides = np.where(high > low, high / 2 - low / 2, 1)
        frame = Frame(low / 2 + high / 2, sides, sample.scaling.frame.basis)
        self.scaling = sample.scaling._replace(frame=frame)
        self._points, self._outer = (
            self.points(inputs),
            self.points(tails if len(tails) else inputs),
        )

    def points(self, inputs: Array) -> Array:
        return self.scaling.frame.coordinates(inputs).clip(-1, 1)

    def predictor(self, model: Kriging) -> Predictor:
        """Return the model as a function from the table's inputs to its targets."""
        return lambda inputs: model.mean(self.points(inputs) / 2 + 0.5) * self.scaling.y_scale

    def within(self, network: Predictor) -> Predictor:
        """Return the network, with its inputs kept to the cube as the model's are."""
        return lambda inputs: network(inputs.clip(self._low, self._high))

    def laxity(self, points: Array) -> Array:
        """Return (k, 1) factors on the copy's error, which grow where few new rows will reach."""
        ends = np.where(points > 0, self._points.max(axis=0), -self._points.min(axis=0))
        depths = (np.abs(points) - ends).clip(0) / np.maximum(1 - ends, 1e-9)
        factors: Array = (
            1 + KRIGED.laxity * depths.max(axis=1, keepdims=True) ** KRIGED.laxity_power
        )
        return factors

    def draw(self, count: int) -> Array:
        """Return points like new rows: each input from its own law, or beside a row, or far out."""
        rng, (n, r) = self._rng, self._points.shape
        ordered = np.vstack([-np.ones(r), np.sort(self._points, axis=0), np.ones(r)])
        ranks = rng.uniform(0, n + 1, (r, count))
        free = np.column_stack(
            [np.interp(at, np.arange(n + 2), x) for at, x in zip(ranks, ordered.T, strict=True)]
        )
        kinds = rng.random((count, 1))
        near = self._points[rng.integers(n, size=count)]
        near = np.where(kinds < KRIGED.in_tails, rng.choice(self._outer, count), near)
        near += (free - near) * KRIGED.nearness * rng.random((count, 1))
        return np.where(kinds < KRIGED.in_tails + KRIGED.near_rows, near, free)


def _kriged(rows: ScaledRows, earlier: Kriging | None = None, *, explores: bool = True) -> Kriging:
    jacobians = 2 * rows.slopes if rows.slopes.size else None
    unit = rows.points / 2 + 0.5
    return krige(unit, rows.targets, jacobians=jacobians, earlier=earlier, explores=explores)


@serial_blas()
def _conditioned(model: Kriging, rows: ScaledRows) -> Kriging:
    """Return the model with the same kernels, on other rows."""
    slopes = Slopes.chosen(rows.slopes, RACE.most_slopes) if rows.slopes.size else None
    members = []
    for process, shares in model.members:
        given = slopes if "slope_noise" in process.kernel.blocks else None
        members.append((Process(process.kernel, process.link, *rows[:2], given), shares))
    return Kriging(rows.targets, members, [])


def _equations(rows: ScaledRows) -> int:
    return len(rows.points) + min(int(np.isfinite(rows.slopes).all(axis=1).sum()), RACE.most_slopes)


def _is_better(errors: Array, others: Array) -> bool:
    """Compare (m,) scaled errors."""
    logs = np.log((errors + KRIGED.exact) / (others + KRIGED.exact))
    return bool(logs.mean() < np.log(KRIGED.gain) and logs.max() < np.log(KRIGED.most_loss))


def _wins(evidence: FitEvidence, bar: Array) -> bool:
    """A claim allows for all the optimism that one fold showed. A choice takes a middle view."""
    return _is_better(held_out_error(replace(evidence, optimism=np.sqrt(evidence.optimism))), bar)


def fit_by_kriging(
    sample: RowSample,
    grouping: Grouping,
    rival: FitEvidence,
    activation: str,
    scalar: bool,
    rng: np.random.Generator,
) -> Fit | None:
    """Return a network and its evidence, or None unless it beats the rival on held-out rows."""
    cube, scale, bar = _Cube(sample, rival, rng), rival.scale, held_out_error(rival)
    # Logarithms need the true zero, so the targets are scaled but not centred.
    rows = cube.scaling(sample.rows)._replace(
        points=cube.points(sample.rows.inputs), targets=sample.rows.targets / scale
    )
    ranks = rng.permutation(grouping.count)[grouping.numbers]

    def refit(is_out: Array) -> Refit:
        predictor = cube.predictor(_conditioned(model, rows.take(~is_out)))
        return Refit(predictor, sample.rows[is_out].weighted)

    # Every fold's kernel has seen all the rows. One that has not shows how much that flatters them.
    is_hidden = ranks < grouping.count / SAMPLE.folds
    first = _kriged(rows.take(~is_hidden))
    # Its residuals flatter it. If even they lose, only a table that is short of rows goes on.
    shares = rows.weights[~is_hidden]
    leads = _is_better(np.sqrt(np.average(first.residuals**2, 0, shares)), bar)
    if not leads and len(ranks) > KRIGED.short_rows_per_input * rows.points.shape[1]:
        return None
    blind = Refit(cube.predictor(first), sample.rows[is_hidden].weighted)
    model = _kriged(rows, first, explores=not leads or _equations(rows) <= KRIGED.raced_again)
    folds = int(np.clip(KRIGED.fold_work / _equations(rows) ** 2, SAMPLE.folds, KRIGED.most_folds))
    tests = [refit(ranks % folds == fold) for fold in range(min(folds, grouping.count))]
    evidence = replace(rival, members=[each.network for each in tests], tests=tests)
    goals = np.maximum(KRIGED.copy_share * held_out_error(evidence), KRIGED.finest_copy)
    evidence = replace(evidence, optimism=optimism(blind, refit(is_hidden), scale))
    if not _wins(evidence, bar):
        return None

    def teach(points: Array) -> tuple[Array, Array]:
        values = model.mean(points / 2 + 0.5) - sample.scaling.y_centre / scale
        return values, goals * cube.laxity(points)

    width = KRIGED.neurons_per_equation * _equations(rows) + KRIGED.extra_neurons
    teacher = Teacher(teach, cube.draw, rows.points, peak=math.inf)
    weights, _ = distil(teacher, activation, min(width, KRIGED.most_neurons), sample.rounding, rng)
    values, allowed = teach(points := cube.draw(KRIGED.checked))
    copy_error = goals * np.sqrt(np.square((weights(points) - values) / allowed).mean(axis=0))
    network = cube.scaling.network([weights], scalar)
    evidence = replace(evidence, copy=cube.within(network), copy_error=copy_error)
    return (network, evidence) if _wins(evidence, bar) else None
