"""Downloads over HTTP and HTTPS."""

from __future__ import annotations

import re
from email.message import Message
from pathlib import Path

import httpx

from clearwell.common.advice import Advice
from clearwell.connectors.remote import http, urls
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.content_encoding import decode_in_place
from clearwell.connectors.remote.paging_signs import clues_in_headers
from clearwell.connectors.remote.retrying import RemoteError
from clearwell.connectors.remote.transport import Metadata, Progress, Transport, declared_encoding
from clearwell.connectors.remote.web_pages import OPENING_BYTES

_BYTE_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)", re.IGNORECASE)
_SUFFIX_OF_TYPE = {
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    "application/json": ".json",
    "application/x-ndjson": ".jsonl",
    "application/jsonl": ".jsonl",
    "application/vnd.apache.parquet": ".parquet",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
}


class Web(Transport):
    """A web server."""

    def __init__(self, url: str, access: Access) -> None:
        super().__init__(url, access)
        self._client = http.Client(url, access)

    def close(self) -> None:
        self._client.close()

    def try_opening(self, url: str) -> None:
        with self._client.open(http.parse(url)):
            pass

    def fetch(self, url: str, path: Path, progress: Progress) -> Metadata:
        shown_url = urls.shown(url)
        with self._client.open(http.parse(url)) as response, path.open("wb") as file:
            clues = clues_in_headers(response.status_code, response.headers.multi_items())
            if not _is_whole(response):
                raise RemoteError(
                    f"{shown_url} answered {response.status_code} {response.reason_phrase}, and "
                    "did not send the whole file. It may still be making it. If it is an API that "
                    "sends its records in pages, read it with Api.",
                    transient=True,
                )
            if link := next((clue for clue in clues if clue.kind == "link"), None):
                raise RemoteError(
                    f"{shown_url} is only the first of several pages, going by its "
                    f"{link.described}.",
                    code="more_pages",
                    advice=[Advice("To read them all with Api", {"paging": link.paging})],
                )
            total = int(response.headers.get("Content-Length", 0)) or None
            for chunk in response.iter_raw():
                file.write(chunk)
                progress(response.num_bytes_downloaded, total)
        decode_in_place(path, response.headers.get("Content-Encoding", ""), shown_url)
        with path.open("rb") as opened:
            http.refuse_web_page(shown_url, opened.read(OPENING_BYTES))
        encoding = declared_encoding(response.headers.get("Content-Type", ""))
        return Metadata(_name(url, response), encoding, clues)


def _is_whole(response: httpx.Response) -> bool:
    """Some servers answer 206 when no range was asked for, with a range that covers everything."""
    if span := _BYTE_RANGE.fullmatch(response.headers.get("Content-Range", "")):
        first, last, size = map(int, span.groups())
        return (first, last + 1) == (0, size)
    return response.status_code in (200, 203)


def _name(url: str, response: httpx.Response) -> str:
    """Find a name whose ending tells the format, for a URL such as `/export?id=7` that does not."""
    header = Message()
    for name in ("Content-Disposition", "Content-Type"):
        header[name] = response.headers.get(name, "")
    given = urls.file_name(url)
    for name in (header.get_filename(""), given, urls.file_name(str(response.url))):
        if Path(name).suffix[1:2].isalpha():
            return name
    return given + _SUFFIX_OF_TYPE.get(header.get_content_type(), "")
