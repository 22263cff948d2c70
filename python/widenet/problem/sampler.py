"""The values of a target that have been paid for."""

import math

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from .calls import Calls
from .target import Target
from .tolerance import Tolerance
from .zeros import ZeroWatch

# It stands for an error that overflows, and can still be squared.
HUGE_ERROR = 1e150


class Sampler:
    """The points at which a target has been called, within a budget of calls.

    Attributes:
        count: the number of points.
        stored: how many of the first were there before the route began. It should fit them.
        spent_before: the calls that those took.
        claimed: the samples that a claim is about: these, or a `JointSampler` over them.
        reserved: calls of the budget that are set aside for tracing.
        tolerance: it gives the units of every residual and error here, which are shares of the
            target's size for a relative one. By default they are absolute.
    """

    def __init__(
        self, target: Target, max_calls: float = math.inf, tolerance: Tolerance | None = None
    ) -> None:
        self.target, self.max_calls, self.tolerance = target, max_calls, tolerance or Tolerance()
        self.stored = self.reserved = self.spent_before = 0
        self._preloaded: Calls | None = None
        self._joint: Sampler | None = None
        self._zeros: ZeroWatch | None = ZeroWatch(target, self.tolerance, lambda: self.calls_left)
        self._clear()

    def _clear(self) -> None:
        self.count = 0
        self._points, self._values = _GrowingArray(), _GrowingArray()
        self._latest: tuple[Network | None, _GrowingArray] = None, _GrowingArray()

    @property
    def claimed(self) -> "Sampler":
        return self._joint or self

    @claimed.setter
    def claimed(self, joint: "Sampler") -> None:
        self._joint = joint

    @property
    def points(self) -> Array:
        """(n, d)."""
        return self._points.rows

    @property
    def unit_points(self) -> Array:
        """The points, in the unit cube."""
        return self.target.to_unit(self.points)

    @property
    def values(self) -> Array:
        """(n, m)."""
        return self._values.rows

    @property
    def sizes(self) -> Array:
        """(n, m), the units of the errors."""
        return self.tolerance.sizes(self.values)

    @property
    def calls_left(self) -> float:
        return max(self.max_calls - self.target.calls - self.reserved, 0)

    def add(self, points: Array) -> Array:
        """Call the target at the nearest points of the domain, and return the (k, m) values.

        Points past the budget are left out. A point that fails, if failures are skipped, gives
        a repeat of a good row near it: see `distinct`.
        """
        points = points[: int(min(len(points), self.calls_left))]
        if not len(points):
            return self.values[:0]
        calls = self.target.sample(points)
        self.record(*calls)
        return calls.values

    def probe(self, unit: Array, rng: np.random.Generator) -> None:
        """Add points of the unit cube that are meant to cover the domain."""
        if len(unit):
            self.add(self.target.probes(unit, rng))

    def distinct(self) -> Array:
        """Return the rows at which each point first appears."""
        rows: Array = np.sort(np.unique(self.points, axis=0, return_index=True)[1])
        return rows

    def preload(self, calls: Calls) -> None:
        """Begin with the rows of a store."""
        self._clear()
        self.claimed._clear()
        self._preloaded, self.stored, self.spent_before = (
            calls,
            len(calls.points),
            self.target.calls,
        )
        self.record(*calls)

    def withhold(self, share: float, rng: np.random.Generator) -> Calls:
        """Start again without a random share of the stored rows, and return those.

        The rows at the ends of each axis stay, since a fit could not be expected to find them.
        """
        stored = self._preloaded
        assert stored is not None
        is_held = rng.permutation(self.stored) < int(share * self.stored)
        is_held[stored.points.argmin(axis=0)] = is_held[stored.points.argmax(axis=0)] = False
        self.preload(stored.rows(~is_held))
        return stored.rows(is_held)

    def close(self, calls: Calls | None) -> None:
        """Allow no more calls, and take any last values."""
        self.max_calls, self._zeros, self._joint = 0, None, None
        if calls is not None:
            self.record(*calls)

    def record(self, points: Array, values: Array, jacobians: Array | None = None) -> None:
        """Keep values that are known already."""
        self._points.append(points)
        self._values.append(values)
        self.count += len(points)
        if self.tolerance.floor is not None and self._zeros:
            self._zeros.check(points, values)
        if self._joint:
            self._joint.follow()

    def follow(self) -> None:
        """Take in the new rows of the sampler that this one extends, if any."""

    def outputs_of(self, network: Network, points: Array) -> Array:
        """Return what the network gives for the (n, m) `values` at some points."""
        return network(points).reshape(len(points), network.n_outputs)

    def gradients_of(self, network: Network, points: Array, column: int) -> Array:
        """Return the (n, d) derivatives of one column of `outputs_of`."""
        return network.jacobian(points).reshape(len(points), network.n_outputs, -1)[:, column]

    def residuals(self, network: Network) -> Array:
        """Return the network's read-only (n, m) signed errors. Asking again costs only new rows."""
        if network is not self._latest[0]:
            self._latest = network, _GrowingArray()
        known = self._latest[1]
        if (first := len(known.rows)) < self.count:
            known.append(self.residuals_of(network, self.points[first:], self.values[first:]))
        return known.rows

    def errors(self, network: Network) -> Array:
        """Return the sizes of the network's (n, m) residuals."""
        return np.abs(self.residuals(network))

    def residuals_of(self, network: Network, points: Array, values: Array) -> Array:
        """Return the network's finite (n, m) signed errors, given the target's values."""
        residuals: Array = self.outputs_of(network, points) - values
        if self.tolerance.floor is not None:
            with np.errstate(over="ignore"):
                residuals = (residuals / self.tolerance.sizes(values)).clip(-HUGE_ERROR, HUGE_ERROR)
        np.nan_to_num(residuals, copy=False, nan=HUGE_ERROR, posinf=HUGE_ERROR, neginf=-HUGE_ERROR)
        return residuals


class _GrowingArray:
    """Rows in a buffer that doubles, so that many small batches take linear time."""

    def __init__(self) -> None:
        self._buffer = self.rows = np.empty((0, 0))

    def append(self, rows: Array) -> None:
        start, end = len(self.rows), len(self.rows) + len(rows)
        if end > len(self._buffer):
            self._buffer = np.empty((max(end, 2 * start), rows.shape[1]))
            self._buffer[:start] = self.rows.reshape(start, rows.shape[1])
        self._buffer[start:end] = rows
        self.rows = self._buffer[:end]
        self.rows.flags.writeable = False
