"""Curves that neurons compute outright, such as a power from a logarithm and an exponential."""

import math

import numpy as np

from ...core.activations import TRAITS
from ...core.arguments import Array
from ...core.layers import Dense
from ...core.network import Network
from ..algebra import compose, linear, stack
from ..gates import absolute, maxima
from .curves import Curve
from .policy import PIECES, Style
from .tightening import values_of

# These operations are an activation with a shift before it, and one after.
_SHIFTED = {"cos": ("sin", math.pi / 2, 0), "log1p": ("log", 1, 0), "expm1": ("exp", 0, -1)}


class _NoClosedForm(Exception):
    pass


def closed_form(curve: Curve, style: Style) -> Network | None:
    """Return a network that follows the curve's own steps, if the style has the neurons for it.

    A piecewise-linear style gets ReLUs.
    """
    own = "relu" if style.is_piecewise_linear else style.activation
    writer = _Writer(curve, set(TRAITS) - {"step"} if style.may_mix else {own})
    try:
        with np.errstate(all="ignore"):
            network = writer.network(len(curve.steps) - 1)
    except (_NoClosedForm, ValueError):  # A weight may overflow.
        return None
    # A piece has a hidden layer, even if it is straight.
    if not network.widths:
        carrier = "relu" if style.is_piecewise_linear else "identity"
        shift = 1 - curve.span[0]
        network = Network(
            [Dense([[1]], shift, carrier), *compose(network, linear([[1]], -shift)).layers]
        )
    return network


class _Writer:
    def __init__(self, curve: Curve, activations: set[str]) -> None:
        self._curve, self._activations = curve, activations
        self._values = values_of(curve.steps, range(len(curve.steps)), curve.points[:, None])
        self._networks: dict[int, Network] = {}

    def network(self, index: int) -> Network:
        if index not in self._networks:
            self._networks[index] = self._write(index)
            if sum(self._networks[index].widths) > PIECES.most_closed_neurons:
                raise _NoClosedForm
        return self._networks[index]

    def _is_constant(self, index: int) -> bool:
        return not np.ptp(self._values[index])

    def _sum(self, terms: dict[int, float], constant: float = 0) -> Network:
        """Return a weighted sum of steps, without those that rounding would lose."""
        sizes = {i: abs(factor) * np.abs(self._values[i]).max() for i, factor in terms.items()}
        kept = {}
        for i, factor in terms.items():
            if self._is_constant(i):
                constant += factor * self._values[i][0]
            elif sizes[i] > PIECES.roundings * math.ulp(max(sizes.values())):
                kept[i] = factor
        if not kept:
            return linear([[0]], constant)
        parts = [self.network(i) for i in kept]
        whole = stack(*parts) if len(parts) > 1 else parts[0]
        return compose(linear([list(kept.values())], constant), whole)

    def _neuron(self, name: str, argument: Network, factor: float = 1, shift: float = 0) -> Network:
        if name not in self._activations:
            raise _NoClosedForm
        weight, bias = 1.0, 0.0
        # Rounding grows with sizes, so a logarithm's values are centred, and an exponent's too.
        z = argument(self._curve.points[:, None])
        if name == "log":
            weight = 1 / (np.sqrt(z.min()) * np.sqrt(z.max()))
            shift -= factor * np.log(weight)
        elif name == "exp":
            bias = -(z.min() + z.max()) / 2
            bias = 0 if np.ptp(z) > PIECES.widest_exponent else bias
            factor *= np.exp(-bias)
        return compose(Network([Dense([[weight]], bias, name), Dense([[factor]], shift)]), argument)

    def _write(self, index: int) -> Network:
        operation, operands, value = self._curve.steps[index]
        if self._is_constant(index):
            return linear([[0]], self._values[index][0])
        if operation == "input":
            return linear([[1]])
        a, b = operands[0], operands[-1]
        if operation in ("multiply", "maximum", "minimum") and self._is_constant(a):
            a, b = b, a
        x, y = self._values[a], self._values[b]
        if operation in ("add", "subtract"):
            sign = 1 if operation == "add" else -1
            return self._sum({a: 1 + sign} if a == b else {a: 1, b: sign})
        if operation in ("multiply", "divide") and self._is_constant(b):
            return self._sum({a: y[0] if operation == "multiply" else 1 / y[0]})
        if operation == "multiply" and a != b:
            return self._product(a, b)
        if operation == "divide" and self._is_constant(a):
            return self._power(b, -1, x[0])
        if operation == "power":
            return self._power(a, value, 1)
        if operation in ("maximum", "minimum"):
            return self._extreme(a, b, 1 if operation == "maximum" else -1)
        if operation == "abs" and "relu" in self._activations:
            return compose(linear([[1]]), absolute(), self.network(a))
        name, before, after = _SHIFTED.get(operation, (operation, 0, 0))
        name = "square" if operation == "multiply" else name
        return self._neuron(name, self._sum({a: 1}, before), 1, after)

    def _product(self, a: int, b: int) -> Network:
        if "square" not in self._activations:
            raise _NoClosedForm
        p, q = (float(np.abs(self._values[i]).max()) for i in (a, b))
        squares = Dense([[1 / p, 1 / q], [1 / p, -1 / q]], 0, "square")
        gate = Network([squares, Dense([[p * q / 4, -p * q / 4]], 0)])
        return compose(gate, stack(self.network(a), self.network(b)))

    def _power(self, index: int, exponent: float, factor: float) -> Network:
        x, curve = self._values[index], self._curve
        if abs(exponent) < math.ulp(1):  # A cube root has such a factor.
            return linear([[0]], factor)
        sign = -1 if x.max() < 0 else 1
        base = self._sum({index: sign})
        # A root's argument may reach zero, and is then kept just above it.
        share = curve.tolerance / (4 * np.ptp(curve.values))
        if exponent > 0 and x.min() < (least := x.max() * share ** (1 / min(exponent, 1))):
            base = self._neuron("relu", base, 1, least)
        return self._neuron("exp", self._neuron("log", base, exponent), sign * factor)

    def _extreme(self, a: int, b: int, sign: int) -> Network:
        lead: Array = sign * (self._values[a] - self._values[b])
        if lead.min() >= 0 or lead.max() <= 0:
            return self.network(a if lead.max() > 0 else b)
        if self._is_constant(b):
            return self._neuron("relu", self._sum({a: sign, b: -sign}), sign, self._values[b][0])
        if "relu" not in self._activations:
            raise _NoClosedForm
        gate = compose(linear([[sign]]), maxima([2]), linear(sign * np.eye(2)))
        return compose(gate, stack(self.network(a), self.network(b)))
