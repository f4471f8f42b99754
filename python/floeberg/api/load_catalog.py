"""`load_catalog`, which connects to a catalog."""

from floeberg.api.catalog import Catalog
from floeberg.catalog.connect import open_backend


def load_catalog(name: str | None = None, **properties: object) -> Catalog:
    """Connect to a catalog: by its name in the configuration, or by `type`, `uri` and so on.

    `warehouse=` with no name, `type` or `uri` is the embedded catalog: SQLite in that folder. It
    reads no configuration, so an experiment cannot reach production.
    """
    return Catalog(open_backend(name, properties))
