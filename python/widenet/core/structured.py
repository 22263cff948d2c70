"""The base of networks that keep a compact form, and build their layers only on request."""

import copy
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .arguments import Array
from .extension import native
from .layers import Dense
from .limits import limits
from .network import Network


class Form(Protocol):
    """What a structured network is made from: a frozen dataclass of arrays that it owns."""

    @property
    def values(self) -> Array:
        """(parts, outputs), in the network's dtype."""

    def sizes(self) -> tuple[int, list[int]]:
        """Return the number of inputs, and the width of each hidden layer."""

    @property
    def activation(self) -> str:
        """The activation of every hidden layer."""

    def weight_count(self) -> int:
        """Return at least the number of non-zero weights in the literal layers."""

    def literal(self) -> Sequence[tuple[Any, Any]]:
        """Return the weight and bias of each layer."""

    def evaluator(self) -> native.Network:
        """Return the fast way to compute what the literal layers do."""

    def astype(self, dtype: np.dtype[Any]) -> "Form":
        """Return the same form in another dtype."""


@runtime_checkable
class LocalForm(Protocol):
    """A form that the verifier can enclose without its literal layers."""

    def subject(self) -> native.Subject:
        """Return the enclosure of what its evaluator gives."""


class StructuredNetwork(Network):
    """A network that is evaluated from its form, skipping neurons that are saturated or zero."""

    def __init__(self, form: Form, *, scalar: bool) -> None:
        self._form = form
        self._is_local = isinstance(form, LocalForm)
        dtype = form.values.dtype
        n_inputs, widths = form.sizes()
        activations = [form.activation] * len(widths) + ["identity"]
        built: list[Dense] = []

        def build(index: int) -> Dense:
            if not built:
                what = "Writing out this network's layers"
                limits.check("literal_weights", form.weight_count(), what, "Use a smaller network")
                built[:] = [
                    Dense(weight, bias, activation, dtype=dtype)
                    for (weight, bias), activation in zip(form.literal(), activations, strict=True)
                ]
            return built[index]

        shapes = pairwise([n_inputs, *widths, form.values.shape[1]])
        layers = tuple(
            Dense._deferred((outputs, inputs), activations[i], dtype, partial(build, i))
            for i, (inputs, outputs) in enumerate(shapes)
        )
        self._assemble(layers, form.evaluator(), scalar)

    def _subject(self) -> native.Subject:
        return self._form.subject() if isinstance(self._form, LocalForm) else super()._subject()

    def _converted(self, dtype: np.dtype[Any]) -> Network:
        return StructuredNetwork(self._form.astype(dtype), scalar=self.scalar)

    def __getstate__(self) -> dict[str, Any]:
        return {"form": self._form, "scalar": self.scalar}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Arrays that travel beside a pickle, as Dask's do, may be unaligned or still shared.
        super().__setstate__(copy.deepcopy(state))
