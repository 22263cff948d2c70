"""Ending a construction: with its model, or with an error that says where and why it failed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arguments import Array, spell_point
from ..problem.approximation import Approximation, ToleranceError
from ..problem.jacobian_claim import JointTolerance
from ..problem.sampler import Sampler
from .assess import Assessment, Reason, Verdict, resolution
from .search import rounding_noise


@dataclass(frozen=True)
class DiagnosisPolicy:
    # Bisection reaches neighbouring numbers within this many calls, except beside zero.
    bisections: int = 200
    # Fits stall at about these multiples of the dtype's resolution and of their own rounding.
    resolutions: float = 20
    roundings: float = 10
    # Rounding is not the cause if it is below this share of the error.
    least_share: float = 0.01
    # A value below this share of the usual one may stand beside a zero.
    nearly_zero: float = 1e-6


POLICY = DiagnosisPolicy()


def conclude(assessment: Assessment, why: str = "") -> Approximation:
    """Return an accepted model. Otherwise raise ToleranceError, which ends with `why`."""
    model = assessment.model
    if assessment.verdict is Verdict.ACCEPTED:
        return model
    if assessment.reason is Reason.REQUIRED_PROOF_FAILED:
        raise ToleranceError(f"prove=True, but the error is {model.note}", model)
    with np.errstate(over="ignore"):
        output = int((assessment.errors / assessment.allowed).argmax())
    error, allowed = assessment.errors[output], assessment.allowed[output]
    digits = 3 if f"{error:.3g}" != f"{allowed:.3g}" else 6
    if output < len(model.errors):
        found = f"the best error is {model.claim.stated[output]:.{digits}g}"
        found += f" in output {output}" if len(model.errors) > 1 else ""
    else:
        joint = assessment.tolerance
        assert isinstance(joint, JointTolerance) and model.domain
        best, wanted = (joint.stated(x)[output] for x in (assessment.errors, assessment.allowed))
        found = f"the best error is {best:.{digits}g}, against {wanted:g}, in "
        found += joint.spell_column(output, model.domain.names)
    if assessment.worst is not None:
        found += f", and is largest near {spell_point(assessment.worst)}"
    if model.guarantee != "proved" and (objection := assessment.estimate.objection):
        why = f"But {objection}. {why}"
    raise ToleranceError(f"{assessment.tolerance} was not met: {found}. {why}".rstrip(), model)


def too_few_digits(dtype: np.dtype[Any]) -> str:
    advice = " Use dtype=np.float64." if dtype == np.float32 else ""
    return f"{dtype} has too few digits for this tolerance.{advice}"


def is_held_back_by_rounding(assessment: Assessment, samples: Sampler) -> bool:
    network, allowed = assessment.model.network, assessment.allowed
    floor = resolution(samples, network.dtype)
    rounding = np.maximum(
        POLICY.resolutions * floor, POLICY.roundings * rounding_noise(network, samples)
    )
    matters = rounding > np.maximum(allowed, POLICY.least_share * assessment.errors)
    return bool((matters | (floor > allowed)).any())


def largest_jump(samples: Sampler, near: Array, aims: Array) -> float:
    """Return how far the target moves across a tiny step near a point, in units of `aims`."""
    if samples.calls_left < POLICY.bisections:
        return 0
    target = samples.target
    distances = np.abs(samples.unit_points - target.to_unit(near)).max(axis=1)
    centre = distances.argmin()
    aims = aims * samples.sizes[centre]
    values = samples.values / aims
    # Bisect toward the sample that differs most for its distance. A jump wins at any distance.
    changes = np.abs(values - values[centre]).max(axis=1)
    ends = [centre, (changes / np.sqrt(np.maximum(distances, 1e-30))).argmax()]
    x, y = samples.points[ends], values[ends]
    for _ in range(POLICY.bisections):
        middle = x[:1] / 2 + x[1:] / 2
        if (middle == x).all(axis=1).any():
            break
        value = samples.add(middle) / aims
        if not np.array_equal(samples.points[-1:], middle):  # f has no value between the ends.
            return 0
        calmer = np.abs(y - value).max(axis=1).argmin()
        x[calmer], y[calmer] = middle[0], value[0]
    there = samples.tolerance.sizes(y * aims).max(axis=0) / samples.sizes[centre]
    return float((np.abs(y[0] - y[1]) / there).max())


def nearly_zero(assessment: Assessment, samples: Sampler) -> str:
    """Advise a floor, if an output that has none fails where it is all but zero."""
    output = int((assessment.errors / assessment.allowed).argmax())
    least, sizes = samples.tolerance.least_sizes(len(assessment.errors)), samples.sizes[:, output]
    row = int(samples.errors(assessment.model.network)[:, output].argmax())
    if least is None or least[output] != 0 or sizes[row] > POLICY.nearly_zero * np.median(sizes):
        return ""
    return (
        f"f is only {sizes[row]:.3g} there. If it touches zero, give the relative tolerance a "
        "floor, as in wn.relative(r, floor)."
    )
