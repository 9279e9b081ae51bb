from clearwell.blocks import ConfigFileLoader, SQLite, data_exporter


@data_exporter(idempotent=True)
def export(df, **kwargs):
    with SQLite.with_config(ConfigFileLoader(profile="default")) as database:
        database.export(df, table_name="trips", if_exists="append")
