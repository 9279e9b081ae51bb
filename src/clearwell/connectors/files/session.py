"""A load into a file, which is written beside its path and renamed once it is whole."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import xxhash

from clearwell.common import disk
from clearwell.common.cleanup import abandon
from clearwell.connectors import (
    ApplyOptions,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    Receipt,
    Stager,
    TargetError,
)
from clearwell.tables.prefetch import BackgroundConsumer

WriteFile = Callable[[Iterator[pl.DataFrame], Path], None]

_PARTITION_FILE = re.compile(
    r"(?:[^/=]+=[^/]*/)+[^/]+\.parquet|00000000\.parquet|"
    r"(?:.*/)?(?:_SUCCESS|_(?:common_)?metadata|\.[^/]*\.crc|\.DS_Store)"
)


class FileSession(LoadSession):
    """Readers see the old file or the new one.

    Args:
        path: The file to replace.
        request: The load.
        write_file: Writes all the batches to the path that it is given.
    """

    def __init__(self, path: Path, request: LoadRequest, write_file: WriteFile) -> None:
        self.path = path.resolve()
        self._request = request
        self._write_file = write_file
        self._replacing, self._writing = ExitStack(), ExitStack()
        self._writer: BackgroundConsumer | None = None
        self._rows = 0
        self._has_begun = False

    def write(self, batch: pl.DataFrame) -> None:
        self._rows += batch.height
        if not self._request.dry_run:
            with self._reporting_errors():
                self._writer = self._writer or self._start_writing()
                self._writer.put(batch)

    def has_rows(self) -> bool:
        return self.path.exists()

    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        with self._reporting_errors():
            self._writing.close()
        return LoadResult(inserted=self._rows)

    def commit(self, receipt: Receipt) -> None:
        if self._has_begun:
            with self._reporting_errors():
                self._replacing.close()
            self.publish()

    def publish(self) -> None:
        """Do what remains once the new file is in place."""
        disk.sweep(self.path)

    def abort(self) -> None:
        abandon(self._writing)
        abandon(self._replacing)

    def _start_writing(self) -> BackgroundConsumer:
        unfinished = self._begin()
        return self._writing.enter_context(
            BackgroundConsumer(lambda batches: self._write_file(batches, unfinished))
        )

    def _begin(self) -> Path:
        # A retry has the same mark, and so takes over what a killed attempt has left.
        mark = xxhash.xxh3_64_hexdigest(f"{self._request.pipeline}/{self._request.run_id}".encode())
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._has_begun = True
        return self._replacing.enter_context(self._unfinished(mark))

    def _unfinished(self, mark: str) -> AbstractContextManager[Path]:
        """Give the path to write, which takes the target's place when the context ends well."""
        return disk.replacing(self.path, durable=True, mark=mark)

    @contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            reason = error.strerror or error
            raise TargetError(f"{self.path} cannot be written: {reason}.") from None


@dataclass(frozen=True)
class _FolderStager(Stager):
    """Writes a task's share of each partition, in files whose names sort in the rows' order."""

    write_folder: WriteFile

    def stage(self, number: int, batches: Iterator[pl.DataFrame], outbox: Path) -> int:
        heights: list[int] = []

        def counted() -> Iterator[pl.DataFrame]:
            for batch in batches:
                heights.append(batch.height)
                yield batch

        self.write_folder(counted(), outbox)
        for path in [path for path in outbox.rglob("*") if path.is_file()]:
            path.rename(path.with_name(f"{number:08}-{path.name}"))
        return sum(heights)


class FolderSession(FileSession):
    """Replaces a partitioned folder. Readers see the old one, the new one, or briefly none."""

    def stager(self) -> Stager:
        return _FolderStager(self._write_file)

    def adopt(self, staged: Sequence[int], inbox: Path) -> None:
        self._rows = sum(staged)
        with self._reporting_errors():
            unfinished = self._begin()
            for partition in list(inbox.iterdir()):
                shutil.move(partition, unfinished)

    def has_rows(self) -> bool:
        return self.path.exists() or self._retired.exists()

    @property
    def _retired(self) -> Path:
        return self.path.with_name(f".{self.path.name}.replaced")

    def publish(self) -> None:
        shutil.rmtree(self._retired, ignore_errors=True)

    @contextmanager
    def _unfinished(self, mark: str) -> Iterator[Path]:
        check_replaceable(self.path)
        unfinished = self.path.with_name(f".{mark}.{self.path.name}{disk.UNFINISHED}")
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir()
        try:
            yield unfinished
            for path in unfinished.rglob("*.parquet"):
                if path.is_file():
                    with path.open("rb+") as file:
                        os.fsync(file.fileno())
            check_replaceable(self.path)
            if self.path.exists():
                shutil.copymode(self.path, unfinished)
                shutil.rmtree(self._retired, ignore_errors=True)
                self.path.rename(self._retired)
            unfinished.rename(self.path)
        finally:
            shutil.rmtree(unfinished, ignore_errors=True)
            if self._retired.exists() and not self.path.exists():
                self._retired.rename(self.path)


def check_replaceable(folder: Path) -> None:
    """Refuse to replace a folder that holds anything but one partitioned table."""
    if folder.is_file():
        raise TargetError(f"{folder} is a file, and partition_by writes a folder. Move it away.")
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if not path.is_dir() and not _PARTITION_FILE.fullmatch(name):
            raise TargetError(
                f"{folder} would be replaced whole, but it holds {name}, which is no part of a "
                "partitioned Parquet table. Write to a folder of its own.",
                code="foreign_folder",
            )


class UploadSession(FileSession):
    """Writes the file in the run's scratch folder, and has `upload` send it at the commit."""

    def __init__(
        self, request: LoadRequest, write_file: WriteFile, upload: Callable[[Path], None]
    ) -> None:
        super().__init__(request.scratch / f"upload-{id(self):x}", request, write_file)
        self._upload = upload

    def has_rows(self) -> bool:
        return True  # the right to write an object need not come with the right to see it

    def publish(self) -> None:
        self._upload(self.path)
