"""The hidden layer for a table: a few trained neurons, and many more drawn along their lines."""

import math

import numpy as np

from ...core.arguments import Array
from ...solvers.candidates import propose
from ...solvers.least_squares import LeastSquares
from ...solvers.neurons import place_neurons
from ...solvers.weights import FitWeights, with_ones
from .misfits import SlopeUse, misfit, rms
from .policy import NEURONS
from .sample import ScaledRows


def train_neurons(
    train: ScaledRows,
    tune: ScaledRows,
    independent: float,
    activation: str,
    most: int,
    work: float,
    rng: np.random.Generator,
) -> tuple[FitWeights, float]:
    """Grow and refine up to `most` neurons within `work` multiply-adds.

    Rounds of greedy forward selection alternate with Levenberg-Marquardt steps, and stop early on
    the tuning rows. The training rows are worth `independent` independent ones.

    Returns:
        The network that was best on the tuning rows, and its error there.
    """
    d, m = train.points.shape[1], train.targets.shape[1]
    fit = LeastSquares(FitWeights.empty(activation, d, m), rng)
    fit.set_rows(*train[:3], ridge=0)
    best = _grown(fit, train, tune, independent, most, work, rng)
    if d >= NEURONS.additive_inputs and (size := len(NEURONS.additive_places) * d) <= min(
        most, NEURONS.most_additive
    ):
        fit = LeastSquares(_additive(activation, d, m), rng)
        rows = train.take(slice(max(NEURONS.rows_per_weight * size, NEURONS.fewest_rows)))
        slopes = SlopeUse.balanced(best, tune).within(
            NEURONS.rows_per_weight * size, len(rows.points)
        )
        fit.set_rows(*rows[:3], NEURONS.additive_ridge, derivatives=slopes.rows(rows))
        if misfit(fit.weights, tune) < NEURONS.additive_gain * misfit(best, tune):
            best = _grown(fit, train, tune, independent, most, work, rng)
    return best, rms(best, tune)


def _additive(activation: str, d: int, m: int) -> FitWeights:
    """Return gentle neurons that can make a parabola along each axis, and stay on that axis."""
    axes = np.tile(np.eye(d), (len(NEURONS.additive_places), 1))
    centres = axes * np.repeat(NEURONS.additive_places, d)[:, None]
    sharpness = np.full(len(axes), NEURONS.additive_sharpness)
    hidden = place_neurons(activation, axes, sharpness, centres, np.random.default_rng(0))
    return FitWeights(activation, hidden, with_ones(axes) > 0, np.zeros((len(axes) + 1, m)))


def _grown(
    fit: LeastSquares,
    train: ScaledRows,
    tune: ScaledRows,
    independent: float,
    most: int,
    work: float,
    rng: np.random.Generator,
) -> FitWeights:
    d = train.points.shape[1]
    best, lowest, idle = fit.weights, misfit(fit.weights, tune), 0
    while fit.work < work and idle < NEURONS.patience and lowest > NEURONS.exact:
        width, before = fit.weights.width, lowest
        count = min(max(math.ceil(NEURONS.growth * width), NEURONS.fewest_added), most - width)
        used = NEURONS.rows_per_weight * (width + count) * (d + 2)
        used = int(max(used, NEURONS.fewest_rows) * 2**idle)
        load_rows(fit, best, train.take(slice(used)), tune, used, independent)
        if count:
            candidates = int(np.clip(NEURONS.candidates_each * count, *NEURONS.candidates))
            fit.grow(*propose(fit, candidates, None, rng), count)
        for _ in range(NEURONS.steps):
            gain = fit.refine()
            if (error := misfit(fit.weights, tune)) < lowest:
                best, lowest = fit.weights, error
            if gain < NEURONS.least_step_gain or fit.work > work:
                break
        idle = 0 if lowest < NEURONS.stalled * before else idle + 1
    return best


def load_rows(
    fit: LeastSquares,
    best: FitWeights,
    rows: ScaledRows,
    tune: ScaledRows,
    used: int,
    independent: float,
    penalties: float = 1,
) -> None:
    """Give a fit its rows, of which `used` were wanted, with this share of the usual penalties."""
    # What is left unexplained counts as noise, and sets how much a large weight must earn.
    noise = penalties * max(rms(best, tune), NEURONS.exact)
    noise *= math.sqrt(rows.targets.shape[1] / min(used, independent))
    slopes = SlopeUse.balanced(best, tune).within(used, len(rows.points)).rows(rows)
    noise /= math.sqrt(1 + slopes.importance.sum() / rows.weights.sum())
    fit.set_rows(*rows[:3], noise * NEURONS.ridge, noise * NEURONS.decay, derivatives=slopes)


def draw_neurons(trained: FitWeights, points: Array, count: int, rng: np.random.Generator) -> Array:
    """Return (count, d + 1) neurons along the directions in which a trained network varies."""
    n, d = points.shape
    directions = rng.normal(size=(count, d)) / math.sqrt(d)
    sharpness = 1.0
    if trained.width and count:
        sharpness = NEURONS.sharpness * float(
            np.median(np.linalg.norm(trained.hidden[:, :-1], axis=1))
        )
        affordable = NEURONS.gradient_values // (d * trained.readout.shape[1])
        sample = points[
            rng.integers(n, size=min(2 * count, max(affordable, NEURONS.fewest_gradients)))
        ]
        gradients = trained.gradients(sample).reshape(-1, d)
        # How the gradient changes matters, and not its mean: one neuron serves a straight part.
        pairs = rng.integers(len(gradients), size=(2, count))
        changes = gradients[pairs[0]] - gradients[pairs[1]]
        own = trained.hidden[rng.integers(trained.width, size=(2, count)), :-1]
        mixed = own[0] + own[1] * rng.normal(size=(count, 1)) * NEURONS.blend
        guided = np.where(rng.random((count, 1)) < NEURONS.inherited_share, mixed, changes)
        guided /= np.linalg.norm(guided, axis=1, keepdims=True) + 1e-300
        directions = guided + NEURONS.jitter * directions * rng.random((count, 1))
    scales = sharpness * np.exp(NEURONS.sharpness_spread * rng.normal(size=count))
    return place_neurons(
        trained.activation, directions, scales, points[rng.integers(n, size=count)], rng
    )


def axis_neurons(activation: str, d: int, rng: np.random.Generator) -> Array:
    """Return (d, d + 1) nearly straight neurons, one along each axis."""
    sharpness = np.full(d, NEURONS.axis_sharpness)
    return place_neurons(activation, np.eye(d), sharpness, np.zeros((d, d)), rng)
