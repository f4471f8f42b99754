"""What each stage of planning skipped, in figures and in words."""

import msgspec

from floeberg import notebook


class Term(msgspec.Struct, frozen=True):
    """One condition of a scan's filter, and how it helped planning to skip files.

    Attributes:
        text: The condition, as filter text.
        partition_fields: The partition fields through which it can skip files.
        prunable: Whether metadata could ever rule out a file by this condition.
        pruned: Whether it did rule out a manifest or a file.
    """

    text: str
    partition_fields: tuple[str, ...]
    prunable: bool
    pruned: bool

    def _effect(self, any_files: bool) -> str:
        if not self.prunable:
            return "cannot prune: tested on rows only"
        means = "".join(f"partition {name} and " for name in self.partition_fields) + "statistics"
        if self.pruned or not any_files:
            return f"prunes by {means}"
        return f"could not prune: nothing is ruled out by {means}"


class ScanStage(msgspec.Struct, frozen=True):
    """What one stage of a scan cost, as `Scan.explain` measures it with `analyze=True`.

    Attributes:
        name: `manifest list`, `manifests or index`, `delete files` or `data files`.
        seconds: The time by the clock, for both fetching and decoding. The times of the stages add
            up to that of the scan: a moment in which one thread loads a delete file and another
            reads a data file counts for the delete files.
        files: The number of files that were read. Metadata that was in the cache is not read.
        requests: The HTTP requests to an object store, retries included. On a local disk and in
            HDFS, it is the number of times that a file was opened to read parts of it.
        bytes: The bytes that were fetched, before decompression.
        rows: In the order of the stages: the manifests that the list names, the data files in the
            manifests that were not skipped, the deletes that were loaded, and the rows that the
            scan returned.
    """

    name: str
    seconds: float
    files: int
    requests: int
    bytes: int
    rows: int


class Explanation(msgspec.Struct, frozen=True):
    """How a scan found its files. `Scan.explain` makes one, and it prints as a short report.

    Attributes:
        manifests: The number of manifests in the snapshot.
        manifests_skipped: How many of them were not opened.
        files: The number of live data files in the snapshot. It leaves out the files of skipped
            manifests that record no counts.
        skipped_by_manifest: The data files in manifests that were not opened.
        skipped_by_partition: The data files ruled out by their partition values.
        skipped_by_statistics: The data files ruled out by their column statistics.
        planned_files: The data files that are left to read.
        planned_records: The rows in those files, before deletes and the filter are applied.
        planned_bytes: The size of those files.
        delete_files: The number of delete files that apply to them.
        terms: The conditions of the filter. A long filter is cut short.
        terms_not_shown: How many conditions were left out of `terms`.
        table: The table's name.
        snapshot_id: The snapshot that was planned, or None if nothing has been written yet.
        manifests_from_index: How many of the manifests that were not skipped came from the table's
            planning index, whether this plan or an earlier one fetched them.
        files_from_index: The number of data files in those manifests.
        stages: What each stage cost, in order. It is empty unless the scan was analyzed.
        row_groups: The row groups in the Parquet data files that were read, and the stripes in the
            ORC ones. This and the counts below are 0 unless the scan was analyzed.
        row_groups_skipped_by_statistics: How many of them their column statistics ruled out.
        row_groups_skipped_by_bloom_filter: How many more their bloom filters ruled out.
        pages: In the row groups that are left, the pages of the columns on which rows had to be
            tested. Only columns with a page index count.
        pages_skipped: How many of those pages were not decoded, because the page indexes ruled
            out all their rows.
    """

    manifests: int
    manifests_skipped: int
    files: int
    skipped_by_manifest: int
    skipped_by_partition: int
    skipped_by_statistics: int
    planned_files: int
    planned_records: int
    planned_bytes: int
    delete_files: int
    terms: tuple[Term, ...]
    terms_not_shown: int
    table: str = ""
    snapshot_id: int | None = None
    manifests_from_index: int = 0
    files_from_index: int = 0
    stages: tuple[ScanStage, ...] = ()
    row_groups: int = 0
    row_groups_skipped_by_statistics: int = 0
    row_groups_skipped_by_bloom_filter: int = 0
    pages: int = 0
    pages_skipped: int = 0

    def __str__(self) -> str:
        version = "no snapshot yet" if self.snapshot_id is None else f"snapshot {self.snapshot_id}"
        stages = [
            ("in the snapshot", self.files, f"in {counted(self.manifests, 'manifest')}"),
            (
                "skipped by manifest summary",
                self.skipped_by_manifest,
                f"{counted(self.manifests_skipped, 'manifest')} not opened",
            ),
            ("skipped by partition", self.skipped_by_partition, ""),
            ("skipped by column statistics", self.skipped_by_statistics, ""),
        ]
        width = len(f"{self.files:,}")
        lines = [f"Scan of {self.table}, {version}", "Data files"]
        lines += [f"  {n:>{width},}  {what}{note and f' ({note})'}" for what, n, note in stages]
        if self.manifests_from_index:
            opened = counted(self.manifests - self.manifests_skipped, "manifest")
            lines.append(
                f"The planning index supplied {self.manifests_from_index:,} of {opened} "
                f"({counted(self.files_from_index, 'file')})"
            )
        if self.terms:
            lines.append("Filter")
        for term in self.terms:
            lines += [f"  {term.text}", f"    {term._effect(self.files > 0)}"]
        if self.terms_not_shown:
            lines.append(f"  and {counted(self.terms_not_shown, 'more term')}")
        deletes = f", with {counted(self.delete_files, 'delete file')}" if self.delete_files else ""
        lines.append(
            f"Reads {self.planned_files:,} of {counted(self.files, 'file')} "
            f"({counted(self.planned_records, 'row')}, {size_text(self.planned_bytes)}){deletes}"
        )
        return "\n".join(lines + _stage_table(self.stages) + self._skipping())

    def _skipping(self) -> list[str]:
        if not self.row_groups:
            return []
        by_statistics = self.row_groups_skipped_by_statistics
        by_bloom_filter = self.row_groups_skipped_by_bloom_filter
        groups = (
            f"Skipped {by_statistics + by_bloom_filter:,} of "
            f"{counted(self.row_groups, 'row group')}: {by_statistics:,} by statistics, "
            f"{by_bloom_filter:,} by bloom filters"
        )
        pages = f"Skipped {self.pages_skipped:,} of {counted(self.pages, 'page')} of tested columns"
        return [groups, pages] if self.pages else [groups]

    __repr__ = __str__

    def _repr_html_(self) -> str:
        title, _, rest = str(self).partition("\n")
        return notebook.card(title, {}, notebook.lines(rest))


def _stage_table(stages: tuple[ScanStage, ...]) -> list[str]:
    if not stages:
        return []
    total = ScanStage(
        "total",
        sum(stage.seconds for stage in stages),
        sum(stage.files for stage in stages),
        sum(stage.requests for stage in stages),
        sum(stage.bytes for stage in stages),
        0,
    )
    rows = [("Stage", "Time", "Files", "Requests", "Fetched", "Rows")]
    rows += [
        (
            f"  {stage.name}",
            f"{stage.seconds * 1000:,.1f} ms",
            f"{stage.files:,}",
            f"{stage.requests:,}",
            size_text(stage.bytes),
            "" if stage is total else f"{stage.rows:,}",
        )
        for stage in (*stages, total)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]


def counted(number: int, noun: str) -> str:
    """A number with its noun, as in `1 file` or `1,200 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: int) -> str:
    """Format a number of bytes for people to read, as in `1.5 MB`."""
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if size >= 1000**power:
            return f"{size / 1000**power:,.1f} {unit}"
    return counted(size, "byte")
