"""Opens a table in PyIceberg, for the libraries that accept only PyIceberg's tables."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from floeberg.catalog.backend import Backend
from floeberg.catalog.sql import SqlBackend
from floeberg.catalog.state import TableState
from floeberg.catalog.store import TableStore
from floeberg.errors import UnsupportedError


def open_in_pyiceberg(store: TableStore, state: TableState) -> Any:
    """Use PyIceberg's own catalog classes, because Polars makes them anew from their properties."""
    if state.relocate:
        raise UnsupportedError(
            f"table {state.name!r} is read from another folder than it records, which PyIceberg "
            "cannot do"
        )
    if not isinstance(store, Backend):
        static = import_module("pyiceberg.table").StaticTable
        return static.from_metadata(state.metadata_location, dict(state.storage_properties))
    properties = _nested(store.properties)
    if isinstance(store, SqlBackend):
        properties["uri"] = store.database.url()
    kind = properties["type"]
    try:
        module = import_module(f"pyiceberg.catalog.{kind}")
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f"PyIceberg needs {error.name} for this catalog: pip install 'pyiceberg[{kind}]'"
        ) from error
    # PyIceberg's `load_catalog` would mix in the configuration of any catalog of the same name.
    catalog = getattr(module, f"{kind.title()}Catalog")(store.name, **properties)
    return catalog.load_table(state.identifier)


def _nested(flat: Mapping[str, str]) -> dict[str, Any]:
    """PyIceberg takes the settings under `auth` and `ssl` as nested dicts, with their own types."""
    properties: dict[str, Any] = {}
    for key, text in flat.items():
        if not key.startswith(("auth.", "ssl.")):
            properties[key] = text
            continue
        *outer, name = key.replace("-", "_").split(".")
        block = properties
        for level in outer:
            block = block.setdefault(level, {})
        if name == "scopes":
            block[name] = text.replace(",", " ").split()
        elif name in ("expires_in", "refresh_margin"):
            block[name] = float(text)
        else:
            is_text = name in ("username", "password", "client_id", "client_secret")
            block[name] = text if is_text else {"true": True, "false": False}.get(text, text)
    return properties
