"""Opens the back end that a catalog's name and properties describe."""

import os
from collections.abc import Mapping
from importlib import import_module

from floeberg.catalog.backend import Backend
from floeberg.catalog.config import resolve
from floeberg.catalog.known import misspelt_settings
from floeberg.extras import require
from floeberg.warn import warn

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
    name, flat = resolve(name, given)
    kind = flat["type"]
    for sentence in misspelt_settings(flat).values():
        warn(sentence)
    if library := _OPTIONAL_LIBRARIES.get(kind):
        require(library, kind, f"A catalog of type {kind}")
    backend_class: type[Backend] = getattr(
        import_module(f"floeberg.catalog.{kind}"), _CLASSES[kind]
    )
    return backend_class(name, flat)
