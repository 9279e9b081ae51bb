"""Where DDL commits by itself, a new table or column is hidden until its rows have landed.

What is hidden bears the id of its load's receipt. So whoever finds it, even after a kill, can tell
whether to show it or to drop it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import xxhash

from clearwell.connectors import TargetError
from clearwell.connectors.sql.database import Name
from clearwell.connectors.sql.loader import Loader
from clearwell.connectors.sql.receipts import Receipts


class ShadowDdl:
    """What loads have hidden of one table."""

    def __init__(self, loader: Loader, table: Name, receipts: Receipts) -> None:
        self._loader, database = loader, loader.database
        self._database, self._table, self._receipts = database, table, receipts
        digest = xxhash.xxh32_hexdigest(table.table.encode())
        self._prefix = database.normalize_identifier(f"_clearwell_new_{digest}_")

    def name(self, load_id: str) -> Name:
        """Give the name that the table has while this load makes it."""
        return Name(self._table.schema, self._database.normalize_identifier(self._prefix + load_id))

    def exist(self) -> bool:
        """Tell whether anything is hidden."""
        return bool(self._tables() or self._loader.hidden_columns(self._table))

    def table_has_landed(self) -> bool:
        """Tell whether a load has made and filled the table, and has yet to show it."""
        return any(map(self._receipts.has, self._tables()))

    def has_landed(self) -> bool:
        """Tell whether a load that has landed has yet to show its table or its columns."""
        columns = self._loader.hidden_columns(self._table)
        return self.table_has_landed() or any(self._receipts.has(c.load_id) for c in columns)

    def commit_by_showing_columns(self) -> None:
        """Show the new columns. That commits the rows too, so no kill can come between the two."""
        if columns := self._loader.hidden_columns(self._table):
            self._loader.settle_columns(self._table, columns, show=True)

    def settle(self, own: str, *, exclusive: bool) -> None:
        """Show what has landed, and drop what never will. `own` is the id of the caller's load."""
        loader, database = self._loader, self._database
        for column in loader.hidden_columns(self._table):
            loader.settle_columns(self._table, [column], show=self._receipts.has(column.load_id))
        if not (found := self._tables()):
            return
        with loader.transaction(self._table, commit=False):  # so no commit is still on its way
            landed = list(filter(self._receipts.has, found))
        for load_id in landed:
            self._show(load_id)
        all_are_dead = exclusive or database.columns(self._table)
        for load_id in found:
            if load_id not in landed and (all_are_dead or load_id == own):
                database.execute(f"DROP TABLE IF EXISTS {database.table(self.name(load_id))}")

    @contextmanager
    def settling(self, own: str, *, exclusive: bool) -> Iterator[None]:
        """Settle as the block begins, and again when it ends."""
        self.settle(own, exclusive=exclusive)
        try:
            yield
        except BaseException:
            with suppress(*self._database.errors, TargetError):  # the next load will
                self.settle(own, exclusive=exclusive)
            raise
        self.settle(own, exclusive=exclusive)

    def _show(self, load_id: str) -> None:
        database = self._database
        hidden = database.table(self.name(load_id))
        try:
            self._loader.rename(self.name(load_id), self._table)
        except database.errors as error:
            cause, message = database.diagnose(error)
            if cause == "transient":
                raise
            if load_id in self._tables():  # or another load has just shown it
                raise TargetError(
                    f"The rows for {database.label} have landed in {hidden}, which cannot be "
                    f"given its name: {message}. Fix that, and run again."
                ) from None

    def _tables(self) -> list[str]:
        """List the ids of the loads that have a hidden table."""
        if self._loader.transactional_ddl:
            return []
        names = self._database.query(
            "SELECT table_name FROM information_schema.tables "
            "WHERE table_schema = :schema AND table_name LIKE :like",
            {"schema": self._table.schema, "like": f"{self._prefix}%"},
        )
        return [name[len(self._prefix) :].lower() for (name,) in names]
