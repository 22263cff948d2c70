"""Activations as small ONNX expressions. The writer emits these, and the reader looks for them.

An expression is Z, a number, or a tuple of an operator and its operands.
"""

import functools
import math
from typing import Any

import numpy as np

Z = "z"
_RELU, _SIZE = ("Relu", Z), ("Abs", Z)
_ERFS = [("Erf", ("Div", Z, math.sqrt(2))), ("Erf", ("Mul", Z, math.sqrt(0.5)))]

# The first spelling of each is the one that is written.
_SPELLINGS: dict[str, list[Any]] = {
    "relu2": [("Mul", _RELU, _RELU)],
    "relu": [_RELU, ("Max", Z, 0)],
    "sigmoid": [("Sigmoid", Z)],
    "tanh": [("Tanh", Z)],
    "leaky_relu": [("Max", Z, ("Mul", Z, 0.01))],
    "softplus": [("Softplus", Z), ("Log", ("Add", ("Exp", Z), 1))],
    "gelu": [
        *(("Mul", ("Mul", Z, 0.5), ("Add", erf, 1)) for erf in _ERFS),
        *(("Mul", ("Mul", Z, ("Add", erf, 1)), 0.5) for erf in _ERFS),
        *(("Mul", Z, ("Mul", ("Add", erf, 1), 0.5)) for erf in _ERFS),
        ("Mul", ("Mul", Z, 0.5), ("Erfc", ("Mul", ("Neg", Z), math.sqrt(0.5)))),
    ],
    "silu": [("Mul", Z, ("Sigmoid", Z))],
    "sin": [("Sin", Z)],
    "gaussian": [("Exp", ("Neg", ("Mul", Z, Z)))],
    "exp": [("Exp", Z)],
    "square": [("Mul", Z, Z), ("Pow", Z, 2)],
    # Arithmetic on the sign, unlike a comparison, can carry a NaN through.
    "step": [("Add", ("Min", ("Add", ("Sign", Z), 1), 1), ("Mul", ("Tanh", Z), 0))],
    "clip01": [("Clip", Z, 0, 1)],
}
# ONNX Runtime has no float64 kernels for Softplus and Erf.
_SOFTPLUS = ("Add", _RELU, ("Log", ("Add", ("Exp", ("Neg", _SIZE)), 1)))


@functools.cache
def _gelu() -> Any:
    """relu(z) - a Phi(-a) for a = |z|, with Phi(-a) exp(a^2 / 2) as a polynomial in 1 / (a + 4)."""
    from scipy import special

    erfcx: Any = special.erfcx
    series: Any = np.polynomial.chebyshev.chebinterpolate(
        lambda t: erfcx((8 / (t + 1) - 4) / math.sqrt(2)) / 2, 23
    )
    *rest, leading = np.polynomial.chebyshev.cheb2poly(series).tolist()
    a = ("Min", _SIZE, 40)
    t = ("Sub", ("Div", 8, ("Add", a, 4)), 1)
    tail: Any = leading
    for coefficient in reversed(rest):
        tail = ("Add", ("Mul", tail, t), coefficient)
    return ("Sub", _RELU, ("Mul", ("Mul", a, ("Exp", ("Mul", ("Mul", a, a), -0.5))), tail))


def spelling(activation: str, dtype: np.dtype[Any]) -> Any:
    if dtype == np.float64 and activation in ("softplus", "gelu"):
        return _gelu() if activation == "gelu" else _SOFTPLUS
    return _SPELLINGS[activation][0]


@functools.cache
def spellings() -> list[tuple[str, Any]]:
    known = [(name, pattern) for name, patterns in _SPELLINGS.items() for pattern in patterns]
    return [("gelu", _gelu()), ("softplus", _SOFTPLUS), *known]
