"""Local file: CSV, JSON, Parquet or a workbook."""

from clearwell.blocks import FileIO, data_loader, test


@data_loader
def load_file(**kwargs):
    # For whole folders: FileIO().load(file_directories=["january", "february"])
    return FileIO().load("data/input.csv")


@test
def test_output(output, *args):
    assert len(output) > 0, "there are no rows"
