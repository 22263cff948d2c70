"""Sampling the Boolean functions of random 7-40-40-1 networks, against batched numpy."""

import itertools
from functools import partial
from typing import Any

import numpy as np

import widenet as wn
from harness import Job, fastest_peer, race, verdict


def with_widenet(samples: int) -> list[Job]:
    return [partial(wn.analysis.sample_functions, samples)]


def with_numpy(samples: int) -> list[Job]:
    table = np.array(list(itertools.product([0, 1], repeat=7)), np.float32)

    def sample(batch: int) -> Any:
        rng, tables = np.random.default_rng(0), []
        for _ in range(samples // batch):
            h = table
            for d, m in itertools.pairwise([7, 40, 40, 1]):
                h = h @ (rng.standard_normal((batch, d, m), np.float32) * d**-0.5)
                h += rng.standard_normal((batch, 1, m), np.float32)
                np.maximum(h, 0, out=h)
            tables.append(h[..., 0] > 0)
        return np.concatenate(tables)

    return [partial(sample, batch) for batch in (10, 50, 500)]


if __name__ == "__main__":
    contenders = {"widenet": with_widenet, "numpy": with_numpy}
    for samples, times in race(
        contenders, [20_000], lambda _, a, b: abs(a.mean() - b.mean()) < 0.02
    ):
        verdict(f"{samples / times['widenet']:,.0f} networks a second", fastest_peer(times)[1], 5)
