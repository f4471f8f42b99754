"""One attempt to commit, and what is known of its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from floeberg.catalog.state import TableState
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.spec.requirements import Requirement
from floeberg.spec.updates import AddSnapshot, Update


class Outcome(Enum):
    OPEN = auto()
    """It may have been applied, or may still be."""
    REFUSED = auto()
    """It would be refused again as things stand. Its files are kept, since a delayed copy could be
    applied if, say, the table is rolled back."""
    FAILED = auto()
    """It was not applied, and never can be."""
    COMMITTED = auto()


@dataclass(eq=False, repr=False)
class CommitRequest:
    """What is sent to a catalog. `expected` is `base` after `updates`."""

    base: TableState
    requirements: Sequence[Requirement]
    updates: Sequence[Update]
    expected: TableMetadata
    files: frozenset[str]
    """The new files that the table would depend on."""
    outcome: Outcome = Outcome.OPEN
    was_rejected: bool = False
    """Whether the catalog refused it for another reason than a conflict."""

    # The catalog fills in the fields below.

    metadata_location: str | None = None
    """The metadata file that was written for this request, where the client writes it."""
    obsolete_files: list[str] = field(default_factory=list)
    """Old metadata files that are to be deleted once this request is committed."""
    copy_may_land: bool = False
    """Whether it went over a network on which a proxy may have made a second copy of it, which
    could succeed although the first was refused."""

    @property
    def is_creation(self) -> bool:
        return self.base.metadata_location is None

    @property
    def snapshots(self) -> list[Snapshot]:
        return [update.snapshot for update in self.updates if isinstance(update, AddSnapshot)]
