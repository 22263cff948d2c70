"""Proposing neurons for a growing layer."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from .least_squares import LeastSquares
from .neurons import place_neurons


@dataclass(frozen=True)
class ProposalPolicy:
    """Lengths are in the fit's coordinates, which span about [-1, 1]."""

    # The share of the candidates at the largest residual. The rest are drawn by its square.
    at_worst: float = 1 / 8
    # A candidate's partner is sought among this many random rows, and this many of the worst.
    random_partners: int = 256
    worst_partners: int = 64
    # A partner's residual differs by this share.
    differs: float = 0.5
    # Sharpness is drawn evenly in its logarithm, from nearly straight up to a multiple of what the
    # partner or an existing neuron suggests, and at least to `least_sharpest`.
    bluntest: float = 0.4
    sharper: float = 2
    least_sharpest: float = 2
    # This power picks, for a neuron along a face, an axis whose face is very near.
    nearest_face: int = 8
    # Along one axis, rows are far closer together than any two are in all the axes. So that neuron
    # may be as sharp as this many rows.
    rows_in_a_layer: int = 8
    # Power iteration on the residual's second moments: the rows, starts and rounds.
    moment_rows: int = 4000
    moment_starts: int = 6
    moment_rounds: int = 4


POLICY = ProposalPolicy()


def propose(
    fit: LeastSquares, count: int, links: Array | None, rng: np.random.Generator, at_faces: int = 0
) -> tuple[Array, Array]:
    """Return the (count, d + 1) weights of neurons that bend where the residual is large.

    `links` is a (d, d) table of the axes that interact, or None if all may. Each neuron keeps to
    axes that all interact, and the second result marks its free weights. The last `at_faces`
    neurons are parallel to a nearby face, and may be sharp enough for a thin layer on it.
    """
    points, weights = fit.points[:, :-1], fit.weights
    n, d = points.shape
    misfit = np.square(fit.residuals).sum(axis=1) + 1e-300
    at, slips = fit.derivatives.at, fit.derivative_residuals
    misfit += np.bincount(at, np.square(slips).sum(axis=1), n)
    rows = rng.choice(n, count, p=misfit / misfit.sum())
    rows[: int(POLICY.at_worst * count)] = misfit.argmax()
    centres = points[rows]

    # The nearest point whose residual differs much gives a feature's direction and its size.
    others = rng.choice(n, min(n, POLICY.random_partners), replace=False)
    if n > POLICY.random_partners:
        worst = POLICY.worst_partners
        others = np.append(others, np.argpartition(-misfit, worst)[:worst])
    offsets = points[others] - centres[:, None]
    squares = np.einsum("cod,cod->co", offsets, offsets)
    output = np.abs(fit.residuals[rows]).argmax(axis=1)
    changes = fit.residuals[others][:, output].T - fit.residuals[rows, output][:, None]
    differs = np.abs(changes) > POLICY.differs * np.abs(fit.residuals[rows, output])[:, None]
    partner = np.where(differs & (squares > 0), squares, np.inf).argmin(axis=1)
    local = 1 / np.sqrt(np.maximum(squares[np.arange(count), partner], 1e-200))

    sources = [
        rng.normal(size=(count, d)),
        offsets[np.arange(count), partner],
        np.eye(d)[rng.integers(d, size=count)],
        _moment_directions(fit, count, rng),
    ]
    if len(at):
        # Derivative rows show the residual's own gradient.
        uphill = np.zeros((n, d))
        largest = np.take_along_axis(slips, np.abs(slips).argmax(axis=1)[:, None], axis=1)
        np.add.at(uphill, at, largest * fit.derivatives.tangents)
        sources.append(uphill[rows])
    sharpest = np.maximum(np.minimum(POLICY.sharper * local, 1e100), POLICY.least_sharpest)
    if weights.width:
        existing = weights.hidden[rng.integers(weights.width, size=count), :-1]
        sources += [existing, weights.gradients(centres)[np.arange(count), output]]
        steeper = POLICY.sharper * np.linalg.norm(existing, axis=1)
        sharpest = np.where(rng.random(count) < 0.5, sharpest, steeper)
    directions = np.array(sources)[rng.integers(len(sources), size=count), np.arange(count)]
    if at_faces and d > 1:
        outward = np.abs(centres[-at_faces:]) / (np.abs(points).max(axis=0) + 1e-300)
        odds = outward**POLICY.nearest_face * rng.random(outward.shape)
        directions[-at_faces:] = np.eye(d)[odds.argmax(axis=1)]
        sharpest[-at_faces:] = n / POLICY.rows_in_a_layer
    free = np.ones((count, d + 1), bool)
    if links is not None:
        free[:, :-1] = cliques(links, np.abs(directions) * rng.random((count, d)))
    sharpest = np.maximum(sharpest, POLICY.least_sharpest)
    sharpness = POLICY.bluntest * (sharpest / POLICY.bluntest) ** rng.random(count)
    directions = (directions + 1e-200) * free[:, :-1]
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    return place_neurons(weights.activation, directions, sharpness, centres, rng), free


def _moment_directions(fit: LeastSquares, count: int, rng: np.random.Generator) -> Array:
    """Return directions along which the residual slopes or curves, which random ones would miss."""
    points = fit.points[: POLICY.moment_rows, :-1]
    points = points - points.mean(axis=0)
    mix = rng.normal(size=fit.residuals.shape[1])
    residual = np.einsum("no,o->n", fit.residuals[: len(points)], mix)
    residual = (residual - residual.mean()) / (np.abs(residual).max() + 1e-300)
    # These tend to the principal Hessian directions, by power iteration.
    directions = rng.normal(size=(POLICY.moment_starts, points.shape[1]))
    for _ in range(POLICY.moment_rounds):
        along = np.einsum("nd,kd->kn", points, directions)
        directions = np.einsum("kn,nd->kd", along * residual, points)
        directions /= np.abs(directions).max(axis=1, keepdims=True) + 1e-300
    directions[0] = np.einsum("n,nd->d", residual, points)
    return directions[rng.integers(len(directions), size=count)]


def cliques(links: Array, priorities: Array) -> Array:
    """Return, for each row, a largest set of linked axes, taken greedily by priority."""
    each = np.arange(len(priorities))
    chosen = np.zeros(priorities.shape, bool)
    allowed = np.ones(priorities.shape, bool)
    for axis in np.argsort(-priorities, axis=1).T:
        taken = chosen[each, axis] = allowed[each, axis]
        allowed[taken] &= links[axis[taken]]
    return chosen
