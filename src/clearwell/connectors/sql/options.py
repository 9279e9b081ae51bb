"""The options of a `Table` that say how its rows and columns are changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from clearwell.connectors import UPSERT, DefinitionError, Mode, Naming

NewColumns = Literal["add", "refuse"]
SchemaChanges = Literal["evolve", "freeze", "reject"]
SCHEMA_CHANGES: tuple[SchemaChanges, ...] = ("evolve", "freeze", "reject")


@dataclass(frozen=True)
class TableOptions:
    """See `Table` for what each means."""

    key: Sequence[str]
    replace_by: Sequence[str]
    update: bool
    schema_changes: SchemaChanges
    new_columns: str
    allow_text: Sequence[str]
    allow_cascade: bool
    is_replica: bool = False
    naming: Naming = field(default_factory=Naming)

    def check(self, mode: Mode) -> None:
        """Refuse options that do not go together, or with the target's mode."""
        if self.allow_text and self.schema_changes != "evolve":
            raise DefinitionError('allow_text goes with schema_changes="evolve".')
        if not self.update and mode != UPSERT:
            raise DefinitionError("update=False goes with mode 'upsert', and a key=.")
