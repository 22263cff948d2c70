"""Optional packages, which are imported when they are first needed."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module, or say which of widenet's extras brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module.partition('.')[0]}, from widenet's {extra!r} extra. "
            f'In a checkout of widenet, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
