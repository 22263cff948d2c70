"""Which activations one hidden layer can approximate with, and how to place their neurons."""

from typing import Any

import numpy as np

from ..core.arguments import Array
from ..core.layers import check_activation

_POLYNOMIAL_DEGREES = {"identity": 1, "square": 2}
# For these, a steeper neuron is only a multiple of the same one.
HOMOGENEOUS = ("relu", "leaky_relu", "relu2")
# These bend over about twice the range that tanh does.
_GENTLE = ("sigmoid", "softplus", "silu")


def check_universal(activation: Any) -> str:
    """Return the name of an activation for which the universal approximation theorem holds."""
    name = check_activation(activation)
    if name in _POLYNOMIAL_DEGREES:
        degree = _POLYNOMIAL_DEGREES[name]
        raise ValueError(
            f"{name!r} is a polynomial of degree {degree}, so one hidden layer of it is a "
            f"polynomial of degree at most {degree} at any width. The universal approximation "
            "theorem needs a non-polynomial activation, such as 'tanh' or 'relu'."
        )
    if name in ("step", "softmax"):
        fault = "is not continuous" if name == "step" else "does not act on each neuron alone"
        raise ValueError(f"{name!r} {fault}. Use an activation such as 'sigmoid' or 'tanh'.")
    return name


def place_neurons(
    activation: str, directions: Array, sharpness: Array, centres: Array, rng: np.random.Generator
) -> Array:
    """Return (k, d + 1) weights and biases of neurons that bend near the (k, d) `centres`.

    Each varies along its row of `directions`, over a distance of about 1 / `sharpness`. The data
    should have a spread of about 1.
    """
    if activation == "exp":  # It has no bend, and a steep one only sees the furthest corner.
        sharpness = 12 * np.tanh(sharpness / 12)
    sharpness = sharpness * (2 if activation in _GENTLE else 1)
    lengths = np.maximum(np.linalg.norm(directions, axis=1), 1e-300)
    weights = directions * (rng.choice([-1, 1], len(lengths)) * sharpness / lengths)[:, None]
    offsets = rng.normal(0, 2 if activation == "sin" else 0.4, len(weights))
    if activation in HOMOGENEOUS:
        offsets *= np.minimum(sharpness, 1) / 4
    hidden = np.column_stack([weights, offsets - (weights * centres).sum(axis=1)])
    return balanced(activation, hidden)


def balanced(activation: str, hidden: Array) -> Array:
    """Return the same neurons, up to a factor each, with values of about 1 where that is free."""
    sizes = np.linalg.norm(hidden[:, :-1], axis=1, keepdims=True)
    if activation in HOMOGENEOUS:
        scaled: Array = hidden / np.maximum(sizes, 1e-6)
        return scaled
    if activation == "exp":
        return np.column_stack([hidden[:, :-1], -sizes])
    return hidden
