"""Adapters that let query engines read and write tables: `duckdb`, `polars`, `ray` and `daft`.

DuckDB and Polars read a scan through a `TableProvider` (`provider`). Each adapter translates its
engine's filters into the tree of `floeberg.filters`, and `pushdown` decides how much of that tree
the scan applies. Ray reads the splits of a scan instead, each in a task of its own.

`sources` says what a name in a query can stand for, and `frames` makes a provider of any frame.
`pyiceberg` opens a table in PyIceberg, for the libraries that accept only its tables.

An adapter imports its engine, so it must itself be imported only when it is first used.
"""
