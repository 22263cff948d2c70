"""A sparse polynomial chaos: products of Legendre polynomials on [-1, 1]^d, chosen greedily.

A term is a row of (axis, degree) pairs, padded with degree 0. New terms are one more factor on a
term already chosen, or on a part of one, so the basis is never listed in full.
"""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.polynomial import legendre

from ..core.arguments import Array


@dataclass(frozen=True)
class ChaosPolicy:
    most_degree: int = 18
    most_factors: int = 4
    # Terms are at most this share of the rows, and this many.
    share: float = 0.5
    most_terms: int = 250
    # A round adds a few terms and this share more. For each, this many that correlate best with the
    # residual are compared exactly.
    fewest_added: int = 2
    growth: float = 0.25
    shortlist: int = 12
    # Each degree counts this share against a term, so that a simple one wins a near tie.
    degree_handicap: float = 0.1
    # The best of some hundreds of useless terms gains about this many nats of likelihood.
    optimism: float = 6
    # A mean squared residual below this is rounding.
    exact: float = 1e-26
    # Below this, the search goes on once more from the terms that are left after pruning.
    nearly_exact: float = 1e-6


POLICY = ChaosPolicy()

_Term: TypeAlias = tuple[tuple[int, int], ...]


def evaluate_terms(terms: Array, points: Array) -> Array:
    """Return the (n, T) values of (T, factors, 2) terms."""
    table = legendre.legvander(points, int(terms[..., 1].max(initial=0)))
    values: Array = table[:, terms[..., 0], terms[..., 1]].prod(axis=2)
    return values


def _packed(terms: list[_Term]) -> Array:
    factors = max([1, *map(len, terms)])
    rows = [[*term, *[(0, 0)] * (factors - len(term))] for term in terms]
    return np.array(rows, int).reshape(-1, factors, 2)


def _unpacked(terms: Array) -> list[_Term]:
    return [tuple((axis, degree) for axis, degree in term if degree) for term in terms.tolist()]


def joined_terms(each: list[Array | None]) -> Array | None:
    """Return the distinct terms of some polynomials, unless one is missing."""
    known = [terms for terms in each if terms is not None]
    if not each or len(known) < len(each):
        return None
    return _packed(sorted({term for terms in known for term in _unpacked(terms)}))


def _shortlist(chosen: list[_Term], points: Array, residuals: Array, count: int) -> list[_Term]:
    parts = (term[:i] + term[i + 1 :] for term in chosen for i in range(len(term)))
    stems = sorted(stem for stem in {*chosen, *parts} if len(stem) < POLICY.most_factors)
    packed, d = _packed(stems), points.shape[1]
    values = evaluate_terms(packed, points)
    factors = legendre.legvander(points, POLICY.most_degree)[..., 1:].reshape(len(points), -1)
    worst = residuals[:, [np.square(residuals).sum(axis=0).argmax()]]
    scores = np.square((values * worst).T @ factors)
    scores /= np.square(values).T @ np.square(factors) + 1e-300
    degrees = packed[..., 1].sum(axis=1)[:, None, None] + np.arange(POLICY.most_degree)
    scores = scores.reshape(len(stems), d, -1) * (1 - POLICY.degree_handicap) ** degrees
    rows, places = np.nonzero(packed[..., 1])
    scores[rows, packed[rows, places, 0]] = 0
    best = np.argpartition(-scores.ravel(), count := min(count, scores.size - 1))[:count]
    found = {
        tuple(sorted([*stems[stem], (axis, degree + 1)]))
        for stem, axis, degree in np.transpose(np.unravel_index(best, scores.shape)).tolist()
        if scores[stem, axis, degree] > 0
    }
    return sorted(found - set(chosen))


def sparse_terms(points: Array, values: Array) -> Array:
    """Return (T, factors, 2) terms for (n, m) values of variance 1, by orthogonal least squares."""
    terms, misfit = _extended([], points, values)
    # Early choices that proved needless used up room, which a near-polynomial can use better.
    if POLICY.exact < misfit < POLICY.nearly_exact:
        return _extended(_unpacked(terms), points, values)[0]
    return terms


def _extended(start: list[_Term], points: Array, values: Array) -> tuple[Array, float]:
    """Return terms chosen after these and then pruned, and their mean squared residual."""
    n, most = len(points), min(int(POLICY.share * len(points)), POLICY.most_terms)
    chosen: list[_Term] = sorted({(), *start})
    basis = np.linalg.qr(evaluate_terms(_packed(chosen), points))[0].T
    residuals = values - basis.T @ (basis @ values)
    misfits = [math.inf] * (len(chosen) - 1) + [float(np.square(residuals).mean())]
    while len(chosen) < most and misfits[-1] > POLICY.exact:
        count = min(POLICY.fewest_added + int(POLICY.growth * len(chosen)), most - len(chosen))
        terms = _shortlist(chosen, points, residuals, POLICY.shortlist * count)
        columns, before = evaluate_terms(_packed(terms), points).T, len(chosen)
        for _ in range(2):  # Gram-Schmidt keeps its digits if it is done twice.
            columns = columns - columns @ basis.T @ basis
        handicaps = (1 - POLICY.degree_handicap) ** _packed(terms)[..., 1].sum(axis=1)
        for _ in range(count):
            squares = np.square(columns).sum(axis=1)
            gains = np.square(columns @ residuals).sum(axis=1) / np.maximum(squares, 1e-300)
            gains *= handicaps * (squares > 1e-6 * n)
            if not gains.any() or misfits[-1] <= POLICY.exact:
                break
            unit = columns[best := gains.argmax()] / math.sqrt(squares[best])
            columns = columns - np.outer(columns @ unit, unit)
            residuals = residuals - np.outer(unit, unit @ residuals)
            basis, chosen = np.vstack([basis, unit]), [*chosen, terms[best]]
            misfits.append(float(np.square(residuals).mean()))
        if len(chosen) == before:
            break
    losses = n / 2 * np.log(np.maximum(misfits, POLICY.exact))
    count = 1 + int((losses + POLICY.optimism * np.arange(len(chosen))).argmin())
    misfit = max(misfits[count - 1], POLICY.exact)
    return _pruned(_packed(chosen[:count]), points, values, misfit), misfit


def _pruned(terms: Array, points: Array, values: Array, misfit: float) -> Array:
    """Drop the terms that later ones have made needless."""
    inverse = np.linalg.pinv(evaluate_terms(terms, points))
    losses = np.square(inverse @ values).mean(axis=1) / np.square(inverse).sum(axis=1)
    kept: Array = terms[losses / (2 * misfit) > POLICY.optimism]
    return kept
