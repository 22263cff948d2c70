"""Sampling where a relative tolerance is tightest: at an output's zeros, and its smallest values.

The band around a zero may be far too thin for random points or climbs. The network's zeros cost no
calls to find, and are near enough: where it is zero, its error is all of f.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from ..problem.sampler import Sampler
from .climbs import Climbs, effort_within, even_steps
from .probes import spread


@dataclass(frozen=True)
class ValleyPolicy:
    # Outputs whose sizes differ by less than this factor have no valley to speak of.
    least_depth: float = 3
    # With more outputs than this, each search takes some of them at random.
    most_outputs: int = 8
    # Newton's method halves the distance to a double zero in each step.
    steps: int = 30
    longest_step: float = 0.25
    # A point that gains nothing for this many halvings of its step is at the bottom.
    most_halvings: int = 8
    # The shares of a search's calls, and the most, for probes and for climbs along the valleys.
    probe_share: float = 0.05
    most_probes: int = 1000
    climb_share: float = 0.05
    climb_calls_per_input: int = 600
    rounds: int = 12
    climb_step: float = 0.05


POLICY = ValleyPolicy()


def _outputs(samples: Sampler, rng: np.random.Generator) -> list[int]:
    if samples.tolerance.floor is None:
        return []
    sizes = samples.sizes
    is_deep = sizes.max(axis=0) / POLICY.least_depth > sizes.min(axis=0)
    outputs: list[int] = rng.permutation(np.flatnonzero(is_deep))[: POLICY.most_outputs].tolist()
    return outputs


def _descend(network: Network, samples: Sampler, output: int, unit: Array) -> Array:
    """Move points of the unit cube toward an output's zeros, by damped Newton steps."""
    chart, unit = samples.target.chart, unit.copy()

    def value_at(unit: Array) -> Array:
        return samples.outputs_of(network, chart.from_unit(unit))[:, output].astype(float)

    values, reach, active = value_at(unit), np.ones(len(unit)), np.arange(len(unit))
    for _ in range(POLICY.steps):
        here, points = unit[active], chart.from_unit(unit[active])
        slopes = samples.gradients_of(network, points, output)[:, chart.axes]
        with np.errstate(all="ignore"):
            slopes = slopes * chart.rates(points)
            downhill = -slopes * (chart.high - chart.low) / values[active, None]
            downhill *= np.where(downhill > 0, here < 1, here > 0)
            length = np.linalg.norm(downhill, axis=1, keepdims=True)
            step = np.minimum(1 / length, POLICY.longest_step) * reach[active, None]
            moved = np.clip(here + np.nan_to_num(downhill / length * step), 0, 1)
        found = value_at(moved)
        gains = np.abs(found) < np.abs(values[active])
        unit[active[gains]], values[active[gains]] = moved[gains], found[gains]
        reach[active] = np.where(gains, np.minimum(2 * reach[active], 1), reach[active] / 2)
        if not len(active := active[reach[active] > 2.0**-POLICY.most_halvings]):
            break
    return unit


def valley_floors(
    network: Network, samples: Sampler, count: float, rng: np.random.Generator
) -> Array:
    """Return up to `count` points of the unit cube, if any relative output has a valley."""
    target, outputs = samples.target, _outputs(samples, rng)
    found = [np.empty((0, target.dimension))]
    for output in outputs if count >= len(outputs) else []:
        starts = target.probes(spread(int(count / len(outputs)), target.dimension, rng), rng)
        found.append(np.unique(_descend(network, samples, output, target.to_unit(starts)), axis=0))
    return np.vstack(found)


def probe_valleys(
    network: Network, samples: Sampler, count: float, rng: np.random.Generator
) -> None:
    """Add the `valley_floors` to the samples."""
    if len(floors := valley_floors(network, samples, count, rng)):
        samples.add(samples.target.from_unit(floors))


def search_valleys(
    network: Network, samples: Sampler, aims: Array, calls: float, rng: np.random.Generator
) -> None:
    """Probe the valleys, and climb the error along those that cross zero, as part of `calls`."""
    target = samples.target
    probe_valleys(network, samples, min(POLICY.probe_share * calls, POLICY.most_probes), rng)
    values = samples.values
    outputs = [j for j in _outputs(samples, rng) if values[:, j].min() < 0 < values[:, j].max()]
    for output in outputs if target.dimension > 1 else []:

        def residual_at(unit: Array, output: int = output) -> Array:
            samples.add(target.from_unit(_descend(network, samples, output, unit)))
            return samples.residuals(network)[-len(unit) :, output : output + 1]

        each = min(
            POLICY.climb_share * calls / len(outputs),
            POLICY.climb_calls_per_input * target.dimension,
        )
        if effort := effort_within(samples, each, POLICY.rounds):
            sizes = samples.sizes[:, output]
            low = sizes <= POLICY.least_depth * sizes.min()
            climbs = Climbs(residual_at, even_steps(POLICY.climb_step), aims[[output]], rng)
            climbs.run(
                samples.unit_points[low], samples.residuals(network)[low][:, [output]], *effort
            )
