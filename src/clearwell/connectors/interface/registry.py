"""Finds the connectors that other packages have registered through entry points."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from clearwell.common.errors import DefinitionError
from clearwell.connectors.interface.catalog import Catalog, TableStore
from clearwell.connectors.interface.source import Source
from clearwell.connectors.interface.target import Target

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

SOURCES = "clearwell.sources"
TARGETS = "clearwell.targets"
CATALOGS = "clearwell.catalogs"
STORES = "clearwell.stores"
"""The groups of entry points. An entry's name is a URL scheme, and its object is the class."""

_BASES: dict[str, type] = {SOURCES: Source, TARGETS: Target, CATALOGS: Catalog, STORES: TableStore}


@functools.cache
def entry_points(group: str) -> dict[str, EntryPoint]:
    """List a group's entry points by name. It takes time, so ask only for what is not built in.

    Args:
        group: The name of the group, such as "clearwell.sources".
    """
    from importlib import metadata

    return {entry.name.lower(): entry for entry in metadata.entry_points(group=group)}


def registered(group: str, scheme: str) -> Any:
    """Import the source or target class for a URL scheme, or give None if there is none."""
    entry = entry_points(group).get(scheme.lower())
    if entry is None:
        return None
    try:
        connector = entry.load()
    except ImportError as error:
        raise DefinitionError(
            f"The connector {entry.value} for {scheme}:// cannot be imported: {error}.",
            code="broken_connector",
        ) from error
    if not (isinstance(connector, type) and issubclass(connector, _BASES[group])):
        raise DefinitionError(
            f"{entry.value} is registered in {group}, and is no {_BASES[group].__name__} class.",
            code="broken_connector",
        )
    return connector
