"""Calling a target with many inputs, whose points are too large to keep."""

from collections.abc import Callable

import numpy as np

from ..core.arguments import Array
from .domain import from_unit
from .sampler import Sampler

# The coordinates in one batch, 8 MB: f may loop over its columns, and makes temporaries.
BATCH_NUMBERS = 2**20
# A point is kept if it widens an output's range by this share.
_WIDER = 0.01


class CallsSpent(Exception):
    """The budget does not cover a batch."""


class HasFailures(Exception):
    """A call failed and was skipped, so that a value is not that of the point asked for."""


class Reader:
    """Calls a target a batch at a time. Only the points that widen its range join the samples.

    Points are in the unit cube, unless they are called inputs.
    """

    def __init__(self, samples: Sampler) -> None:
        self.samples, self.target = samples, samples.target
        self.dimension = self.target.dimension
        self.batch = max(BATCH_NUMBERS // len(self.target.domain), 1)

    def read(
        self,
        count: int,
        inputs_of: Callable[[slice], Array],
        result: Callable[[Array, Array], Array] = lambda inputs, values: values,
    ) -> Array:
        """Return the (count, m) values, or a `result` of them, at inputs made a slice at a time."""
        if count > self.samples.calls_left:
            raise CallsSpent
        results = []
        for start in range(0, count, self.batch):
            inputs, values = self.target.at(inputs_of(slice(start, min(start + self.batch, count))))
            if self.target.failures:
                raise HasFailures
            self._keep_extremes(inputs, values)
            results.append(result(inputs, values))
        return np.vstack(results) if results else self.samples.values[:0]

    def at(self, unit: Array) -> Array:
        """Return the (n, m) values at (n, d) points."""
        return self.read(len(unit), lambda rows: self.target.from_unit(unit[rows]))

    def keep(self, unit: Array) -> None:
        """Add (n, d) points to the samples."""
        self.samples.record(self.target.from_unit(unit), self.at(unit))

    def moved(self, base: Array, axes: Array, places: Array) -> Array:
        """Return the (n, m) values at a (d,) point, with (n, k) of its axes at other places."""
        return self.read(len(axes), self.mover(base, axes, places))

    def mover(self, base: Array, axes: Array, places: Array) -> Callable[[slice], Array]:
        """Return what makes the inputs for `moved`."""
        chart, origin = self.target.chart, self.target.from_unit(base[None])
        ends = self.target.low[chart.axes[axes]], self.target.high[chart.axes[axes]]
        entries = from_unit(places, chart.low[axes], chart.high[axes])
        np.exp(entries, out=entries, where=chart.is_log[axes])
        entries = np.select([places <= 0, places >= 1], ends, entries)

        def inputs_of(rows: slice) -> Array:
            inputs = origin.repeat(len(axes[rows]), axis=0)
            np.put_along_axis(inputs, chart.axes[axes[rows]], entries[rows], axis=1)
            return inputs

        return inputs_of

    def _keep_extremes(self, inputs: Array, values: Array) -> None:
        known = self.samples.values if self.samples.count else values[:1]
        low, high = known.min(axis=0), known.max(axis=0)
        room = _WIDER * high - _WIDER * low
        rows = np.union1d(
            values.argmin(axis=0)[values.min(axis=0) < low - room],
            values.argmax(axis=0)[values.max(axis=0) > high + room],
        )
        if len(rows := rows if self.samples.count else np.union1d(rows, [0])):
            self.samples.record(inputs[rows], values[rows])
