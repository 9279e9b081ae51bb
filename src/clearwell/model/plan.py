"""The plan: a pipeline's definition, frozen for one run, with every name resolved."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import xxhash

from clearwell.common import settings
from clearwell.common.advice import Advice
from clearwell.common.digests import location_of
from clearwell.common.errors import DefinitionError, suggest
from clearwell.common.events import Policy
from clearwell.common.limits import RowLimit
from clearwell.common.variables import WatchedVariables
from clearwell.connectors import Source, Target
from clearwell.model import headers
from clearwell.model.column import Column
from clearwell.model.extras import Extra
from clearwell.model.step import Columns, Step
from clearwell.user_code.context import Context

MAIN_SOURCE = "source"
"""The name of a pipeline's source, if it has only one."""

REJECTS = "rejects"
"""The name under which a target can ask for the rejected rows."""


@dataclass(frozen=True)
class FeedOrigin:
    """What a source's state is kept under.

    Attributes:
        origin: The source's origin. With a cursor it has only the `per` variables filled in.
        template: The same with no variable filled in.
        scope: A digest of the values of those `per` variables.
        spans_addresses: Whether runs with other variables read this feed from other addresses.
    """

    origin: str
    template: str
    scope: str = ""
    spans_addresses: bool = False


@dataclass(frozen=True)
class SourceNode:
    """A named table that is read."""

    name: str
    source: Source
    feed: FeedOrigin
    policy: Policy = "collect"
    """For records that cannot be made into rows: that of the first phase to read the table."""
    is_swapped: bool = False
    """Whether this run reads it in place of the pipeline's own source."""
    replaced: SourceNode | None = None
    """That source, if it has a cursor. Its rejects may be what is read."""
    child_columns: Sequence[str] = ()
    """The columns in which that source gives every row's children, so this one must too."""

    @property
    def is_incremental(self) -> bool:
        """Whether it gives only what is new, by a cursor or by a state of its own."""
        return self.source.incremental.cursor is not None or self.source.stateful

    @property
    def why_partial(self) -> str:
        """The reason why it gives only a part of its data, if it `is_incremental`."""
        column = self.source.incremental.column
        return f"it is read by the cursor {column!r}" if column else "it is read by its own state"


def source_for_run(
    name: str, source: Source, variables: Mapping[str, Any], *, fill: bool = True
) -> SourceNode:
    """Settle which feed a source is, and unless `fill` is off, fill a run's variables into it."""
    watched = WatchedVariables(variables)
    resolved, options = source.resolved(watched) if fill else source, source.incremental
    template = source.origin if watched.taken else resolved.origin  # which a profile may decide
    if options.cursor is None:
        return SourceNode(name, resolved, FeedOrigin(resolved.origin, template))
    if options.per is None and watched.taken:
        # One watermark would lose rows of a source per region; many would repeat a daily export.
        shared = {"column": options.column, "per": list[str]()}
        raise DefinitionError(
            f"{source.label} takes the variable {watched.taken[0]!r}, so say how its "
            "cursor is kept.",
            code="cursor_needs_per",
            advice=[
                Advice("For one to each value", {"cursor": shared | {"per": watched.taken}}),
                Advice("If each value gives the same table at another time", {"cursor": shared}),
            ],
        )
    per = sorted(options.per or ())
    if missing := [variable for variable in per if variable not in variables]:
        raise DefinitionError(f"The cursor of {source.label} needs the variable {missing[0]!r}.")
    values = [str(variables[variable]) for variable in per]
    origin = " ".join([template, *map("{}={}".format, per, values)])
    scope = xxhash.xxh3_64_hexdigest("\0".join(values).encode()) if per else ""
    spans_addresses = not set(watched.taken) <= set(per)
    return SourceNode(name, resolved, FeedOrigin(origin, template, scope, spans_addresses))


def target_for_run(
    target: Target, variables: Mapping[str, Any], default_name: str | None
) -> tuple[Target, frozenset[str]]:
    """Fill a run's variables into a target, and name the variables that say where it is."""
    watched = WatchedVariables(variables)
    return target.resolved(watched).with_default_name(default_name), frozenset(watched.taken)


@dataclass(frozen=True)
class PhaseNode:
    """A named table that is made from earlier ones."""

    name: str
    input: str | None
    """None, until the plan is made, means the table before."""
    columns: Sequence[Column] = ()
    steps: Sequence[Step] = ()
    policy: Policy = "collect"
    renumber: bool = False
    max_dropped: RowLimit | None = None
    needs: Sequence[str] = ()
    """The other tables that it reads."""
    outputs: Sequence[str] = ()
    """The extra outputs that are complete when it ends."""

    def columns_after(self, names: list[str], tables: Mapping[str, Columns]) -> Columns:
        """The phase's columns, given its input's. Raises `DefinitionError` for an unknown one."""
        current: Columns = headers.after_columns(self.columns, names)
        for step in self.steps:
            if current is None:
                return None
            current = step.columns_after(current, tables)
        unsaved = {column.name for column in self.columns if not column.save}
        return current and [name for name in current if name not in unsaved]


Node = SourceNode | PhaseNode


@dataclass(frozen=True)
class TargetNode:
    """A target, with the table that it takes."""

    position: int
    target: Target
    table: str
    sender: str = ""
    """Tells its receipts from those of other inputs that may go to the same place."""
    variables: frozenset[str] = frozenset()
    """The names of the run's variables that say where it is."""
    spares_other_rows: bool = False
    """Whether the load must change nothing in a table that has rows from elsewhere."""
    transaction: str = ""
    """The targets that have the same name here commit together. With none, it commits alone."""
    parent: TargetNode | None = None
    """For a child table, which no plan has, the target whose rows it is split from."""
    left_out: tuple[str, ...] = ()
    """Columns that must be null in the rows that the load writes, whoever has filled them."""

    @cached_property
    def location(self) -> str:
        """What tells it from the other targets, wherever it is in the list."""
        return location_of([self.target.address + self.sender])


@dataclass(frozen=True)
class Plan:
    """All that the engine needs to know. Each node refers only to nodes before it."""

    name: str
    nodes: Sequence[Node]
    targets: Sequence[TargetNode]
    last_table: str
    extras: Mapping[str, Extra] = field(default_factory=dict)
    """How Python steps see the tables that were declared as extras."""
    variables: Mapping[str, Any] = field(default_factory=dict)
    """What the run's context starts with."""
    max_dropped: RowLimit | None = None
    keep_runs: int = settings.KEEP_RUNS
    context: Context = field(default_factory=Context)
    """What the run's context is a copy of, apart from its variables."""
    secrets: Sequence[str] = ()
    """The variables that are secrets, whatever they are called."""
    readers: int = 1
    """How many partitions of one source are read at once, if it allows that."""
    table_number: int = 0
    """If it is the plan for one table of a replication, how many tables come before that one."""

    @property
    def sources(self) -> list[SourceNode]:
        """The nodes that are read."""
        return [node for node in self.nodes if isinstance(node, SourceNode)]

    @property
    def phases(self) -> list[PhaseNode]:
        """The nodes that are computed, in order."""
        return [node for node in self.nodes if isinstance(node, PhaseNode)]

    @property
    def main_source(self) -> SourceNode:
        """The source whose rows flow into the last table."""
        name = self.source_of_rows(self.last_table)
        return next(node for node in self.sources if node.name == name)

    @property
    def is_tracked(self) -> bool:
        """Whether any source is read only as far as it is new, or only if it has changed."""
        nodes = [node.replaced or node for node in self.sources]
        return any(node.is_incremental or node.source.incremental for node in nodes)

    @property
    def is_swapped(self) -> bool:
        """Whether the run reads another source in place of one of the pipeline's own."""
        return any(node.is_swapped for node in self.sources)

    @property
    def snapshot_groups(self) -> list[list[SourceNode]]:
        """The sets of several sources that must be read at one moment."""
        names = [node.source.snapshot_group for node in self.sources]
        return [
            [node for node in self.sources if node.source.snapshot_group == name]
            for name, count in Counter(names).items()
            if name is not None and count > 1
        ]

    @property
    def transactions(self) -> list[list[TargetNode]]:
        """The targets, in the sets that commit together."""
        together: dict[str | int, list[TargetNode]] = {}
        for node in self.targets:
            together.setdefault(node.transaction or node.position, []).append(node)
        return list(together.values())

    def source_of_rows(self, table: str) -> str:
        """Name the source whose rows `table` has. For rejects and extra outputs, the main one."""
        roots = (self.root_of(table), self.root_of(self.last_table))
        sources = [source.name for source in self.sources]
        return next((name for name in roots if name in sources), sources[0])

    def tables_before(self, table: str) -> list[str]:
        """List `table`, its input, that one's input, and so on back to a source."""
        inputs = {phase.name: str(phase.input) for phase in self.phases}
        return [table, *(self.tables_before(inputs[table]) if table in inputs else ())]

    def root_of(self, table: str) -> str:
        """The source, or extra output, whose rows flow into `table`."""
        return self.tables_before(table)[-1]

    def sources_of(self, table: str) -> set[str]:
        """Every source that `table` is made from or looks into. For the rejects, all."""
        for phase in self.phases:
            if table in (phase.name, *phase.outputs):
                return set().union(*map(self.sources_of, (str(phase.input), *phase.needs)))
        return {source.name for source in self.sources if table in (source.name, REJECTS)}

    def check_columns(self, known: Mapping[str, list[str]]) -> None:
        """Follow the `known` tables' columns through the plan, to find a wrong name early."""
        tables: dict[str, Columns] = dict(known)
        for phase in self.phases:
            if phase.name not in tables and (names := tables.get(str(phase.input))):
                tables[phase.name] = phase.columns_after(names, tables)
        for node in self.targets:
            names = tables.get(node.table)
            for key in (*node.target.key, *node.target.replace_by):
                if names and key not in names:
                    raise DefinitionError(
                        f"The key {key!r} of {node.target.label} is not a column of "
                        f"{node.table!r}. {suggest(key, names)}"
                    )


def arrange(
    sources: Mapping[str, SourceNode], phases: Sequence[PhaseNode], outputs: Sequence[str]
) -> list[Node]:
    """Resolve the names in `phases`, and put each source just before the first that needs it.

    The first source is the first phase's input. `outputs` are the declared extra outputs.
    """
    _check_distinct([*sources, *(phase.name for phase in phases), *outputs])
    last_writer = {name: phase.name for phase in phases for name in _written(phase, outputs)}
    if unwritten := [name for name in outputs if name not in last_writer]:
        raise DefinitionError(
            f"No step writes the extra output {unwritten[0]!r}. "
            "Name it in a step's extra_outputs, or remove it."
        )
    known, previous = list(sources), next(iter(sources))
    unread = dict(sources)
    nodes: list[Node] = []
    for phase in phases:
        headers.owners(phase.columns)
        source = phase.input or previous
        # Python steps can read an output that is still being written; it is not a table yet.
        live = [name for name in _written(phase, outputs) if name not in known]
        asked = [name for step in phase.steps for name in step.tables_needed(known)]
        needs = [name for name in dict.fromkeys([*phase.needs, *asked]) if name not in live]
        for name in (*needs, source):
            check_known(f"Phase {phase.name!r}", name, known)
            if name in unread:
                nodes.append(replace(unread.pop(name), policy=phase.policy))
        done = [name for name, writer in last_writer.items() if writer == phase.name]
        nodes.append(replace(phase, input=source, needs=needs, outputs=done))
        known += [phase.name, *done]
        previous = phase.name
    return nodes


def keys_table(position: int) -> str:
    """The name of the table that records the check of keys for the target at `position`."""
    return f"target {position + 1}"


def flat_table(position: int) -> str:
    """The name of the rows for the target at `position`, without those of its child tables."""
    return f"{keys_table(position)} rows"


def _written(phase: PhaseNode, outputs: Sequence[str]) -> list[str]:
    names = [*phase.outputs, *(name for step in phase.steps for name in step.extra_outputs)]
    for name in names:
        if name not in outputs:
            raise DefinitionError(
                f"Phase {phase.name!r} writes the extra output {name!r}, which is not declared "
                f"in its extra_outputs or the pipeline's. {suggest(name, outputs)}"
            )
    return names


def check_known(who: str, name: str, known: Sequence[str]) -> None:
    """Refuse a table's name that is not among the `known` ones, saying `who` reads it."""
    if name not in known:
        raise DefinitionError(
            f"{who} reads {name!r}, which no earlier table is called. {suggest(name, known)}"
        )


def _check_distinct(names: Sequence[str]) -> None:
    for index, name in enumerate(names):
        if name in names[:index]:
            raise DefinitionError(
                f"Two tables are called {name!r}. Sources, phases and extras share one namespace."
            )
