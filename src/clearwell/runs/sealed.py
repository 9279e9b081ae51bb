"""Pickles that only the holder of the store's key can have written, so that no other is loaded."""

from __future__ import annotations

import hmac
import os
import pickle
import secrets
from pathlib import Path
from typing import Any

import filelock

from clearwell.errors import StoreError

_DIGEST_BYTES = 32


class Seal:
    """Signs with `CLEARWELL_KEY`, or else with a key that is made on first use at `key_path`."""

    def __init__(self, key_path: Path) -> None:
        self._key_path = key_path

    def dumps(self, value: Any) -> bytes:
        """`value`, pickled and signed. Raises `StoreError` if it cannot be pickled."""
        try:
            payload = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except Exception as error:  # pickle raises whatever the object's own methods do
            raise StoreError(f"A value cannot be saved with the run: {error}") from error
        return self._signature(payload) + payload

    def loads(self, content: bytes) -> Any:
        """The value that `dumps` saved. Raises `StoreError` for anything else."""
        signature, payload = content[:_DIGEST_BYTES], memoryview(content)[_DIGEST_BYTES:]
        if not hmac.compare_digest(signature, self._signature(payload)):
            raise StoreError("A run's saved state was not written with this store's key.")
        try:
            return pickle.loads(payload)
        except Exception as error:  # such as a class that the code no longer has
            raise StoreError(f"A run's saved state cannot be restored: {error}") from error

    def _signature(self, payload: bytes | memoryview) -> bytes:
        key = os.environ.get("CLEARWELL_KEY") or self._stored_key()
        return hmac.digest(key.encode(), payload, "sha256")

    def _stored_key(self) -> str:
        with filelock.FileLock(self._key_path.with_suffix(".lock")):
            self._key_path.touch(mode=0o600)
            if not self._key_path.stat().st_size:
                self._key_path.write_text(secrets.token_hex(32), encoding="ascii")
            return self._key_path.read_text(encoding="ascii")
