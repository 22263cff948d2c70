"""One layer of smooth neurons for a curve, by orthogonal least squares on a multiscale dictionary.

Each step takes the candidate that lowers the regularised residual most, and projects it out of the
rest, which is modified Gram-Schmidt with pivoting. The ridge keeps weights, and so rounding, small.
"""

import math

import numpy as np

from ...assess.evaluators import activate
from ...core.activations import TRAITS
from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...core.network import Network, shallow
from ...verify.composed.obstacle import Obstacle
from .curves import Curve
from .policy import SMOOTH, Style


def fit_smooth(curve: Curve, style: Style) -> Network:
    """Return a layer within the curve's tolerance, or else the nearest that was found."""
    from scipy import linalg

    weights, biases = _candidates(curve, style.activation).astype(style.dtype).astype(float)
    if len(weights) * len(curve.points) > SMOOTH.most_entries:
        raise Obstacle(f"a piece of f has too many features for {style.activation} neurons")
    features = activate(style.activation, np.outer(weights, curve.points) + biases[:, None])
    sizes = np.maximum(np.abs(features).max(axis=1), 1)
    features /= sizes[:, None]
    means, level = features.mean(axis=1), curve.values.mean()
    scale = float(np.abs(curve.values - level).max()) or 1.0
    tolerance, ridge = curve.tolerance / scale, ridge_for(curve, style) * len(curve.points) ** 0.5

    # A row for each candidate and one for the values. Each choice adds a column for its ridge.
    n, most = len(curve.points), min(SMOOTH.most_neurons, len(weights))
    table = np.zeros((len(weights) + 1, n + most), order="F")
    table[:-1, :n], table[-1, :n] = features - means[:, None], (curve.values - level) / scale
    chosen: list[int] = []
    overlaps, best = np.empty((most, len(table))), (math.inf, np.zeros(0))
    for k in range(most):
        check_deadline()
        active = table[:, : n + k + 1]
        rows = active[:-1]
        gains = (rows @ active[-1]) ** 2 / (np.einsum("ij,ij->i", rows, rows) + ridge**2)
        gains[chosen] = -1
        chosen.append(pick := int(gains.argmax()))
        active[pick, -1] = ridge
        direction = active[pick] / np.linalg.norm(active[pick])
        overlaps[k] = active @ direction
        linalg.blas.dger(-1.0, overlaps[k], direction, a=active, overwrite_a=True)
        readout = linalg.solve_triangular(overlaps[: k + 1, chosen], overlaps[: k + 1, -1])
        if (error := np.abs(active[-1, :n]).max() + rounding_of(readout, style)) < best[0]:
            best = error, readout
        if error <= tolerance or k > len(best[1]) + SMOOTH.patience:
            break
    readout = scale * best[1]
    used = chosen[: len(readout)]
    constant = level - readout @ means[used]
    return shallow(
        weights[used, None], biases[used], [readout / sizes[used]], constant, style.activation
    )


def ridge_for(curve: Curve, style: Style) -> float:
    """Return the error that a readout of 1 counts as, for a neuron of size 1."""
    share = curve.tolerance / (float(np.ptp(curve.values)) / 2 + curve.tolerance)
    return max(SMOOTH.ridge * share, SMOOTH.least_ridge * float(np.finfo(style.dtype).eps))


def rounding_of(readout: Array, style: Style) -> float:
    """Return about what a proof allows for rounding, in neurons of size 1."""
    roundings = SMOOTH.roundings + len(readout)
    return roundings * float(np.finfo(style.dtype).eps) * float(np.abs(readout).sum())


def _candidates(curve: Curve, activation: str) -> Array:
    """Return the (2, k) weights and biases of the neurons to choose from."""
    (low, high), panels = curve.span, np.vstack([curve.parents, curve.panels])
    middle, half = low / 2 + high / 2, high / 2 - low / 2
    if activation == "sin":
        # A Fourier extension: frequencies closer together than the span alone would need.
        highest = SMOOTH.highest_rate * half / np.diff(curve.panels).min()
        count = int(min(SMOOTH.sines_per_radian * highest, SMOOTH.most_neurons))
        rates = np.arange(1, count + 1) / (SMOOTH.sines_per_radian * half)
        return np.hstack([[rates, phase - rates * middle] for phase in (0, np.pi / 2)])
    if activation == "exp":
        # Each is at most 1, and falls away from an end, as steeply as the panel there needs.
        parts = []
        for end, width in zip(curve.span, np.diff(curve.panels)[[0, -1], 0], strict=True):
            steepest = SMOOTH.highest_rate / min(width, half / 2)
            count = int(SMOOTH.rates_per_doubling * math.log2(steepest * half / SMOOTH.flattest))
            rates = np.geomspace(SMOOTH.flattest / half, steepest, count) * np.sign(end - middle)
            parts.append([rates, -rates * end])
        return np.hstack(parts)
    whole = _spread(np.array([curve.span]), SMOOTH.whole_steepnesses, SMOOTH.whole_centres)
    rates, centres = np.hstack([whole, _spread(panels, SMOOTH.steepnesses, SMOOTH.centres)])
    rates *= TRAITS[activation].bend
    if TRAITS[activation].growth:
        # A ramp's long side faces the nearer end, so that little of it has to be cancelled.
        rates *= np.where(centres < middle, -1, 1)
        rates, centres = np.append(rates, -rates[: whole.shape[1]]), np.append(centres, whole[1])
    return np.array([rates, -rates * centres])


def _spread(panels: Array, steepnesses: tuple[float, ...], count: int) -> Array:
    """Return the (2, k) rates and centres of neurons that cover each of some panels."""
    middles, halves = panels.mean(axis=1)[:, None, None], np.diff(panels)[:, None] / 2
    rates = np.array(steepnesses)[:, None] / halves
    centres = middles + SMOOTH.overhang * halves * np.linspace(-1, 1, count)
    return np.reshape(np.broadcast_arrays(rates, centres), (2, -1))
