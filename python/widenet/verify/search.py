"""Stating a problem to the core's branch and bound."""

from ..core.arguments import Array, Bounds
from ..core.extension import native
from ..core.inclusions import evaluator_of, inclusion_of
from ..core.network import Network
from ..problem.domain import Domain
from ..tracing.formula import Formula
from .effort import Effort, log_axes, plan
from .regions import Logic
from .restriction import restricted


def start_search(
    network: Network,
    domain: Bounds,
    formula: Formula | None = None,
    tolerances: Array | None = None,
    least_sizes: Array | None = None,
) -> tuple[native.BranchAndBound, Effort]:
    """Begin to bound the network minus the formula, or with no formula, to find its range."""
    d = network.n_inputs
    region = domain.where.formula if isinstance(domain, Domain) and domain.where else None
    effort = plan(network, formula, domain, region)
    logic = region and Logic(region)
    if formula and logic:
        formula = restricted(formula, logic, d)
    search = native.BranchAndBound(
        evaluator_of(network),
        inclusion_of(network),
        formula.inclusion if formula else None,
        domain,
        logic.native(d) if logic else None,
        log_axes(network, domain),
        [] if tolerances is None else tolerances.tolist(),
        [] if least_sizes is None else least_sizes.tolist(),
        effort.order,
    )
    return search, effort
