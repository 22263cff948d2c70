"""The work of tracing one function. It is counted, not timed, so every run stops at one place."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """The usual seconds that each piece of work takes."""

    instruction: float = 7e-6  # One of f's, followed by the watcher.
    operation: float = 70e-6  # On a symbolic array or number, apart from its nodes.
    node: float = 4e-6  # Made or found in a graph.
    enclosed_step: float = 3e-6  # Of a test, compiled to see if the box settles it.


COSTS = Costs()


@dataclass
class Budget:
    """Seconds for all the calls, over all the paths."""

    seconds: float = math.inf
    spent: float = 0.0

    def objection(self) -> str | None:
        if self.spent <= self.seconds:
            return None
        return (
            f"that takes over the {self.seconds:g} seconds or so that are allowed for it when a "
            "proof is only tried. Pass prove=True, or use whole-array operations in place of loops"
        )
