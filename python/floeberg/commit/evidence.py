"""Works out what became of a request, from a version of the table loaded after it was sent."""

from contextlib import suppress

from floeberg.catalog.request import CommitRequest, Outcome
from floeberg.catalog.state import TableState
from floeberg.catalog.store import has_lost_snapshots, is_same_table
from floeberg.commit.journal import shows_commit
from floeberg.errors import FloebergError
from floeberg.spec.apply import apply_updates
from floeberg.spec.codec import decode_metadata
from floeberg.spec.metadata import TableMetadata, had_predecessors
from floeberg.spec.requirements import check_requirements


def was_applied(request: CommitRequest, now: TableState | None) -> bool | None:
    """Whether the request has been applied, or None if the table no longer shows that."""
    if request.is_creation:
        return now is not None and now.metadata.table_uuid == request.expected.table_uuid
    if now is None or not is_same_table(request.base, now):
        return None
    base = request.base.metadata_location
    versions = [*(e.metadata_file for e in now.metadata.metadata_log), now.metadata_location]
    # If the client wrote the metadata file, a log that reaches back far enough settles it.
    if request.metadata_location and {base, request.metadata_location} & {*versions}:
        return request.metadata_location in versions
    shows = _shows_snapshots if request.snapshots else _shows_effects
    if (shown := shows(request, now.metadata)) is not None:
        return shown
    if not now.has_history:
        # A change without snapshots that does not show can safely be made again.
        return shows_commit(request, now) if request.snapshots else False
    # The changes may have expired or been overwritten since, so search the versions in between.
    if base in versions:
        with suppress(FloebergError):
            return any(
                shows(request, decode_metadata(now.storage.read(file), file))
                for file in filter(None, versions[versions.index(base) + 1 : -1])
            )
    return False if request.snapshots and not _may_have_expired(request.base, now) else None


def outcome_if_delayed(request: CommitRequest, now: TableState | None) -> Outcome:
    """The outcome of a request that is not applied so far, given that a copy may still arrive."""
    if now is None:
        # A late copy could still create the table with its first rows, except in a metastore. If
        # that refused the name and shows no table, the name belongs to a non-Iceberg entry.
        could_create = request.is_creation and request.snapshots and not request.metadata_location
        return Outcome.UNKNOWN if could_create else Outcome.REFUSED
    if request.is_creation:
        return Outcome.FAILED
    if request.metadata_location:
        # Such a request swaps the pointer only from the version that it is based on.
        has_moved = now.metadata_location != request.base.metadata_location
        return Outcome.FAILED if has_moved else Outcome.UNKNOWN
    for snapshot in request.snapshots:
        # A catalog accepts each snapshot id and each sequence number only once.
        is_late = 0 < snapshot.sequence_number <= now.metadata.last_sequence_number
        if is_late or now.metadata.snapshot_by_id(snapshot.snapshot_id):
            return Outcome.FAILED
    try:
        check_requirements(now.metadata, request.requirements)
        apply_updates(now.metadata, request.updates, 0)
    except FloebergError:
        return Outcome.REFUSED
    return Outcome.UNKNOWN


def _shows_snapshots(request: CommitRequest, metadata: TableMetadata) -> bool | None:
    """Whether the request's snapshots were added, or None if they may have expired since."""
    for snapshot in request.snapshots:
        # Every attempt at a commit uses the same ids, but each has manifest lists of its own.
        if found := metadata.snapshot_by_id(snapshot.snapshot_id):
            return found.manifest_list == snapshot.manifest_list
    number = request.snapshots[0].sequence_number
    taken = (snapshot.sequence_number for snapshot in metadata.snapshots)
    return False if number and (number > metadata.last_sequence_number or number in taken) else None


def _may_have_expired(base: TableState, now: TableState) -> bool:
    """Whether any snapshot may have expired between the two versions of the table."""
    known, kept = base.metadata.snapshot_by_id, now.metadata.snapshot_by_id
    new = (snapshot for snapshot in now.metadata.snapshots if not known(snapshot.snapshot_id))
    return has_lost_snapshots(base, now) or any(
        had_predecessors(snapshot) and not kept(snapshot.parent_snapshot_id) for snapshot in new
    )


def _shows_effects(request: CommitRequest, metadata: TableMetadata) -> bool | None:
    """True if applying the request again would change nothing, and None otherwise.

    That is the only evidence for a request without snapshots, which has no id to look for.
    """
    with suppress(FloebergError):
        if _updatable_parts(apply_updates(metadata, request.updates, 0)) == _updatable_parts(
            metadata
        ):
            return True
    return None


def _updatable_parts(metadata: TableMetadata) -> tuple[object, ...]:
    return (
        metadata.format_version,
        metadata.location,
        metadata.schemas,
        metadata.current_schema_id,
        metadata.partition_specs,
        metadata.default_spec_id,
        metadata.sort_order(),
        metadata.properties,
        metadata.refs,
        {snapshot.snapshot_id for snapshot in metadata.snapshots},
        metadata.statistics,
        metadata.partition_statistics,
    )
