"""Following a contender's errors: whether it has stalled, and how much work it still needs."""

import math

import numpy as np

from ...core.arguments import Array
from .policy import RACE, STALL


class StallWatch:
    """Counts the rounds and the work since the error last fell.

    Attributes:
        level: the least so far of a blend of the largest and the typical error, which is steadier
            than the first and sees more than the second.
    """

    def __init__(self) -> None:
        self._largest = self._typical = self.level = math.inf
        self._work = self._work_then = 0.0
        self._history: list[tuple[float, float, float]] = []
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
        self.level = min(self.level, math.sqrt(largest) * math.sqrt(typical) + 1e-300)
        self._history.append((work, self.level, largest))

    def restart(self, work: float) -> None:
        self._work_then, self.idle_rounds = work, 0

    def has_stalled(self, patience: float, most_idle: int) -> bool:
        spent = self._work - self._work_then
        return self.idle_rounds > most_idle or (
            self.idle_rounds > STALL.fewest_idle and spent > patience
        )

    @property
    def error(self) -> float:
        """The least of the last few largest errors."""
        return min((largest for *_, largest in self._history[-RACE.recent :]), default=math.inf)

    def forecast(self, goal: float) -> float:
        """Return the work until the goal, if the error goes on falling as a power of the work."""
        if len(self._history) < RACE.fewest_rounds:
            return 0
        early = [entry for entry in self._history if entry[0] <= self._work / RACE.window]
        work, level, _ = early[-1] if early else self._history[0]
        slope = math.log(level / self.level) / max(math.log(self._work / work), 1e-3)
        slope = min(RACE.least_slope + RACE.slope_share * slope, RACE.most_slope)
        distance = max(self.error / goal, RACE.least_distance)
        idle = self._work - self._work_then
        return idle + self._work * math.expm1(min(math.log(distance) / slope, 100))
