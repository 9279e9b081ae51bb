"""Keeps credentials out of everything that is shown or stored."""

from __future__ import annotations

import re

_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):\S*@")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]+)")
_QUERY_VALUE = re.compile(r"=[^&]*")

# A shorter one would also match ordinary words, and give itself away by the gaps that it left.
_SHORTEST_SECRET = 8
_secrets: set[str] = set()


def conceal(secret: str | None) -> None:
    """Have `redact` hide this password or token wherever it turns up, for the process's life."""
    if secret and len(secret) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def redact(text: str) -> str:
    """Hide the password and the query's values in each URL of `text`, and each known secret."""
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", text)
    text = _PASSWORD.sub(r"\1:***@", text)
    return _QUERY.sub(lambda url: url[1] + _QUERY_VALUE.sub("=***", url[2]), text)
