"""Where `flow` finds `ahead`."""

from clearwell.tables.overlap import ahead

__all__ = ["ahead"]
