import pandas as pd

from clearwell.blocks import data_loader


@data_loader
def load(**kwargs):
    return pd.read_csv("trips.csv")
