"""Valid uses of the public interface, in which a checker must find nothing. It is never run."""

# mypy: allow-untyped-defs, allow-untyped-calls

from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict, assert_type

import pandas as pd
import polars as pl
from marshmallow import fields

import clearwell as cw
from clearwell import blocks, connectors, fluent, records
from clearwell.types import AccessOptions, ErrorPolicy, Row, StepLike


class Order(TypedDict):
    id: int


@cw.row_step
def tidy(row: Row) -> Row:
    return row


@cw.row_step
def bare(row, **kwargs):
    return row


@cw.row_step
def typed(row: Order) -> Order:
    return row


@cw.row_step
def stamped(row: Row, context: cw.Context) -> Row:
    context.add_warning(stamped, row, "is late")
    raise cw.DropRowException("is a test", column="id", value=row["id"])


@cw.row_step(extra_sources=["towns"], extra_outputs=cw.ExtraRecords("unknown"))
def place(row: Row, towns: dict[str, str], unknown: list[Row]) -> Row:
    return row


@cw.batch_step(key="id", check_size=True)
def reverse(rows: list[Row]) -> list[Row]:
    return rows[::-1]


@cw.frame_step(aggregates=False)
def first(frame: pl.LazyFrame) -> pl.LazyFrame:
    return frame.head()


@cw.dataframe_step
def filled(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.dropna()


@cw.context_step
def count(context: cw.Context) -> None:
    context.add_variable("count", 1)


@cw.pure
def slug(text: str) -> str:
    return text.lower()


assert_type(tidy({"id": 1}), Row)
assert_type(tidy(row={"id": 1}), Row)
assert_type(typed({"id": 1}), Order)
assert_type(stamped({"id": 1}), Row)
assert_type(stamped({"id": 1}, cw.Context()), Row)
assert_type(place({}, towns={}, unknown=[]), Row)
assert_type(reverse([]), list[Row])
assert_type(slug("A"), str)


class Split(cw.Transformer):
    concurrency = 4

    def start(self, variables: Mapping[str, Any]) -> None:
        self.limit = variables["limit"]

    async def finish(self, variables: Mapping[str, Any]) -> None:
        await super().finish(variables)

    async def transform_record(self, record: Row) -> AsyncIterator[Row]:
        yield record


class Paid(cw.Filter):
    def filter_record(self, order):
        return order["paid"]


class Events(cw.Extractor):
    def extract_records(self, since: datetime | None) -> Iterator[Row]:
        yield {"at": since}

    def resume_from_checkpoint(self, checkpoint: int) -> None:
        self.position = checkpoint


class Price(cw.FloatColumn):
    def cast(self, value: str) -> Any:
        return super().cast(value.removeprefix("$"))


order_id = cw.IntColumn("id", null=False, min_value=1, allowed_values=range(9), rename=["No", "#"])
policy: ErrorPolicy = "warn"
steps: list[StepLike] = [tidy, Split(), Paid()]


class Clean(cw.Phase):
    error_policy = cw.ON_ERROR_DROP_ROW
    columns = [order_id, cw.Column("name", fix_value_fn=["title", slug], on_error=policy)]
    steps = [tidy, Split(), cw.flatten_all]


phase = cw.Phase(
    "clean",
    columns=[
        Price("price", decimal=",", null_values=["-", -999], on_error=cw.ON_ERROR_WARN),
        cw.DecimalColumn("net", precision=9, scale=2, default=Decimal(0), symbol="$"),
        cw.BooleanColumn("paid", default=False),
        cw.DateColumn("day", date_format=["%d.%m.%Y", "%Y"], min_value=date(2020, 1, 1)),
        cw.DateTimeColumn("at", default_tz=UTC, max_value="2030-01-01", truncate=True),
        cw.TimeColumn("opens", time_format="%H.%M"),
        cw.JsonColumn("tags", default={}),
        cw.Column("state", allowed_values={"open", "closed"}, fix_value_fn=lambda text: text[:6]),
    ],
    steps=[
        *steps,
        *(bare, typed, stamped, place, reverse, first, filled, count),
        cw.row_step(lambda row: row),
        cw.derive(gross=pl.col("net") * 2, country="NO"),
        cw.check(pl.col("net") >= 0, "is negative", on_error="drop_row"),
        cw.filter_rows(lambda row: row["paid"]),
        cw.lookup("shops", on={"shop": "id"}, columns=["town"], required=False),
        cw.sort_by([order_id, "day"], descending=[True, False]),
        cw.drop_duplicate_rows(["id"]),
        cw.check_unique(order_id),
        cw.sql("SELECT * FROM self", key="id"),
        cw.infer_types(decimal=","),
        records.ValueMatchesRegexFilter("name", "a", normalize={"do_lowercase_strings": True}),
        records.ValuesMatchPossibilitiesFilter([{"value": "id", "possibilities": [1, 2]}]),
    ],
)
assert_type(phase.run([{"id": 1}]), list[Row])


def pages() -> Iterator[Row]:
    yield {"id": 1}


def send(frame: pl.DataFrame, context: cw.Context) -> None: ...


def announce(alert: cw.Alert) -> None: ...


access: AccessOptions = {"token": "t", "timeout": 120}
pipeline = cw.Pipeline(
    "orders",
    source={
        "file": cw.File(["a.csv", Path("b.csv")], header=2, access=access, skip_footer="auto"),
        "path": Path("a.csv"),
        "rows": [{"id": 1}],
        "polars": pl.DataFrame(),
        "lazy": pl.LazyFrame(),
        "pandas": pd.DataFrame(),
        "function": pages,
        "extractor": cw.Incremental(Events(), cursor={"column": "at", "key": "id"}, lookback="1d"),
        "query": cw.Query("sqlite:///a", "SELECT 1", cursor=order_id, lineage=("at", "from")),
        "files": records.FileExtractor.local("*.csv", delimiter=";"),
        "tap": cw.Singer("tap", streams={"users": {"mode": "upsert"}}),
        "api": cw.Api(
            "https://example.org",
            paging={"style": "cursor", "next": "meta.next"},
            auth=cw.ApiKey("key"),
            endpoints={"orders": cw.Endpoint("orders", key="id", paging="page")},
        ),
    },
    phases=[Clean, phase],
    target=[
        cw.Table("sqlite:///a", "orders", mode="sync", key=order_id, child_tables={"depth": 1}),
        cw.Delta("lake", "orders", partition_by=["day"], schema_changes="freeze"),
        cw.FunctionTarget(send, idempotent=True),
        "orders.parquet",
        lambda frame: frame.height,
    ],
    error_policy="drop_row",
    max_dropped="5%",
    retry_delay=timedelta(minutes=5),
    after=["shops"],
    on_failure=["env:HOOK", announce],
)
try:
    assert_type(pipeline.run({"month": "01"}, dry_run=True, limit=10).table(), pl.DataFrame)
except cw.RunFailed as failure:
    assert_type(failure.run, cw.Run)

cw.Replication(
    source="shop.db",
    target="copy.duckdb",
    table_options={"a": {"cursor": "id"}, "b": cw.ReplicatedTable(mode="replace", steps=[Paid()])},
).verify()


class Numbers(connectors.Source):
    @property
    def origin(self) -> str:
        return "numbers"

    def read(self, partition: None, context: connectors.ReadContext) -> Iterable[connectors.Rows]:
        yield [{"n": 1}]


class Incident(fluent.BaseSchema):
    id = fields.Integer()


(
    fluent.Pipeline("incidents", error_policy="warn")
    .connect(fluent.SFTPConnector, "a.csv", host="example.org", port=2222)
    .extract(fluent.CSVExtractor, firstline_headers=True, encoding="cp1252")
    .schema(Incident)
    .load(fluent.CKANDatastoreLoader, package_id="a", resource_name="b", method="insert")
    .load(cw.Table, "sqlite:///a", key="id")
    .load("copy.csv")
    .run(dry_run=True)
)
fluent.Pipeline("numbers").connect(Numbers())


@blocks.data_exporter(idempotent=True)
def export(frame: pd.DataFrame) -> int:
    with blocks.Postgres.with_config(blocks.ConfigFileLoader()) as database:
        database.export(frame, "shop", "t", unique_constraints=["id"], naming="snake_case")
    blocks.FileIO().export(frame, "a.csv", sep=";")
    return len(frame)


assert_type(export(blocks.read("a.csv")), int)
