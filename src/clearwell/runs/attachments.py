"""Python values kept beside checkpoints, for what a table cannot hold, such as a pandas index."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clearwell.runs.folder import RunFolder
from clearwell.runs.sealed import Seal

ATTACHMENT = "attachment.sealed"


@dataclass(frozen=True)
class Attachments:
    """One run's attachments. Each is resumed, copied and pruned together with its table."""

    folder: RunFolder
    seal: Seal
    partial: str | None = None
    """Why the run has only part of the data, if so."""

    def put(self, table: str, value: Any) -> None:
        """Attach `value` to a table that is being made. Raises `StoreError` if it cannot."""
        self._path(table).write_bytes(self.seal.dumps(value))

    def has(self, table: str) -> bool:
        """Whether anything is attached to the table."""
        return self._path(table).exists()

    def get(self, table: str) -> Any:
        """A new copy of what is attached to the table."""
        return self.seal.loads(self._path(table).read_bytes())

    def _path(self, table: str) -> Path:
        return self.folder.folder_of(self.folder.record(table)) / ATTACHMENT
