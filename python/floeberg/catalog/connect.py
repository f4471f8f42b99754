"""Opens the back end that a catalog's name and properties describe."""

import os
from collections.abc import Mapping
from importlib import import_module

from floeberg.catalog.backend import Backend
from floeberg.catalog.config import flatten, resolve
from floeberg.extras import require

_CLASSES = {
    "sql": "SqlBackend",
    "rest": "RestBackend",
    "glue": "GlueBackend",
    "hive": "HiveBackend",
}
_OPTIONAL_LIBRARIES = {"glue": "boto3", "hive": "thrift"}


def open_backend(name: str | None, properties: Mapping[str, object]) -> Backend:
    """Takes the arguments of `load_catalog`, and imports only the back end that they ask for."""
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in properties.items()}
    flat = flatten(given)
    is_embedded = name is None and "warehouse" in flat and "type" not in flat and "uri" not in flat
    name, flat = ("default", flat | {"type": "sql"}) if is_embedded else resolve(name, given)
    kind = flat["type"]
    if library := _OPTIONAL_LIBRARIES.get(kind):
        require(library, kind, f"A catalog of type {kind}")
    backend_class: type[Backend] = getattr(
        import_module(f"floeberg.catalog.{kind}"), _CLASSES[kind]
    )
    return backend_class(name, flat)
