"""Networks side by side. A branch is a list of layers from the cube [-1, 1]^d to the outputs."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...core.arguments import Array, first_unfit
from ...core.layers import Dense, as_dense
from ...core.network import Network
from ...problem.target import Target

# With a larger share of its weights in use, a layer is faster when dense.
_DENSE_SHARE = 0.1


class Layer(NamedTuple):
    """A weight, which may be sparse, a bias, and the activation of each neuron."""

    weight: Any
    bias: Array
    activations: list[str]


Branch: TypeAlias = list[Layer]


def linear(weight: Any, bias: Array | float = 0.0) -> Layer:
    return Layer(weight, bias + np.zeros(weight.shape[0]), ["identity"] * weight.shape[0])


def constant(values: Array, inputs: int) -> Branch:
    return [linear(np.zeros((0, inputs))), linear(np.zeros((len(values), 0)), values)]


def branch_of(network: Network) -> Branch:
    return [
        Layer(
            as_dense(layer.weight).astype(float),
            layer.bias.astype(float),
            np.broadcast_to(layer.activation, layer.shape[0]).tolist(),
        )
        for layer in network.layers
    ]


def chained(first: Branch, then: Branch) -> Branch:
    """Return one branch applied to the outputs of another, whose last layer is linear."""
    inner, outer = first[-1], then[0]
    bias = outer.bias + outer.weight @ inner.bias
    return [*first[:-1], Layer(outer.weight @ inner.weight, bias, outer.activations), *then[1:]]


def summed(branches: list[Branch], depth: int | None = None) -> Branch:
    """Return the sum. Identity neurons carry the outputs of a branch that ends early."""
    from scipy import sparse

    length = max((depth or 1) + 1, *map(len, branches))
    carry = linear(np.eye(len(branches[0][-1].bias)))
    *hidden, last = zip(*(x + [carry] * (length - len(x)) for x in branches), strict=True)
    total = []
    for number, layers in enumerate(hidden):
        weights = [sparse.coo_array(layer.weight) for layer in layers]
        weight = sparse.block_diag(weights) if number else sparse.vstack(weights)
        names = [name for layer in layers for name in layer.activations]
        total.append(Layer(weight.tocsr(), np.concatenate([x.bias for x in layers]), names))
    readout = np.hstack([as_dense(layer.weight) for layer in last])
    return [*total, linear(readout, np.sum([layer.bias for layer in last], axis=0))]


def network_of(branch: Branch, dtype: Any = np.float64, scalar: bool = False) -> Network:
    from scipy import sparse

    layers = []
    for weight, bias, names in branch:
        weight = sparse.csr_array(weight)
        if any(first_unfit(part, np.dtype(dtype)) is not None for part in (weight.data, bias)):
            raise ValueError(f"the scale of f or of the domain needs weights that overflow {dtype}")
        is_dense = weight.nnz >= _DENSE_SHARE * weight.shape[0] * weight.shape[1]
        weight = weight.toarray() if is_dense else weight
        layers.append(Dense(weight, bias, names or "identity", dtype=dtype))
    return Network(layers, scalar=scalar)


def on_inputs(branch: Branch, target: Target, dtype: np.dtype[Any]) -> Network:
    """Return the network from the target's own inputs, through its chart."""
    from scipy import sparse

    chart = target.chart
    half = chart.high / 2 - chart.low / 2
    scaling = [linear(sparse.diags_array(1 / half), -(chart.low + half) / half)]
    names = np.where(chart.is_log, "log", "identity").tolist()
    free = Layer(sparse.eye_array(chart.inputs, format="csr")[chart.axes], 0 * half, names)
    branch = chained(scaling, branch)
    branch = [free, *branch] if chart.has_logs else chained([free], branch)
    return network_of(branch, dtype, target.scalar)
