"""Where to call the target next. All points here are in the unit cube.

A batch is chosen one point at a time from a pool, and each choice lowers the variance of the rest.
The criteria take turns: the largest variance, which tests the claim where it is weakest; the
largest fall in the mean variance (Cohn's active learning), which is best for the typical error; and
the widest gap, which holds whatever the model has got wrong.
"""

import enum
import math
from dataclasses import dataclass

import numpy as np

from ...assess.pools import covering, evolve
from ...assess.posterior import Doubt
from ...core.arguments import Array
from ...problem.sampler import Sampler
from ...solvers.kriging import Kriging


class Criterion(enum.Enum):
    LARGEST_VARIANCE = enum.auto()
    MEAN_VARIANCE = enum.auto()
    WIDEST_GAP = enum.auto()


_LARGEST, _MEAN, _GAP = Criterion


@dataclass(frozen=True)
class DesignPolicy:
    """Set by `bench/run few_calls`."""

    turns: tuple[Criterion, ...] = _LARGEST, _MEAN, _LARGEST, _MEAN, _GAP
    # The last batches are the claim's main evidence.
    last_turns: tuple[Criterion, ...] = _LARGEST, _LARGEST, _MEAN
    # The mean variance is over this many even points. The pool has those, more for each point
    # wanted, and some of the doubt's own pool: the highest, and some at random.
    even: int = 250
    even_each: int = 2
    highest: int = 150
    drawn: int = 350
    # The model's highest and lowest points take up to this share of a batch: a fit rounds off the
    # tip of a peak or a cone. They are skipped within this distance of a sample.
    extremes: float = 0.25
    near: float = 0.005
    # A choice leaves this share of its own variance, since the correlations are not exact.
    nugget: float = 1e-3


POLICY = DesignPolicy()


def first_design(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """Return the centre, the lowest and highest corners, and scrambled Sobol points."""
    from scipy.stats import qmc

    unit: Array = qmc.Sobol(dimension, seed=rng).random_base2(math.ceil(math.log2(count)))[:count]
    unit[:3] = np.array([[0.5], [0], [1]])[:count]
    return unit


def _extremes(model: Kriging, doubt: Doubt, samples: Sampler, rng: np.random.Generator) -> Array:
    """Return the outputs' highest and lowest points, in random order."""

    def heights_at(unit: Array) -> Array:
        return np.hstack([mean := model.mean(unit), -mean])

    start = np.vstack([samples.unit_points[doubt.rows], doubt.pool[: POLICY.drawn]])
    unit, heights = evolve(heights_at, start, samples.target, rng)
    extremes: Array = unit[rng.permutation(np.unique(heights.argmax(axis=0)))]
    return extremes


class _Variances:
    """A pool's variances as points are chosen, by a pivoted Cholesky factorisation."""

    def __init__(self, correlations: Array, deviations: Array, count: int) -> None:
        self._covariance = correlations * deviations * deviations[:, None]
        self._least = POLICY.nugget * np.square(deviations) + 1e-300
        self._factor, self._count = np.zeros((count, len(deviations))), 0
        self._with_even = self._covariance[: POLICY.even].astype(np.float32)
        self.left: Array = np.square(deviations)

    def gains(self) -> Array:
        """Return how much choosing each point would lower the even points' total variance."""
        gains: Array = np.einsum("ek,ek->k", self._with_even, self._with_even)
        return gains / (self.left + self._least)

    def choose(self, i: int) -> None:
        earlier, sizes = self._factor[: self._count], np.sqrt(self.left)
        column = self._covariance[i] - np.einsum("j,jk->k", earlier[:, i], earlier)
        row = np.clip(column / math.sqrt(self.left[i] + self._least[i]), -sizes, sizes)
        self._factor[self._count], self._count = row, self._count + 1
        self.left = np.maximum(self.left - np.square(row), 0)
        self._with_even -= np.outer(row[: POLICY.even].astype(np.float32), row.astype(np.float32))


def next_batch(
    model: Kriging,
    doubt: Doubt,
    samples: Sampler,
    aims: Array,
    count: int,
    rng: np.random.Generator,
    is_last: bool,
) -> Array:
    """Return `count` points."""
    from scipy.spatial.distance import cdist

    target, called = samples.target, np.vstack([samples.unit_points, doubt.failed])
    even = rng.random((POLICY.even + POLICY.even_each * count, target.dimension))
    weights = aims.min() / aims
    highest = np.argsort(-(doubt.in_pool * weights).max(axis=1), kind="stable")
    extremes = _extremes(model, doubt, samples, rng)
    extremes = extremes[cdist(extremes, called).min(axis=1) > POLICY.near]
    extremes = extremes[~doubt.is_failing(extremes)]
    extremes = extremes[: math.ceil(POLICY.extremes * count)]
    drawn = rng.choice(len(highest), POLICY.drawn, replace=False)
    suspects = doubt.pool[np.union1d(highest[: POLICY.highest], drawn)]
    pool = np.vstack([covering(target, even, rng), suspects, extremes])

    doubts = doubt(pool)[1] * weights
    correlations = model.correlations(pool, int(doubts.max(axis=0).argmax()))
    variances = _Variances(correlations, doubts.max(axis=1) / (doubts.max() + 1e-300), count)
    gaps, chosen = cdist(pool, called).min(axis=1), []
    is_even = (np.arange(len(pool)) < len(even)) & ~doubt.is_failing(pool)
    turns = POLICY.last_turns if is_last else POLICY.turns
    for number in range(count):
        # Without any doubt, as for a constant, only the gaps are left to go by.
        criterion = turns[number % len(turns)] if variances.left.any() else _GAP
        if number < len(extremes):
            scores = np.arange(len(pool)) == len(pool) - 1 - number
        elif criterion is _GAP:
            scores = gaps * is_even
        else:
            scores = variances.left if criterion is _LARGEST else variances.gains()
        chosen.append(best := int(np.where(gaps > 0, scores, -1).argmax()))
        variances.choose(best)
        gaps = np.minimum(gaps, cdist(pool, pool[[best]])[:, 0])
    return pool[chosen]
