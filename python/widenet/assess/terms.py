"""Searching the errors of many small networks at once. Each has the cube [-1, 1]^k to itself."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..verify.falsification import scatter


@dataclass(frozen=True)
class TermSearchPolicy:
    # Probes: for each input, and for each weight, since the error has about as many peaks.
    probes_per_input: int = 16
    probes_per_weight: float = 1.5
    # Further ones where each neuron bends, which finds the tip of a kink that it has rounded off.
    at_each_bend: int = 2
    # And just inside the faces, at distances in these decades.
    near_faces: int = 4
    face_decades: tuple[float, float] = 1.5, 6
    # With one input, some of the gaps are then halved, some times, down to a least length.
    gaps: int = 4
    bisections: int = 7
    least_gap: float = 1e-9
    # With more, rounds of trials around the highest and the lowest points, for each input, with
    # steps that begin at the probes' spacing and shrink by a factor.
    rounds: int = 4
    trials_per_input: int = 3
    shrink: float = 0.4


POLICY = TermSearchPolicy()


def spread_points(parts: int, count: int, k: int, rng: np.random.Generator) -> Array:
    """Return (parts, count, k) points, which are denser toward the faces, where fits are worst."""
    if k == 1:  # Stratified sampling leaves no wide gap.
        unit = ((np.arange(count) + rng.uniform(-1, 0, (parts, count))) / (count - 2))[..., None]
        even = 2 * unit.clip(0, 1) - 1
        points: Array = (even + np.sin(np.pi / 2 * even)) / 2
    else:
        points = 2 * scatter(parts * count, k, rng).reshape(count, parts, k).swapaxes(0, 1) - 1
    return points


def search_terms(
    residuals_at: Callable[[Array], Array], hidden: Array, effort: float, rng: np.random.Generator
) -> None:
    """Call a function where P networks are likely to be worst.

    Args:
        residuals_at: maps (P, n, k) points to (P, n, m) errors, in units of their tolerances.
        hidden: (P, H, k + 1), the networks' neurons.
        effort: multiplies the probes.
    """
    parts, width, k = len(hidden), hidden.shape[1], hidden.shape[2] - 1
    count = int(effort * (POLICY.probes_per_input * k + POLICY.probes_per_weight * width * (k + 2)))
    near = rng.uniform(-1, 1, (parts, POLICY.near_faces, k))
    gaps = 10 ** -rng.uniform(*POLICY.face_decades, (parts, POLICY.near_faces, 1))
    sides = (-1) ** np.arange(POLICY.near_faces)[:, None]
    np.put_along_axis(near, rng.integers(k, size=gaps.shape), sides * (1 - gaps), axis=2)
    points = np.hstack([spread_points(parts, count, k, rng), near, _at_bends(hidden, rng)])
    residuals = residuals_at(points)

    for number in range((POLICY.bisections if k == 1 else POLICY.rounds) * (width > 0)):
        step = 2 * count ** (-1 / k) * POLICY.shrink**number
        trials = _in_gaps(points, residuals) if k == 1 else _near_tops(points, residuals, step, rng)
        found = residuals_at(trials)
        points, residuals = np.hstack([points, trials]), np.hstack([residuals, found])


def _near_tops(points: Array, residuals: Array, step: float, rng: np.random.Generator) -> Array:
    """Return trials around each network's highest and lowest error."""
    tops = np.column_stack(
        [residuals.max(axis=2).argmax(axis=1), residuals.min(axis=2).argmin(axis=1)]
    )
    trials = np.take_along_axis(points, tops[..., None], axis=1)
    trials = trials.repeat(POLICY.trials_per_input * points.shape[2], axis=1)
    near: Array = np.clip(trials + step * rng.uniform(-1, 1, trials.shape), -1, 1)
    return near


def _in_gaps(points: Array, residuals: Array) -> Array:
    """Return the middles of the gaps on one axis where the error may be largest.

    The tip of a kink may be far above both of its neighbours. But it is not above the lines through
    the two points on either side.
    """
    order = np.argsort(points, axis=1)
    x, y = np.take_along_axis(points, order, 1), np.take_along_axis(residuals, order, 1)
    gaps = np.diff(x, axis=1)
    slopes = np.diff(y, axis=1) / np.maximum(gaps, POLICY.least_gap)
    beside = np.pad(slopes, ((0, 0), (1, 1), (0, 0)), "edge")
    lines = y[:, :-1] + beside[:, :-2] * gaps, y[:, 1:] - beside[:, 2:] * gaps
    possible = np.maximum(*np.abs(lines)).max(axis=2) * (gaps[..., 0] > POLICY.least_gap)
    chosen = np.argsort(-possible, axis=1)[:, : POLICY.gaps, None]
    middles: Array = np.take_along_axis(x[:, :-1] + gaps / 2, chosen, axis=1)
    return middles


def _at_bends(hidden: Array, rng: np.random.Generator) -> Array:
    """Return random points, each projected to near where one neuron bends."""
    neurons = hidden.repeat(POLICY.at_each_bend, axis=1)
    weight, bias = neurons[..., :-1], neurons[..., -1:]
    points = rng.uniform(-1, 1, weight.shape)
    wanted = rng.normal(size=bias.shape) * rng.random(bias.shape)
    missing = wanted - bias - (weight * points).sum(axis=2, keepdims=True)
    moved = points + missing * weight / (np.square(weight).sum(axis=2, keepdims=True) + 1e-100)
    return np.where((np.abs(moved) <= 1).all(axis=2, keepdims=True), moved, points)
