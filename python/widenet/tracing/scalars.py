"""Python's own numbers, as `float`, `max` and the `math` module give them.

They differ from numpy's: True + True is 2, and where numpy gives NaN or infinity, they raise.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np

from . import advice
from .graph import Node
from .opaque import is_symbolic, refusing, with_numbers
from .rules import NUMPY_RULES, SCIPY_RULES
from .symbolic import Scalar, Symbolic

_PYTHON = bool, int, float
_ARITHMETIC = "add", "sub", "mul", "neg"
_DIVISIONS = "truediv", "floordiv", "mod"
_MAY_RAISE = *_DIVISIONS, "pow"


@functools.cache
def _described(kinds: frozenset[type]) -> tuple[tuple[type, ...], np.dtype[Any] | None]:
    """Return some types with the floats first, and the dtype that stands for them all, if any."""
    ordered = tuple(sorted(kinds, key=lambda kind: (np.dtype(kind).kind, str(kind))))
    dtypes = {np.dtype(kind) for kind in kinds}
    is_mixed = len(dtypes) > 1 and np.dtype(bool) in dtypes
    return ordered, None if is_mixed else np.result_type(*dtypes)


class Number(Scalar):
    """One number of any of some types, since `max(x, 0)` gives a float or an int."""

    def __init__(self, value: Any, kinds: Iterable[type]) -> None:
        node: Node = value if type(value) is Node else value._nodes.item()
        graph, (ordered, dtype) = node.graph, _described(frozenset(kinds))
        if dtype is None:
            graph.refuse("a value may be a truth value or a number", advice.FLOAT)
        graph.numbers_left -= 1
        if graph.numbers_left < 0:
            graph.refuse("it makes too many operations on single numbers", advice.SHORTER)
        super().__init__(graph, node, dtype)
        self._kinds = ordered

    __class__ = property(lambda self: self._kinds[0])

    def _examples(self) -> list[Any]:
        return [kind(1) for kind in self._kinds]

    def _numbers(self) -> Any:
        return self._kinds[0](super()._numbers())

    def __getattr__(self, name: str) -> Any:
        if self._graph.call.is_over:
            return getattr(self._numbers(), name)
        if not name.startswith("__") and any(hasattr(kind, name) for kind in self._kinds):
            self._graph.refuse(f"there is no rule for .{name} of a number")
        raise AttributeError(name)

    def __getattribute__(self, name: str) -> Any:
        # Tracing uses this as an array, but f must find no `shape`, nor a class that may be wrong.
        is_revealing = len(self._kinds) > 1 if name == "__class__" else name[0] != "_"
        reader = is_revealing and (frame := inspect.currentframe()) and frame.f_back
        if not reader or reader.f_globals.get("__package__") == __package__:
            return super().__getattribute__(name)
        if name == "__class__" and not self._graph.call.is_over:
            self._refuse_type()
        return self.__getattr__(name)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def _refuse_type(self) -> NoReturn:
        self._graph.refuse(
            "it tests the type of what min or max gives", "Apply float() to it first"
        )


def _examples(value: Any) -> list[Any]:
    return value._examples() if is_symbolic(value) else [value]


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    function = getattr(operator, f"__{name}__")

    def apply(self: Number, *others: Any) -> Any:
        if others and type(others[0]) in (list, tuple, str, type(None)):
            return NotImplemented
        others = tuple(map(with_numbers, others))
        operands = (*others, self) if is_reflected else (self, *others)
        if others and type(others[0]) not in (*_PYTHON, Number):
            return getattr(Scalar, apply.__name__)(self, *others)
        if name in _ARITHMETIC and self._kinds == (float,):  # The usual case, made quick.
            nodes: list[Any] = [x._nodes.item() if type(x) is Number else x for x in operands]
            return Number(function(*map(self._graph.lift, nodes)), [float])
        kinds = {type(function(*x)) for x in itertools.product(*map(_examples, operands))}
        if name == "invert" and kinds != {np.bool_}:
            self._graph.refuse("it applies ~ to one of Python's numbers", "Use not")
        dtype = np.result_type(*kinds)
        result = function(*(_widened(x, dtype) for x in operands))
        if name in _MAY_RAISE:
            result._require_finite("an operator")
        if name in _DIVISIONS and is_symbolic(divisor := operands[1]):
            _require_no_underflow(divisor, "an operator")
        return Number(result, kinds)

    apply.__name__ = f"__{'r' * is_reflected}{name}__"
    return refusing(apply)


def _require_no_underflow(x: Any, operation: str) -> None:
    """A real number such as exp(-800) is zero as a float, which cannot be divided by."""
    Scalar(x._graph, 1 / x._nodes.item())._require_finite(operation)


def _widened(x: Any, dtype: np.dtype[Any]) -> Any:
    if not is_symbolic(x):
        return x
    return Scalar(x._graph, x._nodes.item(), np.result_type(x._dtype, dtype))


for _name in ("add", "sub", "mul", *_MAY_RAISE, "and", "or", "xor"):
    setattr(Number, f"__{_name}__", _operator(_name))
    setattr(Number, f"__i{_name}__", _operator(_name))
    setattr(Number, f"__r{_name}__", _operator(_name, is_reflected=True))
for _name in "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert":
    setattr(Number, f"__{_name}__", _operator(_name))


def as_float(x: Any) -> Number:
    return Number(x, [float])


def as_int(x: Symbolic, rounding: np.ufunc = np.trunc) -> Number:
    if x.dtype.kind != "f":
        return Number(x, [int])
    x._require_finite("a conversion to int")
    return Number(rounding(x), [int])


def rounded(number: Symbolic, ndigits: int | None = None) -> Any:
    """Return what `round` does."""
    if ndigits is None:
        return as_int(number, np.rint)
    if type(number) is not Scalar:  # Python rounds the exact decimal value, and numpy a product.
        number._graph.refuse("it rounds one of Python's numbers to some digits", "Use np.round")
    return np.round(number, ndigits)


def as_python(x: Any) -> Any:
    """Return what `tolist` does."""
    if x.ndim:
        return [as_python(row) for row in x]
    return Number(x, [type(np.ones(1, x.dtype).item())])


def extreme(builtin: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Return `min` or `max`, with no branch if the type of the result can be kept track of."""
    items = list(args[0] if len(args) == 1 else args)
    symbols = [x for x in items if is_symbolic(x)]
    is_simple = all(
        (issubclass(type(x), Scalar) and x.dtype.kind == "f")
        or type(x) in (float, np.float64)
        or (type(x) is int and abs(x) <= 1)  # No power of these overflows.
        for x in items
    )
    if options or not symbols or not is_simple:
        return builtin(items, **options)
    kinds = {type(np.ravel(y)[0] if np.ndim(y) else y) for x in items for y in _examples(x)}
    nodes = [symbols[0]._lift(x).item() for x in items]
    node = functools.reduce(NUMPY_RULES["maximum" if builtin is max else "minimum"], nodes)
    result = symbols[0]._like(node)
    return result if kinds == {np.float64} else Number(result, kinds)


def _of_floats(name: str, rule: Callable[..., Any], kind: type = float) -> Callable[..., Number]:
    def function(*args: Any) -> Number:
        symbol = next(x for x in args if is_symbolic(x))
        if name in _LOGARITHMS:
            for x in filter(is_symbolic, args):
                _require_no_underflow(x, f"math.{name}")
        if name in _PERIODIC:
            symbol._require_finite(f"math.{name}")
        result = Number(rule(*(symbol._lift(x).item() for x in args)), [kind])
        if name in _PARTIAL:
            result._require_finite(f"math.{name}")
        return result

    return function


def _hypot(*nodes: Any) -> Any:
    return NUMPY_RULES["sqrt"](functools.reduce(operator.add, (x * x for x in nodes)))


def _log(x: Any, *base: Any) -> Any:
    return functools.reduce(operator.truediv, map(NUMPY_RULES["log"], (x, *base)))


def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Number:
    if is_symbolic(rel_tol) or is_symbolic(abs_tol) or min(rel_tol, abs_tol) < 0:
        raise ValueError("the tolerances must be constants, and not negative")
    room = np.maximum(rel_tol * np.maximum(np.abs(a), np.abs(b)), abs_tol)
    return Number(np.abs(np.subtract(a, b)) <= room, [bool])


def _fsum(terms: Iterable[Any]) -> Any:
    items = list(terms)
    if not any(map(is_symbolic, items)):
        return math.fsum(items)
    # It raises if any partial sum overflows, and none is larger than this.
    as_float(sum(map(abs, items), 0.0))._require_finite("math.fsum")
    return as_float(sum(items, 0.0))


# These raise for some finite arguments.
_PARTIAL = (
    "sqrt exp exp2 expm1 log log2 log10 log1p pow fmod asin acos sinh cosh acosh atanh".split()  # noqa: SIM905
)
_LOGARITHMS = "log", "log2", "log10"
# These raise for infinity.
_PERIODIC = "sin", "cos", "tan"
_TOTAL = *_PERIODIC, "tanh", "fabs", "cbrt", "radians", "degrees"
_FLOAT_RULES = {
    **{name: NUMPY_RULES[name] for name in (*_PARTIAL, *_TOTAL) if name in NUMPY_RULES},
    **{"a" + name[3:]: rule for name, rule in NUMPY_RULES.items() if name.startswith("arc")},
    **{name: SCIPY_RULES[name] for name in ("erf", "erfc")},
    "pow": NUMPY_RULES["power"],
    "hypot": _hypot,
    "log": _log,
}
MATH_RULES: dict[str, Callable[..., Any]] = {
    **{name: _of_floats(name, rule) for name, rule in _FLOAT_RULES.items()},
    **{name: _of_floats(name, NUMPY_RULES[name], bool) for name in ("isfinite", "isnan", "isinf")},
    **{x.__name__: functools.partial(as_int, rounding=x) for x in (np.floor, np.ceil, np.trunc)},
    "fsum": _fsum,
    "isclose": _isclose,
    "dist": lambda p, q: MATH_RULES["hypot"](*(a - b for a, b in zip(p, q, strict=True))),
}
