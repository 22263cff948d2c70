"""Fitting stored samples in place of new ones."""

import numpy as np

from ...core.arguments import Array
from ...problem.sampler import Sampler
from .policy import ROWS


class StoredRows:
    """The samples from before a build. They may lie in clusters, or in one part of the domain."""

    def __init__(self, samples: Sampler) -> None:
        self._samples, self._is_free = samples, np.ones(samples.stored, bool)

    def first(self) -> Array:
        """Return the rows to fit from the start: all of them, unless they are many."""
        rows = np.arange(0, len(self._is_free), len(self._is_free) // ROWS.most_stored + 1)
        self._is_free[rows] = False
        return rows

    def standing_in(self, unit: Array, total: float, may_call: bool) -> tuple[Array, Array]:
        """Return new rows to fit for points of the unit cube, and the points that have none near.

        `total` is the number of spread rows with these, which sets how near that is.
        """
        if not len(self._is_free):
            return np.empty(0, np.intp), unit
        from scipy.spatial import KDTree

        stored = self._samples.target.to_unit(self._samples.points[: len(self._is_free)])
        distances, nearest = KDTree(stored).query(unit, eps=ROWS.stored_slack, p=np.inf)
        is_near = distances < (ROWS.stored_reach * total ** (-1 / unit.shape[1]) if may_call else 2)
        rows = np.unique(np.asarray(nearest)[is_near])
        rows = rows[self._is_free[rows]]
        self._is_free[rows] = False
        return rows, unit[~is_near]
