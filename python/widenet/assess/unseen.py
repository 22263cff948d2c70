"""A claim that costs no calls, for a build that is cut short."""

from dataclasses import dataclass

from ..core.arguments import Array
from ..core.network import Network
from ..problem.sampler import Sampler
from . import margins
from .estimates import Estimate
from .search import rounding_noise


@dataclass(frozen=True)
class Unseen:
    """The `Estimator` that reads the errors at samples which a fit did not use.

    Attributes:
        first: the samples from this one on came after the network.
    """

    first: int

    def count(self, samples: Sampler) -> int:
        """Return how many of them were spread over the domain, and so count as evidence."""
        return int((samples.distinct(spread_only=True) >= self.first).sum())

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        found = samples.errors(network).max(axis=0)
        margin = margins.unseen_margin(self.count(samples), samples.target.dimension)
        return Estimate(margin * found + rounding_noise(network, samples), found)
