"""Sampling an expensive function on several processes, or on a cluster."""

import functools
import pickle
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from ..core.arguments import Array, positive_integer, spell_point
from ..core.environment import default_arithmetic
from .target import Target

# A map of unknown size gets a batch in this many pieces.
_PIECES = 64
# Several pieces for each process even out points that take unequal times.
_PIECES_A_PROCESS = 4
# A worker has fewer threads, which can change an iterative solver's last digits.
_AGREEMENT = 1e-6
_MOST_PROCESSES = 1024


class _Piece(NamedTuple):
    """Some points of a batch, or their values.

    Attributes:
        batch: unique, or Dask would answer from an earlier task with the same points.
        place: where it goes in the batch, since some maps give results as they finish.
    """

    batch: str
    place: int
    array: Array


@default_arithmetic
def _evaluate(target: Target, piece: _Piece) -> _Piece:
    values = target(piece.array)
    return piece._replace(array=values[:, 0] if target.scalar else values)


class _Failure(Exception):
    """An exception of f's on its way home, as a pickle and a description.

    A pool would break on one that does not unpickle, and may send its class by value, as a copy
    that no `except` at home matches.
    """

    def __str__(self) -> str:
        return str(self.args[1])


def _evaluate_away(target: Target, piece: _Piece) -> _Piece:
    try:
        return _evaluate(target, piece)
    except Exception as error:
        description = f"f raised {type(error).__name__}: {error}\n\n{traceback.format_exc()}"
        failure = _Failure(_pickled(error) or pickle.dumps(RuntimeError(description)), description)
    raise failure  # Here it has no context, which would travel too.


def _evaluate_held(piece: _Piece) -> _Piece:
    from .processes import held_target

    return _evaluate_away(held_target(), piece)


def _pickled(error: Exception) -> bytes | None:
    import cloudpickle

    for pickler in pickle, cloudpickle:
        with suppress(Exception):
            pickle.loads(pickled := pickler.dumps(error))
            return bytes(pickled)
    return None


class _Task:
    """The work for a user's map, in a form that the standard pickle takes even for a lambda."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def __call__(self, piece: _Piece) -> _Piece:
        return _evaluate(self._target, piece)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, self._travelling

    @functools.cached_property
    def _travelling(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            # What has a name goes by it, since a pool's initializer may have set up its globals.
            pickle.dumps(self._target)
        except Exception:
            return _evaluate_pickled, cloudpickle.dumps(self._target)
        return _evaluate_away, self._target


def _evaluate_pickled(target: bytes, piece: _Piece) -> _Piece:
    # This waits for the task, since a multiprocessing.Pool hangs on one that it cannot unpickle.
    return _evaluate_away(pickle.loads(target), piece)


@contextmanager
def shared_out(target: Target, workers: Any) -> Iterator[None]:
    """Within this, the target's batches go to `workers`.

    That is a count, -1 for all cores, a map, or a pool or client that has one.
    """
    if callable(mapper := getattr(workers, "map", workers)):
        target.distribute = functools.partial(_in_pieces, mapper, _Task(target.copy()), _PIECES)
        yield
        return
    if workers != -1 and positive_integer(workers, "workers", _MOST_PROCESSES) == 1:
        yield
        return
    # Most programs need not pay for importing loky.
    from .processes import cores, processes, stale_modules

    count = cores() if workers == -1 else int(workers)
    if count == 1:
        yield
        return
    with processes(target.copy(), count) as pool:
        submit = functools.partial(_submit_all, pool)
        pieces = _PIECES_A_PROCESS * count
        target.distribute = functools.partial(_in_pieces, submit, _evaluate_held, pieces)
        if modules := pool.submit(stale_modules).result():
            _check_same_function(target, modules)
        yield


def _check_same_function(target: Target, modules: list[str]) -> None:
    """Compare f in a worker with f here, at a point that is not special in any way."""
    point = target.nearest(target.from_unit(np.random.default_rng(0).random((1, target.dimension))))
    home = target.copy()
    ours, theirs = home(point), target(point)
    gap = np.abs(theirs - ours)
    # An f that is random differs from itself too.
    differs = (gap > _AGREEMENT * np.abs(ours)).any() and np.array_equal(home(point), ours)
    target.calls += home.calls
    if differs:
        raise ValueError(
            f"f gives {theirs[0]} in a worker but {ours[0]} here, at {spell_point(point[0])}. "
            f"Workers import {', '.join(modules)} afresh, without the changes made since. Make "
            "those changes inside f or the module, or pass a ThreadPoolExecutor as workers."
        )


def _submit_all(
    pool: Executor, task: Callable[[_Piece], _Piece], pieces: list[_Piece]
) -> list[_Piece]:
    """Unlike `map`, this cancels nothing on an error: the pool is about to be killed."""
    futures = [pool.submit(task, piece) for piece in pieces]
    return [future.result() for future in futures]


def _in_pieces(
    mapper: Callable[..., Any], task: Callable[[_Piece], _Piece], count: int, points: Array
) -> Array:
    batch, parts = uuid.uuid4().hex, np.array_split(points, min(count, len(points)))
    try:
        done = _finished(mapper(task, [_Piece(batch, *part) for part in enumerate(parts)]))
    except _Failure as failure:
        raise pickle.loads(failure.args[0]) from _Failure(*failure.args)
    values = {piece.place: piece.array for piece in done if isinstance(piece, _Piece)}
    if len(values) != len(parts):
        raise ValueError(
            f"workers must act like map, but gave {len(values)} results for {len(parts)} tasks"
        )
    if len(shapes := {array.shape[1:] for array in values.values()}) > 1:
        raise ValueError(f"f returned values of different shapes: {sorted(shapes)}")
    return np.concatenate([values[place] for place in range(len(parts))])


def _finished(answers: Iterable[Any]) -> list[Any]:
    results = list(answers)
    # Dask's Client.map gives futures, which a traceback would keep alive and running.
    try:
        return [part.result() if hasattr(part, "result") else part for part in results]
    except BaseException:
        for future in results:
            future.cancel()
        raise
