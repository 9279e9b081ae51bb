"""Keeps credentials out of everything that is shown or stored."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from typing import Any
from urllib.parse import quote, unquote

from clearwell.common.secret_names import NAME_FRAGMENTS
from clearwell.common.secret_names import may_be_secret as may_be_secret
from clearwell.common.secret_names import names_secret as names_secret

HIDDEN = "***"

_ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,80})(?:['"]? ?[=:] ?(?=['"])|=)"""
    r"""(?=(?P<value>'[^'\n]+'|"[^"\n]+"|\{[^\n]{1,200}?\}(?=;|$|\s)|[^\s'",;&)]+))"""
)
_AUTHORIZATION = re.compile(r"(authorization: *(?:bearer|basic|token) +)[^\s'\"]+", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^\s/:@]*):(\S*)@")
_TOKEN_AS_USER = re.compile(r"(https?://)[^\s/:@?#]+@")
_QUERY = re.compile(r"(://[^\s?]*\?)([^\s'\"]+)")
_QUERY_VALUE = re.compile(r"=[^&]*")
_PLACEHOLDER = re.compile(r"[.*<\u2026]\W*|\.\.\.\S*|<\S*>\W*")
_PLAIN_VALUE = re.compile(r"[\d\W_T]*|[a-z_]*|[/~.].*")
"""A number, date, lower-case name or path: under a doubtful name, it is taken for no secret."""
_WITH_DIGEST = re.compile(r"\*\*\*[0-9a-f]{12}")
_SHELL_FOLDERS = ("PWD", "OLDPWD")

SHORTEST_SECRET = 8
"""A shorter secret is not searched for in text. It would match ordinary words, and give itself
away by the gaps that it left."""
_SHORTEST_MIXED_SECRET = 6
_SHORTEST_INSIDE_A_WORD = 12

_secrets: set[str] = set()
_declared_names: set[str] = set()


def conceal(secret: str | None) -> None:
    """Have `redact` hide this password or token wherever it turns up, for the process's life.

    Args:
        secret: The password or token. None is ignored.
    """
    if secret and len(secret) >= SHORTEST_SECRET:
        # A message may quote it as in a URL, in JSON or in Python, and a log comes line by line.
        _secrets.update((secret, quote(secret, safe="", errors="replace")))
        _secrets.update((json.dumps(secret)[1:-1], repr(secret)[1:-1]))
        lines = map(str.strip, secret.splitlines())
        _secrets.update(line for line in lines if len(line) >= _SHORTEST_INSIDE_A_WORD)


def conceal_named(settings: Mapping[Any, Any], declared: Collection[str] = ()) -> None:
    """Conceal each setting, at any depth, whose name says that it is a secret.

    Args:
        settings: Variables, headers or the environment.
        declared: The names that the pipeline declares as secrets.
    """
    _declared_names.update(declared)
    for name, value in settings.items():
        if name in _SHELL_FOLDERS and str(value).startswith("/"):
            continue
        if names_secret(name, declared):
            _conceal_value(value)
        elif isinstance(value, Mapping):
            conceal_named(value, declared)
        elif isinstance(value, list | tuple):
            for item in value:
                conceal_named({name: item}, declared)
        elif isinstance(value, str) and may_be_secret(name) and not _PLAIN_VALUE.fullmatch(value):
            _conceal_value(value)


def _conceal_value(value: Any) -> None:
    if isinstance(value, Mapping):
        conceal_named(value)
    elif isinstance(value, list | tuple):
        for item in value:
            _conceal_value(item)
    elif isinstance(value, str | int):
        text = str(value).removeprefix("Bearer ").removeprefix("Basic ")
        conceal(text)
        if len(text) >= _SHORTEST_MIXED_SECRET and not (text.isalpha() or text.isdigit()):
            _secrets.add(text)
        if login := _URL_PASSWORD.search(text):
            conceal(unquote(login[2]))


def secret_markers() -> list[str]:
    """List texts of which one, in any case, is in whatever holds a secret."""
    return ["://", *NAME_FRAGMENTS, *_secrets, *_declared_names]


def redact(text: str) -> str:
    """Hide each secret that this process has met, and whatever has the form of one.

    Args:
        text: A message that is to be shown or stored.
    """
    for secret in sorted(_secrets.copy(), key=len, reverse=True):
        if len(secret) >= _SHORTEST_INSIDE_A_WORD:
            text = text.replace(secret, HIDDEN)
        elif secret in text:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, text)
    return redact_by_form(text)


def redact_by_form(text: str) -> str:
    """Hide each URL's login and query, and the value after a name such as `password=`.

    The result depends on `text` alone, so it can go into a fingerprint.
    """
    text = _TOKEN_AS_USER.sub(rf"\1{HIDDEN}@", _URL_PASSWORD.sub(rf"\1:{HIDDEN}@", text))
    text = _QUERY.sub(lambda url: url[1] + _QUERY_VALUE.sub(f"={HIDDEN}", url[2]), text)
    text = _AUTHORIZATION.sub(rf"\1{HIDDEN}", text)
    pieces, position = [], 0
    for match in _ASSIGNMENT.finditer(text):
        if match.start() >= position and _assigns_secret(match["name"], match["value"]):
            pieces += [text[position : match.end()], HIDDEN]
            position = match.end("value")
    return "".join([*pieces, text[position:]])


def _assigns_secret(name: str, value: str) -> bool:
    if _PLACEHOLDER.fullmatch(value):  # as in the advice "pass token=..."
        return False
    if names_secret(name):
        return True
    value = value.strip("'\"")
    looks_random = len(value) >= _SHORTEST_INSIDE_A_WORD and not _PLAIN_VALUE.fullmatch(value)
    return looks_random and any(map(str.isdigit, value)) and may_be_secret(name)


def redact_values(variables: Mapping[str, Any], declared: Collection[str] = ()) -> dict[str, Any]:
    """Give `variables` as they may be shown, at every depth.

    A credential becomes `***`. A value whose name leaves a doubt, such as `stripe_key`, becomes
    `***` and a short digest, so that runs with different values can still be told apart.

    Args:
        variables: A run's variables.
        declared: The names that the pipeline declares as secrets.
    """
    return {name: _redacted(name, value, declared) for name, value in variables.items()}


def without_digests(shown: Any) -> Any:
    """Take the digests out of what `redact_values` gave, as a short value can be found from one."""
    if isinstance(shown, Mapping):
        return {name: without_digests(value) for name, value in shown.items()}
    if isinstance(shown, list):
        return list(map(without_digests, shown))
    return HIDDEN if isinstance(shown, str) and _WITH_DIGEST.fullmatch(shown) else shown


def _redacted(name: str | None, value: Any, declared: Collection[str]) -> Any:
    if name is not None and value and may_be_secret(name, declared):
        if names_secret(name, declared):
            return HIDDEN
        if str(value).startswith(HIDDEN):  # it has been through here before
            return value
        return HIDDEN + hashlib.sha256(str(value).encode(errors="replace")).hexdigest()[:12]
    if isinstance(value, Mapping):
        return redact_values(value, declared)
    if isinstance(value, list | tuple):
        return [_redacted(None, item, declared) for item in value]
    return redact(value) if isinstance(value, str) else value


def holds_secret(name: str, value: Any, declared: Collection[str] = ()) -> bool:
    """Tell whether any part of a variable is hidden when it is shown.

    Args:
        name: The variable's name.
        value: Its value, which may be a URL with a password, or a dict with one inside.
        declared: The names that the pipeline declares as secrets.
    """
    return bool(_redacted(name, value, declared) != value)


def tells_secret(error: BaseException | None) -> bool:
    """Tell whether a traceback of `error`, with the errors that led to it, shows a credential."""
    seen: list[BaseException] = []
    while error is not None and error not in seen:
        seen.append(error)
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return any(redact(text) != text for text in map(str, seen))
