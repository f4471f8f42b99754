"""Runs SQL in DuckDB over tables that floeberg plans and reads.

`query` runs a query in a connection from `database`. It finds the query's tables with `references`,
and registers each as a pyarrow dataset (`dataset`). `pushed` translates the filters that DuckDB
pushes down, and `hints` finds more in the query's text. `waiting` makes Ctrl-C work meanwhile.
"""
