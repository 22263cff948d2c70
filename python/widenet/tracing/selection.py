"""The entries of a symbolic array that a symbolic mask picks."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from . import advice
from .opaque import Opaque, only_where, refusing, revealing

if TYPE_CHECKING:
    from .symbolic import Symbolic


_ENTRYWISE = np.where, np.clip, np.sinc, np.zeros_like, np.ones_like, np.full_like
_REDUCTIONS = np.sum, np.prod, np.mean, np.min, np.max, np.any, np.all, np.linalg.norm


class Selection(Opaque):
    """The entries of an array that a mask picks. Their number is unknown, so all are carried.

    A mask with one axis may pick rows. The whole then has further axes, which are ordinary ones.
    """

    def __init__(self, whole: Symbolic, mask: Symbolic) -> None:
        self._graph, self._dtype, self._whole, self._mask = whole._graph, whole.dtype, whole, mask
        self._row_axes = whole.ndim - mask.ndim

    @property
    def size(self) -> Any:
        from .scalars import as_int

        if self._graph.call.is_over:
            return self._numbers().size
        return as_int(np.broadcast_to(self._wide_mask(), self._whole.shape).sum())

    def _wide_mask(self) -> Any:
        return self._mask[(..., *[None] * self._row_axes)]

    def _spread(self, value: Any) -> Any:
        """Return what meets the whole array as `value` meets these entries."""
        if not isinstance(value, Selection):
            if value is None or np.ndim(value) <= self._row_axes:
                return value
        elif value._row_axes == self._row_axes and np.array_equal(
            value._mask._nodes, self._mask._nodes
        ):
            return value._whole
        self._graph.refuse(
            "it mixes masked entries with an array, or with another mask's", advice.MASK
        )

    @refusing
    def __getitem__(self, index: Any) -> Selection:
        every, *rest = index if type(index) is tuple else (index,)
        is_column = type(every) is slice and every == slice(None) and self._row_axes == 1
        if not (is_column and len(rest) == 1 and type(rest[0]) in (int, slice)):
            self._graph.refuse("it indexes a mask's entries", advice.MASK)
        return Selection(self._whole[index], self._mask)

    @refusing
    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if (
            method != "__call__"
            or ufunc.signature
            or options
            or not isinstance(out, Selection | None)
        ):
            self._graph.refuse(
                f"it uses {ufunc.__name__} across masked entries, or with options", advice.MASK
            )
        result = only_where(self._wide_mask(), ufunc, *map(self._spread, inputs))
        if out is None:
            return Selection(result, self._mask)
        self._spread(out)[...] = result
        return out

    @refusing
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.any, np.all) and len(args) == 1 and not kwargs:
            mask, truths = self._wide_mask(), self._whole.astype(bool)
            return function(mask & truths if function is np.any else ~mask | truths)
        is_by_row = len(args) == self._row_axes == 1 and kwargs in ({"axis": 1}, {"axis": -1})
        if function in _REDUCTIONS and is_by_row:
            return Selection(only_where(self._mask, function, self._whole, axis=1), self._mask)
        if function not in _ENTRYWISE or kwargs:
            self._graph.refuse(
                f"there is no rule for {function.__name__} of masked entries", advice.MASK
            )
        result = only_where(self._wide_mask(), function, *map(self._spread, args))
        return Selection(result, self._mask)

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "prod", "mean", "min", "max", "any", "all"):
            return functools.partial(self._reduced, getattr(np, name))
        return super().__getattr__(name)

    def _reduced(self, function: Any, axis: Any = None, **options: Any) -> Any:
        return function(self, **options) if axis is None else function(self, axis=axis, **options)

    @refusing
    def astype(self, dtype: Any, *, copy: bool = True) -> Selection:
        is_same = not copy and self.dtype == dtype
        return self if is_same else Selection(self._whole.astype(dtype), self._mask)

    def _numbers(self) -> Any:
        return self._whole._numbers()[self._mask._numbers()]


class Positions(Opaque):
    """What `np.where(mask)` holds for a mask with one axis. It is only good as that mask."""

    def __init__(self, mask: Symbolic) -> None:
        self._graph, self._dtype, self._mask = mask._graph, np.dtype(np.intp), mask

    @refusing
    def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
        self._graph.refuse("it computes with the positions of a mask's entries", advice.MASK)

    __array_function__ = __array_ufunc__
    size = property(lambda self: Selection(self._mask, self._mask).size)

    def _numbers(self) -> Any:
        return np.flatnonzero(self._mask._numbers())


for _name in "__len__", "__iter__", "__getitem__", "__setitem__", "__bool__":
    for _kind in (x for x in (Selection, Positions) if _name not in vars(x)):
        setattr(_kind, _name, revealing(_name, "to count a mask's entries", advice.MASK))
