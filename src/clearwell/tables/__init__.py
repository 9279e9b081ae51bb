"""Tables as the engine holds them: Polars batches that carry each row's identity."""
