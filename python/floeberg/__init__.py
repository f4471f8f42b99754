"""Apache Iceberg for Python, with a Rust core.

Start with `load_catalog`, or with `open_table` to read a table that is in no catalog.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from floeberg.errors import (
    CatalogError,
    CommitConflictError,
    CommitStateUnknownError,
    CorruptFileError,
    FilterError,
    FloebergError,
    FloebergWarning,
    InternalError,
    InvalidArgumentError,
    NamespaceAlreadyExistsError,
    NamespaceNotEmptyError,
    NoSuchFileError,
    NoSuchNamespaceError,
    NoSuchSnapshotError,
    NoSuchTableError,
    QueryError,
    SchemaError,
    StorageError,
    TableAlreadyExistsError,
    UnsupportedError,
)

if TYPE_CHECKING:
    from floeberg._native import __version__
    from floeberg.api.cache import clear_cache, set_cache_size
    from floeberg.api.catalog import Catalog
    from floeberg.api.load_catalog import load_catalog
    from floeberg.api.open_table import open_table
    from floeberg.api.scan import Scan
    from floeberg.api.table import Table
    from floeberg.api.transaction import Transaction
    from floeberg.filters import Expression, col
    from floeberg.spec import Snapshot
    from floeberg.spec.schema import Field, Schema

# Imported on first use, so that the command line starts without pyarrow and the native module.
_LAZY = {
    "__version__": "_native",
    "Catalog": "api.catalog",
    "Expression": "filters",
    "Field": "spec.schema",
    "Scan": "api.scan",
    "Schema": "spec.schema",
    "Snapshot": "spec",
    "Table": "api.table",
    "Transaction": "api.transaction",
    "clear_cache": "api.cache",
    "col": "filters",
    "load_catalog": "api.load_catalog",
    "open_table": "api.open_table",
    "set_cache_size": "api.cache",
}

__all__ = [
    "Catalog",
    "CatalogError",
    "CommitConflictError",
    "CommitStateUnknownError",
    "CorruptFileError",
    "Expression",
    "Field",
    "FilterError",
    "FloebergError",
    "FloebergWarning",
    "InternalError",
    "InvalidArgumentError",
    "NamespaceAlreadyExistsError",
    "NamespaceNotEmptyError",
    "NoSuchFileError",
    "NoSuchNamespaceError",
    "NoSuchSnapshotError",
    "NoSuchTableError",
    "QueryError",
    "Scan",
    "Schema",
    "SchemaError",
    "Snapshot",
    "StorageError",
    "Table",
    "TableAlreadyExistsError",
    "Transaction",
    "UnsupportedError",
    "__version__",
    "clear_cache",
    "col",
    "load_catalog",
    "open_table",
    "set_cache_size",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module 'floeberg' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(f"floeberg.{_LAZY[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__]
