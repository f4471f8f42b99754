"""What a name in a query can stand for. `floeberg.sql.names` has the finder."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, TypeAlias

from floeberg.engines.provider import Provider
from floeberg.scan.description import ScanDescription

if TYPE_CHECKING:
    import pyarrow as pa

_OF_HISTORY = {"snapshots", "history", "refs"}
_OF_A_SNAPSHOT = {"manifests", "entries", "files", "data_files", "delete_files", "partitions"}
METADATA_TABLES = _OF_HISTORY | _OF_A_SNAPSHOT


@dataclass(frozen=True, eq=False)
class View:
    """A stored query."""

    name: str
    queries: Mapping[str, str]
    """Its text in each dialect."""
    schema: pa.Schema
    query_names: tuple[str, ...]
    """What the query called the columns when the view was defined, as far as that is known."""
    find: Finder = field(repr=False)
    """Finds the tables that the text names."""


@dataclass(frozen=True, eq=False)
class MetadataTable:
    """One of the `METADATA_TABLES`, of the snapshot that a scan reads."""

    name: str
    kind: str
    scan: ScanDescription

    def rows(self) -> pa.Table:
        from floeberg.scan.inspect import Inspect

        method = getattr(Inspect(self.scan.state), self.kind)
        snapshot = None if self.kind in _OF_HISTORY else self.scan.version()[0]
        return method(snapshot.snapshot_id) if snapshot else method()


Source: TypeAlias = Provider | View | MetadataTable


class Finder(Protocol):
    def __call__(self, parts: tuple[str, ...], is_certain: bool) -> Source | None:
        """Find a table or a view by its name. The same one always gives the same object.

        If there is none, return None, or raise `NoSuchTableError` if the name `is_certain` to be
        that of a table.
        """

    def names(self, everywhere: bool) -> list[str]:
        """The names of the tables and views in the query's namespace. Without a namespace, or if
        `everywhere` is true, the names of all."""
