"""Singer: the streams of a Singer tap, as named tables."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

from clearwell.common.options import column_names, listed, named_options, one_of, refuse_unknown
from clearwell.common.redaction import conceal_named
from clearwell.common.wording import plural
from clearwell.connectors import (
    MODES,
    Batch,
    DefinitionError,
    Finding,
    ReadContext,
    Source,
    SourceError,
    SourceTable,
)
from clearwell.connectors.singer import catalog as catalogs
from clearwell.connectors.singer import messages, state, types
from clearwell.connectors.singer.catalog import Catalog, ReplicationMethod, Stream, StreamOptions
from clearwell.connectors.singer.records import stream_batches
from clearwell.connectors.singer.state import Boundary, StreamState
from clearwell.connectors.singer.tap import Tap, read_json
from clearwell.tables.json import JSON

PathLike = str | os.PathLike[str]


class Singer(Source):
    """Run a Singer tap, and read each of its streams as a table with the tap's types and key.

    Args:
        command: The tap's program, which may be in an environment of its own, or a list of a
            program and its first arguments.
        config: The tap's settings, or the path of a JSON file that has them. A tap that writes a
            new token to its config needs a file.
        streams: The names of the streams to read, which may be globs, or the `StreamOptions` for
            each name. By default all, or those that `catalog` selects.
        catalog: The path of a catalog, to use in place of the tap's own discovery, or False for a
            tap that takes none.
        catalog_flag: How the tap is given its catalog. Some old ones need "--properties".
        env: Further environment variables for the tap.
    """

    stateful = True

    @named_options
    def __init__(
        self,
        command: PathLike | Sequence[PathLike],
        config: Mapping[str, Any] | PathLike | None = None,
        *,
        streams: str | Sequence[str] | Mapping[str, StreamOptions | None] | None = None,
        catalog: PathLike | Literal[False] | None = None,
        catalog_flag: Literal["--catalog", "--properties"] = "--catalog",
        env: Mapping[str, str] | None = None,
    ) -> None:
        words = [command] if isinstance(command, str | os.PathLike) else listed(command)
        if not words or not all(isinstance(word, str | os.PathLike) and word for word in words):
            raise DefinitionError("Singer takes a tap's program, or a list of that and arguments.")
        if not isinstance(config, Mapping | str | os.PathLike | None):
            raise DefinitionError("config is a dict of the tap's settings, or the path of a file.")
        settings = (
            os.fspath(config) if isinstance(config, str | os.PathLike) else dict(config or {})
        )
        variables = {name: str(value) for name, value in (env or {}).items()}
        conceal_named({"config": settings, "env": variables})
        self.tap = Tap(list(map(str, words)), settings, variables)
        self.streams = None if streams is None else _checked_streams(streams)
        self.catalog = catalog
        self.catalog_flag = one_of("catalog_flag", catalog_flag, ("--catalog", "--properties"))
        if catalog is False and not self.streams:
            raise DefinitionError("catalog=False needs streams=, the names of the tap's streams.")

    def __repr__(self) -> str:
        return f"Singer({self.tap.name!r})"

    @property
    def origin(self) -> str:
        return self.tap.origin

    @property
    def label(self) -> str:
        return self.tap.name

    def tables(self, variables: Mapping[str, Any]) -> list[SourceTable]:
        catalog = None
        if self.catalog:
            catalog = catalogs.checked(read_json(str(self.catalog)), self.tap)
        elif self.catalog is None:
            catalog = catalogs.discover(self.tap)
        streams = catalogs.chosen_streams(catalog, self.streams, is_own=bool(self.catalog))
        if not streams:
            raise SourceError(f"The catalog of {self.label} has no stream, or selects none.")
        selection = _Selection(self.tap, self.origin, catalog, self.catalog_flag, streams)
        return [
            SourceTable(
                stream.options.get("table", stream.id),
                _StreamSource(selection, stream),
                stream.key,
                stream.mode,
                keep="last",  # a tap may send a record again when it has changed meanwhile
            )
            for stream in streams
        ]

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        raise DefinitionError(f"{self!r} gives several tables, so make it a pipeline's source.")


def _checked_streams(streams: Any) -> dict[str, StreamOptions]:
    given = streams if isinstance(streams, Mapping) else dict.fromkeys(listed(streams))
    for name, options in given.items():
        if not (isinstance(name, str) and isinstance(options, Mapping | None)):
            raise DefinitionError("streams is a list of names, or a dict of the options for each.")
        refuse_unknown(f"The stream {name!r}", options or {}, StreamOptions.__annotations__)
        for option, choices in (
            ("mode", MODES),
            ("replication_method", get_args(ReplicationMethod)),
        ):
            if options and option in options:
                one_of(option, options[option], choices)
    return {name: options or StreamOptions() for name, options in given.items()}


@dataclass(frozen=True)
class _Selection:
    """The streams that one run of a tap sends."""

    tap: Tap
    origin: str
    catalog: Catalog | None
    catalog_flag: str
    streams: Sequence[Stream]

    @property
    def name(self) -> str:
        """What tells it from any other in a run. Two accounts may share an origin, but no table."""
        tables = (stream.options.get("table", stream.id) for stream in self.streams)
        return " ".join([self.origin, *tables])

    def origin_of(self, stream: Stream) -> str:
        return f"{self.origin} {stream.id}"

    def output(self, context: ReadContext) -> messages.TapOutput:
        """Run the tap for the first stream that is read. The others find their records waiting."""
        if self.name not in context.cache:
            context.cache[self.name] = self._sync(context)
        output: messages.TapOutput = context.cache[self.name]
        return output

    def _sync(self, context: ReadContext) -> messages.TapOutput:
        stored = context.states()
        streams = [stream for stream in self.streams if self.origin_of(stream) in stored]
        states = {
            stream.id: state.restored(stored[self.origin_of(stream)], context.secrets)
            for stream in streams
            if stream.is_incremental
        }
        inputs, known = {}, None
        if (before := state.tap_state(self.tap, states)) is not None:
            inputs["--state"] = before
        if self.catalog is not None:
            inputs[self.catalog_flag] = catalogs.with_selection(self.catalog, streams)
            known = catalogs.stream_names(self.catalog)
        output = messages.sync(self.tap, inputs, streams, known, context.scratch)
        output.state = before if output.state is None else output.state
        context.report.notes += [
            f"passed over {plural(count, 'record')} of {name!r}, which is not selected"
            for name, count in output.unselected.items()
        ]
        return output


class _StreamSource(Source):
    """One stream of a tap."""

    def __init__(self, selection: _Selection, stream: Stream) -> None:
        self._selection, self._stream = selection, stream
        self.stateful = stream.is_incremental

    @property
    def origin(self) -> str:
        return self._selection.origin_of(self._stream)

    @property
    def label(self) -> str:
        return f"{self._selection.tap.name}:{self._stream.id}"

    @property
    def table_name(self) -> str:
        return SourceTable(self._stream.options.get("table", self._stream.id), self).name

    @property
    def snapshot_group(self) -> str:
        return self._selection.name

    def definition(self) -> Any:
        return [self.origin, self._stream.options, self._stream.method]

    def check_reading(self, context: ReadContext) -> Iterator[Finding]:
        tap = self._selection.tap
        if not shutil.which(tap.command[0], path=tap.env.get("PATH")):
            raise SourceError(
                f"There is no program {tap.command[0]}. Install it, or give its path."
            )
        if self._selection.catalog is not None:
            yield Finding("ok", "The tap's catalog has this stream.")
        yield Finding("unchecked", "The tap was not asked for records.")

    def read(self, partition: Any, context: ReadContext) -> Iterator[Batch]:
        stream, report, output = self._stream, context.report, self._selection.output(context)
        excluded = column_names(stream.options.get("exclude"))
        properties = output.properties.get(stream.id) or stream.schema.get("properties") or {}
        dtypes = {
            name: types.declared_type(schema)
            for name, schema in properties.items()
            if name not in excluded
        }
        report.stores_types, report.primary_key = True, stream.key
        report.json_columns = {name for name, dtype in dtypes.items() if dtype == JSON}
        before, ties = state.restored(context.state, context.secrets) or StreamState(), None
        if self.stateful and stream.replication_key:
            ties = Boundary(stream, before, properties)
        for batch in stream_batches(output.files.get(stream.id), dtypes, self.label, ties):
            yield replace(batch, rows=batch.rows.drop(excluded, strict=False))
        if self.stateful:
            selected = [each.id for each in self._selection.streams]
            bookmarks, shared = state.parts_of(self._selection.tap, output.state, selected)
            after = StreamState(bookmarks.get(stream.id), shared)
            if ties:
                ties.remember_in(after)
            # The same token encrypts to other text each time, which would count as a new state.
            is_same = context.state is not None and after == before
            context.set_state(context.state if is_same else state.stored(after, context.secrets))
