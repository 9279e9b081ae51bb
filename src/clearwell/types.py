"""Types for annotating your own functions and settings, so that a type checker can follow them."""

from clearwell.common.events import ErrorPolicy
from clearwell.connectors.api.paging import PagingOptions
from clearwell.connectors.interface.child_tables import ChildTableOptions
from clearwell.connectors.interface.incremental import CursorOptions
from clearwell.connectors.interface.modes import ModeName
from clearwell.connectors.remote.access_options import AccessOptions
from clearwell.connectors.resolving import SourceLike, TargetLike
from clearwell.connectors.singer.catalog import StreamOptions
from clearwell.model.step import StepLike
from clearwell.tables.values import Row

__all__ = [
    "AccessOptions",
    "ChildTableOptions",
    "CursorOptions",
    "ErrorPolicy",
    "ModeName",
    "PagingOptions",
    "Row",
    "SourceLike",
    "StepLike",
    "StreamOptions",
    "TargetLike",
]
