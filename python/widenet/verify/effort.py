"""The order of the Taylor models for a problem, and what one box costs at that order.

Costs are rough nanoseconds on one core. They depend only on sizes, so that budgets made from them
give the same answer on any machine.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.activations import TRAITS, neuron_groups
from ..core.arguments import Bounds
from ..core.inclusions import is_local
from ..core.layers import Dense, as_dense, layer_arrays, stored_weights
from ..core.network import Network, form_of
from ..tracing.formula import Formula
from ..tracing.networks import is_enclosed_locally

# By number of inputs. A higher order needs fewer boxes, and each costs more.
_ORDERS = {1: 12, 2: 10, 3: 9, 4: 8, 5: 7, 6: 7, 7: 6, 8: 5, 9: 5, 10: 4, 12: 4, 20: 3, 50: 2}
# Composing models costs far more than expanding one layer, and across kinks no order helps.
_DEEP_ORDERS = {1: 8, 2: 5, 3: 4, 6: 3, 20: 2}
_KINKED_ORDERS = {1: 4, 3: 3, 20: 2}
_LINEAR = {"input", "constant", "add", "subtract", "output", "network"}
_MOST_COST, _MOST_NUMBERS = 3e7, 2e7


class Effort(NamedTuple):
    order: int
    cost: float

    def boxes_in(self, seconds: float) -> int:
        """Return the boxes that take about this long on two cores."""
        return max(int(2e9 * seconds / self.cost), 1)


def plan(
    network: Network, formula: Formula | None, box: Bounds, region: Formula | None = None
) -> Effort:
    d = max(sum(low < high for low, high in box), 1)
    if is_local(network) or not any(map(_smooth_neurons, network.layers)):
        order = _look_up(_KINKED_ORDERS, d) if formula else 1
    else:
        layers = [layer for layer in network.layers if layer.activation != "identity"]
        # Logarithms of inputs are the models' own variables, and final exponentials are few.
        ends = bool(log_axes(network, box)) + (len(layers) > 1 and _only(layers[-1], "exp"))
        deep = len(layers) - ends > 1
        order = _look_up(_DEEP_ORDERS if deep or not formula else _ORDERS, d)
    local, layered = ([network], []) if is_local(network) else ([], [network])
    for called in formula.networks if formula else []:
        (local if is_enclosed_locally(called) else layered).append(called)
    steps = [step for part in (formula, region) if part for step in part.steps]
    nonlinear = sum(step.operation not in _LINEAR for step in steps)
    while True:
        terms, pairs = math.comb(d + order, d), math.comb(2 * d + order, order)
        row = terms + (d if order else 0) + 20
        cost = 1500.0 + sum(300 * 2 ** min(part.n_inputs, 10) * part.n_outputs for part in local)
        cost += len(steps) * (150 + 2 * row) + nonlinear * (300 + order * pairs / 4)
        models = len(steps) + d
        for part in layered:
            smooth_layers = -bool(part is network and log_axes(network, box))
            for layer in part.layers:
                neurons, weights = layer.shape[0], stored_weights(layer)
                cost += weights * row / 12 + neurons * (150 + 2 * row)
                if smooth := _smooth_neurons(layer):
                    cost += smooth * (250 + 25 * order + order * pairs / 2 * (smooth_layers > 0))
                    smooth_layers += 1
                models += 4 * neurons
        if order == 0 or (cost < _MOST_COST and models * row < _MOST_NUMBERS and pairs < 4e5):
            return Effort(order, cost)
        order -= 1


def log_axes(network: Network, box: Bounds) -> list[int]:
    """Return the free, positive axes that a first layer of coordinates takes logarithms of."""
    if form_of(network) is not None or not _only(first := network.layers[0], "log"):
        return []
    logs = neuron_groups(first.activation)["log"]
    weight, bias = as_dense(layer_arrays(first)[0][logs]), layer_arrays(first)[1][logs]
    axes = np.unique(weight[(np.count_nonzero(weight, axis=1) == 1) & (bias == 0)].nonzero()[1])
    return [axis for axis in axes.tolist() if 0 < box[axis][0] < box[axis][1] < math.inf]


def _only(layer: Dense, name: str) -> bool:
    return neuron_groups(layer.activation).keys() - {"identity"} == {name}


def _smooth_neurons(layer: Dense) -> int:
    smooth = np.zeros(layer.shape[0], bool)
    for name, neurons in neuron_groups(layer.activation).items():
        smooth[neurons] = not TRAITS[name].piecewise_linear
    return int(smooth.sum())


def _look_up(orders: dict[int, int], inputs: int) -> int:
    return next((order for most, order in orders.items() if inputs <= most), 1)
