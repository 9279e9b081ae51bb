"""Signs the pickles that a run keeps, so that no other is loaded, and encrypts its secrets."""

from __future__ import annotations

import base64
import hmac
import io
import json
import os
import pickle
import re
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, BinaryIO

import filelock

from clearwell.common.errors import StoreError
from clearwell.common.redaction import conceal_named, holds_secret, secret_markers

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

DIGEST_BYTES = 32

_FERNET_START = b"gAAAA"
"""How an encrypted payload begins. A pickle begins with the byte 0x80."""
_ENCRYPTED = "$encrypted"
_HARMLESS_URL = re.compile(rb":///(?=[ ->@-~]{0,4096}+\x94)")
"""A URL with no host, and so no login, that has no query up to the byte that ends pickled text."""


class Seal:
    """Signs and encrypts with `CLEARWELL_KEY`, or else with a key that it keeps at `key_path`."""

    def __init__(self, key_path: Path) -> None:
        self._key_path = key_path

    def dumps(self, value: Any) -> bytes:
        """Pickle and sign `value`, and encrypt it if it may hold a secret.

        Raises `StoreError` if it cannot be pickled.
        """
        self.dump(value, file := io.BytesIO())
        content = file.getvalue()
        payload = content[DIGEST_BYTES:]
        lowered = _HARMLESS_URL.sub(b"", payload.lower())
        if not any(text.encode(errors="replace").lower() in lowered for text in secret_markers()):
            return content
        payload = self._cipher().encrypt(payload)
        return hmac.digest(self._key(), payload, "sha256") + payload

    def dump(self, value: Any, file: BinaryIO) -> None:
        """Pickle and sign data into an empty file, with no copy in memory and no encryption."""
        signature = hmac.new(self._key(), digestmod="sha256")

        def write(piece: bytes | pickle.PickleBuffer) -> None:
            content = piece.raw() if isinstance(piece, pickle.PickleBuffer) else piece
            signature.update(content)
            file.write(content)

        file.write(bytes(DIGEST_BYTES))
        try:
            pickle.dump(value, SimpleNamespace(write=write), pickle.HIGHEST_PROTOCOL)
        except OSError:
            raise
        except Exception as error:  # pickle raises whatever the object's own methods do
            raise StoreError(f"A value cannot be saved with the run: {error}") from error
        file.seek(0)
        file.write(signature.digest())

    def loads(self, content: bytes) -> Any:
        """Restore what `dumps` or `dump` saved. Raises `StoreError` for anything else."""
        signature, payload = content[:DIGEST_BYTES], memoryview(content)[DIGEST_BYTES:]
        if not hmac.compare_digest(signature, hmac.digest(self._key(), payload, "sha256")):
            raise StoreError("A run's saved state was not written with this store's key.")
        if content.startswith(_FERNET_START, DIGEST_BYTES):
            payload = memoryview(self._decrypt(bytes(payload)))
        try:
            return pickle.loads(payload)
        except Exception as error:  # such as a class that the code no longer has
            raise StoreError(f"A run's saved state cannot be restored: {error}") from error

    def encrypt_variables(
        self, variables: Mapping[str, Any], declared: Collection[str] = ()
    ) -> dict[str, Any]:
        """Encrypt each variable that holds a secret, so that all can be stored as JSON.

        Args:
            variables: Values that JSON can hold. Those with no secret stay as they are.
            declared: The names that the pipeline declares as secrets.
        """
        stored = dict(variables)
        for name, value in variables.items():
            if holds_secret(name, value, declared) or _is_encrypted(value):
                stored[name] = {_ENCRYPTED: self.encrypt(value).decode()}
        return stored

    def decrypt_variables(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Undo `encrypt_variables`, and conceal the secrets in this process.

        Variables that were stored in the clear pass through. Raises `StoreError` if the key has
        changed.
        """
        variables = {
            name: self.decrypt(str(value[_ENCRYPTED]).encode()) if _is_encrypted(value) else value
            for name, value in stored.items()
        }
        conceal_named(variables)
        return variables

    def encrypt(self, value: Any) -> bytes:
        """Encrypt a value that JSON can hold."""
        return self._cipher().encrypt(json.dumps(value).encode())

    def decrypt(self, content: bytes) -> Any:
        """Undo `encrypt`. Raises `StoreError` if the key has changed."""
        return json.loads(self._decrypt(content))

    def _decrypt(self, token: bytes) -> bytes:
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher().decrypt(token)
        except InvalidToken:
            raise StoreError(
                "A run's secrets were encrypted with another key. Set CLEARWELL_KEY as it was "
                "then, or start a new run.",
                code="wrong_key",
            ) from None

    def _cipher(self) -> Fernet:
        from cryptography.fernet import Fernet

        return Fernet(base64.urlsafe_b64encode(hmac.digest(self._key(), b"encryption", "sha256")))

    def _key(self) -> bytes:
        return (os.environ.get("CLEARWELL_KEY") or self._stored_key()).encode()

    def _stored_key(self) -> str:
        with filelock.FileLock(self._key_path.with_suffix(".lock")):
            self._key_path.touch(mode=0o600)
            if not self._key_path.stat().st_size:
                self._key_path.write_text(secrets.token_hex(32), encoding="ascii")
            return self._key_path.read_text(encoding="ascii")


def _is_encrypted(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == [_ENCRYPTED]
