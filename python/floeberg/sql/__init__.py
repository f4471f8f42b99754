"""SQL over the tables of a catalog.

`names` finds the tables and views that a query names, and `floeberg.engines.duckdb` runs the query.
`view_definition` turns a query into a view, to which `spark_text` adds Spark's dialect.
`statements` runs the statements that make changes.
"""
