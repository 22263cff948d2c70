"""How much numbers may have lost by being printed, or kept in single precision."""

import numpy as np

from ..core.arguments import Array

# Numbers with more digits have lost nothing that matters. This many rows show the format.
_MOST_DIGITS, _ROWS = 9, 200
# A number is whole if it is this near, which allows for a change of units by powers of ten.
_WHOLE = 1e-5


def rounding_of(table: Array, row: Array) -> Array:
    """Return half a unit of the last digit in a (k,) row, judging by (n, k) rows printed like it.

    Each column may have a fixed number of decimals or of significant digits. It is 0 for neither.
    """
    table = table[:: len(table) // _ROWS + 1]
    largest = _leading(np.abs(table).max(axis=0))
    with np.errstate(over="ignore"):
        steps = np.where((table.astype(np.float32) == table).all(axis=0), 2.0**-23 * np.abs(row), 0)
    for units, unit in (largest, largest), (_leading(table), _leading(row)):
        for digits in range(_MOST_DIGITS):
            scaled = table / units * 10.0**digits
            is_whole = (np.abs(scaled - scaled.round()) < _WHOLE).all(axis=0)
            steps = np.maximum(steps, is_whole * unit / 10.0**digits)
    return steps / 2


def _leading(numbers: Array) -> Array:
    """Return the place value of each number's first digit."""
    units: Array = 10.0 ** np.floor(np.log10(np.maximum(np.abs(numbers), 1e-290)))
    return units
