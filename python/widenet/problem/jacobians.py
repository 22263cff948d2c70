"""Calling the user's `jacobian`, at points where f has a value, and keeping what it gives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arguments import FLOAT64, Array, real_array, spell_point
from .batches import Batch, Pace
from .calls import Calls, keys_of
from .domain import Domain
from .ledger import Ledger
from .store import DERIVED, Block
from .target import Target, is_tuple_of_arrays


class JacobianTarget(Target):
    """The user's `jacobian`. Its values are flat, and need not be finite.

    Attributes:
        of: f's target. A worker's copy has none, so shapes are checked when values come home.
    """

    role, must_be_finite = "jacobian", False

    def __init__(self, g: Callable[..., Any], domain: Domain, vectorized: bool) -> None:
        # Its points are inside already, and so it needs no region.
        box = dict(zip(domain.names, domain, strict=True)) if domain.names else tuple(domain)
        super().__init__(g, Domain(box), vectorized)
        self.of: Target | None = None

    def _checked(self, result: Any, given: Array) -> Array:
        values = np.array(real_array(result, "the result of jacobian"), FLOAT64, order="C")
        shape = values.shape
        if self.vectorized:
            # A tuple of arrays is one for each input or output, however well its shape fits.
            if shape[:1] != (len(given),) or is_tuple_of_arrays(result):
                raise ValueError(
                    f"jacobian returned shape {shape} for {self._spell_batch(given)}, but its "
                    "first axis must run over the points, as in (n, d) or (n, m, d). Join the "
                    "derivatives by each input with np.stack(..., axis=-1). If f and jacobian take "
                    "one point at a time, pass vectorized=False."
                )
            shape = shape[1:]
        self.check_value_shape(shape, given[0] if self.vectorized else given)
        return values

    def check_value_shape(self, shape: tuple[int, ...], point: Array) -> None:
        """Accept one point's shape in `net.jacobian`, with any axes of length 1 put in or out."""
        self.value_shape = shape
        if self.of is None:
            return
        wanted = *(self.of.value_shape or ()), len(self.domain)
        sizes, needed = ([n for n in each if n != 1] for each in (shape, wanted))
        if sizes != needed:
            advice = "Outputs come before inputs." if sizes == needed[::-1] else ""
            if self.dimension < len(self.domain) and shape[-1:] == (self.dimension,):
                advice = "A fixed input needs an entry too, which is ignored."
            raise ValueError(
                f"jacobian returned shape {shape} for the point {spell_point(point)}, but must "
                f"return {wanted} for each point, like net.jacobian. {advice}".rstrip()
            )


class JacobianLedger:
    """A build's derivatives: looked up if they are stored, and otherwise from `target.jacobian`."""

    def __init__(self, target: Target, ledger: Ledger, skips: bool) -> None:
        self._target, self._ledger, self.skips = target, ledger, skips
        self._pace = Pace(target.vectorized, ledger.journal.store is not None)
        self._known = ledger.journal.jacobians()
        self._asked: set[bytes] = set()
        # New blocks wait here until they are checked, since wrong ones must not reach a store.
        self._held: list[Block] | None = []

    @property
    def has_stored(self) -> bool:
        return bool(self._known)

    def stored(self, points: Array, outputs: int) -> Array:
        """Return the (n, m, d) derivatives that are known, with NaN for the rest."""
        unknown = np.full((outputs, points.shape[1]), np.nan)
        if not self._known:
            return np.tile(unknown, (len(points), 1, 1))
        found = [self._known.get(key, unknown) for key in keys_of(points)]
        return np.array(found).reshape(-1, *unknown.shape)

    def __call__(self, points: Array, values: Array) -> Array:
        """Return (n, m, d) derivatives, with NaN where unknown. No point is called twice."""
        if self._target.jacobian:
            keys, axes = keys_of(points), self._target.chart.axes
            rows = {key: row for row, key in enumerate(keys) if key not in self._asked}
            new = np.array(list(rows.values()), np.intp)
            new = new[
                np.isnan(self.stored(points[new], values.shape[1])[..., axes]).any(axis=(1, 2))
            ]
            if len(new):
                found = self.call(points[new], values[new])
                self._known.update(zip(keys_of(points[new]), found, strict=True))
            self._asked.update(rows)
        return self.stored(points, values.shape[1])

    def call(self, points: Array, values: Array, keeps: bool = True) -> Array:
        """Call the user's function. Where it fails and failures are skipped, the result is NaN."""
        target = self._target.jacobian
        assert isinstance(target, JacobianTarget)
        target.of, target.workers = self._target, self._target.workers
        jacobians = np.full((*values.shape, points.shape[1]), np.nan)

        def keep(rows: Array, calls: Calls, seconds: float) -> None:
            jacobians[rows] = calls.values.reshape(len(rows), *jacobians.shape[1:])
            finite = np.where(np.isinf(jacobians[rows]), np.nan, jacobians[rows])
            block = Block(DERIVED, Calls(points[rows], values[rows], finite))
            if keeps and self._held is None:
                self._ledger.keep(block, seconds)
            elif keeps and self._held is not None:
                self._held.append(block)

        batch = Batch(target, points, self._pace, keep, (lambda *_: None) if self.skips else None)
        self._ledger.run(batch)
        if batch.error is not None:
            self._ledger.raised = batch.error
            raise batch.error
        return jacobians

    def release(self) -> None:
        """Keep the blocks that were held, and all later ones."""
        held, self._held = self._held or [], None
        for block in held:
            self._ledger.keep(block, self._pace.longest)

    def note_failures(self, points: Array) -> None:
        self._ledger.failures.note(points)
