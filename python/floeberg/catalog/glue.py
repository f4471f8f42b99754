"""The back end for the AWS Glue Data Catalog."""

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from botocore import exceptions as boto
from botocore.config import Config

from floeberg.catalog.hive_types import (
    ENTRY_TYPES,
    TYPE_PARAMETERS,
    database_of,
    hive_type,
    iceberg_kind,
    not_iceberg,
)
from floeberg.catalog.metastore import MetastoreBackend
from floeberg.catalog.names import dotted, folder_name
from floeberg.catalog.per_process import PerProcess
from floeberg.catalog.state import Identifier, Kind, State
from floeberg.errors import (
    CatalogError,
    CommitConflictError,
    CommitStateUnknownError,
    FloebergError,
    InvalidArgumentError,
    NamespaceNotEmptyError,
)
from floeberg.spec.metadata import TableMetadata
from floeberg.spec.view import ViewMetadata
from floeberg.storage.aws import aws_session
from floeberg.storage.settings import flag, number

_LOG = logging.getLogger(__name__)
_NOT_FOUND = "EntityNotFoundException"
_EXISTS = "AlreadyExistsException"
_STALE = "ConcurrentModificationException"
# The fields of an entry that Glue accepts in an update. It returns others too.
_TABLE_INPUT = (
    *("Description", "Owner", "LastAccessTime", "LastAnalyzedTime", "Retention"),
    *("StorageDescriptor", "PartitionKeys", "TableType", "Parameters"),
)
_DATABASE_INPUT = ("CreateTableDefaultPermissions", "TargetDatabase", "FederatedDatabase")
_DATABASE_FIELDS = {"location": "LocationUri", "comment": "Description"}


class GlueError(CatalogError):
    """A call failed. With `in_doubt`, it or an earlier attempt may still have taken effect."""

    def __init__(self, message: str, code: str = "", in_doubt: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.in_doubt = in_doubt


class GlueBackend(MetastoreBackend):
    """Tables in AWS Glue. A commit succeeds only if the entry has the version that it read."""

    def __init__(self, name: str, properties: Mapping[str, str]) -> None:
        super().__init__(name, properties)
        self._clients: PerProcess[Any] = PerProcess()
        self._skip_archive = flag(properties, "glue.skip-archive", True)

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def _read_pointer(self, identifier: Identifier, kind: Kind) -> str:
        return str(self._table(identifier, kind)["Parameters"]["metadata_location"])

    def _check_new(self, identifier: Identifier, kind: Kind) -> None:
        self._check_new_name(identifier[-1])

    def _check_new_name(self, name: str) -> None:
        checked = not flag(self.properties, "glue.skip-name-validation")
        if checked and not re.fullmatch(r"\w{1,255}", name, re.ASCII):
            raise InvalidArgumentError(
                f"Spark would refuse the name {name!r} in Glue: use letters, digits and _, or set "
                "glue.skip-name-validation"
            )

    def _create_pointer(self, new: State) -> None:
        try:
            self._create_entry(new.identifier, _table_input({}, new))
        except CatalogError as error:
            cause = error.__cause__ or error
            if not (isinstance(cause, GlueError) and cause.in_doubt):
                raise
            raise CommitStateUnknownError(f"{new.name} may have been created: {cause}") from None

    def _swap_pointer(self, base: State, new: State) -> None:
        entry = self._table(base.identifier, base.kind)
        conflict = CommitConflictError(f"another writer has changed {base.kind} {base.name!r}")
        if entry["Parameters"]["metadata_location"] != base.metadata_location:
            raise conflict
        if not entry.get("VersionId"):
            raise CatalogError(f"Glue gave no version of {base.name!r}, so no commit is safe")
        try:
            self._call(
                "update_table",
                DatabaseName=database_of(base.identifier[:-1]),
                TableInput={"Name": entry["Name"], **_table_input(entry, new)},
                VersionId=entry["VersionId"],
                SkipArchive=self._skip_archive,
            )
        except GlueError as error:
            if error.code == _STALE:
                raise conflict from None
            if error.in_doubt:
                raise CommitStateUnknownError(f"{base.name} may have changed: {error}") from None
            if error.code == _NOT_FOUND:
                raise self._missing(base.identifier, base.kind) from None
            raise

    def _namespace_folder(self, namespace: Identifier) -> str:
        return f"{folder_name(database_of(namespace))}.db"

    def _list(self, namespace: Identifier, kind: Kind) -> list[Identifier]:
        entries = self._entries(namespace)
        return [
            (*namespace, e["Name"])
            for e in entries
            if iceberg_kind(e.get("Parameters", {})) == kind
        ]

    def _drop(self, identifier: Identifier, kind: Kind) -> None:
        self._table(identifier, kind)
        self._delete_entry(identifier, kind)

    def _rename(self, source: Identifier, target: Identifier, kind: Kind) -> None:
        # Glue cannot rename, so copy the entry and delete the source. If the source receives a
        # commit in the meantime, delete the copy instead.
        entry = self._table(source, kind)
        self._create_entry(target, {key: entry[key] for key in _TABLE_INPUT if key in entry})
        try:
            if self._read_pointer(source, kind) != entry["Parameters"]["metadata_location"]:
                raise CommitConflictError(f"{kind} {dotted(source)!r} changed while being renamed")
            self._delete_entry(source, kind)
        except FloebergError as error:
            # If the source may have been deleted, keep the copy: it could be the only entry left.
            if not (isinstance(error, GlueError) and error.in_doubt):
                self._undo_copy(target, kind)
            raise

    def _undo_copy(self, target: Identifier, kind: Kind) -> None:
        try:
            self._delete_entry(target, kind)
        except CatalogError as error:
            _LOG.warning(
                "a rename failed, and its new Glue entry %r could not be deleted (%s); drop that "
                "table without purging it",
                dotted(target),
                type(error).__name__,
            )

    def create_namespace(self, namespace: Identifier, properties: dict[str, str]) -> None:
        self._check_new_name(database_of(namespace))
        try:
            self._call("create_database", DatabaseInput=_database_input(namespace, properties))
        except GlueError as error:
            if error.code != _EXISTS:
                raise
            raise self._namespace_taken(namespace) from None

    def list_namespaces(self, parent: Identifier) -> list[Identifier]:
        if parent:
            self._database(parent)
            return []
        return [(entry["Name"],) for entry in self._pages("get_databases", "DatabaseList")]

    def namespace_properties(self, namespace: Identifier) -> dict[str, str]:
        return _database_properties(self._database(namespace))

    def update_namespace(
        self, namespace: Identifier, removals: set[str], updates: dict[str, str]
    ) -> None:
        entry = self._database(namespace)
        kept = {k: v for k, v in _database_properties(entry).items() if k not in removals}
        changed = {key: entry[key] for key in _DATABASE_INPUT if key in entry}
        changed |= _database_input(namespace, kept | updates)
        self._call("update_database", Name=database_of(namespace), DatabaseInput=changed)

    def drop_namespace(self, namespace: Identifier) -> None:
        # Glue itself would drop the database together with all its tables, of any kind.
        if self._entries(namespace):
            raise NamespaceNotEmptyError(
                f"namespace {dotted(namespace)!r} still holds tables or views"
            )
        self._call("delete_database", Name=database_of(namespace))

    def _table(self, identifier: Identifier, kind: Kind) -> dict[str, Any]:
        try:
            entry: dict[str, Any] = self._call("get_table", **_address(identifier))["Table"]
        except GlueError as error:
            if error.code != _NOT_FOUND:
                raise
            raise self._missing(identifier, kind) from None
        parameters = entry.get("Parameters", {})
        if not (found := iceberg_kind(parameters)) or not parameters.get("metadata_location"):
            raise not_iceberg(identifier, kind, "Glue")
        if found != kind:
            raise self._missing(identifier, kind, found)
        return entry

    def _create_entry(self, identifier: Identifier, entry: Mapping[str, Any]) -> None:
        database, name = database_of(identifier[:-1]), identifier[-1].lower()
        self._check_new_name(name)
        try:
            self._call("create_table", DatabaseName=database, TableInput={"Name": name, **entry})
        except GlueError as error:
            if error.code == _EXISTS:
                raise self._table_taken(identifier) from error
            if error.code == _NOT_FOUND:
                raise self._no_namespace(identifier[:-1]) from error
            raise

    def _delete_entry(self, identifier: Identifier, kind: Kind) -> None:
        try:
            self._call("delete_table", **_address(identifier))
        except GlueError as error:
            if error.code != _NOT_FOUND:
                raise
            if not error.in_doubt:
                raise self._missing(identifier, kind) from None

    def _database(self, namespace: Identifier) -> dict[str, Any]:
        try:
            return dict(self._call("get_database", Name=database_of(namespace))["Database"])
        except GlueError as error:
            if error.code != _NOT_FOUND:
                raise
            raise self._no_namespace(namespace) from None

    def _entries(self, namespace: Identifier) -> list[dict[str, Any]]:
        self._database(namespace)
        return list(self._pages("get_tables", "TableList", DatabaseName=database_of(namespace)))

    def _pages(self, operation: str, key: str, **arguments: str) -> Iterator[dict[str, Any]]:
        while True:
            page = self._call(operation, **arguments)
            yield from page[key]
            if not page.get("NextToken"):
                return
            arguments["NextToken"] = page["NextToken"]

    def _call(self, operation: str, **arguments: Any) -> Any:
        if catalog_id := self.properties.get("glue.id"):
            arguments["CatalogId"] = catalog_id
        doing = f"{operation} failed in Glue catalog {self.name!r}"
        try:
            return getattr(self._client(), operation)(**arguments)
        except boto.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            details = error.response.get("ResponseMetadata", {})
            in_doubt = details.get("RetryAttempts") or details.get("HTTPStatusCode", 500) >= 500
            # Glue's message about a wrong signature quotes the request, session token included.
            message = "the secret key or the clock is wrong" if "Signature" in code else error
            in_doubt = bool(in_doubt) or "Timeout" in code
            raise GlueError(f"{doing}: {message}", code, in_doubt) from None
        except boto.NoRegionError:
            raise GlueError(f"{doing}: no region is set; set glue.region") from None
        except InvalidArgumentError:
            raise
        except (boto.BotoCoreError, ValueError) as error:
            unsent = isinstance(error, boto.ParamValidationError | boto.NoCredentialsError)
            raise GlueError(f"{doing}: {error}", in_doubt=not unsent) from None

    def _client(self) -> Any:
        if (client := self._clients.get(os.getpid())) is None:
            settings = self.properties
            retries = {
                "max_attempts": int(number(settings, "glue.max-retries", 10)),
                "mode": settings.get("glue.retry-mode") or "standard",
            }
            timeout = number(settings, "glue.request-timeout", 60) or None
            client = self._clients[os.getpid()] = aws_session(settings, "glue").client(
                "glue",
                endpoint_url=settings.get("glue.endpoint") or None,
                config=Config(retries=retries, connect_timeout=10, read_timeout=timeout),
            )
            client.meta.events.register("request-created.glue", _before_attempt)
            client.meta.events.register("needs-retry.glue", _after_attempt)
        return client


def _before_attempt(request: Any, operation_name: str, **_: object) -> None:
    """Log a retry. botocore retries by itself, and the attempts of a call share one `context`."""
    if failure := request.context.get("floeberg.last-attempt"):
        attempt, result, ended = failure
        message = "attempt %d of Glue's %s failed: %s; retrying after a wait of %.3f s"
        _LOG.warning(message, attempt, operation_name, result, time.perf_counter() - ended)
    request.context["floeberg.started"] = time.perf_counter()


def _after_attempt(
    response: Any,
    caught_exception: Exception | None,
    operation: Any,
    attempts: int,
    request_dict: dict[str, Any],
    **_: object,
) -> None:
    """Log an attempt. An error's message is left out, since it can quote credentials."""
    context, ended = request_dict["context"], time.perf_counter()
    result = f"HTTP {response[0].status_code}" if response else type(caught_exception).__name__
    context["floeberg.last-attempt"] = attempts, result, ended
    _LOG.debug(
        "Glue's %s: %s in %.1f ms, %d bytes sent, %d received",
        operation.name,
        result,
        (ended - context.get("floeberg.started", ended)) * 1000,
        len(request_dict["body"]),
        len(response[0].content) if response else 0,
    )


def _address(identifier: Identifier) -> dict[str, str]:
    return {"DatabaseName": database_of(identifier[:-1]), "Name": identifier[-1].lower()}


def _table_input(entry: Mapping[str, Any], table: State) -> dict[str, Any]:
    """Point `entry` to `table`, keeping the parameters and comments that others have set."""
    kept = {key: entry[key] for key in _TABLE_INPUT if key in entry}
    parameters = dict(kept.get("Parameters", {}))
    if previous := parameters.get("metadata_location"):
        parameters["previous_metadata_location"] = previous
    parameters |= {
        "table_type": TYPE_PARAMETERS[table.kind],
        "metadata_location": table.metadata_location,
    }
    descriptor = kept.get("StorageDescriptor", {})
    comments = {column["Name"]: column.get("Comment") for column in descriptor.get("Columns", [])}
    descriptor = descriptor | {
        "Location": table.metadata.location,
        "Columns": _columns(table.metadata, comments),
    }
    if description := table.metadata.properties.get("comment"):
        kept["Description"] = description[:2048]
    return kept | {
        "TableType": ENTRY_TYPES[table.kind],
        "Parameters": parameters,
        "StorageDescriptor": descriptor,
    }


def _columns(
    metadata: TableMetadata | ViewMetadata, comments: Mapping[str, str | None]
) -> list[dict[str, Any]]:
    """The current columns, then those of earlier schemas, since permissions go by column name."""
    columns: dict[str, dict[str, Any]] = {}
    for schema in (metadata.schema(), *metadata.schemas):
        current = schema.schema_id == metadata.schema().schema_id
        for field in schema.fields:
            column: dict[str, Any] = {"Name": field.name, "Type": hive_type(field.field_type)}
            column["Parameters"] = {
                "iceberg.field.id": str(field.field_id),
                "iceberg.field.optional": str(field.optional).lower(),
                "iceberg.field.current": str(current).lower(),
            }
            if comment := field.doc or comments.get(field.name.lower()):
                column["Comment"] = " ".join(comment.split())[:255]
            columns.setdefault(field.name.lower(), column)
    return list(columns.values())


def _database_input(namespace: Identifier, properties: Mapping[str, str]) -> dict[str, Any]:
    return {
        "Name": database_of(namespace),
        "Parameters": {k: v for k, v in properties.items() if k not in _DATABASE_FIELDS},
        **{field: properties[key] for key, field in _DATABASE_FIELDS.items() if key in properties},
    }


def _database_properties(entry: Mapping[str, Any]) -> dict[str, str]:
    fields = {key: entry[field] for key, field in _DATABASE_FIELDS.items() if entry.get(field)}
    return {**(entry.get("Parameters") or {}), **fields}
