"""How an `IndexedTableDiffer` writes out its rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from typing import Any

from clearwell.runs.diff.edits import OpCode


class FormatterBase(ABC):
    """Subclass this to write out a diff row by row, for `IndexedTableDiffer.output`.

    The cells of added and changed rows are what its own text methods returned. Those of deleted and
    unchanged rows are plain text.

    Args:
        old_and_new_columns: The old name and the new name of each column.
    """

    NO_CHANGE_CELL_TEXT = "-"
    """Stands for a cell of a changed row that is empty before and after."""

    def __init__(self, old_and_new_columns: Sequence[tuple[str, str]] = ()) -> None:
        self.old_and_new_columns = old_and_new_columns

    @abstractmethod
    def added_text(self, text: str) -> Any:
        """Mark text as new.

        Args:
            text: The text of a cell, or a part of it.
        """

    @abstractmethod
    def removed_text(self, text: str) -> Any:
        """Mark text as gone.

        Args:
            text: The text of a cell, or a part of it.
        """

    @abstractmethod
    def show_changes(self, op_codes: list[OpCode], value1: str, value2: str) -> Any:
        """Show how the text of one cell has changed.

        Args:
            op_codes: The edits from the one text to the other, as `difflib.SequenceMatcher` gives
                them.
            value1: The cell's old text.
            value2: The cell's new text.
        """

    @abstractmethod
    def new_added_row(self, row_num: Any, cells: list[Any]) -> None:
        """Take a row that only the second table has.

        Args:
            row_num: The row's index.
            cells: One cell for each column.
        """

    @abstractmethod
    def new_deleted_row(self, row_num: Any, cells: list[Any]) -> None:
        """Take a row that only the first table has.

        Args:
            row_num: The row's index.
            cells: One cell for each column.
        """

    @abstractmethod
    def new_same_row(self, row_num: Any, cells: list[Any]) -> None:
        """Take a row that did not change.

        Args:
            row_num: The row's index.
            cells: One cell for each column.
        """

    @abstractmethod
    def new_changed_row(self, row_num: Any, cells: list[Any]) -> None:
        """Take a row that changed.

        Args:
            row_num: The row's index.
            cells: One cell for each column.
        """

    @abstractmethod
    def finish(self) -> Any:
        """Return the finished result, after the last row."""


class HtmlTableFormat(FormatterBase):
    """Write a diff as an HTML table, in which every value and column name is escaped.

    Args:
        old_and_new_columns: The old name and the new name of each column.
    """

    STYLESHEET = """<style>
table.diff { border-collapse: collapse; font: 14px system-ui, sans-serif; }
.diff th, .diff td { border-bottom: 1px solid #ddd; padding: 4px 10px; text-align: left; }
.diff td { white-space: pre-wrap; }
.diff .deleted { color: #777; }
.diff .newtext { background: #d9f2e1; color: #0b5c2a; }
.diff .deltext { background: #fde2e0; color: #a1241a; text-decoration: line-through; }
</style>"""

    def __init__(self, old_and_new_columns: Sequence[tuple[str, str]]) -> None:
        super().__init__(old_and_new_columns)
        headers = "".join(f"<th>{self._header(pair)}</th>" for pair in old_and_new_columns)
        self._lines = [
            self.STYLESHEET,
            f'<table class="diff"><tr><th></th><th>Row</th>{headers}</tr>',
        ]

    def added_text(self, text: str) -> str:
        return f'<span class="newtext">{escape(text)}</span>'

    def removed_text(self, text: str) -> str:
        return f'<span class="deltext">{escape(text)}</span>'

    def show_changes(self, op_codes: list[OpCode], value1: str, value2: str) -> str:
        shown = ""
        for tag, old_start, old_end, new_start, new_end in op_codes:
            if tag == "equal":
                shown += escape(value1[old_start:old_end])
                continue
            if old_end > old_start:
                shown += self.removed_text(value1[old_start:old_end])
            if new_end > new_start:
                shown += self.added_text(value2[new_start:new_end])
        return shown

    def new_added_row(self, row_num: Any, cells: list[str]) -> None:
        self._add("Added", row_num, "</td><td>".join(cells))

    def new_deleted_row(self, row_num: Any, cells: list[str]) -> None:
        self._add("Deleted", row_num, _plain(cells))

    def new_same_row(self, row_num: Any, cells: list[str]) -> None:
        self._add("Same", row_num, _plain(cells))

    def new_changed_row(self, row_num: Any, cells: list[str]) -> None:
        self._add("Changed", row_num, "</td><td>".join(cells))

    def finish(self) -> str:
        return "\n".join([*self._lines, "</table>"])

    def _header(self, pair: tuple[str, str]) -> str:
        old, new = pair
        if old != new:
            return f"{self.removed_text(old)}<br>{self.added_text(new)}"
        marked = {"added": self.added_text, "removed": self.removed_text}
        return marked.get(getattr(pair, "change", ""), escape)(old)

    def _add(self, change: str, row_num: Any, cells: str) -> None:
        number = row_num if type(row_num) is int else escape(str(row_num))
        self._lines.append(
            f'<tr class="{change.lower()}"><td><i>{change}</i></td>'
            f"<td>{number}</td><td>{cells}</td></tr>"
        )


def _plain(cells: list[str]) -> str:
    whole = "".join(cells)
    return "</td><td>".join(cells if escape(whole) == whole else map(escape, cells))
