"""FileFormat: how one kind of file is read, and perhaps written."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, ClassVar, Protocol

import polars as pl

from clearwell.connectors.interface.read_context import ReadContext
from clearwell.connectors.interface.source import Rows


class InputFile(Protocol):
    """Give a format the bytes of one file, which is already downloaded and unpacked.

    Use either `chunks` or `on_disk`, and only once.

    Attributes:
        name: The file's name, with its ending.
        origin: What messages and row errors call it.
        head: Its first 256 kB.
    """

    name: str
    origin: str
    head: bytes

    def chunks(self, size: int) -> Iterator[bytes]:
        """Yield all the bytes from the start, in pieces of about `size`.

        Args:
            size: About how many bytes each piece has.
        """

    def on_disk(self, scratch: Path) -> Path:
        """Return a plain local file with these bytes, which is made in `scratch` if need be.

        Args:
            scratch: A private folder, such as `ReadContext.scratch`.
        """


class FileFormat(ABC):
    """Subclass this to add a kind of file. A subclass needs only `name`, `endings` and `read`.

    `File` does the rest: globs, downloads, archives, checksums and atomic writing. It makes an
    instance for each file. The format's options are its constructor's keyword arguments, which
    users set through `File(format_options=...)`. A constructor that names one of `File`'s own
    reading options, such as `encoding`, is given that too.

    Another package registers the class in the entry-point group `clearwell.formats`, by its name.

    Attributes:
        name: What `format=` calls it, in lower case.
        endings: The endings of its files, in lower case and with their dot.
        signatures: Its files start with one of these, which tells them whatever their name.
        fixed_schema: Whether all the batches of one file have the same columns and types. Phases
            can then start before the file has been read.
        stores_types: Whether it tells text from numbers, as JSON does and CSV does not.
            `infer_types` then makes no numbers of its text.
    """

    name: ClassVar[str]
    endings: ClassVar[Sequence[str]] = ()
    signatures: ClassVar[Sequence[bytes]] = ()
    fixed_schema: ClassVar[bool] = False
    stores_types: ClassVar[bool] = False

    @abstractmethod
    def read(self, file: InputFile, context: ReadContext) -> Iterable[Rows]:
        """Yield the file's rows, a bounded number at a time.

        Lists of dicts and frames are numbered from 1. A `Batch` can give each row's line instead,
        and the records that could not be read.

        Args:
            file: The bytes to read.
            context: This reading, which has a scratch folder and takes notes for the summary in
                `report.notes`.

        Raises:
            SourceError: If the file is damaged or cut short. Never return early with some rows.
        """

    def write(self, batches: Iterator[pl.DataFrame], file: IO[bytes], name: str) -> None:
        """Write a table. A format that leaves this method out is refused as a target.

        Args:
            batches: At least one frame. All have the same schema.
            file: Where the bytes go. It may not be able to seek, and must be left open.
            name: The target's file name, for messages.
        """
        raise NotImplementedError

    @classmethod
    def can_write(cls, ending: str) -> bool:
        """Say whether the format can write a file with this ending.

        Args:
            ending: The ending of the target's name, or empty text if it is not one of `endings`.
        """
        return cls.write is not FileFormat.write
