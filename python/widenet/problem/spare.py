"""The calls of a budget that are kept from the route, for those that it cannot plan.

Which points are called twice depends on where time cuts a batch. Paying for them from a fixed
share leaves the route the same budget in every run, so that it can be replayed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class SparePolicy:
    # Where failures are skipped, this share pays for halving batches and for telling an outage.
    skipping_share: float = 0.02
    # With a budget up to this, calls are too dear to risk twice, and f gets one point at a time.
    small_budget: int = 1000
    # Added rows get one call, and this share more up to a limit, to check any that fit badly.
    checking_share: float = 0.002
    most_checks: int = 10


POLICY = SparePolicy()


@dataclass
class Spare:
    """Calls that are set aside.

    Attributes:
        failures: the calls that failures have cost, in this run and those that it resumes.
        checks: the calls at rows that could not be fitted.
        on_failures: is told the new count.
    """

    max_calls: float = math.inf
    total: float = math.inf
    failures: int = 0
    checks: int = 0
    on_failures: Callable[[int], object] = str
    _times: int = 0

    @staticmethod
    def wanted(max_calls: float, skips: bool, has_added: bool) -> int:
        """Return how many calls of a finite budget to set aside."""
        checks = min(1 + int(POLICY.checking_share * max_calls), POLICY.most_checks)
        return skips * int(POLICY.skipping_share * max_calls) + has_added * checks

    @property
    def left(self) -> float:
        return self.total - self.failures - self.checks

    def spend_on_failure(self, count: int) -> None:
        self.failures, self._times = self.failures + count, self._times + 1
        self.on_failures(self.failures)

    def largest_piece(self, at_risk: int) -> float:
        """Return the most points to risk in one call, while `at_risk` others are out.

        Halving a piece costs twice its size. Pieces shrink as failures mount, so that the calls
        last however common those are. One point is never called twice, and so is no risk.
        """
        if self.max_calls <= POLICY.small_budget:
            return 1
        return max((self.left - at_risk) / (2 + self._times), 1)
