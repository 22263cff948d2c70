"""The passes over the rows beyond the sample: one finds the influential, and one factors all."""

import functools
from typing import NamedTuple, TypeAlias

import numpy as np

from ...core.arguments import Array
from ...core.extension import native
from ...solvers.weights import FitWeights
from .grouping import GroupIndex
from .policy import JACKKNIFE, READOUT
from .readout import HiddenLayer, merged
from .sample import Observations, RowSample, ScaledRows, Scaling, batches
from .sources import Chunk, ChunkedTable

# The rows that may be fitted at once, and those in the groups of held-out rows.
Factors: TypeAlias = list[native.StreamingQR | None]


class Leverage(NamedTuple):
    """How far a row is from the others as the neurons see it: |features @ inverse(R)| ** 2.

    It is the diagonal of the hat matrix, up to a factor, estimated by a random projection.
    """

    scaling: Scaling
    projection: FitWeights

    @classmethod
    def of(
        cls, layer: HiddenLayer, sample: RowSample, rows: ScaledRows, rng: np.random.Generator
    ) -> "Leverage":
        layer = layer.first(layer.trained + JACKKNIFE.drawn_neurons)
        qr, size = layer.factor(rows), len(layer.neurons) + 1
        rounding = sample.rounding * len(rows.weights) ** 0.5
        qr.add_diagonal(np.full(size, max(READOUT.ridges[0] * layer.noise, rounding)))
        mixes = rng.normal(size=(size, JACKKNIFE.projection))
        return cls(sample.scaling, layer.with_readout(np.einsum("ij,jk->ik", qr.inverse(), mixes)))

    def __call__(self, rows: Observations) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.square(self.projection(self.scaling.frame.coordinates(rows.inputs)))
            leverages: Array = squares.sum(axis=1) * rows.weights
        return leverages

    def highest(self, *parts: Observations) -> Observations:
        rows: Observations = sum(parts[1:], parts[0])
        order = np.argsort(-self(rows), kind="stable")
        return rows[np.sort(order[: JACKKNIFE.rows])]


def _highest_in(leverage: Leverage, skipped: Array, chunk: Chunk) -> Observations:
    return functools.reduce(leverage.highest, map(leverage.highest, batches(chunk, skipped)))


def influential_beyond(table: ChunkedTable, sample: RowSample, leverage: Leverage) -> Observations:
    """Return the rows of highest leverage among those that the sample lacks."""
    work = functools.partial(_highest_in, leverage, sample.positions)
    rows: Observations = table.map_reduce(work, functools.partial(Leverage.highest, leverage))
    return rows


def _factor_chunk(
    scaling: Scaling,
    index: GroupIndex,
    folds: list[tuple[HiddenLayer, Array]],
    skipped: Array,
    chunk: Chunk,
) -> list[Factors]:
    factors: list[Factors] = [[None, None] for _ in folds]
    for batch in batches(chunk, skipped):
        groups, scaled = index(batch), scaling(batch)
        for pair, (layer, held_out) in zip(factors, folds, strict=True):
            waits = np.isin(groups, held_out)
            for side, chosen in enumerate((~waits, waits)):
                if chosen.any():
                    pair[side] = layer.factor(scaled.take(chosen), pair[side])
    return factors


def _merge_all(a: list[Factors], b: list[Factors]) -> list[Factors]:
    return [list(map(merged, *pairs)) for pairs in zip(a, b, strict=True)]


def factor_beyond(
    table: ChunkedTable,
    scaling: Scaling,
    index: GroupIndex,
    folds: list[tuple[HiddenLayer, Array]],
    skipped: Array,
) -> list[Factors]:
    """Factor all rows but those at `skipped`, for each fold's layer and held-out groups."""
    # The sample's derivatives are plenty.
    scaling = scaling._replace(has_slopes=False)
    work = functools.partial(_factor_chunk, scaling, index, folds, np.sort(skipped))
    return table.map_reduce(work, _merge_all)
