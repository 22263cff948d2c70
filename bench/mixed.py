"""Layers that mix activations, against the mean of plain layers weighted by their shares."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import widenet as wn
from harness import best_time, verdict

NAMES = ["tanh", "identity", "relu", "sigmoid"]
SHAPES = [(3, 200, 1), (3, 5000, 1), (8, 2000, 3), (30, 1000, 20), (10, 256, 256, 256, 1)]
ROUNDS, SECONDS = 3, 0.02


def network(sizes: tuple[int, ...], names: Any, dtype: str) -> wn.Network:
    """Each hidden layer repeats `names` across its neurons."""
    rng, layers = np.random.default_rng(0), []
    for depth, (d, m) in enumerate(pairwise(sizes), 2):
        activation = np.resize(names, m).tolist() if depth < len(sizes) else "identity"
        layers.append(wn.Dense(rng.normal(size=(m, d)) / d**0.5, 0.1, activation, dtype=dtype))
    return wn.Network(layers)


def seconds(networks: list[wn.Network], points: int) -> list[float]:
    X = 1 + np.random.default_rng(0).random((points, networks[0].n_inputs), networks[0].dtype)
    rounds = [[best_time(partial(net, X), SECONDS) for net in networks] for _ in range(ROUNDS)]
    return list(np.min(rounds, axis=0))


def main() -> None:
    for dtype in "float32", "float64":
        for sizes in SHAPES:
            mixed, *plain = seconds([network(sizes, x, dtype) for x in (NAMES, *NAMES)], 4000)
            verdict(f"{sizes}, {dtype}, interleaved", mixed / np.mean(plain), 1.1, at_most=True)
        hidden, readout = (bare := network((3, 200, 2), "tanh", dtype)).layers
        logs = wn.Dense(np.eye(3), 0, ["log", "identity", "log"], dtype=dtype)
        exps = wn.Dense(readout.weight, readout.bias, ["exp", "identity"])
        for points in 1, 20_000:
            without, with_logs = np.array(seconds([bare, wn.Network([logs, hidden, exps])], points))
            print(
                f"{points} points, {dtype}: {without / points * 1e9:.0f} ns a point, and "
                f"{with_logs / points * 1e9:.0f} with log axes and an exp output"
            )


if __name__ == "__main__":
    main()
