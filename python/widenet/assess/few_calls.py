"""Measuring an error with few calls, when a search would miss most of the domain.

The error is modelled as a Gaussian process. Each call goes where its upper confidence bound is
highest or it is least known, and the claim covers what it could still be at the other points.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.layers import Dense
from ..core.network import Network
from ..problem.sampler import Sampler
from ..problem.target import Target
from . import margins
from .climbs import Climbs, even_steps
from .features import POLICY as FEATURES
from .kriging import GaussianProcess
from .probes import along_edges, bending_layer, on_unit_cube, suspects


@dataclass(frozen=True)
class KrigingPolicy:
    # The factor costs the square of the calls and known points, times the candidates.
    most_calls: int = 300
    most_known: int = 400
    candidates: int = 3000
    edge_candidates: int = 1000
    # The spread is estimated again after each batch.
    batches: int = 12
    # The process's length scale, in typical gaps between the known points.
    length: float = 8
    # That gap is measured from this many candidates.
    gap_points: int = 125
    # A place with less variance than this is as good as known.
    settled: float = 1e-6
    # One call in this many goes where least is known, or a spread that is too low would persist.
    exploring: int = 3
    # Until new points show the spread, it is this multiple of the fitted points' largest error.
    first_spread: float = 10
    # The share of the calls that go to corners.
    corners: float = 0.2
    # At most this share goes to the network's own extremes.
    extremes: float = 0.2
    # A fit swings most between its outermost sample and the next, as a polynomial does. With more
    # than `calls_for_insets` calls, two points lie this far inside opposite corners.
    inset: float = 0.03
    calls_for_insets: int = 10
    # Distances are measured on this many of the neurons and of the outputs.
    neurons: int = 32
    outputs: int = 8


POLICY = KrigingPolicy()


def _places(network: Network, target: Target, points: Array) -> Array:
    """Return coordinates in which points are far apart if they are so to the network."""
    (weight, bias), unit = on_unit_cube(network, target), target.to_unit(points)
    some = slice(None, None, len(bias) // POLICY.neurons + 1)
    neurons = Dense(weight[some], bias[some], bending_layer(network).activation)
    parts = (
        unit,
        np.einsum("nd,hd->nh", unit, neurons.weight),
        # A sharp neuron that cuts off one sample can hide a large error just beside it.
        Network([neurons])(unit) if len(bias) else unit,
        network(points).reshape(len(points), -1)[:, : POLICY.outputs],
    )
    scaled = []
    for part in parts:
        part = part.astype(float) - part[:1]
        part /= np.abs(part).max(axis=0, initial=1e-300)
        scaled.append(part / (part.std(axis=0) + 1e-300) / math.sqrt(max(part.shape[1], 1)))
    return np.hstack(scaled)


def _furthest_corners(network: Network, target: Target, count: int) -> Array:
    """Return up to `count` corners of the unit cube, where the most neurons are at their ends."""
    rising = np.vstack([on_unit_cube(network, target)[0] > 0, np.ones(target.dimension, bool)])
    corners, votes = np.unique(rising ^ rising[:, :1], axis=0, return_counts=True)
    chosen = corners[np.argsort(-votes, kind="stable")[: count // 2]]
    return np.vstack([chosen, ~chosen]).astype(float)


def _prior(network: Network, samples: Sampler, residuals: Array, new: Array) -> GaussianProcess:
    """Return a process on the `new` points and then the known ones, given their residuals."""
    known = np.argsort(-np.abs(residuals).max(axis=1), kind="stable")
    if len(known) > POLICY.most_known:  # The worst, and an even share of the rest.
        half = POLICY.most_known // 2
        known = np.append(known[:half], known[np.linspace(half, len(known) - 1, half).astype(int)])
    places = _places(network, samples.target, np.vstack([new, samples.points[known]]))
    some = places[: len(new) : len(new) // POLICY.gap_points]
    gaps = [np.square(places[len(new) :] - x).sum(axis=1).min() for x in some]
    length = POLICY.length * max(math.sqrt(np.mean(gaps)), POLICY.settled)
    process = GaussianProcess(places / length, residuals.shape[1], len(known) + POLICY.most_calls)
    for i, row in enumerate(known, len(new)):
        process.observe(i, process.choose(i), residuals[row])
    return process


def _inner_extremes(
    network: Network, target: Target, unit: Array, rng: np.random.Generator
) -> Array:
    """Return the network's highest and lowest points, other than corners. They cost no calls.

    A fit rounds off the tip of a cone or a peak, and so is worst where it turns.
    """

    def values_at(unit: Array) -> Array:
        return network(target.from_unit(unit)).reshape(len(unit), -1).astype(float)

    level = np.median(values := values_at(unit), axis=0)
    sizes = np.ptp(values, axis=0) + 1e-300
    climbs = Climbs(lambda unit: values_at(unit) - level, even_steps(FEATURES.step), sizes, rng)
    peaks = climbs.run(unit, values - level, FEATURES.climbers, FEATURES.rounds)
    inner: Array = peaks[((peaks > 0) & (peaks < 1)).any(axis=1)]
    return inner


def _candidates(
    network: Network, samples: Sampler, calls: int, rng: np.random.Generator
) -> tuple[Array, int]:
    """Return points of the domain, and how many of the first are to be called in any case."""
    target = samples.target
    corners = _furthest_corners(network, target, max(int(POLICY.corners * calls), 2))
    opposite = corners[:: len(corners) // 2][: 2 * (calls > POLICY.calls_for_insets)]
    insets = POLICY.inset + (1 - 2 * POLICY.inset) * opposite
    rest = suspects(network, target, POLICY.candidates, rng)
    extremes = _inner_extremes(network, target, rest, rng)[: int(POLICY.extremes * calls)]
    first = np.vstack([corners, insets, np.full(target.dimension, 0.5), extremes])
    edges = along_edges(corners, POLICY.edge_candidates, rng)
    return target.nearest(target.from_unit(np.vstack([first, rest, edges]))), len(first)


def extrapolate_error(
    network: Network,
    samples: Sampler,
    aims: Array,
    calls: int,
    rng: np.random.Generator,
    should_stop: Callable[[], bool],
) -> Array:
    """Call the target at up to `calls` new points, and return an (m,) bound that is likely to hold.

    `should_stop` is asked after each batch.
    """
    points, required = _candidates(network, samples, calls, rng)
    residuals = samples.residuals(network) / aims
    process = _prior(network, samples, residuals, points)

    def next_place(call: int, spread: Array) -> int | None:
        variance = process.variance[: len(points)]
        if call % POLICY.exploring:
            scores = process.reach(margins.DEVIATIONS * spread)[: len(points)].max(axis=1)
        else:
            scores = variance.copy()
        scores[:required] = math.inf
        is_open = variance > POLICY.settled
        return int(np.where(is_open, scores, -1).argmax()) if is_open.any() else None

    # Only points that the fit never saw show how large the error is between its samples.
    innovations: list[Array] = []
    spread = POLICY.first_spread * np.abs(residuals).max(axis=0)
    for batch in np.array_split(np.arange(calls), POLICY.batches):
        chosen = {i: process.choose(i) for k in batch if (i := next_place(k, spread)) is not None}
        if not chosen:
            break
        samples.add(points[list(chosen)])
        found = samples.residuals(network)[-len(chosen) :] / aims
        # A call that failed gave a row that the fit may have seen.
        is_own = (samples.points[-len(chosen) :] == points[list(chosen)]).all(axis=1)
        observed = list(map(process.observe, chosen, chosen.values(), found))
        if innovations := [*innovations, *itertools.compress(observed, is_own)]:
            spread = np.sqrt(np.mean(np.square(innovations), axis=0))
        if should_stop():
            break
    deviations = margins.DEVIATIONS * (1 + margins.FEW_POINTS / max(len(innovations), 1))
    bound: Array = process.reach(deviations * spread).max(axis=0) * aims
    return bound
