"""What the Python side knows about each activation. To add one, give it an entry in `TRAITS`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .extension import native

ACTIVATIONS = native.ACTIVATIONS

# A layer's activation: one name, or a name for each neuron where they differ.
Activation: TypeAlias = str | tuple[str, ...]

# The slope of leaky_relu below zero.
LEAK = native.LEAK

# An expression is Z, a number, or a tuple of an ONNX operator and its operands.
Z = "z"


class Traits(NamedTuple):
    """One activation. Only `spellings` is needed, and the defaults suit a smooth ramp.

    Attributes:
        spellings: expressions for it. Exports write the first, and imports recognise them all.
        float64_spelling: makes the one to write where ONNX Runtime lacks a float64 operator.
        torch: makes its standard module from `torch.nn`. Without one, the spelling is evaluated.
        piecewise_linear: it is straight between kinks or jumps, so higher orders gain nothing.
        homogeneous: a steeper neuron is only a multiple of the same one.
        bend: the range of z over which it bends, as a multiple of tanh's.
        growth: its size is at most (1 + |z|) to this power, and its slope at most 1.2 unless
            the power is 2. It is needed with `bump`.
        bump: the order of the finite difference that is a bump, and the step in z to use.
        carrier: the weights, biases and readout of neurons that pass any z through exactly.
        epsilons: the error of widenet's kernel, in epsilons times the larger of 1 and the value.
        slope: bounds its slope on an interval, given a bound on its size there.
        turning_value: its largest size where it turns, and so may be larger than at either end.
        needs_positive: it is undefined at zero and below.
        not_universal: why one hidden layer of it cannot approximate every continuous function.
    """

    spellings: Sequence[Any]
    float64_spelling: Callable[[], Any] | None = None
    torch: Callable[[Any], Any] | None = None
    piecewise_linear: bool = False
    homogeneous: bool = False
    bend: float = 1
    growth: int = 1
    bump: tuple[int, float] | None = None
    carrier: tuple[Sequence[float], Sequence[float], Sequence[float]] | None = None
    epsilons: float = 2
    slope: Callable[[Any], Any] = lambda size: 1.13
    turning_value: float = 0
    needs_positive: bool = False
    not_universal: str = ""


_RELU, _SIZE = ("Relu", Z), ("Abs", Z)
_ERFS = [("Erf", ("Div", Z, math.sqrt(2))), ("Erf", ("Mul", Z, math.sqrt(0.5)))]
# ONNX Runtime's Sigmoid loses its small values, and silu multiplies that error by z.
_ONE_PLUS_EXP = ("Add", ("Exp", ("Neg", Z)), 1)
_MIRRORED = [1, -1], [0, 0], [1, -1]
_INSTEAD = "Use an activation such as 'sigmoid' or 'tanh'."


def _polynomial(degree: int) -> str:
    return (
        f"is a polynomial of degree {degree}, so one hidden layer of it is a polynomial of degree "
        f"at most {degree} at any width. The universal approximation theorem needs a "
        "non-polynomial activation, such as 'tanh' or 'relu'."
    )


def _one(size: Any) -> float:
    return 1


def _of_square(size: Any) -> Any:
    return 2 * size**0.5


def _gelu_without_erf() -> Any:
    """relu(z) - a Phi(-a) for a = |z|, with Phi(-a) exp(a^2 / 2) as a polynomial in 1 / (a + 4)."""
    from numpy.polynomial import chebyshev
    from scipy import special

    erfcx: Any = special.erfcx
    series: Any = chebyshev.chebinterpolate(
        lambda t: erfcx((8 / (t + 1) - 4) / math.sqrt(2)) / 2, 23
    )
    *rest, leading = chebyshev.cheb2poly(series).tolist()
    a = ("Min", _SIZE, 40)
    t = ("Sub", ("Div", 8, ("Add", a, 4)), 1)
    tail: Any = leading
    for coefficient in reversed(rest):
        tail = ("Add", ("Mul", tail, t), coefficient)
    return ("Sub", _RELU, ("Mul", ("Mul", a, ("Exp", ("Mul", ("Mul", a, a), -0.5))), tail))


# Imports try these in order, so relu2 comes before square, which would also match it.
TRAITS = {
    "identity": Traits(
        [Z],
        piecewise_linear=True,
        homogeneous=True,
        epsilons=0,
        slope=_one,
        not_universal=_polynomial(1),
    ),
    "relu": Traits(
        [_RELU, ("Max", Z, 0)],
        torch=lambda nn: nn.ReLU(),
        piecewise_linear=True,
        homogeneous=True,
        bump=(2, 1.0),
        carrier=_MIRRORED,
        epsilons=0,
        slope=_one,
    ),
    "relu2": Traits(
        [("Mul", _RELU, _RELU)],
        homogeneous=True,
        growth=2,
        bump=(3, 1.0),
        carrier=([1, -1, 1, -1], [1, -1, -1, 1], [0.25, 0.25, -0.25, -0.25]),
        epsilons=0.5,
        slope=_of_square,
    ),
    "leaky_relu": Traits(
        [("Max", Z, ("Mul", Z, LEAK))],
        torch=lambda nn: nn.LeakyReLU(),
        piecewise_linear=True,
        homogeneous=True,
        bump=(2, 1.0),
        carrier=([1, -1], [0, 0], [1 / (1 + LEAK), -1 / (1 + LEAK)]),
        epsilons=1,
        slope=_one,
    ),
    "sigmoid": Traits(
        [("Div", 1, _ONE_PLUS_EXP), ("Sigmoid", Z)],
        torch=lambda nn: nn.Sigmoid(),
        bend=2,
        growth=0,
        bump=(1, 2.5),
        slope=lambda size: 0.25,
    ),
    "tanh": Traits([("Tanh", Z)], torch=lambda nn: nn.Tanh(), growth=0, bump=(1, 1.25), slope=_one),
    "softplus": Traits(
        [("Softplus", Z), ("Log", ("Add", ("Exp", Z), 1))],
        float64_spelling=lambda: ("Add", _RELU, ("Log", ("Add", ("Exp", ("Neg", _SIZE)), 1))),
        torch=lambda nn: nn.Softplus(threshold=40),  # The default would be 2e-9 off.
        bend=2,
        bump=(2, 3.0),
        carrier=_MIRRORED,
    ),
    "gelu": Traits(
        [
            *(("Mul", ("Mul", Z, 0.5), ("Add", erf, 1)) for erf in _ERFS),
            *(("Mul", ("Mul", Z, ("Add", erf, 1)), 0.5) for erf in _ERFS),
            *(("Mul", Z, ("Mul", ("Add", erf, 1), 0.5)) for erf in _ERFS),
            ("Mul", ("Mul", Z, 0.5), ("Erfc", ("Mul", ("Neg", Z), math.sqrt(0.5)))),
        ],
        float64_spelling=_gelu_without_erf,
        torch=lambda nn: nn.GELU(),
        bump=(2, 2.0),
        carrier=_MIRRORED,
        turning_value=0.17,
    ),
    "silu": Traits(
        [("Div", Z, _ONE_PLUS_EXP), ("Mul", Z, ("Sigmoid", Z))],
        torch=lambda nn: nn.SiLU(),
        bend=2,
        bump=(2, 3.0),
        carrier=_MIRRORED,
        epsilons=3,
        turning_value=0.28,
    ),
    "sin": Traits([("Sin", Z)], growth=0, turning_value=1),
    "gaussian": Traits([("Exp", ("Neg", ("Mul", Z, Z)))], growth=0, bump=(0, 0.7), turning_value=1),
    "exp": Traits([("Exp", Z)], epsilons=3, slope=lambda size: size),
    "log": Traits(
        [("Log", Z)],
        epsilons=1,
        slope=np.exp,
        needs_positive=True,
        not_universal=f"is undefined at zero and below. {_INSTEAD}",
    ),
    "square": Traits(
        [("Mul", Z, Z), ("Pow", Z, 2)],
        growth=2,
        carrier=([1, 1], [1, -1], [0.25, -0.25]),
        epsilons=0.5,
        slope=_of_square,
        not_universal=_polynomial(2),
    ),
    "step": Traits(
        # Arithmetic on the sign, unlike a comparison, can carry a NaN through.
        [("Add", ("Min", ("Add", ("Sign", Z), 1), 1), ("Mul", ("Tanh", Z), 0))],
        piecewise_linear=True,
        epsilons=0,
        slope=lambda size: math.inf,
        not_universal=f"is not continuous. {_INSTEAD}",
    ),
    "clip01": Traits(
        [("Clip", Z, 0, 1)],
        torch=lambda nn: nn.Hardtanh(0, 1),
        piecewise_linear=True,
        growth=0,
        bump=(1, 1.0),
        epsilons=0,
        slope=_one,
    ),
    "softmax": Traits(
        [],
        torch=lambda nn: nn.Softmax(-1),
        epsilons=6,
        slope=lambda size: math.inf,  # One neuron's own argument does not bound its change.
        turning_value=1,
        not_universal=f"does not act on each neuron alone. {_INSTEAD}",
    ),
}


def check_activation(activation: Any) -> str:
    if not (isinstance(activation, str) and activation in ACTIVATIONS):
        raise ValueError(f"unknown activation {activation!r}; choose from {', '.join(ACTIVATIONS)}")
    return str(activation)


def check_layer_activation(activation: Any, width: int) -> Activation:
    """Return a name, or a tuple of `width` names that are not all the same."""
    is_array = isinstance(activation, np.ndarray) and activation.ndim == 1
    if isinstance(activation, str | bytes) or not (is_array or isinstance(activation, Sequence)):
        return check_activation(activation)
    if len(activation) != width:
        raise ValueError(
            f"activation has {len(activation):,} names, but the layer has {width:,} neurons. "
            "Give one name, or a name for each neuron."
        )
    names = tuple(map(check_activation, activation))
    distinct = set(names)
    if len(distinct) < 2:
        return names[0] if names else "identity"
    if "softmax" in distinct:
        raise ValueError("softmax acts on a whole layer, so it cannot be mixed with other names")
    return names


def neuron_groups(activation: Activation) -> dict[str, Any]:
    """Return each name in a layer, in order of first use, with an index of its neurons.

    The index is `slice(None)` for a lone name, and otherwise an increasing array of integers.
    """
    if isinstance(activation, str):
        return {activation: slice(None)}
    names = np.array(activation, dtype=object)
    return {name: np.flatnonzero(names == name) for name in dict.fromkeys(activation)}


def describe(activation: Activation) -> str:
    """Return "tanh", or for a mixed layer such text as "2 log + 1 identity"."""
    if isinstance(activation, str):
        return activation
    return " + ".join(f"{len(at):,} {name}" for name, at in neuron_groups(activation).items())
