"""Tables of inputs and targets, as people hold them."""

from typing import Any

import numpy as np

from .arguments import Array, first_unfit, real_array


def as_table(X: Any, y: Any, first_row: int = 0) -> tuple[Array, Array, bool]:
    """Return finite (n, d) inputs and (n, m) targets, and whether `y` was flat."""
    inputs, targets = _columns(X, "X", first_row), _columns(y, "y", first_row)
    if len(inputs) != len(targets):
        raise ValueError(f"X has {len(inputs):,} rows, but y has {len(targets):,}")
    n = len(inputs)
    return inputs.reshape(n, -1), targets.reshape(n, -1), targets.ndim == 1


def _columns(table: Any, name: str, first_row: int) -> Array:
    labels = list(getattr(table, "columns", []))
    try:
        array = real_array(table, name)
    except ValueError as error:
        raise ValueError(_first_non_number(table, name, labels) or str(error)) from None
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"{name} must have shape (rows,) or (rows, columns) and not be empty, "
            f"but has shape {array.shape}"
        )
    index = first_unfit(array)
    if index is not None:
        value = "NaN" if np.isnan(array[index]) else array[index]
        cell = _spell_cell((first_row + index[0], *index[1:]), labels)
        raise ValueError(f"{name} must be finite, but {cell} is {value}")
    return array


def _first_non_number(table: Any, name: str, labels: list[Any]) -> str | None:
    """Name the first cell that holds text, a date or a missing value."""
    if not labels and not isinstance(table, list | tuple) and not hasattr(table, "isna"):
        return None
    cells = np.asarray(table, dtype=object)
    for index, cell in np.ndenumerate(cells):
        if np.ndim(cell) == 0 and not hasattr(cell, "__index__") and not _is_real(cell):
            return f"{name} must hold real numbers, but {_spell_cell(index, labels)} is {cell!r}"
    return None


def _is_real(cell: Any) -> bool:
    return hasattr(cell, "__float__") and not isinstance(cell, str | complex)


def _spell_cell(index: tuple[int, ...], labels: list[Any]) -> str:
    column = index[1] if len(index) > 1 else 0
    return f"row {index[0]}, column {column}" + (f" ({labels[column]!r})" if labels else "")
