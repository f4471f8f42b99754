"""The command `doctor`, which checks a catalog's configuration and changes nothing."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Mapping
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument

from floeberg.cli import messages, remedies
from floeberg.cli.locate import open_catalog
from floeberg.cli.options import CatalogName, Warehouse
from floeberg.errors import CatalogError, FloebergError, FloebergWarning, hide_url_secrets

if TYPE_CHECKING:
    from floeberg import Catalog, Table
    from floeberg.catalog.config import Setting

_STEPS = (remedies.REACH, remedies.LOGIN, remedies.LIST)
_READ = "read a table"
_MOST_NAMESPACES = 50
_PLAIN = r"(?i)header\.x-iceberg|(table|view)-\w+\.(write|commit|history|format-version)"
_SECRET = re.compile(
    r"token$|secret|credential$|password|key$|key-id|connection-string|proxy",
    re.IGNORECASE,
)


def doctor(
    table: Annotated[
        str | None,
        Argument(metavar="[TABLE]", help="The table to read. By default, the first one found."),
    ] = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Check a catalog's settings, connection and storage, and suggest remedies.

    It changes nothing and hides secrets. It exits with 1 if a check fails.
    """
    from floeberg.catalog.config import find_settings, resolve
    from floeberg.catalog.known import ignored_settings

    given = {} if warehouse is None else {"warehouse": warehouse}
    name, settings = find_settings(catalog, given)
    try:
        properties = resolve(catalog, given)[1]
    except FloebergError:
        _print_settings(f"Settings of catalog {name!r}", settings, "")
        raise
    _print_settings(f"Settings of catalog {name!r}", settings, properties["type"])
    _print("Checks")
    opened, found = _check_catalog(warehouse, catalog, table)
    loaded = _check_table(opened, found) if opened and found else None
    if not (opened and found):
        _outcome("skipped", _READ, "there is no table to read" if opened else "")
    if opened:
        sent = _from_server(opened, properties)
        _print_settings("Settings from the server", sent, properties["type"])
    ignored = [*ignored_settings(properties).values()]
    if loaded:
        from floeberg.spec.ignored import ignored_properties

        ignored += ignored_properties(loaded.properties).values()
    for line in ["Ignored settings", *(f"  {each}" for each in ignored or ["none"])]:
        _print(line)
    if opened is None or (found and loaded is None):
        raise typer.Exit(1)


def _check_catalog(
    warehouse: str | None, name: str | None, table: str | None
) -> tuple[Catalog | None, str | tuple[str, ...] | None]:
    """Returns the catalog if it works, and the name of a table to read."""
    from floeberg.sql.names import namespaces

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FloebergWarning)  # Misspellings are listed below.
            catalog = open_catalog(warehouse, name)
        top = catalog.list_namespaces()
        if not top:
            _check_is_in_database(catalog)
        levels = islice(namespaces(catalog._backend), _MOST_NAMESPACES)
        found = table or next((each for at in levels for each in catalog.list_tables(at)), None)
    except FloebergError as error:
        failed, remedy = remedies.diagnose_catalog(error)
        was_answered = remedies.was_answered(error)
        for step in _STEPS:
            if step == failed:
                _failure(step, error, remedy)
            else:
                is_earlier = _STEPS.index(step) < _STEPS.index(failed)
                _outcome("ok" if is_earlier and was_answered else "skipped", step)
        return None, None
    _outcome("ok", remedies.REACH)
    _outcome("ok", remedies.LOGIN)
    _outcome("ok", remedies.LIST, messages.counted(len(top), "top-level namespace"))
    return catalog, found


def _check_is_in_database(catalog: Catalog) -> None:
    """An SQL catalog looks empty if its file or its name is misspelt."""
    from floeberg.catalog.sql import SqlBackend
    from floeberg.catalog.sql_database import TABLES

    if isinstance(backend := catalog._backend, SqlBackend):
        if backend.database.file and not os.path.exists(backend.database.file):
            raise CatalogError(f"the database file {backend.database.file} does not exist")
        found = backend.database.rows(f"SELECT DISTINCT catalog_name FROM {TABLES}", {})
        if names := sorted(name for (name,) in found):
            messages.warning(
                f"{catalog.name!r} is empty, but its database has the catalogs {names}"
            )


def _check_table(catalog: Catalog, name: str | tuple[str, ...]) -> Table | None:
    """Read the table's metadata file, its manifests, and one row."""
    try:
        table = catalog.load_table(name)
        state = table._state
        has_rows = len(table.scan(limit=1).to_arrow())
        if not has_rows and table.metadata_location.startswith(table.location()):
            state.storage.read(table.metadata_location)
    except FloebergError as error:
        _failure(_READ, error, remedies.storage_remedy(error))
        return None
    facts = [f"{state.name} at {table.location()}", "read a row" if has_rows else "it is empty"]
    facts += ["the catalog vends keys or signs requests"] * bool(state.reopen)
    facts += ["the catalog shows no history"] * (not state.has_history)
    _outcome("ok", _READ, "; ".join(facts))
    return table


def _from_server(catalog: Catalog, own: Mapping[str, str]) -> dict[str, Setting]:
    from floeberg.catalog.config import Setting

    overrides = getattr(catalog._backend, "overrides", None)
    return {
        key: Setting(value, "an override" if key in overrides else "a default")
        for key, value in catalog.properties.items()
        if overrides is not None and (key in overrides or key not in own)
    }


def _print_settings(title: str, settings: Mapping[str, Setting], kind: str) -> None:
    from floeberg.catalog.known import is_named

    if settings:
        _print(title)
    for key, (value, origin) in sorted(settings.items()):
        # An unknown key may be a misspelt secret.
        is_plain = is_named(key, kind) or re.match(_PLAIN, key)
        shown = _without_secrets(key, value) if is_plain and not _SECRET.search(key) else "***"
        _print(f"  {key} = {shown}  (from {origin})")


def _without_secrets(key: str, value: str) -> str:
    """Leave out a URL's login and query. A `uri` that is no URL may be anything, and is hidden."""
    scheme, mark, rest = value.partition("://")
    if not (mark and re.fullmatch(r"[\w+.-]+", scheme)):
        return "***" if key == "uri" or re.search("[@=]", value) else value
    _, login, place = rest.rpartition("@")
    is_in_query = login and re.search(r"[?;][\w.-]+=", rest.removesuffix(place))
    place = "***" if is_in_query else re.sub(r"([?#;]).+", r"\1***", place)
    return f"{scheme}://{'***@' * bool(login)}{place}"


def _outcome(verdict: str, step: str, detail: str = "") -> None:
    _print(f"  {verdict:8}{step}{': ' if detail else ''}{detail}")


def _failure(step: str, error: FloebergError, remedy: str) -> None:
    _outcome("FAILED", step, " ".join(str(error).split()))
    _print(f"  {'':8}Likely remedy: {remedy}.")


def _print(line: str) -> None:
    print(messages.visible(hide_url_secrets(line)), flush=True)
