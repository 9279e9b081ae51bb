"""XML, fixed-width text, GeoJSON and partitioned Parquet against their parsers' plain reads."""

import sys
from pathlib import Path

import polars as pl

from benchmarks.harness import CLEARWELL, PROGRAMS, Bench, Timing
from benchmarks.jobs.files import _made, _trips

_WIDTH = 22
_COLUMNS = 19
_PARTITION = "passenger_count"


def bench_xml(bench: Bench) -> None:
    _against_plain(bench, "XML", _made(_xml, bench.size(100_000), "xml"))


def bench_fixed_width(bench: Bench) -> None:
    _against_plain(bench, "Fixed-width text", _made(_fixed, bench.size(500_000), "fwf"))


def bench_geojson(bench: Bench) -> None:
    _against_plain(bench, "GeoJSON", _made(_geojson, bench.size(100_000), "geojson"))


def bench_partitioned(bench: Bench) -> None:
    _against_plain(bench, "Partitioned Parquet", _made(_partitioned, bench.size(1_000_000), "d"))


def bench_memory(bench: Bench) -> None:
    kinds = {
        "XML": (_xml, 100_000, "xml"),
        "Fixed-width text": (_fixed, 250_000, "fwf"),
        "GeoJSON": (_geojson, 150_000, "geojson"),
        "Partitioned Parquet": (_partitioned, 1_000_000, "d"),
    }
    for what, (make, rows, suffix) in kinds.items():
        small, large = (
            _convert(bench, _made(make, bench.size(rows) * times, suffix)).peak_mb
            for times in (1, 10)
        )
        label = f"{what}: peak memory at ten times the rows ({large:,.0f} MB against {small:,.0f})"
        bench.under(label, large / small, 1.25, "times")


def _convert(bench: Bench, path: Path) -> Timing:
    flags = ["--widths", ",".join([str(_WIDTH)] * _COLUMNS)] if path.suffix == ".fwf" else []
    return bench.time(*CLEARWELL, "load", path, "ours.parquet", "--all-text", *flags, repeat=1)


def _against_plain(bench: Bench, what: str, path: Path) -> None:
    ours = _convert(bench, path)
    program = (sys.executable, PROGRAMS / "formats_plain.py")
    plain = bench.time(*program, path, "plain.parquet", *[_WIDTH] * _COLUMNS, repeat=1)
    mine, theirs = (pl.read_parquet(bench.folder / f"{n}.parquet") for n in ("ours", "plain"))
    if "geometry" in mine:
        mine = mine.with_columns(pl.col("geometry").ext.storage())
    bench.agree(True, mine.select(theirs.columns).equals(theirs))
    bench.as_usual(f"{what}, against its parser's plain read and write", ours, plain)


def _write_lines(path: Path, first: str, rows: pl.LazyFrame, line: pl.Expr, last: str = "") -> None:
    with path.open("wb") as file:
        file.write(first.encode())
        for lines in rows.select(line).collect_batches():
            file.write(lines.write_csv(include_header=False, quote_style="never").encode())
        file.write(last.encode())


def _texts(rows: int) -> tuple[pl.LazyFrame, list[str]]:
    texts = _trips(rows).cast(pl.String)
    return texts, texts.collect_schema().names()


def _xml(rows: int, path: Path) -> None:
    texts, names = _texts(rows)
    cells = (f"<{name}>" + pl.col(name) + f"</{name}>" for name in names)
    _write_lines(path, "<trips>\n", texts, "<trip>" + pl.concat_str(cells) + "</trip>", "</trips>")


def _fixed(rows: int, path: Path) -> None:
    texts, names = _texts(rows)
    header = "".join(name.ljust(_WIDTH) for name in names) + "\n"
    _write_lines(path, header, texts, pl.concat_str(pl.all().str.pad_end(_WIDTH)))


def _geojson(rows: int, path: Path) -> None:
    number = pl.int_range(pl.len())
    point = pl.struct(type=pl.lit("Point"), coordinates=pl.concat_list(number / 8000, 40.5))
    feature = pl.struct(type=pl.lit("Feature"), properties=pl.struct(pl.all()), geometry=point)
    line = feature.struct.json_encode() + pl.when(number < rows - 1).then(pl.lit(",")).otherwise(
        pl.lit("")
    )
    _write_lines(path, '{"type":"FeatureCollection","features":[\n', _trips(rows), line, "]}")


def _partitioned(rows: int, path: Path) -> None:
    _trips(rows).sink_parquet(pl.PartitionBy(path, key=_PARTITION, include_key=False), mkdir=True)
