"""Laying fitted pieces out in layers, with ports that add them up and carry values between them.

Pieces come as late as they can, or as early, whichever leaves less to carry. A port stands between
them, so weights grow with the sum of their sizes, and not the product.
"""

import collections
import itertools
from collections.abc import Collection
from fractions import Fraction
from typing import Any

import numpy as np

from ...core.arguments import first_unfit
from ...core.deadline import check_deadline
from ...core.layers import Dense, as_dense
from ...core.limits import limits
from ...core.network import Network
from ...verify.composed.check import Layout, Piece, Port
from ...verify.composed.forms import Form
from ...verify.composed.obstacle import Obstacle
from ..algebra import compact
from .budget import Fit
from .plan import Plan
from .policy import PIECES
from .sensitivity import Sensitivity


class _Layer:
    """Neurons as they are added. `ports` gives the neuron for each meaning."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.biases: list[float] = []
        self.entries: list[tuple[int, int, float]] = []
        self.ports: dict[Form, int] = {}

    def add(self, names: list[str]) -> range:
        self.names += names
        self.biases += [0.0] * len(names)
        return range(len(self.names) - len(names), len(self.names))

    def port(self, meaning: Form, name: str) -> int:
        if meaning not in self.ports:
            self.ports[meaning] = self.add([name])[0]
        return self.ports[meaning]

    def dense(self, inputs: int, dtype: np.dtype[Any]) -> Dense:
        from scipy import sparse

        rows, columns, weights = np.reshape(self.entries, (-1, 3)).T
        if first_unfit(np.append(weights, self.biases), dtype) is not None:
            raise Obstacle(f"its weights overflow {dtype}")
        places, shape = (rows.astype(int), columns.astype(int)), (len(self.names), inputs)
        weight = compact(sparse.coo_array((weights, places), shape))
        return Dense(weight, np.array(self.biases), self.names, dtype=dtype)


def assemble(cells: Sensitivity, fits: dict[Form, Fit], scalar: bool) -> tuple[Network, Layout]:
    """Return the network, and the layout that lets it be checked."""
    late, depth = _latest_ends(cells.plan, fits)
    schedules = (
        [late] if (early := _earliest_ends(cells.plan, fits, late)) == late else [late, early]
    )
    options = [_Assembly(cells, fits, ends, depth).run(scalar) for ends in schedules]
    return min(options, key=lambda option: sum(option[0].widths))


def _latest_ends(plan: Plan, fits: dict[Form, Fit]) -> tuple[dict[Form, int], int]:
    """Return the last layer that each piece can end in, and the layer of the outputs."""
    # How many layers before the outputs each source is first needed.
    heights: dict[Form, int] = collections.defaultdict(lambda: 1)
    for piece, fit in fits.items():
        argument, height = plan.argument(piece), heights[piece] + len(fit.network.widths)
        for source in plan.sources(argument):
            heights[source] = max(heights[source], height + (source != argument))
    if (depth := max(heights.values(), default=1)) > limits.layers:
        raise Obstacle(f"it needs over {limits.layers:,} layers")
    return {piece: depth - heights[piece] for piece in fits}, depth


def _earliest_ends(plan: Plan, fits: dict[Form, Fit], late: dict[Form, int]) -> dict[Form, int]:
    """A piece that is a whole output stays late, since carrying it would lose its small values."""
    outputs = [[*plan.sources(result)] for result in plan.decomposition.results]
    ends: dict[Form, int] = {}
    for piece, fit in reversed(fits.items()):
        argument = plan.argument(piece)
        start = max(ends.get(x, 0) + (x != argument) for x in plan.sources(argument))
        ends[piece] = late[piece] if [piece] in outputs else start + len(fit.network.widths)
    return ends


class _Assembly:
    """Layers are filled from the outputs backward, so each carries only what is needed later."""

    def __init__(
        self, cells: Sensitivity, fits: dict[Form, Fit], ends: dict[Form, int], depth: int
    ) -> None:
        plan = cells.plan
        self._cells, self._plan, self._style, self._ends = cells, plan, plan.style, ends
        self._layers = [_Layer() for _ in range(depth + 1)]
        for axis in range(len(plan.decomposition.box)):
            self._layers[0].port(plan.atoms.roots[axis], "identity")
        self._pieces = [self._place(piece, fit) for piece, fit in fits.items()]
        self._indices = {piece: index for index, piece in enumerate(fits)}

    def run(self, scalar: bool) -> tuple[Network, Layout]:
        results, layers = self._plan.decomposition.results, self._layers
        layers[-1].add(["identity"] * len(results))
        ports = [self._connect(len(layers) - 1, dict(enumerate(results)))]
        for index in range(len(layers) - 2, 0, -1):
            ports.append(self._connect(index, {i: x for x, i in layers[index].ports.items()}))
        dense = [
            layer.dense(len(before.names), self._style.dtype)
            for before, layer in itertools.pairwise(layers)
        ]
        layout = Layout(self._plan.decomposition, self._pieces, ports[::-1], self._cells.cuts)
        return Network(dense, scalar=scalar), layout

    def _place(self, meaning: Form, fit: Fit) -> Piece:
        *hidden, readout = fit.network.layers
        start = self._ends[meaning] - len(hidden)
        port = self._layers[start].port(self._plan.argument(meaning), self._style.carrier)
        neurons = [range(port, port + 1)]
        for layer, own in zip(self._layers[start + 1 :], hidden, strict=False):
            rows = layer.add(np.broadcast_to(own.activation, own.shape[:1]).tolist())
            weight, layer.biases[rows.start :] = as_dense(own.weight), own.bias.tolist()
            for i, j in np.argwhere(weight).tolist():
                layer.entries.append((rows[i], neurons[-1][j], weight[i, j]))
            neurons.append(rows)
        weight, dtype = as_dense(readout.weight)[0], self._style.dtype
        if first_unfit(weight, dtype) is not None:
            raise Obstacle(f"its weights overflow {dtype}")
        # Its constant goes into the biases of the ports that read it.
        made = meaning - Form.number(readout.bias[0])
        slack, breaks = PIECES.slack * fit.curve.tolerance, self._cells.edges(meaning).tolist()
        return Piece(start, port, tuple(neurons[1:]), weight.astype(dtype), made, slack, breaks)

    def _connect(self, index: int, meanings: dict[int, Form]) -> dict[int, Port]:
        """Write the weights of a layer's ports, and add the ports that they need before it."""
        check_deadline()
        plan, layer, before = self._plan, self._layers[index], self._layers[index - 1]
        ready, early = {}, {}
        for neuron, meaning in meanings.items():
            sources = plan.sources(meaning).items()
            ready[neuron] = {x: q for x, q in sources if self._ends.get(x) == index - 1}
            early[neuron] = {
                x: q for x, q in sources if plan.is_input(x) or self._ends.get(x, index) < index - 1
            }
        singly = self._carried_singly(early.values(), before) if index > 1 else None
        ports = {}
        for neuron, meaning in meanings.items():
            parts, pieces = [], []
            for source, factor in ready[neuron].items():
                piece = self._pieces[self._indices[source]]
                weights = (float(factor) * piece.readout.astype(float)).tolist()
                layer.entries += zip(
                    [neuron] * len(weights), piece.neurons[-1], weights, strict=True
                )
                parts.append(piece.meaning * factor)
                pieces.append((self._indices[source], float(factor)))
            for form in self._carried(early[neuron], singly, before):
                held = plan.variable(form.monic()) if index > 1 else form.monic()
                factor = form.leading / held.leading
                layer.entries.append(
                    (neuron, before.port(held, self._style.carrier), float(factor))
                )
                parts.append(held * factor)
            low, high = plan.atoms.span(meaning - Form.sum(parts))
            layer.biases[neuron] = low / 2 + high / 2
            ports[neuron] = Port(meaning, pieces)
        return ports

    def _is_held(self, sources: dict[Form, Fraction], layer: _Layer) -> bool:
        return bool(sources) and self._plan.variable(_total(sources).monic()) in layer.ports

    def _carried_singly(self, sums: Collection[dict[Form, Fraction]], before: _Layer) -> set[Form]:
        """Choose between a port for each source and one for each sum, whichever takes fewer."""
        sums = [x for x in sums if len(x) == 1 or not self._is_held(x, before)]
        lone = {source for x in sums for source in x if len(x) == 1}
        lone |= {s for x in sums for s in x if self._plan.variable(s) in before.ports}
        rests = [rest for x in sums if (rest := x.keys() - lone)]
        others = set().union(*rests)
        return lone | others if len(others) < len(rests) else lone

    def _carried(
        self, sources: dict[Form, Fraction], singly: set[Form] | None, before: _Layer
    ) -> list[Form]:
        """Return the forms, with a port each, that add up to some sources."""
        if singly is not None and self._is_held(sources, before):
            return [_total(sources)]
        rest = {x: q for x, q in sources.items() if singly is not None and x not in singly}
        forms = [x * q for x, q in sources.items() if x not in rest]
        return [*forms, _total(rest)] if rest else forms


def _total(sources: dict[Form, Fraction]) -> Form:
    return Form.sum(source * factor for source, factor in sources.items())
