"""Pipelines as folders of blocks: loaders, transformers and exporters, one to a file."""

from clearwell.blocks.actions import (
    ActionType,
    Axis,
    BaseAction,
    ImputationStrategy,
    build_transformer_action,
)
from clearwell.blocks.building import pipeline_of
from clearwell.blocks.calls import get_repo_path
from clearwell.blocks.databases import ConfigFileLoader, DuckDB, MySQL, Postgres, Snowflake, SQLite
from clearwell.blocks.decorators import data_exporter, data_loader, test, transformer
from clearwell.blocks.files import FileIO
from clearwell.blocks.transfer import read, write

__all__ = [
    "ActionType",
    "Axis",
    "BaseAction",
    "ConfigFileLoader",
    "DuckDB",
    "FileIO",
    "ImputationStrategy",
    "MySQL",
    "Postgres",
    "SQLite",
    "Snowflake",
    "build_transformer_action",
    "data_exporter",
    "data_loader",
    "get_repo_path",
    "pipeline_of",
    "read",
    "test",
    "transformer",
    "write",
]
