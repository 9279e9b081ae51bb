"""The few requests to object storage that a run store needs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clearwell.common.errors import StoreError
from clearwell.common.storage.opening import open_store
from clearwell.common.storage.signing_in import SignIn, StorageError


class BucketError(StoreError, OSError):
    """The bucket cannot be used, which a run treats as it does a failing disk."""


class Bucket:
    """The objects under a URL in S3, Azure or Google storage.

    Credentials come from that cloud's own variables and files.
    """

    def __init__(self, url: str) -> None:
        self.url = url
        with self._explained():
            self._store = open_store(url, SignIn(), retries=2)
        self._prefix = f"{self._store.url.key.strip('/')}/".lstrip("/")

    def versions(self, folder: str) -> dict[str, str]:
        """List the ETag of each object in a folder, at any depth."""
        with self._explained():
            etags = self._store.etags(self._prefix + folder)
        return {key.removeprefix(self._prefix): etag for key, etag in etags.items()}

    def try_writing(self) -> bool:
        """Check that objects may be written, leaving none. Tell whether that could be tried."""
        from clearwell.common.storage.probing import try_writing

        with self._explained():
            return try_writing(self._store, self._prefix)

    def get(self, key: str) -> tuple[bytes, str] | None:
        """Read an object's content and ETag, if it is there."""
        with self._explained():
            stored = self._store.find(self._prefix + key)
            return (b"".join(stored.chunks), stored.etag) if stored else None

    def get_with_age(self, key: str) -> tuple[bytes, str, float] | None:
        """As `get`, with the seconds since it was written, by the service's own clock."""
        with self._explained():
            if (stored := self._store.find(self._prefix + key)) is None:
                return None
            content = b"".join(stored.chunks)
            return content, stored.etag, (self._store.now() - stored.modified).total_seconds()

    def put(self, key: str, content: bytes) -> None:
        """Write an object."""
        with self._explained():
            self._store.put(self._prefix + key, content)

    def swap(self, key: str, content: bytes, etag: str | None) -> str | None:
        """Write an object only if its ETag is still `etag`, and return the new one if so."""
        with self._explained():
            if written := self._store.put_if(self._prefix + key, content, etag):
                return written
        found = self.get(key)  # our own write may have landed, and been retried
        return found[1] if found and found[0] == content else None

    def delete(self, keys: Sequence[str]) -> None:
        """Remove these objects. Raises `BucketError` if the service keeps any of them."""
        with self._explained("did not delete its old files"):
            self._store.delete([self._prefix + key for key in keys])

    @contextmanager
    def _explained(self, failure: str = "cannot be used") -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            raise BucketError(f"The run store {self.url} {failure}. {error.problem}") from None
