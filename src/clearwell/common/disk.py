"""Files that are replaced whole, and folders that only their owner can read."""

from __future__ import annotations

import glob
import os
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from clearwell.common.retries import retried

Result = TypeVar("Result")

UNFINISHED = ".tmp"
"""The suffix of a file that has yet to take its place."""

_SECONDS_FOR_A_READER = 5
_ABANDONED_SECONDS = 2 * 86_400


@contextmanager
def replacing(path: Path, *, durable: bool = False, mark: str | None = None) -> Iterator[Path]:
    """A file to write, which takes the place and permissions of `path` if all goes well inside.

    A `durable` one reaches the disk first. A `mark` fixes its name, so that a retry takes over
    what a killed attempt left.
    """
    unfinished = path.with_name(f".{mark or secrets.token_hex(4)}.{path.name}{UNFINISHED}")
    try:
        unfinished.touch()
        with suppress(FileNotFoundError):
            shutil.copymode(path, unfinished)
        yield unfinished
        if durable:
            with unfinished.open("rb+") as file:
                os.fsync(file.fileno())
        _when_free(lambda: unfinished.replace(path))
    except BaseException:
        with suppress(OSError):
            unfinished.unlink()
        raise


def sweep(path: Path) -> None:
    """Remove what killed processes left, long ago, of files that were to replace `path`."""
    with suppress(OSError):
        for left in path.parent.glob(f".*.{glob.escape(path.name)}{UNFINISHED}"):
            if left.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                left.unlink()


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write `content`, so that readers see the old file or the new one."""
    with replacing(path, durable=durable) as unfinished:
        unfinished.write_bytes(content)


def read_whole(path: Path) -> bytes:
    """The content of a file that another process may be replacing."""
    return _when_free(path.read_bytes)


def _when_free(action: Callable[[], Result]) -> Result:
    """Windows replaces no file while it is being read, and opens none while it is replaced."""
    return retried(
        action,
        lambda error: isinstance(error, PermissionError) and sys.platform == "win32",
        first_wait=0.02,
        longest_wait=0.02,
        seconds=_SECONDS_FOR_A_READER,
    )


def why_not_writable(folder: Path) -> str | None:
    """Say why no file could be made in a folder, which need not exist yet, if that is so."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))
    if not nearest.is_dir():
        return f"{nearest} is a file, where a folder is needed."
    if not os.access(nearest, os.W_OK | os.X_OK):
        return f"The folder {nearest} cannot be written to. Change its permissions or its owner."
    return None


def private_folder(folder: Path) -> Path:
    """`folder`, made if need be so that only its owner can read it, and git ignores it."""
    if not (folder / ".gitignore").exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(folder / ".gitignore", b"*\n")
    return folder
