"""What must hold after a run, worked out from the outcomes that the callers saw."""

import json
from collections import Counter
from pathlib import Path

from tests.simulation.operations import COUNTER
from tests.simulation.world import Violation
from tests.support.tables import avro_records

_ALLOWED = {"acknowledged": {1}, "unknown": {0, 1}, "failed": {0}, "not begun": {0}}


def times_applied(call, marks, rows):
    """How often the rows show each mark of a call. An atomic write shows all equally often."""
    by_id = Counter(row["id"] for row in rows)
    n = {row["id"]: row["n"] for row in rows}
    column = f"c{call.number}"
    seen = {
        "adds": {by_id[key] for key in call.ids},
        "deletes": {1 - by_id[call.number]},
        "sets": {n.get(call.number)},
        "counts": {n.get(COUNTER, 0) // call.digit % 4},
        "evolves": {sum(r.get(column) == r["id"] == key for r in rows) for key in call.ids},
    }
    return {count for mark in marks for count in seen[mark]}


def check_rows(calls, rows, outcome_of, twin_rows=None):
    """With `twin_rows`, a call must have been applied to both tables or to neither."""
    for call in calls:
        counts, outcome = times_applied(call, call.marks, rows), outcome_of(call)
        if twin_rows is not None:
            counts |= times_applied(call, call.twin_marks, twin_rows)
        if len(counts) > 1:
            raise Violation(f"{call.name} {call.number} was applied in part")
        if not counts <= _ALLOWED[outcome]:
            raise Violation(f"{call.name} {call.number} ({outcome}) shows {counts.pop()} times")
    _check_ids(rows, [call.number for call in calls if "deletes" not in call.marks])
    if twin_rows is not None:
        _check_ids(twin_rows, [call.number for call in calls])


def check_read_of_both(calls, found):
    """`found` has each table's rows, in the order of reading. The later must not be behind."""
    for call in calls:
        marks = {"db.t": call.marks, "db.twin": call.twin_marks}
        earlier, later = (times_applied(call, marks[name], rows) for name, rows in found.items())
        if 1 in earlier and 0 in later:
            raise Violation(f"a reader saw {call.name} {call.number} in only one table")


def _check_ids(rows, untouched):
    by_id = Counter(row["id"] for row in rows)
    is_whole = all(by_id[key] for key in [COUNTER, *untouched])
    if max(by_id.values()) > 1 or min(by_id) < 0 or not is_whole:
        raise Violation(f"rows were doubled, lost or made up: {sorted(by_id.elements())}")


def check_files(table, with_log):
    """Every file that the metadata reaches exists. They are found without floeberg."""
    metadata = json.loads(Path(table.metadata_location).read_text())
    try:
        for logged in metadata["metadata-log"] if with_log else ():
            Path(logged["metadata-file"]).stat()
        for file in metadata.get("statistics", []) + metadata.get("partition-statistics", []):
            Path(file["statistics-path"]).stat()
        lists = {snapshot["manifest-list"] for snapshot in metadata["snapshots"]}
        for manifest in {record["manifest_path"] for at in lists for record in avro_records(at)}:
            for entry in avro_records(manifest):
                if entry["status"] != 2:
                    Path(entry["data_file"]["file_path"]).stat()
    except FileNotFoundError as error:
        raise Violation(f"the table needs {error.filename}, which is gone") from None
