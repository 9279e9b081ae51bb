"""Each column type, built-in step and awkward shape: its input, its pipeline, and its Polars twin.

shapes.py ours|hand CASE FILE

The twin finds the same bad rows, writes them with their lines but no reasons, and writes the others
to Parquet. It also saves what a run does: a copy of the input, and each phase's rows with their
lines.
"""

import shutil
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl
from polars import col

LINE = "line"
FOUR = "abcd"


class Case(NamedTuple):
    label: str
    data: Callable[[pl.Expr], dict[str, pl.Expr]]
    """The input's columns, from random integers below a million."""
    ours: Callable[[Any], list[Any]]
    """The phases, given the module `clearwell`."""
    hand: Callable[[pl.LazyFrame], tuple[pl.LazyFrame, pl.LazyFrame | None]]
    """The rows that are kept, and those that are set aside."""
    rows: int = 1_000_000


def typed(label, cell, declare, cast, names=FOUR, rows=1_000_000) -> Case:
    """Columns of one type, with the same cells in different orders."""

    def hand(text):
        both = text.with_columns(cast(col(name)).alias(f"{name}!") for name in names)
        bad = pl.any_horizontal(col(f"{n}!").is_null() & col(n).is_not_null() for n in names)
        both = both.with_columns(bad=bad).cache()
        kept = both.filter(~col("bad")).select(LINE, *(col(f"{n}!").alias(n) for n in names))
        return kept, both.filter("bad").select(LINE, *names)

    return Case(
        label,
        lambda n: {name: cell(n.shuffle(seed)) for seed, name in enumerate(names)},
        lambda cw: [cw.Phase("typed", columns=[declare(cw, name) for name in names])],
        hand,
        rows,
    )


def step(label, make, hand) -> Case:
    """One step over four columns of text."""

    def data(n):
        return {"key": n, "amount": n * 3, "name": pl.format("name {}", n), "at": _moment(n)}

    return Case(label, data, lambda cw: [cw.Phase("step", [make(cw)])], hand)


def _moment(n):
    return pl.from_epoch(1_500_000_000 + n * 97)


def _int(cw, name):
    return cw.IntColumn(name)


def _to_int(text):
    return text.cast(pl.Int64, strict=False)


def _text(cw, name):
    return cw.Column(name)


def _stripped(text):
    return text.str.strip_chars()


def _spoilt(every):
    return lambda n: pl.when(n % every == 0).then(pl.format("{}x", n)).otherwise(n.cast(pl.String))


def _split(rows, keep):
    rows = rows.with_columns(keep=keep).cache()
    return rows.filter("keep").drop("keep"), rows.filter(~col("keep"))


def _whole(rows):
    return rows, None


def _ten_phases(rows):
    table = rows.collect()
    for number in range(10):
        if number:
            table.write_parquet(f"phase-{number}.parquet", compression="lz4")
        table = table.with_columns(name=col("name") + "x")
    return _whole(table.lazy())


def _prices():
    keys = pl.int_range(1_000_000, eager=True)
    return pl.DataFrame({"key": keys.cast(pl.String), "price": keys * 2})


def _looked_up(rows):
    joined = rows.join(_prices().lazy(), on="key", how="left", maintain_order="left")
    return _split(joined, col("price").is_not_null())


def _flattened(rows):
    nested = pl.Struct({"id": pl.Int64, "user": pl.Struct({"name": pl.String, "ok": pl.Boolean})})
    doc = col("doc").str.json_decode(nested).struct
    user = doc["user"].struct
    flat = rows.select(
        LINE, doc__id=doc["id"], doc__user__name=user["name"], doc__user__ok=user["ok"]
    )
    return flat, None


def _document(n):
    return '{"id":' + n.cast(pl.String) + ',"user":{"name":"u' + n.cast(pl.String) + '","ok":true}}'


def _mostly_null(n):
    """The first column is full, as a row of nothing would be passed over."""
    sparse = pl.when(n % 20 == 0).then(n)
    return {name: sparse.shuffle(seed) if seed else n for seed, name in enumerate(_WIDE[:40])}


def _money(n):
    return pl.format("{}.{}", n // 100, (n % 100).cast(pl.String).str.zfill(2))


def _grouped(n):
    return pl.format("{},{}.50", n // 1002 + 1, (n % 1000).cast(pl.String).str.zfill(3))


_WIDE = [f"c{number}" for number in range(500)]
_PLAIN = step("", None, None)
CASES = {
    "int": typed("`IntColumn`", lambda n: n, _int, _to_int),
    "float": typed(
        "`FloatColumn`",
        _money,
        lambda cw, name: cw.FloatColumn(name),
        lambda text: text.cast(pl.Float64, strict=False),
    ),
    "grouped": typed(
        "`FloatColumn`, as `1,250.50`",
        _grouped,
        lambda cw, name: cw.FloatColumn(name),
        lambda text: text.str.replace_all(",", "", literal=True).cast(pl.Float64, strict=False),
    ),
    "decimal": typed(
        "`DecimalColumn`",
        _money,
        lambda cw, name: cw.DecimalColumn(name, scale=2),
        lambda text: text.cast(pl.Decimal(38, 2), strict=False),
    ),
    "boolean": typed(
        "`BooleanColumn`",
        lambda n: n % 2 == 0,
        lambda cw, name: cw.BooleanColumn(name),
        lambda text: text.replace_strict({"true": True, "false": False}, default=None),
    ),
    "date": typed(
        "`DateColumn`, with a format",
        lambda n: _moment(n).dt.strftime("%d/%m/%Y"),
        lambda cw, name: cw.DateColumn(name, date_format="%d/%m/%Y"),
        lambda text: text.str.to_date("%d/%m/%Y", strict=False),
    ),
    "datetime": typed(
        "`DateTimeColumn`, with a zone",
        lambda n: _moment(n).dt.strftime("%FT%T.123Z"),
        lambda cw, name: cw.DateTimeColumn(name),
        lambda text: text.str.to_datetime("%FT%T%.f%#z", strict=False),
    ),
    "time": typed(
        "`TimeColumn`",
        lambda n: _moment(n).dt.strftime("%T"),
        lambda cw, name: cw.TimeColumn(name),
        lambda text: text.str.to_time("%T", strict=False),
    ),
    "json": typed(
        "`JsonColumn`",
        _document,
        lambda cw, name: cw.JsonColumn(name),
        lambda text: pl.when(text.str.json_path_match("$").is_not_null()).then(text),
        rows=250_000,
    ),
    "unicode": typed("Non-ASCII text", lambda n: pl.format("Größe 東京 {}", n), _text, _stripped),
    "long": typed(
        "Text of 2 KB a cell",
        lambda n: pl.concat_str(
            [(n * (word + 7)).cast(pl.String) for word in range(220)], separator=" "
        ),
        _text,
        _stripped,
        rows=15_000,
    ),
    "null": typed(
        "40 columns, 95% null",
        None,
        _int,
        _to_int,
        _WIDE[:40],
        500_000,
    )._replace(data=_mostly_null),
    "half_bad": typed("Half the rows bad", _spoilt(6), _int, _to_int),
    "wide": typed("500 columns", lambda n: n, _int, _to_int, _WIDE, 30_000),
    "wide_bad": typed(
        "500 columns, each with bad cells", _spoilt(1000), _int, _to_int, _WIDE, 30_000
    ),
    "derive": step(
        "`derive`",
        lambda cw: cw.derive(name=col("name").str.to_uppercase()),
        lambda rows: _whole(rows.with_columns(name=col("name").str.to_uppercase())),
    ),
    "filter": step(
        "`filter_rows`, keeping half",
        lambda cw: cw.filter_rows(col("key") < "5"),
        lambda rows: _split(rows, col("key") < "5"),
    ),
    "check": step(
        "`check`",
        lambda cw: cw.check(col("key") < "99"),
        lambda rows: _split(rows, col("key") < "99"),
    ),
    "sort": step(
        "`sort_by`",
        lambda cw: cw.sort_by("name"),
        lambda rows: _whole(rows.sort("name", maintain_order=True)),
    ),
    "duplicates": step(
        "`drop_duplicate_rows`",
        lambda cw: cw.drop_duplicate_rows("key"),
        lambda rows: _split(rows, col("key").is_last_distinct()),
    ),
    "unique": step(
        "`check_unique`",
        lambda cw: cw.check_unique("key"),
        lambda rows: _split(rows, col("key").str.strip_chars().is_first_distinct()),
    ),
    "lookup": step("`lookup` in a million rows", lambda cw: cw.lookup("prices", "key"), _looked_up),
    "sql": step(
        "`sql`",
        lambda cw: cw.sql("SELECT *, key || amount AS both FROM self"),
        lambda rows: _whole(rows.with_columns(both=col("key") + col("amount"))),
    ),
    "frame_step": step(
        "`frame_step`",
        lambda cw: cw.frame_step(lambda rows: rows.with_columns(name=col("name") + "x")),
        lambda rows: _whole(rows.with_columns(name=col("name") + "x")),
    ),
    "flatten": Case(
        "`flatten_all` on nested JSON",
        lambda n: {"doc": _document(n)},
        lambda cw: [cw.Phase("flat", [cw.flatten_all], [cw.JsonColumn("doc")])],
        _flattened,
    ),
    "phases": Case(
        "Ten phases, each saved",
        _PLAIN.data,
        lambda cw: [cw.Phase(f"p{n}", [cw.derive(name=col("name") + "x")]) for n in range(10)],
        _ten_phases,
    ),
}


def ours(name: str, file: str) -> None:
    import clearwell as cw

    sources = {"rows": file} | ({"prices": _prices()} if name == "lookup" else {})
    phases = CASES[name].ours(cw)
    cw.Pipeline(source=sources, phases=phases, target="ours.parquet", error_policy="drop_row").run()


def hand(name: str, file: str) -> None:
    shutil.copyfile(file, "input.csv")
    text = pl.scan_csv(file, infer_schema=False, row_index_name=LINE, row_index_offset=2)
    kept, rejects = CASES[name].hand(text)
    kept = kept.cache()
    sinks = [
        kept.drop(LINE).sink_parquet("hand.parquet", lazy=True),
        kept.sink_parquet("phase.parquet", compression="lz4", lazy=True),
    ]
    if rejects is not None:
        sinks.append(rejects.sink_parquet("rejects.parquet", lazy=True))
    pl.collect_all(sinks)


if __name__ == "__main__":
    {"ours": ours, "hand": hand}[sys.argv[1]](*sys.argv[2:])
