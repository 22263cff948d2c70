"""Finding the corners and cusps of a region, where fits are worst and random points never fall."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array


@dataclass(frozen=True)
class TipPolicy:
    # Searches start from this many points that are far apart, and more for each input.
    searches: int = 12
    searches_per_input: int = 4
    most_searches: int = 40
    # Each has a population: some members, and more for each input.
    members: int = 6
    members_per_input: int = 4
    most_members: int = 40
    # It moves away from the mean of this many times as many of the nearest points.
    neighbourhood: int = 4
    rounds: int = 120
    # The range of the random factor on each difference.
    factors: tuple[float, float] = 0.4, 1.3
    # A search ends once its population is this small.
    settled: float = 1e-5
    # The way to a tip is kept too, one point in this many rounds.
    trail: int = 15
    # Points are tried on this many chords, and so many of the most isolated are kept.
    chords: int = 4000
    kept_on_chords: int = 64


POLICY = TipPolicy()


def find_tips(inside: Array, holds: Callable[[Array], Array], rng: np.random.Generator) -> Array:
    """Return points at and toward a region's tips, from (n, k) points of the unit cube inside it.

    A tip is locally the furthest point from the bulk beside it. Differential evolution (Storn and
    Price) finds those, since its steps narrow as the region does. It needs no call of f.
    """
    k = inside.shape[1]
    size = min(POLICY.members + POLICY.members_per_input * k, POLICY.most_members)
    count = min(POLICY.searches + POLICY.searches_per_input * k, POLICY.most_searches)
    # Farthest-point sampling favours the ends of thin parts.
    gaps, nearest = np.square(inside - inside.mean(axis=0)).sum(axis=1), []
    for _ in range(count):
        squares = np.square(inside - inside[gaps.argmax()]).sum(axis=1)
        nearest.append(np.argsort(squares, kind="stable")[: POLICY.neighbourhood * size])
        gaps = np.minimum(gaps, squares)
    centres = inside[nearest].mean(axis=1, keepdims=True)
    members = inside[nearest][:, :size]

    found = []
    for number in range(1, POLICY.rounds + 1):
        each, heights = np.arange(len(members))[:, None], np.square(members - centres).sum(axis=-1)
        best = members[each, heights.argmax(axis=1)[:, None]]
        is_open = np.ptp(members, axis=1).max(axis=1) > POLICY.settled
        is_kept = ~is_open | (number % POLICY.trail == 0)
        found.append(best[is_kept, 0])
        if not is_open.any():
            break
        a, b = members[each, rng.integers(members.shape[1], size=(2, *heights.shape))]
        factors = rng.uniform(*POLICY.factors, (2, *heights.shape, 1))
        trials = np.clip(members + factors[0] * (best - members) + factors[1] * (a - b), 0, 1)
        gains = (np.square(trials - centres).sum(axis=-1) > heights) & is_open[:, None]
        gains[gains] = holds(trials[gains])
        members, centres = np.where(gains[..., None], trials, members)[is_open], centres[is_open]
    tips = np.unique(np.vstack(found), axis=0)
    return np.vstack([tips, _along_thin_parts(tips, inside, holds, rng)])


def _along_thin_parts(
    tips: Array, inside: Array, holds: Callable[[Array], Array], rng: np.random.Generator
) -> Array:
    """Return points between tips that are far from all others, as they are in a thin channel."""
    from scipy.spatial import KDTree

    ends = tips[rng.integers(len(tips), size=(2, POLICY.chords))]
    points = ends[0] + rng.random((POLICY.chords, 1)) * (ends[1] - ends[0])
    points = points[holds(points)]
    gaps, chosen = np.asarray(KDTree(np.vstack([inside, tips])).query(points)[0]), []
    for _ in range(min(POLICY.kept_on_chords, len(points))):
        chosen.append(gaps.argmax())
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
    isolated: Array = points[chosen]
    return isolated
