"""SQL queries over the tables of a catalog.

`names` finds the tables that a query names. `floeberg.engines.duckdb` runs the query.
"""
