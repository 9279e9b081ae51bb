"""Target: anything that a table can be loaded into."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
import polars as pl

from clearwell.context import Context

Mode = Literal["create", "append", "replace", "upsert", "sync"]
MODES: tuple[Mode, ...] = ("create", "append", "replace", "upsert", "sync")

Guarantee = Literal["transactional", "idempotent", "at least once"]


@dataclass(frozen=True)
class Load:
    """One load of one table into one target."""

    pipeline: str
    run_id: str
    position: int
    """The target's place in the pipeline's list. With the above, it is the receipt's key."""
    read_at: datetime
    """When the sources were read, so that old data cannot replace newer."""
    schema: pl.Schema
    """The table's columns, without identity."""
    batches: Iterable[pl.DataFrame]
    """The rows, with identity, to be read once. Phases may still be running: if one fails, the
    iteration raises, and the target must be left as it was."""
    context: Context
    scratch: Path
    """A private folder that is removed when the run ends."""
    state: Mapping[str, Any] = field(default_factory=dict)
    """What the sources want back next time, by source name, to be stored with the receipt. It is
    JSON, and complete only once `batches` is spent."""
    dry_run: bool = False
    """Change nothing, and report what a real load would do."""


class Loaded(msgspec.Struct, kw_only=True):
    """What a load did."""

    inserted: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    repeated: bool = False
    """The load had landed before, so nothing was done now. The counts are those of that time."""
    notes: list[str] = []


class Target(ABC):
    """A place to load into. It holds no state."""

    guarantee: Guarantee
    mode: Mode = "replace"
    key: Sequence[str] = ()
    """The columns that identify a row. The engine takes out rows with a null or repeated key."""
    input: str | None = None
    """The named table to load. By default, the last."""
    streams: bool = False
    """Whether it can take rows while phases still run, and undo that."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What the summary calls it. It holds no credentials."""

    def resolved(self, variables: Mapping[str, Any]) -> Self:
        """The target with a run's variables filled in."""
        return self

    def local_paths(self) -> list[Path]:
        """The files that it overwrites."""
        return []

    def recall(self, pipeline: str, position: int) -> Mapping[str, Any]:
        """The `Load.state` that this pipeline last committed here."""
        return {}

    @abstractmethod
    def load(self, load: Load) -> Loaded:
        """Write all the rows or none. Raises `TargetError` if it cannot."""
