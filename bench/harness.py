"""The benchmark method: one process for each contender, taking turns, keeping the best time.

A benchmark module has `CONTENDERS`, a dict from name to `prepare(case)`. That returns a list of
ways to do the job, one for each chunk size or the like, or an empty list if it cannot do it.
"""

import math
import multiprocessing
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Job = Callable[[], Any]
Prepare = Callable[[Any], list[Job]]

THREADS = len(os.sched_getaffinity(0))
ROUNDS = 3
# Idle thread pools spin for a while, and would slow the next contender.
SETTLING_SECONDS = 0.12


def best_time(job: Job, seconds: float = 0.2) -> float:
    """Run `job` for about this long, at least twice unless it is slow, and return its best time."""
    times: list[float] = []
    while sum(times) < seconds or (len(times) < 2 and times[0] < 0.1):
        # Very short jobs are timed in batches, so that the clock is not what is measured.
        repeats = int(2e-4 / min(times)) + 1 if times else 1
        start = time.perf_counter()
        for _ in range(repeats):
            job()
        elapsed = time.perf_counter() - start
        times.append(elapsed / repeats)
        seconds -= elapsed - times[-1]
    return min(times)


def _serve(prepare: Prepare, pipe: Connection) -> None:
    job: Job | None = None
    while True:
        case = pipe.recv()
        if case is not None:
            job = None
            jobs = prepare(case)
            answers = [np.asarray(way()) for way in jobs]
            job = min(jobs, key=lambda way: best_time(way, 0.02)) if jobs[1:] else [*jobs, None][0]
            pipe.send(answers[0] if answers else None)
            del jobs, answers
        elif job is not None:
            pipe.send(best_time(job))


def race(
    contenders: Mapping[str, Prepare], cases: Iterable[Any], agree: Callable[[Any, Any, Any], bool]
) -> Iterator[tuple[Any, dict[str, float]]]:
    """Yield each case with the best time of each contender.

    `agree(case, answer, first)` checks every answer against the first contender's.
    """
    # These would hold OpenBLAS to an older processor's kernels.
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    context = multiprocessing.get_context("spawn")
    workers = {}
    for name, prepare in contenders.items():
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(prepare, theirs), daemon=True)
        process.start()
        theirs.close()
        workers[name] = process, ours

    def ask(name: str, message: Any) -> Any:
        _, pipe = workers[name]
        time.sleep(SETTLING_SECONDS)
        pipe.send(message)
        return pipe.recv()

    try:
        for case in cases:
            answers = {name: ask(name, case) for name in workers}
            times = {name: math.inf for name, answer in answers.items() if answer is not None}
            first = next(iter(answers.values()))
            for name in times:
                if not agree(case, answers[name], first):
                    raise AssertionError(f"{name} gives another answer on {case}")
            for _ in range(ROUNDS):
                for name in times:
                    times[name] = min(times[name], ask(name, None))
            yield case, times
    finally:
        for process, _ in workers.values():
            process.kill()
            process.join()


def fastest_peer(times: Mapping[str, float]) -> tuple[str, float]:
    """Return the fastest peer, and how many times faster widenet is."""
    peer = min((name for name in times if name != "widenet"), key=times.__getitem__)
    return peer, times[peer] / times["widenet"]


def verdict(what: str, figure: float, target: float, *, at_most: bool = False) -> None:
    met = figure <= target if at_most else figure >= target
    print(f"{what}: {figure:.3g} (target {target:g}: {'met' if met else 'MISSED'})", flush=True)
