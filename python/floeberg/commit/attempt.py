"""The requests that are sent to a catalog in one message, and so have one outcome."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from floeberg.catalog.names import tables_of
from floeberg.catalog.request import CommitRequest, Outcome
from floeberg.catalog.state import Identifier, TableState
from floeberg.commit.evidence import outcome_if_delayed, was_applied

Tables: TypeAlias = Mapping[Identifier, TableState | None]
"""Tables in the order in which they were loaded. One that does not exist is None."""


@dataclass(eq=False, repr=False)
class Attempt:
    """One request for each table. The catalog applies all or none, so one table can settle it."""

    requests: Sequence[CommitRequest]
    was_rejected: bool = False
    """Whether the catalog refused the attempt for a reason other than a conflict."""
    lacks_rival: bool = False
    """Whether the catalog claimed a conflict, although no other writer had changed a table."""
    is_unexplained: bool = False
    """Whether the catalog claimed a conflict, although the attempt would still have applied."""

    def __str__(self) -> str:
        return tables_of(request.base for request in self.requests)

    @property
    def outcome(self) -> Outcome:
        return self.requests[0].outcome

    @outcome.setter
    def outcome(self, outcome: Outcome) -> None:
        for request in self.requests:
            request.outcome = outcome

    @property
    def may_be_duplicated(self) -> bool:
        return any(request.may_be_duplicated for request in self.requests)

    def judge(self, now: Tables) -> Outcome | None:
        """The outcome that the tables show, given that a copy may still arrive.

        Returns None if they no longer show whether the attempt was applied.
        """
        found = self._findings(now)
        if any(applied and _is_unmistakable(request) for request, applied in found.items()):
            return Outcome.COMMITTED
        unapplied = [request for request, applied in found.items() if applied is False]
        if not unapplied:
            # Another writer could have made some of the same changes, so all of them must show.
            changes = [each for each in self.requests if not each.is_check_only]
            return Outcome.COMMITTED if all(map(found.get, changes)) else None
        # A table that was loaded after that proof may have changed through this very attempt.
        before_proof = [*found][: [*found].index(unapplied[-1]) + 1]
        outcomes = {outcome_if_delayed(each, now[each.base.identifier]) for each in before_proof}
        return next(o for o in (Outcome.FAILED, Outcome.REFUSED, Outcome.UNKNOWN) if o in outcomes)

    def missing_from(self, now: Tables) -> list[CommitRequest]:
        """The requests that their tables prove not to have been applied."""
        found = self._findings(now).items()
        return [each for each, applied in found if applied is False and not each.is_creation]

    def _findings(self, now: Tables) -> dict[CommitRequest, bool | None]:
        """Whether each table shows its request, in the order in which the tables were loaded."""
        requests = {request.base.identifier: request for request in self.requests}
        return {
            request: None if request.is_check_only else was_applied(request, table)
            for identifier, table in now.items()
            if (request := requests.get(identifier))
        }


def _is_unmistakable(request: CommitRequest) -> bool:
    """Whether the request leaves a mark that no other writer's commit could leave."""
    return bool(request.snapshots or request.is_creation)
