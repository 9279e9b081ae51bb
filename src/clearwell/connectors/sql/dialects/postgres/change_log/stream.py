"""A replication connection, through libpq itself, as psycopg has no calls for one."""

from __future__ import annotations

import selectors
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.pq import ExecStatus

from clearwell.connectors.sql.dialects.postgres import exact_output
from clearwell.connectors.sql.dialects.postgres.connection import conninfo
from clearwell.connectors.sql.urls import Address

# A load may take any time, during which nothing is read. TCP notices a client that has gone.
_NO_TIMEOUTS = (
    "SET wal_sender_timeout = 0; SET tcp_keepalives_idle = 60; SET statement_timeout = 0; "
    "SET idle_in_transaction_session_timeout = 0"
)
_STATUS = struct.Struct(">cQQQq?")


def lsn_number(text: str) -> int:
    """Read a log sequence number such as `16/B374D848`."""
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def lsn_text(number: int) -> str:
    """Spell a log sequence number as PostgreSQL does."""
    return f"{number >> 32:X}/{number & 0xFFFFFFFF:X}"


@contextmanager
def replication_connection(address: Address) -> Iterator[psycopg.Connection[Any]]:
    """Open a connection that takes the commands of the replication protocol."""
    connection = psycopg.connect(
        conninfo(address, "read"), replication="database", autocommit=True, prepare_threshold=None
    )
    try:
        connection.execute(f"{exact_output.for_session()}; SET TimeZone = 'UTC'; {_NO_TIMEOUTS}")
        yield connection
    finally:
        connection.close()


class Stream:
    """The messages of a slot, from a position on.

    Args:
        connection: A replication connection, which can do nothing else from now on.
        name: The name of the slot and of the publication.
        position: Transactions that committed before this are left out.

    Attributes:
        arrived: With 1, gives the size and the bytes of the next message if that has arrived, and
            otherwise a size that is not positive.
    """

    def __init__(self, connection: psycopg.Connection[Any], name: str, position: int) -> None:
        self._libpq, self._acknowledged = connection.pgconn, 0
        options = f"proto_version '1', publication_names '{name}'"
        command = f"START_REPLICATION SLOT {name} LOGICAL {lsn_text(position)} ({options})"
        result = self._libpq.exec_(command.encode())
        if result.status != ExecStatus.COPY_BOTH:
            raise psycopg.errors.error_from_result(result)
        self.arrived = self._libpq.get_copy_data

    def wait(self, seconds: float) -> memoryview | None:
        """Give the next message, or None if the server is silent for so long."""
        while True:
            size, message = self.arrived(1)
            if size > 0:
                return message
            if size < 0:
                result = self._libpq.get_result()
                if result and result.status == ExecStatus.FATAL_ERROR:
                    raise psycopg.errors.error_from_result(result)
                raise psycopg.OperationalError("the server has ended the replication")
            with selectors.DefaultSelector() as selector:
                selector.register(self._libpq.socket, selectors.EVENT_READ)
                if not selector.select(seconds):
                    return None
            self._libpq.consume_input()

    def acknowledge(self, position: int) -> None:
        """Tell the server that it need not keep the log before a position."""
        self._acknowledged = position
        self._send_status(wants_reply=False)

    def ask_position(self) -> None:
        """Have the server say how far it has come, in a keepalive message."""
        self._send_status(wants_reply=True)

    def end(self) -> None:
        """End the stream, and wait until the server has taken in all that was sent."""
        self._libpq.put_copy_end()
        self._flush()
        while self.arrived(0)[0] > 0:
            pass
        list(iter(self._libpq.get_result, None))

    def _send_status(self, *, wants_reply: bool) -> None:
        done = self._acknowledged
        self._libpq.put_copy_data(_STATUS.pack(b"r", done, done, done, 0, wants_reply))
        self._flush()

    def _flush(self) -> None:
        while self._libpq.flush():
            pass
