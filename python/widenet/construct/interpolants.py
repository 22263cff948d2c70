"""The one-dimensional ReLU network through given points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.arguments import FLOAT64, Array, finite_array, first_unfit
from ..core.extension import native
from ..core.network import Network
from ..core.structured import StructuredNetwork


def interpolate(x: ArrayLike, y: ArrayLike) -> Network:
    """Return the ReLU network that joins the points (x, y) with straight lines.

    It has one hidden layer, with a neuron for each of the pieces between distinct knots. It is
    level before the first knot, and carries on along its last piece after the last one.

    If the points lie on a function with |f''| <= M, and no piece is longer than h, the error
    between the knots is at most M h^2 / 8. With a Lipschitz constant L it is at most L h / 2.

    Args:
        x: (n,) knots, in any order and at any spacing. A knot may repeat if its value does.
        y: (n,) values, or (n, m) for m outputs.
    """
    knots, values = finite_array(x, "x"), finite_array(y, "y")
    if knots.shape[1:] not in ((), (1,)) or knots.ndim == 0 or knots.size == 0:
        raise ValueError(f"x must have shape (n,) with n >= 1, not {knots.shape}")
    n = len(knots)
    if values.ndim not in (1, 2) or len(values) != n or values.size == 0:
        raise ValueError(f"y has shape {values.shape}, but {n} knots need ({n},) or ({n}, m)")

    order = np.argsort(knots.ravel())
    knots, table = knots.ravel()[order], values.reshape(n, -1)[order]
    repeated = knots[1:] == knots[:-1]
    conflicts = np.flatnonzero(repeated & (table[1:] != table[:-1]).any(axis=1))
    if conflicts.size:
        first, second = sorted(order[conflicts[0] : conflicts[0] + 2])
        raise ValueError(
            f"the duplicate knot x = {knots[conflicts[0]]} has conflicting values: "
            f"y[{first}] is {values[first]} and y[{second}] is {values[second]}"
        )
    keep = np.append(True, ~repeated)
    form = Interpolant(knots[keep], table[keep]).astype(FLOAT64)
    return StructuredNetwork(form, scalar=values.ndim == 1)


@dataclass(frozen=True, eq=False)
class Interpolant:
    """Increasing (n,) knots, and their (n, m) values."""

    knots: Array
    values: Array
    activation = "relu"

    def sizes(self) -> tuple[int, list[int]]:
        return 1, [len(self.knots) - 1]

    def weight_count(self) -> int:
        return self.knots.size + self.values.size

    def _slope_changes(self) -> Array:
        rises = np.diff(self.values.astype(FLOAT64), axis=0)
        slopes = rises / np.diff(self.knots.astype(FLOAT64))[:, None]
        return np.diff(slopes, axis=0, prepend=0)

    def literal(self) -> list[tuple[Any, Any]]:
        starts = self.knots[:-1]
        return [(np.ones((len(starts), 1)), -starts), (self._slope_changes().T, self.values[0])]

    def evaluator(self) -> native.Network:
        return native.interpolant(self.knots[:, None], self.values)

    def subject(self) -> native.Subject:
        return native.hats_subject([self.knots], self.values, True)

    def astype(self, dtype: np.dtype[Any]) -> "Interpolant":
        form = Interpolant(
            finite_array(self.knots, "x", dtype).astype(dtype),
            finite_array(self.values, "y", dtype).astype(dtype),
        )
        with np.errstate(all="ignore"):
            span = np.ptp(form.knots)
            index = first_unfit(form._slope_changes(), dtype)
        if not np.isfinite(span):
            raise ValueError(f"the distance between the first and last knots overflows {dtype}")
        if index is not None:
            left, right = self.knots[index[0] : index[0] + 2]
            raise ValueError(
                f"the knots {left} and {right} are too close for {dtype} to hold the slope "
                "between them"
            )
        return form
