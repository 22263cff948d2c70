"""Largest errors in many inputs, by methods that share nothing with widenet's searches."""

import numpy as np
from scipy import optimize


def _residual(network, f, X):
    return (network(X).astype(float) - f(X)).reshape(len(X), -1)


def _on_axes(network, f, base, axes, places):
    X = np.tile(base, (len(places), 1))
    X[:, axes] = places
    return _residual(network, f, X)


def worst_of_sum(network, f, box, points=2001):
    """Return each output's largest error, where f and the network are sums of one term an axis."""
    low, high = np.array(box, float).T
    base, worst = (low + high) / 2, []
    near = np.geomspace(1e-9, 1e-3, 30)
    unit = np.concatenate([np.linspace(0, 1, points), near, 1 - near])
    for axis in range(len(box)):
        places = low[axis] * (1 - unit) + high[axis] * unit
        errors = _on_axes(network, f, base, axis, places)
        worst.append(places[[errors.argmax(axis=0), errors.argmin(axis=0)]].ravel())
    return np.abs(_residual(network, f, np.array(worst).T)).max(axis=0)


def worst_of_chain(network, f, box, points=25):
    """The same for one output, where only neighbours interact, by dynamic programming."""
    grids = np.linspace(*np.array(box, float).T, points).T
    base, tables = grids[:, points // 2].copy(), []
    for axis in range(len(box) - 1):
        pairs = np.stack(np.meshgrid(*grids[axis : axis + 2], indexing="ij"), -1).reshape(-1, 2)
        table = _on_axes(network, f, base, [axis, axis + 1], pairs).reshape(points, points)
        tables.append(table - table[:, [points // 2]] if axis else table)
    worst = []
    for sign in 1, -1:
        best, choices = np.zeros(points), []
        for table in tables:
            choices.append((best[:, None] + sign * table).argmax(axis=0))
            best = (best[:, None] + sign * table).max(axis=0)
        path = [best.argmax()]
        for choice in reversed(choices):
            path.append(choice[path[-1]])
        worst.append(grids[np.arange(len(box)), path[::-1]])
    return np.abs(_residual(network, f, np.array(worst))).max(axis=0)


def worst_by_ascent(network, f, box, directions=None, starts=6, probes=20_000, steps=25):
    """Return errors that L-BFGS-B reaches, from the worst of points of every size of coordinate."""
    rng, (low, high), d = np.random.default_rng(1), np.array(box, float).T, len(box)
    directions = np.ones((1, d)) if directions is None else directions * (high - low)
    directions = directions / np.abs(directions).mean(axis=1, keepdims=True)
    found, largest = [], 0
    for _ in range(probes // 1000):
        along = rng.normal(size=(1000, len(directions))) @ directions
        noise = rng.uniform(-0.5, 0.5, (1000, d)) * rng.random((1000, 1)) ** 2
        unit = np.clip(0.5 + noise + along * 10 ** rng.uniform(-2.5, 1.5, (1000, 1)), 0, 1)
        errors = _residual(network, f, low + unit * (high - low))
        found += [
            (
                abs(errors.flat[i]),
                np.sign(errors.flat[i]),
                i % errors.shape[1],
                unit[i // errors.shape[1]],
            )
            for i in (errors.argmax(), errors.argmin())
        ]
        largest = np.maximum(largest, np.abs(errors).max(axis=0))
    for size, sign, output, start in sorted(found, key=lambda x: -x[0])[:starts]:

        def cost(unit, scale=-sign / (size or 1), output=output):
            step = np.where(unit < 0.5, 1e-6, -1e-6)
            X = low + np.vstack([unit, unit + np.diag(step)]) * (high - low)
            values = scale * _residual(network, f, X)[:, output]
            return values[0], (values[1:] - values[0]) / step

        end = optimize.minimize(
            cost, start, jac=True, bounds=[(0, 1)] * d, options={"maxfun": steps}
        )
        errors = _residual(network, f, (low + end.x * (high - low))[None])
        largest = np.maximum(largest, np.abs(errors[0]))
    return largest
