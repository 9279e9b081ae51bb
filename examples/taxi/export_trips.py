from clearwell.blocks import ConfigFileLoader, DuckDB, Snowflake, data_exporter

WAREHOUSES: dict[str, type[DuckDB | Snowflake]] = {"duckdb": DuckDB, "snowflake": Snowflake}


@data_exporter(idempotent=True)
def export_trips(trips, warehouse):
    with WAREHOUSES[warehouse].with_config(ConfigFileLoader()) as database:
        database.export(trips, table_name="green_trips", if_exists="append")
