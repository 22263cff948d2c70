"""How much each piece's error is magnified on its way to the outputs, in each cell of the box.

Over the whole box, every slope on a path counts at its steepest, though few are steep at the same
place. Where that loses much, the box is cut until the worst cell is nearly like the worst point.
"""

import collections
import math
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array, Bounds
from ...core.deadline import check_deadline
from ...problem.domain import corners, from_unit
from ...tracing.evaluation import evaluate
from ...verify.composed.cells import Cut, LocalSpans, halves, overlaps
from ...verify.composed.forms import Form
from ...verify.falsification import scatter
from .plan import Plan
from .policy import CELLS
from .tightening import values_of


class Slopes(NamedTuple):
    """A piece's (s,) largest slopes, on the segments between (s + 1,) edges."""

    edges: Array
    largest: Array

    def on_cells(self, spans: Array) -> Array:
        slopes: Array = np.where(overlaps(spans, self.edges), self.largest, 0).max(axis=1)
        return slopes


class Gains:
    """Reverse-mode accumulation of (cells, m) gains: tolerances of the outputs for a unit error.

    Args:
        spans: (cells, 2) bounds on each result and each piece's argument.
        allowed: (m,) errors, which are shares where `least_sizes` is not NaN.
    """

    def __init__(
        self, plan: Plan, spans: dict[Form, Array], allowed: Array, least_sizes: Array
    ) -> None:
        self._plan, results = plan, plan.decomposition.results
        low, high = np.stack([spans[result] for result in results]).T
        sizes = np.fmax(least_sizes, np.maximum(low, -high)).clip(CELLS.least_size)
        self.sizes = np.where(np.isnan(least_sizes), 1, sizes)
        self.of: dict[Form, Array] = collections.defaultdict(lambda: np.zeros(sizes.shape))
        for result, row in zip(results, np.eye(len(results)), strict=True):
            self.spread(result, row / (allowed * self.sizes))

    def spread(self, form: Form, gain: Array) -> None:
        for source, factor in self._plan.sources(form).items():
            self.of[source] += abs(float(factor)) * gain


class Sensitivity:
    """Cells for a plan. At first there is one.

    Attributes:
        cuts: they make the cells.
        spans: (cells, 2) bounds on each result and each piece's argument.
        worst: the largest `magnification` of any cell.
    """

    def __init__(self, plan: Plan, allowed: Array, least_sizes: Array) -> None:
        self.plan, self.allowed, self.least_sizes = plan, allowed, least_sizes
        self._forms = [
            *dict.fromkeys([*plan.decomposition.results, *map(plan.argument, plan.pieces)])
        ]
        self._slopes = {piece: _rough_slopes(plan, piece) for piece in plan.pieces}
        self.cuts: list[Cut] = []
        self.spans = {form: np.array([plan.atoms.span(form)]) for form in self._forms}
        self._widths = {form: float(np.ptp(span)) for form, span in self.spans.items()}
        self.worst = float(self.magnification(np.stack([*self.spans.values()], axis=1))[0])

    def edges(self, piece: Form) -> Array:
        """Return those of the segments on which a piece is to be proved."""
        edges = self._slopes[piece].edges
        return edges if self.cuts else edges[[0, -1]]

    def magnification(self, table: Array) -> Array:
        """Return the tolerances that all arguments cost, if each is off by its whole range.

        `table` has the (cells, k, 2) spans of the forms.
        """
        spans = dict(zip(self._forms, table.swapaxes(0, 1), strict=True))
        gains = Gains(self.plan, spans, self.allowed, self.least_sizes)
        total = np.zeros(len(table))
        for piece, slopes in self._slopes.items():
            argument = self.plan.argument(piece)
            gain = gains.of[piece] * slopes.on_cells(spans[argument])[:, None]
            gains.spread(argument, gain)
            total += gain.max(axis=1) * self._widths[argument]
        return np.nan_to_num(total, nan=math.inf)

    def cut(self, rng: np.random.Generator, has_missed: bool) -> None:
        """Halve the worst cells along their best axes, for as long as that is worth the work."""
        box, atoms = self.plan.decomposition.box, self.plan.atoms
        axes = [axis for axis, (low, high) in enumerate(box) if low < high]
        if not self.plan.pieces or len(axes) > CELLS.most_inputs:
            return
        local = LocalSpans(atoms, self._forms, box)
        points = from_unit(scatter(CELLS.points, len(box), rng), *corners(box))
        whole = np.stack([*self.spans.values()], axis=1)
        at_points = np.transpose(values_of(local.steps, local.places, points)).clip(*whole[0].T)
        least = self.magnification(np.stack([at_points] * 2, axis=-1)).max()
        goal = least * (CELLS.enough_after_miss if has_missed else CELLS.enough)
        if self.worst <= goal * (1 if has_missed else CELLS.worthwhile):
            return
        is_sum = [
            len(atoms.varying(form).terms) > 1 or form.last >= len(box) for form in self._forms
        ]
        cells, table, worst = [box], [whole[0]], [self.worst]
        cost = 2 * len(axes) * len(local.steps) * math.comb(len(box) + local.order, local.order)
        while len(cells) < min(CELLS.most_cells, CELLS.work / cost) and max(worst) > goal:
            check_deadline()
            wave = np.argsort(worst)[-math.ceil(CELLS.wave * len(cells)) :].tolist()
            cuts = [Cut(i, x, _middle(cells[i], x)) for i in wave if worst[i] > goal for x in axes]
            parts = [half for i, axis, at in cuts for half in halves(cells[i], axis, at)]
            found = self.magnification(spans := np.array([*map(local, parts)]))
            # Where no one cut gains anything yet, the best is the one that narrows the spans most.
            shares = np.diff(spans)[..., 0] / np.diff(whole)[..., 0]
            narrowing = np.log(np.nan_to_num(shares) + CELLS.narrowest)[:, is_sum].mean(axis=1)
            scores = np.log(found + least) + CELLS.narrowing * narrowing
            best = scores.reshape(-1, len(axes), 2).sum(axis=2).argmin(axis=1)
            for choice in (best + len(axes) * np.arange(len(best))).tolist():
                self.cuts.append(cut := cuts[choice])
                for kept, new in (cells, parts), (table, spans), (worst, found):
                    kept[cut.cell] = new[2 * choice]
                    kept.append(new[2 * choice + 1])
        self.worst = max(worst)
        self.spans = dict(zip(self._forms, np.stack(table, axis=1), strict=True))


def _middle(cell: Bounds, axis: int) -> float:
    low, high = cell[axis]
    middle = math.sqrt(low) * math.sqrt(high) if low > 0 else low / 2 + high / 2
    return min(max(middle, low), high)


def _rough_slopes(plan: Plan, piece: Form) -> Slopes:
    """Return the slopes of a piece's chords, on segments where they vary little."""
    low, high = plan.atoms.span(argument := plan.argument(piece))
    ends = 0.5 ** np.arange(1, CELLS.halvings + 1)
    shares = np.unique([*np.linspace(0, 1, CELLS.segments + 1), *ends, *(1 - ends)])
    nodes = np.append(low + (high - low) * shares[:-1], high)
    t = np.linspace(nodes[:-1], nodes[1:], CELLS.chords + 1, axis=1)
    values = evaluate(plan.program(piece, argument), -1, t.reshape(-1, 1)).reshape(t.shape)
    slopes = np.nan_to_num(np.abs(np.diff(values) / np.diff(t)), posinf=0).max(axis=1)
    edges, largest, least = [low], [slopes[0]], slopes[0]
    for node, slope in zip(nodes[1:-1], slopes[1:], strict=True):
        if max(largest[-1], slope) > CELLS.slope_ratio * (least := min(least, slope)):
            edges.append(node)
            largest.append(least := slope)
        largest[-1] = max(largest[-1], slope)
    return Slopes(np.array([*edges, high]), np.array(largest))
