"""Noticing that growth has stalled."""

import math

import numpy as np

from ...core.arguments import Array
from .policy import STALL


class StallWatch:
    """Counts the rounds and the work since the error last fell."""

    def __init__(self) -> None:
        self._largest = self._typical = math.inf
        self._work = self._work_then = 0.0
        self.idle_rounds = 0

    def note(self, errors: Array, work: float) -> None:
        largest, typical = float(errors.max()), float(np.sqrt(np.mean(np.square(errors))))
        gain = STALL.gain if work < STALL.long_work or largest < STALL.far else STALL.late_gain
        lower = (gain + STALL.typical_leniency) * self._typical
        if largest < gain * self._largest or STALL.typical_share * largest < typical < lower:
            self._largest, self._typical = min(largest, self._largest), min(typical, self._typical)
            self.restart(work)
        self._work = work
        self.idle_rounds += 1

    def restart(self, work: float) -> None:
        self._work_then, self.idle_rounds = work, 0

    def has_stalled(self, patience: float) -> bool:
        spent = self._work - self._work_then
        return self.idle_rounds > STALL.most_idle or (
            self.idle_rounds > STALL.fewest_idle and spent > patience
        )
