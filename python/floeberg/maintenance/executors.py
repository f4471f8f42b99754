"""Rewrites the groups of a compaction: in this process, on an executor, or on Ray."""

from collections.abc import Callable, Sequence
from concurrent import futures
from dataclasses import dataclass
from itertools import count
from typing import Literal, TypeAlias

from floeberg import _native
from floeberg.catalog.portable import PortableFiles
from floeberg.errors import InvalidArgumentError
from floeberg.extras import require
from floeberg.progress import report

Executor: TypeAlias = futures.Executor | Literal["ray"] | None


@dataclass(frozen=True, repr=False)
class Group:
    """Data files to rewrite together, with their deletes. Pickled, it holds the storage keys."""

    table: PortableFiles
    plan: bytes
    size: int
    clustering: bytes | None = None
    """The JSON of the clustering to order the rows by, in place of the table's sort order."""


def rewrite_group(group: Group) -> _native.Files:
    """Write the group's live rows to new files. If it fails, it deletes what it wrote."""
    return _native.rewrite_files(group.table.files.restore(group.plan), group.clustering)


def check_executor(executor: Executor) -> None:
    """Refuse an executor that cannot be used, before any work is done."""
    if executor == "ray":
        require("ray.data", "ray", 'executor="ray"')
    elif not isinstance(executor, futures.Executor | None):
        raise InvalidArgumentError(
            f'executor is "ray" or a concurrent.futures.Executor, not {executor!r}'
        )


def rewrite_groups(
    groups: Sequence[Group],
    executor: Executor,
    keep: Callable[[int, _native.Files], None],
    proceed: Callable[[], None],
) -> None:
    """Rewrite every group, and call `keep` with the index and the new files of each.

    `proceed` is called after each. If that or a group fails, `keep` is still called for the groups
    that finished, so that their files can be cleaned up.
    """
    finished = count()

    def advance() -> None:
        report("Compacting", next(finished), len(groups))

    def after_group() -> None:
        advance()
        proceed()

    advance()
    if executor is None:
        for number, group in enumerate(groups):
            keep(number, rewrite_group(group))
            after_group()
        return
    if executor == "ray":
        from floeberg.engines import ray

        ray.each(rewrite_group, groups, keep, after_group)
        return
    started: dict[futures.Future[_native.Files], int] = {}
    try:
        for number, group in enumerate(groups):
            started[executor.submit(rewrite_group, group)] = number
        for future in futures.as_completed([*started]):
            keep(started.pop(future), future.result())
            after_group()
    finally:
        for future in started:
            future.cancel()
        for future, number in started.items():
            if not future.cancelled() and future.exception() is None:
                keep(number, future.result())
