"""Tokens, of which only a hash is ever kept."""

from __future__ import annotations

import hashlib
import secrets


def new_token() -> str:
    """128 random bits, as text."""
    return secrets.token_hex(16)


def hashed(token: str) -> str:
    """What is kept of `token`. A slow hash would add nothing, as it cannot be guessed."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def matches(token: str, token_hash: str) -> bool:
    """Whether `token` has this hash, found in constant time."""
    return secrets.compare_digest(hashed(token), token_hash)
