"""A run store in a bucket: runs work in local folders, and each commit point is copied there.

In the bucket a run is one index, which holds its manifest and names its files by their digests.
Files never change, and the index is written last and only over the version that the writer knows.
So the bucket always holds one whole state of the run, and of two machines only one can advance it.

A cluster's workers write a checkpoint's files straight into the bucket. For such a file the index
has its key in place of a digest, and the driver has an empty placeholder until it reads the file.
"""

from __future__ import annotations

import functools
import logging
import re
import secrets
import shutil
import socket
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec
import xxhash

from clearwell.common.disk import UNFINISHED, write_whole
from clearwell.runs.storage.bucket import Bucket, BucketError
from clearwell.runs.storage.lease import Lease

log = logging.getLogger(__name__)

MARKER = "bucket.url"
"""In a store's root, the URL that the store is a copy of."""

MANIFEST = "manifest.json"
_STATE = "mirror.json"
_IDENTITY = "copy.id"
_INDEX_KEY = re.compile(r"index/([\w~-]+/[\w~-]+)\.json")
_FILE_NAME = re.compile(r"([\w~+-][\w~+.-]*/)*[\w~+-][\w~+.-]*")
_TRANSFERS = 8


class _Index(msgspec.Struct):
    manifest: str
    files: dict[str, str]


class _State(msgspec.Struct):
    """What a local folder knows of the bucket."""

    etag: str | None = None
    files: dict[str, str] = {}
    stamps: dict[str, tuple[int, int]] | None = {}
    """The size and time of each file when it was last copied. None until they are fetched."""


def mirror_of(root: Path) -> Mirror | None:
    """The mirror of the store at `root`, if it has one."""
    marker = root / MARKER
    return _mirror(root, marker.read_text(encoding="utf-8")) if marker.exists() else None


def fill_placeholders(files: Sequence[Path]) -> None:
    """Download those of one table's files that a cluster's workers have left in the bucket."""
    if empty := [file for file in files if file.exists() and not file.stat().st_size]:
        run = empty[0].parents[2]
        if mirror := mirror_of(run.parents[1]):
            mirror.fill(run, empty)


@functools.cache
def _mirror(root: Path, url: str) -> Mirror:
    return Mirror(root, Bucket(url))


class Mirror:
    """Keeps the run folders under `root` and the bucket in step."""

    def __init__(self, root: Path, bucket: Bucket) -> None:
        self._root = root
        self._bucket = bucket

    def refresh(self) -> list[Path]:
        """Fetch the manifests that have changed in the bucket, and return their runs' folders."""
        known = {path.parent: _state(path.parent).etag for path in self._root.glob(f"*/*/{_STATE}")}
        there = {
            self._root / run[1]: etag
            for key, etag in self._bucket.versions("index/").items()
            if (run := _INDEX_KEY.fullmatch(key))
        }
        changed = [path for path in known | there if known.get(path) != there.get(path)]
        with ThreadPoolExecutor(_TRANSFERS) as threads:
            list(threads.map(self.update, changed))
        return changed

    def update(self, path: Path) -> bool:
        """Take the bucket's manifest if another machine wrote it. Returns whether one had."""
        with self._held(path) as state:
            content, etag = self._bucket.get(self._index_key(path)) or (b"", None)
            if etag == state.etag:
                return False
            if etag is None:
                shutil.rmtree(path)
                return True
            index = self._decoded(path, content)
            path.mkdir(exist_ok=True)
            write_whole(path / MANIFEST, index.manifest.encode())
            write_whole(path / _STATE, msgspec.json.encode(_State(etag, index.files, None)))
            return True

    def fetch(self, path: Path) -> str | None:
        """Download a run's files unless they are here. Returns the version that they are of."""
        with self._held(path) as state:
            if state.stamps is None:
                for name in _files(path).keys() - state.files.keys():
                    (path / name).unlink()
                with ThreadPoolExecutor(_TRANSFERS) as threads:
                    list(threads.map(functools.partial(self._download, path), state.files.items()))
                state.stamps = _files(path)
                write_whole(path / _STATE, msgspec.json.encode(state))
            return state.etag

    def push(self, path: Path, etag: str | None) -> str:
        """Make the bucket hold the run as it is now, in place of the version `etag`."""
        with self._held(path) as state:
            stamps, before = _files(path), state.stamps or {}
            files = {name: state.files.get(name) for name in stamps}
            changed = [
                name
                for name, digest in files.items()
                if not digest
                or (stamps[name] != before.get(name) and (stamps[name][0] or "/" not in digest))
            ]
            with ThreadPoolExecutor(_TRANSFERS) as threads:
                digests = threads.map(functools.partial(self._upload, path), changed)
                files.update(zip(changed, digests, strict=True))
            kept = {name: digest for name, digest in files.items() if digest}
            index = _Index((path / MANIFEST).read_text(encoding="utf-8"), kept)
            etag = self._bucket.swap(self._index_key(path), msgspec.json.encode(index), etag)
            if etag is None:
                raise BucketError(
                    f"Another machine has taken over this run in {self._bucket.url}. "
                    "See `clearwell runs` for how it ends."
                )
            write_whole(path / _STATE, msgspec.json.encode(_State(etag, kept, stamps)))
            spent = state.files.items() - kept.items()
            try:
                self._bucket.delete([self._file_key(path, *file) for file in spent])
            except BucketError as error:  # the run is saved, and these go when it is deleted
                log.warning("%s", error)
            return etag

    def adopt(self, path: Path, keys: Mapping[Path, str]) -> None:
        """Make objects that lie under the run's own keys its files, as of the next `push`."""
        with self._held(path) as state:
            for file, key in keys.items():
                file.write_bytes(b"")
                name = file.relative_to(path).as_posix()
                state.files[name] = key.removeprefix(f"files/{self._name(path)}/")
            write_whole(path / _STATE, msgspec.json.encode(state))

    def fill(self, path: Path, placeholders: Sequence[Path]) -> None:
        """Download the files for which a run has these placeholders."""
        with self._held(path) as state:
            names = [file.relative_to(path).as_posix() for file in placeholders]
            wanted = {name: state.files[name] for name in names if name in state.files}
            with ThreadPoolExecutor(_TRANSFERS) as threads:
                list(threads.map(functools.partial(self._download, path), wanted.items()))
            if state.stamps is not None:
                state.stamps |= {name: _stamp(path / name) for name in wanted}
            write_whole(path / _STATE, msgspec.json.encode(state))

    def keys_of(self, path: Path, files: Sequence[Path]) -> list[str | None]:
        """Give the key of each of a run's files, or None if the bucket lacks it as it is now."""
        state = _state(path)

        def key_of(file: Path) -> str | None:
            name, stamp = file.relative_to(path).as_posix(), _stamp(file)
            is_there = name in state.files and (
                not stamp[0] or stamp == (state.stamps or {}).get(name)
            )
            return self._file_key(path, name, state.files[name]) if is_there else None

        return list(map(key_of, files))

    def read_note(self, path: Path) -> bytes | None:
        """The bucket's copy of a file that belongs to no run."""
        found = self._bucket.get(f"notes/{self._name(path)}")
        return found[0] if found else None

    def write_note(self, path: Path, content: bytes) -> None:
        """Keep in the bucket a file that belongs to no run."""
        self._bucket.put(f"notes/{self._name(path)}", content)

    def lease(self, path: Path) -> Lease:
        """The right to work on a run."""
        identity = self._root / _IDENTITY
        with filelock.FileLock(identity.with_suffix(".lock")):
            if not identity.exists():
                write_whole(identity, secrets.token_hex(8).encode())
        # With the host, as machines that are made from one image may have the same file.
        holder = xxhash.xxh3_64_hexdigest(identity.read_bytes() + socket.gethostname().encode())
        return Lease(self._bucket, f"leases/{self._name(path)}", holder)

    def delete(self, path: Path) -> None:
        """Remove a run from the bucket."""
        files = self._bucket.versions(f"files/{self._name(path)}/")
        self._bucket.delete([self._index_key(path), *files])

    def delete_under(self, folder: Path) -> None:
        """Remove what a cluster's workers have put in a folder, unless a run has adopted it."""
        run = self._root.joinpath(*folder.relative_to(self._root).parts[:2])
        adopted = {self._file_key(run, *file) for file in _state(run).files.items()}
        found = self._bucket.versions(f"files/{self._name(folder)}/")
        self._bucket.delete([key for key in found if key not in adopted])

    def _upload(self, path: Path, name: str) -> str | None:
        with suppress(FileNotFoundError):  # another thread has removed it since
            content = (path / name).read_bytes()
            digest = xxhash.xxh3_64_hexdigest(content)
            self._bucket.put(self._file_key(path, name, digest), content)
            return digest
        return None

    def _download(self, path: Path, file: tuple[str, str]) -> None:
        found = self._bucket.get(self._file_key(path, *file))
        if found is None:
            raise BucketError(
                f"{self._bucket.url} lacks {file[0]} of the run {self._name(path)}. "
                "If the run is going on elsewhere, try again."
            )
        (path / file[0]).parent.mkdir(parents=True, exist_ok=True)
        write_whole(path / file[0], found[0])

    def _decoded(self, path: Path, content: bytes) -> _Index:
        with suppress(msgspec.DecodeError):
            index = msgspec.json.decode(content, type=_Index)
            if all(map(_FILE_NAME.fullmatch, index.files)):  # none leads out of the folder
                return index
        raise BucketError(f"{self._index_key(path)} in {self._bucket.url} is damaged. Delete it.")

    @contextmanager
    def _held(self, path: Path) -> Iterator[_State]:
        path.parent.mkdir(exist_ok=True)
        with filelock.FileLock(path.with_name(f"{path.name}.mirror.lock")):
            yield _state(path)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _index_key(self, path: Path) -> str:
        return f"index/{self._name(path)}.json"

    def _file_key(self, path: Path, name: str, digest: str) -> str:
        return f"files/{self._name(path)}/{digest if '/' in digest else f'{name}.{digest}'}"


def _state(path: Path) -> _State:
    try:
        return msgspec.json.decode((path / _STATE).read_bytes(), type=_State)
    except (FileNotFoundError, msgspec.DecodeError):
        return _State()


def _files(path: Path) -> dict[str, tuple[int, int]]:
    """The size and time of each file that is part of the run, apart from its manifest."""
    found = {}
    for file in (*path.glob("*.sealed"), *path.glob("tables/*/*")):
        with suppress(FileNotFoundError):
            if file.suffix != UNFINISHED and file.is_file():
                found[file.relative_to(path).as_posix()] = _stamp(file)
    return found


def _stamp(file: Path) -> tuple[int, int]:
    stat = file.stat()
    return stat.st_size, stat.st_mtime_ns
