"""A table prepared for fitting: a sample of its distinct rows, scaled, and its held-out parts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.arguments import FLOAT64, Array
from .structure import Frame

# Neurons are trained, and held-out rows are drawn, from a sample of at most this many rows.
_SAMPLE_ROWS = 30_000
_CHUNK_VALUES = 2**18
# Up to this size, one held-out part says too little, so every row takes a turn in it.
_SMALL_TABLE, _FOLDS = 1500, 5


class Rows(NamedTuple):
    """Scaled (n, r) points and (n, m) targets, and the (n,) number of times that each occurs."""

    points: Array
    targets: Array
    counts: Array


class Split(NamedTuple):
    """Indices into the sample. Choices are made on `tune`, and `test` only measures the result."""

    train: Array
    tune: Array
    test: Array


class Table:
    """The rows that `fit` was given.

    Attributes:
        inputs, targets: the sample's distinct rows, unscaled, in an order that is their own.
        frame: maps inputs to points that span about [-1, 1], without the constant columns.
        rounding: the noise in a neuron, which is larger for columns far from zero.
        is_sampled: whether there are more rows than the sample holds.
    """

    def __init__(self, X: Array, Y: Array, rng: np.random.Generator) -> None:
        self._X, self._Y = X, Y
        n, d = X.shape
        self.is_sampled = n > _SAMPLE_ROWS
        self._chosen = (
            np.sort(rng.choice(n, _SAMPLE_ROWS, replace=False)) if self.is_sampled else None
        )
        rows = slice(None) if self._chosen is None else self._chosen
        both = np.hstack([X[rows], Y[rows]], dtype=FLOAT64)
        # Copies of a row stay together, or the held-out rows would reward fitting their noise.
        first, self.counts = _distinct(both)
        self.inputs, self.targets = both[first, :d], both[first, d:]

        low, high = X.min(axis=0).astype(FLOAT64), X.max(axis=0).astype(FLOAT64)
        varies = high / 2 - low / 2 > 4 * np.finfo(FLOAT64).eps * np.maximum(-low, high)
        # Quantiles keep a few outliers from squeezing the rest of a column together.
        near, centre, far = np.quantile(self.inputs, [0.02, 0.5, 0.98], axis=0)
        scale = np.where(far - near > 1e-9 * (high - low), far / 2 - near / 2, high / 2 - low / 2)
        basis = None if varies.all() else np.eye(d)[varies if varies.any() else [0]] * varies
        self.frame = Frame(centre, np.where(varies, scale, 1), basis)
        farness = (np.abs(centre) / self.frame.scale)[varies].max(initial=0)
        self.rounding = float(np.finfo(FLOAT64).eps * (4 + farness))
        self.y_centre = np.median(self.targets, axis=0)
        reach = np.abs(self.targets - self.y_centre).max(axis=0)
        reach = np.where(reach > 0, reach, 1)
        spread = ((self.targets - self.y_centre) / reach).std(axis=0)
        self.y_scale = reach * np.where(spread > 0, spread, 1)

    def _scaled(self, inputs: Array, targets: Array, counts: Array) -> Rows:
        return Rows(
            self.frame.coordinates(inputs), (targets - self.y_centre) / self.y_scale, counts
        )

    def rows(self, indices: Array) -> Rows:
        return self._scaled(self.inputs[indices], self.targets[indices], self.counts[indices])

    def splits(self, rng: np.random.Generator) -> list[Split]:
        n = len(self.counts)
        order = rng.permutation(n)
        # Rows that all recur many times are a population of a few cases, and not a sample of many.
        if n == 1 or self.counts.min() >= 8:
            return [Split(order, order, order)]
        if n > _SMALL_TABLE:
            held = n // (4 if self.is_sampled else 14)
            return [Split(order[2 * held :], order[:held], order[held : 2 * held])]
        folds = min(n, _FOLDS)
        splits = []
        for fold in range(folds):
            test = order[fold::folds]
            rest = rng.permutation(np.setdiff1d(order, test))
            tune = rest[: max(len(rest) // 5, 1)]
            splits.append(Split(rest[len(tune) :] if len(rest) > 1 else rest, tune, test))
        return splits

    def beyond_sample(self, held_out: Array, *, copies: bool) -> Iterator[Rows]:
        """Yield the other rows in chunks: either the copies of held-out rows, or all but those."""
        if self._chosen is None:
            return
        known = _hashes(np.hstack([self.inputs[held_out], self.targets[held_out]]))
        size = max(_CHUNK_VALUES // (self._X.shape[1] + self._Y.shape[1]), 1024)
        for start in range(0, len(self._X), size):
            X, Y = self._X[start : start + size], self._Y[start : start + size]
            wanted = np.isin(_hashes(np.hstack([X, Y], dtype=FLOAT64)), known) == copies
            first, last = np.searchsorted(self._chosen, [start, start + size])
            wanted[self._chosen[first:last] - start] = False
            yield self._scaled(X[wanted], Y[wanted], np.ones(wanted.sum()))


def _distinct(rows: Array) -> tuple[Array, Array]:
    """Return the index of each distinct row, in lexical order, and how often it occurs."""
    _, first, counts = np.unique(_hashes(rows), return_index=True, return_counts=True)
    order = np.lexsort(rows[first].T[::-1][-8:])
    return first[order], counts[order].astype(FLOAT64)


def _hashes(rows: Array) -> Array:
    """Return 64 bits for each row, which are the same for equal rows."""
    odd = np.random.default_rng(0).integers(2**63, size=(2, rows.shape[1]), dtype=np.uint64) * 2 + 1
    bits = np.add(rows, 0.0, order="C").view(np.uint64)  # The sum turns -0.0 into 0.0.
    for multiplier in odd:
        bits = (bits ^ (bits >> np.uint64(32))) * multiplier
    hashes: Array = (bits ^ (bits >> np.uint64(32))).sum(axis=1)
    return hashes
