"""ObjectStore: the requests that Clearwell makes of a bucket, alike in every cloud."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from importlib import import_module
from itertools import chain, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import obstore
from obstore.store import AzureStore, GCSStore, S3Store

from clearwell.common.storage import urls
from clearwell.common.storage.failures import CHANGED, MISSING, explained
from clearwell.common.storage.signing_in import ClientSettings, SignIn, StorageError
from clearwell.common.storage.unsigned import response_headers

_CLIENTS: dict[urls.Service, Any] = {
    urls.S3: S3Store,
    urls.AZURE: AzureStore,
    urls.GOOGLE: GCSStore,
}
_CHUNK_BYTES = 1 << 20
_PART_BYTES = 8 << 20
_MOST_PARTS = 10_000
_REQUESTS_AT_ONCE = 8
_SLOWEST_BYTES_PER_SECOND = 100_000
# obstore asks again five minutes before this is over, and botocore renews ten minutes ahead.
_KEYS_LAST = timedelta(minutes=6)
# obstore always limits a whole request. Silence is limited apart, so a large file is not cut off.
_LONGEST_REQUEST = timedelta(days=7)


class StoredObject(NamedTuple):
    """An object that is being read. All its chunks are of one version.

    Attributes:
        chunks: Its content.
        size: The length of that, in bytes.
        etag: What tells this version from others.
        modified: When it was written, by the service's clock.
        headers: Those that were stored with it, such as `Content-Type`.
    """

    chunks: Iterator[bytes]
    size: int
    etag: str
    modified: datetime
    headers: dict[str, str]


class ObjectStore:
    """One bucket or container. Keys start at its root, and every failure is a `StorageError`.

    Args:
        url: Any URL in the bucket.
        sign_in: What the user has said about reaching it.
        retries: How often a request is sent again after a transient failure.
    """

    def __init__(self, url: urls.StorageUrl, sign_in: SignIn, retries: int) -> None:
        self.url = url
        self._timeout, self._retries = sign_in.timeout, retries
        service = import_module(f"{__package__}.{url.service.extra}")
        self._settings: ClientSettings = service.client_settings(url, sign_in)
        self._client = self._new_client(self._timeout)

    def deltalake_options(self) -> dict[str, str]:
        """Give `storage_options` for deltalake. Temporary keys in them last ten minutes or more."""
        options = {**self._settings.options, "allow_http": str(self._is_plain_http).lower()}
        if self._settings.renew:
            keys = self._settings.renew()
            options["aws_access_key_id"] = keys["access_key_id"]
            options["aws_secret_access_key"] = keys["secret_access_key"]
            options |= {"aws_session_token": keys["token"]} if keys["token"] else {}
        return options

    def etags(self, folder: str) -> dict[str, str]:
        """List the ETag of each object at any depth in a folder."""
        with self._about(folder):
            listed = chain.from_iterable(self._client.list(folder))
            return {entry["path"]: _etag(entry) for entry in listed}

    def files(self, prefix: str, *, recursive: bool) -> list[str]:
        """List the keys that start with `prefix`, without those that only mark a folder.

        Without `recursive`, keys that have a slash after the prefix may be left out.
        """
        if new_client := self._settings.botocore_client:
            from clearwell.common.storage.s3_keys import list_files

            return list_files(new_client(self._retries), self.url, prefix, recursive=recursive)
        folder = prefix[: prefix.rfind("/") + 1]
        with self._about(folder):
            sizes = {
                entry["path"]: entry["size"]
                for entry in self._entries(folder, prefix, recursive)
                if entry["path"].startswith(prefix)
            }
        # obstore lists the marker `in/` as an empty object `in`, which it then cannot find.
        folders = {key.rpartition("/")[0] for key in sizes}
        empty = [key for key, size in sizes.items() if not size and key not in folders]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            found = dict(zip(empty, threads.map(self.size, empty), strict=True))
        return [key for key, size in sizes.items() if size or found.get(key) is not None]

    def size(self, key: str) -> int | None:
        """Give an object's length in bytes, or None if there is none."""
        with _unless(MISSING), self._about(key):
            return int(self._client.head(key)["size"])
        return None

    def open(self, key: str) -> StoredObject:
        """Start to read an object. If there is none, the error has the code `MISSING`."""
        folders = set(key.split("/")[:-1])
        has_only_empty_names = "" in folders and not folders & {".", ".."}
        if has_only_empty_names and (new_client := self._settings.botocore_client):
            from clearwell.common.storage.s3_keys import get_object

            got, content = get_object(new_client(self._retries), self.url, key)
            stored = got["ResponseMetadata"]["HTTPHeaders"].items()
            named = {name.title(): value for name, value in stored}
            return StoredObject(
                content, got["ContentLength"], got["ETag"], got["LastModified"], named
            )
        with self._about(key):
            answer = self._client.get(key)
            meta, headers = answer.meta, answer.attributes

        def chunks() -> Iterator[bytes]:
            with self._about(key):
                yield from answer.stream(_CHUNK_BYTES)

        return StoredObject(chunks(), meta["size"], _etag(meta), meta["last_modified"], headers)

    def find(self, key: str) -> StoredObject | None:
        """Start to read an object, or give None if there is none."""
        with _unless(MISSING):
            return self.open(key)
        return None

    def read_range(self, key: str, start: int, length: int) -> bytes:
        """Read a part of an object."""
        with self._about(key):
            return bytes(obstore.get_range(self._client, key, start=start, length=length))

    def put(self, key: str, content: bytes | Path) -> None:
        """Write an object, which shows only once all of it has come. A large one goes in parts."""
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        part = max(_PART_BYTES, size // _MOST_PARTS + 1)
        client = self._client
        if size > _CHUNK_BYTES:  # obstore counts the time that it takes to send as silence
            in_flight = min(size, part * _REQUESTS_AT_ONCE)
            client = self._new_client(self._timeout + in_flight / _SLOWEST_BYTES_PER_SECOND)
        with self._about(key):
            client.put(key, content, chunk_size=part, max_concurrency=_REQUESTS_AT_ONCE)

    def put_if(self, key: str, content: bytes, etag: str | None) -> str | None:
        """Write an object only if it still has this ETag, or for None if there is none yet.

        Returns the new ETag, or None if the condition did not hold.
        """
        with _unless(CHANGED, MISSING), self._about(key):
            condition: Any = {"e_tag": etag} if etag else "create"
            if etag and self.url.service is urls.GOOGLE:  # its conditions are on a generation
                current = self._client.head(key)
                if _etag(current) != etag:
                    return None
                condition["version"] = current["version"]
            return _etag(self._client.put(key, content, mode=condition))
        return None

    def delete(self, keys: Sequence[str]) -> None:
        """Remove objects. One that is already gone is no error."""

        def delete_one(key: str) -> None:
            with _unless(MISSING), self._about(key):
                self._client.delete(key)

        if keys and self.url.service is urls.S3:  # others stop a bulk request at a missing key
            with self._about(keys[0]):
                self._client.delete(keys)
        else:
            with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
                list(threads.map(delete_one, keys))

    def now(self) -> datetime:
        """Read the service's own clock."""
        headers = response_headers(self._settings.bucket_url, self._timeout, self._settings.ca_file)
        if "date" not in headers:
            raise StorageError(f"{self.url.root} does not give the time in a Date header.")
        return parsedate_to_datetime(headers["date"])

    def _entries(self, folder: str, prefix: str, recursive: bool) -> Iterable[Any]:
        if prefix != folder and self.url.service is urls.GOOGLE:
            # obstore lists only whole folders. This service lists in order, and from any key.
            listed = chain.from_iterable(self._client.list(folder, offset=prefix[:-1] or None))
            return takewhile(lambda entry: entry["path"][: len(prefix)] <= prefix, listed)
        if recursive:
            return chain.from_iterable(self._client.list(folder))
        return list(self._client.list_with_delimiter(folder)["objects"])

    @contextmanager
    def _about(self, key: str) -> Iterator[None]:
        if {"", ".", ".."}.intersection(key.split("/")[:-1]):  # it could reach another object
            raise StorageError(
                f"{self.url.root}/{key} cannot be used, as it has `//`, `/./` or `/../` in it."
            )
        with explained(self.url, key):
            yield

    @property
    def _is_plain_http(self) -> bool:
        return self._settings.bucket_url.lower().startswith("http://")

    def _new_client(self, silent_seconds: float) -> Any:
        with explained(self.url):
            return _CLIENTS[self.url.service](
                self.url.bucket,
                config=dict(self._settings.options),
                client_options=self._http_options(silent_seconds),
                retry_config={
                    "max_retries": self._retries,
                    "backoff": {"init_backoff": timedelta(seconds=0.5)},
                },
                credential_provider=self._expiring_keys if self._settings.renew else None,
            )

    def _http_options(self, silent_seconds: float) -> dict[str, Any]:
        options: dict[str, Any] = {
            "allow_http": self._is_plain_http,
            "allow_invalid_certificates": False,
            "connect_timeout": timedelta(seconds=self._timeout),
            "read_timeout": timedelta(seconds=silent_seconds),
            "timeout": _LONGEST_REQUEST,
        }
        if self.url.service is urls.GOOGLE:  # or it unpacks a gzip object, and gives no length
            options["default_headers"] = {"Accept-Encoding": "gzip"}
        if ca_file := self._settings.ca_file:
            try:
                options["root_certificate"] = Path(ca_file).expanduser().read_bytes()
            except OSError as error:
                raise StorageError(f"{ca_file} cannot be read: {error.strerror}.") from None
        return options

    def _expiring_keys(self) -> dict[str, Any]:
        assert self._settings.renew
        return {**self._settings.renew(), "expires_at": datetime.now(UTC) + _KEYS_LAST}


def _etag(entry: Any) -> str:
    """Give an ETag in quotes, which Azure leaves off in its listings."""
    return '"{}"'.format(str(entry["e_tag"]).strip('"'))


@contextmanager
def _unless(*codes: str) -> Iterator[None]:
    """Go on after the block if it raises an error with one of these codes."""
    try:
        yield
    except StorageError as error:
        if error.code not in codes:
            raise
