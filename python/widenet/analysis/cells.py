"""Cutting a rectangle along a ReLU network's kinks, in whole numbers and so exactly.

A line or an affine function is (a, b, c), for a x + b y + c. A point is (x, y, w), for (x, y) / w
with w > 0. A polygon lists each corner with the line of the edge that starts there.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from ..core.arguments import Array
from ..core.layers import Dense, as_dense
from ..core.limits import limits

Triple: TypeAlias = tuple[int, int, int]
Polygon: TypeAlias = list[tuple[Triple, Triple]]


def _whole(layer: Dense) -> tuple[Array, Array, int]:
    """Return the weight and bias times a power of two that makes them whole, and that power."""
    limits.check(
        "literal_weights", 10 * math.prod(layer.shape), "Counting regions", "Use a smaller network"
    )
    weight = as_dense(layer.weight)
    ratios = [x.as_integer_ratio() for x in np.column_stack([weight, layer.bias]).ravel().tolist()]
    scale = max((below for _, below in ratios), default=1)
    whole = np.array([above * (scale // below) for above, below in ratios], object)
    whole = whole.reshape(layer.shape[0], layer.shape[1] + 1)
    return whole[:, :-1], whole[:, -1], scale


def _meet(p: Sequence[int], q: Sequence[int]) -> Triple:
    x, y, w = p[1] * q[2] - p[2] * q[1], p[2] * q[0] - p[0] * q[2], p[0] * q[1] - p[1] * q[0]
    return (x, y, w) if w > 0 else (-x, -y, -w)


def _rectangle(sides: Sequence[tuple[float, float]]) -> Polygon:
    (left, right), (bottom, top) = ([x.as_integer_ratio() for x in side] for side in sides)
    lines = [
        (0, bottom[1], -bottom[0]),
        (right[1], 0, -right[0]),
        (0, top[1], -top[0]),
        (left[1], 0, -left[0]),
    ]
    return [(_meet(lines[i - 1], lines[i]), lines[i]) for i in range(4)]


def _side(polygon: Polygon, line: Triple, heights: list[int]) -> Polygon:
    """Return the part of a polygon where the line's heights at its corners are positive."""
    part = []
    for i, (corner, edge) in enumerate(polygon):
        here, following = heights[i], heights[i + 1 - len(polygon)]
        if here >= 0:
            part.append((corner, line if here == 0 and following < 0 else edge))
        if (here > 0 > following) or (here < 0 < following):
            part.append((_meet(edge, line), line if here > 0 else edge))
    return part


def cells(
    layers: Sequence[Dense], sides: Sequence[tuple[float, float]]
) -> Iterator[tuple[Polygon, Any]]:
    """Yield each polygon on which no neuron switches, with a key for the network's map on it."""
    parts = [_whole(layer) for layer in layers]
    parts.append(
        (np.eye(layers[-1].shape[0], dtype=object), np.zeros(layers[-1].shape[0], object), 1)
    )
    is_relu = [np.broadcast_to(x.activation, x.shape[:1]) == "relu" for x in layers]
    starts, unit = [], 1
    for _, bias, scale in parts:  # What each layer's functions are before any input is added.
        starts.append(np.outer(bias * unit, np.array([0, 0, 1], object)))
        unit *= scale
    first = starts[0] + parts[0][0] @ np.eye(layers[0].shape[1], 3, dtype=object)

    # Each task has a layer's functions, the neurons that are undecided, and the next layer so far.
    tasks = [(_rectangle(sides), 0, first, list(range(len(first))), starts[1])]
    count = 0
    while tasks:
        polygon, depth, functions, undecided, following = tasks.pop()
        active, crossing = [], []
        for j in undecided:
            a, b, c = functions[j]
            heights = [a * x + b * y + c * w for (x, y, w), _ in polygon]
            if min(heights) >= 0 or not is_relu[depth][j]:
                active.append(j)
            elif max(heights) > 0:
                crossing.append((j, heights))
        weight = parts[depth + 1][0]
        if active:
            following = following + weight[:, active] @ functions[active]
        if crossing:
            j, heights = crossing.pop(len(crossing) // 2)
            rest, line = [k for k, _ in crossing], tuple(functions[j])
            lit = following + weight[:, [j]] * functions[j]
            tasks.append((_side(polygon, line, heights), depth, functions, rest, lit))
            tasks.append(
                (_side(polygon, line, [-h for h in heights]), depth, functions, rest, following)
            )
        elif depth + 1 < len(layers):
            tasks.append(
                (polygon, depth + 1, following, list(range(len(following))), starts[depth + 2])
            )
        else:
            limits.check("regions", count := count + 1, "This network", "Use a smaller domain")
            yield polygon, tuple(following.flat)


def joined(polygons: list[Polygon]) -> list[list[Polygon]]:
    """Group the polygons that are connected through edges, and not only at corners."""
    if len(polygons) == 1:
        return [polygons]
    edges: dict[Any, list[Any]] = defaultdict(list)
    for index, polygon in enumerate(polygons):
        for i, (corner, line) in enumerate(polygon):
            divisor = math.gcd(*line) * (1 if line > (0, 0, 0) else -1)
            along = 0 if line[1] else 1
            ends = (Fraction(p[along], p[2]) for p in (corner, polygon[i + 1 - len(polygon)][0]))
            edges[tuple(x // divisor for x in line)].append((*sorted(ends), index))
    from scipy.cluster.hierarchy import DisjointSet

    groups = DisjointSet(range(len(polygons)))
    for stretches in edges.values():
        stretches.sort()
        _, furthest, owner = stretches[0]
        for start, end, index in stretches[1:]:
            if start < furthest:
                groups.merge(owner, index)
            if end > furthest:
                furthest, owner = end, index
    return [[polygons[i] for i in sorted(group)] for group in groups.subsets()]
