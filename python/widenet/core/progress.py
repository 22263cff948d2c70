"""A line of progress for long work."""

import functools
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeAlias

from .deadline import check_deadline

Report: TypeAlias = Callable[[str], None]

_DELAY_SECONDS = 1
_shown: ContextVar["ProgressLine | None"] = ContextVar("shown", default=None)


class ProgressLine:
    """Gives a function that shows a status, in a terminal or notebook and after the first second.

    That function also checks the deadline. Work within other work shares its line, since a notebook
    cannot move between two. This is no generator, as those assign to the exceptions that pass
    through them, which some of a user's refuse.

    Args:
        prefix: gives what stands before every status.
    """

    def __init__(self, task: str, prefix: Callable[[], str] = str) -> None:
        self._task, self._prefix, self._status = task, prefix, ""

    def __enter__(self) -> Report:
        self._line = _shown.get() or self
        self._before = self._line._status
        if self._line is self:
            self._token = _shown.set(self)
            self._bar = _bar()(
                desc=self._task,
                bar_format="{desc} {elapsed}{postfix}",
                disable=False if _is_notebook() else None,
                delay=_DELAY_SECONDS,
                leave=False,
                miniters=0,
            )
        return self._report

    def __exit__(self, *_: object) -> None:
        self._line._status = self._before
        if self._line is self:
            _shown.reset(self._token)
            self._bar.close()
        del self._line  # A cycle would keep the work's arrays alive.

    def _report(self, status: str) -> None:
        is_own = self._task == self._line._task
        self._line._status = status if is_own else f"{self._task}: {status}"
        tick()


progress_line = ProgressLine


def tick() -> None:
    """Bring any line of progress up to date, and check the deadline."""
    if (line := _shown.get()) and not line._bar.disable:
        parts = line._prefix(), line._status
        line._bar.set_postfix_str(", ".join(filter(None, parts)), refresh=False)
        line._bar.update()
    check_deadline()


def announce(message: str) -> None:
    """Write a line that stays, on any standard error."""
    if sys.stderr is not None:
        _bar().write(message, file=sys.stderr)


def _is_notebook() -> bool:
    return any(kind.__module__.startswith("ipykernel.") for kind in type(sys.stderr).__mro__)


@functools.cache
def _bar() -> Any:
    from tqdm import tqdm

    # tqdm would otherwise leave a thread and a semaphore behind, which upsets forks and pools.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar
