import pandas as pd

from clearwell.blocks import data_loader, test


@data_loader
def load(**kwargs):
    return pd.read_csv(kwargs["file"], parse_dates=["pickup", "dropoff"])


@test
def has_rows(output, *args):
    assert len(output) > 0
