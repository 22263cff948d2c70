"""Checking a network against a decomposed formula, from a layout that need not be trusted.

Every neuron is a port or belongs to a piece. A port stands for a form, and the invariant is that,
as the network computes it, it is within its error of that form on each cell. A piece is a run
of layers that reads one port. All weights are read from the network itself.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...core.arguments import Array
from ...core.deadline import check_deadline
from ...core.forms.bounds import gamma
from ...core.layers import Dense
from ...core.network import Network, form_of
from .cells import Cut, overlaps, spans_on_cells
from .decomposition import Decomposition
from .forms import Form
from .obstacle import Obstacle
from .pieces import PieceProver, neuron_sizes, widened
from .ranges import Span

# Each of these keeps the numbers in its span, and moves no other number away from them.
_CARRIERS = {
    "identity": (-math.inf, math.inf),
    "relu": (0, math.inf),
    "leaky_relu": (0, math.inf),
    "clip01": (0, 1),
}
# Beside one for each term of a sum, as in the direct proof.
_OTHER_ROUNDINGS = 3
# It covers the rounding in adding up to a million errors.
_INFLATION = 1 + 2.0**-32
# Errors are rounded up to this many bits, so that equal pieces can share one proof.
_SHIFT_BITS = 5
# Where cells differ in their errors, each is taken as a number of equal moves between these.
_FEWEST_MOVES, _MOST_MOVES = 8, 4096


class Piece(NamedTuple):
    """Neurons that follow one function of a port.

    Attributes:
        layer, port: where its argument is. The inputs are the ports of layer 0.
        neurons: its own, in each of the layers after that.
        readout: (n,) weights that make `meaning` from the last of those.
        slack: an error that is too small to be worth work.
        breaks: they cut the range of its argument into segments, which are proved apart.
    """

    layer: int
    port: int
    neurons: tuple[range, ...]
    readout: Array
    meaning: Form
    slack: float
    breaks: Sequence[float] = ()


class Port(NamedTuple):
    """A neuron that adds up ports of the layer before, and these multiples of pieces."""

    meaning: Form
    pieces: Sequence[tuple[int, float]]


class Layout(NamedTuple):
    """`ports` has those of each layer of the network, by neuron. The last are the outputs."""

    decomposition: Decomposition
    pieces: Sequence[Piece]
    ports: Sequence[dict[int, Port]]
    cuts: Sequence[Cut] = ()


class _Value(NamedTuple):
    meaning: Form
    span: Span
    errors: Array  # One for each cell.
    # It is an input as the network rounds it, which the proof of a piece allows for by itself.
    is_input: bool = False


class _Proved(NamedTuple):
    """A piece's error in each cell, the segments that each meets, and its neurons' sizes there."""

    errors: Array
    meets: Array
    sizes: Array

    def total(self, weights: Array) -> Array:
        """Bound the sum of the neurons' sizes times some (n,) weights, in each cell."""
        largest: Array = np.where(self.meets, self.sizes @ weights, 0).max(axis=1)
        return largest


def check(network: Network, layout: Layout, least_sizes: Array) -> tuple[Array, Array]:
    """Return (m,) bounds on the errors, and on those as shares of max(|f|, least_sizes).

    A least size is NaN where no share is wanted. Raises Obstacle if nothing is proved.
    """
    return _Checker(network, layout).run(least_sizes)


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise Obstacle(what)


class _Checker:
    def __init__(self, network: Network, layout: Layout) -> None:
        from scipy import sparse

        self._network, self._layout, self._atoms = network, layout, layout.decomposition.atoms
        self._weights = [sparse.csr_array(layer.weight) for layer in network.layers]
        self._names = [np.broadcast_to(x.activation, x.shape[:1]) for x in network.layers]
        self._info = np.finfo(network.dtype)
        self._values: list[dict[int, _Value]] = []
        self._proofs: dict[Any, tuple[float, Array]] = {}
        self._hidden = functools.cache(self._extract)
        self._bound = functools.cache(self._prove)
        self._prover = PieceProver()
        self._modulus = functools.cache(self._prover.modulus)

    def run(self, least_sizes: Array) -> tuple[Array, Array]:
        layout, info, outputs = self._layout, self._info, self._layout.ports[-1]
        self._check_shape()
        box, forms = layout.decomposition.box, list(layout.decomposition.results)
        forms += [layout.ports[x.layer - 1][x.port].meaning for x in layout.pieces if x.layer]
        forms += self._atoms.roots[: len(box)]
        self._spans = spans_on_cells(self._atoms, list(dict.fromkeys(forms)), box, layout.cuts)
        inputs = {}
        for axis, span in enumerate(box):
            size = np.abs(self._spans[self._atoms.roots[axis]]).max(axis=1)
            _require(size.max() < float(info.max), "an input overflows")
            rounding = (float(info.eps) / 2 * size + float(info.tiny)) * (info.bits < 64)
            inputs[axis] = _Value(self._atoms.roots[axis], span, rounding, True)
        self._values.append(inputs)
        for layer, ports in enumerate(layout.ports):
            self._values.append({i: self._sum(layer, i, port) for i, port in ports.items()})
        errors, shares = np.empty((2, len(outputs)))
        for i, least in enumerate(least_sizes.tolist()):
            value = self._values[-1][i]
            low, high = self._spans[value.meaning].T
            sizes, errors[i] = np.fmax(least, np.maximum(low, -high)), value.errors.max()
            shares[i] = _INFLATION * (value.errors / sizes).max() if sizes.min() > 0 else math.inf
            if not math.isnan(least):
                shares[i] = min(shares[i], self._share(i, least))
        return errors, shares

    def _check_shape(self) -> None:
        """No neuron may be left out, since even a weight of zero turns an overflow into NaN."""
        layout, layers = self._layout, self._network.layers
        meanings = {i: port.meaning for i, port in layout.ports[-1].items()}
        _require(meanings == dict(enumerate(layout.decomposition.results)), "other outputs")
        _require(len(layout.ports) == len(layers), "other layers")
        _require(self._network.n_inputs == len(layout.decomposition.box), "other inputs")
        _require(form_of(self._network) is None, "a compact form")
        _require(all(x.activation != "softmax" for x in layers), "softmax")
        covered = [set(ports) for ports in layout.ports]
        for piece in layout.pieces:
            _require(piece.readout.dtype == self._network.dtype, "a readout of another dtype")
            for layer, neurons in enumerate(piece.neurons, piece.layer):
                covered[layer].update(neurons)
        _require(covered == [set(range(x.shape[0])) for x in layers], "other neurons")

    def _row(self, layer: int, neuron: int) -> dict[int, float]:
        weight = self._weights[layer]
        entries = slice(*weight.indptr[neuron : neuron + 2])
        pairs = zip(weight.indices[entries].tolist(), weight.data[entries].tolist(), strict=True)
        return {column: value for column, value in pairs if value}

    def _sum(self, layer: int, neuron: int, port: Port) -> _Value:
        """Bound a port's error, given those of the layer before it."""
        check_deadline()
        row, before, info = self._row(layer, neuron), self._values[layer], self._info
        bias, span = float(self._network.layers[layer].bias[neuron]), self._atoms.span(port.meaning)
        low, high = _CARRIERS.get(name := self._names[layer][neuron], (math.inf, -math.inf))
        _require(low <= span[0] and span[1] <= high, f"{name} cannot carry a value")
        if name == "identity" and not bias and list(row.values()) == [1]:
            copied = before.get(next(iter(row)))
            if copied is not None and copied.meaning == port.meaning:
                return copied  # Nothing is rounded.
        roundings = len(row) + _OTHER_ROUNDINGS
        parts, inherited = [Form.number(bias)], np.zeros(len(self._layout.cuts) + 1)
        magnitude = inherited + abs(bias)
        for index, factor in port.pieces:
            piece = self._layout.pieces[index]
            _require(piece.layer + len(piece.neurons) == layer, "a piece is in another layer")
            proved = self._bound(index)
            weights = np.array([row.pop(i, 0) for i in piece.neurons[-1]])
            wanted = factor * piece.readout.astype(float)
            mismatch = np.abs(weights - wanted) + math.ulp(1) * np.abs(wanted) + math.ulp(0)
            parts.append(piece.meaning * factor)
            inherited += abs(factor) * proved.errors + proved.total(mismatch)
            magnitude += proved.total(np.abs(weights))
        for column, weight in row.items():
            _require(column in before, "a port reads a neuron of no known meaning")
            value = before[column]
            parts.append(value.meaning * weight)
            inherited += abs(weight) * value.errors
            magnitude += abs(weight) * (max(map(abs, value.span)) + value.errors)
        residual = max(map(abs, self._atoms.span(port.meaning - Form.sum(parts))))
        rounding = float(gamma(roundings, info.dtype)) * magnitude + roundings * float(info.tiny)
        errors = _INFLATION * (residual + inherited + rounding)
        _require(errors.max() < math.inf, "a piece may be undefined or unbounded on its range")
        _require(
            _INFLATION * (magnitude + rounding).max() < float(info.max), f"{info.dtype} overflows"
        )
        return _Value(port.meaning, span, errors)

    def _extract(self, index: int) -> tuple[list[Dense], _Value]:
        """Return a piece's hidden layers, and its argument."""
        piece, layers = self._layout.pieces[index], []
        columns = range(piece.port, piece.port + 1)
        for layer, rows in enumerate(piece.neurons, piece.layer):
            whole = self._weights[layer][np.array(rows)]
            weight = whole[:, np.array(columns)].toarray()
            _require(np.count_nonzero(weight) == whole.count_nonzero(), "a piece reads elsewhere")
            bias = self._network.layers[layer].bias[rows]
            layers.append(Dense(weight, bias, self._names[layer][rows].tolist()))
            columns = rows
        _require(piece.port in self._values[piece.layer], "a piece reads no port")
        return layers, self._values[piece.layer][piece.port]

    def _prove(self, index: int) -> _Proved:
        """Add a piece's own error to what its formula makes of its argument's, by segments."""
        piece, (hidden, argument) = self._layout.pieces[index], self._hidden(index)
        edges = np.unique(np.clip([*argument.span, *piece.breaks], *argument.span))
        edges = edges if len(edges) > 1 else edges.repeat(2)
        meets, shifts = overlaps(self._spans[argument.meaning], edges), _shifts(argument)
        steps = tuple(self._atoms.program([piece.meaning], argument.meaning)[0])
        network = Network([*hidden, Dense(piece.readout[None], 0)])
        layers = [(x.weight.tobytes(), x.bias.tobytes(), x.activation) for x in network.layers]
        errors, sizes = np.zeros(meets.shape), np.zeros((len(edges) - 1, hidden[-1].shape[0]))
        for i in np.flatnonzero(meets.any(axis=0)):
            near, shift = shifts[meets[:, i]], _rounded_up(shifts[meets[:, i]].max())
            span = widened(segment := (edges[i], edges[i + 1]), shift)
            if (key := (*layers, steps, span)) not in self._proofs:
                own = self._prover.own_error(network, steps, span, piece.slack)
                self._proofs[key] = own, neuron_sizes(hidden, span)
            own, sizes[i] = self._proofs[key]
            moved: Array | float = self._modulus(steps, segment, shift, piece.slack) if shift else 0
            if near.min() < shift / 2:
                # A modulus of continuity is subadditive.
                step = max(near.min() / _FEWEST_MOVES, shift / _MOST_MOVES)
                each = self._modulus(steps, span, step, piece.slack * step / shift)
                moved = np.minimum(moved, each * np.ceil(_INFLATION * near / step))
            errors[meets[:, i], i] = own + moved
        return _Proved(errors.max(axis=1), meets, sizes)

    def _share(self, output: int, least: float) -> float:
        """Bound the relative error of an output that is one piece, across any number of decades."""
        port, row = self._layout.ports[-1][output], self._row(-1, output)
        if len(port.pieces) != 1 or self._names[-1][output] != "identity":
            return math.inf
        piece = self._layout.pieces[index := port.pieces[0][0]]
        weights = [row.pop(i, 0) for i in piece.neurons[-1]]
        if row or self._atoms.root(port.meaning) != self._atoms.root(piece.meaning):
            return math.inf
        last, (hidden, argument) = self._network.layers[-1], self._hidden(index)
        network = Network([*hidden, Dense([weights], last.bias[output], dtype=last.dtype)])
        steps, _ = self._atoms.program([port.meaning], argument.meaning)
        slack = piece.slack / max(map(abs, self._atoms.span(piece.meaning)))
        shift = _shifts(argument).max()
        return self._prover.relative_error(network, steps, argument.span, shift, slack, least)


def _shifts(argument: _Value) -> Array:
    """Return how far off a piece's argument may be, in each cell."""
    return argument.errors * (not argument.is_input)


def _rounded_up(shift: float) -> float:
    digits, exponent = math.frexp(shift)
    return math.ldexp(math.ceil(digits * 2**_SHIFT_BITS), exponent - _SHIFT_BITS)
