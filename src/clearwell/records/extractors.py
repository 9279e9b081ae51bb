"""The built-in extractors. Those for files and APIs are other spellings of `File` and `Api`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

from clearwell.common.options import listed, named_options, one_of
from clearwell.connectors.api.paging import PagingOptions
from clearwell.connectors.api.source import Api
from clearwell.connectors.files.file import File
from clearwell.connectors.python.extractor import Extractor


class IterableExtractor(Extractor):
    """The records of a list or any other iterable. It resumes by counting them."""

    @named_options
    def __init__(self, iterable: Iterable[Any]) -> None:
        self.iterable = iterable
        self.index = 0

    @classmethod
    def range(cls, start: int = 0, stop: int = 100, step: int = 1) -> IterableExtractor:
        """Records that hold only an `index`."""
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
    """The records under the key `yield_from`, paged by the parameter `offset_query_param`."""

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
    def __init__(self, sources: Sequence[Any]) -> None:
        super().__init__([self._from_mapping(source) for source in sources])

    def _from_mapping(self, source: Any) -> Any:
        if not isinstance(source, Mapping):
            return source
        options = dict(source)
        factories: dict[str, Any] = {"local": self.local, "http": self.remote, "s3": self.s3}
        return factories[one_of("type", options.pop("type", None), factories)](**options)

    @classmethod
    def local(cls, globs: str | Sequence[str], **options: Any) -> Self:
        """Read the files that match. The other options are `File`'s."""
        return cls([File(listed(globs), **options)])

    @classmethod
    def remote(cls, urls: str | Sequence[str], **options: Any) -> Self:
        """Read the files at these URLs."""
        return cls.local(urls, **options)

    @classmethod
    def s3(cls, bucket: str, prefix: str = "", suffix: str = "", **options: Any) -> Self:
        """Read the objects at any depth under the folder `prefix`, whose keys end in `suffix`."""
        folder = f"{bucket}/{prefix.strip('/')}".rstrip("/")
        return cls.local(f"s3://{folder}/**/*{suffix}", **options)
