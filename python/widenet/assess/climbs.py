"""Climbing from samples to the peaks of an error. All points here are in the unit cube.

The largest errors are usually at the boundary, and climbs that start only from them never see a
feature in the middle, or one of the other sign, or a peak of a small output. So the starts are
stratified: by sign, by distance from the middle, and by output.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..problem.sampler import Sampler
from ..verify.falsification import calls_per_round, climb


@dataclass(frozen=True)
class ClimbPolicy:
    # The middle is where the root mean square offset from the centre is below this. For random
    # points it is near 0.29.
    middle: float = 0.24
    # The share of the climbers that start there.
    in_middle: float = 1 / 3
    # Up to this many outputs are each searched as thoroughly as one alone.
    own_outputs: int = 4
    # A start is within this share of its stratum's highest sample.
    high: float = 0.5
    # Samples considered for each start. Earlier climbs leave clusters, so only this share of them
    # are the very highest, and the rest are drawn.
    pool: int = 40
    highest: float = 0.25
    # A climber stops where the ground varies by less than this share of the largest error.
    level: float = 1e-3
    # With few calls, rounds are cut until there is a climber for each sign and zone.
    fewest_climbers: int = 4


POLICY = ClimbPolicy()


class Climbs:
    """Searches for the peaks of one (n, d) -> (n, m) function, of either sign.

    Args:
        residual_at: the function.
        steps_at: gives the first steps, (k, 1) or (k, d), for climbers at (k, d) points.
        aims: the (m,) size that matters in each output.
    """

    def __init__(
        self,
        residual_at: Callable[[Array], Array],
        steps_at: Callable[[Array], Array],
        aims: Array,
        rng: np.random.Generator,
    ) -> None:
        self._residual_at, self._steps_at, self._aims, self._rng = residual_at, steps_at, aims, rng
        self._is_climbed = np.zeros(len(aims), bool)
        self._before: Array | None = None

    def run(self, unit: Array, residuals: Array, climbers: int, rounds: int) -> Array:
        """Climb from some of the (n, d) samples, and return the (k, d) peaks."""
        largest = np.abs(residuals).max(axis=0)
        self._before = largest if self._before is None else self._before
        starts = np.unique(np.vstack(list(self._starts(unit, residuals, climbers))), axis=0)
        rows, outputs, signs = starts[self._rng.permutation(len(starts))[:climbers]].T
        self._is_climbed[outputs] = True

        def height_at(trials: Array, who: Array) -> Array:
            found = self._residual_at(trials.reshape(-1, unit.shape[1]))
            found = found.reshape(*trials.shape[:2], -1)[np.arange(len(who)), :, outputs[who]]
            heights: Array = signs[who, None] * found
            return heights

        heights, level = signs * residuals[rows, outputs], POLICY.level * largest[outputs]
        steps = self._steps_at(unit[rows])
        return climb(height_at, unit[rows], heights, steps, self._rng, rounds, level)[0]

    def largest(self, seen: Array) -> Array:
        """Return each output's largest size, given the (m,) largest that have been seen.

        With more outputs than climbers, one that had none is taken to gain as much as any other
        did. The climbs for the worst output bound that, since they start from all of them.
        """
        climbed = self._is_climbed
        if self._before is None or climbed.all():
            return seen
        with np.errstate(all="ignore"):
            gained = self._before * np.fmax.reduce(seen[climbed] / self._before[climbed])
            guess = np.fmin(gained, self._aims * (seen / self._aims).max())
        return np.where(climbed, seen, np.fmax(seen, guess))

    def _starts(self, unit: Array, residuals: Array, climbers: int) -> Iterator[Array]:
        """Yield (k, 3) rows, outputs and signs for each stratum."""
        if len(self._aims) <= POLICY.own_outputs:
            strata = [(np.array([j]), residuals[:, j : j + 1]) for j in range(len(self._aims))]
        else:  # The worst output's peaks count, and each one's own, first those with no climb yet.
            own = np.abs(residuals).max(axis=0) * (1 + self._is_climbed) + 1e-300
            with np.errstate(over="ignore"):
                scaled = [np.nan_to_num(residuals / scale) for scale in (self._aims, own)]
            strata = [(np.arange(len(own)), table) for table in scaled]
        offsets = unit - 0.5
        is_middle = np.einsum("nd,nd->n", offsets, offsets) < POLICY.middle**2 * unit.shape[1]
        zones = [(np.arange(len(unit)), 1 - POLICY.in_middle)]
        zones += [(np.flatnonzero(is_middle), POLICY.in_middle)] if is_middle.any() else []
        for (columns, table), sign in itertools.product(strata, (1, -1)):
            outputs, heights = columns[(sign * table).argmax(axis=1)], (sign * table).max(axis=1)
            for zone, share in zones:
                count = max(int(share * climbers / (2 * len(strata))), 1)
                rows = zone[self._highest_apart(unit, zone, heights[zone], count)]
                yield np.column_stack([rows, outputs[rows], np.full(len(rows), sign)])

    def _highest_apart(self, unit: Array, zone: Array, heights: Array, count: int) -> Array:
        """Return places in `zone` of up to `count` high points, one for each box of a step."""
        top, size = heights.max(), POLICY.pool * count
        high = np.flatnonzero(heights / 2 >= top / 2 - (1 - POLICY.high) * abs(top / 2))
        high = high[np.argsort(-heights[high], kind="stable")]
        drawn = self._rng.choice(len(high), min(size, len(high)), replace=False)
        pool = high[np.union1d(np.arange(min(int(POLICY.highest * size), len(high))), drawn)]
        points = unit[zone[pool]]
        _, first = np.unique(np.floor(points / self._steps_at(points)), axis=0, return_index=True)
        chosen: Array = pool[np.sort(first)[:count]]
        return chosen


def even_steps(step: float) -> Callable[[Array], Array]:
    return lambda unit: np.full((len(unit), 1), step)


def effort_within(samples: Sampler, calls: float, most_rounds: int) -> tuple[int, int] | None:
    """Return the climbers and the rounds that some calls pay for, if they pay for any."""
    total = min(calls, samples.calls_left) / calls_per_round(samples.target.dimension)
    rounds = int(min(total / POLICY.fewest_climbers, most_rounds))
    return (int(total / rounds), rounds) if rounds else None
