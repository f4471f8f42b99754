"""Writes whose input is a Ray dataset. The workers handle the rows, and the driver commits.

- `job` gives tasks the table, and makes sure that the files which they write are not left behind.
- `shuffle` sends rows from one round of tasks to the next.
- `write` writes new rows, after bringing those of each partition together.
- `groups` divides the table's files among tasks, each of which changes its own as one process
  would. An overwrite needs no more than that.
- `keyed` gives each such task the source rows that can match its files, for `upsert` and `merge`.

These modules import Ray, so they are imported only when a dataset is written.
"""
