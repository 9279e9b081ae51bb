"""Pipeline: sources, phases and targets, ready to run."""

from __future__ import annotations

import copy
import functools
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from clearwell import outputs
from clearwell.assembly import Definition, run_definition
from clearwell.common import settings
from clearwell.common.errors import DefinitionError, RunFailed, suggest
from clearwell.common.events import ErrorPolicy
from clearwell.common.limits import RowLimit
from clearwell.common.options import (
    OneOrMany,
    listed,
    named_options,
    policy,
    refuse_unknown,
    whole_number,
)
from clearwell.connectors import Source, Target
from clearwell.connectors.files.file import File
from clearwell.connectors.resolving import (
    NamedSources,
    SourceLike,
    TargetLike,
    as_source,
    as_target,
)
from clearwell.engine.run_options import CommandOptions, RunOptions, Workers
from clearwell.model.extras import Extra, ExtraRecords
from clearwell.model.plan import MAIN_SOURCE
from clearwell.model.scheduling import SchedulingOptions
from clearwell.monitoring.monitored import monitored
from clearwell.phase import Phase, refuse_internals
from clearwell.runs.run import Run
from clearwell.runs.storage.store import Store
from clearwell.tables.values import Row
from clearwell.user_code.context import Context, merged
from clearwell.user_code.inspection import dag_being_imported, defining_file, overrides

if TYPE_CHECKING:
    from clearwell.monitoring.alerts import Recipient

_PHASER_INTERNALS = (
    "check_extra_outputs",
    "check_output_collision",
    "report_errors_and_warnings",
    "setup_phases",
    "validate_sources",
)
_RUN_OPTIONS = [
    each.name for each in fields(RunOptions) if each.name not in CommandOptions.__optional_keys__
]
_NOT_IN_FILE_NAMES = re.compile(r'[<>:"/\\|?*]')  # on Windows

intercept_run: ContextVar[Callable[[Pipeline], Any] | None] = ContextVar(
    "intercept_run", default=None
)
"""Set while a command imports a pipeline's file, so that a `run()` in that file does not run."""


class Pipeline:
    """Define a pipeline, which reads its sources, runs its phases in order, and loads its targets.

    Making a pipeline reads and writes nothing: `run` does that. In a subclass, a class attribute is
    the default for the argument of its name.

    Args:
        name: The name under which its runs and receipts are kept.
        source: What to read: a path or URL, a connector such as `File` or `Table`, a frame, rows,
            or a function that gives rows. A dict names several sources, and the first phase reads
            the first of them.
        phases: The phases to run, in order. Each is a `Phase`, or a subclass of it.
        target: What to load: a path or URL, a connector, a function that takes a Polars frame, or a
            list of these. With none, the last table is saved as CSV in the working folder.
        working_dir: The folder or bucket in which runs are kept. By default it is `CLEARWELL_HOME`,
            or else `.clearwell`.
        error_policy: What happens to a bad row, unless its phase, column or step says otherwise.
            "collect", the default, finishes the phase and then fails the run. "drop_row" sets the
            row aside, "warn" lets it go on, and "stop_now" fails the run at once.
        extra_sources: Further tables for Python steps to read, as `ExtraRecords` or `ExtraMapping`.
        extra_outputs: Further tables for Python steps to fill. A plain name stands for
            `ExtraRecords`.
        variables: The defaults for a run's variables. `{name}` in a path, a URL or a table's name
            takes one. A value that is given as text, as by `--var`, gets the type of its default.
        secrets: The names of the variables whose values must never be shown.
        max_dropped: The most rows that a run may drop and still succeed: a count such as 100, or a
            share of the rows read such as "5%".
        keep_runs: How many of the latest successful runs keep their tables.
        one_transaction: Whether all the targets land together or not at all. They must be tables of
            one database. Otherwise each commits by itself, in order.
        verbose: Whether to print each run's summary, on standard error.
        schedule: When the server or Airflow runs it: five cron fields, a name such as "@daily", or
            an interval such as "15m".
        timezone: The time zone of the schedule and of a backfill's dates. By default it is UTC.
        catch_up: Whether to run every scheduled time that was missed in an outage or a pause. By
            default it does so if a source or target takes a variable such as `{date}`.
        retries: How many more attempts the server, a backfill or Airflow makes after a failure.
        retry_delay: How long to wait before each retry, in seconds or as text such as "10m". By
            default it is a minute.
        timeout: How long one such attempt may take, in seconds or as text such as "1h".
        after: The pipelines, or their names, whose success starts this one.
        max_concurrent: How many of its runs may go at once.
        on_success: Whom to tell when a run has succeeded: a webhook's URL, "mailto:ADDRESS",
            "env:NAME" for a variable that holds one, a function that takes an `Alert`, or a list of
            these.
        on_failure: Whom to tell when a run has failed, in the same forms as `on_success`.

    Raises:
        DefinitionError: If an option is wrong. The message gives the nearest valid one.
    """

    name: str = "pipeline"
    source: SourceLike | NamedSources | None = None
    phases: Sequence[Phase | type[Phase]] = ()
    target: TargetLike | Sequence[TargetLike] | None = None
    working_dir: str | os.PathLike[str] | None = None
    error_policy: ErrorPolicy | None = None
    extra_sources: Sequence[Extra] = ()
    extra_outputs: Sequence[Extra | str] = ()
    variables: Mapping[str, Any] | None = None
    secrets: Sequence[str] = ()
    max_dropped: float | str | None = None
    keep_runs: int = settings.KEEP_RUNS
    one_transaction: bool = False
    verbose: bool = False
    # How it runs unattended.
    schedule: str | timedelta | None = None
    timezone: str | None = None
    catch_up: bool | None = None
    retries: int = 0
    retry_delay: str | float | timedelta | None = None
    timeout: str | float | timedelta | None = None
    after: OneOrMany[str | Pipeline] = ()
    max_concurrent: int | None = None
    on_success: Recipient | Sequence[Recipient] = ()
    on_failure: Recipient | Sequence[Recipient] = ()

    @named_options
    def __init__(
        self,
        name: str | None = None,
        *,
        source: SourceLike | NamedSources | None = None,
        phases: Sequence[Phase | type[Phase]] | None = None,
        target: TargetLike | Sequence[TargetLike] | None = None,
        working_dir: str | os.PathLike[str] | None = None,
        error_policy: ErrorPolicy | None = None,
        extra_sources: Sequence[Extra] | None = None,
        extra_outputs: Sequence[Extra | str] | None = None,
        variables: Mapping[str, Any] | None = None,
        secrets: Sequence[str] | None = None,
        max_dropped: float | str | None = None,
        keep_runs: int | None = None,
        one_transaction: bool | None = None,
        verbose: bool | None = None,
        schedule: str | timedelta | None = None,
        timezone: str | None = None,
        catch_up: bool | None = None,
        retries: int | None = None,
        retry_delay: str | float | timedelta | None = None,
        timeout: str | float | timedelta | None = None,
        after: OneOrMany[str | Pipeline] | None = None,
        max_concurrent: int | None = None,
        on_success: Recipient | Sequence[Recipient] | None = None,
        on_failure: Recipient | Sequence[Recipient] | None = None,
    ) -> None:
        for option, value in list(locals().items()):
            if value is not None and option != "self":
                setattr(self, option, value)
        if not isinstance(self.name, str) or not self.name:
            raise DefinitionError(f"A pipeline's first argument is its name, not {self.name!r}.")
        self.context = Context(
            self.variables, self.working_dir, policy(self.error_policy) or "collect", self.verbose
        )
        self.phases = [_phase(each) for each in listed(self.phases)]
        if isinstance(self.extra_sources, Mapping):
            raise DefinitionError(
                "extra_sources is a list of ExtraMapping and ExtraRecords, not a dict. To read "
                "several tables, name them in source, as in source={'orders': ..., 'shops': ...}."
            )
        RowLimit.parse("max_dropped", self.max_dropped)
        whole_number("keep_runs", self.keep_runs, least=0)
        self._given = self.source
        self._sources = _named_sources(self.source)
        SchedulingOptions.of(self)
        self.file = defining_file()
        """The file that `clearwell resume` finds the pipeline in."""

    def __repr__(self) -> str:
        return f"Pipeline({self.name!r})"

    def run(
        self,
        variables: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        *,
        from_phase: str | None = None,
        from_run: str | None = None,
        dry_run: bool = False,
        limit: int | None = None,
        verify: bool = False,
        resend: bool = False,
        use_saved: bool = False,
        reread: bool = False,
        full_refresh: bool = False,
        new_feed: bool = False,
        moved_from: str | None = None,
        add_rows: bool = False,
        allow_deletes: bool = False,
        append_id: str | None = None,
        partial: str | None = None,
        cluster: Workers | None = None,
        alerts: bool = True,
        **internal: Unpack[CommandOptions],
    ) -> Run:
        """Run the pipeline. No target changes until every phase and check has passed.

        Args:
            variables: The run's variables, which outrank the pipeline's defaults.
            run_id: A name for the run. The same one again continues a run that is unfinished, and
                does nothing for one that has finished. By default a new one is made.
            from_phase: The phase to start at. The tables before it are taken from an earlier run.
            from_run: The id of that earlier run. By default it is the latest.
            dry_run: Whether to do everything but change the targets, and count what each load would
                do.
            limit: How many rows of the main source to read. It makes the run a dry run.
            verify: Whether to compare a replication's copies with their sources, and change
                nothing.
            resend: Whether to send rows to a target that may already have them, from an earlier
                attempt or an unfinished run.
            use_saved: Whether to go on with the run's saved rows, though the input has changed or a
                later run has landed.
            reread: Whether a run that is continued reads its sources again. An append that has
                landed stays as it is.
            full_refresh: Whether to read each source from its start, and load it in place of the
                rows that it has loaded before.
            new_feed: Whether a source that its target has no state for is really a new one, and not
                an old one at a new address.
            moved_from: The old address of a source that has moved. The source takes over its state.
            add_rows: Whether to add the rows to a target whose mode would replace its own, as for
                corrected rejects.
            allow_deletes: Whether a load may take away more rows than `max_deleted` allows.
            append_id: An id that several runs share, so that none repeats another's append. By
                default it is the run id.
            partial: The reason why this run has only a part of the data, if so. A mode that removes
                the rows which the input lacks then refuses it.
            cluster: A `clearwell.cluster.Cluster`, whose workers share the work.
            alerts: Whether to tell `on_success` or `on_failure` how the run has ended.
            **internal: What Clearwell's own commands pass. A program has no use for it.

        Returns:
            The run, with its tables, events and counts.

        Raises:
            RunFailed: If the run does not succeed. Its `run` has the events.
            DefinitionError: If the pipeline or an option is wrong.
        """
        if intercept := intercept_run.get():
            return intercept(self)  # type: ignore[no-any-return]
        if dag := dag_being_imported():
            raise DefinitionError(
                f"Pipeline {self.name!r} would run each time that Airflow reads {dag}. Put its "
                'run() under if __name__ == "__main__", or give the DAG its file\'s path and do '
                "not import it."
            )
        for end in internal.keys() & {"source", "target"}:
            raise DefinitionError(
                f"run has no option {end!r}. To run a copy of the pipeline with another {end}, "
                f"call swapped({end}=...).run()."
            )
        refuse_unknown("run", internal.keys() - CommandOptions.__optional_keys__, _RUN_OPTIONS)
        internal.setdefault("definition", self.file)
        request = RunOptions(
            dict(variables or {}),
            None if run_id is None else str(run_id),
            from_phase=from_phase,
            from_run=from_run,
            dry_run=dry_run,
            limit=limit,
            verify=verify,
            resend=resend,
            use_saved=use_saved,
            reread=reread,
            full_refresh=full_refresh,
            new_feed=new_feed,
            moved_from=moved_from,
            add_rows=add_rows,
            allow_deletes=allow_deletes,
            append_id=append_id,
            partial=partial,
            cluster=cluster,
            alerts=alerts,
            **internal,
        )
        return monitored(self, request, functools.partial(self._run, watched="watcher" in internal))

    def _run(self, request: RunOptions, *, watched: bool) -> Run:
        try:
            run = run_definition(
                self.definition(request.overrides), Store(self.working_dir), request
            )
        except RunFailed as failure:
            self._report(failure.run, watched=watched)
            raise
        self._report(run, watched=watched)
        return run

    def definition(self, moved: Mapping[str, str] | None = None) -> Definition:
        """Make a frozen copy of the pipeline, with these sources read from other places."""
        refuse_internals(self, _PHASER_INTERNALS, "Do that work before or after run().")
        default_policy = policy(self.error_policy) or "collect"
        phases = self._named_phases()
        extra_sources = [
            *self.extra_sources,
            *(each for phase in phases for each in phase.extra_sources),
        ]
        extras = [each for each in extra_sources if isinstance(each, Extra)]
        moved, names = dict(moved or {}), [each.name for each in extras]
        # The names of a source's tables are known only once a run is planned.
        has_tables = any(overrides(source, Source, "tables") for source in self._sources.values())
        known = (MAIN_SOURCE, *self._sources, *names)
        tables = [name for name in moved if has_tables and name not in known]
        swapped_tables = {name: as_source(moved.pop(name), name) for name in tables}
        return Definition(
            name=self.name,
            sources=self._all_sources(moved, names),
            swapped_tables=swapped_tables,
            phases=[phase.node(default_policy) for phase in phases],
            targets=[as_target(each) for each in listed(self.target)] or self._default_targets(),
            extra_sources=extras,
            extra_outputs=self._outputs(),
            variables={
                name: value
                for context in (*(phase.context for phase in phases), self.context)
                for name, value in context.defaults().items()
            },
            secrets=listed(self.secrets),
            policy=default_policy,
            max_dropped=RowLimit.parse("max_dropped", self.max_dropped),
            keep_runs=self.keep_runs,
            one_transaction=self.one_transaction,
            context=merged(self.context, (phase.context for phase in phases)),
            swapped={name: self._sources.get(name) for name in map(self._source_name, moved)},
        )

    def swapped(
        self,
        *,
        source: SourceLike | NamedSources | None = None,
        target: TargetLike | Sequence[TargetLike] | None = None,
        working_dir: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Make a copy for a test, with another source or target, and with no alerts.

        Args:
            source: What to read in place of the first source, or a dict of such by their names.
            target: What to load in place of all the targets. By default, the last table is only
                saved in the working folder.
            working_dir: Where its runs are kept, if not with the pipeline's own.

        Returns:
            The copy. The pipeline itself is not changed.
        """
        others = {self._source_name(name): each for name, each in _named_sources(source).items()}
        known = [self._source_name(MAIN_SOURCE), *self._sources]
        known += [getattr(each, "name", each) for each in self.extra_sources]
        for name in others.keys() - set(known):
            raise DefinitionError(f"There is no source {name!r}. {suggest(name, known)}")
        twin = copy.copy(self)
        twin._sources = self._sources | others
        twin.target, twin.working_dir = target, working_dir or self.working_dir
        twin.on_success = twin.on_failure = ()
        twin.file = None  # or `clearwell resume` would go on with the real ends
        return twin

    def init_source(self, name: str | Extra, source_path: SourceLike) -> None:
        """Say where an extra source is read from.

        Args:
            name: The extra source, or its name.
            source_path: Its path or URL, or any other source.
        """
        if isinstance(name, Extra):
            self.extra_sources, name = [*self.extra_sources, name], name.name
        self._sources[name] = as_source(source_path, name)

    def expected_outputs(self) -> list[Path]:
        """List the files that a run writes, apart from those in its own folder."""
        targets = [as_target(each) for each in listed(self.target)]
        paths = [
            path for target in targets or self._default_targets() for path in target.local_paths()
        ]
        return paths if targets else [*paths, settings.home(self.working_dir) / outputs.EVENTS_FILE]

    @classmethod
    def phase_save_filename(cls, phase: Phase | type[Phase]) -> str:
        """Name the file in which a pipeline with no target saves its last phase.

        Args:
            phase: The phase, or its class.
        """
        return f"{phase.name or getattr(phase, '__name__', '')}_output.csv"

    @classmethod
    def load(cls, source: Any) -> list[Row]:
        """Read the records of a file. Override it to read the pipeline's files in your own way.

        Args:
            source: The file's path.

        Returns:
            The records, as dicts.
        """
        return Phase("load").run(source)

    def save(self, results: list[Row], destination: str | os.PathLike[str]) -> None:
        """Write records to a file. Override it to save the outputs of a pipeline with no target.

        Args:
            results: The records, as dicts.
            destination: The file's path.
        """
        Phase("save").run(results, destination)

    def _all_sources(self, moved: Mapping[str, str], extras: list[str]) -> dict[str, Source]:
        if self.source is not self._given:
            self._sources, self._given = self._sources | _named_sources(self.source), self.source
        main = self._source_name(MAIN_SOURCE)
        sources = dict(self._sources)
        for name, place in moved.items():
            name = self._source_name(name)
            if name not in (valid := [main, *sources, *extras]):
                raise DefinitionError(f"There is no source {name!r}. {suggest(name, valid)}")
            sources[name] = (
                as_source(place, name)
                if name not in sources
                else sources[name].relocated(as_source(place, name))
            )
        if main not in sources:
            raise DefinitionError(
                f"{self!r} has no source. Give it source=, or pass --source PATH."
            )
        sources = {main: sources[main], **sources}
        return {name: self._through_load(source, name == main) for name, source in sources.items()}

    def _source_name(self, name: str) -> str:
        """`source` also stands for the first of several named sources."""
        if name == MAIN_SOURCE and isinstance(self.source, Mapping):
            return str(next(iter(self.source), MAIN_SOURCE))
        return name

    def _through_load(self, source: Source, is_main: bool) -> Source:
        """`source`, read by the user's own `load` if the pipeline or its first phase has one."""
        first = next(iter(self._named_phases()), None)
        if not isinstance(source, File):
            return source
        if is_main and first is not None and overrides(first, Phase, "load"):

            def by_phase(path: str) -> Any:
                phase = copy.copy(first)
                phase.load(path)
                return phase.row_data

            return outputs.LoadedBy(by_phase, source)
        return outputs.LoadedBy(self.load, source) if overrides(self, Pipeline, "load") else source

    def _named_phases(self) -> list[Phase]:
        """The phases, where a second one that has only its class's name gets a number."""
        phases: list[Phase] = []
        for phase in map(_phase, self.phases):
            twins = sum(type(other) is type(phase) for other in phases)
            if phase.name == type(phase).__name__ and any(
                other.name == phase.name for other in phases
            ):
                phase = copy.copy(phase)
                phase.name = f"{phase.name}_{twins + 1}"
            phases.append(phase)
        return phases

    def _outputs(self) -> list[Extra]:
        own = [
            each if isinstance(each, Extra) else ExtraRecords(each) for each in self.extra_outputs
        ]
        return [*(each for phase in self._named_phases() for each in phase.outputs()), *own]

    def _default_targets(self) -> list[Target]:
        home, phases = settings.home(self.working_dir), self._named_phases()
        save = self.save if overrides(self, Pipeline, "save") else None
        files: dict[str | None, str] = {
            None: self.phase_save_filename(phases[-1]) if phases else "source_output.csv"
        }
        files |= {extra.name: f"{extra.name}.csv" for extra in self._outputs()}
        return [
            outputs.OutputFile(home / _NOT_IN_FILE_NAMES.sub("_", file), table, save)
            for table, file in files.items()
        ]

    def _report(self, run: Run, *, watched: bool) -> None:
        self.context.take_up(run.context)
        if not (listed(self.target) or run.already_done or run.manifest.dry_run):
            outputs.write_events(run, settings.home(self.working_dir))
        if self.verbose and not watched:  # a command prints the summary itself
            sys.stderr.write(f"{run.summary()}\n")


def _phase(phase: Any) -> Phase:
    phase = phase() if isinstance(phase, type) and issubclass(phase, Phase) else phase
    if not isinstance(phase, Phase):
        raise DefinitionError(
            f"phases holds {phase!r}, which is not a Phase. Write Phase(name, steps=[...])."
        )
    return phase


def _named_sources(source: Any) -> dict[str, Source]:
    named = (
        source if isinstance(source, Mapping) else {} if source is None else {MAIN_SOURCE: source}
    )
    return {name: as_source(each, name) for name, each in named.items()}
