"""Checks the arguments of `Table.stream`, and puts a stream together."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass

from floeberg.catalog.state import TableState
from floeberg.commit import TableStore, WriteSettings
from floeberg.errors import InvalidArgumentError
from floeberg.maintenance.arguments import positive
from floeberg.operations.change_batch import ChangeForm
from floeberg.scan.time_travel import seconds
from floeberg.stream.stream import Stream
from floeberg.stream.upkeep import Upkeep
from floeberg.stream.writer import StreamWriter


@dataclass(frozen=True)
class StreamSettings:
    """The arguments of `Table.stream` that `Table.apply_changes` does not have."""

    commit_every: float | dt.timedelta | None
    commit_bytes: int
    index_bytes: int
    maintain: bool
    retain_last: int | None
    retain_for: dt.timedelta | None

    def open(
        self,
        store: TableStore,
        known: TableState,
        on_version: Callable[[TableState], None],
        form: ChangeForm,
        settings: WriteSettings,
    ) -> Stream:
        """Open the stream. `on_version` is called with each version that it commits."""
        every = (
            math.inf if self.commit_every is None else seconds("commit_every", self.commit_every)
        )
        commit_bytes = positive("commit_bytes", self.commit_bytes)
        index_bytes = 0 if self.index_bytes == 0 else positive("index_bytes", self.index_bytes)
        last = None if self.retain_last is None else positive("retain_last", self.retain_last)
        age = self.retain_for
        if age is not None and not (isinstance(age, dt.timedelta) and age >= dt.timedelta(0)):
            raise InvalidArgumentError(f"retain_for is a timedelta from zero up, not {age!r}")
        if not self.maintain and (last, age) != (None, None):
            raise InvalidArgumentError("a stream with maintain=False expires no snapshots")
        writer = StreamWriter(store, known, on_version, form, settings, index_bytes)
        upkeep = Upkeep(writer, on_version, last, age) if self.maintain else None
        return Stream(writer, upkeep, every, commit_bytes)
