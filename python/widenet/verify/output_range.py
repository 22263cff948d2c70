"""Sound bounds on a network's outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.arguments import Array, as_bounds, positive_integer
from ..core.environment import default_arithmetic
from ..core.network import Network
from ..core.progress import progress_line
from ..problem.approximation import Approximation, as_network
from ..problem.domain import Domain, check_inputs, check_order, corners, from_unit
from .falsification import scatter
from .search import start_search

_DEFAULT_SECONDS = 3


@default_arithmetic
def output_range(
    net: Network | Approximation, domain: Any, *, max_boxes: int | None = None
) -> tuple[Array, Array]:
    """Return bounds that every output of `net` stays within on the domain, rounding included.

    They are always sound. If the budget allows, which takes few inputs, each is also within 0.5%
    of the range's width of the truth.

    Args:
        net: any network.
        domain: (low, high), or one such pair for each input. Bounds may be infinite, or equal.
            Or a `Domain`, whose region counts if its `where` can be traced.
        max_boxes: the budget of work. The default takes about three seconds on two cores.

    Returns:
        The lower and upper bounds: two numbers for a scalar network, and otherwise each (m,).
    """
    network = as_network(net)
    box = (
        Domain(domain) if isinstance(domain, Domain | Mapping) else as_bounds(domain, any_box=True)
    )
    check_inputs(box, network.n_inputs)
    check_order(box, network.columns)
    search, effort = start_search(network, box)
    budget = effort.boxes_in(_DEFAULT_SECONDS)
    budget = budget if max_boxes is None else positive_integer(max_boxes, "max_boxes")

    low, high = corners(box)
    unit = scatter(1000, len(box), np.random.default_rng(0))
    near_low, near_high = np.clip(low, -1e300, 1e300), np.clip(high, -1e300, 1e300)
    near_low = np.where(np.isinf(low), np.minimum(near_high, 0) - 1, near_low)
    near_high = np.where(np.isinf(high), np.maximum(near_low, 0) + 1, near_high)
    search.sample(np.clip(from_unit(unit, near_low, near_high), low, high))
    with progress_line("output_range") as report:
        while search.urgency > 1 and search.inspected < budget:
            search.advance(min(effort.boxes_in(0.1), budget - search.inspected), 1)
            report(f"{search.inspected:,} of {budget:,} boxes")
    lower, upper = np.array(search.bounds()).T
    if (lower > upper).any():
        raise ValueError("the region is empty: where is false on the whole box")
    return (lower[0], upper[0]) if network.scalar else (lower.copy(), upper.copy())
