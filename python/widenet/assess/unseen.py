"""A claim that costs no calls: for a build that is cut short, or whose budget is all stored."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.layers import Dense
from ..core.network import Network
from ..problem.sampler import Sampler
from ..problem.target import Target
from . import margins
from .coverage import UNSEEN_PART
from .estimates import Estimate
from .probes import bending_layer, on_unit_cube, suspects
from .search import rounding_noise


@dataclass(frozen=True)
class UnseenPolicy:
    # With fewer unseen points than this, they are no evidence.
    fewest: int = 8
    # Places at which to look for gaps, and for swings of the network. They cost no calls.
    candidates: int = 1000
    # At most about this many of the samples are looked at for that.
    most_samples: int = 20_000
    # Leverage is computed from at most about this many rows and features, with this ridge for each
    # row, and this step for the slope of an activation.
    most_rows: int = 3000
    most_features: int = 800
    ridge: float = 1e-10
    step: float = 0.01


POLICY = UnseenPolicy()


@dataclass(frozen=True)
class Unseen:
    """The `Estimator` that reads the errors at samples which the fit did not use.

    Attributes:
        first: the samples from this one on came after the network.
        margin: a further one.
    """

    first: int
    margin: float = 1

    def count(self, samples: Sampler) -> int:
        """Return how many there are, up to a limit, without repeats."""
        seen, unseen = _some(samples.points[: self.first]), _some(samples.points[self.first :])
        return len(np.unique(np.vstack([seen, unseen]), axis=0)) - len(np.unique(seen, axis=0))

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        target, count = samples.target, self.count(samples)
        margin = self.margin * margins.unseen_margin(count, target.dimension)
        errors = margin * samples.errors(network).max(axis=0)
        unit = suspects(network, target, POLICY.candidates, np.random.default_rng(0))
        points = target.nearest(target.from_unit(unit))
        # Where the samples say nothing, f could take any of its values, whatever the network does.
        swings = [
            np.abs(samples.residuals_of(network, points, np.tile(end, (len(points), 1)))).max(0)
            for end in (samples.values.min(axis=0), samples.values.max(axis=0))
        ]
        most = np.maximum(errors, margins.UNSEEN_GAP * np.maximum(*swings))
        seen, unseen = (_some(x) for x in np.split(samples.points, [self.first]))
        places = [target.to_unit(x) for x in (seen, _some(unseen, POLICY.candidates), points)]
        has_gaps = count >= POLICY.fewest and _leaves_gaps(*places)
        if count >= POLICY.fewest and not has_gaps:
            growth = _extrapolation(network, target, *places) ** margins.EXTRAPOLATION
            most = np.minimum(most, errors * growth)
        errors = most + rounding_noise(network, samples)
        return Estimate(errors, errors, objection=UNSEEN_PART * has_gaps)


def _leaves_gaps(seen: Array, unseen: Array, candidates: Array) -> bool:
    """Return whether some place is far further from the samples than the unseen ones were."""
    from scipy.spatial import KDTree

    tested = np.max(KDTree(seen).query(unseen)[0])
    furthest = np.max(KDTree(np.vstack([seen, unseen])).query(candidates)[0])
    return bool(furthest > margins.GAP * tested)


def _extrapolation(
    network: Network, target: Target, seen: Array, unseen: Array, candidates: Array
) -> float:
    """Return how much less the fit is determined at any candidate than at any unseen point.

    A least-squares prediction with leverage h errs in proportion to sqrt(1 + h). Here that is for
    the network made linear in its weights.
    """
    weight, bias = on_unit_cube(network, target)
    some = slice(None, None, len(bias) * (target.dimension + 2) // POLICY.most_features + 1)
    activation = bending_layer(network).activation
    activation = activation if isinstance(activation, str) else activation[some]

    def features(unit: Array) -> Array:
        affine = np.column_stack([np.ones(len(unit)), 2 * unit - 1])
        if not len(bias):
            return affine
        below, above = (
            Network([Dense(weight[some], bias[some] + step, activation)])(unit)
            for step in (-POLICY.step, POLICY.step)
        )
        slopes = (above - below).reshape(len(unit), -1, 1) / (2 * POLICY.step)
        levels = (above / 2 + below / 2).reshape(len(unit), -1)
        return np.hstack([affine, levels, (slopes * affine[:, None]).reshape(len(unit), -1)])

    rows = features(_some(seen, POLICY.most_rows))
    squares, axes = np.linalg.eigh(rows.T @ rows)
    whitening = axes / np.sqrt(np.maximum(squares, 0) + POLICY.ridge * len(rows))
    tested, worst = (np.square(features(x) @ whitening).sum(1).max() for x in (unseen, candidates))
    return math.sqrt(max((1 + worst) / (1 + tested), 1))


def _some(rows: Array, most: int = POLICY.most_samples) -> Array:
    return rows[:: len(rows) // most + 1]
