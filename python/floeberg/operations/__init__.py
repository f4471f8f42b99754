"""The changes that can be made to a table. Each one stages its updates in a `PendingCommit`.

- Rows: `append`, `overwrite`, `delete`, `update`, `upsert`, `merge`, and `apply_changes` with its
  `change_batch`. They share `writing`, which turns input into `data_files`, `rewrite`, which takes
  rows out of existing files, and `row_snapshot`, which commits the result.
- New values in a row: `computing` and `sql_values` give them, and `assignments` sets them.
- `keys` makes the filters with which a merge finds the files that may hold its keys.
- Distributed writes: `file_writer` writes files in any process, and `append_written` commits them.
  `on_ray` has Ray's workers do the work of a write whose input is a dataset.
- Columns: `update_schema`, which makes its edits with `schema_edit`, `new_columns`,
  `column_properties` and `date_promotion`.
- Other metadata: `update_spec`, `update_sort_order`, `properties`, and `manage_snapshots` with
  `cherry_pick`. `builder` is the base class of the builders among these.
- History: `restore` brings back an earlier snapshot, and `publish` lands one branch on another.
- Metadata that the caller has made: `raw_commit`, `stored_view` and `update_statistics`.
- New tables: `first_write` creates a table together with its first rows, and `replace_table`
  does the same in place of an existing one. `create_or_change` is the base class of the calls
  that create a missing table, and `existing_layout` checks a table that is there already.
- `new_only` limits a write to the input files that have not been loaded.
"""
