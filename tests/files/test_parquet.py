import io
import random
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.files import cells, places, read, refusal, values
from support.running import fail, run, write

from clearwell import DefinitionError, File
from clearwell.common import settings
from clearwell.connectors import ReadContext
from clearwell.connectors.files.parquet.footer import read_footer
from clearwell.user_code.context import Context

UUID = "7ed4bffc-0000-40b0-9090-c58e1cba14b8"
SALES = [
    {"net": 1, "year": 2023, "day": date(2023, 1, 31), "shop": "a/b c+é%41", "zip": "007"},
    {"net": 2, "year": -4, "day": None, "shop": "..", "zip": "1"},
    {"net": 3, "year": None, "day": date(2024, 2, 29), "shop": None, "zip": "12"},
]
KEYS = ["year", "day", "shop", "zip"]


def by_net(result):
    return sorted(result.table().to_dicts(), key=lambda row: row["net"])


def write_with_duckdb(frame):
    duckdb.sql(f"COPY frame TO 'sales' (FORMAT parquet, PARTITION_BY ({', '.join(KEYS)}))")


def write_with_pyarrow(frame):
    pq.write_to_dataset(frame.to_arrow(), "sales", KEYS)


@pytest.mark.parametrize("writer", [write_with_duckdb, write_with_pyarrow])
@pytest.mark.parametrize("path", ["sales", "sales/**/*.parquet"])
def test_partition_columns_come_from_the_folders(writer, path):
    writer(pl.DataFrame(SALES))
    write("sales/_SUCCESS", "")
    write("sales/._SUCCESS.crc", "")
    result = read(None, path)
    assert by_net(result) == SALES
    assert ("_SUCCESS, 1 checksum file" in result.summary()) == (path == "sales")


def test_hive_s_files_have_no_ending_and_a_stored_column_wins():
    Path("t/year=2024/kind=a").mkdir(parents=True)
    pl.DataFrame({"net": [1], "year": ["MMXXIV"]}).write_parquet("t/year=2024/kind=a/000000_0")
    write("t/_temporary/0/part-0.parquet", "unfinished")
    assert cells(read(None, "t")) == [("net", "year", "kind"), (1, "MMXXIV", "a")]


def test_partitioned_csv_has_its_columns_too():
    for year in range(2020, 2024):
        write(f"t/year={year}/part-0.csv", f"shop,net\na,{year}\n")
    assert cells(read(None, "t"))[1:] == [("a", str(year), year) for year in range(2020, 2024)]


@pytest.mark.parametrize("path", ["t", "t/*.parquet"])
def test_a_delta_table_is_not_read_as_its_files(path):
    write("t/_delta_log/0.json", "{}")
    pl.DataFrame({"net": [1]}).write_parquet("t/part-0.parquet")
    assert "Read it with Delta(...)" in refusal(None, path)


def test_a_partitioned_folder_is_replaced_whole_and_others_can_read_it():
    target = File("sales", partition_by=KEYS)
    run([{**SALES[0], "year": 1999}], target=target)
    run(SALES, target=target)
    assert by_net(read(None, "sales")) == SALES
    theirs = duckdb.sql("SELECT net, year, day, shop, zip FROM 'sales/**/*.parquet' ORDER BY net")
    assert theirs.fetchall() == [tuple(row.values()) for row in SALES]
    assert [path.name for path in Path().glob("*sales*")] == ["sales"]


def test_a_failed_write_leaves_the_old_folder():
    run(SALES, target=File("sales", partition_by="year"))
    with pytest.raises(DefinitionError, match="Did you mean 'year'"):
        run(SALES, target=File("sales", partition_by="yaer"))
    assert len(by_net(read(None, "sales"))) == 3
    assert [path.name for path in Path().glob("*sales*")] == ["sales"]


def test_an_empty_table_keeps_its_columns_in_a_partitioned_folder():
    run(pl.DataFrame(SALES).clear(), target=File("sales", partition_by="year"))
    assert run("sales").table().columns == list(SALES[0])


def test_a_folder_with_other_files_is_never_replaced():
    write("sales/thesis.docx", "precious")
    assert "holds thesis.docx" in str(fail(SALES, target=File("sales", partition_by="year")))
    assert Path("sales/thesis.docx").exists()


@pytest.mark.parametrize("largest_group", [0, 1 << 20], ids=["pyarrow", "polars"])
def test_uuids_json_and_enums_are_text_at_any_depth(largest_group, monkeypatch):
    monkeypatch.setattr("clearwell.common.settings.ROW_GROUP_BYTES", largest_group)
    duckdb.sql(
        f"""COPY (SELECT id, [id, NULL] AS many, {{'raw': 'a'::BLOB, 'id': id}} AS nested,
        MAP {{'k': id}} AS keyed, '{{"a": [1]}}'::JSON AS doc, 'x'::ENUM('x') AS kind
        FROM (SELECT '{UUID}'::UUID AS id)) TO 'in.parquet'"""
    )
    assert (
        values(run("in.parquet"))[0].items()
        >= {
            "id": UUID,
            "many": [UUID, None],
            "nested": {"raw": b"a", "id": UUID},
            "keyed": {"k": UUID},
            "doc": {"a": [1]},
            "kind": "x",
        }.items()
    )


@pytest.mark.parametrize("store_schema", [True, False])
def test_wide_decimals_keep_every_digit(store_schema):
    texts = ["1.5", None, "-100", "9" * 38 + "." + "1" * 38]
    wide = pa.array([text and Decimal(text) for text in texts], pa.decimal256(76, 38))
    pq.write_table(pa.table({"v": wide, "n": range(4)}), "in.parquet", store_schema=store_schema)
    assert cells(read(None, "in.parquet"))[1:] == list(zip(texts, range(4), strict=True))


def test_intervals_are_iso_8601():
    duckdb.sql("COPY (SELECT INTERVAL '14 months 3 days 1.5 seconds' AS span) TO 'in.parquet'")
    assert cells(read(None, "in.parquet"))[1:] == [("P14M3DT1.500S",)]


def test_old_style_timestamps_lose_neither_years_nor_nanoseconds():
    far = [datetime(9999, 12, 31, 1, 2, 3, 4), datetime(1, 1, 1)]
    fine = pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns"))
    by_name = pa.map_(pa.string(), pa.timestamp("us"))
    keyed = pa.array([{"a": datetime(2024, 1, 1)}, None], by_name)
    table = pa.table({"far": far, "fine": fine, "many": [far, None], "keyed": keyed})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    result = read(None, "in.parquet").table()
    assert result["far"].to_list() == far
    assert result["many"].to_list() == [far, None]
    assert result["fine"].to_physical().to_list() == [1_700_000_000_123_456_789, None]
    assert result["keyed"].to_list() == [{"a": datetime(2024, 1, 1)}, None]
    table = pa.table({"keyed": pa.array([{"a": far[0]}], by_name)})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert "outside the years 1677 to 2262" in refusal(None, "in.parquet")


@pytest.mark.parametrize("group_rows", [7, 1000])
def test_large_cells_make_short_batches(group_rows, monkeypatch):
    monkeypatch.setattr(settings, "BATCH_MEMORY", 50_000)
    texts = [random.Random(seed).randbytes(5000 if seed > 50 else 5).hex() for seed in range(99)]
    pq.write_table(pa.table({"text": texts}), "in.parquet", row_group_size=group_rows)
    batches = list(File("in.parquet").read(None, ReadContext(Context(), Path())))
    assert max(batch.rows.estimated_size() for batch in batches) <= 50_000
    assert pl.concat(batch.rows for batch in batches)["text"].to_list() == texts
    assert places(read(None, "in.parquet"))[-1] == ("in.parquet", 99)


@pytest.mark.parametrize("column", [["x" * 5000] * 2000, pa.nulls(5_000_000, pa.int8())], ids=len)
def test_expansion_is_limited(column, monkeypatch):
    monkeypatch.setattr("clearwell.common.expansion.FREE_EXPANSION_BYTES", 1000)
    table = pa.table({"v": column})
    pq.write_table(table, "in.parquet", compression="zstd", write_statistics=False)
    assert "more than 500 times its size" in refusal(None, "in.parquet")


def test_the_footer_agrees_with_pyarrow_and_a_damaged_one_is_only_ever_refused():
    table = pl.DataFrame(SALES).with_columns(all=pl.struct(pl.all())).to_arrow()
    pq.write_table(table, buffer := io.BytesIO(), row_group_size=2)
    footer, theirs = read_footer(buffer), pq.read_metadata(buffer)
    groups = map(theirs.row_group, range(2))
    assert [found[:2] for found in footer.row_groups] == [
        (group.num_rows, group.total_byte_size) for group in groups
    ]
    assert sum(map(len, footer.columns.values())) == theirs.num_columns
    chance = random.Random(1)
    for _ in range(1500):
        damaged = bytearray(buffer.getvalue())
        for _ in range(chance.randint(1, 4)):
            damaged[-chance.randint(1, theirs.serialized_size + 8)] = chance.randrange(256)
        with suppress(ValueError):
            read_footer(io.BytesIO(damaged))


def test_partitions_on_s3(s3):
    for year in (2023, 2024):
        pl.DataFrame({"net": [year % 10]}).write_parquet(buffer := io.BytesIO())
        s3.put(f"sales/year={year}/part-0.parquet", buffer.getvalue())
    s3.put("sales/_SUCCESS", "")
    result = run(s3.url("sales/**/*"))
    assert cells(result) == [("net", "year"), (3, 2023), (4, 2024)]
    assert "passed over _SUCCESS" in result.summary()
