"""The rows of a least-squares problem: derivatives beside values, and each output's weights."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from ..core.arguments import Array


@dataclass(frozen=True)
class GroupPolicy:
    # Outputs share a factorisation if their strictness is within this factor on every row.
    alike: float = 3
    # Each group costs as much as a whole fit, so the rest join the nearest of this many.
    most: int = 3


POLICY = GroupPolicy()


@dataclass(frozen=True)
class DerivativeRows:
    """Directional derivatives to fit, at the points of some value rows.

    Attributes:
        at: (k,) indices of value rows.
        tangents: (k, d) directions, in the points' coordinates.
        targets: (k, m) derivatives along them, in the units of the value rows' targets.
        importance: (k,) weights, on the scale of the value rows'.
        strictness: (k, m) factors of the residuals.
    """

    at: Array
    tangents: Array
    targets: Array
    importance: Array
    strictness: Array

    @classmethod
    def none(cls, points: Array, targets: Array) -> Self:
        return cls(np.empty(0, np.intp), points[:0], targets[:0], np.empty(0), targets[:0])

    @classmethod
    def along_axes(
        cls, jacobians: Array, importance: Array, strictness: Array | float, chosen: Array
    ) -> Self:
        """Return a row for each true entry of (n, d) `chosen`, from (n, m, d) Jacobians.

        `importance` broadcasts to (n, d), and `strictness` to (n, m, d).
        """
        at, axis = np.nonzero(chosen)
        return cls(
            at,
            np.eye(chosen.shape[1])[axis],
            jacobians[at, :, axis],
            np.broadcast_to(importance, chosen.shape)[at, axis],
            np.broadcast_to(strictness, jacobians.shape)[at, :, axis],
        )

    def within(self, basis: Array) -> Self:
        """Return these rows in the coordinates along an (r, d) orthonormal basis."""
        return replace(self, tangents=np.einsum("kd,rd->kr", self.tangents, basis))


def some_axes(points: int, axes: int, each: float) -> Array:
    """Return (points, axes) truth values with about `each` true in a row. The axes take turns.

    Rows cost the same whatever they hold, and with many inputs a few directions at each of many
    points say more than all of them at a few. A row's choice only grows with `each`.
    """
    # Multiples of the golden ratio are spread evenly, and repeat with no period of the points.
    starts = np.arange(points)[:, None] * (np.sqrt(5) - 1) / 2
    chosen: Array = (starts + np.arange(axes) / axes) % 1 < each / axes
    return chosen


class OutputGroup(NamedTuple):
    """Outputs that share a factorisation, and the (n, 1) factors of its rows."""

    outputs: Array | slice
    scales: Array


def group_outputs(shares: Array, strictness: Array) -> list[OutputGroup]:
    """Group outputs by their (n, m) strictness. A row has the strictest of its group's.

    This is farthest-first clustering, by the largest ratio on any row. `shares` is (n, 1).
    """
    logs = np.log(np.maximum(strictness, 1e-300))
    labels, distances = np.zeros(logs.shape[1], int), np.full(logs.shape[1], np.inf)
    for label in range(POLICY.most):
        if not distances.max() > np.log(POLICY.alike):
            break
        to_centre = np.abs(logs - logs[:, [distances.argmax()]]).max(axis=0, initial=0)
        labels[to_centre < distances] = label
        distances = np.minimum(distances, to_centre)
    groups: list[Array | slice] = [slice(None)]  # The usual case then copies nothing.
    if labels.any():
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return [OutputGroup(g, shares * strictness[:, g].max(axis=1, keepdims=True)) for g in groups]
