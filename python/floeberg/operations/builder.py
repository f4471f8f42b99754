"""The shape shared by `update_schema`, `update_spec` and their kin."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

from floeberg.commit import PendingCommit
from floeberg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from typing_extensions import Self

Submit: TypeAlias = Callable[[Callable[[PendingCommit], None]], None]
"""Stages changes in a transaction, or makes them in a commit of their own."""


class Builder(ABC):
    """Collects changes until `commit`, or until its `with` block ends without an exception."""

    def __init__(self, submit: Submit) -> None:
        self._submit = submit
        self._done = False

    def commit(self) -> None:
        """Make the changes. In a transaction they take effect when that commits."""
        if self._done:
            raise InvalidArgumentError(f"this {type(self).__name__} is used up; start another")
        self._done = True
        self._submit(self._stage)

    @abstractmethod
    def _stage(self, pending: PendingCommit) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None and not self._done:
            self.commit()
