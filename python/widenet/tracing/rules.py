"""numpy's and scipy's functions, in terms of the core's operations or of one another.

Each rule is an identity over the real numbers. Truth values are 0 and 1.
"""

import math
import sys
from collections.abc import Callable

from .graph import Node

# Enclosures of a recurrence widen at each step, and are of no use beyond this.
_HIGHEST_DEGREE = 30


def _primitive(name: str) -> Callable[..., Node]:
    return lambda x, *others: x.apply(name, *others)


_exp, _log, _log1p, _expm1 = map(_primitive, ["exp", "log", "log1p", "expm1"])
_abs, _atan, _sin, _cos, _erf = map(_primitive, ["abs", "atan", "sin", "cos", "erf"])
# The core has no floor. `floors.py` takes it out again, once the range of its argument is known.
_floor = _primitive("floor")


def choose(condition: Node, a: Node, b: Node) -> Node:
    """Return `a` where the condition holds, and else `b`."""
    if condition.constant in (0, 1):
        return a if condition.constant else b
    # After `y[mask] = a` and `y[~mask] = b`, what y held before must not show at the mask's edge.
    if earlier := b.operands_of("choose"):
        if earlier[0] is condition:
            b = earlier[2]
        elif earlier[0] is _negation(condition) or condition is _negation(earlier[0]):
            b = earlier[1]
    return condition.apply("choose", a, b)


def _negation(truth: Node) -> Node:
    return 1 - truth


def _sqrt(x: Node) -> Node:
    return x.apply("power", value=0.5)


def _half_pi(like: Node) -> Node:
    return 2 * _atan(like.graph.lift(1))


def _power(x: Node, y: Node) -> Node:
    exponent = y.constant
    if exponent is None:
        return _exp(y * _log(x))
    if exponent % 1 != 0:
        return x.apply("power", value=exponent)
    if exponent == 0:
        return 0 * x + 1  # It stays undefined where x is.
    result = x
    for bit in bin(abs(int(exponent)))[3:]:
        result = result * result * x if bit == "1" else result * result
    return result if exponent > 0 else 1 / result


def _extreme(name: str, ignored: float) -> Callable[[Node, Node], Node]:
    return lambda x, y: (
        x if y.constant == ignored else y if x.constant == ignored else x.apply(name, y)
    )


_maximum, _minimum = _extreme("maximum", -math.inf), _extreme("minimum", math.inf)


def _at_least(x: Node, y: Node | float) -> Node:
    y = x.graph.lift(y)
    for value, limit, sign in (x, y, -1), (y, x, 1):
        if limit.constant in (math.inf, -math.inf) and value.constant is None:
            return _is_finite(value) if limit.constant == sign * math.inf else 1 - _is_finite(value)
    return (x - y).apply("step")


def _is_finite(x: Node) -> Node:
    """It is undefined where x is, so no proof relies on what numpy does with NaN."""
    if x.constant is not None and not math.isnan(x.constant):
        return x.graph.lift(math.isfinite(x.constant))
    return (sys.float_info.max - _abs(x)).apply("step")


def _equal(x: Node, y: Node | float) -> Node:
    if {x.constant, x.graph.lift(y).constant} & {math.inf, -math.inf}:
        return _minimum(_at_least(x, y), _at_least(x.graph.lift(y), x))
    return _at_least(-_abs(x - y), 0)


def _asin(x: Node) -> Node:
    return 2 * _atan(x / (1 + _sqrt(1 - x * x)))


def _asinh(x: Node) -> Node:
    def of_positive(z: Node) -> Node:
        return _log1p(z + z * z / (1 + _sqrt(1 + z * z)))

    # Either form is right everywhere. This takes the one that does not cancel.
    return choose(_at_least(x, -1), of_positive(x), -of_positive(-x))


def _atan2(y: Node, x: Node) -> Node:
    # The cut, where the sign of a zero would matter, is undefined in this form.
    return 2 * _atan(y / (_sqrt(x * x + y * y) + x))


def _cbrt(x: Node) -> Node:
    # No float is a third, so the exponent is the sum of two. What they miss, under 1e-32, is far
    # within the allowance for rounding in the enclosure of a power.
    def root(z: Node) -> Node:
        return z.apply("power", value=1 / 3) * z.apply("power", value=2.0**-54 / 3)

    return root(x.apply("maximum", 0)) - root((-x).apply("maximum", 0))


def sinc(x: Node) -> Node:
    # Near zero, where the quotient has no enclosure, this is the Taylor series. What that leaves
    # out, under 2^-24 / 25!, is far within the allowance for rounding in its sum.
    angle = 2 * _half_pi(x) * x
    series = x.graph.lift(1)
    for k in range(22, 0, -2):
        series = 1 - angle * angle / (k * (k + 1)) * series
    far = _abs(angle).apply("maximum", 0.25)
    return choose(_at_least(_abs(angle), 0.5), _sin(far) / far, series)


def _trunc(x: Node) -> Node:
    return _floor(x.apply("maximum", 0)) - _floor((-x).apply("maximum", 0))


def _rint(x: Node) -> Node:
    above = _floor(x + 0.5)
    return choose(_equal(above, x + 0.5), 2 * _floor(above / 2), above)  # Ties go to even.


def _orthogonal(recurrence: Callable[[int, Node, Node, Node], Node]) -> Callable[..., Node]:
    """Return the polynomials that begin with 1 and x, given the next from two before it."""

    def polynomial(degree: Node, x: Node) -> Node:
        if degree.constant not in range(_HIGHEST_DEGREE + 1):
            x.graph.refuse("a polynomial's degree is not a small constant integer")
        before, last = 0 * x + 1, x
        for k in range(1, int(degree.constant or 0)):
            before, last = last, recurrence(k, x, last, before)
        return last if degree.constant else before

    return polynomial


NUMPY_RULES: dict[str, Callable[..., Node]] = {
    "add": lambda x, y: x + y,
    "subtract": lambda x, y: x - y,
    "multiply": lambda x, y: x * y,
    "divide": lambda x, y: x / y,
    "negative": lambda x: -x,
    "positive": lambda x: x,
    "reciprocal": lambda x: 1 / x,
    "square": lambda x: x * x,
    "power": _power,
    "float_power": _power,
    "sqrt": _sqrt,
    "cbrt": _cbrt,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "trunc": _trunc,
    "rint": _rint,
    "floor_divide": lambda x, y: _floor(x / y),
    "remainder": lambda x, y: x - y * _floor(x / y),
    "fmod": lambda x, y: x - y * _trunc(x / y),
    "isfinite": _is_finite,
    "isinf": lambda x: 1 - _is_finite(x),
    "isnan": lambda x: 1 - (0 * _is_finite(x)).apply("step"),
    "conjugate": lambda x: x,
    "absolute": _abs,
    "fabs": _abs,
    "hypot": lambda x, y: _sqrt(x * x + y * y),
    "exp": _exp,
    "exp2": lambda x: _power(x.graph.lift(2), x),
    "expm1": _expm1,
    "log": _log,
    "log2": lambda x: _log(x) / _log(x.graph.lift(2)),
    "log10": lambda x: _log(x) / _log(x.graph.lift(10)),
    "log1p": _log1p,
    "logaddexp": lambda x, y: x + (y - x).apply("softplus"),
    "sin": _sin,
    "cos": _cos,
    "tan": lambda x: _sin(x) / _cos(x),
    "arcsin": _asin,
    "arccos": lambda x: _half_pi(x) - _asin(x),
    "arctan": _atan,
    "arctan2": _atan2,
    "sinh": lambda x: (_expm1(x) - _expm1(-x)) / 2,
    "cosh": lambda x: (_exp(x) + _exp(-x)) / 2,
    "tanh": _primitive("tanh"),
    "arcsinh": _asinh,
    "arccosh": lambda x: _log(x + _sqrt(x - 1) * _sqrt(x + 1)),
    "arctanh": lambda x: (_log1p(x) - _log1p(-x)) / 2,
    "radians": lambda x: x * _half_pi(x) / 90,
    "deg2rad": lambda x: x * _half_pi(x) / 90,
    "degrees": lambda x: x * 90 / _half_pi(x),
    "rad2deg": lambda x: x * 90 / _half_pi(x),
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": _maximum,
    "fmin": _minimum,
    "sign": lambda x: _at_least(x, 0) - _at_least(-x, 0),
    "heaviside": lambda x, at_zero: choose(_equal(x, 0), at_zero, _at_least(x, 0)),
    "greater_equal": _at_least,
    "less_equal": lambda x, y: _at_least(y, x),
    "greater": lambda x, y: 1 - _at_least(y, x),
    "less": lambda x, y: 1 - _at_least(x, y),
    "equal": _equal,
    "not_equal": lambda x, y: 1 - _equal(x, y),
}

# These take precedence when every argument is a truth value.
BOOLEAN_RULES: dict[str, Callable[..., Node]] = {
    **dict.fromkeys(["logical_and", "bitwise_and"], _minimum),
    **dict.fromkeys(["logical_or", "bitwise_or", "add"], _maximum),
    **dict.fromkeys(["logical_xor", "bitwise_xor"], lambda x, y: _abs(x - y)),
    **dict.fromkeys(["logical_not", "invert"], _negation),
}

SCIPY_RULES: dict[str, Callable[..., Node]] = {
    "eval_chebyt": _orthogonal(lambda k, x, p, q: 2 * x * p - q),
    "eval_legendre": _orthogonal(lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)),
    "eval_hermitenorm": _orthogonal(lambda k, x, p, q: x * p - k * q),
    "cbrt": _cbrt,
    "erf": _erf,
    "erfc": lambda x: 1 - _erf(x),
    "ndtr": lambda x: (1 + _erf(x / _sqrt(x.graph.lift(2)))) / 2,
    "expit": _primitive("sigmoid"),
    "logit": lambda x: _log(x) - _log1p(-x),
}
