"""ReLU networks for a curve: a broken line, or a parabolic spline whose arcs share one squarer.

A broken line needs knots in proportion to tol^(-1/2), and parabolic arcs to tol^(-1/3). Any such
spline is a broken line plus A z^2 - B w^2, where z and w are broken lines in [0, 1] on the same
knots: on each arc, one of them has the slope that gives its curvature. Sawtooth layers square them.
"""

from collections.abc import Iterator

import numpy as np

from ...core.activations import LEAK
from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...core.extension import native
from ...core.forms.interpolants import TwoSidedInterpolant
from ...core.layers import Dense, as_dense
from ...core.network import Network
from ...verify.composed.obstacle import Obstacle
from ..algebra import compose, linear, side_by_side
from ..gates import relu_square, teeth_for
from .curves import Curve
from .policy import KINKED

TOO_MANY_KINKS = "it needs too many straight pieces to prove. A smooth activation needs far fewer"


def kinked_fits(curve: Curve) -> Iterator[Network]:
    """Yield networks within the curve's tolerance."""
    if curve.chords() > KINKED.most_chords:
        raise Obstacle(TOO_MANY_KINKS)
    (x, y), tolerance = _tabulate(curve), (1 - KINKED.resolved) * curve.tolerance
    knots = native.choose_knots(x, y[:, None] / tolerance)
    yield _broken_line(x[knots], y[knots, None])
    for teeth in KINKED.teeth if len(knots) > KINKED.few_knots else ():
        ends, bends = _arcs(x, y, tolerance / 2, tolerance * 4.0**teeth)
        yield _spline(x[ends], y[ends], bends, tolerance / 2)
        if np.abs(bends).max() < tolerance * 4.0 ** (teeth - 1):
            return


def _tabulate(curve: Curve) -> tuple[Array, Array]:
    """Return (n,) points and values whose chords follow the curve."""
    x, y = curve.points, curve.values
    while True:
        middles = x[:-1] / 2 + x[1:] / 2
        values = curve(middles)
        gaps = np.abs(values - y[:-1] / 2 - y[1:] / 2) * ((x[:-1] < middles) & (middles < x[1:]))
        split = np.flatnonzero(gaps > KINKED.resolved * curve.tolerance)
        if not len(split) or len(x) > KINKED.most_chords / KINKED.resolved:
            return x, y
        x, y = np.insert(x, split + 1, middles[split]), np.insert(y, split + 1, values[split])


def _broken_line(x: Array, y: Array) -> Network:
    (weight, bias), (readout, constant) = TwoSidedInterpolant(x, y).literal()
    readout[:, 0] = 0  # Without its first neuron, the line goes straight on past both ends.
    used = readout.any(axis=0) | (not readout.any())
    return Network([Dense(weight[used], bias[used], "relu"), Dense(readout[:, used], constant)])


def _arcs(x: Array, y: Array, tolerance: float, most_bend: float) -> tuple[list[int], Array]:
    """Return the ends of the longest arcs, and each one's a in chord + a s (s - 1), s in [0, 1]."""

    def bend_of(first: int, last: int) -> float | None:
        s = (x[first : last + 1] - x[first]) / (x[last] - x[first])
        gaps, arch = y[first : last + 1] - y[first] - s * (y[last] - y[first]), s * (s - 1)
        if last == first + 1 or np.abs(gaps).max() <= tolerance:
            return 0
        bend = float(gaps @ arch / (arch @ arch))
        fits = abs(bend) <= most_bend and np.abs(gaps - bend * arch).max() <= tolerance
        return bend if fits else None

    ends, bends = [0], []
    while (first := ends[-1]) < len(x) - 1:
        check_deadline()
        good, bad = first + 1, len(x)
        while bad - good > 1:  # Double the length until an arc fails, and then bisect.
            trial = (good + bad) // 2 if bad < len(x) else min(2 * good - first, len(x) - 1)
            good, bad = (good, trial) if bend_of(first, trial) is None else (trial, bad)
        ends.append(good)
        bends.append(bend_of(first, good))
    return ends, np.array(bends, float)


def _spline(x: Array, y: Array, bends: Array, tolerance: float) -> Network:
    signs = [sign for sign in (1, -1) if (sign * bends > 0).any()]
    lines, parts, heights, constant = [], [], [], 0.0
    for sign in signs:
        height, zigzag = _zigzag(np.maximum(sign * bends, 0))
        # The squarer errs only upward, so the constant takes off half of its excess.
        teeth, excess = teeth_for(height, 0, 2 * tolerance / len(signs))
        constant -= sign * excess / 2
        y = y - sign * height * zigzag**2
        lines.append(zigzag)
        parts.append(relu_square(teeth))
        heights.append(sign * height)
    # The broken line stays positive, so that one neuron in each layer carries it.
    least = float(y.min() - np.ptp(y) - np.abs(bends).max())
    depth = max((len(part.widths) for part in parts), default=0)
    carrier = Network([*[Dense([[1.0]], 0, "relu")] * depth, Dense([[1.0]], 0)])
    return compose(
        linear([[1, *heights]], least + constant),
        side_by_side(carrier, *parts),
        _broken_line(x, np.column_stack([y - least, *lines])),
    )


def _zigzag(bends: Array) -> tuple[float, Array]:
    """Return the least A that was found, and z at the knots, with A (change in z)^2 = each bend."""
    for height in float(bends.max()) * np.array([1, 2, 4]):  # Steps of a half always have room.
        zigzag = [0.0]
        for step in np.sqrt(bends / height).tolist():
            zigzag.append(zigzag[-1] + (step if zigzag[-1] < 0.5 else -step))
        if min(zigzag) >= 0 and max(zigzag) <= 1:
            break
    return float(height), np.array(zigzag)


def respelled(network: Network, activation: str, points: Array) -> Network:
    """Return a ReLU network in "leaky_relu" or "clip01" neurons, equal near some (n,) points."""
    if activation == "relu":
        return network
    stages, values = [], points[:, None]
    for layer in network.layers[:-1]:
        weight, eye = as_dense(layer.weight), np.eye(layer.shape[0])
        values = Network([layer])(values)
        if activation == "clip01":
            sizes = 2 * np.where(values.any(axis=0), values.max(axis=0), 1)
            stages.append(Dense(weight / sizes[:, None], layer.bias / sizes, activation))
            stages.append(Dense(eye * sizes, 0))
        else:  # relu(z) is (leaky(z) + LEAK leaky(-z)) / (1 - LEAK^2).
            mirrored = np.vstack([weight, -weight]), np.append(layer.bias, -layer.bias)
            stages.append(Dense(*mirrored, activation))
            stages.append(Dense(np.hstack([eye, LEAK * eye]) / (1 - LEAK**2), 0))
    return compose(Network(network.layers[-1:]), Network(stages))
