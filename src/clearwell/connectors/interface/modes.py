"""The load modes. Code asks a mode what it does, and never tests its name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

ModeName = Literal["create", "append", "replace", "upsert", "sync", "history"]
"""The name of a load mode, as `mode=` takes it."""


@dataclass(frozen=True)
class Mode:
    """Describe what a load does to the rows that its target already has.

    Attributes:
        name: What users call it.
        needs_key: Whether input rows are matched to the target's by key. If not, all are added.
        removes_rows: Whether the rows that the input lacks are taken away. Such a load needs an
            input that is whole and not empty.
        repeatable: Whether loading the same rows twice gives the same as loading them once.
        needs_empty_target: Whether a target that has rows is refused.
        keeps_versions: Whether a row that changes or is taken away is closed, by setting its
            `valid_to`, and stays in the target.
        deleted_column: A boolean column of the input. A row that is taken away stays in the target,
            and gets true there.
        follows_log: Whether the load is one of many from a change log. Its columns count even if it
            has no rows, and its receipt may take the place of the one before.
    """

    name: ModeName
    needs_key: bool = False
    removes_rows: bool = False
    repeatable: bool = True
    needs_empty_target: bool = False
    keeps_versions: bool = False
    deleted_column: str | None = None
    follows_log: bool = False

    def __str__(self) -> str:
        return self.name


CREATE = Mode("create", needs_empty_target=True)
"""Load a target that has no rows, and refuse one that has."""
APPEND = Mode("append", repeatable=False)
"""Add the rows to those that the target has."""
REPLACE = Mode("replace", removes_rows=True)
"""Put the rows in place of those that the target has."""
UPSERT = Mode("upsert", needs_key=True)
"""Insert the rows with a new key, and update the others."""
SYNC = Mode("sync", needs_key=True, removes_rows=True)
"""Upsert the rows, and delete those whose keys the input lacks."""
HISTORY = Mode("history", needs_key=True, removes_rows=True, keeps_versions=True)
"""Keep every version of each row, with the times between which it was valid."""

MODES: dict[str, Mode] = {
    mode.name: mode for mode in (CREATE, APPEND, REPLACE, UPSERT, SYNC, HISTORY)
}
"""Every mode, by its name."""
