"""The numbers that steer the choice of a grid. `bench/run structured` and `claims` use them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class GridPolicy:
    # The first batch is small, because it may reveal many outputs.
    first_batch: int = 1000
    # Later ones have this many coordinates, so that f's temporaries stay in cache.
    batch_coordinates: int = 2**16
    least_batch: int = 4096
    # The share of the tolerance that a Lipschitz constant may fill. Towers keep some for their
    # crossings, whose cost shows only in the samples. A further try aims a little lower.
    filled: float = 0.9999
    filled_with_crossings: float = 0.95
    retry: float = 0.98
    # Refining starts from two cells an axis up to this many inputs, and from one beyond.
    most_halved_inputs: int = 6
    # It aims for this share of the tolerance, split among the axes that cause more than
    # `negligible` of it.
    aim: float = 0.92
    negligible: float = 1e-3
    # Smaller grids are poor guides, and are cheap: they grow before a forecast is believed. The
    # forecast's growth is then taken to this power, to err toward trying.
    trusted_size: int = 10_000
    optimism: float = 0.9
    # A kink or a singularity converges more slowly than the order promises, down to this rate.
    # An axis still grows at most this multiple of what the order asks for.
    least_rate: float = 0.5
    most_caution: float = 2
    # One step multiplies the size by at most this, unless the result is still small.
    most_growth: float = 64
    small_size: int = 50_000
    # It uses at most this share of the logarithm of the room below the limit. With less than
    # `least_room` left, it asks for all that it needs, and is refused.
    room_used: float = 0.98
    least_room: float = 0.05
    # Proofs of one grid, each aimed above the counterexample that the last one found.
    most_refutations: int = 40
    # Of stored samples, and of those beside failures, this many of the worst join the search.
    worst: int = 16
    # About the fewest calls that measuring a grid takes, for a forecast of the time.
    usual_search: int = 12_000


POLICY = GridPolicy()
