"""Singer taps as sources."""

import json
import logging
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path

import filelock
import pytest
from click.testing import CliRunner
from support.databases import PASSWORD
from support.running import write

from clearwell import DefinitionError, Pipeline, RunFailed, Singer, Table
from clearwell.cli.main import main
from clearwell.connectors import SourceError
from clearwell.testing import SourceContract

BY_ID = {"key_properties": ["id"], "replication_key": "id"}


def people(*ids):
    return [{"id": id, "name": f"n{id}"} for id in ids]


def load(tap, database, config=None, streams=None, **options):
    source = Singer(tap.command, config, streams=streams)
    return Pipeline(source=source, target=Table(database.url), **options).run()


def ids(database, table):
    return [row[0] for row in database.rows(table)]


class Upstream:
    def __init__(self, tap):
        self.tap = tap
        tap.stream("people", **BY_ID)

    def add(self, rows):
        self.tap.holds("people", [*self.tap.records["people"], *rows])

    def source(self):
        return Singer(self.tap.command)


class TestSinger(SourceContract):
    @pytest.fixture
    def upstream(self, tap):
        return Upstream(tap)


def test_each_stream_is_loaded_as_its_catalog_says(tap, sqlite):
    tap.stream("new-rows", people(1, 2), **BY_ID)
    tap.stream("whole", people(1, 2), key_properties=["id"], replication_method="FULL_TABLE")
    tap.stream("log", people(1, 2, 2), replication_key="id")
    tap.stream("undeclared", people(1, 2), key_properties=["id"])
    load(tap, sqlite)
    for name in ("new-rows", "whole", "undeclared"):
        tap.holds(name, people(2, 3))
    tap.holds("log", people(1, 2, 2, 2, 3))
    assert load(tap, sqlite).manifest.tables["new_rows"].rows == 1
    assert tap.given_state == {"bookmarks": {"new-rows": {"at": 2}, "log": {"at": 2}}}
    assert ids(sqlite, "new_rows") == ids(sqlite, "undeclared") == [1, 2, 3]
    assert (ids(sqlite, "whole"), ids(sqlite, "log")) == ([2, 3], [1, 2, 2, 2, 3])
    assert "Skipped" in load(tap, sqlite).summary()


def test_an_append_doubles_nothing_of_a_tap_that_looks_back(tap, sqlite):
    tap.stream("log", replication_key="id")
    tap.then("send(type='STATE', value={})")  # so it sends everything again
    for held in ([1, 3, 3], [1, 2, 3, 3, 4], [1, 1, 2, 3, 3, 4]):
        tap.holds("log", people(*held))
        load(tap, sqlite)
        assert ids(sqlite, "log") == held


def test_an_append_doubles_nothing_when_its_stream_gains_or_loses_a_field(tap, sqlite):
    def load_with(records, **fields):
        tap.streams.clear()
        tap.stream("log", records, {"day": "integer", **fields}, replication_key="day")
        load(tap, sqlite)
        return [row[0] for row in sqlite.rows("log")]

    first, second = {"day": 1, "text": "a"}, {"day": 1, "text": "b"}
    assert load_with([first], text="string") == [1]
    wider = [first | {"level": 0}, second | {"level": 3}]
    for _ in range(2):
        assert load_with(wider, text="string", level="integer") == [1, 1]
    narrower = [{"day": 1, "level": 0}, {"day": 1, "level": 3}]
    with pytest.raises(RunFailed, match="has lost its field 'text'"):
        load_with([*narrower, {"day": 1, "level": 4}], level="integer")
    assert load_with(narrower, level="integer") == [1, 1]
    assert load_with([*narrower, {"day": 1, "level": 4}], level="integer") == [1, 1, 1]


def test_the_state_command_counts_the_remembered_hashes(tap):
    tap.stream("people", people(*range(9)), replication_key="id")
    definition = {
        "source": {"Singer": {"command": tap.command}},
        "target": {"Table": "sqlite:///a.db"},
    }
    write("p.yaml", json.dumps(definition))
    CliRunner().invoke(main, ["run", "p.yaml"])
    assert '"recent": "9 items"' in CliRunner().invoke(main, ["state", "p.yaml"]).output


def test_a_stream_that_has_no_key_for_child_tables_is_named(tap, sqlite):
    tap.stream("log")
    with pytest.raises(DefinitionError, match="'log' has none"):
        Pipeline(source=Singer(tap.command), target=Table(sqlite.url, child_tables=True)).run()


def test_a_record_on_the_bookmark_may_change_back(tap, sqlite):
    tap.stream("a", **BY_ID)
    for name in ("open", "closed", "open"):
        tap.holds("a", [{"id": 1, "name": name}])
        load(tap, sqlite)
        assert sqlite.rows("a") == [(1, name)]


def test_a_new_or_emptied_table_starts_afresh_alone(tap, sqlite):
    for name in "abc":
        tap.stream(name, people(1, 2), **BY_ID)
    load(tap, sqlite, streams=["a", "b"])
    sqlite.sql("DELETE FROM b")
    load(tap, sqlite)
    assert tap.given_state == {"bookmarks": {"a": {"at": 2}}}
    assert [ids(sqlite, name) for name in "abc"] == [[1, 2]] * 3


def test_a_state_that_streams_share_is_not_given_for_a_new_stream(tap, sqlite):
    for name in "ab":
        tap.stream(name, people(1), **BY_ID)
    tap.then("send(type='STATE', value={'offset': 7})")
    for _ in range(2):
        load(tap, sqlite, streams="a")
    assert tap.given_state == {"offset": 7}
    with pytest.raises(RunFailed) as caught:
        load(tap, sqlite)
    assert caught.value.code == "streams_out_of_step"
    Pipeline(source=Singer(tap.command), target=Table(sqlite.url)).run(full_refresh=True)
    assert (tap.given_state, ids(sqlite, "b")) == ({}, [1])


@pytest.mark.parametrize(
    ("then", "code"),
    [
        ("sys.exit('the line is down')", "tap_failed"),
        ("import os; sys.stdout.flush(); os.abort()", "tap_failed"),
        ("""sys.stdout.write('{"type": "RECORD", "stream": "a", "rec')""", "tap_cut_short"),
        ("print('Done.')", "bad_tap_output"),
        ("send(type='RECORD', stream='a')", "bad_tap_output"),
        ("send(type='RECORD', stream='alias', record={})", "bad_tap_output"),
        ("send(type='BATCH', stream='a', manifest=[])", "bad_tap_output"),
    ],
)
def test_a_tap_that_does_not_finish_well_loads_nothing(tap, sqlite, then, code):
    tap.stream("a", people(1), **BY_ID)
    load(tap, sqlite)
    tap.holds("a", people(1, 2))
    tap.then(then)
    with pytest.raises(RunFailed) as caught:
        load(tap, sqlite)
    assert (caught.value.code, ids(sqlite, "a")) == (code, [1])
    tap.then("send(type='ACTIVATE_VERSION', stream='a', version=1)")
    load(tap, sqlite)
    assert ids(sqlite, "a") == [1, 2]


def test_columns_have_the_types_of_the_schema(tap, any_batch_size):
    def text(format):
        return {"type": "string", "format": format}

    cases = {
        "whole": ("integer", [1, 2.0], [1, 2]),
        "float": ("number", [1, 2], [1.0, 2.0]),
        "long": ("number", [0.5, 2**60 + 1], [Decimal("0.5"), Decimal(2**60 + 1)]),
        "money": ({"type": "number", "multipleOf": 0.01}, [1.1, 2], [Decimal("1.1"), 2]),
        "exact": (text("singer.decimal"), ["0.125", "1E-7"], [Decimal("0.125"), Decimal("1e-7")]),
        "code": ("string", ["01", 2], ["01", "2"]),
        "flag": ("boolean", [True, None], [True, None]),
        "day": (text("date"), ["2024-01-02", "2024-01-02T00:00:00+00:00"], [date(2024, 1, 2)] * 2),
        "clock": (text("time"), ["01:02:03", ""], [time(1, 2, 3), None]),
        "at": (
            {"anyOf": [text("date-time"), {"type": "null"}]},
            ["2024-01-02T03:00:00.5+02:00", "2024-01-02 01:00:00.500Z"],
            [datetime(2024, 1, 2, 1, 0, 0, 500_000, UTC)] * 2,
        ),
    }
    records = [{name: case[1][at] for name, case in cases.items()} for at in range(2)]
    tap.stream("a", records, {name: case[0] for name, case in cases.items()} | {"none": "integer"})
    table = Pipeline(source=Singer(tap.command)).run().table("a")
    assert table.drop("none").to_dict(as_series=False) == {n: case[2] for n, case in cases.items()}
    assert [str(table.schema[name]) for name in ("float", "none")] == ["Float64", "Int64"]


def test_a_record_that_breaks_its_schema_falls_under_the_error_policy(tap, sqlite):
    tap.stream("a", [*people(1), {"id": 2.5}, "text", *people(4)], key_properties=["id"])
    with pytest.raises(RunFailed, match=r"tap_small.py:a line 2.*'id' that is no integer"):
        load(tap, sqlite)
    run = load(tap, sqlite, error_policy="drop_row")
    assert (run.events()["line"].to_list(), ids(sqlite, "a")) == ([2, 3], [1, 4])


def test_the_state_waits_for_a_reject_until_it_can_be_loaded(tap, sqlite):
    tap.stream("a", people(1), **BY_ID)
    load(tap, sqlite)
    tap.holds("a", [*people(1), {"id": 2.5}, *people(3)])
    for _ in range(2):
        assert "stays where it was" in load(tap, sqlite, error_policy="drop_row").summary()
    tap.holds("a", people(1, 2, 3))
    load(tap, sqlite)
    assert ids(sqlite, "a") == [1, 2, 3]
    load(tap, sqlite)
    assert tap.given_state == {"bookmarks": {"a": {"at": 3}}}


def test_the_summary_says_when_the_state_of_an_append_moves_past_a_reject(tap, sqlite):
    tap.stream("a", [{"id": 1.5}, *people(2)], replication_key="id")
    assert "moves past 1 rejected row" in load(tap, sqlite, error_policy="drop_row").summary()


def test_two_accounts_of_one_tap_keep_their_own_records_and_states(tap, sqlite):
    tap.stream("a", **BY_ID)
    tap.then(
        "at = state.get('at', 0) + len(config['api_key'])\n"
        "send(type='RECORD', stream='a', record={'id': at}); send(type='STATE', value={'at': at})"
    )
    sources = {
        name: Singer(tap.command, {"api_key": key}, streams={"a": {"table": name}})
        for name, key in (("eu", "x" * 10), ("us", "y" * 15))
    }
    for _ in range(2):
        Pipeline(source=sources, target=Table(sqlite.url)).run()
    assert (ids(sqlite, "eu"), ids(sqlite, "us")) == ([10, 20], [15, 30])


def test_a_token_in_the_state_is_stored_encrypted(tap, sqlite, monkeypatch):
    state = {"session": {"access_token": "own-marker"}, "next": "https://x.test/?sig=url-marker"}
    state["resume"] = "ya29Qx7-marker"
    for name in "ab":
        tap.stream(name, people(1), **BY_ID)
    tap.then(f"send(type='STATE', value=state | {state})")
    load(tap, sqlite)
    receipts = sqlite.rows("_clearwell_receipts")
    load(tap, sqlite)
    assert tap.given_state == state | {"bookmarks": {"a": {"at": 1}, "b": {"at": 1}}}
    assert sqlite.rows("_clearwell_receipts") == receipts
    files = [*Path(".clearwell").rglob("*"), Path(sqlite.url.removeprefix("sqlite:///"))]
    assert not [path for path in files if path.is_file() and b"-marker" in path.read_bytes()]
    assert "-marker" not in str(receipts)
    monkeypatch.setenv("CLEARWELL_KEY", "another key")
    with pytest.raises(RunFailed, match="same CLEARWELL_KEY"):
        load(tap, sqlite)
    Pipeline(source=Singer(tap.command), target=Table(sqlite.url)).run(full_refresh=True)
    assert tap.given_state == {}


def test_a_state_of_plain_positions_needs_no_key(tap, sqlite, monkeypatch):
    state = {"field": "LastModifiedDate", "by": "updated_at", "at": "2024-01-31T10:00:00+00:00"}
    tap.stream("a", people(1), **BY_ID)
    tap.then(f"send(type='STATE', value=state | {state})")
    load(tap, sqlite)
    monkeypatch.setenv("CLEARWELL_KEY", "another key")
    load(tap, sqlite)
    assert state.items() <= tap.given_state.items()


def test_the_config_that_a_killed_run_has_left_is_removed(tap, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in ("killed", "running"):
        (tmp_path / f"clearwell-tap-{name}").mkdir()
        (tmp_path / f"clearwell-tap-{name}" / "config.json").write_text("{}")
    tap.stream("a")
    with filelock.FileLock(tmp_path / "clearwell-tap-running" / "lock"):
        Singer(tap.command).tables({})
    assert [path.name for path in tmp_path.glob("clearwell-tap-*")] == ["clearwell-tap-running"]


def test_no_secret_of_the_config_is_stored_or_shown(tap, sqlite, caplog):
    caplog.set_level(logging.DEBUG)
    config = {
        "api_token": "token-marker",
        "licence": "licence-marker",
        "login": {"password": "pw!"},
        "url": "postgresql://me:url-marker@localhost/db",
    }
    tap.stream("a", people(1), **BY_ID)
    tap.then("send(type='STATE', value={'next': '/page?t=' + config['api_token']})")
    shown = [load(tap, sqlite, config).summary(), repr(Singer(tap.command, config))]
    tap.then("sys.exit(f'{config} url-marker')")
    with pytest.raises(RunFailed, match="<licence>") as caught:
        load(tap, sqlite, config | {"api_token": "new-token-marker"})
    assert tap.given_state == {"next": "/page?t=new-token-marker"}
    files = [*Path(".clearwell").rglob("*"), Path(sqlite.url.removeprefix("sqlite:///"))]
    shown += [path.read_bytes().decode("latin-1") for path in files if path.is_file()]
    everything = " ".join([*shown, str(caught.value), caplog.text])
    assert "-marker" not in everything
    assert "pw!" not in everything


def test_a_tap_can_keep_a_new_token_only_in_a_file(tap, sqlite):
    tap.stream("a", people(1), **BY_ID)
    tap.then("json.dump({'refresh_token': 'second'}, open(flags[1], 'w'))")
    with pytest.raises(RunFailed, match="path of a file"):
        load(tap, sqlite, {"refresh_token": "first"})
    for _ in range(2):
        load(tap, sqlite, write("config.json", '{"refresh_token": "first"}'))
    assert "second" in Path("config.json").read_text()
    assert tap.given_state == {"bookmarks": {"a": {"at": 1}}}


def test_a_tap_has_its_own_environment(tap, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", "ours")
    tap.stream("a", people(1))
    tap.then("import os; assert 'PYTHONPATH' not in os.environ and os.environ['REGION'] == 'eu'")
    assert Pipeline(source=Singer(tap.command, env={"REGION": "eu"})).run().manifest.rows_read == 1


def test_streams_can_be_chosen_and_overruled_in_yaml_with_child_tables(tap, sqlite):
    records = [{"id": 1, "name": "old", "tags": []}, {"id": 1, "name": "new", "tags": ["x"]}]
    tap.stream("crm-a", records, {"id": "integer", "name": "string", "tags": "array"})
    tap.stream("other", people(1))
    streams = {"crm-*": {"key": "id", "replication_key": "id", "exclude": "name", "table": "a"}}
    pipeline = {
        "source": {"Singer": {"command": tap.command, "streams": streams}},
        "target": {"Table": {"url": sqlite.url, "child_tables": True}},
    }
    done = CliRunner().invoke(main, ["run", write("crm.yaml", json.dumps(pipeline))])
    assert done.exit_code == 0, done.output
    assert sqlite.tables() == ["_clearwell_receipts", "a", "a__tags"]
    assert (sqlite.rows("a"), sqlite.rows("a__tags")) == ([(1,)], [(1, 0, "x")])


def test_a_tap_may_have_no_catalog_or_be_given_one(tap, sqlite):
    for name in "ab":
        tap.stream(name, people(1), **BY_ID)
    source = Singer(tap.command, catalog=False, streams={"a": {"key": "id"}})
    run = Pipeline(source=source, target=Table(sqlite.url)).run()
    assert "passed over 1 record of 'b'" in run.summary()
    tap.streams[1]["metadata"] = [{"breadcrumb": [], "metadata": {"selected": True}}]
    catalog = write("catalog.json", json.dumps({"streams": tap.streams}))
    assert [table.name for table in Singer(tap.command, catalog=catalog).tables({})] == ["b"]


def test_mistakes_are_named(tap):
    tap.stream("people")
    with pytest.raises(DefinitionError, match="Did you mean 'people'"):
        Singer(tap.command, streams="peple").tables({})
    with pytest.raises(DefinitionError, match="replication_key"):
        Singer(tap.command, streams={"people": {"replication_ky": "id"}})
    with pytest.raises(SourceError, match="cannot be started"):
        Singer("./no-such-tap").tables({})
    with pytest.raises(SourceError, match="no JSON object with a list of streams"):
        Singer(tap.command, catalog=write("catalog.json", "[]")).tables({})


def test_the_real_tap_for_postgresql(tap_postgres, postgres, duck):
    postgres.sql(
        "CREATE TABLE orders (id INT PRIMARY KEY, total NUMERIC, at TIMESTAMPTZ, items JSONB)",
        """INSERT INTO orders VALUES (1, 1.5, '2024-01-01Z', '[{"sku": "a"}, {"sku": "b"}]'),
            (2, NULL, '2024-01-02Z', '[]')""",
        "CREATE TABLE shops (id INT PRIMARY KEY, opened DATE)",
        "INSERT INTO shops VALUES (1, '2020-02-02'), (2, NULL)",
    )
    streams = {
        "public-orders": {"table": "orders", "replication_key": "at"},
        "public-shops": {"table": "shops", "replication_method": "FULL_TABLE"},
    }
    config = {"sqlalchemy_url": postgres.url, "filter_schemas": ["public"]}
    source = Singer(tap_postgres, config, streams=streams)
    pipeline = Pipeline(source=source, target=Table(duck.url, child_tables=True))
    pipeline.run()
    assert duck.rows("orders__items") == [(1, 0, "a"), (1, 1, "b")]
    postgres.sql(
        """UPDATE orders SET at = '2024-01-03Z', items = '[{"sku": "c"}]' WHERE id = 1""",
        "DELETE FROM shops WHERE id = 2",
    )
    assert pipeline.run().manifest.tables["orders"].rows == 1
    assert duck.sql('SELECT id, total, typeof("at") FROM orders WHERE id = 1') == [
        (1, 1.5, "TIMESTAMP WITH TIME ZONE")
    ]
    assert duck.rows("orders__items") == [(1, 0, "c")]
    assert duck.rows("shops") == [(1, date(2020, 2, 2))]
    stored = (path.read_bytes() for path in Path(".clearwell").rglob("*") if path.is_file())
    assert not any(PASSWORD.encode() in content for content in stored)
