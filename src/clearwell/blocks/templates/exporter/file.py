"""Local file: CSV, JSON, Parquet or a workbook."""

from clearwell.blocks import FileIO, data_exporter


@data_exporter(idempotent=True)
def export_to_file(df, **kwargs):
    FileIO().export(df, "data/output.csv")
