"""Hidden layers that only pass the outputs on, where a depth was asked for that no part needs."""

from dataclasses import dataclass, replace

import numpy as np

from ...assess.evaluators import activate
from ...assess.sums import least_sizes
from ...core.activations import TRAITS
from ...core.arguments import Array
from ...core.layers import Dense
from ...core.network import Network
from ..algebra import compose, linear, pad_depth
from ..request import Request


@dataclass(frozen=True)
class CarrierPolicy:
    # The layers together should take at most this share of the tolerance.
    share: float = 0.01
    # The arguments about which an activation may be nearly straight, and the reaches about them.
    centres: tuple[float, ...] = 0, 0.5, 1, 2
    reaches: tuple[float, ...] = tuple(0.5**k for k in range(24))
    # The places at which each such pair is tested.
    tests: int = 32


POLICY = CarrierPolicy()
# For each output, in each layer.
_NEURONS = 2


def spare_width(request: Request) -> float:
    """Return the neurons that are left for one hidden layer, beside the carriers that follow it."""
    carriers: int = _NEURONS * request.samples.values.shape[1] * ((request.depth or 1) - 1)
    return (request.max_width or np.inf) - carriers


def before_carriers(request: Request) -> Request:
    """Return the request for parts that are added up, and so must all be of one depth."""
    if not request.depth:
        return request
    return replace(request, depth=1, max_width=request.max_width and int(spare_width(request)))


def deepened(network: Network, request: Request) -> Network:
    """Return the network with the depth asked for, and only the request's activation.

    Unless that can pass a value on exactly, each output goes through a central difference of it.
    """
    name, layers = request.activation, (request.depth or 0) - len(network.widths)
    if layers <= 0:
        return network
    if TRAITS[name].carrier:
        return pad_depth(network, len(network.widths) + layers, name)
    low, high = request.samples.values.min(axis=0), request.samples.values.max(axis=0)
    allowed = request.aims() * least_sizes(request.samples)
    middle, half = low / 2 + high / 2, np.maximum(high / 2 - low / 2, allowed)
    centre, reach, gain = _straightest(request, POLICY.share * (allowed / half).min() / layers)
    both = np.vstack([np.eye(len(half)), -np.eye(len(half))])
    carrier = Network([Dense(reach * both, centre, name), Dense(gain * both.T, 0.0)])
    network = compose(linear(np.diag(1 / half), -middle / half), network)
    for _ in range(layers):
        network = compose(carrier, network)
    return compose(linear(np.diag(half), middle), network)


def _straightest(request: Request, goal: float) -> tuple[float, float, float]:
    """Return c, r and g for which g (a(c + r y) - a(c - r y)) is y, within a goal on [-1, 1].

    Of those that meet it, the least gain is taken, since it multiplies any evaluator's rounding.
    """
    centres, reaches = (x.ravel() for x in np.meshgrid(POLICY.centres, POLICY.reaches))
    y = np.linspace(1, 0, POLICY.tests, endpoint=False)[:, None]
    up, down = (activate(request.activation, centres + side * reaches * y) for side in (1, -1))
    with np.errstate(all="ignore"):
        gains: Array = 1 / (up - down)[0]
        rounding = np.finfo(request.dtype).eps * np.abs(gains) * np.maximum(np.abs(up[0]), 1)
        errors = np.nan_to_num(np.abs(gains * (up - down) - y).max(axis=0) + rounding, nan=np.inf)
    best = np.lexsort([rounding, np.maximum(errors, goal)])[0]
    return centres[best], reaches[best], gains[best]
