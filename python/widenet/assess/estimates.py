"""Evidence about a network's error, short of a proof. A new kind of evidence is an `Estimator`."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ..core.arguments import Array, spell_point
from ..core.network import Network
from ..problem.sampler import Sampler


class Estimate(NamedTuple):
    """Each output's error in the samples' units, as two (m,) arrays.

    Attributes:
        errors: what may be claimed.
        likely: what it probably is, and no more than `errors`. If this is within the tolerance, a
            proof is worth trying.
        guarantee: "measured" or "conditional".
        is_partial: the search stopped once it was above its aims, so this can only reject.
        objection: why the evidence cannot show that a tolerance is met, however low `errors` are.
        ceiling: absolute errors that are not passed, however large a relative one is.
    """

    errors: Array
    likely: Array
    guarantee: str = "measured"
    is_partial: bool = False
    objection: str = ""
    ceiling: Array | None = None


class Estimator(Protocol):
    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        """Estimate the errors, and leave the worst points that were found among the samples.

        `aims` has the size of error that matters in each output.
        """


@dataclass(frozen=True)
class Theorem:
    """A bound that follows from a construction, given a premise that samples can only contradict.

    Attributes:
        errors: the bound, for all outputs or each.
        doubt: what is wrong if a sample contradicts it, such as "lipschitz=1 is too small".
        search: adds samples that might.
        guarantee: "measured", if the bound rests on measured parts.
    """

    errors: Array | float
    doubt: str
    search: Estimator | None = None
    guarantee: str = "conditional"

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        if self.search:
            self.search(network, samples, aims)
        bounds, found = np.full(network.n_outputs, self.errors), samples.errors(network)
        row, output = np.unravel_index((found - bounds).argmax(), found.shape)
        if found[row, output] > bounds[output]:
            raise ValueError(
                f"{self.doubt}: it allows an error of {bounds[output]:.6g}, but the error at "
                f"{spell_point(samples.points[row])} is {found[row, output]:.6g}"
            )
        return Estimate(bounds, bounds, self.guarantee)
