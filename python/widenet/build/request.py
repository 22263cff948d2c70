"""What `approximate` was asked for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..assess.assess import aims
from ..assess.proofs import Prover
from ..core.arguments import Array, first_unfit
from ..core.layers import Dense
from ..core.network import Network
from ..problem.sampler import Sampler
from ..problem.tolerance import Tolerance


@dataclass(frozen=True)
class Request:
    """The checked arguments, and the samples and random numbers that every route draws on."""

    samples: Sampler
    tolerance: Tolerance
    prover: Prover
    activation: str
    dtype: np.dtype[Any]
    max_width: int | None
    rng: np.random.Generator

    def aims(self) -> Array:
        """Return each output's tolerance, or the nearest that the dtype could reach."""
        return aims(self.tolerance, self.samples.values, self.dtype)

    def network(self, weight: Array, bias: Array, readout: Array) -> Network:
        """Return one hidden layer. `readout` is (1 + H, m), with the constants first."""
        dtype = self.dtype
        if any(first_unfit(part, dtype) is not None for part in (weight, bias, readout)):
            raise ValueError(f"the scale of f or of the domain needs weights that overflow {dtype}")
        layers = [
            Dense(weight, bias, self.activation, dtype=dtype),
            Dense(readout[1:].T, readout[0], dtype=dtype),
        ]
        return Network(layers, scalar=self.samples.target.scalar)
