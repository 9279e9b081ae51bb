"""The orders job in Python, which the command and the server run too."""

from polars import col

import clearwell as cw

columns = [
    cw.IntColumn("id"),
    cw.Column("customer"),
    cw.DateColumn("placed"),
    cw.IntColumn("quantity"),
    cw.FloatColumn("price"),
]
clean = cw.Phase("clean", [cw.derive(net=col("quantity") * col("price"))], columns)
orders = cw.Pipeline(
    "orders", source="orders.csv", phases=[clean], target="out.parquet", error_policy="drop_row"
)

if __name__ == "__main__":
    orders.run()
