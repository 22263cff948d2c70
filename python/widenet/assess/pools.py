"""Pools of points of the unit cube, on which a function that costs no calls is searched."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..problem.target import Target


@dataclass(frozen=True)
class EvolutionPolicy:
    # Generations: a few, and one more for every few inputs, up to a limit.
    rounds: int = 3
    inputs_per_round: int = 4
    most_rounds: int = 10
    parents: int = 24
    children: int = 200
    # Steps are drawn over these decades. The longest end on a face, where errors tend to peak.
    step_decades: tuple[float, float] = -2, 0.5


POLICY = EvolutionPolicy()


def covering(target: Target, unit: Array, rng: np.random.Generator) -> Array:
    """Return points that cover the domain as `unit` covers the cube."""
    return target.to_unit(target.nearest(target.probes(unit, rng))).clip(0, 1)


def evolve(
    heights_at: Callable[[Array], Array], unit: Array, target: Target, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Add mutations of the highest points, and return all the points and their (n, k) heights.

    This is an evolution strategy, in which each of the k heights has its own parents.
    """
    heights, d = heights_at(unit), unit.shape[1]
    for _ in range(min(POLICY.rounds + d // POLICY.inputs_per_round, POLICY.most_rounds)):
        parents = np.argsort(-heights, axis=0, kind="stable")
        parents = parents[: max(POLICY.parents // heights.shape[1], 1)].ravel()
        count = max(POLICY.children, len(parents))
        steps = 10 ** rng.uniform(*POLICY.step_decades, (count, 1)) * rng.normal(size=(count, d))
        moves = rng.random((count, d)) < rng.random((count, 1)) ** 2
        moves[np.arange(count), rng.integers(d, size=count)] = True
        moved = np.clip(unit[np.resize(parents, count)] + steps * moves, 0, 1)
        children = target.to_unit(target.nearest(target.from_unit(moved))).clip(0, 1)
        unit, heights = np.vstack([unit, children]), np.vstack([heights, heights_at(children)])
    return unit, heights
