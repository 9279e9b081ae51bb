"""A connection that sees its database as of one moment, and that a run's sources may share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from clearwell.connectors import OpenTransaction, ReadContext, SourceError
from clearwell.connectors.sql import urls
from clearwell.connectors.sql.connecting import as_connector_error, connect
from clearwell.connectors.sql.database import Database


@dataclass(frozen=True)
class Snapshot:
    """An open read-only transaction.

    Attributes:
        database: The connection that it is on.
        open_transactions: The other transactions that were open just before it began, or None if
            that is not known.
    """

    database: Database
    open_transactions: Sequence[OpenTransaction] | None


@contextmanager
def snapshot_for(
    url: str, label: str, context: ReadContext, *, has_cursor: bool
) -> Iterator[Snapshot]:
    """Take a snapshot for one source, or join the one that the run's other sources have."""
    if context.shared is None:
        with take_snapshot(url, label, find_open=has_cursor) as snapshot:
            yield snapshot
        return
    address = urls.parse(url)
    # A later source of the group may have a cursor, even if this one has none.
    snapshot = context.shared.get(
        _login(address), partial(take_snapshot, url, label, find_open=True)
    )
    database = snapshot.database
    logins = context.shared.get(
        ("logins", urls.database_origin(url)), lambda: nullcontext(set[object]())
    )
    logins.add(_login(address))
    if len(logins) > 1 or not database.has_snapshots:
        why = "it logs in another way" if database.has_snapshots else "the database has none"
        context.report.notes.append(f"not read in one snapshot with the other tables, as {why}")
    database.label, database.address = label, address
    try:
        yield snapshot
    except database.errors as error:
        raise as_connector_error(type(database), error, label, SourceError) from None


@contextmanager
def take_snapshot(url: str, label: str, *, find_open: bool) -> Iterator[Snapshot]:
    """Connect and begin a snapshot. With `find_open`, first list the open transactions."""
    with connect(url, "read", label) as database:
        # In the other order, a transaction that commits between the two would be in neither.
        open_transactions = database.open_transactions() if find_open else None
        database.begin_snapshot()
        yield Snapshot(database, open_transactions)


def _login(address: urls.Address) -> tuple[object, ...]:
    """Say what two sources must agree on to use one connection."""
    # Only Snowflake's connections have a current schema, and it has no snapshots to share.
    place = address if address.kind == "snowflake" else replace(address, schema=None)
    return (place.origin, address.user, address.password, *sorted(address.options.items()))
