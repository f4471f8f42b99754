"""Opens writers of data files, and joins the lists of files that they return."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from floeberg._native import Files, Filter, Writer
from floeberg.catalog.state import TableState


class FileOwner(Protocol):
    """A `PendingCommit`, or what stands in for it in a task on Ray."""

    @property
    def state(self) -> TableState:
        """The table to write to."""

    def own(self, files: Files) -> Files:
        """Take charge of newly written files: they are deleted unless they are committed."""


@contextmanager
def new_files(
    state: TableState,
    *,
    lineage: bool = False,
    within: Filter | None = None,
    lineage_below: tuple[int, int] | None = None,
) -> Iterator[Writer]:
    """Open a writer whose files are deleted at once if the block fails.

    Garbage collection would delete them too, but a traceback can keep the writer alive for long.
    """
    writer = state.files.writer(lineage=lineage, within=within, lineage_below=lineage_below)
    try:
        yield writer
    except BaseException:
        writer.abort()
        raise


def joined(parts: Sequence[Files]) -> Files:
    """Concatenate lists of files. It works by halves, because each `+` copies both sides."""
    if len(parts) <= 1:
        return parts[0] if parts else Files()
    return joined(parts[: len(parts) // 2]) + joined(parts[len(parts) // 2 :])
