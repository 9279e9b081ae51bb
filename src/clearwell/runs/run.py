"""Run: what `Pipeline.run` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from clearwell.common.advice import Interface
from clearwell.common.events import EVENT_COLUMNS
from clearwell.runs.explain.lineage import last_table
from clearwell.runs.storage.folder import RunFolder
from clearwell.runs.storage.manifest import Manifest, Status
from clearwell.runs.storage.store import Store
from clearwell.runs.summary import summarize
from clearwell.tables import json
from clearwell.tables.identity import without_identity
from clearwell.user_code.context import Context

if TYPE_CHECKING:  # a run that nobody asks about should not pay to import these
    from clearwell.runs.diff.compare import Diff
    from clearwell.runs.explain.profile import Profile
    from clearwell.runs.explain.rejects import Reason
    from clearwell.runs.explain.why import Story


class Run:
    """Look into one run of a pipeline: its tables, events, counts and report.

    `Pipeline.run` returns one, and `Run.open` finds an earlier one.

    Args:
        folder: The folder in which the run is kept.
        context: The context that the run's steps had, if it was made by this process.
    """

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
        """Open an earlier run.

        Args:
            run_id: The run's id. By default the latest run is opened.
            pipeline: The name of the pipeline whose runs to look in. By default, all are looked in.
            working_dir: Where the runs are kept, if not in the default place.

        Raises:
            ClearwellError: If there is no such run.
        """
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
    def status(self) -> Status:
        """`running`, `succeeded`, `failed` or `interrupted`."""
        return self.manifest.status

    @property
    def path(self) -> Path:
        """Its folder."""
        return self.folder.path

    def table(self, name: str | None = None) -> pl.DataFrame:
        """Read one of the run's tables into memory.

        This is the data itself, so sensitive columns are not masked.

        Args:
            name: The name of a source, a phase or an extra output. By default it is the last phase.
        """
        if name is None:
            name = last_table(self.folder).name
        return json.as_plain_text(without_identity(self.folder.checkpoint(name).lazy()).collect())

    def events(self) -> pl.DataFrame:
        """List each error, warning, dropped row and filtered row, in the order of the steps.

        Returns:
            A frame with the columns `kind`, `phase`, `step`, `source`, `line`, `column`, `value`
            and `message`.
        """
        return self.folder.events().select(EVENT_COLUMNS).collect()

    def summary(self, interface: Interface = "python") -> str:
        """Describe the run in a few lines of text.

        Args:
            interface: Where the reader is, so that any advice names Python's options or the
                command's flags.
        """
        return summarize(self.folder, interface=interface)

    def why(
        self,
        line: int | None = None,
        *,
        source: str | None = None,
        where: Mapping[str, Any] | None = None,
        row: int | None = None,
        table: str | None = None,
        limit: int = 5,
    ) -> list[Story]:
        """Tell what happened to a record at each step. Name it by `line`, by `where` or by `row`.

        Args:
            line: The line on which the record starts in its source.
            source: The source or file that has that line. By default it is the main source.
            where: The values that the record has, by column, such as `{"id": 7}`.
            row: The position of a row in `table`, counted from 1, to follow back to its source.
            table: The table that `row` or `where` refers to. For `row`, it is by default the last.
            limit: The most records to tell of.

        Returns:
            The story of each record, with its `stages` and its `loads`.
        """
        from clearwell.runs.explain.search import why

        return why(self.folder, line, source=source, where=where, row=row, table=table, limit=limit)

    def diff(
        self,
        phase: str | None = None,
        *,
        against: Run | None = None,
        key: str | Sequence[str] = (),
        rows: int = 20,
    ) -> Diff:
        """Show what a phase or the whole pipeline changed, or how two runs differ.

        Args:
            phase: The phase to look at. By default it is the whole pipeline.
            against: Another run, whose table is then compared with this run's.
            key: The columns by which rows are paired.
            rows: The most rows to give as examples.
        """
        from clearwell.runs.explain import changes

        key = [key] if isinstance(key, str) else key
        if against is not None:
            return changes.runs_diff(against.folder, self.folder, phase, key, rows)
        return changes.phase_diff(self.folder, phase, key, rows)

    def reasons(self, examples: int = 3) -> list[Reason]:
        """List the commonest reasons for rejects and warnings, with their counts.

        Args:
            examples: The most example rows to give for each reason.
        """
        from clearwell.runs.explain.rejects import reasons

        return reasons(self.folder, examples)

    def rejects(self, source: str | None = None) -> pl.DataFrame:
        """Read the rejected records, with their cells as they were read and not masked.

        Args:
            source: The name of the source whose records to give. By default, those of all are
                given.
        """
        from clearwell.runs.rejected_rows import rejected_rows

        return without_identity(rejected_rows(self.folder, source))

    def profile(self, table: str | None = None) -> Profile:
        """Summarize what each column of a table holds.

        Args:
            table: The name of a source, a phase or an extra output. By default it is the last
                table.
        """
        from clearwell.runs.explain.profile import profile

        return profile(self.folder, table)

    def previous(self) -> Run | None:
        """Find the pipeline's last successful run before this one, leaving out dry runs.

        Returns:
            That run, or None if there is none.
        """
        from clearwell.runs.explain.movement import previous_run

        folder = previous_run(self.folder)
        return None if folder is None else Run(folder)

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """Make the run's report, as one self-contained HTML page.

        Args:
            path: A file to save the page in.

        Returns:
            The page's HTML.
        """
        from clearwell.runs.report.page import page

        html = page(self.folder)
        if path is not None:
            Path(path).write_text(html, encoding="utf-8")
        return html

    def _repr_html_(self) -> str:
        from clearwell.runs.report.page import brief

        return brief(self.folder)

    def to_dict(self) -> dict[str, Any]:
        """Give the manifest as plain values, with each table's totals in place of its files."""
        from clearwell.runs.explain.sensitive import mask_of

        content: dict[str, Any] = msgspec.to_builtins(self.manifest)
        for name, record in self.manifest.tables.items():
            table = content["tables"][name]
            del table["parts"]
            table["rows"] = record.rows
            table |= {
                each: record.total(each) for each in ("dropped", "filtered", "errors", "warnings")
            }
        return mask_of(self.folder).hide_names(content)
