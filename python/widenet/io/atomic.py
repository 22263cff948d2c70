"""Replacing a file so that a failure leaves the old one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

FilePath: TypeAlias = str | bytes | os.PathLike[str]


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Give a new file, which takes the place of `path` if the block ends without an error."""
    final = Path(os.fsdecode(path)).resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {final.parent} to write {final.name} in")
    if final.exists() and not final.is_file():
        raise OSError(f"{final} exists, and is not an ordinary file")
    draft = final.with_name(f".widenet-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)
