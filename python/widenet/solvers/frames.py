"""The coordinates in which a network is fitted."""

from dataclasses import dataclass

import numpy as np

from ..core.arguments import Array
from ..problem.chart import Chart


@dataclass(frozen=True)
class Frame:
    """The coordinates `basis @ ((x - origin) / scale)`, which span about [-1, 1].

    Here x is in the coordinates of a chart.

    Attributes:
        basis: (r, d) orthonormal rows, or None for all the axes.
        links: (r, r), true for coordinates that interact, or None if all may.
    """

    origin: Array
    scale: Array
    basis: Array | None = None
    links: Array | None = None

    @classmethod
    def around(cls, chart: Chart) -> "Frame":
        low, high = chart.low, chart.high
        # In one dimension a singularity at zero can be followed to any depth, if no digits are
        # lost there. A scale that is a power of two loses none.
        keep_zero = len(low) == 1 and low[0] <= 0 <= high[0]
        origin = np.zeros(1) if keep_zero else low / 2 + high / 2
        return cls(origin, 2 ** np.round(np.log2(high - low) - 1))

    @property
    def dimension(self) -> int:
        return len(self.origin if self.basis is None else self.basis)

    @property
    def is_plain(self) -> bool:
        return self.basis is None and self.links is None

    def coordinates(self, points: Array) -> Array:
        scaled: Array = (points - self.origin) / self.scale
        return scaled if self.basis is None else np.einsum("nd,rd->nr", scaled, self.basis)

    def on_axes(self, hidden: Array) -> Array:
        """Rewrite (H, r + 1) neurons as (H, d + 1), for this frame without its basis."""
        if self.basis is None:
            return hidden
        return np.column_stack([np.einsum("hr,rd->hd", hidden[:, :-1], self.basis), hidden[:, -1]])

    def unfold(self, hidden: Array) -> tuple[Array, Array]:
        """Return the weight and bias that give these neurons from the original inputs."""
        hidden = self.on_axes(hidden)
        weight = hidden[:, :-1] / self.scale
        return weight, hidden[:, -1] - (weight * self.origin).sum(axis=1)
