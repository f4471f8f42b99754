"""The commands `maintain` and `verify`."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable
from dataclasses import asdict
from enum import Enum
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option

from floeberg.cli import messages
from floeberg.cli.locate import readable_table, writable_table
from floeberg.cli.options import (
    CatalogName,
    OutputFile,
    OutputFormat,
    Relocate,
    TableName,
    TableOrPath,
    Warehouse,
    Yes,
    all_of,
)
from floeberg.errors import CorruptFileError, StorageError

if TYPE_CHECKING:
    import pyarrow as pa


class Step(Enum):
    compact = "compact"
    manifests = "manifests"
    index = "index"
    expire = "expire"
    orphans = "orphans"


_FLAGS: dict[Step | None, set[str]] = {
    None: {"--ray"},
    Step.compact: {"--where", "--sort", "--outdated", "--target-size", "--ray"},
    Step.manifests: {"--target-size"},
    Step.index: {"--drop"},
    Step.expire: {"--older-than", "--retain-last"},
    Step.orphans: {"--older-than"},
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def maintain(
    table: TableName,
    step: Annotated[
        Step | None,
        Argument(
            metavar="[STEP]",
            help="One of compact, manifests, index, expire and orphans.",
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="FILTER", help="compact: rewrite only the files that can match this filter."
        ),
    ] = None,
    sort: Annotated[
        bool, Option("--sort", help="compact: sort the rows by the table's sort order.")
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
    ray: Annotated[bool, Option("--ray", help="compact: do the work on a Ray cluster.")] = False,
    drop: Annotated[
        bool, Option("--drop", help="index: delete the planning index instead of building it.")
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
    """Compact files, build an index, expire snapshots, or remove orphan files.

    Without STEP, it checks the table's health and does whatever is worth doing.
    """
    from floeberg.cli.output import Output

    given: dict[str, object] = {
        "--where": all_of(where),
        "--sort": sort or None,
        "--outdated": outdated or None,
        "--ray": ray or None,
        "--drop": drop or None,
        "--target-size": target_size,
        "--older-than": older_than,
        "--retain-last": retain_last,
    }
    for flag, value in given.items():
        if value is not None and flag not in _FLAGS[step]:
            steps = " or ".join(s.value for s in Step if flag in _FLAGS[s])
            raise BadParameter(f"{flag} belongs to the step {steps}")
    if step is Step.expire and older_than is None and retain_last is None:
        raise BadParameter("say what to expire, with --older-than or --retain-last")
    out, size, cutoff = Output(output_format, output), _bytes(target_size), _cutoff(older_than)
    maintenance = writable_table(table, warehouse, catalog).maintenance
    steps_by_name: dict[Step | None, Callable[..., Any]] = {
        None: partial(maintenance.run, executor="ray" if ray else None),
        Step.compact: partial(
            maintenance.compact,
            all_of(where),
            strategy="sort" if sort else "binpack",
            target_file_size_bytes=size,
            outdated_only=outdated,
            executor="ray" if ray else None,
        ),
        Step.manifests: partial(maintenance.rewrite_manifests, target_size_bytes=size),
        Step.index: maintenance.drop_index if drop else maintenance.build_index,
        Step.expire: partial(maintenance.expire_snapshots, cutoff, retain_last),
        Step.orphans: partial(maintenance.remove_orphans, *([] if cutoff is None else [cutoff])),
    }
    run = steps_by_name[step]
    if not (dry_run or yes or step in (Step.compact, Step.manifests, Step.index)):
        with messages.progress():
            losses = _what_is_lost(run(dry_run=True))
        if losses:
            messages.confirm(f"{losses} of {table}, for good", yes)
    with messages.progress():
        report = run(dry_run=dry_run)
    out.summary(asdict(report), str(report))
    check_deleted(getattr(report, "expiry", report))
    check_deleted(getattr(report, "metadata", None))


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


def _cutoff(when: str | None) -> int | dt.timedelta | None:
    from floeberg.scan.time_travel import to_milliseconds

    if when is None:
        return None
    if age := re.fullmatch(r"([0-9]{1,6}) ?([smhdw])", when):
        return dt.timedelta(seconds=int(age[1]) * _SECONDS[age[2]])
    if not re.match(r"[0-9]{4}-", when):
        message = f"{when!r} is neither an age such as 12h or 7d, nor a time such as 2024-03-05"
        raise BadParameter(message, param_hint="--older-than")
    return to_milliseconds(when)


def verify(
    table: TableOrPath,
    deep: Annotated[bool, Option("--deep", help="Also read every row.")] = False,
    output_format: OutputFormat = None,
    output: OutputFile = None,
    warehouse: Warehouse = None,
    catalog: CatalogName = None,
    relocate: Relocate = None,
) -> None:
    """Look for missing and damaged files, and fail if there are any."""
    from floeberg.cli.output import Output

    out, found = Output(output_format, output), readable_table(table, warehouse, catalog, relocate)
    with messages.progress():
        report = found.maintenance.verify(deep=deep)
    facts = {"ok": report.ok, **asdict(report)}
    out.summary(facts, str(report), lambda: _problems(facts["problems"]))
    if not report.ok:
        raise CorruptFileError(f"{table} has {messages.counted(len(report.problems), 'problem')}")


def _problems(problems: Any) -> pa.Table:
    import pyarrow as pa

    schema = pa.schema(dict.fromkeys(("kind", "location", "detail"), pa.string()))
    return pa.Table.from_pylist([*problems], schema)
