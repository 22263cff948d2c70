"""What the route needs of each structure that a target may have."""

from typing import Protocol

from ...core.arguments import Array
from ...core.network import Network

# Parts are read through this point of the unit cube's diagonal. It is near the middle, where moves
# are short, and not on it, where formulas have their kinks and their zeros.
ANCHOR = 0.559


class Plan(Protocol):
    """A structure, and the networks of its parts.

    Attributes:
        count: the number of parts.
    """

    count: int

    @property
    def errors(self) -> Array:
        """(m,), what the parts' largest errors add up to, if f has this structure."""

    @property
    def is_stuck(self) -> bool:
        """Whether some part could not reach its share of the last goal."""

    def fit(self, goal: Array) -> None:
        """Bring the (m,) errors within a goal, if that can be done."""

    def learn(self, unit: Array) -> None:
        """Test each part where some (n, d) points of the unit cube put it."""

    def network(self) -> Network:
        """Return the whole network, from the cube [-1, 1]^d."""

    def worst(self) -> Array:
        """Return (2, m, d) points of the unit cube, at each output's highest and lowest error."""
