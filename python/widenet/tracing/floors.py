"""Writing `floor` as comparisons, over the range that its argument has on a box."""

import math
from collections.abc import Callable

from . import advice
from .graph import LARGEST_FLOOR, Node, Untraceable
from .rules import NUMPY_RULES

# Each jump is a comparison in the formula.
_MOST_JUMPS = 1000
# The most copies of a formula that are made, one for each value of its floors.
_MOST_COPIES = 16
_at_least = NUMPY_RULES["greater_equal"]

Range = Callable[[Node], tuple[float, float]]


def without_floors(results: list[Node], range_of: Range) -> tuple[list[Node], list[Node]]:
    """Return results with no floor, and the truths on which they equal the given ones.

    A formula such as abs(x % 2 - 1) has no jump though its floor has. An enclosure shows that only
    if the choice is made last, between copies of the formula, so the first few floors get those.
    """
    graph, truths, copies = results[0].graph, [], 1

    def values_of(x: Node) -> range:
        low, high = range_of(x)
        if not (max(-low, high) < LARGEST_FLOOR and high - low <= _MOST_JUMPS):
            raise Untraceable(
                f"it takes a floor or remainder that may jump over {_MOST_JUMPS:,} times"
                f"{graph.floor_place}. {advice.FLOOR}"
            )
        values = range(math.floor(low), math.floor(high) + 1)
        truths.extend([_at_least(x, values.start), 1 - _at_least(x, values.stop)])
        return values

    def as_sum(node: Node) -> Node:
        for x in node.operands_of("floor"):
            first, *rest = values_of(x)
            return sum((_at_least(x, k) for k in rest), graph.lift(first))
        return node

    while floors := [x for x in graph.needed(results) if x.operation == "floor"]:
        floor, (x,) = floors[0], floors[0].operands_of("floor")
        values = values_of(x)
        copies *= max(len(values), 2)
        if copies > _MOST_COPIES:
            return graph.rebuilt(results, as_sum), truths
        pieces = [graph.rebuilt(results, _replacing(floor, graph.lift(k))) for k in values]
        results = pieces[0]
        for k, piece in zip(values[1:], pieces[1:], strict=True):
            pairs = zip(piece, results, strict=True)
            results = [a if a is b else _at_least(x, k).apply("choose", a, b) for a, b in pairs]
    return results, truths


def _replacing(old: Node, new: Node) -> Callable[[Node], Node]:
    return lambda node: new if node is old else node
