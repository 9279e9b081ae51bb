"""Finds the open transactions of a MySQL or MariaDB server, which takes the PROCESS right."""

from __future__ import annotations

import random
import time
from typing import Any

from clearwell.connectors import OpenTransaction
from clearwell.connectors.sql.database import Database
from clearwell.connectors.sql.transaction_ages import age_by_local_clock

_TRIES = 5
_REFRESH_SECONDS = 0.1

_IS_REPLICA = """SELECT CONCAT(@@read_only) NOT IN ('0', 'OFF') OR EXISTS (
    SELECT 1 FROM information_schema.processlist
    WHERE user = 'system user' AND command != 'Daemon')"""
_OPEN = """
    SELECT trx_mysql_thread_id = CONNECTION_ID(), trx_mysql_thread_id, trx_id, trx_started,
        trx_weight > 0 OR trx_query IS NOT NULL
    FROM information_schema.innodb_trx
    WHERE NOT trx_is_read_only OR trx_mysql_thread_id = CONNECTION_ID()"""


def open_transactions(database: Database) -> list[OpenTransaction] | None:
    """List them, or give None on a replica. Without the right, the driver's error is raised."""
    rows = None if database.query(_IS_REPLICA) == [(1,)] else _current_rows(database)
    if rows is None:
        return None
    now = next(started for is_own, _, _, started, _ in rows if is_own)
    found = []
    for is_own, session, number, started, has_written in rows:
        if is_own:
            continue
        age = age_by_local_clock((now - started).total_seconds())
        # Its number changes at its first write, and it loses its session once it is prepared.
        ids = [f"{session} {started}"] if session else []
        if has_written:
            ids.append(str(number))
        found += [OpenTransaction(name, age, bool(has_written)) for name in ids]
    return found


def _current_rows(database: Database) -> list[tuple[Any, ...]] | None:
    """Read the server's list, which it renews only once no one has looked for a moment.

    The list is known to be current when it has a transaction that has only just been started.
    """
    database.execute("START TRANSACTION READ ONLY, WITH CONSISTENT SNAPSHOT")
    try:
        for attempt in range(_TRIES):
            if attempt:
                time.sleep(_REFRESH_SECONDS * random.uniform(1.1, 2))
            rows = database.query(_OPEN)
            if any(is_own for is_own, *_ in rows):
                return rows
        return None
    finally:
        database.execute("ROLLBACK")
