-- SQL over the upstream blocks, in DuckDB's dialect.
-- {{ df_1 }} is the first upstream block, and {{ name }} is the run's variable of that name.
SELECT * FROM {{ df_1 }}
