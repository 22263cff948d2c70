"""A formula from the rules alone, for tests of enclosures that have no use for the watcher."""

from types import SimpleNamespace

import numpy as np

from widenet.tracing.budget import Budget
from widenet.tracing.graph import Graph
from widenet.tracing.point import PointGraph
from widenet.tracing.symbolic import Symbolic


def unwatched_inclusion(f, inputs):
    """Record one call of a function of (n, d) arrays that has no branch, floor or guard."""
    point = PointGraph([(0, 1)] * inputs, np.zeros(inputs), Budget())
    graph = point.graph = Graph(1, SimpleNamespace(is_over=False, raising_errors=set))
    row = [graph.node("input", value=i) for i in range(inputs)]
    return point.program(list(f(Symbolic(graph, [row]))._nodes)).inclusion
