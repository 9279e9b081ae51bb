"""The engine's side of a step's scope: it writes the events, and keeps the count of rows."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import polars as pl

from clearwell.common.advice import Advice
from clearwell.common.errors import DataError
from clearwell.common.events import KIND_OF_POLICY, Kind, Policy
from clearwell.common.redaction import redact, secret_markers
from clearwell.engine.attempt import Attempt
from clearwell.engine.messages import Messages
from clearwell.engine.sessions import target_types
from clearwell.model.column_lineage import ColumnLineage
from clearwell.model.scope import Scope, findings
from clearwell.runs.masking import MASK, Mask, is_typed
from clearwell.runs.sensitivity import Sensitivity
from clearwell.runs.storage.event_log import EventLog
from clearwell.runs.storage.manifest import StepRecord, TableRecord
from clearwell.runs.summary import describe_event
from clearwell.tables.identity import ID, IDENTITY_SCHEMA, LINE, SOURCE, identify, numbers
from clearwell.tables.whole import SMALL_SPOOL_BYTES, Spool, WholeTable

# Each step numbers the rows that it adds in a range of its own, far above those that were read,
# so ids do not depend on batch sizes or on which tables a resumed run makes again.
_IDS_PER_STEP = 10**11
_STEPS_PER_TABLE = 1000

_COUNTER = {"error": "errors", "dropped": "dropped", "filtered": "filtered"}


class StepScope(Scope):
    """The scope of one step of one table."""

    def __init__(
        self,
        state: Attempt,
        table: TableRecord,
        step: str,
        policy: Policy,
        number: int | None = None,
    ) -> None:
        """Add a step to `table`, or go on with its step `number`."""
        if number is None:
            number = len(table.steps)
            table.steps.append(StepRecord(name=step, lineage=ColumnLineage()))
        self.state = state
        self.context = state.context
        self.policy = policy
        self.phase = table.name
        self.scratch = state.folder.scratch
        self.table_record = table
        self.counts = table.steps[number]
        self._log = EventLog(state.folder.folder_of(table), table.name, step, number)
        position = int(table.folder.partition("-")[0])
        self.first_id = (position * _STEPS_PER_TABLE + number + 1) * _IDS_PER_STEP
        self._spools: list[Spool] = []
        self.at_hand: pl.DataFrame | WholeTable | None = None
        """The rows that the step is working on."""
        self.cells_as_read = False
        """Whether its findings quote cells as they were before they got the types of `at_hand`."""
        self.messages = Messages(private=bool(state.mask))
        self.observe: Callable[[pl.DataFrame], None] = lambda batch: None
        """Takes each batch of the step's output, to record its column lineage."""
        self.makes_children = False
        """Whether the step makes any number of rows of each, so that one it filters has none."""
        self._number = number

    @property
    def source_stores_types(self) -> bool:
        return self.state.lineage(self.phase)[-1].stores_types

    def table(self, name: str) -> WholeTable:
        return self.state.folder.checkpoint(name)

    def extras(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: self.state.extra(name) for name in names}

    def target_types(self, names: Collection[str]) -> Mapping[str, pl.DataType]:
        return target_types(self.state, self.phase, names)

    def is_last_before_target(self) -> bool:
        plan = self.state.plan
        steps = [step for phase in plan.phases if phase.name == self.phase for step in phase.steps]
        is_last = bool(steps) and steps[-1].name == self.counts.name
        return is_last and any(node.table == self.phase for node in plan.targets)

    @property
    def spool_bytes(self) -> int | None:
        """A lower limit than usual for waiting rows, in a run that needs room to split them."""
        is_split = any(node.target.child_tables for node in self.state.plan.targets)
        return SMALL_SPOOL_BYTES if is_split else None

    def spool(self, batches: Iterable[pl.DataFrame] = ()) -> Spool:
        self._spools.append(spool := Spool(self.scratch, self.spool_bytes))
        for batch in batches:
            spool.add(batch)
        return spool

    def record(self, findings: pl.DataFrame) -> None:
        if findings.is_empty():
            return
        self._log.add(_without_credentials(self._masked(findings)))
        is_taken_out = findings["kind"] != "warning"
        taken_out = pl.DataFrame([findings[name].filter(is_taken_out) for name in (ID, "kind")])
        self.counts.warnings += findings.height - taken_out.height
        if (taken_out["kind"] == "error").any():  # an error decides the fate of a row with several
            taken_out = taken_out.sort(pl.col("kind") != "error")
        for kind, count in taken_out.unique(ID, keep="first")["kind"].value_counts().iter_rows():
            setattr(self.counts, _COUNTER[kind], getattr(self.counts, _COUNTER[kind]) + count)

    def adopt(self, events: pl.DataFrame) -> None:
        """Keep the events that a worker logged for this step. It knew none of our credentials."""
        self._log.extend(_without_credentials(events))

    def remark(
        self, kind: Kind, message: str, column: str | None = None, *, has_no_cells: bool = False
    ) -> None:
        message = redact(message if has_no_cells else self._worded(message))
        self._log.add(
            findings(pl.DataFrame(schema=IDENTITY_SCHEMA).clear(1), message, column, kind=kind)
        )
        if kind == "warning":
            self.counts.warnings += 1
        else:
            self.counts.table_errors += 1

    def judge(self, findings: pl.DataFrame, policy: Policy | None = None) -> bool:
        policy = policy or self.policy
        if policy == "stop_now" and not findings.is_empty():
            self.stop(findings.filter(pl.col(ID) == pl.col(ID).first()))
        self.record(findings.with_columns(kind=pl.lit(KIND_OF_POLICY[policy])))
        return policy != "warn"

    def fault(self, message: str, policy: Policy | None = None, column: str | None = None) -> None:
        policy = policy or self.policy
        self.remark("warning" if policy == "warn" else "error", message, column)
        if policy == "stop_now":
            raise DataError(
                f"Stopped in {self.phase!r}: {column or self.counts.name}  {self._worded(message)}"
            )

    def stop(self, findings: pl.DataFrame) -> None:
        """Record one row's `findings` as errors, and fail the run at once."""
        self.record(findings.with_columns(kind=pl.lit("error")))
        first = self._masked(findings.head(1)).row(0, named=True)
        event = first | {"source": first[SOURCE], "line": first[LINE], "step": self.counts.name}
        raise DataError(f"Stopped in {self.phase!r}: {describe_event(event)}")

    def explain(self, error: BaseException) -> str:
        return self.messages.explain(error)

    def quote(self, message: str) -> str:
        return self.messages.quote(message)

    def cell(self, column: str, text: str) -> str:
        return self.input_mask().value(column, text) or text

    def input_mask(self) -> Mask:
        """Make the mask of the rows that enter the step. It can grow from batch to batch."""
        return Sensitivity(self.state.manifest).of(self.phase, self._number)

    def output_mask(self) -> Mask:
        """Make the mask of the rows that have left the step so far."""
        return Sensitivity(self.state.manifest).of(self.phase, self._number + 1)

    def _worded(self, message: str) -> str:
        return self.quote(message) if self.messages.from_users_code else message

    def _masked(self, found: pl.DataFrame) -> pl.DataFrame:
        """Mask the sensitive cells, and any text, since a fault may be a value out of place."""
        if not self.messages.private:
            return found
        sensitivity = Sensitivity(self.state.manifest)
        schema = {} if self.at_hand is None else self.at_hand.schema
        is_safe = Mask(self.state.manifest.safe).hides
        shown = [
            name
            for name, dtype in schema.items()
            if is_safe(name) or (is_typed(dtype) and not self.cells_as_read)
        ]
        found = sensitivity.of(self.phase, self._number).findings(found, shown)
        if self.cells_as_read and self.counts.lineage:
            went_on = (found["kind"] == "warning") & (found["value"] == MASK)
            self.counts.lineage.keeps_faulty_rows |= went_on.any()
        if self.messages.from_users_code:
            found = found.with_columns(self.messages.quote_all(found["message"].cast(pl.String)))
        if not sensitivity.column_aliases:
            return found
        return found.with_columns(
            pl.Series(name, sensitivity.hide_names(found[name].to_list()), pl.String)
            for name in ("column", "value", "message")
        )

    def new_ids(self, count: int) -> pl.Series:
        self.counts.added += count
        return numbers(self.first_id + self.counts.added - count, count)

    def renumber(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        counts, made = self.counts, 0
        counts.renumbered = True
        for batch in batches:
            yield identify(batch, numbers(made + 1, batch.height))
            made += batch.height
        change = made - (counts.rows_in - counts.dropped - counts.errors)
        counts.added, counts.filtered = max(change, 0), max(-change, 0)
        self.note(
            f"{counts.name} renumbered the rows, so they no longer have lines; key= keeps them"
        )

    def note(self, text: str, advice: Iterable[Advice] = ()) -> None:
        advice = list(advice)
        ways = " ".join(way.worded() for way in advice)
        self.table_record.notes.append(redact(f"{text}. {ways}" if ways else text))
        self.table_record.advice_in_notes += advice

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Count the time spent inside as the step's."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.counts.seconds += time.perf_counter() - start

    def flush(self) -> None:
        """Write the events so far."""
        self._log.flush()

    def close(self) -> None:
        """Write the events, and free what the step held."""
        self.flush()
        if self.makes_children:
            self.counts.childless = self.counts.filtered
        self.at_hand = None
        for spool in self._spools:
            spool.discard()

    def check_balance(self) -> None:
        """Refuse to go on if a row has gone missing, or appeared, without a record."""
        if not self.counts.balanced:
            raise RuntimeError(f"the rows of {self.phase!r} do not add up: {self.counts}")


def _without_credentials(found: pl.DataFrame) -> pl.DataFrame:
    """A step's message may quote a library's error, with the URL or token that it was given."""
    messages = found["message"].cast(pl.String)
    suspect = messages.str.contains_any(secret_markers(), ascii_case_insensitive=True)
    changed = {
        text: shown for text in messages.filter(suspect).unique() if (shown := redact(text)) != text
    }
    return found.with_columns(messages.replace(changed)) if changed else found
