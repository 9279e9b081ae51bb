# The public names. Each is imported from here on first use. Jedi completes only `X as X`.

from .columns.boolean import BooleanColumn as BooleanColumn
from .columns.date import DateColumn as DateColumn
from .columns.datetime import DateTimeColumn as DateTimeColumn
from .columns.decimal import DecimalColumn as DecimalColumn
from .columns.float import FloatColumn as FloatColumn
from .columns.integer import IntColumn as IntColumn
from .columns.json import JsonColumn as JsonColumn
from .columns.time import TimeColumn as TimeColumn
from .common.errors import ClearwellError as ClearwellError
from .common.errors import DataErrorException as DataErrorException
from .common.errors import DataException as DataException
from .common.errors import DefinitionError as DefinitionError
from .common.errors import DropRowException as DropRowException
from .common.errors import PhaserError as PhaserError
from .common.errors import PipelineErrorException as PipelineErrorException
from .common.errors import RunFailed as RunFailed
from .common.errors import WarningException as WarningException
from .common.events import ON_ERROR_COLLECT as ON_ERROR_COLLECT
from .common.events import ON_ERROR_DROP_ROW as ON_ERROR_DROP_ROW
from .common.events import ON_ERROR_STOP_NOW as ON_ERROR_STOP_NOW
from .common.events import ON_ERROR_WARN as ON_ERROR_WARN
from .connectors.api import Api as Api
from .connectors.api import ApiKey as ApiKey
from .connectors.api import Endpoint as Endpoint
from .connectors.api import OAuth2 as OAuth2
from .connectors.ckan import Ckan as Ckan
from .connectors.files.file import File as File
from .connectors.incremental_source import Incremental as Incremental
from .connectors.lakes.delta import Delta as Delta
from .connectors.lakes.iceberg import Iceberg as Iceberg
from .connectors.python.extractor import Extractor as Extractor
from .connectors.python.function_target import FunctionTarget as FunctionTarget
from .connectors.singer import Singer as Singer
from .connectors.sql.query import Query as Query
from .connectors.sql.table import Table as Table
from .dbt.sources import write_dbt_sources as write_dbt_sources
from .discovery import find_pipeline as find_pipeline
from .inference.step import infer_types as infer_types
from .model.column import Column as Column
from .model.extras import ExtraMapping as ExtraMapping
from .model.extras import ExtraRecords as ExtraRecords
from .model.replication import ReplicatedTable as ReplicatedTable
from .monitoring.alerts import Alert as Alert
from .phase import Phase as Phase
from .pipeline import Pipeline as Pipeline
from .replication import Replication as Replication
from .runs.diff.differ import IndexedTableDiffer as IndexedTableDiffer
from .runs.diff.formats import FormatterBase as FormatterBase
from .runs.diff.formats import HtmlTableFormat as HtmlTableFormat
from .runs.run import Run as Run
from .steps.expressions import check as check
from .steps.expressions import derive as derive
from .steps.flatten import flatten_all as flatten_all
from .steps.flatten import flatten_column as flatten_column
from .steps.frames import frame_step as frame_step
from .steps.fresh import fresh as fresh
from .steps.in_memory import batch_step as batch_step
from .steps.in_memory import context_step as context_step
from .steps.in_memory import dataframe_step as dataframe_step
from .steps.lookup import lookup as lookup
from .steps.order import check_unique as check_unique
from .steps.order import drop_duplicate_rows as drop_duplicate_rows
from .steps.order import sort_by as sort_by
from .steps.privacy import mark_safe as mark_safe
from .steps.privacy import pseudonymize as pseudonymize
from .steps.rows import filter_rows as filter_rows
from .steps.rows import row_step as row_step
from .steps.sql import sql as sql
from .steps.transformer import Filter as Filter
from .steps.transformer import Transformer as Transformer
from .tables.identity import PHASER_ROW_NUM as PHASER_ROW_NUM
from .user_code.context import Context as Context
from .user_code.purity import pure as pure
from .user_code.purity import stateless as stateless

__version__: str

__all__ = [
    "ON_ERROR_COLLECT",
    "ON_ERROR_DROP_ROW",
    "ON_ERROR_STOP_NOW",
    "ON_ERROR_WARN",
    "PHASER_ROW_NUM",
    "Alert",
    "Api",
    "ApiKey",
    "BooleanColumn",
    "Ckan",
    "ClearwellError",
    "Column",
    "Context",
    "DataErrorException",
    "DataException",
    "DateColumn",
    "DateTimeColumn",
    "DecimalColumn",
    "DefinitionError",
    "Delta",
    "DropRowException",
    "Endpoint",
    "ExtraMapping",
    "ExtraRecords",
    "Extractor",
    "File",
    "Filter",
    "FloatColumn",
    "FormatterBase",
    "FunctionTarget",
    "HtmlTableFormat",
    "Iceberg",
    "Incremental",
    "IndexedTableDiffer",
    "IntColumn",
    "JsonColumn",
    "OAuth2",
    "Phase",
    "PhaserError",
    "Pipeline",
    "PipelineErrorException",
    "Query",
    "ReplicatedTable",
    "Replication",
    "Run",
    "RunFailed",
    "Singer",
    "Table",
    "TimeColumn",
    "Transformer",
    "WarningException",
    "batch_step",
    "check",
    "check_unique",
    "context_step",
    "dataframe_step",
    "derive",
    "drop_duplicate_rows",
    "filter_rows",
    "find_pipeline",
    "flatten_all",
    "flatten_column",
    "frame_step",
    "fresh",
    "infer_types",
    "lookup",
    "mark_safe",
    "pseudonymize",
    "pure",
    "row_step",
    "sort_by",
    "sql",
    "stateless",
    "write_dbt_sources",
]
