"""The pipelines whose runs are stored here. Each stored set has a copy, as its users would."""

from clearwell import File, IntColumn, Phase, Pipeline, Table

SHOP = "sqlite:///shop.sqlite"

orders = Pipeline(
    "orders",
    source="orders.csv",
    phases=[Phase("clean", columns=[IntColumn("id"), IntColumn("net", on_error="drop_row")])],
    target=[Table(SHOP, "orders", mode="append"), Table(SHOP, "latest", key="id")],
)

readings = Pipeline(
    "readings",
    source=File("readings.csv", cursor="taken"),
    target=[Table(SHOP, "levels", key="sensor"), Table(SHOP, "readings", mode="append")],
    schedule="@daily",
)
