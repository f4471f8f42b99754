"""A record of recent commits in a table's properties, for catalogs that hide its snapshots.

Nessie shows only a table's current snapshot. Without earlier ones, a writer could neither find its
own commit after a lost reply, nor see that an idempotency key has been used. So each commit with a
snapshot also adds digests to two table properties, which other engines leave alone. Such commits
require that the branch has not moved, so none can overwrite another's entry.
"""

from collections.abc import Iterator, Sequence
from hashlib import sha256

import msgspec

from floeberg import _native
from floeberg.catalog.request import CommitRequest
from floeberg.catalog.state import TableState
from floeberg.commit.summary_keys import IDEMPOTENCY_KEY
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.updates import AddSnapshot, SetProperties, Update

_COMMITS = "floeberg.recent-commits"
_KEYS = "floeberg.recent-keys"
_LENGTHS = {_COMMITS: 100, _KEYS: 1000}


def journal_updates(table: TableMetadata, updates: Sequence[Update]) -> list[Update]:
    """The update that records the snapshots among `updates`, if there are any."""
    snapshots = [update.snapshot for update in updates if isinstance(update, AddSnapshot)]
    new = {
        # Each attempt at a commit has a manifest list of its own.
        _COMMITS: [*_digests(table, [each.manifest_list for each in snapshots[:1]])],
        _KEYS: [*_digests(table, [each.summary.get(IDEMPOTENCY_KEY) for each in snapshots])],
    }
    changed = {
        key: " ".join([*_entries(table, key), *added][-_LENGTHS[key] :])
        for key, added in new.items()
        if added
    }
    return [SetProperties(changed)] if changed else []


def has_journal(table: TableMetadata) -> bool:
    return _COMMITS in table.properties


def shows_key(table: TableMetadata, key: str | None) -> bool:
    """Whether a recent snapshot had this idempotency key."""
    return _KEYS in table.properties and any(
        digest in _entries(table, _KEYS) for digest in _digests(table, [key])
    )


def is_journal_key(key: str) -> bool:
    return key in _LENGTHS


def shows_commit(request: CommitRequest, latest: TableState) -> bool | None:
    """Whether the request was applied, or None if the journal does not reach back far enough."""
    now = latest.metadata
    before, after = _entries(request.base.metadata, _COMMITS), _entries(now, _COMMITS)
    if {*_digests(now, [request.snapshots[0].manifest_list])} & {*after}:
        return True
    # Another client may have written old properties back, so the manifests are looked at too.
    head = msgspec.json.encode(now.snapshots)
    manifests, _ = _native.inspect_snapshots("manifests", latest.files, head, None, None, None)
    if not request.files.isdisjoint(manifests["path"].to_pylist()):
        return True
    is_complete = before[-1] in after if before else len(after) < _LENGTHS[_COMMITS]
    return False if is_complete else None


def _entries(table: TableMetadata, key: str) -> list[str]:
    return table.properties.get(key, "").split()


def _digests(table: TableMetadata, texts: Sequence[str | None]) -> Iterator[str]:
    """They include the table's UUID, so that they mean nothing if copied to another table."""
    for text in filter(None, texts):
        yield sha256(f"{table.table_uuid} {text}".encode()).hexdigest()[:16]
