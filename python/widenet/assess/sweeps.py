"""Climbing in many inputs, by sweeps that move every axis. All points here are in the unit cube.

Where the axes' effects add up, the highest point is hundreds of deviations above a random one, and
a pattern search would spend thousands of calls on each of its many steps toward it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..problem.reader import Reader
from .probes import spread


@dataclass(frozen=True)
class SweepPolicy:
    # The good moves are then tried together: all, and the best of them in this many smaller sets.
    subsets: int = 12
    # A move near the present place is over a distance in these decades.
    near_decades: tuple[float, float] = 0.5, 2
    # A climb ends when two sweeps add under this share of its height. Far from a narrow peak, they
    # multiply it.
    little: float = 0.04
    most_rounds: int = 30
    # The share of the probes whose axes move together, in up to this many classes.
    patterned: float = 0.25
    most_classes: int = 10
    # The outputs that get climbs of their own.
    outputs: int = 4


POLICY = SweepPolicy()


def spread_widely(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """Return the points of `spread`, and some whose axes move in runs or in strides.

    Code sums its inputs by slices, and at a random point every such sum is near its middle.
    """
    unit, some = spread(count, dimension, rng), rng.random(count) < POLICY.patterned
    n, axes = int(some.sum()), np.arange(dimension)
    classes = rng.integers(1, POLICY.most_classes + 1, (n, 1))
    labels = np.where(rng.random((n, 1)) < 0.5, axes % classes, axes * classes // dimension)
    levels = rng.uniform(-0.5, 1.5, (n, POLICY.most_classes))
    scatter = (rng.random((n, dimension)) - 0.5) * 10 ** rng.uniform(-2, 1, (n, 1))
    unit[some] = np.clip(np.take_along_axis(levels, labels, axis=1) + scatter, 0, 1)
    return unit


class Ascent:
    """Coordinate search with Jacobi's update, at about d calls for each sweep.

    Args:
        height_of: maps (n, d) inputs and their (n, m) values to (n, 1) heights.

    Attributes:
        here, height: the highest point so far.
    """

    def __init__(
        self,
        reader: Reader,
        height_of: Callable[[Array, Array], Array],
        start: Array,
        rng: np.random.Generator,
    ) -> None:
        self._reader, self._height_of, self._rng = reader, height_of, rng
        self.here, self.height = start, float(self._heights_at(start[None])[0])

    def _heights_at(self, unit: Array) -> Array:
        inputs = self._reader.target.from_unit(unit)
        return self._reader.read(len(unit), inputs.__getitem__, self._height_of)[:, 0]

    def sweep(self, places: Array) -> None:
        """Try each axis at one of the (d,) places, and then the good moves together."""
        d = len(places)
        singles = self._reader.mover(self.here, np.arange(d)[:, None], places[:, None])
        gains = self._reader.read(d, singles, self._height_of)[:, 0] - self.height
        if good := int((gains > 0).sum()):
            sizes = np.unique(np.geomspace(1, good, POLICY.subsets).round())
            trials = np.where(np.argsort(np.argsort(-gains)) < sizes[:, None], places, self.here)
            heights = self._heights_at(trials)
            self.here, self.height = trials[heights.argmax()], float(heights.max())

    def climb(self, level: float) -> None:
        """Sweep to the ends, and then inside for as long as that gains much, above some level."""
        rng, d = self._rng, len(self.here)
        for end in 0.0, 1.0:
            self.sweep(np.where(self.here == end, 1 - end, end))
        for _ in range(POLICY.most_rounds):
            before = self.height
            self.sweep(rng.random(d))
            moves = 10 ** -rng.uniform(*POLICY.near_decades, d) * rng.choice([-1, 1], d)
            self.sweep(1 - np.abs(1 - np.abs(self.here + moves)))
            if self.height - before <= POLICY.little * abs(self.height - level):
                break


def widen_range(reader: Reader, rng: np.random.Generator) -> None:
    """Climb to both extremes of some outputs, which the samples then hold."""
    samples = reader.samples
    for output in rng.permutation(samples.values.shape[1])[: POLICY.outputs]:
        for sign in 1, -1:

            def height_of(inputs: Array, values: Array, j: int = output, s: int = sign) -> Array:
                return s * values[:, [j]]

            heights = sign * samples.values[:, output]
            start = reader.target.to_unit(samples.points[heights.argmax()])
            Ascent(reader, height_of, start, rng).climb(heights.min())
