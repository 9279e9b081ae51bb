"""Calls to a CKAN portal's action API."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx
import msgspec

from clearwell.connectors.remote import http
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.retrying import RemoteError, with_retries
from clearwell.connectors.remote.urls import shown
from clearwell.tables import json

_LONGEST_REASON = 400


class Portal:
    """One portal, by its root `url`, as one user. Its methods raise `RemoteError`."""

    def __init__(self, url: str, api_key: str | None, access: Access) -> None:
        headers = {**({"Authorization": api_key} if api_key else {}), **(access.headers or {})}
        self.access = access
        self._client = http.Client(url, replace(access, headers=headers))
        self._root = url
        self.address = shown(self._root)

    def close(self) -> None:
        """Close the connections."""
        self._client.close()

    def call(self, action: str, /, **data: Any) -> Any:
        """Do an action that does no harm if it is done twice, and give its result."""
        return with_retries(lambda: self.once(action, **data), self.access.retries)

    def once(self, action: str, /, **data: Any) -> Any:
        """Try an action once, and give its result."""
        url = http.parse(f"{self._root}/api/3/action/{action}")
        errors = []

        def explain(response: httpx.Response) -> str | None:
            errors.append(error := _error_in(response))
            return None if error is None else f"CKAN said: {_reason(error)}."

        try:
            answer, _ = self._client.json(url, msgspec.json.encode(data), explain)
        except RemoteError as error:
            error.server_error = errors[0] if errors else None
            raise
        if not (isinstance(answer, dict) and answer.get("success") is True):
            raise RemoteError(f"{url.host} did not answer {action} as CKAN does. Check its URL.")
        return answer.get("result")


def complaint_about(subject: str, error: RemoteError) -> str:
    """Give CKAN's own words on one part of a call, such as "key" or "query", if it had any."""
    said = error.server_error
    return " ".join(_words(said.get(subject, "")).split()) if isinstance(said, dict) else ""


def _error_in(response: httpx.Response) -> Any:
    """Most refusals are an object, a 400 is a bare string, and a 500 may be a web page."""
    with suppress(msgspec.DecodeError):
        answer = msgspec.json.decode(http.opening_of(response))
        return answer.get("error") if isinstance(answer, dict) else answer
    return None


def _reason(error: Any) -> str:
    if isinstance(error, dict):
        # The row that it blames for an insert is always the last.
        left_out = ("__type", "records_row", "_records_row")
        error = [reason for subject, reason in error.items() if subject not in left_out]
    return " ".join(_words(error).split())[:_LONGEST_REASON].rstrip(".")


def _words(reason: Any) -> str:
    if isinstance(reason, list):
        return " ".join(map(_words, reason))
    return reason if isinstance(reason, str) else json.dumps(reason)
