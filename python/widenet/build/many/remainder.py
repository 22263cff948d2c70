"""Climbing what a sum of groups leaves out of a target, however faint that is.

A peak far out along a dense direction leaves traces at random points that are far below the
tolerance, and so below the network's own errors. But f less its exact anchored expansion has only
rounding to hide them. The points lie on a lattice, so that the expansion's values are used again.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ...assess.sweeps import POLICY as SWEEPS
from ...core.arguments import Array
from .plans import ANCHOR
from .survey import Survey


@dataclass(frozen=True)
class RemainderPolicy:
    # The lattice's places on each axis. The first two are its ends.
    levels: tuple[float, ...] = 0, 1, 0.2, 0.4, ANCHOR, 0.8
    # Random corners, which are the furthest along any direction. They take at most a share of the
    # calls, and of so many coordinates.
    probes: int = 4000
    probe_share: float = 0.1
    probe_numbers: int = 10**6
    # A climb goes on while each sweep multiplies the remainder by this much.
    gain: float = 1.5
    most_sweeps: int = 6


POLICY = RemainderPolicy()
_LEVELS = np.array(POLICY.levels, float)


class _Table:
    """The part of the expansion from (P, k) subsets of axes. Values are read when first needed."""

    def __init__(self, survey: Survey, axes: Array, signs: Array, at_anchor: Array) -> None:
        self._reader, self._axes, self._signs, self._base = survey.reader, axes, signs, at_anchor
        self._shape = len(axes), *[len(_LEVELS)] * axes.shape[1]
        # A last key, which is above all the others, keeps each search within the table.
        self._keys, self._changes = np.array([np.iinfo(np.int64).max]), 0 * at_anchor

    def __call__(self, nodes: Array) -> Array:
        """Map (n, d) indices of levels to (n, m)."""
        digits = np.arange(len(self._axes))[:, None], *(nodes.T[axes] for axes in self._axes.T)
        keys = np.ravel_multi_index(digits, self._shape)
        if len(new := np.unique(keys[self._keys[rows := self._keys.searchsorted(keys)] != keys])):
            subsets, *levels = np.unravel_index(new, self._shape)
            anchor, places = np.full(nodes.shape[1], ANCHOR), _LEVELS[np.column_stack(levels)]
            changes = self._reader.moved(anchor, self._axes[subsets], places) - self._base
            self._keys, order = np.unique(np.append(self._keys, new), return_index=True)
            self._changes = np.vstack([self._changes, changes])[order]
            rows = self._keys.searchsorted(keys)
        total: Array = np.einsum("p,pnm->nm", self._signs, self._changes[rows])
        return total


class Remainder:
    """f less the sum of its values on some subsets of axes, each with a multiple."""

    def __init__(self, survey: Survey, signs: Counter[frozenset[int]]) -> None:
        self._survey, self._reader = survey, survey.reader
        self._at_anchor = survey.reader.at(np.full((1, survey.dimension), ANCHOR))
        self._tables = []
        for k in sorted({len(subset) for subset, sign in signs.items() if sign}):
            some = {subset: sign for subset, sign in signs.items() if sign and len(subset) == k}
            axes, multiples = np.array(list(map(sorted, some))), np.array([*some.values()], float)
            self._tables.append(_Table(survey, axes, multiples, self._at_anchor))

    def _at(self, nodes: Array) -> Array:
        batch, found = max(self._reader.batch // self._at_anchor.size, 1), []
        for some in np.split(nodes, range(batch, len(nodes), batch)):
            changes = self._reader.at(_LEVELS[some]) - self._at_anchor
            found.append(changes - sum(table(some) for table in self._tables))
        return np.vstack(found)

    def keep_peaks(self) -> None:
        """Add the points where it is largest to the samples, unless it is only rounding."""
        survey, d = self._survey, self._survey.dimension
        spare = POLICY.probe_share * self._reader.samples.calls_left
        count = int(max(min(POLICY.probes, POLICY.probe_numbers / d, spare), 1))
        corners = survey.rng.integers(2, size=(count, d), dtype=np.int8)
        found = self._at(corners)
        # The rounding of f at the anchor is in every subset's value, and so shifts them all.
        traces = np.abs(found - np.median(found, axis=0))
        strengths = traces.max(axis=0) / survey.noise
        for output in np.argsort(-strengths, kind="stable")[: SWEEPS.outputs].tolist():
            if strengths[output] > 1:
                start = corners[traces[:, output].argmax()]
                self._reader.keep(_LEVELS[self._climb(start, output)][None])

    def _climb(self, here: Array, output: int) -> Array:
        """Try each axis at each level, and then the best moves together, both up and down.

        Far from a peak, the remainder is only the negative of the peak's trace in the expansion.
        So the moves that lower it lead there.
        """
        d, value = len(here), self._at(here[None])[0, output]
        for _ in range(POLICY.most_sweeps):
            if self._reader.samples.calls_left * POLICY.probe_share < d:
                break
            gains = np.array([self._each_axis_at(level, here) for level in range(len(_LEVELS))])
            gains, trials = gains[..., output] - value, [here[None]]
            sizes = np.unique(np.geomspace(1, d, SWEEPS.subsets).round())[:, None]
            for signed in gains, -gains:
                ranks = np.argsort(np.argsort(-signed.max(axis=0)))
                trials.append(np.where(ranks < sizes, signed.argmax(axis=0), here))
            found = self._at(nodes := np.vstack(trials).astype(here.dtype))[:, output]
            before, best = abs(value), np.abs(found).argmax()
            here, value = nodes[best], found[best]
            if abs(value) <= POLICY.gain * before:
                break
        return here

    def _each_axis_at(self, level: int, here: Array) -> Array:
        nodes = np.tile(here, (len(here), 1))
        np.fill_diagonal(nodes, level)
        return self._at(nodes)
