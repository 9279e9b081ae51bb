"""Defaults and sizes that more than one layer depends on."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clearwell.common import memory
from clearwell.common.storage.urls import service_of

DEFAULT_HOME = Path(".clearwell")

BATCH_BYTES = 8 << 20
"""How much of a text file makes one batch."""

BATCH_CELLS = 1_500_000
"""How many cells make one batch, where the input is not cut by size."""

BATCH_MEMORY = 32 << 20
"""How many bytes the values of one batch may take, however few its cells are."""

PYTHON_CELLS = 100_000
"""How many cells are alive as Python objects at once in a row step."""

SPOOL_BYTES = 128 << 20
"""How much of a table that waits between two steps stays in memory. The rest waits on disk."""

DOCUMENT_BYTES = 64 << 20
"""How large a JSON document may be that is parsed in one piece. A larger one is streamed."""

ROW_GROUP_BYTES = 256 << 20
"""How large a row group of Parquet may be that is decoded in one piece."""

_USUAL_SIZES = {
    name: size for name, size in globals().items() if name.isupper() and isinstance(size, int)
}
_share = 1.0

KEEP_RUNS = 5
"""How many successful runs of a pipeline keep their checkpoints."""


_above_home = [Path()]


@contextmanager
def home_under(folder: Path) -> Iterator[None]:
    """While inside, `DEFAULT_HOME` is in `folder`, and not in the current one."""
    _above_home.append(folder)
    try:
        yield
    finally:
        _above_home.pop()


def bucket_url(working_dir: str | os.PathLike[str] | None = None) -> str | None:
    """The URL of the run store, if it is in S3, Azure or Google storage."""
    given = os.fspath(working_dir or os.environ.get("CLEARWELL_HOME") or "")
    return given.rstrip("/") if service_of(given) else None


def home(working_dir: str | os.PathLike[str] | None = None) -> Path:
    """The folder that holds runs and default outputs."""
    default = _above_home[-1] / DEFAULT_HOME
    if url := bucket_url(working_dir):  # runs work in a local copy of the bucket
        return default.absolute() / f"{url.partition(':')[0]}-{zlib.crc32(url.encode()):08x}"
    return Path(working_dir or os.environ.get("CLEARWELL_HOME") or default).absolute()


def follow_memory_cap() -> None:
    """Shrink the sizes above to suit the memory cap. Every buffer is sized by one of them."""
    global _share
    if (share := memory.share_of_usual_sizes()) != _share:
        _share = share
        globals().update({name: int(size * share) for name, size in _USUAL_SIZES.items()})
        # PyArrow's own allocator keeps 40 MB that it has freed. It reads this on first use.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")


def batch_rows(width: int, cells: int | None = None) -> int:
    """How many rows of `width` columns make a batch of `cells` cells, or of the usual size."""
    return max(1, (cells or BATCH_CELLS) // max(width, 8))
