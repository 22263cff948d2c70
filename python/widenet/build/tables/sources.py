"""The rows that `fit` was given, in memory or in Dask arrays, read a chunk at a time."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...core.arguments import Array, real_array
from ...core.columns import Label
from ...core.extras import require
from ...core.frames import labels_of, read_frame
from ...core.large_inputs import dask_array, is_dask, is_dask_frame, read_partitions
from ...core.tables import (
    as_groups,
    as_weights,
    check_same_rows,
    finite_columns,
    in_memory,
    names_of,
)

Result = TypeVar("Result")


class Chunk(NamedTuple):
    """Checked (k, d) inputs, (k, m) targets, (k,) weights and (k,) labels, from row `start`.

    Its Jacobians are (k, m, d), or (k, m, 0) if there are none.
    """

    X: Array
    Y: Array
    weights: Array
    labels: Array
    jacobians: Array
    start: int


def _as_derivatives(value: Any, first_row: int = 0, names: Sequence[Label] | None = None) -> Array:
    """Return real numbers of any shape. A frame is read by `names`, if there are any."""
    value = in_memory(value, names)
    cells = read_frame(value, "jacobian", names if labels_of(value) else None, first_row)
    return real_array(cells, "jacobian")


# How each argument of `fit` is checked.
_READERS: dict[str, Callable[..., Array]] = {
    "X": functools.partial(finite_columns, name="X"),
    "y": functools.partial(finite_columns, name="y"),
    "sample_weight": as_weights,
    "groups": as_groups,
    "jacobian": _as_derivatives,
}


def _chunk(arrays: dict[str, Array], start: int) -> Chunk:
    n = len(arrays["X"])
    weights = arrays.get("sample_weight", np.broadcast_to(1.0, n))
    labels = arrays.get("groups", np.broadcast_to(0, n))
    X, Y = arrays["X"].reshape(n, -1), arrays["y"].reshape(n, -1)
    jacobians = arrays.get("jacobian", np.zeros(0))
    jacobians = jacobians.reshape(*Y.shape, jacobians.size // Y.size)
    return Chunk(X, Y, weights, labels, jacobians, start)


def _checked_chunk(blocks: dict[str, Any], start: int) -> Chunk:
    return _chunk({name: _READERS[name](x, first_row=start) for name, x in blocks.items()}, start)


def _as_array(name: str, value: Any, **options: Any) -> Any:
    """Return a checked array, or a Dask array of known shape whose chunks are checked later."""
    read = functools.partial(_READERS[name], **options)
    if is_dask_frame(value):
        return read_partitions(value, read, counted=True)
    if not is_dask(value):
        return read(value)
    value = dask_array(value, name)
    if value.ndim not in (1, 2) and name != "jacobian":
        raise ValueError(f"X and y must be tables with the same rows, but {name} is {value.shape}")
    return value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value


def _check_jacobian_shape(shape: tuple[int, ...], rows: int, outputs: int, inputs: int) -> None:
    """An axis of length 1 may be left out, since that leaves no doubt about the rest."""
    allowed = {(rows, *y, *x) for y in [(outputs,), ()] for x in [(inputs,), ()]}
    if shape not in allowed or math.prod(shape) != rows * outputs * inputs:
        wanted = (rows, inputs) if outputs == 1 else (rows, outputs, inputs)
        axes = "rows, inputs" if outputs == 1 else "rows, outputs, inputs"
        raise ValueError(f"jacobian must have shape ({axes}) = {wanted}, but has shape {shape}")


class ChunkedTable:
    """The whole table.

    Attributes:
        rows, outputs: its sizes.
        scalar: whether the targets were flat.
        columns: the names of the inputs, or None.
        has_labels: whether `groups` was given.
    """

    def __init__(self, X: Any, y: Any, weights: Any, groups: Any, jacobian: Any) -> None:
        self.columns, self.has_labels = names_of(X), groups is not None
        extras = {"sample_weight": weights, "groups": groups}
        given = {"X": X, "y": y} | {name: x for name, x in extras.items() if x is not None}
        arrays = {name: _as_array(name, value) for name, value in given.items()}
        check_same_rows(arrays)
        self.rows, self.scalar = len(arrays["y"]), arrays["y"].ndim == 1
        self.outputs = arrays["y"].size // self.rows
        if jacobian is not None:
            slopes = arrays["jacobian"] = _as_array("jacobian", jacobian, names=self.columns)
            inputs = arrays["X"].size // self.rows
            _check_jacobian_shape(slopes.shape, self.rows, self.outputs, inputs)
        lazy = [array for array in arrays.values() if is_dask(array)]
        self._lazy = bool(lazy)
        self._chunks = _delayed_chunks(arrays, lazy[0].chunks[0]) if lazy else [_chunk(arrays, 0)]

    def map_reduce(
        self, work: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Work on each chunk, and merge results in a tree. Neither may change its arguments."""
        if not self._lazy:
            return work(self._chunks[0])
        delayed = require("dask", "dask").delayed
        results = [delayed(work, traverse=False)(chunk) for chunk in self._chunks]
        while len(results) > 1:
            pairs = zip(results[::2], results[1::2], strict=False)
            results = [*(delayed(merge)(a, b) for a, b in pairs), *results[len(results) // 2 * 2 :]]
        result: Result = results[0].compute()
        return result


def _delayed_chunks(arrays: dict[str, Any], lengths: tuple[int, ...]) -> list[Any]:
    """Cut all the arrays at the same rows."""
    dask, array = require("dask", "dask"), require("dask.array", "dask")
    lengths = tuple(filter(None, lengths))
    blocks = {}
    for name, x in arrays.items():
        chunks = (lengths, -1, -1)[: x.ndim]
        cut = x.rechunk(chunks) if is_dask(x) else array.from_array(x, chunks)
        blocks[name] = cut.to_delayed().ravel()
    return [
        dask.delayed(_checked_chunk)({name: parts[k] for name, parts in blocks.items()}, start)
        for k, start in enumerate(np.cumsum([0, *lengths[:-1]]).tolist())
    ]
