from clearwell.blocks import ConfigFileLoader, DuckDB, data_exporter, get_repo_path


@data_exporter
def save(trips, **kwargs):
    if kwargs["export"] == "pandas":
        trips.to_parquet(kwargs["parquet"], index=False)
        return
    config = ConfigFileLoader(f"{get_repo_path()}/io_config.yaml", "default")
    with DuckDB.with_config(config) as database:
        database.export(trips, "main", "trips", if_exists="append")
