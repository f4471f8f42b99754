"""`open_table`, which reads a table that is in no catalog."""

import os
from collections.abc import Mapping

from floeberg.api.table import Table
from floeberg.catalog.names import absolute
from floeberg.catalog.static import StaticStore
from floeberg.spec.properties import as_strings


def open_table(
    location: str | os.PathLike[str],
    properties: Mapping[str, object] | None = None,
    *,
    relocate: Mapping[str, str | os.PathLike[str]] | None = None,
) -> Table:
    """Open a table for reading, without a catalog.

    In a folder, `version-hint.text` says which metadata file is current. Without that hint, the
    file with the highest version number is opened. To change the table, load it from its catalog or
    give it one with `Catalog.register_table`.

    Args:
        location: The path or URL of the table's folder, or of one of its metadata files.
        properties: Storage properties, such as `s3.endpoint`.
        relocate: For a table that was copied or moved, a mapping from the path prefixes that it
            records to where the files are now. Reading a path that no prefix matches is then an
            error.

    Returns:
        A read-only table.

    Raises:
        NoSuchTableError: If the folder holds no table metadata.
        NoSuchFileError: If the metadata file does not exist.
        InvalidArgumentError: If an argument is invalid, or the folder does not show which metadata
            file is current.
        CorruptFileError: If the metadata is damaged.
        UnsupportedError: If the table needs a feature that floeberg lacks, such as encryption.
        StorageError: If the storage cannot be reached, or refuses access.

    Example:
        >>> import floeberg as fb
        >>> catalog = fb.load_catalog(warehouse="lake")
        >>> _ = catalog.write("shop.sales", {"id": [1, 2]})
        >>> fb.open_table("lake/shop/sales").scan().to_arrow().to_pydict()
        {'id': [1, 2]}
    """
    moved = None
    if relocate is not None:
        moved = {os.fspath(old): absolute(new) for old, new in relocate.items()}
    store = StaticStore(absolute(location), as_strings(properties, "storage properties"), moved)
    return Table(store, store.load(()))


class StaticTable:
    """PyIceberg's spelling of `open_table`."""

    @staticmethod
    def from_metadata(
        metadata_location: str | os.PathLike[str], properties: Mapping[str, object] | None = None
    ) -> Table:
        """Open a table for reading, without a catalog, as `open_table` does.

        Args:
            metadata_location: The table's metadata file, or its folder.
            properties: Storage properties, such as `s3.endpoint`.

        Returns:
            The table, which is read-only.

        Raises:
            NoSuchFileError: If there is no table at the location.
            CorruptFileError: If its metadata is damaged.
        """
        return open_table(metadata_location, properties)
