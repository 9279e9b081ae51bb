"""What Phaser's reference promises, in programs that only change their import."""

import json
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from support.running import events, fail, rows, run, write

import clearwell as phaser

TYPED = {
    "required": False,
    "null": True,
    "default": None,
    "fix_value_fn": [str],
    "rename": ["other"],
    "allowed_values": [],
    "save": False,
    "on_error": "warn",
}
PLAIN = dict([*list(TYPED.items())[:2], ("blank", False), *list(TYPED.items())[2:]])
DAYS = {"min_value": date(2020, 1, 1), "max_value": date(2021, 1, 1)}
TIMES = {"min_value": datetime(2020, 1, 1, tzinfo=UTC), "max_value": None}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (phaser.Column, PLAIN),
        (phaser.BooleanColumn, {k: v for k, v in TYPED.items() if k != "allowed_values"}),
        (phaser.IntColumn, TYPED | {"min_value": 1, "max_value": 2}),
        (phaser.FloatColumn, TYPED | {"min_value": 1.5, "max_value": 2.5}),
        (phaser.DateColumn, TYPED | DAYS | {"date_format": "%d/%m/%y"}),
        (phaser.DateTimeColumn, TYPED | TIMES | {"datetime_format": "%d/%m/%y", "default_tz": UTC}),
    ],
)
def test_a_column_takes_its_options_in_the_same_order(kind, options):
    column = kind("name", *options.values())
    assert {name: getattr(column, name) for name in options} == options


@pytest.mark.parametrize("policy", [None, phaser.ON_ERROR_STOP_NOW])
def test_a_missing_column_stops_the_phase_only_under_stop_now(policy):
    seen = []

    @phaser.row_step
    def look(row):
        seen.append(row["a"])
        return row

    failure = fail("a\n1\n", look, columns=[phaser.Column("b", on_error=policy)])
    assert "b  is required" in str(failure)
    assert seen == ([] if policy else ["1"])


@pytest.mark.parametrize(
    ("allowed", "kept"), [("ab", ["ab"]), ([], ["ab", "a"]), ({"a"}, ["a"]), (None, ["ab", "a"])]
)
def test_allowed_values_are_one_several_or_none(allowed, kept):
    column = phaser.Column("x", allowed_values=allowed, on_error=phaser.ON_ERROR_DROP_ROW)
    assert run("x\nab\na\n", columns=[column]).table()["x"].to_list() == kept


def test_zero_alone_is_an_allowed_value():
    column = phaser.IntColumn("x", allowed_values=0, on_error="drop_row")
    assert rows(run("x\n0\n1\n", columns=[column])) == [{"x": 0}]


@pytest.mark.parametrize("policy", [None, "stop_now", "warn"])
def test_a_row_that_one_column_drops_cannot_fail_the_run_in_a_later_one(policy):
    columns = [
        phaser.Column("id", null=False, on_error=phaser.ON_ERROR_DROP_ROW),
        phaser.IntColumn("n", on_error=policy),
        phaser.Column("note", fix_value_fn=lambda note: {"good": "kept"}[note]),
    ]
    result = run("id,n,note\n,many,bad\n1,2,good\n", columns=columns)
    assert rows(result) == [{"id": "1", "n": 2, "note": "kept"}]
    assert (result.manifest.total("dropped"), result.manifest.total("errors")) == (1, 0)


def test_headers_are_matched_and_values_fixed_in_turn():
    columns = [
        phaser.Column("last_name", fix_value_fn=["capitalize", lambda name: f"{name}!"]),
        phaser.IntColumn("Age", rename={"years", "Age (y)"}, default=0, fix_value_fn="abs"),
        phaser.Column("scratch", save=False),
    ]
    result = run("last NAME,YEARS,scratch\nlee,-3,x\nkim,,y\n", columns=columns)
    assert rows(result) == [{"last_name": "Lee!", "Age": 3}, {"last_name": "Kim!", "Age": 0}]


def test_a_boolean_column_can_have_words_of_its_own():
    class German(phaser.BooleanColumn):
        TRUE_VALUES = [*phaser.BooleanColumn.TRUE_VALUES, "ja"]
        FALSE_VALUES = phaser.BooleanColumn.FALSE_VALUES + ["nein"]  # noqa: RUF005

    assert run("x\nJa\nnein\ny\n", columns=[German("x")]).table()["x"].to_list() == [1, 0, 1]


@pytest.mark.parametrize(
    ("spelling", "cell"),
    [
        ("%d/%m/%y %H:%M:%S.%f", "03/04/24 10:11:12.5"),
        ("%d/%m/%Y", "3/4/2024"),
        ("%m/%d/%y", "4/3/24"),
    ],
)
def test_the_formats_of_the_reference(spelling, cell):
    columns = [
        phaser.DateColumn("a", date_format=spelling),
        phaser.DateTimeColumn("b", datetime_format=spelling),
    ]
    moment = datetime.strptime(cell, spelling)
    assert rows(run([{"a": cell, "b": cell}], columns=columns)) == [
        {"a": moment.date(), "b": moment}
    ]


def zones():
    import pytz
    from dateutil import tz

    name = "America/Los_Angeles"
    return [
        name,
        ZoneInfo(name),
        tz.gettz(name),
        pytz.timezone(name),
        timezone(timedelta(hours=-7)),
    ]


@pytest.mark.parametrize("zone", zones(), ids=lambda zone: type(zone).__module__)
def test_a_default_zone_may_be_of_any_library(zone):
    column = phaser.DateTimeColumn("at", default_tz=zone)
    result = run("at\n2024-07-01T10:00:00\n2024-07-01T17:00:00Z\n", columns=[column])
    assert result.table()["at"].to_list() == [datetime(2024, 7, 1, 17, tzinfo=UTC)] * 2


def test_a_column_of_ones_own_has_its_own_arguments():
    class Code(phaser.Column):
        def __init__(self, name, length, **kwargs):
            super().__init__(name, **kwargs)
            self.length = length

        def fix_value(self, value):
            value = super().fix_value(value)
            if not value.isalnum():
                raise self.use_exception("has punctuation")
            return value.zfill(self.length)

    result = run("c\n7\n7!\n", columns=[Code("c", 3, on_error=phaser.ON_ERROR_DROP_ROW)])
    assert rows(result) == [{"c": "007"}]
    assert events(result, "kind", "message") == [("dropped", "has punctuation")]


def test_extras_are_declared_on_the_pipeline_and_read_from_files():
    @phaser.row_step(extra_sources=["foo"], extra_outputs=["bar", "counts"])
    def both(row, foo, bar, counts):
        row["foo"] = foo[row["id"]]
        bar.append(row["bar"])
        counts[row["foo"]] += 1
        return row

    class Job(phaser.Pipeline):
        extra_sources = [phaser.ExtraMapping("foo")]
        extra_outputs = [
            phaser.ExtraRecords("bar"),
            phaser.ExtraMapping("counts", defaultdict(int)),
        ]
        phases = [phaser.Phase("join", steps=[both])]

    job = Job(source=write("in.csv", "id,bar\n1,x\n1,y\n"), working_dir=Path("out"))
    job.init_source("foo", Path(write("foo.csv", "key,value\n1,one\n")))
    job.run()
    assert {path.name: path.read_text() for path in job.expected_outputs()} == {
        "join_output.csv": "id,bar,foo\n1,x,one\n1,y,one\n",
        "bar.csv": "value\nx\ny\n",
        "counts.csv": "key,value\none,2\n",
        "errors_and_warnings.txt": "",
    }


@pytest.mark.parametrize(
    "decorator", [phaser.row_step, phaser.batch_step, phaser.dataframe_step, phaser.context_step]
)
def test_every_kind_of_step_takes_extras(decorator):
    @decorator(extra_sources=["names"], extra_outputs=["log"])
    def step(given, names, log):
        log.extend(names)
        return given

    extras = {
        "extra_sources": [phaser.ExtraRecords("names", [{"name": "ann"}])],
        "extra_outputs": [phaser.ExtraRecords("log")],
    }
    assert rows(run("a\n1\n", step, **extras), "log") == [{"name": "ann"}]


def test_the_context_carries_values_between_phases_and_back_to_the_pipeline():
    @phaser.batch_step
    def count(batch, context):
        context.add_variable("count", len(batch) * context.get("factor"))
        context.folder = Path(context.working_dir).name
        return batch

    @phaser.row_step
    def use(row, context):
        return {"count": context.get("count"), "folder": context.folder, "v": context.verbose}

    phases = [phaser.Phase("one", [count]), phaser.Phase("two", [use])]
    job = phaser.Pipeline(source=[{"a": 1}], phases=phases, working_dir="out", verbose=True)
    job.context.add_variable("factor", 10)
    assert rows(job.run()) == [{"count": 10, "folder": "out", "v": True}]


def test_steps_get_the_context_that_their_phase_was_given():
    class Rates(phaser.Context):
        def __init__(self, rate):
            super().__init__(variables={"unit": "EUR"})
            self.rate = rate

        def convert(self, amount):
            return f"{amount * self.rate} {self.get('unit')}"

    @phaser.row_step
    def convert(row, context):
        return {"net": context.convert(row["net"])}

    phase = phaser.Phase("convert", [convert], context=Rates(2))
    assert phase.run([{"net": 4}]) == [{"net": "8 EUR"}]
    assert rows(phaser.Pipeline(source=[{"net": 4}], phases=[phase]).run()) == [{"net": "8 EUR"}]


def test_two_kinds_of_context_are_refused():
    kinds = [type(name, (phaser.Context,), {}) for name in ("One", "Two")]
    phases = [phaser.Phase(kind.__name__, context=kind()) for kind in kinds]
    with pytest.raises(phaser.PhaserError, match="both One and Two"):
        phaser.Pipeline(source=[{"a": 1}], phases=phases).run()


@pytest.mark.parametrize(
    ("error", "policy", "kind"),
    [
        (phaser.DropRowException("no good"), None, "dropped"),
        (phaser.WarningException("no good"), None, "warning"),
        (ValueError("no good"), phaser.ON_ERROR_DROP_ROW, "dropped"),
        (ValueError("no good"), phaser.ON_ERROR_WARN, "warning"),
    ],
)
def test_a_step_can_hand_an_exception_to_the_context(error, policy, kind):
    @phaser.batch_step
    def review(batch, context):
        context.process_exception(error, None, review, batch[1])
        return batch

    result = run("a\n1\n2\n", review, error_policy=policy)
    ((found, line, message),) = events(result, "kind", "line", "message")
    assert (found, line) == (kind, 3)
    assert "no good" in message


def test_an_exception_that_is_handed_over_can_fail_the_run():
    @phaser.row_step
    def review(row, context):
        context.process_exception(KeyError("b"), None, review, row)
        return row

    assert events(fail("a\n1\n", review).run, "kind", "line") == [("error", 2)]
    for step in (review, phaser.batch_step(lambda rows, context: [review(rows[0], context)])):
        failure = str(fail("a\n1\n", step, error_policy="stop_now"))
        assert "Stopped in 'clean'" in failure
        assert "KeyError" in failure


def test_a_pandas_step_may_return_anything_with_records():
    class Records:
        def to_dict(self, orient):
            return [{"orient": orient}]

    assert rows(run("a\n1\n", phaser.dataframe_step(lambda df: Records()))) == [
        {"orient": "records"}
    ]
    assert rows(run("a\n1\n", phaser.dataframe_step(lambda df: pl.from_pandas(df)))) == [{"a": "1"}]


def test_a_series_is_not_taken_for_the_table():
    with pytest.raises(phaser.PhaserError, match="to_frame"):
        run("a,b\n1,2\n", phaser.dataframe_step(lambda df: df["a"]))


def test_built_in_steps_take_columns_or_names_and_can_be_assigned_later():
    size = phaser.IntColumn("size")
    phase = phaser.Phase(columns=[size])
    phase.steps = [
        phaser.flatten_all,
        phaser.drop_duplicate_rows["payload__id"],
        phaser.drop_duplicate_rows(columns=[size, "payload__id"]),
        phaser.drop_duplicate_rows(),
        phaser.check_unique(size),
        phaser.filter_rows(lambda row: row["size"] > 5),
        phaser.sort_by(size),
    ]
    sizes = [("9", 1), ("8", 1), ("7", 2), ("1", 3)]
    records = [{"size": size, "payload": {"id": number}} for size, number in sizes]
    result = phaser.Pipeline(source=write("in.json", json.dumps(records)), phases=[phase]).run()
    assert result.table().rows() == [(7, 2), (8, 1)]
    assert "2 filtered" in result.summary()
    assert Path(".clearwell/errors_and_warnings.txt").read_text() == ""


def test_subclasses_may_have_constructors():
    class Scale(phaser.Phase):
        def __init__(self, factor=2, **kwargs):
            super().__init__(columns=[phaser.IntColumn("n")], **kwargs)
            self.factor = factor
            self.steps = [phaser.row_step(self.scale)]

        def scale(self, row):
            return {"n": row["n"] * self.factor}

    class Job(phaser.Pipeline):
        phases = [Scale, Scale(5)]

        def __init__(self, source):
            super().__init__(source=source, working_dir="out")

    assert rows(Job(write("in.csv", "n\n1\n")).run()) == [{"n": 10}]


def test_a_phase_on_its_own_reads_json_and_writes_csv():
    phase = phaser.Phase(columns=[phaser.IntColumn("n")])
    phase.run(Path(write("in.json", '[{"N": "1"}]')), Path("out.csv"))
    assert Path("out.csv").read_text() == "n\n1\n"
    assert phaser.Pipeline.load("in.json") == [{"N": "1"}]


def test_making_a_pipeline_touches_no_file():
    phaser.Pipeline(
        source="absent.csv", phases=[phaser.Phase], working_dir="out"
    ).expected_outputs()
    assert list(Path().iterdir()) == []


def test_the_policy_of_a_phases_context_holds_in_a_pipeline():
    context = phaser.Context(error_policy=phaser.ON_ERROR_DROP_ROW)
    assert rows(run("n\n1\nx\n", columns=[phaser.IntColumn("n")], context=context)) == [{"n": 1}]


@pytest.mark.parametrize("verbose", [False, True])
def test_a_verbose_pipeline_prints_its_summary(capsys, verbose):
    phaser.Pipeline(source=[{"a": 1}], verbose=verbose).run()
    assert ("1 written" in capsys.readouterr().err) == verbose


def test_an_internal_method_of_phasers_is_not_passed_over():
    class Tidy(phaser.Phase):
        def prepare_for_save(self): ...

    class Job(phaser.Pipeline):
        def validate_sources(self): ...

    with pytest.raises(phaser.PhaserError, match="its own prepare_for_save"):
        Tidy()
    with pytest.raises(phaser.PhaserError, match="its own validate_sources"):
        Job(source=[{"a": 1}]).run()
