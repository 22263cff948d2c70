"""Neurons whose span holds a sparse polynomial on [-1, 1]^d almost exactly.

By the polarisation identity, a monomial with exponents a is a finite difference of (h . x)^|a| over
a grid of directions h, with a_i + 1 nodes on axis i. That grid also gives every monomial that
divides it. Along each direction, a fan of blunt neurons then spans the powers.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..core.activations import TRAITS
from ..core.arguments import Array


@dataclass(frozen=True)
class RidgePolicy:
    """Set by `bench/run few_calls`."""

    # A fan has as many neurons as its degree and these more: the fewest of any use, and the most.
    extra_neurons: tuple[int, int] = 4, 20
    # Across the cube, a neuron's argument moves this far each way, in bends. Blunter ones need a
    # readout that is too large for the dtype, and sharper ones leave higher powers.
    sharpness: float = 0.8
    # The biases. They are lopsided, since a mirrored neuron adds little.
    biases: tuple[float, float] = -2.6, 3.1


POLICY = RidgePolicy()


def _directions(terms: Array, inputs: int, most: int) -> dict[tuple[int, ...], int]:
    """Return directions in lowest terms with their degrees, or none if there are over `most`."""
    found: dict[tuple[int, ...], int] = {}
    for term in terms:
        axes, degrees = term[term[:, 1] > 0].T
        for nodes in itertools.product(*(range(-a, a + 1, 2) for a in degrees)):
            if not any(nodes):
                continue
            direction = np.zeros(inputs, int)
            direction[axes] = np.array(nodes) // math.gcd(*nodes)
            key = max(tuple(direction.tolist()), tuple((-direction).tolist()))
            found[key] = max(found.get(key, 0), int(degrees.sum()))
            if len(found) > most:
                return {}
    return found


def ridge_neurons(terms: Array, inputs: int, activation: str, most_width: int) -> Array:
    """Return (k, d + 1) weights and biases for terms as in `chaos.py`, or none if too many."""
    fewest, most = POLICY.extra_neurons
    degrees = _directions(terms, inputs, most_width // fewest)
    extra = min((most_width - sum(degrees.values())) // max(len(degrees), 1), most)
    fans = [np.empty((0, inputs + 1))]
    if extra >= fewest and not TRAITS[activation].homogeneous:
        for direction, degree in degrees.items():
            weights = POLICY.sharpness * np.array(direction) / np.abs(direction).sum()
            biases = np.linspace(*POLICY.biases, degree + extra)
            fans.append(np.column_stack([np.tile(weights, (len(biases), 1)), biases]))
    hidden: Array = TRAITS[activation].bend * np.vstack(fans)
    return hidden
