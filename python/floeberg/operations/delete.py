"""Deletes the rows that match a filter, or that have one of some keys."""

import pyarrow as pa

from floeberg import load
from floeberg.commit import BranchRead, PendingCommit, WriteSettings
from floeberg.convert.names import match_names
from floeberg.convert.omitted import OmittedValues
from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.filters import RowFilter
from floeberg.operations.rewrite import bind_filter, rewrite
from floeberg.operations.row_snapshot import RowSnapshot, RowsRead
from floeberg.operations.writing import Input


def delete(
    pending: PendingCommit, delete_filter: RowFilter, case_sensitive: bool, settings: WriteSettings
) -> int:
    """Stage the delete, and return the number of rows that it removes."""
    if pending.skips(settings):
        return 0
    read = BranchRead(pending, settings.branch)
    bound = bind_filter(read.state, delete_filter, case_sensitive)
    matches = read.plan(bound).match_rows()
    rows = RowsRead.by_filter(read, matches, bound, "delete")
    pending.add(RowSnapshot(rows, rewrite(pending, matches, "delete"), settings))
    return matches.row_count


class KeyDelete:
    """A delete by keys. It keeps them in memory, to be staged again after a conflict."""

    def __init__(self, keys: object, settings: WriteSettings) -> None:
        self._keys, self._settings = Input(keys, {}), settings

    def stage(self, pending: PendingCommit) -> int:
        """Stage the delete, and return the number of rows that it removes."""
        if pending.skips(self._settings):
            return 0
        given = self._read_keys(pending)
        read = BranchRead(pending, self._settings.branch)
        ids = {field.name: field.field_id for field in read.state.metadata.schema().fields}
        key_ids = [ids[name] for name in given.column_names]
        keys = read.state.files.upsert_rows(given, key_ids, keys_only=True)
        bound = keys.filter
        matches = read.plan(bound).match_keys(keys)
        rows = RowsRead.by_filter(
            read, matches, bound, "delete", lambda added: added.match_keys(keys).row_count > 0
        )
        pending.add(RowSnapshot(rows, rewrite(pending, matches, "delete"), self._settings))
        return matches.row_count

    def _read_keys(self, pending: PendingCommit) -> pa.Table:
        omitted, schema = OmittedValues(), pending.state.metadata.schema()
        opened = load.open_input(self._keys.df, omitted, schema=schema).read_all()
        if not opened.num_columns:
            raise InvalidArgumentError("the keys to delete have no columns")
        if incomplete := omitted.masks():
            raise InvalidArgumentError(f"some of the keys to delete lack {min(incomplete)!r}")
        self._keys = Input(opened, {})
        if None in (places := match_names(schema.column_names, opened.column_names)):
            name = opened.column_names[places.index(None)]
            raise SchemaError(f"the table has no column {name!r} to match keys on", column=name)
        return self._keys.conform(schema, opened.to_reader(), partial=True).read_all()
