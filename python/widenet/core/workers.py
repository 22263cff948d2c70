"""Sampling an expensive function on several processes, or on a cluster."""

import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Any

import numpy as np

from .arguments import Array, positive_integer
from .target import Target

# A map of unknown size gets a batch in this many pieces.
_PIECES = 64
_worker_target: Target


def _evaluate(target: Target, points: Array) -> Array:
    values = target(points)
    return values[:, 0] if target.scalar else values


def _adopt(target: Target) -> None:
    global _worker_target
    _worker_target = target


def _evaluate_adopted(points: Array) -> Array:
    return _evaluate(_worker_target, points)


@contextmanager
def shared_out(target: Target, workers: Any) -> Iterator[None]:
    """Within this, the target's batches go to `workers`: a count, -1 for all cores, or a map."""
    serial = target.copy()
    if callable(workers):
        target.distribute = functools.partial(
            _in_pieces, workers, functools.partial(_evaluate, serial), _PIECES
        )
        yield
        return
    count = os.cpu_count() or 1 if workers == -1 else positive_integer(workers, "workers", 1024)
    if count == 1:
        yield
        return
    # Each process gets the function once. Where processes fork, it need not even pickle.
    pool = ProcessPoolExecutor(count, initializer=_adopt, initargs=(serial,))
    target.distribute = functools.partial(_in_pieces, pool.map, _evaluate_adopted, 4 * count)
    try:
        yield
    finally:
        pool.shutdown(cancel_futures=True)


def _in_pieces(
    mapper: Callable[..., Any], task: Callable[[Array], Array], count: int, points: Array
) -> Array:
    results = list(mapper(task, np.array_split(points, min(count, len(points)))))
    # Dask's Client.map gives futures.
    return np.concatenate([part.result() if hasattr(part, "result") else part for part in results])
