"""Runs SQL in DuckDB over tables that floeberg plans and reads.

- `query` runs a query in a connection from `database`, and `waiting` makes Ctrl-C work meanwhile.
  `exact` gives a result the types to write to a table. `attach` serves a user's own connection.
- `binding` makes the query's names mean our tables. It finds them with `references`, and their time
  travel clauses with `versions`; both read the tokens of `syntax`. `dialects` and `views` prepare a
  stored view.
- A table reaches DuckDB as a pyarrow `dataset`, or as a list of its `files`.
- Filters come from two places. `pushed` translates those that DuckDB hands to a dataset, with the
  help of `protobuf`. `hints` finds more in the query's text, with `conditions` and `constants`.
"""
