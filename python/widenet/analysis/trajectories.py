"""A circle's path through a random network, simulated and predicted."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import Array, positive_integer
from ..core.layers import Dense
from ..core.limits import limits
from ..core.network import Network
from .mean_field import chi, expectation, neuron, settled_length

_POINTS, _STEP = 256, 1e-4


class Trajectory(NamedTuple):
    """For each layer, the length and root mean square curvature of the pre-activations' curve.

    Both are scaled to one neuron, so that they do not depend on the width. A curve through ReLUs
    has corners, so its curvature is infinite after the first layer.
    """

    length: Array
    predicted_length: Array
    curvature: Array
    predicted_curvature: Array


def trajectory(
    activation: str,
    weight_variance: float,
    bias_variance: float = 0,
    *,
    depth: int = 10,
    width: int = 1000,
    seed: int = 0,
) -> Trajectory:
    """Send a great circle through `depth` random layers. Its length grows by sqrt(chi) in each."""
    depth, width = positive_integer(depth, "depth", 1000), positive_integer(width, "width")
    limits.check("literal_weights", width * width, "A layer this wide", "Use a smaller width")
    (f, slope), rng = neuron(activation), np.random.default_rng(seed)
    growth = chi(activation, weight_variance, bias_variance)
    if not growth > 0 or abs(math.log(growth)) * (depth + 1) > 600:
        raise ValueError(f"each layer scales squared lengths by {growth:.3g}, which overflows here")
    kinked = activation in ("relu", "leaky_relu", "clip01")
    q = settled_length(activation, weight_variance, bias_variance)
    q = q if 1e-20 < q < 1e10 else 1

    def bend(z: Array) -> Any:
        return (slope(z + _STEP) - slope(z - _STEP)) / (2 * _STEP)

    # Derivatives along the curve are carried by the chain rule, so few points serve any depth.
    angles = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)[:, None]
    u, v = math.sqrt(q) * rng.normal(size=(2, width))
    z, velocity = np.cos(angles) * u + np.sin(angles) * v, np.cos(angles) * v - np.sin(angles) * u
    turning, predicted, rows = -z, 1 / q, []
    bending = math.inf if kinked else weight_variance * expectation(lambda x: bend(x) ** 2, q)
    for layer in range(depth):
        speed = np.sqrt(np.mean(velocity**2, axis=1, keepdims=True)) + 1e-300
        tangent, scaled = velocity / speed, turning / speed / speed
        squared = np.mean(np.mean(scaled**2, axis=1) - np.mean(scaled * tangent, axis=1) ** 2)
        curvature = math.inf if kinked and layer else math.sqrt(max(squared, 0))
        length = 2 * np.pi * math.sqrt(q) * np.sqrt(growth) ** layer
        rows.append((2 * np.pi * speed.mean(), length, curvature, math.sqrt(predicted)))

        predicted = 3 * bending / growth**2 + predicted / growth
        mix = Network([Dense(rng.normal(0, math.sqrt(weight_variance / width), (width, width)), 0)])
        turning = mix(slope(z) * turning + (0 if kinked else bend(z) * velocity**2))
        velocity = mix(slope(z) * velocity)
        z = mix(f(z)) + rng.normal(0, math.sqrt(bias_variance), width)
    return Trajectory(*np.array(rows).T)
