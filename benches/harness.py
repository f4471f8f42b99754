"""Jobs, the targets that they must meet, and what one run measured.

A job is one piece of work that several contenders do, each in a test of its own:

    PLAN = Job("Plan one day", Faster("floeberg", than="PyIceberg", times=10))

    def test_floeberg_plans_one_day(measure):
        measure(PLAN, "floeberg", plan_one_day, expect=1000, setup=fb.clear_cache)
"""

import importlib
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import floeberg as fb

CACHE = Path(__file__).resolve().parents[1] / ".cache" / "benches"


def is_ours(contender):
    return contender.startswith("floeberg")


class Verdict(NamedTuple):
    """What a run found for one target. The manual shows only `measured`."""

    measured: str
    target: str = ""
    met: bool | None = None
    """None if nothing was judged."""


@dataclass(frozen=True)
class Faster:
    """`contender` is at least `times` as fast as `than`: a name, or the fastest of several.

    Without `than`, that is the fastest contender that is not floeberg. Without `times`, the ratio
    is reported but not judged.
    """

    contender: str
    than: str | tuple[str, ...] | None = None
    times: float | None = None

    def compare(self, results):
        """The peer, and how many times as long it took. None if the run lacks either time."""
        names = (self.than,) if isinstance(self.than, str) else self.than
        names = names or [name for name in results if not is_ours(name)]
        peers = {n: results[n].seconds for n in names if n in results and results[n].seconds}
        ours = results[self.contender].seconds
        if not peers or ours is None:
            return None
        peer = min(peers, key=peers.get)
        return peer, peers[peer] / ours

    def judge(self, results):
        if (compared := self.compare(results)) is None:
            return Verdict("its peer did not run")
        peer, ratio = compared
        text = f"{times_text(ratio)} the speed of {peer}"
        if self.times is None:
            return Verdict(text)
        return Verdict(text, f"at least {self.times:g}", ratio >= self.times)


class AtMost(Faster):
    """`contender` takes at most `times` as long as `than`."""

    def judge(self, results):
        if (compared := self.compare(results)) is None:
            return Verdict("its peer did not run")
        peer, ratio = compared
        text = f"{times_text(1 / ratio)} the time of {peer}"
        if self.times is None:
            return Verdict(text)
        return Verdict(text, f"at most {self.times:g}", 1 / ratio <= self.times)


@dataclass(frozen=True)
class NoLarger:
    """The files that `contender` wrote take at most `times` the room of those of `than`."""

    contender: str
    than: str
    times: float

    def judge(self, results):
        if self.than not in results:
            return Verdict("its peer did not run")
        ratio = results[self.contender].file_bytes / results[self.than].file_bytes
        text = f"files {times_text(ratio)} the size of those of {self.than}"
        return Verdict(text, f"at most {self.times:g}", ratio <= self.times)


@dataclass(frozen=True)
class Rate:
    """Reports how many of `unit` the contender does in a second, if one round does `count`."""

    contender: str
    count: int
    unit: str

    def judge(self, results):
        return Verdict(f"{self.count / results[self.contender].seconds:,.0f} {self.unit} a second")


@dataclass(frozen=True)
class Figure:
    """Reports a number that the test put in `Result.figures`, formatted with `text`."""

    contender: str
    name: str
    text: str
    at_most: float

    def judge(self, results):
        value = results[self.contender].figures[self.name]
        return Verdict(self.text.format(value), f"at most {self.at_most:g}", value <= self.at_most)


def times_text(ratio):
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.1f}x" if ratio >= 10 else f"{ratio:.2f}x"


@dataclass(frozen=True)
class Within:
    """The peak memory of `contender` is at most `megabytes`."""

    contender: str
    megabytes: float

    def judge(self, results):
        peak = results[self.contender].megabytes
        if peak is None:
            return Verdict("memory not measured")
        return Verdict("", f"at most {self.megabytes:,g} MB", peak <= self.megabytes)


class Job:
    def __init__(self, title, *targets):
        self.title = title
        self.targets = targets


@dataclass
class Result:
    seconds: float | None = None
    """The median of the rounds."""
    megabytes: float | None = None
    file_bytes: int | None = None
    figures: dict[str, float] = field(default_factory=dict)


@dataclass
class Scoreboard:
    jobs: dict[Job, dict[str, Result]] = field(default_factory=dict)
    modules: dict[str, str] = field(default_factory=dict)
    """For each job's title, the name of the module that measured it."""

    def result(self, job, contender, module):
        self.modules[job.title] = module.rpartition(".")[2]
        return self.jobs.setdefault(job, {}).setdefault(contender, Result())

    def tables(self):
        """For each job's title, a row for each of its contenders."""
        return {job.title: [*_rows(job, results)] for job, results in self.jobs.items()}

    def missed(self):
        rows = [row for table in self.tables().values() for row in table]
        return sum(target["met"] is False for row in rows for target in row["targets"])


def _rows(job, results):
    for contender in sorted(results, key=lambda name: not is_ours(name)):
        own = [target for target in job.targets if target.contender == contender]
        verdicts = [target.judge(results) for target in own]
        races = [t for t in own if type(t) is Faster and not is_ours(str(t.than))]
        peers = [name for name in results if races and not is_ours(name)]
        against = [Faster(contender, name).compare(results) for name in peers]
        yield asdict(results[contender]) | {
            "contender": contender,
            "targets": [verdict._asdict() for verdict in verdicts],
            "peers": sorted(filter(None, against), key=itemgetter(1)),
            "notes": [v.measured for t, v in zip(own, verdicts, strict=True) if t not in races],
        }


def peak_memory(function, *args):
    """Call a module-level function in a new interpreter.

    Returns its result, and how many megabytes the process grew at its peak over what it held
    once the function's module was imported.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as child:
        return child.submit(_watched, function, args).result()


def _watched(function, args):
    for name in fb.__all__:  # floeberg imports its modules on first use
        getattr(fb, name)
    for module in "operations.writing", "api.maintenance":
        importlib.import_module(f"floeberg.{module}")
    if sys.platform == "linux":
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak that importing reached
    before = _resident_bytes("VmRSS")
    result = function(*args)
    return result, (_resident_bytes("VmHWM") - before) / 1e6


def _resident_bytes(key):
    # On Linux `ru_maxrss` starts from the parent's peak, so it cannot show a small child's.
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024
