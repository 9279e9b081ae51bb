"""Cleans a small file of orders, and loads it into shop.db. A second run changes nothing."""

from pathlib import Path

from polars import col

from clearwell import Column, DateColumn, FloatColumn, IntColumn, Phase, Pipeline, Table, derive

clean = Phase(
    "clean",
    columns=[
        IntColumn("id", null=False),
        Column("country", allowed_values=["DE", "FR", "US"]),
        DateColumn("placed", rename="Order Date"),
        FloatColumn("net", min_value=0, on_error="drop_row"),
    ],
    steps=[derive(gross=col("net") * 1.19)],
)

orders = Pipeline(
    "orders",
    source=Path(__file__).with_name("orders.csv"),
    phases=[clean],
    target=Table("sqlite:///shop.db", "orders", key="id"),
)
