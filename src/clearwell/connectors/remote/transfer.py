"""Lists, downloads and uploads remote files, whatever their transport."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from clearwell.common.errors import (
    DefinitionError,
    SourceError,
    TargetError,
    missing_extra,
    suggest,
)
from clearwell.common.storage.urls import SCHEMES as STORAGE_SCHEMES
from clearwell.connectors.remote import urls
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.paging_signs import Clue
from clearwell.connectors.remote.retrying import RemoteError, failing_as, with_retries
from clearwell.connectors.remote.transport import Progress, Transport

_TRANSPORTS = {"http": "web:Web", "https": "web:Web", "sftp": "sftp:Sftp"}
_TRANSPORTS |= dict.fromkeys(STORAGE_SCHEMES, "cloud:Cloud")
_UNSAFE_IN_NAME = re.compile(r"[^\w. -]")
_NAME_CHARACTERS = 60
# What Spark, Hadoop, S3's consoles, Office and desktops leave beside data files.
_BOOKKEEPING = re.compile(
    r"(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_[^/.]+|~\$[^/]*|Thumbs\.db|"
    r"desktop\.ini)$|_\$folder\$$|(^|/)(_temporary|__MACOSX)/"
)


class RemoteFile(NamedTuple):
    """A remote file that is now on this machine.

    Attributes:
        path: Where it is. Its name ends as the remote file's does, or as the server said it should.
        url: Where it came from, without credentials.
        encoding: The text encoding that the server declared for it, if any.
        paging_clues: What its HTTP headers say about further pages, for `sign_of_more`. It is None
            for other transports.
    """

    path: Path
    url: str
    encoding: str | None
    paging_clues: tuple[Clue, ...] | None


class Download(NamedTuple):
    """The files that a URL names, and the URLs of those that its glob took in and passed over."""

    files: list[RemoteFile]
    passed_over: list[str]


def is_bookkeeping(path: str) -> bool:
    """Whether a path with forward slashes is of a file that a program keeps for itself."""
    return _BOOKKEEPING.search(path) is not None


def fetch(
    url: str,
    folder: Path,
    access: Access | None = None,
    progress: Progress | None = None,
    pass_over: Callable[[str], bool] = is_bookkeeping,
) -> Download:
    """Stream each file that `url` names to disk, in order of name. Raises `SourceError`.

    Args:
        url: One file's URL, or for SFTP and object storage a glob.
        folder: Where to put the files.
        access: The credentials, time-out and retries.
        progress: Is told how many bytes have come.
        pass_over: Says which of a glob's files to leave, by its path below the glob's fixed
            folder. Hidden files are left in any case, unless the glob has their leading dot.
    """
    with failing_as(SourceError), closing(open_transport(url, access)) as transport:
        found, passed_over = expand(transport, pass_over)
        files = _fetch_all(transport, found, folder, progress)
    return Download(files, [urls.shown(file_url) for file_url in passed_over])


def list_files(
    url: str, access: Access, pass_over: Callable[[str], bool]
) -> tuple[list[str], list[str]]:
    """List the URLs of the files that `fetch` would download, and of those that it would leave."""
    with failing_as(SourceError), closing(open_transport(url, access)) as transport:
        return expand(transport, pass_over)


def fetch_listed(file_urls: Sequence[str], folder: Path, access: Access) -> list[RemoteFile]:
    """Download some of the files that `list_files` gave for one URL. None is taken for a glob."""
    with failing_as(SourceError), closing(open_transport(file_urls[0], access)) as transport:
        return _fetch_all(transport, file_urls, folder, None)


def upload(path: Path, url: str, access: Access | None = None) -> None:
    """Put the file at `url`, where readers see the old one or the new. Raises `TargetError`."""
    if not urls.can_upload(url):
        raise DefinitionError(
            f"{urls.shown(url)} can only be read. Write to a path, or an s3://, az:// or gs:// URL."
        )
    with failing_as(TargetError), closing(open_transport(url, access)) as transport:
        transport.put(path, url)  # type: ignore[attr-defined]


def open_transport(url: str, access: Access | None) -> Transport:
    module, _, kind = _TRANSPORTS[urls.scheme_of(url)].partition(":")
    try:
        transport: type[Transport] = getattr(import_module(f"{__package__}.{module}"), kind)
    except ImportError:
        raise missing_extra(module, f"An {module}:// URL") from None
    return transport(url, access or Access())


def expand(transport: Transport, pass_over: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Find the URLs of a glob's files to read, and of those to leave. A web URL is never a glob."""
    server, pattern = urls.split(transport.url)
    if urls.is_web(transport.url) or urls.fixed_start(pattern) == pattern:
        return [transport.url], []
    paths = with_retries(lambda: sorted(transport.listing(pattern)), transport.access.retries)
    folder_length = urls.fixed_start(pattern).rfind("/") + 1
    found: list[str] = []
    passed_over: list[str] = []
    for path in paths:
        if urls.matches(path, pattern, hidden=True):
            wanted = urls.matches(path, pattern) and not pass_over(path[folder_length:])
            (found if wanted else passed_over).append(f"{server}/{path}")
    if found:
        return found, passed_over
    if passed_over:
        hint = f"It has only files that are not data, such as {urls.file_name(passed_over[0])}."
    else:
        hint = suggest(pattern, paths[:1000]) if paths else "Check the folder's name."
    raise RemoteError(f"No file matches {urls.shown(transport.url)}. {hint}")


def _fetch_all(
    transport: Transport, file_urls: Sequence[str], folder: Path, progress: Progress | None
) -> list[RemoteFile]:
    return [
        _fetch_one(transport, url, folder, partial(_report, progress, index, len(file_urls)))
        for index, url in enumerate(file_urls)
    ]


def _fetch_one(transport: Transport, url: str, folder: Path, progress: Progress) -> RemoteFile:
    folder.mkdir(parents=True, exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=folder)) / "download"
    metadata = with_retries(lambda: transport.fetch(url, path, progress), transport.access.retries)
    name = _UNSAFE_IN_NAME.sub("_", metadata.name or urls.file_name(url))
    path = path.replace(path.with_name(name[-_NAME_CHARACTERS:].strip(". ") or path.name))
    return RemoteFile(path, urls.shown(url), metadata.encoding, metadata.paging_clues)


def _report(
    progress: Progress | None, index: int, files: int, done: int, total: int | None
) -> None:
    """Report on one of several files as if each were of its size."""
    if progress is not None:
        progress(index * (total or 0) + done, total and files * total)
