"""Checking that stored samples are a target's own, before anything joins them."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array, spell_point
from .calls import Calls
from .ledger import Ledger
from .samples import AGREEMENT
from .store import ADDED, CALLED, Block
from .target import Target
from .tolerance import Tolerance


@dataclass(frozen=True)
class RecognitionPolicy:
    # Values may differ by this share of the tolerance, up to `AGREEMENT` of their size, which
    # covers numbers that were printed. This much is rounding, whatever the tolerance.
    tolerance_share: float = 0.1
    rounding: float = 1e-12
    # A noisy f may differ from a stored value by this multiple of how it differs from itself, in
    # this many further calls.
    noise: float = 30
    repeats: int = 2
    # Where failures are skipped, this many points are tried.
    tries: int = 3


POLICY = RecognitionPolicy()
_ADVICE = "Each function needs a Samples of its own."


def groups_to_check(blocks: list[Block]) -> list[list[Block]]:
    """Return the blocks up to the last call, which all agreed then, and those added since.

    The latest to be added are the likeliest to be wrong, and so are a group of their own.
    """
    last = max((i for i, block in enumerate(blocks, 1) if block.kind == CALLED), default=0)
    added = [block for block in blocks[last:] if block.kind == ADDED]
    return [group for group in (blocks[:last], added[:-1], added[-1:]) if group]


def check_same_function(ledger: Ledger, target: Target, tolerance: Tolerance) -> None:
    """Call the target again at a stored point of each group. Raises ValueError if it differs."""
    journal = ledger.journal
    if journal.layout is None:
        return
    journal.layout.merged(ledger.layout, "the domain")
    groups = [ledger.inside(x) for x in groups_to_check(journal.blocks)]
    if groups and not any(groups):
        raise ValueError(
            f"none of the {len(ledger.samples):,} samples is in this domain, so they cannot be "
            "checked against f. Use a new Samples."
        )
    for calls in filter(None, groups):
        for row in _most_telling(calls, target)[: POLICY.tries]:
            point, stored = calls.points[row], calls.values[row]
            if (value := ledger.value_at(point)) is not None:
                break
        else:
            raise ValueError(
                f"the samples are of another function: f fails at {spell_point(point)}, where they "
                f"have {stored.squeeze()}. {_ADVICE}"
            )
        journal.layout.merged(ledger.layout, "f")
        allowed = tolerance.allowed(calls.values) * tolerance.sizes(stored[None])[0]
        sizes = np.maximum(np.abs(stored), np.median(np.abs(calls.values), axis=0))
        room = np.clip(POLICY.tolerance_share * allowed, POLICY.rounding * sizes, AGREEMENT * sizes)
        gap = np.abs(value - stored)
        for _ in range(POLICY.repeats):
            if (gap <= room).all() or (again := ledger.value_at(point)) is None:
                break
            room = np.maximum(room, np.minimum(POLICY.noise * np.abs(again - value), allowed))
            if np.array_equal(again, value):
                break
        if (gap > room).any():
            raise ValueError(
                f"the samples are of another function: at {spell_point(point)} they have "
                f"{stored.squeeze()}, but f gives {value.squeeze()}. {_ADVICE}"
            )


def _most_telling(calls: Calls, target: Target) -> Array:
    """Rank the rows. Different functions agree at zeros, on plateaus, faces and diagonals."""
    unit = np.sort(target.to_unit(calls.points), axis=1)
    is_general = (np.diff(unit, axis=1, prepend=0, append=1) > 0).all(axis=1) & (unit != 0.5).all(1)
    sizes = np.abs(calls.values) / (np.abs(calls.values).max(axis=0) + 1e-300)
    _, which, counts = np.unique(calls.values[:, 0], return_inverse=True, return_counts=True)
    # The middle sizes are the safest from both cancellation and a pole's sensitivity.
    is_clear = (sizes >= np.median(sizes, axis=0)) & (sizes > 0)
    ranks: Array = np.lexsort((sizes.max(1), -is_clear.sum(1), counts[which] > 1, ~is_general))
    return ranks
