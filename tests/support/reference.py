"""Writes the generated pages of docs/reference/ from the code. `python3 dev reference` runs it."""

import inspect
import pkgutil
import textwrap
from collections import Counter
from datetime import timedelta

import click

from clearwell.cli.main import main
from support import docstrings
from support.manual import DOCS

NOTICE = "\n<!-- Made from the code by `python3 dev reference`. Do not edit this page. -->\n"

SETTINGS = {
    "CLEARWELL_HOME": "Where [runs](../concepts/runs.md) are kept: a folder, or a bucket's URL. "
    "`.clearwell` by default. `working_dir=` and `--working-dir` override it.",
    "CLEARWELL_KEY": "Signs the Python values that a run saves, and encrypts [stored "
    "secrets](../guides/sensitive-data.md#keep-secrets-out-of-logs). A store in a bucket needs "
    "it.",
    "CLEARWELL_MAX_MEMORY": "The [memory cap](../guides/production.md#memory) of a run, such as "
    "`250MB`. By default, the container's limit. `--max-memory` overrides it.",
    "CLEARWELL_LEDGER": "Another file for the index of runs. A cluster sets it for each worker.",
    "CLEARWELL_IO_CONFIG": "The file of [profiles](../guides/dev-and-prod.md). By default the "
    "nearest `io_config.yaml`.",
    "CLEARWELL_TRANSLATE": "`off` runs every row function [in Python](../concepts/translation.md).",
    "CLEARWELL_TOKEN": "The [server's](server.md) login token. By default a new one at each start.",
    "CLEARWELL_LOG_DAYS": "How many days the logs of the server's and backfills' runs are kept. "
    "30 by default.",
    "CLEARWELL_HISTORY_RUNS": "How many runs of a pipeline [keep their "
    "folders](../concepts/runs.md#retention), or `all`. 1,000 by default.",
    "CLEARWELL_REQUEST_PRIVATE": "Not for you to set. The server and backfills hand a run's "
    "process its [secrets](../guides/sensitive-data.md#keep-secrets-out-of-logs) in it.",
    "CLEARWELL_SMTP_URL": "The mail server of [alerts](../guides/monitoring.md#alerts). It may be "
    "in `.env`.",
    "CLEARWELL_SMTP_FROM": "The sender of those alerts. It may be in `.env`.",
    "CKAN_URL": "The default [portal](connectors/ckan.md). It may be in `.env`.",
    "CKAN_API_KEY": "The API key of that portal. It may be in `.env`.",
}

# Each has the constant that enforces it, and its unit.
LIMITS = [
    ("A line of CSV or JSON Lines", "connectors.files.limits:RECORD_BYTES", "bytes"),
    ("Columns of a file", "connectors.files.limits:COLUMNS", ""),
    ("Values in one record of JSON or Parquet", "connectors.files.limits:RECORD_VALUES", ""),
    ("One record of XML", "connectors.files.limits:XML_RECORD_BYTES", "bytes"),
    ("Elements in one record of XML", "connectors.files.limits:XML_RECORD_ELEMENTS", ""),
    ("Cells of a mostly empty file, whatever it holds", "connectors.files.limits:FREE_CELLS", ""),
    (
        "Cells of a larger file",
        "connectors.files.limits:CELLS_TO_A_VALUE",
        "for each value in the file",
    ),
    (
        "The rows and columns in use, in an xlsx sheet that is mostly empty",
        "connectors.files.excel.xlsx_scan:SPARSE_CELLS",
        "cells",
    ),
    ("Nesting of a JSON record", "connectors.files.limits:JSON_DEPTH", "deep"),
    (
        "A JSON document whose records are not in one array, reached by keys alone",
        "common.settings:DOCUMENT_BYTES",
        "bytes, or less under a memory cap",
    ),
    (
        "Unpacked size of a file, whatever its packed size",
        "common.expansion:FREE_EXPANSION_BYTES",
        "bytes",
    ),
    ("Unpacked size of a larger file", "common.expansion:EXPANSION", "times the packed size"),
    ("Lines in `skip_lines`", "connectors.files.options:_MOST_SKIPPED", ""),
    ("Rows of a workbook that is written", "connectors.files.excel.writing:_ROWS", ""),
    (
        "A cell of a workbook that is written",
        "connectors.files.excel.writing:_CHARACTERS",
        "characters",
    ),
    ("One response of an API", "connectors.remote.http:LARGEST_JSON", "bytes"),
    ("Redirects of one request", "connectors.remote.http:_REDIRECTS", ""),
    ("Empty pages that lead on to another", "connectors.api.pages:_MOST_EMPTY_PAGES", ""),
    ("A `Retry-After` that is waited for", "connectors.remote.retrying:LONGEST_WAIT", "s"),
    ("A decimal", "tables.values:DECIMAL_DIGITS", "digits"),
    ("Rows on which one `derive` fails", "steps.expressions:MOST_FAILURES", ""),
    ("Rows that a cursor remembers", "engine.feeds.watermark:MOST_REMEMBERED", ""),
    ("A wait for a table in MySQL, SQLite or DuckDB", "connectors.sql.database:WAIT_SECONDS", "s"),
    (
        "The step of a PostgreSQL sequence, for a role with only `USAGE` on it",
        "connectors.sql.dialects.postgres.sequences:MOST_DRAWN",
        "",
    ),
    ("A run id", "engine.runner:_LONGEST_ID", "characters"),
    ("A YAML file, with its aliases and includes", "common.yaml_nodes:MOST_BYTES", "bytes"),
    ("Values in a YAML file", "common.yaml_nodes:MOST_VALUES", ""),
    ("Nesting of a YAML file", "common.yaml_nodes:DEEPEST", "deep"),
    (
        "Names and operators in a YAML expression, whose brackets may be about 15 deep",
        "project.yaml.expressions:_MOST_OPERATORS",
        "",
    ),
    ("Parts of a backfill", "jobs.backfill:MOST_PARTS", ""),
    ("A project's code that is sent to a cluster", "cluster.bundle:_MOST_BYTES", "bytes"),
    ("Runs in the server's queue", "server.queue:MOST_QUEUED", ""),
    ("The body of a trigger's request", "server.web.guard:LARGEST_CALL", "bytes"),
    ("The body of a request with the login token", "server.web.guard:LARGEST_BODY", "bytes"),
    ("Importing a pipeline's file for the server", "server.catalog:_SECONDS_TO_IMPORT", "s"),
    ("A file in the editor", "server.editing.files:LARGEST_FILE", "bytes"),
    ("A block that is run from the editor", "server.block_runs:SECONDS_FOR_A_BLOCK", "s"),
    ("An upload", "server.importing.uploads:LARGEST_UPLOAD", "bytes"),
    ("Drafting a pipeline from a file", "server.importing.drafting:SECONDS_TO_DRAFT", "s"),
    ("Rejected rows that the web app can correct", "server.corrections:MOST_REJECTS", ""),
    ("Checking the corrections", "server.rejects.loading:SECONDS_TO_CHECK", "s"),
    ("Testing a connection", "server.connections.probe:SECONDS_TO_CONNECT", "s"),
    ("Reading or changing state from the web app", "server.feeds:SECONDS_FOR_STATE", "s"),
    ("Asking whether a cancelled run has landed", "server.dispatcher:SECONDS_TO_SETTLE", "s"),
    ("A key of `pseudonymize`", "steps.privacy:SHORTEST_KEY", "characters or more"),
]

# Numbers that shape what Clearwell does, in the same form. Nothing is refused for passing one.
THRESHOLDS = [
    ("Rows that settle a file's layout", "connectors.files.layout.detection:SAMPLE_ROWS", ""),
    ("A file counts as finished when idle for", "connectors.files.changes:SETTLED_SECONDS", "s"),
    ("The size of one batch", "common.settings:BATCH_MEMORY", "bytes"),
    (
        "Places of a quotient of decimals, unless an operand has more",
        "steps.exact_arithmetic:QUOTIENT_SCALE",
        "",
    ),
    (
        "The most places of a product, unless a factor has more",
        "steps.exact_arithmetic:MAX_PRODUCT_SCALE",
        "",
    ),
    ("A cursor's default overlap", "engine.feeds.watermark:OVERLAP", "s"),
    ("The most rows in the default overlap", "engine.feeds.watermark:OVERLAP_ROWS", ""),
    (
        "Rejected cursor values that a database is asked for one by one",
        "connectors.sql.cursors:MOST_OWED_VALUES",
        "",
    ),
    (
        "Places of a new decimal column with no `scale`, in MySQL, DuckDB and Snowflake",
        "connectors.sql.loader:OPEN_SCALE",
        "",
    ),
    (
        "Rejected rows with no usable cursor value that are remembered by their line",
        "engine.feeds.delivery:MOST_OWED_LINES",
        "",
    ),
    (
        "Feeds with no cursor whose state a table keeps",
        "engine.feeds.retention:MOST_PLAIN_FEEDS",
        "",
    ),
    (
        "Upserts with a cursor whose state a table keeps",
        "engine.feeds.retention:MOST_UPSERT_FEEDS",
        "",
    ),
    (
        "Row hashes that those upserts keep, in all",
        "engine.feeds.retention:MOST_UPSERT_BYTES",
        "bytes",
    ),
    ("Failed or interrupted runs that keep their tables", "runs.pruning:KEEP_UNFINISHED", ""),
    ("Tables kept of earlier runs of each kind", "runs.pruning:KEEP_TABLE_BYTES", "bytes"),
    ("Runs of a pipeline that keep their folders", "runs.pruning:HISTORY_RUNS", ""),
    ("Further runs keep their folders for", "runs.pruning:HISTORY_DAYS", "days"),
    (
        "The most that the folders of runs without tables take",
        "runs.pruning:HISTORY_BYTES",
        "bytes",
    ),
    ("Runs that keep their folders, whatever the size", "runs.pruning:HISTORY_MINIMUM", ""),
    (
        "Any secret is hidden within other text from",
        "common.redaction:SHORTEST_SECRET",
        "characters",
    ),
    (
        "An unfinished line of a log is held back, to hide its secrets, up to",
        "common.redacted_output:LONGEST_HELD_LINE",
        "characters",
    ),
    ("A run waits for its collectors", "monitoring.collectors:SECONDS_TO_WAIT", "s"),
    ("The server's alert functions may take", "server.alerting:SECONDS_FOR_FUNCTIONS", "s"),
    ("Reasons by which rejected rows are grouped", "runs.explain.rejects:MOST_REASONS", ""),
    ("Commonest values that are shown for each reason", "runs.explain.rejects:MOST_VALUES", ""),
    ("Rows of a diff that the web app shows", "server.views:MOST_DIFF_ROWS", ""),
    ("Rows that the web app's search by value finds", "server.row_search:MOST_FOUND", ""),
    (
        "A pipeline's triggers are disabled once it has been gone for",
        "server.scheduler:SECONDS_TO_BE_GONE",
        "s",
    ),
]


def pages():
    """Each generated page's text, by its path."""
    texts = {"commands": _commands_page(), "settings": _settings_page(), "limits": _limits_page()}
    texts |= {f"python/{name}": text for name, text in docstrings.pages().items()}
    return {DOCS / "reference" / f"{name}.md": text + NOTICE for name, text in texts.items()}


def _commands_page():
    introduction = (
        "The exit status is 0 for success, 1 for a failed run, 2 for a mistake in the command or "
        "the\npipeline, and 130 after Ctrl-C or SIGTERM. Every command takes `--help`.\n"
    )
    return "\n".join(["# Commands\n", introduction, *_commands()])


def _settings_page():
    settings = [(f"`{name}`", meaning) for name, meaning in SETTINGS.items()]
    return "# Settings\n\n" + _table(("Environment variable", "Meaning"), settings)


def _limits_page():
    parts = [
        "# Limits\n",
        "Input that goes past one of these limits is refused, and work that does is stopped.\n",
        _table(("What", "Limit"), _amounts(LIMITS)),
        "## Thresholds\n",
        "These shape what is read, kept and shown. Nothing is refused for passing one.\n",
        _table(("What", "Value"), _amounts(THRESHOLDS)),
    ]
    return "\n".join(parts)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "".join(f"| {' | '.join(line)} |\n" for line in cells)


def _amounts(constants):
    return [
        (what, _amount(pkgutil.resolve_name(f"clearwell.{at}"), unit))
        for what, at, unit in constants
    ]


def _amount(number, unit):
    if isinstance(number, timedelta):
        number = int(number.total_seconds())
    if unit == "bytes" and number % 10**6 == 0:
        return f"{number // 10**6:,} MB"
    if unit == "bytes":
        return f"{number >> 20:,} MiB" if number % 2**20 == 0 else f"{number // 1000:,} kB"
    return f"{number:,} {unit}".strip()


def commands(command=main, path="clearwell"):
    """Each command with the words that call it."""
    yield path, command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), f"{path} {name}")


def _commands():
    options = {path: _options(path, command) for path, command in commands()}
    uses = Counter(option for each in options.values() for option in each)
    shared = {option for option, count in uses.items() if count > 1}
    for path, command in commands():
        pieces = command.collect_usage_pieces(click.Context(command))
        yield f"## `{path}`\n"
        yield f"```text\n{' '.join([path, *pieces])}\n```\n"
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            examples = paragraph.partition("\b\n")[2]
            yield f"```sh\n{examples}\n```\n" if examples else textwrap.fill(paragraph, 100) + "\n"
        if own := [each for each in options[path] if each not in shared]:
            yield _table(("Option", "Meaning"), own)
        if flags := [
            f"`{each[0].strip('`').split()[0]}`" for each in options[path] if each in shared
        ]:
            text = f"It also takes these [shared options](#shared-options): {', '.join(flags)}."
            yield textwrap.fill(text, 100, break_on_hyphens=False) + "\n"
    yield "## Shared options\n"
    yield _table(("Option", "Meaning"), sorted(shared))


def _options(path, command):
    context = click.Context(command, info_name=path)
    options = (each for each in command.params if isinstance(each, click.Option))
    records = filter(None, (each.get_help_record(context) for each in options))
    return [
        (f"`{flags.replace('INTEGER RANGE', 'N').replace('|', '/')}`", " ".join(meaning.split()))
        for flags, meaning in records
    ]


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, encoding="utf-8", newline="\n")
