"""What an adoption needs to know of the table or lake that it takes its files from."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from floeberg import _native
from floeberg.commit import PendingCommit
from floeberg.spec.create import TableDefinition

DeletionVector: TypeAlias = tuple[tuple[str, int, int] | bytes, int]
"""A location with a start and an end, or the bytes themselves; and the number of deleted rows."""


@dataclass(frozen=True)
class SourceFiles:
    """The source's data files. The table's other data files are removed."""

    kept: set[str]
    """The locations of those that the table already has."""
    described: _native.Files
    """The rest. Any that are also in `kept` are passed over."""
    vectors: dict[str, DeletionVector] = field(default_factory=dict)


class Source(ABC):
    """One version of a Delta table, a Hudi table or a Hive lake."""

    title: ClassVar[str]
    """What messages call such a source."""
    cleaner: ClassVar[str | None] = None
    """The source's own maintenance, which deletes the files of its earlier versions."""
    dictates_layout: ClassVar[bool] = False
    """Whether `stage` gives the table the source's field ids and partitioning, whatever it has."""
    folder: str
    version: str
    """What a snapshot records of the source, for the next catch-up to compare."""

    def is_still(self, version: str) -> bool:
        """Whether the source is known not to have changed since it had this version."""
        return version == self.version

    @abstractmethod
    def define(
        self, partition_by: Sequence[str] | None, properties: Mapping[str, str]
    ) -> TableDefinition:
        """Describe a new table for the source."""

    @abstractmethod
    def stage(self, pending: PendingCommit, branch: str, earlier: str | None) -> SourceFiles:
        """Stage the changes to the table's columns, and describe the files that it must have.

        `earlier` is the source's version at the last catch-up.
        """
