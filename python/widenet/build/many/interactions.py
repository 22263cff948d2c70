"""Which inputs of a target interact, by group testing: about log d calls for each pair that does.

A sweep walks from one point to another, an axis at a time. If an axis has the same effect just
after its own step as at the end, it interacts with none of the axes between. Otherwise bisection
finds those that it does, as in recursive differential grouping.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arguments import Array
from .survey import Survey


@dataclass(frozen=True)
class InteractionPolicy:
    # An axis with more links is a hub. Hubs are taken to interact, and there may be as many.
    most_links: int = 20
    # These axes of a sweep go first, and show a dense target at little cost.
    pilot: int = 48
    # Random tests that look for what the sweeps have missed, and the most sweeps.
    tests: int = 200
    most_sweeps: int = 12
    # The most groups for each input.
    most_groups: int = 8


POLICY = InteractionPolicy()


def find_groups(survey: Survey) -> list[tuple[int, ...]] | None:
    """Return small sets of axes such that f is a sum of a function of each, if there are any."""
    d, rng, graph = survey.dimension, survey.rng, _Graph(survey)
    corner = rng.integers(2, size=d).astype(float)
    pairs = [(corner, 1 - corner), (rng.random(d), rng.random(d))]
    pairs += [(rng.random(d), hint) for hint in survey.hints]
    for _ in range(POLICY.most_sweeps + len(survey.hints)):
        if not (pairs := pairs or graph.counterexamples()):
            groups = graph.cliques()
            is_small = max(map(len, groups), default=0) <= POLICY.most_links
            return groups if is_small and len(groups) <= POLICY.most_groups * d else None
        if not graph.sweep(*pairs.pop(0)):
            break
    return None


class _Graph:
    """The axes that are known to matter, and the pairs that are known to interact."""

    def __init__(self, survey: Survey) -> None:
        self._survey, self._reader, d = survey, survey.reader, survey.dimension
        self._is_active, self._is_hub = np.zeros(d, bool), np.zeros(d, bool)
        self._neighbours: list[set[int]] = [set() for _ in range(d)]

    def sweep(self, start: Array, end: Array) -> bool:
        """Add what shows between two points. Return False if too many axes are hubs."""
        d, rng = self._survey.dimension, self._survey.rng
        # Hubs go last, where the other axes find their links to them.
        order = np.argsort(rng.random(d) + self._is_hub)
        chart = self._reader.target.chart
        ranks = np.zeros(chart.inputs, int)
        ranks[chart.axes[order]] = np.arange(d)
        first, last = chart.from_unit(np.array([start, end]))

        def after(steps: Array, undone: Array) -> Array:
            """Return f after so many steps, each without the step that is `undone`."""

            def inputs_of(rows: slice) -> Array:
                inputs: Array = np.where(ranks < steps[rows, None], last, first)
                columns = chart.axes[order[undone[rows]]]
                inputs[np.arange(len(columns)), columns] = first[columns]
                return inputs

            return self._reader.read(len(steps), inputs_of)

        path = np.vstack([after(np.arange(d), np.arange(d)), self._reader.at(end[None])])
        least = self._survey.negligible(among=d)
        links = [(i, j) for i, others in enumerate(self._neighbours) for j in others]
        pairs = ranks[chart.axes][np.array(links, int).reshape(-1, 2)]
        known = np.sort(np.append(pairs[:, 0] * d + pairs[:, 1], d * d))

        for own in np.split(np.arange(d), [POLICY.pilot]):
            # Each test is of one step, and its effects after `low` and after `high` steps.
            low, high = own + 1, np.full(len(own), d)
            early, late = path[low] - path[own], path[high] - after(high, own)
            self._is_active[order[own]] |= (np.maximum(abs(early), abs(late)) > least).any(axis=1)
            found = np.zeros(d, int)
            while len(own):
                differs = (np.abs(late - early) > least).any(axis=1) & (high > low)
                is_link = differs & (high == low + 1)
                for i, j in zip(order[own[is_link]], order[low[is_link]], strict=True):
                    self._link(int(i), int(j))
                is_crowded = found + np.bincount(own[differs], minlength=d) > POLICY.most_links
                found += np.bincount(own[is_link], minlength=d)
                self._is_hub[order[is_crowded]] = True
                if self._is_hub.sum() > POLICY.most_links:
                    return False
                kept = differs & ~is_link & ~is_crowded[own]
                own, low, high, early, late = (x[kept] for x in (own, low, high, early, late))
                # A link that is known already is cut out in two calls.
                link = known[np.searchsorted(known, own * d + low)] - own * d
                middle = np.where(link < high, np.maximum(link, low + 1), (low + high) // 2)
                between = path[middle] - after(middle, own)
                own, low, high = np.tile(own, 2), np.append(low, middle), np.append(middle, high)
                early, late = np.vstack([early, between]), np.vstack([between, late])
        for i in (hubs := np.flatnonzero(self._is_hub).tolist()):
            for j in hubs:
                self._link(i, j)
        return True

    def _link(self, i: int, j: int) -> None:
        self._is_active[[i, j]] = True
        if i != j:
            self._neighbours[i].add(j)
            self._neighbours[j].add(i)

    def counterexamples(self) -> list[tuple[Array, Array]]:
        """Return two points between which the graph is wrong, if random tests find any."""
        survey, d, rng = self._survey, self._survey.dimension, self._survey.rng
        starts, ends = (survey.varied_points(POLICY.tests) for _ in range(2))
        # Two sets of axes with no link between them have no mixed difference.
        left = rng.random(starts.shape) < 0.5 * d ** -(rng.random((len(starts), 1)) ** 3)
        right = ~left
        for axis, others in enumerate(self._neighbours):
            right[:, axis] &= ~left[:, list(others)].any(axis=1)

        def moving(axes: Array) -> Array:
            return self._reader.at(np.where(axes, ends, starts))

        base, least = self._reader.at(starts), survey.negligible()
        if (is_idle := ~self._is_active).any():
            # Axes that matter only in places would take a sweep each, and a flat term costs little.
            self._is_active |= (np.abs(moving(is_idle) - base) > least).any()
        mixed = (np.abs(moving(left | right) - moving(left) - moving(right) + base) / least).max(1)
        worst = mixed.argmax()
        end = np.where((left | right)[worst], ends[worst], starts[worst])
        return [(starts[worst], end)] if mixed[worst] > 1 else []

    def cliques(self) -> list[tuple[int, ...]]:
        """Return the maximal cliques, by Bron and Kerbosch's recursion with a pivot."""
        neighbours = self._neighbours

        def extend(clique: list[int], open_: set[int], done: set[int]) -> Iterator[tuple[int, ...]]:
            if not open_:
                yield from [] if done else [tuple(sorted(clique))]
                return
            pivot = max(sorted(open_ | done), key=lambda axis: len(open_ & neighbours[axis]))
            for axis in sorted(open_ - neighbours[pivot]):
                yield from extend(
                    [*clique, axis], open_ & neighbours[axis], done & neighbours[axis]
                )
                open_, done = open_ - {axis}, done | {axis}

        active = set(np.flatnonzero(self._is_active).tolist())
        return sorted(extend([], active, set())) if active else []
