"""Slips in a user's code that would lose data without a word."""

import math
from datetime import datetime
from decimal import Decimal

import pytest
from marshmallow import fields, post_load
from support.running import events, rows, run, write

import clearwell as cw
from clearwell import fluent

NUMBERS = [{"n": n} for n in range(4)]


def forgets(row):
    row["n"] > 1  # noqa: B015


def only_refuses(row):  # noqa: RET503
    if row["n"] > 1:
        return False


def yields(row):
    yield row["n"] > 1


@pytest.mark.parametrize("function", [forgets, only_refuses, yields])
def test_a_filter_that_cannot_be_meant_is_refused(function):
    worker = type("Mine", (cw.Filter,), {"filter_record": staticmethod(function)})()
    for make in (lambda: cw.filter_rows(function), lambda: cw.Phase("p", [worker])):
        with pytest.raises(cw.DefinitionError, match=r"so it would (filter out|keep) every row"):
            make()


def test_an_async_filter_that_forgets_is_refused():
    class Forgets(cw.Filter):
        async def filter_record(self, record):
            record["n"] > 1  # noqa: B015

    with pytest.raises(cw.DefinitionError, match=r"Forgets\.filter_record never returns True"):
        run(NUMBERS, Forgets())


def test_a_filter_that_forgets_in_one_branch_is_refused():
    def forgets(row):  # noqa: RET503
        if row["n"] > 2:
            return 3 < row["n"] < 9
        row["n"] > 0  # noqa: B015

    with pytest.raises(cw.DefinitionError, match="Put `return` before it"):
        cw.filter_rows(forgets)
    assert run(NUMBERS, cw.filter_rows(lambda row: 1 < row["n"] < 3)).table().height == 1


def test_a_filter_may_give_none_for_some_rows_or_for_all():
    def only_keeps(row):  # noqa: RET503
        if row["n"] > 2:
            return True

    assert rows(run(NUMBERS, cw.filter_rows(only_keeps))) == [{"n": 3}]
    assert rows(run(NUMBERS, cw.filter_rows(lambda row: row["n"] > 2 or None))) == [{"n": 3}]
    assert rows(run(NUMBERS, cw.filter_rows(lambda row: row.get("absent")))) == []


def test_a_function_of_a_cell_that_returns_nothing_is_refused():
    def tidy(value):
        value.strip()

    class Price(cw.FloatColumn):
        def cast(self, value):
            super().cast(value.removeprefix("$"))

    for make in (lambda: cw.Column("a", fix_value_fn=tidy), lambda: Price("a")):
        with pytest.raises(cw.DefinitionError, match="would empty every cell"):
            make()


def as_step(shape, function):
    def yielding(record):
        yield function(record)

    method = {"returns": function, "yields": yielding, "lists": lambda row: [function(row)]}
    if shape in method:
        return type("Mine", (cw.Transformer,), {"transform_record": staticmethod(method[shape])})()
    return cw.row_step(function)


@pytest.mark.parametrize("shape", ["function", "returns", "yields", "lists"])
def test_an_edit_to_a_dict_that_was_made_returned_and_kept_is_refused(shape, any_batch_size):
    totals = {}

    def merge(row):
        if (total := totals.get(row["n"] % 2)) is not None:
            total["sum"] += row["n"]
            raise cw.DropRowException("merged")
        totals[row["n"] % 2] = {"sum": row["n"]}
        return totals[row["n"] % 2]

    with pytest.raises(cw.DefinitionError, match="changed 'sum' in a row that it had returned"):
        run(NUMBERS, as_step(shape, merge))


@pytest.mark.parametrize("shape", ["function", "returns", "yields", "lists"])
def test_a_dict_that_is_kept_unchanged_or_filled_again_is_no_slip(shape, any_batch_size):
    shared, seen = {}, []

    def refill(row):
        shared["n"] = row["n"]
        if row["n"] == 3:
            raise cw.DropRowException("the last")
        return shared

    def remember(row):
        seen.append({"n": row["n"], "ratio": math.nan, "tags": ["a"]})
        return seen[-1]

    result = run(NUMBERS, as_step(shape, refill), as_step(shape, remember))
    assert result.table()["n"].to_list() == [0, 1, 2]


def test_a_generator_may_edit_what_it_has_yielded_until_its_call_ends():
    class Twice(cw.Transformer):
        def transform_record(self, record):
            print(end="")  # noqa: T201
            yield record
            record["n"] += 10
            if record["n"] > 11:
                raise cw.DropRowException("too large")
            yield record

    class Merges(cw.Transformer):
        first = None

        def transform_record(self, record):
            if self.first is None:
                self.first = record
                yield record
            else:
                self.first["n"] += record["n"]

    assert run(NUMBERS, Twice()).table()["n"].to_list() == [0, 10, 1, 11]
    with pytest.raises(cw.DefinitionError, match="changed 'n' in a row that it had returned"):
        run(NUMBERS, Merges())


def test_an_edit_to_a_list_in_an_earlier_row_counts_or_fails_the_run(monkeypatch):
    def gathering():
        members = []

        def gather(row):
            members.append(row["n"])
            if row["n"]:
                raise cw.DropRowException("gathered")
            row["members"] = members
            return row

        return cw.row_step(gather)

    assert rows(run(NUMBERS, gathering())) == [{"n": 0, "members": "[0,1,2,3]"}]
    monkeypatch.setattr(cw.common.settings, "PYTHON_CELLS", 16)
    with pytest.raises(cw.DefinitionError, match="changed a list in a row that it had returned"):
        run(NUMBERS, gathering())


def test_mixed_values_keep_nan_and_every_digit(any_batch_size):
    exact = Decimal("12345678901234567.89")
    given = ["n/a", math.nan, None, -math.inf, {"a": [math.inf, None]}, Decimal("NaN"), exact]

    @cw.row_step
    def spell(row):
        return {"x": row["x"], "text": str(row["x"])}

    assert run([{"x": each} for each in given], spell).table().rows() == [
        ('"n/a"', "n/a"),
        ('"NaN"', "NaN"),
        (None, "None"),
        ('"-Infinity"', "-Infinity"),
        ('{"a":["Infinity",null]}', "{'a': ['Infinity', None]}"),
        ('"NaN"', "NaN"),
        (str(exact), str(exact)),
    ]


def through(schema, text, **options):
    chain = fluent.Pipeline("p", "P", **options).connect(fluent.FileConnector, write("a.csv", text))
    return chain.extract(fluent.CSVExtractor).schema(schema).run()


def test_a_field_of_times_with_and_without_an_offset_stops_the_run(any_batch_size):
    class Visit(fluent.BaseSchema):
        at = fields.DateTime()

    text = "at\n2024-01-01T10:00:00\n2024-01-02T10:00:00\n2024-01-03T10:00:00+02:00\n"
    with pytest.raises(cw.RunFailed, match=r"line 4 .*AwareDateTime\(default_timezone"):
        through(Visit, text, error_policy="drop_row")
    assert rows(through(Visit, "at\n2024-01-01T10:00:00\n")) == [{"at": datetime(2024, 1, 1, 10)}]


def test_a_field_that_a_hook_gives_another_type_is_a_warning():
    class Visit(fluent.BaseSchema):
        zone = fields.Integer()

        @post_load
        def name_it(self, data):
            data["zone"] = data["zone"] or "none"

    assert events(through(Visit, "zone\n1\n0\n"), "kind", "column") == [("warning", "zone")]


def test_a_pipelines_context_shows_what_steps_added_and_the_next_run_starts_afresh():
    @cw.context_step
    def count(context):
        context.add_variable("runs", context.get("runs", 0) + 1)
        context.add_variable("least", context.get("least") + 1)

    pipeline = cw.Pipeline(source=NUMBERS, phases=[cw.Phase("p", [count])], variables={"least": 5})
    pipeline.run({"month": "01"})
    assert pipeline.context.variables == {"least": 6, "month": "01", "runs": 1}
    pipeline.run()
    assert pipeline.context.variables == {"least": 6, "runs": 1}
    pipeline.context.add_variable("runs", 1)
    assert pipeline.run().context.get("runs") == pipeline.context.get("runs") == 2
