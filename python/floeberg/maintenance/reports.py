"""What maintenance did, or in a dry run would do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from floeberg import notebook
from floeberg.scan.explain import size_text

_Rows = Iterator[tuple[str, str]]
_SHOWN = 20


@dataclass(frozen=True, repr=False)
class _Report:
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
    dry_run: bool

    def _heading(self, what: str) -> str:
        return f"{what} {self.table}" + (" (dry run: nothing was changed)" if self.dry_run else "")


@dataclass(frozen=True, repr=False)
class CompactionReport(_ChangeReport):
    """Removed files leave the branch, and stay in storage until their snapshots expire.

    A dry run writes nothing, so its `added_files` and `added_bytes` are 0.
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
    """Files that were left as they are, since other writers kept changing their groups."""

    def _title(self) -> str:
        return self._heading("Compaction of")

    def _rows(self) -> _Rows:
        rewritten = _files(self.rewritten_files, self.rewritten_bytes)
        yield "rewritten", f"{rewritten} in {_count(self.groups, 'group')}"
        if not self.dry_run:
            yield "added", _files(self.added_files, self.added_bytes)
        yield "deletes removed", _files(self.removed_delete_files, self.removed_delete_bytes)
        if self.conflicted_files:
            yield "left to writers", _count(self.conflicted_files, "file")


@dataclass(frozen=True, repr=False)
class ManifestReport(_ChangeReport):
    """The manifests that were replaced, and those that took their place."""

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
    """`paths` are the deleted files. `failures` pairs those that could not be with the reason."""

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
    """The last five fields count the deleted files by kind."""

    expired_snapshots: tuple[int, ...] = ()
    removed_refs: tuple[str, ...] = ()
    data_files: int = 0
    delete_files: int = 0
    manifests: int = 0
    manifest_lists: int = 0
    statistics_files: int = 0

    def _title(self) -> str:
        return self._heading("Expiry in")

    def _rows(self) -> _Rows:
        yield "expired", _count(len(self.expired_snapshots), "snapshot")
        yield from _first([("ref removed", name) for name in self.removed_refs])
        yield "deleted", _files(self.deleted_files, self.deleted_bytes)
        kinds = {
            "data file": self.data_files,
            "delete file": self.delete_files,
            "manifest": self.manifests,
            "manifest list": self.manifest_lists,
            "statistics file": self.statistics_files,
        }
        yield from (("", _count(number, kind)) for kind, number in kinds.items() if number)
        yield from self._failed()


@dataclass(frozen=True)
class Problem:
    """One thing that is wrong with one file."""

    kind: Literal["missing", "damaged", "inconsistent", "unreadable"]
    location: str
    detail: str


@dataclass(frozen=True, repr=False)
class VerifyReport(_Report):
    """True if it has no problems."""

    deep: bool
    snapshots: int
    checked_files: int
    checked_bytes: int
    problems: tuple[Problem, ...]
    outdated_files: tuple[str, ...] = ()
    """Data files of branches and tags whose float columns many other readers refuse. They are
    sound, so they are not problems. `compact(outdated_only=True)` rewrites them."""

    @property
    def ok(self) -> bool:
        """Whether nothing is wrong."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def _title(self) -> str:
        verdict = _count(len(self.problems), "problem") if self.problems else "no problems"
        return f"{'Deep check' if self.deep else 'Check'} of {self.table}: {verdict}"

    def _rows(self) -> _Rows:
        checked = _files(self.checked_files, self.checked_bytes)
        yield "checked", f"{checked} in {_count(self.snapshots, 'snapshot')}"
        yield from _first([(p.kind, f"{p.location}: {p.detail}") for p in self.problems])
        yield from _first([("outdated", path) for path in self.outdated_files])
        if self.outdated_files:
            yield "", "some engines cannot read these; compact(outdated_only=True) rewrites them"


@dataclass(frozen=True)
class Health:
    """The branch `main`, by its metadata. `delete_ratio` estimates the share of deleted rows."""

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
    """The table's health before the run, and each step; None for one that was not worth doing."""

    health: Health
    compaction: CompactionReport | None
    manifests: ManifestReport | None
    expiry: ExpiryReport | None

    def _title(self) -> str:
        return self._heading("Health of")

    def _rows(self) -> _Rows:
        health = self.health
        yield (
            "data",
            f"{_files(health.data_files, health.data_bytes)}, {health.small_files:,} small",
        )
        share = f"about {health.delete_ratio:.0%} of rows"
        yield "deletes", f"{_count(health.delete_files, 'file')}, {share}"
        yield "manifests", _files(health.manifests, health.manifest_bytes)
        yield "snapshots", f"{health.snapshots:,}, {health.expirable_snapshots:,} past retention"

    def _sections(self) -> Iterator[tuple[str, list[tuple[str, str]]]]:
        yield from super()._sections()
        steps = [step for step in (self.compaction, self.manifests, self.expiry) if step]
        for step in steps:
            yield from step._sections()
        if not steps:
            yield "Nothing is worth doing", []


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _files(number: int, size: int) -> str:
    return f"{_count(number, 'file')} ({size_text(size)})"


def _first(rows: Sequence[tuple[str, str]]) -> _Rows:
    yield from rows[:_SHOWN]
    if len(rows) > _SHOWN:
        yield "", f"and {len(rows) - _SHOWN:,} more"


def _printable(line: str) -> str:
    """A file's name must not move a terminal's cursor, or pass for another line."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
