"""BLAS and LAPACK on one thread, so that their bits are repeatable and no pool of theirs spins."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

import threadpoolctl

# The limit is the whole process's, so the first thread to enter sets it and the last one ends it.
_lock, _limit, _users = threading.Lock(), contextlib.ExitStack(), 0


@functools.cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  It loads a BLAS of its own.

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """A context or a decorator. Do not call a user's function inside it."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_libraries().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
