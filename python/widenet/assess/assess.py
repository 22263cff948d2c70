"""The one place that turns evidence into a claim: estimate, prove, and compare."""

import enum
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arguments import Array
from ..core.network import Network
from ..problem.approximation import Approximation, with_claim
from ..problem.claim import Claim
from ..problem.domain import Domain
from ..problem.jacobian_claim import JacobianClaim, JointTolerance
from ..problem.sampler import Sampler
from ..problem.target import Target
from ..problem.tolerance import LEAST_TOLERANCE, Relative, Tolerance
from ..verify.composed.check import Layout
from .estimates import Estimate, Estimator, Theorem
from .features import largest_sizes
from .margins import LOOSE_SHARE, SEARCH, margin_for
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
        errors: (m,), those claimed, in the samples' units. Any claimed derivatives follow them.
        allowed: (m,), the tolerance on each output, which is infinite if there is none.
        worst: (d,), the sample with the largest error for its tolerance, if a search found it.
    """

    reason: Reason
    model: Approximation
    tolerance: Tolerance | None
    errors: Array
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
            return float((self.errors / self.allowed).max())


def assess(
    network: Network,
    samples: Sampler,
    tolerance: Tolerance | None,
    estimator: Estimator,
    prover: Prover | None = None,
    layout: Layout | None = None,
) -> Assessment:
    """Decide what may be claimed of a network, and whether that meets the tolerance.

    `samples` must hold at least one point. `conclude` turns the result into a model or an error.
    With the `layout` of a network that follows the target's formula, the proof is by pieces.
    """
    samples, m, asked = samples.claimed, network.n_outputs, tolerance
    if isinstance(joint := samples.tolerance, JointTolerance):
        tolerance, asked = joint, joint.of_values
    scale = np.ones(m)
    if tolerance is not None:
        scale = aims(tolerance, samples, network.dtype)
    estimate = estimator(network, samples, scale)
    while tolerance is not None and estimate.is_partial:
        # New samples may have widened a range, and with it the tolerance that stopped the search.
        if (estimate.likely > (wider := aims(tolerance, samples, network.dtype))).any():
            break
        estimate = estimator(network, samples, scale := wider)
    allowed = scale * np.inf if tolerance is None else tolerance.allowed(samples.values)
    errors, guarantee, note, absolute = estimate.errors, estimate.guarantee, "", None

    reason = None
    if prover and not prover.skips and (estimate.likely <= allowed).all():
        of_values = Estimate(estimate.errors[:m], estimate.likely[:m])
        goal = prover.goal(of_values) if asked is None else allowed[:m]
        proof = prover.prove(network, goal, layout)
        if proof.bounds is not None:
            errors, guarantee, absolute = proof.bounds, "proved", proof.bounds
            if (shares := proof.relative_bounds) is not None:
                errors = np.where(np.isnan(shares), errors, shares)
            errors = np.append(errors, estimate.errors[m:])
            note = "the derivatives' errors are measured, and not proved" * (len(errors) > m)
        elif proof.witness is not None:
            margin = margin_for(SEARCH, samples.target.dimension)
            errors = np.maximum(errors, margin * samples.errors(network).max(axis=0))
            guarantee, reason = "measured", Reason.FOUND_BY_PROOF
        else:
            note = f"not proved: {proof.reason}"
            if prover.insists and (errors <= allowed).all():
                reason = Reason.REQUIRED_PROOF_FAILED

    objection = "" if guarantee == "proved" else estimate.objection
    note = "; ".join(filter(None, [objection, note]))
    claim = replace(claim_for(network, samples, errors, guarantee, absolute), note=note)
    if absolute is None:
        claim = _within_ceiling(claim, network, samples, estimate)
    seen = samples.errors(network)
    if reason is None and not objection and (errors <= allowed).all():
        reason = Reason.WITHIN_TOLERANCE
        met = tolerance.stated(allowed) if tolerance else ()
        claim = replace(claim, tolerances=met[:m] if asked else None)
        if claim.jacobian and isinstance(joint, JointTolerance):
            claim = replace(claim, jacobian=replace(claim.jacobian, tolerances=joint.table(met)))
    elif reason is None:
        is_found = (seen > allowed).any()
        reason = Reason.FOUND_BY_SEARCH if is_found else Reason.ESTIMATE_ABOVE_TOLERANCE
    with np.errstate(over="ignore"):
        worst = samples.points[(seen / scale).max(axis=1).argmax()]
    model = with_claim(network, claim)
    return Assessment(reason, model, tolerance, errors, allowed, estimate, worst)


def _within_ceiling(claim: Claim, network: Network, samples: Sampler, estimate: Estimate) -> Claim:
    """Return the claim, with the absolute errors of loose relative ones cut to any ceiling."""
    if estimate.ceiling is None or claim.relative is None:
        return claim
    is_loose = [share is not None and share.r > LOOSE_SHARE for share in claim.relative]
    ceiling = np.maximum(estimate.ceiling, (samples.errors(network) * samples.sizes).max(axis=0))
    cut = np.where(is_loose, np.minimum(claim.errors, ceiling), claim.errors)
    return replace(claim, errors=tuple(cut.tolist()))


def claim_for(
    network: Network, samples: Sampler, errors: Array, guarantee: str, absolute: Array | None = None
) -> Claim:
    """Return the claim for (m,) errors in the samples' units, with any proved `absolute` ones."""
    target, stated = samples.target, samples.tolerance.stated(errors)
    relative = tuple(error if isinstance(error, Relative) else None for error in stated)
    m, proved, absolute = network.n_outputs, absolute, errors
    if any(relative[0 if proved is None else m :]):
        with np.errstate(over="ignore"):
            absolute = errors * largest_sizes(network, samples, errors)
    if proved is not None:
        absolute = np.append(proved, absolute[m:])
    domain = Domain(target.domain, log=target.chart.log_axes)
    largest = tuple(np.minimum(absolute, np.finfo(float).max))
    claim = Claim(largest[:m], guarantee, domain, calls=target.calls, relative=relative[:m])
    if isinstance(joint := samples.tolerance, JointTolerance):
        return replace(claim, jacobian=JacobianClaim(joint.table(largest), joint.table(stated)))
    return claim


def resolution(samples: Sampler, dtype: np.dtype[Any]) -> Array:
    """Return, for each output, an error below which the dtype leaves nothing to fit."""
    floor: Array = (
        2 * float(np.finfo(dtype).eps) * np.abs(samples.values / samples.sizes).max(axis=0)
    )
    return np.maximum(floor, LEAST_TOLERANCE)


def aims(tolerance: Tolerance, samples: Sampler, dtype: np.dtype[Any]) -> Array:
    """Return each output's tolerance, or the nearest to it that the dtype could reach."""
    nearest: Array = np.maximum(tolerance.allowed(samples.values), resolution(samples, dtype))
    return nearest


def updated(assessment: Assessment, samples: Sampler) -> Assessment:
    """Return a rejection with a claim that covers the samples and calls made since."""
    model, samples = assessment.model, samples.claimed
    seen = samples.errors(model.network).max(axis=0)
    # Once a build is stopped, its derivatives are no longer followed.
    errors, allowed = (
        np.maximum(assessment.errors[: len(seen)], seen),
        assessment.allowed[: len(seen)],
    )
    claim = replace(claim_for(model.network, samples, errors, model.guarantee), note=model.note)
    claim = _within_ceiling(claim, model.network, samples, assessment.estimate)
    return replace(
        assessment, model=with_claim(model.network, claim), errors=errors, allowed=allowed
    )


def assess_bound(
    network: Network, target: Target, unit: Array, theorem: Theorem, tol: float | None
) -> Assessment:
    """Assess a bound from a construction, after checking it at (n, d) points of the unit cube."""
    samples = Sampler(target)
    samples.add(target.from_unit(unit))
    return assess(network, samples, None if tol is None else Tolerance(tol), theorem)
