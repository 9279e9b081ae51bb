"""The HTTP client that downloads, `Api` and `Ckan` share."""

from __future__ import annotations

import base64
import functools
import logging
import os
import re
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar
from typing import Any

import httpx

from clearwell.common.errors import DefinitionError
from clearwell.common.redaction import conceal, names_secret
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.retrying import LONGEST_WAIT, RemoteError
from clearwell.connectors.remote.urls import is_web, shown
from clearwell.connectors.remote.web_pages import OPENING_BYTES, is_web_page, title_of
from clearwell.tables.json import loads

_REDIRECTS = 20
_TRUST_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
_SIGNATURES = ("key", "sig", "signature", "x-amz-signature")
_TURNED_AWAY = (408, 425, 429, 503)
_MAY_HAVE_ACTED = (500, 502, 504, 520, 521, 522, 523, 524)
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_ADVICE = {
    401: "Check the credentials.",
    403: "Check the credentials, and what they allow.",
    404: "Check the URL.",
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
LARGEST_JSON = 512 << 20


def _hide_credentials(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            shown(str(value)) if isinstance(value, httpx.URL) else value for value in record.args
        )
    return True


# httpx logs each request's whole URL, and a query may hold a token.
logging.getLogger("httpx").addFilter(_hide_credentials)


class Client:
    """Sends requests. Only the server of `url` ever gets the credentials and headers."""

    def __init__(self, url: str, access: Access) -> None:
        self._home = parse(url)
        self._access = access
        conceal(self._home.password or self._home.username)
        for name, value in self._home.params.multi_items():
            conceal(value if names_secret(name) or name.lower() in _SIGNATURES else None)
        self._private = _private_headers(self._home, access)
        try:
            trusted = access.ca_file and ssl.create_default_context(cafile=access.ca_file)
        except OSError as error:
            raise DefinitionError(
                f"ca_file {os.fspath(access.ca_file or '')} cannot be read: {error.strerror}."
            ) from None
        self._trusted = trusted or _public_trust(*map(os.environ.get, _TRUST_VARIABLES))
        self._cookies = CookieJar()
        self._clients: dict[int, httpx.Client] = {}

    @property
    def _client(self) -> httpx.Client:
        """This thread's own. A shared one would look at all its connections for each request."""
        thread = threading.get_ident()
        if thread not in self._clients:
            self._clients[thread] = httpx.Client(
                timeout=self._access.timeout,
                verify=self._trusted,
                cookies=self._cookies,
                headers={"User-Agent": "clearwell", "Accept-Encoding": "gzip"},
            )
        return self._clients[thread]

    def close(self) -> None:
        """Close the connections."""
        while self._clients:
            self._clients.popitem()[1].close()

    def is_home(self, url: httpx.URL) -> bool:
        """Whether `url` is on the server that the credentials are for."""
        home = self._home
        same = (url.scheme, url.port) == (home.scheme, home.port)
        made_secure = url.scheme == "https" and url.port is None and home.port is None
        return url.host == home.host and (same or made_secure)

    def _shown(self, url: httpx.URL) -> str:
        return shown(str(url))

    @contextmanager
    def open(
        self,
        url: httpx.URL,
        body: bytes | None = None,
        explain: Callable[[httpx.Response], str | None] = lambda response: None,
    ) -> Iterator[httpx.Response]:
        """One try at a GET, or at a POST of the JSON `body`. The answer is still to be read.

        Raises `RemoteError` unless the status is 2xx. `explain` takes the reason from a refusal.
        """
        try:
            with closing(self._follow(url, body)) as response:
                if not response.is_success:
                    raise self._refusal(self._shown(url), response, explain(response))
                yield response
        except (httpx.RequestError, httpx.InvalidURL) as error:
            raise self._connection_error(self._shown(url), error) from None

    def content(
        self,
        url: httpx.URL,
        body: bytes | None = None,
        explain: Callable[[httpx.Response], str | None] = lambda response: None,
    ) -> tuple[bytes, httpx.Response]:
        """As `open`, for an answer that is to be held whole in memory."""
        chunks, size = [], 0
        with self.open(url, body, explain) as response:
            for chunk in response.iter_bytes():
                chunks.append(chunk)
                size += len(chunk)
                if size > LARGEST_JSON:
                    raise RemoteError(
                        f"An answer from {self._shown(url)} is over {LARGEST_JSON >> 20} MB, which "
                        "is the limit. Ask for smaller pages, or read it as a File."
                    )
        return b"".join(chunks), response

    def json(
        self,
        url: httpx.URL,
        body: bytes | None = None,
        explain: Callable[[httpx.Response], str | None] = lambda response: None,
        load: Callable[[str], Any] = loads,
    ) -> tuple[Any, httpx.Response]:
        """As `open`, for an answer in JSON."""
        content, response = self.content(url, body, explain)
        return self.parse_json(url, content, response, load), response

    def parse_json(
        self, url: httpx.URL, content: bytes, response: httpx.Response, load: Callable[[str], Any]
    ) -> Any:
        """Parse what `content` gave for `url`. An answer of 204 has no JSON, and gives None."""
        if response.status_code == 204:
            return None
        try:
            return load(_json_text(content, response.charset_encoding).removeprefix("\ufeff"))
        except (ValueError, LookupError, RecursionError) as error:
            shown_url = self._shown(url)
            refuse_web_page(shown_url, content[:OPENING_BYTES])
            cut = "truncated" in str(error) or "unexpected end" in str(error)
            opening = content[:80].decode(errors="replace")
            raise RemoteError(
                f"The answer from {shown_url} was cut short: its JSON ends too soon."
                if cut
                else f"The answer from {shown_url} is not JSON that can be read: {error}. It "
                f"starts {self.scrub(opening)!r}. If it is a file of another format, read it with "
                "File.",
                transient=cut,
                uncertain=True,
            ) from None

    def _follow(self, url: httpx.URL, body: bytes | None) -> httpx.Response:
        # Not left to httpx, which would take a key in any header but Authorization to other hosts.
        first = url
        for _ in range(_REDIRECTS):
            headers = httpx.Headers({} if body is None else {"Content-Type": "application/json"})
            headers.update(self._private if self.is_home(url) else {})
            request = self._client.build_request(
                "GET" if body is None else "POST",
                url.copy_with(userinfo=b"") if url.userinfo else url,
                content=body,
                headers=headers,
            )
            response = self._send(request)
            if response.next_request is None:
                return response
            response.close()
            url = response.next_request.url
            if body is not None and not (self.is_home(url) and response.status_code in (307, 308)):
                raise RemoteError(
                    f"{self._shown(first)} has moved to {self._shown(url)}. Use that address."
                )
        raise RemoteError(
            f"{self._shown(first)} redirects more than {_REDIRECTS} times. Check the URL."
        )

    def _send(self, request: httpx.Request) -> httpx.Response:
        return self._client.send(request, stream=True)

    def _refusal(self, shown_url: str, response: httpx.Response, reason: str | None) -> RemoteError:
        status, wait = response.status_code, retry_after(response)
        advice = _ADVICE.get(status, "")
        if status in (401, 403) and self._private and not self.is_home(response.url):
            advice = (
                f"That came from {self._shown(response.url)}, and credentials are never passed on "
                "to another server. If you trust it, give its address."
            )
        if wait > LONGEST_WAIT:
            advice = f"It asks for a wait of {wait:,.0f} s. Run again after that."
        answer = (
            f"{shown_url} answered {status} {httpx.codes.get_reason_phrase(status)}".strip() + "."
        )
        return RemoteError(
            self.scrub(" ".join(filter(None, (answer, reason, advice)))),
            # Some APIs say 403 for a spent quota, and tell it apart by this header.
            transient=status in (*_TURNED_AWAY, *_MAY_HAVE_ACTED) or (status == 403 and wait > 0),
            wait=wait,
            status=status,
            uncertain=status in _MAY_HAVE_ACTED,
        )

    def _connection_error(self, shown_url: str, error: Exception) -> RemoteError:
        cause = self.scrub(str(error)).rstrip(".")
        if "CERTIFICATE_VERIFY_FAILED" in cause:
            return RemoteError(
                f"The certificate of {shown_url} is not trusted: {cause}. "
                "If a private authority signed it, name that one's certificate as ca_file."
            )
        if isinstance(error, httpx.UnsupportedProtocol | httpx.InvalidURL):
            return RemoteError(f"{shown_url} leads to an address that is no HTTP URL: {cause}.")
        if isinstance(error, httpx.TimeoutException):
            message = (
                f"{shown_url} was silent for {self._access.timeout:g} s, which is the timeout."
            )
        elif isinstance(error, _NEVER_SENT):
            message = f"{shown_url} cannot be reached: {cause}."
        else:
            message = f"The answer from {shown_url} was cut short: {cause}."
        return RemoteError(message, transient=True, uncertain=not isinstance(error, _NEVER_SENT))

    def scrub(self, text: str) -> str:
        """`text` without the credentials, which a server may quote in its complaint."""
        for secret in sorted(self._secrets(), key=len, reverse=True):
            if len(secret) > 5:
                text = re.sub(rf"(?<![\w/]){re.escape(secret)}(?!\w)", "***", text)
        return text

    def _secrets(self) -> list[str]:
        secrets = [
            value.rpartition(" ")[2]
            for name, value in self._private.items()
            if name not in ("accept", "content-type", "user-agent")
        ]
        secrets += [self._home.password, (self._access.auth or ("", ""))[1]]
        return secrets + [value for _, value in self._home.params.multi_items()]


@functools.cache
def _public_trust(*environment: str | None) -> ssl.SSLContext:
    """Load the usual certificates, which is slow, once for each `environment` that httpx reads."""
    return httpx.create_ssl_context()


def _json_text(content: bytes, charset: str | None) -> str:
    """JSON is UTF-8 whatever its label says (RFC 8259). Only an old server's may be otherwise."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in content[:4]:  # as UTF-16 has
            return content.decode()
    return content.decode(charset or "utf-8")


def parse(url: str) -> httpx.URL:
    """`url`, which must be a whole HTTP or HTTPS URL."""
    try:
        parsed = httpx.URL(url)
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if not is_web(url) or not parsed.host:
        raise DefinitionError(
            f"{shown(url)} is not a URL such as https://example.org/data. "
            "In a password, write / as %2F, ? as %3F and # as %23."
        )
    return parsed


def refuse_web_page(shown_url: str, opening: bytes) -> None:
    """Raise `RemoteError` if an answer that starts so is a page for people, not data."""
    if is_web_page(opening):
        called = f" ({title!r})" if (title := title_of(opening)) else ""
        raise RemoteError(
            f"{shown_url} gave a web page{called}, not data. The site may be down, or may want a "
            "login, or this is the address of a page and not of the data itself.",
            transient=True,
            uncertain=True,
        )


def opening_of(response: httpx.Response) -> bytes:
    """The start of a refusal's body, which may be of any length."""
    content = b""
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > 8 * OPENING_BYTES:
            break
    return content


def quote_body(response: httpx.Response) -> str | None:
    """Quote a refusal's body, if it is short and is no web page."""
    text = " ".join(opening_of(response).decode(errors="replace").split())
    is_readable = 0 < len(text) <= 500 and not text.startswith("<")
    return f"It said: {text.rstrip('.')}." if is_readable else None


def _private_headers(url: httpx.URL, access: Access) -> dict[str, str]:
    headers = {}
    if access.token:
        headers["authorization"] = f"Bearer {access.token.strip()}"
    elif login := access.auth or (url.userinfo and (url.username, url.password)):
        headers["authorization"] = f"Basic {base64.b64encode(':'.join(login).encode()).decode()}"
    for name, value in (access.headers or {}).items():
        if value is None:
            raise DefinitionError(f"The header {name!r} has no value. Check where it comes from.")
        headers[name.lower()] = str(value).strip()
    for name, value in headers.items():
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise DefinitionError(f"The header {name!r} must be one line of ASCII text.")
    return headers


def retry_after(response: httpx.Response) -> float:
    """The seconds for which the server asks to be left alone, or 0."""
    value = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
        return float(value)
    try:
        moment = parsedate_to_datetime(value)
    except ValueError:
        return 0
    return max(0, (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds())
