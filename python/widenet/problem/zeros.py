"""Noticing that an output with a relative tolerance and no floor reaches zero."""

from collections.abc import Callable

import numpy as np

from ..core.arguments import Array, spell_point
from .target import Target
from .tolerance import Tolerance

# They place a crossing to a millionth of the domain.
_BISECTIONS = 20


class ReachesZero(ValueError):
    """A relative tolerance with no floor allows no error where its output is zero."""


class ZeroWatch:
    """It keeps a point of each sign for each such output. No network could follow a crossing."""

    def __init__(
        self, target: Target, tolerance: Tolerance, calls_left: Callable[[], float]
    ) -> None:
        self._target, self._tolerance, self._calls_left = target, tolerance, calls_left
        self._seen: dict[tuple[int, bool], Array] = {}
        self._apart: set[int] = set()

    def check(self, points: Array, values: Array) -> None:
        """Take in new samples. Raises ReachesZero, which says where the zero is."""
        least = self._tolerance.least_sizes(values.shape[1])
        for output in np.flatnonzero(least == 0).tolist():
            column, name = values[:, output], f"output {output}" if values.shape[1] > 1 else "f"
            if not column.all():
                raise _refusal(f"{name} is zero at {spell_point(points[(column == 0).argmax()])}")
            for is_positive in np.unique(column > 0).tolist():
                self._seen[output, is_positive] = points[((column > 0) == is_positive).argmax()]
            if (output, True) in self._seen and (output, False) in self._seen:
                if output not in self._apart and (place := self._crossing(output)):
                    raise _refusal(f"{name} crosses zero {place}")
                self._apart.add(output)

    def _crossing(self, output: int) -> str:
        """Say where the sign changes, unless that is across a gap in the region."""
        ends, where = (
            [self._seen[output, False], self._seen[output, True]],
            self._target.domain.where,
        )
        for _ in range(_BISECTIONS):
            middle = (ends[0] / 2 + ends[1] / 2)[None]
            if where is not None and not where(middle)[0]:
                return ""
            if self._calls_left() < 1:
                return f"between {spell_point(ends[0])} and {spell_point(ends[1])}"
            point, value = self._target.at(middle)
            if not np.array_equal(point, middle):  # f fails there.
                return ""
            ends[bool(value[0, output] > 0)] = middle[0]
        return f"near {spell_point(np.array([float(f'{x:.5g}') for x in ends[0]]))}"


def _refusal(fault: str) -> ReachesZero:
    return ReachesZero(
        f"{fault}, where a relative tolerance allows no error at all. Give it a floor, as in "
        "wn.relative(r, floor), or use an absolute tolerance."
    )
