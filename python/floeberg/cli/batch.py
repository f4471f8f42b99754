"""Runs a command on every table of a namespace or a catalog, and goes on past failures."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from typer import BadParameter

from floeberg.cli import messages
from floeberg.cli.locate import check_is_name, load_table, open_catalog
from floeberg.errors import (
    FloebergError,
    InvalidArgumentError,
    NoSuchNamespaceError,
    NoSuchTableError,
    hide_url_secrets,
)

if TYPE_CHECKING:
    import pyarrow as pa

    from floeberg import Catalog, Table
    from floeberg.catalog.state import Identifier
    from floeberg.cli.output import Output

Show = Callable[[Mapping[str, Any], str], None]
"""Takes one table's report, as facts and as text."""


def table_or_batch(
    name: str | None, everything: bool, warehouse: str | None, catalog: str | None
) -> Table | Batch:
    """The table with this name, or else the tables of this namespace, or all tables."""
    if everything == (name is not None):
        raise BadParameter("give either a table, a namespace or --all")
    if name is None:
        return Batch(open_catalog(warehouse, catalog), ())
    check_is_name(name, warehouse, catalog)
    store, namespace = open_catalog(warehouse, catalog), tuple(name.split("."))
    try:
        return load_table(store, name)
    except (NoSuchTableError, NoSuchNamespaceError, InvalidArgumentError) as error:
        if all(namespace) and store.namespace_exists(namespace):
            return Batch(store, namespace)
        if len(namespace) > 1 or not isinstance(error, InvalidArgumentError):
            raise
    hint = messages.did_you_mean(name, map(".".join, store.list_namespaces()))
    raise NoSuchNamespaceError(
        f"catalog {store.name!r} has no namespace {name!r}, and a table is named with its "
        f"namespace{hint}"
    )


class Batch:
    """The tables in and below a namespace. One that has failed is left out of later passes."""

    def __init__(self, store: Catalog, namespace: Identifier) -> None:
        self.store = store
        self._errors: dict[Identifier, str] = {}
        self._unlisted: dict[Identifier, str] = {}
        self.names = sorted(self._list(namespace))

    def _list(self, namespace: Identifier) -> Iterator[Identifier]:
        children: list[Identifier] = []
        if not namespace:
            children = self.store.list_namespaces()
        else:
            # A namespace may be dropped after it was listed.
            with self._noting_failure(namespace, self._unlisted), suppress(NoSuchNamespaceError):
                yield from self.store.list_tables(namespace)
                children = self.store.list_namespaces(namespace)
        for child in children:
            if len(child) > len(namespace):
                yield from self._list(child)

    @staticmethod
    @contextmanager
    def _noting_failure(name: Identifier, errors: dict[Identifier, str]) -> Iterator[None]:
        try:
            yield
        except FloebergError as error:
            errors[name] = hide_url_secrets(messages.with_flags(str(error)))
            messages.error(f"{'.'.join(name)}: {errors[name]}")

    def each(self, work: Callable[[Table], object]) -> None:
        """Load each table and call `work` with it. An error is printed, and kept for the end."""
        for name in self.names:
            if name not in self._errors:
                with self._noting_failure(name, self._errors):
                    work(self.store.load_table(name))

    def report(self, work: Callable[[Table, Show], None], out: Output) -> None:
        """Run `work` on each table, write the reports, and then raise if anything has failed."""
        reports: dict[Identifier, Mapping[str, Any]] = {}
        texts: list[str] = []

        def run(table: Table) -> None:
            def show(facts: Mapping[str, Any], text: str) -> None:
                reports[table.name()] = facts
                if out.is_drawn and out.is_standard_output:
                    out.text(text)
                else:
                    texts.append(text)

            work(table, show)

        self.each(run)
        errors = self._errors
        outcomes = [
            {"table": ".".join(n), "ok": n not in errors, "error": errors.get(n)}
            for n in self.names
        ]
        facts = {
            "ok": not (errors or self._unlisted),
            "tables": [
                outcome | {"report": reports.get(name)}
                for name, outcome in zip(self.names, outcomes, strict=True)
            ],
        }
        total = messages.counted(len(self.names), "table")
        texts.append(f"{len(self.names) - len(errors):,} of {total} succeeded.")
        out.summary(facts, "\n".join(texts), lambda: _as_rows(outcomes))
        failed = [*map(".".join, errors), *(f"{'.'.join(n)}.*" for n in self._unlisted)]
        if failed:
            more = f" and {len(failed) - 10:,} more" if len(failed) > 10 else ""
            raise FloebergError(f"failed for {', '.join(failed[:10])}{more}")


def _as_rows(outcomes: list[Any]) -> pa.Table:
    import pyarrow as pa

    schema = pa.schema({"table": pa.string(), "ok": pa.bool_(), "error": pa.string()})
    return pa.Table.from_pylist(outcomes, schema)
