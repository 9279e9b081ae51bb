"""File: a table in one or more files, as a source or a target."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import polars as pl

from clearwell.common.options import ColumnNames, column_names, named_options
from clearwell.connectors import (
    Batch,
    Cursor,
    DefinitionError,
    Finding,
    IncrementalOptions,
    Lineage,
    LoadRequest,
    LoadSession,
    Lookback,
    ReadContext,
    ReadReport,
    Source,
    SourceError,
    Target,
    fill_variables,
    remote,
    url_origin,
)
from clearwell.connectors.files import arguments, changes, finding, formats, groups, writers
from clearwell.connectors.files.found import Found, Listing
from clearwell.connectors.files.reading import Reader
from clearwell.connectors.files.session import (
    FileSession,
    FolderSession,
    UploadSession,
    check_replaceable,
)
from clearwell.connectors.remote import urls
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.tables.names import table_name

PathLike = str | os.PathLike[str]


class File(Source, Target):
    """Read or write a table in a file, which may be packed in gzip, zstd or zip.

    It reads CSV, Excel, JSON, JSON Lines, Parquet, XML, HTML tables, GeoJSON and fixed-width text.
    The format, the delimiter and the header are found, and a file that needs an option says which.
    As a target it is written beside its path and then renamed, so readers see the old file or the
    new one.

    Args:
        path: A path, a glob, a folder, or a URL on the web, SFTP, S3, Azure or Google storage.
            `{name}` in it takes a run's variable. A source can also be a list, which is read as one
            table. Its plain paths take the options given here, and a `File` in it has its own.
        format: The format's name, such as "csv" or "xml", where the file does not show it.
        encoding: The text encoding. By default it is what the server or the XML or HTML document
            declares, and otherwise UTF-8.
        file_encodings: Other encodings for some of several files, by name or glob, as in
            `{"legacy_*.csv": "cp1252"}`.
        delimiter: The character between a CSV file's cells.
        quoting: "none" if quotes are just text, "single" for `'`, or "backslash" for `\\"` inside
            quotes. By default a cell is in `"`, which is doubled inside it.
        header: The header's line, counted from 1, or False if there is none. The lines of a list
            are joined into names such as `Sales_Q1`.
        names: Names for the columns, in place of the header's.
        skip_lines: The lines that are not data, as `[2, 3]` or `"2-10,15,40-"`. "auto" skips units,
            repeated headers and page numbers, and `[]` says that all lines are data.
        skip_footer: How many rows to skip at the end, or "auto" for those that look like totals or
            footnotes. 0 says that the last row is data, and is whole.
        totals: "skip" leaves out rows of totals, and "keep" says that they are data.
        pad_rows: Whether to fill a short row with nulls, where it would be a row error.
        trim_rows: Whether to cut surplus empty cells off a long row, where it would be a row error.
        column_range: The columns in which the table stands, such as "A:D".
        hidden_rows: "skip" leaves out the hidden rows of an xlsx sheet, and "keep" reads them
            without a note.
        null_values: The texts that stand for null in every column.
        sheet: A workbook's sheet or a web page's table, by its name or its index from 0.
        records: The dotted path to the records of a JSON or XML document.
        widths: How many characters each column of a fixed-width file has.
        member: The name of the file to read in a zip, or a glob for several.
        format_options: The options of a format that another package adds.
        lineage: True adds the columns LOADTIME and SOURCE. Two names in a tuple replace those.
        cursor: The column by which later runs take only the new rows.
        lookback: How far below the cursor's watermark to look for late rows.
        skip_unchanged: Whether to skip a run whose files and code are as last loaded.
        access: The credentials, headers, time-out and retries for a URL, as a dict of
            `AccessOptions`.
        partition_by: As a target, write a folder of Parquet files, with a sub-folder such as
            `year=2024` for each value of these columns.
        allow_empty: As a target, whether a table with no rows may replace an existing file.
        max_deleted: As a target, the most rows that a load may take away.
        input: As a target, the name of the table to write. By default, the pipeline's last.

    Attributes:
        files: The entries of a list, each as a `File`. It is empty for a single path.
    """

    guarantee = "idempotent"
    keeps_receipts = False

    @named_options
    def __init__(
        self,
        path: PathLike | Sequence[PathLike | File | Mapping[str, Any]],
        *,
        format: str | None = None,
        encoding: str | None = None,
        file_encodings: Mapping[str, str] | None = None,
        delimiter: str | None = None,
        quoting: Literal["none", "single", "backslash"] | None = None,
        header: int | Sequence[int] | bool | None = None,
        names: Sequence[str] | None = None,
        skip_lines: Iterable[int] | str | None = None,
        skip_footer: int | Literal["auto"] | None = None,
        totals: Literal["skip", "keep"] | None = None,
        pad_rows: bool = False,
        trim_rows: bool = False,
        column_range: str | None = None,
        hidden_rows: Literal["skip", "keep"] | None = None,
        null_values: Sequence[str] | str | None = None,
        sheet: str | int | None = None,
        records: str | None = None,
        widths: Sequence[int] | None = None,
        member: str | None = None,
        format_options: Mapping[str, Any] | None = None,
        lineage: bool | tuple[str, str] = False,
        cursor: Cursor | None = None,
        lookback: Lookback | None = None,
        skip_unchanged: bool = False,
        access: AccessOptions | None = None,
        partition_by: ColumnNames = None,
        allow_empty: bool = False,
        max_deleted: float | str | None = None,
        input: str | None = None,
    ) -> None:
        given = {name: value for name, value in locals().items() if name not in ("self", "path")}
        self.options = arguments.checked_options(given)
        self.has_encoding = encoding is not None
        self.file_encodings = arguments.checked_encodings(file_encodings)
        self.format_options = {**(format_options or {}), **({"widths": widths} if widths else {})}
        if self.options.format:
            formats.configured(
                formats.named(self.options.format), self.options, self.format_options
            )
        self.lineage = Lineage.of(lineage)
        self.incremental = IncrementalOptions.of(cursor, lookback, skip_unchanged)
        self.access = remote.Access.of(access)
        self.partition_by = column_names(partition_by)
        Target.__init__(self, allow_empty=allow_empty, max_deleted=max_deleted, input=input)
        self.files: list[File] = []
        if isinstance(path, str | os.PathLike):
            self.path = arguments.checked_path(os.fspath(path))
        else:
            self._take_list(path, given)

    def _take_list(self, entries: Sequence[Any], shared: Mapping[str, Any]) -> None:
        if not isinstance(entries, list | tuple) or not entries:
            raise DefinitionError(f"File takes a path, a URL or a list of them, not {entries!r}.")
        for entry in entries:
            if not isinstance(entry, File):
                own = entry if isinstance(entry, Mapping) else {"path": entry}
                entry = File(**{"path": None, **shared, **own})
            self.files += entry.files or [entry]
            self.file_encodings |= entry.file_encodings
        self.path = ", ".join(file.path for file in self.files)
        for option, names in (("lineage", "lineage"), ("incremental", "cursor or skip_unchanged")):
            value = getattr(self, option) or getattr(self.files[0], option)
            own_values = (getattr(file, option) or getattr(self, option) for file in self.files)
            if any(own != value for own in own_values):
                raise DefinitionError(
                    f"A list of files is one table, so give {names} to the list, and not to some "
                    "of its files."
                )
            setattr(self, option, value)

    def __repr__(self) -> str:
        return f"File({self.files or self.shown_path!r})"

    @property
    def shown_path(self) -> str:
        """The path as it was given, or the URL without its credentials."""
        if self.files:
            return ", ".join(file.shown_path for file in self.files)
        return remote.shown(self.path) if remote.is_remote(self.path) else self.path

    @property
    def address(self) -> str:
        if self.files:
            return ", ".join(file.address for file in self.files)
        if remote.is_remote(self.path):
            return url_origin(self.path) if urls.is_web(self.path) else self.shown_path
        return os.path.abspath(os.path.expanduser(self.path))

    @property
    def origin(self) -> str:
        if self.files:
            return ", ".join(file.origin for file in self.files)
        parts = (self.options.member, self.options.sheet, self.options.records)
        return " ".join([self.address, *(str(part) for part in parts if part is not None)])

    @property
    def label(self) -> str:
        if self.files:
            first, *others = self.files
            return f"{first.label} and {len(others)} more" if others else first.label
        if remote.is_remote(self.path):
            return remote.file_name(self.path)
        return os.path.basename(os.path.abspath(self.path))

    @property
    def table_name(self) -> str:
        """A name for its table: `owid_covid_data` for `https://.../owid-covid-data.csv`."""
        if self.files:
            return self.files[0].table_name
        folder = os.path.dirname(self.shown_path.partition("?")[0]).rstrip("*/\\")
        stem = formats.split(self.label)[0]
        return table_name(stem) or table_name(os.path.basename(folder)) or "data"

    def parsing_options(self) -> Any:
        if self.files:
            return [self.file_encodings, *(file.parsing_options() for file in self.files)]
        rarer = (self.file_encodings, self.format_options)
        return [self.options, *rarer] if any(rarer) else self.options

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        resolved = copy.copy(self)
        resolved.path = fill_variables(self.path, variables)
        resolved.files = [file.resolved(variables) for file in self.files]
        return resolved

    def relocated(self, other: Source) -> Source:
        if not isinstance(other, File):
            return other
        moved = copy.copy(self)
        moved.path, moved.files = other.path, other.files
        if urlsplit(self.path)[:2] != urlsplit(other.path)[:2]:  # credentials are for one server
            moved.access = other.access
        if formats.by_name(other.label) not in (None, formats.by_name(self.label)):
            moved.options, moved.format_options = replace(self.options, format=None), {}
        return moved

    def local_paths(self) -> list[Path]:
        if self.files:
            return [path for file in self.files for path in file.local_paths()]
        if remote.is_remote(self.path):
            return []
        return list(map(Path, finding.local_paths(self.path) or [self.path]))

    def worker_partitions(self, context: ReadContext) -> list[groups.FileGroup]:
        listing = self._listing(None)
        files = self._stamped(listing, context.report)
        return groups.groups_of(Listing(files, listing.passed_over), context)

    def combine(
        self, partitions: Sequence[Any], reports: Sequence[ReadReport], context: ReadContext
    ) -> Sequence[Any]:
        revised = groups.revised(partitions, reports)
        if all(new is old for new, old in zip(revised, partitions, strict=True)):
            super().combine(partitions, reports, context)
            groups.sum_up(partitions, reports, context.report)
        return revised

    def read(self, partition: groups.FileGroup | None, context: ReadContext) -> Iterator[Batch]:
        if partition is not None:
            reader = partition.reader(context, self.file_encodings)
            yield from (self._with_lineage(batch, context, reader.addresses) for batch in reader)
            return
        listing = self._listing(context)
        files = self._stamped(listing, context.report)
        reader = Reader(Listing(files, listing.passed_over), context, self.file_encodings)
        with ThreadPoolExecutor(1, thread_name_prefix="clearwell") as thread:
            summing = thread.submit(changes.checksum, files)  # while the first rows are parsed
            try:
                for batch in reader:
                    context.report.checksum = summing.result()
                    yield self._with_lineage(batch, context, reader.addresses)
            except SourceError:  # a file that has changed may well look damaged
                changes.check_unchanged(files, summing.result())
                raise
            context.report.checksum = summing.result()
        changes.check_unchanged(files, context.report.checksum)

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        from clearwell.connectors.files import checking

        entries = self.files or [self]
        if not any(remote.is_remote(entry.path) for entry in entries):
            listing = self._listing(None)
            listing = Listing(self._stamped(listing, context.report), listing.passed_over)
            yield checking.check_local_files(listing, context, self.file_encodings, self.lineage)
        elif not self.files:
            yield from checking.check_remote_files(self.path, self.access)
        else:
            for entry in entries:
                yield from (replace(each, columns=None) for each in entry.check_reading(context))

    def current_checksum(self) -> str | None:
        if any(remote.is_remote(file.path) for file in self.files or [self]):
            return None
        try:
            return changes.checksum(self._stamped(self._listing(None), ReadReport()))
        except SourceError:  # it has been taken away, and the saved rows are all that there is
            return None

    def _stamped(self, listing: Listing, report: ReadReport) -> list[Found]:
        has_cursor = self.incremental.cursor is not None
        return changes.stamped(listing.files, report, has_cursor=has_cursor)

    def _listing(self, context: ReadContext | None) -> Listing:
        """List the files. One that two entries match is read once, as the narrower entry says.

        With a context, remote files are downloaded into its scratch folder.
        """
        chosen: dict[tuple[Any, ...], tuple[int, Found]] = {}
        passed_over = []
        for entry in self.files or [self]:
            if not remote.is_remote(entry.path):
                listing = finding.find_local(entry.path)
            elif context:
                listing = finding.find_remote(entry.path, entry.access, context)
            else:
                listing = finding.list_in_bucket(entry.path, entry.access)
            passed_over += listing.passed_over
            options, breadth = entry.options, len(listing.files)
            for found in listing.files:
                found = replace(
                    found,
                    options=options,
                    format_options=entry.format_options,
                    has_encoding=entry.has_encoding,
                )
                # Two URLs can differ only in what their addresses hide.
                place = entry.path if urls.is_web(entry.path) else found.address
                place = os.path.abspath(place) if found.is_local else place
                key = (place, options.member, options.sheet, options.records)
                if key not in chosen or breadth <= chosen[key][0]:
                    chosen[key] = breadth, found
        return Listing(
            finding.with_short_origins([found for _, found in chosen.values()]), passed_over
        )

    def _with_lineage(self, batch: Batch, context: ReadContext, addresses: dict[str, str]) -> Batch:
        if not self.lineage:
            return batch
        if context.report.is_corrections:  # they carry the stamps of their first reading
            batch = self.lineage.remove(batch)
        origin = batch.origin
        source = addresses[origin] if isinstance(origin, str) else origin.replace(addresses)
        return self.lineage.add(batch, context, source)

    def check(self) -> None:
        if self.files:
            raise DefinitionError("A File as a target has one path. Give a list of Files instead.")
        if not self.options.format and (url := formats.database_url(self.path)):
            raise DefinitionError(
                f"{self.path} is named as a database, and a File would write CSV over it. "
                f"Use Table({url!r})."
            )
        if not self.partition_by:
            formats.to_write(self.label, self.options.format)
            return
        format = self.options.format or formats.by_name(self.label) or "parquet"
        if format != "parquet" or remote.is_remote(self.path):
            raise DefinitionError("partition_by writes Parquet files, into a local folder.")
        check_replaceable(Path(self.path).expanduser())

    def check_loading(self, request: LoadRequest) -> Iterator[Finding]:
        from clearwell.connectors.files import checking

        yield checking.check_destination(self.path, self.access, is_folder=bool(self.partition_by))
        if not self.partition_by:
            checking.require_writer(self.label, self.options, self.format_options, request.scratch)

    @property
    def is_place(self) -> bool:
        return not (self.partition_by or any(formats.split(self.label)[1:]))

    def renamed(self, name: str) -> Self:
        if not self.is_place:
            return super().renamed(name)
        other, format = copy.copy(self), formats.named(self.options.format or "parquet")
        other.path = f"{self.path.rstrip('/')}/{name}{format.endings[0]}"
        return other

    @property
    def keeps_mixed_values(self) -> bool:
        if self.partition_by:
            return False
        return "json" in formats.to_write(self.label, self.options.format).name

    def open(self, request: LoadRequest) -> LoadSession:
        if not remote.is_remote(self.path):
            session = FolderSession if self.partition_by else FileSession
            return session(Path(self.path).expanduser(), request, self._write)
        if not remote.can_upload(self.path):
            raise DefinitionError(
                f"{self.shown_path} can only be read. "
                "Write to a path, or an s3://, az:// or gs:// URL."
            )
        return UploadSession(
            request, self._write, lambda path: remote.upload(path, self.path, self.access)
        )

    def _write(self, batches: Iterator[pl.DataFrame], path: Path) -> None:
        if self.partition_by:
            from clearwell.connectors.files.parquet.writing import write_partitioned

            write_partitioned(batches, path, self.partition_by)
        else:
            writers.write(batches, path, self.label, self.options, self.format_options)
