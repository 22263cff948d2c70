"""A line of progress for long work."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

Report: TypeAlias = Callable[[str], None]


@contextmanager
def progress_line(task: str) -> Iterator[Report]:
    """Give a function that shows a status, but only on a terminal and after the first second."""
    layout = "{desc} {elapsed}{postfix}"
    with _bar()(
        desc=task, bar_format=layout, disable=None, delay=1, leave=False, miniters=0
    ) as bar:

        def report(status: str) -> None:
            bar.set_postfix_str(status, refresh=False)
            bar.update()

        yield report


@functools.cache
def _bar() -> Any:
    from tqdm import tqdm

    # tqdm would otherwise leave a thread and a semaphore behind, which upsets forks and pools.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar
