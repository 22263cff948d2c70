"""Bits, as people hold them."""

from typing import Any

import numpy as np

from ..core.arguments import Array, real_array


def as_bits(bits: Any, name: str) -> Array:
    """Return a Boolean array, from zeros and ones, a string of those digits, or several strings.

    Spaces and underscores in a string are skipped.
    """
    if isinstance(bits, str):
        digits = "".join(bits.replace("_", " ").split())
        if others := digits.strip("01"):
            raise ValueError(f"{name} must hold only 0 and 1, but holds {others[0]!r}")
        return np.asarray(np.frombuffer(digits.encode(), np.uint8) == ord("1"))
    # A data frame iterates over its labels, which are not its rows.
    is_flat = getattr(bits, "ndim", 1) == 1 and hasattr(bits, "__len__")
    if is_flat and isinstance(next(iter(bits), None), str):
        rows = [as_bits(row, name) for row in bits]
        if len({row.shape for row in rows}) > 1:
            raise ValueError(f"the strings in {name} must be equally long")
        # Single digits, as from list("0110") or a text column, are the bits of one string.
        return np.concatenate(rows) if rows[0].shape == (1,) else np.array(rows)
    if type(bits) is np.ndarray and bits.dtype == bool:
        return bits
    values = real_array(bits, name)
    ones: Array = np.asarray(values == 1)
    if (wrong := ~ones & (values != 0)).any():
        index = [int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape)]
        place = f"row {index[0]}" if len(index) == 1 else f"{name}{index or ''}"
        raise ValueError(f"{name} must hold only 0 and 1, but {place} is {values[*index]:g}")
    return ones
