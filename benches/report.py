"""Shows what a run measured: on the terminal, and in the manual as tables and a chart."""

import os
import platform
import re
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from benches.harness import is_ours, times_text
from tests.servers.jars import ICEBERG_VERSION

DOCS = Path(__file__).resolve().parents[1] / "docs"
_GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
_PEERS = [
    "PyIceberg",
    "pyiceberg-core",
    "Polars",
    "polars-iceberg",
    "DuckDB",
    "PySpark",
    "deltalake",
]
_KINDS = {
    "Planning in a new process": ["test_index"],
    "Planning without an index": ["test_planning"],
    "Planning on S3": ["test_remote"],
    "Reading and writing": ["test_lineitem", "test_orc", "test_filters", "test_transforms"],
    "SQL": ["test_sql"],
    "Loading and changing rows": [
        "test_ingest",
        "test_adopt",
        "test_commits",
        "test_upsert",
        "test_merge",
    ],
    "Live tables": ["test_live"],
    "The server": ["test_server"],
    "Maintenance": ["test_maintenance", "test_copy"],
    "Bloom filters and clustering": ["test_layout"],
    "The command line": ["test_startup"],
    "Growth": ["test_growth"],
}


def _with_target(verdict):
    if verdict["met"] is None:
        return verdict["measured"]
    outcome = "met" if verdict["met"] else "MISSED"
    return f"{verdict['measured']} ({outcome}: {verdict['target']})".lstrip()


def _time_and_memory(row):
    seconds, megabytes = row["seconds"], row["megabytes"]
    if seconds is None:
        time = ""
    elif seconds >= 0.9995:
        time = f"{seconds:.3g} s"
    else:
        time = f"{seconds * 1000:.3g} ms"
    return time, "" if megabytes is None else f"{megabytes:,.0f} MB"


def terminal_lines(tables):
    """Each line, with its markup."""
    width = max(len(row["contender"]) for rows in tables.values() for row in rows)
    for title, rows in tables.items():
        yield title, {"bold": True}
        for row in rows:
            name, (time, memory) = row["contender"], _time_and_memory(row)
            targets = "; ".join(filter(None, map(_with_target, row["targets"])))
            missed = any(target["met"] is False for target in row["targets"])
            yield f"  {name:{width}} {time:>9} {memory:>9}  {targets}".rstrip(), {"red": missed}


def write_docs(tables, modules, *, full):
    """Write one table for each kind of work, with a row for each of floeberg's results."""
    kind_of = {module: kind for kind, names in _KINDS.items() for module in names}
    tables = dict(sorted(tables.items(), key=lambda t: [*kind_of].index(modules[t[0]])))
    lines = ["", _conditions(full), "", "![Speed against the fastest peer](benchmarks.svg)", ""]
    for kind, titles in groupby(tables, lambda title: kind_of[modules[title]]):
        lines += [f"### {kind}", "", "| Work | Time | Memory | Ratios |", "|---|--:|--:|---|"]
        lines += [*(line for title in titles for line in _doc_rows(title, tables[title])), ""]
    page = DOCS / "benchmarks.md"
    page.write_text(_GENERATED.sub(lambda _: "\n".join(lines) + "\n", page.read_text()))
    _draw(tables, DOCS / "benchmarks.svg")


def _doc_rows(title, rows):
    """A result that only serves as another's yardstick gets no row."""
    for row in rows:
        if is_ours(row["contender"]) and (row["targets"] or len(rows) == 1):
            peers = [f"{times_text(ratio)} {peer}" for peer, ratio in row["peers"]]
            ratios = "; ".join(filter(None, [*peers, *row["notes"]]))
            yield f"| {' | '.join([_label(title, row), *_time_and_memory(row), ratios])} |"


def _label(title, row):
    return title + row["contender"].removeprefix("floeberg")


def _conditions(full):
    described = Path("/proc/cpuinfo")
    named = described.exists() and re.search(r"model name\s*: (.*)", described.read_text())
    processor = named[1] if named else platform.machine()
    peers = ", ".join(f"{name} {version(name)}" for name in _PEERS)
    return (
        f"The {'full' if full else 'quick'} size, on {os.cpu_count()} cores of {processor}, "
        f"{platform.system()}, Python {platform.python_version()}.\n"
        f"Peers: {peers}, Iceberg Java {ICEBERG_VERSION}."
    )


def _draw(tables, path):
    import matplotlib
    from matplotlib.figure import Figure

    bars = [
        (_label(title, row), *row["peers"][0])
        for title, rows in tables.items()
        for row in rows
        if row["peers"]
    ]
    labels, peers, ratios = zip(*bars, strict=True)
    figure = Figure(figsize=(11, 0.9 + 0.28 * len(bars)), layout="constrained")
    axes = figure.subplots()
    colours = ["#2a7ab0" if ratio >= 1 else "#c8553d" for ratio in ratios]
    axes.barh(range(len(bars)), [ratio - 1 for ratio in ratios], left=1, color=colours)
    for place, (peer, ratio) in enumerate(zip(peers, ratios, strict=True)):
        axes.text(1.1 * max(ratio, 1), place, f"{times_text(ratio)} {peer}", va="center", size=8)
    axes.set(xscale="log", xlim=(0.4, 30 * max(ratios)), ylim=(len(bars) - 0.4, -0.6))
    axes.set_xlabel("floeberg's speed over that of the fastest peer")
    axes.set_yticks(range(len(bars)), labels, size=8)
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "floeberg"}):
        figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
