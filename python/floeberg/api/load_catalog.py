"""`load_catalog`, which connects to a catalog."""

from floeberg.api.catalog import Catalog
from floeberg.catalog.connect import open_backend


def load_catalog(name: str | None = None, **properties: object) -> Catalog:
    """Connect to an SQL, REST, Glue or Hive catalog.

    `warehouse=` without a name, `type` or `uri` opens the embedded catalog, an SQLite file in that
    folder. This reads no configuration, so an experiment cannot reach a production catalog.

    Otherwise the properties come from `.floeberg.yaml` or `.pyiceberg.yaml`, then from environment
    variables such as `FLOEBERG_CATALOG__PROD__URI`, and then from the arguments. Later sources
    override earlier ones. Only a REST catalog is contacted at once; others connect on first use.

    If there are no arguments and no default catalog is configured, it opens the embedded catalog in
    the folder that `FLOEBERG_WAREHOUSE` names, or else the one that the current folder is inside.

    Args:
        name: The catalog's name in the configuration. Leave it out for the default catalog.
        **properties: Catalog and storage properties as PyIceberg names them, such as `uri`, `type`,
            `warehouse` or `token`. Pass dotted ones, such as `s3.endpoint`, with `**{...}`.

    Returns:
        The catalog.

    Raises:
        InvalidArgumentError: If the catalog has no `uri` or `type`, or a property or a
            configuration file is invalid.
        UnsupportedError: If this type of catalog needs a package that is not installed, or the
            `auth.type` is not supported.
        CatalogError: If a REST catalog cannot be reached, or refuses the credentials.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> table = catalog.write("shop.sales", {"id": [1, 2]})
        >>> with fb.load_catalog("default", uri="sqlite:///lake/catalog.db") as same:
        ...     same.list_tables("shop")
        [('shop', 'sales')]
    """
    return Catalog(open_backend(name, properties))
