"""A tensor in someone else's graph, as a function of that graph's input.

It is some finished layers, then an affine map, and then a layout that says which of the map's
outputs, for which row of the batch, each of the tensor's entries holds. Reshapes and transposes
only move the layout, and every other operation checks that it treats the rows alike and apart.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.activations import LEAK, Activation
from ...core.arguments import FLOAT64, Array
from ...core.layers import Dense, is_sparse
from ...core.network import Network

_MOST_ENTRIES = 50_000_000
# Folding an offset of this many spreads into float32 weights would lose digits.
_FAR_OFFSET = 100


class Unsupported(ValueError):
    """An operation that is not part of a multilayer perceptron."""


def check_size(*shape: int) -> None:
    if math.prod(map(int, shape)) > _MOST_ENTRIES or min(shape, default=0) < 0:
        raise ValueError(f"a tensor has shape {shape}, and the limit is {_MOST_ENTRIES:,} entries")


def _eye(size: int) -> Any:
    from scipy import sparse

    return sparse.eye_array(size, format="csr")


def _stacked(*parts: Any) -> Any:
    from scipy import sparse

    weight: Any = sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    check_size(weight.nnz // 8)
    return weight if any(map(is_sparse, parts)) else weight.toarray()


def _shared(table: Array) -> Array:
    """Return the row that a table repeats."""
    share: Array = table[0]
    if table.strides[0] and not np.array_equal(
        table, np.broadcast_to(share, table.shape), equal_nan=True
    ):
        raise Unsupported("it treats the rows of a batch differently")
    return share


def _by_axis(index: tuple[Any, ...], rank: int) -> Iterator[tuple[int, Any]]:
    """Yield each part of an index with the axis that it acts on."""
    parts, shift = [part for part in index if part is not None], 0
    for place, part in enumerate(parts):
        if part is Ellipsis:
            shift = rank - len(parts)
        else:
            yield place + shift, part


def _is_whole(part: Any) -> bool:
    return isinstance(part, slice) and part.stop is None and part.start in (None, 0)


def _is_eye(weight: Any) -> bool:
    size = weight.shape[0]
    return bool(
        is_sparse(weight)
        and weight.shape[1] == size == weight.nnz
        and (weight.diagonal() == 1).all()
    )


@dataclass(frozen=True, eq=False)
class Layers:
    """A linked list, so that each tensor shares the layers before it."""

    before: Layers | None
    weight: Any
    bias: Array
    activation: Activation

    def names(self) -> Array:
        return np.broadcast_to(np.array(self.activation, object), len(self.bias))


@dataclass(frozen=True, eq=False)
class Signal:
    """Entry e of `layout` stands for output `e % width` of the affine map, in row `e // width`.

    If it is `dynamic`, its rows stand for a batch of any size.
    """

    layers: Layers | None
    weight: Any
    bias: Array
    layout: Array
    rows: int
    dynamic: bool
    needs_float64: bool = False

    @classmethod
    def input(
        cls, shape: Sequence[int], batch_axis: int | None, *, dynamic: bool = False
    ) -> Signal:
        check_size(*shape)
        if not math.prod(shape):
            raise ValueError(f"the input has shape {tuple(shape)}, which is empty")
        rows = 1 if batch_axis is None else shape[batch_axis]
        width = math.prod(shape) // rows
        layout = np.arange(rows * width).reshape(shape)
        if batch_axis:
            rest = np.delete(shape, batch_axis)
            layout = np.moveaxis(layout.reshape(rows, *rest), 0, batch_axis)
        return cls(None, _eye(width), np.zeros(width), layout, rows, dynamic)

    @property
    def width(self) -> int:
        return len(self.bias)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    def moved(self, layout: Array) -> Signal:
        return replace(self, layout=np.asarray(layout))

    def indexed(self, index: tuple[Any, ...]) -> Signal:
        """Index as numpy does, unless that would leave out rows of a larger batch."""
        if self.dynamic:
            row_of = self.layout // self.width
            axes = [axis for axis in range(row_of.ndim) if np.diff(row_of, axis=axis).any()]
            if not all(
                _is_whole(part) for axis, part in _by_axis(index, row_of.ndim) if axis in axes
            ):
                raise Unsupported("it picks among the rows of a batch")
        return self.moved(self.layout[index])

    def _is_in_order(self) -> bool:
        """Whether the layout just counts up, as it mostly does. Then nothing needs sorting."""
        flat = self.layout.ravel()
        return flat.size == self.rows * self.width and bool((flat[1:] > flat[:-1]).all())

    def _is_far(self) -> bool:
        """Whether this is an input or an activation plus a large offset."""
        return is_sparse(self.weight) and max(self.bias.max(), -self.bias.min()) > _FAR_OFFSET

    def _by_row(self, values: Array, row_of: Array) -> Array:
        """Return one row's share of a tensor, after checking that every row has the same."""
        counts = np.bincount(row_of.ravel(), minlength=self.rows)
        if counts.min() != counts.max() or not counts[0]:
            raise Unsupported("it treats the rows of a batch differently")
        return _shared(
            values.ravel()[np.argsort(row_of, axis=None, kind="stable")].reshape(self.rows, -1)
        )

    def _fresh(self, weight: Any, bias: Array, row_of: Array) -> Signal:
        """Return a signal with a map that has one output for each of a row's entries, in order."""
        layout = np.empty(row_of.size, np.intp)
        layout[np.argsort(row_of, axis=None, kind="stable")] = np.arange(row_of.size)
        return replace(self, weight=weight, bias=bias, layout=layout.reshape(row_of.shape))

    def spread(self, shape: Sequence[int] | None = None) -> Signal:
        """Broadcast to a shape, with one output of the map for each entry."""
        if tuple(shape or self.shape) == self.shape and self._is_in_order():
            return self
        check_size(*(shape or ()))
        row_of, outputs = np.divmod(np.broadcast_to(self.layout, shape or self.shape), self.width)
        chosen = self._by_row(outputs, row_of)
        if np.array_equal(chosen, np.arange(self.width)):
            return self._fresh(self.weight, self.bias, row_of)
        if (reordered := self._reordered(chosen)) is not None:
            return replace(self._fresh(self.weight, self.bias, row_of), layers=reordered)
        self._check_copies(chosen)
        return self._fresh(self.weight[chosen], self.bias[chosen], row_of)

    def _reordered(self, order: Array) -> Layers | None:
        """Return the last layer in a new order, if this only undoes the grouping of a mixed one."""
        last = self.layers
        if last is None or isinstance(last.activation, str) or not self._is_bare():
            return None
        if not np.array_equal(np.sort(order), np.arange(self.width)):
            return None
        return Layers(last.before, last.weight[order], last.bias[order], tuple(last.names()[order]))

    def _is_bare(self) -> bool:
        """Whether the affine map changes nothing."""
        return _is_eye(self.weight) and not self.bias.any()

    def _check_copies(self, chosen: Array) -> None:
        sparse = is_sparse(self.weight)
        size = (
            np.diff(self.weight.indptr)[chosen].sum()
            if sparse
            else len(chosen) * self.weight.shape[1]
        )
        check_size(int(size) // 8)

    def scaled(self, factor: Any, shift: Any) -> Signal:
        """Return factor * self + shift, for arrays that broadcast against it."""
        x = self.spread(np.broadcast_shapes(self.shape, np.shape(factor), np.shape(shift)))
        tables = [np.broadcast_to(np.asarray(c, FLOAT64), x.shape) for c in (factor, shift)]
        if x._is_in_order():
            a, b = (_shared(table.reshape(x.rows, -1)) for table in tables)
        else:
            a, b = (x._by_row(table, x.layout // x.width) for table in tables)
        if (a == 1).all():
            return replace(x, bias=x.bias + b)
        weight = (
            x.weight.multiply(a[:, None]).tocsr() if is_sparse(x.weight) else x.weight * a[:, None]
        )
        far = x._is_far() and bool((np.abs(a) != 1).any())
        return replace(x, weight=weight, bias=a * x.bias + b).widened(far)

    def widened(self, needed: bool = True) -> Signal:
        """Return a signal whose network is float64, if that is needed."""
        return replace(self, needs_float64=True) if needed else self

    def _check_alongside(self, other: Signal) -> None:
        if other.layers is not self.layers:
            raise Unsupported("it joins two branches, as a skip connection does")

    def plus(self, other: Signal) -> Signal:
        self._check_alongside(other)
        a, b = (x.spread(np.broadcast_shapes(self.shape, other.shape)) for x in (self, other))
        if not np.array_equal(a.layout, b.layout):
            raise Unsupported("it mixes the rows of a batch")
        return replace(a, weight=a.weight + b.weight, bias=a.bias + b.bias).widened(b.needs_float64)

    def _on_one_layer(self, other: Signal) -> tuple[Signal, Signal]:
        """Put two branches that are at most one activation long on a layer that mixes them."""
        from scipy import sparse

        a, b = self, other
        if a.layers is not None and a.layers.before is b.layers:
            b = b.activated("identity")
        elif b.layers is not None and b.layers.before is a.layers:
            a = a.activated("identity")
        first, second = a.layers, b.layers
        if first is None or second is None or first.before is not second.before:
            return self, other
        if "softmax" in (names := (*first.names(), *second.names())):
            return self, other
        bias = np.append(first.bias, second.bias)
        both = Layers(first.before, _stacked(first.weight, second.weight), bias, names)
        left, right = sparse.csr_array(a.weight), sparse.csr_array(b.weight)
        left = sparse.hstack([left, sparse.csr_array((a.width, len(second.bias)))], format="csr")
        right = sparse.hstack([sparse.csr_array((b.width, len(first.bias))), right], format="csr")
        return replace(a, layers=both, weight=left), replace(b, layers=both, weight=right)

    def joined(self, other: Signal, axis: int) -> Signal:
        if other.layers is not self.layers:
            self, other = self._on_one_layer(other)
        self._check_alongside(other)
        check_size(self.layout.size + other.layout.size)
        weight, width = _stacked(self.weight, other.weight), self.width + other.width
        layouts = [
            x.layout // x.width * width + x.layout % x.width + start
            for x, start in ((self, 0), (other, self.width))
        ]
        bias = np.append(self.bias, other.bias)
        both = replace(self, weight=weight, bias=bias, layout=np.concatenate(layouts, axis))
        return both.widened(other.needs_float64)

    def _lines(self) -> tuple[Array, Array]:
        """Return the row of each line along the last axis, and one row's (lines, k) outputs."""
        row_of, outputs = np.divmod(self.layout, self.width)
        if (row_of != row_of[..., :1]).any():
            raise Unsupported("it mixes the rows of a batch")
        return row_of[..., 0], self._by_row(outputs, row_of).reshape(-1, self.shape[-1])

    def summed(self) -> Signal:
        """Return the sum along the last axis."""
        from scipy import sparse

        row_of, lines = self._lines()
        starts = np.arange(0, lines.size + 1, lines.shape[1])
        adding = sparse.csr_array(
            (np.ones(lines.size), lines.ravel(), starts), (len(lines), self.width)
        )
        self._check_copies(lines.ravel())
        return self._fresh(adding @ self.weight, adding @ self.bias, row_of)

    def _whole_rows(self) -> Signal:
        if self.shape[-1] == self.width and self._is_in_order():
            return self
        if len(self._lines()[1]) != 1:
            raise Unsupported("it acts on parts of a point separately")
        return self.spread()

    def times(self, matrix: Any) -> Signal:
        """Return self @ matrix, for a (k, m) matrix, which may be sparse."""
        x = self._whole_rows()
        if matrix.shape[0] != x.width:
            raise ValueError(f"a matrix of shape {matrix.shape} cannot multiply {self.shape}")
        check_size(x.rows * matrix.shape[1])
        if not is_sparse(matrix) and x.weight.shape[1] > x.width:
            check_size(x.weight.shape[1] * matrix.shape[1] // 8)
        layout = x.layout[..., :1] // x.width * matrix.shape[1] + np.arange(matrix.shape[1])
        wide = matrix.T.astype(FLOAT64, copy=False)
        weight = wide if _is_eye(x.weight) else wide @ x.weight
        weight = weight.tocsr() if is_sparse(weight) else weight
        return replace(x, weight=weight, bias=wide @ x.bias, layout=layout).widened(x._is_far())

    def activated(self, activation: Activation) -> Signal:
        """Softmax acts along the last axis, as do names for each neuron."""
        is_elementwise = isinstance(activation, str) and activation != "softmax"
        x = self.spread() if is_elementwise else self._whole_rows()
        layers = Layers(x.layers, x.weight, x.bias, activation)
        return replace(x, layers=layers, weight=_eye(x.width), bias=np.zeros(x.width))

    def _ramps(self, signs: Any, shifts: Any, slopes: Any) -> Signal:
        """Return the sum of slopes * relu(signs * self + shifts), along their last axis."""
        ramps = self.moved(self.layout[..., None]).scaled(signs, shifts).activated("relu")
        return ramps.scaled(slopes, 0).summed()

    def leaky(self, slope: Array) -> Signal:
        """Return z above 0 and slope * z below, which takes two ReLUs unless that is `LEAK`."""
        if np.allclose(slope, LEAK, rtol=1e-7, atol=0):
            return self.activated("leaky_relu")
        return self._ramps([1, -1], 0, np.stack(np.broadcast_arrays(1, -slope), axis=-1))

    def clipped(self, low: float, high: float) -> Signal:
        """Bounds past 1e30 stand for none, as some exporters write them."""
        if not low < high:
            raise Unsupported("its bounds are reversed")
        # Adding a distant bound and taking it off again would lose the digits of small values.
        if low < -_FAR_OFFSET and high > _FAR_OFFSET:
            ramps = [(1, 0, 1), (-1, 0, -1), (-1, low, 1), (1, -high, -1)]
            ramps = [ramp for ramp in ramps if abs(ramp[1]) <= 1e30]
            return self._ramps(*np.transpose(ramps)) if len(ramps) > 2 else self
        if low < -_FAR_OFFSET:
            return self.scaled(-1, 0).clipped(-high, -low).scaled(-1, 0)
        if high > 1e30:
            return self.scaled(1, -low).activated("relu").scaled(1, low)
        unit = self.scaled(1 / (high - low), -low / (high - low)).activated("clip01")
        return unit.scaled(high - low, low)

    def _check_row_order(self) -> None:
        """The rows must follow each other, or lie along one axis."""
        if self._is_in_order():
            return
        row_of = self.layout // self.width
        if (np.diff(row_of.ravel()) < 0).any() and not any(
            (row_of == index).all() for index in np.indices(self.shape, sparse=True)
        ):
            raise Unsupported("the output has the rows of a batch in another order")

    def network(self, dtype: np.dtype[Any], *, scalar: bool) -> Network:
        self._check_row_order()
        x, dtype = self.spread(), FLOAT64 if self.needs_float64 else dtype
        last = Layers(x.layers, x.weight, x.bias, "identity")
        link = x.layers if x.layers and x._is_bare() else last
        layers = []
        while True:
            layers.append(Dense(link.weight, link.bias, link.activation, dtype=dtype))
            if link.before is None:
                return Network(layers[::-1], scalar=scalar and x.width == 1)
            link = link.before
