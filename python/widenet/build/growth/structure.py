"""Coordinates for a target, from the structure that a few of its differences reveal.

This only guides the fit. If it is wrong, the search for the worst point shows that.
"""

from dataclasses import dataclass

import numpy as np

from ...core.arguments import Array
from ...problem.chart import Chart
from ...problem.domain import from_unit
from ...solvers.frames import Frame
from ...solvers.transforms import Links
from ..coordinates import readout_targets
from ..request import Request


@dataclass(frozen=True)
class StructurePolicy:
    # Differences this far below the tolerance count as zero. Gradients are noisier.
    negligible: float = 1e-3
    negligible_gradient: float = 1e-2
    # With fewer calls than this for each input, they are better spent on the fit.
    calls_per_input: int = 400
    # The shares of the calls that mapping pairs, and then gradients, may take.
    pair_share: float = 0.2
    gradient_share: float = 0.1
    # Mixed differences are taken at the most unusual sample and at this many random points.
    random_bases: int = 3
    # Each coordinate then moves by this much of its axis, toward the further end.
    moves: tuple[float, float] = 0.25, 0.5
    # An axis with more links than this is not worth mapping.
    most_links: int = 20
    # If a larger share of the pairs interact, keeping the rest apart saves few weights, and costs
    # neurons: a function of (x - y) z has no link between x and y, yet is best fitted along x - y.
    most_linked_share: float = 0.75
    # With more active directions than this, finding them all costs more calls than it saves.
    most_directions: int = 10
    # Gradients beyond that number, so that a further direction would show.
    extra_gradients: int = 6
    # They are taken among this share of the samples, the most unusual, where f is not flat.
    unusual_share: float = 1 / 3
    # The step of their central differences, near the cube root of epsilon.
    step: float = 2.0**-15


POLICY = StructurePolicy()


class _Readouts:
    """The samples as the hidden layer meets them: chart coordinates in, and readouts out.

    Attributes:
        tolerances: (m,), the least error in each readout that matters.
    """

    def __init__(self, request: Request, chart: Chart, links: Links) -> None:
        self.sampler, self._links = request.samples, links
        self.chart = chart
        self.points = self.chart.coordinates(self.sampler.points)
        self.values, allowed = readout_targets(request, links, np.arange(self.sampler.count))
        self.tolerances = allowed.min(axis=0)

    def at(self, coordinates: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            readouts = self._links.forward(self.sampler.add(self.chart.points(coordinates)))
        return np.where(np.isfinite(readouts), readouts, self.values.min(axis=0))


def find_structure(request: Request, chart: Chart, output_links: Links) -> Frame:
    """Return a frame without the axes and directions that the target ignores."""
    target, rng = request.samples.target, request.rng
    frame, d = Frame.around(chart), target.dimension
    # In a region, a step along an axis may be turned aside by the boundary.
    is_region = target.domain.where or target.failures
    if d == 1 or is_region or request.samples.calls_left < POLICY.calls_per_input * d:
        return frame
    samples = _Readouts(request, chart, output_links)
    active, links = _interactions(samples, rng)
    if not active.any():
        return frame
    basis = None if active.all() else np.eye(d)[active]
    if links.sum() - len(links) < POLICY.most_linked_share * len(links) * (len(links) - 1):
        return Frame(frame.origin, frame.scale, basis, links)
    directions = _active_directions(samples, frame, active, rng)
    return Frame(frame.origin, frame.scale, basis if directions is None else directions)


def _interactions(samples: _Readouts, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return which axes matter, and which pairs of those have a mixed difference."""
    chart, tolerances, budget = samples.chart, samples.tolerances, samples.sampler
    d = chart.dimension
    # The most extreme samples lie on any local feature, which random points would miss.
    unusual = np.abs(samples.values - np.median(samples.values, axis=0)) / tolerances
    bases = np.vstack(
        [
            samples.points[unusual.max(axis=1).argmax()],
            from_unit(rng.random((POLICY.random_bases, d)), chart.low, chart.high),
        ]
    )
    sides = chart.high - chart.low
    moves = rng.uniform(*POLICY.moves, bases.shape) * np.where(bases - chart.low < sides / 2, 1, -1)
    moves *= sides
    at_bases = samples.at(bases)[:, None]
    moved = bases[:, None] + moves[:, None] * np.eye(d)
    singles = samples.at(moved.reshape(-1, d)).reshape(len(bases), d, -1) - at_bases
    active = (np.abs(singles) > POLICY.negligible * tolerances).any(axis=(0, 2))

    links = np.eye(d, dtype=bool)
    for k, base in enumerate(bases):
        for i in np.flatnonzero(active):
            later = np.flatnonzero(active & ~links[i] & (np.arange(d) > i))
            if not len(later):
                continue
            if len(later) > budget.calls_left - (1 - POLICY.pair_share) * budget.max_calls:
                return active, np.ones((1, 1), bool)
            both = samples.at(moved[k, i] + moved[k, later] - base) - at_bases[k]
            mixed = np.abs(both - singles[k, i] - singles[k, later])
            links[i, later] = links[later, i] = (mixed > POLICY.negligible * tolerances).any(axis=1)
            if links[i].sum() > POLICY.most_links:
                return active, np.ones((1, 1), bool)
    return active, links[np.ix_(active, active)]


def _active_directions(
    samples: _Readouts, frame: Frame, active: Array, rng: np.random.Generator
) -> Array | None:
    """Return (r, d) rows that span the gradients, the active subspace, if it is a small one."""
    chart, tolerances, d = samples.chart, samples.tolerances, len(active)
    most = min(int(active.sum()) - 1, POLICY.most_directions)
    count = most + POLICY.extra_gradients
    if most < 1 or 2 * count * d > POLICY.gradient_share * samples.sampler.calls_left:
        return None
    sides = chart.high - chart.low
    step = POLICY.step
    unusual = (np.abs(samples.values - np.median(samples.values, axis=0)) / tolerances).max(axis=1)
    pool = np.argsort(-unusual, kind="stable")[
        : max(int(POLICY.unusual_share * len(unusual)), count)
    ]
    centres = samples.points[rng.choice(pool, count, replace=False)]
    centres = np.clip(centres, chart.low + 2 * step * sides, chart.high - 2 * step * sides)
    moves = (step * frame.scale * np.eye(d))[active]
    up, down = (
        samples.at((centres[:, None] + sign * moves).reshape(-1, d)) / tolerances
        for sign in (1, -1)
    )
    gradients = (up - down).reshape(len(centres), len(moves), -1).swapaxes(1, 2) / (2 * step)
    _, strengths, rows = np.linalg.svd(gradients.reshape(-1, len(moves)), full_matrices=False)
    rank = int((strengths > POLICY.negligible_gradient).sum())
    if not 0 < rank <= most:
        return None
    basis = np.zeros((rank, d))
    basis[:, active] = rows[:rank]
    return basis
