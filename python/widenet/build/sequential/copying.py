"""A network that copies a statistical model, at no cost in calls."""

from dataclasses import dataclass

import numpy as np

from ...assess.pools import covering
from ...core.arguments import Array
from ...core.network import Network
from ...solvers.distillation import Teacher, distil
from ...solvers.frames import Frame
from ...solvers.kriging import Kriging
from ...solvers.transforms import Links
from ...verify.falsification import scatter
from ..request import Request


@dataclass(frozen=True)
class CopyPolicy:
    # The width at which a copy has stopped gaining on the model: some neurons for each call, and
    # some more, up to a limit for the sake of time.
    neurons_per_call: float = 4
    extra_neurons: int = 200
    most_neurons: int = 1500
    # An exponential readout costs a layer, so it must cut the copy's error by this factor.
    gain: float = 2
    # With one input, each gap between samples is split into this many for the copy.
    parts: int = 4


POLICY = CopyPolicy()


def copy_of(
    model: Kriging, request: Request, goals: Array, limits: Array, most_width: int | None
) -> Network:
    """Return a network whose typical distance from the model is near the (m,) `goals`.

    The model's values are first clipped to the (2, m) `limits`.
    """
    samples = request.samples
    width = int(POLICY.neurons_per_call * len(model.residuals)) + POLICY.extra_neurons
    width = min(width, most_width or POLICY.most_neurons, POLICY.most_neurons)
    outputs = samples.values.shape[1]
    least = samples.tolerance.least_sizes(outputs)
    is_relative = np.zeros(outputs, bool) if least is None else ~np.isnan(least)
    logs = Links.logarithmic(samples.values, np.where(model.is_log, 0, np.nan))
    network, excess = _copy(model, request, goals, limits, width, logs.only(is_relative))
    if excess > POLICY.gain and request.may_add_layers and (model.is_log & ~is_relative).any():
        other, other_excess = _copy(model, request, goals, limits, width, logs)
        return other if POLICY.gain * other_excess < excess else network
    return network


def _subdivided(unit: Array) -> Array:
    """Add points between (n, 1) samples. Where those crowd, sharp neurons could spike unseen."""
    ranks = np.arange(POLICY.parts * (len(unit) - 1) + 1) / POLICY.parts
    points: Array = np.interp(ranks, np.arange(len(unit)), np.sort(unit[:, 0]))[:, None]
    return points


def _copy(
    model: Kriging, request: Request, goals: Array, limits: Array, width: int, links: Links
) -> tuple[Network, float]:
    """Return the network, and its distance from the model in goals."""
    samples, target, rng = request.samples, request.samples.target, request.rng
    chart, known = target.chart, samples.unit_points
    readouts = links.forward(samples.values)
    centre = readouts.min(axis=0) / 2 + readouts.max(axis=0) / 2

    def draw(count: int) -> Array:
        points: Array = 2 * covering(target, scatter(count, target.dimension, rng), rng) - 1
        return points

    def teach(points: Array) -> tuple[Array, Array]:
        values = model.mean(np.clip(points / 2 + 0.5, 0, 1))
        values = values.clip(*limits)
        allowed = goals * (samples.tolerance.sizes(values) / np.abs(links.slopes(values)))
        return links.forward(values) - centre, allowed

    frame = Frame(chart.low / 2 + chart.high / 2, chart.high / 2 - chart.low / 2)
    # Inputs far from the origin have fewer digits to spare.
    rounding = float(np.finfo(request.dtype).eps * (1 + np.abs(frame.origin / frame.scale).max()))
    if target.dimension == 1:
        known = _subdivided(known)
    teacher = Teacher(teach, draw, 2 * known - 1, terms=model.terms)
    weights, excess = distil(teacher, request.activation, width, rounding, rng)
    readout = weights.readout.copy()
    readout[0] += centre
    return request.network(*frame.unfold(weights.hidden), readout, links), excess
