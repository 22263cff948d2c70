"""Adding neurons to the layers of a deep fit, and dropping them.

A neuron is judged by the weights that leave it, once the other weights have adapted: by a Schur
complement of the Gauss-Newton matrix.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..core.activations import TRAITS
from ..core.arguments import Array
from .blas import serial_blas
from .least_squares import LeastSquares, Solved
from .starts import outputs_of, regress
from .weights import FitWeights, HiddenLayer, unflatten


@dataclass(frozen=True)
class ReshapingPolicy:
    # Candidates for each layer: as many as have this many weights leaving them, within limits.
    leaving: int = 100
    candidates: tuple[int, int] = 8, 40
    # A fixed layer gets none until the next is this many times as wide, since more freedom would
    # only slow a fit that does not need it.
    before_unfixing: float = 2
    # They are shaped on this many rows.
    rows: int = 1500
    # A candidate's argument has a spread over the rows between these, even in its logarithm, or is
    # within a factor of its parent's. Its offset, at a row with a large residual, has this size.
    spreads: tuple[float, float] = 0.2, 2.5
    gentle_spreads: tuple[float, float] = 0.1, 0.5
    parent_factor: float = 2
    offset: float = 0.4
    # A bump falls off over a distance between these, and by a further factor along each axis.
    radii: tuple[float, float] = 0.2, 1.5
    stretch: float = 0.3
    # The damping is at least this share of the diagonal, so that the factor exists.
    least_damping: float = 1e-12


POLICY = ReshapingPolicy()


@serial_blas()
def widen(
    fit: LeastSquares, weights: float, most: int, gently: bool, rng: np.random.Generator
) -> None:
    """Add up to `most` neurons with about this many free weights, wherever they gain most.

    A sharp neuron gains most at first, but only mends its own neighbourhood. A fit that is still
    finding its way ends better if it is widened `gently`, with nearly linear ones.
    """
    layers, readout = fit.weights.layers, fit.weights.readout
    followers = [len(layer.weights) for layer in layers[1:]] + [readout.shape[1]]
    offers = []
    for index, (layer, after) in enumerate(zip(layers, followers, strict=True)):
        offer = _candidates(
            fit, index, int(np.clip(POLICY.leaving / after, *POLICY.candidates)), gently, rng
        )
        is_open = layer.free.any() or after >= POLICY.before_unfixing * len(layer.weights)
        offers.append(offer if is_open else _some(offer, slice(0)))
    # The last layer's candidates leave through the readout, so a copy of that is a layer here.
    top = np.roll(readout.T, -1, axis=1)
    top_layer = HiddenLayer("identity", top, np.ones(top.shape, bool))
    wide = _joined((*layers, top_layer), [*offers, _some(top_layer, slice(0))])
    numbers = _numbers(wide)
    old, groups, owners = [], [], []
    for index, layer in enumerate((*layers, top_layer)):
        own = numbers[index][: len(layer.weights)]
        inputs = layer.weights.shape[1] - 1
        old.append(np.delete(own, np.s_[inputs:-1], axis=1)[layer.free])
        groups += list(own[:, inputs:-1].T)
        owners += [(index - 1, k) for k in range(own.shape[1] - inputs - 1)]

    outputs = readout.shape[1]
    whole = FitWeights.of(wide, np.eye(outputs + 1, outputs, -1))
    places, count = np.concatenate(old + groups), sum(map(len, groups))
    system = fit.matrix(whole, places, is_projected=False)
    damping = np.where(places < numbers[-1][0, 0], fit.stepper.damping * fit.loss, fit.ridge**2)
    if not system.factor(damping + POLICY.least_damping * system.diagonal() + 1e-300):
        return
    corner = system.corner(count)
    target = corner @ system.solve(fit.descent(whole, fit.solved.misfits)[places])[-count:]
    prices = [offers[index].free[k].sum() + followers[index] for index, k in owners]
    chosen = [np.zeros(len(offer.weights), bool) for offer in offers]
    for group in _best_groups(corner, target, list(map(len, groups)), prices, weights)[:most]:
        chosen[owners[group][0]][owners[group][1]] = True
    fit.adopt_layers(_joined(layers, list(map(_some, offers, chosen))))


def _some(layer: HiddenLayer, neurons: Array | slice) -> HiddenLayer:
    return layer._replace(weights=layer.weights[neurons], free=layer.free[neurons])


def _numbers(layers: tuple[HiddenLayer, ...]) -> list[Array]:
    """Return the number of each weight, in the layers' shapes."""
    weights = [layer.weights for layer in layers]
    return unflatten(np.arange(sum(each.size for each in weights)), weights)


def _joined(layers: tuple[HiddenLayer, ...], extra: list[HiddenLayer]) -> tuple[HiddenLayer, ...]:
    """Return the same function with more neurons in each layer, which nothing reads yet."""
    joined, added = [], 0
    for layer, more in zip(layers, extra, strict=True):
        weights = np.insert(np.vstack([layer.weights, more.weights]), [-1] * added, 0, axis=1)
        free = np.insert(np.vstack([layer.free, more.free]), [-1] * added, True, axis=1)
        joined.append(HiddenLayer(layer.activation, weights, free))
        added = len(more.weights)
    return tuple(joined)


def _best_groups(
    columns: Array, target: Array, sizes: list[int], prices: list[int], budget: float
) -> list[int]:
    """Choose groups of adjacent columns greedily, by the gain on a target for the price."""
    ends = np.cumsum(sizes)
    chosen: list[int] = []
    while budget > 0 and len(chosen) < len(sizes):
        normal, pulls = columns.T @ columns, columns.T @ target
        gains = np.zeros(len(sizes))
        for group in set(range(len(sizes))) - set(chosen):
            own = slice(ends[group] - sizes[group], ends[group])
            block = normal[own, own]
            block = block + (1e-12 * block.trace() + 1e-300) * np.eye(sizes[group])
            gains[group] = pulls[own] @ np.linalg.solve(block, pulls[own]) / prices[group]
        if not gains[best := int(gains.argmax())] > 0:
            break
        basis = np.linalg.qr(columns[:, ends[best] - sizes[best] : ends[best]])[0]
        columns = columns - basis @ (basis.T @ columns)
        chosen.append(best)
        budget -= prices[best]
    return chosen


def _candidates(
    fit: LeastSquares, index: int, count: int, gently: bool, rng: np.random.Generator
) -> HiddenLayer:
    """Return neurons for one layer that bend where the residual is large.

    They are variants of its own neurons, blends of two, random ones, and in later layers bumps.
    """
    layers = fit.weights.layers
    activation, own, own_free = layers[index]
    traits, n = TRAITS[activation], len(fit.points)
    misfit = np.square(fit.residuals).sum(axis=1) + 1e-300
    rows = np.append(
        rng.choice(n, count, p=misfit / misfit.sum()), rng.permutation(n)[: POLICY.rows]
    )
    points = fit.points[rows]
    entering = outputs_of(layers[:index], points)

    def standardised(weights: Array) -> Array:
        least = 1e-12 * np.abs(weights).max(axis=1) + 1e-100  # What enters may be constant.
        return np.asarray(weights / ((entering @ weights.T).std(axis=0) + least)[:, None])

    def log_uniform(low: float, high: float) -> Array:
        return np.exp(rng.uniform(math.log(low), math.log(high), (count, 1)))

    parents, others = rng.integers(len(own), size=(2, count))
    blends = standardised(own[parents]) + rng.normal(size=(count, 1)) * standardised(own[others])
    fresh = rng.normal(size=(count, own.shape[1])) / (entering.std(axis=0) + 0.01)
    spreads = (
        log_uniform(*(POLICY.gentle_spreads if gently else POLICY.spreads))
        * traits.bend
        * rng.choice([-1, 1], (count, 1))
    )
    kinds = [
        own[parents] * log_uniform(1 / POLICY.parent_factor, POLICY.parent_factor),
        standardised(blends) * spreads,
        standardised(fresh) * spreads,
    ]
    if index:
        radii = log_uniform(*POLICY.radii) * rng.lognormal(0, POLICY.stretch, points[:count].shape)
        bowls = np.square((points[:, None] - points[:count]) / radii).sum(axis=2)
        kinds.append(regress(entering, -bowls))
    own_free = (own != 0) | own_free
    # Sparse neurons are cheap, so where a layer has them, half of the candidates are alike.
    kind = rng.integers(len(kinds), size=count) * (own_free.all() | (np.arange(count) % 2))
    kind = 1 + np.arange(count) % 2 if gently else kind
    weights = np.array(kinds)[kind, np.arange(count)]
    offsets = 0 if traits.homogeneous else POLICY.offset * traits.bend * rng.normal(size=count)
    weights[:, -1] += offsets - (weights * entering[:count]).sum(axis=1)
    if traits.homogeneous:
        weights[:, -1] += (kind == 3) * POLICY.offset
        weights = standardised(weights)
    if activation == "exp":
        weights[:, -1] -= (entering @ weights.T).max(axis=0)
    return HiddenLayer(activation, weights, own_free[parents] | (kind > 0)[:, None])


@serial_blas()
def narrow(fit: LeastSquares, most: int) -> None:
    """Drop up to `most` neurons of any layers, least needed first."""
    for _ in range(most):
        layers = fit.weights.layers
        options = [_without_one(fit, index) for index in range(len(layers) - 1)]
        before = fit.solved
        if fit.weights.width > 1:
            fit.prune(1)
            options.append(fit.solved)
        best = min(filter(None, options), key=lambda solved: solved.loss, default=before)
        fit.take(best)
        if fit.solved is before:
            return


def _without_one(fit: LeastSquares, index: int) -> Solved | None:
    """Drop the inner neuron that the next layer best does without: Optimal Brain Surgeon."""
    layers = list(fit.weights.layers)
    layer, after = layers[index : index + 2]
    if len(layer.weights) < 2:
        return None
    places = _numbers(fit.weights.layers)[index + 1].T.ravel()
    system = fit.matrix(fit.weights, places)
    damping = fit.stepper.damping * fit.loss + POLICY.least_damping * system.diagonal()
    if not system.factor(damping + 1e-300):
        return None
    root = np.linalg.inv(system.corner(len(places))).reshape(-1, len(after.weights), len(places))
    blocks = np.einsum("hip,hjp->hij", root[:-1], root[:-1])
    leaving = after.weights.T[:-1]
    pulls = (np.linalg.pinv(blocks, hermitian=True) @ leaving[..., None])[..., 0]
    least = int((pulls * leaving).sum(axis=1).argmin())
    weights = after.weights - (root @ (pulls[least] @ root[least])).T
    layers[index] = _some(layer, np.arange(len(layer.weights)) != least)
    layers[index + 1] = after._replace(
        weights=np.delete(weights, least, 1), free=np.delete(after.free, least, 1)
    )
    return fit.solve(tuple(layers))
