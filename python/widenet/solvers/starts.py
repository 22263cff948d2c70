"""First weights for a deep network. Points span about [-1, 1]."""

from dataclasses import dataclass

import numpy as np

from ..core.activations import TRAITS
from ..core.arguments import Array
from ..core.extension import native
from .blas import serial_blas
from .weights import HiddenLayer, as_stack, with_ones


@dataclass(frozen=True)
class StartPolicy:
    # A neuron's argument first has this spread over the rows, and a random offset of this size.
    # So the network starts nearly linear, and bends only as far as the target makes it.
    spread: float = 0.3
    offset: float = 0.5
    # A kink starts this many spreads from the middle, so that its neuron is mostly on.
    kink_offset: float = 1
    # Neurons along each direction: their sharpness, and where they bend.
    sharpness: float = 0.6
    bends: tuple[float, ...] = -0.9, 0, 0.9
    vertices: tuple[float, ...] = -0.7, 0.7
    kinks: tuple[float, ...] = -1.1, -0.5, 0, 0.5
    # The neurons of the sum's outer function, and their sharpness over its span of [-1, 1].
    outer: int = 4
    outer_sharpness: float = 1.5
    outer_exponentials: int = 2
    # It keeps a regression on nearly dependent neurons from weights that cancel.
    ridge: float = 1e-4


POLICY = StartPolicy()


def outputs_of(layers: tuple[HiddenLayer, ...], points: Array) -> Array:
    """Return the (n, H + 1) values of the last of some layers, at points that have their ones."""
    return native.forward(points, as_stack(layers), None)[0] if layers else points


def regress(features: Array, targets: Array) -> Array:
    """Return the (m, k + 1) neurons whose arguments are nearest to (n, m) targets."""
    n, size = features.shape
    qr = native.StreamingQR(size, targets.shape[1])
    qr.add_features(features, targets, np.full((n, 1), n**-0.5), np.eye(size - 1, size), "identity")
    qr.add_diagonal(np.full(size, POLICY.ridge))
    return np.roll(qr.solve(size).T, -1, axis=1)


@serial_blas()
def plain_start(
    activation: str, widths: list[int], rng: np.random.Generator, points: Array, targets: Array
) -> tuple[HiddenLayer, ...]:
    """Return dense layers with random orthogonal weights, each scaled on the (n, d) points."""
    entering, layers, traits = with_ones(points), [], TRAITS[activation]
    for width in widths:
        size = max(width, inputs := entering.shape[1] - 1)
        weight = np.linalg.qr(rng.normal(size=(size, size)))[0][:width, :inputs]
        z = entering[:, :-1] @ weight.T
        spread, offsets = POLICY.spread * traits.bend, POLICY.offset * rng.normal(size=width)
        if traits.homogeneous:
            spread, offsets = 1, offsets + POLICY.kink_offset
        factors = spread / np.maximum(z.std(axis=0), 1e-3)
        weights = np.column_stack([weight * factors[:, None], offsets - factors * z.mean(axis=0)])
        layers.append(HiddenLayer(activation, weights, np.ones(weights.shape, bool)))
        entering = outputs_of((layers[-1],), entering)
    return tuple(layers)


@serial_blas()
def sum_start(
    activations: tuple[str, ...], is_rotated: bool, points: Array, targets: Array
) -> tuple[HiddenLayer, ...]:
    """Return layers for a function of a sum of terms, each along one direction.

    The first of the two or three `activations` makes the terms, and the last the outer function.
    One between them gives the sum a neuron of its own, which saves weights. The directions are
    the axes, or with `is_rotated` those of the target's curvature, and then they may turn.

    Peaks, radial functions and products are such. Random layers seldom find that form, but a
    regression does: whatever the outer function, it points nearly along the sum (Brillinger).
    """
    from scipy.stats import rankdata

    # Ranks undo a monotone outer function, and so show a peak's faint tails.
    ranks = rankdata(targets, axis=0) / len(targets)
    activation, *middle, outer = activations
    directions = _principal(points, ranks[:, 0]) if is_rotated else np.eye(points.shape[1])
    traits = TRAITS[activation]
    places = POLICY.kinks if traits.piecewise_linear else POLICY.bends
    places = POLICY.vertices if activation == "square" else places
    sharpness = 1 if traits.homogeneous else POLICY.sharpness * traits.bend
    along = np.repeat(directions, len(places), axis=0)
    first = sharpness * np.column_stack([along, -np.tile(places, len(directions))])
    # Two squares along each axis span its parabolas wherever they are, so they need not move.
    is_fixed = activation == "square" and not is_rotated
    layers = [HiddenLayer(activation, first, (with_ones(along) != 0) & (not is_fixed))]

    entering = outputs_of((*layers,), with_ones(points))
    sums = _spanning_one(entering, regress(entering, ranks))
    for name in middle:
        gentle = POLICY.spread * TRAITS[name].bend * sums
        gentle[:, -1] += POLICY.kink_offset * TRAITS[name].homogeneous
        layers.append(HiddenLayer(name, gentle, np.ones(sums.shape, bool)))
        entering = outputs_of((layers[-1],), entering)
        sums = _spanning_one(entering, regress(entering, ranks))
    if outer == "exp":  # Each rises toward the end where the target is furthest from its median.
        skew = np.sign(targets.mean(axis=0) - np.median(targets, axis=0) + 1e-300)
        slopes = np.outer(1 + np.arange(POLICY.outer_exponentials), skew).ravel()
        offsets = -np.abs(slopes)
    else:
        slopes = np.full(POLICY.outer * len(sums), POLICY.outer_sharpness * TRAITS[outer].bend)
        offsets = slopes * np.repeat(np.linspace(-0.7, 1, POLICY.outer), len(sums))
    last = slopes[:, None] * np.resize(sums, (len(slopes), sums.shape[1]))
    last[:, -1] += offsets
    return *layers, HiddenLayer(outer, last, np.ones(last.shape, bool))


def _spanning_one(entering: Array, neurons: Array) -> Array:
    """Return neurons whose arguments are shifted and scaled to span [-1, 1]."""
    z = entering @ neurons.T
    neurons[:, -1] -= z.min(axis=0) / 2 + z.max(axis=0) / 2
    return np.asarray(neurons / np.maximum(np.ptp(z, axis=0) / 2, 1e-3)[:, None])


def _principal(points: Array, values: Array) -> Array:
    """Return the (d, d) principal Hessian directions (Li), scaled to the points' spread."""
    d = points.shape[1]
    i, j = np.triu_indices(d, 1)
    terms = with_ones(np.hstack([points, points**2, points[:, i] * points[:, j]]))
    (factors,) = regress(terms, values[:, None])
    hessian = np.diag(2 * factors[d : 2 * d])
    hessian[i, j] = hessian[j, i] = factors[2 * d : -1]
    directions: Array = np.linalg.eigh(hessian)[1].T
    return np.asarray(directions / (1e-3 + np.abs(points @ directions.T).max(axis=0)[:, None]))
