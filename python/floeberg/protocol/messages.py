"""The bodies of the REST protocol's requests and replies, under the names that its spec uses.

msgspec encodes each class to its wire form, and decodes it again. Replies accept null for most
fields, because some servers send it.
"""

import operator
import re
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from floeberg.errors import CatalogError
from floeberg.spec.create import TableDefinition
from floeberg.spec.layout import FIRST_PARTITION_FIELD_ID, PartitionSpec, SortOrder
from floeberg.spec.properties import FORMAT_VERSION
from floeberg.spec.requirements import Requirement
from floeberg.spec.schema import Schema
from floeberg.spec.unknown import remove_unknown
from floeberg.spec.updates import Update
from floeberg.spec.view import ViewDefinition, ViewVersion
from floeberg.spec.view.updates import AssertViewUuid, ViewUpdate

if TYPE_CHECKING:
    AnyRequirement: TypeAlias = Requirement
    AnyUpdate: TypeAlias = Update
else:
    # To choose a class by its tag, msgspec needs the union of all of them.
    AnyRequirement = reduce(operator.or_, Requirement.__subclasses__())
    AnyUpdate = reduce(operator.or_, Update.__subclasses__())

_Reply = TypeVar("_Reply")
_Message = TypeVar("_Message", bound="Message")
_Properties = dict[str, Any] | None
"""The spec asks for strings, but some servers send numbers, booleans or nested objects."""


class Message(msgspec.Struct, rename="kebab"):
    """A JSON object whose keys are the field names, with hyphens for underscores."""


class TableIdentifier(Message):
    namespace: tuple[str, ...]
    name: str

    @classmethod
    def of(cls, identifier: tuple[str, ...]) -> "TableIdentifier":
        return cls(identifier[:-1], identifier[-1])


class StorageCredential(Message):
    """Storage settings for the locations that start with `prefix`."""

    prefix: str
    config: dict[str, str]


# Requests


class CreateNamespaceRequest(Message):
    namespace: tuple[str, ...]
    properties: dict[str, str] = {}


class UpdateNamespacePropertiesRequest(Message):
    removals: list[str] = []
    updates: dict[str, str] = {}


class CreateTableRequest(Message):
    name: str
    schema: Schema
    partition_spec: PartitionSpec | None = None
    write_order: SortOrder | None = None
    stage_create: bool = False
    properties: dict[str, str] = {}
    location: str | UnsetType | None = UNSET

    @classmethod
    def of(cls, name: str, definition: TableDefinition, *, stage: bool) -> "CreateTableRequest":
        properties = dict(definition.properties)
        if definition.is_version_stated:
            properties[FORMAT_VERSION] = str(definition.format_version)
        layout = definition.spec, definition.sort_order
        return cls(
            name, definition.schema, *layout, stage, properties, definition.location or UNSET
        )


class RegisterTableRequest(Message, omit_defaults=True):
    """Also the request that registers a view."""

    name: str
    metadata_location: str
    overwrite: bool = False


class CommitTableRequest(Message, kw_only=True):
    identifier: TableIdentifier | None = None
    requirements: Sequence[AnyRequirement]
    updates: Sequence[AnyUpdate]


class CommitTransactionRequest(Message):
    table_changes: Sequence[CommitTableRequest]


class CreateViewRequest(Message):
    name: str
    schema: Schema
    view_version: ViewVersion
    properties: dict[str, str] = {}
    location: str | UnsetType | None = UNSET

    @classmethod
    def of(cls, name: str, view: ViewDefinition) -> "CreateViewRequest":
        return cls(name, view.schema, view.version, view.properties, view.location or UNSET)


class CommitViewRequest(Message, kw_only=True):
    identifier: TableIdentifier | None = None
    requirements: Sequence[AssertViewUuid] = ()
    updates: Sequence[ViewUpdate]


class RenameTableRequest(Message):
    """Also the request that renames a view."""

    source: TableIdentifier
    destination: TableIdentifier


class PlanTableScanRequest(Message, omit_defaults=True):
    snapshot_id: int | None = None
    start_snapshot_id: int | None = None
    end_snapshot_id: int | None = None
    filter: Any = None
    case_sensitive: bool = True
    use_snapshot_schema: bool = False
    stats_fields: list[str] | None = None


class FetchScanTasksRequest(Message):
    plan_task: str


class RemoteSignRequest(Message, omit_defaults=True):
    region: str
    uri: str
    method: str
    headers: dict[str, list[str]]
    properties: dict[str, str] | None = None
    body: str | None = None


class ReportMetricsRequest(Message):
    report_type: Literal["scan-report", "commit-report"]
    metrics: Any = None


def decode_request(body: bytes, kind: type[_Message]) -> _Message:
    """Decode a request, which may have nulls and unknown keys, and lack ids that are optional."""
    try:
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError:
        document = msgspec.json.decode(body, type=dict[str, Any])
    remove_unknown(document, kind)
    _fill_in_ids(document)
    return msgspec.convert(document, kind)


def _fill_in_ids(value: Any) -> None:
    """The server assigns the id of a partition spec, and of a new table's partition fields."""
    match value:
        case {"partition-spec": {"fields": list(fields)} as spec}:
            spec.setdefault("spec-id", 0)
            for number, field in enumerate(fields, FIRST_PARTITION_FIELD_ID):
                if isinstance(field, dict):
                    field.setdefault("field-id", number)
        case {"action": "add-spec", "spec": dict(spec)}:
            spec.setdefault("spec-id", 0)
        case {"table-changes": list(parts)} | {"updates": list(parts)}:
            for part in parts:
                _fill_in_ids(part)


# Replies


class RemoteSignResult(Message):
    uri: str
    headers: dict[str, list[str]]


class RemoteSigningConfig(Message):
    properties: dict[str, str] | None = None
    headers: dict[str, list[str]] | None = None


class CatalogConfig(Message):
    defaults: _Properties = None
    overrides: _Properties = None
    endpoints: list[str] | None = None
    idempotency_key_lifetime: str | None = None

    def key_lifetime_seconds(self) -> float:
        """How long the server remembers an idempotency key. Zero if that is absent or invalid."""
        amount = r"(?:(\d+(?:\.\d+)?){})?"
        iso_duration = f"P{amount.format('D')}T?{''.join(map(amount.format, 'HMS'))}"
        found = re.fullmatch(iso_duration, self.idempotency_key_lifetime or "")
        parts = zip(found.groups() if found else (), (86400, 3600, 60, 1), strict=False)
        return sum(float(count or 0) * unit for count, unit in parts)


class LoadTableResult(Message):
    """Also the reply to a commit, which has only the first two fields."""

    metadata: msgspec.Raw
    metadata_location: str | None = None
    config: _Properties = None
    storage_credentials: list[StorageCredential] | None = None
    remote_signing_config: RemoteSigningConfig | None = None


class LoadViewResult(Message):
    metadata: msgspec.Raw
    metadata_location: str | None = None
    config: _Properties = None


class LoadCredentialsResponse(Message):
    storage_credentials: list[StorageCredential]


class ListNamespacesResponse(Message):
    namespaces: list[tuple[str, ...]] | None = None
    next_page_token: str | None = None


class ListTablesResponse(Message):
    """Also the reply that lists views."""

    identifiers: list[TableIdentifier] | None = None
    next_page_token: str | None = None


class GetNamespaceResponse(Message):
    properties: _Properties = None


class ErrorModel(Message):
    """What a failed request's reply holds under the key `error`."""

    message: str
    type: str
    code: int


def parse_reply(body: bytes, kind: type[_Reply], server: object) -> _Reply:
    """Decode a successful reply. `server` names its sender in the error."""
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CatalogError(f"{server} did not answer as a REST catalog does: {error}") from None


def parse_error(body: bytes, status: int) -> ErrorModel | None:
    """Decode a failed reply from a catalog, an OAuth2 server or a gateway. None for other text."""
    match json_or_none(body):
        case {"error": {"message": str(message)} as error}:
            return ErrorModel(message, str(error.get("type") or ""), status)
        case {"error": str(code)} as error:
            return ErrorModel(f"{code} {error.get('error_description') or ''}", "", status)
        case {"message": str(message)} | {"Message": str(message)}:
            return ErrorModel(message, "", status)
    return None


def json_or_none(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
