"""The part of a box where a condition holds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.arguments import FLOAT64, Array, Bounds, finite_array, real_array, spell_point
from ..core.extension import native
from ..core.state import Header, Newer, check_keys
from ..tracing.evaluation import OPERATIONS, OPERATIONS_WITH_VALUES, evaluate
from ..tracing.graph import Step, Untraceable
from .signatures import Signature

if TYPE_CHECKING:
    from ..tracing.formula import Formula

# Points outside that are saved in place of a function, to recognise it when it is given again.
_REMEMBERED = 64
# Points that fail the formula are looked at again this many at a time, since one is enough.
_RECHECKED = 256


class Condition:
    """A user's `where`. It may take arrays or one point at a time, whichever `f` does."""

    def __init__(self, where: Any, box: Bounds, trial: Array, names: Sequence[str] | None) -> None:
        """Find out which it takes, at some (n, d) points of the box."""
        self.domain, d = box, len(box)
        self.function, self._signature = where, Signature.of(where, d, names, "where")
        self.calls, self.example = 0, trial[0]
        self.error_modes = dict.fromkeys(np.geterr(), "ignore")  # As it is always called.
        # A function of one point could take a square batch for d coordinates.
        batch = trial[: d + 2]
        try:
            with np.errstate(all="ignore"):
                self.vectorized = np.shape(self.apply(batch)) == (len(batch),)
        except (TypeError, ValueError, IndexError):
            self.vectorized = False

    def apply(self, points: Any, through: Callable[[Any], Any] | None = None) -> Any:
        return self._signature.apply(through(self.function) if through else self.function, points)

    def __call__(self, points: Array) -> Array:
        """Return (n,) truth values."""
        try:
            with np.errstate(all="ignore"):
                found = self.apply(points) if self.vectorized else [*map(self.apply, points)]
        except Exception as error:
            error.add_note("It came from where, which must be defined on the whole box.")
            raise
        truths = real_array(found, "the result of where")
        if truths.shape != (len(points),):
            raise ValueError(
                f"where gave shape {truths.shape} for {len(points)} points, but must give one "
                "truth value for each. Join several conditions with & and |."
            )
        if (is_odd := (truths != 0) & (truths != 1)).any():
            row = int(is_odd.argmax())
            raise ValueError(
                f"where must give True or False, but gave {truths[row]} at "
                f"{spell_point(points[row])}. Write it as a comparison."
            )
        return truths.astype(bool)


@dataclass(frozen=True, eq=False)
class Region:
    """The `where` of a `Domain`. Called with (n, d) points, it gives (n,) truth values.

    Attributes:
        condition: the user's function, which is never saved.
        formula: its one output is 1 inside and 0 outside. None if the function is untraceable.
        outside: without a formula, some (k, d) points that the function excludes.
    """

    condition: Condition | None
    formula: Formula | None
    outside: Array

    @property
    def is_known(self) -> bool:
        """False after loading a region that had no formula."""
        return self.condition is not None or self.formula is not None

    def __call__(self, points: Array) -> Array:
        if not len(points):
            return np.zeros(0, bool)
        if self.condition is not None:
            return self.condition(points)
        if self.formula is None:
            raise ValueError(
                "this region's where is not a formula, so it was not saved. Give it again, with "
                "wn.load(path, where=...) or model.with_where(...)."
            )
        return _holds(self.formula, points)

    def first_outside(self, points: Array) -> int:
        """Return the first row that is outside by more than rounding, or -1. NaN is not outside.

        A formula goes before the function, whose variables may have changed since.
        """
        wide = points.astype(FLOAT64, copy=False)
        failed = np.flatnonzero(~self._admits(wide))
        for start in range(0, len(failed), _RECHECKED):
            rows = failed[start : start + _RECHECKED]
            rows = rows[~np.isnan(wide[rows]).any(axis=1)]
            if self.formula is not None and len(rows):
                rows = rows[self.formula.inclusion.at_points(wide[rows])[:, 0, 1].round() != 1]
            if points.dtype != FLOAT64:  # They may be points inside that have been rounded.
                for move in np.vstack([np.eye(wide.shape[1]), -np.eye(wide.shape[1])]):
                    rows = rows[~self._admits(wide[rows] + move * np.spacing(abs(points[rows])))]
            if len(rows):
                return int(rows[0])
        return -1

    def _admits(self, points: Array) -> Array:
        if self.formula is not None:
            return _holds(self.formula, points)
        truths, is_number = np.zeros(len(points), bool), ~np.isnan(points).any(axis=1)
        truths[is_number] = self(points[is_number])
        return truths

    def check_within(self, earlier: Region) -> None:
        """Raise ValueError if this takes in a point that a saved region is known to exclude."""
        if (is_new := self(earlier.outside)).any():
            raise ValueError(
                f"this where is true at {spell_point(earlier.outside[is_new.argmax()])}, which is "
                "outside the region that the model was built for"
            )


def _holds(formula: Formula, points: Array) -> Array:
    truths: Array = evaluate(formula.steps, len(formula.steps) - 1, points) == 1
    return truths


def region_of(where: Any, box: Bounds, trial: Array, names: Sequence[str] | None) -> Region:
    """Return a function's region. Any formula is checked at the (n, d) `trial` points."""
    from ..tracing.formula import trace

    condition = Condition(where, box, trial, names)
    truths = condition(trial)
    try:
        with np.errstate(all="ignore"):
            formula = trace(condition)
        # A region's formula is saved and used without its guards, so they must be proved now.
        is_plain = not formula.networks and not formula.open_guards(box)
        if is_plain and np.array_equal(_holds(formula, trial), truths):
            return Region(condition, formula, trial[:0])
    except Untraceable:
        pass
    # Those nearest to a point inside tell this region from a slightly larger one.
    outside, inside = trial[~truths], trial[truths][: 4 * _REMEMBERED]
    if len(outside) and len(inside):
        from scipy.spatial import KDTree

        sides = np.ptp(trial, axis=0) + 1e-300
        gaps, _ = KDTree(inside / sides).query(outside / sides)
        outside = np.vstack([outside[np.argsort(gaps)[: _REMEMBERED // 2]], outside])
    return Region(condition, None, outside[:_REMEMBERED])


def region_header(region: Region) -> Header:
    """Return a region as plain data."""
    if region.formula is None:
        return {"formula": None, "outside": region.outside.tolist()}
    return {"formula": [[name, list(operands), x] for name, operands, x in region.formula.steps]}


def region_from(header: Header, inputs: int) -> Region:
    """Undo `region_header`."""
    from ..tracing.formula import Formula

    check_keys(header, {"formula", "outside"})
    outside = finite_array(header.get("outside", []), "outside").reshape(-1, inputs)
    if header["formula"] is None:
        return Region(None, None, outside)
    steps = [Step(name, tuple(operands), float(x)) for name, operands, x in header["formula"]]
    for step in steps:
        if step.operation not in OPERATIONS and step.operation not in OPERATIONS_WITH_VALUES:
            raise Newer(f"its region has the operation {step.operation!r:.40}")
    inclusion = native.formula_inclusion(inputs, steps, [len(steps) - 1], [])
    return Region(None, Formula(steps, [], 1, inclusion), outside)
