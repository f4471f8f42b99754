"""Where the groups of a compaction are rewritten: in this process, or by an executor."""

from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import TypeAlias

from floeberg import _native
from floeberg.errors import InvalidArgumentError
from floeberg.metadata.portable import PortableFiles

Executor: TypeAlias = futures.Executor | None


@dataclass(frozen=True, repr=False)
class Group:
    """Data files to rewrite together, with their deletes. Picklable, storage keys included."""

    table: PortableFiles
    plan: bytes
    size: int


def rewrite_group(group: Group) -> _native.Files:
    """Write the group's live rows to new files. A failure leaves none of them."""
    return _native.rewrite_files(group.table.files.restore(group.plan))


def check_executor(executor: Executor) -> None:
    if not isinstance(executor, futures.Executor | None):
        raise InvalidArgumentError(f"executor is a concurrent.futures.Executor, not {executor!r}")


def rewrite_groups(
    groups: Sequence[Group], executor: Executor, keep: Callable[[int, _native.Files], None]
) -> None:
    """`keep` is given the number and the files of each group that finishes, even if one fails."""
    if executor is None:
        for number, group in enumerate(groups):
            keep(number, rewrite_group(group))
        return
    started: list[futures.Future[_native.Files]] = []
    try:
        for group in groups:
            started.append(executor.submit(rewrite_group, group))
        for future in futures.as_completed(started):
            future.result()
    finally:
        for future in started:
            future.cancel()
        for number, future in enumerate(started):
            if not future.cancelled() and future.exception() is None:
                keep(number, future.result())
