"""MERGE, and the UPDATE and DELETE statements of SQL. `change` describes such a statement."""
