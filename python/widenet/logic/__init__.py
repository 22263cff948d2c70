"""Boolean functions as networks. Inputs are 0 or 1, and an output above 0.5 is true."""

from .formulas import from_formula, parity_tree
from .gates import bit_product, gate, majority, parity
from .tables import from_truth_table

__all__ = [
    "bit_product",
    "from_formula",
    "from_truth_table",
    "gate",
    "majority",
    "parity",
    "parity_tree",
]
