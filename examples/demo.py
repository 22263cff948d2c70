"""Builds a million towers and a very wide dense network, and prints their error and speed."""

import timeit

import numpy as np

import widenet as wn


def surface(x, y):
    return np.sin(3 * x) * np.exp(-y * y)


def points_per_second(network, X):
    return len(X) / min(timeit.repeat(lambda: network(X), number=1, repeat=5))


wn.show_config()
rng = np.random.default_rng(0)

model = wn.towers(surface, [(-1, 1), (0, 2)], cells=1000)
X = rng.uniform([-1, 0], [1, 2], (1_000_000, 2))
print(f"\n{model}")
print(f"  largest error {np.abs(model(X) - surface(*X.T)).max():.3g} on a million random points")
print(f"  {points_per_second(model, X):,.0f} points a second")

width, d = 100_000, 16
W, b, v = (rng.standard_normal(shape, np.float32) for shape in [(width, d), width, width])
W, v = W / d**0.5, v / width**0.5
network = wn.shallow(W, b, v, activation="tanh")
X = rng.standard_normal((2000, d), np.float32)
expected = np.tanh(X[:50].astype(float) @ W.T + b) @ v
rate = points_per_second(network, X)
print(f"\n{network}")
print(f"  largest error {np.abs(network(X[:50]) - expected).max():.3g} against numpy in float64")
print(f"  {rate:,.0f} points a second, or {rate * width / 1e9:.1f} billion neurons a second")
