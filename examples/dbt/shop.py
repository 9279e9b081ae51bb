"""Loads two exports for dbt. See docs/guides/dbt.md for the commands that follow it."""

import os
from pathlib import Path

from clearwell import DateTimeColumn, DecimalColumn, IntColumn, Phase, Pipeline, Table

HERE = Path(__file__).parent
WAREHOUSE = os.environ.get("WAREHOUSE_URL", f"duckdb:///{HERE / 'warehouse.duckdb'}")


def table(name, key):
    return Table(WAREHOUSE, name, schema="raw", key=key, input=name, naming="snake_case")


shop = Pipeline(
    "shop",
    source={"customer_file": HERE / "customers.csv", "order_file": HERE / "orders.csv"},
    phases=[
        Phase("Customers", columns=[IntColumn("Customer ID")]),
        Phase(
            "Orders",
            input="order_file",
            columns=[
                IntColumn("Order No."),
                IntColumn("Customer ID"),
                DecimalColumn("Total (€)", precision=10, scale=2),
                DateTimeColumn("updatedAt"),
            ],
        ),
    ],
    target=[table("Customers", "Customer ID"), table("Orders", "Order No.")],
    schedule="@daily",
)
