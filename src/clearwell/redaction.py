"""Keeps credentials out of everything that is shown or stored."""

from __future__ import annotations

import re

_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):\S*@")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]+)")
_QUERY_VALUE = re.compile(r"=[^&]*")


def redact(text: str) -> str:
    """Hide the password and the query's values in each URL of `text`."""
    text = _PASSWORD.sub(r"\1:***@", text)
    return _QUERY.sub(lambda url: url[1] + _QUERY_VALUE.sub("=***", url[2]), text)
