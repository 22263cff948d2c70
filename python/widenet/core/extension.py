"""Loads the build of the C++ core that suits this processor."""

import importlib
import os
import threading
from typing import TYPE_CHECKING

from ._cpu import LEVELS

__all__ = ["LEVEL", "LEVELS", "native"]

LEVEL = os.environ.get("WIDENET_ISA") or LEVELS[-1]
if LEVEL not in LEVELS:
    raise ImportError(f"WIDENET_ISA is {LEVEL!r}, but this machine can run {', '.join(LEVELS)}")

if TYPE_CHECKING:
    from . import _baseline as native
else:
    native = importlib.import_module(f"._{LEVEL}", __package__)

native.set_main_thread(threading.main_thread().ident or 0)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: native.set_main_thread(threading.get_ident()))
