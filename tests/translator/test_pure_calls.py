"""Pure code with no Polars twin runs once for each distinct value, and nobody can tell."""

import inspect
import logging
import math
import random
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import ROUND_HALF_UP, Decimal, localcontext

import polars as pl
import pytest
from support.running import rows, run
from support.translation import both_ways, compare, define, records, untranslated

import clearwell as cw
from clearwell import pure, row_step
from clearwell.engine.phases.in_python import InPython
from clearwell.engine.phases.pace import SAMPLE_ROWS, Pace
from clearwell.tables.values import to_frame
from clearwell.translator import plans
from clearwell.user_code.purity import is_declared_pure

PRELUDE = """
import collections, dataclasses, enum, functools, hashlib, json, logging, math, random, re, uuid
from datetime import UTC, date, datetime, timedelta
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from clearwell import DropRowException, pure

log = logging.getLogger("steps")
SEEN = []
CHECKSUM = hashlib.blake2b()
GROUPS = {"a": [], "b": []}
RATES = {"a": {1: 0.5}, "b": {2: 1}}
Point = collections.namedtuple("Point", "x y")

class Size(enum.Enum):
    SMALL = "a"
    LARGE = "b"

class Counted(enum.Enum):
    SMALL = "a"
    @classmethod
    def _missing_(cls, value):
        SEEN.append(value)
        return cls.SMALL

@dataclasses.dataclass
class Stamped:
    id: object = dataclasses.field(default_factory=uuid.uuid4)

@functools.cache
def letters(word):
    return list(word)

@functools.cache
def number_for(word):
    SEEN.append(word)
    return len(SEEN)

def group(word):
    while word not in GROUPS:
        word = "a"
    return GROUPS[word]

def remember(word, seen=[]):
    while word not in seen:
        seen.append(word)
    return len(seen)

def factorial(n):
    return n * factorial(n - 1) if n > 1 else 1
"""
FRAME = to_frame(
    [
        {
            "n": n % 3,
            "id": n,
            "word": "abab"[n % 4],
            "x": [0.0, -0.0, 1.0][n % 3],
            "price": ["1.0", "1.00", "-0", "1"][n % 4],
            "doc": ['{"a": [1], "b": 2}', '{"a": []}'][n % 2],
            "mixed": [1, True, 1.0, "1", {"a": 1}][n % 5],
            "at": datetime(2024, 1, 1 + n % 2, tzinfo=UTC),
        }
        for n in range(12)
    ]
)


@pytest.fixture
def typed_from_the_second_batch(monkeypatch):
    monkeypatch.setattr(plans, "_ROWS_WORTH_TYPING", 8)


def step_of(body):
    lines = "".join(f"    {line}\n" for line in body.split("\n"))
    return row_step(
        define(f"{PRELUDE}\ndef step(row, *args, **kwargs):\n{lines}    return row")["step"]
    )


@pytest.mark.parametrize(
    "body",
    [
        # Values that are equal, and yet not the same.
        "row['r'] = math.copysign(1, row['x'])",
        "row['r'] = json.dumps(row['mixed'])",
        "row['r'] = json.dumps([1, True, 1.0][row['n']])",
        "price = Decimal(row['price'])\nrow['r'], row['s'] = str(price), repr(price * row['n'])",
        "row['r'] = repr(row['at'])",
        "later = row['at'] + timedelta(1)\nrow['r'] = later.tzinfo == UTC",
        # Results that are changed afterwards, though several rows have the same arguments.
        "doc = json.loads(row['doc'])\ndoc['a'].append(row['id'])\nrow['r'] = doc",
        "doc = json.loads(row['doc'])\nrow['r'] = doc.pop('b', 0)\nrow['s'] = json.dumps(doc)",
        "parts = row['word'].split()\nparts += [row['price']]\nrow['r'] = parts",
        "digest = hashlib.md5()\ndigest.update(bytes(row['id']))\nrow['r'] = digest.hexdigest()",
        "found = []\nrow['r'] = found\nfound.append(row['id'])",
        "made = {}\nfor c in row['price']:\n    made[c] = made.get(c, 0) + 1\nrow['r'] = made",
        "for key in ('n', 'id'):\n    while row[key] > 1:\n        row[key] -= 2",
        # Calls that only some rows reach, and that would fail for the others.
        "row['r'] = math.log(row['n']) if row['n'] else None",
        "row['r'] = row['n'] and math.log(row['n'])",
        "try:\n    row['r'] = math.log(row['n'])\nexcept ValueError as e:\n    row['s'] = str(e)",
        "if row['n'] > 5:\n    while True:\n        pass",
        "if row['n'] == 1:\n    raise DropRowException(Decimal(row['price']))",
        # Constants and helpers.
        "row['r'] = RATES.get(row['word'], {}).get(row['n'], 0)",
        "row['r'] = Size(row['word']) is Size.SMALL",
        "row['r'] = Point(row['n'], 2).x + factorial(row['id']) + len(letters(row['word']))",
        "row['r'] = Path(row['price']).suffix",
        "path = Path(row['price'])\nrow['r'], row['s'] = path.stem, path.suffix",
        "row['r'] = len(row.pop('word').split('a') or ())",
        "row['r'] = str(row.pop('mixed') or [])",
        "row = {re.sub('(?<=o)r', '_', key).upper(): value for key, value in row.items()}",
        "row = {key.encode().hex(): row[key] for key in row if key != 'mixed'}",
        "row['r'] = hashlib.md5(json.dumps(row, default=str).encode()).hexdigest()",
        "def twice(text):\n    return text * 2\nrow['r'] = twice(row['word'])",
        "import base64\nrow['r'] = base64.b64encode(row['word'].encode())",
        "row['r'] = len(args) + kwargs.get('more', 1)",
        "row['r'] = (date.today() - row['at'].date()).days",
        "now = datetime.now(UTC)\nrow['r'] = now.year if row['at'] < now else None",
        "log.debug('row %s', row['id'])",
    ],
)
def test_no_row_needs_the_whole_function(body, typed_from_the_second_batch):
    counts = compare(step_of(body), FRAME, size=7)
    assert (counts.ran_as, counts.ran_because) == ("columns", "")


@pytest.mark.parametrize(
    "body",
    [
        "row['r'] = math.log(row['n'])",
        "row['r'] = next(c for c in sorted(row['price']) if c == '0')",
        "pairs = zip(row['price'], row['doc'])\nrow['r'] = next(pairs)\nrow['s'] = list(pairs)",
        "inner = [row['n']]\nsame = max([inner], key=len)\ninner.append(1)\nrow['r'] = same",
        "if row['n']:\n    y = 1\ntry:\n    while y:\n        y -= 1\n"
        "except Exception:\n    y = 7\nrow['r'] = y",
        "n = row['n'] + 1\nwhile n < 3:\n    n += 1\n    if n == 2:\n        row['r'] = 1\n"
        "    row['s'] = 2\n    row['r'] = 3",
        "row['r'] = json.loads(row['doc']) if row['n'] else {1, 2}",
        "row['r'] = 2 ** (row['id'] * 6)",
        "with suppress(ZeroDivisionError):\n    row['q'] = 1\n    row['r'] = 1 / row['n']",
        "with suppress(KeyError):\n    row['r'] = 1 / row['n']",
    ],
)
def test_rows_for_which_a_piece_cannot_answer(body, typed_from_the_second_batch):
    compare(step_of(body), FRAME, size=7)


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("GROUPS[row['word']].append(1)", "changes something other than the row"),
        ("mine = GROUPS[row['word']]\nmine += [1]", "changes a list or set in place"),
        ("group(row['word']).append(1)", "changes something other than the row"),
        ("list.append(group(row['word']), 1)", "calls append()"),
        ("letters(row['word']).append(1)", "changes something other than the row"),
        ("row['mixed']['a'] = 2", "changes something other than the row"),
        ("row['r'] = remember(row['word'])", "uses `while`"),
        ("row['r'] = number_for(row['word'])", "calls number_for()"),
        ("row['r'] = list(map(SEEN.append, row['word']))", "uses .append on list"),
        ("row['r'] = sorted(row['doc'], key=lambda _: random.random())", "calls random()"),
        ("row['r'] = Counted(row['word'])", "calls Counted()"),
        ("row['r'] = str(Stamped().id)", "calls Stamped()"),
        ("row['r'] = str(uuid.uuid4())", "calls uuid4()"),
        ("row['r'] = Path(row['word']).exists()", "calls Path()"),
        ("path = Path(row['word'])\nrow['r'] = path.stem, path.exists()", "calls Path()"),
        ("CHECKSUM.update(bytes(row['n']))", "calls update()"),
        ("now = datetime.now()\nrow['r'], row['s'] = now.year, now", "for the time of day"),
    ],
)
def test_an_effect_keeps_the_step_in_python(body, why):
    (record,) = records(run(FRAME, step_of(body), error_policy="warn"))
    assert record.ran_as == "python"
    assert record.ran_because.endswith(why)


def test_a_declared_function_gets_each_distinct_value_once(
    monkeypatch, typed_from_the_second_batch
):
    monkeypatch.setattr(cw.common.settings, "BATCH_CELLS", 800)
    calls = []

    @pure
    def rate(currency):
        calls.append(currency)
        return {"EUR": 1.1, "GBP": 1.3}[currency]

    @row_step
    def convert(row):
        row["usd"] = row["net"] * rate(row["currency"]) if row["currency"] != "USD" else row["net"]
        return row

    orders = pl.DataFrame({"net": range(600), "currency": ["EUR", "USD", "GBP"] * 200})
    assert records(run(orders, convert))[0].ran_as == "columns"
    assert calls == ["EUR", "GBP"]
    both_ways(orders, convert)


def test_pieces_run_in_the_thread_that_called_run(monkeypatch, tmp_path):
    monkeypatch.setattr(cw.common.settings, "BATCH_CELLS", 80)

    @pure
    def is_odd(number):
        return database.execute("select ? % 2", [number]).fetchone()[0]

    @row_step
    def describe(row):
        row["odd"] = bool(is_odd(row["id"]))
        row["price"] = f"{round(Decimal(row['id']) / 2, 0)}"
        return row

    pipeline = cw.Pipeline(
        source=pl.DataFrame({"id": range(38)}),
        phases=[cw.Phase("clean", steps=[describe])],
        target=tmp_path / "described.csv",
    )
    with closing(sqlite3.connect(":memory:")) as database, localcontext(rounding=ROUND_HALF_UP):
        result = pipeline.run()
    assert records(result)[0].ran_as == "columns"
    assert result.table().row(-1) == (37, True, "19")


def test_a_result_of_a_type_that_the_sample_did_not_show(typed_from_the_second_batch):
    frame = pl.DataFrame({"text": ["1"] * 200 + ["1.5", "true", "[1]", str(2**70), "null"]})
    compare(
        step_of("v = json.loads(row['text'])\nrow['r'] = v if isinstance(v, int) else 0"), frame
    )


def test_the_mark_keeps_the_function_and_is_not_inherited():
    def area(width: float, height: float = 1.0) -> float:
        return width * height

    assert pure(area) is area
    assert is_declared_pure(area)
    assert not is_declared_pure(define("import functools")["functools"].wraps(area)(lambda: 0))
    method = pure(random.Random(1).triangular)
    assert is_declared_pure(method)
    assert inspect.signature(method) == inspect.signature(random.triangular)
    with pytest.raises(cw.DefinitionError, match="takes a function"):
        pure("area")


def test_a_step_that_is_declared_pure_still_edits_its_row():
    @pure
    def double(row):
        row["n"] *= 2
        return row

    @pure
    def double_unseen(row):
        row["n"] *= random.choice([2])
        return True

    for step in (double, lambda row: double(row) and row, lambda row: double_unseen(row) and row):
        assert rows(both_ways([{"n": 2}], row_step(step))) == [{"n": 4}]


def test_log_records_are_those_of_python(caplog):
    step = step_of("log.debug('all')\nif row['n'] == 1:\n    log.warning('row %d', row['id'])")
    with untranslated():
        run(FRAME, step)
    expected = [(each.lineno, each.getMessage()) for each in caplog.records]
    caplog.clear()
    (record,) = records(run(FRAME, step))
    assert [(each.lineno, each.getMessage()) for each in caplog.records] == expected
    assert (record.ran_as, len(expected)) == ("columns", 4)
    with caplog.at_level(logging.DEBUG, "steps"):
        run(FRAME, step)
    assert caplog.messages.count("all") == FRAME.height


def test_the_rows_that_are_timed_both_ways_log_only_once(caplog):
    rows_given = pl.DataFrame({"id": range(5 * SAMPLE_ROWS)})
    body = "row['r'] = math.sin(row['id'])\nif row['id'] == 7:\n    log.warning('seven')"
    result = rows(run(rows_given, step_of(body)))
    assert caplog.messages == ["seven"]
    assert [row["r"] for row in result] == list(map(math.sin, rows_given["id"]))


@pytest.mark.parametrize(
    ("calls", "python_seconds", "tries_columns"),
    [(SAMPLE_ROWS, 0.2, False), (SAMPLE_ROWS, 0.9, True), (10, 0.2, True)],
)
def test_a_sample_spares_a_trial_that_would_be_in_vain(calls, python_seconds, tries_columns):
    pace = Pace()
    pace.sampled(calls, in_columns=1, time_python=lambda: python_seconds)
    assert pace.tries_columns is tries_columns


@pytest.mark.parametrize(("python_seconds", "python_rows"), [(0.5, 92_000), (2.0, 2000)])
def test_values_that_never_repeat_go_the_quicker_way(python_seconds, python_rows):
    pace, left, in_python = Pace(), 100_000, 0
    while left:
        part = min(left, pace.rows)
        left -= part
        if pace.tries_columns:
            pace.ran_as_columns(part, calls=part, seconds=part)
        else:
            pace.ran_in_python(part, part * python_seconds)
            in_python += part
    assert in_python == python_rows


@pytest.mark.parametrize(
    "values",
    [
        "[1, 2.5, 'x']",
        "[date.min, 'x', None]",
        "[Decimal('1.5'), Decimal('2.25'), Decimal('NaN')]",
        "[2**200, 1, 2**70]",
    ],
)
@pytest.mark.parametrize("piece", ["json.loads(str(row['id']))", "row['id']"])
def test_mixed_values_are_typed_in_the_same_slices_as_in_python(values, piece, monkeypatch):
    monkeypatch.setattr(InPython, "slice_size", lambda *_: 2)
    body = (
        f"if row['id'] != 2:\n    row['r'] = {values}[{piece} // 5] if row['n'] else 1 // row['id']"
    )
    compare(step_of(body), FRAME)


def test_a_fix_function_with_no_twin():
    column = cw.Column(
        "day", fix_value_fn=[str.swapcase, Decimal, date.fromordinal], on_error="warn"
    )
    assert records(both_ways("day\n1\nx\n", columns=[column]))[0].ran_as == "columns"


def test_a_column_made_of_a_sensitive_one_is_masked():
    @pure
    def backwards(text):
        return text[::-1]

    @row_step
    def disguise(row):
        row["alias"] = backwards(row["name"])
        return row

    steps = disguise, cw.check(pl.col("alias") == "", on_error="warn")
    result = run([{"name": "zelda"}], *steps, columns=[cw.Column("name", sensitive=True)])
    assert records(result)[1].ran_as == "columns"
    assert result.events().height == 1
    assert "adlez" not in str(result.events().rows())
    (made,) = records(result)[1].lineage.made["alias"][-1:]
    assert made.column == "name"
