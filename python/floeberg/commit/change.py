"""One step of a commit, which can be worked out again on a later version of the table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from floeberg.metadata.state import TableState
from floeberg.metadata.updates import Update


class Change(ABC):
    idempotency_key: str | None = None
    adds_snapshot = False

    @abstractmethod
    def updates(self, state: TableState) -> Sequence[Update]:
        """The updates that make this change on `state`. Called again for each attempt to commit.

        Raises `CommitConflictError` if the table has changed in a way that this cannot survive.
        """

    def committed(self) -> None:  # noqa: B027
        """The last updates were committed: delete what earlier attempts wrote."""

    def abort(self) -> None:  # noqa: B027
        """Nothing was committed: delete what every attempt wrote."""


class MetadataChange(Change):
    """A change that writes no file."""

    def __init__(self, updates: Callable[[TableState], Sequence[Update]]) -> None:
        self._updates = updates

    def updates(self, state: TableState) -> Sequence[Update]:
        return self._updates(state)
