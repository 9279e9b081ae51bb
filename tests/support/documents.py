"""Seeded damage to YAML pipelines, lists of blocks and profiles.

For a long campaign, from the folder `tests`: `python -m support.documents FIRST_SEED COUNT`.
"""

import contextlib
import random
import re
import sys
import tempfile
from collections import Counter

from clearwell import ClearwellError, RunFailed, Table, find_pipeline
from clearwell.connectors.sql.urls import parse
from support.running import write

WHOLE = """\
name: orders
variables: {month: "01", least: 5}
sources:
  orders:
    File: {path: orders.csv, delimiter: ",", header: 1, skip_lines: [9], null_values: [x]}
  shops:
    - {country: DE, town: Ulm}
    - {country: NO, town: Moss}
error_policy: drop_row
max_dropped: 50%
keep_runs: 2
phases:
  - name: clean
    input: orders
    renumber: false
    columns:
      - &id {IntColumn: {name: id, null: false, min_value: 0, rename: [key]}}
      - {name: country, allowed_values: [DE, NO], fix_value_fn: upper, default: DE}
      - DecimalColumn: {name: net, on_error: drop_row, scale: 2, precision: 9, decimal: "."}
      - DateTimeColumn: {name: day, default_tz: UTC, datetime_format: "%Y-%m-%d"}
    steps:
      - derive: {gross: net * 1.25, currency: "'EUR'"}
      - check: {condition: gross < 1000, message: too much}
      - filter_rows: id > 0
      - lookup: {table: shops, on: country, columns: [town], prefix: shop_}
      - sort_by: {column: [id], descending: true}
      - check_unique: id
      - drop_duplicate_rows: [id]
  - name: again
    columns: [*id]
    steps: [infer_types, flatten_all]
target:
  File: {path: !env [NO_SUCH_PATH, out.csv], encoding: utf-8}
schedule: "0 6 * * *"
timezone: Europe/Oslo
retries: 2
timeout: 1h
"""
LISTED = """\
- File: {path: orders.csv, cursor: {column: id, per: []}, lookback: 2}
- ValueMatchesRegexFilter: {value: !jmespath country, regex: N., include: true}
- implementation: clearwell.records:ValuesMatchPossibilitiesFilter
  arguments:
    fields:
      - {value: id, possibilities: [1, 2, 3], normalization: {do_trim_whitespace: true}}
- !include more.yaml
- SwitchTransformer:
    switch_on: country
    cases: {NO: {ValueProjection: {projection: "[@]", additional_values: {a: !config a}}}}
- Table: {url: "sqlite:///shop.db", name: orders, key: id, mode: upsert}
"""
BLOCKS = """\
name: totals
variables: {least: 5}
retries: 1
blocks:
  load: []
  large: {upstream: [load], key: id}
  total:
    - large
"""
MAGE = """\
blocks:
- {uuid: load, type: data_loader, language: python, upstream_blocks: []}
- uuid: large
  type: transformer
  configuration: {dynamic: false}
  upstream_blocks: [load]
variables: {least: 5}
"""
PROFILES = """\
version: 0.1.1
default: &shared
  POSTGRES_HOST: db.invalid
  POSTGRES_PORT: 5432
  POSTGRES_DBNAME: shop
  POSTGRES_USER: "{{ env_var('NO_SUCH_USER', 'etl') }}"
  POSTGRES_PASSWORD: hunter2hunter2
live:
  <<: *shared
  SQLITE_DATABASE: shop.db
  MYSQL_URL: mysql://me:hunter2hunter2@db.invalid/shop
"""
DOCUMENTS = {
    "whole.yaml": WHOLE,
    "listed.yaml": LISTED,
    "folder/blocks.yaml": BLOCKS,
    "mage/pipelines/p/metadata.yaml": MAGE,
    "io_config.yaml": PROFILES,
}
RUNNABLE = ("whole.yaml", "listed.yaml")
_LOAD = "@data_loader\ndef load():\n    return [{'id': 1}]\n"
_LARGE = "@transformer\ndef large(rows):\n    return rows\n"
_BESIDE = {
    "orders.csv": "id,country,net,day\n1,DE,10,2024-01-31\n2,NO,n/a,\n3,NO,20,2024-02-01\n",
    "more.yaml": "- sort_by: id\n",
    "config.yaml": "a: id\nb: [1, 2]\n",
    **dict.fromkeys(["folder/load.py", "mage/data_loaders/load.py"], _LOAD),
    **dict.fromkeys(["folder/large.py", "mage/transformers/large.py"], _LARGE),
    "folder/total.sql": "SELECT count(*) AS n FROM {{ df_1 }}",
}

_TOKEN = re.compile(r'"[^"\n]*"|\{[^{}\n]*\}|\[[^\[\]\n]*\]|[!&*]?[\w.%]+')
_WORD = re.compile(r'"[^"\n]*"|[!&*]?[\w.%]+')
_ODD = [
    *("", "~", "[]", "{}", "[[]]", "[~]", "[{}]", "[1, [2]]", "{a: 1}", "{a: [b]}", "{? [a]: 1}"),
    *("0", "-1", "1.5", "1e999", "9" * 30, "9" * 5000, "true", "no", "2024-02-30", "2024-01-31"),
    *('""', '" "', '"\\0"', '"\\ud800"', '"\\U99999999"', '"\\ue0007\\ue001"', '"{x}"', '"*"', "é"),
    *('"("', '"a{99999999999}"', "x" * 300, '"a/b"', ".", "*id", "*no", "&id x", "&r [*r]"),
    *("{<<: 1}", "{<<: [a]}", "!env", "!env []", "!env [[]]", '!env "\\0"', "!env [NO_SUCH, {}]"),
    *("!config b", "!config z", "!include more.yaml", "!include .", '!include "\\0"', "=", "<<"),
    *(f"!include {'x' * 300}", "!include orders.csv", "!jmespath a", '!jmespath "a["', "! x"),
    *("!python os:getcwd", "!python x", "!!binary x", "!!set {a}", "!!int x", "!!omap [a]"),
    *("!!python/name:os.getcwd", "!!str [a]", "{implementation: }", "{arguments: 1}"),
]
_MARKS = [*"\t\n :-#,[]{}'\"|>&*!%@`?\\\x00\x85\ufeff", "\n---\n", "\n...\n", "\r"]


def prepare():
    """Write the files that the documents name."""
    for name, text in _BESIDE.items():
        write(name, text)


def damaged(pick, text):
    """`text` with a few of its values, lines or characters changed."""
    for _ in range(pick.choice([1, 1, 1, 2, 4])):
        lines, roll = text.splitlines(keepends=True), pick.random()
        tokens = list(pick.choice([_TOKEN, _WORD, _WORD]).finditer(text))
        if roll < 0.8:
            values = [each for each in tokens if text[each.end() : each.end() + 1] != ":"]
            token = pick.choice(values if roll < 0.7 and values else tokens)
            new = pick.choice(_ODD) if pick.random() < 0.8 else pick.choice(tokens)[0]
            text = text[: token.start()] + new + text[token.end() :]
        elif roll < 0.9:
            at = pick.randrange(len(lines))
            lines[at] = pick.choice(["", " " + lines[at], lines[at][2:], pick.choice(lines)])
            text = "".join(lines)
        else:
            at = pick.randrange(len(text))
            text = text[:at] + pick.choice(_MARKS) + text[at + pick.randrange(2) :]
    return text


def use(name, text, *, run=False):
    """Read the document as a command would. Only a dry run is made, and only on request."""
    write(name, text)
    if name == "io_config.yaml":
        for profile in ("default", "live/mysql", "live/sqlite"):
            repr(Table(f"profile:{profile}", "t"))
            parse(f"profile:{profile}")
        return
    pipeline = find_pipeline(name)
    pipeline.definition().plan({})
    if run:
        pipeline.run(dry_run=True)


def check(seed, *, run=False):
    """Whether the document of this seed was read or refused. Any other end raises."""
    pick = random.Random(seed)
    name = pick.choices(list(DOCUMENTS), [5, 3, 1, 1, 2])[0]
    text = damaged(pick, DOCUMENTS[name])
    try:
        try:
            use(name, text, run=run and name in RUNNABLE)
        except ClearwellError as error:
            crashed = isinstance(error, RunFailed) and error.run.manifest.failure.stage == "system"
            if crashed or "hunter2hunter2" in str(error):
                raise
            return "refused"
    except BaseException as error:
        changed = set(text.splitlines()) - set(DOCUMENTS[name].splitlines())
        error.add_note(f"seed {seed}, in {name}: {[line[:200] for line in changed]}")
        raise
    return "read"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        prepare()
        print(Counter(check(seed, run=True) for seed in range(first, first + count)))  # noqa: T201
