"""The few calls of f that a build by pieces makes. They check its formula, and give its range."""

import math

import numpy as np

from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...problem.sampler import Sampler
from ...problem.target import Target
from ...verify.composed.ranges import Ranges
from ...verify.falsification import calls_per_round, climb, scatter
from .policy import RANGES, ROUTE
from .tightening import values_of


def take_samples(samples: Sampler, ranges: Ranges, rng: np.random.Generator) -> None:
    """Call f at some points, and for `rtol` at its extremes, which are found on the formula."""
    target = samples.target
    unit = scatter(ROUTE.samples, target.dimension, rng)
    unit[-1] = 0.5
    if samples.tolerance.share_of_range != math.inf:
        samples.add(target.from_unit(_extremes(target, ranges, unit, rng)))
    count = int(min(len(unit), ROUTE.sample_share * samples.calls_left))
    samples.probe(unit[len(unit) - count :], rng)


def _extremes(target: Target, ranges: Ranges, unit: Array, rng: np.random.Generator) -> Array:
    """Climb up and down each output, from the best of (n, k) points and from the last."""
    results, size = ranges.results[: ROUTE.climbed_outputs], RANGES.values // len(ranges.steps)

    def heights_of(unit: Array) -> Array:
        parts = []
        for start in range(0, len(unit), size):
            check_deadline()
            points = target.nearest(target.from_unit(unit[start : start + size]))
            parts.append(np.transpose(values_of(ranges.steps, results, np.asfortranarray(points))))
        heights: Array = np.hstack([whole := np.vstack(parts), -whole])
        return np.nan_to_num(heights, nan=-np.inf)

    def heights_at(trials: Array, who: Array) -> Array:
        heights = heights_of(trials.reshape(-1, target.dimension)).reshape(*trials.shape[:2], -1)
        own: Array = heights[np.arange(len(who)), :, kinds[who]]
        return own

    heights, kinds = heights_of(unit), np.tile(np.arange(2 * len(results)), 2)
    rows = np.append(heights.argmax(axis=0), np.full(2 * len(results), -1))
    cost = len(rows) * calls_per_round(target.dimension) * len(ranges.steps)
    rounds = int(np.clip(ROUTE.climbing_work / cost, *ROUTE.rounds))
    return climb(heights_at, unit[rows], heights[rows, kinds], np.array(ROUTE.step), rng, rounds)[0]
