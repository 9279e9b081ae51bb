"""Records from a REST API."""

from clearwell.connectors.api.source import Api

__all__ = ["Api"]
