"""The reports of what maintenance did or, in a dry run, would do. They print as text or HTML."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from floeberg import notebook
from floeberg.scan.explain import counted, size_text

_Rows = Iterator[tuple[str, str]]
_SHOWN = 20
USAGE_HINT = "Recent history and orphans stay; maintenance.usage() shows what they take"


@dataclass(frozen=True, repr=False)
class _Report:
    """A report prints as sections, each of which is a title above rows of a label and a text.

    Attributes:
        table: The table's name.
    """

    table: str

    def _title(self) -> str:
        raise NotImplementedError

    def _rows(self) -> _Rows:
        raise NotImplementedError

    def _sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        yield self._title(), [*self._rows()]

    def __repr__(self) -> str:
        lines = []
        for title, rows in self._sections():
            width = max((len(label) for label, _ in rows), default=0)
            lines += [title, *(f"  {label:{width}}  {text}" for label, text in rows)]
        return "\n".join(map(_printable, lines))

    def _repr_html_(self) -> str:
        return notebook.sections(
            (_printable(title), [(_printable(a), _printable(b)) for a, b in rows])
            for title, rows in self._sections()
        )


@dataclass(frozen=True, repr=False)
class _ChangeReport(_Report):
    """The report of a step that can change the table.

    Attributes:
        dry_run: Whether this was a dry run, which changed nothing.
    """

    dry_run: bool

    def _heading(self, what: str) -> str:
        return f"{what} {self.table}" + (" (dry run: nothing was changed)" if self.dry_run else "")


@dataclass(frozen=True, repr=False)
class CompactionReport(_ChangeReport):
    """What `Maintenance.compact` did.

    The files that it replaced leave the branch, but stay in storage until their snapshots expire.

    Attributes:
        snapshot_id: The last snapshot that it committed, or None if it committed nothing.
        groups: The number of groups of files that were rewritten.
        rewritten_files: The number of data files that were replaced.
        rewritten_bytes: Their total size.
        added_files: The number of new data files. It is 0 in a dry run, which writes nothing.
        added_bytes: Their total size.
        removed_delete_files: The number of delete files that were dropped, because they no longer
            apply.
        removed_delete_bytes: Their total size.
        conflicted_files: The number of data files that were left as they are, because other writers
            kept changing their groups.
    """

    snapshot_id: int | None = None
    groups: int = 0
    rewritten_files: int = 0
    rewritten_bytes: int = 0
    added_files: int = 0
    added_bytes: int = 0
    removed_delete_files: int = 0
    removed_delete_bytes: int = 0
    conflicted_files: int = 0

    def _title(self) -> str:
        return self._heading("Compaction of")

    def _rows(self) -> _Rows:
        rewritten = _files(self.rewritten_files, self.rewritten_bytes)
        yield "rewritten", f"{rewritten} in {counted(self.groups, 'group')}"
        if not self.dry_run:
            yield "added", _files(self.added_files, self.added_bytes)
        yield "deletes removed", _files(self.removed_delete_files, self.removed_delete_bytes)
        if self.conflicted_files:
            yield "left to writers", counted(self.conflicted_files, "file")


@dataclass(frozen=True, repr=False)
class ManifestReport(_ChangeReport):
    """What `Maintenance.rewrite_manifests` did.

    Attributes:
        snapshot_id: The snapshot that it committed, or None if it committed nothing.
        rewritten_files: The number of manifests that were replaced.
        rewritten_bytes: Their total size.
        added_files: The number of manifests that took their place.
        added_bytes: Their total size.
    """

    snapshot_id: int | None = None
    rewritten_files: int = 0
    rewritten_bytes: int = 0
    added_files: int = 0
    added_bytes: int = 0

    def _title(self) -> str:
        return self._heading("Manifests of")

    def _rows(self) -> _Rows:
        yield "rewritten", _files(self.rewritten_files, self.rewritten_bytes)
        yield "added", _files(self.added_files, self.added_bytes)


@dataclass(frozen=True, repr=False)
class DeletionReport(_ChangeReport):
    """What `Maintenance.remove_orphans`, `Maintenance.drop_index` or `Catalog.purge_table` deleted.

    Attributes:
        deleted_files: The number of files that were deleted.
        deleted_bytes: Their total size.
        paths: Their locations.
        failures: The location of each file that could not be deleted, with the reason.
    """

    deleted_files: int = 0
    deleted_bytes: int = 0
    paths: tuple[str, ...] = ()
    failures: tuple[tuple[str, str], ...] = ()

    def _title(self) -> str:
        return self._heading("Files of")

    def _rows(self) -> _Rows:
        yield "deleted", _files(self.deleted_files, self.deleted_bytes)
        yield from _first([("", path) for path in self.paths])
        yield from self._failed()

    def _failed(self) -> _Rows:
        yield from _first([("not deleted", why) for _, why in self.failures])


@dataclass(frozen=True, repr=False)
class ExpiryReport(DeletionReport):
    """What `Maintenance.expire_snapshots` removed from the table, and which files it deleted.

    Attributes:
        expired_snapshots: The ids of the snapshots that expired.
        removed_refs: The branches and tags that were removed for their age.
        data_files: How many of the deleted files were data files.
        delete_files: How many were delete files.
        manifests: How many were manifests.
        manifest_lists: How many were manifest lists.
        statistics_files: How many were statistics files.
        index_files: How many were superseded files of the planning index.
    """

    expired_snapshots: tuple[int, ...] = ()
    removed_refs: tuple[str, ...] = ()
    data_files: int = 0
    delete_files: int = 0
    manifests: int = 0
    manifest_lists: int = 0
    statistics_files: int = 0
    index_files: int = 0

    def _title(self) -> str:
        return self._heading("Expiry in")

    def _rows(self) -> _Rows:
        yield "expired", counted(len(self.expired_snapshots), "snapshot")
        yield from _first([("ref removed", name) for name in self.removed_refs])
        yield "deleted", _files(self.deleted_files, self.deleted_bytes)
        kinds = {
            "data file": self.data_files,
            "delete file": self.delete_files,
            "manifest": self.manifests,
            "manifest list": self.manifest_lists,
            "statistics file": self.statistics_files,
            "index file": self.index_files,
        }
        yield from (("", counted(number, kind)) for kind, number in kinds.items() if number)
        yield from self._failed()


@dataclass(frozen=True, repr=False)
class IndexReport(DeletionReport):
    """What `Maintenance.build_index` did. The files that it deleted are superseded indexes.

    Attributes:
        location: The table's index file. In a dry run it is the existing one, or None.
        written: Whether a new file was written. It is False if the index was up to date, and in a
            dry run.
        size_bytes: The size of the file at `location`.
        manifests: How many manifests of the table's branches and tags are in the index.
        files: The number of data files and delete files in those manifests.
        read_manifests: How many manifests had to be read, because the previous index lacked them.
    """

    location: str | None = None
    written: bool = False
    size_bytes: int = 0
    manifests: int = 0
    files: int = 0
    read_manifests: int = 0

    def _title(self) -> str:
        return self._heading("Planning index of")

    def _rows(self) -> _Rows:
        yield "covers", f"{counted(self.files, 'file')} in {counted(self.manifests, 'manifest')}"
        yield "read", counted(self.read_manifests, "manifest")
        if not self.dry_run:
            yield "written" if self.written else "up to date", size_text(self.size_bytes)
        if self.deleted_files:
            yield "deleted", _files(self.deleted_files, self.deleted_bytes)
        yield from self._failed()


@dataclass(frozen=True, repr=False)
class StatisticsReport(_ChangeReport):
    """What `Maintenance.compute_statistics` did.

    Attributes:
        snapshot_id: The snapshot that the statistics describe, or None if the table has none.
        distinct_values: The estimated number of distinct values in each chosen column, by name. A
            dry run has only the estimates that existed already.
        sketched_columns: The columns that had to be read, because they had no sketch yet.
        counted_partitions: Whether a partition statistics file had to be written.
        statistics_file: The location of the snapshot's Puffin file, or None if it has none.
        partition_statistics_file: The location of its partition statistics file, or None.
    """

    snapshot_id: int | None = None
    distinct_values: Mapping[str, int] = field(default_factory=dict)
    sketched_columns: tuple[str, ...] = ()
    counted_partitions: bool = False
    statistics_file: str | None = None
    partition_statistics_file: str | None = None

    def _title(self) -> str:
        return self._heading("Statistics of")

    def _rows(self) -> _Rows:
        yield "snapshot", "none" if self.snapshot_id is None else str(self.snapshot_id)
        yield "sketched", counted(len(self.sketched_columns), "column")
        if self.counted_partitions or self.partition_statistics_file:
            yield "partitions", "counted" if self.counted_partitions else "up to date"

    def _sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        yield from super()._sections()
        if estimates := [(name, f"{count:,}") for name, count in self.distinct_values.items()]:
            yield "Distinct values", [*_first(estimates)]


@dataclass(frozen=True, repr=False)
class ErasureReport(DeletionReport):
    """What `Table.erase` removed. Its `failures` name each file that may still have a trace.

    A file's location can hold a partition value, so treat the report like the rows themselves.

    Attributes:
        rows: For each branch and tag that got a new snapshot, the number of rows that it lost. Rows
            that were already marked as deleted are erased too, but are not counted.
        rewritten_files: The number of data files that were replaced, summed over those snapshots.
        expired_snapshots: The ids of the snapshots that expired.
    """

    rows: Mapping[str, int] = field(default_factory=dict)
    rewritten_files: int = 0
    expired_snapshots: tuple[int, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no file with a trace of the rows is left."""
        return not self.failures

    def _title(self) -> str:
        return self._heading("Erasure in")

    def _rows(self) -> _Rows:
        erased = [("erased", f"{counted(n, 'row')} from {ref}") for ref, n in self.rows.items()]
        yield from _first(erased or [("erased", "no row: no branch or tag has a trace of one")])
        yield "rewritten", counted(self.rewritten_files, "data file")
        yield "expired", counted(len(self.expired_snapshots), "snapshot")
        at_least = "at least " if self.dry_run and self.expired_snapshots else ""
        yield "deleted", at_least + _files(self.deleted_files, self.deleted_bytes)
        yield from _first([("not removed", f"{at}: {why}") for at, why in self.failures])


@dataclass(frozen=True, repr=False)
class UsageReport(_Report):
    """What `Maintenance.usage` found in a table's folders, and what would free it.

    Every file is in exactly one of `live_bytes`, `historical_bytes`, `metadata_bytes` and
    `orphan_bytes`, so these add up to `UsageReport.total_bytes`.

    Attributes:
        live_bytes: The data files and delete files of the current snapshot of `main`.
        historical_bytes: Those that only other snapshots use, on any branch or tag.
        metadata_bytes: The manifests, manifest lists, statistics and planning index in use, and the
            metadata files in the table's log.
        orphan_bytes: The files that nothing refers to.
        files: The number of all these files.
        external_bytes: The files that the table uses outside its folders, such as adopted ones.
            They are not part of the total.
        expirable_bytes: What `Maintenance.run` would free by expiring snapshots.
        retained_bytes: What `expire_snapshots(retain_last=1)` would free beyond that.
        ref_bytes: What stays even then, because a tag or a branch keeps it.
        old_orphan_bytes: What `Maintenance.remove_orphans` would free, apart from metadata files.
        young_orphan_bytes: What it would free once the files are three days old.
        superseded_metadata_bytes: The metadata files that have dropped out of the log, which
            `Maintenance.run` frees.
        obstacle: Why maintenance may delete none of the table's files, or None if it may.
    """

    live_bytes: int
    historical_bytes: int
    metadata_bytes: int
    orphan_bytes: int
    files: int
    external_bytes: int
    expirable_bytes: int
    retained_bytes: int
    ref_bytes: int
    old_orphan_bytes: int
    young_orphan_bytes: int
    superseded_metadata_bytes: int
    obstacle: str | None = None

    @property
    def total_bytes(self) -> int:
        """The size of all files in the table's folders."""
        return self.live_bytes + self.historical_bytes + self.metadata_bytes + self.orphan_bytes

    def _title(self) -> str:
        return f"Storage of {self.table}: {_files(self.files, self.total_bytes)}"

    def _rows(self) -> _Rows:
        yield "live", size_text(self.live_bytes)
        yield "historical", size_text(self.historical_bytes)
        yield "metadata", size_text(self.metadata_bytes)
        yield "orphans", size_text(self.orphan_bytes)
        if self.external_bytes:
            yield "elsewhere", f"{size_text(self.external_bytes)} more, outside its folders"

    def _sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        yield from super()._sections()
        swept = self.old_orphan_bytes + self.young_orphan_bytes + self.superseded_metadata_bytes
        remedies = [
            (self.expirable_bytes + self.superseded_metadata_bytes, "maintenance.run()"),
            (self.retained_bytes, "expire_snapshots(retain_last=1), which ends time travel"),
            (self.ref_bytes, "removing the tags and branches that keep it, and then expiring"),
            (self.old_orphan_bytes, "remove_orphans()"),
            (self.young_orphan_bytes, "remove_orphans(), once the files are 3 days old"),
            (self.orphan_bytes - swept, "deleting by hand: hidden files, and other folders"),
        ]
        if rows := [(size_text(size), how) for size, how in remedies if size]:
            barred = f" (but nothing is deleted while {self.obstacle})" if self.obstacle else ""
            yield f"What would free it{barred}", rows


@dataclass(frozen=True)
class Problem:
    """One thing that `Maintenance.verify` found wrong with one file.

    Attributes:
        kind: `missing` if the file does not exist, `damaged` if it is truncated or cannot be
            decoded, `inconsistent` if it is not as its metadata says, and `unreadable` if storage
            refused it or floeberg does not read its format.
        location: The file's location.
        detail: What is wrong, in words.
    """

    kind: Literal["missing", "damaged", "inconsistent", "unreadable"]
    location: str
    detail: str


@dataclass(frozen=True, repr=False)
class VerifyReport(_Report):
    """What `Maintenance.verify` found. The report is true if there are no problems.

    Attributes:
        deep: Whether the rows were read too.
        snapshots: The number of snapshots that were checked.
        checked_files: The number of files that were checked.
        checked_bytes: Their total size.
        problems: What is wrong.
        outdated_files: The data files of branches and tags whose float columns many other readers
            refuse. They are sound, so they are not problems. `compact(outdated_only=True)` rewrites
            them.
    """

    deep: bool
    snapshots: int
    checked_files: int
    checked_bytes: int
    problems: tuple[Problem, ...]
    outdated_files: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def _title(self) -> str:
        verdict = counted(len(self.problems), "problem") if self.problems else "no problems"
        return f"{'Deep check' if self.deep else 'Check'} of {self.table}: {verdict}"

    def _rows(self) -> _Rows:
        checked = _files(self.checked_files, self.checked_bytes)
        yield "checked", f"{checked} in {counted(self.snapshots, 'snapshot')}"
        yield from _first([(p.kind, f"{p.location}: {p.detail}") for p in self.problems])
        yield from _first([("outdated", path) for path in self.outdated_files])
        if self.outdated_files:
            yield "", "some engines cannot read these; compact(outdated_only=True) rewrites them"


@dataclass(frozen=True)
class Health:
    """The condition of the branch `main`, judged from its metadata.

    Attributes:
        data_files: The number of live data files.
        data_bytes: Their total size.
        small_files: How many of them are under three quarters of the target file size.
        delete_files: The number of live delete files.
        delete_ratio: An estimate of the share of stored rows that are deleted, from 0 to 1.
        manifests: The number of manifests.
        manifest_bytes: Their total size.
        snapshots: The number of snapshots in the table.
        expirable_snapshots: How many of them are past the table's retention.
    """

    data_files: int
    data_bytes: int
    small_files: int
    delete_files: int
    delete_ratio: float
    manifests: int
    manifest_bytes: int
    snapshots: int = 0
    expirable_snapshots: int = 0


@dataclass(frozen=True, repr=False)
class RunReport(_ChangeReport):
    """What `Maintenance.run` did.

    Attributes:
        health: The table's condition before the run.
        compaction: The report of the compaction, or None if it was not worth doing.
        manifests: The report of rewriting manifests, or None if it was not worth doing.
        expiry: The report of the expiry, or None if nothing expired.
        index: The report of building the planning index, or None if that was not needed.
        metadata: The superseded metadata files that were deleted, or None if there were none.
    """

    health: Health
    compaction: CompactionReport | None
    manifests: ManifestReport | None
    expiry: ExpiryReport | None
    index: IndexReport | None = None
    metadata: DeletionReport | None = None

    def _title(self) -> str:
        return self._heading("Health of")

    def _rows(self) -> _Rows:
        health = self.health
        yield (
            "data",
            f"{_files(health.data_files, health.data_bytes)}, {health.small_files:,} small",
        )
        share = f"about {health.delete_ratio:.0%} of rows"
        yield "deletes", f"{counted(health.delete_files, 'file')}, {share}"
        yield "manifests", _files(health.manifests, health.manifest_bytes)
        yield "snapshots", f"{health.snapshots:,}, {health.expirable_snapshots:,} past retention"

    def _sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        yield from super()._sections()
        steps = [
            *filter(None, (self.compaction, self.manifests, self.expiry, self.index, self.metadata))
        ]
        for step in steps:
            yield from step._sections()
        if not steps:
            yield "Nothing is worth doing", []
            yield USAGE_HINT, []


def _files(number: int, size: int) -> str:
    return f"{counted(number, 'file')} ({size_text(size)})"


def _first(rows: Sequence[tuple[str, str]]) -> _Rows:
    yield from rows[:_SHOWN]
    if len(rows) > _SHOWN:
        yield "", f"and {len(rows) - _SHOWN:,} more"


def _printable(line: str) -> str:
    """Escape control characters, so that a file's name cannot move the cursor or fake a line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
