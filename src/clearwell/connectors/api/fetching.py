"""Fetches the pages that are sure to be wanted next, while the last is still being parsed."""

from __future__ import annotations

from collections.abc import Iterable
from concurrent.futures import Future
from itertools import islice
from typing import NamedTuple

import httpx

from clearwell.connectors.api.client import ApiClient
from clearwell.connectors.remote import http
from clearwell.tables.prefetch import result_of


class Request(NamedTuple):
    """A GET of `url`, or with a `body`, a POST."""

    url: httpx.URL
    body: bytes | None


class Fetcher:
    """Gets the answers for one `PageReader`.

    Args:
        client: Sends the requests.
        reads_ahead: False for a reader that runs in one of the client's own threads.
    """

    def __init__(self, client: ApiClient, *, reads_ahead: bool) -> None:
        self._client = client
        self._most_ahead = client.concurrency if reads_ahead else 0
        self._started: dict[Request, Future[tuple[bytes, httpx.Response]]] = {}

    def expect(self, requests: Iterable[Request]) -> None:
        """Start the first few of these, and give up any others that were expected before."""
        expected = list(islice(requests, self._most_ahead))
        for request in self._started.keys() - expected:
            self._started.pop(request).cancel()
        for request in expected:
            if request not in self._started:
                self._started[request] = self._client.threads.submit(self._send, request)

    def get(self, request: Request) -> tuple[bytes, httpx.Response]:
        """Make one try at `request`, or wait for the one that is under way."""
        started = self._started.pop(request, None)
        return result_of(started) if started else self._send(request)

    def _send(self, request: Request) -> tuple[bytes, httpx.Response]:
        return self._client.content(request.url, request.body, http.quote_body)
