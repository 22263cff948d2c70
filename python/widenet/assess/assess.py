"""The one place that turns evidence into a claim: estimate, prove, and compare."""

import enum
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from ..problem.approximation import Approximation, revised, with_claim
from ..problem.claim import Claim
from ..problem.sampler import Sampler
from ..problem.target import Target
from ..problem.tolerance import LEAST_TOLERANCE, Tolerance
from .estimates import Estimate, Estimator, Theorem
from .margins import SEARCH, margin_for
from .proofs import Prover


class Verdict(enum.Enum):
    ACCEPTED = enum.auto()
    COUNTEREXAMPLE = enum.auto()
    INCONCLUSIVE = enum.auto()


class Reason(enum.Enum):
    WITHIN_TOLERANCE = enum.auto()
    # Counterexamples: a point whose error is above the tolerance.
    FOUND_BY_SEARCH = enum.auto()
    FOUND_BY_PROOF = enum.auto()
    # Inconclusive: no such point is known.
    ESTIMATE_ABOVE_TOLERANCE = enum.auto()
    REQUIRED_PROOF_FAILED = enum.auto()


@dataclass(frozen=True)
class Assessment:
    """What `assess` decided.

    Attributes:
        model: the network with the claim that the evidence supports, whatever the verdict.
        allowed: (m,), the tolerance on each output, which is infinite if there is none.
        worst: (d,), the sample with the largest error for its tolerance, if a search found it.
    """

    reason: Reason
    model: Approximation
    tolerance: Tolerance | None
    allowed: Array
    estimate: Estimate
    worst: Array | None

    @property
    def verdict(self) -> Verdict:
        if self.reason is Reason.WITHIN_TOLERANCE:
            return Verdict.ACCEPTED
        is_found = self.reason in (Reason.FOUND_BY_SEARCH, Reason.FOUND_BY_PROOF)
        return Verdict.COUNTEREXAMPLE if is_found else Verdict.INCONCLUSIVE

    @property
    def is_final(self) -> bool:
        """Whether another network is of no use: this one passes, or no proof is within reach."""
        return self.reason in (Reason.WITHIN_TOLERANCE, Reason.REQUIRED_PROOF_FAILED)

    @property
    def excess(self) -> float:
        """The largest claimed error, in tolerances."""
        with np.errstate(over="ignore"):
            return float((self.model.errors / self.allowed).max())


def assess(
    network: Network,
    samples: Sampler,
    tolerance: Tolerance | None,
    estimator: Estimator,
    prover: Prover | None = None,
) -> Assessment:
    """Decide what may be claimed of a network, and whether that meets the tolerance.

    `samples` must hold at least one point. `conclude` turns the result into a model or an error.
    """
    scale = np.ones(network.n_outputs)
    if tolerance is not None:
        scale = aims(tolerance, samples.values, network.dtype)
    estimate = estimator(network, samples, scale)
    while tolerance is not None and estimate.is_partial:
        # New samples may have widened a range, and with it the tolerance that stopped the search.
        if (estimate.likely > (wider := aims(tolerance, samples.values, network.dtype))).any():
            break
        estimate = estimator(network, samples, scale := wider)
    allowed = scale * np.inf if tolerance is None else tolerance.allowed(samples.values)
    claim = Claim(tuple(estimate.errors), estimate.guarantee, samples.target.domain)

    reason = None
    if prover and not prover.skips and (estimate.likely <= allowed).all():
        proof = prover.prove(network, prover.goal(estimate) if tolerance is None else allowed)
        if proof.bounds is not None:
            claim = replace(claim, errors=tuple(proof.bounds), guarantee="proved")
        elif proof.witness is not None:
            found = margin_for(SEARCH, network.n_inputs) * samples.errors(network).max(axis=0)
            errors = np.maximum(estimate.errors, found)
            claim = replace(claim, errors=tuple(errors), guarantee="measured")
            reason = Reason.FOUND_BY_PROOF
        else:
            claim = replace(claim, note=f"not proved: {proof.reason}")
            if prover.insists and (estimate.errors <= allowed).all():
                reason = Reason.REQUIRED_PROOF_FAILED

    seen = samples.errors(network)
    if reason is None and (claim.errors <= allowed).all():
        reason = Reason.WITHIN_TOLERANCE
        claim = replace(claim, tolerances=None if tolerance is None else tuple(allowed))
    elif reason is None:
        is_found = (seen > allowed).any()
        reason = Reason.FOUND_BY_SEARCH if is_found else Reason.ESTIMATE_ABOVE_TOLERANCE
    model = with_claim(network, replace(claim, calls=samples.target.calls))
    with np.errstate(over="ignore"):
        worst = samples.points[(seen / scale).max(axis=1).argmax()]
    return Assessment(reason, model, tolerance, allowed, estimate, worst)


def resolution(values: Array, dtype: np.dtype[Any]) -> Array:
    """Return, for each output, an error below which the dtype leaves nothing to fit."""
    floor: Array = 2 * float(np.finfo(dtype).eps) * np.abs(values).max(axis=0)
    return np.maximum(floor, LEAST_TOLERANCE)


def aims(tolerance: Tolerance, values: Array, dtype: np.dtype[Any]) -> Array:
    """Return each output's tolerance, or the nearest to it that the dtype could reach."""
    nearest: Array = np.maximum(tolerance.allowed(values), resolution(values, dtype))
    return nearest


def updated(assessment: Assessment, samples: Sampler) -> Assessment:
    """Return a rejection with a claim that covers the samples and calls made since."""
    model = assessment.model
    errors = np.maximum(model.errors, samples.errors(model.network).max(axis=0))
    return replace(assessment, model=revised(model, errors=errors, calls=samples.target.calls))


def assess_bound(
    network: Network, target: Target, unit: Array, theorem: Theorem, tol: float | None
) -> Assessment:
    """Assess a bound from a construction, after checking it at (n, d) points of the unit cube."""
    samples = Sampler(target)
    samples.add(target.from_unit(unit))
    return assess(network, samples, None if tol is None else Tolerance(tol), theorem)
