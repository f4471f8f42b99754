"""Buffers a stream's writes, and decides when to commit them."""

from __future__ import annotations

import atexit
import math
import os
import threading
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from floeberg.commit.checkpoints import checked_checkpoint
from floeberg.errors import CommitStateUnknownError, InvalidArgumentError
from floeberg.stream.upkeep import Upkeep
from floeberg.stream.writer import StreamWriter, Write

if TYPE_CHECKING:
    from typing_extensions import Self

_COLUMN_BYTES = 1024
"""An estimate of the memory that each column of a buffered write takes besides its values."""


class Stream:
    """A writer that buffers rows or changes, and commits them in the background.

    `Table.stream` opens one. Use it in a `with` block, or call `Stream.close`. Several threads may
    write to it.

    If a commit fails, the stream ends and its buffered rows are dropped. The next call raises that
    error, and so does every later one. To go on, open a new stream and resume from
    `Table.checkpoints`.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.stock", {"id": [1, 2], "n": [5, 5]})
        >>> with table.stream(key="id") as stream:
        ...     stream.write({"id": [2, 3], "n": [4, 9]}, checkpoint={"scanner": 1})
        ...     stream.write({"id": [3], "n": [8]}, checkpoint={"scanner": 2})
        >>> sorted(table.scan().to_arrow()["n"].to_pylist()), table.checkpoints()
        ([4, 5, 8], {'scanner': 2})
    """

    def __init__(
        self, writer: StreamWriter, upkeep: Upkeep | None, commit_every: float, commit_bytes: int
    ) -> None:
        self._writer, self._upkeep = writer, upkeep
        self._commit_every, self._commit_bytes = commit_every, commit_bytes
        self._process = os.getpid()
        self._writing, self._committing = threading.RLock(), threading.RLock()
        self._changed = threading.Condition()
        """Guards the fields below, and is notified when one of them changes."""
        self._buffer: list[Write] = []
        self._bytes = 0
        self._due_at = math.inf
        self._failure: BaseException | None = None
        self._is_closed = self._was_reported = False
        self._thread: threading.Thread | None = None
        atexit.register(self.close)

    def write(self, df: object, checkpoint: Mapping[str, int] | None = None) -> None:
        """Add rows or changes to the buffer. The rows of one call are never split over commits.

        It waits while the buffer is full. Input that does not fit the table is refused here, and
        the stream goes on without it.

        Args:
            df: The rows, in any form that `Table.append` takes. All of them are read into memory.
            checkpoint: How far each source has been read, as for `Table.apply_changes`. If the
                table has reached it already, the rows are skipped.

        Raises:
            SchemaError: If a column or a value does not fit the table's schema.
            InvalidArgumentError: If the input cannot be read, a row has an unknown `op`, or the
                stream is closed.
            FloebergError: The error with which an earlier commit failed.
        """
        self._check_usable()
        with self._writing:
            write = self._writer.prepare(df, checked_checkpoint(checkpoint))
            rows = write.batch.rows
            size = rows.get_total_buffer_size() + (rows.num_columns + 2) * _COLUMN_BYTES
            with self._changed:
                self._changed.wait_for(lambda: self._bytes < self._commit_bytes or self._has_ended)
                self._check_usable()
                if len(write.batch) or write.checkpoint:
                    self._add(write, size)

    def flush(self) -> None:
        """Commit everything that has been written, and return once it is committed.

        Raises:
            CommitConflictError: If other writers' commits conflict with it until the retries run
                out, or the table was rolled back to before one of the stream's checkpoints.
            CommitStateUnknownError: If the catalog did not confirm whether the commit succeeded.
            InvalidArgumentError: If the stream is closed.
            FloebergError: Any other error with which this commit or an earlier one failed.
        """
        self._check_usable()
        self._commit_buffer()
        self._raise_failure()

    def close(self) -> None:
        """Commit the remaining rows, finish the table's upkeep, and end the stream.

        A stream that is still open when Python exits is closed then. Closing again does nothing.

        Raises:
            FloebergError: The error with which a commit failed, unless an earlier call raised it.
        """
        atexit.unregister(self.close)
        if self._process != os.getpid():
            return
        with self._changed:
            was_closed, self._is_closed = self._is_closed, True
            self._changed.notify_all()
        if was_closed:
            return
        try:
            self._commit_buffer()
        finally:
            self._writer.index = None
            if self._upkeep:
                self._upkeep.stop(finish=self._failure is None)
        if not self._was_reported:
            self._raise_failure()
        if self._upkeep:
            self._upkeep.give_warnings()

    def __enter__(self) -> Self:
        """Start a `with` block that closes the stream when it ends, even if it raises."""
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        # A block must not end normally while rows that it wrote are lost.
        self._was_reported &= error_type is not None
        self.close()

    def __repr__(self) -> str:
        status = "failed" if self._failure else "closed" if self._is_closed else "open"
        rows = sum(len(write.batch) for write in self._buffer)
        return f"Stream({self._writer.state.name!r}, {status}, buffered_rows={rows})"

    @property
    def _has_ended(self) -> bool:
        return self._is_closed or self._failure is not None

    def _check_usable(self) -> None:
        if self._process != os.getpid():
            raise InvalidArgumentError(
                "this stream belongs to the process that forked this one; open another"
            )
        self._raise_failure()
        if self._is_closed:
            raise InvalidArgumentError("this stream is closed; open another")
        if self._upkeep:
            self._upkeep.give_warnings()

    def _raise_failure(self) -> None:
        if isinstance(self._failure, Exception):
            self._was_reported = True
            raise self._failure
        if self._failure is not None:
            self._was_reported = True
            raise CommitStateUnknownError(
                "a commit of this stream was interrupted, and may or may not have happened; open "
                "another stream, and resume from the table's checkpoints()"
            )

    def _add(self, write: Write, size: int) -> None:
        self._buffer.append(write)
        self._bytes += size
        wait = 0 if self._bytes >= self._commit_bytes else self._commit_every
        if (due_at := time.monotonic() + wait) < self._due_at:
            self._due_at = due_at
            self._changed.notify_all()
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="floeberg-stream")
                self._thread.daemon = True
                self._thread.start()

    def _serve(self) -> None:
        while True:
            with self._changed:
                while not self._has_ended and (left := self._due_at - time.monotonic()) > 0:
                    self._changed.wait(min(left, threading.TIMEOUT_MAX))
                if self._has_ended:
                    return
            self._commit_buffer()

    def _commit_buffer(self) -> None:
        """Commit the buffered writes, after any commit that is under way. A failure is recorded."""
        with self._committing:
            try:
                with self._changed:
                    writes, self._buffer, self._bytes, self._due_at = self._buffer, [], 0, math.inf
                    self._changed.notify_all()
                if (
                    writes
                    and self._failure is None
                    and self._writer.commit(writes)
                    and self._upkeep
                ):
                    self._upkeep.count_commit()
            except BaseException as error:
                with self._changed:
                    self._failure, self._buffer = error, []
                    self._changed.notify_all()
                if not isinstance(error, Exception):
                    self._was_reported = True
                    raise
