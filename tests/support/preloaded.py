"""Imports all that a command may need, in the process from which commands are forked.

Nothing here may compute with Polars: a fork would not have the threads that this starts.
"""

import gc
import importlib
import pkgutil

import clearwell

_PACKAGES = ["engine", "steps", "columns", "connectors", "project", "runs", "translator"]
_PACKAGES += ["cli", "inference", "jobs"]
_MODULES = [
    *(f"clearwell.{name}" for name in ("pipeline", "replication", "discovery")),
    *("deltalake", "duckdb", "httpcore", "lxml.html", "pyarrow.dataset", "pyarrow.parquet"),
    *("pyiceberg.catalog.sql", "pyiceberg.io.pyarrow", "tenacity", "pytest"),
    *(f"sqlalchemy.dialects.{name}" for name in ("mysql", "postgresql", "sqlite")),
]

for package in _PACKAGES:
    for module in pkgutil.walk_packages(
        [f"{clearwell.__path__[0]}/{package}"], f"clearwell.{package}."
    ):
        if ".snowflake." not in module.name and not module.name.endswith("sftp"):
            importlib.import_module(module.name)
for name in _MODULES:
    importlib.import_module(name)
gc.freeze()
