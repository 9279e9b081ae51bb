"""Tells an outage from a mistake, in whatever a user's own source raises."""

from __future__ import annotations

import socket
import sys


def is_outage(error: BaseException) -> bool:
    """Whether a connection failed, or a web server was busy or down, so that a retry can help.

    HTTP clients have errors of their own, which are caused by the standard library's.
    """
    lost: tuple[type, ...] = (ConnectionError, TimeoutError, socket.gaierror)
    if httpx := sys.modules.get("httpx"):  # this one has no such cause
        lost += (httpx.RemoteProtocolError,)
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        if isinstance(link, lost):
            return True
        # As urllib and aiohttp have it, or else requests and httpx.
        response = getattr(link, "response", None)
        status = getattr(link, "status", None) or getattr(response, "status_code", None)
        if isinstance(status, int):
            return status == 429 or status >= 500
        link = link.__cause__ or link.__context__
    return False
