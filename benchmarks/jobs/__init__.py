"""One module for each topic. Each function whose name starts with `bench_` is a job."""
