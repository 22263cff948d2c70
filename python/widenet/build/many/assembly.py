"""From a network on the cube [-1, 1]^d to one on a target's own inputs."""

from typing import Any

import numpy as np

from ...core.arguments import Array, first_unfit
from ...core.layers import Dense, is_sparse
from ...core.network import Network, shallow
from ..algebra import compact, compose, linear
from ..request import Request
from .carriers import deepened


def selection(axes: Array, inputs: int) -> Any:
    """Return the sparse matrix that picks some axes."""
    from scipy import sparse

    return sparse.eye_array(inputs, format="csr")[axes]


def constant(values: Array, request: Request) -> Network:
    """Return a network on the cube that has (m,) values and no neurons."""
    weight = np.zeros((0, request.samples.target.dimension))
    return shallow(weight, 0, np.zeros((len(values), 0)), values, request.activation)


def on_inputs(network: Network, request: Request) -> Network:
    """Return the network through the target's chart, with the depth and dtype asked for."""
    from scipy import sparse

    target, dtype = request.samples.target, request.dtype
    chart, half = target.chart, target.chart.high / 2 - target.chart.low / 2
    network = compose(network, linear(sparse.diags_array(1 / half), -(chart.low + half) / half))
    network = deepened(network, request)
    names = np.where(chart.is_log, "log", "identity").tolist()
    network = compose(network, Network([Dense(selection(chart.axes, chart.inputs), 0.0, names)]))
    layers = []
    for layer in network.layers:
        weight = layer.weight
        numbers = np.append(weight.data if is_sparse(weight) else weight, layer.bias)
        if first_unfit(numbers, dtype) is not None:
            raise ValueError(f"the scale of f or of the domain needs weights that overflow {dtype}")
        weight = compact(weight) if is_sparse(weight) else weight
        layers.append(Dense(weight, layer.bias, layer.activation, dtype=dtype))
    return Network(layers, scalar=target.scalar)
