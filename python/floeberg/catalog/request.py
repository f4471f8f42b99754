"""One attempt to commit, and what is known of its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from floeberg.catalog.state import TableState
from floeberg.spec.metadata import Snapshot, TableMetadata
from floeberg.spec.requirements import Requirement
from floeberg.spec.updates import AddSnapshot, Update


class Outcome(Enum):
    """What became of a request. Its files may be deleted only once it has `FAILED`."""

    UNKNOWN = auto()
    """The request may have been applied, or may still be."""
    REFUSED = auto()
    """The catalog refused the request, and would refuse it again now. But a delayed copy could
    still be applied if, for example, the table is rolled back."""
    FAILED = auto()
    """The request was not applied, and never can be."""
    COMMITTED = auto()


@dataclass(eq=False, repr=False)
class CommitRequest:
    """The changes that one attempt makes to one table. `expected` is `base` after `updates`.

    An attempt on several tables has a request for each, and they all have the same outcome.
    """

    base: TableState
    requirements: Sequence[Requirement]
    updates: Sequence[Update]
    expected: TableMetadata
    files: frozenset[str]
    """The new files that the table would depend on."""
    outcome: Outcome = Outcome.UNKNOWN

    # The back end fills in the fields below.

    metadata_location: str | None = None
    """The metadata file that was written for this request. None if a server writes it."""
    obsolete_files: list[str] = field(default_factory=list)
    """Old metadata files that are to be deleted once this request is committed."""
    may_be_duplicated: bool = False
    """Whether a proxy may have sent the request twice. If so, one copy can succeed although the
    other was refused."""

    @property
    def is_creation(self) -> bool:
        return self.base.metadata_location is None

    @property
    def is_check_only(self) -> bool:
        """Whether the request changes nothing, and only makes others depend on its requirements."""
        return not (self.updates or self.is_creation)

    @property
    def snapshots(self) -> list[Snapshot]:
        return [update.snapshot for update in self.updates if isinstance(update, AddSnapshot)]
