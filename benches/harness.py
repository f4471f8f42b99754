"""Jobs, the targets that they must meet, and what one run measured.

A job is one piece of work that several contenders do, each in a test of its own:

    PLAN = Job("Plan one day", Faster("floeberg", than="PyIceberg", times=10))

    def test_floeberg_plans_one_day(measure):
        measure(PLAN, "floeberg", plan_one_day, expect=1000, setup=fb.clear_cache)
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

CACHE = Path(__file__).resolve().parents[1] / ".cache" / "benches"


@dataclass(frozen=True)
class Faster:
    """`contender` is at least `times` as fast as `than`: a name, or the fastest of several."""

    contender: str
    than: str | tuple[str, ...]
    times: float

    def judge(self, results):
        names = [self.than] if isinstance(self.than, str) else self.than
        peers = {n: results[n].seconds for n in names if n in results and results[n].seconds}
        ours = results[self.contender].seconds
        if not peers or ours is None:
            return f"needs {' or '.join(names)} in the same run", None
        peer = min(peers, key=peers.get)
        ratio = peers[peer] / ours
        return f"{ratio:,.2f}x {peer}, target {self.times:g}x", ratio >= self.times


@dataclass(frozen=True)
class Within:
    """The peak memory of `contender` is at most `megabytes`."""

    contender: str
    megabytes: float

    def judge(self, results):
        peak = results[self.contender].megabytes
        if peak is None:
            return "memory not measured", None
        return f"{peak:,.0f} MB, target {self.megabytes:,g} MB", peak <= self.megabytes


class Job:
    def __init__(self, title, *targets):
        self.title = title
        self.targets = targets


@dataclass
class Result:
    seconds: float | None = None
    """The median of the rounds."""
    megabytes: float | None = None


@dataclass
class Scoreboard:
    jobs: dict[Job, dict[str, Result]] = field(default_factory=dict)

    def result(self, job, contender):
        return self.jobs.setdefault(job, {}).setdefault(contender, Result())

    def rows(self):
        """One dict for each contender of each job. `met` is None if a target cannot be judged."""
        for job, results in self.jobs.items():
            for contender, result in results.items():
                verdicts = [t.judge(results) for t in job.targets if t.contender == contender]
                targets = [{"text": text, "met": met} for text, met in verdicts]
                yield {"job": job.title, "contender": contender, "targets": targets} | asdict(
                    result
                )

    def missed(self):
        return sum(target["met"] is False for row in self.rows() for target in row["targets"])


def peak_memory(function, *args):
    """Call a module-level function in a new interpreter.

    Returns its result, and how many megabytes the process grew at its peak over what it held
    once the function's module was imported.
    """
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as child:
        return child.submit(_watched, function, args).result()


def _watched(function, args):
    before = _resident_bytes("VmRSS")
    result = function(*args)
    return result, (_resident_bytes("VmHWM") - before) / 1e6


def _resident_bytes(key):
    # On Linux `ru_maxrss` starts from the parent's peak, so it cannot show a small child's.
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[key].split()[0]) * 1024
