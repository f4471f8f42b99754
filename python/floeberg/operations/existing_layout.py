"""Checks that an existing table agrees with the arguments that would have created a missing one."""

from collections.abc import Mapping, Sequence

from floeberg.catalog.backend import Backend
from floeberg.catalog.state import TableState
from floeberg.errors import InvalidArgumentError
from floeberg.spec import transforms
from floeberg.spec.properties import FORMAT_VERSION, checked_properties


def check_layout(
    backend: Backend,
    state: TableState,
    partition_by: Sequence[str] | None,
    sort_by: Sequence[str] | None,
    properties: Mapping[str, object] | None,
) -> None:
    """Like `check_agrees`, for properties as the user gave them. The catalog may override some."""
    effective = backend.with_defaults("table", properties)
    stated = {key: effective[key] for key in checked_properties(properties)}
    check_agrees(state, partition_by, sort_by, stated)


def check_agrees(
    state: TableState,
    partition_by: str | Sequence[str] | None,
    sort_by: str | Sequence[str] | None,
    properties: Mapping[str, str],
    identifier_fields: Sequence[str] = (),
    *,
    is_upsert: bool = False,
) -> None:
    """Raise if the caller gave a layout or properties that the table lacks."""
    metadata, schema = state.metadata, state.metadata.schema()

    def refuse(found: str, given: object, how: str) -> None:
        raise InvalidArgumentError(
            f"table {state.name!r} {found}, not {given!r}; leave the argument out, or change "
            f"the table with {how}"
        )

    if partition_by is not None:
        terms = transforms.terms_of(partition_by, "partition_by")
        fields = [field for field in metadata.spec().fields if field.transform != "void"]
        wanted = [transforms.parse_term(term, schema) for term in terms]
        if wanted != [(field.source_id, field.transform) for field in fields]:
            shown = [transforms.describe(field, schema) for field in fields]
            refuse(f"is partitioned by {shown}", terms, "update_spec")
    if sort_by is not None:
        terms = transforms.terms_of(sort_by, "sort_by")
        order = metadata.sort_order().fields
        if tuple(transforms.parse_sort_field(term, schema) for term in terms) != order:
            shown = [
                f"{transforms.describe(f, schema)} {f.direction} {f.null_order}" for f in order
            ]
            refuse(f"is sorted by {shown}", terms, "update_sort_order")
    keys = {schema.find_field(key).field_id for key in identifier_fields}
    # An upsert can use any key, if the table names none itself.
    is_free = is_upsert and not schema.identifier_field_ids
    if keys and keys != {*schema.identifier_field_ids} and not is_free:
        shown = sorted(schema.identifier_field_names())
        refuse(f"has the identifier fields {shown}", identifier_fields, "update_schema")
    stored = metadata.properties | {FORMAT_VERSION: str(metadata.format_version)}
    for key, value in properties.items():
        if stored.get(key) != value:
            refuse(f"has the property {key} = {stored.get(key)!r}", value, "set_properties")
