"""Runs scripts of SQL statements that change a catalog and its tables.

Only the outer shape of a statement is parsed here. Its expressions and queries go to DuckDB as the
user wrote them, so all of DuckDB's dialect works in them.

- `tokens` splits a script into tokens, and gives each parameter its value. A `cursor` reads them.
- `script` parses every statement, and then runs them one by one in a `session`, which finds tables
  and commits changes.
- Each kind of statement has a module: `insert`, `row_changes`, `tables`, `alter`, `refs`, `views`,
  `namespaces` and `call`, with its `procedures`. A parser returns a function that runs the
  statement.
- `columns` and `clauses` parse the parts that several statements share.
"""
