"""`scipy.stats.norm`, whose own code sorts its arguments into valid and invalid ones by value."""

import functools
import math
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from .opaque import as_array, first_symbol, is_symbolic

_METHODS = "cdf", "sf", "pdf", "logpdf"


class _Frozen:
    """A normal distribution whose location or scale may be symbolic."""

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        self._loc, self._scale = loc, scale

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:
            symbol = first_symbol([self._loc, self._scale])
            symbol._graph.refuse(f"there is no rule for the normal distribution's .{name}")
        return lambda x: _value(name, x, self._loc, self._scale)


def _value(name: str, x: Any, loc: Any = 0.0, scale: Any = 1.0) -> Any:
    from scipy import special

    x, loc, scale = (as_array(each) for each in (x, loc, scale))
    graph = first_symbol([x, loc, scale])._graph
    if is_symbolic(scale):
        scale = np.exp(0 * np.log(scale)) * scale  # scipy gives NaN unless it is positive.
    elif not np.all(np.greater(scale, 0)):
        graph.refuse("a normal distribution's scale is not positive")
    z = np.divide(np.subtract(x, loc), scale)
    if name in ("cdf", "sf"):
        return special.ndtr(z if name == "cdf" else -z)
    if name == "pdf":
        return np.exp(-(z * z) / 2) / math.sqrt(math.tau) / scale
    return -(z * z) / 2 - math.log(math.tau) / 2 - np.log(scale)


def _is_normal(thing: Any) -> bool:
    """Return whether this is `scipy.stats.norm`, or a frozen one."""
    stats = sys.modules["scipy.stats"]
    if issubclass(type(thing), stats.distributions.rv_frozen):
        thing = vars(thing).get("dist", stats.norm)  # It has none while it is being made.
    return type(thing) is type(stats.norm)


def rule_for(callee: Any) -> Callable[..., Any] | None:
    """Return the rule for `norm` itself, or for one of its bound methods."""
    if not hasattr(sys.modules.get("scipy.stats"), "norm"):
        return None
    norm = sys.modules["scipy.stats"].norm
    if callee is norm:
        return _Frozen
    if type(callee) is not type(norm.cdf) or not _is_normal(owner := callee.__self__):
        return None
    if (name := callee.__name__) not in _METHODS:
        return None
    if type(owner) is type(norm):
        return functools.partial(_value, name)
    return lambda x: _value(name, x, *owner.args, **owner.kwds)


def is_replaced(frame: FrameType) -> bool:
    """Return whether a frame of scipy's does with numbers what a rule here does with symbols."""
    is_candidate = frame.f_code.co_name in (*_METHODS, "__call__")
    has_norm = is_candidate and hasattr(sys.modules.get("scipy.stats"), "norm")
    return has_norm and _is_normal(frame.f_locals.get("self"))
