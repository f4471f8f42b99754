"""Decides the clustering that a compaction works by, and encodes it for the core."""

from collections.abc import Sequence

import msgspec

from floeberg.catalog.state import TableState
from floeberg.errors import InvalidArgumentError
from floeberg.maintenance.arguments import positive
from floeberg.spec.clustering import cluster_fields, mark_of, parse_cluster_by
from floeberg.spec.layout import Clustering
from floeberg.spec.properties import CLUSTERING


def new_clustering(
    state: TableState, cluster_by: str | Sequence[str] | None, file_size: int | None
) -> str | None:
    """The table property that these arguments ask for, or None if the table has it already."""
    old = CLUSTERING.of(state.metadata)
    if cluster_by is not None:
        fields = parse_cluster_by(cluster_by, state.metadata.schema())
    elif old and cluster_fields(state.metadata):
        fields = old.fields
    else:
        why = "has lost all its clustering columns" if old else "has no clustering yet"
        raise InvalidArgumentError(f"table {state.name!r} {why}; name the columns with cluster_by")
    if file_size is not None:
        file_size = positive("target_file_size_bytes", file_size)
    new = Clustering(fields, file_size or (old.target_file_size_bytes if old else None))
    return None if new == old else msgspec.json.encode(new).decode()


def core_clustering(state: TableState) -> dict[str, object] | None:
    """The table's clustering as the core takes it, or None if there is nothing to cluster by.

    Dropping a column does not change the mark, so the files that were clustered stay as they are.
    """
    clustering, fields = CLUSTERING.of(state.metadata), cluster_fields(state.metadata)
    return {"fields": fields, "mark": mark_of(clustering)} if clustering and fields else None
