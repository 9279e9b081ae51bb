"""The table of operations: for each, its expression, and the inputs on which that is exact."""

from clearwell.translator.operations import dates, decimals, formats, numbers, patterns, text
from clearwell.translator.operations.table import Operation, Table

OPERATIONS = Table(
    [
        *numbers.OPERATIONS,
        *decimals.OPERATIONS,
        *text.OPERATIONS,
        *patterns.OPERATIONS,
        *dates.OPERATIONS,
        *formats.OPERATIONS,
    ]
)

__all__ = ["OPERATIONS", "Operation"]
