"""The commands `maintain` and `verify`."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.batch import Batch, Show, table_or_batch
from floeberg.cli.completion import table_names
from floeberg.cli.locate import is_path, readable_table
from floeberg.cli.options import (
    CatalogName,
    OutputFile,
    OutputFormat,
    Relocate,
    Warehouse,
    Yes,
    age,
    all_of,
    terms,
)
from floeberg.errors import CorruptFileError, StorageError

if TYPE_CHECKING:
    import pyarrow as pa

    from floeberg import Table


class Step(Enum):
    compact = "compact"
    manifests = "manifests"
    index = "index"
    statistics = "statistics"
    expire = "expire"
    orphans = "orphans"


_FLAGS: dict[Step | None, set[str]] = {
    None: {"--ray"},
    Step.compact: {
        *("--where", "--sort", "--cluster", "--cluster-by"),
        *("--rewrite-all", "--outdated", "--target-size", "--ray"),
    },
    Step.manifests: {"--target-size"},
    Step.index: {"--drop"},
    Step.statistics: {"--columns", "--ref", "--snapshot", "--no-partitions", "--recompute"},
    Step.expire: {"--older-than", "--retain-last"},
    Step.orphans: {"--older-than"},
}
Everything = Annotated[
    bool, Option("--all", help="Take every table of the catalog, in place of TABLE.")
]


def maintain(
    table: Annotated[
        str | None,
        Argument(
            metavar="TABLE",
            help="A table's name, or a namespace for all tables in and below it.",
            autocompletion=table_names,
        ),
    ] = None,
    step: Annotated[
        Step | None,
        Argument(
            metavar="[STEP]",
            help="One of compact, manifests, index, statistics, expire and orphans.",
        ),
    ] = None,
    everything: Everything = False,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="FILTER", help="compact: rewrite only the files that can match this filter."
        ),
    ] = None,
    sort: Annotated[
        bool, Option("--sort", help="compact: sort the rows by the table's sort order.")
    ] = False,
    cluster_by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMNS",
            help="compact: cluster the rows by these columns or transforms, now and from now on.",
        ),
    ] = None,
    cluster: Annotated[
        bool, Option("--cluster", help="compact: cluster new files as the table was clustered.")
    ] = False,
    rewrite_all: Annotated[
        bool, Option("--rewrite-all", help="compact: rewrite every file, whatever its size.")
    ] = False,
    outdated: Annotated[
        bool,
        Option(
            "--outdated", help="compact: rewrite only the files that verify reports as outdated."
        ),
    ] = False,
    target_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="compact, manifests: write files of this size, such as 128MB."),
    ] = None,
    ray: Annotated[bool, Option("--ray", help="Rewrite data files on a Ray cluster.")] = False,
    drop: Annotated[
        bool, Option("--drop", help="index: delete the planning index instead of building it.")
    ] = False,
    columns: Annotated[
        list[str] | None,
        Option(metavar="A,B,...", help="statistics: sketch only these columns."),
    ] = None,
    ref: Annotated[
        str | None, Option(metavar="NAME", help="statistics: describe this branch or tag.")
    ] = None,
    snapshot: Annotated[
        int | None, Option(metavar="ID", help="statistics: describe this snapshot.")
    ] = None,
    no_partitions: Annotated[
        bool, Option("--no-partitions", help="statistics: write no partition statistics.")
    ] = False,
    recompute: Annotated[
        bool, Option("--recompute", help="statistics: replace those that the snapshot has.")
    ] = False,
    older_than: Annotated[
        str | None,
        Option(
            metavar="WHEN",
            help="expire, orphans: remove only what is older than an age (7d) or a time.",
        ),
    ] = None,
    retain_last: Annotated[
        int | None, Option(min=1, metavar="N", help="expire: keep at least this many snapshots.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be done.")] = False,
    yes: Yes = False,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
) -> None:
    """Compact files, index them, compute statistics, expire snapshots, or remove orphans.

    Without STEP, it checks the table's health and does whatever is worth doing.
    """
    from floeberg.cli.output import Output

    if everything and step is None and table in Step.__members__:  # --all stands in for TABLE.
        table, step = None, Step(table)
    given: dict[str, object] = {
        "--where": all_of(where),
        "--sort": sort or None,
        "--cluster": cluster or None,
        "--cluster-by": cluster_by or None,
        "--rewrite-all": rewrite_all or None,
        "--outdated": outdated or None,
        "--ray": ray or None,
        "--drop": drop or None,
        "--columns": columns,
        "--ref": ref,
        "--snapshot": snapshot,
        "--no-partitions": no_partitions or None,
        "--recompute": recompute or None,
        "--target-size": target_size,
        "--older-than": older_than,
        "--retain-last": retain_last,
    }
    for flag, value in given.items():
        if value is not None and flag not in _FLAGS[step]:
            steps = " or ".join(s.value for s in Step if flag in _FLAGS[s])
            raise BadParameter(f"{flag} belongs to the step {steps}")
    if sort and (cluster or cluster_by):
        raise BadParameter("either sort or cluster, not both")
    if step is Step.expire and older_than is None and retain_last is None:
        raise BadParameter("say what to expire, with --older-than or --retain-last")
    out, size = Output(output_format, output), _bytes(target_size)
    cutoff = None if older_than is None else parse_cutoff(older_than, "--older-than")
    found = table_or_batch(table, everything, warehouse, catalog)

    def run(maintained: Table, dry_run: bool) -> Any:
        maintenance = maintained.maintenance
        steps_by_name: dict[Step | None, Callable[..., Any]] = {
            None: partial(maintenance.run, executor="ray" if ray else None),
            Step.compact: partial(
                maintenance.compact,
                all_of(where),
                strategy="cluster" if cluster or cluster_by else "sort" if sort else "binpack",
                cluster_by=terms(cluster_by),
                target_file_size_bytes=size,
                rewrite_all=rewrite_all,
                outdated_only=outdated,
                executor="ray" if ray else None,
            ),
            Step.manifests: partial(maintenance.rewrite_manifests, target_size_bytes=size),
            Step.index: maintenance.drop_index if drop else maintenance.build_index,
            Step.statistics: partial(
                maintenance.compute_statistics,
                terms(columns),
                snapshot_id=snapshot,
                ref=ref,
                partitions=not no_partitions,
                recompute=recompute,
            ),
            Step.expire: partial(maintenance.expire_snapshots, cutoff, retain_last),
            Step.orphans: partial(
                maintenance.remove_orphans, *([] if cutoff is None else [cutoff])
            ),
        }
        with messages.progress(after=0.5):
            return steps_by_name[step](dry_run=dry_run)

    losses: list[str] = []

    def foresee(maintained: Table) -> None:
        if lost := _what_is_lost(run(maintained, dry_run=True)):
            losses.append(f"{lost} of {'.'.join(maintained.name())}")

    def perform(maintained: Table, show: Show) -> None:
        report = run(maintained, dry_run)
        show(asdict(report), str(report) if step else _with_storage(report, maintained))
        check_deleted(getattr(report, "expiry", report))
        check_deleted(getattr(report, "metadata", None))

    if not (dry_run or yes) and step in (None, Step.expire, Step.orphans):
        if isinstance(found, Batch):
            found.each(foresee)
        else:
            foresee(found)
        if losses:
            messages.confirm(f"{'; '.join(losses)}, for good", yes)
    if isinstance(found, Batch):
        found.report(perform, out)
    else:
        perform(found, out.summary)


def _with_storage(report: Any, table: Table) -> str:
    """Routine maintenance leaves recent history and all orphans, so say what those take."""
    from floeberg.cli.commands.du import as_commands
    from floeberg.maintenance.reports import USAGE_HINT

    try:
        with messages.progress(after=0.5):
            storage = as_commands(table.maintenance.usage())
    except (StorageError, CorruptFileError) as error:
        storage = f"The table's folder could not be measured: {error}"
    return f"{str(report).removesuffix(USAGE_HINT).rstrip()}\n{storage}"


def _what_is_lost(report: Any) -> str:
    report = getattr(report, "expiry", report)
    counts = [
        ("remove", len(getattr(report, "removed_refs", ())), "ref"),
        ("expire", len(getattr(report, "expired_snapshots", ())), "snapshot"),
        ("delete", getattr(report, "deleted_files", 0), "file"),
    ]
    return " and ".join(f"{verb} {messages.counted(n, noun)}" for verb, n, noun in counts if n)


def check_deleted(report: Any) -> None:
    if failures := getattr(report, "failures", ()):
        files = messages.counted(len(failures), "file")
        raise StorageError(f"{files} could not be deleted: {failures[0][1]}")


def _bytes(size: str | None) -> int | None:
    """As in Iceberg's own settings, a megabyte is 2**20 bytes."""
    if size is None:
        return None
    if not (found := re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmg])i?)?b?", size.lower())):
        raise BadParameter(f"{size!r} is not a size such as 128MB", param_hint="--target-size")
    return int(float(found[1]) * 1024 ** " kmg".index(found[2] or " "))


def parse_cutoff(when: str, flag: str) -> int | dt.timedelta:
    """The age or the time that an option gives."""
    from floeberg.scan.time_travel import to_milliseconds

    if (given := age(when)) is not None:
        return given
    if not re.match(r"[0-9]{4}-", when):
        message = f"{when!r} is neither an age such as 12h or 7d, nor a time such as 2024-03-05"
        raise BadParameter(message, param_hint=flag)
    return to_milliseconds(when)


def verify(
    table: Annotated[
        str | None,
        Argument(
            metavar="TABLE",
            help="A table's name, folder or metadata file, or a namespace for all its tables.",
            autocompletion=table_names,
        ),
    ] = None,
    everything: Everything = False,
    deep: Annotated[bool, Option("--deep", help="Also read every row.")] = False,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Look for missing and damaged files, and fail if there are any."""
    from floeberg.cli.output import Output

    out, found = Output(output_format, output), None
    if table is not None and not everything and (relocate or is_path(table, warehouse, catalog)):
        found = readable_table(table, warehouse, catalog, relocate)
    elif relocate:
        raise BadParameter("--relocate applies to a table given by its path")
    chosen = found or table_or_batch(table, everything, warehouse, catalog)

    def check(checked: Table, show: Show, name: str = "it") -> None:
        with messages.progress(after=0.5):
            report = checked.maintenance.verify(deep=deep)
        show({"ok": report.ok, **asdict(report)}, str(report))
        if not report.ok:
            problems = messages.counted(len(report.problems), "problem")
            raise CorruptFileError(f"{name} has {problems}")

    def show_one(facts: Mapping[str, Any], text: str) -> None:
        out.summary(facts, text, lambda: _problems(facts["problems"]))

    if isinstance(chosen, Batch):
        chosen.report(check, out)
    else:
        check(chosen, show_one, str(table))


def _problems(problems: Any) -> pa.Table:
    import pyarrow as pa

    schema = pa.schema(dict.fromkeys(("kind", "location", "detail"), pa.string()))
    return pa.Table.from_pylist([*problems], schema)
