"""A pipeline to try the deployment with. PROJECT names a folder of your own in this one's place."""

from clearwell import DateColumn, DecimalColumn, IntColumn, Phase, Pipeline, Table

columns = [IntColumn("id"), DateColumn("placed"), DecimalColumn("net", on_error="drop_row")]
orders = Pipeline(
    "orders",
    source="orders.csv",
    phases=[Phase("clean", columns=columns)],
    target=Table("profile:warehouse", "orders", key="id"),
    schedule="@daily",
    retries=2,
)
