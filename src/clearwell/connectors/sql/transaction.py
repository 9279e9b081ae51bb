"""The transaction of one or more loads, with the changes of schema that their rows need."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext

from clearwell.connectors import TargetError
from clearwell.connectors.sql.columns import ColumnType
from clearwell.connectors.sql.evolution import SchemaEvolution
from clearwell.connectors.sql.planning import LoadPlan
from clearwell.connectors.sql.receipts import Receipts
from clearwell.connectors.sql.shadow_ddl import ShadowDdl
from clearwell.connectors.sql.traits import TABLE_COMMENT


@contextmanager
def open_transaction(loads: Sequence[LoadTransaction], *, commit: bool) -> Iterator[None]:
    """Hold a transaction and the lock of each table, with the columns that the rows need.

    Every process takes the locks in one order. Where DDL commits, all of it comes first.
    """
    loads = sorted(loads, key=lambda load: (repr(load.table).lower(), repr(load.table)))
    loader, tables = loads[0].loader, [load.table for load in loads]
    with ExitStack() as held:
        locks = dict.fromkeys(map(loader.lock, tables))  # several tables may have one lock
        exclusive = all([held.enter_context(lock) for lock in locks])  # noqa: C419
        if not loader.transactional_ddl:
            for load in loads:
                held.enter_context(load.changing_schema_first(exclusive=exclusive))
        with loader.transaction(*tables, commit=commit):
            for load in loads:
                load.begin(exclusive=exclusive)
            yield
            if commit:
                new_tables = {load.name: load.table for load in loads if load.is_new_and_hidden}
                if new_tables and len(loads) > 1:
                    loader.commit_by_renaming(new_tables)
                for load in loads:
                    load.show_columns()


class LoadTransaction:
    """One load's part in a transaction: it makes the table ready for the rows of its plan.

    Attributes:
        loader: Changes the open database.
        table: The table that is loaded.
        name: The table that the rows go into. Where a change of schema cannot be undone, a new
            table has a hidden name until they have landed.
        made_table: Whether the latest transaction has made the table.
    """

    def __init__(
        self,
        plan: LoadPlan,
        evolution: SchemaEvolution,
        receipts: Receipts,
        shadow: ShadowDdl,
        load_id: str,
    ) -> None:
        self._plan, self._evolution, self._receipts = plan, evolution, receipts
        self._shadow, self._load_id = shadow, load_id
        self.loader, self._database = plan.table.loader, plan.table.database
        self.table, self._label = plan.table.name, self._database.label
        self._is_hidden = not (self.loader.transactional_ddl or plan.table.columns)
        self.name = shadow.name(load_id) if self._is_hidden else self.table
        self.made_table = False

    @property
    def is_new_and_hidden(self) -> bool:
        """Whether the load has made its table, under a hidden name."""
        return self._is_hidden and bool(self._plan.fields)

    @contextmanager
    def changing_schema_first(self, *, exclusive: bool) -> Iterator[None]:
        """Make the changes that would commit a transaction, and settle them once it has ended."""
        self._database.label, plan = self._label, self._plan
        self._receipts.create()
        with ExitStack() as shadowing:
            if plan.added:
                shadowing.enter_context(self._shadow.settling(self._load_id, exclusive=exclusive))
            with self.loader.lock_for_retyping(self.table) if plan.retyped else nullcontext():
                self._change_schema()
            yield

    def begin(self, *, exclusive: bool) -> None:
        """Make the changes that the open transaction can undo."""
        self._database.label = self._label
        if self.loader.transactional_ddl:
            self._change_schema()
        elif not exclusive:  # another load may have come in between
            self._current_types()

    def show_columns(self) -> None:
        """Show the columns that the load has hidden, if any. That commits the transaction."""
        if self._plan.added:
            self._shadow.commit_by_showing_columns()

    def changed_meanwhile(self) -> TargetError:
        """Make the error on which the load is planned and tried again."""
        problem = f"{self._database.label} was made or altered during the load."
        return TargetError(problem, transient=True)

    def _change_schema(self) -> None:
        """Make the table, or make those of the plan's changes that no other load just has."""
        plan, types = self._plan, self._current_types()
        self.made_table = not types
        if not types:
            if plan.fields:
                key = [*(field.column for field in plan.key), *plan.validity[:1]]
                columns = [*(field.column for field in plan.fields), *plan.validity]
                self.loader.create(self.name, columns, [c.name for c in key], TABLE_COMMENT)
            return
        holds = self._database.types.holds
        if retyped := [f for f in plan.retyped if types[f.column.name] != holds(f.column.type)]:
            if not all(map(self._evolution.keeps_values, retyped)):
                raise self.changed_meanwhile()
            self.loader.retype(self.table, retyped)
        for field in plan.added:
            if field.column.name not in types:
                self.loader.add_column(self.table, field.column, self._load_id)

    def _current_types(self) -> dict[str, ColumnType]:
        """Look up the table's columns. Each must be as the plan found it, or as it leaves it."""
        plan, holds = self._plan, self._database.types.holds
        types = {column.name: column.holds for column in self._database.columns(self.table)}
        if self._is_hidden and plan.fields and (types or self._shadow.table_has_landed()):
            raise self.changed_meanwhile()
        found = {column.name: column.holds for column in plan.table.columns}
        for field in plan.fields:
            name = field.column.name
            if types.get(name) not in (found.get(name), holds(field.column.type)):
                raise self.changed_meanwhile()
        return types
