"""A sum of functions of small groups of axes, which may overlap.

With the other axes held at an anchor, f is a function of one group. That also has whatever the
group shares with earlier ones, which inclusion and exclusion removes. This is the anchored
decomposition, or cut-HDMR.
"""

import math
from collections import Counter, defaultdict

import numpy as np

from ...core.arguments import Array
from ...core.network import Network
from ...problem.calls import Calls
from ..algebra import add, compose, linear
from .assembly import constant, selection
from .carriers import before_carriers
from .cores import Core
from .plans import ANCHOR
from .remainder import Remainder
from .survey import Survey
from .terms import Terms

# Groups of k axes are fitted one by one if there are at most k of them, or this many.
_FEW_GROUPS = 2


class _Slices:
    """The `Oracle` for groups of one size.

    Args:
        signs: for each group, the multiple of f on each subset of its axes.
    """

    def __init__(self, survey: Survey, axes: Array, signs: list[Counter[frozenset[int]]]) -> None:
        self._reader, self._axes = survey.reader, axes
        self._anchor = np.full(survey.dimension, ANCHOR)
        self._at_anchor = survey.reader.at(self._anchor[None])[0]
        self._signs = np.zeros((len(axes), max(map(len, signs))))
        self._masks = np.zeros((*self._signs.shape, axes.shape[1]), bool)
        for i, subsets in enumerate(signs):
            for j, (subset, sign) in enumerate(subsets.items()):
                self._signs[i, j], self._masks[i, j] = sign, np.isin(axes[i], list(subset))
        self.calls_a_point = self._signs.shape[1]

    def __call__(self, who: Array, points: Array) -> Array:
        _, n, k = points.shape
        total = np.zeros((len(who), n, len(self._at_anchor)))
        for signs, masks in zip(self._signs[who].T, self._masks[who].swapaxes(0, 1), strict=True):
            if len(rows := np.flatnonzero(signs)):
                places = np.where(masks[rows, None], (points[rows] + 1) / 2, ANCHOR).reshape(-1, k)
                values = self._reader.moved(
                    self._anchor, self._axes[who[rows]].repeat(n, 0), places
                )
                changes = values.reshape(len(rows), n, -1) - self._at_anchor
                total[rows] += signs[rows, None, None] * changes
        return total


def _own_shares(groups: list[tuple[int, ...]]) -> list[Counter[frozenset[int]]]:
    """Return, for each group, the signed subsets that leave only what no earlier group has."""
    earlier: dict[int, list[frozenset[int]]] = defaultdict(list)
    shares = []
    for group in map(frozenset, groups):
        signs = Counter({group: 1})
        for shared in sorted({group & other for i in group for other in earlier[i]}, key=sorted):
            for subset, sign in list(signs.items()):
                signs[subset & shared] -= sign
            signs = Counter({subset: sign for subset, sign in signs.items() if sign and subset})
        shares.append(signs)
        for axis in group:
            earlier[axis].append(group)
    return shares


class SumOfGroups:
    """The `Plan` for some groups of axes."""

    def __init__(self, survey: Survey, groups: list[tuple[int, ...]]) -> None:
        request = survey.request if len(groups) == 1 else before_carriers(survey.request)
        self._d = survey.dimension
        self._request, self.count = request, max(len(groups), 1)
        self._constant = survey.reader.at(np.full((1, self._d), ANCHOR))[0]
        groups = sorted(groups, key=len, reverse=True)
        signs = _own_shares(groups)
        expansion: Counter[frozenset[int]] = Counter()
        for subsets in signs:
            expansion.update(subsets)
        Remainder(survey, expansion).keep_peaks()
        self._terms: list[tuple[float, Terms]] = []
        self._cores: list[tuple[float, Array, Core]] = []
        # A larger group needs far more neurons for the same error, and so gets more of the goal.
        total = sum(len(group) ** 2 for group in groups)
        for k in sorted({len(group) for group in groups}):
            rows = [i for i, group in enumerate(groups) if len(group) == k]
            axes, share = np.array([groups[i] for i in rows]), k**2 / total
            slices = _Slices(survey, axes, [signs[i] for i in rows])
            if len(rows) > max(k, _FEW_GROUPS):
                width = len(rows) * share * (request.max_width or math.inf)
                self._terms.append(
                    (len(rows) * share, Terms(request, axes, slices, width, survey.jitter))
                )
                continue
            for i in range(len(rows)):

                def answer(points: Array, i: int = i, slices: _Slices = slices) -> Calls:
                    return Calls(points, slices(np.array([i]), points[None])[0])

                shape, most = (k, len(self._constant)), share / (1 + slices.calls_a_point)
                self._cores.append((share, axes[i], Core(request, answer, shape, share, most)))

    @property
    def _parts(self) -> list[tuple[float, Terms | Core]]:
        return [*self._terms, *((share, core) for share, _, core in self._cores)]

    @property
    def errors(self) -> Array:
        return sum((part.errors for _, part in self._parts), 0 * self._constant)

    @property
    def is_stuck(self) -> bool:
        return any(part.is_stuck for _, part in self._parts)

    def fit(self, goal: Array) -> None:
        left, shares = goal, 1.0
        for share, part in self._parts:
            part.fit(left * min(share / shares, 1))
            left, shares = left - part.errors, shares - share
            if part.is_stuck:  # The rest need be no better than this one.
                left = np.maximum(goal, part.errors) * shares

    def learn(self, unit: Array) -> None:
        for _, terms in self._terms:
            terms.learn(unit)
        for _, axes, core in self._cores:
            core.learn(2 * unit[:, axes] - 1)

    def network(self) -> Network:
        networks = [terms.network() for _, terms in self._terms]
        for _, axes, core in self._cores:
            networks.append(compose(core.network(), linear(selection(axes, self._d))))
        shift = linear(np.eye(len(self._constant)), self._constant)
        return (
            compose(shift, add(*networks)) if networks else constant(self._constant, self._request)
        )

    def worst(self) -> Array:
        unit = np.full((2, len(self._constant), self._d), ANCHOR)
        for _, terms in self._terms:
            terms.place_worst(unit)
        for _, axes, core in self._cores:
            unit[..., axes] = (core.worst() + 1) / 2
        return unit
