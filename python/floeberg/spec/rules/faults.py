"""A broken rule, and how to tell a new one from one that the table already had."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from floeberg.errors import FloebergError


class Fault(NamedTuple):
    """One place where metadata breaks a rule.

    Attributes:
        key: Identifies the rule and the place. It uses ids, so that it survives a rename.
        error: What to raise if a change introduces the fault.
    """

    key: Hashable
    error: FloebergError


def first_new(faults: Iterable[Fault], existing: Iterable[Fault] = ()) -> Fault | None:
    """The first of `faults` that is not among `existing`, which is read only if there are any."""
    found = [*faults]
    known = {fault.key for fault in existing} if found else set()
    return next((fault for fault in found if fault.key not in known), None)


def refuse_new(faults: Iterable[Fault], existing: Iterable[Fault] = ()) -> None:
    """Raise the error of the first of `faults` that is not among `existing`."""
    if fault := first_new(faults, existing):
        raise fault.error
