"""A run on a cluster leaves what a local run does: rows, ids, types, events, counts, failures."""

import decimal
import functools
import hashlib
import io
import os
import random
import re
import shutil
from dataclasses import dataclass

import marshmallow
import polars as pl
import pytest
from polars import col
from support.cluster import attempt, both, places, read_by
from support.running import clearwell, events, write

import clearwell as cw
from clearwell import Phase, Pipeline, row_step
from clearwell.common.redaction import conceal
from clearwell.connectors.files import pooling
from clearwell.fluent.steps import SchemaStep


@pytest.fixture(autouse=True)
def unjoined(small_parts, monkeypatch):
    monkeypatch.setattr(pooling, "_is_small", lambda batch: False)


def files(*texts):
    """A source whose files are each a batch, as they would be if they were large."""
    shutil.rmtree("in", ignore_errors=True)
    for number, text in enumerate(texts):
        head, _, body = text.partition("\n")
        write(f"in/{number:02}.csv", f"{head}{' ' * number}\n{body}")  # or they would be pooled
    return "in/*.csv"


def numbered(*counts):
    ends = [sum(counts[:at]) for at in range(len(counts) + 1)]
    spans = map(range, ends, ends[1:])
    return files(*("n,word\n" + "".join(f"{n},word{n}\n" for n in span) for span in spans))


def job(source, *steps, **phase):
    return lambda: Pipeline(source=source, phases=[Phase("clean", steps, **phase)])


def digest(value):
    """By way of a file object, so that the steps which call it stay in Python."""
    return int(hashlib.file_digest(io.BytesIO(str(value).encode()), "sha256").hexdigest(), 16)


@cw.stateless
@row_step
def hashed(row):
    row["hash"] = digest(row["n"]) % 100
    return row


@cw.stateless
@row_step
def judged(row):
    match digest(row["n"]) % 7:
        case 0:
            raise cw.DropRowException(f"{row['n']} is unlucky")
        case 1:
            raise cw.WarningException("is odd", column="n")
    return row


@cw.stateless
@row_step
def widened(row):
    """Its columns' types, and which there are, depend on which rows are typed together."""
    kind = digest(row["n"]) % 11
    row["mixed"] = [1, 2, 3, 2.5, 4, 5, 6, None, 7, 8, "nine"][kind]
    row["exact"] = decimal.Decimal(10) ** -(kind % 3) if kind > 7 else kind
    if kind == 5:
        row["rare"] = {"kind": kind}
    return row


@cw.stateless
class Copies(cw.Transformer):
    def transform_record(self, record):
        for copy in range(digest(record["n"]) % 3):
            yield record | {"copy": copy}


@row_step
def translated(row):
    row["loud"] = (row["word"] or "é").upper()
    return row


def test_row_local_steps_run_on_the_workers_and_whole_table_steps_after_a_gather(dask):
    steps = (hashed, Copies(), judged, translated, cw.derive(twice=col("n") * 2))
    steps += (cw.sort_by("hash"), cw.derive(late=1), widened)
    run = both(dask.cluster(), job(numbered(7, 1, 8), *steps, columns=[cw.IntColumn("n")]))
    assert run.status == "succeeded"
    assert run.manifest.total("added")
    assert read_by(run) == "workers"
    on_workers = ["columns", "hashed", "Copies", "judged", "translated", "derive(twice)", "widened"]
    assert places(run) == dict.fromkeys(on_workers, "workers") | {
        "sort_by(hash)": "it needs the whole table",
        "derive(late)": "its rows were already there",
    }
    assert "hashed ran on the workers in 7 parts" in run.summary()
    ran_as = {step.name: step.ran_as for step in run.manifest.tables["clean"].steps}
    assert (ran_as["hashed"], ran_as["translated"]) == ("python", "columns")
    assert not run.folder.shared.exists()


def test_why_and_diff_tell_the_same(dask):
    make = job(numbered(5, 6), Copies(), judged, hashed, columns=[cw.IntColumn("n", max_value=8)])
    told = []
    for name, cluster in ("near", None), ("afar", dask.cluster()):
        pipeline = make()
        pipeline.error_policy = "drop_row"
        pipeline.run(run_id=name, cluster=cluster)
        asked = [("why", "01.csv:3"), ("diff", "clean")]
        told.append([clearwell(*each).stdout.replace(name, "") for each in asked])
    assert told[0] == told[1]
    assert all(told[0])


@pytest.mark.parametrize(
    ("column", "cells", "status"),
    [
        (cw.FloatColumn, ["5", '"1,250"', '"1,250.75"'], "failed"),
        (cw.FloatColumn, ['"1,250.75"', "5", '"1,250"'], "failed"),
        (cw.FloatColumn, ["5", '"1,250"\n2,"1,250.75"', '"2,000.5"'], "succeeded"),
        (cw.FloatColumn, ["5", '"1,250"', "6"], "failed"),
        (cw.FloatColumn, ["5", "6", '"1,5"'], "failed"),
        (cw.DecimalColumn, ["1", "1.5", "1.255"], "succeeded"),
        (cw.DateTimeColumn, ["", "2026-01-01T10:00Z", ""], "succeeded"),
        (cw.DateTimeColumn, ["", "2026-01-01T10:00Z", "2026-01-01T10:00"], "failed"),
    ],
)
def test_each_file_settles_its_own_convention_as_it_does_locally(dask, column, cells, status):
    source = files(*(f"n,v\n1,{cell}\n" for cell in cells))
    run = both(dask.cluster(), job(source, hashed, columns=[column("v")]))
    assert run.status == status
    assert status == "failed" or places(run)["columns"] == "workers"


def test_a_missing_column_is_reported_once(dask):
    columns = [cw.Column("absent", on_error="warn"), cw.IntColumn("number", rename="n")]
    run = both(dask.cluster(), job(numbered(2, 2, 2), columns=columns))
    assert events(run, "kind", "column") == [("warning", "absent")]
    assert places(run) == {"columns": "workers"}


@pytest.mark.parametrize("stops", [lambda n: n in ("10", "13"), lambda n: digest(n) and len(n) > 1])
def test_a_step_that_stops_does_so_at_the_same_row(dask, stops):
    @cw.stateless
    @row_step
    def fussy(row):
        if stops(row["n"]):
            row["x"] = row["no such key"]
        elif row["n"] in ("1", "7"):
            raise cw.DropRowException("is set aside on the way")
        return row

    run = both(dask.cluster(), job(numbered(6, 6, 6), fussy, error_policy="stop_now"))
    assert events(run, "kind", "line") == [("dropped", 3), ("dropped", 3), ("error", 6)]


def test_an_event_quotes_the_line_of_code_that_failed(dask):
    @cw.stateless
    @row_step
    def faulty(row):
        def inner():
            return digest(row["n"]) / 0

        return row | {"x": inner()}

    run = both(dask.cluster(), job(numbered(1), faulty, error_policy="warn"))
    assert places(run) == {"faulty": "workers"}
    assert events(run, "message")[0][0].endswith('return digest(row["n"]) / 0)')


def test_of_two_streaming_steps_that_would_stop_the_same_one_does(dask):
    columns = [cw.IntColumn("n", max_value=7)]
    make = job(numbered(4, 4, 4), cw.check(col("n") != 1), columns=columns, error_policy="stop_now")
    local, spread = attempt(make()), attempt(make(), cluster=dask.cluster())
    assert spread.manifest.failure == local.manifest.failure
    assert "fails the check" in spread.manifest.failure.message


def test_a_drop_limit_counts_all_the_parts(dask):
    run = both(dask.cluster(), job(numbered(9, 9, 9), judged, max_dropped=1))
    assert run.status == "failed"


def test_sensitive_values_are_masked_where_a_step_copies_them(dask):
    @cw.stateless
    @row_step
    def copied(row):
        row["copy"] = hashlib.md5(b"").name and row["word"]
        return row

    @cw.stateless
    @row_step
    def quoted(row):
        raise cw.WarningException(f"{digest(1) and row['copy']} is suspect", column="copy")

    columns = [cw.Column("word", sensitive=True)]
    run = both(dask.cluster(), job(numbered(4, 4), copied, quoted, columns=columns))
    assert set(places(run).values()) == {"workers"}
    assert set(events(run, "value", "message")) == {("***", "*** is suspect")}


def test_credentials_and_a_looked_up_sensitive_column_are_hidden(dask):
    @cw.stateless
    @row_step
    def leaky(row):
        raise cw.WarningException(f"{digest(1) and row['copy']} refused wide-open-sesame")

    def make():
        columns = [cw.Column("email", sensitive=True)]
        people = Phase("people", columns=columns, input="list")
        steps = [cw.lookup("people", "n", {"email": "copy"}), leaky]
        sources = {"main": numbered(1), "list": write("list.csv", "n,email\n0,ann@example.org\n")}
        return Pipeline(source=sources, phases=[people, Phase("clean", steps, input="main")])

    conceal("wide-open-sesame")
    run = both(dask.cluster(), make)
    assert set(places(run).values()) == {"workers"}
    assert events(run, "message") == [("*** refused ***",)]


def test_lookups_extra_sources_and_variables_reach_the_workers(dask):
    @cw.context_step
    def settle(context):
        context.add_variable("rate", 3)

    @cw.stateless
    @row_step(extra_sources=["names"])
    def named(row, context, names):
        row["name"] = names.get(row["n"], digest(0) % 9) * context.get("rate")
        return row

    def make():
        first = Phase("first", [cw.lookup("tags", "n", many=True, on_error="warn"), settle])
        extras = [
            cw.ExtraMapping("names", {"1": "x", "too large to go with each task": "." * 10**6})
        ]
        second = Phase("second", [named], extra_sources=extras, renumber=True)
        tags = write("tags.csv", "n,tag\n1,a\n1,b\n5,c\n5,d\n")
        return Pipeline(source={"main": numbered(3, 4), "tags": tags}, phases=[first, second])

    run = both(dask.cluster(), make)
    assert places(run)["lookup(tags)"] == places(run)["named"] == "workers"
    assert run.table()["name"][1] == '"xxx"'


def test_a_cursor_and_lineage_work_as_they_do_locally(dask):
    source = cw.File(numbered(3, 3), cursor="n", lineage=True)
    target = cw.Table("sqlite:///out.db", "out", mode="append")
    pipeline = Pipeline(source=source, phases=[Phase("clean", [hashed])], target=target)
    assert pipeline.run(cluster=dask.cluster()).table().height == 6
    numbered(3, 3, 2)
    run = pipeline.run(cluster=dask.cluster())
    assert run.table()["n"].to_list() == ["6", "7"]
    assert read_by(run) == "the run compares its input with what earlier runs have loaded"


def test_a_convention_that_every_file_shows_keeps_the_columns_on_the_workers(dask):
    source = files(*['n,v\n1,"1,250"\n2,"1,250.75"\n'] * 25)
    run = both(dask.cluster(), job(source, columns=[cw.FloatColumn("v")]))
    assert places(run) == {"columns": "workers"}


@pytest.mark.parametrize(("rows", "status"), [(2, "succeeded"), (101, "failed")])
def test_an_expression_may_fail_on_as_many_rows_in_all_as_it_may_locally(dask, rows, status):
    steps = cw.derive(a=1), cw.derive(bad=col("word").cast(pl.Int64)), cw.derive(b=2)
    source = files(*["word\n1\n" + "x\n" * rows] * 2)
    assert both(dask.cluster(), job(source, *steps, error_policy="drop_row")).status == status


def test_fix_functions_that_translate_go_to_the_workers(dask):
    columns = [cw.Column("word", fix_value_fn=["upper", lambda value: value + "!"])]
    assert places(both(dask.cluster(), job(numbered(2, 2), columns=columns))) == {
        "columns": "workers"
    }


def test_classes_caches_schemas_and_the_decimal_context_come_along(dask):
    @dataclass(frozen=True)
    class Rate:
        value: int

    @functools.cache
    def third(text):
        return decimal.Decimal(text) / Rate(3).value

    @cw.stateless
    @row_step
    def divided(row):
        row["third"] = third(row["n"])
        return row

    @cw.stateless
    class Loaded(marshmallow.Schema):
        n = marshmallow.fields.Integer(validate=marshmallow.validate.Range(max=4))
        word = marshmallow.fields.String()

    @cw.stateless
    class Short(cw.Column):
        def cast(self, value):
            return value[: digest(value) % 5]

    steps = SchemaStep(Loaded()), divided
    with decimal.localcontext(prec=4):
        make = job(numbered(4, 3), *steps, columns=[Short("word")], error_policy="drop_row")
        run = both(dask.cluster(), make)
    assert places(run) == dict.fromkeys(["columns", "Loaded", "divided"], "workers")
    assert run.table()["third"][1] == decimal.Decimal("0.3333")


def _closure():
    seen = []
    return {"steps": [cw.filter_rows(lambda row: seen.append(1) or len(seen) % 4)]}


def _variable():
    @row_step
    def step(row, context):
        context.add_variable("total", context.get("total", 0) + 1)
        return row | {"total": context.get("total")}

    return {"steps": [step]}


def _attribute():
    class Running(cw.Transformer):
        total = 0

        def transform_record(self, record):
            self.total += int(record["n"])
            return record | {"total": self.total}

    return {"steps": [Running()]}


def _fix_function():
    counter = iter(range(100))
    return {"columns": [cw.Column("word", fix_value_fn=lambda value: f"{value}{next(counter)}")]}


def _extra_output():
    @row_step(extra_outputs=["seen"])
    def step(row, seen):
        seen.append(row["n"])
        return row

    return {"steps": [step], "extra_outputs": ["seen"]}


def _seeded():
    random.seed(1)
    return {"steps": [row_step(lambda row: row | {"draw": random.random()})]}


def _generator():
    digits = (each for each in range(100))
    return {
        "steps": [
            cw.stateless(row_step(lambda row: row | {"has": digits is not None and digest(1) % 2}))
        ]
    }


def _subclass():
    class Counting(Copies):
        total = 0

        def transform_record(self, record):
            self.total += 1
            return record | {"total": self.total}

    return {"steps": [Counting()]}


def _environment():
    os.environ["ONLY_ON_THE_DRIVER"] = "salt"

    def salted(row):
        row["word"] = row["word"] + os.getenv("ONLY_ON_THE_DRIVER", "")
        return row

    return {"steps": [row_step(salted)]}


@pytest.mark.parametrize(
    ("phase", "reason"),
    [
        (_closure, "it runs in Python; if it keeps nothing between rows, mark it @stateless"),
        (_variable, "it runs in Python;"),
        (_attribute, "it runs in Python;"),
        (_subclass, "it runs in Python;"),
        (_seeded, "it runs in Python;"),
        (_fix_function, "<lambda> runs in Python;"),
        (_extra_output, "it fills an extra output"),
        (_generator, "it holds what cannot be sent: TypeError: cannot pickle 'generator'"),
        (_environment, "it reads this process's environment"),
    ],
)
def test_a_step_that_nobody_has_vouched_for_runs_on_the_driver(dask, phase, reason):
    source = numbered(5, 5)
    run = both(dask.cluster(), lambda: Pipeline(source=source, phases=[Phase("clean", **phase())]))
    assert run.status == "succeeded"
    (place,) = places(run).values()
    assert place.startswith(reason)


def test_a_step_sees_what_an_earlier_one_left_on_the_driver(dask):
    def make():
        totals = {}

        @row_step
        def count(row):
            totals["rows"] = totals.get("rows", 0) + 1
            return row

        @row_step
        @cw.pure
        def share(row):
            return row | {"share": digest(row["n"]) % totals["rows"]}

        return job(numbered(4, 4), count, share)()

    assert places(both(dask.cluster(), make))["share"] == "workers"


_STEPS = [
    *(hashed, judged, widened, translated, Copies(), cw.sort_by("word")),
    cw.stateless(cw.filter_rows(lambda row: digest(row["n"]) % 5)),
    cw.filter_rows(col("word") != "b"),
    cw.derive(length=col("word").str.len_chars()),
    cw.derive(first=col("word").first()),
    cw.check(col("word") != "c", on_error="warn"),
    cw.drop_duplicate_rows(["word"]),
]
_CELLS = {
    "n": [*map(str, range(40)), "x", "", '"1,234"'],
    "word": ["a", "b", "c", "dd", "ö", ""],
    "price": ["1", "2.5", "3.125", "", "n/a"],
    "day": ["2026-01-31", "3 Nov 2026", "", "soon"],
}


@pytest.mark.parametrize("seed", range(10))
def test_any_pipeline_gives_the_same(dask, seed):
    draw = random.Random(seed)
    texts = []
    for _ in range(draw.randint(1, 4)):
        names = draw.sample(["n", "word", *draw.sample(["price", "day"], 1)], 3)
        rows = [[draw.choice(_CELLS[name]) for name in names] for _ in range(draw.randint(1, 8))]
        texts.append("".join(f"{','.join(row)}\n" for row in (names, *rows)))
    columns = [
        cw.IntColumn("n"),
        cw.DecimalColumn("price", required=False, save=draw.random() < 0.7),
        cw.DateColumn("day", required=False),
    ]
    phases = [
        Phase(
            f"phase{number}",
            draw.sample(_STEPS, draw.randint(1, 3)),
            draw.sample(columns, draw.randint(0, 3)),
            renumber=draw.random() < 0.2,
            error_policy=draw.choice(["drop_row", "drop_row", "warn", "collect"]),
        )
        for number in range(draw.randint(1, 2))
    ]
    source = files(*texts)
    run = both(dask.cluster(), lambda: Pipeline(source=source, phases=phases))
    assert places(run)
    assert all(
        re.match("workers|it needs the whole|its rows were", at) for at in places(run).values()
    )


def test_types_that_only_a_frame_has_survive_the_workers(dask):
    frame = pl.DataFrame(
        {
            "n": pl.Series(range(7), dtype=pl.UInt8),
            "kind": pl.Series(list("abababa"), dtype=pl.Enum(["a", "b"])),
            "tag": pl.Series(list("xyzxyzx"), dtype=pl.Categorical),
            "nested": [{"list": [n]} for n in range(7)],
            "nothing": [None] * 7,
        }
    )
    assert places(both(dask.cluster(), job(frame, judged, Copies()))) == {
        "judged": "workers",
        "Copies": "workers",
    }
