"""Checkpoints: how far a branch has taken in each of its sources.

They belong to a snapshot, so that they go back with a rollback. Every snapshot that floeberg writes
has them all in its summary. Another engine's snapshot has those of its nearest ancestor that does.

That ancestor may expire, so there are two more records. A snapshot's summary also has the
checkpoints before it, which covers its ancestors. And a table property has the latest checkpoints
of each branch, which covers the snapshots that came after them.
"""

import operator
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import msgspec

from floeberg.catalog.state import TableState
from floeberg.commit.change import Change
from floeberg.commit.journal import has_journal
from floeberg.errors import CommitConflictError, CorruptFileError, InvalidArgumentError
from floeberg.spec.metadata import Snapshot, TableMetadata, had_predecessors
from floeberg.spec.properties import check_text
from floeberg.spec.updates import RemoveProperties, SetProperties, Update
from floeberg.warn import warn

_T = TypeVar("_T")

Checkpoints: TypeAlias = Mapping[str, int]
"""A rising integer for each source, by its name."""

AFTER = "floeberg.checkpoints"
BEFORE = "floeberg.checkpoints-before"
LOADED_FILES = "floeberg.loaded-files"
"""The source whose checkpoint is the record of `loaded_files`. Users never see or set it."""
_PROPERTY = "floeberg.checkpoints."
"""The start of the table property's key. The rest is the name of the branch."""


class _Record(msgspec.Struct, rename="kebab"):
    """Checkpoints, and the sequence number of a snapshot that has them."""

    sequence_number: int = 0
    checkpoints: dict[str, int] = {}


def checked_checkpoint(given: Mapping[str, Any] | None) -> dict[str, int]:
    """Validate the `checkpoint` argument of a write."""
    if given is not None and not isinstance(given, Mapping):
        raise InvalidArgumentError(
            f"checkpoint is a mapping such as {{'orders': 1042}}, not {type(given).__name__}"
        )
    for source, number in (given or {}).items():
        if not (isinstance(source, str) and source):
            raise InvalidArgumentError(f"a checkpoint's source is a name, not {source!r}")
        check_text(source, "a checkpoint's source")
        if source == LOADED_FILES:
            raise InvalidArgumentError(f"the checkpoint of {source!r} is floeberg's to set")
        is_integer = hasattr(number, "__index__") and not isinstance(number, bool)
        if not (is_integer and -(2**63) <= operator.index(number) < 2**64):
            raise InvalidArgumentError(
                f"the checkpoint of {source!r} must be a 64-bit integer, not {number!r}"
            )
    return {source: operator.index(number) for source, number in (given or {}).items()}


def is_reached(checkpoint: Checkpoints, stored: Checkpoints) -> bool:
    """Whether a batch with this checkpoint has been applied. Raises if only a part of it has."""
    ahead = [name for name, at in checkpoint.items() if name not in stored or at > stored[name]]
    behind = [name for name, at in checkpoint.items() if at < stored.get(name, at)]
    if ahead and behind:
        raise InvalidArgumentError(
            f"the batch is new for the source {ahead[0]!r}, but {behind[0]!r} is already at "
            f"{stored[behind[0]]}, beyond {checkpoint[behind[0]]}; resume every source from "
            "checkpoints()"
        )
    return bool(checkpoint) and not ahead


def checkpoints_of(metadata: TableMetadata, head: Snapshot | None) -> dict[str, int]:
    """The checkpoints that a snapshot has."""
    return _find(metadata, head).checkpoints


def checkpoints_before(snapshot: Snapshot) -> dict[str, int]:
    """The checkpoints that a write which moved one started from."""
    return _in_summary(snapshot, BEFORE)


def advanced_by(snapshot: Snapshot) -> dict[str, int]:
    """The checkpoints that the snapshot's own write moved."""
    if BEFORE not in snapshot.summary:
        return {}
    before, after = (_in_summary(snapshot, key) for key in (BEFORE, AFTER))
    return {source: number for source, number in after.items() if before.get(source) != number}


def recorded_numbers(
    metadata: TableMetadata, snapshots: Iterable[Snapshot], source: str
) -> set[int]:
    """Every checkpoint of a source that the table's properties or these snapshots record."""
    branches = (k.removeprefix(_PROPERTY) for k in metadata.properties if k.startswith(_PROPERTY))
    records = (_property(metadata, branch) for branch in branches)
    found = [record.checkpoints for record in records if record]
    for each in snapshots:
        found += (
            _in_summary(each, k) for k in (AFTER, BEFORE) if source in each.summary.get(k, "")
        )
    return {each[source] for each in found if source in each}


def summary_entries(
    metadata: TableMetadata, parent: Snapshot | None, checkpoint: Checkpoints, resets: bool = False
) -> dict[str, str]:
    """What a new snapshot's summary records, if its write has this checkpoint or `resets` to it."""
    is_inherited = parent is not None and AFTER in parent.summary
    if not (checkpoint or is_inherited or _is_in_use(metadata)):
        return {}
    before = checkpoints_of(metadata, parent)
    after = before | {name: max(at, before.get(name, at)) for name, at in checkpoint.items()}
    after = dict(checkpoint) if resets else after
    entries = {AFTER: after} if is_inherited and after == before else {AFTER: after, BEFORE: before}
    return {key: _encode(value) for key, value in entries.items()}


def property_updates(before: TableMetadata, after: TableMetadata) -> list[Update]:
    """The updates that keep the table properties right in a commit from `before` to `after`."""
    heads = {n: after.snapshot_by_name(n) for n, ref in after.refs.items() if ref.type == "branch"}
    if not (_is_in_use(after) or any(head and AFTER in head.summary for head in heads.values())):
        return []
    changed = {}
    for name, head in heads.items():
        # The commit may expire the snapshot that has a branch's checkpoints.
        is_unmoved = head == before.snapshot_by_name(name)
        found = _find(before if is_unmoved else after, head)
        if found.checkpoints != (_property(after, name) or _Record()).checkpoints:
            changed[_PROPERTY + name] = _encode(found)
    keys = (key for key in after.properties if key.startswith(_PROPERTY))
    unused = tuple(key for key in keys if key.removeprefix(_PROPERTY) not in heads)
    return [*[SetProperties(changed)] * bool(changed), *[RemoveProperties(unused)] * bool(unused)]


class CheckpointGuard(Change):
    """Raises a conflict if another writer moves the checkpoints that decided what to write."""

    branch: str

    def __init__(self, state: TableState, branch: str, sources: Collection[str]) -> None:
        self.branch, self._sources = branch, sources
        self.stored = self._read(state)

    def updates(self, state: TableState) -> Sequence[Update]:
        if self._read(state) != self.stored:
            raise CommitConflictError(
                f"another writer has moved the checkpoints of table {state.name!r}"
            )
        return []

    def _read(self, state: TableState) -> dict[str, int]:
        found = checkpoints_of(state.metadata, state.metadata.snapshot_by_name(self.branch))
        return {source: found[source] for source in self._sources if source in found}


def _find(metadata: TableMetadata, head: Snapshot | None) -> _Record:
    oldest = None
    for oldest in metadata.ancestors(head):
        if AFTER in oldest.summary:
            return _Record(oldest.sequence_number, _in_summary(oldest, AFTER))
    if oldest is None or not _is_in_use(metadata):
        return _Record()
    if not (had_predecessors(oldest) or has_journal(metadata)):
        return _Record()
    descendants = {oldest.snapshot_id}
    for snapshot in sorted(metadata.snapshots, key=lambda s: (s.sequence_number, s.timestamp_ms)):
        if snapshot.parent_snapshot_id in descendants:
            if BEFORE in snapshot.summary:
                return _Record(oldest.sequence_number, _in_summary(snapshot, BEFORE))
            descendants.add(snapshot.snapshot_id)
    names = [name for name, ref in metadata.refs.items() if ref.snapshot_id in descendants]
    records = [*filter(None, (_property(metadata, name) for name in names))]
    if earlier := [each for each in records if each.sequence_number <= oldest.sequence_number]:
        return max(earlier, key=lambda record: record.sequence_number)
    if records:
        warn(
            "the table's checkpoints are lost: another engine has rolled it back, and has expired "
            "every snapshot that recorded them"
        )
    return _Record()


def _is_in_use(metadata: TableMetadata) -> bool:
    return any(key.startswith(_PROPERTY) for key in metadata.properties)


def _property(metadata: TableMetadata, branch: str) -> _Record | None:
    key = _PROPERTY + branch
    text = metadata.properties.get(key)
    return None if text is None else _decode(text, _Record, f"the table property {key}")


def _in_summary(snapshot: Snapshot, key: str) -> dict[str, int]:
    where = f"{key} in the summary of snapshot {snapshot.snapshot_id}"
    return _decode(snapshot.summary.get(key, "{}"), dict[str, int], where)


def _encode(value: object) -> str:
    return msgspec.json.encode(value, order="deterministic").decode()


def _decode(text: str, form: type[_T], where: str) -> _T:
    try:
        return msgspec.json.decode(text, type=form)
    except msgspec.DecodeError as error:
        raise CorruptFileError(f"{where} is damaged: {error}") from None
