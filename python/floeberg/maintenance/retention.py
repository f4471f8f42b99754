"""Decides which snapshots and refs have expired. It reads no file and no clock."""

from dataclasses import dataclass

from floeberg.scan.following import CONSUMER_TAG
from floeberg.spec.metadata import MAIN, TableMetadata
from floeberg.spec.properties import MAX_REF_AGE_MS, MAX_SNAPSHOT_AGE_MS, MIN_SNAPSHOTS_TO_KEEP


@dataclass(frozen=True)
class Retention:
    """The arguments of one expiry. Where one is None, the table's properties decide.

    A branch's own retention settings take precedence over both. If `branch` is given, the arguments
    apply to that branch alone.
    """

    now_ms: int
    before_ms: int | None = None
    retain_last: int | None = None
    branch: str | None = None
    snapshot_ids: frozenset[int] | None = None
    """If this is given, it alone decides. Those that a ref points to are still kept."""

    def expired_refs(self, table: TableMetadata) -> list[str]:
        """The branches and tags whose snapshot is older than the ref's maximum age."""

        def is_expired(name: str) -> bool:
            ref = table.refs[name]
            age = self.now_ms - table.require_snapshot(ref.snapshot_id).timestamp_ms
            return age > (ref.max_ref_age_ms or MAX_REF_AGE_MS.of(table))

        if self.snapshot_ids is not None:
            return []
        return [name for name in table.refs if name != MAIN and is_expired(name)]

    def expired_snapshots(self, table: TableMetadata) -> list[int]:
        """The ids of the snapshots that none of the remaining refs needs to keep."""
        if self.snapshot_ids is not None:
            chosen = self.snapshot_ids - {ref.snapshot_id for ref in table.refs.values()}
            return [each.snapshot_id for each in table.snapshots if each.snapshot_id in chosen]
        table_ms = self.now_ms - MAX_SNAPSHOT_AGE_MS.of(table)
        default_ms = table_ms if self.before_ms is None else self.before_ms
        # `retain_last` alone keeps only that many snapshots, unless the table sets an age to keep.
        by_count = (
            self.before_ms is None
            and self.retain_last is not None
            and MAX_SNAPSHOT_AGE_MS.key not in table.properties
        )
        expired_refs = {*self.expired_refs(table)}
        refs = {name: ref for name, ref in table.refs.items() if name not in expired_refs}
        kept = {ref.snapshot_id for ref in refs.values()}
        # A consumer's tag also keeps the snapshots after it, which the consumer has yet to read.
        names = (name for name in table.refs.keys() - expired_refs if name.startswith(CONSUMER_TAG))
        held = {table.refs[name].snapshot_id for name in names}
        on_a_branch: set[int] = set()
        for name, ref in ((name, ref) for name, ref in refs.items() if ref.type == "branch"):
            count, before_ms = self.retain_last, float("inf") if by_count else default_ms
            if self.branch not in (None, name):
                count, before_ms = None, table_ms
            min_kept = ref.min_snapshots_to_keep or count or MIN_SNAPSHOTS_TO_KEEP.of(table)
            if ref.max_snapshot_age_ms is not None:
                before_ms = self.now_ms - ref.max_snapshot_age_ms
            ancestors = [*table.ancestors(table.snapshot_by_id(ref.snapshot_id))]
            on_a_branch.update(snapshot.snapshot_id for snapshot in ancestors)
            unread = [at for at, snapshot in enumerate(ancestors) if snapshot.snapshot_id in held]
            min_kept = max([min_kept, *unread])
            for depth, snapshot in enumerate(ancestors):
                if depth >= min_kept and snapshot.timestamp_ms < before_ms:
                    break
                kept.add(snapshot.snapshot_id)
        # A snapshot on no branch may be staged for publishing, so only its age can expire it.
        return [
            snapshot.snapshot_id
            for snapshot in table.snapshots
            if snapshot.snapshot_id not in kept
            and (snapshot.snapshot_id in on_a_branch or snapshot.timestamp_ms < default_ms)
        ]
