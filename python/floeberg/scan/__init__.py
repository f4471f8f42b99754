"""Reading a table.

`description` says what a scan reads, and plans and reads it through the Rust core; `time_travel`
chooses its snapshot. The public `Scan` in `floeberg.api` is a facade over a description, and query
engines are given a description too. A scan's results other than rows are in `plan`, `explain` and
`split`.

`changes` (inserted and deleted rows) and `incremental` (appended rows) read a range of commits,
which `commit_range` finds. `inspect` shows the table's metadata as Arrow tables.
"""

from floeberg.scan.description import ScanDescription
from floeberg.scan.explain import Explanation
from floeberg.scan.inspect import Inspect
from floeberg.scan.plan import DataFile, FileScanTask, ScanPlan
from floeberg.scan.split import ScanSplit

__all__ = [
    "DataFile",
    "Explanation",
    "FileScanTask",
    "Inspect",
    "ScanDescription",
    "ScanPlan",
    "ScanSplit",
]
