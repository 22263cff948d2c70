"""Cutting the box into cells, so that a steep slope only meets the errors that occur beside it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.arguments import Array, Bounds
from .forms import Atoms, Form
from .ranges import WHOLE, formula_of

# A rough range will do, but Taylor models of a lower order miss what cancels. With few inputs, one
# more order saves more cells than it costs.
_ORDER, _FEW_INPUTS = 2, 8


class Cut(NamedTuple):
    """The lower part takes the cell's place, and the upper one comes after all cells so far."""

    cell: int
    axis: int
    at: float


def halves(box: Bounds, axis: int, at: float) -> tuple[Bounds, Bounds]:
    low, high = box[axis]
    assert low <= at <= high
    lower, upper = ((*box[:axis], side, *box[axis + 1 :]) for side in ((low, at), (at, high)))
    return lower, upper


class LocalSpans:
    """Encloses k forms on any part of the box."""

    def __init__(self, atoms: Atoms, forms: Sequence[Form], box: Bounds) -> None:
        self.steps, self.places = atoms.program(forms)
        self._inclusion = formula_of(self.steps, len(box), self.places).inclusion
        self.order = _ORDER + (len(box) <= _FEW_INPUTS)
        self._whole = np.array([atoms.span(form) for form in forms])

    def __call__(self, cell: Bounds) -> Array:
        """Return (k, 2) bounds."""
        models = self._inclusion.models(list(cell), self.order)["outputs"]
        spans = np.array([model[2:4] if model[4] else WHOLE for model in models])
        return spans.clip(self._whole[:, :1], self._whole[:, 1:])


def spans_on_cells(
    atoms: Atoms, forms: Sequence[Form], box: Bounds, cuts: Sequence[Cut]
) -> dict[Form, Array]:
    """Return each form's (cells, 2) bounds, on cells that cover the box."""
    if not cuts:
        return {form: np.array([atoms.span(form)]) for form in forms}
    cells = [box]
    for cell, axis, at in cuts:
        cells[cell], upper = halves(cells[cell], axis, at)
        cells.append(upper)
    spans = np.stack([*map(LocalSpans(atoms, forms, box), cells)], axis=1)
    return dict(zip(forms, spans, strict=True))


def overlaps(spans: Array, edges: Array) -> Array:
    """Return whether each of (cells, 2) spans meets each segment between (s + 1,) edges."""
    meets: Array = (spans[:, :1] <= edges[1:]) & (edges[:-1] <= spans[:, 1:])
    return meets
