"""Proving or refuting a bound on the distance between a network and a function."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arguments import Array, positive_integer, spell_point
from ..core.environment import default_arithmetic
from ..core.extension import native
from ..core.inclusions import evaluator_of, inclusion_of
from ..core.network import Network
from ..core.progress import progress_line
from ..core.public import public
from ..problem.approximation import Approximation, as_network
from ..problem.domain import Domain, check_inputs
from ..problem.target import NotFinite, Target
from ..problem.tolerance import as_per_output, for_outputs
from ..tracing.formula import Formula, trace
from ..tracing.graph import Untraceable
from .effort import plan
from .falsification import climb_from_worst, errors_at, scatter
from .regions import Logic
from .restriction import restricted

DEFAULT_SECONDS = 60
_MOST_DEFAULT_BOXES = 20_000_000
# A first look for a witness, which is all that an untraceable target gets.
_PROBES, _CLIMBERS = 600, 8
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


@default_arithmetic
def certify(
    net: Network | Approximation,
    f: Callable[..., Any],
    domain: Any,
    tol: Any,
    *,
    max_boxes: int | None = None,
    vectorized: bool = True,
) -> Certificate:
    """Prove that `net` is within `tol` of `f` on the whole domain, or find a point where it is not.

    The proof is about the network as widenet evaluates it, rounding included, and about the
    real-valued formula that `f` traces out in numpy operations.

    Args:
        net: any network, with one input for each axis.
        f: as for `approximate`. It may also be another network.
        domain: (low, high), or one such pair for each axis.
        tol: the largest absolute error allowed: one number, or one for each output.
        max_boxes: the budget of work. The default takes about a minute on two cores.
        vectorized: False calls `f` with one point at a time.
    """
    network = as_network(net)
    target = Target(f, Domain(domain), vectorized)
    check_inputs(target.domain, network.n_inputs)
    tolerances = for_outputs(as_per_output(tol, "tol"), network.n_outputs, "tol")
    budget = None if max_boxes is None else positive_integer(max_boxes, "max_boxes")

    rng = np.random.default_rng(0)
    unit = scatter(_PROBES, target.dimension, rng)
    points = target.nearest(target.from_unit(unit))
    try:
        with np.errstate(all="ignore"):
            values = target(points)
            if values.shape[1] != network.n_outputs:
                raise ValueError(
                    f"f has {values.shape[1]} outputs, but the network has {network.n_outputs}"
                )
            try:
                formula = trace(target)
                formula.check(points, values, tolerances)
            except Untraceable as error:
                return _search_only(network, target, tolerances, unit, str(error), rng)
    except NotFinite as error:
        return Certificate("undecided", math.inf, reason=str(error))
    return prove(network, formula, target, tolerances, points, max_boxes=budget)


def _search_only(
    network: Network,
    target: Target,
    tolerances: Array,
    unit: Array,
    why: str,
    rng: np.random.Generator,
) -> Certificate:
    least = tolerances.min()
    error_at = functools.partial(errors_at, network, target, scale=tolerances / least)
    peak, height = climb_from_worst(error_at, unit, _CLIMBERS, rng)
    if height > least:
        return _refuted(
            target.from_unit(peak), _spell_excess(height / least, tolerances, False), math.inf, 0
        )
    return Certificate(
        "undecided", math.inf, None, f"f cannot be traced with symbolic values: {why}"
    )


def _spell_excess(multiple: float, tolerances: Array, is_relative: bool) -> str:
    """Describe an error that is at least this multiple of some output's tolerance."""
    if not is_relative:
        return f"at least {multiple * tolerances.min():.6g}"
    if multiple == math.inf:
        return "not zero, though f is, and a relative tolerance with no floor allows none there"
    return f"at least {multiple:.6g} times the tolerance there"


def _refuted(witness: Array, excess: str, bound: float, boxes: int) -> Certificate:
    reason = f"the error at {spell_point(witness)} is {excess}"
    return Certificate("refuted", bound, witness, reason, boxes)


def prove(
    network: Network,
    formula: Formula,
    target: Target,
    tolerances: Array,
    hints: Array,
    *,
    least_sizes: Array | None = None,
    region: Formula | None = None,
    log_axes: Sequence[int] = (),
    seconds: float = DEFAULT_SECONDS,
    max_boxes: int | None = None,
    give_up_early: bool = False,
) -> Certificate:
    """Run branch and bound, with a tolerance for each output.

    `hints` are (n, d) points at which to look for a witness first. The budget is `max_boxes`, or
    else the boxes that usually take `seconds`. Where the (m,) `least_sizes` are not NaN, a
    tolerance is a share of the larger of that and |f|. `region` is 1 inside and 0 outside.
    """
    m, d = network.n_outputs, network.n_inputs
    least = [] if least_sizes is None or np.isnan(least_sizes).all() else least_sizes.tolist()
    logic = None if region is None else Logic(region)
    effort = plan(network, formula, target.domain, region)
    budget = max_boxes or min(effort.boxes_in(seconds), _MOST_DEFAULT_BOXES)
    search = native.BranchAndBound(
        evaluator_of(network),
        inclusion_of(network),
        (formula if logic is None else restricted(formula, logic, d)).inclusion,
        target.domain,
        None if logic is None else logic.native(d),
        log_axes,
        tolerances.tolist(),
        least,
        effort.order,
    )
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
    bound = float(bounds[:m].max())
    if search.refuted:
        more = f", and {_obstacle(search)}" if search.obstacle == "undefined" else ""
        excess = _spell_excess(search.seen * (1 - 1e-6), tolerances, bool(least))
        return _refuted(np.array(search.witness), excess + more, bound, search.inspected)
    if proved:
        shares = np.where(np.isnan(least), np.nan, bounds[m:]) if least else None
        return Certificate("proved", bound, None, "", search.inspected, bounds[:m], shares)
    reason = _obstacle(search) or forecast or _spent(search, budget)
    return Certificate("undecided", bound, None, reason, search.inspected)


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
