"""The files that a scan will read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, overload

from floeberg import _native, notebook
from floeberg.filters import Expression, from_steps
from floeberg.scan.explain import size_text
from floeberg.spec.metadata import TableMetadata

if TYPE_CHECKING:
    import pyarrow as pa

_TASKS_PER_CALL = 1024
_TASKS_SHOWN = 10
_CONTENTS = ("data", "position-deletes", "equality-deletes")


@dataclass(frozen=True)
class DataFile:
    """A data file or a delete file, as its manifest describes it.

    Attributes:
        content: Whether it holds rows, deletes by position, or deletes by value. A deletion vector
            counts as position deletes.
        file_path: Its location.
        file_format: Its format, such as `PARQUET`.
        spec_id: The id of the partition spec that it was written with.
        partition: Its partition values, by the names of that spec's fields.
        record_count: The number of rows or deletes in it.
        file_size_in_bytes: Its size.
        equality_ids: For equality deletes, the ids of the columns that they compare.
        referenced_data_file: For position deletes that apply to a single data file, that file's
            location.
        content_offset: For a deletion vector, where it starts in its Puffin file.
        content_size_in_bytes: For a deletion vector, its size.
    """

    content: Literal["data", "position-deletes", "equality-deletes"]
    file_path: str
    file_format: str
    spec_id: int
    partition: Mapping[str, Any]
    record_count: int
    file_size_in_bytes: int
    equality_ids: tuple[int, ...]
    referenced_data_file: str | None
    content_offset: int | None
    content_size_in_bytes: int | None

    def __hash__(self) -> int:
        return hash((self.file_path, self.content_offset))


@dataclass(frozen=True)
class FileScanTask:
    """What a scan must do to read one data file. It can be pickled.

    Attributes:
        file: The data file.
        delete_files: The delete files that apply to it.
        residual: The part of the scan's filter that metadata could not decide for this file, and
            that each row must still pass.
    """

    file: DataFile
    delete_files: tuple[DataFile, ...]
    residual: Expression


class ScanPlan:
    """The files that a scan reads, as a sequence of `FileScanTask`. `Scan.plan_files` makes one.

    A task becomes a Python object only when it is asked for, so `len` and `ScanPlan.to_arrow` are
    quick on a large plan.
    """

    def __init__(self, plan: _native.Plan, metadata: TableMetadata) -> None:
        self._plan = plan
        self._metadata = metadata

    def __len__(self) -> int:
        """The number of data files."""
        return len(self._plan)

    def __iter__(self) -> Iterator[FileScanTask]:
        """Iterate over the tasks, one for each data file."""
        for start in range(0, len(self), _TASKS_PER_CALL):
            yield from self._tasks(start, start + _TASKS_PER_CALL)

    @overload
    def __getitem__(self, index: int) -> FileScanTask: ...
    @overload
    def __getitem__(self, index: slice) -> list[FileScanTask]: ...
    def __getitem__(self, index: int | slice) -> FileScanTask | list[FileScanTask]:
        """Get tasks by their position.

        Args:
            index: A position, or a slice.

        Returns:
            The task, or a list of tasks for a slice.

        Raises:
            IndexError: If the position is out of range.
        """
        numbers = range(len(self))[index]
        if isinstance(numbers, int):
            return self._tasks(numbers, numbers + 1)[0]
        return [self[number] for number in numbers]

    def to_arrow(self) -> pa.Table:
        """The plan as a table with a row for each data file.

        Its columns are `file_path`, `file_format`, `spec_id`, `partition`, `record_count`,
        `file_size_in_bytes` and `delete_files`.
        """
        return self._plan.to_arrow()

    def _tasks(self, start: int, stop: int) -> list[FileScanTask]:
        # The core gives each partition with the fields of all specs, in the order of their ids.
        specs = self._metadata.partition_specs
        ids = sorted({field.field_id for spec in specs for field in spec.fields})
        places = {s.spec_id: {f.name: ids.index(f.field_id) for f in s.fields} for s in specs}
        groups: list[list[DataFile]] = []
        for row in self._plan.tasks(start, stop).to_pylist():
            if _CONTENTS[row["content"]] == "data":
                groups.append([])
            values = [*row["partition"].values()]
            row["partition"] = {name: values[at] for name, at in places[row["spec_id"]].items()}
            row["content"], row["equality_ids"] = _CONTENTS[row["content"]], (*row["equality_ids"],)
            groups[-1].append(DataFile(**row))
        distinct, indexes = self._plan.residuals(start, stop)
        residuals = [*map(from_steps, distinct)]
        return [
            FileScanTask(data, (*deletes,), residuals[index])
            for (data, *deletes), index in zip(groups, indexes, strict=True)
        ]

    def _repr_html_(self) -> str:
        rows = [
            (
                task.file.file_path.removeprefix(f"{self._metadata.location}/"),
                ", ".join(f"{name}={value}" for name, value in task.file.partition.items()),
                task.file.record_count,
                size_text(task.file.file_size_in_bytes),
                len(task.delete_files),
            )
            for task in self[:_TASKS_SHOWN]
        ]
        header = ("file", "partition", "records", "size", "delete files")
        return notebook.card(repr(self), {}, notebook.grid(header, rows, len(self) - len(rows)))

    def __repr__(self) -> str:
        return f"ScanPlan({len(self):,} files)"
