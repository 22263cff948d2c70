"""Calling the user's function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arguments import FLOAT64, Array, first_unfit, real_array, spell_point
from .chart import Chart
from .domain import Domain, corners, spans_decades
from .interior import Interior
from .signatures import Signature

# The share of the probes that may be spaced the other way, and the chance for each of their axes.
_OTHER_SPACING, _OTHER_AXES = 0.3, 0.7
# Wide enough for a grid's steepest neurons in float32, as a share of the fixed value.
_SLIVER = 2.0**-4


class NotFinite(ValueError):
    """The target returned NaN or an infinity."""


class Target:
    """A function on a domain, behind one calling convention: (n, d) in and (n, m) out.

    Attributes:
        chart: the coordinates that the unit cube stands for. A route may choose others.
        calls: the number of points at which the function has been evaluated.
        scalar: whether the function gives one number a point. Known after the first call.
        distribute: if set, it evaluates batches elsewhere, and gives (n,) or (n, m).
        error_modes: what the user has numpy do on floating-point errors, as from `np.geterr`.
    """

    def __init__(self, f: Callable[..., Any], domain: Domain, vectorized: bool) -> None:
        self._f, self._signature = f, Signature.of(f, len(domain), domain.names, "f")
        self.domain, self.chart = domain, Chart(domain, domain.log)
        self.low, self.high = corners(domain)
        self._interior = None if domain.where is None else Interior(domain)
        self.calls = 0
        self.distribute: Callable[[Array], Array] | None = None
        self.vectorized = vectorized
        self._value_shape: tuple[int, ...] | None = None
        self.error_modes = np.geterr()

    @property
    def scalar(self) -> bool:
        return self._value_shape == ()

    @property
    def dimension(self) -> int:
        """The number of inputs that are free, and so of axes of the unit cube."""
        return self.chart.dimension

    @property
    def example(self) -> Array:
        """The middle of the box, or a point of the region near it."""
        point: Array = self.nearest(self.from_unit(np.full((1, self.dimension), 0.5)))[0]
        return point

    def copy(self) -> "Target":
        """Return one for a worker. It has the box alone, since its points are inside already."""
        bounds = (
            dict(zip(names, self.domain, strict=True)) if (names := self.domain.names) else None
        )
        return Target(self._f, Domain(bounds or tuple(self.domain)), self.vectorized)

    def use_whole_box(self) -> None:
        """Make the unit cube stand for every axis, evenly, as a grid needs.

        A fixed axis gets a sliver of length, along which the target is constant.
        """
        box = ((a, b if a < b else a + _SLIVER * max(abs(a), 1)) for a, b in self.domain)
        self.chart = Chart(tuple(box))

    def from_unit(self, unit: Array) -> Array:
        """Map (n, k) points of the unit cube into the box, and its faces onto the faces."""
        return self.chart.from_unit(unit)

    def to_unit(self, points: Array) -> Array:
        return self.chart.to_unit(points)

    def probes(self, unit: Array, rng: np.random.Generator) -> Array:
        """Return `from_unit` for points that are meant to cover the domain.

        An axis that spans decades is covered both evenly and in logarithms. In a region, only
        some of the points outside are left, to be moved onto its boundary.
        """
        chart, points = self.chart, self.from_unit(unit)
        if len(axes := np.flatnonzero(spans_decades(self.domain))):
            other = Chart(chart.box, set(axes.tolist()) - set(chart.log_axes)).from_unit(unit)
            rows = rng.random((len(unit), 1)) < _OTHER_SPACING
            points = np.where(rows & (rng.random(points.shape) < _OTHER_AXES), other, points)
        return self._interior.refill(points, chart, rng) if self._interior else points

    def nearest(self, points: Array) -> Array:
        """Return the points, with any that are outside the domain moved onto its boundary."""
        points = np.clip(points, self.low, self.high)
        return self._interior.onto_boundary(points, self.chart) if self._interior else points

    def at(self, points: Array) -> tuple[Array, Array]:
        """Call the function at the `nearest` points, and return them and the (n, m) values."""
        points = self.nearest(points)
        return points, self._evaluate(points)

    def __call__(self, points: Array) -> Array:
        """Return the values alone."""
        return self.at(points)[1]

    def _evaluate(self, points: Array) -> Array:
        """Return finite float64 values at points of the domain."""
        if self.distribute is not None:
            values = self.distribute(points)
            self._check_value_shape(values.shape[1:], points[0])
        elif self.vectorized:
            values = self._call_batch(points)
        else:
            values = np.array([self._call_point(point) for point in points])
        self.calls += len(points)
        # The copy is for functions that return the same buffer every time.
        values = np.array(values, FLOAT64, order="C").reshape(len(points), -1)
        index = first_unfit(values)
        if index is not None:
            raise NotFinite(
                f"f returned {values[index]} at {spell_point(points[index[0]])}, "
                "but must be finite on the whole domain"
            )
        return values

    def apply(self, points: Any) -> Any:
        """Return what the function does, unchecked, for (n, d) points or one (d,) point."""
        return self._signature.apply(self._f, points)

    def _call_batch(self, points: Array) -> Array:
        n = len(points)
        try:
            result = self.apply(points)
        except (TypeError, ValueError, IndexError) as error:
            error.add_note(f"f was given {self._spell_batch(points)}. {_ONE_AT_A_TIME}")
            raise
        values = real_array(result, "the result of f")
        # A tuple of n arrays is one array for each output, however well its shape fits.
        if values.ndim not in (1, 2) or len(values) != n or _is_tuple_of_arrays(result):
            raise ValueError(
                f"f returned shape {values.shape} for {self._spell_batch(points)}, but must "
                f"return ({n},) or ({n}, m). Join several outputs with np.stack(..., axis=-1). "
                f"{_ONE_AT_A_TIME}"
            )
        self._check_value_shape(values.shape[1:], points[0])
        return values

    def _call_point(self, point: Array) -> Array:
        value = real_array(self.apply(point), "the result of f")
        self._check_value_shape(value.shape, point)
        return value.astype(FLOAT64)

    def _check_value_shape(self, shape: tuple[int, ...], point: Array) -> None:
        if self._value_shape is None and len(shape) <= 1 and shape != (0,):
            self._value_shape = shape
        if shape != self._value_shape:
            expected = "() or (m,)" if self._value_shape is None else self._value_shape
            raise ValueError(
                f"f returned a value of shape {shape} at {spell_point(point)}, "
                f"where {expected} was expected"
            )

    def _spell_batch(self, points: Array) -> str:
        n, d = points.shape
        if self._signature.by_coordinate:
            return f"{d} arrays of shape ({n},)" if d > 1 else f"points of shape ({n},)"
        return f"points of shape ({n}, {d})"


_ONE_AT_A_TIME = "If f takes one point at a time, pass vectorized=False."


def _is_tuple_of_arrays(result: Any) -> bool:
    return isinstance(result, tuple) and any(isinstance(item, np.ndarray) for item in result)
