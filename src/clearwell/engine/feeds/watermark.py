"""Moves a watermark past the rows that a load has taken, and no further than is safe.

A transaction can commit rows below the highest value that has been read. So the floor stays back:
by an overlap, and for as long as a transaction is open that could still write below it.
"""

from __future__ import annotations

from datetime import datetime, timedelta
from typing import Any

import msgspec
import polars as pl

from clearwell.common.errors import DataError
from clearwell.common.wording import plural
from clearwell.engine.feeds import late_rows
from clearwell.engine.feeds.cursor_filter import hashes_of, key_hashes
from clearwell.engine.feeds.cursor_values import CursorValues, at_least
from clearwell.engine.feeds.delivery import MOST_OWED_LINES, STATUS, Delivery
from clearwell.engine.feeds.stored_watermark import (
    GONE,
    IS_OWED,
    TAKEN,
    Watermark,
    encode_rows,
    stacked,
    with_status,
)
from clearwell.tables.identity import LINE, SOURCE

OVERLAP = timedelta(hours=1)
"""How late a row may be by default, in a source that leaves its old rows out."""

OVERLAP_ROWS = 10_000
"""The most rows that the default overlap takes in."""

MOST_REMEMBERED = 1_000_000
"""The most rows that an append remembers."""

_MOST_REMEMBERED_BY_UPSERT = 100_000
_IS_REJECTED = pl.col(STATUS) != TAKEN
_CLOCK_SLACK = timedelta(minutes=1)
_BRIEF = timedelta(seconds=2)
"""A transaction this young is taken not to have been overtaken by `MOST_REMEMBERED` rows."""


def advance(
    start: Watermark, values: CursorValues, delivery: Delivery, *, appends: bool
) -> tuple[Watermark, list[str]]:
    """Return the watermark to commit with the delivery, and what the summary must say of it."""
    capacity = MOST_REMEMBERED if appends else _MOST_REMEMBERED_BY_UPSERT
    carried = start.remembered()
    highest, owed_values, last = _survey(carried, values, delivery, capacity + 1)
    last = _highest(last, values.parse(start.last))
    history = _recent_history(start, delivery.read_at)
    overlap_floor = _overlap_floor(values, last, highest, history, delivery)
    held_back = _floors_of_transactions(start, values, last, delivery)
    floor = _lowest([overlap_floor, *held_back.values()])
    floor = _highest(floor, values.parse(start.floor))  # the rows below that are not remembered
    notes, remembered_from = [], floor
    if int(at_least(highest, floor).sum()) > capacity:
        remembered_from = _floor_for_count(highest, capacity)
        if appends:
            _refuse_wide_overlap(values, highest, overlap_floor, capacity)
            for name in held_back.keys() & _long_transactions(start, delivery):
                if int(at_least(highest, held_back[name]).sum()) > capacity:
                    raise late_rows.transaction_still_open(values.label, name, capacity)
            floor = remembered_from
            notes.append(
                f"a transaction that had only read or had just begun was open: a row that it "
                f"commits below the last {capacity:,} would be missed"
            )
    rows, owed_lines, below = _remember(start, values, delivery, remembered_from, owed_values, last)
    rows = _with_places_needed(rows, start, delivery, appends=appends)
    if appends and rows.height > 2 * capacity:
        raise _too_many(values, capacity)
    if last is not None and (not history or delivery.read_at - history[-1][0] > _CLOCK_SLACK):
        history.append((delivery.read_at, str(values.to_text(last))))
    watermark = msgspec.structs.replace(
        start,
        kind=values.kind,
        last=values.to_text(last),
        floor=values.to_text(floor) if values.kind else start.floor,
        overlap_floor=values.to_text(overlap_floor),
        rows=encode_rows(rows if appends else rows.sort("status", descending=True).head(capacity)),
        key_columns=list(delivery.key_columns),
        owed_lines=owed_lines,
        history=[] if delivery.is_whole else history,
        open_transactions={name: values.to_text(bound) for name, bound in held_back.items()},
        rows_below=None if start.rows_below is None else start.rows_below + below,
    )
    return watermark, notes + _owed_note(watermark)


def settle_corrections(start: Watermark, values: CursorValues, delivery: Delivery) -> Watermark:
    """Count as taken the owed rows whose corrections have been loaded. The watermark stays."""
    rows, landed = start.remembered(), []
    for batch in delivery.rows():
        batch = batch.filter(~_IS_REJECTED)
        hashes = hashes_of(batch, start.hashed_columns, {*delivery.ignored, STATUS})
        found = pl.DataFrame({"value": values.of(batch), "hash": hashes})
        landed.append(with_status(found, GONE))
    rows = stacked(rows, *landed)
    corrections = rows.tail(sum(batch.height for batch in landed))
    counts = corrections.group_by("value").len("corrected")
    rows = rows.join(counts, "value", "left", maintain_order="left")
    matched = IS_OWED & (IS_OWED.cum_sum().over("value") <= pl.col("corrected").fill_null(0))
    # The other corrections are of rows whose cursor value was itself at fault.
    others = corrections.height - rows.select(matched.sum()).item()
    misplaced = IS_OWED & ~matched & pl.col("value").is_null()
    if (last := values.parse(start.last)) is not None:
        misplaced |= IS_OWED & ~matched & (pl.col("value") > pl.lit(last))
    settled = matched | (misplaced & (misplaced.cum_sum() <= others))
    rows = rows.with_columns(status=pl.when(settled).then(TAKEN).otherwise("status").cast(pl.UInt8))
    owed_lines = start.owed_lines if others < len(start.owed_lines) else []
    return msgspec.structs.replace(start, rows=encode_rows(rows), owed_lines=owed_lines)


def _survey(
    carried: pl.DataFrame, values: CursorValues, delivery: Delivery, count: int
) -> tuple[pl.Series, pl.Series, Any]:
    """Find the `count` highest values taken, those of the owed rows, and the new last value."""
    taken, owed = [carried.filter(~IS_OWED)["value"]], [carried.filter(IS_OWED)["value"]]
    last = None
    for batch in delivery.rows():
        found = values.of(batch)
        owed.append(found.filter(batch[STATUS] != TAKEN))
        taken.append(found.filter(batch[STATUS] == TAKEN))
        last = _highest(last, values.highest_possible(taken[-1]))
        if sum(map(len, taken)) > 2 * count:
            taken = [_joined(taken).top_k(count)]
    return _joined(taken).top_k(count), _joined(owed).unique(), last


def _joined(parts: list[pl.Series]) -> pl.Series:
    present = [part.drop_nulls().alias("value") for part in parts if part.dtype != pl.Null]
    return pl.concat(present) if present else pl.Series("value", dtype=pl.Int8)


def _overlap_floor(
    values: CursorValues,
    last: Any,
    highest: pl.Series,
    history: list[tuple[datetime, str]],
    delivery: Delivery,
) -> Any:
    if last is None:
        return None
    if values.lookback is not None:
        return values.looking_back(last)
    floor = _floor_for_count(highest, OVERLAP_ROWS)
    if not delivery.is_whole:
        floor = _highest(floor, values.earlier_by(last, OVERLAP))
        # What had been read a whole overlap ago can have had no late row since this reading.
        if history and history[0][0] <= delivery.read_at - OVERLAP:
            floor = _highest(floor, values.parse(history[0][1]))
    return None if floor is None else min(floor, last)


def _recent_history(start: Watermark, read_at: datetime) -> list[tuple[datetime, str]]:
    """Keep the entries within the overlap, and the one before those."""
    older = sum(moment <= read_at - OVERLAP for moment, _ in start.history)
    return start.history[max(older - 1, 0) :]


def _floor_for_count(highest: pl.Series, count: int) -> Any:
    """Find the lowest floor that has at most `count` rows above it, or that has only ties."""
    if len(highest) <= count:
        return None
    top = highest.top_k(count + 1)
    above = top.filter(top > top.min())
    return top.max() if above.is_empty() else above.min()


def _floors_of_transactions(
    start: Watermark, values: CursorValues, last: Any, delivery: Delivery
) -> dict[str, Any]:
    """Find the lowest value that each open transaction may commit. None stands for any."""
    if delivery.open_transactions is None:  # those that were open may still be
        return {name: values.parse(floor) for name, floor in start.open_transactions.items()}
    floors = {}
    for transaction in delivery.open_transactions:
        if transaction.id in start.open_transactions:
            floors[transaction.id] = values.parse(start.open_transactions[transaction.id])
        elif transaction.has_written or values.kind != "numbers":
            # It began after the last reading, and a time in it is no older than it is itself.
            by_age = None
            if transaction.age is not None and last is not None:
                by_age = values.earlier_by(last, transaction.age + _CLOCK_SLACK)
            floors[transaction.id] = _highest(values.parse(start.overlap_floor), by_age)
    return floors


def _long_transactions(start: Watermark, delivery: Delivery) -> set[str]:
    """Name those that an earlier run saw too, and those that have written and are not brief."""
    return set(start.open_transactions) | {
        transaction.id
        for transaction in delivery.open_transactions or ()
        if transaction.has_written and (transaction.age is None or transaction.age > _BRIEF)
    }


def _remember(
    start: Watermark,
    values: CursorValues,
    delivery: Delivery,
    floor: Any,
    owed_values: pl.Series,
    last: Any,
) -> tuple[pl.DataFrame, list[tuple[str, int]], int]:
    """Collect the rows to remember, the owed lines, and how many rows have sunk below the floor."""

    def lasts(found: pl.Series) -> pl.Series:
        above = at_least(found, floor)
        if owed_values.is_empty() or found.dtype == pl.Null:
            return above
        return above | found.is_in(owed_values.implode()).fill_null(False)

    carried = start.remembered()
    if start.key_columns != list(delivery.key_columns):
        carried = carried.with_columns(key=pl.lit(None, pl.UInt64))
    stays = lasts(carried["value"])
    below = int((~stays & (carried["status"] == TAKEN)).sum())
    kept, lines = [carried.filter(stays)], list(delivery.unreadable_lines)
    for batch in delivery.rows():
        found = values.of(batch)
        if delivery.is_whole:
            misplaced = found.is_null() | at_least(found, last, strict=True)
            lines += batch.filter(_IS_REJECTED & misplaced).select(SOURCE, LINE).rows()
        stays = lasts(found)
        below += int((~stays).sum())
        batch = batch.filter(stays)
        kept.append(
            batch.select(
                value=found.filter(stays),
                hash=hashes_of(batch, start.hashed_columns, {*delivery.ignored, STATUS}),
                status=STATUS,
                key=key_hashes(batch, delivery.key_columns),
                file=pl.col(SOURCE).cast(pl.String),
                line=LINE,
            )
        )
    return stacked(*kept), lines[:MOST_OWED_LINES], below


def _with_places_needed(
    rows: pl.DataFrame, start: Watermark, delivery: Delivery, *, appends: bool
) -> pl.DataFrame:
    """Keep the state small: only an append that has no key needs to know a row's line."""
    has_key = not set(start.columns) - set(delivery.ignored) <= set(start.hashed_columns)
    return rows if appends and delivery.is_whole and not has_key else rows.drop("line")


def _owed_note(watermark: Watermark) -> list[str]:
    owed = watermark.owed_rows()
    if not owed:
        return []
    return [f"still owed: {plural(owed, 'rejected row')}, to be loaded once corrected"]


def _refuse_wide_overlap(values: CursorValues, highest: pl.Series, floor: Any, most: int) -> None:
    if int(at_least(highest, floor).sum()) > most:
        raise _too_many(values, most)


def _too_many(values: CursorValues, most: int) -> DataError:
    return DataError(
        f"More rows of {values.label} share the last value of {values.name!r}, lie within its "
        f"lookback, have no value or are rejected than the {most:,} that a cursor can remember. "
        "Choose a finer column or a shorter lookback, or load by key.",
        code="cursor_too_coarse",
    )


def _highest(one: Any, other: Any) -> Any:
    return other if one is None else one if other is None else max(one, other)


def _lowest(floors: list[Any]) -> Any:
    return None if any(floor is None for floor in floors) else min(floors)
