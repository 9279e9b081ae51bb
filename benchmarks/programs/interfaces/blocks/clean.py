import pandas as pd

from clearwell.blocks import transformer


@transformer
def clean(orders):
    orders["quantity"] = pd.to_numeric(orders["quantity"], errors="coerce")
    orders = orders.dropna(subset="quantity")
    return orders.assign(net=orders["quantity"] * orders["price"])
