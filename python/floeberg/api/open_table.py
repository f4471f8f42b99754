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
    """Open a table for reading, by its metadata file or its folder.

    In a folder, `version-hint.text` names the version; without one, the highest-numbered metadata
    file is taken. `properties` are storage settings, such as `s3.endpoint`. `relocate` maps the
    path prefixes that the table records to where the files are now; any other path is an error.
    """
    moved = None
    if relocate is not None:
        moved = {os.fspath(old): absolute(new) for old, new in relocate.items()}
    store = StaticStore(absolute(location), as_strings(properties, "storage properties"), moved)
    return Table(store, store.load(()))
