"""The coordinates in which a domain is sampled and fitted."""

from collections.abc import Iterable

import numpy as np

from ..core.arguments import Array, Bounds
from .domain import corners, from_unit, to_unit


class Chart:
    """A box's free axes, some of them in logarithms. Scaled, they make the unit cube of searches.

    Attributes:
        inputs: d, the number of axes.
        axes: the k that are not fixed.
        is_log: (k,) truth values.
        low, high: (k,), the box in these coordinates.
    """

    def __init__(self, box: Bounds, log: Iterable[int] = ()) -> None:
        self.box, self.inputs = tuple(box), len(box)
        self._lowest, self._highest = corners(box)
        self.axes = np.flatnonzero(self._lowest < self._highest)
        self.is_log = np.isin(self.axes, list(log))
        self.dimension, self.has_logs = len(self.axes), bool(self.is_log.any())
        self.is_plain = self.dimension == self.inputs and not self.has_logs
        self.low, self.high = self.coordinates(np.array([self._lowest, self._highest]))
        if (self.low == self.high).any():
            raise ValueError("a log axis is so short that its ends have the same logarithm")

    @property
    def log_axes(self) -> list[int]:
        axes: list[int] = self.axes[self.is_log].tolist()
        return axes

    def coordinates(self, points: Array) -> Array:
        """Map (..., d) points to (..., k)."""
        if self.is_plain:
            return points
        chosen = points[..., self.axes]
        return np.log(chosen, out=chosen, where=self.is_log)

    def rates(self, points: Array) -> Array:
        """Return the (..., k) derivatives of the free axes by their coordinates."""
        return np.where(self.is_log, points[..., self.axes], 1.0)

    def on_unit_cube(self, jacobians: Array, points: Array) -> Array:
        """Map (..., m, d) derivatives at (..., d) points to (..., m, k) on the unit cube."""
        lengths = self.rates(points) * (self.high - self.low)
        slopes: Array = jacobians[..., self.axes] * lengths[..., None, :]
        return slopes

    def points(self, coordinates: Array) -> Array:
        """Undo `coordinates`. The faces go onto the faces exactly."""
        if self.is_plain:
            return coordinates
        lowest, highest = self._lowest[self.axes], self._highest[self.axes]
        chosen = np.exp(coordinates, out=coordinates.copy(), where=self.is_log)
        chosen = np.where(coordinates <= self.low, lowest, np.clip(chosen, lowest, highest))
        points = np.tile(self._lowest, (*coordinates.shape[:-1], 1))
        points[..., self.axes] = np.where(coordinates >= self.high, highest, chosen)
        return points

    def from_unit(self, unit: Array) -> Array:
        """Map (..., k) points of the unit cube into the box."""
        return self.points(from_unit(unit, self.low, self.high))

    def to_unit(self, points: Array) -> Array:
        """Undo `from_unit`."""
        return to_unit(self.coordinates(points), self.low, self.high)
