"""A load into the DataStore: check everything, then write what is new, then delete what is not."""

from __future__ import annotations

import getpass
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
import polars as pl
import xxhash

from clearwell.connectors import (
    ApplyOptions,
    LoadRequest,
    LoadResult,
    LoadSession,
    Mode,
    Receipt,
    RowRefused,
    TargetError,
)
from clearwell.connectors.ckan import resource as resources
from clearwell.connectors.ckan import rows, state_store
from clearwell.connectors.ckan.comparing import Comparison, Difference, ids_in_groups
from clearwell.connectors.ckan.fields import Field, stored_fields
from clearwell.connectors.ckan.layout import VALID_FROM, VALID_TO, Layout, TargetOptions
from clearwell.connectors.ckan.portal import Portal
from clearwell.connectors.ckan.receipts import FIELD, Receipts
from clearwell.connectors.ckan.resource import Resource
from clearwell.connectors.ckan.sending import Sender
from clearwell.connectors.remote.retrying import RemoteError, failing_as
from clearwell.tables.identity import numbers
from clearwell.tables.whole import Spool


class CkanSession(LoadSession):
    """One try at one load. CKAN can undo nothing, so `apply` compares and `commit` sends."""

    def __init__(self, options: TargetOptions, portal: Portal, request: LoadRequest) -> None:
        self._options, self._portal, self._request = options, portal, request
        self._label, self._mode = options.label, request.mode
        self._rows = Spool(request.scratch)
        self._difference: Difference | None = None
        self._resource: Resource | None = None
        self._receipts = Receipts()
        self._state: dict[str, Any] | None = None
        self._held = ExitStack()
        self._held.enter_context(closing(portal))
        self._held.callback(self._rows.discard)

    def write(self, batch: pl.DataFrame) -> None:
        self._rows.add(batch)

    def lock(self) -> None:
        # CKAN has no locks, and rewrites a whole data set for each change to a resource.
        data_set = self._options.package or self._options.resource
        owner = f"{getpass.getuser()} {self._portal.address} {data_set}"
        name = f"clearwell-ckan-{xxhash.xxh3_64_hexdigest(owner.encode())}.lock"
        self._held.enter_context(filelock.FileLock(Path(tempfile.gettempdir()) / name))

    def receipts(self) -> list[Receipt]:
        options, known = self._options, self._receipts.state
        with failing_as(TargetError):
            self._resource = resources.find(self._portal, options.package, options.resource)
            self._receipts = Receipts.of(self._resource)
            if (pointer := self._receipts.state) != known:
                self._state = state_store.read(self._portal, pointer) if pointer else None
        if pointer and pointer.needed and self._state is None:
            raise TargetError(
                f"The state of the feeds into {self._label} cannot be read from the private "
                f"resource {pointer.table}. Check that the token's user may see it, or restore it. "
                f"To start afresh, clear the resource's field {FIELD}.",
                code="state_unreadable",
                transient=True,  # another load may just have replaced it
            )
        return self._receipts.all(self._state)

    def has_rows(self) -> bool:
        begun = self._receipts.begun
        # The rows of this pipeline's own unfinished first load do not count.
        if begun and begun.pipeline == self._request.pipeline and not begun.rows_before:
            return False
        with failing_as(TargetError):
            return bool(self._resource and self._resource.count())

    def column_types(self) -> Mapping[str, pl.DataType]:
        with failing_as(TargetError):
            info = self._resource and self._resource.info()
        declared = [Field(field["id"], field.get("type", "")) for field in self._options.fields]
        fields = [*declared, *stored_fields(info["fields"] if info else [])]
        return {field.name: dtype for field in fields if (dtype := field.dtype) is not None}

    def apply(self, mode: Mode, options: ApplyOptions) -> LoadResult:
        with failing_as(TargetError):
            self._layout = Layout(
                self._options, self._request, self._resource, self._receipts.untyped
            )
            self._sent = self._fields_to_send(options.dropped_columns)
            self._difference = difference = self._compare(options)
            # Not left to `commit`, whose failure leaves a load in doubt.
            if not self._request.dry_run:
                self._state_table = self._open_state_table()
        new, changed = int(difference.new.sum()), int(difference.changed.sum())
        return LoadResult(
            inserted=new,
            updated=changed,
            unchanged=len(difference.new) - new - changed,
            deleted=len(difference.absent),
            protected=difference.protected,
            notes=self._layout.notes,
        )

    def commit(self, receipt: Receipt) -> None:
        resource, difference, begun = self._resource, self._difference, self._receipts.begun
        self._tried_before = self._has_sent = bool(begun and begun.is_for(self._request))
        try:
            with self._held, failing_as(TargetError):
                if difference is None:
                    self._state_table = self._open_state_table()
                elif self._layout.fields:
                    resource = self._prepared_resource()
                    self._send(resource, difference)
                    self._check_count(resource, receipt.result)
                    self._receipts.untyped = self._layout.untyped
                if resource:
                    self._store(resource, receipt)
        except TargetError as error:
            error.untouched = not self._has_sent
            raise

    def abort(self) -> None:
        self._held.close()

    @property
    def _removes_rows(self) -> bool:
        """Whether rows that the input lacks must go. For `create`, those of an earlier try."""
        return self._mode.removes_rows or self._mode.needs_empty_target

    @property
    def _appends_without_key(self) -> bool:
        return not self._mode.repeatable and not self._layout.key

    @property
    def _needs_state(self) -> bool:
        return self._request.needs_state or self._receipts.state_is_needed

    def _fields_to_send(self, dropped_columns: Sequence[str]) -> list[Field]:
        """A merge leaves alone the fields that its feed has never written."""
        merges = self._mode.needs_key or not self._mode.repeatable
        dropped = [self._layout.named(name) for name in dropped_columns]
        return [
            field for field in self._layout.fields if field.source or field in dropped or not merges
        ]

    def _compare(self, options: ApplyOptions) -> Difference:
        """Check every value, and find what must be sent."""
        resource, key, begun = self._resource, self._layout.key, self._receipts.begun
        is_resumed = self._appends_without_key and begun and begun.is_for(self._request)
        resumed = begun if is_resumed else None
        stamps = self._request.load_time_columns
        # An input with no rows has no columns either, and the stored key is still compared.
        compared = [
            *key,
            *(field for field in self._sent if field not in key and field.source not in stamps),
        ]
        comparison = Comparison(compared, key)
        digests, total = [], 0
        for batch in self._rows:
            text = rows.written(self._sent, batch, total) if batch.height else batch
            total += batch.height
            if batch.height and (key or resumed):
                digests.append(comparison.digest(text))
        if key and digests:
            rows.refuse_repeated_keys(pl.concat(digests).select(comparison.key), key)
        if resource is None or not self._layout.row_count:
            return Difference.all_new(total)
        if key or resumed:
            difference = comparison.against(
                resource,
                digests,
                rows.as_text(options.protected_keys, key),
                start=resumed.rows_before if resumed else 0,
                only_null_in=VALID_TO if self._mode.keeps_versions else None,
            )
        else:
            replaces_all = self._removes_rows and options.groups is None
            difference = Difference.all_new(total, resource.row_ids() if replaces_all else None)
        return self._within_mode(resource, difference, options.groups)

    def _within_mode(
        self, resource: Resource, difference: Difference, groups: pl.DataFrame | None
    ) -> Difference:
        """Refuse the changes, and leave out the deletions, that the mode does not allow."""
        if not self._mode.repeatable and difference.changed.any():
            raise RowRefused(
                "It already has another row with that key. To update such rows, use mode 'upsert'.",
                int(difference.changed.arg_true()[0]),
            )
        if not self._removes_rows:
            return replace(difference, absent=difference.absent.clear())
        if groups is None:
            return difference
        fields = [
            replace(self._layout.named(name) or Field(name, "text", new=True), source=name)
            for name in groups.columns
        ]
        ids = ids_in_groups(resource, fields, rows.as_text(groups, fields))
        if self._layout.key:
            ids = ids.filter(ids.is_in(difference.absent.implode()))
        return replace(difference, absent=ids)

    def _open_state_table(self) -> Resource | None:
        """A load that no later one depends on does without state, if there is nowhere for it."""
        options = self._options
        package = (
            self._resource.package()
            if self._resource
            else resources.show_package(self._portal, str(options.package))
        )
        try:
            return state_store.open_table(self._portal, package["owner_org"], options.state_package)
        except RemoteError as error:
            if error.transient or self._needs_state or options.state_package:
                raise
            return None

    def _prepared_resource(self) -> Resource:
        """Give the resource, with all the fields and the key that the rows need."""
        options, layout = self._options, self._layout
        resource = self._resource or resources.create(
            self._portal, str(options.package), options.resource
        )
        try:
            layout.create_in(resource)
        except RemoteError as error:
            if error.transient:
                raise
            if self._resource is None:
                resources.remove(self._portal, resource.id)
            hint = (
                " Its rows must all differ in the key." if layout.row_count and layout.key else ""
            )
            raise TargetError(
                f"{self._label} cannot be given its fields. {error.problem}{hint}"
            ) from None
        return resource

    def _send(self, resource: Resource, difference: Difference) -> None:
        layout = self._layout
        marks_start = self._mode.needs_empty_target or self._appends_without_key
        if marks_start and not self._tried_before:
            rows_before = layout.row_count if self._appends_without_key else 0
            self._receipts.begin(resource, self._request, rows_before)
        versioned_at = self._request.read_at.isoformat() if self._mode.keeps_versions else None
        sender = Sender(
            resource,
            self._sent,
            keyed=bool(layout.key),
            chunk_rows=self._options.chunk_rows,
            rows=layout.row_count,
            closing={VALID_TO: versioned_at},
        )
        self._has_sent, start = True, 0
        try:
            for batch in filter(len, self._rows):
                text = rows.written(self._sent, batch, start)
                text = text.with_columns(numbers(start, batch.height).alias(Sender.INDEX))
                new = difference.new.slice(start, batch.height)
                changed = difference.changed.slice(start, batch.height)
                if versioned_at:
                    text = text.with_columns(
                        pl.lit(versioned_at).alias(VALID_FROM),
                        pl.lit(None, pl.String).alias(VALID_TO),
                        difference.matches.slice(start, batch.height).alias(Sender.CLOSES),
                    )
                    sender.send(text.filter(new | changed), "upsert")
                else:
                    sender.send(text.filter(new), "insert")
                    sender.send(text.filter(changed), "upsert")
                start += batch.height
        except RowRefused as refused:
            raise self._taken_back(resource, refused, sender.rows - layout.row_count) from None
        if versioned_at:
            sender.close_rows(difference.absent)
        else:
            resource.delete_rows(difference.absent)

    def _taken_back(self, resource: Resource, refused: RowRefused, inserted: int) -> RowRefused:
        """Without a key, a fixed input would repeat the rows so far, so they are deleted."""
        untouched = False
        with suppress(RemoteError):
            ids = None if self._layout.key else resource.row_ids(self._layout.row_count)
            if ids is not None and len(ids) == inserted:
                resource.delete_rows(ids)
                untouched = not self._tried_before
        problem = f"{refused.problem} Fix the row, and run again."
        return RowRefused(problem, *refused.rows, untouched=untouched)

    def _check_count(self, resource: Resource, result: LoadResult) -> None:
        change = result.updated if self._mode.keeps_versions else -result.deleted
        count, expected = resource.count(), self._layout.row_count + result.inserted + change
        # Beside an append or an upsert, others may add rows of their own.
        if count < expected or (count > expected and self._removes_rows):
            raise TargetError(
                f"{self._label} has {count:,} rows after the load, and should have {expected:,}. "
                "Something else has written to it. Run again once that has ended.",
                transient=True,
            )

    def _store(self, resource: Resource, receipt: Receipt) -> None:
        """Write the state, and then the receipt that points to it, so that both count at once."""
        previous, pointer = self._receipts.state, None
        if receipt.state and self._state_table:
            pointer = state_store.save(
                self._state_table, resource.id, receipt.state, needed=self._needs_state
            )
        self._receipts.finish(resource, receipt, pointer, loaded=self._difference is not None)
        if previous:
            state_store.discard(self._portal, previous)
