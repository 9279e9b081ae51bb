"""Transport: an open way to one server's files."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path

from clearwell.connectors.remote.access import Access

Progress = Callable[[int, int | None], None]
"""Takes how many bytes have come, and how many there are if that is known."""


class Transport(ABC):
    """Each method makes one try, and raises `RemoteError` if it fails."""

    def __init__(self, url: str, access: Access) -> None:
        self.url = url
        self.access = access

    def listing(self, pattern: str) -> Iterable[str]:
        """The paths of files on the server, among them all that `pattern` matches."""
        raise NotImplementedError

    @abstractmethod
    def fetch(self, url: str, path: Path, progress: Progress) -> str | None:
        """Write the whole file to `path`. Gives its name, if the server has a better one."""

    @abstractmethod
    def close(self) -> None:
        """Let go of the connection."""
