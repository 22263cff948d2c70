"""numpy's ways to make an array, which never ask their arguments how, for symbolic arguments."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import advice
from .array_rules import trapezoid
from .scalars import Number, as_python
from .symbolic import Selection, Symbolic, as_array, first_symbol, is_symbolic

__all__ = ["RULES", "along_axis", "trapezoid", "vectorized"]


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
    results = []
    for point in zip(
        *(as_python(x) if is_symbolic(x) else x.tolist() for x in columns), strict=True
    ):
        now = given | dict(zip(keys, point, strict=True))
        result = function(*(now[i] for i in range(len(args))), **{x: now[x] for x in kwargs})
        results.append(result if type(result) is tuple else (result,))
    outputs = [
        _typed(symbol, list(column), original.otypes and original.otypes[j]).reshape(shape).copy()
        for j, column in enumerate(zip(*results, strict=True))
    ]
    return tuple(outputs) if len(outputs) > 1 else outputs[0]


def _typed(symbol: Symbolic, results: list[Any], dtype: Any) -> Symbolic:
    """Without `otypes`, numpy gives every result the type of the first, and may truncate them."""
    graph, is_typed = symbol._graph, bool(dtype)
    if any(np.ndim(x) for x in results if type(x) is not Number):
        graph.refuse("the function in np.vectorize returns arrays")
    if not is_typed:
        kinds = {
            np.result_type(y) for x in results for y in (x._examples() if is_symbolic(x) else [x])
        }
        if len(kinds) > 1 or graph.may_hold_integers:
            graph.refuse(
                "np.vectorize would give every result the type of the first, which may be an int",
                f"Pass otypes=[float]. {advice.FLOAT}",
            )
        (dtype,) = kinds
    typed: Symbolic = symbol._gather(results, is_typed=True).astype(dtype)
    return typed


def along_axis(function: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """Return what `np.apply_along_axis` gives, for a function that gives a float or a vector."""
    lines = np.moveaxis(as_array(arr), axis, -1)
    results = [function(lines[i], *args, **kwargs) for i in np.ndindex(lines.shape[:-1])]
    parts = [arr._gather(x) for x in results]
    if any(x.dtype != float or x.ndim > 1 for x in parts) or arr._graph.may_hold_integers:
        arr._graph.refuse("np.apply_along_axis may give integers or matrices", advice.FLOAT)
    table = np.stack(parts).reshape(lines.shape[:-1] + parts[0].shape).copy()
    return np.moveaxis(table, -1, axis) if parts[0].ndim else table
