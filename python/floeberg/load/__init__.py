"""Opens whatever a write is given, above all files of rows in any format, as an Arrow stream.

- `inputs` is the entry point, and `options` has the options that it takes.
- `paths` expands globs and folders, with `remote_paths` for URLs and `file_names` for the rules
  that they share. `table_folders` refuses the folder of a table. `input_file` opens one file and
  tells its format, and `remote_file` fetches the bytes of one that is not local.
- `reader` is the interface of the readers in `csv_file`, `json_file` and `binary_files`. The first
  two get their text from `encoding`, and use `csv_layout` and `json_objects` for its structure.
  `debezium` takes the rows out of change events.
- `combine` joins the files into one stream with one schema. If some columns are new to the table,
  `inference` examines all rows to find their types, with `text_types` for strings. It does so in a
  first pass or, after a `TypeGuess`, while the rows are written.
- `plain` is the fast path for the usual forms of numbers and dates, and `ahead` runs it and the CSV
  parser on other threads. `characters` has the checks on bytes that both use.
- `notation` decides how each column of a text file writes its nulls, numbers and dates.

The casts themselves are in `floeberg.convert`.
"""

from floeberg.load.combine import TypeGuess
from floeberg.load.inputs import open_input
from floeberg.load.options import ReadOptions, checked_options

__all__ = ["ReadOptions", "TypeGuess", "checked_options", "open_input"]
