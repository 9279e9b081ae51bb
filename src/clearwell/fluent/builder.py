"""The chain of calls that builds an ordinary pipeline of one phase."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ParamSpec, Self, TypeVar, Unpack, overload

from marshmallow import Schema

from clearwell import pipeline
from clearwell.common.errors import DefinitionError
from clearwell.common.options import refuse_unknown
from clearwell.connectors.files.file import File
from clearwell.connectors.interface.target import Target
from clearwell.connectors.resolving import SourceLike, TargetLike, as_target
from clearwell.fluent.connectors import FileConnector
from clearwell.fluent.extractors import SchemaHeaders, TableExtractor
from clearwell.fluent.keywords import PipelineKeywords, RunKeywords
from clearwell.fluent.loaders import CKANDatastoreLoader
from clearwell.fluent.steps import FieldColumns, SchemaStep, keys_of
from clearwell.model.step import Step
from clearwell.phase import Phase
from clearwell.runs.run import Run

Made = TypeVar("Made")
Options = ParamSpec("Options")

PHASE = "schema"


class Pipeline:
    """Build a pipeline by a chain: `.connect(...).extract(...).schema(...).load(...).run()`.

    Args:
        name: The pipeline's name.
        display_name: A longer name, for people.
        log_status: Whether to skip a file that is the same as the last one loaded.
        chunk_size: How many rows go to CKAN in one request.
        **options: Options of `clearwell.Pipeline`, such as `error_policy` or `schedule`.
    """

    def __init__(
        self,
        name: str,
        display_name: str | None = None,
        *,
        log_status: bool = False,
        chunk_size: int | None = None,
        **options: Unpack[PipelineKeywords],
    ) -> None:
        self.name = name
        self.display_name = display_name or name
        self._pipeline = pipeline.Pipeline(name, **options)
        self._skipping: dict[str, Any] = {"skip_unchanged": True} if log_status else {}
        self._chunk_size = chunk_size
        self._connection: tuple[FileConnector | None, Any] | None = None
        self._extractor = TableExtractor()
        self._schema: Schema | None = None
        self._targets: list[Target] = []
        self._names: list[str] = []

    def __repr__(self) -> str:
        return f"fluent.Pipeline({self.name!r}, {self.display_name!r})"

    @overload
    def connect(
        self,
        connector: Callable[Options, FileConnector],
        target: str | os.PathLike[str],
        *args: Options.args,
        **options: Options.kwargs,
    ) -> Self: ...

    @overload
    def connect(self, connector: SourceLike) -> Self: ...

    def connect(self, connector: Any, target: Any = None, *args: Any, **options: Any) -> Self:
        """Say where the file is.

        Args:
            connector: A connector's class, such as `FileConnector`, or else any source.
            target: The path or URL, if `connector` is a class.
            *args: That class's arguments.
            **options: That class's options.

        Returns:
            This pipeline, for the next call in the chain.
        """
        if not _is_class(connector, FileConnector):
            if target is not None or options:
                raise DefinitionError(
                    f"connect takes a class such as FileConnector, not {connector!r}."
                )
            self._connection = None, connector
        elif target is None:
            raise DefinitionError(f"connect({connector.__name__}, ...) needs a path or URL.")
        else:
            self._connection = _made(connector, *args, **options), target
        return self

    def extract(
        self,
        extractor: Callable[Options, TableExtractor],
        *args: Options.args,
        **options: Options.kwargs,
    ) -> Self:
        """Say how the file is laid out.

        Args:
            extractor: `CSVExtractor` or `ExcelExtractor`.
            *args: That class's arguments.
            **options: That class's options.

        Returns:
            This pipeline, for the next call in the chain.
        """
        if not (isinstance(extractor, type) and issubclass(extractor, TableExtractor)):
            raise DefinitionError(
                f"extract takes CSVExtractor or ExcelExtractor, not {extractor!r}."
            )
        self._extractor = _made(extractor, *args, **options)
        return self

    def schema(self, schema: type[Schema] | Schema) -> Self:
        """Give the marshmallow schema that each row is loaded through.

        Args:
            schema: A subclass of `BaseSchema`, or an instance of one.

        Returns:
            This pipeline, for the next call in the chain.
        """
        made = schema() if _is_class(schema, Schema) else schema  # type: ignore[operator]
        if not isinstance(made, Schema):
            raise DefinitionError(f"schema takes a subclass of BaseSchema, not {schema!r}.")
        self._schema = made
        return self

    @overload
    def load(
        self,
        loader: Callable[Options, CKANDatastoreLoader | Target],
        *args: Options.args,
        **options: Options.kwargs,
    ) -> Self: ...

    @overload
    def load(self, loader: CKANDatastoreLoader | TargetLike) -> Self: ...

    def load(self, loader: Any, *args: Any, **options: Any) -> Self:
        """Add a target.

        Args:
            loader: A loader's or a target's class, or else any target.
            *args: That class's arguments.
            **options: That class's options.

        Returns:
            This pipeline, for the next call in the chain.
        """
        if isinstance(loader, type):
            loader = _made(loader, *args, **options)
        elif args or options:
            raise DefinitionError(f"load takes options only with a class. Pass them to {loader!r}.")
        if isinstance(loader, CKANDatastoreLoader):
            self._names += loader.names
            loader = loader.target(self._chunk_size)
        self._targets.append(as_target(loader))
        return self

    def run(
        self,
        variables: Mapping[str, Any] | None = None,
        run_id: str | None = None,
        **options: Unpack[RunKeywords],
    ) -> Run:
        """Run the pipeline that the chain describes.

        Args:
            variables: The run's variables.
            run_id: A name for the run. The same one again continues it.
            **options: Any other options of `clearwell.Pipeline.run`, such as `dry_run`.

        Returns:
            The run, with its tables, events and counts.

        Raises:
            RunFailed: If the run does not succeed.
        """
        return self.as_pipeline().run(variables, run_id, **options)

    def as_pipeline(self) -> pipeline.Pipeline:
        """Build the ordinary pipeline that the calls so far describe."""
        if self._connection is None:
            raise DefinitionError(f"{self!r} has no source. Call .connect(FileConnector, path).")
        connector, source = self._connection
        if connector is not None:
            options = self._skipping | connector.options | self._extractor.options
            source = File(connector.address(source), **options)
            has_header = bool(self._extractor.firstline_headers)
            source.options = replace(source.options, has_header=has_header)
        elif self._skipping or self._extractor.options:
            raise DefinitionError(
                f"{self!r} is connected to a source, which takes its own options. "
                "Leave out .extract() and log_status, or connect with FileConnector."
            )
        schema = self._schema
        steps: list[Step] = [
            SchemaHeaders(self._extractor, list(keys_of(schema)) if schema else [])
        ]
        steps += [SchemaStep(schema)] if schema else []
        steps.append(FieldColumns(schema, self._names))
        built = self._pipeline
        built.source, built.phases = source, [Phase(PHASE, steps)]
        built.target = list(self._targets)
        return built


def _is_class(value: Any, of: type) -> bool:
    return isinstance(value, type) and issubclass(value, of)


def _made(kind: type[Made], *args: Any, **options: Any) -> Made:
    """Make an instance. For a misspelt option, the error suggests the nearest one."""
    makers = [*kind.__mro__[:-1], getattr(kind, "place", kind)]
    valid = [name for maker in makers for name in inspect.signature(maker).parameters]
    refuse_unknown(kind.__name__, options, valid)
    try:
        inspect.signature(kind).bind(*args, **options)
    except TypeError as error:
        raise DefinitionError(f"{kind.__name__}: {error}.") from None
    return kind(*args, **options)
