"""The store: every run under one working folder."""

from __future__ import annotations

import logging
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import filelock

from clearwell.common import settings
from clearwell.common.disk import private_folder, write_whole
from clearwell.common.errors import DefinitionError, StoreError, suggest
from clearwell.runs.storage.bucket import BucketError
from clearwell.runs.storage.folder import RunFolder, lock_of, read_manifest, slug
from clearwell.runs.storage.ledger import Ledger, LedgerEntry
from clearwell.runs.storage.manifest import Manifest
from clearwell.runs.storage.mirror import MANIFEST, MARKER, mirror_of
from clearwell.runs.storage.sealed import Seal

log = logging.getLogger(__name__)

LEDGER_VARIABLE = "CLEARWELL_LEDGER"
"""Names a ledger of this process's own, so that a cluster's workers share no SQLite file."""

_SECONDS_BETWEEN_LISTINGS = 5
_DAMAGED = ".damaged"
_UNLISTED = ".unlisted"


def require_key() -> None:
    """Raise `DefinitionError` unless the key is set that a run store in a bucket needs."""
    if not os.environ.get("CLEARWELL_KEY"):
        raise DefinitionError(
            "A run store in a bucket needs CLEARWELL_KEY, the secret that signs its "
            "checkpoints. Set it to the same long random text on each machine."
        )


class Store:
    """Finds, lists and makes run folders, at `<home>/runs/<pipeline>/<run>`.

    With a home in a bucket, the folders are a local copy of the bucket, and can be thrown away.

    Args:
        home: The working folder.
        lasting: For a store of trials, or a temporary one, the user's own store. A refresh token
            that is rotated here must be there for the real runs.
    """

    def __init__(
        self, home: str | os.PathLike[str] | None = None, *, lasting: Store | None = None
    ) -> None:
        self._lasting = lasting
        self.home = settings.home(home)
        self.root = self.home / "runs"
        self._own_ledger = os.environ.get(LEDGER_VARIABLE)
        ledger = Path(self._own_ledger or self.root / "ledger.sqlite")
        self.ledger = Ledger(ledger, self._manifests)
        self.seal = Seal(self.root / "seal.key")
        if (url := settings.bucket_url(home)) and not (self.root / MARKER).exists():
            for folder in (self.home.parent, self.home, self.root):
                private_folder(folder)
            write_whole(self.root / MARKER, url.encode())
        self._mirror = mirror_of(self.root)
        self._listed_until = 0.0

    @property
    def lasting(self) -> Store:
        """The store that keeps the sources' secrets for the runs of this one."""
        return self._lasting or self

    def prepare(self) -> None:
        """Make the folders. They hold raw data, so they are private, and git ignores them."""
        if self._mirror:
            require_key()
        # A working folder that the user chose may be shared, or be a project: it is left as it is.
        if self.home.name == settings.DEFAULT_HOME.name:
            private_folder(self.home)
        private_folder(self.root)

    def path_of(self, pipeline: str, run_id: str) -> Path:
        """Where a run's folder is, or would be."""
        return self.root / slug(pipeline) / slug(run_id)

    @contextmanager
    def working_on(self, path: Path) -> Iterator[None]:
        """Have the run at `path` while inside, once no other process or machine has it."""
        path.parent.mkdir(exist_ok=True)
        lock = lock_of(path)
        try:
            lock.acquire(timeout=1)
        except filelock.Timeout:
            log.warning("Another process is working on this run. Waiting for it.")
            lock.acquire()
        try:
            if self._own_ledger:  # whoever started this process may not live to index the run
                note = self.root / _UNLISTED / path.relative_to(self.root)
                note.parent.mkdir(parents=True, exist_ok=True)
                note.touch()
            with self._mirror.lease(path).held() if self._mirror else nullcontext():
                yield
        finally:
            lock.release()

    @contextmanager
    def holding(self, path: Path) -> Iterator[None]:
        """Have the note at `path` while inside, once no other process or machine has it."""
        with lock_of(path), self._mirror.lease(path).held() if self._mirror else nullcontext():
            yield

    def is_held_elsewhere(self, path: Path) -> bool:
        """Whether another machine is working on the run at `path`."""
        return self._mirror is not None and self._mirror.lease(path).held_elsewhere()

    def get(self, pipeline: str, run_id: str) -> RunFolder | None:
        """A run's folder, if there is one."""
        path = self.path_of(pipeline, run_id)
        if self._mirror and self._mirror.update(path):
            self._index(path)
        return RunFolder(path) if (path / MANIFEST).exists() else None

    def read_note(self, path: Path) -> bytes | None:
        """What is kept at `path` beside a pipeline's runs, if anything."""
        if self._mirror:
            return self._mirror.read_note(path)
        return path.read_bytes() if path.exists() else None

    def write_note(self, path: Path, content: bytes, *, durable: bool = False) -> None:
        """Keep `content` at `path`, for later runs on any machine that has this store."""
        if self._mirror:
            self._mirror.write_note(path, content)
        else:
            write_whole(path, content, durable=durable)

    def index(self, pipeline: str, run_id: str) -> None:
        """Bring into the ledger a run that a process with another ledger has worked on."""
        path = self.path_of(pipeline, run_id)
        if self._mirror:
            self._mirror.update(path)
        self._index(path)

    def find(self, run_id: str | None = None, pipeline: str | None = None) -> RunFolder:
        """The latest run with this id, or of all. Raises `StoreError` with what there is."""
        for entry in self.entries(limit=1, run_id=run_id, pipeline=pipeline):
            path = self.path_of(entry.pipeline, entry.run_id)
            # A folder without a manifest raises an error that says how to go on.
            folder = self.get(entry.pipeline, entry.run_id) or RunFolder(path)
            if entry.status == "interrupted":
                folder.manifest.status = "interrupted"
            return folder
        of = f" of {pipeline!r}" if pipeline else ""
        if run_id is None:
            raise StoreError(f"There are no runs{of} in {self.home}.")
        known = [entry.run_id for entry in self.entries(limit=200, pipeline=pipeline)]
        raise StoreError(f"There is no run {run_id!r}{of} in {self.home}. {suggest(run_id, known)}")

    def entries(self, limit: int = -1, offset: int = 0, **equal: Any) -> list[LedgerEntry]:
        """The runs whose fields have these values, newest first. A dead run is `interrupted`."""
        if not self.root.exists():
            return []
        if self._mirror and time.monotonic() >= self._listed_until:
            for path in self._mirror.refresh():
                self._index(path)
            self._listed_until = time.monotonic() + _SECONDS_BETWEEN_LISTINGS
        if not self._own_ledger:
            self._index_unlisted()
        for entry in self.ledger.entries(status="running"):
            self._settle(entry)
        while True:
            entries = self.ledger.entries(limit, offset, **equal)
            gone = [
                each for each in entries if not self.path_of(each.pipeline, each.run_id).exists()
            ]
            if not gone:
                return entries
            for entry in gone:
                self.ledger.remove(entry.pipeline, entry.run_id)

    def require_readable(self, pipeline: str) -> None:
        """Raise `StoreError` if the pipeline has a run that is left out of `entries` as damaged."""
        for note in (self.root / slug(pipeline)).glob(f"*{_DAMAGED}"):
            if note.with_suffix("").exists():
                read_manifest(note.with_suffix(""))
            note.unlink(missing_ok=True)

    def delete(self, folder: RunFolder) -> None:
        """Remove a run."""
        if self._mirror:
            self._mirror.delete(folder.path)
        # First, as an entry whose folder has no manifest is taken for damage.
        self.ledger.remove(folder.manifest.pipeline, folder.manifest.run_id)
        (folder.path / MANIFEST).unlink(missing_ok=True)
        shutil.rmtree(folder.path, ignore_errors=True)

    def _index(self, path: Path) -> None:
        if (path / MANIFEST).exists():
            self.ledger.put(read_manifest(path))

    def _index_unlisted(self) -> None:
        """Bring in the runs that processes with other ledgers have left word of."""
        for note in (self.root / _UNLISTED).glob("*/*"):
            path = self.root / note.parent.name / note.name
            with suppress(StoreError):
                try:
                    with lock_of(path).acquire(blocking=False):
                        self._index(path)
                        note.unlink(missing_ok=True)
                except filelock.Timeout:
                    self._index(path)

    def _settle(self, entry: LedgerEntry) -> None:
        """Correct the entry of a run whose process has died."""
        path = self.path_of(entry.pipeline, entry.run_id)
        try:
            with lock_of(path).acquire(blocking=False):
                manifest = read_manifest(path)
                if manifest.status == "running" and not self.is_held_elsewhere(path):
                    manifest.status = "interrupted"
                self.ledger.put(manifest)
        except filelock.Timeout:
            return
        except BucketError:
            raise
        except StoreError:
            self._note_damage(path)
            self.ledger.remove(entry.pipeline, entry.run_id)

    def _manifests(self) -> Iterator[Manifest]:
        for path in self.root.glob("*/*/"):
            try:
                yield read_manifest(path)
            except StoreError as error:
                if self._note_damage(path):
                    log.warning("%s", error)

    @staticmethod
    def _note_damage(path: Path) -> bool:
        """Leave word of a run that the ledger cannot list, if it got as far as making a table."""
        if begun := (path / "tables").exists():
            path.with_name(path.name + _DAMAGED).touch()
        return begun
