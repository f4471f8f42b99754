"""The reports of a copy and of a relocation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CopyReport:
    """What `Catalog.copy_table` did.

    Attributes:
        table: The name of the table that was copied.
        target: The name of the copy, in its own catalog.
        location: The folder of the copy.
        changed: False if the copy was up to date, so that nothing was committed.
        new_snapshots: How many snapshots the copy gained.
        copied_files: How many data, equality delete and statistics files were copied as they are.
        rewritten_files: How many manifest lists, manifests, position delete files and deletion
            vector files were written with new paths in them.
        written_bytes: The size of the copied and the rewritten files together.
    """

    table: str
    target: str
    location: str
    changed: bool
    new_snapshots: int
    copied_files: int
    rewritten_files: int
    written_bytes: int


@dataclass(frozen=True)
class RelocationReport:
    """What `Catalog.relocate` did. The lists are empty if nothing needed a change.

    Attributes:
        tables: The names of the tables that were relocated.
        views: The names of the views that were relocated.
        namespaces: The names of the namespaces whose properties named the old folder.
        rewritten_files: How many manifest lists, manifests, position delete files and deletion
            vector files were written with new paths in them.
    """

    tables: list[str]
    views: list[str]
    namespaces: list[str]
    rewritten_files: int
