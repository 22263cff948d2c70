"""Running branch and bound on a network and a formula, and saying what came of it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..core.arguments import Array, spell_point
from ..core.extension import native
from ..core.layers import Dense
from ..core.network import Network
from ..core.progress import progress_line
from ..core.public import public
from ..problem.domain import Domain
from ..tracing.formula import Formula
from .search import start_search

DEFAULT_SECONDS = 60
_MOST_DEFAULT_BOXES = 20_000_000
# Guards get this share of a proof's budget besides. Most take one box, and the rest a few.
_GUARDS_SHARE = 0.25
_OBSTACLES = {
    "undefined": "f or the network may be undefined or unbounded near {}",
    "rounding": "the allowance for rounding leaves no room under the tolerance at {}",
    "resolution": "the boxes near {} cannot be made smaller, so f or the network may jump there",
    "zero": "f may be zero near {}, where a relative tolerance with no floor allows no error",
    "edge": "f or the network may be undefined or unbounded on the region's boundary near {}",
    "membership": "where may be undefined at {}, so that point may be inside, and it fails there",
}


@public()
@dataclass(frozen=True, eq=False)
class Certificate:
    """What `certify` found.

    Attributes:
        status: "proved", "refuted" or "undecided".
        bound: a proved upper bound on the error. It is above the tolerance, and may be infinite,
            unless the status is "proved".
        witness: if refuted, a (d,) point of the domain at which the error is above the tolerance.
        reason: unless proved, why not and where.
        boxes: the work that was done.
        bounds: if proved, the (m,) bounds on each output, of which `bound` is the largest.
        relative_bounds: if proved with a relative tolerance, (m,) bounds on each output's error as
            a share of `max(abs(f), floor / r)`. It is NaN for an absolute output.
    """

    status: str
    bound: float
    witness: Array | None = None
    reason: str = ""
    boxes: int = 0
    bounds: Array | None = None
    relative_bounds: Array | None = None


def refutation(
    witness: Array, multiple: float, tolerances: Array, least_sizes: Array | None
) -> Certificate:
    """Report a point whose error is at least this multiple of some output's tolerance."""
    if least_sizes is None:
        size = f"at least {multiple * tolerances.min():.6g}"
    elif multiple == math.inf:
        size = "not zero, though f is, and a relative tolerance with no floor allows none there"
    else:
        size = f"at least {multiple:.6g} times the tolerance there"
    return Certificate(
        "refuted", math.inf, witness, f"the error at {spell_point(witness)} is {size}"
    )


def prove(
    network: Network,
    formula: Formula,
    domain: Domain,
    tolerances: Array,
    hints: Array,
    *,
    least_sizes: Array | None = None,
    seconds: float = DEFAULT_SECONDS,
    max_boxes: int | None = None,
    give_up_early: bool = False,
    advice: str = "",
) -> Certificate:
    """Run branch and bound, with a tolerance for each output.

    Where the (m,) `least_sizes` are not NaN, a tolerance is a share of the larger of that and |f|.
    `hints` are (n, d) points at which to look for a witness first. The budget is `max_boxes`, or
    else the boxes that usually take `seconds`. A region with no formula is proved as its whole box.
    Any `advice` ends the reason, if the budget is all that stands in the way.
    """
    if (unproved := prove_guards(formula, domain, hints, seconds, max_boxes)) is not None:
        return unproved
    search, effort = start_search(network, domain, formula, tolerances, least_sizes)
    budget = max_boxes or min(effort.boxes_in(seconds), _MOST_DEFAULT_BOXES)
    search.sample(hints)
    stride = effort.boxes_in(0.1)
    forecast = _branch(search, budget, stride, give_up_early)

    bounds = _bounds(search)
    proved = search.urgency <= 1 and not (search.refuted or search.obstacle)
    if proved:  # A little more work brings the bound close to the true error.
        extra = max(search.inspected // 3, stride // 4)
        search.advance(max(min(extra, budget - search.inspected), 0), 1.03 * search.seen)
        # Half of a box can have a looser model than the whole had.
        bounds = np.minimum(bounds, _bounds(search))
    bounds, shares = np.split(bounds, [network.n_outputs])
    bound, boxes, witness = float(bounds.max()), search.inspected, np.array(search.witness)
    if proved and not search.refuted:
        relative = None if least_sizes is None else np.where(np.isnan(least_sizes), np.nan, shares)
        return Certificate("proved", bound, None, "", boxes, bounds, relative)
    if not search.refuted:
        reason = _obstacle(search) or (forecast or _spent(search, budget)) + advice
    elif domain.where is None or domain.where(witness[None])[0]:
        found = refutation(witness, search.seen * (1 - 1e-6), tolerances, least_sizes)
        more = f", and {_obstacle(search)}" if search.obstacle == "undefined" else ""
        return replace(found, bound=bound, reason=found.reason + more, boxes=boxes)
    else:
        reason = f"the tolerance is missed at {spell_point(witness)}, which is outside the region"
    if domain.where is not None and domain.where.formula is None:
        reason = f"where cannot be traced, so a proof must cover the whole box, and {reason}"
    return Certificate("undecided", bound, None, reason, boxes)


def prove_guards(
    formula: Formula,
    domain: Domain,
    hints: Array,
    seconds: float = DEFAULT_SECONDS,
    max_boxes: int | None = None,
) -> Certificate | None:
    """Return None if the formula's guards hold on the whole domain, or else why nothing is proved.

    Every proof about a target needs this. `hints` are (n, d) points at which to test them first.
    The budget is as for `prove`.
    """
    guards = formula.open_guards(domain)
    for guard in guards:
        # A truth value within a half of 1 is true.
        true = Network([Dense(np.zeros((1, len(domain))), np.ones(1), "identity")])
        search, effort = start_search(true, domain, guard.truth, np.array([0.5]))
        search.sample(hints)
        budget = min(effort.boxes_in(_GUARDS_SHARE * seconds / len(guards)), _MOST_DEFAULT_BOXES)
        _branch(search, max_boxes or budget, effort.boxes_in(0.1), give_up_early=False)
        if search.refuted:
            reason = f"at {spell_point(np.array(search.witness))}, f {guard.failure}"
        elif search.obstacle or search.urgency > 1:
            point = search.obstacle_point if search.obstacle else search.most_urgent_point
            reason = f"near {spell_point(np.array(point))}, it may be that f {guard.failure}"
        else:
            continue
        return Certificate("undecided", math.inf, reason=reason, boxes=search.inspected)
    return None


def _branch(search: native.BranchAndBound, budget: int, stride: int, give_up_early: bool) -> str:
    """Cut boxes until there is a verdict or no budget. If a forecast stops that, return why."""
    end = budget
    with progress_line("prove") as report:
        while search.urgency > 1 and not search.refuted and search.inspected < end:
            first = search.inspected == 1
            search.advance(min(stride // 4 + 1 if first else stride, end - search.inspected), 1)
            report(f"{search.inspected:,} of {budget:,} boxes, {search.urgency:.3g} x tolerance")
            if search.obstacle and end == budget:  # Only a witness can still turn up.
                end = min(budget - 1, 2 * search.inspected + (0 if give_up_early else 3 * stride))
            if first and give_up_early and search.urgency > 1 and not search.obstacle:
                needed = search.forecast(int(np.clip(stride // 20, 4, 40)))
                if needed > 1.5 * budget:
                    return f"a proof would take about {needed:.1g} boxes"
    return ""


def _bounds(search: native.BranchAndBound) -> Array:
    """Return the bounds on each output's error, and then on any shares. No point, no error."""
    lower, upper = np.array(search.bounds()).T
    bounds: Array = np.maximum(np.maximum(-lower, upper), 0)
    return bounds


def _obstacle(search: native.BranchAndBound) -> str:
    if not search.obstacle:
        return ""
    return _OBSTACLES[search.obstacle].format(spell_point(np.array(search.obstacle_point)))


def _spent(search: native.BranchAndBound, budget: int) -> str:
    place = spell_point(np.array(search.most_urgent_point))
    if search.urgency == math.inf:
        more = f"and {_OBSTACLES['undefined'].format(place)}"
    else:
        more = f"with the loosest bound near {place}"
    return f"the budget of {budget:,} boxes is spent, {more}"
