"""Whether rows that no design chose cover the domain, whatever a model makes of them."""

import enum
from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from . import margins


@dataclass(frozen=True)
class CoveragePolicy:
    # A distance counts as tested if this many rows are that far from any other. One may be a stray.
    witnesses: int = 5
    # Uniform rows leave a share s of the domain beyond one side of their box with a chance of
    # exp(-s * rows). A side is bare from this exponent, and this share.
    bare_rows: float = 10
    bare_share: float = 0.02
    # A row this near a face of the unit cube is on it.
    on_face: float = 1e-6


POLICY = CoveragePolicy()
UNSEEN_PART = "the samples leave part of the domain unseen, where the error could be any size"


class Coverage(enum.Enum):
    # The rows reach every face, as a design's do.
    WHOLE = enum.auto()
    # They are spread like random points, which miss the corners.
    INTERIOR = enum.auto()
    PARTIAL = enum.auto()


def coverage(rows: Array, even: Array, outer: Array) -> Coverage:
    """Judge (n, d) distinct rows by points of the domain: uniform ones, and some on its faces."""
    from scipy.spatial import KDTree

    tree, low, high = KDTree(rows), rows.min(axis=0), rows.max(axis=0)
    spacing = np.sort(tree.query(rows, [2])[0], axis=None)[-POLICY.witnesses :][0]
    beyond = np.hstack([even < low, even > high]).sum(axis=0).max() / max(len(even), 1)
    is_bare = beyond > max(POLICY.bare_rows / len(rows), POLICY.bare_share)
    if is_bare or (tree.query(np.vstack([even, outer]))[0] > margins.GAP * spacing).any():
        return Coverage.PARTIAL
    is_within = (outer > low - POLICY.on_face) & (outer < high + POLICY.on_face)
    return Coverage.WHOLE if is_within.all() else Coverage.INTERIOR
