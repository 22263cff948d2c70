"""The weights of a network while it is fitted: hidden layers of any depth, and a readout."""

import functools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ..core.arguments import Array
from ..core.extension import native
from ..core.layers import Dense, native_names
from ..core.network import Network

# Layers as the core's fitting functions take them.
Stack = list[tuple[Array, native.ActivationNames]]


def with_ones(points: Array) -> Array:
    """Append the column that carries the bias."""
    return np.column_stack([points, np.ones(len(points))])


class HiddenLayer(NamedTuple):
    """(H, k + 1) weights with the biases last, and truth values for those that may change."""

    activation: str
    weights: Array
    free: Array

    @property
    def steepness(self) -> Array:
        """(H,), one more than the sum of each neuron's squared weights."""
        squares: Array = 1 + np.square(self.weights[:, :-1]).sum(axis=1)
        return squares


@functools.cache
def _names(activation: str) -> native.ActivationNames:
    return native_names(activation, 1)


def as_stack(layers: tuple[HiddenLayer, ...], readout: Array | None = None) -> Stack:
    """Return layers for the core. A (1 + H, m) readout becomes one more."""
    stack = [(layer.weights, _names(layer.activation)) for layer in layers]
    if readout is not None:
        stack.append((np.concatenate([readout[1:], readout[:1]]).T, _names("identity")))
    return stack


def flatten(arrays: list[Array]) -> Array:
    """Return an entry for each weight of some layers, in the order that the core numbers them."""
    return np.concatenate([array.ravel() for array in arrays])


def unflatten(flat: Array, like: list[Array]) -> list[Array]:
    ends = np.cumsum([array.size for array in like]).tolist()
    return [flat[end - a.size : end].reshape(a.shape) for a, end in zip(like, ends, strict=True)]


@dataclass(frozen=True)
class FitWeights:
    """A network. The first three attributes are its last hidden layer.

    Attributes:
        readout: (1 + H, m), with the constants first.
        inner: any hidden layers before that one.
    """

    activation: str
    hidden: Array
    free: Array
    readout: Array
    inner: tuple[HiddenLayer, ...] = ()

    @classmethod
    def empty(cls, activation: str, inputs: int, outputs: int) -> Self:
        hidden = np.zeros((0, inputs + 1))
        return cls(activation, hidden, hidden != 0, np.zeros((1, outputs)))

    @classmethod
    def of(cls, layers: tuple[HiddenLayer, ...], readout: Array) -> Self:
        return cls(*layers[-1], readout, layers[:-1])

    @property
    def layers(self) -> tuple[HiddenLayer, ...]:
        return *self.inner, HiddenLayer(self.activation, self.hidden, self.free)

    @property
    def width(self) -> int:
        """The neurons of the last hidden layer."""
        return len(self.hidden)

    @property
    def neurons(self) -> int:
        return sum(len(layer.weights) for layer in self.layers)

    @property
    def count(self) -> int:
        """The number of free weights that one output depends on."""
        return sum(int(layer.free.sum()) for layer in self.layers) + self.width + 1

    def with_first(self, weights: Array, free: Array) -> Self:
        """Return this network with another first layer."""
        first, *rest = self.layers
        return self.of((first._replace(weights=weights, free=free), *rest), self.readout)

    def _network(self) -> Network:
        layers = [Dense(w[:, :-1], w[:, -1], activation) for activation, w, _ in self.layers]
        return Network([*layers, Dense(self.readout[1:].T, self.readout[0])], scalar=False)

    def __call__(self, points: Array) -> Array:
        """Map (n, d) points to (n, m)."""
        return self._network()(points)

    def gradients(self, points: Array) -> Array:
        """Return the (n, m, d) derivatives."""
        return self._network().jacobian(points)
