"""The arrays in nested rows, loaded as tables with their parents."""

import json
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from support.databases import on
from support.running import query, write

from clearwell import (
    Column,
    DefinitionError,
    File,
    Phase,
    Pipeline,
    RunFailed,
    Table,
    batch_step,
    check,
)
from clearwell.cli.main import main
from clearwell.connectors import ChildTables, Source, SourceTable
from clearwell.connectors.resolving import as_source
from clearwell.engine.loading.children.splitting import PARENT, Splitter
from clearwell.tables.identity import identify, numbers
from clearwell.tables.values import to_frame, to_rows
from clearwell.testing.kills import run_and_kill

URL = "sqlite:///shop.db"


def order(id, *skus, **others):
    return {"id": id, "items": [{"sku": sku} for sku in skus], **others}


def pipeline(records, *steps, url=URL, columns=(), cursor=None, **options):
    Path("orders.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return Pipeline(
        source=File("orders.jsonl", cursor=cursor),
        phases=[Phase("clean", steps, columns)],
        target=Table(url, "orders", **{"key": "id", "child_tables": True} | options),
        error_policy="drop_row",
    )


def load(records, *steps, **options):
    return pipeline(records, *steps, **options).run()


def stored(table):
    return sorted(query("shop.db", f"SELECT * FROM {table}"))


def columns_of(table):
    return [name for (name,) in query("shop.db", f"SELECT name FROM pragma_table_info('{table}')")]


def test_children_are_replaced_with_their_parent_in_every_database(database):
    url = database.url
    load([order(1, "a", "b"), order(2, "c"), order(3, "d"), order(4, "e")], url=url)
    load([order(1, "z"), order(2)], url=url)
    assert database.rows("orders__items") == [(1, 0, "z"), (3, 0, "d"), (4, 0, "e")]
    load([{"id": 3}], url=url)  # no row of this load has the array
    assert database.rows("orders__items") == [(1, 0, "z"), (4, 0, "e")]
    load([order(1, "rejected"), order(5, "f")], check(pl.col("id") != 1), url=url, mode="sync")
    assert database.rows("orders") == [(1,), (5,)]
    assert database.rows("orders__items") == [(1, 0, "z"), (5, 0, "f")]


def test_arrays_at_any_place_become_tables_and_objects_columns(any_batch_size):
    items = [{"sku": "a", "size": {"w": 1}, "taxes": [{"rate": 0.5}, {"rate": 0.25}]}, None]
    records = [
        {"id": 1, "items": None, "ship": None},
        {"id": 2, "items": items, "ship": {"city": "Oslo", "codes": [7, 8]}, "grid": [[1], []]},
    ]
    load(records)
    assert (columns_of("orders"), stored("orders")) == (
        ["id", "ship__city"],
        [(1, None), (2, "Oslo")],
    )
    assert columns_of("orders__items") == ["_parent_id", "_position", "sku", "size__w"]
    assert stored("orders__items") == [(2, 0, "a", 1), (2, 1, None, None)]
    assert stored("orders__items__taxes") == [(2, 0, 0, 0.5), (2, 0, 1, 0.25)]
    assert stored("orders__ship__codes") == [(2, 0, 7), (2, 1, 8)]
    assert stored("orders__grid__value") == [(2, 0, 0, 1)]


def test_the_depth_names_and_kept_json_can_be_chosen():
    record = {"id": 1, "items": [{"taxes": [1]}], "tags": ["x"]}
    options = {"depth": 1, "names": {"items": "lines"}, "keep_json": "tags"}
    load([record], child_tables=options)
    assert (stored("orders"), stored("lines")) == ([(1, '["x"]')], [(1, 0, "[1]")])


def test_a_table_below_a_named_one_is_named_after_that():
    load([{"id": 1, "items": [{"taxes": [7]}]}], child_tables={"names": {"items": "lines"}})
    assert stored("lines__taxes") == [(1, 0, 0, 7)]


def test_a_key_that_is_both_loaded_and_rejected_gets_the_loaded_children():
    load([order(1, "a", "b", n=1), order(2, "c", n=1)], mode="sync")
    records = [order(1, "d", n=1), order(1, "e", n=-1), order(2, "f", n=-1)]
    run = load(records, check(pl.col("n") > 0), mode="sync")
    assert stored("orders__items") == [(1, 0, "d"), (2, 0, "c")]
    assert run.manifest.loads[0].result.protected == 1


def test_a_single_value_where_there_are_arrays_is_one_element(any_batch_size):
    singles = [{"id": id, "items": {"sku": "a"}} for id in (1, 2, 3)]
    load([*singles, order(4, "b", "c")])
    load([{"id": 4, "items": {"sku": "d"}}])
    assert stored("orders__items") == [(1, 0, "a"), (2, 0, "a"), (3, 0, "a"), (4, 0, "d")]
    assert columns_of("orders") == ["id"]


def test_a_child_keeps_no_value_that_its_new_version_lacks():
    load([{"id": 1, "items": [{"sku": "a", "note": "gift"}]}])
    load([{"id": 1, "items": [{"sku": "a", "price": 1.5}]}])
    assert stored("orders__items") == [(1, 0, "a", None, 1.5)]


def test_a_rejected_parent_keeps_its_children_and_is_owed_under_a_cursor():
    is_sound = check(pl.col("at") != 3)
    load([order(1, "a", at=1), order(2, "b", at=2)], is_sound, cursor="at")
    load([order(1, "x", at=3), order(2, "y", at=4)], is_sound, cursor="at")
    assert stored("orders__items") == [(1, 0, "a"), (2, 0, "y")]
    assert load([order(2, "y", at=4)], is_sound, cursor="at").manifest.rows_read == 0
    load([order(1, "x", at=3), order(2, "y", at=4)], cursor="at")
    assert stored("orders__items") == [(1, 0, "x"), (2, 0, "y")]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("replace", [(2, 0, "b")]), ("append", [(1, 0, "a"), (2, 0, "b")])],
)
def test_children_follow_the_mode_of_their_parent(mode, expected):
    load([order(1, "a")], mode=mode)
    foreseen = pipeline([order(2, "b")], mode=mode).run(dry_run=True).manifest.loads[1].result
    done = load([order(2, "b")], mode=mode).manifest.loads[1].result
    assert (foreseen.inserted, foreseen.deleted) == (done.inserted, done.deleted)
    assert stored("orders__items") == expected


@on("sqlite", "mysql")
def test_a_refused_child_holds_back_its_parent(database):
    database.sql(
        "CREATE TABLE orders__items (_parent_id INT, _position INT, sku TEXT CHECK (sku != 'bad'))"
    )
    with pytest.raises(RunFailed, match=r"orders__items refused orders.jsonl line 2"):
        load([order(1, "a", "b"), order(2, "bad")], url=database.url)
    assert database.tables() in (["orders__items"], ["_clearwell_receipts", "orders__items"])


@pytest.mark.parametrize("point", ["inside the commit", "after the commit"])
def test_a_killed_load_lands_parent_and_children_once(point):
    load([order(1, "a")], mode="append")
    run_and_kill(pipeline([order(2, "b")], mode="append"), "killed", point)
    assert len(stored("orders")) == len(stored("orders__items"))
    run = pipeline([order(2, "b")], mode="append").run(run_id="killed")
    assert stored("orders__items") == [(1, 0, "a"), (2, 0, "b")]
    assert [(load.status, load.result.inserted) for load in run.manifest.loads] == [("done", 1)] * 2


def test_an_overtaken_run_loads_no_children_either():
    def overtake(rows):
        load([{"id": 1}])
        return rows

    run = load([order(1, "old")], batch_step(overtake))
    assert {load.status for load in run.manifest.loads} == {"superseded"}
    assert not columns_of("orders__items")


def test_appends_that_overlap_each_bring_their_children():
    def overtake(rows):
        load([order(2, "b")], mode="append")
        return rows

    load([order(1, "a")], batch_step(overtake), mode="append")
    assert stored("orders__items") == [(1, 0, "a"), (2, 0, "b")]


@on("mysql", "postgres")
def test_parent_and_child_gain_columns_in_one_load(database):
    load([order(1, "a")], url=database.url, naming="snake_case")
    record = {"id": 1, "paidAt": 5, "items": [{"sku": "a", "unitPrice": 2}], "giftTags": ["x"]}
    for _ in range(2):
        run = load([record], url=database.url, naming="snake_case")
    assert [each.result.unchanged for each in run.manifest.loads] == [1, 1, 1]
    assert database.sql("SELECT paid_at, unit_price FROM orders, orders__items") == [(5, 2)]
    assert database.sql("SELECT * FROM orders__gift_tags") == [(1, 0, "x")]


def test_a_child_table_that_another_run_has_just_made_is_replaced_too(monkeypatch):
    load([{"id": 1}])
    finish = Splitter.split

    def with_a_rival(self, batch):
        monkeypatch.setattr(Splitter, "split", finish)
        target = Table(URL, "orders", key="id", child_tables=True)
        Pipeline("rival", source=[order(1, "a")], target=target).run()
        return finish(self, batch)

    monkeypatch.setattr(Splitter, "split", with_a_rival)
    load([{"id": 1}])
    assert stored("orders__items") == []


def test_a_load_that_would_leave_children_out_of_date_is_refused():
    load([order(1, "a")])
    with pytest.raises(RunFailed) as caught:
        load([order(1, "b")], child_tables=None)
    assert caught.value.code == "has_child_tables"
    load([order(1, "b")], child_tables=0)
    assert (stored("orders"), stored("orders__items")) == ([(1, '[{"sku":"b"}]')], [])


def test_why_leads_from_a_child_row_to_its_record():
    run = load([order(1, "a"), order(2, "b", "c"), order(3)])
    for (story,) in (run.why(row=3, table="orders__items"), run.why(where={"sku": "c"})):
        assert (story.source, story.line) == ("orders.jsonl", 2)
        assert [row.cells["sku"] for row in story.stages[-1].rows] == ["b", "c"]
        assert [delivery.loaded for delivery in story.loads] == [True, True]
    assert [delivery.target for delivery in run.why(3)[0].loads] == ["shop.db:orders"]
    assert "orders__items" in run._repr_html_()


def test_what_is_sensitive_stays_so_in_the_children():
    record = {"id": "id-marker", "people": [{"name": "name-marker"}], "items": [{"sku": "plain"}]}
    record["by_address"] = {"key-marker@example.org": [1]}
    names = ("id", "people", "by_address")
    step = batch_step(lambda rows: rows)
    step.sensitive_columns = names
    run = load([record], step)
    shown = f"{run.why(1)} {run.summary()} {run.to_dict()}"
    assert ("marker" in shown, "plain" in shown) == (False, True)
    assert stored("orders__people") == [("id-marker", 0, "name-marker")]


def test_a_sensitive_name_holds_inside_an_array():
    record = {"id": 1, "email": "a", "people": [{"email": "marker@example.org"}]}
    run = load([record], columns=[Column("email", sensitive=True)])
    assert "marker" not in str(run.why(1))


def test_the_lists_of_a_frame_keep_their_types():
    frame = pl.DataFrame({"id": [1, 2, 3], "items": [[{"n": 1}, {"n": 2}], [], None]})
    Pipeline(source=frame, target=Table(URL, "orders", key="id", child_tables=True)).run()
    assert stored("orders__items") == [(1, 0, 1), (1, 1, 2)]


def test_corrected_rejects_bring_their_children():
    load([order(1, "a"), order(-2, "b")], check(pl.col("id") > 0))
    assert CliRunner().invoke(main, ["rejects", "-o", "fix.csv"]).exit_code == 0
    write("fix.csv", Path("fix.csv").read_text().replace("-2", "2"))
    pipeline([]).run(overrides={"source": "fix.csv"})
    assert stored("orders__items") == [(1, 0, "a"), (2, 0, "b")]


def test_the_command_splits_xml_and_infers_the_types_of_children():
    orders = "<order id='1'><item n='2'/><item n='3'/></order><order id='2'><item n='4'/></order>"
    arguments = ["load", write("orders.xml", f"<orders>{orders}</orders>"), "shop.db"]
    assert "--key" in CliRunner().invoke(main, [*arguments, "--child-tables"]).output
    done = CliRunner().invoke(main, [*arguments, "--child-tables", "--key", "id"])
    assert done.exit_code == 0, done.output
    assert stored("orders__item") == [(1, 0, 2), (1, 1, 3), (2, 0, 4)]


def test_yaml_takes_the_option():
    write("orders.json", json.dumps([order(1, "a")]))
    target = f"Table: {{url: '{URL}', key: id, child_tables: {{names: {{items: lines}}}}}}"
    write("orders.yaml", f"source: orders.json\ntarget:\n  {target}\n")
    assert CliRunner().invoke(main, ["run", "orders.yaml"]).exit_code == 0
    assert stored("lines") == [(1, 0, "a")]


def test_a_source_can_name_child_tables_that_nobody_asked_for():
    class Tracker(Source):
        origin, read = "tracker", None

        def tables(self, variables):
            rows = [{"id": 1, "tags": ["x"], "notes": [{"likes": [{"by": "bo"}]}], "votes": None}]
            children = {"notes": "notes", "notes__likes": "likes", "votes": "votes"}
            return [SourceTable("issues", as_source(rows, "issues"), ["id"], children=children)]

    Pipeline(source=Tracker(), target=Table(URL)).run()
    assert (stored("issues"), stored("likes")) == ([(1, '["x"]')], [(1, 0, 0, "bo")])
    assert (stored("notes"), stored("votes")) == ([(1, 0)], [])


@pytest.mark.parametrize(
    "record",
    [
        {"id": 1, "a": {"b": 1}, "a__b": 2},
        {"id": 1, "a b": [1], "a_b": [2]},
        {"id": 1, "items": [{"_position": 1}]},
        {"id": 1, "by_day": {f"day {n}": [n] for n in range(201)}},
        {"id": 1, "by_day": {f"day {n}": n for n in range(1001)}},
    ],
)
def test_rows_that_cannot_be_split_load_nothing(record):
    with pytest.raises(RunFailed) as caught:
        load([record])
    assert (caught.value.code, columns_of("orders")) == ("cannot_split", [])


@pytest.mark.parametrize(
    "options",
    [{"mode": "history"}, {"update": False}, {"replace_by": "id"}, {"child_tables": -1}],
    ids=str,
)
def test_options_that_children_cannot_follow_are_refused(options):
    with pytest.raises(DefinitionError, match=r"(?i)child.tables"):
        Table(URL, "orders", **{"key": "id", "child_tables": True} | options)


SCALARS = st.none() | st.booleans() | st.integers(-5, 2**62) | st.text('a\n"[é', max_size=2)
NESTED = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=8,
)


def leaves(value):
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [leaf for member in members for leaf in leaves(member)]
    return [] if value is None else [repr(value)]


@settings(max_examples=60)
@given(st.lists(NESTED, min_size=1, max_size=4), st.integers(0, 3))
def test_every_value_is_in_exactly_one_cell_under_its_parent(values, depth):
    rows = to_frame([{"id": id, "data": value} for id, value in enumerate(values)])
    splitter = Splitter(ChildTables(depth), ["id"], set(), lambda path, origin: True)
    found = [[] for _ in values]
    for path, flat in splitter.split(identify(rows, numbers(1, rows.height))):
        for row in to_rows(flat):
            id = row.pop("id") if path == PARENT else row["_parent_id"]
            links = splitter.shapes[path].links
            found[id] += leaves([cell for name, cell in row.items() if name not in links])
    assert list(map(sorted, found)) == [sorted(leaves(value)) for value in values]


def test_rename_takes_a_column_of_a_child_by_its_path():
    rename = {"id": "order_id", "items__sku": "product"}
    target = Table(URL, "orders", key="id", child_tables=True, rename=rename)
    Pipeline(source=[{"id": 1, "items": [{"id": 7, "sku": "a"}]}], target=target).run()
    assert query("shop.db", "SELECT order_id FROM orders") == [(1,)]
    assert query("shop.db", "SELECT _parent_id, id, product FROM orders__items") == [(1, 7, "a")]
