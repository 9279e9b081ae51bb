source: orders.csv
error_policy: drop_row
phases:
  - name: clean
    columns:
      - IntColumn: id
      - Column: customer
      - DateColumn: placed
      - IntColumn: quantity
      - FloatColumn: price
    steps:
      - derive: {net: quantity * price}
target: out.parquet
