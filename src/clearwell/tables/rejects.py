"""The columns that a table of rejected rows has beside their cells, by which it is known again."""

from __future__ import annotations

from collections.abc import Iterable

REJECT_LINE = "reject_line"
REJECT_REASON = "reject_reason"
REJECT_SOURCE = "reject_source"
REJECT_PHASE = "reject_phase"
REJECT_TEXT = "reject_text"
"""The text of a record that has no cells, such as one that could not be split into them."""

BEFORE_CELLS = (REJECT_LINE, REJECT_REASON)
AFTER_CELLS = (REJECT_SOURCE, REJECT_PHASE, REJECT_TEXT)
REJECT_COLUMNS = (*BEFORE_CELLS, *AFTER_CELLS)
SET_APART = {name: f"source:{name}" for name in REJECT_COLUMNS}
"""What a source's own column of such a name is called among them."""

_TELLING = 2


def is_rejects(names: Iterable[str]) -> bool:
    """Whether these are the columns of rejected rows, even after someone has deleted a few.

    One is not enough: other tables have a `reject_reason` too.
    """
    return len(set(names) & set(REJECT_COLUMNS)) >= _TELLING
