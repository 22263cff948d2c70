"""The network for one split of a table, and its refits without some of the rows."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...assess.generalization import Refit, peak_heights
from ...core.arguments import Array
from ...solvers.starts import outputs_of
from ...solvers.weights import FitWeights, with_ones
from .deep import TrainingRows, race
from .features import axis_neurons, draw_neurons, train_neurons
from .grouping import Grouping, Split
from .keys import renumbered
from .misfits import SlopeUse, rms
from .passes import Factors
from .policy import DEPTH, JACKKNIFE, NEURONS, READOUT, SLOPES
from .readout import HiddenLayer, choose_regularization, residual_squares, tame_readout
from .sample import Observations, RowSample


class InfluentialRows(NamedTuple):
    """Rows that are left out of the readout in batches, each with its group.

    Attributes:
        rows: first those at the indices `sampled` of the sample, then some beyond it.
        groups: their groups in the sample, or negative numbers for others.
        batches: the batch of each.
    """

    rows: Observations
    sampled: Array
    groups: Array
    batches: Array

    @classmethod
    def none(cls, sample: RowSample) -> "InfluentialRows":
        nothing = np.zeros(0, int)
        return cls(sample.rows[nothing], nothing, nothing, nothing)

    @classmethod
    def among(
        cls, rows: Observations, groups: Array, leverages: Array, sampled: int
    ) -> "InfluentialRows":
        """Choose the groups of highest leverage. The first `sampled` rows are the sample."""
        order = np.argsort(-leverages, kind="stable")
        ranks = np.empty(len(rows), int)
        ranks[order] = renumbered(groups[order])
        most = min(JACKKNIFE.rows, JACKKNIFE.most_share * len(rows))
        chosen = np.flatnonzero(ranks < np.searchsorted(np.bincount(ranks).cumsum(), most))
        batches = ranks[chosen] % JACKKNIFE.batches
        return cls(rows[chosen], chosen[chosen < sampled], groups[chosen], batches)

    def thinned(self, split: Split) -> tuple["InfluentialRows", Split]:
        """Return these rows and a split without some batches, for a rival to be blind to."""
        kept = self.batches >= JACKKNIFE.hidden_batches
        is_kept = kept[: len(self.sampled)]
        hidden = self.sampled[~is_kept]
        rest = self.rows[kept], self.sampled[is_kept], self.groups[kept], self.batches[kept]
        train = split.train[~np.isin(split.train, hidden)]
        return InfluentialRows(*rest), split._replace(train=train)


class FoldResult(NamedTuple):
    """The weights from all the rows, and the evidence of their error.

    Attributes:
        test: the fit without the test rows.
        jackknife: the fits without each batch of influential rows.
        squares_beyond: (m,) weighted sums of squared residuals on the other rows beyond the sample.
        tuned: the misfit on the tuning rows, before they joined.
    """

    weights: FitWeights
    test: Refit
    jackknife: list[Refit]
    squares_beyond: Array
    tuned: float


def training_rows(sample: RowSample, grouping: Grouping, split: Split) -> TrainingRows:
    train, tune = (sample.scaling(sample.rows[part]) for part in split[:2])
    n = len(split.train)
    # A group's rows are worth between one row and all of them.
    independent = math.sqrt(n * len(np.unique(grouping.numbers[split.train])))
    return TrainingRows(train, tune, n if grouping.rows_are_independent else independent)


def hidden_layer(
    sample: RowSample,
    grouping: Grouping,
    split: Split,
    activation: str,
    width: int | None,
    folds: int,
    rng: np.random.Generator,
) -> HiddenLayer:
    """Train some neurons and draw the rest: `width` in all, or as many as may help."""
    train, tune, independent = training_rows(sample, grouping, split)
    n = len(split.train)
    equations = n + np.isfinite(train.slopes).all(axis=1).sum()
    most = width or min(READOUT.widths[-1] // folds, READOUT.neurons_per_row * int(equations))
    work = NEURONS.work / folds * (SLOPES.more_work if train.slopes.size else 1)
    trained, noise = train_neurons(train, tune, independent, activation, most, work, rng)
    own, d = trained.hidden, train.points.shape[1]
    if sample.is_partial and noise > NEURONS.noisy and most >= 2 * d:
        # The sample's noise has tilted the trained neurons, and these let all the rows correct it.
        own = np.vstack([own[: most - d], axis_neurons(activation, d, rng)])
    drawn = draw_neurons(trained, train.points, most - len(own), rng)
    slopes = SlopeUse.balanced(trained, tune).within(SLOPES.solved / folds, n)
    neurons = np.vstack([own, drawn])
    layer = HiddenLayer(activation, neurons, len(own), noise, n / independent, slopes)
    if width is None and sample.is_partial:
        # The full table takes long, so the sample shows first how wide is worth trying.
        rounding = sample.rounding * math.sqrt(n)
        useful, _, tuned = choose_regularization(layer, layer.factor(train), tune, rounding, True)
        width = max(READOUT.beyond_sample_growth * useful, READOUT.beyond_sample_width)
        return layer.first(width)._replace(tuned=tuned)
    return layer


def _without_peaks(sample: RowSample, split: Split) -> Split:
    """Return a split that does not train on the highest few rows of a long tail."""
    heights = peak_heights(sample.scaling(sample.rows).targets).max(axis=1)[split.train]
    highest = np.argsort(-heights, kind="stable")[: JACKKNIFE.hidden_peaks]
    return split._replace(train=np.delete(split.train, highest[heights[highest] > 0]))


def deep_layers(
    sample: RowSample,
    grouping: Grouping,
    split: Split,
    influential: InfluentialRows,
    shape: tuple[str, int | None, int | None],
    folds: int,
    bar: float,
    rng: np.random.Generator,
) -> tuple[HiddenLayer, FitWeights] | None:
    """Train several hidden layers, or return None unless they clearly beat the misfit `bar`.

    `shape` is the activation, the depth and the neurons in all, of which the last two may be None.

    Returns:
        The layers, and their rival: the network as it was halfway, when it had not seen some of the
        influential rows. All their weights bend to such rows, so the readout's jackknife is blind.
    """
    activation, depth, width = shape
    work, most = DEPTH.work / folds, width or READOUT.widths[-1] // folds
    blind = _without_peaks(sample, influential.thinned(split)[1]) if folds == 1 else split
    some = training_rows(sample, grouping, blind)
    if not (training := race(some, activation, depth, most, work, bar, rng)):
        return None
    rival, rows = training.best, training_rows(sample, grouping, split)
    training.go_on_with(rows)
    if training.lowest > DEPTH.gain * bar:
        return None
    trained, (train, tune, independent) = training.best, rows
    neurons, n = trained.hidden, len(split.train)
    if width:
        entering = outputs_of(trained.inner, with_ones(train.points))[:, :-1]
        drawn = draw_neurons(replace(trained, inner=()), entering, width - trained.neurons, rng)
        neurons = np.vstack([neurons, drawn])
    slopes = SlopeUse.balanced(trained, tune).within(SLOPES.solved / folds, n)
    noise, repeats = rms(trained, tune), n / independent
    layer = HiddenLayer(activation, neurons, trained.width, noise, repeats, slopes, trained.inner)
    return layer, rival


def solve_fold(
    sample: RowSample,
    grouping: Grouping,
    split: Split,
    layer: HiddenLayer,
    influential: InfluentialRows,
    beyond: Factors,
    any_width: bool,
) -> FoldResult:
    """Choose the penalty, and then let the held-out rows join the readout, measuring on the way.

    A factor cannot lose rows accurately. So the influential ones stay out of it, and join a copy
    for each solve.
    """
    scaling, rows, (free, waiting) = sample.scaling, sample.rows, beyond

    def ordinary(part: Array, *without: Array) -> Observations:
        return rows[part[~np.isin(part, np.concatenate([influential.sampled, *without]))]]

    def joined_by(chosen: Array) -> FitWeights:
        return layer.solve(layer.factor(scaling(influential.rows[chosen]), qr.copy()), width)

    def refit(weights: FitWeights, left_out: Observations) -> Refit:
        # It is measured as it will be used: with the scaling folded in, and its rounding.
        return Refit(scaling.network([weights]), left_out.weighted)

    qr = layer.factor(scaling(ordinary(split.train)))
    if free:
        qr.merge(free)
    in_tune, in_test = (np.isin(influential.groups, grouping.numbers[part]) for part in split[1:])
    fitted = sample.total_weight / scaling.mean_weight if sample.is_partial else len(split.train)
    width, ridges, tuned = choose_regularization(
        layer,
        layer.factor(scaling(influential.rows[~in_tune & ~in_test]), qr.copy()),
        scaling(rows[split.tune]),
        sample.rounding * math.sqrt(fitted),
        any_width,
    )
    qr.add_diagonal(ridges)
    layer.factor(scaling(ordinary(split.tune, split.train)), qr)
    tested = np.setdiff1d(split.test, influential.sampled)
    test = refit(joined_by(~in_test), rows[tested])

    layer.factor(scaling(ordinary(split.test, split.train)), qr)
    if waiting:
        qr.merge(waiting)
    jackknife = []
    for batch in np.unique(influential.batches):
        out = influential.batches == batch
        jackknife.append(refit(joined_by(~out), influential.rows[out]))
    layer.factor(scaling(influential.rows), qr)
    weights = tame_readout(layer, qr, width, ridges[1:].min(), scaling(rows))
    squares = np.zeros(len(scaling.y_scale))
    for factor in filter(None, beyond):
        squares += residual_squares(factor, weights.readout) * scaling.mean_weight
    return FoldResult(weights, test, jackknife, squares, tuned)


def needs_rival(layer: HiddenLayer, result: FoldResult) -> bool:
    """Whether the jackknife is blind, so that only a second training can show the doubt.

    Trained neurons have seen the outer rows. With few others, the readout hardly misses one.
    """
    is_rigid = result.weights.width < layer.trained + JACKKNIFE.spare_neurons
    return bool(result.jackknife) and is_rigid and layer.noise < JACKKNIFE.most_noise
