"""What travels to a worker, and back."""

import functools
import pickle
import traceback
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.arguments import Array
from ..core.environment import default_arithmetic
from .calls import Attempt
from .target import Target


class Piece(NamedTuple):
    """Some rows of a batch. The name is unique, or Dask would answer from an earlier task."""

    name: str
    rows: range
    points: Array
    role: str = "f"


class RemoteTraceback(Exception):
    """Where an exception was raised in a worker."""


class Answer(NamedTuple):
    """An attempt on its way home.

    Attributes:
        error: any exception, as a pickle and a description. A pool would break on one that does not
            unpickle, and may send its class by value, as a copy that no `except` at home matches.
    """

    rows: range
    attempt: Attempt
    error: tuple[bytes, str] | None = None

    def unpacked(self) -> Attempt:
        if self.error is None:
            return self.attempt
        error = pickle.loads(self.error[0])
        BaseException.__setattr__(error, "__cause__", RemoteTraceback(self.error[1]))
        return self.attempt._replace(error=error)


@default_arithmetic
def _attempt(target: Target, piece: Piece) -> Answer:
    return Answer(piece.rows, target.playing(piece.role).attempt(piece.points))


def _attempt_away(target: Target, piece: Piece) -> Answer:
    rows, attempt, _ = answer = _attempt(target, piece)
    if (error := attempt.error) is None:
        return answer
    lines = "".join(traceback.format_exception(error))
    description = f"{piece.role} raised {type(error).__name__}: {error}\n\n{lines}"
    pickled = _pickled(error) or pickle.dumps(RuntimeError(description))
    return Answer(rows, attempt._replace(error=None), (pickled, description))


def attempt_held(piece: Piece) -> Answer:
    from .processes import held_target

    return _attempt_away(held_target(), piece)


def _pickled(error: BaseException) -> bytes | None:
    import cloudpickle

    for pickler in pickle, cloudpickle:
        with suppress(Exception):
            pickle.loads(pickled := pickler.dumps(error))
            return bytes(pickled)
    return None


class Task:
    """The work for a user's map, in a form that the standard pickle takes even for a lambda."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def __call__(self, piece: Piece) -> Answer:
        return _attempt(self._target, piece)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial, self._travelling

    @functools.cached_property
    def _travelling(self) -> tuple[Any, ...]:
        import cloudpickle

        try:
            # What has a name goes by it, since a pool's initializer may have set up its globals.
            pickle.dumps(self._target)
        except Exception:
            return _attempt_pickled, cloudpickle.dumps(self._target)
        return _attempt_away, self._target


def _attempt_pickled(target: bytes, piece: Piece) -> Answer:
    # This waits for the task, since a multiprocessing.Pool hangs on one that it cannot unpickle.
    return _attempt_away(pickle.loads(target), piece)
