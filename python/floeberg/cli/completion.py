"""Suggests table names to a shell. Typer itself completes the commands and the options."""

import os
import re
import warnings
from contextlib import suppress

import typer

from floeberg.errors import FloebergError

# Shells expand the words that they are offered, so a name with any other character is left out.
_PLAIN_NAME = re.compile(r"\w[\w.-]*")


def table_names(context: typer.Context, incomplete: str) -> list[str]:
    """The tables of an embedded catalog. Any other could keep the shell waiting on the network."""
    from floeberg.api.load_catalog import load_catalog
    from floeberg.catalog.config import default_warehouse
    from floeberg.sql.names import every_table

    warehouse, catalog = (
        context.params.get(name) or context.find_root().params.get(name)
        for name in ("warehouse", "catalog")
    )
    with suppress(FloebergError, OSError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        folder = None if catalog else warehouse or default_warehouse()
        if folder and os.path.isfile(os.path.join(os.path.expanduser(folder), "catalog.db")):
            names = map(".".join, every_table(load_catalog(warehouse=folder)._backend) or ())
            return [n for n in names if n.startswith(incomplete) and _PLAIN_NAME.fullmatch(n)]
    return []
