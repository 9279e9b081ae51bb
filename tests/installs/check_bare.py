"""An install with no extras does what needs none, and says how to get the rest.

These need a package index, so only `python3 dev installs` runs them.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support.installing import EXTRAS, by_pip, by_uv, call, write_wide_decimal
from support.manual import FIRST_PAGES, PAGES, ROOT, program
from support.running import query, write


def job(source="'in.csv'", steps="", target="None", before=""):
    phases = f"[Phase('clean', [{steps}])]"
    return f"{before}\nfrom clearwell import *\njob = Pipeline(source={source}, phases={phases}, target={target})"  # noqa: E501


def loader(body):
    code = f"from clearwell.blocks import *\n@data_loader\ndef load():\n    {body}\n"
    return {"job/blocks.yaml": "blocks: {load: []}", "job/load.py": code}


# Nothing is ever sent to these: the library that would do so is missing.
POSTGRES, MYSQL = "postgresql://127.0.0.1:1/shop", "mysql://127.0.0.1:1/shop"
SNOWFLAKE = "snowflake://etl@test/SHOP/PUBLIC?host=127.0.0.1&port=1&protocol=http"
SQL_BLOCK = {"job/blocks.yaml": "blocks: {load: [], q: [load]}", "job/q.sql": "FROM {{ df_1 }}"}
ROUTES = [
    ("postgres", f"load in.csv {POSTGRES}", {}),
    ("postgres", "run job.py", {"job.py": job(f"Query({POSTGRES!r}, 'SELECT 1')")}),
    ("mysql", "run job.yaml", {"job.yaml": f"[File: in.csv, Table: {{url: '{MYSQL}'}}]"}),
    ("mysql", f"load {MYSQL} out.csv --source-table orders", {}),
    ("snowflake", "run job.py", {"job.py": job(target=f"Table({SNOWFLAKE!r})")}),
    ("duckdb", "load in.csv out.duckdb", {}),
    ("duckdb", "run job.py", {"job.py": job(steps="sql('SELECT 1')")}),
    ("duckdb", "run job", loader("DuckDB('shop.duckdb').execute('SELECT 1')")),
    ("duckdb", "run job", loader("return [{'id': 1}]") | SQL_BLOCK),
    ("excel", "load in.csv out.xlsx", {}),
    ("excel", "init in.xlsx", {}),
    ("excel", "diff in.csv in.xlsx --key id", {}),
    ("html", "load in.html out.csv", {"in.html": "<table><tr><th>id<tr><td>1</table>"}),
    ("parquet", "load wide.parquet out.csv", {}),
    ("testing", "run job.py", {"job.py": "import clearwell.testing"}),
    ("pandas", "run job.py", {"job.py": job(steps="dataframe_step(lambda df: df)")}),
    ("pandas", "run job.py", {"job.py": job(before="import pandas")}),
    ("pandas", "run job", loader("import pandas")),
    ("pandas", "run job", loader("return FileIO().load('in.csv')")),
    (
        "pandas",
        "run job.yaml",
        {"job.yaml": "- implementation: own:Step", "own.py": "import pandas"},
    ),
    ("fluent", "run job.py", {"job.py": "from clearwell import fluent"}),
    ("fluent", "run job.py", {"job.py": job(before="from marshmallow import fields")}),
    ("s3", "load s3://bucket/in.csv out.csv", {}),
    ("s3", "load in.csv s3://bucket/out.csv", {}),
    ("s3", "runs --working-dir s3://bucket/runs", {}),
    ("azure", "load az://container/in.csv out.csv", {}),
    ("google", "load gs://bucket/in.csv out.csv", {}),
    ("sqlalchemy", "load mssql://127.0.0.1:1/shop out.csv --source-table t", {}),
    ("sftp", "load sftp://127.0.0.1:1/in.csv out.csv", {}),
    ("delta", "load in.csv delta://lake/t", {}),
    ("iceberg", "load in.csv iceberg://lake --table t", {}),
    ("dbt", "dbt job.py", {"job.py": job(target="Table('sqlite:///a.db')")}),
    ("server", "serve", {}),
    ("dask", "run job.py --cluster tcp://127.0.0.1:1", {"job.py": job()}),
    (
        "dask",
        "backfill job.py --var a=1 --cluster tcp://127.0.0.1:1",
        {"job.py": job(target="'{a}.csv'")},
    ),
    ("airflow", "run job.py", {"job.py": "import clearwell.airflow"}),
]


@pytest.fixture(autouse=True)
def inputs():
    import xlsxwriter

    write("in.csv", "id,city\n1,Lyon\n")
    with xlsxwriter.Workbook("in.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["id", 1])
    write_wide_decimal("wide.parquet")


def advised(output):
    """The words of the command that a message gives."""
    found = re.search("Run `(.*)`", output)
    assert found, output
    return shlex.split(found[1].replace("\\", "/"))


@pytest.mark.parametrize(("extra", "command", "files"), ROUTES, ids=lambda each: str(each)[:24])
def test_a_missing_extra_gives_the_command_that_installs_it(installed, extra, command, files):
    for name, text in files.items():
        write(name, text)
    output = installed().clearwell(*command.split(), status=None)
    assert f"the {extra!r} extra" in output
    assert set(map(Requirement, advised(output)[5:])) == set(map(Requirement, EXTRAS[extra]))


@pytest.mark.parametrize("page", [page for page in PAGES if page.stem in FIRST_PAGES])
def test_the_first_pages_need_no_extra(installed, page):
    installed().python(write("page.py", program(page)))


def test_every_command_has_its_help(installed):
    script = """
        from clearwell import *
        from clearwell.cli.main import main
        for name in main.list_commands(None):
            assert main([name, "--help"], standalone_mode=False) == 0
    """
    assert "--dry-run" in installed().python(write("helps.py", script))


def test_the_formats_and_places_that_need_no_extra(installed, web):
    web.serve("/in.csv", "id,city\n1,Lyon\n")
    script = f"""
        from clearwell import File, Pipeline, Table
        source = "{web.url}/in.csv"
        for name in ("a.json.gz", "b.jsonl.zst", "c.parquet", "d.tsv.zip"):
            Pipeline(source=source, target=name).run()
            source = name
        Pipeline(source=source, target=Table("sqlite:///a.db", "t", key="id")).run()
        Pipeline(source=Table("sqlite:///a.db", "t"), target="out.csv", timezone="Asia/Tokyo").run()
    """
    installed().python(write("formats.py", script))
    assert Path("out.csv").read_text() == "id,city\n1,Lyon\n"


def test_xml_needs_no_extra(installed):
    write("in.xml", "<all><row><id>1</id></row><row><id>2</id></row></all>")
    installed().clearwell("load", "in.xml", "out.csv")
    assert Path("out.csv").read_text() == "id\n1\n2\n"


def test_the_advice_works_after_an_install_by_uv(wheel, tmp_path):
    environment = by_uv(tmp_path / "an environment", wheel)
    call(*advised(environment.clearwell("load", "in.csv", "out.xlsx", status=2)))
    environment.clearwell("load", "in.csv", "out.xlsx")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_pip_installs_the_last_commit_from_a_git_url_and_the_advice_works(tmp_path):
    environment = by_pip(tmp_path / "environment", f"git+{ROOT.as_uri()}")
    shutil.copytree(ROOT / "examples" / "orders", ".", dirs_exist_ok=True, ignore=_left_by_runs)
    environment.clearwell("run", "orders.py")
    assert query("shop.db", "SELECT count(*) FROM orders") == [(6,)]
    call(*advised(environment.clearwell("load", "in.csv", "out.xlsx", status=2)))
    environment.clearwell("load", "in.csv", "out.xlsx")


_left_by_runs = shutil.ignore_patterns("*.db", ".clearwell")
