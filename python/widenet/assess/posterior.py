"""A claim from a statistical model of the target. It costs no calls, so all can go to the fit.

The model's standard deviations say where it is least sure, but not by how much: its kernel was
chosen on the same rows, and real functions are rougher in some places than in others. So they are
calibrated twice. Nearby leave-one-out residuals give their shape. Their size comes from prequential
residuals: each batch of calls is predicted before the model sees it. Errors here are in the
samples' units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from ..problem.chart import Chart
from ..problem.sampler import Sampler
from . import margins
from .coverage import UNSEEN_PART, Coverage, coverage
from .estimates import Estimate
from .pools import covering, evolve
from .probes import spread
from .search import rounding_noise
from .valleys import valley_floors


@dataclass(frozen=True)
class PosteriorPolicy:
    # Shepard's weights for nearby residuals fall with this power of the squared distance. The mean
    # of all residuals counts as this share of a neighbour.
    falloff: int = 3
    global_weight: float = 0.5
    # A residual counts as at most this many standard deviations.
    most_surprise: float = 1e9
    # The points from which a search for the largest doubt starts, and one for a network's error.
    pool: int = 600
    network_pool: int = 2000
    valley_pool: int = 200
    # One failure may be chance. This many, with no success nearer, mark a place where f fails.
    failures: int = 2
    # With this many of the design's own calls, the corners that matter have been tried.
    aimed_rows: int = 12


POLICY = PosteriorPolicy()
# It stands for an error that overflows, and still has room for the margins.
_LARGEST = 1e305


class Posterior(Protocol):
    """A model of n rows, with (n, m) leave-one-out residuals and their expected sizes."""

    residuals: Array
    deviations: Array

    def predict(self, unit: Array, *, with_noise: bool) -> tuple[Array, Array]:
        """Return the (k, m) means and standard deviations at points of the unit cube."""


class Forecast(NamedTuple):
    """How a model did on k later calls.

    Attributes:
        errors, doubts: (k, m), what it was off by, and what it expected.
        largest: (m,), its largest doubt anywhere.
    """

    errors: Array
    doubts: Array
    largest: Array


class Doubt:
    """A model's standard deviations, reshaped by the leave-one-out residuals near each point.

    Attributes:
        rows: the samples that the model has seen.
        failed: points of the unit cube at which calls failed.
        worst_left_out: (m,), the largest leave-one-out errors.
        pool: (N, d) points of the unit cube, which cover it and crowd where the doubt peaks.
        in_pool: (N, m), the doubt at each.
        coverage: of the domain by the rows, less any places where f fails.
    """

    def __init__(
        self,
        model: Posterior,
        rows: Array,
        failed: Array,
        samples: Sampler,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.rows, self._samples = model, rows, samples
        self._known, target = samples.unit_points[rows], samples.target
        self.worst_left_out = self.in_units(np.abs(model.residuals), samples.values[rows]).max(0)
        self.failed = target.to_unit(failed)
        residuals = np.abs(model.residuals)
        expected = np.maximum(model.deviations, residuals / POLICY.most_surprise) + 1e-300
        self._squares = np.square(residuals / expected)
        pool = covering(target, spread(POLICY.pool, target.dimension, rng), rng)
        self.pool, self.in_pool = evolve(lambda unit: self(unit)[1], pool, target, rng)
        self.coverage = self._coverage(rng) if samples.stored else Coverage.WHOLE

    def _coverage(self, rng: np.random.Generator) -> Coverage:
        """Judge the calls on the axes that the user gave, since stored ones know of no others."""
        samples, target = self._samples, self._samples.target
        chart = Chart(target.domain, target.domain.log)
        even = chart.from_unit(rng.random((POLICY.pool, target.dimension)))
        even = even if target.domain.where is None else even[target.domain.where(even)]
        called, outer = map(target.from_unit, (np.vstack([self._known, self.failed]), self.pool))
        even, outer = (x[~self.is_failing(target.to_unit(x))] for x in (even, outer))
        found = coverage(*map(chart.to_unit, (called, even, outer)))
        is_aimed = (self.rows >= samples.stored).sum() >= POLICY.aimed_rows
        return Coverage.WHOLE if found is Coverage.INTERIOR and is_aimed else found

    def beyond_tested(self) -> Array:
        """Return (m,) ratios, from 1: the largest deviation, over the largest at a row left out."""
        if not self._samples.stored:  # The design has called wherever the deviation was largest.
            return np.ones(self.in_pool.shape[1])
        mean, deviations = self.model.predict(self.pool[self.in_pool.argmax(0)], with_noise=True)
        tested = self.in_units(self.model.deviations, self._samples.values[self.rows]).max(axis=0)
        ratios: Array = self.in_units(deviations, mean).diagonal() / (tested + 1e-300)
        return np.maximum(ratios, 1)

    def __call__(self, unit: Array) -> tuple[Array, Array]:
        """Return the (k, m) predictions, and the doubts in the samples' units."""
        from scipy.spatial.distance import cdist

        mean, deviations = self.model.predict(unit, with_noise=True)
        squares = cdist(unit, self._known, "sqeuclidean") + 1e-30
        # The two nearest rows count fully, since a peak of the error lies between rows.
        rank = min(1, len(self._known) - 1)
        weights = np.minimum(np.partition(squares, rank, axis=1)[:, [rank]] / squares, 1)
        weights **= POLICY.falloff
        local = np.einsum("kn,nm->km", weights, self._squares)
        local += POLICY.global_weight * self._squares.mean(axis=0)
        local /= weights.sum(axis=1, keepdims=True) + POLICY.global_weight
        doubts = deviations * np.sqrt(local)
        return mean, self.in_units(doubts, mean) * ~self.is_failing(unit)[:, None]

    def is_failing(self, unit: Array) -> Array:
        """Return whether the calls nearest each point all failed, so that it has no value."""
        from scipy.spatial.distance import cdist

        if len(self.failed) <= (rank := POLICY.failures - 1):
            return np.zeros(len(unit), bool)
        furthest = np.partition(cdist(unit, self.failed), rank, axis=1)[:, rank]
        is_failing: Array = furthest < cdist(unit, self._known).min(axis=1)
        return is_failing

    def in_units(self, errors: Array, values: Array) -> Array:
        with np.errstate(over="ignore"):
            scaled: Array = np.minimum(errors / self._samples.tolerance.sizes(values), _LARGEST)
        return scaled

    def forecast(self, rows: Array) -> Forecast:
        """Return how the model does on some samples that it has not seen."""
        values = self._samples.values[rows]
        mean, doubts = self(self._samples.unit_points[rows])
        return Forecast(self.in_units(np.abs(mean - values), values), doubts, self.in_pool.max(0))


def _rms(values: Array) -> Array:
    root: Array = np.hypot.reduce(values, axis=0) / np.sqrt(len(values))
    return root


@dataclass(frozen=True)
class PosteriorBound:
    """The `Estimator` for a network that copies a model."""

    doubt: Doubt
    forecasts: Sequence[Forecast]
    rng: np.random.Generator

    def typical_errors(self) -> Array:
        """Return the model's (m,) root mean square errors, by the lower of two estimates."""
        recent = _rms(self.forecasts[-1].errors) if self.forecasts else np.inf
        typical: Array = np.minimum(_rms(self.doubt.in_pool[: POLICY.pool]), recent)
        return typical

    @np.errstate(over="ignore")
    def model_errors(self) -> tuple[Array, Array]:
        """Return the (m,) largest errors of the model itself: what may be claimed, and likely.

        Four signs of the largest error are added in squares, since each fails on other functions.
        """
        doubt, recent = self.doubt, self.forecasts[-margins.RECENT_BATCHES :]
        largest = doubt.in_pool.max(axis=0)
        if not recent:
            return largest + _LARGEST, largest + _LARGEST
        errors = np.vstack([batch.errors for batch in recent])
        doubts = np.vstack([batch.doubts for batch in recent])
        # A batch's worst error counts less, the more the doubt has fallen since.
        falls = [np.minimum(largest, batch.largest) / (batch.largest + 1e-300) for batch in recent]
        worst = [
            batch.errors.max(axis=0) * np.where(batch.largest > 0, fall, 1) ** margins.FADING
            for batch, fall in zip(recent, falls, strict=True)
        ]
        signs = [
            largest,
            _rms(errors) * np.minimum(largest / (_rms(doubts) + 1e-300), _LARGEST),
            np.max(worst, axis=0),
            margins.LEFT_OUT * doubt.worst_left_out,
        ]
        size = np.minimum(np.hypot.reduce(signs, axis=0), _LARGEST)
        margin = margins.margin_for(margins.POSTERIOR, doubt.pool.shape[1])
        claimed = margin * (1 + margins.FEW_ROWS / len(doubt.rows)) * size
        claimed *= doubt.beyond_tested() ** margins.BEYOND_TESTED
        claimed *= 1 if doubt.coverage is Coverage.WHOLE else margins.UNAIMED
        return np.minimum(claimed, margin * _LARGEST), size

    def limits(self, samples: Sampler) -> Array:
        """Return the (2, m) values that a copy must stay between, for a claim cut to the range.

        The less the model has learned, the further f may pass the samples' range. The limits then
        close in on its middle, which leaves room for that within the same claim.
        """
        errors = self.model_errors()[0]
        low, high = samples.values.min(axis=0), samples.values.max(axis=0)
        mean = (samples.values / samples.count).sum(axis=0)
        unlearned = _rms(self.doubt.model.residuals) / (_rms(samples.values - mean) + 1e-300)
        inset = np.interp(unlearned, margins.UNLEARNED, (0, margins.INSET)) * (high / 2 - low / 2)
        limits = np.minimum(low + inset, mean), np.maximum(high - inset, mean)
        return np.where(self._within_range(errors, samples) < errors, limits, [[-np.inf], [np.inf]])

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        doubt, target = self.doubt, samples.target
        claimed, likely = self.model_errors()
        largest = doubt.in_pool.max(axis=0) + 1e-300
        margin = margins.margin_for(margins.COPY, target.dimension)

        def gaps_and_shares(unit: Array) -> tuple[Array, Array]:
            mean, doubts = doubt(unit)
            gaps = np.abs(samples.residuals_of(network, target.from_unit(unit), mean))
            return gaps, np.clip(doubts / largest, margins.LEAST_DOUBT, 1)

        def reach(unit: Array) -> Array:
            gaps, shares = gaps_and_shares(unit)
            heights: Array = margin * gaps + shares * claimed
            return heights

        start = covering(target, spread(POLICY.network_pool, target.dimension, self.rng), self.rng)
        start = np.vstack([start, doubt.pool[doubt.in_pool.argmax(axis=0)]])
        pool, heights = evolve(reach, start, target, self.rng)
        gaps = gaps_and_shares(pool[heights.argmax(axis=0)])[0].max(axis=0)
        seen = np.maximum(samples.errors(network).max(axis=0), gaps)
        noise = rounding_noise(network, samples)
        if len(floors := valley_floors(network, samples, POLICY.valley_pool, self.rng)):
            # A relative error peaks there, too narrowly for the pools, and past their doubts.
            mean, doubts = doubt(floors := target.to_unit(target.nearest(target.from_unit(floors))))
            gaps = np.abs(samples.residuals_of(network, target.from_unit(floors), mean))
            with np.errstate(over="ignore"):
                there = np.minimum(margin * gaps + doubts / largest * claimed, _LARGEST)
            heights = np.vstack([heights, there])
        errors = np.maximum(heights.max(axis=0), margin * seen) + noise
        errors = self._within_range(errors, samples)
        if has_gaps := doubt.coverage is Coverage.PARTIAL:
            values = np.vstack([samples.values, doubt(doubt.pool)[0]])
            errors = np.maximum(errors, margins.UNSEEN_GAP * _span(values, samples))
        errors = np.maximum(
            errors, margins.margin_for(margins.SEARCH, target.dimension) * seen + noise
        )
        likely = np.minimum(np.maximum(likely, seen) + noise, errors)
        ceiling = self._ceiling(network, samples)
        return Estimate(errors, likely, objection=UNSEEN_PART * has_gaps, ceiling=ceiling)

    def _ceiling(self, network: Network, samples: Sampler) -> Array | None:
        """Return the (m,) range of the samples and the network, if that can stand for f's."""
        if samples.tolerance.floor is None or self.doubt.coverage is not Coverage.WHOLE:
            return None
        points = np.vstack([samples.points, samples.target.from_unit(self.doubt.pool)])
        ceiling: Array = np.ptp(np.vstack([samples.values, samples.outputs_of(network, points)]), 0)
        return ceiling

    def _within_range(self, errors: Array, samples: Sampler) -> Array:
        """Return (m,) errors, cut to the samples' range if that can stand for the range of f."""
        if self.doubt.coverage is not Coverage.WHOLE:
            return errors
        return np.minimum(errors, _span(samples.values, samples))


def _span(values: Array, samples: Sampler) -> Array:
    """Return the (m,) errors that a value anywhere in the range of these could have."""
    with np.errstate(over="ignore"):
        span: Array = np.minimum(np.ptp(values, axis=0) / samples.sizes.min(axis=0), _LARGEST)
    return span
