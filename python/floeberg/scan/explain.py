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

    def __str__(self) -> str:
        version = "no snapshot yet" if self.snapshot_id is None else f"snapshot {self.snapshot_id}"
        stages = [
            ("in the snapshot", self.files, f"in {_count(self.manifests, 'manifest')}"),
            (
                "skipped by manifest summary",
                self.skipped_by_manifest,
                f"{_count(self.manifests_skipped, 'manifest')} not opened",
            ),
            ("skipped by partition", self.skipped_by_partition, ""),
            ("skipped by column statistics", self.skipped_by_statistics, ""),
        ]
        width = len(f"{self.files:,}")
        lines = [f"Scan of {self.table}, {version}", "Data files"]
        lines += [f"  {n:>{width},}  {what}{note and f' ({note})'}" for what, n, note in stages]
        if self.manifests_from_index:
            opened = _count(self.manifests - self.manifests_skipped, "manifest")
            lines.append(
                f"The planning index supplied {self.manifests_from_index:,} of {opened} "
                f"({_count(self.files_from_index, 'file')})"
            )
        if self.terms:
            lines.append("Filter")
        for term in self.terms:
            lines += [f"  {term.text}", f"    {term._effect(self.files > 0)}"]
        if self.terms_not_shown:
            lines.append(f"  and {_count(self.terms_not_shown, 'more term')}")
        deletes = f", with {_count(self.delete_files, 'delete file')}" if self.delete_files else ""
        lines.append(
            f"Reads {self.planned_files:,} of {_count(self.files, 'file')} "
            f"({_count(self.planned_records, 'row')}, {size_text(self.planned_bytes)}){deletes}"
        )
        return "\n".join(lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        title, _, rest = str(self).partition("\n")
        return notebook.card(title, {}, notebook.lines(rest))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_text(size: int) -> str:
    """Format a number of bytes for people to read, as in `1.5 MB`."""
    for power, unit in ((4, "TB"), (3, "GB"), (2, "MB"), (1, "kB")):
        if size >= 1000**power:
            return f"{size / 1000**power:,.1f} {unit}"
    return _count(size, "byte")
