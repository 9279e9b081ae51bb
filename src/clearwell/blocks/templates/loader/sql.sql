-- SQL in a database.
-- The block's `connection` in blocks.yaml says which. {{ name }} is the run's variable of that name.
SELECT * FROM your_table
