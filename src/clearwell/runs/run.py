"""Run: what `Pipeline.run` returns."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from clearwell.context import Context
from clearwell.errors import StoreError
from clearwell.events import EVENT_COLUMNS
from clearwell.runs.folder import RunFolder
from clearwell.runs.manifest import Manifest
from clearwell.runs.store import Store
from clearwell.runs.summary import summarize
from clearwell.tables import json
from clearwell.tables.identity import without_identity


class Run:
    """A run of a pipeline, read from its folder."""

    def __init__(self, folder: RunFolder, context: Context | None = None) -> None:
        self.folder = folder
        self.context = context or Context(folder.manifest.variables)
        self.already_done = False
        """Whether it had succeeded before this call, which then did nothing."""

    @classmethod
    def open(
        cls,
        run_id: str | None = None,
        *,
        pipeline: str | None = None,
        working_dir: str | os.PathLike[str] | None = None,
    ) -> Run:
        """An earlier run: the one with this id, or the latest."""
        return cls(Store(working_dir).find(run_id, pipeline))

    def __repr__(self) -> str:
        return f"<Run {self.id} of {self.manifest.pipeline}: {self.status}>"

    @property
    def manifest(self) -> Manifest:
        """Its counts, step by step, and all else that is known of it."""
        return self.folder.manifest

    @property
    def id(self) -> str:
        """The run id."""
        return self.manifest.run_id

    @property
    def status(self) -> str:
        """`running`, `succeeded`, `failed` or `interrupted`."""
        return self.manifest.status

    @property
    def path(self) -> Path:
        """Its folder."""
        return self.folder.path

    def table(self, name: str | None = None) -> pl.DataFrame:
        """A source, a phase's result or an extra output; by default the last phase's result."""
        if name is None:
            flow = self.manifest.of_kind("phase") or self.manifest.of_kind("source")[:1]
            if not flow:
                raise StoreError(f"Run {self.id} made no table.")
            name = flow[-1].name
        return json.as_plain_text(without_identity(self.folder.checkpoint(name).lazy()).collect())

    def events(self) -> pl.DataFrame:
        """Each error, warning, dropped row and filtered row, in the order of the steps."""
        return self.folder.events().select(EVENT_COLUMNS).collect()

    def summary(self) -> str:
        """The run in a few lines."""
        return summarize(self.folder)

    def to_dict(self) -> dict[str, Any]:
        """The manifest as plain values, with each table's totals in place of its files."""
        content: dict[str, Any] = msgspec.to_builtins(self.manifest)
        for name, record in self.manifest.tables.items():
            table = content["tables"][name]
            del table["parts"]
            table["rows"] = record.rows
            table |= {
                each: record.total(each) for each in ("dropped", "filtered", "errors", "warnings")
            }
        return content
