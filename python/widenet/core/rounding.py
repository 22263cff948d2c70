"""A worst case for rounding in the forward pass, from the order in which it adds."""

import numpy as np

from .activations import TRAITS, neuron_groups
from .arguments import Array
from .extension import native
from .network import Network

# In epsilons, beside a sum's additions: rounding the weight, the product, the bias and the result.
_AROUND_A_SUM = 4
# No activation that grows at most linearly is steeper: gelu reaches 1.13.
_STEEPEST = 1.2


def shallow_rounding(network: Network, furthest: Array) -> Array:
    """Bound each output's rounding, weights included, for inputs up to the (d,) sizes.

    Each hidden activation must have a `growth`, which exp and log do not.
    """
    hidden, readout = network.layers
    terms = (np.abs(hidden.weight) * furthest).sum(axis=1) + np.abs(hidden.bias)
    growth = np.empty(len(terms))
    for name, neurons in neuron_groups(hidden.activation).items():
        growth[neurons] = TRAITS[name].growth
    values = (1 + terms) ** growth
    slopes = np.where(growth == 2, 2 * terms, _STEEPEST)
    additions = native.readout_rounding(len(furthest), len(terms), network.dtype)
    additions += native.ACTIVATION_ERROR + _AROUND_A_SUM
    each = additions * values + (len(furthest) + _AROUND_A_SUM) * slopes * terms
    total: Array = (np.abs(readout.weight) * each).sum(axis=1) + additions * np.abs(readout.bias)
    return float(np.finfo(network.dtype).eps) * total
