"""The networks that a route has so far, for `.best` if something stops it."""

from collections.abc import Callable
from dataclasses import dataclass

from ..assess.assess import Assessment, assess, updated
from ..assess.estimates import Estimator
from ..assess.unseen import POLICY as UNSEEN
from ..assess.unseen import Unseen
from ..core.network import Network
from ..problem.approximation import Approximation, revised
from ..problem.sampler import Sampler


@dataclass(frozen=True)
class InterimPolicy:
    # The latest offers that are compared. Each costs an evaluation at all the samples.
    compared: int = 4


POLICY = InterimPolicy()
_NOTE = "the build was stopped, so this error is estimated from the calls made until then"


class Interim:
    """A route offers networks as it goes, which costs nothing unless it is stopped.

    Args:
        review: sees the samples, each network, and whether it has been assessed. It may raise.
    """

    def __init__(
        self, samples: Sampler, review: Callable[[Sampler, Network, bool], None] = lambda *_: None
    ) -> None:
        self._samples, self._review = samples, review
        self._offers: list[tuple[Network, Unseen]] = []
        self._lazy: Callable[[], tuple[Network, Estimator] | None] | None = None
        self._assessed: Assessment | None = None

    def offer(self, network: Network) -> None:
        """Offer a network just fitted. The samples that follow will measure it."""
        if self._offers and self._offers[-1][1].first == self._samples.count:
            self._offers.pop()
        self._offers.append((network, Unseen(self._samples.count)))
        self._review(self._samples, network, False)

    def offer_lazily(self, make: Callable[[], tuple[Network, Estimator] | None]) -> None:
        """Say how to get a network and its own estimator, quickly, if the build is stopped.

        Neither may call the target: `calls_left` is zero by then. The samples may have grown.
        """
        self._lazy = make

    def offer_assessed(self, assessment: Assessment) -> None:
        """Offer a network whose search ran to its end."""
        if not assessment.estimate.is_partial:
            self._assessed = assessment
        self._review(self._samples, assessment.model.network, True)

    def best(self) -> Approximation | None:
        """Return the offer with the least claim, if any has the evidence for one."""
        samples = self._samples
        offers: list[tuple[Network, Estimator]] = []
        for network, unseen in reversed(self._offers):
            if len(offers) < POLICY.compared and unseen.count(samples) >= UNSEEN.fewest:
                offers.append((network, unseen))
        if self._lazy and (made := self._lazy()):
            offers.append(made)
        found = [assess(network, samples, samples.tolerance, how) for network, how in offers]
        best = min(found, key=lambda assessment: assessment.excess, default=None)
        if self._assessed is not None:
            assessed = updated(self._assessed, samples)
            if best is None or assessed.excess <= best.excess:
                return assessed.model
        return None if best is None else revised(best.model, note=_NOTE)
