"""Measuring a network with many inputs, whose error is a sum of parts with few.

Random points say nothing of such an error: its parts cancel there, and add up at its worst point.
So each part is searched alone, and their largest errors are added. A search of the whole, which
assumes no structure, then starts from where they are all worst.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from ..problem.reader import Reader
from ..problem.sampler import Sampler
from . import margins
from .estimates import Estimate
from .search import rounding_noise
from .sweeps import POLICY as SWEEPS
from .sweeps import Ascent, spread_widely


@dataclass(frozen=True)
class SumPolicy:
    # Each probe tests every part at once, at a place of its own.
    probes: int = 8000
    probe_share: float = 0.25


POLICY = SumPolicy()


def least_sizes(samples: Sampler) -> Array:
    """Return the (m,) least that the units of the errors reach, within the samples' range."""
    nearest_zero = np.clip(0, samples.values.min(axis=0), samples.values.max(axis=0))
    sizes: Array = samples.tolerance.sizes(nearest_zero[None])[0]
    return sizes


def _keep_worst(network: Network, reader: Reader, inputs: Array) -> None:
    values = reader.read(len(inputs), inputs.__getitem__)
    residuals = reader.samples.residuals_of(network, inputs, values)
    rows = np.union1d(residuals.argmin(axis=0), residuals.argmax(axis=0))
    reader.samples.record(inputs[rows], values[rows])


@dataclass(frozen=True)
class SumSearch:
    """The `Estimator` for a network that was fitted part by part.

    Attributes:
        parts: (m,), the absolute error that the parts' largest add up to, or None if f is no sum.
        count: how many parts there are.
        worst: (2, m, d), the points of the unit cube where each output's parts are highest, and
            lowest, if those are known.
        suspects: (n, d) further probes.
    """

    rng: np.random.Generator
    parts: Array | None = None
    count: int = 1
    worst: Array | None = None
    suspects: Array | None = None

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        reader, target = Reader(samples), samples.target
        probes = int(min(POLICY.probes, POLICY.probe_share * samples.calls_left))
        for start in range(0, probes, reader.batch):
            count = min(reader.batch, probes - start)
            unit = spread_widely(count, target.dimension, self.rng)
            _keep_worst(network, reader, target.probes(unit, self.rng))
        if self.suspects is not None:
            for start in range(0, len(self.suspects), reader.batch):
                unit = self.suspects[start : start + reader.batch].astype(float)
                _keep_worst(network, reader, target.from_unit(unit))
        if self.worst is not None:
            reader.keep(self.worst.reshape(-1, target.dimension))
        ranked = np.argsort(-samples.errors(network).max(axis=0) / aims, kind="stable")
        for output in ranked[: SWEEPS.outputs].tolist():
            for side in 0, 1:
                self._climb(network, reader, output, side)

        found = samples.errors(network).max(axis=0)
        margin = margins.NO_STRUCTURE
        if self.parts is not None:
            margin = margins.margin_for(margins.SEARCH, target.dimension)
            with np.errstate(over="ignore"):
                found = np.maximum(found, self.parts / least_sizes(samples))
        # The rounding of a part's weights is the same wherever the others are, and so can add up.
        errors = margin * found + self.count**0.5 * rounding_noise(network, samples)
        return Estimate(errors, errors)

    def _climb(self, network: Network, reader: Reader, output: int, side: int) -> None:
        samples, target, sign = reader.samples, reader.target, 1 - 2 * side

        def height_of(inputs: Array, values: Array) -> Array:
            return sign * samples.residuals_of(network, inputs, values)[:, [output]]

        order = np.argsort(-sign * samples.residuals(network)[:, output], kind="stable")
        first, second = target.to_unit(samples.points[order[:2]])
        # A probe that stands out may have met something which no part knows of. It keeps that, and
        # takes from the highest point whatever else is worse.
        ascent = Ascent(reader, height_of, second, self.rng)
        ascent.sweep(first)
        if ascent.height < sign * samples.residuals(network)[order[0], output]:
            ascent = Ascent(reader, height_of, first, self.rng)
        ascent.climb(0)
        reader.keep(ascent.here[None])


def by_range(network: Network, samples: Sampler, aims: Array) -> Estimate:
    """The `Estimator` for a constant, when no more calls can be made."""
    errors = margins.UNSEEN_GAP * samples.errors(network).max(axis=0)
    return Estimate(errors, errors, objection="the search for the largest error was cut short")
