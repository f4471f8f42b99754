"""The catalog back ends, which map table names to metadata files and make commits atomic.

A back end knows nothing of `Table` or of the commit loop. It loads a `TableState` (`state`) and
applies a `CommitRequest` (`request`).

- `backend` is the contract that all back ends meet. `store` is the part of it that one table needs.
- `config` finds a catalog's properties, and `connect` opens the back end that they describe.
- `rest` sends each commit to a server. `sql`, `glue` and `hive` share `metastore`, which writes the
  metadata file itself and then swaps a pointer to it.
- `sql` runs its statements on an `sql_database`, which is an `sqlite_file` or is reached through
  `sql_alchemy`. Both follow the rules in `sqlite` for SQLite's locks.
- `static` reads a table that is in no catalog.

Importing this package loads no back end, because most of them need a large library.
"""
