"""Pipelines that use each feature which has stored something of its own since 0.2.0."""

import sys

from clearwell import (
    Api,
    Delta,
    File,
    Iceberg,
    IntColumn,
    OAuth2,
    Phase,
    Pipeline,
    ReplicatedTable,
    Replication,
    Singer,
    Table,
)

SHOP = "sqlite:///shop.sqlite"
TYPED = Phase("typed", columns=[IntColumn("id"), IntColumn("net", on_error="drop_row")])


def from_sales(name, target):
    return Pipeline(name, source=File("sales.csv", cursor="id"), phases=[TYPED], target=target)


delta = from_sales("delta", Delta("delta", mode="append"))
iceberg = from_sales(
    "iceberg", Iceberg("sqlite:///catalog.sqlite", "sales", warehouse="iceberg", mode="append")
)
owed = from_sales("owed", Table(SHOP, "owed", mode="append"))

history = Pipeline(
    "history", source="prices.json", target=Table(SHOP, "prices", mode="history", key="id")
)
children = Pipeline(
    "children", source="orders.json", target=Table(SHOP, "orders", key="id", child_tables=True)
)
export = Pipeline("export", source=File("prices.json", skip_unchanged=True), target="export.csv")

singer = Pipeline(
    "singer", source=Singer([sys.executable, "-S", "tap_small.py"]), target=Table(SHOP)
)
api = Pipeline(
    "api",
    source=Api(
        "http://api.invalid/tickets",
        auth=OAuth2(
            "http://api.invalid/token", "shop", "cl1ent s3cret/+", refresh_token="refresh-0-f1rst"
        ),
        cursor="id",
        since_param="since",
    ),
    target=Table(SHOP, "tickets", mode="append"),
)

replica = Replication(
    "replica",
    source="sqlite:///app.sqlite",
    target="sqlite:///replica.sqlite",
    table_options={"visits": ReplicatedTable(cursor="id")},
)
to_folder = Replication("to_folder", source="sqlite:///app.sqlite", target="copy/")
follower = Replication(
    "follower",
    source="mysql://etl:s3cret-pw@db.invalid/shop",
    target="sqlite:///follower.sqlite",
    cdc=True,
    deletes="mark",
)

monthly = Pipeline(
    "monthly",
    source="sales.csv",
    phases=[TYPED],
    target=Table(SHOP, "month_{month}", mode="append"),
    variables={"api_token": ""},
)
