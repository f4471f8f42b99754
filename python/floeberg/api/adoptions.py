"""The methods of `Catalog` that make tables of other programs' files, without copying them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from floeberg.api.table import Table
from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, absolute, table_of
from floeberg.catalog.state import TableState
from floeberg.spec.metadata import MAIN

if TYPE_CHECKING:
    from floeberg.adopt.add_files import FilePaths


class Adoptions:
    """A base class of `Catalog`."""

    _backend: Backend

    def _table(self, state: TableState) -> Table:
        raise NotImplementedError

    def add_files(
        self,
        identifier: Name,
        file_paths: FilePaths,
        *,
        partition_by: str | Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        evolve: bool = False,
        idempotency_key: str | None = None,
    ) -> Table:
        """Add Parquet or ORC files to a table where they are, and create the table if needed.

        A new table has the columns of all the files, and is partitioned by their Hive folders, such
        as `dt=2024-01-01/`. Its namespace is created too. If the table exists, this works as
        `Table.add_files` does, and `partition_by` and `properties` must match it or be left out.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            file_paths: Files, folders or local glob patterns. Give one, or several in a list.
            partition_by: The partitioning of a new table, in addition to its Hive folders. Each
                file must lie within one partition.
            properties: The properties of a new table.
            snapshot_properties: Entries to add to the new snapshot's summary.
            branch: The branch to write to. It must exist, and a new table has only `main`.
            evolve: Whether to add new columns to an existing table, and to partition it by new Hive
                folders.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing, so a job can safely repeat it.

        Returns:
            The table, with the files' rows.

        Raises:
            SchemaError: If a file's columns, types or field ids do not fit the table.
            InvalidArgumentError: If a file is already in the table or spans several partitions, or
                an argument is invalid or does not match the existing table.
            NoSuchFileError: If there is no Parquet or ORC file at a path.
            CorruptFileError: If a file is damaged.
            NoSuchSnapshotError: If the branch does not exist.
            CommitConflictError: If other writers keep committing first, until the retries run out.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import pyarrow as pa, pyarrow.parquet as pq
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> rows = pa.table({"id": [1, 2], "city": ["Oslo", "Rome"]})
            >>> pq.write_to_dataset(rows, "old", partition_cols=["city"])
            >>> catalog.add_files("shop.sales", "old")
            Table('shop.sales', columns=['id', 'city'], partition_by=['city'], snapshot_id=...)
        """
        from floeberg.adopt.add_files import locations_of
        from floeberg.adopt.first_import import FirstImport
        from floeberg.commit import WriteSettings

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        name, locations = table_of(identifier), locations_of(file_paths)
        adopt = FirstImport(
            self._backend, name, locations, settings, partition_by, properties, evolve
        )
        return self._table(adopt.run())

    def adopt(
        self,
        identifier: Name,
        folder: str | os.PathLike[str],
        *,
        source_format: Literal["delta", "hudi", "hive"] | None = None,
        rewrite_logs: bool = False,
        partition_by: str | Sequence[str] | None = None,
        properties: Mapping[str, object] | None = None,
        location: str | os.PathLike[str] | None = None,
        snapshot_properties: Mapping[str, object] | None = None,
        branch: str = MAIN,
        idempotency_key: str | None = None,
    ) -> Table:
        """Make an Iceberg table of a Delta table, a Hudi table or a Hive lake, in one commit.

        No data file is copied or changed. Calling it again catches up with the source: the table
        gets its new files, deletes and columns, and loses the files that it has removed. The
        table's namespace is created if it is missing.

        The source's own maintenance can delete files that the table uses, so the first call gives a
        warning. After the last catch-up, `maintenance.compact(rewrite_all=True)` gives the table
        files of its own.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            folder: The source's folder, as a local path or a URL.
            source_format: What the folder holds. It is needed only if the folder has both a Delta
                log and a Hudi timeline.
            rewrite_logs: Whether to copy the rows of the Hudi file slices that have log files. If
                not, such a table is refused.
            partition_by: The partitioning of a new table for a Hudi table or a Hive lake. Each file
                must lie within one partition.
            properties: The properties of a new table.
            location: The folder for a new table's own files, which must not overlap the source's.
            snapshot_properties: Entries to add to the new snapshot's summary.
            branch: The branch that catches up. It must exist, and a new table has only `main`.
            idempotency_key: A name for this write. If a snapshot of the table already has this key,
                the write does nothing.

        Returns:
            The table, with the source's current rows.

        Raises:
            UnsupportedError: If the source uses a feature that floeberg or Iceberg lacks, or the
                extra `delta` or `hudi` is not installed.
            TableAlreadyExistsError: If the table exists, and was not adopted from this folder.
            InvalidArgumentError: If the table has been changed since it last caught up, or an
                argument is invalid.
            SchemaError: If the files of a Hive lake do not fit one schema.
            NoSuchFileError: If the folder has no data, or a file that the log names is missing.
            CorruptFileError: If the log or a file is damaged.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            CatalogError: If the catalog cannot be reached, or refuses the request.

        Example:
            >>> import pyarrow as pa, pyarrow.parquet as pq
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> pq.write_to_dataset(pa.table({"id": [1], "city": ["Oslo"]}), "old", ["city"])
            >>> catalog.adopt("shop.sales", "old").scan().count()
            1
            >>> pq.write_to_dataset(pa.table({"id": [2], "city": ["Rome"]}), "old", ["city"])
            >>> catalog.adopt("shop.sales", "old").scan().count()
            2
        """
        from floeberg.adopt.adoption import Adoption
        from floeberg.adopt.recognize import folder_of, open_source
        from floeberg.commit import WriteSettings
        from floeberg.storage import open_storage

        settings = WriteSettings.checked(snapshot_properties, branch, idempotency_key)
        storage = open_storage(self._backend.properties)
        adoption = Adoption(
            self._backend,
            table_of(identifier),
            folder_of(folder),
            lambda at: open_source(storage, at, source_format, rewrite_logs),
            settings,
            partition_by,
            properties,
            None if location is None else absolute(location),
        )
        return self._table(adoption.run())
