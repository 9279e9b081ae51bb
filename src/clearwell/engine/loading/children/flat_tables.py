"""Saves the flat tables that a target's nested rows are split into, and makes their loads."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import polars as pl
import xxhash

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError
from clearwell.connectors import REPLACE, LoadResult
from clearwell.engine.attempt import Attempt, ChildLoads
from clearwell.engine.feeds.table_feeds import stored_state
from clearwell.engine.loading import records, superseding, target_rows
from clearwell.engine.loading.children.splitting import (
    PARENT,
    LateArray,
    Splitter,
    TableShape,
    link_name,
)
from clearwell.engine.loading.status import LoadEvent, move
from clearwell.engine.phases.column_lineage.python_code import looks_like_a_key
from clearwell.engine.phases.steps import Rows, run_step
from clearwell.engine.scope import StepScope
from clearwell.engine.sessions import inspect_target, stored_types
from clearwell.inference.step import InferTypes
from clearwell.model.column_lineage import ColumnLineage, Origin
from clearwell.model.plan import TargetNode, flat_table, keys_table
from clearwell.runs.sensitivity import Sensitivity
from clearwell.runs.storage.checkpoint import CheckpointWriter
from clearwell.runs.storage.manifest import StepRecord, TableRecord
from clearwell.steps.flatten import SEPARATOR
from clearwell.tables import json
from clearwell.tables.identity import IDENTITY_SCHEMA
from clearwell.tables.names import table_name
from clearwell.tables.whole import SMALL_SPOOL_BYTES, Spool, slices

_LONGEST_NAME_BYTES = 60


def child_loads(attempt: Attempt, parent: TargetNode) -> list[TargetNode]:
    """Split the target's rows, and list the loads of its child tables. Its keys are checked.

    The tables that earlier loads have made are among them even if these rows have no such array,
    since their parents' old children must go.
    """
    target, record = parent.target, attempt.record_of(parent)
    has_landed = record.status == "done" and record.result and record.result.fingerprint
    if target.child_tables is None or not target.key or not (record.is_open or has_landed):
        return []
    known = stored_state(attempt, parent).children_kept_by(target.child_tables)
    if not (target.child_tables or known):
        return []
    made = attempt.child_loads.get(parent.position)
    if made is None or not known.keys() <= made.names.keys():
        made = attempt.child_loads[parent.position] = _split(attempt, parent, known)
    for node in made.nodes:
        own = attempt.record_of(node)
        own.receipt_id = attempt.manifest.receipt_id(record)
        # They land with their parent or not at all.
        if record.is_open and not own.is_open:
            move(attempt.folder, own, LoadEvent.REOPENED)
        if has_landed and own.is_open:
            receipts = inspect_target(attempt, node).receipts
            if not superseding.settle_by_receipts(attempt, node, receipts):
                move(attempt.folder, own, LoadEvent.NOTHING_NEW, LoadResult())
    return made.nodes


def _split(attempt: Attempt, parent: TargetNode, known: Mapping[str, str]) -> ChildLoads:
    options = parent.target.child_tables
    assert options is not None
    attempt.folder.discard(flat_table(parent.position))
    shapes, spools = _spooled(attempt, parent, set(known))
    paths = dict.fromkeys([*shapes, *options.names, *known])
    names = _table_names(parent, [path for path in paths if path != PARENT], known)
    made = ChildLoads(names, [])
    for number, (path, name) in enumerate(names.items(), start=1):
        node = _child_node(attempt, parent, path, name, shapes.get(path))
        made.nodes.append(node)
        _save(attempt, node, node.table, number, shapes.get(path), spools.get(path))
    _save(attempt, parent, flat_table(parent.position), 0, shapes[PARENT], spools[PARENT])
    return made


def _spooled(
    attempt: Attempt, parent: TargetNode, arrays: set[str]
) -> tuple[dict[str, TableShape], dict[str, Spool]]:
    """Split all the rows. Only then are the columns of each table known, and their types."""
    options, mask = parent.target.child_tables, Sensitivity(attempt.manifest).of(parent.table)
    assert options is not None

    def may_name_table(path: str, origin: str) -> bool:
        return path == origin or not mask.hides(origin) or looks_like_a_key(path)

    while True:
        splitter = Splitter(options, parent.target.key, arrays, may_name_table)
        spools: dict[str, Spool] = {}
        try:
            for batch in _nested_rows(attempt, parent):
                for path, rows in splitter.split(batch):
                    if path not in spools:
                        spools[path] = Spool(attempt.folder.scratch, SMALL_SPOOL_BYTES)
                    for piece in slices(rows):
                        spools[path].add(piece)
        except LateArray:
            for spool in spools.values():
                spool.discard()
        else:
            return splitter.shapes, spools


def _nested_rows(attempt: Attempt, parent: TargetNode) -> Iterator[pl.DataFrame]:
    """Yield the target's rows. A file of corrected rejects has nested values as their text."""
    for batch in target_rows.saved_rows(attempt, parent):
        texts = (
            values for values in batch if attempt.has_corrections and values.dtype == pl.String
        )
        yield batch.with_columns(values.ext.to(json.JSON) for values in filter(_is_json, texts))


def _is_json(values: pl.Series) -> bool:
    cells = values.drop_nulls()
    return bool(cells.str.contains(r"^[\[{]").any()) and all(map(json.is_valid, cells))


def _table_names(parent: TargetNode, paths: list[str], known: Mapping[str, str]) -> dict[str, str]:
    """Name each path's table: as the user says, or as before, or after its parent and its path."""
    options, own = parent.target.child_tables, str(getattr(parent.target, "table_name", "data"))
    assert options is not None
    names: dict[str, str] = {}
    for path in paths:
        named = (above for above in options.names if path.startswith(above + SEPARATOR))
        above = max(named, key=len, default=PARENT)
        below = path.removeprefix(above + SEPARATOR) if above else path
        keys = map(parent.target.naming.table, below.split(SEPARATOR))
        name = SEPARATOR.join(
            [options.names.get(above, own), *(table_name(key) or "_" for key in keys)]
        )
        if len(name.encode()) > _LONGEST_NAME_BYTES:
            start = name.encode()[: _LONGEST_NAME_BYTES - 9].decode(errors="ignore")
            name = f"{start}_{xxhash.xxh32_hexdigest(name.encode())}"
        name = options.names.get(path) or known.get(path) or name
        if name.casefold() in map(str.casefold, [own, *names.values()]):
            raise DataError(
                f"The arrays at {path!r} would go to {name!r}, and so would other rows. "
                "Nothing was loaded.",
                code="cannot_split",
                advice=[Advice("To name their table", {"child_tables": {"names": {path: "..."}}})],
            )
        names[path] = name
    return names


def _child_node(
    attempt: Attempt, parent: TargetNode, path: str, name: str, shape: TableShape | None
) -> TargetNode:
    """Make the load of a child table, which replaces the rows of one parent after another."""
    manifest, links = attempt.manifest, list(map(link_name, parent.target.key))
    key = shape.links if shape and set(links) <= set(shape.links) else None
    target = parent.target.for_table(name, mode=REPLACE.name, key=key, replace_by=links)
    target.max_deleted = None  # it counts parents
    target.naming = replace(target.naming, prefix=path + SEPARATOR)
    node = TargetNode(len(manifest.loads), target, name, parent.sender, parent=parent)
    if earlier := records.record_for(node, manifest.loads[len(attempt.plan.targets) :]):
        return replace(node, position=manifest.loads.index(earlier), table=earlier.table)
    if name in manifest.tables:
        node = replace(node, table=f"{name} of {keys_table(parent.position)}")
    manifest.loads.append(records.new_record(attempt, node))
    return node


def _save(
    attempt: Attempt,
    node: TargetNode,
    name: str,
    number: int,
    shape: TableShape | None,
    spool: Spool | None,
) -> None:
    """Write the checkpoint of one flat table, with the lineage that masks follow."""
    parent = node.parent or node
    keys = attempt.folder.record(keys_table(parent.position))
    record = TableRecord(
        name=name, kind="split", folder=f"{keys.folder}+{number:03}", input=keys.name
    )
    record.label = f"rows for {node.target.label}"
    writer = CheckpointWriter(attempt.folder.begin(record), record)
    if shape and spool:
        lineage = _lineage(attempt, node, shape)
        height = spool.height
        record.steps = [StepRecord(name="split", rows_in=height, rows_out=height, lineage=lineage)]
        for batch in _with_inferred_types(attempt, node, record, spool, shape):
            writer.add(batch)
        spool.discard()
    writer.add(pl.DataFrame(schema=IDENTITY_SCHEMA))
    writer.finish()
    record.complete = True


def _lineage(attempt: Attempt, node: TargetNode, shape: TableShape) -> ColumnLineage:
    lineage = ColumnLineage(made={name: [] for name in shape.links})
    for name in node.parent.target.key if node.parent else ():
        lineage.made[link_name(name)] = [Origin(name)]
    for name, origin in shape.origins.items():
        if node.parent or name != origin:
            lineage.made[name] = [Origin(origin, role="container")]
    if attempt.mask:
        lineage.named_by_data = [name for name in lineage.made if not looks_like_a_key(name)]
    return lineage


def _with_inferred_types(
    attempt: Attempt, node: TargetNode, record: TableRecord, spool: Spool, shape: TableShape
) -> Rows:
    """If a phase has inferred the types of the nested rows, do so for the values inside them."""
    tables = attempt.plan.tables_before((node.parent or node).table)
    steps = (step for phase in attempt.plan.phases if phase.name in tables for step in phase.steps)
    asked = next((step for step in steps if isinstance(step, InferTypes)), None)
    if asked is None or not spool.height:
        return spool
    settled = [
        name
        for name, origin in shape.origins.items()
        if origin in asked.exclude or name in asked.exclude or (name == origin and not node.parent)
    ]
    step = InferTypes([*shape.links, *settled], replace(asked.hints, numbers=set()))
    return run_step(step, spool, _BeforeTarget(attempt, record, node))


class _BeforeTarget(StepScope):
    """The scope in which the types of a flat table are inferred."""

    def __init__(self, attempt: Attempt, record: TableRecord, node: TargetNode) -> None:
        super().__init__(attempt, record, InferTypes.name, "collect")
        self._node = node

    def target_types(self, names: Collection[str]) -> Mapping[str, pl.DataType]:
        return stored_types(self.state, self._node, names)

    def is_last_before_target(self) -> bool:
        return True
