"""Transport: an open connection to one server's files."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from email.message import Message
from pathlib import Path
from typing import NamedTuple

from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.paging_signs import Clue

Progress = Callable[[int, int | None], None]
"""Takes how many bytes have come, and how many there are if that is known."""


class Metadata(NamedTuple):
    """What a server said about a file that it sent. See `RemoteFile`."""

    name: str | None = None
    encoding: str | None = None
    paging_clues: tuple[Clue, ...] | None = None


class Transport(ABC):
    """Each method makes one try, and raises `RemoteError` if it fails."""

    def __init__(self, url: str, access: Access) -> None:
        self.url = url
        self.access = access

    def listing(self, pattern: str) -> Iterable[str]:
        """List paths of files on the server, among them all that `pattern` matches."""
        raise NotImplementedError

    @abstractmethod
    def fetch(self, url: str, path: Path, progress: Progress) -> Metadata:
        """Write the whole file to `path`."""

    @abstractmethod
    def try_opening(self, url: str) -> None:
        """Open the file, and close it unread."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection."""


def declared_encoding(content_type: str) -> str | None:
    """Give Python's name for the charset in a Content-Type, or None if it adds nothing."""
    header = Message()
    header["Content-Type"] = content_type
    try:
        name = codecs.lookup(header.get_content_charset("ascii")).name
        " ".encode(name)  # refuses codecs that are not for text, such as base64
    except (LookupError, ValueError):
        return None
    # As in a browser, Latin-1 means Windows' superset of it. JSON has no charset (RFC 8259).
    is_json = header.get_content_subtype().endswith(("json", "jsonl"))
    return None if is_json else {"ascii": None, "iso8859-1": "cp1252"}.get(name, name)
