"""Access: the credentials for a server, and its time-out and retries."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from clearwell.common.errors import DefinitionError
from clearwell.common.options import refuse_unknown, whole_number
from clearwell.common.redaction import conceal, conceal_named


@dataclass(frozen=True, repr=False, kw_only=True)
class Access:
    """How to reach a server: the checked `AccessOptions`, which explains each."""

    timeout: float = 60
    retries: int = 4
    auth: tuple[str, str] | None = None
    token: str | None = None
    headers: Mapping[str, str] | None = None
    ca_file: str | os.PathLike[str] | None = None
    key_file: str | os.PathLike[str] | None = None
    key_password: str | None = None
    known_hosts: str | os.PathLike[str] | None = None
    endpoint_url: str | None = None
    region: str | None = None
    anonymous: bool = False
    sas_token: str | None = None
    profile: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.timeout, int | float) or self.timeout <= 0:
            raise DefinitionError(f"timeout is a number of seconds above 0, not {self.timeout!r}.")
        whole_number("retries", self.retries, least=0)
        if self.auth is not None and not (
            isinstance(self.auth, tuple | list)
            and len(self.auth) == 2
            and all(isinstance(part, str) for part in self.auth)
        ):
            raise DefinitionError(
                "auth is a pair of texts: (user, password). For a token, use token=."
            )
        if self.token is not None and not (isinstance(self.token, str) and self.token.strip()):
            raise DefinitionError("token is empty, or is not text. Check where it comes from.")
        for secret in (self.token, self.sas_token, self.key_password, self.auth and self.auth[1]):
            conceal(secret)
        conceal_named(self.headers or {})

    def __repr__(self) -> str:
        return "Access(...)"

    @classmethod
    def of(cls, options: Access | Mapping[str, Any] | None) -> Access:
        """Build one from the dict that a user gave as `access=`."""
        if isinstance(options, Access):
            return options
        if not isinstance(options, Mapping | None):
            raise DefinitionError("access is a dict, such as {'token': ..., 'timeout': 120}.")
        refuse_unknown("access", options or (), [field.name for field in fields(cls)])
        return cls(**(options or {}))
