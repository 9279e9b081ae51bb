"""Files that are replaced whole, and folders that only their owner can read."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

UNFINISHED = ".tmp"
"""The suffix of a file that has yet to take its place."""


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
        unfinished.replace(path)
    except BaseException:
        with suppress(OSError):
            unfinished.unlink()
        raise


def write_whole(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write `content`, so that readers see the old file or the new one."""
    with replacing(path, durable=durable) as unfinished:
        unfinished.write_bytes(content)


def private_folder(folder: Path) -> Path:
    """`folder`, made if need be so that only its owner can read it, and git ignores it."""
    if not (folder / ".gitignore").exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n", encoding="ascii")
    return folder
