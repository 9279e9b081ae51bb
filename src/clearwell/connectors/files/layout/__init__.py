"""Where the table is in a CSV file or a sheet: its header, and what stands around its rows.

Titles above the header are skipped and reported. A row that may be data is never skipped unasked:
it becomes a fault whose message names the option that skips it.
"""

from clearwell.connectors.files.layout.bottom import Footer, foot_records, footer, may_end_table
from clearwell.connectors.files.layout.records import Record, is_figure, is_note
from clearwell.connectors.files.layout.top import HEAD_RECORDS, Layout, settle

__all__ = [
    "HEAD_RECORDS",
    "Footer",
    "Layout",
    "Record",
    "foot_records",
    "footer",
    "is_figure",
    "is_note",
    "may_end_table",
    "settle",
]
