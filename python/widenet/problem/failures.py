"""Carrying on past the calls that fail."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array, Bounds, spell_point
from .calls import Calls, joined, keys_of
from .target import Target


@dataclass(frozen=True)
class FailurePolicy:
    # Stand-ins come from about this many of the latest good rows.
    pool: int = 20_000
    # Before a build, random points are tried in batches of these sizes until enough have worked.
    # That passes an f that works at a fifth of its points, and stops one that works at a fiftieth.
    trials: tuple[int, ...] = 4, 8, 16, 32
    enough: int = 3


POLICY = FailurePolicy()


def nearest_rows(pool: Calls, points: Array, target: Target) -> Calls:
    from scipy.spatial import KDTree

    tree = KDTree(target.to_unit(pool.points), balanced_tree=False, compact_nodes=False)
    return pool.rows(tree.query(target.to_unit(points))[1])


class Failures:
    """The points at which a target has failed, and good rows to stand in for them.

    Attributes:
        latest: the last error, unless all were looked up.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self.latest: BaseException | None = None
        self._failed: set[bytes] = set()
        self._low, self._high = target.high, target.low
        self._good: list[Calls] = []
        self._count = 0

    @property
    def box(self) -> Bounds:
        """The least box around them."""
        return tuple(zip(self._low.tolist(), self._high.tolist(), strict=True))

    @property
    def good_point(self) -> Array:
        point: Array = self._good[0].points[0]
        return point

    def are_known(self, points: Array) -> Array:
        """Return which of (n, d) points have failed already."""
        if not self._failed:
            return np.zeros(len(points), bool)
        return np.array([key in self._failed for key in keys_of(points)], bool)

    def note(self, points: Array) -> None:
        if len(points):
            self._failed.update(keys_of(points))
            self._target.failures = len(self._failed)
            self._low = np.minimum(self._low, points.min(axis=0))
            self._high = np.maximum(self._high, points.max(axis=0))

    def note_good(self, calls: Calls) -> None:
        self._good.append(calls.copy())
        self._count += len(calls.points)
        if self._count > 2 * POLICY.pool:  # Thinning keeps the earlier rows' spread.
            earlier = joined(self._good[:-1] or self._good)
            step = len(earlier.points) // POLICY.pool + 1
            self._good = [earlier.rows(slice(None, None, step)).copy(), self._good[-1]]
            self._count = sum(len(part.points) for part in self._good)

    def filled(self, points: Array, calls: Calls | None, is_good: Array) -> Calls:
        """Return a row for each point: its own from `calls`, or the nearest good one."""
        self._good = [joined(self._good)]
        stand_ins = nearest_rows(self._good[0], points[~is_good], self._target)
        if calls is None:
            return stand_ins
        order = np.concatenate([np.flatnonzero(is_good), np.flatnonzero(~is_good)])
        return joined([calls, stand_ins]).rows(np.argsort(order))

    def __str__(self) -> str:
        count = len(self._failed)
        if count == 1:
            return f"f failed at {spell_point(self._low)}, and nothing is claimed there"
        names = self._target.domain.names
        sides = [f"[{low:.6g}, {high:.6g}]" for low, high in self.box]
        if names:
            sides = [f"{name} in {side}" for name, side in zip(names, sides, strict=True)]
        box = (", " if names else " x ").join(sides)
        return (
            f"f failed at {count:,} points {'with' if names else 'within'} {box}, and nothing is "
            "claimed where it fails"
        )
