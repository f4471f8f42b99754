"""Reads a table's clustering from its properties, and makes one from a user's terms."""

import zlib
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from floeberg.errors import InvalidArgumentError, SchemaError
from floeberg.spec.layout import MAX_CLUSTER_FIELDS, ClusterField, Clustering
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.properties import CLUSTERING
from floeberg.spec.schema.model import Schema
from floeberg.spec.transforms import describe, parse_term, source_problem, terms_of


def parse_cluster_by(given: str | Sequence[str], schema: Schema) -> tuple[ClusterField, ...]:
    """The fields for terms such as `x` and `day(ts)`."""
    terms, fields = terms_of(given, "cluster_by"), list[ClusterField]()
    if not 1 <= len(terms) <= MAX_CLUSTER_FIELDS:
        raise InvalidArgumentError(
            f"cluster_by takes from 1 to {MAX_CLUSTER_FIELDS} columns, not {len(terms)}"
        )
    for term in terms:
        try:
            field = ClusterField(*parse_term(term, schema))
        except SchemaError as error:
            message = str(error).replace("partition or sort by", "cluster by")
            raise SchemaError(message, column=error.column) from None
        if field.transform == "void":
            raise InvalidArgumentError(f"cannot cluster by {term}, which is always null")
        if field in fields:
            raise InvalidArgumentError(f"cluster_by has {term!r} twice")
        fields.append(field)
    return tuple(fields)


def cluster_fields(metadata: TableMetadata) -> list[ClusterField]:
    """The fields of the table's clustering, without those whose column has been dropped."""
    clustering, paths = CLUSTERING.of(metadata), metadata.schema().paths
    return [
        field
        for field in (clustering.fields if clustering else ())
        if field.source_id in paths and not source_problem(paths[field.source_id], field.transform)
    ]


def cluster_terms(metadata: TableMetadata) -> list[str]:
    """The same as terms, to show to a user. A property that cannot be read gives none."""
    with suppress(InvalidArgumentError):
        return [describe(field, metadata.schema()) for field in cluster_fields(metadata)]
    return []


def mark_of(clustering: Clustering) -> str:
    """What the names of files have in them if they were written with this clustering."""
    return f"{zlib.crc32(msgspec.json.encode(clustering)):08x}"
