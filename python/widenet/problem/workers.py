"""Sampling an expensive function on several processes, or on a cluster."""

import functools
import multiprocessing.pool
import os
import time
import uuid
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arguments import Array, positive_integer, spell_point
from ..core.deadline import OutOfTime
from ..core.progress import tick
from .batches import Batch, run_here
from .calls import add_note
from .target import Target
from .tasks import Answer, Piece, Task, attempt_held

_MOST_PROCESSES = 1024
# A worker has fewer threads, which can change an iterative solver's last digits.
_AGREEMENT = 1e-6


@dataclass(frozen=True)
class WorkerPolicy:
    # Pieces that are out at a time for each worker, so that none waits for its next.
    queued: int = 2
    # A map of unknown size is taken to have at least this many workers.
    unknown_workers: int = 16
    # While waiting, progress and the deadline are looked at this often.
    poll_seconds: float = 0.1
    # After an error, the pieces that are running get this multiple of the longest so far, and these
    # seconds, to finish. One that hangs cannot hold the error back.
    grace: float = 2
    grace_seconds: float = 2


POLICY = WorkerPolicy()
Run = Callable[[Batch], None]


def shared_out(target: Target, workers: Any, stack: ExitStack) -> Run:
    """Return what runs batches on `workers`, until the stack closes, and set `target.workers`.

    That is a count, -1 for all cores, a map, or a pool or client that has one.
    """
    if callable(mapper := getattr(workers, "map", workers)):
        return _on_users(target, mapper)
    if workers == -1 or positive_integer(workers, "workers", _MOST_PROCESSES) > 1:
        # Most programs need not pay for importing loky.
        from .processes import Processes, cores, stale_modules

        target.workers = cores() if workers == -1 else int(workers)
    if target.workers == 1:
        return functools.partial(run_here, target)
    pool = stack.enter_context(Processes(target.copy(), target.workers))
    if modules := pool.submit(stale_modules).result():
        _check_same_function(target, pool.submit, modules)
    submit = functools.partial(pool.submit, attempt_held)
    return functools.partial(_run_futures, submit, POLICY.queued * target.workers, pool.restart)


def _on_users(target: Target, mapper: Callable[..., Any]) -> Run:
    """A pool's `map` answers in order, or all at once, so its tasks are submitted one by one."""
    task = Task(target.copy())
    owner = getattr(mapper, "__self__", None) if getattr(mapper, "__name__", "") == "map" else None
    submit: Callable[[Piece], Future[Answer]] | None = None
    if isinstance(owner, multiprocessing.pool.Pool):
        count, submit = getattr(owner, "_processes", 0), functools.partial(_apply, owner, task)
    elif isinstance(owner, Executor):
        count, submit = getattr(owner, "_max_workers", 0), lambda piece: owner.submit(task, piece)
    else:  # Dask's client counts its threads.
        count = sum(getattr(owner, "nthreads", dict)().values())
    target.workers = count or max(os.cpu_count() or 1, POLICY.unknown_workers)
    if submit is None:
        return functools.partial(_run_map, mapper, task, 2 * POLICY.queued * target.workers)
    return functools.partial(_run_futures, submit, POLICY.queued * target.workers, None)


def _apply(pool: multiprocessing.pool.Pool, task: Task, piece: Piece) -> Future[Answer]:
    future: Future[Answer] = Future()
    future.set_running_or_notify_cancel()
    pool.apply_async(task, (piece,), {}, future.set_result, future.set_exception)
    return future


def _check_same_function(target: Target, submit: Callable[..., Any], modules: list[str]) -> None:
    """Compare f in a worker with f here, at a point that is not special in any way."""
    point = target.nearest(target.from_unit(np.random.default_rng(0).random((1, target.dimension))))
    away = submit(attempt_held, Piece("", range(1), point))
    ours, theirs = target.attempt(point).done, away.result().attempt.done
    target.calls += 2
    if ours is None or theirs is None or ours.values.shape != theirs.values.shape:
        return  # The build will meet this too, and knows what to do.
    if not (np.abs(theirs.values - ours.values) > _AGREEMENT * np.abs(ours.values)).any():
        return
    target.calls += 1
    # An f that is random differs from itself too.
    if (again := target.attempt(point).done) and np.array_equal(again.values, ours.values):
        raise ValueError(
            f"f gives {theirs.values[0]} in a worker but {ours.values[0]} here, at "
            f"{spell_point(point[0])}. Workers import {', '.join(modules)} afresh, without the "
            "changes made since. Make those changes inside f or the module, or pass a "
            "ThreadPoolExecutor as workers."
        )


def _piece(batch: Batch, rows: range) -> Piece:
    return Piece(uuid.uuid4().hex, rows, batch.points(rows), batch.role)


def _run_futures(
    submit: Callable[[Piece], Future[Answer]],
    most: int,
    restart: Callable[[], None] | None,
    batch: Batch,
) -> None:
    """Keep up to `most` pieces out, and take each as it finishes.

    A worker that dies takes its pool's other pieces with it. Those are then run alone, to find the
    point that kills it.
    """
    out: dict[Future[Answer], range] = {}
    suspects = 0
    try:
        while batch.error is None:
            while len(out) < (1 if suspects else most) and (rows := batch.next_piece()):
                out[_submitted(submit, _piece(batch, rows))] = rows
            if not out:
                return
            wait(out, POLICY.poll_seconds, FIRST_COMPLETED)
            if any(x.done() and isinstance(x.exception(), BrokenExecutor) for x in out):
                wait(out, POLICY.grace_seconds)
            count, (lost, death) = len(out), _take_finished(out, batch)
            suspects = max(suspects - (count - len(out)), 0)
            if death is not None and restart is None:
                batch.error = _broken(death, batch.points(min(lost, key=min))[0])
            elif death is not None and not batch.skips:
                add_note(death, "A worker died while it ran f. Try workers=1 to see why.")
                batch.error = death
            elif death is not None and restart:
                restart()
                if count == 1:
                    batch.failed(lost[0], ChildProcessError("the worker died"))
                else:
                    batch.put_back(*lost, *out.values())
                    suspects, out = len(lost) + len(out), {}
            tick()
        if restart is None:
            out = {future: rows for future, rows in out.items() if not future.cancel()}
        end = time.monotonic() + POLICY.grace * batch.pace.longest + POLICY.grace_seconds
        with suppress(OutOfTime):
            while out and time.monotonic() < end:
                wait(out, POLICY.poll_seconds, FIRST_COMPLETED)
                _take_finished(out, batch)
                tick()
    finally:
        _take_finished(out, batch)
        if restart is None:  # Our own pool is about to be killed.
            for future in out:
                future.cancel()


def _broken(death: BrokenExecutor, point: Array) -> BrokenExecutor:
    """Return an error of the executor's own class that says what to do."""
    error = type(death)(
        "the executor given as workers is broken, because a worker died or could not start. The "
        f"first call that it lost was at {spell_point(point)}. To go on, pass this error's "
        ".samples as samples=, with a new executor. Given a number as workers, failures='skip' "
        "replaces a worker that dies."
    )
    error.__cause__ = death
    return error


def _submitted(submit: Callable[[Piece], Future[Answer]], piece: Piece) -> Future[Answer]:
    """A pool may break between two submissions."""
    try:
        return submit(piece)
    except BrokenExecutor as error:
        future: Future[Answer] = Future()
        future.set_exception(error)
        return future


def _take_finished(
    out: dict[Future[Answer], range], batch: Batch
) -> tuple[list[range], BrokenExecutor | None]:
    """Return the pieces that a dead worker lost, and the error that says so."""
    lost: list[range] = []
    death = None
    for future in [future for future in out if future.done()]:
        rows, error = out.pop(future), future.exception()
        if isinstance(error, BrokenExecutor):
            lost, death = [*lost, rows], error
        elif error is None:
            batch.take(rows, future.result().unpacked())
        elif batch.error is None:
            batch.error = error
    return lost, death


def _run_map(mapper: Callable[..., Any], task: Task, most: int, batch: Batch) -> None:
    """Give a map `most` pieces at a time. It may answer in any order, or with futures."""
    while pieces := [_piece(batch, rows) for _ in range(most) if (rows := batch.next_piece())]:
        tick()
        futures: list[Any] = []
        answered: set[range] = set()

        def take(answer: Any, answered: set[range] = answered) -> None:
            if isinstance(answer, Answer):
                answered.add(answer.rows)
                batch.take(answer.rows, answer.unpacked())

        try:
            for answer in mapper(task, pieces):
                if hasattr(answer, "result"):
                    futures.append(answer)
                    continue
                take(answer)
                if batch.error is not None and isinstance(mapper, type):
                    return  # The built-in map has begun no other piece.
                tick()
            _take_as_finished(futures, take, batch)
        finally:  # A traceback would keep Dask's futures alive and running.
            for future in futures:
                future.cancel()
        if batch.error is None and len(answered) != len(pieces):
            raise ValueError(
                f"workers must act like map, but gave {len(answered)} results for "
                f"{len(pieces)} tasks"
            )


def _take_as_finished(futures: list[Any], take: Callable[[Any], None], batch: Batch) -> None:
    """Empty a list of futures of any library, unless an error's grace runs out first."""
    began, end = time.monotonic(), float("inf")
    while futures and time.monotonic() < end:
        for future in [future for future in futures if future.done()]:
            futures.remove(future)
            take(future.result())
        if batch.error is not None:
            grace = POLICY.grace * batch.pace.longest + POLICY.grace_seconds
            end = min(end, time.monotonic() + grace)
        tick()
        if futures:  # Polling wastes at most a tenth of the time.
            time.sleep(min((time.monotonic() - began) / 10, POLICY.poll_seconds))
