"""Gets access tokens from an OAuth 2.0 token endpoint (RFC 6749).

Authlib writes the requests. They are sent by the same client as any other, for its time-out,
certificates, retries and rules on redirects.
"""

from __future__ import annotations

import math
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from clearwell.common.errors import StoreError, missing_extra
from clearwell.connectors import DefinitionError, Secret, Secrets, SourceError, conceal, redact
from clearwell.connectors.api.sign_in import OAuth2
from clearwell.connectors.api.tokens import SIGN_IN_FAILED, Token, checked_token
from clearwell.connectors.remote import http, urls
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.retrying import RemoteError, with_retries
from clearwell.tables import json

try:
    from authlib.oauth2.auth import ClientAuth
    from authlib.oauth2.rfc6749.parameters import prepare_token_request
except ImportError:
    raise missing_extra("oauth", "Signing in by OAuth2") from None

_LONGEST_MARGIN_SECONDS = 60
_METHODS = {"basic": "client_secret_basic", "body": "client_secret_post"}


@dataclass(frozen=True)
class TokenEndpoint:
    """The token endpoint of `options`, as one run uses it."""

    options: OAuth2
    access: Access
    secrets: Secrets | None

    def fetch(self, spent: Token | None) -> Token:
        """Get an access token other than `spent`. Raises `SourceError`."""
        options = self.options
        if options.refresh_token is None:
            return self._token_in(self._ask("client_credentials"))
        if self.secrets is None:
            raise DefinitionError("A refresh token needs a run, in whose store it is kept.")
        # The name has the user's own token in it, so a new one from the user starts afresh.
        name = f"OAuth2 {options.client_id} {options.refresh_token}"
        with self.secrets.locked(name) as secret:
            return self._refresh(secret, spent)

    def _refresh(self, secret: Secret, spent: Token | None) -> Token:
        """Use each refresh token once only: a server may take a second use for theft."""
        saved = self._saved(secret)
        conceal(saved["refresh_token"])
        asked_for = [self.options.token_url, self.options.scope, self.options.params]
        if saved.get("asked_for") == asked_for:
            # Runs that overlap share the access token too, as a new one may revoke the last.
            token = Token(*saved["access_token"])
            if token.is_fresh and not (spent and spent.value == token.value):
                return token
        secret.save(saved)  # a store that cannot be written must fail before the token is spent
        answer = self._ask("refresh_token", refresh_token=saved["refresh_token"])
        saved = {"refresh_token": answer.get("refresh_token") or saved["refresh_token"]}
        conceal(str(saved["refresh_token"]))
        try:
            token = self._token_in(answer)
            saved |= {"asked_for": asked_for, "access_token": token}
        finally:
            secret.save(saved)
        return token

    def _saved(self, secret: Secret) -> dict[str, Any]:
        try:
            return secret.load() or {"refresh_token": self.options.refresh_token}
        except StoreError as error:
            if error.code != "wrong_key":
                raise
            raise StoreError(
                "The newest refresh token was encrypted with another key. Set CLEARWELL_KEY as it "
                "was then, or give a new refresh_token.",
                code="wrong_key",
            ) from None

    def _ask(self, grant_type: str, **grant: str) -> dict[str, Any]:
        options = self.options
        method = _METHODS[options.client_auth] if options.client_secret else "none"
        fields: dict[str, Any] = {"scope": options.scope, **options.params, **grant}
        _, headers, body = ClientAuth(options.client_id, options.client_secret, method).prepare(
            "POST",
            options.token_url,
            {"Accept": "application/json", "Content-Type": "application/x-www-form-urlencoded"},
            prepare_token_request(grant_type, **fields),
        )
        access = Access(timeout=self.access.timeout, ca_file=self.access.ca_file, headers=headers)
        with closing(http.Client(options.token_url, access)) as client:
            send = partial(
                client.content, http.parse(options.token_url), body.encode(), http.quote_body
            )
            try:
                content, _ = with_retries(send, self.access.retries)
            except RemoteError as error:
                raise self._failure(error.problem, transient=error.transient) from None
        with suppress(ValueError):  # the parser's message could quote a token
            if isinstance(answer := json.loads(content), dict):
                return answer
        raise self._failure(f"{urls.shown(options.token_url)} gave no JSON object.")

    def _token_in(self, answer: dict[str, Any]) -> Token:
        shown_url = urls.shown(self.options.token_url)
        if "error" in answer and "access_token" not in answer:
            raise self._failure(f"{shown_url} answered {answer['error']!r}.")
        try:
            lifetime = float(answer.get("expires_in") or math.inf)
        except (TypeError, ValueError):
            lifetime = math.inf  # it is then renewed when the API refuses it
        margin = min(lifetime / 10, _LONGEST_MARGIN_SECONDS)
        value = checked_token(answer.get("access_token"), shown_url)
        return Token(value, time.time() + lifetime - margin)

    def _failure(self, problem: str, *, transient: bool = False) -> SourceError:
        hint = "Check client_id and client_secret, and whether the server wants client_auth='body'."
        if self.options.refresh_token:
            hint += " If the refresh token has expired or been revoked, give a new one."
        message = f"Signing in failed. {problem}" + ("" if transient else f" {hint}")
        return SourceError(redact(message), transient=transient, code=SIGN_IN_FAILED)
