"""Proving one piece: a network of one input against its formula, when the input is a little off."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...core.inclusions import inclusion_of
from ...core.layers import Dense
from ...core.network import Network
from ...tracing.graph import Step
from ..search import start_search
from .ranges import Span, formula_of

# The search stops this near the bound at a single point, which no box can better, or on a budget.
_TIGHT, _SECONDS, _FIRST_BOXES, _HINTS = 1.05, 4.0, 16, 9
# The tolerance is only a unit here. It is this many goals, so that no witness ends the search.
_UNIT = 2.0**40
# For the sizes of neurons behind other layers, where one box would be loose.
_SIZING_BOXES = 100


class PieceBound(NamedTuple):
    """A piece's error, and that as a share of the larger of its formula's size and `least`."""

    error: float
    share: float


def prove_piece(
    network: Network,
    steps: Sequence[Step],
    span: Span,
    shift: float,
    slack: float,
    least: float = math.nan,
) -> PieceBound:
    """Bound network(t + s) - formula(t), for t in the span and |s| up to `shift`.

    The bound need not be within `slack` of the truth, which is a share unless `least` is NaN.
    """
    box = (span, (-shift, shift)) if shift else (span,)
    if shift:
        network = Network([Dense([[1, 1]], 0, dtype=network.dtype), *network.layers])
    formula, is_relative = formula_of(steps, len(box), [len(steps) - 1]), not math.isnan(least)

    def pointwise(t: Array) -> float:
        points = np.array([[x, side] for x in t for side in (-shift, shift)])[:, : len(box)]
        ours, theirs = inclusion_of(network).at_points(points), formula.inclusion.at_points(points)
        gaps = np.abs(ours - theirs[..., ::-1]).max(axis=-1)
        with np.errstate(all="ignore"):
            sizes = np.maximum(np.abs(theirs).min(axis=-1), least) if is_relative else 1
            return float((gaps / sizes).max())

    floor = pointwise(np.linspace(*span, _HINTS))
    if not (unit := _UNIT * (floor + slack)) < math.inf:
        return PieceBound(math.inf, math.inf)
    least_sizes = np.array([least]) if is_relative else None
    search, effort = start_search(network, box, formula, np.array([unit]), least_sizes)
    while search.inspected < effort.boxes_in(_SECONDS) and not (search.refuted or search.obstacle):
        check_deadline()
        floor = max(floor, search.seen * unit, pointwise(np.array(search.most_urgent_point[:1])))
        if search.urgency <= (enough := (_TIGHT * floor + slack) / unit):
            break
        search.advance(max(search.inspected // 2, _FIRST_BOXES), enough)
    error, *share = np.abs(search.bounds()).max(axis=1).tolist()
    return PieceBound(error, share[0] if share else math.inf)


def neuron_sizes(hidden: Sequence[Dense], span: Span, shift: float) -> Array:
    """Bound the size of each neuron in the last of some layers, as they are computed."""
    box = ((math.nextafter(span[0] - shift, -math.inf), math.nextafter(span[1] + shift, math.inf)),)
    search, _ = start_search(Network(hidden), box)
    search.advance(_SIZING_BOXES * (len(hidden) > 1), 1)
    sizes: Array = np.abs(search.bounds()).max(axis=1)
    return sizes
