"""Finds the open transactions of a PostgreSQL database, with no special rights."""

from __future__ import annotations

import time
from datetime import timedelta
from typing import Any

from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql.database import Database

READER = "clearwell (read only)"
"""The `application_name` of a connection that only reads."""

WAIT_SECONDS = 1.0
"""How long to wait for the end of other roles' transactions, whose ages are hidden."""
_POLL_SECONDS = 0.02

# Any role sees every lock. A transaction holds one on its virtual id from its start, and one on
# its real id from its first write. To draw an id locks the sequence. Of another role's session,
# pg_stat_activity shows the database, the role and the application, but not `xact_start`.
# Autovacuum has no role, and a prepared transaction has no session.
_OPEN = """
    SELECT l.virtualtransaction, min(l.transactionid::text) FILTER (WHERE l.mode = 'ExclusiveLock'),
        CAST(extract(epoch FROM clock_timestamp() - min(a.xact_start)) AS float8),
        bool_or(l.locktype != 'virtualxid' AND l.mode != 'AccessShareLock')
    FROM pg_locks AS l LEFT JOIN pg_stat_activity AS a ON a.pid = l.pid
    WHERE l.pid IS DISTINCT FROM pg_backend_pid() AND (a.pid IS NULL OR (
        a.datname = current_database() AND a.usesysid IS NOT NULL
        AND a.application_name IS DISTINCT FROM :reader))
    GROUP BY l.virtualtransaction, l.pid
    HAVING bool_or(l.locktype IN ('virtualxid', 'transactionid'))
        AND NOT bool_or(l.pid IS NULL AND l.locktype = 'transactionid' AND EXISTS (
            SELECT 1 FROM pg_prepared_xacts AS p
            WHERE p.transaction = l.transactionid AND p.database != current_database()))"""


def open_transactions(database: Database) -> list[OpenTransaction] | None:
    """List them, or give None on a standby, which does not see those of its primary."""
    may_look = "has_table_privilege('pg_locks', 'SELECT')"
    may_look += " AND has_table_privilege('pg_stat_activity', 'SELECT')"
    if database.query(f"SELECT {may_look} AND NOT pg_is_in_recovery()") != [(True,)]:
        return None
    found = []
    for virtual_id, real_id, seconds, has_written in _with_ages(database):
        age = None if seconds is None else timedelta(seconds=seconds)
        # Once it is prepared, only its real id is sure to stay the same.
        ids = [virtual_id, real_id] if real_id else [virtual_id]
        found += [OpenTransaction(name, age, has_written) for name in ids]
    return found


def _with_ages(database: Database) -> list[tuple[Any, ...]]:
    """List the transactions, once those of unknown age that have written have had time to end.

    Any that has begun in the meantime is known to be no older than the wait. So on a busy database,
    only a long transaction is left without an age.
    """
    began = time.monotonic()
    rows = database.query(_OPEN, {"reader": READER})
    earlier = {name for row in rows for name in row[:2] if name}
    while time.monotonic() - began < WAIT_SECONDS and any(
        seconds is None and has_written for _, _, seconds, has_written in rows
    ):
        time.sleep(_POLL_SECONDS)
        database.query("SELECT pg_stat_clear_snapshot()")
        listed = database.query(_OPEN, {"reader": READER})
        waited = time.monotonic() - began
        rows = [
            (*ids, waited if seconds is None and earlier.isdisjoint(ids) else seconds, has_written)
            for *ids, seconds, has_written in listed
        ]
    return rows
