"""Sends chunks of rows so that none lands twice, though a call that timed out may yet commit."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from clearwell.connectors import RowRefused
from clearwell.connectors.ckan.fields import Field, records
from clearwell.connectors.ckan.portal import complaint_about
from clearwell.connectors.ckan.resource import ROW_ID, Resource
from clearwell.connectors.remote.retrying import RemoteError, with_retries

_CHUNK_BYTES = 4 << 20
_POLL_SECONDS = 0.5
_TOO_LARGE, _REFUSED, _OWN_FAULT = 413, 409, 500


class Sender:
    """Writes rows of text, each with its number in the input as `INDEX`.

    A row may have as `CLOSES` the id of its previous version, which gets the `closing` values in
    the same call, and so in the same transaction.
    """

    INDEX, CLOSES = "_index", "_closes"

    def __init__(
        self,
        resource: Resource,
        fields: Sequence[Field],
        *,
        keyed: bool,
        chunk_rows: int,
        rows: int,
        closing: Mapping[str, str | None],
    ) -> None:
        self._resource, self._fields, self._keyed = resource, fields, keyed
        self._chunk_rows, self._closing = chunk_rows, closing
        self.rows = rows
        """How many rows the resource has by now."""

    def send(self, rows: pl.DataFrame, method: str) -> None:
        """Insert or upsert `rows`, in order."""
        for chunk in self._chunks(rows):
            try:
                self._send(chunk, method)
            except RemoteError as error:
                too_much = error.status == _TOO_LARGE or "too long" in complaint_about(
                    "query", error
                )
                if too_much and chunk.height > 1:
                    self._chunk_rows = chunk.height // 2
                    self.send(chunk, method)
                    continue
                if error.status in (_REFUSED, _OWN_FAULT):
                    self._blame(chunk, method)
                raise
            self.rows += chunk.height if method == "insert" else 0

    def close_rows(self, ids: pl.Series) -> None:
        """Give the rows with these ids the `closing` values."""
        for start in range(0, len(ids), self._chunk_rows):
            closers = self._closers(ids.slice(start, self._chunk_rows))
            self._resource.write("datastore_upsert", method="update", records=closers)

    def _closers(self, ids: pl.Series) -> list[dict[str, object]]:
        return [{ROW_ID: row_id, **self._closing} for row_id in ids.drop_nulls()]

    def _chunks(self, rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        names = sum(len(name) + 6 for name in rows.columns)
        row_bytes = int(rows.estimated_size()) // max(rows.height, 1) + names
        while not rows.is_empty():
            size = max(1, min(self._chunk_rows, _CHUNK_BYTES // row_bytes))
            yield rows.head(size)
            rows = rows.slice(size)

    def _send(self, chunk: pl.DataFrame, method: str) -> None:
        def attempt() -> None:
            nonlocal method
            try:
                self._call(chunk, method)
            except RemoteError as error:
                if error.uncertain and self._keyed:
                    method = "upsert"  # which ends the same whether or not the first try commits
                elif error.uncertain and self._has_landed(chunk.height, error):
                    return
                raise

        with_retries(attempt, self._resource.portal.access.retries, repeatable=self._keyed)

    def _call(self, chunk: pl.DataFrame, method: str, *, dry_run: bool = False) -> None:
        closers = self._closers(chunk.get_column(self.CLOSES, default=pl.Series()))
        self._resource.portal.once(
            "datastore_upsert",
            **self._resource.arguments(),
            method=method,
            dry_run=dry_run,
            records=records(
                chunk.drop(self.INDEX, self.CLOSES, strict=False), self._fields, closers
            ),
        )

    def _has_landed(self, rows: int, error: RemoteError) -> bool:
        """Wait for a chunk with no key, whose answer was lost, to show in the count."""
        waits = 0 if error.status == _OWN_FAULT else self._resource.portal.access.timeout
        deadline = time.monotonic() + waits
        while (count := self._resource.count()) == self.rows and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return count == self.rows + rows

    def _blame(self, chunk: pl.DataFrame, method: str) -> None:
        """Raise `RowRefused` if one row alone is refused. CKAN's own word on which is wrong."""

        def refusal(rows: pl.DataFrame) -> RemoteError | None:
            try:
                self._call(rows, method, dry_run=True)
            except RemoteError as error:
                return error if error.status in (_REFUSED, _OWN_FAULT) else None
            return None

        if refusal(chunk.clear()):  # it refuses anything
            return
        while chunk.height > 1:
            half = chunk.head(chunk.height // 2)
            chunk = half if refusal(half) else chunk.slice(half.height)
        if error := refusal(chunk):
            raise RowRefused(error.problem, chunk[self.INDEX][0], untouched=False)
