"""The entries of a symbolic array that a symbolic mask picks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import advice
from .opaque import Opaque, refusing, revealing

if TYPE_CHECKING:
    from .symbolic import Symbolic


class Selection(Opaque):
    """The entries of an array that a mask picks. Their number is unknown, so all are carried."""

    def __init__(self, whole: Symbolic, mask: Symbolic) -> None:
        self._graph, self._dtype, self._whole, self._mask = whole._graph, whole.dtype, whole, mask

    def _spread(self, value: Any) -> Any:
        """Return what meets the whole array as `value` meets these entries."""
        if isinstance(value, Selection) and np.array_equal(value._mask._nodes, self._mask._nodes):
            return value._whole
        if value is not None and (isinstance(value, Selection) or np.ndim(value)):
            self._graph.refuse(
                "it mixes masked entries with an array, or with another mask's", advice.MASK
            )
        return value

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
        result = ufunc(*map(self._spread, inputs))
        if out is None:
            return Selection(result, self._mask)
        self._spread(out)[...] = result
        return out

    @refusing
    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.any, np.all) and len(args) == 1 and not kwargs:
            return function(np.where(self._mask, self._whole != 0, function is np.all))
        if (
            function not in (np.where, np.clip, np.sinc, np.zeros_like, np.ones_like, np.full_like)
            or kwargs
        ):
            self._graph.refuse(
                f"there is no rule for {function.__name__} of masked entries", advice.MASK
            )
        return Selection(function(*map(self._spread, args)), self._mask)

    @refusing
    def astype(self, dtype: Any, *, copy: bool = True) -> Selection:
        is_same = not copy and self.dtype == dtype
        return self if is_same else Selection(self._whole.astype(dtype), self._mask)

    def any(self) -> Any:
        return np.any(self)

    def all(self) -> Any:
        return np.all(self)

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

    def _numbers(self) -> Any:
        return np.flatnonzero(self._mask._numbers())


for _name in "__len__", "__iter__", "__getitem__", "__setitem__", "__bool__":
    for _kind in Selection, Positions:
        setattr(_kind, _name, revealing(_name, "to count a mask's entries", advice.MASK))
