"""A limit on time, which long work checks between its steps."""

import math
import time
from contextvars import ContextVar

# On the clock of `time.monotonic`.
deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """The deadline has passed. Like Ctrl-C, it is no error of the code that it interrupts."""


def check_deadline() -> None:
    if time.monotonic() > deadline.get():
        raise OutOfTime
