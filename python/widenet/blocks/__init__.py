"""Small networks with known behaviour, and an algebra for combining any networks."""

from ..build.algebra import add, collapse, compose, linear, pad_depth, scale, side_by_side, stack
from ..build.gates import absolute
from .exact import identity, identity_on, maximum, minimum
from .shapes import box, bump, half_space, polytope, ramp, round_tower, square_tower, step, xor

__all__ = [
    "absolute",
    "add",
    "box",
    "bump",
    "collapse",
    "compose",
    "half_space",
    "identity",
    "identity_on",
    "linear",
    "maximum",
    "minimum",
    "pad_depth",
    "polytope",
    "ramp",
    "round_tower",
    "scale",
    "side_by_side",
    "square_tower",
    "stack",
    "step",
    "xor",
]
