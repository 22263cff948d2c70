"""Enclosing the networks that a target calls, without writing out the layers of a large one."""

from ..core.extension import native
from ..core.inclusions import inclusion_of, is_local, layered_inclusion
from ..core.limits import limits
from ..core.network import Network, form_of
from .graph import Untraceable

# Few layers are worth writing out, since they stay tight on a box that spans many cells.
_FEW_WEIGHTS = 20_000
# Beyond these, the layers or the enclosure's copy of the values would take over 50 MB.
_MOST_WEIGHTS, _MOST_VALUES = 1_000_000, 6_000_000


def is_enclosed_locally(network: Network) -> bool:
    """Return whether a formula takes this network from its compact form."""
    form = form_of(network)
    return (
        form is not None
        and is_local(network)
        and form.weight_count() > min(_FEW_WEIGHTS, limits.literal_weights)
        and form.values.size <= _MOST_VALUES
    )


def called_inclusion(network: Network) -> native.InclusionFunction:
    """Return a network's inclusion function within a formula. Raises Untraceable if too large."""
    if is_enclosed_locally(network):
        return inclusion_of(network)
    form = form_of(network)
    if form is not None and form.weight_count() > min(_MOST_WEIGHTS, limits.literal_weights):
        raise Untraceable(
            f"it calls a network of {form.weight_count():,} weights, too many to follow"
        )
    return layered_inclusion(network)
