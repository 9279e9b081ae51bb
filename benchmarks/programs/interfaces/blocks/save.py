from clearwell.blocks import FileIO, data_exporter


@data_exporter(idempotent=True)
def save(orders):
    FileIO().export(orders, "out.parquet")
