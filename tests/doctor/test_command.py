import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support.running import clearwell, query, write

ORDERS = "id,name\n1,a\n"
IMPORTS = "from clearwell import *\n"


def project(source='"in.csv"', target='Table("sqlite:///out/a.db", key="id")', more=""):
    write("in.csv", ORDERS)
    return write("p.py", f"{IMPORTS}p = Pipeline('p', source={source}, target={target}, {more})\n")


def said(findings, status="problem"):
    return [
        f"{each['subject']}: {each['message']}" for each in findings if each["status"] == status
    ]


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize("name", ["orders", "test_2-day", "csv"])
def test_a_new_python_pipeline_is_sound_runs_and_passes_its_test(name, doctor):
    from click.testing import CliRunner

    from clearwell.cli.main import main

    advice = CliRunner().invoke(main, ["new", name, "-t", "python"]).stdout.splitlines()
    before = files()
    assert {each["status"] for each in doctor()} == {"ok"}
    assert files() == before
    assert CliRunner().invoke(main, ["run", advice[-2].split()[-1]]).exit_code == 0
    assert query(f"{name}/warehouse.sqlite", "SELECT count(*) FROM orders") == [(3,)]
    assert "exists already" in CliRunner().invoke(main, ["new", name, "-t", "python"]).output
    if name != "orders":
        return
    tested = subprocess.run(
        [sys.executable, *advice[-1].split()[3:]], capture_output=True, text=True
    )
    assert "1 passed" in tested.stdout


def test_every_problem_of_a_project_is_shown_with_no_secret(monkeypatch):
    write("in.csv", ORDERS)
    write("broken.py", IMPORTS + "Pipeline('a',, )\n")
    write("wrong.yaml", "source: in.csv\nschedule: sometimes\n")
    write("blocks/blocks.yaml", "blocks:\n  a: []\n  b: [a]\n")
    write("blocks/a.py", "import no_such_library\n")
    write("blocks/b.py", "x = 1\n")
    write(
        "io_config.yaml",
        "live:\n  POSTGRES_HOST: {{ env_var('DB_HOST') }}\n"
        "  POSTGRES_USER: {{ env_var('DB_USER') }}\n",
    )
    write(
        "many.py",
        IMPORTS + "p = Pipeline('many', after='nobody', on_failure='env:HOOK',\n"
        "source={'a': 'in_{month}.csv', 'b': 'im.csv'},\n"
        "target=[Table('profile:live', 't'), 'in.csv/out.csv', 'out.avro',\n"
        "Table('postgresql://u:hunter2hunter2@127.0.0.1:1/d', 't')])\n",
    )
    before = files()
    done = clearwell("doctor", status=1)
    for expected in (
        "broken.py could not be imported. SyntaxError",
        "wrong.yaml:2",
        "no_such_library",
        "b.py marks 0 functions",
        "needs the variable 'month'",
        "Did you mean 'in.csv'?",
        "DB_HOST",
        "DB_USER",
        "in.csv is a file, where a folder is needed",
        "out.avro",
        "Connection refused",
        "HOOK is not set",
        "runs after 'nobody'",
    ):
        assert expected in done.stdout
    assert "hunter2" not in done.stdout + done.stderr
    assert files() == before


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ({"target": 'Table("sqlite:///a.db", key="idd")'}, "The key 'idd'"),
        ({"source": 'File("in.csv", cursor="idd")'}, "no column 'idd' for its cursor"),
        ({"source": 'File("in.csv", cursor="id")', "target": '"out.csv"'}, "only a part"),
        ({"source": 'File("in.csv", format="parquet")'}, "Parquet"),
        ({"source": 'Table("sqlite:///none.db", "t")'}, "there is no database"),
        (
            {"source": 'Query("sqlite:///old.db", "SELECT nope FROM t")', "target": '"out.csv"'},
            "no such column",
        ),
        ({"source": 'Table("sqlite:///old.db", "u")'}, "there is no table"),
        ({"target": 'Table("sqlite:///old.db", "t")'}, "already has rows"),
        ({"target": 'Table("sqlite:///in.csv", "t")'}, "not a database"),
        (
            {"target": 'Table("sqlite:///old.db", "t", key="id", schema_changes="freeze")'},
            "has no column 'name'",
        ),
        ({"more": 'phases=[Phase("c", columns=[Column("nme")])]'}, "Did you mean 'name'?"),
        ({"more": 'phases=[Phase("c", [sort_by("nme")])]'}, "Did you mean 'name'?"),
        ({"more": 'working_dir="in.csv/runs"'}, "run store"),
        ({"source": 'Delta("lake/t")'}, "There is no table"),
        ({"target": 'Delta("in.csv/t")'}, "in.csv"),
        ({"target": '"https://127.0.0.1:1/a.csv"'}, "can only be read"),
    ],
)
def test_a_problem_is_one_that_a_run_has_too(doctor, definition, expected):
    from clearwell import ClearwellError
    from clearwell.discovery import find_pipeline

    sqlite3.connect("old.db").executescript("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
    file, before = project(**definition), files()
    (problem,) = said(doctor())
    assert expected in problem
    assert files() == before
    with pytest.raises((ClearwellError, OSError)):
        find_pipeline(file).run()


@pytest.mark.parametrize(
    "target",
    [
        '"out/a.xlsx"',
        'File("out", partition_by="name")',
        'Table("duckdb:///out/a.duckdb", mode="history", key="id")',
        'Table("sqlite:///out/a.db", key="id", naming="snake_case", rename={"id": "Key"})',
        'Delta("out/t", key="id")',
        'Iceberg("out", "t", key="id")',
        "None",
    ],
)
def test_a_sound_pipeline_passes_before_and_after_a_run_and_nothing_changes(doctor, target):
    from clearwell.discovery import find_pipeline

    file = project(target=target)
    for _ in range(2):
        before = files()
        assert {each["status"] for each in doctor(file)} == {"ok"}
        assert files() == before
        find_pipeline(file).run()


def test_a_header_of_plain_words_is_judged_as_a_run_judges_it(doctor):
    project(target='Table("sqlite:///a.db", "t", mode="append")')
    write("in.csv", "apple,pear\nplum,lime\nkiwi,date\n")
    assert "header" in said(doctor())[0]
    sqlite3.connect("a.db").execute("CREATE TABLE t (apple TEXT, pear TEXT)").connection.close()
    assert not said(doctor())


def test_an_iceberg_catalog_in_a_database_is_not_made(doctor, postgres):
    project(target=f'Iceberg("{postgres.url}", "t", warehouse="lake")')
    assert not said(doctor())
    assert postgres.tables() == []


def test_variables_come_from_the_command_and_the_schedule(doctor):
    project('"{name}.csv"', '"out/{date}.csv"', 'schedule="@daily", variables={"n": 1}')
    assert len(said(doctor("--var", "n=many"))) == 2
    findings = doctor("--var", "name=in")
    assert not said(findings)
    assert "It is next due at" in said(findings, "ok")[0]


@pytest.mark.parametrize(
    ("module", "definition"),
    [
        ("xlsxwriter", {"target": '"out.xlsx"'}),
        ("pandas", {"more": 'phases=[Phase("c", [dataframe_step(lambda frame: frame)])]'}),
        ("duckdb", {"more": 'phases=[Phase("c", [sql("SELECT 17 FROM self")])]'}),
    ],
)
def test_a_missing_extra_is_named(doctor, monkeypatch, module, definition):
    monkeypatch.setitem(sys.modules, module, None)
    project(**definition)
    assert [each["code"] for each in doctor() if each["code"]] == ["missing_extra"]


def test_the_users_own_python_is_not_called_and_is_said_to_be_unchecked(doctor):
    project("lambda: 1 / 0", "lambda frame: 1 / 0")
    findings = doctor()
    assert (len(said(findings, "unchecked")), said(findings)) == (2, [])


def test_another_connector_reports_by_its_own_method(doctor):
    write(
        "p.py",
        """
        from clearwell import Pipeline
        from clearwell.connectors import Finding, Source, SourceError

        class Queue(Source):
            origin = "queue://orders"

            def read(self, partition, context):
                raise AssertionError

            def check_reading(self, context):
                print("connecting")
                yield Finding("problem", "It is paused. Start it.", code="paused")
                raise SourceError("The login has expired. Renew it.")

        p = Pipeline("p", source=Queue())
        """,
    )
    assert [each["code"] for each in doctor() if each["code"]] == ["paused", "source"]


def test_a_locked_database_does_not_hold_up_the_rest(doctor):
    project(target='[Table("sqlite:///a.db"), "in.csv/out.csv"]')
    holder = sqlite3.connect("a.db", isolation_level=None)
    holder.execute("BEGIN EXCLUSIVE")
    locked, other = said(doctor("--timeout", "1"))[-2:]
    holder.close()
    assert "no answer in 1 s" in locked
    assert "is a file" in other


def test_folders_may_have_modules_of_one_name_and_files_may_import_pipelines(doctor):
    for folder in "ab":
        write(f"{folder}.csv", ORDERS)
        write(f"{folder}/names_here.py", f"NAME = '{folder}'\n")
        made = "p = Pipeline(NAME, source=f'{NAME}.csv')\n"
        write(f"{folder}/first.py", f"{IMPORTS}from names_here import NAME\n{made}")
    write(
        "b/then.py", f"{IMPORTS}from first import p\nq = Pipeline('q', source='b.csv', after=p)\n"
    )
    findings = doctor()
    assert not said(findings)
    assert [each["pipeline"] for each in findings if each["subject"] == "definition"] == [*"abq"]


def test_pipelines_that_wait_for_each_other_or_share_a_name(doctor):
    write("in.csv", ORDERS)
    for file, name, after in ("aab", "bba", "cba"):
        write(f"{file}.yaml", f"name: {name}\nsource: in.csv\nafter: {after}\n")
    assert [each["code"] for each in doctor() if each["code"]] == ["same_name", "circle"]


def test_strict_fails_for_a_warning():
    project(more="on_failure='env:NO_SUCH_HOOK'")
    assert "0 problems, 1 warning" in clearwell("doctor", "--strict", status=1).stdout


def test_a_folder_that_may_not_be_written(doctor, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)  # root may do all
    project()
    assert [each["code"] for each in doctor() if each["code"]] == ["not_writable"] * 2
