"""The graph of one point, and what can be said of its nodes on a box and at an example."""

from typing import NamedTuple

import numpy as np

from ..core.arguments import Array, Bounds
from ..core.extension import native
from ..core.network import Network
from . import advice
from .budget import COSTS, Budget
from .evaluation import enclosure, value_of
from .floors import without_floors
from .graph import Graph, Node, Step, Untraceable
from .networks import called_inclusion

# Each condition is enclosed from its inputs on, so a loop's tests take quadratic time without this.
_MOST_ENCLOSED_STEPS = 1_000_000


class Program(NamedTuple):
    steps: list[Step]
    results: list[int]
    networks: list[Network]
    inclusion: native.InclusionFunction


class PointGraph:
    """The graph in which the rows of all of a function's calls meet.

    Attributes:
        assumptions: truths that interval arithmetic has shown on the box, and that were relied on.
    """

    def __init__(self, box: Bounds, example: Array, budget: Budget) -> None:
        self.graph, self.inputs = Graph(1, budget=budget), len(box)
        self.assumptions: dict[Node, None] = {}
        self._box, self._example = box, example[None]
        self._settled: dict[Node, bool | None] = {}
        self._inclusions: list[native.InclusionFunction] = []
        self._values: list[Array] = []
        self._enclosed_steps = 0

    def program(self, results: list[Node]) -> Program:
        """Return the steps for some nodes. They have no floors, so hold only on the box."""
        graph = self.graph
        if graph.floor_place is not None:
            results, truths = without_floors(results, self._range)
            self.assumptions |= dict.fromkeys(truths)
        return self._compiled(results)

    def _compiled(self, results: list[Node]) -> Program:
        steps, places = self.graph.program(results)
        self._inclusions += map(called_inclusion, self.graph.networks[len(self._inclusions) :])
        inclusion = native.formula_inclusion(self.inputs, steps, places, self._inclusions)
        self._enclosed_steps += len(steps)
        self.graph.budget.spent += COSTS.enclosed_step * len(steps)
        return Program(steps, places, self.graph.networks, inclusion)

    def _range(self, node: Node) -> tuple[float, float]:
        return enclosure(self._compiled([node]).inclusion, self._box)

    def settled(self, condition: Node) -> bool | None:
        """Return a truth value if interval arithmetic shows it to be the same on the whole box."""
        if condition not in self._settled:
            if self._enclosed_steps > _MOST_ENCLOSED_STEPS:
                raise Untraceable(f"it makes too many tests. {advice.BRANCHES}")
            low, high = enclosure(self.program([condition]).inclusion, self._box)
            self._settled[condition] = bool(low) if low == high else None
            if low == high:
                self.assumptions[condition if low else 1 - condition] = None
        return self._settled[condition]

    def at_example(self, nodes: list[Node]) -> list[float]:
        """Return values in floating point, which rounds ties much as the function itself does."""
        values = self._values
        with np.errstate(all="ignore"):
            for step in self.graph.steps[len(values) :]:
                operands = [values[i] for i in step.operands]
                if step.operation == "network":
                    network = self.graph.networks[int(step.value)]
                    values.append(network(np.column_stack(operands)).ravel())
                elif step.operation == "output":
                    values.append(operands[0][int(step.value)])
                elif step.operation == "floor":
                    values.append(np.floor(operands[0]))
                else:
                    values.append(value_of(step, values, self._example))
        return [values[node.index].item() for node in nodes]
