"""Clearwell takes messy tables, cleans and checks them in phases, and loads them whole, once."""

import logging

from clearwell.columns.boolean import BooleanColumn
from clearwell.columns.json import JsonColumn
from clearwell.columns.numbers import DecimalColumn, FloatColumn, IntColumn
from clearwell.columns.temporal import DateColumn, DateTimeColumn, TimeColumn
from clearwell.connectors.files.file import File
from clearwell.connectors.sql.table import Table
from clearwell.context import Context
from clearwell.errors import (
    ClearwellError,
    DataErrorException,
    DataException,
    DropRowException,
    PhaserError,
    PipelineErrorException,
    RunFailed,
    WarningException,
)
from clearwell.events import ON_ERROR_COLLECT, ON_ERROR_DROP_ROW, ON_ERROR_STOP_NOW, ON_ERROR_WARN
from clearwell.model.column import Column
from clearwell.model.extras import ExtraMapping, ExtraRecords
from clearwell.phase import Phase
from clearwell.pipeline import Pipeline
from clearwell.runs.run import Run
from clearwell.steps.expressions import check, derive
from clearwell.steps.flatten import flatten_all, flatten_column
from clearwell.steps.frames import frame_step
from clearwell.steps.in_memory import batch_step, context_step, dataframe_step
from clearwell.steps.lookup import lookup
from clearwell.steps.order import check_unique, drop_duplicate_rows, sort_by
from clearwell.steps.rows import filter_rows, row_step
from clearwell.steps.sql import sql
from clearwell.tables.identity import PHASER_ROW_NUM

__version__ = "0.1.0"

logging.getLogger(__name__).addHandler(logging.NullHandler())

__all__ = [
    "ON_ERROR_COLLECT",
    "ON_ERROR_DROP_ROW",
    "ON_ERROR_STOP_NOW",
    "ON_ERROR_WARN",
    "PHASER_ROW_NUM",
    "BooleanColumn",
    "ClearwellError",
    "Column",
    "Context",
    "DataErrorException",
    "DataException",
    "DateColumn",
    "DateTimeColumn",
    "DecimalColumn",
    "DropRowException",
    "ExtraMapping",
    "ExtraRecords",
    "File",
    "FloatColumn",
    "IntColumn",
    "JsonColumn",
    "Phase",
    "PhaserError",
    "Pipeline",
    "PipelineErrorException",
    "Run",
    "RunFailed",
    "Table",
    "TimeColumn",
    "WarningException",
    "batch_step",
    "check",
    "check_unique",
    "context_step",
    "dataframe_step",
    "derive",
    "drop_duplicate_rows",
    "filter_rows",
    "flatten_all",
    "flatten_column",
    "frame_step",
    "lookup",
    "row_step",
    "sort_by",
    "sql",
]
