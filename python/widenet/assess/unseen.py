"""A claim that costs no calls: for a build that is cut short, or whose budget is all stored."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from ..problem.sampler import Sampler
from . import margins
from .estimates import Estimate
from .probes import suspects
from .search import rounding_noise


@dataclass(frozen=True)
class UnseenPolicy:
    # With fewer unseen points than this, they are no evidence.
    fewest: int = 8
    # Places at which to look for gaps, and for swings of the network. They cost no calls.
    candidates: int = 1000
    # At most about this many of the samples are looked at for that.
    most_samples: int = 20_000


POLICY = UnseenPolicy()


@dataclass(frozen=True)
class Unseen:
    """The `Estimator` that reads the errors at samples which the fit did not use.

    Attributes:
        first: the samples from this one on came after the network.
    """

    first: int

    def count(self, samples: Sampler) -> int:
        """Return how many there are, up to a limit, without repeats."""
        seen, unseen = _some(samples.points[: self.first]), _some(samples.points[self.first :])
        return len(np.unique(np.vstack([seen, unseen]), axis=0)) - len(np.unique(seen, axis=0))

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        target, found = samples.target, samples.errors(network).max(axis=0)
        count = self.count(samples)
        errors = margins.unseen_margin(count, target.dimension) * found
        unit = suspects(network, target, POLICY.candidates, np.random.default_rng(0))
        points = target.nearest(target.from_unit(unit))
        # Where no sample is near, f could take any of its values, whatever the network does.
        ends = samples.values.min(axis=0), samples.values.max(axis=0)
        swings = [
            np.abs(samples.residuals_of(network, points, np.tile(end, (len(points), 1)))).max(0)
            for end in ends
        ]
        if count < POLICY.fewest or self._leaves_gaps(samples, target.to_unit(points)):
            errors = np.maximum(errors, margins.UNSEEN_GAP * np.maximum(*swings))
        errors = errors + rounding_noise(network, samples)
        return Estimate(errors, errors)

    def _leaves_gaps(self, samples: Sampler, unit: Array) -> bool:
        """Return whether some place is far further from the samples than the unseen ones were."""
        from scipy.spatial import KDTree

        to_unit = samples.target.to_unit
        seen, unseen = (to_unit(_some(x)) for x in np.split(samples.points, [self.first]))
        tested = np.max(KDTree(seen).query(_some(unseen, POLICY.candidates))[0])
        furthest = np.max(KDTree(np.vstack([seen, unseen])).query(unit)[0])
        return bool(furthest > margins.GAP * tested)


def _some(rows: Array, most: int = POLICY.most_samples) -> Array:
    return rows[:: len(rows) // most + 1]
