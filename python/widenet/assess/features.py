"""Looking for a target's own features, such as the tips of cones and the tops of bumps.

A fit that has no sample near one is smooth there, so its error gives no lead until very close. The
target does: the feature is often where it is highest or lowest, and nearly always where it is least
like a polynomial.
"""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev

from ..core.arguments import Array
from ..core.network import Network
from ..problem.sampler import Sampler
from ..verify.falsification import calls_per_round, climb
from .climbs import Climbs, effort_within, even_steps
from .probes import toward_middle


@dataclass(frozen=True)
class FeaturePolicy:
    # Outputs that get climbers of their own.
    most_outputs: int = 8
    # A plateau has no tail to follow, so only a probe that lands on it finds it. With this many
    # inputs, those near the middle have far the best chance.
    middle_inputs: tuple[int, int] = 6, 100
    middle_probes_per_input: int = 600
    # With a budget, the shares of the calls for those probes, and for the extremes.
    middle_share: float = 1 / 3
    extreme_share: float = 1 / 3
    # For the extremes, a climber for each sign and zone. The way may be long, so the climbs are
    # too, and start with long steps.
    climbers: int = 4
    rounds: int = 40
    step: float = 0.25
    # A climb to a network's largest size starts from the highest of many samples.
    size_rounds: int = 10
    # Roughness is the size of the last Chebyshev coefficients along an axis, from this many nodes.
    # A smooth background has next to none, so a bump shows even where its tail is 1e-9 of that.
    nodes: int = 10
    last_coefficients: int = 2
    # With fewer inputs, probes come near enough to any feature. With more, the lines cost too much.
    rough_inputs: tuple[int, int] = 3, 100
    # Climbs of roughness: each has its own axis, and starts from the roughest of some lines.
    fewest_rough_climbs: int = 2
    starting_lines: int = 24
    rough_rounds: int = 14
    # Roughness below this share of the values is rounding.
    rounding: float = 1e-14
    # Points on the last line, which place the feature along it.
    last_line: int = 65


POLICY = FeaturePolicy()


def find_features(samples: Sampler, calls: float, rng: np.random.Generator) -> None:
    """Sample the middle, the target's extremes and where it is roughest, within some calls."""
    d, outputs = samples.target.dimension, samples.values.shape[1]
    end = samples.target.calls + min(calls, samples.calls_left)
    if POLICY.middle_inputs[0] <= d <= POLICY.middle_inputs[1]:
        count = int(min(POLICY.middle_probes_per_input * d, POLICY.middle_share * calls))
        samples.probe(toward_middle(rng.random((count, d)), rng), rng)
    _climb_to_extremes(samples, POLICY.extreme_share * calls, rng)
    # A line that leaves a region bends along its boundary, which would pass for roughness.
    if samples.target.domain.where or not POLICY.rough_inputs[0] <= d <= POLICY.rough_inputs[1]:
        return
    lines = POLICY.starting_lines + POLICY.rough_rounds * calls_per_round(d)
    count = min(max(outputs, POLICY.fewest_rough_climbs), POLICY.most_outputs)
    axes, order = rng.permutation(d), rng.permutation(outputs)
    for i in range(count):
        if samples.target.calls + lines * POLICY.nodes + POLICY.last_line <= end:
            _climb_to_roughest(samples, int(axes[i % d]), int(order[i % outputs]), rng)


def _climb_to_extremes(samples: Sampler, calls: float, rng: np.random.Generator) -> None:
    target, values = samples.target, samples.values
    climbers = POLICY.climbers * min(values.shape[1], POLICY.most_outputs)
    wanted = climbers * POLICY.rounds * calls_per_round(target.dimension)
    if effort := effort_within(samples, min(calls, wanted), POLICY.rounds):
        level = np.median(values, axis=0)
        climbs = Climbs(
            lambda unit: samples.add(target.from_unit(unit)) - level,
            even_steps(POLICY.step),
            np.ptp(values, axis=0) + 1e-300,
            rng,
        )
        climbs.run(samples.unit_points, values - level, *effort)


def _climb_to_roughest(samples: Sampler, axis: int, output: int, rng: np.random.Generator) -> None:
    """Move a line that runs along one axis, until it passes through a feature of one output."""
    target, d = samples.target, samples.target.dimension
    nodes = chebyshev.chebpts1(POLICY.nodes)
    last_terms = chebyshev.chebvander(nodes, POLICY.nodes - 1)[:, -POLICY.last_coefficients :]
    size = np.abs(samples.values[:, output]).max() + 1e-300

    def along(unit: Array, places: Array) -> Array:
        lines = np.repeat(unit.reshape(-1, 1, d), len(places), axis=1)
        lines[..., axis] = places
        values = samples.add(target.from_unit(lines.reshape(-1, d)))[:, output]
        return values.reshape(*unit.shape[:-1], len(places))

    def roughness(trials: Array, who: Array | None = None) -> Array:
        coefficients = np.einsum("...n,nc->c...", along(trials, (nodes + 1) / 2), last_terms)
        sizes: Array = functools.reduce(np.hypot, coefficients)
        return sizes

    starts = toward_middle(rng.random((POLICY.starting_lines, d)), rng)
    starts[0] = 0.5
    heights = roughness(starts)
    if heights.max() > POLICY.rounding * size:
        top, step = heights.argmax(axis=0, keepdims=True), np.array(POLICY.step)
        peak, _ = climb(roughness, starts[top], heights[top], step, rng, POLICY.rough_rounds)
        along(peak, np.linspace(0, 1, POLICY.last_line))


def largest_sizes(network: Network, samples: Sampler, errors: Array) -> Array:
    """Return the (m,) most that the units of the errors reach, given those errors.

    The network stands in for the target between the samples, so this costs no calls.
    """
    target, outputs = samples.target, len(errors)

    def sizes_at(unit: Array) -> Array:
        values = samples.outputs_of(network, target.nearest(target.from_unit(unit)))
        return samples.tolerance.sizes(np.nan_to_num(values.astype(float)))

    known = samples.sizes.max(axis=0)
    climbs = Climbs(sizes_at, even_steps(POLICY.step), known, np.random.default_rng(0))
    peaks = climbs.run(
        samples.unit_points, samples.sizes, POLICY.climbers * outputs, POLICY.size_rounds
    )
    # f is at most the network over 1 - error. A network that is far off says little of f.
    with np.errstate(over="ignore"):
        reached = sizes_at(peaks).max(axis=0) / np.maximum(1 - errors, 0.5)
    is_relative = ~np.isnan(np.full(outputs, samples.tolerance.floor, float))
    return np.where(is_relative, np.maximum(known, reached), 1)
