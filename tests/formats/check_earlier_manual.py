"""What the manual of the last release says to do must still work, or have its upgrade step.

    python3 dev upgrade

The manual and its examples come from git history, so this needs a full clone.
"""

import ast
import inspect
import io
import pkgutil
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import click
import pytest
import xlsxwriter
from support.running import clearwell, query, write

from clearwell.cli.main import main

RELEASE = "c006089"
ROOT = Path(__file__).parents[2]

UPGRADE_STEPS = {
    "clearwell resume --trust": "`--trust` and `Cluster(trust=...)` are gone",
    "clearwell run --trust": "`--trust` and `Cluster(trust=...)` are gone",
    "Cluster(trust)": "`--trust` and `Cluster(trust=...)` are gone",
    "Ckan(new_columns='refuse')": 'pass `new_columns="refuse"`',
    "File(encoding='utf-8')": 'pass `encoding="utf-8"`',
    "RunFailed(message)": "`RunFailed`'s first parameter",
    "RunFailed(message) by position": "`RunFailed`'s first parameter",
}
"""Each deliberate difference, with words from its entry in the changelog."""


def _git(*arguments):
    return subprocess.check_output(["git", "-C", ROOT, *arguments])


PAGES = re.findall(
    r"\S+\.md", _git("ls-tree", "--name-only", RELEASE, "README.md", "docs/").decode()
)
REFERENCE = _git("show", f"{RELEASE}:docs/reference.md").decode()


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    archive = _git("archive", RELEASE, "README.md", "docs", "examples", "tests/support/manual.py")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture
def example(release):
    return lambda name: shutil.copytree(release / "examples" / name, ".", dirs_exist_ok=True)


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def require_upgrade_steps(differences):
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split())
    untold = [each for each in differences if UPGRADE_STEPS.get(each, "\0") not in changelog]
    assert not untold, "\n".join(untold)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_runs_and_its_commands_print_what_it_shows(release, page):
    program = runpy.run_path(release / "tests/support/manual.py")["program"](release / page)
    if program:
        python(write("page.py", program))


# The reference


def sections(title):
    return re.findall(rf"(?ms)^### {title}\n(.*?)(?=^##)", REFERENCE)


def test_every_command_has_its_flags_and_their_choices():
    (shared,), differences = sections("Shared options"), []
    commands = sections(r"`clearwell(?= )((?: [a-z]+)*)[^\n]*")
    for words, text in commands:
        command = main
        for word in words.split():
            command = command.get_command(click.Context(command), word)
        options = {
            flag: each for each in command.params for flag in each.opts + each.secondary_opts
        }
        for flag in re.findall(r"(?<=[` ])--?[a-z][a-z-]*", " ".join(_option_lists(text))):
            choices = re.search(rf"`{flag} \[(.*?)\]`", text + shared)
            if flag not in options:
                differences.append(f"clearwell{words} {flag}")
            elif choices and isinstance(options[flag].type, click.Choice):
                lost = set(choices[1].split("\\|")) - set(options[flag].type.choices)
                differences += [f"clearwell{words} {flag} {choice}" for choice in lost]
    assert len(commands) == 21
    require_upgrade_steps(differences)


def _option_lists(text):
    return re.findall(r"(?m)^\| (`.*?`)", text) + re.findall(r"(?s)\[Shared\].*", text)


def test_every_python_name_takes_its_arguments_with_their_defaults():
    differences, count = [], 0
    for module, text in sections(r"`(clearwell[.\w]*)`"):
        for name, parameters in re.findall(r"(?m)^\| `([\w.]+)(\(.*?\))?` \|", text):
            count += 1
            differences += [f"{name}{each}" for each in _changes(module, name, parameters)]
    assert count > 150
    require_upgrade_steps(differences)


def _changes(module, name, parameters):
    try:
        now = (
            _from_source(name) if "airflow" in module else pkgutil.resolve_name(f"{module}:{name}")
        )
    except AttributeError:
        return [""]
    if parameters in ("", "()"):
        return []
    signature = inspect.signature(now)
    new = [each for each in signature.parameters.values() if each.name != "self"]
    by_name = {each.name: each for each in new}
    old = ast.parse(f"def old{parameters}: pass").body[0].args
    positions = [each.name for each in new if each.kind <= each.POSITIONAL_OR_KEYWORD]
    changes = [
        f"({each.arg}) by position"
        for place, each in enumerate(old.args)
        if positions[place : place + 1] != [each.arg]
    ]
    defaults = [*[None] * (len(old.args) - len(old.defaults)), *old.defaults, *old.kw_defaults]
    for each, default in zip(old.args + old.kwonlyargs, defaults, strict=True):
        if each.arg not in by_name:
            changes.append(f"({each.arg})")
        elif default and not _is_same(default, by_name[each.arg].default):
            changes.append(f"({each.arg}={ast.unparse(default)})")
    return changes


def _is_same(old, new):
    return ast.unparse(old) in (repr(new), repr(getattr(new, "value", new)))


def _from_source(name):
    """Make a function with the parameters of one that only Airflow's environment can import."""
    for path in (ROOT / "src/clearwell/airflow").glob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if getattr(node, "name", None) == name:
                if isinstance(node, ast.ClassDef):
                    node = next(
                        each for each in node.body if getattr(each, "name", "") == "__init__"
                    )
                for each in ast.walk(node.args):
                    each.annotation = None
                return eval(f"lambda {ast.unparse(node.args)}: None")
    raise AttributeError(name)


def test_every_setting_is_still_read():
    code = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    settings = re.findall(r"(?m)^\| `((?:CLEARWELL|CKAN)_[A-Z_]+)`", REFERENCE)
    assert len(settings) == 11
    require_upgrade_steps([name for name in settings if f'"{name}"' not in code])


# Commands that the pages show but do not run, with real servers in place of their addresses


def commands_on(release, page, command):
    text = (release / "docs" / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(rf"(?m)^(?:\$ )?clearwell ({command} .*)", text)


def test_the_load_commands(release, postgres, web):
    write("orders.csv", "id,net\n1,50\n2,150\n")
    Path("exports").mkdir()
    with xlsxwriter.Workbook("exports/may.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["id", 1, 2])
        sheet.write_column(0, 1, ["net", 50, 150])
    records = [{"id": 1, "net": 50}, {"id": 2, "net": 150}]
    api = web.serve("/orders", lambda request: records[int(request.query.get("offset", 0)) :])
    lines = [line for line in commands_on(release, "inference", "load") if "--resource" not in line]
    assert len(lines) == 5
    for line in sorted(lines, key=lambda line: "--query" in line):  # which reads another's table
        line = line.replace("postgresql://localhost/shop", postgres.url)
        output = clearwell(*shlex.split(line.replace("https://api.example.org/orders", api))).stdout
        assert re.search(r"1 (written|inserted)" if "--query" in line else "2 inserted", output)
    clearwell("init", "orders.csv")
    Path("orders.db").unlink(missing_ok=True)
    assert "2 inserted" in clearwell("run", "orders.py").stdout
    write("orders.csv", "id,net\n1,50\n2,151\n")
    assert "1 updated" in clearwell("run", "orders.py").stdout
    for line in commands_on(release, "reference", "diff"):
        clearwell(*shlex.split(line))


def test_the_backfill_commands(release):
    job = "from clearwell import *\njob = Pipeline(source=[{{'id': 1}}], target='out/{}.csv')"
    write("taxi.py", job.format("{year}-{month}"))
    write("orders.py", job.format("{start:%Y%m%d}"))
    for line in commands_on(release, "scheduling", "backfill"):
        clearwell(*shlex.split(line.replace("01..12", "01..02").replace("03-31", "01-02")))
    written = sorted(path.stem for path in Path("out").glob("*.csv"))
    assert written == ["2020-01", "2020-02", "20240101", "20240102"]


# The examples


def test_the_orders_example(example):
    example("orders")
    clearwell("run", "orders.py")
    assert query("shop.db", "SELECT count(*) FROM orders") == [(6,)]


def test_the_report_example(example):
    example("report")
    for month in "12":
        python("make_orders.py", month)
        clearwell("run", "orders.py")
    clearwell("report")
    assert list(Path().glob("*.html"))


def test_the_sensors_example(example, monkeypatch):
    example("sensors")
    monkeypatch.setenv("SECONDS_PER_PAGE", "0")
    clearwell("run", "sensors.yaml")
    assert query("sensors.db", "SELECT count(*) FROM readings") == [(5970,)]


def serve_folder(server, folder):
    for path in Path(folder).iterdir():
        server.serve(f"/{path.name}", path.read_bytes())


def test_the_taxi_example(example, web, monkeypatch):
    example("taxi")
    python("make_trips.py", "site")
    serve_folder(web, "site")
    monkeypatch.setenv("TRIPS_URL", web.url)
    assert "498 written" in clearwell("run", ".", "--var", "year=2024", "--var", "month=02").stdout
    clearwell("why", "8")


def test_the_covid_example(example, web, mysql, monkeypatch):
    example("covid")
    python("make_data.py")
    serve_folder(web, "data")
    monkeypatch.setenv("MYSQL_URL", mysql.url)
    clearwell("run", "covid.py", "--var", f"site={web.url}")
    assert len(mysql.rows("joined_in_sql")) == len(mysql.rows("joined_in_pandas")) == 30


def test_the_blotter_example(example, web, ckan, monkeypatch):
    example("blotter")
    monkeypatch.setenv("CKAN_URL", ckan.url)
    monkeypatch.setenv("CKAN_API_KEY", ckan.api_key)
    url = web.serve("/blotter.csv", Path("blotter.csv").read_bytes())
    clearwell("run", "blotter.py", "--var", f"url={url}", "--var", f"package={ckan.package}")
    assert len(ckan.rows("Incidents")) == 6
    clearwell(
        "load", ckan.url, "shop.db", "--resource", f"{ckan.package}/Incidents", "--table", "t"
    )
    assert query("shop.db", "SELECT count(*) FROM t") == [(6,)]
