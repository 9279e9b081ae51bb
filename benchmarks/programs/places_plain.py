"""From one place to another by hand: all in memory, by the quickest library, with no checks.

places_plain.py SOURCE TARGET MODE
"""

import sys

import polars as pl


def read(source: str) -> pl.DataFrame:
    scheme, _, path = source.partition(":///")
    if scheme == "duckdb":
        import duckdb

        return duckdb.connect(path, read_only=True).sql("FROM t").pl()
    if scheme == "sqlite":
        return pl.read_database_uri("SELECT * FROM t", source, engine="adbc")
    if source.startswith(("postgresql:", "mysql:")):
        return pl.read_database_uri("SELECT * FROM t", source, engine="connectorx")
    if source.startswith("http:"):
        return _fetch(source)
    if source.endswith(".zip"):
        import zipfile

        with zipfile.ZipFile(source) as archive:
            return pl.read_csv(archive.read(archive.namelist()[0]), infer_schema=False)
    if source.endswith(".parquet"):
        return pl.read_parquet(source)
    if source.endswith(".jsonl"):
        return pl.read_ndjson(source)
    if source.endswith(".json"):
        return pl.read_json(source)
    return pl.read_csv(source, infer_schema=False)


def _fetch(url: str) -> pl.DataFrame:
    import httpx

    with httpx.Client() as client:
        if url.endswith(".csv"):
            return pl.read_csv(client.get(url).content, infer_schema=False)
        pages = []
        while url:
            response = client.get(url)
            pages.append(pl.read_json(response.content))
            url = response.links.get("next", {}).get("url")
    return pl.concat(pages, how="diagonal_relaxed")


def write(rows: pl.DataFrame, target: str, mode: str) -> None:
    if "://" in target:
        _load(rows, target, mode)
    else:
        kind = {"jsonl": "ndjson", "xlsx": "excel"}.get(suffix := target.split(".")[-1], suffix)
        getattr(rows, f"write_{kind}")(target)


def _load(rows: pl.DataFrame, url: str, mode: str) -> None:
    """Into the table `t`, in one transaction. A merge on `id` leaves equal rows alone."""
    kind = url.partition(":")[0]
    connection, copy = _connect(kind, url)
    cursor = connection if kind == "duckdb" else connection.cursor()
    if mode == "append":
        copy(cursor, rows, "t")
    else:
        cursor.execute("CREATE TEMPORARY TABLE staged AS SELECT * FROM t LIMIT 0")
        copy(cursor, rows, "staged")
        if mode == "sync":
            cursor.execute("DELETE FROM t WHERE id IN (SELECT id FROM (" + _GONE + ") AS gone)")
        cursor.execute(f"INSERT INTO t SELECT * FROM staged WHERE true {_merge(kind, rows)}")
    connection.commit()
    connection.close()


_GONE = "SELECT id FROM t EXCEPT SELECT id FROM staged"


def _merge(kind: str, rows: pl.DataFrame) -> str:
    names = rows.drop("id").columns
    if kind == "mysql":
        return "ON DUPLICATE KEY UPDATE " + ", ".join(f"t.{n} = staged.{n}" for n in names)
    changes = ", ".join(f"{n} = excluded.{n}" for n in names)
    differs = " OR ".join(f"t.{n} IS DISTINCT FROM excluded.{n}" for n in names)
    return f"ON CONFLICT (id) DO UPDATE SET {changes} WHERE {differs}"


def _connect(kind: str, url: str):
    """A connection in a transaction, and its bulk path."""
    path = url.partition(":///")[2]
    if kind == "duckdb":
        import duckdb

        def insert(cursor, rows, table):
            cursor.register("given", rows.to_arrow())
            cursor.execute(f"INSERT INTO {table} FROM given")

        return duckdb.connect(path).begin(), insert
    if kind == "mysql":
        from urllib.parse import urlsplit

        import pymysql

        def load_file(cursor, rows, table):
            rows.write_csv("rows.csv", include_header=False, null_value="NULL")
            cursor.execute(
                f"LOAD DATA LOCAL INFILE 'rows.csv' INTO TABLE {table} CHARACTER SET utf8mb4 "
                "FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' ESCAPED BY ''"
            )

        at = urlsplit(url)
        login = {"host": at.hostname, "port": at.port, "user": at.username, "password": at.password}
        return pymysql.connect(**login, database=at.path[1:], local_infile=True), load_file
    if kind == "sqlite":
        from adbc_driver_sqlite import dbapi
    else:
        from adbc_driver_postgresql import dbapi

    def ingest(cursor, rows, table):
        cursor.adbc_ingest(table, rows.to_arrow(), mode="append", temporary=table == "staged")

    return dbapi.connect(path or url), ingest


if __name__ == "__main__":
    write(read(sys.argv[1]), *sys.argv[2:])
