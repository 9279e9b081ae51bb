"""The memory cap: how much a run may take, as the user or the container has set it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clearwell.common.errors import DefinitionError

VARIABLE = "CLEARWELL_MAX_MEMORY"

FIXED_BYTES = 130_000_000
"""What Python, Polars and a database driver take before the first row is read."""

SMALLEST_CAP = 200_000_000

_UNCAPPED_BYTES = 680_000_000
"""What the rows of a run take at most, with batches and spools of the usual size."""

_SIZE = r"(?i)(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?"
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_NO_LIMIT = 1 << 60  # version 1 of cgroups writes a huge number for none


def cap() -> int | None:
    """Give the cap in bytes: `CLEARWELL_MAX_MEMORY`, or else the container's limit, if any."""
    if given := os.environ.get(VARIABLE):
        return parse_cap(given)
    return min(_container_limits(), default=None)


def parse_cap(text: str) -> int:
    """Read a size such as `250MB`, `1.5G` or `512Mi` as a number of bytes."""
    found = re.fullmatch(_SIZE, text.strip())
    if found is None:
        raise DefinitionError(
            f"The memory cap cannot be {text!r}. Give a size such as 250MB, 2GB or 512MiB."
        )
    number, prefix, binary = found.groups()
    power = " kmgt".index((prefix or " ").lower())
    size = int(float(number) * (1024 if binary else 1000) ** power)
    if size < SMALLEST_CAP:
        raise DefinitionError(
            f"The memory cap cannot be {text!r}, as a run needs at least {size_text(SMALLEST_CAP)}."
        )
    return size


def share_of_usual_sizes() -> float:
    """Work out by what factor batches and spools must shrink to stay under the cap."""
    if (limit := cap()) is None:
        return 1.0
    return min(1.0, (max(limit, SMALLEST_CAP) - FIXED_BYTES) / _UNCAPPED_BYTES)


def size_text(size: float) -> str:
    """Write a number of bytes for a message."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def _container_limits() -> Iterator[int]:
    """Yield the memory limits of this process's control groups, and of those above them."""
    if not _OWN_GROUPS.exists():
        return
    for line in _OWN_GROUPS.read_text(encoding="utf-8").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            root, name = _GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        # In a container the path may be the host's, while the container's own group is the root.
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError):
                text = (root / folder / name).read_text(encoding="ascii").strip()
                if text.isdigit() and int(text) < _NO_LIMIT:
                    yield int(text)
