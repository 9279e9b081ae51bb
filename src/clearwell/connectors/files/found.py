"""Found: one file that is to be read, with all that is known of it beforehand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from clearwell.connectors import SourceError
from clearwell.connectors.files.options import Options
from clearwell.connectors.remote import Access
from clearwell.connectors.remote.paging_signs import Clue


class Stamp(NamedTuple):
    """What the file system says of a file. It differs once the file has been written to."""

    inode: int
    size: int
    modified_ns: int


@dataclass(frozen=True)
class Found:
    """A file on this machine, which may be the download of a URL.

    Attributes:
        path: Where its bytes are.
        origin: What a message calls it.
        address: Where it came from, in full but without credentials.
        name: Its ending tells the format.
        options: How to read it.
        format_options: The options that only its format has.
        partition: The columns that its folders give, as in `year=2024/`, with their text.
        has_encoding: Whether the user gave its encoding, which then overrules any that is declared.
        declared_encoding: The text encoding that its server declared.
        paging_clues: What its HTTP headers say about further pages.
        stamp: For a local file, its stamp before the reading began.
        length: For a file that may grow, how many of its bytes to read.
        to_download: For a file that has only been listed so far, its URL and how to sign in.
    """

    path: Path
    origin: str
    address: str
    name: str
    options: Options = field(default_factory=Options)
    format_options: Mapping[str, Any] = field(default_factory=dict)
    partition: Mapping[str, str | None] = field(default_factory=dict)
    has_encoding: bool = False
    declared_encoding: str | None = None
    paging_clues: tuple[Clue, ...] | None = None
    stamp: Stamp | None = None
    length: int | None = None
    to_download: tuple[str, Access] | None = field(default=None, repr=False)

    @property
    def is_local(self) -> bool:
        """Whether it is the user's own file, and not a download."""
        return "://" not in self.address


class Listing(NamedTuple):
    """The files that a source stands for, and the names of those that it passes over."""

    files: list[Found]
    passed_over: list[str]


def unreadable(address: str, error: OSError) -> SourceError:
    """Make the error for a file or a folder that the system will not open."""
    return SourceError(f"{address} cannot be read: {error.strerror}.", code="unreadable")
