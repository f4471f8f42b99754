"""Makes a catalog into a REST catalog that other engines can use."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from floeberg.api.catalog import Catalog
from floeberg.errors import InvalidArgumentError

if TYPE_CHECKING:
    from floeberg.server.app import Application


def create_app(
    catalog: Catalog,
    *,
    access: str | os.PathLike[str] | None = None,
    read_only: bool = False,
    allowed_hosts: Sequence[str] = (),
    allowed_locations: Sequence[str | os.PathLike[str]] = (),
) -> Application:
    """Create the ASGI application that `floeberg serve` runs, to run it in a server of your own.

    It serves the catalog through Iceberg's REST protocol, and needs the extra `server`.

    Args:
        catalog: The catalog to serve.
        access: The access file, which names the clients and their grants. Without one, anyone who
            can reach the application may do anything.
        read_only: Whether to refuse every change.
        allowed_hosts: The host names that requests may be addressed to, besides those of loopback.
            `"*"` stands for any.
        allowed_locations: Folders in which clients with `admin` on all namespaces may put tables as
            they like. Otherwise a table gets a folder directly in its namespace's folder.

    Returns:
        The application. It runs on asyncio.

    Raises:
        InvalidArgumentError: If the access file cannot be read or is not valid.
        UnsupportedError: If the extra is not installed.

    Example:
        >>> import floeberg as fb
        >>> app = fb.create_app(fb.load_catalog(warehouse="lake"), read_only=True)
    """
    from floeberg.server.access import Access
    from floeberg.server.app import App
    from floeberg.server.places import Places

    if not isinstance(catalog, Catalog):
        raise InvalidArgumentError(f"create_app takes a Catalog, not a {type(catalog).__name__}")
    if any(isinstance(each, str | os.PathLike) for each in (allowed_hosts, allowed_locations)):
        raise InvalidArgumentError("allowed_hosts and allowed_locations take lists")
    backend, clients = catalog._backend, Access(access, read_only)
    return App(backend, clients, Places(backend, allowed_locations), allowed_hosts, read_only)
