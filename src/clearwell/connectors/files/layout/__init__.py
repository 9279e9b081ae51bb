"""Where the table is in a CSV file or a sheet: its header, and what stands around its rows.

Titles above the header are skipped and reported. A row that may be data is never skipped unasked:
it becomes a fault whose message names the option that skips it.
"""

from clearwell.connectors.files.layout.amid import FURNITURE, Furniture, LaterTables
from clearwell.connectors.files.layout.bottom import Footer, foot_records, footer, may_end_table
from clearwell.connectors.files.layout.cuts import CUT_ROWS, looks_cut
from clearwell.connectors.files.layout.records import Record, is_figure, is_note
from clearwell.connectors.files.layout.top import HEAD_RECORDS, Layout, settle
from clearwell.connectors.files.layout.totals import SUBTOTAL, Totals

__all__ = [
    "CUT_ROWS",
    "FURNITURE",
    "HEAD_RECORDS",
    "SUBTOTAL",
    "Footer",
    "Furniture",
    "LaterTables",
    "Layout",
    "Record",
    "Totals",
    "foot_records",
    "footer",
    "is_figure",
    "is_note",
    "looks_cut",
    "may_end_table",
    "settle",
]
