"""The HTTP client of one reading of an API: it signs in, keeps to the rate limit, and retries."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar
from urllib.parse import unquote, urlencode

import httpx

from clearwell.common.cleanup import Abandoned
from clearwell.common.secret_names import names_secret
from clearwell.connectors import ConnectorError, ReadContext, SourceError, conceal
from clearwell.connectors.api.connection import Connection
from clearwell.connectors.api.sign_in import ApiKey, OAuth2
from clearwell.connectors.api.throttle import Throttle
from clearwell.connectors.api.tokens import Token, Tokens
from clearwell.connectors.remote import http, retrying
from clearwell.connectors.remote.retrying import RemoteError

Result = TypeVar("Result")

_RENEWALS_FOR_ONE_REQUEST = 2  # another thread's new token can expire before this one's turn
_FAILURES_THAT_END_RETRIES = 16
_MAY_ASK_FOR_A_WAIT = (403, 429, 503)


class ApiClient(http.Client):
    """Sends requests from any thread. Its token and its rate limit are shared with the whole run.

    Attributes:
        threads: Where to make the requests that may be under way at once.
        concurrency: How many those are.
    """

    def __init__(self, url: str, connection: Connection, context: ReadContext) -> None:
        sign_in, access = connection.sign_in, connection.access
        headers = {"Accept": "application/json", **(access.headers or {})}
        self._key = sign_in if isinstance(sign_in, ApiKey) else None
        if self._key and self._key.header:
            headers[self._key.header] = self._key.key
        super().__init__(url, replace(access, headers=headers))
        self._auth = sign_in if isinstance(sign_in, httpx.Auth) else None
        self._tokens = _tokens_of(connection, context)
        limits = connection.rate_limit, connection.concurrency
        self._throttle: Throttle = context.cache.setdefault(
            (Throttle, self._home.netloc, *limits), Throttle(*limits)
        )
        self._signatures: set[str] = set()
        self._stopped = threading.Event()
        self.concurrency = connection.concurrency
        self.threads = ThreadPoolExecutor(self.concurrency, thread_name_prefix="clearwell")

    def stop(self) -> None:
        """End every wait, and let no further request start."""
        self._stopped.set()

    def close(self) -> None:
        self.stop()
        self.threads.shutdown(cancel_futures=True)
        super().close()

    def with_retries(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt` until it works, or has used up its retries."""
        while True:
            accepted = self._throttle.accepted
            try:
                return self._retry(attempt)
            except RemoteError as error:
                # If the server took other requests meanwhile, this one was only crowded out.
                crowded_out = error.status == 429 and self._throttle.accepted > accepted
                if not crowded_out or error.wait > retrying.LONGEST_WAIT:
                    raise

    def source_error(self, error: ConnectorError) -> SourceError:
        """Make the error that ends a reading, with no credential in it."""
        kind = type(error) if isinstance(error, SourceError) else SourceError
        return kind(
            self.scrub(error.problem),
            transient=error.transient,
            code=None if error.code == RemoteError.code else error.code,
            advice=error.advice,
        )

    def _retry(self, attempt: Callable[[], Result], *, repeatable: bool = True) -> Result:
        retries = self._access.retries
        return retrying.with_retries(attempt, retries, repeatable=repeatable, sleep=self._sleep)

    def _sleep(self, seconds: float) -> None:
        if self._stopped.wait(seconds):
            raise Abandoned

    def _send(self, request: httpx.Request) -> httpx.Response:
        if self._stopped.is_set():
            raise Abandoned
        if not self.is_home(request.url):
            request.url = self._without_credentials(request.url)
            return super()._send(request)
        if self._key and self._key.param and self._key.param not in request.url.params:
            # Appended, as a next link must otherwise stay as it was written.
            pairs = [request.url.query, urlencode({self._key.param: self._key.key}).encode()]
            request.url = request.url.copy_with(query=b"&".join(filter(None, pairs)))
        response, token = self._send_in_turn(request, None)
        for _ in range(_RENEWALS_FOR_ONE_REQUEST if self._tokens else 0):
            if response.status_code == httpx.codes.UNAUTHORIZED:
                response.close()
                response, token = self._send_in_turn(request, token)
        return response

    def _send_in_turn(
        self, request: httpx.Request, refused: Token | None
    ) -> tuple[httpx.Response, Token | None]:
        with self._throttle.turn(self._sleep):
            token = self._tokens.current(refused) if self._tokens else None
            if token:
                request.headers["Authorization"] = f"Bearer {token.value}"
            unsigned = _values_in(request) if self._auth else set()
            response = self._client.send(request, stream=True, auth=self._auth)
            if response.is_success:
                self._throttle.accepted += 1
            elif response.status_code in _MAY_ASK_FOR_A_WAIT:
                usual = retrying.FIRST_WAIT if response.status_code == 429 else 0
                self._throttle.pause(http.retry_after(response) or usual)
        if self._auth:
            # What the user's own `httpx.Auth` has added is a credential, whatever its name.
            self._signatures = _values_in(response.request) - unsigned
            for signature in self._signatures if response.is_error else ():
                conceal(signature)
        return response, token

    def _secrets(self) -> list[str]:
        return [*super()._secrets(), *self._credentials()]

    def _credentials(self) -> list[str]:
        named = [*self._home.params.multi_items(), *self._private.items()]
        return [
            *(value.rpartition(" ")[2] for name, value in named if names_secret(name) and value),
            *(self._tokens.issued if self._tokens else ()),
            *([self._key.key] if self._key else ()),
            *self._signatures,
        ]

    def _without_credentials(self, url: httpx.URL) -> httpx.URL:
        """Take out of a link to another server each parameter that repeats a credential."""
        patterns = [rf"(?<![^\W_]){re.escape(each)}(?![^\W_])" for each in self._credentials()]

        def has_credential(part: bytes) -> bool:
            texts = [unquote(part), unquote(unquote(part))]  # a value may itself be a URL
            return any(re.search(pattern, text) for pattern in patterns for text in texts)

        pairs = url.query.split(b"&")
        if any(map(has_credential, pairs)):
            kept = b"&".join(pair for pair in pairs if not has_credential(pair))
            url = url.copy_with(query=kept or None)
        if has_credential(url.raw_path):
            raise RemoteError(f"A link leads to {url.host}, and has a credential in its path.")
        return url


class ChildClient(ApiClient):
    """The client for the calls of child endpoints, of which there may be millions."""

    _failures_in_a_row = 0

    def _shown(self, url: httpx.URL) -> str:
        return url.netloc.decode()  # the path has a record's values, which may be sensitive

    def _retry(self, attempt: Callable[[], Result], *, repeatable: bool = True) -> Result:
        # While a server fails every call, the waits between retries would add up to days.
        repeatable &= self._failures_in_a_row < _FAILURES_THAT_END_RETRIES
        try:
            result = super()._retry(attempt, repeatable=repeatable)
        except RemoteError as error:
            if error.transient:
                self._failures_in_a_row += 1
            raise
        self._failures_in_a_row = 0
        return result


def _values_in(request: httpx.Request) -> set[str]:
    values = [*request.headers.values(), *(value for _, value in request.url.params.multi_items())]
    return {value.rpartition(" ")[2] for value in values} - {""}


def _tokens_of(connection: Connection, context: ReadContext) -> Tokens | None:
    sign_in = connection.sign_in
    if sign_in is None or isinstance(sign_in, ApiKey | httpx.Auth):
        return None
    if isinstance(sign_in, OAuth2):
        from clearwell.connectors.api.oauth import TokenEndpoint

        tokens = Tokens(TokenEndpoint(sign_in, connection.access, context.secrets).fetch)
    else:
        tokens = Tokens.from_function(sign_in)
    shared: Tokens = context.cache.setdefault((Tokens, id(sign_in)), tokens)
    return shared
