"""The layers that an export writes, and the claim for the program that will compute them.

The function is no longer at hand, so the model's own network stands in as the target: the new error
is the old one plus the distance between the two evaluations. That distance is bounded if a worst
case fits the tolerance, which keeps the guarantee, and is otherwise measured on a simulation.

The new claim also holds when widenet computes those layers, so it can be used and exported again.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arguments import FLOAT32, FLOAT64, Array, Bounds
from ..core.forms.interpolants import Interpolant
from ..core.network import Network, compact_network, form_of
from ..problem.approximation import Approximation, ToleranceError, as_network, revised, with_claim
from ..problem.claim import Claim
from ..problem.domain import Domain
from ..problem.sampler import Sampler
from ..problem.target import Target
from ..problem.tolerance import LEAST_TOLERANCE, Tolerance, for_outputs
from ..verify.falsification import scatter
from . import margins
from .assess import Verdict, assess
from .diagnosis import conclude
from .error_bounds import error_bounds
from .estimates import Estimate
from .evaluators import Evaluator
from .search import rounding_noise
from .trials import try_out, values_of


@dataclass(frozen=True)
class ExportPolicy:
    # With no tolerance to spare, an error may still grow by this factor.
    grace: float = 1.01
    # With no tolerance at all, a narrower dtype may raise the largest error by this factor.
    narrowing: float = 1.25
    # Any other export may then raise it by this one, as an error that is all rounding does in
    # another order, or until the results have this share of their digits.
    growth: float = 10
    digits: float = 0.5
    # A bare interpolant is written another way if its terms would cost over this share of digits.
    lost_digits: float = 0.45
    # A worst case below this share of a measured error is not worth improving on.
    negligible: float = 1e-3
    # The share of a trial's points on which the model's own rounding is measured.
    noise_share: float = 0.1
    # Points that give the size of the results, where nothing is simulated.
    sizing_points: int = 16


POLICY = ExportPolicy()


def exported(model: Network | Approximation, evaluator: Evaluator, tol: Any = None) -> Any:
    """Return plain layers in the evaluator's dtype: a `Network`, or an `Approximation` for it.

    Raises:
        ToleranceError: an output's error is above `tol`, or by default its own tolerance.
    """
    network = as_network(model)
    if not isinstance(model, Approximation):
        if tol is not None:
            raise ValueError("tol needs an Approximation: a bare network has no error to check")
        return _literal(_cast(network, evaluator.dtype))
    if tol is not None:
        tol = tuple(for_outputs(Tolerance.given(tol).absolute, network.n_outputs, "tol"))
    claim = model.claim
    box = claim.domain or claim.extent
    if box is None or not np.isfinite(box).all():
        return _unassessed(model, evaluator, tol)

    # An axis of a fit's extent has no length if its column is constant.
    domain = Domain([(low, max(high, low + 4 * math.ulp(abs(low) or 1))) for low, high in box])
    samples = Sampler(Target(network, domain, vectorized=True))
    unit = scatter(POLICY.sizing_points, samples.target.dimension, np.random.default_rng(0))
    samples.add(samples.target.from_unit(unit))
    asked = tol or claim.tolerances
    limit = _default_limit(model, samples, evaluator) if tol is None else np.array(tol)
    goal = limit if asked is None else np.where(model.errors < asked, asked, limit)

    cast = _cast(network, evaluator.dtype, domain, goal - model.errors)
    estimator = _Transfer(model, cast, evaluator, goal, limit)
    result = assess(_literal(cast), samples, Tolerance(tuple(limit)), estimator)
    errors, guarantee = result.model.claim.errors, result.model.guarantee
    note = claim.note
    if guarantee != claim.guarantee:
        note = f"the network's error is {claim.guarantee}, and its rounding here is measured"
    is_met = asked is not None and result.verdict is Verdict.ACCEPTED
    tolerances = tuple(np.maximum(asked or 0, errors)) if is_met else None
    derived = replace(claim, errors=errors, guarantee=guarantee, note=note, tolerances=tolerances)
    derived_model = with_claim(result.model.network, replace(derived, evaluator=evaluator.name))
    # A failure names the caller's tolerance, and no place, since a claim keeps none.
    named = asked or tuple(limit)
    named_tolerance = Tolerance(named if len(set(named)) > 1 else named[0])
    result = replace(result, model=derived_model, tolerance=named_tolerance, worst=None)
    return conclude(result, _advice(model, evaluator, limit))


def _default_limit(model: Approximation, samples: Sampler, evaluator: Evaluator) -> Array:
    errors, tolerances = model.errors, model.claim.tolerances
    if tolerances is not None:
        limit = np.maximum(tolerances, POLICY.grace * errors)
        # Format 1 kept the largest error and the least tolerance, for all outputs. They differ if
        # the tolerance was a share of each range, and then rounding must not exceed that share.
        ranges = Tolerance(share_of_range=1).allowed(samples.values)
        each = errors + tolerances * (ranges / ranges.min())
        limit = np.where(errors > tolerances, np.minimum(limit, each), limit)
    elif evaluator.dtype.itemsize < model.network.dtype.itemsize:
        limit = np.full(len(errors), POLICY.narrowing * model.error)
    else:
        share = float(np.finfo(model.network.dtype).eps) ** POLICY.digits
        limit = np.maximum(POLICY.growth * model.error, share * np.abs(samples.values).max(axis=0))
    return np.clip(limit, LEAST_TOLERANCE, np.finfo(float).max)


def _advice(model: Approximation, evaluator: Evaluator, limit: Array) -> str:
    if (model.errors > limit).any():
        return "The model's own error is above that. Build it with a smaller tolerance."
    advice = "Pass a larger tol, or build the model with a smaller one and pass this as tol."
    wider = " Or export it in float64." if evaluator.dtype == FLOAT32 else ""
    return f"The claim does not hold in {evaluator.dtype} in {evaluator.name}. {advice}{wider}"


def _unassessed(model: Approximation, evaluator: Evaluator, asked: Any) -> Approximation:
    """Return a fit that does not say where its rows lie. Its claim goes on naming widenet."""
    if evaluator.dtype.itemsize < model.network.dtype.itemsize:
        raise ValueError("this claim has no domain on which to check it. Export its .network.")
    if asked is not None and (model.errors > asked).any():
        raise ToleranceError(f"tol is below the model's own error, {model.error:.3g}", model)
    network = _literal(_cast(model.network, evaluator.dtype))
    notes = model.note, f"with no extent, rounding in {evaluator.name} is not assessed"
    return revised(with_claim(network, model.claim), note="; ".join(filter(None, notes)))


def _cast(
    network: Network, dtype: np.dtype[Any], domain: Bounds | None = None, room: Any = None
) -> Network:
    """Change the dtype, and give an interpolant the first layers whose rounding fits the room."""
    form = form_of(network)
    if not isinstance(form, Interpolant):
        return network.astype(dtype)
    if dtype != network.dtype:
        source, form = form, form.merged_for(dtype)
        room = room if domain is None else room - source.drift(form, domain)
    if len(form.knots) < 3:
        form = Interpolant(form.knots, form.values)

    def fits(layout: Interpolant) -> bool:
        if domain is not None:
            return bool((layout.rounding(domain, 0) <= room).all())
        terms = layout.term_sizes(((float(layout.knots[0]), float(layout.knots[-1])),))
        share = float(np.finfo(dtype).eps) ** POLICY.lost_digits
        return bool((share * terms <= np.abs(layout.values).max(axis=0)).all())

    *others, last = form.layouts()
    chosen = next(filter(fits, others), last)
    if chosen is form_of(network):
        return network
    return compact_network(chosen, scalar=network.scalar, columns=network.columns)


def _literal(network: Network) -> Network:
    if form_of(network) is None:
        return network
    return Network(network.layers, scalar=network.scalar, columns=network.columns)


@dataclass(frozen=True)
class _Transfer:
    """The `Estimator` of a model's error in another evaluator.

    Attributes:
        cast: its network in the evaluator's dtype, still compact if it was.
        goal, limit: (m,) errors. A guarantee is given up to stay within the first, if that does it.
    """

    model: Approximation
    cast: Network
    evaluator: Evaluator
    goal: Array
    limit: Array

    def __call__(self, network: Network, samples: Sampler, aims: Array) -> Estimate:
        claim, errors = self.model.claim, self.model.errors
        if claim.evaluator == self.evaluator.name and network is self.model.network:
            return Estimate(errors, errors, claim.guarantee)
        distance, allowed_for = self._worst_case(samples.target.domain)
        bounds = _added(claim, distance)
        is_worth_keeping = claim.guarantee != "measured" or bool(
            (bounds - errors <= POLICY.negligible * errors).all()
        )
        if is_worth_keeping and (bounds <= self.goal).all():
            return Estimate(bounds, bounds, claim.guarantee)
        measured = np.minimum(_added(claim, self._measure(network, samples, allowed_for)), bounds)
        if is_worth_keeping and (measured > self.goal).any() and (bounds <= self.limit).all():
            return Estimate(bounds, bounds, claim.guarantee)
        return Estimate(measured, measured)

    def _worst_case(self, domain: Bounds) -> tuple[Array, Array | None]:
        """Bound the distance. Also return the rounding that the claim allows for, if known."""
        source, evaluator = self.model.network, self.evaluator
        if (form := form_of(self.cast)) is not None:
            if evaluator.dtype != source.dtype:
                return np.full(source.n_outputs, np.inf), None
            epsilons = evaluator.accuracy_of(form.activation).epsilons
            return margins.OWN_ROUNDING * form.rounding(domain, epsilons), None
        theirs = error_bounds(source, domain, evaluator)
        # A proof about layers holds for the exact network, and in every order of summation.
        is_proved = self.model.guarantee == "proved"
        if is_proved and evaluator.dtype.itemsize >= source.dtype.itemsize:
            return theirs.excess, theirs.total
        if is_proved:
            return theirs.total, None
        ours = theirs
        if evaluator.dtype != source.dtype:
            ours = error_bounds(source, domain, Evaluator("widenet", source.dtype, {}))
        return theirs.total + ours.total, None

    def _measure(self, network: Network, samples: Sampler, allowed_for: Array | None) -> Array:
        source, errors, target = self.model.network, self.model.errors, samples.target
        form, cast_form = form_of(source), form_of(self.cast)
        # Rounded towers differ from the old by a whole step beside a plane, though both are as
        # near to the function there as anywhere. So a form says itself what its cast costs.
        reference, drift = source, np.zeros(source.n_outputs)
        if form and cast_form and source.dtype != network.dtype:
            reference, drift = self.cast, form.drift(cast_form, target.domain)
        is_rms = self.model.claim.norm == "rms"
        trial = try_out(network, reference, self.evaluator, target, evenly=is_rms)
        gaps = trial.gaps(values_of(reference, trial.points))
        samples.add(trial.points[np.unique(gaps.argmax(axis=0))])
        if is_rms:
            largest = gaps.max(axis=0) + LEAST_TOLERANCE
            rms: Array = largest * np.sqrt(np.square(gaps / largest).mean(axis=0)) + drift
            return rms

        # The claim holds some rounding noise already, and independent noises add in quadrature.
        if allowed_for is None and form is None:
            samples.add(trial.points[: int(POLICY.noise_share * len(gaps))])
            allowed_for = rounding_noise(source, samples) / margins.ROUNDING_SHARE
        own = np.fmin(0 if allowed_for is None else allowed_for, errors)
        distance: Array = np.hypot(own, trial.margin * gaps.max(axis=0)) - own + drift
        if form or source.dtype != FLOAT32:
            return distance
        # In float32 the exact network is known, so the new noise can take the place of the old.
        exact = values_of(source.astype(FLOAT64), trial.points)
        own = np.abs(values_of(source, trial.points) - exact).max(axis=0)
        change = trial.margin * (trial.gaps(exact).max(axis=0) - own)
        return np.where(own <= errors, np.clip(change, 0, distance), distance)


def _added(claim: Claim, distance: Array) -> Array:
    """Return the claim's errors after a change that is independent of them, rounded up."""
    with np.errstate(over="ignore"):
        errors = (np.hypot if claim.norm == "rms" else np.add)(claim.errors, distance)
    return np.where(distance == 0, claim.errors, np.nextafter(errors, np.inf))
