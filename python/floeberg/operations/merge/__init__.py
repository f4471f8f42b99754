"""MERGE, and the UPDATE and DELETE statements of SQL.

`change` describes such a statement, and `builder` makes that description for `Table.merge`. `run`
carries it out. DuckDB joins the rows and computes the new values, and floeberg does the rest:

1. The source is read once, and kept in memory or on disk (`source`).
2. Its keys and the conditions decide which files can hold a matching row (`pruning`).
3. For each kind of clause, one query (`queries`) returns the rows' addresses, the clause that
   applies to each, and the values that it assigns (`clauses`). `tables` feeds those queries,
   and `results` runs them.
4. The rest of each updated row is read from its file, so it never passes through DuckDB.
"""
