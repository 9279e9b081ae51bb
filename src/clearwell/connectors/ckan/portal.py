"""Calls to a CKAN portal's action API."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx
import msgspec

from clearwell.connectors.remote import http
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.retrying import RemoteError, persist
from clearwell.connectors.remote.urls import shown
from clearwell.tables import json

_LONGEST_REASON = 400


class Portal:
    """One portal, as one user. Its methods raise `RemoteError`."""

    def __init__(self, url: str, api_key: str | None, access: Access) -> None:
        headers = {**({"Authorization": api_key} if api_key else {}), **(access.headers or {})}
        self.access = access
        self._client = http.Client(url, replace(access, headers=headers))
        self._root = re.sub(r"/+(api(/3)?(/action)?/*)?$", "", url)
        self.address = shown(self._root)

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def call(self, action: str, /, **data: Any) -> Any:
        """The result of an action that does no harm if it is done twice."""
        return persist(lambda: self.once(action, **data), self.access.retries)

    def once(self, action: str, /, **data: Any) -> Any:
        """The result of one try at an action."""
        url = http.parse(f"{self._root}/api/3/action/{action}")
        answer, _ = self._client.json(url, msgspec.json.encode(data), _complaint)
        if not (isinstance(answer, dict) and answer.get("success") is True):
            raise RemoteError(f"{url.host} did not answer {action} as CKAN does. Check its URL.")
        return answer.get("result")


def _complaint(response: httpx.Response) -> str | None:
    """Most refusals are an object, a 400 is a bare string, and a 500 may be a web page."""
    with suppress(msgspec.DecodeError):
        answer = msgspec.json.decode(http.opening_of(response))
        error = answer.get("error") if isinstance(answer, dict) else answer
        if isinstance(error, dict):
            # The row that it blames for an insert is always the last.
            reasons = [
                each for name, each in error.items() if name not in ("__type", "records_row")
            ]
            error = " ".join(map(_words, reasons))
        return f"CKAN said: {' '.join(str(error).split())[:_LONGEST_REASON].rstrip('.')}."
    return None


def _words(reason: Any) -> str:
    if isinstance(reason, list):
        return " ".join(map(_words, reason))
    return reason if isinstance(reason, str) else json.dumps(reason)
