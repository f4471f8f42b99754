"""Catalogs. Each kind is imported on first use, with the library that it needs."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING

from floeberg.catalog.config import flatten, resolve
from floeberg.extras import require

if TYPE_CHECKING:
    from floeberg.catalog.base import Catalog

__all__ = ["load_catalog"]

_CLASSES = {
    "sql": "SqlCatalog",
    "rest": "RestCatalog",
    "glue": "GlueCatalog",
    "hive": "HiveCatalog",
}
_LIBRARIES = {"glue": "boto3", "hive": "thrift"}


def load_catalog(name: str | None = None, **properties: object) -> Catalog:
    """Connect to a catalog: by its name in the configuration, or by `type`, `uri` and so on.

    `warehouse=` with no name, `type` or `uri` is the embedded catalog: SQLite in that folder. It
    reads no configuration, so an experiment cannot reach production.
    """
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in properties.items()}
    flat = flatten(given)
    if name is None and "warehouse" in flat and "type" not in flat and "uri" not in flat:
        name, flat = "default", flat | {"type": "sql"}
    else:
        name, flat = resolve(name, given)
    if library := _LIBRARIES.get(flat["type"]):
        require(library, flat["type"], f"A catalog of type {flat['type']}")
    module = import_module(f"floeberg.catalog.{flat['type']}")
    catalog: Catalog = getattr(module, _CLASSES[flat["type"]])(name, **flat)
    return catalog
