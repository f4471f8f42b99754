"""Shows what a run measured: on the terminal, and in the manual as tables and a chart."""

import os
import platform
import re
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path

from benches.harness import times_text
from tests.servers.jars import ICEBERG_VERSION

DOCS = Path(__file__).resolve().parents[1] / "docs"
_GENERATED = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)
_PEERS = ["PyIceberg", "pyiceberg-core", "Polars", "polars-iceberg", "DuckDB", "PySpark"]


def _with_target(verdict):
    if verdict["met"] is None:
        return verdict["measured"]
    outcome = "met" if verdict["met"] else "MISSED"
    return f"{verdict['measured']} ({outcome}: {verdict['target']})".lstrip()


def _cells(row, describe=itemgetter("measured")):
    seconds, megabytes = row["seconds"], row["megabytes"]
    if seconds is None:
        time = ""
    elif seconds >= 0.9995:
        time = f"{seconds:.3g} s"
    else:
        time = f"{seconds * 1000:.3g} ms"
    memory = "" if megabytes is None else f"{megabytes:,.0f} MB"
    return row["contender"], time, memory, "; ".join(filter(None, map(describe, row["targets"])))


def terminal_lines(tables):
    """Each line, with its markup."""
    width = max(len(row["contender"]) for rows in tables.values() for row in rows)
    for title, rows in tables.items():
        yield title, {"bold": True}
        for row in rows:
            name, time, memory, targets = _cells(row, _with_target)
            missed = any(target["met"] is False for target in row["targets"])
            yield f"  {name:{width}} {time:>9} {memory:>9}  {targets}".rstrip(), {"red": missed}


def write_docs(tables, *, full):
    tables = dict(sorted(tables.items(), key=lambda item: not item[0].startswith("Plan")))
    lines = ["", _conditions(full), "", "![Speed against the fastest peer](benchmarks.svg)", ""]
    for title, rows in tables.items():
        lines += [f"### {title}", "", "| | Time | Memory | Ratio |", "|---|--:|--:|---|"]
        lines += [*(f"| {' | '.join(_cells(row))} |" for row in rows), ""]
    page = DOCS / "benchmarks.md"
    page.write_text(_GENERATED.sub(lambda _: "\n".join(lines) + "\n", page.read_text()))
    _draw(tables, DOCS / "benchmarks.svg")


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
        (title + row["contender"].removeprefix("floeberg"), *row["against_fastest"])
        for title, rows in tables.items()
        for row in rows
        if row["against_fastest"]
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
