"""Choosing columns of a least-squares problem greedily, from its triangular factor.

Each group of outputs that share their rows' weights has a factor, and all choose the same columns.
"""

import math

import numpy as np

from ..core.arguments import Array


def forward_selection(factors: list[Array], candidates: int, count: int) -> list[int]:
    """Return up to `count` columns that, taken one by one, lower the loss most.

    This is orthogonal least squares. Each factor has the candidates' columns, and then targets.
    """
    rests = [factor.T.copy() for factor in factors]
    chosen: list[int] = []
    for _ in range(count):
        squares = [np.einsum("ci,ci->c", rest[:candidates], rest[:candidates]) for rest in rests]
        gains = np.zeros(candidates)
        for rest, square in zip(rests, squares, strict=True):
            overlaps = np.einsum("ci,oi->co", rest[:candidates], rest[candidates:])
            gains += np.square(overlaps).sum(axis=1) / np.maximum(square, 1e-300)
        gains[chosen] = 0
        best = int(gains.argmax())
        if not gains[best] > 0:
            break
        chosen.append(best)
        for rest, square in zip(rests, squares, strict=True):
            unit = rest[best] / math.sqrt(max(square[best], 1e-300))
            rest -= np.einsum("ci,i->c", rest, unit)[:, None] * unit
    return chosen


def backward_elimination(
    inverses: list[Array], solutions: list[Array], most: int, allowance: float
) -> Array:
    """Return which columns are kept after dropping up to `most`, least needed first.

    This is Optimal Brain Surgeon (Hassibi and Stork). It overwrites the factors' `inverses`. The
    loss gains at most `allowance`, and the first column always stays.
    """
    solutions = [solution.copy() for solution in solutions]
    kept = np.ones(len(inverses[0]), bool)
    for _ in range(most):
        squares = [np.maximum(np.einsum("ij,ij->i", each, each), 1e-300) for each in inverses]
        costs = np.where(kept, 0, math.inf)
        for solution, square in zip(solutions, squares, strict=True):
            costs[kept] += np.square(solution[kept]).sum(axis=1) / square[kept]
        least = 1 + int(costs[1:].argmin())
        allowance -= costs[least]
        if not allowance >= 0:
            break
        kept[least] = False
        for inverse, solution, square in zip(inverses, solutions, squares, strict=True):
            shares = np.einsum("ij,j->i", inverse, inverse[least])[:, None] / square[least]
            inverse -= shares * inverse[least]
            solution -= shares * solution[least]
    return kept
