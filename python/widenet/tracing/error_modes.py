"""Whether numpy would raise at a floating-point error, at this moment in a call of f."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np


def _inherited(*error: Any) -> None:
    """Ignore an error. As numpy's callback, this marks the modes that f has left alone."""


class ErrorModes:
    """numpy's modes as f would have them if the user called it, given the user's `np.geterr()`."""

    def __init__(self, outer: Mapping[str, Any]) -> None:
        self._outer = outer

    def around_call(self) -> np.errstate:
        """Return a quiet context, in which any mode that f sets stands out, even "ignore"."""
        if np.geterrcall() is not None:  # f may rely on the user's own callback.
            return np.errstate(**self._outer)
        return np.errstate(all="call", call=_inherited)

    def now(self) -> dict[str, str]:
        """Return the mode for each kind of error. A warning that would raise counts as "raise"."""
        modes: dict[str, Any] = dict(np.geterr())
        if np.geterrcall() is _inherited:
            modes = {kind: self._outer[kind] if x == "call" else x for kind, x in modes.items()}
        if "warn" in modes.values() and _warnings_raise():
            return {kind: "raise" if x == "warn" else x for kind, x in modes.items()}
        return modes

    def raising(self) -> set[str]:
        return {kind for kind, mode in self.now().items() if mode == "raise"}


def _warnings_raise() -> bool:
    for action, message, category, module, _ in warnings.filters:
        if issubclass(RuntimeWarning, category) and (action == "error" or not (message or module)):
            return action == "error"
    return False
