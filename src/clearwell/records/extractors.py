"""The built-in extractors. Those for files and APIs are other spellings of `File` and `Api`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self, Unpack

from clearwell.common.options import listed, named_options, one_of
from clearwell.connectors.api.paging import PagingOptions
from clearwell.connectors.api.source import Api
from clearwell.connectors.files.file import File, PathLike
from clearwell.connectors.files.keywords import FileKeywords
from clearwell.connectors.python.extractor import Extractor


class IterableExtractor(Extractor):
    """Read the records of a list or any other iterable. A resumed run skips those it has had.

    Args:
        iterable: The records, as dicts.
    """

    @named_options
    def __init__(self, iterable: Iterable[object]) -> None:
        self.iterable = iterable
        self.index = 0

    @classmethod
    def range(cls, start: int = 0, stop: int = 100, step: int = 1) -> IterableExtractor:
        """Make records that hold only a number called `index`, as for a test.

        Args:
            start: The first number.
            stop: The number to stop before.
            step: The difference from one number to the next.
        """
        return _RangeExtractor(range(start, stop, step))

    def extract_records(self) -> Iterator[Any]:
        for record in islice(self.iterable, self.index, None):
            self.index += 1
            yield record

    def make_checkpoint(self) -> int:
        return self.index

    async def resume_from_checkpoint(self, checkpoint: int) -> None:
        self.index = checkpoint


class _RangeExtractor(IterableExtractor):
    def extract_records(self) -> Iterator[Any]:
        return ({"index": index} for index in super().extract_records())


class SimpleApiExtractor(Api):
    """Read the records of a JSON API that pages by an offset. `Api` has more options.

    Args:
        url: The first page's URL.
        yield_from: The key under which each answer has its records.
        offset_query_param: The query parameter that takes the number of records read so far.
        headers: Headers to send with each request.
    """

    @named_options
    def __init__(
        self,
        url: str,
        yield_from: str | None = None,
        offset_query_param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        paging: PagingOptions | None = None
        if offset_query_param:
            paging = {"style": "offset", "param": offset_query_param}
        records = yield_from and json.dumps(yield_from)  # quoted, a key is a JMESPath query
        super().__init__(url, records=records, paging=paging, headers=headers)


class FileExtractor(File):
    """Read several files as one table, as `File` does with a list.

    Args:
        sources: Paths, `File`s, or mappings. A mapping has a `type` of "local", "http" or "s3",
            and the arguments of `local`, `remote` or `s3`.
    """

    @named_options
    def __init__(self, sources: Sequence[PathLike | File | Mapping[str, Any]]) -> None:
        super().__init__([self._from_mapping(source) for source in sources])

    def _from_mapping(self, source: Any) -> Any:
        if not isinstance(source, Mapping):
            return source
        options = dict(source)
        factories: dict[str, Any] = {"local": self.local, "http": self.remote, "s3": self.s3}
        return factories[one_of("type", options.pop("type", None), factories)](**options)

    @classmethod
    def local(cls, globs: str | Sequence[str], **options: Unpack[FileKeywords]) -> Self:
        """Read the files that match.

        Args:
            globs: A path or a glob, or a list of them.
            **options: Any options of `File`.
        """
        return cls([File(listed(globs), **options)])

    @classmethod
    def remote(cls, urls: str | Sequence[str], **options: Unpack[FileKeywords]) -> Self:
        """Read the files at these URLs.

        Args:
            urls: A URL, or a list of them.
            **options: Any options of `File`.
        """
        return cls.local(urls, **options)

    @classmethod
    def s3(
        cls, bucket: str, prefix: str = "", suffix: str = "", **options: Unpack[FileKeywords]
    ) -> Self:
        """Read the objects at any depth under one folder of an S3 bucket.

        Args:
            bucket: The bucket's name.
            prefix: The folder. By default, the whole bucket is read.
            suffix: What the keys must end in, such as ".csv".
            **options: Any options of `File`.
        """
        folder = f"{bucket}/{prefix.strip('/')}".rstrip("/")
        return cls.local(f"s3://{folder}/**/*{suffix}", **options)
