"""Downloads from and uploads to S3, Azure and Google storage."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from clearwell.common.storage.opening import open_store
from clearwell.common.storage.signing_in import SignIn, StorageError
from clearwell.connectors import Profile
from clearwell.connectors.remote import urls
from clearwell.connectors.remote.access import Access
from clearwell.connectors.remote.content_encoding import decode_in_place
from clearwell.connectors.remote.retrying import RemoteError, with_retries
from clearwell.connectors.remote.transport import Metadata, Progress, Transport, declared_encoding

if TYPE_CHECKING:
    from clearwell.common.storage.store import ObjectStore


def object_store(url: str, access: Access, retries: int | None = None) -> ObjectStore:
    """Sign in to the bucket that a URL is in. Raises `StorageError`.

    Args:
        url: An `s3://`, `az://`, `abfs://`, `abfss://` or `gs://` URL.
        access: The credentials or the profile. What it leaves out comes from the cloud's variables.
        retries: How often a request is sent again, if not as often as `access` says.
    """
    given = {field.name: getattr(access, field.name) for field in fields(SignIn)}
    given["profile"] = Profile(access.profile).get if access.profile else None
    return open_store(url, SignIn(**given), access.retries if retries is None else retries)


def last_bytes(url: str, access: Access, count: int) -> bytes | None:
    """Read at most `count` bytes at the end of an object, or give None if there is no object."""
    store, key = object_store(url, access), _key(url)
    if (found := store.find(key)) is None:
        return None
    count = min(count, found.size)
    return store.read_range(key, found.size - count, count) if count else b""


class Cloud(Transport):
    """A bucket or container."""

    def __init__(self, url: str, access: Access) -> None:
        super().__init__(url, access)
        self._stores: dict[int, ObjectStore] = {}

    def close(self) -> None:
        self._stores.clear()

    def listing(self, pattern: str) -> list[str]:
        start = urls.fixed_start(pattern)
        rest = pattern.removeprefix(start)
        with _as_remote_error():
            return self._store().files(start, recursive="/" in rest or "**" in rest)

    def try_opening(self, url: str) -> None:
        with _as_remote_error():
            self._store().open(_key(url))

    def fetch(self, url: str, path: Path, progress: Progress) -> Metadata:
        with _as_remote_error(), path.open("wb") as file:
            stored = self._store().open(_key(url))
            for chunk in stored.chunks:
                file.write(chunk)
                progress(file.tell(), stored.size)
        if stored.headers.get("Content-Encoding", "").lower() == "deflate":
            decode_in_place(path, "deflate", url)  # gzip shows by its signature
        return Metadata(encoding=declared_encoding(stored.headers.get("Content-Type", "")))

    def put(self, path: Path, url: str) -> None:
        """Write the object, which shows only once all of it has come."""
        # A large file goes in parts, and only the client can send one part again.
        store = with_retries(lambda: self._store(self.access.retries), self.access.retries)
        with _as_remote_error():
            store.put(_key(url), path)

    def _store(self, retries: int = 0) -> ObjectStore:
        """Sign in on first use, so that a failure of that is tried again as a request's is."""
        if retries not in self._stores:
            with _as_remote_error():
                self._stores[retries] = object_store(self.url, self.access, retries)
        return self._stores[retries]


def _key(url: str) -> str:
    key = urls.split(url)[1]
    if not key or key.endswith("/"):
        raise RemoteError(f"{url} is a folder. Name a file in it, or read several with /*.csv.")
    return key


@contextmanager
def _as_remote_error() -> Iterator[None]:
    try:
        yield
    except StorageError as error:
        raise RemoteError(
            error.problem, transient=error.transient, code=error.code, advice=error.advice
        ) from None
