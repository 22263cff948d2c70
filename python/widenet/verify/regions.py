"""A region's formula, taken apart into comparisons and the logic that joins them."""

from typing import NamedTuple

from ..core.extension import native
from ..tracing.formula import Formula
from ..tracing.graph import Step
from ..tracing.networks import called_inclusion

_JOINS = {"minimum": "and", "multiply": "and", "square": "and", "maximum": "or"}


class Constraint(NamedTuple):
    """Throughout the region, this step is negative, or else it is at least zero."""

    step: int
    is_negative: bool


class Logic:
    """The truth values in a region's formula, as the gates that the core's `Region` takes.

    Attributes:
        steps: the formula's steps, and any that its comparisons need besides.
    """

    def __init__(self, region: Formula) -> None:
        self.steps, self._networks = list(region.steps), region.networks
        self._gates: list[Step] = []
        self._margins: list[int] = []
        self._truths: dict[int, int] = {}
        for index, step in enumerate(region.steps):
            if (gate := self._gate_of(step)) is not None:
                self._truths[index] = gate
        result = region.results[0] % len(self.steps)
        if result not in self._truths:  # It is made by arithmetic, but is still 0 or 1.
            self.steps += [
                Step("constant", (), 0.5),
                Step("subtract", (result, len(self.steps)), 0),
            ]
            self._truths[result] = self._comparison(len(self.steps) - 1)
        self._gate("and", self._truths[result], self._truths[result])  # The whole comes last.

    def native(self, inputs: int) -> native.Region:
        networks = [called_inclusion(network) for network in self._networks]
        margins = native.formula_inclusion(inputs, self.steps, self._margins, networks)
        return native.Region(margins, self._gates)

    def constraints(self) -> list[Constraint]:
        """Return the comparisons that every point of the region meets, where they are defined."""
        needed, found = {len(self._gates) - 1: True}, []
        for index, (operation, operands, value) in reversed(list(enumerate(self._gates))):
            if (truth := needed.get(index)) is None:
                continue
            if operation == "comparison":
                found.append(Constraint(self._margins[int(value)], not truth))
            elif operation == "not":
                needed[operands[0]] = not truth
            elif truth == (operation == "and"):
                needed |= dict.fromkeys(operands, truth)
        return found

    def _gate_of(self, step: Step) -> int | None:
        """Return the gate for a step, if that is a truth value."""
        operation, operands, _ = step
        if operation == "step":
            return self._comparison(operands[0])
        if operation == "subtract" and self.steps[operands[0]] == Step("constant", (), 1):
            operation, operands = "not", operands[1:]
        elif operation == "abs" and self.steps[operands[0]].operation == "subtract":
            operation, operands = "xor", self.steps[operands[0]].operands
        if not all(operand in self._truths for operand in operands):
            return None
        parts = [self._truths[operand] for operand in operands]
        if operation == "xor":
            return self._choice(parts[0], self._gate("not", parts[1]), parts[1])
        if operation == "choose":
            return self._choice(*parts)
        if operation in _JOINS:
            return self._gate(_JOINS[operation], parts[0], parts[-1])
        return self._gate("not", *parts) if operation == "not" else None

    def _choice(self, condition: int, a: int, b: int) -> int:
        otherwise = self._gate("and", self._gate("not", condition), b)
        return self._gate("or", self._gate("and", condition, a), otherwise)

    def _comparison(self, margin: int) -> int:
        self._margins.append(margin)
        return self._gate("comparison", value=len(self._margins) - 1)

    def _gate(self, operation: str, *operands: int, value: float = 0) -> int:
        self._gates.append(Step(operation, operands, value))
        return len(self._gates) - 1
