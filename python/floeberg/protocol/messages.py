"""The REST protocol's paths and replies."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from floeberg.catalog.state import Identifier
from floeberg.errors import CatalogError, InvalidArgumentError
from floeberg.protocol.vended import StorageCredential

NAMESPACES = "namespaces"
NAMESPACE = "namespaces/{namespace}"
PROPERTIES = f"{NAMESPACE}/properties"
REGISTER = f"{NAMESPACE}/register"
TABLES = f"{NAMESPACE}/tables"
TABLE = f"{TABLES}/{{table}}"
CREDENTIALS = f"{TABLE}/credentials"
RENAME = "tables/rename"

_T = TypeVar("_T")
_Loose = dict[str, Any] | None


class Config(msgspec.Struct, rename="kebab"):
    defaults: _Loose = None
    overrides: _Loose = None
    endpoints: list[str] | None = None
    idempotency_key_lifetime: str | None = None

    def key_lifetime_seconds(self) -> float:
        """Zero if the server makes no promise that can be understood."""
        amount = r"(?:(\d+(?:\.\d+)?){})?"
        pattern = f"P{amount.format('D')}T?{''.join(map(amount.format, 'HMS'))}"
        found = re.fullmatch(pattern, self.idempotency_key_lifetime or "")
        parts = zip(found.groups() if found else (), (86400, 3600, 60, 1), strict=False)
        return sum(float(count or 0) * unit for count, unit in parts)


class LoadedTable(msgspec.Struct, rename="kebab"):
    metadata: msgspec.Raw
    metadata_location: str | None = None
    config: _Loose = None
    storage_credentials: list[StorageCredential] | None = None


class Credentials(msgspec.Struct, rename="kebab"):
    storage_credentials: list[StorageCredential]


class TableName(msgspec.Struct):
    namespace: tuple[str, ...]
    name: str


class Page(msgspec.Struct, rename="kebab"):
    namespaces: list[tuple[str, ...]] | None = None
    identifiers: list[TableName] | None = None
    next_page_token: str | None = None


class Namespace(msgspec.Struct):
    properties: _Loose = None


def parse(body: bytes, kind: type[_T], source: object) -> _T:
    try:
        return msgspec.json.decode(body, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CatalogError(f"{source} did not answer as a REST catalog does: {error}") from None


class Paths:
    def __init__(self, settings: Mapping[str, str]) -> None:
        prefix = settings.get("prefix", "").strip("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._separator = unquote(settings.get("namespace-separator") or "%1F")

    def joined(self, namespace: Identifier) -> str:
        for level in namespace:
            if self._separator in level:
                raise InvalidArgumentError(
                    f"this catalog separates namespaces with {self._separator!r}, so {level!r} "
                    "cannot be one level"
                )
        return self._separator.join(namespace)

    def of(self, template: str, name: Identifier) -> str:
        """`name` is a table's if the template has one, else a namespace's."""
        namespace, table = (name[:-1], name[-1]) if "{table}" in template else (name, "")
        segments = {"namespace": self.joined(namespace), "table": table}
        # In a URL these would lead to another resource, however they are escaped.
        if {".", ".."} & {*segments.values()}:
            raise InvalidArgumentError("a REST catalog cannot have a name that is . or ..")
        return self._prefix + template.format(**{k: quote(v, "") for k, v in segments.items()})
