"""A line of progress for long work."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_line(task: str) -> "tqdm[Any]":
    """Return a context manager that shows only on a terminal, and only after a second."""
    from tqdm import tqdm

    layout = "{desc} {elapsed}{postfix}"
    return tqdm(desc=task, bar_format=layout, disable=None, delay=1, leave=False, miniters=0)


def report(line: "tqdm[Any]", status: str) -> None:
    line.set_postfix_str(status, refresh=False)
    line.update()
