"""The catalog back ends, which map table names to metadata files and make commits atomic.

A back end knows nothing of `Table` or of the commit loop. It loads a `TableState` (`state`) and
applies a `CommitRequest` (`request`).

- `backend` is the contract that all back ends meet. `store` is the part of it that one table needs.
- `config` finds a catalog's properties, and `connect` opens the back end that they describe.
  `nearby` finds a warehouse if none is configured, and `known` lists the properties' names.
- `rest` sends each commit to a server. `sql`, `glue` and `hive` share `metastore`, which writes the
  metadata file itself and then swaps a pointer to it. The last two also share `hive_types`.
- `sql` runs its statements on an `sql_database`, which is an `sqlite_file` or is reached through
  `sql_alchemy`. Both follow the rules in `sqlite` for SQLite's locks. `copies` keeps a copied
  warehouse from changing the original, and `version_hint` lets other engines find its tables.
- `static` reads a table that is in no catalog, and `portable` sends one to another process.
- `names` parses names and locations, and `new_namespaces` creates a new table's namespaces.
  `per_process` holds connections, and `waiting` waits for locks.

Importing this package loads no back end, because most of them need a large library.
"""
