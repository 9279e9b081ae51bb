"""Phase: declared columns and a list of steps, which make one named table."""

from __future__ import annotations

import copy
import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from typing import TYPE_CHECKING, Any, Literal, get_args

from clearwell.assembly import Definition, run_definition
from clearwell.common.errors import DefinitionError, RunFailed
from clearwell.common.events import ErrorPolicy, Policy
from clearwell.common.limits import RowLimit
from clearwell.common.options import listed, named_options, one_of, policy
from clearwell.connectors.resolving import SourceLike, as_source, as_target
from clearwell.engine.run_options import RunOptions
from clearwell.model.column import Column
from clearwell.model.extras import Extra, ExtraRecords
from clearwell.model.plan import MAIN_SOURCE, PhaseNode
from clearwell.model.step import Step, StepLike, name_of
from clearwell.runs.run import Run
from clearwell.runs.storage.store import Store
from clearwell.steps.declared_only import DeclaredOnly
from clearwell.tables.values import Row, to_rows
from clearwell.user_code.context import Context
from clearwell.user_code.inspection import overrides

if TYPE_CHECKING:
    from clearwell.contracts.writing import TableSchema

OtherColumns = Literal["keep", "drop"]

_PHASER_INTERNALS = ("execute_row_step", "prepare_for_save", "rename_columns")


def refuse_internals(owner: object, methods: Sequence[str], advice: str) -> None:
    """Phaser would call these methods of a subclass, and to pass over them would change results."""
    if own := next((method for method in methods if hasattr(owner, method)), None):
        raise DefinitionError(f"{owner!r} has its own {own}, which is never called. {advice}")


class Phase:
    """Define a phase, which types and checks its columns, and then runs its steps in order.

    Its result is a named table, which is saved as a checkpoint. In a subclass, a class attribute is
    the default for the argument of its name.

    Args:
        name: The name of the phase and of its table. By default it is the name of its class.
        steps: The steps to run: built-in steps, decorated functions, transformers and filters.
        columns: The columns to rename, cast and check before the first step.
        context: A `Context` whose variables the run starts with, and whose error policy is the
            phase's default.
        renumber: Whether to number the rows from 1 again when the phase ends. They keep their
            lines.
        extra_sources: Further tables for Python steps to read, as `ExtraRecords` or `ExtraMapping`.
        extra_outputs: Further tables for Python steps to fill. A plain name stands for
            `ExtraRecords`.
        error_policy: What happens to a bad row in this phase: "collect", "drop_row", "warn" or
            "stop_now". By default it is the pipeline's policy.
        input: The name of the source or earlier phase to read. By default it reads the table before
            it.
        max_dropped: The most rows that this phase may drop: a count such as 100, or a share of its
            input such as "5%".
        contract: A Frictionless Table Schema, or the path of one, which gives further columns and
            checks.
        other_columns: What to do with the input's columns that are not declared: "keep" them, which
            is the default, or "drop" them.

    Raises:
        DefinitionError: If an option is wrong. The message gives the nearest valid one.
    """

    name: str = ""
    steps: Sequence[StepLike] = ()
    columns: Sequence[Column] = ()
    extra_sources: Sequence[Extra | str] = ()
    extra_outputs: Sequence[Extra | str] = ()
    renumber: bool = False
    error_policy: ErrorPolicy | None = None
    input: str | None = None
    max_dropped: float | str | None = None
    contract: str | Path | Mapping[str, Any] | None = None
    other_columns: OtherColumns = "keep"

    @named_options
    def __init__(
        self,
        name: str | None = None,
        steps: Sequence[StepLike] | StepLike | None = None,
        columns: Sequence[Column] | Column | None = None,
        context: Context | None = None,
        renumber: bool | None = None,
        extra_sources: Sequence[Extra | str] | None = None,
        extra_outputs: Sequence[Extra | str] | None = None,
        error_policy: ErrorPolicy | None = None,
        *,
        input: str | None = None,
        max_dropped: float | str | None = None,
        contract: str | Path | Mapping[str, Any] | None = None,
        other_columns: OtherColumns | None = None,
    ) -> None:
        self.name = name or self.name or type(self).__name__
        self.steps = listed(self.steps if steps is None else steps)
        self.columns = listed(self.columns if columns is None else columns)
        self.extra_sources = listed(self.extra_sources if extra_sources is None else extra_sources)
        self.extra_outputs = listed(self.extra_outputs if extra_outputs is None else extra_outputs)
        self.renumber = self.renumber if renumber is None else renumber
        self.error_policy = error_policy or self.error_policy
        self.input = input or self.input
        self.max_dropped = self.max_dropped if max_dropped is None else max_dropped
        self.contract = self.contract if contract is None else contract
        self.other_columns = one_of(
            "other_columns", other_columns or self.other_columns, get_args(OtherColumns)
        )
        self.context = context or Context()
        self.headers: list[str] | None = None
        self.row_data: Any = None
        self.last_run: Run | Any = None  # `Any`, so that a test need not first rule out None
        if not isinstance(self.name, str):
            raise DefinitionError(f"A phase's first argument is its name, not {self.name!r}.")
        if not isinstance(self.contract, str | os.PathLike | Mapping | None):
            raise DefinitionError(f"{self!r}: contract is a Table Schema as a dict, or its path.")
        if self.other_columns == "drop" and not self.columns and self.contract is None:
            raise DefinitionError(f"{self!r} would drop every column, as it declares none.")
        self._own_node(None)

    def __repr__(self) -> str:
        return f"Phase({self.name!r})"

    def load(self, source: Any) -> None:
        """Read the input into `row_data` and `headers`. Override it to read in your own way.

        Args:
            source: The file's path.
        """
        self.load_data(Phase("load").run(source))

    def load_data(self, data: SourceLike) -> None:
        """Take rows, or any other source, as the input of the next `run()`.

        Args:
            data: A list of dicts, a frame, or any other source.
        """
        self.row_data = data
        rows = data if isinstance(data, list) else []
        self.headers = (
            list(dict.fromkeys(key for row in rows if isinstance(row, dict) for key in row)) or None
        )

    def run(
        self, source: SourceLike | None = None, destination: str | os.PathLike[str] | None = None
    ) -> list[Row]:
        """Run the phase on its own, as in a test.

        The run, with its events, is then in `last_run`, and is kept for as long as that object is.

        Args:
            source: The rows or any other source. By default it is what `load_data` was given.
            destination: A file to write the result to.

        Returns:
            The rows of the result, as dicts.

        Raises:
            RunFailed: If the phase fails, as it would in a pipeline.
        """
        if source is not None:
            own = overrides(self, Phase, "load") or overrides(self, Phase, "load_data")
            (self.load if own else self.load_data)(source)
        if self.row_data is None:
            raise DefinitionError(f"{self!r} has no input. Pass a source, or call load_data first.")
        definition = Definition(
            name=self.name,
            sources={MAIN_SOURCE: as_source(self.row_data, MAIN_SOURCE)},
            phases=[replace(self._node(None), input=None)],
            targets=[] if destination is None else [as_target(destination)],
            extra_sources=[each for each in self.extra_sources if isinstance(each, Extra)],
            extra_outputs=self.outputs(),
            variables=self.context.variables,
            context=self.context,
        )
        store = Store(
            tempfile.mkdtemp(prefix="clearwell-"), lasting=Store(self.context.working_dir)
        )
        self.last_run = None
        try:
            self.last_run = run_definition(definition, store, RunOptions())
        except RunFailed as failure:
            self.last_run = failure.run
            raise
        finally:
            weakref.finalize(self.last_run or store, rmtree, store.home, ignore_errors=True)
        self.context.variables.update(self.last_run.context.variables)
        return to_rows(self.last_run.folder.checkpoint(self.name).lazy().collect())

    def outputs(self) -> list[Extra]:
        """The extra outputs that it declares. A bare name means records."""
        return [
            each if isinstance(each, Extra) else ExtraRecords(each) for each in self.extra_outputs
        ]

    def node(self, default_policy: Policy | None = None) -> PhaseNode:
        """A frozen copy of the definition, for a pipeline's plan."""
        # A `load` of the user's may call their `load_data`.
        for method in ["run"] if overrides(self, Phase, "load") else ["run", "load_data"]:
            if overrides(self, Phase, method):
                raise DefinitionError(
                    f"{self!r} overrides {method}, which a pipeline does not call. Move that work "
                    "to a @batch_step, or to the first phase's load."
                )
        return self._node(default_policy)

    def table_schema(self) -> TableSchema:
        """Write the Frictionless Table Schema of the rows that the phase accepts.

        Returns:
            The schema, with its `descriptor`, `to_json()`, and a list of what is
            `not_carried_over`.
        """
        from clearwell.contracts.writing import table_schema

        return table_schema(self._with_contract(self._own_node(None)))

    def _node(self, default_policy: Policy | None) -> PhaseNode:
        node = self._with_contract(self._own_node(default_policy))
        if self.other_columns == "keep":
            return node
        declared_only = DeclaredOnly([column.name for column in node.columns])
        return replace(node, steps=(declared_only, *node.steps))

    def _with_contract(self, node: PhaseNode) -> PhaseNode:
        if self.contract is None:
            return node
        from clearwell.contracts.reading import with_contract

        return with_contract(node, self.contract)

    def _own_node(self, default_policy: Policy | None) -> PhaseNode:
        refuse_internals(self, _PHASER_INTERNALS, "Move that work to a column or a step.")
        own_policy = policy(self.error_policy)
        if own_policy is None and policy(self.context.error_policy) != "collect":
            own_policy = policy(self.context.error_policy)
        for column in self.columns:
            if not isinstance(column, Column):
                raise DefinitionError(
                    f"{self!r}: columns holds {column!r}. Write Column('name'), or a typed column."
                )
        return PhaseNode(
            name=self.name,
            input=getattr(self.input, "name", self.input),
            columns=tuple(map(copy.copy, self.columns)),
            steps=tuple(map(self._step, self.steps)),
            policy=own_policy or default_policy or "collect",
            renumber=self.renumber,
            max_dropped=RowLimit.parse("max_dropped", self.max_dropped),
            needs=tuple(getattr(each, "name", str(each)) for each in self.extra_sources),
            outputs=tuple(each.name for each in self.outputs()),
        )

    def _step(self, step: Any) -> Step:
        if hasattr(step, "as_step") and not isinstance(step, type):
            step = step.as_step()  # an object of the user's, such as a Transformer
        if isinstance(step, Step):
            return copy.copy(step)
        if isinstance(step, Column):
            raise DefinitionError(
                f"{self!r}: {step!r} is a column, not a step. Put it in columns=."
            )
        built_in = hasattr(step, "as_step") or getattr(step, "__module__", "").startswith(
            "clearwell."
        )
        advice = (
            "Call it, with its arguments."
            if built_in
            else "Decorate it with @row_step or another kind of step."
        )
        raise DefinitionError(f"{self!r}: {name_of(step)} is not a step. {advice}")
