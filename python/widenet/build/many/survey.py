"""A first look at a target with many inputs: its range, its noise, and what is negligible in it."""

from dataclasses import dataclass

import numpy as np

from ...assess.probes import landmarks
from ...assess.sums import least_sizes
from ...assess.sweeps import spread_widely, widen_range
from ...core.arguments import Array
from ...problem.reader import Reader
from ..request import Request


@dataclass(frozen=True)
class SurveyPolicy:
    # The first probes, which are kept, and take at most a share of the calls.
    probes: int = 400
    probe_share: float = 0.1
    # Noise is read from fourth differences on some short lines. Their step, as a share of a side,
    # changes every float32.
    lines: int = 12
    step: float = 2.0**-17
    # One value, and a difference of a few, may be off by this many times the typical noise.
    jitters: float = 6
    noises: float = 16
    # All that a structure leaves out should be below this share of the tolerance.
    negligible: float = 0.02


POLICY = SurveyPolicy()


class Survey:
    """What every step of the route draws on.

    Attributes:
        noise: (m,), the most that rounding in f adds to a difference of its values.
        hints: (n, d) points of the unit cube at which an earlier structure was wrong.
        suspects: (n, d) more, at which the present one may be.
    """

    def __init__(self, request: Request) -> None:
        self.request, self.rng, self.reader = request, request.rng, Reader(request.samples)
        self.dimension = self.reader.dimension
        self.hints = self.suspects = np.empty((0, self.dimension))
        samples, target = request.samples, request.samples.target
        count = int(min(POLICY.probes, POLICY.probe_share * samples.calls_left))
        samples.probe(spread_widely(count, self.dimension, self.rng), self.rng)
        samples.add(target.from_unit(landmarks(target)))
        self.noise = np.zeros(samples.values.shape[1])

    def explore(self) -> None:
        """Find the range and the noise."""
        d, rng = self.dimension, self.rng
        widen_range(self.reader, rng)
        centres = rng.uniform(0.01, 0.99, (POLICY.lines, 1, d))
        steps = POLICY.step * rng.uniform(-1, 1, centres.shape) * np.arange(5)[:, None]
        values = self.reader.at((centres + steps).reshape(-1, d)).reshape(POLICY.lines, 5, -1)
        # A fourth difference of independent errors is sqrt(70) times as large as one.
        typical = np.median(np.abs(np.diff(values, 4, axis=1)[:, 0]), axis=0) / 70**0.5
        last_digit = np.spacing(np.abs(self.request.samples.values).max(axis=0))
        self.noise = POLICY.noises * np.maximum(typical, last_digit)

    @property
    def allowed(self) -> Array:
        """The (m,) absolute errors that meet the tolerance everywhere."""
        allowed: Array = self.request.aims() * least_sizes(self.request.samples)
        return allowed

    @property
    def jitter(self) -> Array:
        """The (m,) most that noise moves one value."""
        return self.noise * (POLICY.jitters / POLICY.noises)

    def negligible(self, among: float = 1) -> Array:
        """Return the (m,) size of a difference that counts as zero, if so many might add up."""
        size: Array = np.maximum(POLICY.negligible * self.allowed / among, self.noise)
        return size

    def varied_points(self, count: int) -> Array:
        """Return points of every kind: random, in corners, near the middle, extreme, and hints."""
        samples, rng = self.request.samples, self.rng
        extremes = np.append(samples.values.argmin(axis=0), samples.values.argmax(axis=0))
        known = np.vstack([samples.target.to_unit(samples.points[extremes]), self.hints])
        unit = rng.permutation(spread_widely(count, self.dimension, rng))
        # Between a random point and an extreme one, f takes all its values.
        some = unit[: count // 3]
        ends = known[rng.integers(len(known), size=len(some))]
        np.copyto(some, ends, where=rng.random(some.shape) < rng.uniform(0, 1.2, (len(some), 1)))
        return rng.permutation(unit)
