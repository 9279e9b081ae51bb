"""Makes an origin of a URL, whose query may both hold a secret and say which rows are read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import xxhash

from clearwell.common.redaction import names_secret

# A presigned URL has other values for these each time that it is handed out. In a URL with no
# signature they are ordinary parameters, as `st=PA` may be for a state.
_SIGNATURE = re.compile(r"(x-(amz|goog)-)?signature|sig", re.I)
_SIGNED_WITH = re.compile(r"x-(amz|goog)-.*|sig|signature|expires|s[etpv]|awsaccesskeyid", re.I)


def url_origin(url: str, details: Mapping[str, Any] | None = None) -> str:
    """Make an origin that has the URL's server and path, and only a digest of its query.

    The login is left out, and so is every parameter that is named as a secret.

    Args:
        url: The URL as the user gave it.
        details: Whatever else decides which rows are read, such as a request's parameters.
    """
    address, _, query = url.partition("#")[0].partition("?")
    address = re.sub(r"(?<=://)[^/]*@", "", address, count=1)
    parameters = parse_qsl(query, keep_blank_values=True)
    if any(_SIGNATURE.fullmatch(name) for name, _ in parameters):
        parameters = [pair for pair in parameters if not _SIGNED_WITH.fullmatch(pair[0])]
    identifying = sorted(
        msgspec.json.encode((name, value), enc_hook=str)
        for name, value in [*parameters, *(details or {}).items()]
        if value is not None and not names_secret(name)
    )
    return f"{address}#{xxhash.xxh32_hexdigest(b''.join(identifying))}" if identifying else address
