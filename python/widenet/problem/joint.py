"""Derivatives as further outputs, so that every search and estimate measures them unchanged."""

from collections.abc import Callable

import numpy as np

from ..core.arguments import Array, spell_point
from ..core.network import Network
from .calls import Calls
from .failures import nearest_rows
from .jacobian_claim import JointTolerance
from .sampler import Sampler

# A share of an axis that is long enough for float32. Second derivatives only steer a search.
_STEP = 1e-3


class JointSampler(Sampler):
    """A row for each of another sampler's: its m values, and then the derivatives to be claimed.

    Args:
        jacobians_at: gives (k, m, d) derivatives at some of the other's rows.
        skip: takes points at which they are not finite. Without it, those raise ValueError.
    """

    tolerance: JointTolerance

    def __init__(
        self,
        base: Sampler,
        tolerance: JointTolerance,
        jacobians_at: Callable[[Array], Array],
        skip: Callable[[Array], None] | None,
    ) -> None:
        super().__init__(base.target, base.max_calls, tolerance)
        self._base, self._jacobians_at, self._skip = base, jacobians_at, skip
        self._zeros = None
        self._is_claimed = tolerance.is_claimed
        self.follow()

    @property
    def calls_left(self) -> float:
        return self._base.calls_left

    def add(self, points: Array) -> Array:
        first = self.count
        self._base.add(points)
        return self.values[first:]

    def probe(self, unit: Array, rng: np.random.Generator) -> None:
        self._base.probe(unit, rng)

    def outputs_of(self, network: Network, points: Array) -> Array:
        jacobians = network.jacobian(points).reshape(len(points), *self._is_claimed.shape)
        return np.hstack([super().outputs_of(network, points), jacobians[:, self._is_claimed]])

    def gradients_of(self, network: Network, points: Array, column: int) -> Array:
        if column < len(self._is_claimed):
            return super().gradients_of(network, points, column)
        output, axis = np.argwhere(self._is_claimed)[column - len(self._is_claimed)]
        # The Hessian is symmetric, so one difference along that axis gives its whole row.
        low, high = self.target.domain[axis]
        steps = _STEP * np.minimum(high - low, points[:, [axis]] if low > 0 else np.inf)
        moved = points + steps * np.eye(points.shape[1])[axis]
        here, there = (self._base.gradients_of(network, x, output) for x in (points, moved))
        gradients: Array = (there - here) / steps
        return gradients

    def follow(self) -> None:
        self.stored, self.spent_before = self._base.stored, self._base.spent_before
        rows = np.arange(self.count, self._base.count)
        derivatives = self._jacobians_at(rows)[:, self._is_claimed]
        new = Calls(self._base.points[rows], np.hstack([self._base.values[rows], derivatives]))
        if (is_bad := ~np.isfinite(new.values).all(axis=1)).any():
            good = new.rows(~is_bad)
            if not len(good.points) and self.count:
                good = Calls(self.points, self.values)
            if self._skip is None or not len(good.points):
                raise self._not_finite(new)
            self._skip(new.points[is_bad])
            stand_ins = nearest_rows(good, new.points[is_bad], self.target)
            new.points[is_bad], new.values[is_bad] = stand_ins[:2]
        self.record(*new)
        self._check_zeros(new)

    def _spell(self, column: int) -> str:
        return self.tolerance.spell_column(column, self.target.domain.names)

    def _not_finite(self, new: Calls) -> ValueError:
        row, column = np.argwhere(~np.isfinite(new.values))[0]
        return ValueError(
            f"{self._spell(column)} is {new.values[row, column]} at "
            f"{spell_point(new.points[row])}, but jacobian_tol needs it to be finite on the whole "
            "domain"
        )

    def _check_zeros(self, new: Calls) -> None:
        """Raise ValueError if a derivative with a relative tolerance and no floor reaches zero."""
        if (least := self.tolerance.least_sizes(new.values.shape[1])) is None:
            return
        is_across = (np.sign(new.values) * np.sign(self.values[0]) <= 0) & (least == 0)
        is_across[:, : len(self._is_claimed)] = False
        for row, column in np.argwhere(is_across)[:1]:
            fault = f"is zero at {spell_point(new.points[row])}"
            if new.values[row, column]:
                ends = spell_point(self.points[0]), spell_point(new.points[row])
                fault = f"changes sign between {' and '.join(ends)}"
            raise ValueError(
                f"{self._spell(column)} {fault}, and at zero a relative tolerance allows no error "
                "at all. Give it a floor, as in wn.relative(r, floor), or use an absolute one."
            )
