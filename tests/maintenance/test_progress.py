"""What maintenance shows of its progress when it is called from Python."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from types import SimpleNamespace

import pytest

import floeberg as fb
from floeberg import progress, progress_bar
from tests.servers.proxy import ALWAYS, HttpProxy
from tests.storage.literal_bucket import LiteralBucket


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.was_written = Event()

    def isatty(self):
        return True

    def write(self, text):
        if "Sorting" in text:
            self.was_written.set()
        return super().write(text)


@pytest.fixture
def small_files(catalog):
    for number in range(4):
        table = catalog.write("db.t", {"id": [number], "p": [number % 2]}, partition_by="p")
    return table


def heard(work):
    reports = []
    with progress.listening(lambda *report: reports.append(report)):
        work()
    return reports


@pytest.mark.parametrize(
    "work",
    [
        lambda m: m.compact(),
        lambda m: m.rewrite_manifests(),
        lambda m: m.build_index(),
        lambda m: m.drop_index(),
        lambda m: m.expire_snapshots(retain_last=1),
        lambda m: m.expire_snapshots().commit(),
        lambda m: m.remove_orphans(),
        lambda m: m.verify(),
        lambda m: m.usage(),
        lambda m: m.run(),
    ],
)
def test_every_method_names_its_stage(small_files, work):
    assert heard(lambda: work(small_files.maintenance))[0][1:] == (0, 0)


def test_compaction_on_an_executor_counts_its_groups(small_files):
    with ThreadPoolExecutor(2) as pool:
        reports = heard(lambda: small_files.maintenance.compact(executor=pool))
    counted = [(done, total) for stage, done, total in reports if stage == "Compacting" and total]
    assert counted == [(done, counted[0][1]) for done in range(counted[0][1] + 1)]


def test_the_core_reports_while_it_waits_for_a_file(tmp_path):
    reported = Event()
    with HttpProxy() as server:
        bucket = LiteralBucket(server)
        uri = f"sqlite:///{tmp_path}/remote.db"
        catalog = fb.load_catalog("t", uri=uri, warehouse="s3://lake/wh", **bucket.properties)
        table = catalog.write("db.t", {"p": [1, 2, 3]}, partition_by="p")
        server.reset()
        server.on("GET .*parquet", lambda *call: (reported.wait(20), bucket._serve(*call))[1])
        server.on("", bucket._serve, ALWAYS)
        with progress.listening(lambda *now: now == ("Checking files", 2, 3) and reported.set()):
            assert table.maintenance.verify().ok
    assert reported.is_set()


def test_a_terminal_shows_long_work_and_not_short_work(small_files, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", 600)
    small_files.maintenance.compact()
    assert terminal.getvalue() == ""
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", 0.01)
    with progress_bar.showing_progress("Working"):
        progress.report("Sorting", 3, 4)
        assert terminal.was_written.wait(20)
    assert "75%" in terminal.getvalue()
    assert sys.stderr is terminal


def test_nothing_is_shown_without_a_terminal(small_files, monkeypatch, capfd):
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", 0)
    small_files.maintenance.run()
    assert capfd.readouterr() == ("", "")


def test_a_notebook_gets_one_output_that_is_emptied_at_the_end(monkeypatch):
    shown, has_share = [], Event()

    def update(bundle, raw):
        shown.append(bundle["text/html"])
        if "75%" in bundle["text/plain"]:
            has_share.set()

    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=None),
        display=SimpleNamespace(display=lambda *_, **__: SimpleNamespace(update=update)),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress_bar, "_NOTEBOOK_REFRESH_SECONDS", 0.01)
    with progress_bar.showing_progress("Working"):
        progress.report("<Sorting>", 3, 4)
        assert has_share.wait(20)
    assert '<progress value="3" max="4"></progress> &lt;Sorting&gt;' in shown[-2]
    assert shown[-1] == ""
