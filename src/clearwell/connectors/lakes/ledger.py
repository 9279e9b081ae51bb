"""The ledger: a lake table's receipts and the state of its feeds. This is a stored format.

Each load commits a whole new ledger with its rows, where no upkeep of the table removes it. So
that it stays small, it lists only the latest receipts. An older one moves to a file in the table's
folder that is named after its run, and that points to the one before.

Neither format takes the ledger back when a table is rolled back. So each load keeps the ledger that
it replaces in a file, and the one that counts is the newest whose commit has not been undone.
"""

from __future__ import annotations

import gzip
import secrets
from collections.abc import Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from clearwell.common.digests import digest
from clearwell.connectors import LoadRequest, Receipt, TargetError
from clearwell.connectors.lakes.table import LakeTable

FOLDER = "_clearwell"
"""Delta's vacuum and Spark's removal of orphan files pass over a name that starts so."""

_FORMAT = 1
_LISTED = 20


class Entry(msgspec.Struct, frozen=True):
    """A load's receipt, and what identifies its commit.

    Attributes:
        commit_id: A random id, by which its writer can tell its own commit from another's.
        follows: The table's `position` before the load, if it had one.
    """

    receipt: Receipt
    commit_id: str
    follows: int | None = None

    def is_undone(self, table: LakeTable) -> bool:
        """Tell whether the table has been rolled back to before this load."""
        return self.follows is not None and table.has_undone(self.commit_id, self.follows)


class Link(msgspec.Struct, frozen=True):
    """Points to an archived entry. Neither it nor any before it was read after `read_until`."""

    name: str
    read_until: datetime


class Archived(msgspec.Struct, frozen=True):
    """What one file of the archive holds."""

    entry: Entry
    earlier: Link | None


class Ledger(msgspec.Struct, kw_only=True, frozen=True):
    """What Clearwell keeps about one table.

    Attributes:
        id: Names the archive, so that a table made again in the same folder has its own.
        latest: The latest entries, in the order of their commits. Only the last has state.
        earlier: Where the others are.
        made_table: Whether Clearwell made the table, and so may change its types.
        untyped: The columns that it made and that have held only nulls.
        snake_case: Whether a load has stored its columns under such names.
        versioned_at: When the latest version of a row began or ended, in a history.
        replaces: The commit id of the ledger that was stored before this one.
    """

    format: int = _FORMAT
    id: str = ""
    latest: list[Entry] = []
    earlier: Link | None = None
    made_table: bool = False
    untyped: list[str] = []
    snake_case: bool = False
    versioned_at: datetime | None = None
    replaces: str | None = None

    @classmethod
    def of(cls, table: LakeTable) -> Ledger:
        """Read the ledger of the last load that is in a table. It is empty if there is none."""
        ledger = cls._decoded(table, table.stored_ledger())
        while ledger.latest and ledger.latest[-1].is_undone(table):
            if ledger.replaces is None:
                return cls()
            content = table.storage.read_bytes(_replaced_url(table, ledger.replaces))
            if content is None and table.files():
                raise TargetError(
                    f"{table.label} has been rolled back, and has lost the file "
                    f"{FOLDER}/ledgers/{ledger.replaces}.json.gz, which says what had been loaded "
                    "by then. Put it back, or empty the table so that everything is loaded again.",
                    code="ledger_missing",
                )
            ledger = cls._decoded(table, content and gzip.decompress(content))
        return ledger

    @classmethod
    def _decoded(cls, table: LakeTable, content: bytes | None) -> Ledger:
        ledger = msgspec.json.decode(content, type=cls) if content else cls()
        if ledger.format > _FORMAT:
            raise TargetError(f"A newer Clearwell has loaded {table.label}. Upgrade to load it.")
        return ledger

    def entry_of(self, table: LakeTable, pipeline: str, run_id: str) -> Entry | None:
        """Find the entry of a load, if it has landed."""
        for entry in self.latest:
            if (entry.receipt.pipeline, entry.receipt.run_id) == (pipeline, run_id):
                return entry
        archived = self._archived(table, digest([pipeline, run_id])) if self.earlier else None
        return archived.entry if archived and not archived.entry.is_undone(table) else None

    def receipts_for(self, table: LakeTable, request: LoadRequest) -> list[Receipt]:
        """List the latest receipts, a load's own, and all those of data that was read later."""
        own = self.entry_of(table, request.pipeline, request.run_id)
        entries = [*self._archived_since(table, request.read_at), *self.latest]
        if own and own not in entries:
            entries.append(own)
        return [entry.receipt for entry in entries]

    def with_entry(self, table: LakeTable, entry: Entry) -> Ledger:
        """Add an entry. What this archives has landed, so it holds even if the entry does not."""
        latest = [replace(old, receipt=replace(old.receipt, state=None)) for old in self.latest]
        earlier = self.earlier
        if len(latest) >= _LISTED:
            oldest = latest.pop(0)
            name = digest([oldest.receipt.pipeline, oldest.receipt.run_id])
            content = msgspec.json.encode(Archived(oldest, earlier))
            table.storage.write_bytes(self._url(table, name), content)
            read_at = oldest.receipt.read_at
            earlier = Link(name, max(read_at, earlier.read_until) if earlier else read_at)
        archive = self.id or secrets.token_hex(8)
        replaces = self._keep_stored(table)
        return replace(
            self, id=archive, latest=[*latest, entry], earlier=earlier, replaces=replaces
        )

    @classmethod
    def _keep_stored(cls, table: LakeTable) -> str | None:
        """Keep the stored ledger even if its load is undone, as a rollback can be undone too."""
        if (content := table.stored_ledger()) is None:
            return None
        commit_id = cls._decoded(table, content).latest[-1].commit_id
        table.storage.write_bytes(_replaced_url(table, commit_id), gzip.compress(content, 1))
        return commit_id

    def _archived_since(self, table: LakeTable, moment: datetime) -> Iterator[Entry]:
        link = self.earlier
        while link and link.read_until > moment and (found := self._archived(table, link.name)):
            yield found.entry
            link = found.earlier

    def _archived(self, table: LakeTable, name: str) -> Archived | None:
        content = table.storage.read_bytes(self._url(table, name))
        return msgspec.json.decode(content, type=Archived) if content else None

    def _url(self, table: LakeTable, name: str) -> str:
        return f"{table.location}/{FOLDER}/receipts-{self.id}/{name}.json"


def _replaced_url(table: LakeTable, commit_id: str) -> str:
    return f"{table.location}/{FOLDER}/ledgers/{commit_id}.json.gz"
