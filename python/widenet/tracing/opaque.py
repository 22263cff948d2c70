"""What all symbolic values share: they pass for numpy's, and never show a number."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ..core.arguments import FLOAT64
from . import advice
from .budget import COSTS
from .graph import Graph, Node, Untraceable


def refusing(method: Callable[..., Any]) -> Callable[..., Any]:
    """Make any failure count, since with numbers in place of nodes it might not have failed."""

    @functools.wraps(method)
    def guarded(self: Opaque, *args: Any, **kwargs: Any) -> Any:
        if self._graph.call.is_over:
            return _as_numbers_do(self, method.__name__, *args, **kwargs)
        if not self._graph.is_recording_here():
            self._graph.refuse(
                "it computes in another thread, where its branches are not seen", advice.THREAD
            )
        graph, outer = self._graph, self._graph.computed
        graph.budget.spent += COSTS.operation
        if not graph.is_masked:
            graph.computed = {} if graph.call.raising_errors() else None
        try:
            result = method(self, *args, **kwargs)
            if graph.computed and not graph.is_masked:
                graph.call.forbid_errors(graph.computed)
            return result
        except Untraceable as error:
            self._graph.failure = self._graph.failure or str(error)
            raise
        except Exception as error:
            self._graph.refuse(f"a numpy operation fails on them ({error})")
        finally:
            graph.computed = outer

    return guarded


def only_where(mask: Any, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Return a result of which numpy computes, and may raise for, just the entries of a mask.

    The mask is symbolic, and broadcasts against the result.
    """
    graph = mask._graph
    if (outer := graph.computed) is None:
        return function(*args, **kwargs)
    computed: dict[Node, None] = {}
    graph.computed, graph.is_masked = computed, True
    try:
        result = function(*args, **kwargs)
    finally:
        graph.computed, graph.is_masked = outer, False
    for node, truth in np.broadcast(mask._lift(result), mask._nodes):
        graph.call.forbid_errors(
            filter(computed.__contains__, graph.needed([node], computed)), truth
        )
    return result


def _as_numbers_do(kept: Opaque, name: str, *args: Any, **kwargs: Any) -> Any:
    """Once tracing is over, a value that f has kept, as in a log of its points, is numbers."""
    numbers, args = kept._numbers(), with_numbers(args)
    kwargs = {key: with_numbers(value) for key, value in kwargs.items()}
    if name == "__array_function__":
        return args[0](*args[2], **args[3])
    if name == "__array_ufunc__":
        return getattr(args[0], args[1])(*args[2:], **kwargs)
    if name == "__array__":
        return np.asarray(numbers, *args)
    return getattr(numbers, name)(*args, **kwargs)


def with_numbers(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(with_numbers, value))
    return value._numbers() if is_symbolic(value) and value._graph.call.is_over else value


def revealing(name: str, what: str, rewrite: str) -> Callable[..., Any]:
    def reveal(self: Opaque, *args: Any, **kwargs: Any) -> Any:
        if self._graph.call.is_over:
            return _as_numbers_do(self, name, *args, **kwargs)
        self._graph.refuse_numbers(f"it needs their numbers, {what}", rewrite)

    return reveal


class Opaque(NDArrayOperatorsMixin):
    """What passes for a numpy array, and refuses whatever would show that it is not one."""

    _graph: Graph
    _dtype: np.dtype[Any]

    dtype = property(lambda self: self._dtype)
    # `isinstance` reads this, so a function takes the branch that it takes with numbers.
    __class__ = property(lambda self: np.ndarray)

    def __pow__(self, exponent: Any) -> Any:
        # The operator has shortcuts that np.power lacks: it squares truth values in int8.
        if self._dtype == np.bool_ and not isinstance(exponent, Opaque):
            dtype = (np.ones(1, bool) ** exponent).dtype
            if dtype not in (FLOAT64, np.int64):
                self._graph.refuse(f"it computes in {dtype}")
        return super().__pow__(exponent)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and (hasattr(np.ndarray, name) or hasattr(float, name)):
            if self._graph.call.is_over:
                return getattr(self._numbers(), name)
            self._graph.refuse(f"there is no rule for .{name}", advice.in_place_of(name))
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if not name.startswith("_"):
            self._graph.refuse(f"it assigns to .{name}")
        object.__setattr__(self, name, value)

    def _numbers(self) -> Any:
        """Return what this would be if every point were the example."""
        raise NotImplementedError

    def _examples(self) -> list[Any]:
        """Return a number of each type that this may have."""
        return [np.ones(1, self._dtype)]


for _names, _what, _rewrite in [
    ("array float complex dlpack buffer trunc floor ceil", "for compiled code", advice.COMPILED),
    ("int index contains round", "as an index or a count", advice.INDEX),
    ("hash", "as a key", advice.HASH),
    ("str format reduce_ex", "as text or bytes", advice.TEXT),
]:
    for _name in map("__{}__".format, _names.split()):
        setattr(Opaque, _name, revealing(_name, _what, _rewrite))


def is_symbolic(value: Any) -> bool:
    return issubclass(type(value), Opaque)


def first_symbol(value: Any) -> Any:
    """Return a symbolic value that this is, or holds in lists and tuples, or else None."""
    if type(value) not in (list, tuple):
        return value if is_symbolic(value) and not value._graph.call.is_over else None
    for item in value:
        if type(item) not in (float, int) and (symbol := first_symbol(item)) is not None:
            return symbol
    return None


def as_array(value: Any) -> Any:
    """Return a list that holds symbols as an array, and anything else as it is."""
    symbol = first_symbol(value) if type(value) in (list, tuple) else None
    return value if symbol is None else symbol._gather(value)


def stand_ins(value: Any, kind: int = 0) -> list[Any]:
    """Return a number for each array in `value`, from which numpy would pick the same dtype.

    Of a number that may be a float or an int, `kind` picks the float, or with -1 the int.
    """
    if isinstance(value, list | tuple):
        examples = (np.asarray(x) for item in value for x in stand_ins(item, kind))
        return [np.ones(1, np.result_type(*{x.dtype for x in examples}))]
    if is_symbolic(value):
        return [value._examples()[kind]]
    return [np.ones(1, value.dtype) if hasattr(value, "dtype") else type(value)(1)]
