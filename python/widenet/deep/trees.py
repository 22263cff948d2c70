"""Functions that are trees of simple ones, approximated node by node."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..blocks import compose, linear, stack
from ..construct.approximate import approximate
from ..core.approximation import Approximation
from ..core.arguments import positive_number
from ..core.domain import Domain, as_domain
from ..core.network import Network
from ..verify.output_range import output_range


class Node(NamedTuple):
    """A scalar function of a few children, each the index of an input or another node.

    `lipschitz` bounds how fast `f` changes with each argument, over the children's ranges and a
    tolerance beyond. `f` must be defined there.
    """

    f: Callable[..., Any]
    children: Sequence[Any]
    lipschitz: float


class _Part(NamedTuple):
    network: Network
    error: float
    span: tuple[float, float]  # It holds both the true values and the network's.
    pieces: list[Approximation]


def compositional(
    tree: Node, domain: Any, tol: float, *, activation: str = "softplus", seed: int = 0
) -> Approximation:
    """Approximate each node by one hidden layer, and join the layers.

    A node's error is its own plus `lipschitz` times its children's, and each node gets an equal
    share of `tol`. The claim is "conditional" if every node is proved, and otherwise "measured".
    Unless all inputs are equally deep, the activation must be one that `blocks.pad_depth` takes.
    """
    box = as_domain(domain)
    if not isinstance(tree, Node):
        raise TypeError(f"tree must be a Node, not a {type(tree).__name__}")
    tol = positive_number(tol, "tol")
    part = _build(
        tree, box, 0.999 * tol / _count(tree), {"activation": activation, "seed": seed}, {}
    )
    proved = all(piece.guarantee == "proved" for piece in part.pieces)
    calls = sum(piece.calls for piece in part.pieces)
    # Merging each readout into the next layer rounds once more.
    return Approximation(
        part.network, box, part.error + 1e-3 * tol, "conditional" if proved else "measured", calls
    )


def _count(node: Any) -> int:
    return 1 + sum(map(_count, node.children)) if isinstance(node, Node) else 0


def _build(
    node: Any, box: Domain, tol: float, options: dict[str, Any], known: dict[Any, Any]
) -> _Part:
    if not isinstance(node, Node):
        if node not in range(len(box)):
            raise ValueError(f"a child must be a Node or an index below {len(box)}, not {node!r}")
        return _Part(linear(np.eye(1, len(box), int(node))[0]), 0, box[int(node)], [])
    lipschitz = positive_number(node.lipschitz, "lipschitz")
    parts = [_build(child, box, tol / max(lipschitz, 1), options, known) for child in node.children]
    spans = tuple(part.span for part in parts)
    key = id(node.f), spans, tol
    if key not in known:  # Equal nodes are built once.
        piece = approximate(node.f, spans, tol, **options)
        if piece.network.n_outputs != 1:
            raise ValueError(f"a node must have one output, not {piece.network.n_outputs}")
        known[key] = piece, np.ravel(output_range(piece, spans))
    piece, (low, high) = known[key]
    network = compose(piece, stack(*(part.network for part in parts)))
    error = piece.error + lipschitz * math.fsum(part.error for part in parts)
    pieces = [piece, *(earlier for part in parts for earlier in part.pieces)]
    return _Part(network, error, (low - tol, high + tol), pieces)
