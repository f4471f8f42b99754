"""The report of a table's layout, which draws its figures as bars."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from floeberg.maintenance.reports import _files, _Report
from floeberg.scan.explain import size_text

_BAR_WIDTH = 20


@dataclass(frozen=True)
class LayoutAdvice:
    """One change that would improve a table's layout.

    Attributes:
        kind: What the change concerns.
        reason: What was found, and what to do, in words.
        commands: The shell commands that make the change, in order.
    """

    kind: Literal["partitions", "compaction", "clustering", "bloom filter"]
    reason: str
    commands: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class LayoutReport(_Report):
    """How the rows of a table are spread over its files, as `Maintenance.layout` found it.

    Attributes:
        data_files: The number of data files.
        data_bytes: Their total size.
        file_sizes: A histogram of their sizes. Each pair has the least size of a class in bytes,
            and its number of files.
        partitions: The number of partitions that have files, in any partition spec.
        smallest_partition_bytes: The size of the smallest partition.
        median_partition_bytes: The size of the median partition.
        largest_partition_bytes: The size of the largest partition.
        largest_partition: Its values, as in the name of its folder.
        overlap: For each column, the estimated share of the data files that a filter for one of its
            values opens, from 0 to 1. It is None if no file has bounds for the column.
        advice: The changes that would improve the layout.
    """

    data_files: int
    data_bytes: int
    file_sizes: tuple[tuple[int, int], ...]
    partitions: int
    smallest_partition_bytes: int
    median_partition_bytes: int
    largest_partition_bytes: int
    largest_partition: str
    overlap: Mapping[str, float | None]
    advice: tuple[LayoutAdvice, ...]

    def _title(self) -> str:
        return f"Layout of {self.table}: {_files(self.data_files, self.data_bytes)}"

    def _rows(self) -> Iterator[tuple[str, str]]:
        filled = [at for at, (_, files) in enumerate(self.file_sizes) if files]
        for at in range(filled[0], filled[-1] + 1) if filled else ():
            (least, files), above = self.file_sizes[at], self.file_sizes[at + 1 : at + 2]
            label = f"{size_text(least)} {f'to {size_text(above[0][0])}' if above else 'or more'}"
            yield label, f"{_bar(files / max(count for _, count in self.file_sizes))} {files:,}"

    def _sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        yield from super()._sections()
        if self.partitions > 1:
            yield f"{self.partitions:,} partitions", [*self._partition_rows()]
        if self.data_files > 1:
            rows = [(name, _share(share)) for name, share in self.overlap.items()]
            yield "The share of files that a filter for one value opens", rows
        for advice in self.advice:
            commands = [("$", command) for command in advice.commands]
            yield advice.reason + (":" if commands else "."), commands

    def _partition_rows(self) -> Iterator[tuple[str, str]]:
        median, largest = self.median_partition_bytes, self.largest_partition_bytes

        def drawn(size: int) -> str:
            return f"{_bar(size / max(largest, 1))} {size_text(size)}"

        yield "smallest", drawn(self.smallest_partition_bytes)
        yield "median", drawn(median)
        skew = f"{largest / max(median, 1):,.1f} times the median"
        yield "largest", f"{drawn(largest)}, {skew}, in {self.largest_partition}"


def _bar(share: float) -> str:
    filled = max(round(share * _BAR_WIDTH), share > 0)
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


def _share(share: float | None) -> str:
    if share is None:
        return "unknown: no file has bounds"
    return f"{_bar(share)} {share:.1%}" if share >= 0.001 else f"{_bar(share)} under 0.1%"
