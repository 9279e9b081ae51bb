"""The orders job in Polars, with no checkpoints, lines or reasons."""

import polars as pl
from polars import col

if __name__ == "__main__":
    typed = pl.scan_csv("orders.csv", infer_schema=False).with_columns(
        col("id", "quantity").cast(pl.Int64, strict=False),
        col("customer").str.strip_chars(),
        col("placed").str.to_date("%Y-%m-%d", strict=False),
        col("price").cast(pl.Float64, strict=False),
    )
    typed.drop_nulls().with_columns(net=col("quantity") * col("price")).sink_parquet("out.parquet")
