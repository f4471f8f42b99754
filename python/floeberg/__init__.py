"""Apache Iceberg for Python, with a Rust core.

Start with `load_catalog`, which gives a `Catalog` that creates and loads tables. A `Table` is read
through a `Scan`, and changed through its own methods or in a `Transaction`. To read a table that is
in no catalog, use `open_table`.

Everything public is reached from `import floeberg as fb`, and keeps working in later releases. The
paths of the modules inside the package, and the constructors of its classes, are not public.

Every error derives from `FloebergError`, and names the table, file, column or position at fault.
Warnings are `FloebergWarning`. Besides the errors that it lists, any call that touches storage or a
catalog can raise `StorageError`, `CorruptFileError` or `CatalogError`, and any call can raise
`UnsupportedError` for a feature that floeberg lacks.

floeberg logs through `logging`, under the name `floeberg`: retries and failed clean-ups as
warnings, commits and maintenance as info, and plans, scans and requests as debug. It adds no
handler, so Python prints the warnings on standard error until you configure logging.

Example:
    >>> import floeberg as fb
    >>> catalog = fb.load_catalog(warehouse="lake")
    >>> table = catalog.write("shop.sales", {"id": [1, 2], "price": [9.5, 4.0]})
    >>> table.scan("price > 5").to_arrow().to_pylist()
    [{'id': 1, 'price': 9.5}]
    >>> table.current_snapshot().summary["added-records"]
    '2'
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
    NoSuchViewError,
    QueryError,
    SchemaError,
    StorageError,
    TableAlreadyExistsError,
    UnsupportedError,
    ViewAlreadyExistsError,
)

if TYPE_CHECKING:
    from floeberg._native import __version__
    from floeberg.api.cache import clear_cache, set_cache_size
    from floeberg.api.catalog import Catalog
    from floeberg.api.load_catalog import load_catalog
    from floeberg.api.open_table import StaticTable, open_table
    from floeberg.api.scan import Scan
    from floeberg.api.serving import create_app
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
    "StaticTable": "api.open_table",
    "Table": "api.table",
    "Transaction": "api.transaction",
    "clear_cache": "api.cache",
    "col": "filters",
    "create_app": "api.serving",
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
    "NoSuchViewError",
    "QueryError",
    "Scan",
    "Schema",
    "SchemaError",
    "Snapshot",
    "StaticTable",
    "StorageError",
    "Table",
    "TableAlreadyExistsError",
    "Transaction",
    "UnsupportedError",
    "ViewAlreadyExistsError",
    "__version__",
    "clear_cache",
    "col",
    "create_app",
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
