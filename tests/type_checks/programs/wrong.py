"""Mistakes that a checker must find: one on each line that is marked. It is never run."""

from datetime import date

import polars as pl

import clearwell as cw
from clearwell import airflow, blocks, connectors, fluent, records
from clearwell.types import Row

URL = "sqlite:///shop.db"

# Columns
cw.IntColumn("id", nul=False)  # wrong
cw.IntColumn("id", blank=False)  # wrong
cw.IntColumn("id", on_error="drop")  # wrong
cw.IntColumn("id", min_value=date(2020, 1, 1))  # wrong
cw.IntColumn("id", scale=2)  # wrong
cw.FloatColumn("net", decimal=";")  # wrong
cw.DecimalColumn("net", scale="2")  # wrong
cw.DateColumn("day", format="%d")  # wrong
cw.DateColumn("day", min_value=2020)  # wrong
cw.DateTimeColumn("at", default_tz=1)  # wrong
cw.TimeColumn("at", date_format="%H")  # wrong
cw.BooleanColumn("paid", required="no")  # wrong
cw.JsonColumn("tags", sensitiv=True)  # wrong
cw.Column("name", rename={"Name": "name"})  # wrong
cw.Column("name", fix_value_fn=5)  # wrong
cw.Column("name", min_value=1)  # wrong


# Steps
def plain(row: Row) -> Row:
    return row


def no_result(row: Row) -> None: ...


def one_column(frame: pl.LazyFrame) -> pl.Expr:
    return pl.col("id")


def no_parameter() -> None: ...


class Same(cw.Transformer):
    def transform_record(self, record: Row) -> Row:
        return record


class Unfinished(cw.Transformer):
    def transform(self, record: Row) -> Row:
        return record


tidy = cw.row_step(plain)
tidy("a row")  # wrong
tidy()  # wrong
tidy({}).upper()  # wrong
cw.row_step(no_result)  # wrong
cw.row_step(extra_sources="towns")(no_result)  # wrong
cw.row_step(extra_source="towns")  # wrong
cw.batch_step(plain)  # wrong
cw.batch_step(key=1)  # wrong
cw.frame_step(one_column)  # wrong
cw.context_step(plain)  # wrong
cw.pure(plain)(1)  # wrong
cw.check("net > 0")  # wrong
cw.check(pl.col("net") > 0, on_error="ignore")  # wrong
cw.filter_rows("paid")  # wrong
cw.lookup("shops")  # wrong
cw.lookup("shops", on=1)  # wrong
cw.lookup("shops", on="id", how="left")  # wrong
cw.sort_by("id", ascending=False)  # wrong
cw.drop_duplicate_rows(subset=["id"])  # wrong
cw.fresh("at", days="2")  # wrong
cw.pseudonymize("email")  # wrong
cw.DropRowException("is bad", column=1)  # wrong
Unfinished()  # wrong

# Phases and pipelines
cw.Phase("clean", steps=[plain])  # wrong
cw.Phase("clean", steps=[Same])  # wrong
cw.Phase("clean", steps=[cw.infer_types])  # wrong
cw.Phase("clean", steps=[cw.IntColumn("id")])  # wrong
cw.Phase("clean", columns=["id"])  # wrong
cw.Phase("clean", error_policy="skip")  # wrong
cw.Phase("clean", other_columns="remove")  # wrong
cw.Pipeline("orders", sources="a.csv")  # wrong
cw.Pipeline("orders", source=5)  # wrong
cw.Pipeline("orders", source=cw.File)  # wrong
cw.Pipeline("orders", source=cw.FunctionTarget(print))  # wrong
cw.Pipeline("orders", target=cw.Query(URL, "SELECT 1"))  # wrong
cw.Pipeline("orders", target=no_parameter)  # wrong
cw.Pipeline("orders", phases=[tidy])  # wrong
cw.Pipeline("orders", error_policy="drop")  # wrong
cw.Pipeline("orders", retries="3")  # wrong
cw.Pipeline("orders", on_failure=no_parameter)  # wrong
cw.Pipeline("orders").run(dryrun=True)  # wrong
cw.Pipeline("orders").run(source="a.csv")  # wrong
cw.Pipeline("orders").run(limit="10")  # wrong
cw.Pipeline("orders").run().tables()  # wrong
cw.Context(error_policy="stop")  # wrong
cw.Replication(source=URL, target=URL, deletes="soft")  # wrong
cw.Replication(source=URL, target=URL, table_options={"a": {"mod": "sync"}})  # wrong
cw.ReplicatedTable(mode="create")  # wrong
try:
    cw.Pipeline("orders").run()
except cw.RunFailed as failure:
    failure.run.errors()  # wrong


class Careless(cw.Phase):
    error_policy = "ignore"  # wrong


# Sources and targets
cw.Table(URL, mode="upsret")  # wrong
cw.Table(URL, primary_key="id")  # wrong
cw.Table(URL, keep="latest")  # wrong
cw.Table(URL, new_columns="ignore")  # wrong
cw.Table(URL, schema_changes="strict")  # wrong
cw.Table(URL, child_tables={"levels": 2})  # wrong
cw.Table(URL, lineage="yes")  # wrong
cw.Query(URL, "SELECT 1", cursor={"name": "id"})  # wrong
cw.File("a.csv", sep=";")  # wrong
cw.File("a.csv", quoting="double")  # wrong
cw.File("a.csv", access={"time_out": 5})  # wrong
cw.File("a.csv", access={"auth": "user:password"})  # wrong
cw.Api(URL, paging="pages")  # wrong
cw.Api(URL, paging={"style": "page", "page_size": 5})  # wrong
cw.Api(URL, paging={"size": 5})  # wrong
cw.Api(URL, cursor=["at"])  # wrong
cw.Ckan(resource="a", mode="insert")  # wrong
cw.Delta("lake", naming="snake")  # wrong
cw.Iceberg("lake", partition="day")  # wrong
cw.Singer("tap", streams={"users": {"mode": "merge"}})  # wrong
cw.Incremental(5, cursor="id")  # wrong


class Unreadable(connectors.Source):
    pass


Unreadable()  # wrong
connectors.LoadResult(added=1)  # wrong

# The other interfaces
records.FileExtractor.local("*.csv", delimeter=";")  # wrong
records.ValueMatchesRegexFilter("name", "a", normalize={"lowercase": True})  # wrong
chain = fluent.Pipeline("incidents", error_polcy="warn")  # wrong
chain.connect(fluent.SFTPConnector, "a.csv", hostname="example.org")  # wrong
chain.connect(fluent.FileConnector, "a.csv", encodin="cp1252")  # wrong
chain.extract(fluent.CSVExtractor, first_line_headers=True)  # wrong
chain.load(fluent.CKANDatastoreLoader, "package", "resource", method="append")  # wrong
chain.load(cw.Table, URL, mode="merge")  # wrong
chain.run(dry=True)  # wrong
blocks.Postgres(URL).export([], "shop", "orders", if_exists="overwrite")  # wrong
blocks.Postgres(URL).export([], "shop", "orders", unique_constraint=["id"])  # wrong
blocks.FileIO().load("a.csv", seperator=";")  # wrong
blocks.data_exporter(idempotent=True)(no_result)("a row")  # wrong
airflow.pipeline_dag("orders", 5)  # wrong
airflow.ClearwellOperator(pipeline=cw.Phase("clean"))  # wrong
