"""numpy's ways to make an array, which never ask their arguments how, for symbolic arguments."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import advice
from .graph import Graph
from .opaque import as_array, first_symbol, is_symbolic
from .scalars import as_python
from .selection import Selection
from .symbolic import Symbolic


def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = None,
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    if type(object) is Selection and not ndmin:
        return object.astype(object.dtype if dtype is None else dtype, copy=bool(copy))
    x = object
    if type(x) is not Symbolic:
        x = first_symbol(x)._gather(x, is_typed=dtype is not None)
    x = x.astype(x.dtype if dtype is None else dtype, copy=bool(copy))
    if order not in (None, "K") and not copy:  # It is copied or not, by its layout in memory.
        x._freeze()
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def _asarray(a: Any, dtype: Any = None, order: str | None = None, *, copy: Any = None) -> Any:
    return _array(a, dtype, copy=copy, order=order)


def _checked_finite(a: Any, dtype: Any = None) -> Any:
    x = _asarray(a, dtype)
    x._require_finite("np.asarray_chkfinite")
    return x


def _float64(x: Any) -> Any:
    array = _asarray(x, float)
    return array if type(array) is Selection or array.ndim else array[()]


def _from_iterator(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter)
    if (symbol := first_symbol(items)) is None:
        return np.fromiter(items, dtype, count)
    if count not in (-1, len(items)):
        symbol._graph.refuse("np.fromiter leaves items out")
    return _array(items, dtype)


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.broadcast_to(_array(fill_value, dtype), shape).copy()


class Columns:
    """What stands for `np.c_`."""

    def __getitem__(self, parts: Any) -> Any:
        if type(parts) is not tuple or (symbol := first_symbol(parts)) is None:
            return np.c_[parts]
        if any(type(x) is slice or np.ndim(x) not in (1, 2) for x in map(as_array, parts)):
            symbol._graph.refuse("it uses np.c_ on more than columns", "Use np.column_stack")
        return np.column_stack([*map(as_array, parts)])


RULES: dict[Any, Callable[..., Any]] = {
    np.array: _array,
    np.asarray: _asarray,
    np.asanyarray: _asarray,
    np.ascontiguousarray: lambda a, dtype=None: _array(a, dtype, copy=None, order="C", ndmin=1),
    np.asarray_chkfinite: _checked_finite,
    np.float64: _float64,
    np.fromiter: _from_iterator,
    np.full: _full,
}
if hasattr(np, "asfarray"):  # Before numpy 2.
    RULES[vars(np)["asfarray"]] = lambda a: _asarray(a, float)


def vectorized(original: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return what an `np.vectorize` of a function gives."""
    symbol = first_symbol([args, list(kwargs.values())])
    graph, given = symbol._graph, dict(enumerate(args)) | kwargs
    keys = [key for key in given if key not in original.excluded]
    arrays = [as_array(given[key]) for key in keys]
    if original.signature or any(type(x) is Selection for x in arrays):
        graph.refuse("it uses np.vectorize with a signature, or on masked entries")
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    columns = [np.broadcast_to(x, shape).flatten() for x in arrays]

    def results_at(point: Iterable[Any]) -> tuple[Any, ...]:
        now = given | dict(zip(keys, point, strict=True))
        result = function(*(now[i] for i in range(len(args))), **{x: now[x] for x in kwargs})
        return result if type(result) is tuple else (result,)

    # To find the types, some versions of numpy first call it on their own scalars.
    trial = [] if original.otypes else [results_at(x[0] for x in columns)]
    lists = (as_python(x) if is_symbolic(x) else x.tolist() for x in columns)
    results = trial + [results_at(point) for point in zip(*lists, strict=True)]
    outputs = []
    for j, column in enumerate(zip(*results, strict=True)):
        dtype = original.otypes[j] if original.otypes else _common_type(graph, column)
        entries = symbol._gather(column[len(trial) :], is_typed=True)
        if entries.ndim > 1:
            graph.refuse("the function in np.vectorize returns arrays")
        outputs.append(entries.astype(dtype).reshape(shape).copy())
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def _common_type(graph: Graph, results: Iterable[Any]) -> np.dtype[Any]:
    """Without `otypes`, numpy gives every result the type of the first, and may truncate them."""
    examples = (y for x in results for y in (x._examples() if is_symbolic(x) else [x]))
    dtype, *others = {np.asarray(x).dtype for x in examples}
    if others or graph.may_hold_integers:
        graph.refuse(
            "np.vectorize gives every result the type of the first, which may not be a float",
            "Pass otypes=[float]",
        )
    return dtype


def along_axis(function: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """Return what `np.apply_along_axis` gives, for a function that gives a float or a vector."""
    lines = np.moveaxis(as_array(arr), axis, -1)
    results = [function(lines[i], *args, **kwargs) for i in np.ndindex(lines.shape[:-1])]
    parts = [arr._gather(x) for x in results]
    if any(x.dtype != float or x.ndim > 1 for x in parts) or arr._graph.may_hold_integers:
        arr._graph.refuse("np.apply_along_axis may give integers or matrices", advice.FLOAT)
    table = np.stack(parts).reshape(lines.shape[:-1] + parts[0].shape).copy()
    return np.moveaxis(table, -1, axis) if parts[0].ndim else table
