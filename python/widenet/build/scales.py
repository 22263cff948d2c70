"""Tools for constructions that use a smooth activation at a small scale, where rounding bites."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..assess.assess import Assessment, assess
from ..assess.proofs import Prover
from ..assess.search import ScatterSearch
from ..core.inclusions import inclusion_of
from ..core.layers import Dense
from ..core.network import Network
from ..problem.sampler import Sampler
from ..problem.target import Target
from ..problem.tolerance import Tolerance
from ..verify.falsification import errors_at, scatter

MOST_DERIVATIVE = 12
ROUNDING_LIMITS_IT = "The rounding in this construction allows no less."


@dataclass(frozen=True)
class ScalePolicy:
    # Biases are tried in steps up to a size, beyond which the activations are flat or straight.
    bias_step: float = 1 / 32
    most_bias: float = 3
    # The radius of the Taylor model that gives the derivatives, and the least that is not zero.
    radius: float = 0.125
    least_derivative: float = 1e-9
    # In a bias's merit, floors under the value, and under the later derivative for each order.
    least_value: float = 0.25
    least_bend: float = 0.1
    # Scales are tried on this many points, from 1 down, in steps of a share of a halving.
    points: int = 1000
    halvings: int = 30
    scale_step: float = 0.25
    # A scale is good enough at this share of the tolerance, which leaves room for the claim.
    good_enough: float = 0.4
    # Below `small`, an error this many times the best shows that rounding has taken over.
    small: float = 0.01
    worse: float = 30


POLICY = ScalePolicy()


def best_bias(activation: str, order: int) -> tuple[float, float]:
    """Return a bias at which a central difference of this order is accurate, and the derivative."""
    inclusion = inclusion_of(Network([Dense([[1]], 0, activation)]))
    # The verifier's Taylor coefficients are accurate at any order, which differences are not.
    radius, best = POLICY.radius, (0.0, 0.0, 0.0)
    biases = np.arange(-POLICY.most_bias, POLICY.most_bias + POLICY.bias_step, POLICY.bias_step)
    for bias in [2] if activation == "relu2" else sorted(biases, key=abs):
        terms = inclusion.models([(bias - radius, bias + radius)], order + 2)["outputs"][0][0]
        value, derivative, next_but_one = (
            terms[k] * math.factorial(k) / radius**k if k < len(terms) else 0
            for k in (0, order, order + 2)
        )
        # Rounding grows with the value, and the difference's own error with the later derivative.
        if abs(derivative) > POLICY.least_derivative:
            straightness = 1 / (abs(next_but_one / derivative) + POLICY.least_bend * order)
            merit = (
                abs(derivative) / max(abs(value), POLICY.least_value) * straightness ** (order / 2)
            )
            best = max(best, (merit, float(bias), derivative), key=lambda option: option[0])
    return best[1:]


def best_scale(build: Callable[[float], Network], target: Target, tol: float) -> Network:
    """Return `build(scale)` for the largest scale that is well within `tol`, or else the best."""
    unit = scatter(POLICY.points, len(target.domain), np.random.default_rng(0))
    best: tuple[float, Network] | None = None
    for scale in 2 ** -np.arange(0, POLICY.halvings, POLICY.scale_step):
        network = build(float(scale))
        error = float(errors_at(network, target, unit).max())
        if best is None or error < best[0]:
            best = error, network
        if error < POLICY.good_enough * tol or (
            error > POLICY.worse * best[0] and scale < POLICY.small
        ):
            break
    assert best is not None
    return best[1]


def assess_scaled(network: Network, target: Target, tol: float, noise: float = 0) -> Assessment:
    """Measure the network, and prove its error if that is within reach. `noise` is the target's."""
    samples = Sampler(target)
    samples.add(target.low[None])
    return assess(network, samples, Tolerance(tol), ScatterSearch(noise), Prover(samples, None))
