"""The methods of `Catalog` that move a warehouse and copy tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

from floeberg.catalog.backend import Backend
from floeberg.catalog.names import Name, table_of
from floeberg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from floeberg.transfer.reports import CopyReport, RelocationReport


class Transfers:
    """A base class of `Catalog`."""

    _backend: Backend

    def relocate(self) -> RelocationReport:
        """Make an embedded warehouse that was moved or copied writable in its new place.

        Iceberg records absolute paths. This writes the metadata of each table and view again with
        the new paths, and its position deletes too, so that other engines can read it. Data files
        are not rewritten, and a copy's original is not changed. Planning indexes are dropped.

        Each table switches with one commit. If the call is interrupted, call it again. It deletes
        nothing: the superseded files are orphans, which `Maintenance.remove_orphans` removes.

        Returns:
            The names of what was relocated. There are none if the warehouse has not moved.

        Raises:
            UnsupportedError: If this is not an SQL catalog, or if it is a copy that shares a
                table's folder with its original.
            NoSuchFileError: If a table lacks a file. The other tables are relocated first.

        Example:
            >>> import shutil
            >>> import floeberg as fb
            >>> table = fb.load_catalog(warehouse="lake").write("shop.sales", {"id": [1, 2]})
            >>> moved = fb.load_catalog(warehouse=shutil.move("lake", "new-lake"))
            >>> moved.relocate().tables
            ['shop.sales']
            >>> moved.load_table("shop.sales").delete("id = 1")
            1
        """
        from floeberg.transfer.relocation import relocate

        return relocate(self._backend)

    def copy_table(
        self, identifier: Name, to: Transfers, *, name: Name | None = None, history: bool = True
    ) -> CopyReport:
        """Copy a table to another catalog or store, or bring an earlier copy up to date.

        The copy is a table of its own, with all its files in its own folder. It keeps the snapshot
        ids, sequence numbers, row lineage, branches, tags, schemas and properties. A repeat copies
        only what is new, and drops the snapshots that the table has expired since. It deletes no
        file; `Maintenance.remove_orphans` on the copy does.

        The table may be written to meanwhile. The copy changes with one commit at the end, so an
        interrupted call leaves it as it was, and the next call reuses the files that were copied.

        Args:
            identifier: The table's name with its namespace, such as `"shop.sales"`.
            to: The `Catalog` that gets the copy. It may be this one, if `name` is given.
            name: The copy's name with its namespace, which is created if it is missing. The
                default is the table's own name.
            history: Whether to copy all snapshots, branches and tags. If not, the copy has only
                the current snapshot of `main`, even if an earlier call gave it more.

        Returns:
            What was copied.

        Raises:
            NoSuchTableError: If there is no such table.
            TableAlreadyExistsError: If the name belongs to another table, or to a copy that has
                commits of its own. Neither is ever overwritten.
            CommitStateUnknownError: If the target catalog did not answer. Call this again.
            InvalidArgumentError: If `to` is not a catalog, or has no folder for the copy.

        Example:
            >>> import floeberg as fb
            >>> catalog = fb.load_catalog(warehouse="lake")
            >>> backup = fb.load_catalog(warehouse="backup")
            >>> table = catalog.write("shop.sales", {"id": [1, 2]})
            >>> catalog.copy_table("shop.sales", to=backup).copied_files
            1
            >>> catalog.copy_table("shop.sales", to=backup).changed
            False
        """
        from floeberg.transfer.tables import copy_table

        if not isinstance(to, Transfers):
            raise InvalidArgumentError(
                f"to must be a catalog from load_catalog, not a {type(to).__name__}"
            )
        source = table_of(identifier)
        target = source if name is None else table_of(name)
        return copy_table(self._backend, source, to._backend, target, history=history)
