"""Reading a table.

`description` says what a scan reads, and plans and reads it through the Rust core; `time_travel`
chooses its snapshot. The public `Scan` in `floeberg.api` is a facade over a description, and query
engines are given a description too. A scan's results other than rows are in `plan`, `explain` (with
the measurements of `analyze`) and `split`. `to_pandas` converts its rows to a frame.

`changes` (inserted and deleted rows) and `incremental` (appended rows) read a range of commits,
which `commit_range` finds. `following` lets a reader of changes resume and wait. `inspect` shows
the table's metadata as Arrow tables.
"""
