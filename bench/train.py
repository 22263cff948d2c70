"""An epoch of Adam against PyTorch's, or with `methods`, how far each method gets in what time."""

import argparse
import itertools
import time
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np

from functions import NAMED
from harness import THREADS, Job, fastest_peer, race, verdict

ROWS, EPOCHS, RATE = 4096, 5, 1e-3


class Case(NamedTuple):
    d: int
    width: int
    batch: int
    dtype: str

    def arrays(self) -> list[Any]:
        """Return X, y, W, b and v."""
        rng = np.random.default_rng(0)
        X = rng.normal(size=(ROWS, self.d))
        y = np.sin(X.sum(axis=1) / self.d**0.5)
        W = rng.normal(size=(self.width, self.d)) / self.d**0.5
        b, v = rng.normal(size=(2, self.width))
        return [array.astype(self.dtype) for array in (X, y / y.std(), W, b, v / self.width)]


def with_widenet(case: Case) -> list[Job]:
    import widenet as wn

    X, y, *weights = case.arrays()
    options = {"epochs": EPOCHS, "batch_size": case.batch, "learning_rate": RATE}
    train = partial(wn.train, wn.shallow(*weights), X, y, return_history=True, **options)
    return [lambda: train(validation=0)[1].loss[-1]]


def with_torch(case: Case) -> list[Job]:
    import torch

    torch.set_num_threads(THREADS)
    X, y, *start = map(torch.from_numpy, case.arrays())

    def train(fused: bool) -> float:
        W, b, v, c = (part.clone().requires_grad_() for part in [*start, y.new_zeros(())])
        adam = torch.optim.Adam([W, b, v, c], RATE, fused=fused)
        for _ in range(EPOCHS):
            total = 0.0
            for rows in torch.randperm(ROWS).split(case.batch):
                adam.zero_grad()
                loss = torch.nn.functional.mse_loss(
                    torch.addmm(b, X[rows], W.T).tanh() @ v + c, y[rows]
                )
                loss.backward()
                adam.step()
                total += loss.item() * len(rows)
        return total / ROWS

    return [partial(train, fused) for fused in (True, False)]


def compare_methods() -> None:
    """Train one random start by each method, and measure its error on new rows."""
    import widenet as wn

    problems, rng, gains = {each.name: each for each in NAMED}, np.random.default_rng(0), []
    for name, hidden in ("Franke", [30]), ("piston", [12, 8, 8]), ("borehole", [40, 40]):
        _, f, domain = problems[name]
        X, fresh = rng.uniform(*np.array(domain).T, (2, ROWS, len(domain)))
        y, sizes = f(X), [len(domain), *hidden]
        weights = [rng.normal(size=(m, d)) / d**0.5 for d, m in itertools.pairwise(sizes)]
        first = weights[0] / np.ptp(X, axis=0) * 2
        layers = [wn.Dense(first, rng.normal(0, 0.5, len(first)) - first @ X.mean(axis=0), "tanh")]
        layers += [wn.Dense(weight, 0, "tanh") for weight in weights[1:]]
        last = wn.Dense(rng.normal(0, y.std() / sizes[-1], (1, sizes[-1])), y.mean())
        start, errors = wn.Network([*layers, last]), []
        for method, epochs in ("adam", 500), ("lbfgs", 500), ("gauss-newton", 50):
            began = time.process_time()
            trained = wn.train(start, X, y, method=method, epochs=epochs)
            errors.append(np.sqrt(np.mean(np.square(trained(fresh)[:, 0] - f(fresh)))) / y.std())
            seconds = time.process_time() - began
            print(f"{name:9}{hidden!s:11} {method:13} {errors[-1]:.1e} {seconds:5.1f} s of CPU")
        gains.append(min(errors[:2]) / errors[2])
    verdict("Gauss-Newton's error below the others', geometric mean", geometric_mean(gains), 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["epochs", "methods"], default="epochs")
    if parser.parse_args().part == "methods":
        return compare_methods()
    shapes = [(2, 64, 32), (8, 512, 64), (8, 4096, 256), (30, 2048, 128), (100, 1000, 1024)]
    cases = [Case(*shape, dtype) for shape in shapes for dtype in ("float32", "float64")]
    contenders, ratios = {"widenet": with_widenet, "torch": with_torch}, []
    # The two shuffle differently, so their losses only come out alike.
    for case, times in race(contenders, cases, lambda _, loss, first: 1 / 3 < loss / first < 3):
        ratios.append(fastest_peer(times)[1])
        verdict(f"{case}, {times['widenet'] / EPOCHS * 1e3:.2f} ms an epoch", ratios[-1], 2)
    verdict("geometric mean", geometric_mean(ratios), 2)


if __name__ == "__main__":
    main()
