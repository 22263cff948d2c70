"""New samples for the networks that grow: rows to fit, and probes to test on."""

from collections.abc import Callable

import numpy as np

from ...assess.measurement import CallBudget
from ...assess.probes import far_along, suspects
from ...assess.valleys import probe_valleys
from ...core.arguments import Array
from ...core.network import Network
from ..request import Request
from .policy import ROWS
from .stored import StoredRows


class SampleSupply:
    """Calls the target, within the share of the budget that fitting has."""

    def __init__(self, request: Request, budget: CallBudget) -> None:
        from scipy.stats import qmc

        self._request, self._samples, self._rng = request, request.samples, request.rng
        self.budget, self.stored = budget, StoredRows(request.samples)
        d = request.samples.target.dimension
        self._sobol, self._spare = qmc.Sobol(d, seed=self._rng), np.empty((0, d))
        # The samples that are spread over the domain, unlike those of a climb.
        self._scattered = [np.arange(self._samples.stored)]

    def spread(self, count: int, basis: Array | None) -> Array:
        """Return points of the unit cube, spread evenly but denser towards the faces."""
        while len(self._spare) < count:  # Sobol points are balanced in powers of two.
            self._spare = np.vstack(
                [self._spare, self._sobol.random(self._sobol.num_generated or ROWS.first)]
            )
        unit, self._spare = self._spare[:count], self._spare[count:]
        unit = 0.5 - 0.5 * np.cos(np.pi * unit)  # Fits are worst at the edges: Chebyshev's density.
        if basis is not None:
            unit[::2] = far_along(basis, unit[::2], self._rng)
        return unit

    def call(self, unit: Array) -> Array:
        """Return the rows of new samples at points of the unit cube."""
        before = self._samples.count
        self._samples.probe(unit[: int(min(len(unit), self.budget.spare))], self._rng)
        self._scattered.append(np.arange(before, self._samples.count))
        return self._scattered[-1]

    def paid_for(self, count: int, fitted: Array) -> Array:
        """Return up to `count` scattered samples that are not among some rows, at random."""
        unused = np.setdiff1d(np.concatenate(self._scattered), fitted)
        return self._rng.permutation(unused)[:count]

    def probe(
        self, network: Network, count: float, doubt: Callable[[Array], Array] | None = None
    ) -> None:
        """Add samples where a network tends to be worst, and where any `doubt` is greatest."""
        if count < 1:
            return
        probe_valleys(network, self._samples.claimed, ROWS.in_valleys * count, self._rng)
        doubted = int(ROWS.doubted * count) if doubt else 0
        self.call(suspects(network, self._samples.target, int(count) - doubted, self._rng))
        if doubt and doubted:
            unit = suspects(network, self._samples.target, ROWS.doubt_pool, self._rng)
            self._samples.probe(unit[np.argsort(-doubt(unit), kind="stable")[:doubted]], self._rng)
