"""One version of a Delta table, through delta-rs.

The ledger is a file in the table's folder, and the commit's transaction identifier says which.
Checkpoints carry that identifier on, so it outlasts the commit's own file in the log.
"""

from __future__ import annotations

import copy
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property, partial
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import unquote

import deltalake
import msgspec
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.transaction import RemoveAction, create_table_with_add_actions

from clearwell.common import settings
from clearwell.common.storage import urls
from clearwell.connectors import ConnectorError, DriverOnly, TargetError
from clearwell.connectors.lakes.delta_files import (
    NULL_PARTITION,
    DeltaLayout,
    add_action,
    partition_texts,
)
from clearwell.connectors.lakes.ledger import FOLDER
from clearwell.connectors.lakes.storage import LakeStorage
from clearwell.connectors.lakes.table import (
    Bounds,
    Change,
    CommitConflict,
    Definition,
    LakeTable,
    StoredFile,
    WrittenFile,
)
from clearwell.connectors.lakes.types import LakeTypes, frame_schema, to_frame
from clearwell.connectors.remote import Access
from clearwell.connectors.remote.cloud import object_store
from clearwell.connectors.sql.columns import TextRule
from clearwell.tables.whole import within_memory

if TYPE_CHECKING:
    from clearwell.common.storage.store import ObjectStore

_APPLICATION, _COMMIT = "clearwell", "clearwell.commit"
_RANDOM_BITS = 24
# The writer features that ask nothing of a commit, or that delta-rs or the checks below see to.
_WRITER_FEATURES = {
    *("appendOnly", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "domainMetadata"),
    *("invariants", "checkConstraints", "generatedColumns", "identityColumns", "columnMapping"),
    *("changeDataFeed", "deletionVectors", "variantType", "variantType-preview"),
}
_COLUMN_RULES = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "a generated column",
    "delta.identity.start": "an identity column",
    "__CHAR_VARCHAR_TYPE_STRING": "a column of limited length",
}


class DeltaTypes(LakeTypes):
    """Delta has no type for a time of day, and reads an empty partition value as null."""

    new_types: ClassVar[Mapping[str, str]] = {**LakeTypes.new_types, "time": "string"}
    partition_rules = (
        TextRule(f"^({NULL_PARTITION})?$", "would be read as null in a partition column", False),
    )


class DeltaTable(LakeTable):
    """The newest version of the table at `location`, at the time when this is made."""

    types = DeltaTypes()

    def __init__(
        self, location: str, label: str, access: Access, bucket: ObjectStore | None
    ) -> None:
        self._location, self.label, self._access, self._bucket = location, label, access, bucket
        self.storage = _storage(bucket)
        try:
            self._table = deltalake.DeltaTable(location, storage_options=self._options)
        except TableNotFoundError:
            return
        self._metadata = metadata = self._table.metadata()
        self.schema = pa.schema(self._table.schema().to_arrow(as_large_types=True))
        self.partition_by = self.partition_columns = metadata.partition_columns
        self.version = self.position = self._table.version()
        self.structure = metadata.id, self._table.schema().to_json(), metadata.configuration

    @classmethod
    def at(cls, location: str, label: str, access: Access) -> Self:
        """Sign in to the table's storage, if it is in a cloud, and read the table."""
        bucket = object_store(location, access) if urls.service_of(location) else None
        return cls(location, label, access, bucket)

    @property
    def _options(self) -> dict[str, str]:
        """The settings for delta-rs. Any temporary keys in them are new each time."""
        return self._bucket.deltalake_options() if self._bucket else {}

    @property
    def location(self) -> str:
        return self._location

    def latest(self) -> Self:
        return type(self)(self._location, self.label, self._access, self._bucket)

    # Reading

    @cached_property
    def _files(self) -> list[StoredFile]:
        if not self.schema:
            return []
        # `pa.table` would import pandas, which takes as long as writing a million rows.
        actions = pa.RecordBatchReader.from_stream(self._table.get_add_actions()).read_all()
        wanted = {"path", "size_bytes", "num_records", "partition", "deletion_vector"}
        entries = actions.select([name for name in actions.schema.names if name in wanted])
        return [StoredFile(entry["num_records"], entry) for entry in to_frame(entries).to_dicts()]

    def files(self, bounds: Sequence[Bounds] = ()) -> list[StoredFile]:
        if not (bounds and self._files):
            return self._files
        uris = self._table.file_uris(file_pruning_predicate=_predicate(bounds))
        # A URI is spelt in another way than a path of the log, but they end in the same name.
        names = {unquote(uri).rpartition("/")[2] for uri in uris}
        return [f for f in self._files if unquote(_path_of(f)).rpartition("/")[2] in names]

    def read(self, file: StoredFile, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        partition = file.entry.get("partition") or {}
        wanted = pa.schema(map(self.schema.field, columns))
        dtypes = frame_schema(wanted)
        with self.storage.open(
            f"{self._location}/{_path_of(file)}", file.entry["size_bytes"]
        ) as source:
            parquet = pq.ParquetFile(source, coerce_int96_timestamp_unit="us", buffer_size=1 << 20)
            in_file = set(parquet.schema_arrow.names) - partition.keys()
            stored = pa.schema([field for field in wanted if field.name in in_file])
            for batch in parquet.iter_batches(_batch_rows(parquet.metadata), columns=stored.names):
                rows = to_frame(batch.select(stored.names).cast(stored)) if stored else None
                yield pl.DataFrame(
                    rows[name]
                    if rows is not None and name in in_file
                    else pl.Series(name, [partition.get(name)], dtype).new_from_index(0, len(batch))
                    for name, dtype in dtypes.items()
                )

    def scan(self, columns: Sequence[str], bounds: Sequence[Bounds]) -> Iterator[pl.DataFrame]:
        in_order = {"datafusion.execution.target_partitions": 1}
        reader = self._table.scan(list(columns), _predicate(bounds) or None, in_order)
        for batch in pa.RecordBatchReader.from_stream(reader):
            yield from within_memory(to_frame(batch))

    def stored_ledger(self) -> bytes | None:
        return self._ledger

    @cached_property
    def _ledger(self) -> bytes | None:
        if self._ledger_number is None:
            return None
        url = self._ledger_url(self._ledger_number)
        if (content := self.storage.read_bytes(url)) is not None:
            return content
        if self.latest().version != self.version:
            raise TargetError(f"{self.label} was loaded while it was read.", transient=True)
        raise TargetError(
            f"{self.label} has lost the file {FOLDER}/{url.rpartition('/')[2]}, which says what "
            f"has been loaded. Put it back, and copy the folder {FOLDER} with the table.",
            code="ledger_missing",
        )

    @cached_property
    def _ledger_number(self) -> int | None:
        return self._table.transaction_version(_APPLICATION) if self.schema else None

    def _ledger_url(self, number: int) -> str:
        return f"{self._location}/{FOLDER}/ledger-{number}.json"

    def has_undone(self, commit_id: str, follows: int) -> bool:
        if self.version == follows + 1:  # the usual case, which needs no look at the log
            return False
        for commit, builds_on in copy.copy(self._history):
            if commit.get(_COMMIT) == commit_id:
                return False
            if builds_on <= follows:
                return True
        return False

    @cached_property
    def _history(self) -> Iterator[tuple[dict[str, Any], int]]:
        """The commits that count, from the newest. Each copy starts anew, and none reads twice."""
        return tee(self._commits_in_effect(), 1)[0]

    def _commits_in_effect(self) -> Iterator[tuple[dict[str, Any], int]]:
        """Yield each commit that no RESTORE has undone, with the version that it builds on."""
        wanted = self._table.version()
        for commit in self._table.history():
            if commit["version"] <= wanted:
                is_restore = commit.get("operation") == "RESTORE"
                wanted = self._restored_version(commit) if is_restore else commit["version"] - 1
                yield commit, wanted

    def _restored_version(self, restore: dict[str, Any]) -> int:
        if str(version := (restore.get("operationParameters") or {}).get("version")).isdigit():
            return int(str(version))

        def files_at(version: int) -> set[str]:
            return set(deltalake.DeltaTable(self._location, version, self._options).file_uris())

        # It was restored to a time, which Spark records without its zone.
        restored, earlier = files_at(restore["version"]), reversed(range(restore["version"]))
        return next((version for version in earlier if files_at(version) == restored), -1)

    # Writing

    def refuse_unsupported(self, *, rewrites_files: bool) -> None:
        if self.schema and (feature := next(self._unsupported(rewrites_files), None)):
            raise TargetError(
                f"{self.label} has {feature}, which Clearwell cannot maintain. Load into another "
                "table, and merge that into this one with the engine that made it.",
                code="unsupported_table",
            )

    def _unsupported(self, rewrites_files: bool) -> Iterator[str]:
        properties = self._metadata.configuration
        features = set(self._table.protocol().writer_features or ()) - _WRITER_FEATURES
        yield from (f"the writer feature {feature}" for feature in sorted(features))
        if properties.get("delta.columnMapping.mode", "none") != "none":
            yield "column mapping"
        if any(name.startswith("delta.constraints.") for name in properties):
            yield "a CHECK constraint"
        definition = self._table.schema().to_json()
        yield from (what for key, what in _COLUMN_RULES.items() if f'"{key}":' in definition)
        if any(file.entry.get("deletion_vector") for file in self._files):
            yield "rows that are hidden by deletion vectors"
        if rewrites_files and properties.get("delta.enableChangeDataFeed", "").lower() == "true":
            yield "a change data feed"

    def source_column(self, partition_field: str) -> str:
        return partition_field

    def layout(self, definition: Definition) -> DeltaLayout:
        return DeltaLayout(self._location, definition, self.storage)

    def layout_on_workers(self, definition: Definition) -> Callable[[Path], DeltaLayout]:
        return partial(_layout_on_worker, self._location, self._access, definition)

    def adopt(self, files: Sequence[WrittenFile], inbox: Path) -> list[WrittenFile]:
        if bucket := self._bucket:
            if any(bucket.size(urls.parse(file.url).key) != file.size for file in files):
                raise DriverOnly("a worker reaches other storage at that address")
            return list(files)
        adopted = []
        for file in files:
            folders_and_name = file.url.split("/")[-1 - len(file.partition) :]
            adopted.append(file._replace(url="/".join([self._location, *folders_and_name])))
            self.storage.copy_in(inbox.joinpath(*folders_and_name), adopted[-1].url)
        return adopted

    def commit(self, change: Change) -> None:
        # The number rises, as such identifiers should, and differs between loads that race.
        loads = ((self._ledger_number or 0) >> _RANDOM_BITS) + 1
        number = loads << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
        self.storage.write_bytes(self._ledger_url(number), change.ledger)
        properties = deltalake.CommitProperties(
            custom_metadata={
                "clearwell.receipt": msgspec.to_builtins(change.receipt),
                _COMMIT: change.commit_id,
            },
            max_commit_retries=0,
            app_transactions=[deltalake.Transaction(_APPLICATION, number)],
        )
        self._commits_begun = 0
        try:
            (self._change_table if self.schema else self._create_table)(change, properties)
        except DeltaError as error:
            latest = self.latest()
            if latest._ledger_number != number:
                # A request that has failed may still arrive, unless its version has been taken.
                if latest._next_version < self._next_version + self._commits_begun:
                    raise
                self.storage.delete(self._ledger_url(number))
                raise CommitConflict from error
        if self._ledger_number is not None:
            with suppress(OSError, ConnectorError):  # the load has landed, whatever is left behind
                self.storage.delete(self._ledger_url(self._ledger_number))

    @property
    def _next_version(self) -> int:
        return 0 if self.version is None else self.version + 1

    def _before_commit(self) -> deltalake.DeltaTable:
        """Open the version that the next commit must follow, with keys that have not expired."""
        version = self._next_version + self._commits_begun - 1
        self._commits_begun += 1
        return deltalake.DeltaTable(self._location, version, self._options)

    def _create_table(self, change: Change, properties: deltalake.CommitProperties) -> None:
        partition_by = list(change.definition.partition_by)
        self._commits_begun += 1
        create_table_with_add_actions(
            self._location,
            deltalake.Schema.from_arrow(change.definition.schema),
            [add_action(file, self._location, partition_by) for file in change.added],
            partition_by=partition_by,
            storage_options=self._options,
            commit_properties=properties,
        )

    def _change_table(self, change: Change, properties: deltalake.CommitProperties) -> None:
        table, definition, partition_by = self._table, change.definition, list(self.partition_by)
        stored = {field.name: field for field in table.schema().fields}
        changed = [
            deltalake.Field.from_arrow(field)
            for field in definition.schema
            if field.name not in stored or field.name in definition.retyped
        ]
        schema = deltalake.Schema(list((stored | {f.name: f for f in changed}).values()))
        actions: list[Any] = [add_action(f, self._location, partition_by) for f in change.added]
        # delta-rs commits a new schema with rows only in an overwrite, and a new protocol never.
        on_this_version = deltalake.CommitProperties(max_commit_retries=0)
        has_local_times = "timestampNtz" in (table.protocol().writer_features or ())
        if pa.timestamp("us") in definition.schema.types and not has_local_times:
            feature = deltalake.TableFeatures.TimestampWithoutTimezone
            self._before_commit().alter.add_feature(
                feature, True, commit_properties=on_this_version
            )
        if changed and change.replaces_all:
            mode = "overwrite"
        else:
            mode = "append"
            actions += map(self._remove_action, change.removed)
            if changed:
                self._before_commit().alter.add_columns(changed, commit_properties=on_this_version)
        self._before_commit().create_write_transaction(
            actions, mode, schema, partition_by, commit_properties=properties
        )

    def _remove_action(self, file: StoredFile) -> RemoveAction:
        values = file.entry.get("partition") or {}
        texts = dict(partition_texts(list(values), list(values.values())))
        now = int(time.time() * 1000)
        return RemoveAction(_path_of(file), True, now, file.entry["size_bytes"], texts)


def _storage(bucket: ObjectStore | None) -> LakeStorage:
    return LakeStorage(lambda url: (bucket, urls.parse(url).key) if bucket else None)


def _layout_on_worker(
    location: str, access: Access, definition: Definition, outbox: Path
) -> DeltaLayout:
    """Write straight into a bucket. A worker may not see the driver's disk, so use the outbox."""
    if urls.service_of(location):
        return DeltaLayout(location, definition, _storage(object_store(location, access)))
    return DeltaLayout(str(outbox), definition, _storage(None))


def _path_of(file: StoredFile) -> str:
    return unquote(file.entry["path"])


def _batch_rows(footer: pq.FileMetaData) -> int:
    size = sum(footer.row_group(at).total_byte_size for at in range(footer.num_row_groups))
    fitting = settings.BATCH_MEMORY * footer.num_rows // max(size, 1)
    return max(1, min(settings.batch_rows(footer.num_columns), fitting))


def _predicate(bounds: Sequence[Bounds]) -> str:
    """Write the bounds in DataFusion's SQL. Their values are whole numbers, dates or times."""

    def literal(value: int | date | datetime) -> str:
        return f"'{value.isoformat()}'" if isinstance(value, date) else str(int(value))

    tests = []
    for name, low, high, with_nulls in bounds:
        column = '"' + name.replace('"', '""') + '"'
        test = f"{column} >= {literal(low)}"
        test += "" if high is None else f" AND {column} <= {literal(high)}"
        tests.append(f"({test} OR {column} IS NULL)" if with_nulls else f"({test})")
    return " AND ".join(tests)
