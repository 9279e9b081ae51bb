"""The run store, as a driver and its workers use it to pass files. It is a folder or a bucket."""

from __future__ import annotations

import functools
import secrets
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from clearwell.common import disk
from clearwell.common.errors import DefinitionError, StoreError
from clearwell.runs.storage.bucket import Bucket, BucketError
from clearwell.runs.storage.mirror import MARKER, Mirror
from clearwell.runs.storage.store import Store

_bucket = functools.cache(Bucket)


@dataclass(frozen=True)
class SharedStorage(ABC):
    """Holds files that appear whole or not at all, each under a key. It can be sent to a worker.

    Attributes:
        root: The store's root on the driver.
        folder: The folder under it that takes new files.
    """

    root: Path
    folder: Path

    @abstractmethod
    def key(self, name: str) -> str:
        """Give the key for a file of this name in `folder`."""

    @abstractmethod
    def get(self, key: str) -> bytes | None:
        """Read a file, or give None if it is not there."""

    @abstractmethod
    def put(self, key: str, content: bytes) -> None:
        """Write a file."""

    @abstractmethod
    def open(self) -> set[str]:
        """Create `folder` if it is not there, and list the keys in it."""

    @abstractmethod
    def clear(self) -> None:
        """Remove `folder`, apart from the files that a run has adopted."""

    @abstractmethod
    def share(self, run: Path, files: Sequence[Path]) -> list[str]:
        """Give the keys by which workers can read these files of a run."""

    @abstractmethod
    def adopt(self, run: Path, keys: Mapping[Path, str]) -> None:
        """Make each key's file that of a run, under the given path, without copying it."""

    @property
    @abstractmethod
    def advice(self) -> str:
        """What to tell the user about a worker that cannot use it."""

    def add(self, content: bytes) -> str:
        """Write a file under a new key, so that a task which runs twice spoils nothing."""
        self.put(key := self.key(secrets.token_hex(12)), content)
        return key

    def read(self, key: str) -> bytes:
        """Read a file that must be there."""
        if (content := self.get(key)) is None:
            raise StoreError(f"The run store lacks the file {key}. Resume the run.")
        return content

    def require(self, token: str) -> None:
        """Raise `DefinitionError` unless this process can read and write the driver's `token`."""
        cause = ""
        try:
            if self.get(token) is not None:
                return self.put(token, b"")
        except (OSError, DefinitionError) as error:
            cause = f" ({error})"
        raise DefinitionError(f"A worker {self.advice}{cause}")


def shared_storage_in(store: Store, folder: Path) -> SharedStorage:
    """Give the shared storage whose new files go into `folder`, which is under the store's root."""
    if (marker := store.root / MARKER).exists():
        return _SharedBucket(store.root, folder, marker.read_text(encoding="utf-8"))
    return _SharedFolder(store.root, folder)


class _SharedFolder(SharedStorage):
    def key(self, name: str) -> str:
        return str(self.folder / name)

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return Path(key).read_bytes()
        return None

    def put(self, key: str, content: bytes) -> None:
        # No folder is made, so a task that outlives its run leaves nothing behind.
        disk.write_whole(Path(key), content)

    def open(self) -> set[str]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return set(map(str, self.folder.iterdir()))

    def clear(self) -> None:
        with suppress(OSError):
            shutil.rmtree(self.folder.rename(self.folder.with_name(secrets.token_hex(8))))
            self.folder.parent.rmdir()

    def share(self, run: Path, files: Sequence[Path]) -> list[str]:
        return list(map(str, files))

    def adopt(self, run: Path, keys: Mapping[Path, str]) -> None:
        for file, key in keys.items():
            Path(key).replace(file)

    @property
    def advice(self) -> str:
        return (
            f"does not share the folder {self.root.parent}. Keep the runs where every machine has "
            "them under the same path and user, or in a bucket: pass --working-dir, or set "
            "CLEARWELL_HOME."
        )


@dataclass(frozen=True)
class _SharedBucket(SharedStorage):
    url: str

    @property
    def _mirror(self) -> Mirror:
        return Mirror(self.root, _bucket(self.url))

    def key(self, name: str) -> str:
        # Among the run's files, so that it goes when the run is deleted.
        return f"files/{self.folder.relative_to(self.root).as_posix()}/{name}"

    def get(self, key: str) -> bytes | None:
        found = _bucket(self.url).get(key)
        return found[0] if found else None

    def put(self, key: str, content: bytes) -> None:
        _bucket(self.url).put(key, content)

    def open(self) -> set[str]:
        return set(_bucket(self.url).versions(self.key("")))

    def clear(self) -> None:
        with suppress(BucketError):
            self._mirror.delete_under(self.folder)

    def share(self, run: Path, files: Sequence[Path]) -> list[str]:
        keys = self._mirror.keys_of(run, files)
        return [key or self.add(file.read_bytes()) for file, key in zip(files, keys, strict=True)]

    def adopt(self, run: Path, keys: Mapping[Path, str]) -> None:
        self._mirror.adopt(run, keys)

    @property
    def advice(self) -> str:
        return f"cannot use {self.url}. Give the workers credentials of their own for it."
