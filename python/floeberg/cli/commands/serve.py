"""The commands `serve` and `client`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.options import CatalogName, Warehouse, terms

_ACCESS, _NETWORK = "Access", "Network"


def serve(
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Listen on this address.", rich_help_panel=_NETWORK)
    ] = "127.0.0.1",
    port: Annotated[
        int,
        Option(
            min=0,
            max=65535,
            metavar="N",
            help="Listen on this port. 0 picks a free one.",
            rich_help_panel=_NETWORK,
        ),
    ] = 8181,
    tls_cert: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Use TLS, with this PEM certificate.", rich_help_panel=_NETWORK
        ),
    ] = None,
    tls_key: Annotated[
        Path | None,
        Option(metavar="FILE", help="The certificate's private key.", rich_help_panel=_NETWORK),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Answer to this host name too, as behind a proxy.",
            rich_help_panel=_NETWORK,
        ),
    ] = None,
    workers: Annotated[int, Option(min=1, metavar="N", help="Run this many processes.")] = 1,
    access: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Let in only the clients of this file.", rich_help_panel=_ACCESS
        ),
    ] = None,
    allow_anyone: Annotated[
        bool,
        Option(
            "--allow-anyone", help="Listen on a network without --access.", rich_help_panel=_ACCESS
        ),
    ] = False,
    read_only: Annotated[
        bool, Option("--read-only", help="Refuse every change.", rich_help_panel=_ACCESS)
    ] = False,
    allow_location: Annotated[
        list[str] | None,
        Option(
            metavar="DIR",
            help="Let admins put tables anywhere in this folder.",
            rich_help_panel=_ACCESS,
        ),
    ] = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Serve a catalog to Spark, DuckDB and other engines, through Iceberg's REST protocol."""
    from floeberg.cli.serving import Listener, Served, run
    from floeberg.server.app import is_loopback

    if access and allow_anyone:
        raise BadParameter("it cannot go with --access", param_hint="--allow-anyone")
    if tls_key and not tls_cert:
        raise BadParameter("it needs --tls-cert", param_hint="--tls-key")
    hosts = allow_host or []
    if not is_loopback(host):
        if not (access or allow_anyone):
            raise BadParameter(
                f"anyone who can reach {host} could change or delete every table. Give --access, "
                "or --allow-anyone if that is intended",
                param_hint="--host",
            )
        if access and not tls_cert:
            messages.warning("without --tls-cert, secrets cross the network as plain text")
        hosts = hosts or ["*"]
    file = str(access) if access else None
    served = Served(warehouse, catalog, file, read_only, hosts, allow_location or [])
    run(served, Listener(host, port, workers, tls_cert, tls_key))


def client(
    name: Annotated[str, Argument(metavar="NAME", help="The client's name, which the log shows.")],
    access: Annotated[Path, Option(metavar="FILE", help="The access file to create or change.")],
    read: Annotated[
        list[str] | None,
        Option(metavar="NAMESPACE", help="Let it read tables here. '*' stands for everywhere."),
    ] = None,
    write: Annotated[
        list[str] | None,
        Option(metavar="NAMESPACE", help="Let it also create, change and drop tables here."),
    ] = None,
    admin: Annotated[
        list[str] | None,
        Option(metavar="NAMESPACE", help="Let it also create, change and drop namespaces here."),
    ] = None,
    replace: Annotated[
        bool, Option("--replace", help="Give an existing client a new secret and these grants.")
    ] = False,
    remove: Annotated[bool, Option("--remove", help="Remove the client.")] = False,
) -> None:
    """Add a client to the access file of `floeberg serve`, and print its secret."""
    from floeberg.server.access import add_client, remove_client

    given = {"read": read, "write": write, "admin": admin}
    grants = {each: level for level, names in given.items() for each in terms(names) or ()}
    if remove:
        if grants or replace:
            raise BadParameter("it takes no grants, and no --replace", param_hint="--remove")
        remove_client(access, name)
        messages.note(f"Removed the client {name}.")
        return
    if not grants:
        raise BadParameter("a client needs at least one of --read, --write and --admin")
    secret = add_client(access, name, grants, replace=replace)
    messages.note(f"Added the client {name}. Its secret is not stored, so keep it now:")
    print(secret)
