"""A pool of processes that each hold the target.

loky runs them, and needs neither a guard in the main script nor a name for `f`. Where the
program's own processes fork, these do too: a fork keeps whatever the program has set up, such as a
compiled solver's state, which no pickle would carry.
"""

import ast
import functools
import linecache
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Self

import loky
import numpy as np
import threadpoolctl

from ..core.config import get_num_threads, set_num_threads
from .packing import pack, unpack
from .target import Target

# Libraries that load later, and programs that f runs, take their thread counts from these.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS", "NUMBA_NUM_THREADS",
)  # fmt: skip
# How long a worker may outlive a parent that was killed.
_ORPHAN_SECONDS = 1.0
# In a worker, the target or its pickle.
_held: Target | bytes | None = None
_stale_modules: list[str] = []


def cores() -> int:
    """Count those that this process may use, which a scheduler or container may have limited."""
    return int(loky.cpu_count())


class Processes:
    """A pool in whose tasks `held_target` works. An exception kills its processes."""

    def __init__(self, target: Target, count: int) -> None:
        method, parcel = _transport(target)
        threads = max(cores() // count, 1)
        limits = {name: str(_at_most(threads, os.environ.get(name))) for name in _THREAD_VARIABLES}
        self._make = functools.partial(
            loky.ProcessPoolExecutor,
            count,
            context=multiprocessing.get_context(method),
            initializer=_start,
            initargs=(parcel, limits, min(threads, get_num_threads()), os.getpid()),
            env=limits,
        )
        self._pool = self._make()

    def submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = self._pool.submit(task, *arguments)
        return future

    def restart(self) -> None:
        """Replace a pool that a dead worker has broken."""
        self._pool.shutdown(kill_workers=True)
        self._pool = self._make()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pool.shutdown(kill_workers=kind is not None)


def _transport(target: Target) -> tuple[str, Target | bytes]:
    """Return how to start the processes, and the target as they are to get it."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    may_fork = _held is None  # loky does not nest forks.
    if may_fork and (chosen or multiprocessing.get_all_start_methods()[0]) == "fork":
        return "fork", target
    try:
        return "loky_init_main" if _is_under_main_guard() else "loky", pack(target)
    except Exception as error:
        if may_fork and sys.platform == "linux":  # macOS's own libraries can crash in a fork.
            return "fork", target
        raise TypeError(
            f"f cannot be sent to worker processes, since it does not pickle ({error}). Open "
            "files, locks and libraries inside f or in a module that it imports, or pass a "
            "ThreadPoolExecutor as workers."
        ) from error


def _is_under_main_guard() -> bool:
    """Return whether this call comes from within a script's `if __name__ == "__main__"`.

    A worker can then run the rest of the script, which may set things up, as under spawn.
    """
    main = sys.modules["__main__"]
    frames = traceback.walk_stack(None)
    lines = [
        line
        for frame, line in frames
        if frame.f_globals is vars(main) and frame.f_code.co_name == "<module>"
    ]
    try:
        script = ast.parse("".join(linecache.getlines(getattr(main, "__file__", ""))))
    except SyntaxError:  # It has been edited since it started.
        return False
    return any(
        isinstance(node, ast.If)
        and ast.unparse(node.test) == "__name__ == '__main__'"
        and node.lineno <= line <= (node.body[-1].end_lineno or 0)
        for node in script.body
        for line in lines
    )


def _at_most(threads: int, setting: str | None) -> int:
    return min(threads, int(setting)) if setting and setting.isdecimal() else threads


def _start(parcel: Target | bytes, variables: dict[str, str], threads: int, parent: int) -> None:
    global _held
    _held = parcel
    # Ctrl-C reaches the parent too, which stops us. SIG_IGN would pass to programs that f runs.
    signal.signal(signal.SIGINT, lambda *_: None)
    if os.name == "posix":  # On Windows, a process's parent never changes.
        threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    os.environ.update(variables)
    set_num_threads(threads)
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        library.set_num_threads(min(library.num_threads or threads, threads))


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_ORPHAN_SECONDS)
    signal.raise_signal(signal.SIGKILL)


def stale_modules() -> list[str]:
    """Return the user's modules whose state in this worker is not as in the parent."""
    held_target()
    return _stale_modules


def held_target() -> Target:
    """Return this worker's target. Unpickling waits for a task, which can report a failure."""
    global _held
    if isinstance(_held, bytes):
        try:
            target, _stale_modules[:] = unpack(_held)
        except Exception as error:
            error.add_note(
                "A worker could not load f. Put what it names in a module, or "
                'this call under `if __name__ == "__main__":`.'
            )
            raise
        modes: dict[str, Any] = target.error_modes
        np.seterr(**{error: mode for error, mode in modes.items() if mode not in ("call", "log")})
        _held = target
    assert _held is not None
    return _held
