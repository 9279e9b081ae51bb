"""Finds the tables of a replication, and makes a plan of one source and one target for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from clearwell.common.advice import Advice
from clearwell.common.errors import ClearwellError, DefinitionError, SourceError, suggest
from clearwell.connectors import (
    MODES,
    Catalog,
    IncrementalOptions,
    Mode,
    Naming,
    Source,
    TableInfo,
    TableName,
    TableStore,
    Target,
)
from clearwell.engine.attempt import log
from clearwell.engine.reading.outages import is_outage
from clearwell.model.plan import (
    MAIN_SOURCE,
    REJECTS,
    FeedOrigin,
    PhaseNode,
    Plan,
    SourceNode,
    TargetNode,
)
from clearwell.model.replication import Deletes, Names, ReplicatedTable, ReplicationPlan, spellings
from clearwell.user_code.inspection import explain

STEPS_PREFIX = "steps of "
_NO_COLUMNS = TableInfo(())


def name_in_run(table: TableName) -> str:
    """Say what a run calls the rows of one of the source's tables."""
    name = str(table)
    # The run has tables of its own, and a dot in a name would pass for one after a schema.
    is_plain = name not in (REJECTS, MAIN_SOURCE) and " " not in name and "." not in table.name
    return name if is_plain else ".".join(repr(part) for part in table[::-1] if part)


@dataclass(frozen=True)
class TableCopy:
    """One table on its way from the catalog to the store.

    Attributes:
        table: Its name in the source.
        stored_as: The name that the store is given for it.
        source: Reads the columns that are not left out.
        phase: Its steps, if it has any.
        target: Loads it.
        key: The columns that identify a row, if any, whether or not the target needs them.
        has_enforced_key: Whether the source keeps that key unique.
        problem: Why it cannot be copied, if that is known already.
        info: The columns that are read, and the source's own key if it is among them.
        left_out: The columns that are not.
        allow_text: The columns that its target may turn into text.
    """

    table: TableName
    stored_as: TableName
    source: Source
    phase: PhaseNode | None
    target: Target
    key: Sequence[str] = ()
    has_enforced_key: bool = True
    problem: ClearwellError | None = None
    info: TableInfo = _NO_COLUMNS
    left_out: Sequence[str] = ()
    allow_text: Sequence[str] = ()

    def into(self, store: TableStore, mode: Mode | None = None) -> TableCopy:
        """Give it a target in another copy of its store, such as an open one, or in a mode."""
        mode = mode or self.target.mode
        target = store.target(self.stored_as, mode, self.key)
        target = store.allowing_text(target, self.allow_text)
        target.mode, target.naming = mode, self.target.naming  # a store goes by the name alone
        return replace(self, target=target)

    @property
    def name(self) -> str:
        """What the run calls its rows as they were read."""
        return name_in_run(self.table)

    @property
    def steps_name(self) -> str:
        """What the run calls its rows once its steps have run."""
        return STEPS_PREFIX + self.name

    def plan(self, whole: Plan, number: int) -> Plan:
        """Make the plan that copies it, as the table at this position of the run."""
        origin = FeedOrigin(self.source.origin, self.source.origin)
        nodes: list[SourceNode | PhaseNode] = [SourceNode(self.name, self.source, origin)]
        if self.phase:
            nodes.append(replace(self.phase, name=self.steps_name, input=self.name))
        mode, last = self.target.mode, nodes[-1].name
        makes_equal = mode.removes_rows and not mode.keeps_versions
        target = TargetNode(number, self.target, last, spares_other_rows=makes_equal)
        return Plan(
            name=whole.name,
            nodes=nodes,
            targets=[replace(target, left_out=tuple(self.left_out))],
            last_table=last,
            variables=whole.variables,
            max_dropped=whole.max_dropped,
            context=whole.context,
            secrets=whole.secrets,
            readers=whole.readers,
            table_number=number,
        )


def find_tables(
    plan: ReplicationPlan, catalog: Catalog, store: TableStore, *, whole: bool = False
) -> list[TableCopy]:
    """List the tables that the plan selects.

    Args:
        plan: The replication.
        catalog: Its catalog, which is open.
        store: Its store, which is open.
        whole: Whether to read every row, even of a table that has a cursor.

    Raises:
        DefinitionError: If an option names a table or a column that is not there.
    """
    selection = plan.selection
    with as_catalog_error(catalog.label):
        listed = list(catalog.tables())
        ancestors: dict[TableName, list[TableName]] = defaultdict(list)
        for child, ancestor in catalog.inheritance():
            ancestors[child].append(ancestor)
    names = Names.of_tables(catalog, listed)
    wanted = names.matching("tables", selection.tables or ["*"])
    wanted -= names.matching("exclude", selection.exclude)
    if not wanted:
        why = "no table that is selected" if listed else "no table that this login can see"
        raise SourceError(f"{catalog.label} has {why}.", code="no_tables")
    options_name = _names_of_options(plan, names)
    # A column may be named for leaving out though its whole table is left out of this run.
    prefixes = tuple(pattern.casefold() for pattern in selection.exclude_columns)
    described = {
        table: _describe(catalog, table)
        for table in listed
        if table in wanted
        or any(
            p.startswith(f"{n.casefold()}.") for p in prefixes for n in spellings(catalog, table)
        )
    }
    hidden = _excluded_columns(plan, catalog, described, ancestors)
    copies = []
    for table in filter(wanted.__contains__, listed):
        info, problem = described[table]
        columns = [name for name in info.columns if (table, name) not in hidden]
        left_out = [name for name in info.columns if (table, name) in hidden]
        info = info._replace(columns=columns, key=info.key if {*info.key} <= {*columns} else ())
        options = selection.options.get(options_name.get(table, ""), ReplicatedTable())
        phase = selection.phases.get(options_name.get(table, ""))
        incremental = IncrementalOptions() if whole else options.incremental
        with as_catalog_error(catalog.label):
            source = catalog.source(table, columns, incremental)
        naming = Naming(selection.naming, options.rename)
        copy = _named(
            _copy_of(table, info, source, phase, options, store, naming, plan.deletes), naming
        )
        copy = replace(copy, info=info, left_out=left_out)
        with_steps = [a for a in ancestors[table] if options_name.get(a) in selection.phases]
        if with_steps and table not in options_name:
            problem = DefinitionError(
                f"{table} inherits from {with_steps[0]}, whose steps would not run on its rows. "
                "Give it an entry of its own in table_options, or leave it out.",
                code="inherited_steps",
            )
        copies.append(replace(copy, problem=problem) if problem else copy)
    return _without_clashes(copies, store)


@contextmanager
def as_catalog_error(label: str) -> Iterator[None]:
    """Turn whatever a catalog's own code raises inside into a `SourceError`."""
    try:
        yield
    except ClearwellError:
        raise
    except Exception as error:
        message = f"{label} could not be read. {explain(error)}"
        raise SourceError(message, transient=is_outage(error)) from error


def _names_of_options(plan: ReplicationPlan, names: Names) -> dict[TableName, str]:
    found: dict[TableName, str] = {}
    for name in plan.selection.options:
        for table in names.matching("table_options", [name]):
            if found.setdefault(table, name) != name:
                raise DefinitionError(
                    f"table_options has both {found[table]!r} and {name!r} for the table {table}. "
                    "Give it one entry."
                )
    return found


def _describe(catalog: Catalog, table: TableName) -> tuple[TableInfo, ClearwellError | None]:
    try:
        with as_catalog_error(f"{catalog.label}:{table}"):
            return catalog.describe(table), None
    except SourceError as error:
        return TableInfo([]), error


def _excluded_columns(
    plan: ReplicationPlan,
    catalog: Catalog,
    described: dict[TableName, tuple[TableInfo, ClearwellError | None]],
    ancestors: dict[TableName, list[TableName]],
) -> set[tuple[TableName, str]]:
    """Find the columns to leave out. An inherited one also goes by its ancestors' names."""
    columns = {
        (table, column): [
            f"{name}.{column}"
            for owner in (table, *ancestors[table])
            for name in spellings(catalog, owner)
        ]
        for table, (info, _) in described.items()
        for column in info.columns
    }
    names = Names(columns, "column", catalog.label)
    excluded = set()
    for pattern in plan.selection.exclude_columns:
        if not (found := names.matching("exclude_columns", [pattern])):
            log.warning("exclude_columns has %r, which matches no column.", pattern)
        excluded |= found
    return excluded


def _copy_of(
    table: TableName,
    info: TableInfo,
    source: Source,
    phase: PhaseNode | None,
    options: ReplicatedTable,
    store: TableStore,
    naming: Naming,
    deletes: Deletes,
) -> TableCopy:
    schema = table.schema and naming.table(table.schema)
    stored_as = TableName(options.name or naming.table(table.name), schema)
    key = options.key or info.key
    mode, problem = options.mode_for(key, store.modes, deletes), None
    if not info.columns:
        problem = f"{source.label} has no column to copy. Leave the table out."
    elif MODES[mode.name] not in store.modes:
        hint = suggest("", [each.name for each in store.modes])
        problem = f"{store.label} cannot load {table} in mode {mode.name!r}. {hint}"
    elif mode.needs_key and not key and not options.mode:
        problem = (
            f"{source.label} has no primary key, which deletes={deletes!r} needs. In "
            "table_options, give it a key, or the mode 'replace' to have its rows deleted."
        )
    elif mode.deleted_column in [name.casefold() for name in info.columns]:
        problem = f"{source.label} has a column {mode.deleted_column} of its own. Leave that out."
    elif mode.needs_key and not key:
        problem = f"{source.label} has no primary key, so mode {mode.name!r} needs key=."
    if problem:
        target = store.target(stored_as, ReplicatedTable().mode_for((), store.modes), ())
        return TableCopy(table, stored_as, source, phase, target, problem=DefinitionError(problem))
    target = store.target(stored_as, mode, key)
    copy = TableCopy(table, stored_as, source, phase, target, key, {*key} == {*info.key})
    return replace(copy, allow_text=options.allow_text).into(store, mode)


def _named(copy: TableCopy, naming: Naming) -> TableCopy:
    if naming and not copy.target.applies_naming:
        raise DefinitionError(
            f"{copy.target.label} keeps the source's names. naming and rename are for databases.",
            code="naming_not_supported",
        )
    copy.target.naming = naming
    return copy


def _without_clashes(copies: list[TableCopy], store: TableStore) -> list[TableCopy]:
    """Refuse tables that would overwrite each other, and leave out the copies of earlier runs."""
    places: dict[str, list[TableCopy]] = defaultdict(list)
    for copy in copies:
        address = copy.target.address
        places[address.casefold() if store.ignores_case else address].append(copy)
    written = {copy.target.address for copy in copies if copy.target.address != copy.source.origin}
    checked = []
    for same_place in places.values():
        same_place = [copy for copy in same_place if copy.source.origin not in written]
        for copy in same_place:
            if len(same_place) > 1 or copy.target.address == copy.source.origin:
                copy = replace(copy, problem=_clash(copy, same_place))
            checked.append(copy)
    return checked


def _clash(copy: TableCopy, same_place: list[TableCopy]) -> DefinitionError:
    others = [str(other.table) for other in same_place if other is not copy]
    what = f"would be one table with {', '.join(others)}" if others else "would be its own copy"
    renamed = {"table_options": {str(copy.table): {"name": f"{copy.table.name}_2"}}}
    return DefinitionError(
        f"In {copy.target.label}, {copy.table} {what}.",
        code="table_name_clash",
        advice=[Advice("Leave it out, or to give it another name", renamed)],
    )
