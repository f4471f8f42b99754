"""One change in a commit, which can be computed again on a later version of the table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from floeberg.catalog.state import TableState
from floeberg.spec.requirements import Requirement
from floeberg.spec.updates import Update


class Change(ABC):
    """Something that an operation wants done, such as adding a snapshot or setting a property."""

    idempotency_key: str | None = None
    adds_snapshot = False
    branch: str | None = None
    """The branch that the change reads or writes. The catalog must check that it has not moved."""
    requirements: Sequence[Requirement] = ()
    """What the catalog must check, beyond what the updates themselves depend on."""

    @abstractmethod
    def updates(self, state: TableState) -> Sequence[Update]:
        """The updates that make this change on `state`. Called again for each attempt to commit.

        Raises `CommitConflictError` if another writer's commit has made the change invalid.
        """

    def check_before_sending(self, state: TableState) -> None:  # noqa: B027
        """Raise if the latest updates are invalid for a reason that the metadata does not show."""

    def written_files(self) -> Iterable[str]:
        """The files that any call of `updates` has written."""
        return ()

    def used_files(self) -> Iterable[str]:
        """The new files that the latest updates depend on, whoever wrote them."""
        return ()


class MetadataChange(Change):
    """A change that writes no file."""

    def __init__(self, updates: Callable[[TableState], Sequence[Update]]) -> None:
        self._updates = updates

    def updates(self, state: TableState) -> Sequence[Update]:
        return self._updates(state)
